"""A penalty on groups, solved through each group's scale.

t ||b|| is the least value of (||b||^2 / eta + t^2 eta) / 2 over eta >= 0. For given scales eta, the best b
is a ridge fit, and what remains is smooth and convex in eta. Newton's method on it does not mind near-duplicate
groups or more columns than rows, which both make block descent crawl.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from penreg.arrays import TINY, Array
from penreg.penalties.group import SHORTEST, GroupFunction
from penreg.problem.objective import Point
from penreg.solvers.subproblems.base import Expansion, Subproblem
from penreg.solvers.subproblems.cholesky import Cholesky
from penreg.solvers.subproblems.ridge_systems import ColumnSystem, CoupledRowSystem, RowSystem
from penreg.threads import one_blas_thread

MOST_STEPS = 40
MOST_HALVINGS = 25
MOST_GUESSES = 6  # at which scales a step takes to zero
STEP_ACCURACY = 1e-4  # of a Newton step, which is about what the next one would correct anyway
FIT_ACCURACY = 0.05  # of the slack, for the lasso within a sparse group's fit


class _Fit(NamedTuple):
    scales: Array  # infinite for an unpenalised group
    coef: Array
    net_score: Array  # the score, less the gradient of the penalty's own ridge part
    active: Array  # the columns that are free to move
    factor: Any
    worst: float = np.inf  # violation, in units of the slack


class GroupScales:
    def __init__(self, system: ColumnSystem | RowSystem, penalty: GroupFunction, strength: float, slack: Array) -> None:
        self.system, self.penalty, self.strength, self.slack = system, penalty, strength, slack
        self.ridge = strength * penalty.ridge
        self.thresholds = strength * penalty.norm_threshold[penalty.edges[:-1]]
        self.penalised = self.thresholds > 0

    def minimise(self, coef: Array, score: Array) -> bool:
        """Move `coef`, and its `score`, in place. Says whether each group's violation is within its slack."""
        scales = np.divide(
            self._norms(coef), self.thresholds, out=np.full(len(self.slack), np.inf), where=self.penalised
        )
        with one_blas_thread():  # NumPy's and SciPy's threads would otherwise wait on each other
            fit = self._fit_at(scales, coef, score - self.ridge * coef)
            for _ in range(MOST_STEPS):
                if fit is None:
                    break
                coef[:], score[:] = fit.coef, fit.net_score + self.ridge * fit.coef
                if fit.worst <= 1:
                    return True
                fit = self._line_search(fit, self._newton_step(fit))
        return False

    def _norms(self, values: Array) -> Array:
        return np.sqrt(self.penalty.sums(values * values))

    def _by_column(self, values: Array) -> Array:
        return np.repeat(values, self.penalty.widths)

    def _fit_at(self, scales: Array, coef: Array, net_score: Array) -> _Fit | None:
        """It solves for the move from `coef`, so that each step corrects the rounding of the last."""
        variance = self._by_column(scales)
        leaving, coef = np.flatnonzero((variance == 0) & coef.any(axis=0)), coef.copy()
        if len(leaving):
            net_score = self._moved(coef, net_score, leaving, -coef[:, leaving])
        if (fit := self._refit(scales, variance, coef, net_score)) is None:
            return None
        violations = self.penalty.group_violations(fit.coef, fit.net_score + self.ridge * fit.coef, self.strength)
        return fit._replace(worst=float((violations / self.slack).max()))

    def _refit(self, scales: Array, variance: Array, coef: Array, net_score: Array) -> _Fit | None:
        active = np.flatnonzero(variance)
        if (factor := self.system.factor(active, self.ridge[active] + 1 / variance[active])) is None:
            return None
        move = self.system.solve(factor, net_score[:, active] - coef[:, active] / variance[active])
        return _Fit(scales, coef, self._moved(coef, net_score, active, move), active, factor)

    def _moved(self, coef: Array, net_score: Array, columns: Array, move: Array) -> Array:
        """Move `coef`, and return its new score."""
        coef[:, columns] += move
        net_score = net_score - self.system.times(columns, move)
        net_score[:, columns] -= self.ridge[columns] * move
        return net_score

    def _score_on_norm(self, fit: _Fit) -> Array:
        return fit.net_score

    def _newton_step(self, fit: _Fit) -> Array:
        net_scores = self._score_on_norm(fit)
        norms = self._norms(net_scores)
        moving = self.penalised & (norms > 0) & ((fit.scales > 0) | (norms > self.thresholds + self.slack))
        step = np.where(self.penalised & (norms == 0), -fit.scales, 0.0)
        if not moving.any():
            return step
        columns, widths = np.flatnonzero(self._by_column(moving)), self.penalty.widths[moving]
        known = fit.factor, fit.active, self.ridge, self._by_column(fit.scales), columns
        curvature = self.system.curvature(*known, net_scores[:, columns], np.cumsum(widths) - widths)
        norms, thresholds = norms[moving], self.thresholds[moving]
        downhill = (norms**2 - thresholds**2) / 2
        # 1 / norm is nearly linear in the scales, so Newton's step on it goes further than the plain one.
        for net_score in (norms**2 * (norms - thresholds) / thresholds, downhill):
            step[moving] = _nonnegative_step(np.ascontiguousarray(curvature), net_score, fit.scales[moving])
            if step[moving] @ downhill > 0:
                break
        return step

    def _line_search(self, fit: _Fit, step: Array) -> _Fit | None:
        for length in 0.5 ** np.arange(MOST_HALVINGS):
            new = self._fit_at(np.maximum(fit.scales + length * step, 0), fit.coef, fit.net_score)
            if new is not None and (new.worst < fit.worst / 2 or self._rise(fit, new) < 0):
                return new
        return None

    def _rise(self, old: _Fit, new: _Fit) -> float:
        """The change in the objective of the scales, without the rounding of a difference of values."""
        move = new.coef - old.coef
        lengths = np.maximum(self._norms(old.coef) + self._norms(new.coef), SHORTEST)
        of_norms = self.thresholds @ (self.penalty.sums(move * (old.coef + new.coef)) / lengths)
        of_sizes = self.strength * (self.penalty.own_threshold * (np.abs(new.coef) - np.abs(old.coef))).sum()
        of_quadratic = -np.vdot(move, old.net_score + new.net_score) / 2
        return float(of_quadratic + of_norms + of_sizes + self._excess(new) - self._excess(old))

    def _excess(self, fit: _Fit) -> float:
        """How far (||b||^2 / eta + t^2 eta) / 2 lies above t ||b||."""
        scaled = self.penalised & (fit.scales > 0)
        scales = fit.scales[scaled]
        return float(((self._norms(fit.coef)[scaled] - self.thresholds[scaled] * scales) ** 2 / scales).sum() / 2)


class SparseGroupScales(GroupScales):
    """With a penalty on each coefficient too, the fit for given scales is an elastic net."""

    system: ColumnSystem

    def _refit(self, scales: Array, variance: Array, coef: Array, net_score: Array) -> _Fit | None:
        penalty, open_ = self.penalty, np.flatnonzero(variance)
        precision = self.ridge + 1 / np.maximum(variance, TINY)
        table = np.array([self.strength * penalty.own_threshold, precision, penalty.lower, penalty.upper]).take(
            open_, axis=1
        )
        start, slack = coef[0, open_], FIT_ACCURACY * self._by_column(self.slack / np.sqrt(penalty.widths))[open_]
        end, gram = start.copy(), self.system.hessian.take(open_, axis=0).take(open_, axis=1)
        Cholesky(len(open_)).minimise(
            gram, start, (net_score + self.ridge * coef)[0, open_], table, np.ones(1), slack[None], end
        )
        net_score = self._moved(coef, net_score, open_, (end - start)[None])
        coef[0, open_], active = end, open_[end != 0]
        factor = self.system.factor(active, precision[active])
        return None if factor is None else _Fit(scales, coef, net_score, active, factor)

    def _score_on_norm(self, fit: _Fit) -> Array:
        return fit.net_score - np.clip(fit.net_score, *self.penalty.dead_zone(self.strength))


def _nonnegative_step(curvature: Array, net_score: Array, start: Array) -> Array:
    """The minimiser of step' curvature step / 2 - score' step that keeps start + step at 0 or more."""
    free = (start > 0) | (net_score > 0)
    for _ in range(MOST_GUESSES):  # guessing which end at 0 nearly always settles at once
        step, inner = np.where(free, 0.0, -start), np.flatnonzero(free)
        if len(inner):
            _, step[inner], failed = lapack.dposv(curvature[inner][:, inner], (net_score - curvature @ step)[inner])
            if failed:
                break
        guess = np.where(free, start + step > 0, net_score - curvature @ step > 0)
        if (guess == free).all():
            return step
        free = guess
    count, root = len(start), np.sqrt(np.maximum(curvature.diagonal(), TINY))
    table = np.zeros((4, count))
    table[3] = np.inf
    slack, end = STEP_ACCURACY * np.abs(net_score / root).max() * root, start.copy()
    Cholesky(count).minimise(curvature, start, net_score, table, np.zeros(1), slack[None], end)
    return end - start


class WideGroups(Subproblem):
    """Groups with more columns than rows, solved by their scales with no Hessian of the columns."""

    keeps_a_factor = False

    def __init__(self, expansion: Expansion[GroupFunction]) -> None:
        super().__init__(expansion)
        self.places = np.flatnonzero(self.chosen[0])
        self.penalty = expansion.penalty.take(self.places)
        self.system = _row_system(expansion, expansion.point.columns[self.places])
        self.curvature[:, self.places] = self.system.diagonal

    def minimise(self, point: Point, strength: float, slack: Array, start: Array | None = None) -> Array:
        coef, score = point.coef.take(self.places, axis=1), point.score.take(self.places, axis=1)
        slack = np.minimum.reduceat(slack[self.places], self.penalty.edges[:-1])
        GroupScales(self.system, self.penalty, strength, slack).minimise(coef, score)
        result = point.coef.copy()
        result[:, self.places] = coef
        return result


def _row_system(expansion: Expansion, columns: Array) -> RowSystem:
    objective, (responses, n) = expansion.objective, expansion.point.eta.shape
    assert objective.z is not None
    curvature = objective.loss.curvature(expansion.point.eta, expansion.damping)
    if curvature.coupling is None:
        return RowSystem(objective.z.block(columns, np.sqrt(curvature.diagonal[0])))
    coupling = curvature.coupling(np.ones((responses, n)), np.arange(responses), slice(None)).T
    by_row = curvature.diagonal.T[:, None] * np.eye(responses) - coupling[:, None] * coupling[..., None]
    return CoupledRowSystem(objective.z.block(columns), by_row)
