"""Greedy selection: add the column that lowers the loss most, and refit without a penalty."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from penreg.arrays import Array
from penreg.errors import flag
from penreg.solvers.choose import newton_for
from penreg.solvers.sized.base import BySize
from penreg.solvers.solver import IN_MEMORY, LASSO, NO_FIXED_RIDGE, NO_LIMITS, ONE_RESPONSE, SQUARED_OR_HUBER
from penreg.solvers.task import Run, Task

FEW_STEPS = 0.05  # as a share of the columns. Fewer are quicker on the rows than is shortening those.
TRY_ALL = 20  # with Huber's loss, up to this many candidates are each refitted
SHORTLIST = 3  # with more, only those that a weighted least-squares step ranks best
PERFECT = 1e-14  # a loss this small beside the null model's is rounding
SPANNED = 1e-10  # what is left of a column's square, once the chosen ones span it
REAL_GAIN = 1e-9  # a drop must beat the best model known of its size by this share, so the search cannot cycle


class Forward(BySize):
    name = "forward"
    title = "forward selection"
    controls = {"backward": flag}  # noqa: RUF012
    needs = (SQUARED_OR_HUBER, ONE_RESPONSE, LASSO, NO_LIMITS, IN_MEMORY, NO_FIXED_RIDGE)

    def by_size(self, task: Task, floor: float, dfmax: int | None) -> Sequence[Run]:
        data, is_long = task.data, dfmax is None or FEW_STEPS * task.data.p < dfmax
        search = _Search(task.shortened if is_long else task)
        current = search.refit(search.fixed, task.start)
        best, actions = [current], []  # `best` is by the count of chosen columns
        most = min(data.n - 1 - int(data.intercept), data.p if dfmax is None else dfmax)
        while task.count_slopes(current.columns, np.ones_like(current.coefs))[0] < most:
            if current.values[0] <= PERFECT * task.null_value or (larger := search.add(current)) is None:
                break
            actions.append(_only_in(larger, current) + 1)
            current, size = larger, len(larger.columns) - len(search.fixed)
            if size == len(best):
                best.append(current)
            elif current.values[0] < best[size].values[0]:
                best[size] = current
            if self.control.get("backward") and size > 2:
                smaller = search.drop(current)
                if smaller.values[0] < (1 - REAL_GAIN) * best[size - 1].values[0]:
                    actions.append(-_only_in(current, smaller) - 1)
                    current = best[size - 1] = smaller
        best[-1].actions = tuple(actions)
        return best


def _only_in(larger: Run, smaller: Run) -> int:
    return int(np.setdiff1d(larger.columns, smaller.columns)[0])


class _Search:
    def __init__(self, task: Task) -> None:
        self.task, self.objective, self.z = task, task.rows, task.rows.z
        self.fixed = np.flatnonzero(task.usable & (task.penalty.factor == 0))
        self.everything = np.arange(len(task.usable))
        self.root = np.sqrt(task.loss.normalised_weights)
        self._forget()

    def _forget(self) -> None:
        self.known, self.basis = np.empty(0, np.int64), np.empty((0, self.z.n))
        self.unexplained = self.task.optimality.size**2  # each column's mean square, after regression on the known

    def _regress_on(self, columns: Array) -> None:
        if not np.isin(self.known, columns).all():
            self._forget()
        for vector in self.z.block(np.setdiff1d(columns, self.known), self.root):
            for _ in range(2):  # twice is enough for Gram-Schmidt
                vector -= self.basis @ vector @ self.basis
            vector /= np.linalg.norm(vector) or 1
            self.basis = np.vstack([self.basis, vector])
            self.unexplained = self.unexplained - self.z.correlate(self.everything, (vector * self.root)[None])[0] ** 2
        self.known = columns

    def refit(self, columns: Array, start: Array) -> Run:
        run = newton_for(self.objective, self.task.penalty, self.task.optimality).solve(columns, start, np.zeros(1))
        run.kkt[:], run.strengths = np.nan, np.full(1, np.nan)
        return run

    def _best(self, current: Run, ranked: list[Array]) -> Run:
        start = np.zeros((1, len(self.everything)))
        start[:, current.columns] = current.coefs[0]
        if self.task.loss.quadratic:  # then the ranking is exact
            ranked = ranked[:1]
        elif self.z.p > TRY_ALL:
            ranked = ranked[:SHORTLIST]
        return min((self.refit(columns, start) for columns in ranked), key=lambda run: run.values[0])

    def add(self, current: Run) -> Run | None:
        self._regress_on(current.columns)
        possible = np.flatnonzero(self.task.usable & (self.unexplained > SPANNED * self.task.optimality.size**2))
        if not len(possible):
            return None
        gain = self.z.correlate(possible, current.points[0].residual)[0] ** 2 / self.unexplained[possible]
        ranked = possible[np.argsort(-gain, kind="stable")[:TRY_ALL]]
        return self._best(current, [np.union1d(current.columns, [j]) for j in ranked])

    def drop(self, current: Run) -> Run:
        columns = current.columns
        cost = current.coefs[0, 0] ** 2 / np.linalg.pinv(self.objective.gram(columns), hermitian=True).diagonal()
        ranked = [at for at in np.argsort(cost) if columns[at] not in self.fixed]
        return self._best(current, [np.delete(columns, at) for at in ranked])
