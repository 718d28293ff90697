"""Profile-likelihood intervals, as R's confint gives for a GLM."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from penreg.arrays import Array
from penreg.covariance.columns import raw_columns
from penreg.covariance.estimates import Estimates
from penreg.covariance.wald import critical_value
from penreg.errors import PenregError
from penreg.losses.protocols import Inferable
from penreg.matrix.dense import Dense
from penreg.path.method import Method
from penreg.path.models import Path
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


def profile_intervals(problem: Problem, path: Path, found: Estimates, level: float) -> Array:
    """Where the deviance, with one coefficient held and the others refitted, rises by the chi-squared quantile.

    As in R, theta is held at its estimate. Cut points, for which R gives nothing, get Wald's interval.
    """
    from scipy.optimize import brentq

    fitted, cuts = path.predict(problem)[0], len(problem.loss.cut_labels)
    loss, eta, exog = (
        problem.loss.need(Inferable, "confint()").held_at(fitted),
        fitted[:1],
        raw_columns(problem, found.kept).T,
    )
    deviance, dispersion = 2 * loss.total * loss.value(eta), found.noise * problem.total / problem.n
    root, goal = np.sqrt(loss.curvature(eta).diagonal[0]), float(critical_value(level, np.inf))
    limits = found.values[:, None] + goal * found.errors[:, None] * np.array([-1, 1])
    limits[cuts:] = np.nan
    for j, (estimate, error) in enumerate(zip(found.values[cuts:], found.errors[cuts:])):
        rest, intercept = np.delete(exog, j, axis=0), problem.intercept and j > 0
        # Moving along the part of the column that the others cannot follow keeps each start near its answer.
        followers = np.vstack([rest, np.ones(problem.n)]) if cuts else rest
        direction = exog[j] - np.linalg.lstsq((followers * root).T, exog[j] * root)[0] @ followers
        others = Problem(Dense.of(rest[1:] if intercept else rest, loss.normalised_weights), loss, eta, intercept)
        excess = _Profile(others, direction, deviance, dispersion, goal).excess
        for side, sign in enumerate((-1, 1)):
            far = (sign * goal * error * stretch for stretch in STRETCHES)
            if (beyond := next((move for move in far if excess(move) > 0), None)) is not None:
                move = brentq(excess, 0, beyond, xtol=1e-9 * min(error, abs(estimate) + 1))
                limits[cuts + j, side] = estimate + move
    return limits
