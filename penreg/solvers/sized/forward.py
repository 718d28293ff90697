"""Greedy selection: add the column that lowers the loss most, and refit without a penalty."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from penreg.arrays import CHUNK, Array, pieces
from penreg.errors import flag
from penreg.factoring import triangle_inverse
from penreg.problem.objective import ALIASED
from penreg.solvers.choose import newton_for
from penreg.solvers.sized.base import BySize
from penreg.solvers.solver import IN_MEMORY, LASSO, NO_FIXED_RIDGE, NO_LIMITS, ONE_RESPONSE, SQUARED_OR_HUBER
from penreg.solvers.task import Run, Task

FEW_STEPS = 0.05  # as a share of the columns. Fewer are quicker on the rows than is shortening those.
TRY_ALL = 20  # with Huber's loss, up to this many candidates are each refitted
SHORTLIST = 3  # with more, only those that a weighted least-squares step ranks best
PERFECT = 1e-14  # a loss this small beside the null model's is rounding
CANCELLED = 1e-6  # a square that subtraction has cut to this share is worked out afresh
REAL_GAIN = 1e-9  # a drop must beat the best model known of its size by this share, so the search cannot cycle


class Forward(BySize):
    name = "forward"
    title = "forward selection"
    controls = {"backward": flag}  # noqa: RUF012
    needs = (SQUARED_OR_HUBER, ONE_RESPONSE, LASSO, NO_LIMITS, IN_MEMORY, NO_FIXED_RIDGE)

    def by_size(self, task: Task, floor: float, dfmax: int | None) -> Sequence[Run]:
        data, is_long = task.data, dfmax is None or FEW_STEPS * task.data.p < dfmax
        search = _Search(task.shortened if is_long else task)
        most = min(data.n - 1 - int(data.intercept), data.p if dfmax is None else dfmax)
        if task.loss.quadratic and not self.control.get("backward"):
            return [search.least_squares(most)]
        current = search.refit(search.fixed, task.start)
        best, actions = [current], []  # `best` is by the count of chosen columns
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
        self.known: list[int] = []
        self.basis = np.empty((0, self.z.n))  # with a row for each of those, and room for more
        self.unexplained = self.task.optimality.size**2  # each column's mean square, after regression on the known
        self.last_exact, self.spanned = self.unexplained.copy(), ALIASED**2 * self.unexplained

    def _regress_on(self, column: int) -> Array:
        """Returns the products of every column with the new row of the basis."""
        vector, count = self._left_of(np.array([column]))[0], len(self.known)
        if count == len(self.basis):
            self.basis = np.vstack([self.basis, np.empty((count // 2 + 1, self.z.n))])
        self.basis[count] = vector / (np.linalg.norm(vector) or 1)
        products = self.z.correlate(self.everything, (self.basis[count] * self.root)[None])[0]
        self.unexplained = self.unexplained - products**2
        self.unexplained[column] = self.last_exact[column] = 0
        self.known.append(column)
        doubtful = np.flatnonzero((self.unexplained < CANCELLED * self.last_exact) & (self.last_exact > self.spanned))
        for part in pieces(len(doubtful), CHUNK / self.z.n):
            left = self._left_of(own := doubtful[part])
            self.unexplained[own] = self.last_exact[own] = np.vecdot(left, left)
        return products

    def _left_of(self, columns: Array) -> Array:
        left, basis = self.z.block(columns, self.root), self.basis[: len(self.known)]
        for _ in range(2):  # twice is enough for Gram-Schmidt
            left -= left @ basis.T @ basis
        return left

    def _gains(self, scores: Array) -> Array:
        """Twice what each column would take from a squared loss, or -1 if it cannot enter."""
        is_possible = self.task.usable & (self.unexplained > self.spanned)
        return np.divide(scores**2, self.unexplained, out=np.full(len(scores), -1.0), where=is_possible)

    def least_squares(self, most: int) -> Run:
        """Every size at once: the basis makes a QR decomposition, so no model needs a fit of its own."""
        task, residual = self.task, self.objective.target()[0] * self.root
        scores, parts, values = self.z.correlate(self.everything, (residual * self.root)[None])[0], [], []

        def take(column: int) -> None:
            products, row = self._regress_on(column), self.basis[len(self.known) - 1]
            parts.append(row @ residual)
            residual[:], scores[:] = residual - parts[-1] * row, scores - parts[-1] * products

        for column in self.fixed.tolist():
            if self._gains(scores)[column] >= 0:
                take(column)
        forced, most = len(self.known), most - int(np.count_nonzero(self.fixed < task.counted))
        while True:
            values.append(residual @ residual / 2)
            gains = self._gains(scores)
            if len(values) > most or values[-1] <= PERFECT * task.null_value or gains.max() < 0:
                break
            take(int(gains.argmax()))
        order, columns, unknown = (
            np.argsort(self.known),
            np.sort(self.known).astype(np.int64),
            np.full(len(values), np.nan),
        )
        triangle = self.z.correlate(columns, self.basis[: len(order)] * self.root)[:, np.argsort(order)]
        coefs = np.cumsum(np.pad(triangle_inverse(np.triu(triangle)) * parts, ((0, 0), (1, 0))), axis=1)
        actions = tuple(column + 1 for column in self.known[forced:])
        return Run(
            columns,
            coefs[order, forced:].T[:, None].copy(),
            np.array(values),
            unknown,
            strengths=unknown,
            actions=actions,
        )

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
        if not np.isin(self.known, current.columns).all():
            self._forget()
        for column in np.setdiff1d(current.columns, self.known).tolist():
            self._regress_on(column)
        gains = self._gains(self.z.correlate(self.everything, current.points[0].residual)[0])
        if not len(ranked := np.argsort(-gains, kind="stable")[: min(TRY_ALL, int((gains >= 0).sum()))]):
            return None
        return self._best(current, [np.union1d(current.columns, [j]) for j in ranked])

    def drop(self, current: Run) -> Run:
        columns = current.columns
        cost = current.coefs[0, 0] ** 2 / np.linalg.pinv(self.objective.gram(columns), hermitian=True).diagonal()
        ranked = [at for at in np.argsort(cost) if columns[at] not in self.fixed]
        return self._best(current, [np.delete(columns, at) for at in ranked])
