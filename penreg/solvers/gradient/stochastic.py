"""Proximal stochastic gradient descent: SAGA (Defazio, Bach and Lacoste-Julien, 2014), or plain."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from penreg.arrays import TINY, Array
from penreg.errors import flag, number, whole
from penreg.losses.base import Loss
from penreg.penalties.function import PenaltyFunction
from penreg.problem.dask_passes import lazily
from penreg.problem.objective import Point
from penreg.problem.partitioned import StreamedObjective, TableScaling
from penreg.problem.rows import Problem
from penreg.solvers.gradient.batches import Batches, Stride
from penreg.solvers.gradient.epochs import RATE_AND_EPOCHS, Descent
from penreg.solvers.grid import Grid
from penreg.solvers.solver import CONVEX, NO_FIXED_RIDGE, NO_NUISANCE, NOT_QUANTILE, SEPARABLE, Solver
from penreg.solvers.task import Run, Task

CLOSE_ENOUGH = 1e-3  # the violation at which SAGA stops, unless `epochs` is given
FAR_OFF = 100  # times that, from which a descent that ran out of epochs says so
PATIENCE, STANDSTILL = 10, 1e-13  # epochs, and the gain over them as a share of the null loss
SAGA_SAFETY = 3  # its proof allows a rate of 1 / (3 L)

# Epochs: as many as visit so many rows, between two bounds. Without SAGA, more would gain little.
SAGA_EPOCHS = (2e7, 50, 5000)
PLAIN_EPOCHS = (2e5, 10, 300)
PERCEPTRON_EPOCHS = 20

# In NumPy each batch costs a fixed time, so an epoch takes few of them.
BATCHES, LARGEST_BATCH = 16, 256
NARROW = 50  # columns, up to which a Dask partition is stepped through row by row

# The safe rate assumes the worst curvature, which a good fit seldom meets.
BOOST, MOST_BOOST = 1.03, 100

# An objective so many times its start and the null loss has diverged. A given rate gets more benefit of the doubt.
CEILING, CEILING_AT_GIVEN_RATE = 2, 100


class StochasticDescent(Solver):
    name = "sgd"
    title = "proximal stochastic gradient descent"
    controls = RATE_AND_EPOCHS | {
        "decay": number,
        "batch_size": RATE_AND_EPOCHS["epochs"],
        "shuffle": flag,
        "seed": whole,
        "variance_reduction": flag,
    }
    needs = (SEPARABLE, NOT_QUANTILE, CONVEX, NO_NUISANCE, NO_FIXED_RIDGE)
    promises_tol = False

    def runs(self, task: Task, grid: Grid) -> Iterator[Run]:
        kind = _InMemory if task.data.in_memory else _ByPartition
        return kind(task, self.control).runs(grid)


class Course(NamedTuple):
    """How descent goes on one kind of loss."""

    remembers: bool  # each row's last score, as SAGA does, unless the user says otherwise
    can_settle: bool  # at a constant rate
    decay: float  # of the rate, where it cannot settle
    epochs: int | None = None  # a fixed number
    from_zero: bool = False
    keeps_best: bool = False  # rather than the last, since subgradient steps do not always descend


SMOOTH = Course(remembers=True, can_settle=True, decay=1.0)
KINKED = Course(remembers=True, can_settle=False, decay=1.0, keeps_best=True)
PERCEPTRON = Course(remembers=False, can_settle=False, decay=0.0, epochs=PERCEPTRON_EPOCHS, from_zero=True)


def course_for(loss: Loss) -> Course:
    if not loss.has_minimiser:
        return PERCEPTRON
    return SMOOTH if loss.smooth else KINKED


class _Schedule(Descent):
    """Rates and epochs. A subclass says how an epoch reaches the rows."""

    def plan(self, largest_steepness: float, mean_steepness: float, row_by_row: bool) -> None:
        loss, control, n = self.task.loss, self.control, self.task.data.n
        self.random = np.random.default_rng(control.get("seed", 0))
        self.shuffle = control.get("shuffle", True)
        self.course = course = course_for(loss)
        self.remember = control.get("variance_reduction", course.remembers)
        self.batch = min(
            control.get("batch_size", 1 if row_by_row else int(np.clip(n // BATCHES, 1, LARGEST_BATCH))), n
        )
        settles = self.remember and course.can_settle
        self.decay = control.get("decay", 0.0 if settles else course.decay)
        self.stops_early = settles and "epochs" not in control
        self.boost, self.adapts = 1.0, settles and not loss.quadratic and "rate" not in control
        visits, fewest, most = SAGA_EPOCHS if settles else PLAIN_EPOCHS
        self.epochs = control.get("epochs", course.epochs or int(np.clip(visits / n, fewest, most)))
        steepness = mean_steepness
        if course.can_settle:
            steepness = SAGA_SAFETY * (mean_steepness + (largest_steepness - mean_steepness) / self.batch)
        self.rate = control.get("rate", 1 / (steepness + TINY))

    def epoch(self, stride: Stride) -> Array:
        raise NotImplementedError

    def forget(self) -> None:
        """Drop what was learned along a course that is now abandoned."""

    def descend(self) -> list[float]:
        goal = max(CLOSE_ENOUGH, self.task.optimality.tol)
        if self.course.from_zero:
            self.point = self.at(np.zeros_like(self.point.coef))
        trace, best = [self.total(self.point)], self.point
        lowest = trace[0]
        for epoch in range(self.epochs):
            if self.stops_early and self._settled(trace, goal):
                return trace
            rate = self.boost * self.rate / (1 + self.decay * epoch)
            self.point = self.at(self.epoch(Stride(self.batch, rate, self.strength)))
            value = self.total(self.point)
            if self.adapts:
                self.boost = min(BOOST * self.boost, MOST_BOOST) if value < trace[-1] else max(self.boost / 2, 1)
            if self._blew_up(value, trace[0]):
                if "rate" in self.control:
                    raise self.diverged()
                self.rate, self.boost = self.rate / 2, 1.0
                self.point, value = best, lowest
                self.forget()
            trace.append(value)
            if value < lowest:
                best, lowest = self.point, value
        if self.course.keeps_best:
            self.point = best
        if self.stops_early and self.strength > 0 and self.kkt(self.point) > FAR_OFF * goal:
            self.unfinished = True
        return trace

    def _blew_up(self, value: float, start: float) -> bool:
        if not self.course.can_settle:
            return not np.isfinite(value)
        ceiling = CEILING_AT_GIVEN_RATE if "rate" in self.control else CEILING
        return not value <= ceiling * (start + self.task.null_value)

    def _settled(self, trace: list[float], goal: float) -> bool:
        if self.kkt(self.point) <= goal:
            return True
        return len(trace) > PATIENCE and abs(trace[-PATIENCE] - trace[-1]) <= STANDSTILL * self.task.null_value


class _InMemory(_Schedule):
    def __init__(self, task: Task, control: Mapping[str, Any]) -> None:
        super().__init__(task, control)
        self.batches = Batches(task.objective, self.columns, self.penalty)
        self.plan(*self.batches.steepness(), row_by_row=self.batches.compiled)
        self.forget()

    def forget(self) -> None:
        self.memory, self.average = self.point.residual * self.batches.n, self.point.score.copy()
        if not self.remember:
            self.memory[:] = self.average[:] = 0

    def epoch(self, stride: Stride) -> Array:
        n, coef = self.batches.n, self.point.coef.copy()
        order = self.random.permutation(n) if self.shuffle else np.arange(n)
        self.batches.visit(order, stride, coef, self.memory, self.average, self.remember)
        return coef


@dataclass(frozen=True)
class _PartitionEpoch:
    """SVRG (Johnson and Zhang, 2013): scores at the epoch's start stand in for SAGA's memory of each row."""

    scaling: TableScaling
    penalty: PenaltyFunction
    anchor: Point
    mean_weight: float
    stride: Stride
    corrected: bool

    def __call__(self, problem: Problem | None, coef: Array, seed: int | None) -> Array:
        if problem is None:
            return coef
        objective, anchor, coef = self.scaling.objective(problem), self.anchor, coef.copy()
        batches = Batches(objective, anchor.columns, self.penalty, problem.total / problem.n / self.mean_weight)
        memory, average = np.zeros((1, problem.n)), np.zeros_like(anchor.score)
        if self.corrected:
            memory = problem.loss.score(objective.at(anchor.columns, anchor.coef).eta) * batches.weights
            average = anchor.score.copy()
        order = np.arange(problem.n) if seed is None else np.random.default_rng(seed).permutation(problem.n)
        batches.visit(order, self.stride, coef, memory, average, remember=False)
        return coef


def _steepness(problem: Problem, scaling: TableScaling, columns: Array, penalty: PenaltyFunction) -> Any:
    return Batches(scaling.objective(problem), columns, penalty).steepness()


class _ByPartition(_Schedule):
    objective: StreamedObjective

    def __init__(self, task: Task, control: Mapping[str, Any]) -> None:
        import dask

        super().__init__(task, control)
        work = lazily(_steepness, self.objective.parts, self.objective.scaling, self.columns, self.penalty)
        largest, mean = np.array(dask.compute(*work)).T
        self.plan(largest.max(), mean.mean(), row_by_row=task.data.p <= NARROW)

    def epoch(self, stride: Stride) -> Array:
        from dask import delayed

        data, scaling = self.objective.data, self.objective.scaling
        visit = _PartitionEpoch(scaling, self.penalty, self.point, data.total / data.n, stride, self.remember)
        shared, count = delayed(visit, traverse=False), len(data.parts)
        coef: Any = self.point.coef
        for at in self.random.permutation(count) if self.shuffle else range(count):
            seed = int(self.random.integers(2**62)) if self.shuffle else None
            coef = shared(data.parts[at], coef, seed)
        return coef.compute()
