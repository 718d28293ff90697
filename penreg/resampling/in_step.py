"""When the folds of a cross-validation can share their passes over the rows, and their paths if so."""

from __future__ import annotations

import numpy as np

from penreg.arrays import Array
from penreg.matrix.some_rows import SomeRows
from penreg.path.driver import to_path
from penreg.path.method import Method, Where
from penreg.path.models import Path
from penreg.path.standardisation import Standardisation
from penreg.penalties.elastic_net import ElasticNet
from penreg.problem.row_objective import RowObjective
from penreg.problem.rows import Problem
from penreg.resampling.folds import Folds
from penreg.solvers.exact import Exact
from penreg.solvers.newton.folds_in_step import FoldsInStep

FEWEST_COLUMNS = 100  # with fewer, a pass is mostly the loss's own arithmetic, which folds cannot share
ROWS_PER_COEFFICIENT = 4  # with fewer, one fold's curvature is too unlike another's
FEWEST_LAMBDAS = 10  # with fewer, steps are too long to take without a line search
FOLDS = range(3, 21)  # each holds a few numbers for every row
MOST_HESSIAN_VALUES = 2**22  # in all the folds
VANISHED = 1e-6  # a share of a column's variance that a difference of sums cannot tell from zero


def suits_steps(problem: Problem, method: Method, where: Where, folds: Folds) -> bool:
    loss, coefficients = problem.loss, (problem.p + 1) * problem.loss.n_responses
    if type(method) is not Method or not isinstance(method.solver, Exact) or not isinstance(method.penalty, ElasticNet):
        return False
    if (
        not loss.smooth
        or loss.huber_threshold is not None
        or loss.n_nuisance
        or loss.selects_jointly
        or problem.is_stratified
    ):
        return False
    if method.penalty.fixed_ridge is not None or problem.groups is not None:
        return False
    if loss.compiled_score is not None:  # each such fold has its lambdas in step, which is quicker
        return False
    if not isinstance(where, np.ndarray) or len(where) < FEWEST_LAMBDAS or where[-1] == 0:
        return False
    tall = problem.dense and problem.p >= FEWEST_COLUMNS and problem.n >= ROWS_PER_COEFFICIENT * coefficients
    affordable = len(folds) in FOLDS and len(folds) * coefficients**2 <= MOST_HESSIAN_VALUES
    return tall and affordable and folds.trains_on_other_folds


def paths_in_step(problem: Problem, method: Method, lambdas: Array, folds: Folds) -> list[Path] | None:
    """The folds' paths, or None if a column is all but constant in some training set, which needs its own copy."""
    trainings = SomeRows.several(problem.x, [folds.train(k) for k in range(len(folds))], problem.loss.weights)
    if any((rows.variance < VANISHED * problem.variance).any() for rows in trainings):
        return None
    each = [Standardisation(_training_set(problem, rows), method.settings) for rows in trainings]
    tests = [_on_stored_columns(problem, folds.test(k)) for k in range(len(folds))]
    runs = FoldsInStep([own.task for own in each], [lambdas * own.strength_per_lambda for own in each], tests).solve()
    return [to_path(own, lambdas, [run]) for own, run in zip(each, runs)]


def _training_set(problem: Problem, rows: SomeRows) -> Problem:
    loss, offset = problem.loss.rows(rows.index), problem.offset
    loss.check_resample()
    rows.variance[problem.variance == 0] = 0
    return Problem(rows, loss, None if offset is None else offset[:, rows.index], problem.intercept)


def _on_stored_columns(problem: Problem, rows: Array) -> RowObjective:
    part = problem.rows(rows)
    z = part.x.scaled(problem.x.shift - part.x.shift, np.ones(problem.p))
    return RowObjective(z, part.loss, part.offset, np.zeros(part.loss.n_responses))
