"""mgcv's cubic regression spline, and its cyclic form. A coefficient is the curve's value at a knot."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from penreg.arrays import Array
from penreg.design.smooths.basis import Penalties, SmoothBasis, diagonalised, distinct_values
from penreg.errors import PenregError


@dataclass(frozen=True)
class Cubic(SmoothBasis):
    """It is natural: straight beyond the outer knots."""

    knots: Array

    name = "cr"
    unpenalised: ClassVar[int] = 2  # functions: a constant and a line

    @classmethod
    def learn(cls, x: Array, k: int, period: Array | None = None) -> Self:
        return cls(np.quantile(distinct_values(x, k)[0], np.linspace(0, 1, k)))

    def _splines(self) -> Any:
        from scipy.interpolate import CubicSpline

        return CubicSpline(self.knots, np.eye(len(self.knots)), bc_type="natural")

    def functions(self, x: Array) -> Array:
        splines, nearest = self._splines(), np.clip(x[0], self.knots[0], self.knots[-1])
        values, outside = splines(nearest), np.flatnonzero(nearest != x[0])
        values[outside] += (x[0] - nearest)[outside, None] * splines(nearest[outside], 1)
        return values.T

    def penalties(self) -> Penalties:
        """The integral of the squared second derivative, which is linear between knots."""
        second, widths = self._splines()(self.knots, 2), np.diff(self.knots)[:, None]
        middle, rise = (second[1:] + second[:-1]) / 2, np.diff(second, axis=0)
        axes, weights = diagonalised(middle.T @ (widths * middle) + rise.T @ (widths * rise) / 12, self.unpenalised)
        return Penalties(axes, weights[None], np.ones(len(axes)))


@dataclass(frozen=True)
class Cyclic(Cubic):
    """Its ends meet, with the same slope and curvature."""

    name = "cc"
    unpenalised = 1

    @classmethod
    def learn(cls, x: Array, k: int, period: Array | None = None) -> Self:
        if period is None or period.shape != (2,) or not period[0] < period[1]:
            raise PenregError('bs = "cc" needs its period, as in knots = c(0, 24)')
        if x.min() < period[0] or x.max() > period[1]:
            raise PenregError(
                f"its values run from {x.min():g} to {x.max():g}, beyond the period of {period[0]:g} to "
                f"{period[1]:g}. Correct knots, or wrap the values with %%"
            )
        return super().learn(np.append(x, period)[None], k)

    def _splines(self) -> Any:
        from scipy.interpolate import CubicSpline

        values = np.eye(len(self.knots) - 1)
        return CubicSpline(self.knots, np.vstack([values, values[0]]), bc_type="periodic")

    def functions(self, x: Array) -> Array:
        return self._splines()(x[0]).T
