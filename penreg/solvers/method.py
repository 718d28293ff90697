"""What a method of fitting offers, and the one that solves the penalised problem to `tol`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from penreg.arrays import Array
from penreg.solvers import ridge
from penreg.solvers.grid import Grid, ladder
from penreg.solvers.path import Path, Sizes
from penreg.solvers.problem import Data
from penreg.solvers.runs import Run
from penreg.solvers.sizes import by_bisection, by_homotopy, pick_sizes
from penreg.solvers.space import Options, Space
from penreg.solvers.streamed import Streamed, newton_runs
from penreg.solvers.working_set import follow

At = Array | Sizes | None  # decreasing lambdas, sizes, or the method's own choice


@dataclass(frozen=True)
class Method:
    options: Options
    control: Mapping[str, Any] = field(default_factory=dict)

    title: ClassVar[str]
    controls: ClassVar[tuple[str, ...]] = ()
    needs: ClassVar[tuple[str, ...]] = ("smooth",)  # keys of `registry.NEEDS`
    promises_tol: ClassVar[bool] = True
    uses_moments: ClassVar[bool] = False  # under squared loss, moments can stand for the rows
    has_lambda: ClassVar[bool] = True
    on_penalised_path: ClassVar[bool] = True  # its models minimise the penalised objective

    def solve(self, data: Data, at: At = None) -> Path:
        if isinstance(at, Sizes):
            return pick_sizes(self.sized(data, at.floor), at.counts)
        return self.path(data, at)

    def path(self, data: Data, lambdas: Array | None) -> Path:
        space = Space(data, self.options, self.uses_moments)
        grid = Grid(space, lambdas)
        return space.to_path(*grid.collect(self.runs(space, grid)), cut_short=grid.cut_short)

    def runs(self, space: Space, grid: Grid) -> Iterable[Run]:
        raise NotImplementedError

    def sized(self, data: Data, floor: float) -> Path:
        """For each count of non-zero slopes that the path takes down to `floor`, its last model."""
        top = Space(data, self.options).largest_lambda
        rounds = 8 if self.promises_tol else 0  # a noisy path has no transitions to find
        return by_bisection(lambda lambdas: self.path(data, lambdas), top, floor, rounds)

    def settled(self, data: Data) -> Method:
        """The method with whatever it learns from the rows, such as adaptive weights, filled in."""
        return self

    def with_options(self, **changes: Any) -> Self:
        return replace(self, options=replace(self.options, **changes))

    def describe(self) -> list[str]:
        return []


class Exact(Method):
    """Active-set and Newton steps on a working set; for ridge, a decomposition."""

    title = "exact"
    uses_moments = True
    decomposes: ClassVar[bool] = True

    def runs(self, space: Space, grid: Grid) -> Iterable[Run]:
        if not space.usable.any():
            count = len(grid.lambdas)
            nothing = np.zeros((count, space.loss.n_responses, 0))
            return [Run(np.empty(0, np.int64), nothing, np.full(count, space.null_value), np.zeros(count))]
        if isinstance(space.objective, Streamed):
            return newton_runs(space, grid)
        decompose = self.decomposes and ridge.decomposable(space) and space.largest_lambda > 0
        if decompose and space.loss.quadratic:
            return ridge.least_squares_runs(space, grid)
        wanted = grid.lambdas
        lambdas = wanted if len(wanted) == 1 and grid.automatic else ladder(wanted, space.largest_lambda)
        if decompose and space.data.n < space.data.p:
            runs = ridge.reduced_runs(space, lambdas * space.l2_unit)
        else:
            runs = follow(space.setting, lambdas * space.l1_unit, lambdas * space.l2_unit)
        return runs if len(lambdas) == len(wanted) else _only(runs, np.isin(lambdas, wanted))

    def sized(self, data: Data, floor: float) -> Path:
        return by_homotopy(Space(data, self.options), floor) or super().sized(data, floor)


class Descent(Exact):
    """The same without the decomposition, so that ridge too is solved iteratively."""

    title = "exact, on a working set"
    decomposes = False


class Decomposition(Exact):
    title = "singular value decomposition"
    needs = ("squared", "ridge", "no limits", "no groups")


def _only(runs: Iterable[Run], wanted: Array) -> Iterator[Run]:
    for run in runs:
        mask, wanted = wanted[: len(run.kkt)], wanted[len(run.kkt) :]
        if mask.any():
            yield Run(run.columns, run.coefs[mask], run.values[mask], run.kkt[mask], [], run.diverging)
