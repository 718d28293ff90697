"""The fit with no penalty, which drops aliased columns from left to right as R does."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from penreg.arrays import Array, centred_within
from penreg.errors import PenregError
from penreg.penalties.elastic_net import ElasticNetFunction
from penreg.penalties.function import weight_table
from penreg.problem.objective import ALIASED, LARGEST_GRAM, coef_on
from penreg.solvers.choose import exact_runs, strategy_for
from penreg.solvers.grid import Grid
from penreg.solvers.solver import Solver
from penreg.solvers.task import Run, Task


def check_width(count: int) -> None:
    if count > LARGEST_GRAM:
        raise PenregError(
            f"Without a penalty a model may have {LARGEST_GRAM:,} columns, and this one has {count:,}. "
            'Use penalty="ridge" or "lasso".'
        )


def independent(matrix: Array) -> Array:
    """The columns that those to their left do not span."""
    is_triangle = len(matrix) >= matrix.shape[1] and not np.tril(matrix, -1).any()  # which shows what is left of each
    if is_triangle and (np.abs(matrix.diagonal()) > ALIASED * np.linalg.norm(matrix, axis=0)).all():
        return np.arange(matrix.shape[1])
    basis, kept = np.empty((min(matrix.shape), len(matrix))), list[int]()
    for j, column in enumerate(matrix.T):
        rest, known = column.copy(), basis[: len(kept)]
        for _ in range(2):  # twice is enough for Gram-Schmidt
            rest -= known @ rest @ known
        length = np.linalg.norm(rest)
        if len(kept) < len(basis) and length > ALIASED * np.linalg.norm(column):
            basis[len(kept)] = rest / length
            kept.append(j)
    return np.array(kept, np.int64)


class Unpenalised(Solver):
    title = "no penalty"
    has_lambda = False

    def runs(self, task: Task, grid: Grid) -> Iterable[Run]:
        columns = np.flatnonzero(task.usable[:-1])
        check_width(len(columns))
        if task.penalty.limited:  # aliased columns may then be needed, each within its own limits
            run, kept = _iteratively(task, columns), columns
        elif task.loss.quadratic and task.objective.z is not None:
            run = _by_qr(task, columns)
            kept = run.columns
        else:
            kept = columns[independent(_triangle(task, columns))]
            run = _iteratively(task, kept)
        run.aliased = aliased_columns(task, columns, kept)
        return [run]


def confirmed(task: Task, columns: Array, coef: Array, violation: float | None) -> Run:
    """A solution that was found elsewhere. Newton's steps go on from it only if it misses the tolerance.

    One that maximises another likelihood brings its own `violation`, and is taken as it is.
    """
    point, kept = task.objective.at(columns, coef), columns[columns < task.data.p]
    kkt = task.optimality.kkt(task.objective, _free(task).take(columns), point, 0.0) if violation is None else violation
    if violation is not None or kkt <= task.optimality.tol:
        run = Run.of_point(point, task.objective.value(point), kkt)
    else:
        run = _iteratively(replace(task, start=coef_on(point, np.arange(len(task.usable)))), kept)
    run.aliased = aliased_columns(task, np.flatnonzero(task.usable[:-1]), kept)
    return run


def _triangle(task: Task, columns: Array) -> Array:
    """R of the QR decomposition of the columns, less whatever of them any strata take up."""
    strata, z = task.loss.strata, task.objective.z
    if strata is None or z is None or not np.ptp(strata) or not len(columns):
        return task.objective.triangle(columns)
    x = z.block(columns).T
    within = centred_within(x, strata, task.loss.weights)
    within[:, np.linalg.norm(within, axis=0) <= ALIASED * np.linalg.norm(x, axis=0)] = 0
    return np.asarray(np.linalg.qr(within, mode="r"))


def aliased_columns(task: Task, columns: Array, kept: Array) -> tuple[int, ...]:
    is_dropped = np.zeros(task.data.p, bool)
    is_dropped[columns], is_dropped[kept] = True, False
    return tuple(np.flatnonzero(is_dropped | (task.optimality.size[:-1] == 0)).tolist())


def _by_qr(task: Task, columns: Array) -> Run:
    objective = task.rows
    triangle = objective.triangle(columns, with_target=True)
    design, target = triangle[:, : len(columns)], triangle[:, len(columns) :]
    kept = independent(design)
    if len(kept) < len(columns):
        triangle = np.asarray(np.linalg.qr(np.hstack([design[:, kept], target]), mode="r"))
    coef = np.linalg.solve(triangle[: len(kept), : len(kept)], triangle[: len(kept), len(kept) :]).T
    point = objective.at(columns[kept], np.ascontiguousarray(coef))
    kkt = task.optimality.kkt(objective, _free(task).take(point.columns), point, 0.0)
    return Run.of_point(point, objective.value(point), kkt)


def _free(task: Task) -> ElasticNetFunction:
    penalty = task.penalty
    return ElasticNetFunction(
        weight_table(np.zeros(len(task.usable)), 1, penalty.lower, penalty.upper), penalty.limited
    )


def _iteratively(task: Task, kept: Array) -> Run:
    usable = np.zeros_like(task.usable)
    usable[kept], usable[-1] = True, task.usable[-1]
    free, zero = replace(task, penalty=_free(task), usable=usable), np.zeros(1)
    if not usable.any() or not task.loss.smooth:
        return next(iter(exact_runs(free, Grid(free, zero))))
    return strategy_for(free, 0.0).solve(np.flatnonzero(usable), task.start, zero)
