"""Where every path starts: the intercept, and then the unpenalised columns."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.losses.margin import Margin
from penreg.penalties.coordinates import Coordinates
from penreg.penalties.elastic_net import ElasticNetFunction
from penreg.penalties.function import weight_table
from penreg.problem.objective import Objective, Point
from penreg.problem.row_objective import RowObjective
from penreg.solvers.choose import newton_for
from penreg.solvers.optimality import Optimality
from penreg.solvers.quantile import EdgeWalk
from penreg.solvers.task import Run

NULL_TOL = 1e-4  # of kkt's floor, so still eleven digits


class NullModel(NamedTuple):
    coef: Array
    score: Array
    value: float  # the loss with the intercept alone
    optimality: Optimality
    diverging: bool


def fit_null_model(objective: Objective, coordinates: Coordinates, tol: float) -> NullModel:
    loss, usable = objective.loss, coordinates.usable
    if loss.quantile is not None:
        return _of_quantiles(objective, coordinates, tol)
    coef, intercept = np.zeros((loss.n_responses, len(usable))), np.empty(0, np.int64)
    if usable[-1]:
        coef[:, -1], intercept = objective.start(), np.array([len(usable) - 1])
    point, diverging = objective.at(intercept, coef.take(intercept, axis=1)), False
    if not loss.quadratic and not np.isfinite(objective.value(point)):
        raise PenregError(
            f"The null model lies outside the range that {loss.title} allows. "
            "Keep the intercept, check the offset, or use a log link."
        )
    if not loss.smooth:
        return _of_margins(objective, coordinates, tol, coef, point)
    if usable[-1]:
        run = _refit(objective, coordinates, intercept, coef, objective.spread(point))
        point, diverging = run.points[0], run.diverging
    value, spread = objective.value(point), objective.spread(point)
    free = np.flatnonzero(usable & (coordinates.factor == 0))
    if len(free) > len(intercept):
        run = _refit(objective, coordinates, free, coef, spread)
        point, diverging = run.points[0], run.diverging
    score = objective.scores(point.columns, point.coef[None], [point])[0]
    return NullModel(coef, score, value, Optimality(tol, coordinates.size, spread), diverging)


def _of_margins(objective: Objective, coordinates: Coordinates, tol: float, coef: Array, point: Point) -> NullModel:
    loss, optimality = (
        objective.loss.need(Margin, "A null model of margins"),
        Optimality(tol, coordinates.size, objective.spread(point)),
    )
    if coordinates.usable[-1]:
        point.residual = loss.null_score(point.eta) * loss.normalised_weights
    score = objective.scores(point.columns, point.coef[None], [point])[0]
    return NullModel(coef, score, objective.value(point), optimality, False)


def _of_quantiles(objective: Objective, coordinates: Coordinates, tol: float) -> NullModel:
    assert isinstance(objective, RowObjective)
    loss, target, columns = objective.loss, objective.target(), np.flatnonzero(coordinates.usable)
    coef, score = np.zeros((2, 1, len(coordinates.usable)))
    level = np.quantile(target[0], loss.quantile or 0, weights=loss.normalised_weights, method="inverted_cdf")
    value = loss.value(loss.y - target + (level if coordinates.usable[-1] else 0))
    if len(columns):
        table = weight_table(coordinates.factor, 1, coordinates.lower, coordinates.upper)
        walk = EdgeWalk(objective, ElasticNetFunction(table), columns, coordinates.size)
        null, dual = walk.null_fit()
        coef[0, columns], score[0, columns] = null / walk.size, walk.block @ dual * walk.size
    return NullModel(coef, score, value, Optimality(tol, coordinates.size, 1.0), False)


def _refit(objective: Objective, coordinates: Coordinates, columns: Array, coef: Array, spread: float) -> Run:
    """Fit some columns without a penalty, into `coef`."""
    table = weight_table(coordinates.factor, 1, coordinates.lower, coordinates.upper)
    optimality = Optimality(NULL_TOL, coordinates.size, spread)
    newton = newton_for(objective, ElasticNetFunction(table, coordinates.limited), optimality)
    run = newton.solve(columns, coef, np.zeros(1))
    coef[:, columns] = run.coefs[0]
    return run
