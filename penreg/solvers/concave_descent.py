"""MCP or SCAD on an explicit quadratic."""

from __future__ import annotations

import numpy as np

from penreg.arrays import Array
from penreg.compiled import kernels, passed
from penreg.penalties.concave import ConcaveFunction
from penreg.solvers.cholesky import Cholesky, Minimisers, in_turns


class ConcaveDescent:
    """It has the calls of `Cholesky`."""

    def __init__(self, penalty: ConcaveFunction, cholesky: Cholesky) -> None:
        self.penalty, self.cholesky, self.kernel = penalty, cholesky, kernels("solvers.kernels.concave")
        size = len(cholesky.active)
        for_newton = np.empty((size, size)), np.empty(size, np.int64)
        self.room = (*cholesky.state, *for_newton, np.empty((self.kernel.VECTORS, size)), np.empty((1, 2)), np.zeros(1))

    def minimise(
        self, gram: Array, anchor: Array, score: Array, table: Array, strengths: Array, slacks: Array, coef: Array
    ) -> Minimisers:
        lasso = passed(kernels("solvers.kernels.active_set").solve_run)
        flat, concavity = self.penalty.flat, self.penalty.concavity

        def solve_from(done: int, coefs: Array, facts: Array) -> int:
            return self.kernel.solve_run(
                lasso, gram, anchor, score, table, flat, concavity, strengths[done:], slacks[done:], coef, self.room,
                coefs, facts,
            )  # fmt: skip

        return in_turns(solve_from, len(strengths), coef)

    def moved(self, old: Array, new: Array) -> ConcaveDescent:
        return ConcaveDescent(self.penalty, self.cholesky.moved(old, new))
