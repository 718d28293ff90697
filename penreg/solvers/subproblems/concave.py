"""MCP or SCAD on an explicit Hessian."""

from __future__ import annotations

import numpy as np

from penreg.arrays import Array
from penreg.compiled import kernels, passed
from penreg.errors import PenregError
from penreg.penalties.concave import ConcaveFunction
from penreg.problem.objective import LARGEST_GRAM, Point
from penreg.solvers.subproblems.base import Expansion, Subproblem
from penreg.solvers.subproblems.cholesky import Cholesky, Minimisers, in_turns


class ConcaveStep(Subproblem):
    def __init__(self, expansion: Expansion[ConcaveFunction]) -> None:
        super().__init__(expansion)
        self.flat = np.flatnonzero(self.chosen)
        if len(self.flat) > 2 * LARGEST_GRAM:
            raise PenregError(
                f"MCP and SCAD can hold {2 * LARGEST_GRAM:,} coefficients in or near a model; this path needs more. "
                "Stop it sooner with dfmax or lambda_min_ratio."
            )
        self.places = self.flat % self.chosen.shape[1]
        self.penalty, self.hessian = expansion.penalty.take(self.places), expansion.hessian()
        diagonal = self.curvature[self.chosen] = self.hessian.diagonal()
        np.fill_diagonal(self.hessian, diagonal * (1 + expansion.damping))
        self.descent = ConcaveDescent(self.penalty, Cholesky(len(self.flat)))

    def minimise(self, point: Point, strength: float, slack: Array, start: Array | None = None) -> Array:
        anchor, score = point.coef.take(self.flat), point.score.take(self.flat)
        coef, slacks = anchor.copy(), slack.take(self.places)[None]
        self.descent.minimise(self.hessian, anchor, score, self.penalty.table, np.array([strength]), slacks, coef)
        result = np.zeros(point.coef.shape)
        result.put(self.flat, coef)
        return result


class ConcaveDescent:
    """Descent under MCP or SCAD, with the calls of `Cholesky`."""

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
