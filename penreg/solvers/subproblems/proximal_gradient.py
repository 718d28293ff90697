"""Any penalty on an explicit Hessian, by accelerated proximal gradient. It needs only the penalty's `prox`."""

from __future__ import annotations

import numpy as np

from penreg.arrays import TINY, Array
from penreg.problem.objective import Point
from penreg.solvers.subproblems.base import Expansion, Subproblem

MOST_STEPS = 20_000  # enough for a condition number of a million


class ProximalGradient(Subproblem):
    def __init__(self, expansion: Expansion) -> None:
        super().__init__(expansion)
        self.places = np.flatnonzero(self.chosen[0])
        self.penalty, self.hessian = expansion.penalty.take(self.places), expansion.hessian()
        self.curvature[self.chosen] = self.hessian.diagonal()
        self.step = 1 / max(np.linalg.eigvalsh(self.hessian)[-1], TINY)

    def minimise(self, point: Point, strength: float, slack: Array, start: Array | None = None) -> Array:
        anchor, anchor_score = point.coef.take(self.places, axis=1), point.score.take(self.places, axis=1)
        coef, score, slack = anchor, anchor_score, slack[self.places]
        ahead, ahead_score, since_restart = coef, score, 0
        for _ in range(MOST_STEPS):
            new = self.penalty.prox(ahead + self.step * ahead_score, strength, self.step)
            new_score = anchor_score - ((new - anchor).ravel() @ self.hessian).reshape(new.shape)
            overshot = np.vdot(ahead - new, new - coef) > 0
            since_restart = 0 if overshot else since_restart + 1
            momentum = since_restart / (since_restart + 3)  # Nesterov's
            ahead, ahead_score = new + momentum * (new - coef), new_score + momentum * (new_score - score)
            coef, score = new, new_score
            if not (self.penalty.violation(coef, score, strength) > slack).any():
                break
        result = point.coef.copy()
        result[:, self.places] = coef
        return result
