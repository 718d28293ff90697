"""mgcv's cubic regression spline, and its cyclic and shrinkage forms. A coefficient is the curve's value at a knot."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from penreg.arrays import Array
from penreg.design.smooths.basis import (
    SHRINKAGE,
    Penalties,
    SmoothBasis,
    diagonalised,
    distinct_values,
    straight_beyond,
)
from penreg.errors import PenregError


@dataclass(frozen=True)
class Cubic(SmoothBasis):
    """It is natural: straight beyond the outer knots."""

    knots: Array

    name = "cr"
    holds_values = True
    unpenalised: ClassVar[int] = 2  # functions: a constant and a line

    @classmethod
    def learn(cls, x: Array, k: int) -> Self:
        return cls(np.quantile(distinct_values(x, k)[0], np.linspace(0, 1, k)))

    @property
    def ranges(self) -> Array:
        return self.knots[None, [0, -1]]

    def _splines(self) -> Any:
        from scipy.interpolate import CubicSpline

        return CubicSpline(self.knots, np.eye(len(self.knots)), bc_type="natural")

    def functions(self, x: Array) -> Array:
        return straight_beyond(self._splines(), x[0], *self.ranges[0])

    def penalties(self) -> Penalties:
        """The integral of the squared second derivative, which is linear between knots."""
        second, widths = self._splines()(self.knots, 2), np.diff(self.knots)[:, None]
        middle, rise = (second[1:] + second[:-1]) / 2, np.diff(second, axis=0)
        axes, weights = diagonalised(middle.T @ (widths * middle) + rise.T @ (widths * rise) / 12, self.unpenalised)
        return Penalties(axes, weights[None], np.ones(len(axes)))


@dataclass(frozen=True)
class ShrunkCubic(Cubic):
    """Its penalty falls lightly on straight lines too, so that the whole term can vanish."""

    name = "cs"

    def penalties(self) -> Penalties:
        """The line through zero at the first knot gets the lighter weight. In mgcv, rounding may swap the two."""
        axes, weights, constant = super().penalties()
        axes[:, :2] = np.linalg.qr(np.column_stack([self.knots - self.knots[0], constant]))[0]
        weights[0, :2] = weights[0, 2] * SHRINKAGE**2, weights[0, 2] * SHRINKAGE
        return Penalties(axes, weights, constant)


@dataclass(frozen=True)
class Cyclic(Cubic):
    """Its ends meet, with the same slope and curvature."""

    has_given_period: bool = True

    name = "cc"
    least_k = 4
    unpenalised = 1

    @classmethod
    def learn(cls, x: Array, k: int, period: Array | None = None) -> Self:
        if period is None:
            return replace(super().learn(x, k), has_given_period=False)
        if period.shape != (2,) or not period[0] < period[1]:
            raise PenregError('knots must be the two ends of the period of bs = "cc", as in knots = c(0, 24)')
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

    def describe(self, names: Sequence[str]) -> list[str]:
        if self.has_given_period:
            return []
        return [
            f"the period is the range of {names[0]}, so {self.knots[0]:g} and {self.knots[-1]:g} are one point. If "
            "they are not, give its ends, as in knots = c(0, 24)"
        ]
