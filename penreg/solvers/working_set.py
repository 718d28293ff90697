"""Following a path on a screened set of columns, with a check of all the others after each run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from penreg.arrays import Array
from penreg.solvers.screening import Screen
from penreg.solvers.task import Run, Task


class Strategy(NamedTuple):
    solve: Callable[[Array, Array, Array], Run]  # (columns, start, strengths)
    run_length: int
    screened: bool


def follow_path(task: Task, strengths: Array, strategy: Strategy) -> Iterator[Run]:
    """Yield checked runs, in order, until every strength is solved."""
    coef, columns = task.start.copy(), np.flatnonzero(task.usable)
    usable_count = len(columns)
    screen = Screen(task) if strategy.screened else None
    done = 0
    while done < len(strengths):
        stretch = strengths[done : done + strategy.run_length]
        if screen is not None:
            columns = screen.working_set(coef, stretch[-1])
        if len(columns) == usable_count:
            screen = None
        run = strategy.solve(columns, coef, stretch)
        passed = len(run) if screen is None else screen.check(run, stretch)
        if passed:
            coef[:] = 0
            coef[:, columns] = run.coefs[passed - 1]
            done += passed
            run.points = []  # they hold a value for each row
            yield run if passed == len(run) else run.take(slice(passed))
