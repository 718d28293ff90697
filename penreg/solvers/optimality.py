"""The measure `kkt`: the worst violation of the optimality conditions, over max(min(lambda, s R), 1e-7 s F).

docs/methods.md defines it. Every solver takes its scale from here.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.penalties.function import PenaltyFunction
from penreg.problem.objective import Objective, Point

FLOOR = 1e-7  # times the default tol, this is a few hundred roundings of a score's terms
NEAR_FLOOR = 100 * FLOOR  # F seldom exceeds a hundred times R, so above this the floor has no say
MARGIN = 0.1  # an inner solver aims for this share of tol, so that rounding does not take it over


@dataclass(frozen=True)
class Optimality:
    tol: float
    size: Array  # s: each column's root mean square
    spread: float  # R: that of the null model's score residuals

    def scale(self, columns: Array, strength: Any, magnitude: Any = None) -> Array:
        """What divides each column's violation. Without F, the `magnitude`, R stands in for it."""
        size = self.size[columns]
        floor = FLOOR * (self.spread if magnitude is None else magnitude)
        return np.maximum(np.minimum(strength, size * self.spread), size * floor + 1e-300)

    def magnitude(self, columns: Array, coef: Array, spread: Any, curvature: Array | None = None) -> Any:
        """A lower bound on F, from the residuals' `spread` and the Hessian's diagonal (by default, least squares')."""
        size = self.size[columns]
        terms = size if curvature is None else curvature / size
        squares = np.einsum("...kj,...kj,kj->...", coef, coef, np.broadcast_to(terms**2, coef.shape[-2:]))
        return np.sqrt(spread**2 + squares / coef.shape[-2])

    def slack(self, columns: Array, strength: Any) -> Array:
        """The violation that an inner solver should get below."""
        return MARGIN * self.tol * self.scale(columns, strength)

    def kkt(
        self, objective: Objective, penalty: PenaltyFunction, point: Point, strength: float,
        curvature: Array | None = None,
    ) -> float:  # fmt: skip
        """`penalty` is that of the point's columns."""
        magnitude = self.magnitude(point.columns, point.coef, objective.spread(point), curvature)
        scale = self.scale(point.columns, strength, magnitude)
        return penalty.scaled_violation(point.coef, np.ascontiguousarray(point.score), strength, scale)[1]
