"""A penalty on whole groups, solved through each group's scale.

t ||b|| is the least value of (||b||^2 / eta + t^2 eta) / 2 over eta >= 0. For given scales eta, the best b
is a ridge fit, and what remains is smooth and convex in eta. Newton's method on it does not mind near-duplicate
groups or more columns than rows, which both make block descent crawl.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from penreg.arrays import TINY, Array
from penreg.penalties.group import SHORTEST, GroupFunction
from penreg.solvers.cholesky import Cholesky

MOST_STEPS = 40
MOST_HALVINGS = 25
DAMPINGS = (1e-12, 1e-8, 1e-4, 1.0)  # shares of the diagonal, tried in turn, that let aliased columns be factored
STEP_ACCURACY = 1e-4  # of a Newton step, which is about what the next one would correct anyway


class _RidgeFit(NamedTuple):
    scales: Array  # infinite for an unpenalised group
    coef: Array
    pull: Array  # the score, less the gradient of the penalty's own ridge part
    active: Array  # the columns of the groups whose scale is not zero
    factor: Array  # the lower Cholesky factor of their system


class GroupScales:
    def __init__(self, hessian: Array, penalty: GroupFunction, strength: float, slack: Array) -> None:
        self.hessian, self.penalty, self.slack = hessian, penalty, slack
        self.ridge = strength * penalty.ridge
        self.thresholds = strength * penalty.threshold[penalty.edges[:-1]]
        self.penalised = self.thresholds > 0

    def minimise(self, coef: Array, score: Array) -> bool:
        """Move `coef`, and its `score`, in place. Says whether each group's violation is within its slack."""
        scales = np.divide(
            self._norms(coef), self.thresholds, out=np.full(len(self.slack), np.inf), where=self.penalised
        )
        fit = self._ridge_fit(scales, coef, score - self.ridge * coef)
        for _ in range(MOST_STEPS):
            if fit is None:
                break
            coef[:], score[:] = fit.coef, fit.pull + self.ridge * fit.coef
            if (self._violations(fit) <= self.slack).all():
                return True
            fit = self._line_search(fit, self._newton_step(fit))
        return False

    def _norms(self, values: Array) -> Array:
        return np.sqrt(self.penalty.sums(values * values))

    def _by_column(self, values: Array) -> Array:
        return np.repeat(values, self.penalty.widths)

    def _violations(self, fit: _RidgeFit) -> Array:
        norms = self._norms(fit.coef)
        gradient = fit.coef * self._by_column(self.thresholds / np.maximum(norms, SHORTEST))
        return self._norms(fit.pull - gradient) - np.where(norms == 0, self.thresholds, 0.0)

    def _ridge_fit(self, scales: Array, coef: Array, pull: Array) -> _RidgeFit | None:
        """It solves for the move from `coef`, so that each step corrects the rounding of the last."""
        in_model = self._by_column(scales > 0)
        active, leaving = np.flatnonzero(in_model), np.flatnonzero(~in_model & coef.any(axis=0))
        coef = coef.copy()
        pull = pull + coef[:, leaving] @ self.hessian[leaving]
        pull[:, leaving] += self.ridge[leaving] * coef[:, leaving]
        coef[:, leaving] = 0
        precision, rows = 1 / self._by_column(scales)[active], self.hessian[active]
        factor = _damped_cholesky(rows.take(active, axis=1), self.ridge[active] + precision)
        if factor is None:
            return None
        half = _forward(factor, pull[:, active] - precision * coef[:, active])
        move = solve_triangular(factor, half, trans="T", lower=True, check_finite=False).T
        coef[:, active] += move
        pull -= move @ rows
        pull[:, active] -= self.ridge[active] * move
        return _RidgeFit(scales, coef, pull, active, factor)

    def _curvature(self, fit: _RidgeFit, moving: Array) -> Array:
        """The Hessian in the scales of the groups `moving`: s_g' (H - H (H + 1 / eta)^-1 H) s_h, for pulls s."""
        columns = np.flatnonzero(self._by_column(moving))
        widths = self.penalty.widths[moving]
        member = (np.arange(len(columns)), np.repeat(np.arange(len(widths)), widths))
        total = np.zeros((len(widths), len(widths)))
        for pull in fit.pull:
            directions = np.zeros((len(widths), len(pull)))
            directions[member[1], columns] = pull[columns]
            images = directions @ self.hessian + directions * self.ridge
            absorbed = _forward(fit.factor, images[:, fit.active])
            total += images @ directions.T - absorbed.T @ absorbed
        return total

    def _newton_step(self, fit: _RidgeFit) -> Array:
        norms = self._norms(fit.pull)
        moving = self.penalised & ((fit.scales > 0) | (norms > self.thresholds + self.slack))
        step = np.zeros(len(norms))
        if not moving.any():
            return step
        curvature, norms, thresholds = self._curvature(fit, moving), norms[moving], self.thresholds[moving]
        downhill = (norms**2 - thresholds**2) / 2
        # 1 / norm is nearly linear in the scales, so Newton's step on it goes further than the plain one.
        for pull in (norms**2 * (norms - thresholds) / thresholds, downhill):
            step[moving] = _nonnegative_step(curvature, pull, fit.scales[moving])
            if step[moving] @ downhill > 0:
                break
        return step

    def _line_search(self, fit: _RidgeFit, step: Array) -> _RidgeFit | None:
        worst = (self._violations(fit) / self.slack).max()
        for length in 0.5 ** np.arange(MOST_HALVINGS):
            new = self._ridge_fit(np.maximum(fit.scales + length * step, 0), fit.coef, fit.pull)
            if new is not None and (self._rise(fit, new) < 0 or (self._violations(new) / self.slack).max() < worst / 2):
                return new
        return None

    def _rise(self, old: _RidgeFit, new: _RidgeFit) -> float:
        """The change in the objective of the scales, without the rounding of a difference of values."""
        move = new.coef - old.coef
        lengths = np.maximum(self._norms(old.coef) + self._norms(new.coef), SHORTEST)
        of_norms = self.thresholds @ (self.penalty.sums(move * (old.coef + new.coef)) / lengths)
        of_quadratic = -np.vdot(move, old.pull + new.pull) / 2
        return float(of_quadratic + of_norms + self._excess(new) - self._excess(old))

    def _excess(self, fit: _RidgeFit) -> float:
        """How far (||b||^2 / eta + t^2 eta) / 2 lies above t ||b||."""
        scaled = self.penalised & (fit.scales > 0)
        scales = fit.scales[scaled]
        return float(((self._norms(fit.coef)[scaled] - self.thresholds[scaled] * scales) ** 2 / scales).sum() / 2)


def _forward(factor: Array, rows: Array) -> Array:
    """factor^-1 rows'."""
    return solve_triangular(factor, rows.T, lower=True, check_finite=False)


def _damped_cholesky(matrix: Array, shift: Array) -> Array | None:
    diagonal = matrix.diagonal().copy()
    for damping in DAMPINGS:
        np.fill_diagonal(matrix, (1 + damping) * diagonal + shift + TINY)
        try:
            return np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            continue
    return None


def _nonnegative_step(curvature: Array, pull: Array, start: Array) -> Array:
    """The minimiser of step' curvature step / 2 - pull' step that keeps start + step at 0 or more."""
    count, root = len(start), np.sqrt(np.maximum(curvature.diagonal(), TINY))
    table = np.zeros((4, count))
    table[3] = np.inf
    slack = STEP_ACCURACY * np.abs(pull / root).max() * root
    end = start.copy()
    Cholesky(count).minimise(curvature, start, pull, table, np.zeros(1), slack[None], end)
    return end - start
