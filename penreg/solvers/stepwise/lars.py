"""LARS, and plain least angle regression."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import ClassVar

import numpy as np

from penreg.arrays import Array
from penreg.solvers.grid import Grid
from penreg.solvers.solver import IN_MEMORY, LASSO, NO_FIXED_RIDGE, NO_LIMITS, ONE_RESPONSE, SQUARED, Solver
from penreg.solvers.stepwise import homotopy
from penreg.solvers.task import Run, Task


class Lars(Solver):
    name = "lars"
    title = "LARS with the lasso modification"
    needs = (SQUARED, ONE_RESPONSE, LASSO, NO_LIMITS, IN_MEMORY, NO_FIXED_RIDGE)
    may_leave: ClassVar[bool] = True

    def _finished(self, run: Run) -> Run:
        if not self.promises_tol:
            run.kkt[:] = np.nan
        return run

    def _along(self, task: Task, floor: float, strengths: Array | None) -> Run:
        knots = homotopy.trace_knots(task, floor, self.may_leave)
        if strengths is None:
            run = homotopy.measured(task, knots, knots.coefs, knots.strengths)
        else:
            run = homotopy.measured(task, knots, knots.at(strengths), strengths)
        run.actions = knots.actions
        return self._finished(run)

    def runs(self, task: Task, grid: Grid) -> Iterable[Run]:
        return [self._along(task, grid.strengths[-1], grid.strengths)]

    def own_path(self, task: Task, floor: float) -> Run:
        return self._along(task, floor, None)

    def by_size(self, task: Task, floor: float, dfmax: int | None) -> Sequence[Run]:
        return [self._finished(homotopy.last_of_each_size(task, homotopy.trace_knots(task, floor, self.may_leave)))]


class Lar(Lars):
    name = "lar"
    title = "least angle regression"
    may_leave = False
    promises_tol = False
    on_penalised_path = False
