"""Which algorithm solves a penalised problem to `tol`. Every such choice is made here."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from penreg.arrays import Array
from penreg.losses.huber import Huber
from penreg.penalties.elastic_net import ElasticNetFunction
from penreg.penalties.function import PenaltyFunction
from penreg.penalties.group import GroupFunction
from penreg.problem.moments import GramObjective
from penreg.problem.objective import LARGEST_GRAM, Objective
from penreg.problem.partitioned import StreamedObjective
from penreg.solvers import ridge, row_span
from penreg.solvers.damped_newton import DampedNewton
from penreg.solvers.grid import Grid
from penreg.solvers.least_squares import LeastSquares
from penreg.solvers.newton import Newton
from penreg.solvers.optimality import Optimality
from penreg.solvers.screening import CANDIDATES
from penreg.solvers.streamed_newton import StreamedNewton
from penreg.solvers.subproblems.active_set import ActiveSet
from penreg.solvers.subproblems.base import Expansion, Subproblem
from penreg.solvers.subproblems.block_descent import BlockDescent
from penreg.solvers.subproblems.coordinate_descent import CoordinateDescent
from penreg.solvers.subproblems.mean_shift import MeanShift
from penreg.solvers.subproblems.proximal_gradient import ProximalGradient
from penreg.solvers.task import Run, Task
from penreg.solvers.working_set import Strategy, follow_path

# Strengths in a run. A longer one shares its check among more, but may solve some past the path's end.
CHECKED_RUN = 16
SPARSE_RUN = 8  # sparse columns enter by the hundred, so a working set goes stale sooner
NEWTON_RUN = 4
WHOLE_RUN = 250
TINY_PROBLEM = 50  # columns, for which the whole path costs less than the Python around one run

FEW_ROWS = 300  # a shift for each of them costs less than Newton's many steps
ROWS_PER_COEFFICIENT = 6  # with fewer, Huber's quadratic zone holds hardly more rows than the model has columns


def exact_runs(task: Task, grid: Grid, decompose: bool = True) -> Iterable[Run]:
    if not task.usable.any():
        count = len(grid.strengths)
        nothing = np.zeros((count, task.loss.n_responses, 0))
        return [Run(np.empty(0, np.int64), nothing, np.full(count, task.null_value), np.zeros(count))]
    if isinstance(task.objective, StreamedObjective):
        return [StreamedNewton(task, grid, subproblem_for).solve()]
    decompose = decompose and ridge.decomposable(task)
    if decompose and task.loss.quadratic:
        return ridge.runs(task, grid)
    strengths = grid.ladder()
    if decompose and task.data.n < task.data.p:
        runs = row_span.runs(task, strengths, working_set_runs)
    else:
        runs = working_set_runs(task, strengths)
    if len(strengths) == len(grid.strengths):
        return runs
    return _without_rungs(runs, np.isin(strengths, grid.strengths))


def _without_rungs(runs: Iterable[Run], wanted: Array) -> Iterator[Run]:
    for run in runs:
        mask, wanted = wanted[: len(run)], wanted[len(run) :]
        if mask.any():
            yield run.take(mask)


def working_set_runs(task: Task, strengths: Array) -> Iterator[Run]:
    return follow_path(task, strengths, strategy_for(task, strengths[0]))


def strategy_for(task: Task, first_strength: float) -> Strategy:
    objective, count = task.objective, np.count_nonzero(task.usable)
    newton = newton_for(objective, task.penalty, task.optimality)
    screened = bool(count > CANDIDATES and first_strength > 0 and task.penalty.threshold.any())
    checked_run = SPARSE_RUN if objective.z is not None and not objective.z.dense else CHECKED_RUN
    if not (task.loss.quadratic and task.loss.n_responses == 1 and isinstance(task.penalty, ElasticNetFunction)):
        return Strategy(newton.solve, checked_run if screened else NEWTON_RUN, screened)
    least_squares = LeastSquares(task)

    def solve(columns: Array, start: Array, strengths: Array) -> Run:
        solver = least_squares if objective.prefers_gram(columns) else newton
        return solver.solve(columns, start, strengths)

    if screened and not isinstance(objective, GramObjective):
        return Strategy(solve, checked_run, screened=True)
    return Strategy(solve, WHOLE_RUN if count <= TINY_PROBLEM else CHECKED_RUN, screened=False)


def newton_for(objective: Objective, penalty: PenaltyFunction, optimality: Optimality) -> Newton:
    kind = DampedNewton if isinstance(objective.loss, Huber) else Newton
    return kind(objective, penalty, optimality, subproblem_for)


def subproblem_for(expansion: Expansion) -> Subproblem:
    objective, penalty, chosen = expansion.objective, expansion.penalty, expansion.chosen
    if isinstance(penalty, ElasticNetFunction):
        if isinstance(objective.loss, Huber) and objective.z is not None and _suits_shifts(expansion):
            return MeanShift(expansion)
        if objective.prefers_gram(expansion.point.columns[np.nonzero(chosen)[1]]):
            return ActiveSet(expansion)
        return CoordinateDescent(expansion)
    blocks = np.broadcast_to(penalty.whole_blocks(np.asarray(chosen.any(axis=0))), chosen.shape)
    kind = BlockDescent if isinstance(penalty, GroupFunction) else ProximalGradient
    return kind(replace(expansion, chosen=blocks))


def _suits_shifts(expansion: Expansion) -> bool:
    n = expansion.point.eta.shape[1]
    crowded = n <= max(FEW_ROWS, ROWS_PER_COEFFICIENT * np.count_nonzero(expansion.point.coef))
    return (crowded or expansion.struggling) and n + np.count_nonzero(expansion.chosen) <= LARGEST_GRAM
