"""Profile-likelihood intervals, as R's confint gives for a GLM."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.losses.protocols import Inferable
from penreg.matrix.dense import Dense
from penreg.path.method import Method
from penreg.path.models import Path
from penreg.path.settings import Settings
from penreg.penalties.elastic_net import ElasticNet
from penreg.posterior.columns import raw_columns
from penreg.posterior.estimand import critical_value
from penreg.posterior.normal import Posterior
from penreg.problem.rows import Problem
from penreg.solvers.unpenalised import independent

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


def profile_intervals(problem: Problem, path: Path, found: Posterior, level: float) -> Array:
    """Profile likelihood intervals, which end where the deviance has risen by the chi-squared quantile.

    As in R, theta is held at its estimate. Cut points, for which R gives nothing, get Wald's interval.
    """
    fitted, cuts = path.predict(problem)[0], len(problem.loss.cut_labels)
    loss, eta = problem.loss.need(Inferable, "confint()").held_at(fitted), fitted[:1]
    exog = raw_columns(problem, found.kept).T
    free = np.arange(len(exog))
    if (
        found.runaway is not None and not cuts
    ):  # separated rows stay perfectly fitted, whatever finite coefficient is held
        rows = np.flatnonzero(~found.diverges(exog.T @ found.with_lone))
        loss, eta, exog = loss.rows(rows), eta[:, rows], exog[:, rows]
        free = independent(exog.T)
    deviance, dispersion = 2 * loss.total * loss.value(eta), found.dispersion
    root, goal = np.sqrt(loss.curvature(eta).diagonal[0]), float(critical_value(level, np.inf))
    limits = found.coefficients._replace(df=np.inf).limits(level).T
    for j, (estimate, error) in enumerate(zip(found.values[cuts:], found.coefficients.error[cuts:])):
        if np.isnan(error):
            continue
        rest, intercept = exog[free[free != j]], problem.intercept and j > 0
        # Moving along the part of the column that the others cannot follow keeps each start near its answer.
        followers = np.vstack([rest, np.ones(problem.n)]) if cuts else rest
        direction = exog[j] - np.linalg.lstsq((followers * root).T, exog[j] * root)[0] @ followers
        others = Problem(Dense.of(rest[1:] if intercept else rest, loss.normalised_weights), loss, eta, intercept)
        limits[cuts + j] = limits_around(
            _Profile(others, direction, deviance, dispersion, goal).excess, estimate, error, goal
        )
    return limits


def limits_around(excess: Callable[[float], float], estimate: float, error: float, goal: float) -> list[float]:
    """The moves from an estimate at which `excess` is zero, added to it. NaN on a side where there is none.

    `excess` is nearly linear in the move, and is minus the `goal` at none.
    """
    from scipy.optimize import brentq

    limits, remembered = [], functools.cache(lambda move: excess(move) if move else -goal)
    for sign in (-1, 1):
        far = (sign * goal * error * stretch for stretch in STRETCHES)
        beyond = next((move for move in far if remembered(move) > 0), None)
        tolerance = 1e-8 * min(error, abs(estimate) + 1)
        limits.append(np.nan if beyond is None else float(estimate + brentq(remembered, 0, beyond, xtol=tolerance)))
    return limits
