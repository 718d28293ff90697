"""The exact lasso path, knot by knot, for losses that are quadratic in a zone and linear outside it.

This is LARS with the lasso modification (Efron and others, 2004), with Rosset and Zhu's (2007) extra
events for Huber's loss: a residual crosses the edge of the zone.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from scipy.linalg import qr_delete
from scipy.linalg.lapack import dpotrf, dpotrs

from penreg.arrays import Array
from penreg.penalties.elastic_net import ElasticNetFunction
from penreg.problem.objective import ALIASED
from penreg.solvers.task import Run, Task

MOST_HUBER_ROWS = 2000  # every row brings events of its own, so with more, bisection is quicker
EVENTS_EACH = 50  # a path with more events for each row and column is cycling on ties
DEPENDENT = 1e-10  # what is left of a column's square, once the active ones span it
CANCELLED = 1e-5  # a difference this small beside its terms has lost too many digits
NEGLIGIBLE = 1e-11  # an eigenvalue, a speed or a distance this small beside the largest is rounding
PARALLEL = 1e-9  # a score that keeps pace with its threshold this closely never meets it
JUST_SHORT = 1e-6  # of a stretch


class Event(Enum):
    """What can end a straight piece of the path, in the order in which ties are settled."""

    REACHES_FLOOR = auto()
    LEAVES = auto()
    CROSSES_ZONE = auto()
    ENTERS_POSITIVE = auto()
    ENTERS_NEGATIVE = auto()


@dataclass
class Knots:
    """Coefficients are linear between knots. Two knots at one strength are a jump."""

    strengths: Array
    columns: Array
    coefs: Array
    actions: tuple[int, ...]
    finished: bool

    def at(self, strengths: Array) -> Array:
        after = np.minimum(np.searchsorted(-self.strengths, -strengths), len(self.strengths) - 1)
        before = np.maximum(after - 1, 0)
        gap = self.strengths[before] - self.strengths[after]
        back = np.divide(strengths - self.strengths[after], gap, out=np.zeros(len(gap)), where=gap > 0)
        back = np.clip(back, 0, 1)[:, None]
        return (1 - back) * self.coefs[after] + back * self.coefs[before]


def accepts(task: Task) -> bool:
    penalty, huber_threshold = task.penalty, task.loss.huber_threshold
    lasso = isinstance(penalty, ElasticNetFunction) and not penalty.ridge.any() and not penalty.limited
    if not lasso or huber_threshold is None or task.objective.z is None:
        return False
    return bool(np.isinf(huber_threshold)) or task.data.n <= MOST_HUBER_ROWS


def measured(task: Task, knots: Knots, coefs: Array, strengths: Array) -> Run:
    """A run of points on the path, with their losses and violations."""
    objective, usable = task.shortened.objective, np.flatnonzero(task.usable)
    penalty, full = task.penalty.take(usable), np.zeros(len(task.usable))
    values, kkt = np.empty(len(coefs)), np.empty(len(coefs))
    for at, (coef, strength) in enumerate(zip(coefs, strengths)):
        full[knots.columns] = coef
        point = objective.at(usable, full[None, usable])
        values[at], kkt[at] = objective.value(point), task.optimality.kkt(objective, penalty, point, strength)
    coefs = np.ascontiguousarray(coefs)[:, None]
    return Run(knots.columns, coefs, values, kkt, strengths=strengths, unfinished=not knots.finished)


def last_of_each(counts: Array) -> Array:
    """The last position of each count, by rising count."""
    return len(counts) - 1 - np.unique(counts[::-1], return_index=True)[1]


def last_of_each_size(task: Task, knots: Knots) -> Run:
    # A stretch that ends with a column leaving has no last point of its own size, so take one just short.
    at_knots = np.column_stack([knots.strengths, knots.coefs])
    points = np.empty((2 * len(at_knots) - 1, at_knots.shape[1]))
    points[::2] = at_knots
    points[1::2] = JUST_SHORT * at_knots[:-1] + (1 - JUST_SHORT) * at_knots[1:]
    points = points[last_of_each(task.count_slopes(knots.columns, points[:, None, 1:]))]
    return measured(task, knots, points[:, 1:], points[:, 0].copy())


def trace_knots(task: Task, floor: float, may_leave: bool = True) -> Knots:
    """Follow the path down to the strength `floor`. If no column `may_leave`, this is plain LAR."""
    path = _Homotopy(task.shortened, floor, may_leave)
    for _ in range(path.most_events):
        if path.strength <= floor or not path.advance():
            break
    columns = np.unique(np.concatenate([active for _, active, _ in path.knots]))
    coefs = np.zeros((len(path.knots), len(columns)))
    for row, (_, active, values) in zip(coefs, path.knots):
        row[np.searchsorted(columns, active)] = values
    strengths = np.array([strength for strength, _, _ in path.knots])
    return Knots(strengths, columns, coefs, tuple(path.actions), finished=path.strength <= floor)


class _Homotopy:
    def __init__(self, task: Task, floor: float, may_leave: bool) -> None:
        objective, self.thresholds = task.rows, task.penalty.threshold
        assert objective.loss.huber_threshold is not None
        self.z, self.normalised_weights, self.huber_threshold = (
            objective.z,
            objective.loss.normalised_weights,
            objective.loss.huber_threshold,
        )
        self.floor, self.may_leave, self.everything = floor, may_leave, np.arange(len(task.usable))
        self.active = np.flatnonzero(task.usable & (self.thresholds == 0))
        self.waiting = task.usable & (self.thresholds > 0)
        self.spanned = np.zeros(len(task.usable), bool)  # by the active columns, so they cannot enter
        self.coef, self.signs = task.start[0, self.active], np.zeros(len(self.active))
        self.block = self.z.block(self.active)
        self.residual = objective.target()[0] - self.coef @ self.block
        self.inside = np.abs(self.residual) <= self.huber_threshold
        self.hessian = (self.block * self._row_curvature()) @ self.block.T
        self.factor = _sound_factor(self.hessian)
        self.score = task.start_score[0].copy()
        entries = np.abs(self.score[self.waiting]) / self.thresholds[self.waiting]
        self.strength = self.first_strength = float(entries.max(initial=0))
        self.knots = [(self.strength, self.active, self.coef.copy())]
        self.actions: list[int] = []
        crossing_rows = self.z.n if np.isfinite(self.huber_threshold) else 0
        self.most_events = EVENTS_EACH * (2 + min(self.z.n, self.z.p) + crossing_rows)

    def _row_curvature(self) -> Array:
        return np.where(self.inside, self.normalised_weights, 0.0)

    def advance(self) -> bool:
        """Move to the next event, if there is one."""
        step, pace = _direction(self.hessian, self.factor, self.signs * self.thresholds[self.active])
        in_eta = step @ self.block
        drift = pace * self.z.correlate(self.everything, (in_eta * self._row_curvature())[None])[0]
        event, which, length = self._next_event(step, pace, in_eta, drift)
        if not np.isfinite(length):
            return False
        self.coef += length * step
        self.residual -= length * in_eta
        self.score -= length * drift
        self.strength = self.floor if event is Event.REACHES_FLOOR else self.strength - length * pace
        if event is Event.LEAVES:
            self._leave(which)
        elif event is Event.CROSSES_ZONE:
            self._cross_zone(which)
        if length > 0:
            self.knots.append((self.strength, self.active, self.coef.copy()))
        if event is Event.ENTERS_POSITIVE:
            self._enter(which, 1.0)
        elif event is Event.ENTERS_NEGATIVE:
            self._enter(which, -1.0)
        return True

    def _next_event(self, step: Array, pace: float, in_eta: Array, drift: Array) -> tuple[Event, int, float]:
        thresholds, held = self.thresholds, self.strength * self.thresholds
        may_enter = self.waiting & ~self.spanned & (pace > 0)
        # A row inside heads for the edge in front of it; one outside, for the edge that it left.
        ahead, speed = self.residual * np.sign(in_eta), np.abs(in_eta)
        to_edge = np.where(self.inside, self.huber_threshold + ahead, ahead - self.huber_threshold)
        distances = {
            Event.LEAVES: _distance(self.signs * self.coef, -self.signs * step, self.may_leave, 0.0),
            Event.CROSSES_ZONE: _distance(to_edge, speed, self.inside | (ahead > 0), NEGLIGIBLE * speed.max()),
            Event.ENTERS_POSITIVE: _distance(held - self.score, thresholds - drift, may_enter, PARALLEL * thresholds),
            Event.ENTERS_NEGATIVE: _distance(held + self.score, thresholds + drift, may_enter, PARALLEL * thresholds),
        }
        nearest = {event: each.min(initial=np.inf) for event, each in distances.items()}
        event = min(nearest, key=nearest.__getitem__)
        to_floor = (self.strength - self.floor) / pace if pace else np.inf
        if to_floor <= nearest[event] + NEGLIGIBLE * self.first_strength:
            return Event.REACHES_FLOOR, 0, to_floor
        return event, int(distances[event].argmin()), nearest[event]

    def _leave(self, place: int) -> None:
        column, kept = int(self.active[place]), np.arange(len(self.active)) != place
        self.actions.append(-column - 1)
        self.waiting[column], self.spanned[:] = True, False
        self.active, self.coef, self.signs = self.active[kept], self.coef[kept], self.signs[kept]
        self.block, self.hessian = self.block[kept], self.hessian[kept][:, kept]
        if self.factor is None or not kept.any():
            self.factor = _sound_factor(self.hessian)
        else:
            self.factor = np.asfortranarray(qr_delete(np.eye(len(kept)), self.factor, place, which="col")[1][:-1])

    def _cross_zone(self, row: int) -> None:
        self.inside[row] = not self.inside[row]
        change = self.normalised_weights[row] * np.outer(self.block[:, row], self.block[:, row])
        self.hessian += change if self.inside[row] else -change
        self.factor = _sound_factor(self.hessian)

    def _enter(self, column: int, sign: float) -> None:
        block = np.concatenate([self.block, self.z.block(np.array([column]))])
        products = block @ (block[-1] * self._row_curvature())
        on_active = _direction(self.hessian, self.factor, products[:-1])[0]
        left, is_squared = products[-1] - on_active @ products[:-1], np.isinf(self.huber_threshold)
        if left < CANCELLED * (products[-1] + on_active**2 @ self.hessian.diagonal()):  # the rows keep more digits
            rest = block[-1] - on_active @ self.block
            on_active = (
                on_active + _direction(self.hessian, self.factor, self.block @ (rest * self._row_curvature()))[0]
            )
            left = (block[-1] - on_active @ self.block) ** 2 @ self._row_curvature()
        if (is_spanned := left <= (ALIASED**2 if is_squared else DEPENDENT) * products[-1]) and is_squared:
            self.spanned[column] = True
            return
        hessian = np.empty((len(block), len(block)))
        hessian[:-1, :-1], hessian[-1], hessian[:, -1] = self.hessian, products, products
        self.factor = None if is_spanned or self.factor is None else _extended(self.factor, on_active, left)
        self.block, self.hessian, self.waiting[column] = block, hessian, False
        self.active, self.coef = np.append(self.active, column), np.append(self.coef, 0)
        self.signs = np.append(self.signs, sign)
        self.actions.append(column + 1)


def _sound_factor(hessian: Array) -> Array | None:
    """The upper Cholesky factor, unless some column is spanned."""
    factor, failed = dpotrf(hessian) if len(hessian) else (hessian, False)
    return None if failed or not (factor.diagonal() ** 2 > DEPENDENT * hessian.diagonal()).all() else factor


def _extended(factor: Array, on_others: Array, left: float) -> Array:
    """With one more column, from its regression on the others and the square that is `left`."""
    out = np.empty((len(factor) + 1, len(factor) + 1), order="F")
    out[:-1, :-1], out[-1, :-1], out[-1, -1] = factor, 0, np.sqrt(left)
    out[:-1, -1] = factor @ on_others
    return out


def _direction(hessian: Array, factor: Array | None, net_score: Array) -> tuple[Array, float]:
    """How the coefficients move, and how fast the strength falls: 1, or 0 along a flat direction."""
    if not len(net_score):
        return net_score, 1.0
    if factor is not None:
        return dpotrs(factor, net_score)[0], 1.0
    values, vectors = np.linalg.eigh(hessian)
    flat, parts = values <= NEGLIGIBLE * values[-1], net_score @ vectors
    if np.linalg.norm(parts[flat]) > ALIASED * np.linalg.norm(net_score):
        return vectors[:, flat] @ parts[flat], 0.0
    return vectors[:, ~flat] @ (parts[~flat] / values[~flat]), 1.0


def _distance(gap: Array, speed: Array, possible: Array | bool, slowest: Array | float) -> Array:
    return np.divide(np.maximum(gap, 0), speed, out=np.full(len(gap), np.inf), where=possible & (speed > slowest))
