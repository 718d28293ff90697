"""MCP or SCAD on an explicit Hessian."""

from __future__ import annotations

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.penalties.concave import ConcaveFunction
from penreg.problem.objective import LARGEST_GRAM, Point
from penreg.solvers.cholesky import Cholesky
from penreg.solvers.concave_descent import ConcaveDescent
from penreg.solvers.subproblems.base import Expansion, Subproblem


class ConcaveStep(Subproblem):
    def __init__(self, expansion: Expansion) -> None:
        super().__init__(expansion)
        assert isinstance(expansion.penalty, ConcaveFunction)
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
