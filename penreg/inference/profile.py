"""Profile-likelihood intervals, as R's confint gives for a GLM."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from penreg.arrays import TINY, Array
from penreg.factoring import triangle_inverse
from penreg.losses.protocols import Inferable
from penreg.matrix.dense import DenseColumns
from penreg.path.models import Path
from penreg.penalties.elastic_net import ElasticNetFunction
from penreg.penalties.function import weight_table
from penreg.posterior.columns import raw_columns
from penreg.posterior.estimand import critical_value
from penreg.posterior.normal import Posterior
from penreg.problem.row_objective import RowObjective
from penreg.problem.rows import Problem
from penreg.solvers.choose import newton_for
from penreg.solvers.optimality import Optimality
from penreg.solvers.unpenalised import independent

STRETCHES = (1.1, 1.5, 3, 10, 100)  # of Wald's half-width, tried in turn for a point beyond the limit
REFIT_TOL = 1.0  # of kkt's floor, which on orthonormal columns leaves the mean deviance 14 digits


class _Profile:
    """The model with one coefficient held. The objective's offset is the whole fit."""

    def __init__(self, objective: RowObjective, others: Array, direction: Array, dispersion: float, goal: float):
        """`direction` is what a unit move of the coefficient adds to the linear predictor."""
        self.at_fit, self.others, self.direction, self.goal = objective, others, direction, goal
        self.start, self.units = np.zeros((1, objective.z.p + 1)), 2 * objective.loss.total / dispersion
        ones, point = np.ones(self.start.size), objective.at(others, self.start[:, others])
        self.least, free = (
            objective.value(point),
            ElasticNetFunction(weight_table(0 * ones, 1, -np.inf * ones, np.inf * ones)),
        )
        self.newton = newton_for(objective, free, Optimality(REFIT_TOL, ones, objective.spread(point)))

    @np.errstate(all="ignore")
    def excess(self, move: float) -> float:
        """The root of the rise in scaled deviance, less the normal quantile. Refits share a Hessian."""
        at_fit = self.at_fit
        assert at_fit.offset is not None
        moved = RowObjective(at_fit.z, at_fit.loss, offset := at_fit.offset + move * self.direction, at_fit.level)
        if not np.isfinite(value := moved.loss.value(offset)):  # outside the link's domain
            return self.goal
        if len(self.others):
            self.newton.objective = moved
            value = self.newton.solve(self.others, self.start, np.zeros(1)).values[0]
        return float(np.sqrt(self.units * max(value - self.least, 0))) - self.goal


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
    goal, limits = float(critical_value(level, np.inf)), found.coefficients._replace(df=np.inf).limits(level).T
    # The columns are made orthonormal under the curvature. Cut points or a baseline hazard take up any constant.
    curvature, spanned = loss.curvature(eta).diagonal[0] + TINY, exog[free]
    if not loss.has_intercept:
        spanned = spanned - (spanned @ curvature / curvature.sum())[:, None]
    triangle = np.asarray(np.linalg.qr((spanned * np.sqrt(curvature / curvature.sum())).T, mode="r"))
    to_coefficients = triangle_inverse(triangle)
    white = to_coefficients.T @ spanned
    for place, j in enumerate(free):
        estimate, error = found.values[cuts + j], found.coefficients.error[cuts + j]
        if np.isnan(error):
            continue
        # The first axis moves the coefficient, with the others following. The rest leave it as it is.
        axes = np.linalg.qr(to_coefficients[place, :, None], mode="complete")[0].T
        turned, count = axes @ white, len(axes)
        objective = RowObjective(DenseColumns(turned, np.zeros(count), np.ones(count)), loss, eta, np.zeros(1))
        direction = turned[0] / (to_coefficients[place] @ axes[0])
        profile = _Profile(objective, np.arange(1, count), direction, found.dispersion, goal)
        limits[cuts + j] = limits_around(profile.excess, estimate, error, goal)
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
