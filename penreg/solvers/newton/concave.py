"""Newton steps for a penalty that is not convex. A step may lead to another valley, so only its value can judge it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from penreg.arrays import Array
from penreg.problem.rows import Problem
from penreg.solvers.grid import Grid
from penreg.solvers.newton.loop import Iterate, Newton, Progress
from penreg.solvers.separation import Freedom, runaway_directions
from penreg.solvers.task import Run, Task

LEAST_DAMPING, FIRST_DAMPING = 1e-9, 1e-2  # shares of the Hessian's diagonal
EASING, STIFFENING = 0.2, 8.0
ROUNDING = 1e-13  # of the objective
HALVINGS = 3  # of a step, before a more damped one is tried


class DescendingNewton(Newton):
    most_steps = 500
    poor_gain = 0.25  # in a separated fit a new Hessian leaves 0.37, and only its full steps show the runaway
    damping = LEAST_DAMPING

    def _guess(self, last: Array) -> Array:
        return last

    def _safeguarded(self, current: Iterate, proposal: Iterate, progress: Progress) -> Iterate:
        ceiling = self._penalised_value(current.point) * (1 + ROUNDING) + ROUNDING * self.optimality.spread**2
        for length in 0.5 ** np.arange(HALVINGS + 1):
            trial = self._part_way(current, proposal, length)
            if self._penalised_value(trial.point) <= ceiling:
                break
        else:
            trial, length = current, 0.0
        if length == 1:
            self.damping = max(EASING * self.damping, LEAST_DAMPING)
        else:
            self.damping, self.subproblem = max(STIFFENING * self.damping, FIRST_DAMPING), None
        return trial


def until_separation(task: Task, runs: Iterable[Run], strengths: Array, grid: Grid) -> Iterator[Run]:
    """Runs of one model each. Where lambdas were given, the last finite model stands for all that lie beyond."""
    last, count = None, len(strengths)
    for done, run in enumerate(runs):
        run.diverging = _runs_off(task, run, strengths[done])
        if run.diverging and last is not None:
            grid.separated = True
            if not grid.automatic:
                yield replace(last.take(np.zeros(count - done, int)), kkt=np.full(count - done, np.nan))
            return
        last = run
        yield run


def _runs_off(task: Task, run: Run, strength: float) -> bool:
    """Whether the coefficients that are large enough to be no longer penalised separate the rows."""
    assert isinstance(task.data, Problem)
    penalty, coef = task.penalty.take(run.columns), run.coefs[0]
    is_free = ((coef != 0) & (penalty.gradient(coef, strength) == 0)).any(axis=0) & (run.columns < task.data.p)
    free = Freedom(run.columns[is_free], np.isinf([penalty.lower, penalty.upper])[:, is_free])
    point = run.points[0] if run.points else task.objective.at(run.columns, coef)
    return runaway_directions(task.data, free, point.eta) is not None
