"""What the solvers by size share."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.problem.objective import ALIASED
from penreg.solvers.solver import IN_MEMORY, LASSO, NO_FIXED_RIDGE, NO_LIMITS, ONE_RESPONSE, SQUARED, Need, Solver
from penreg.solvers.task import Run, Task
from penreg.solvers.unpenalised import independent

LARGEST_DENSE = 2**28  # values: 2 GB


class BySize(Solver):
    """A subclass gives `by_size`. Its models are fitted without a penalty, so they have no lambda and no `kkt`."""

    needs: ClassVar[tuple[Need, ...]] = (SQUARED, ONE_RESPONSE, LASSO, NO_LIMITS, IN_MEMORY, NO_FIXED_RIDGE)
    promises_tol = False
    has_lambda = False
    by_size_alone = True
    on_penalised_path = False


class Reduced:
    """Least squares on the `free` columns, once the unpenalised ones, which are always in, have been taken out."""

    def __init__(self, task: Task, shorten: bool = True) -> None:
        """To `shorten` many rows to a triangle with the same cross-products costs one QR decomposition."""
        objective, columns = task.rows, np.flatnonzero(task.usable)
        if len(columns) * min(task.data.n, len(columns) if shorten else np.inf) > LARGEST_DENSE:
            raise PenregError(
                f"This solver needs a dense design, and {len(columns):,} columns are too many. Use the lasso."
            )
        if shorten and task.data.n > len(columns):
            both = objective.triangle(columns, with_target=True)
            design, target = both[:, :-1], both[:, -1]
        else:
            root = np.sqrt(task.loss.normalised_weights)
            design, target = objective.z.block(columns, root).T, objective.target()[0] * root
        is_forced = task.penalty.factor[columns] == 0
        forced = np.flatnonzero(is_forced)[independent(design[:, is_forced])]
        self.forced, self.free, self.design, self.target = columns[forced], columns[~is_forced], design, target
        self.most = min(len(self.free), task.data.n - int(task.data.centring) - len(forced))  # that the rows allow
        self._on_forced = np.empty((0, len(self.free) + 1))
        if is_forced.any():
            others = np.column_stack([design[:, ~is_forced], target])
            self._on_forced = np.linalg.lstsq(design[:, forced], others)[0]
            others -= design[:, forced] @ self._on_forced
            self.design, self.target = others[:, :-1], others[:, -1]
            self.design[:, np.linalg.norm(self.design, axis=0) < ALIASED * task.optimality.size[self.free]] = 0

    def run(self, coefs: Array, components: bool = False) -> Run:
        """The models with these rows of coefficients on the free columns, after the one with none."""
        coefs = np.vstack([np.zeros(len(self.free)), coefs])
        values = ((self.target - coefs @ self.design.T) ** 2).sum(axis=1) / 2
        of_forced = self._on_forced[:, -1] - coefs @ self._on_forced[:, :-1].T
        columns, unknown = np.append(self.free, self.forced), np.full(len(coefs), np.nan)
        ordered = np.hstack([coefs, of_forced])[:, None, np.argsort(columns)]
        counts = np.arange(len(coefs)) if components else None
        return Run(np.sort(columns), ordered, values, unknown, strengths=unknown, components=counts)

    def largest_subset(self, dfmax: int | None) -> int:
        """The largest size, in free columns, since `dfmax` counts the unpenalised ones too."""
        return max(self.most if dfmax is None else min(self.most, dfmax - len(self.forced)), 0)
