"""The solvers that meet `tol` by whatever `choose` picks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from penreg.solvers.choose import exact_runs
from penreg.solvers.grid import Grid
from penreg.solvers.solver import NO_FIXED_RIDGE, NO_LIMITS, RIDGE, SQUARED, Solver
from penreg.solvers.stepwise import homotopy
from penreg.solvers.task import Run, Task


class Exact(Solver):
    title = "exact"
    uses_moments = True

    def runs(self, task: Task, grid: Grid) -> Iterable[Run]:
        return exact_runs(task, grid)

    def by_size(self, task: Task, floor: float, dfmax: int | None) -> Sequence[Run] | None:
        if not homotopy.accepts(task):
            return None
        run = homotopy.last_of_each_size(task, homotopy.trace_knots(task, floor))
        return [run] if not run.unfinished and run.kkt.max() <= task.optimality.tol else None


class Iterative(Exact):
    """Ridge too is solved iteratively."""

    name = "cd"
    title = "exact, on a working set"

    def runs(self, task: Task, grid: Grid) -> Iterable[Run]:
        return exact_runs(task, grid, decompose=False)


class Decomposition(Exact):
    name = "svd"
    title = "singular value decomposition"
    needs = (SQUARED, RIDGE, NO_LIMITS, NO_FIXED_RIDGE)
