"""Which algorithm, Newton loop and inner solver take a penalised problem to `tol`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from penreg.arrays import TINY, Array, pieces
from penreg.losses.huber import Huber
from penreg.penalties.concave import ConcaveFunction
from penreg.penalties.elastic_net import ElasticNetFunction
from penreg.penalties.function import PenaltyFunction
from penreg.penalties.group import GroupFunction
from penreg.problem.moments import GramObjective
from penreg.problem.objective import LARGEST_GRAM, Objective
from penreg.problem.partitioned import StreamedObjective
from penreg.problem.row_objective import RowObjective
from penreg.solvers.grid import Grid
from penreg.solvers.least_squares import ridge
from penreg.solvers.least_squares.gram_path import LeastSquares
from penreg.solvers.newton import row_span
from penreg.solvers.newton.compiled import CompiledNewton
from penreg.solvers.newton.concave import DescendingNewton, until_separation
from penreg.solvers.newton.huber import DampedNewton
from penreg.solvers.newton.loop import Newton
from penreg.solvers.newton.streamed import StreamedNewton
from penreg.solvers.optimality import Optimality
from penreg.solvers.quantile import EdgeWalk
from penreg.solvers.subproblems.active_set import ActiveSet
from penreg.solvers.subproblems.base import Expansion, Subproblem
from penreg.solvers.subproblems.block_descent import BlockDescent
from penreg.solvers.subproblems.cholesky import Cholesky
from penreg.solvers.subproblems.concave import ConcaveDescent, ConcaveStep
from penreg.solvers.subproblems.coordinate_descent import CoordinateDescent
from penreg.solvers.subproblems.free_step import FreeStep
from penreg.solvers.subproblems.group_scales import WideGroups
from penreg.solvers.subproblems.mean_shift import MeanShift
from penreg.solvers.subproblems.proximal_gradient import ProximalGradient
from penreg.solvers.task import Run, Task
from penreg.solvers.working_set import CANDIDATES, Strategy, follow_path

# Strengths in a run. A longer one shares its check among more, but may solve some past the path's end.
CHECKED_RUN = 16
SPARSE_RUN = 8  # sparse columns enter by the hundred, so a working set goes stale sooner
CONCAVE_RUN = 5  # a concave path jumps, and a jump spoils the rest of its run
NEWTON_RUN = 4
KERNEL_RUN = 8  # two blocks of strengths in step, for each call of the kernel
MOST_PREDICTORS = 50_000  # for such a run. Each of its solutions holds all of them.
WHOLE_RUN = 250
TINY_PROBLEM = 50  # columns, for which the whole path costs less than the Python around one run
LIGHT_PASS = 50_000  # values, for which compiled steps past the end of a path cost less than more runs
KERNEL_CANDIDATES = 80  # idle columns in its working set. Every step scores them, and a failed check costs little.

CROWDED = 0.6  # active columns for each row, from which block descent crawls
MANY_COEFFICIENTS = 200
FEW_ROWS = 300  # a shift for each of them costs less than Newton's many steps
ROWS_PER_COEFFICIENT = 6  # with fewer, Huber's quadratic zone holds hardly more rows than the model has columns


def exact_runs(task: Task, grid: Grid, decompose: bool = True) -> Iterable[Run]:
    if not task.usable.any():
        count = len(grid.strengths)
        nothing = np.zeros((count, task.loss.n_responses, 0))
        return [Run(np.empty(0, np.int64), nothing, np.full(count, task.null_value), np.zeros(count))]
    if isinstance(task.objective, StreamedObjective):
        return [StreamedNewton(task, grid, subproblem_for).solve()]
    if task.loss.quantile is not None:
        return quantile_runs(task, grid.strengths)
    decompose = decompose and ridge.decomposable(task)
    if decompose and task.loss.quadratic:
        return ridge.runs(task, grid)
    strengths = grid.ladder()
    if decompose and task.data.n < task.data.p:
        runs = row_span.runs(task, strengths, working_set_runs)
    else:
        runs = working_set_runs(task, strengths)
    if _stops_at_separation(task):
        runs = until_separation(task, runs, strengths, grid)
    if len(strengths) == len(grid.strengths):
        return runs
    return _without_rungs(runs, np.isin(strengths, grid.strengths))


def _stops_at_separation(task: Task) -> bool:
    return task.loss.can_separate and not task.penalty.is_convex


def quantile_runs(task: Task, strengths: Array) -> Iterator[Run]:
    columns = np.flatnonzero(task.usable)
    walk = EdgeWalk(task.rows, task.penalty, columns, task.optimality.size)
    selecting = walk.l1 > 0
    first = np.inf
    if selecting.any():
        first = (np.abs(task.start_score[0, columns]) / task.optimality.size[columns] / (walk.l1 + TINY))[
            selecting
        ].max()
    for part in pieces(len(strengths), NEWTON_RUN):
        yield walk.solve(strengths[part], task.start[0, columns], first, task.null_value)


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
    if not task.penalty.is_convex:
        checked_run = CONCAVE_RUN
    if _stops_at_separation(task):
        return Strategy(newton.solve, 1, screened)
    inner = _compiled_run(task.penalty) if task.loss.quadratic and task.loss.n_responses == 1 else None
    if isinstance(newton, CompiledNewton):
        return Strategy(newton.solve, checked_run if screened else _kernel_run(task), screened, KERNEL_CANDIDATES)
    if inner is None:
        return Strategy(newton.solve, checked_run if screened else NEWTON_RUN, screened)
    least_squares = LeastSquares(task, inner)

    def solve(columns: Array, start: Array, strengths: Array) -> Run:
        solver = least_squares if objective.prefers_gram(columns) else newton
        return solver.solve(columns, start, strengths)

    if screened and not isinstance(objective, GramObjective):
        return Strategy(solve, checked_run, screened=True)
    return Strategy(solve, WHOLE_RUN if count <= TINY_PROBLEM else CHECKED_RUN, screened=False)


def _kernel_run(task: Task) -> int:
    if task.data.n * task.loss.n_responses > MOST_PREDICTORS:
        return NEWTON_RUN
    return CHECKED_RUN if task.data.n * task.start.size <= LIGHT_PASS else KERNEL_RUN


def _compiled_run(penalty: PenaltyFunction) -> Cholesky | ConcaveDescent | None:
    if isinstance(penalty, ConcaveFunction):
        return ConcaveDescent(penalty, Cholesky(0))
    return Cholesky(0) if isinstance(penalty, ElasticNetFunction) else None


def newton_for(objective: Objective, penalty: PenaltyFunction, optimality: Optimality) -> Newton:
    kind: type[Newton] = DampedNewton if isinstance(objective.loss, Huber) else Newton
    if not penalty.is_convex:
        kind = DescendingNewton
    if isinstance(penalty, ElasticNetFunction) and _suits_kernels(objective):
        kind = CompiledNewton
    return kind(objective, penalty, optimality, subproblem_for)


def _suits_kernels(objective: Objective) -> bool:
    return isinstance(objective, RowObjective) and objective.loss.compiled_score is not None


def subproblem_for(expansion: Expansion) -> Subproblem:
    objective, penalty, chosen = expansion.objective, expansion.penalty, expansion.chosen
    if isinstance(penalty, ElasticNetFunction):
        if isinstance(objective.loss, Huber) and objective.z is not None and _suits_shifts(expansion):
            return MeanShift(expansion)
        if objective.prefers_gram(expansion.point.columns[np.nonzero(chosen)[1]]):
            is_free = not (penalty.limited or penalty.factor[expansion.chosen.any(axis=0)].any())
            return FreeStep(expansion) if is_free else ActiveSet(expansion)
        return CoordinateDescent(expansion.under(penalty))
    if isinstance(penalty, ConcaveFunction):
        return ConcaveStep(expansion.under(penalty))
    blocks = np.broadcast_to(penalty.whole_blocks(np.asarray(chosen.any(axis=0))), chosen.shape)
    expansion = replace(expansion, chosen=blocks)
    if not isinstance(penalty, GroupFunction):
        return ProximalGradient(expansion)
    of_groups = expansion.under(penalty)
    return WideGroups(of_groups) if penalty.whole_groups and _suits_rows(expansion) else BlockDescent(of_groups)


def _suits_rows(expansion: Expansion) -> bool:
    z, loss, point = expansion.objective.z, expansion.objective.loss, expansion.point
    if z is None or z.n > LARGEST_GRAM or not loss.separable:
        return False
    if loss.cut_labels:  # its rows are coupled through the cut points
        return False
    if loss.symmetric:  # block descent's Hessian would have a row for each class of each column, idle ones too
        chosen = expansion.chosen.sum()
        return bool(z.n * loss.n_responses <= LARGEST_GRAM and chosen > min(z.n * loss.n_responses, MANY_COEFFICIENTS))
    return bool(expansion.chosen[0].sum() > z.n and np.count_nonzero(point.coef[0]) > CROWDED * z.n)


def _suits_shifts(expansion: Expansion) -> bool:
    n = expansion.point.eta.shape[1]
    crowded = n <= max(FEW_ROWS, ROWS_PER_COEFFICIENT * np.count_nonzero(expansion.point.coef))
    return (crowded or expansion.struggling) and n + np.count_nonzero(expansion.chosen) <= LARGEST_GRAM
