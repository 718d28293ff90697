"""Profile-likelihood intervals, as R's confint gives for a GLM."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.inference.classical import dense_columns
from penreg.matrix.dense import Dense
from penreg.path.method import Method
from penreg.path.settings import Settings
from penreg.penalties.elastic_net import ElasticNet
from penreg.problem.rows import Problem

STRETCHES = (1.1, 1.5, 3, 10, 100)  # of Wald's half-width, tried in turn for a point beyond the limit
REFIT_TOL = 1e-2  # of kkt's floor, which still leaves nine digits


@dataclass(frozen=True)
class _Profile:
    """The model without one coefficient, whose offset holds the whole fit."""

    others: Problem
    direction: Array  # what a unit move of the coefficient adds to the linear predictor
    deviance: float
    dispersion: float
    goal: float

    def excess(self, move: float) -> float:
        """The root of the rise in scaled deviance, less the normal quantile."""
        others = self.others
        assert others.offset is not None
        moved = Problem(others.x, others.loss, others.offset + move * self.direction, others.intercept)
        method = Method(Settings(ElasticNet(factors=np.zeros(others.p)), tol=REFIT_TOL))
        try:
            deviance = method.path(moved, np.zeros(1)).deviance[0]
        except PenregError:  # outside the link's domain
            return self.goal
        return float(np.sqrt(max(deviance - self.deviance, 0) / self.dispersion)) - self.goal


def profile_intervals(
    problem: Problem, kept: Array, estimates: Array, errors: Array, deviance: float, dispersion: float, level: float
) -> Array:
    """Where the deviance, with one coefficient held and the others refitted, rises by the chi-squared quantile."""
    from scipy.optimize import brentq
    from scipy.stats import norm

    exog = dense_columns(problem, kept, np.zeros(problem.p), np.ones(problem.p)).T
    eta = estimates[None] @ exog + (0 if problem.offset is None else problem.offset)
    root = np.sqrt(problem.loss.curvature(eta).diagonal[0])
    goal, limits = norm.ppf((1 + level) / 2), np.full((len(exog), 2), np.nan)
    for j, (estimate, error) in enumerate(zip(estimates, errors)):
        rest, intercept = np.delete(exog, j, axis=0), problem.intercept and j > 0
        # Moving along the part of the column that the others cannot follow keeps each start near its answer.
        direction = exog[j] - np.linalg.lstsq((rest * root).T, exog[j] * root)[0] @ rest
        others = Problem(Dense.of(rest[1:] if intercept else rest, problem.loss.share), problem.loss, eta, intercept)
        excess = _Profile(others, direction, deviance, dispersion, goal).excess
        for side, sign in enumerate((-1, 1)):
            far = (sign * goal * error * stretch for stretch in STRETCHES)
            if (beyond := next((move for move in far if excess(move) > 0), None)) is not None:
                limits[j, side] = estimate + brentq(excess, 0, beyond, xtol=1e-9 * min(error, abs(estimate) + 1))
    return limits
