"""Proximal Newton steps for any smooth loss, along a run of lambdas."""

from __future__ import annotations

import math

import numpy as np

from penreg.arrays import Array
from penreg.solvers.groups import Blocks
from penreg.solvers.models import ActiveSet, MatrixFree, MeanShift, Model
from penreg.solvers.objective import LARGEST_GRAM, Objective, Point
from penreg.solvers.penalty import Penalty
from penreg.solvers.runs import Run, Tolerance

POOR_GAIN = 0.5  # a step that leaves more of the violation than this calls for a new Hessian
NEAR = 0.5  # a zero coefficient joins the model when its score reaches this share of its threshold
ORDER = 3  # solutions from which the next is extrapolated


class Newton:
    """A Hessian is kept, across lambdas too, until the steps that it wastes would have paid for a new one."""

    def __init__(self, objective: Objective, penalty: Penalty, tolerance: Tolerance) -> None:
        self.objective, self.all_penalties, self.tolerance = objective, penalty, tolerance
        self.loss = objective.loss
        self.columns = np.empty(0, np.int64)
        self.model: Model | None = None
        self.history: list[tuple[float, Point]] = []  # recent strengths and solutions
        self.damping = 1e-3 if self.loss.kinked else 0.0
        self.laboured = False
        self.fewest_steps, self.wasted, self.last_move = math.inf, 0.0, 0.0

    def solve(self, columns: Array, start: Array, l1s: Array, l2s: Array) -> Run:
        self.history = [entry for entry in self.history if entry[0] > l1s[0] + l2s[0]][-ORDER:]
        if columns is not self.columns:
            self.history = [(level, self._moved(point, columns)) for level, point in self.history]
            self.columns, self.penalty, self.model = columns, self.all_penalties.take(columns), None
            self.largest = self.tolerance.size[columns].max(initial=0)
        coef, points, kkts, diverging = start.take(columns, axis=1), [], [], False
        with np.errstate(over="ignore", invalid="ignore"):  # a step too far is caught by the line search
            for l1, l2 in zip(l1s.tolist(), l2s.tolist()):
                point = self.objective.at(columns, self._guess(coef, l1, l2))
                if not np.isfinite(point.score).all():
                    point = self.objective.at(columns, coef)
                point, kkt = self._minimise(point, l1, l2)
                coef = point.coef
                if l1 + l2 == 0 and self.loss.can_separate:
                    diverging |= self._runs_off(point, kkt)
                self.history.append((l1 + l2, point))
                points.append(point)
                kkts.append(kkt)
        values = np.array([self.objective.value(point) for point in points])
        coefs = np.array([point.coef for point in points])
        return Run(columns, coefs, values, np.array(kkts), points, diverging)

    def _runs_off(self, point: Point, kkt: float) -> bool:
        """Whether an unpenalised fit still takes long steps, or has stalled on its way to a perfect fit."""
        extreme = np.abs(point.coef).max(initial=0) > 10 or self.objective.spread(point) < 1e-3 * self.tolerance.spread
        return bool(self.last_move > 0.05 or (kkt > self.tolerance.tol and extreme))

    def _moved(self, point: Point, columns: Array) -> Point:
        full = np.zeros((len(point.coef), len(self.tolerance.size)))
        full[:, point.columns] = point.coef
        return self.objective.at(columns, full.take(columns, axis=1))

    def _guess(self, coef: Array, l1: float, l2: float) -> Array:
        """A start from the last solutions, with no pass over the rows."""
        if self.model is not None and self.model.whole and self.model.exact:
            return coef
        # These paths are close to piecewise linear in lambda; others are smooth in its logarithm.
        linear = self.loss.in_response_units and not self.penalty.grouped
        level, recent = l1 + l2, self.history[-2 if linear else -ORDER :]
        if len(recent) < 2 or level == 0 or level / recent[-1][0] < (recent[-1][0] / recent[-2][0]) ** 3:
            return coef
        to, *known = map(float if linear else math.log, [level, *(at for at, _ in recent)])
        weights = [math.prod((to - b) / (a - b) for b in known if b != a) for a in known]
        both = np.array([(point.coef, point.score) for _, point in recent])
        ahead = Point(self.columns, *(weights @ both.reshape(len(known), -1)).reshape(both.shape[1:]))
        if self.loss.kinked or self.loss.quadratic:
            return self.penalty.confine(ahead.coef, coef)
        # The extrapolated scores belong to the extrapolated coefficients, so the model can step from there.
        model = self.model
        if model is None or self.wasted > model.cost or self._leaves(model, ahead, l1):
            model = self._model(recent[-1][1], ahead, l1)
        if not isinstance(model, ActiveSet):
            return self.penalty.confine(ahead.coef, coef)
        slack = 0.1 * self.tolerance.tol * self.tolerance.yardstick(self.columns, level, self.tolerance.spread)
        return model.minimise(ahead, l1, l2, slack, coef)

    def _leaves(self, model: Model, point: Point, l1: float) -> bool:
        return not model.chosen.all() and bool(
            ((self.penalty.pull(point.score) > l1 * self.penalty.l1) & ~model.chosen).any()
        )

    def _yardstick(self, point: Point, level: float) -> Array:
        """Where lambda is down near the floor, that needs F. A lower bound on it comes from the Hessian."""
        tolerance, magnitude = self.tolerance, 0.0
        if self.model is not None and level < 1e-5 * tolerance.spread * self.largest:
            terms = self.model.diagonal * point.coef / tolerance.size[self.columns]
            magnitude = (self.objective.spread(point) ** 2 + float(np.vdot(terms, terms)) / len(terms)) ** 0.5
        return tolerance.yardstick(self.columns, level, magnitude)

    def _minimise(self, point: Point, l1: float, l2: float) -> tuple[Point, float]:
        objective, penalty, tol = self.objective, self.penalty, self.tolerance.tol
        yardstick = self._yardstick(point, l1 + l2)

        def measure(at: Point) -> tuple[Array, float]:
            return penalty.relative_violation(at.coef, at.score, l1, l2, yardstick)

        violation, kkt = measure(point)
        best, gain, stalls, steps, self.last_move = kkt, 0.0, 0, 0, 0.0
        while not kkt <= tol and stalls <= 5 and steps < (2000 if self.loss.kinked else 100):
            model, steps = self.model, steps + 1
            self.laboured |= steps > 15
            stale = gain > (0.05 if self.loss.kinked else POOR_GAIN)
            if model is None or (stale and not model.whole) or np.vdot(violation, ~model.chosen) > max(tol, 0.01 * kkt):
                model = self._model(point, point, l1)
                yardstick = self._yardstick(point, l1 + l2)
                if (kkt := measure(point)[1]) <= tol and steps == 1:  # the start was already the answer
                    break
                best = min(best, kkt)
            goal = 0.1 * tol if model.exact else 0.7 * tol if self.loss.quadratic else max(0.3 * tol, 0.01 * kkt)
            new = objective.at(self.columns, model.minimise(point, l1, l2, goal * yardstick))
            violation, reached = measure(new)
            length = 1.0
            if not model.whole and (self.loss.kinked or not reached <= best / 2):
                length = self._line_search(point, new, l1, l2)
                if length < 1:
                    new = objective.at(self.columns, point.coef + length * (new.coef - point.coef))
                    violation, reached = measure(new)
            if not (self.loss.kinked or self.loss.quadratic) and length == 1 and kkt < 0.1:
                model.calibrate(point, new)
            if self.loss.kinked:
                self.damping = min(max(self.damping * (0.1 if length > 0.5 else 3), 1e-10), 1.0)
            moved = np.abs(new.coef - point.coef).max() if reached > best / 2 or l1 + l2 == 0 else np.inf
            stalls = stalls + 1 if moved < np.inf and moved <= 1e-14 * np.abs(new.coef).max() else 0
            self.last_move = moved
            point, gain, kkt, best = new, reached / (kkt + 1e-300), reached, min(best, reached)
        self.fewest_steps = min(self.fewest_steps, steps)
        self.wasted += steps - self.fewest_steps
        return point, kkt

    def _model(self, point: Point, ahead: Point, l1: float) -> Model:
        """The model at `point`, on the coefficients that matter at `ahead`."""
        penalty = self.penalty
        chosen = (
            (point.coef != 0)
            | (ahead.coef != 0)
            | (penalty.pull(ahead.score) >= (0.8 if penalty.grouped else NEAR) * l1 * penalty.l1)
        )
        if point.eta is not None and chosen.size <= min(500, point.eta.shape[1] / 4):
            chosen[:] = True  # on tall data, one Hessian of everything costs less than several that grow
        kind: type[Model] = ActiveSet
        if penalty.grouped:
            kind, chosen[:] = Blocks, penalty.whole(chosen.any(axis=0))
        elif self.loss.kinked and self._suits_shifts(point, chosen):
            kind = MeanShift
            chosen |= point.eta.size + chosen.size <= LARGEST_GRAM  # a rebuild costs more than idle columns
        elif not self.objective.prefers_gram(self.columns[np.nonzero(chosen)[1]]):
            kind = MatrixFree
        self.model = kind(self.objective, penalty, point, chosen, self.damping)
        self.fewest_steps, self.wasted = math.inf, 0.0
        return self.model

    def _suits_shifts(self, point: Point, chosen: Array) -> bool:
        n = point.eta.shape[1]
        crowded = n <= max(300, 6 * np.count_nonzero(point.coef))
        return (crowded or self.laboured) and n + np.count_nonzero(chosen) <= LARGEST_GRAM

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
