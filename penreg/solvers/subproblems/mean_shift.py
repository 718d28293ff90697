"""Huber's loss exactly: least squares, with a shift for each row that pays c times its size.

It serves where too few residuals lie in the quadratic zone for a Hessian to mean much.
"""

from __future__ import annotations

import numpy as np

from penreg.arrays import Array
from penreg.problem.objective import LARGEST_GRAM, Point
from penreg.solvers.subproblems.base import Expansion, Subproblem
from penreg.solvers.subproblems.cholesky import Cholesky

LARGEST_SHIFT = 1e6  # times c. A larger one would only add rounding.


class MeanShift(Subproblem):
    steps_from_anywhere = is_exact = True

    def __init__(self, expansion: Expansion) -> None:
        super().__init__(expansion)
        z, loss, point = expansion.objective.z, expansion.objective.loss, expansion.point
        assert z is not None and loss.huber_threshold
        if z.n + self.chosen.size <= LARGEST_GRAM:  # idle columns cost less than building it again
            self.chosen = np.ones_like(self.chosen)
        self.is_the_loss = True
        self.places, self.y, self.c = np.flatnonzero(self.chosen), loss.y[0], loss.huber_threshold
        self.root, self.penalty = np.sqrt(loss.normalised_weights), expansion.penalty.take(self.places)
        block, count = z.block(point.columns[self.places], self.root), len(self.places)
        self.gram = np.eye(count + z.n)
        self.gram[:count, :count], self.gram[:count, count:], self.gram[count:, :count] = (
            block @ block.T,
            block,
            block.T,
        )
        of_shifts = np.broadcast_arrays(self.c * self.root, 0.0, -np.inf, np.inf)
        self.table = np.hstack([self.penalty.table[:4], of_shifts])
        self.cholesky = Cholesky(len(self.gram))
        self.curvature[self.chosen] = block**2 @ (np.abs(self.y - point.eta[0]) <= self.c)

    def minimise(self, point: Point, strength: float, slack: Array, start: Array | None = None) -> Array:
        count, residual, slack = len(self.places), self.y - point.eta[0], slack[self.places]
        inside = np.clip(residual, -self.c, self.c)
        shifts = np.clip(residual - inside, -LARGEST_SHIFT * self.c, LARGEST_SHIFT * self.c)
        anchor = np.concatenate([point.coef[0, self.places], self.root * shifts])
        score = np.concatenate([point.score[0, self.places], self.root * inside])
        row_slack = (slack / np.sqrt(self.gram.diagonal()[:count])).min()
        slacks = np.concatenate([slack, self.root * row_slack])
        self.table[:2, :count] = strength * self.penalty.table[:2]  # the shifts' price does not change with it
        coef = anchor.copy()
        self.cholesky.minimise(self.gram, anchor, score, self.table, np.ones(1), slacks[None], coef)
        result = np.zeros(point.coef.shape)
        result[0, self.places] = coef[:count]
        return result
