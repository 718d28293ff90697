"""Greedy selection: add the column that lowers the loss most, and refit without a penalty."""

from __future__ import annotations

import numpy as np

from penreg.arrays import Array
from penreg.solvers.method import Method
from penreg.solvers.newton import Newton
from penreg.solvers.objective import RowObjective
from penreg.solvers.path import Path
from penreg.solvers.problem import Data
from penreg.solvers.runs import Run
from penreg.solvers.sizes import pick_sizes
from penreg.solvers.space import Space

TRY_ALL = 20  # with Huber's loss, up to this many candidates are each refitted
SHORTLIST = 3  # with more, only those that a weighted least-squares step ranks best


class Forward(Method):
    title = "forward selection"
    controls = ("backward",)
    needs = ("squared or Huber", "one response", "lasso", "no limits", "no groups", "in memory")
    promises_tol = False
    has_lambda = False
    on_penalised_path = False

    def path(self, data: Data, lambdas: Array | None) -> Path:
        return pick_sizes(self.sized(data, 0.0), None)

    def sized(self, data: Data, floor: float) -> Path:
        space = Space(data, self.options)
        search = _Search(space)
        current = search.refit(search.fixed, space.setting.start)
        best, actions = [current], []
        dfmax = data.p if self.options.dfmax is None else self.options.dfmax
        most = min(data.n - 1 - data.intercept, dfmax) + int(space.usable[-1])
        while len(current.columns) < most and current.values[0] > 1e-14 * space.null_value:
            if (larger := search.add(current)) is None:
                break
            actions.append(int(np.setdiff1d(larger.columns, current.columns)[0]) + 1)
            current, size = larger, len(larger.columns) - len(search.fixed)
            if size == len(best) or current.values[0] < best[size].values[0]:
                best[size : size + 1] = [current]
            if self.control.get("backward") and size > 2:
                smaller = search.drop(current)
                # A drop must beat the best model known of that size, so the search cannot cycle.
                if smaller.values[0] < (1 - 1e-9) * best[size - 1].values[0]:
                    actions.append(-int(np.setdiff1d(current.columns, smaller.columns)[0]) - 1)
                    current = best[size - 1] = smaller
        return space.to_path(np.full(len(best), np.nan), best, actions=tuple(actions))


class _Search:
    def __init__(self, space: Space) -> None:
        assert isinstance(space.objective, RowObjective)
        self.space, self.objective, self.z = space, space.objective, space.objective.z
        self.fixed = np.flatnonzero(space.usable & (space.penalty.l1 == 0))
        self.everything = np.arange(len(space.usable))
        self.root = np.sqrt(space.objective.loss.share)
        self._spanned = (np.empty(0, np.int64), np.empty((0, self.z.n)), space.tolerance.size**2)

    def refit(self, columns: Array, start: Array) -> Run:
        zero = np.zeros(1)
        run = Newton(self.objective, self.space.penalty, self.space.tolerance).solve(columns, start, zero, zero)
        run.kkt[:] = np.nan
        return run

    def _best(self, current: Run, candidates: list[Array]) -> Run:
        start = np.zeros((1, len(self.everything)))
        start[:, current.columns] = current.coefs[0]
        count = 1 if self.space.loss.quadratic else TRY_ALL if self.z.p <= TRY_ALL else SHORTLIST
        return min((self.refit(columns, start) for columns in candidates[:count]), key=lambda run: run.values[0])

    def _unexplained(self, columns: Array) -> Array:
        """Every column's mean square after regression on `columns`, updated by Gram-Schmidt."""
        known, basis, squares = self._spanned
        if not np.isin(known, columns).all():
            known, basis, squares = known[:0], basis[:0], self.space.tolerance.size**2
        for vector in self.z.block(np.setdiff1d(columns, known), self.root):
            for _ in range(2):
                vector -= basis @ vector @ basis
            vector /= np.linalg.norm(vector) or 1
            basis = np.vstack([basis, vector])
            squares = squares - self.z.correlate(self.everything, (vector * self.root)[None])[0] ** 2
        self._spanned = columns, basis, squares
        return squares

    def add(self, current: Run) -> Run | None:
        squares = self._unexplained(current.columns)
        possible = np.flatnonzero(self.space.usable & (squares > 1e-10 * self.space.tolerance.size**2))
        if not len(possible):
            return None
        gain = self.z.correlate(possible, current.points[0].residual)[0] ** 2 / squares[possible]
        ranked = possible[np.argsort(-gain, kind="stable")[:TRY_ALL]]
        return self._best(current, [np.union1d(current.columns, [j]) for j in ranked])

    def drop(self, current: Run) -> Run:
        columns = current.columns
        cost = current.coefs[0, 0] ** 2 / np.linalg.pinv(self.objective.gram(columns), hermitian=True).diagonal()
        ranked = [at for at in np.argsort(cost) if columns[at] not in self.fixed]
        return self._best(current, [np.delete(columns, at) for at in ranked])
