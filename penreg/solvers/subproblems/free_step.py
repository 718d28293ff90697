"""Newton's own step, where nothing is penalised or limited. It needs no compiled code."""

from __future__ import annotations

import numpy as np

from penreg.arrays import TINY, Array
from penreg.factoring import Spanning
from penreg.problem.objective import Point
from penreg.solvers.subproblems.active_set import ActiveSet
from penreg.solvers.subproblems.base import Expansion

DEPENDENT = 1e-10  # what the other columns leave of one's curvature, as a share


class FreeStep(ActiveSet):
    """A Hessian that is nearly singular, as under separation, is left to the active set's safeguards."""

    def __init__(self, expansion: Expansion) -> None:
        super().__init__(expansion)
        scale = np.sqrt(np.maximum(self.hessian.diagonal(), TINY))[:, None]
        found = Spanning.of(np.nan_to_num(self.hessian / scale / scale.T), DEPENDENT)
        self.half_inverse = found.basis / scale if len(found.kept) == len(scale) else None

    def minimise(self, point: Point, strength: float, slack: Array, start: Array | None = None) -> Array:
        if self.half_inverse is None:
            return super().minimise(point, strength, slack, start)
        whitened = point.score.take(self.flat) @ self.half_inverse / self.stiffness
        self._expected_curvature, coef = float(whitened @ whitened), np.zeros(point.coef.shape)
        coef.put(self.flat, point.coef.take(self.flat) + self.half_inverse @ whitened)
        return coef
