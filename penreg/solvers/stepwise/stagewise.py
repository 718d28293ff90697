"""Forward stagewise: each step moves the most correlated coefficient by `eps`.

The model at a strength is the first whose largest correlation with the residual is down to it.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from penreg.arrays import TINY, Array
from penreg.errors import number
from penreg.solvers.grid import Grid
from penreg.solvers.solver import ALL_PENALISED, Solver
from penreg.solvers.stepwise.lars import Lars
from penreg.solvers.task import Run, Task

MOST_STEPS = 2_000_000
DEFAULT_STEP = 1e-3  # of the response's standard deviation, which draws a path that looks smooth
ROUNDING = 1e-12


class Stagewise(Solver):
    name = "stagewise"
    title = "forward stagewise"
    controls = {"eps": partial(number, strict=True)}  # noqa: RUF012
    needs = (*Lars.needs, ALL_PENALISED)
    promises_tol = False
    uses_moments = True
    on_penalised_path = False

    def runs(self, task: Task, grid: Grid) -> Iterator[Run]:
        walk = _Walk(task, self.control.get("eps"))
        for strength in grid.strengths:
            spent = walk.down_to(strength)
            columns = np.flatnonzero(np.abs(walk.coef) > walk.eps / 2)
            point = task.objective.at(columns, walk.coef[None, columns])
            run = Run.of_point(point, task.objective.value(point), np.nan)
            run.actions, run.unfinished = tuple(j + 1 for j in walk.products), walk.steps == MOST_STEPS
            yield run
            if spent and grid.automatic:
                return


class _Walk:
    def __init__(self, task: Task, eps: float | None) -> None:
        self.objective, self.size, threshold = task.objective, task.optimality.size, task.penalty.threshold
        self.eps = eps or DEFAULT_STEP * task.optimality.spread / self.size[task.usable].max(initial=TINY)
        self.coef, self.score = np.zeros(len(self.size)), task.start_score[0].copy()
        self.per_threshold = np.divide(task.usable, threshold, out=np.zeros(len(threshold)), where=threshold > 0)
        self.products: dict[int, Array] = {}  # of each column that has entered, with every other
        self.steps = 0

    def down_to(self, strength: float) -> bool:
        """Step until no correlation is above `strength`. Says whether steps have stopped lowering the loss."""
        while self.steps < MOST_STEPS:
            net_score = np.abs(self.score) * self.per_threshold
            j = int(net_score.argmax())
            if abs(self.score[j]) <= self.eps * self.size[j] ** 2 / 2:
                return True
            if net_score[j] <= strength * (1 + ROUNDING):
                break
            if j not in self.products:
                self.products[j] = self.objective.gram(np.array([j]), np.arange(len(self.size)))[0]
            move = self.eps if self.score[j] > 0 else -self.eps
            self.coef[j] += move
            self.score -= move * self.products[j]
            self.steps += 1
        return False
