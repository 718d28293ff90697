"""The elastic net on an explicit quadratic, through a Cholesky factor that is kept between calls."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from penreg.arrays import Array
from penreg.compiled import kernels

MOST_PAUSES = 1000  # at one strength. Each follows a second's work, so more would mean a cycle.


class Minimisers(NamedTuple):
    coefs: Array  # a row for each strength
    falls: Array  # twice the fall in the quadratic
    violations: Array  # the worst, in units of its slack


def in_turns(solve_from: Callable[[int, Array, Array], int], count: int, coef: Array) -> Minimisers:
    """A kernel returns after a budget of work, to let Ctrl-C through, with the count of strengths that it solved."""
    coefs, facts = np.empty((count, len(coef))), np.empty((count, 2))
    done = pauses = 0
    while done < count:
        solved = solve_from(done, coefs[done:], facts[done:])
        pauses = 0 if solved else pauses + 1
        if pauses > MOST_PAUSES:
            coefs[done], facts[done], solved = coef, (0.0, np.inf), 1
        done += solved
    return Minimisers(coefs, facts[:, 0], facts[:, 1])


class Cholesky:
    """The state of `kernels.active_set`."""

    def __init__(self, size: int) -> None:
        self.factor, self.shift = np.empty((size, size)), np.zeros(size)
        self.active, self.count = np.zeros(size, np.int64), np.zeros(1, np.int64)
        self.work = np.empty((kernels("solvers.kernels.active_set").WORK_ROWS, size))
        self.state = (self.factor, self.active, self.shift, self.count, self.work)

    def minimise(
        self, gram: Array, anchor: Array, score: Array, table: Array, strengths: Array, slacks: Array, coef: Array
    ) -> Minimisers:
        """`score` is that at `anchor`, and `table` a penalty's. `coef` starts the search, and ends as its answer."""
        solve_run, room = kernels("solvers.kernels.active_set").solve_run, self.state

        def solve_from(done: int, coefs: Array, facts: Array) -> int:
            return solve_run(gram, anchor, score, table, strengths[done:], slacks[done:], coef, *room, coefs, facts)

        return in_turns(solve_from, len(strengths), coef)

    def moved(self, old: Array, new: Array) -> Cholesky:
        """The same factor, after the working set has changed from the columns `old` to `new`."""
        result, count = Cholesky(len(new)), self.count[0]
        active = self.active[:count]
        places = np.minimum(np.searchsorted(new, old[active]), len(new) - 1)
        if (new[places] == old[active]).all():
            result.factor[:count, :count], result.count[0] = self.factor[:count, :count], count
            result.active[:count], result.shift[places] = places, self.shift[active]
        return result
