"""Solvers for a run of lambdas on one working set of columns."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from penreg.arrays import Array
from penreg.solvers.models import ActiveSet, Blocks, Factor, MatrixFree, Model
from penreg.solvers.objective import Objective, Point, RowObjective
from penreg.solvers.penalty import Penalty
from penreg.solvers.storage import kernels


@dataclass(frozen=True)
class Tolerance:
    """The measure `kkt`: violations are divided by max(min(lambda, s R), 1e-7 s F)."""

    tol: float
    size: Array  # s: each column's root mean square
    spread: float  # R: that of the null model's score residuals

    def yardstick(self, columns: Array, level: float | Array, magnitude: float) -> Array:
        size = self.size[columns]
        return np.maximum(np.minimum(level, size * self.spread), size * (1e-7 * magnitude) + 1e-300)


@dataclass
class Run:
    columns: Array
    coefs: Array  # (lambdas, responses, columns)
    values: Array
    kkt: Array
    points: list[Point] = field(default_factory=list)
    diverging: bool = False

    def first(self, count: int) -> Run:
        return Run(
            self.columns, self.coefs[:count], self.values[:count], self.kkt[:count], [], self.diverging
        )


class LeastSquares:
    """Squared loss on the working set's Gram matrix: the whole run is one compiled loop."""

    def __init__(
        self, objective: Objective, penalty: Penalty, tolerance: Tolerance, linear: Array, squares: float
    ):
        self.objective, self.penalty, self.tolerance = objective, penalty, tolerance
        self.linear, self.squares = linear, squares
        self.columns, self.gram, self.factor = np.empty(0, np.int64), np.empty((0, 0)), Factor(0)

    def _focus(self, columns: Array) -> None:
        old, objective = self.columns, self.objective
        if len(old) and isinstance(objective, RowObjective) and objective.z.n > 1000:
            _, kept, places = np.intersect1d(old, columns, assume_unique=True, return_indices=True)
            new = np.delete(np.arange(len(columns)), places)
            gram = np.empty((len(columns), len(columns)))
            gram[np.ix_(places, places)] = self.gram[np.ix_(kept, kept)]
            gram[new] = objective.gram(columns[new], columns)
            gram[:, new] = gram[new].T
        else:
            gram = objective.gram(columns)
        self.factor = self.factor.moved(old, columns) if len(old) else Factor(len(columns))
        self.columns, self.gram = columns, gram
        self.fixed = (self.linear[columns], self.squares, self.penalty.take(columns).factors)

    def solve(self, columns: Array, start: Array, l1s: Array, l2s: Array) -> Run:
        if columns is not self.columns:
            self._focus(columns)
        coef, size, tol = start[0, columns], self.tolerance.size[columns], self.tolerance.tol
        coefs, (values, kkt) = np.empty((len(l1s), len(columns))), np.empty((2, len(l1s)))
        done = 0
        while done < len(l1s):
            done += kernels("active_set").solve_run(
                self.gram, *self.fixed, size, l1s[done:], l2s[done:], tol, coef, *self.factor.arrays,
                coefs[done:], values[done:], kkt[done:],
            )  # fmt: skip
        return Run(columns, coefs[:, None], values, kkt)


class Newton:
    """Proximal Newton for any smooth loss. A Hessian is kept for as long as its steps gain enough."""

    GOOD_GAIN = 0.1

    def __init__(self, objective: Objective, penalty: Penalty, tolerance: Tolerance) -> None:
        self.objective, self.all_penalties, self.tolerance = objective, penalty, tolerance
        self.loss = objective.loss
        self.columns = np.empty(0, np.int64)
        self.model: Model | None = None
        self.history: list[tuple[float, Array]] = []  # recent strengths and solutions
        self.damping = 1e-3 if self.loss.kinked else 0.0
        self.magnitude = 0.0  # a lower bound on F, from the last Hessian
        self.last_move = 0.0

    def _focus(self, columns: Array, start: Array) -> None:
        for at, (level, coef) in enumerate(self.history):
            full = np.zeros_like(start)
            full[:, self.columns] = coef
            self.history[at] = level, full.take(columns, axis=1)
        self.columns, self.penalty, self.model = columns, self.all_penalties.take(columns), None

    def solve(self, columns: Array, start: Array, l1s: Array, l2s: Array) -> Run:
        if columns is not self.columns:
            self._focus(columns, start)
        self.history = [entry for entry in self.history if entry[0] > l1s[0] + l2s[0]]
        coef, points, kkts, diverging = start.take(columns, axis=1), [], [], False
        with np.errstate(over="ignore", invalid="ignore"):  # a step too far is caught by the line search
            for l1, l2 in zip(l1s.tolist(), l2s.tolist()):
                point = self.objective.at(columns, self._guess(coef, l1 + l2))
                if not np.isfinite(point.score).all():
                    point = self.objective.at(columns, coef)
                point, kkt = self._minimise(point, l1, l2)
                diverging |= l1 + l2 == 0 and self.loss.can_separate and self.last_move > 0.05
                coef = point.coef
                self.history = [*self.history[-15:], (l1 + l2, coef)]
                points.append(point)
                kkts.append(kkt)
        values = np.array([self.objective.value(point) for point in points])
        return Run(
            columns, np.array([point.coef for point in points]), values, np.array(kkts), points, diverging
        )

    def _guess(self, coef: Array, level: float) -> Array:
        """A start extrapolated from the last solutions."""
        if len(self.history) < 3 or level == 0:
            return coef
        (a, first), (b, second), (c, third) = self.history[-3:]
        if level / c < (c / b) ** 3:
            return coef
        if self.loss.in_response_units:  # such paths are close to piecewise linear in lambda
            return self.penalty.confine(third + (level - c) / (c - b) * (third - second), third)
        a, b, c, level = np.log([a, b, c, level]).tolist()
        late, early = (third - second) / (c - b), (second - first) / (b - a)
        bend = (late - early) * (first != 0) * ((level - b) / (c - a))
        return self.penalty.confine(third + (level - c) * (late + bend), third)

    def _minimise(self, point: Point, l1: float, l2: float) -> tuple[Point, float]:
        objective, penalty, tol = self.objective, self.penalty, self.tolerance.tol
        yardstick = self.tolerance.yardstick(self.columns, l1 + l2, self.magnitude)

        def measure(at: Point) -> tuple[Array, float]:
            violation = penalty.violation(at.coef, at.score, l1, l2) / yardstick
            return violation, float(violation.max(initial=0))

        violation, kkt = measure(point)
        best, gain, stalls, self.last_move = kkt, 0.0, 0, 0.0
        for _ in range(2000 if self.loss.kinked else 100):
            if kkt <= tol or stalls > 5:
                break
            model = self.model
            stale = gain > self.GOOD_GAIN and not self.loss.quadratic
            if model is None or stale or violation[~model.chosen].max(initial=0) > max(tol, 0.01 * kkt):
                model = self.model = self._model(point, l1)
                yardstick = self.tolerance.yardstick(self.columns, l1 + l2, self.magnitude)
            goal = (
                0.1 * tol if model.exact else 0.7 * tol if self.loss.quadratic else max(0.3 * tol, 0.01 * kkt)
            )
            new = objective.at(self.columns, model.minimise(point, l1, l2, goal * yardstick))
            violation, reached = measure(new)
            length = 1.0
            if not (reached <= best / 2 or self.loss.quadratic):
                length = self._line_search(point, new, l1, l2)
                if length < 1:
                    new = objective.at(self.columns, point.coef + length * (new.coef - point.coef))
                    violation, reached = measure(new)
            if self.loss.kinked:
                self.damping = min(max(self.damping * (0.1 if length > 0.5 else 3), 1e-10), 1.0)
            moved = np.abs(new.coef - point.coef).max() if reached > best / 2 or l1 + l2 == 0 else np.inf
            stalls = stalls + 1 if moved <= 1e-14 * np.abs(new.coef).max() else 0
            self.last_move = moved
            point, gain, kkt, best = new, reached / kkt, reached, min(best, reached)
        return point, kkt

    def _model(self, point: Point, l1: float) -> Model:
        penalty = self.penalty
        chosen = (point.coef != 0) | (penalty.pull(point.score) >= 0.8 * l1 * penalty.l1)
        kind: type[Model] = ActiveSet
        if penalty.grouped:
            kind, chosen[:] = Blocks, penalty.whole(chosen.any(axis=0))
        elif not self.objective.prefers_gram(self.columns[np.nonzero(chosen)[1]]):
            kind = MatrixFree
        model = kind(self.objective, penalty, point, chosen, self.damping)
        terms = model.diagonal * point.coef / self.tolerance.size[self.columns]
        self.magnitude = (
            self.objective.spread(point) ** 2 + float(np.vdot(terms, terms)) / len(terms)
        ) ** 0.5
        return model

    def _line_search(self, start: Point, end: Point, l1: float, l2: float) -> float:
        """The step at which the objective stops falling. Slopes stay accurate where values no longer differ."""
        step, smooth = end.coef - start.coef, self.objective.slope(start, end)

        def slope(t: float) -> float:
            total = smooth(t) + float(np.vdot(self.penalty.gradient(start.coef + t * step, l1, l2), step))
            return total if np.isfinite(total) else np.inf

        low = high = 1 - 1e-9
        at_low = at_high = slope(high)
        if at_high <= 0 and np.isfinite(end.score).all():
            return 1.0
        while at_low > 0:
            if low < 1e-14:
                return 0.0
            high, at_high, low = low, at_low, low / 4
            at_low = slope(low)
        for turn in range(12 if self.loss.kinked else 3):
            share = at_low / (at_low - at_high) if turn % 3 < 2 and at_low < at_high < np.inf else 0.5
            middle = low + share * (high - low)
            at_middle = slope(middle)
            if abs(at_middle) < 1e-3 * min(-at_low, at_high):
                return middle
            if at_middle > 0:
                high, at_high = middle, at_middle
            else:
                low, at_low = middle, at_middle
        return high if at_high < -at_low else low
