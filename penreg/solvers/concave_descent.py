"""MCP or SCAD on an explicit quadratic."""

from __future__ import annotations

import numpy as np

from penreg.arrays import Array
from penreg.compiled import kernels
from penreg.penalties.concave import ConcaveFunction
from penreg.solvers.cholesky import Minimisers, in_turns


class ConcaveDescent:
    """It has the calls of `Cholesky`, but keeps nothing between them."""

    def __init__(self, penalty: ConcaveFunction, size: int) -> None:
        self.penalty = penalty
        self.room = np.empty((size, size)), np.empty(size, np.int64), np.empty((2, size))

    def minimise(
        self, gram: Array, anchor: Array, score: Array, table: Array, strengths: Array, slacks: Array, coef: Array
    ) -> Minimisers:
        shape, solve_run = (self.penalty.flat, self.penalty.concavity), kernels("solvers.kernels.concave").solve_run

        def solve_from(done: int, coefs: Array, facts: Array) -> int:
            return solve_run(
                gram, anchor, score, table, *shape, strengths[done:], slacks[done:], coef, *self.room, coefs, facts
            )

        return in_turns(solve_from, len(strengths), coef)

    def moved(self, old: Array, new: Array) -> ConcaveDescent:
        return ConcaveDescent(self.penalty, len(new))
