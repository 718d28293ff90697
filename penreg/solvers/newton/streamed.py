"""Proximal Newton at every strength at once, so that a whole path shares each pass over Dask partitions."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from penreg.arrays import Array
from penreg.problem.moments import GramObjective
from penreg.problem.objective import Point
from penreg.problem.partitioned import StreamedObjective
from penreg.solvers.grid import Grid
from penreg.solvers.subproblems.base import Expansion, Subproblem
from penreg.solvers.task import Run, Task

MOST_PASSES = 100
HESSIAN_VALUES = 2**22  # that one partition returns in one pass
MOST_HESSIANS = 25  # in one pass; neighbouring strengths share them
SHORT_STEP = 0.02  # in the linear predictor: it leaves a Hessian good for the next pass
GOOD_GAIN = 0.05  # the share of the violation that a step with a good Hessian leaves
ROUNDING = 1e-12  # of the objective, as a share of the null model's

THINNING = 10  # a pilot on one partition in this many gives Newton its start
PILOT_TOL, PILOT_PASSES = 0.01, 8  # sampling error makes any more accuracy useless
UNTYPICAL = 1.1  # a pilot this much worse than the null model came from odd partitions


class StreamedNewton:
    def __init__(self, task: Task, grid: Grid, make_subproblem: Callable[[Expansion], Subproblem]) -> None:
        assert isinstance(task.objective, StreamedObjective)
        self.task, self.grid, self.make_subproblem, self.objective = task, grid, make_subproblem, task.objective
        self.columns, count = np.flatnonzero(task.usable), len(grid.strengths)
        self.penalty = task.penalty.take(self.columns)
        self.null = task.start[:, self.columns]
        self.trials = np.tile(self.null, (count, 1, 1))
        self.best = Run(self.columns, self.trials.copy(), np.full(count, np.inf), np.full(count, np.inf))
        self.totals = np.full(count, np.inf)  # the penalised objective of each of the best
        self.hessians: dict[int, Array] = {}
        self.stale = np.ones(count, bool)

    def solve(self, passes: int = MOST_PASSES, with_pilot: bool = True) -> Run:
        if with_pilot and len(self.objective.parts) > THINNING:
            self._start_from_pilot()
        count = len(self.trials)
        working = np.arange(count)
        for _ in range(passes):
            for at, point in zip(working.tolist(), self._shared_pass(working)):
                self._step(at, point)
            unsolved = np.flatnonzero(self.best.kkt[:count] > self.task.optimality.tol)
            solved = unsolved[0] if len(unsolved) else count
            count = self.grid.length(self.best.values[:solved]) or count
            working = unsolved[unsolved < count]
            if not len(working):
                break
        return self.best.take(slice(count))

    def _start_from_pilot(self) -> None:
        rough = replace(self.task.optimality, tol=PILOT_TOL)
        task = replace(self.task, objective=self.objective.thinned(THINNING), optimality=rough)
        pilot = StreamedNewton(task, Grid(task, self.grid.strengths), self.make_subproblem)
        self.trials = pilot.solve(PILOT_PASSES, with_pilot=False).coefs

    def _shared_pass(self, working: Array) -> list[Point]:
        """A point for each trial, and a new Hessian for each that is stale."""
        trials, needy = self.trials[working], np.flatnonzero(self.stale[working])
        if (trials == trials[0]).all():  # as at the start, without a pilot
            points, hessians = self.objective.sweep(self.columns, trials[:1], np.array([len(needy) > 0]))
            points, sharing = points * len(trials), len(trials)
        else:
            affordable = int(np.clip(HESSIAN_VALUES // len(self.columns) ** 2, 1, MOST_HESSIANS))
            sharing = max(math.ceil(len(needy) / affordable), 1)
            wanted = np.isin(np.arange(len(trials)), needy[::sharing])
            points, hessians = self.objective.sweep(self.columns, trials, wanted)
        for place, at in enumerate(working[needy].tolist()):
            self.hessians[at] = hessians[place // sharing]
        self.stale[working] = True
        return points

    def _step(self, at: int, point: Point) -> None:
        """Keep a trial if it is the best yet at its strength, and set the next one."""
        task, best, strength, hessian = self.task, self.best, self.grid.strengths[at], self.hessians[at]
        value = self.objective.value(point)
        total = value + self.penalty.value(point.coef, strength)
        if np.isinf(self.totals[at]) and not total < UNTYPICAL * task.null_value and (point.coef != self.null).any():
            self.trials[at] = self.null
            return
        if not total <= self.totals[at] + ROUNDING * task.null_value:
            self.trials[at] = (self.trials[at] + best.coefs[at]) / 2
            return
        previous_kkt, curvature = best.kkt[at], hessian.diagonal()[self.columns]
        best.kkt[at] = task.optimality.kkt(self.objective, self.penalty, point, strength, curvature)
        self.totals[at], best.values[at], best.coefs[at] = total, value, point.coef
        quadratic = GramObjective(task.loss, hessian, point.score, 0.0, self.objective.level)
        subproblem = self.make_subproblem(Expansion(quadratic, self.penalty, point, np.ones(point.coef.shape, bool)))
        self.trials[at] = subproblem.minimise(point, strength, task.optimality.slack(self.columns, strength))
        move = np.linalg.norm((self.trials[at] - point.coef) * task.optimality.size[self.columns])
        self.stale[at] = move > SHORT_STEP or best.kkt[at] > GOOD_GAIN * previous_kkt
