"""P-splines (Eilers and Marx, 1996): cubic B-splines on even knots, with a penalty on second differences."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from penreg.arrays import Array
from penreg.design.smooths.basis import Penalties, SmoothBasis, diagonalised, distinct_values, straight_beyond

DEGREE = 3
MARGIN = 0.001  # of the range, by which the knots overreach it at each end, as mgcv's do


@dataclass(frozen=True)
class PSpline(SmoothBasis):
    """It goes on straight beyond the data."""

    knots: Array

    name = "ps"
    least_k = DEGREE + 1

    @classmethod
    def learn(cls, x: Array, k: int) -> Self:
        low, high = distinct_values(x, k)[0, [0, -1]]
        first, step = low - MARGIN * (high - low), (1 + 2 * MARGIN) * (high - low) / (k - DEGREE)
        return cls(first + step * np.arange(-DEGREE, k + 1))

    @property
    def size(self) -> int:
        return len(self.knots) - DEGREE - 1

    @property
    def ranges(self) -> Array:
        return self.knots[None, [DEGREE, -DEGREE - 1]]

    def functions(self, x: Array) -> Array:
        from scipy.interpolate import BSpline

        return straight_beyond(BSpline(self.knots, np.eye(self.size), DEGREE), x[0], *self.ranges[0])

    def penalties(self) -> Penalties:
        differences = np.diff(np.eye(self.size), 2, axis=0)
        axes, weights = diagonalised(differences.T @ differences, 2)
        return Penalties(axes, weights[None], np.ones(self.size))
