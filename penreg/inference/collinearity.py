"""How far the columns repeat each other."""

from __future__ import annotations

import numpy as np

from penreg.arrays import Array
from penreg.losses.gaussian import Gaussian
from penreg.losses.protocols import WorkingWeights
from penreg.matrix import store
from penreg.model.model import Model
from penreg.path.models import Path
from penreg.path.settings import Settings
from penreg.path.standardisation import Standardisation
from penreg.problem.data import Data
from penreg.problem.grouped import GroupedProblem
from penreg.problem.objective import ALIASED
from penreg.problem.rows import Problem

IN_NULL_SPACE = 1e-12  # a column's squared part in it, above which that is more than rounding
MANY_COLUMNS, STRONGEST = 20, 6
NEAR_COPY = 0.95  # a correlation with the next column
CANCELLING = 3  # No column moves the response by this many of its standard deviations, unless others move it back.


def variance_inflation(data: Data, path: Path) -> Array:
    """1 / (1 - R^2) for each column on all the others: infinite where they span it.

    Beside random effects the rows are first made independent, which gives car's, from the coefficients' covariance.
    """
    if isinstance(data, GroupedProblem) and not data.absorbs:
        weights = data.loss.need(WorkingWeights, "vif()").working_weights(path.take([-1]).predict(data)[0])
        x = data.groups.whitened(data.objective(np.ones(data.p)).z.block(np.arange(data.p + 1)), weights)
        x, ones = x[:-1] - np.outer(x[:-1] @ x[-1], x[-1]) / (x[-1] @ x[-1]), np.ones(x.shape[1])
        data = Problem(store(x, ones / len(ones), own=True), Gaussian().bind(ones[None], ones), None, False)
    task = Standardisation(data, Settings()).task
    columns, result = np.flatnonzero(task.usable[:-1]), np.full(data.p, np.inf)
    if len(columns):
        _, singular, right = np.linalg.svd(task.objective.triangle(columns) / task.optimality.size[columns])
        rank = int((singular > ALIASED * singular[0]).sum())
        spanned = (right[rank:] ** 2).sum(axis=0) > IN_NULL_SPACE
        result[columns] = np.where(spanned, np.inf, ((right[:rank] / singular[:rank, None]) ** 2).sum(axis=0))
    return result


def columns_move_together(model: Model, path: Path) -> bool:
    """Whether there are many columns and the strongest have near copies, as the wavelengths of a spectrum do."""
    count = model.layout.n_ordinary
    if count < MANY_COLUMNS or len(model.layout.ordinary.term_labels) < count:
        return False
    sizes = np.abs(path.slopes_on(np.arange(count))[0]).max(axis=0) * model.sd[:count]
    strongest = np.argsort(-sizes)[: min(np.count_nonzero(sizes), STRONGEST)]
    if not len(strongest):
        return False
    if not model.in_memory:  # without the rows, only coefficients that must cancel show it
        return bool(sizes.max() > CANCELLING * np.sqrt(path.null_deviance / model.info.nobs))
    problem = model.problem()
    z = problem.x.scaled(np.zeros(problem.p), np.ones(problem.p))
    closest = []
    for column in strongest:
        beside = [j for j in (column - 1, column + 1) if 0 <= j < count]
        with np.errstate(invalid="ignore", divide="ignore"):  # a constant neighbour
            closest.append(np.nan_to_num(np.abs(np.corrcoef(z.block(np.array([column, *beside])))[0, 1:])).max())
    return bool(np.median(closest) > NEAR_COPY)
