"""Proximal gradient descent: plain at a given rate, and otherwise FISTA with backtracking and restarts."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from penreg.arrays import TINY
from penreg.problem.objective import Point
from penreg.solvers.gradient.epochs import RATE_AND_EPOCHS, Descent
from penreg.solvers.grid import Grid
from penreg.solvers.solver import CONVEX, IN_MEMORY, SMOOTH, Solver
from penreg.solvers.task import Run, Task

MOST_EPOCHS = 100_000
GROWTH = 1.05  # of the rate at each step, so that it recovers where the loss flattens
ROUNDING = 1e-14
REAL_RISE = 1e-9  # over a whole descent, as a share of the objective


class GradientDescent(Solver):
    name = "gd"
    title = "batch proximal gradient descent"
    controls = RATE_AND_EPOCHS
    needs = (SMOOTH, IN_MEMORY, CONVEX)
    uses_moments = True

    def runs(self, task: Task, grid: Grid) -> Iterator[Run]:
        kind = _Plain if "rate" in self.control else _Accelerated
        return kind(task, self.control).runs(grid)


class _Batch(Descent):
    def epochs(self) -> Iterator[int]:
        for epoch in range(self.control.get("epochs", MOST_EPOCHS)):
            if self.kkt(self.point) <= self.task.optimality.tol:
                return
            yield epoch

    def step(self, start: Point, rate: float) -> Point:
        return self.at(self.penalty.prox(start.coef + rate * start.score, self.strength, rate))


class _Plain(_Batch):
    def descend(self) -> list[float]:
        trace = [self.total(self.point)]
        for _ in self.epochs():
            self.point = self.step(self.point, self.control["rate"])
            trace.append(self.total(self.point))
            if not trace[-1] <= 2 * (trace[0] + self.task.null_value):
                raise self.diverged()
        if trace[-1] > trace[0] * (1 + REAL_RISE):
            raise self.diverged()
        return trace


class _Accelerated(_Batch):
    rate = 1.0

    def descend(self) -> list[float]:
        trace, ahead, momentum = [self.total(self.point)], self.point, 1.0
        for _ in self.epochs():
            last, new = self.point, self._backtrack(ahead)
            value = self.total(new)
            overshot = value > trace[-1] * (1 + ROUNDING) or np.vdot(ahead.coef - new.coef, new.coef - last.coef) > 0
            if overshot and ahead is not last:
                new, momentum = self._backtrack(last), 1.0
                value = self.total(new)
            following = (1 + (1 + 4 * momentum**2) ** 0.5) / 2
            push = (momentum - 1) / following
            ahead = self.at(new.coef + push * (new.coef - last.coef)) if push else new
            if not np.isfinite(ahead.score).all():
                ahead = new
            self.point, momentum = new, following
            trace.append(value)
        return trace

    def _backtrack(self, start: Point) -> Point:
        self.rate *= GROWTH
        while True:
            new = self.step(start, self.rate)
            move = new.coef - start.coef
            # The test is on scores, which stay accurate where values no longer differ.
            if np.vdot(move, start.score - new.score) * self.rate <= np.vdot(move, move) or self.rate < TINY:
                return new
            self.rate /= 2
