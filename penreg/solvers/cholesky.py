"""The elastic net on an explicit quadratic, through a Cholesky factor that is kept between calls."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from penreg.arrays import Array
from penreg.compiled import kernels

MOST_PAUSES = 10_000  # at one strength. Each follows a second's work, so more would mean a cycle.


class Minimisers(NamedTuple):
    coefs: Array  # a row for each strength
    falls: Array  # twice the fall in the quadratic
    violations: Array  # the worst, in units of its slack


class Cholesky:
    """The state of `kernels.active_set`."""

    def __init__(self, size: int) -> None:
        self.factor, self.shift = np.empty((size, size)), np.zeros(size)
        self.active, self.count = np.zeros(size, np.int64), np.zeros(1, np.int64)
        self.work = np.empty((kernels("solvers.kernels.active_set").WORK_ROWS, size))

    def minimise(
        self, gram: Array, anchor: Array, score: Array, table: Array, strengths: Array, slacks: Array, coef: Array
    ) -> Minimisers:
        """`score` is that at `anchor`, and `table` a penalty's. `coef` starts the search, and ends as its answer."""
        coefs, facts = np.empty((len(strengths), len(coef))), np.empty((len(strengths), 2))
        done = pauses = 0
        while done < len(strengths):  # the kernel returns after a budget of work, to let Ctrl-C through
            solved = kernels("solvers.kernels.active_set").solve_run(
                gram, anchor, score, table, strengths[done:], slacks[done:], coef,
                self.factor, self.active, self.shift, self.count, self.work, coefs[done:], facts[done:],
            )  # fmt: skip
            pauses = 0 if solved else pauses + 1
            if pauses > MOST_PAUSES:
                coefs[done], facts[done], solved = coef, (0.0, np.inf), 1
            done += solved
        return Minimisers(coefs, facts[:, 0], facts[:, 1])

    def moved(self, old: Array, new: Array) -> Cholesky:
        """The same factor, after the working set has changed from the columns `old` to `new`."""
        result, count = Cholesky(len(new)), self.count[0]
        active = self.active[:count]
        places = np.minimum(np.searchsorted(new, old[active]), len(new) - 1)
        if (new[places] == old[active]).all():
            result.factor[:count, :count], result.count[0] = self.factor[:count, :count], count
            result.active[:count], result.shift[places] = places, self.shift[active]
        return result
