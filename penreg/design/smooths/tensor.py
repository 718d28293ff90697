"""A tensor product of bases of one variable each, with a smoothness for each margin."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Annotated, Self

import numpy as np

from penreg.arrays import UNSAVED, Array
from penreg.design.smooths.basis import Penalties, SmoothBasis, diagonalised, summing_to_zero


@dataclass(frozen=True)
class Tensor(SmoothBasis):
    margins: Sequence[SmoothBasis]
    of_margins: Annotated[Sequence[Penalties], UNSAVED] = ()  # which only the fit needs

    name = "tensor"

    @classmethod
    def of(cls, margins: Sequence[SmoothBasis], x: Array, is_interaction: bool) -> Self:
        """An interaction's margins each sum to zero over the rows, so it holds no main effect."""
        return cls(margins, [_as_margin(each, own[None], is_interaction) for each, own in zip(margins, x)])

    @property
    def ranges(self) -> Array:
        return np.vstack([each.ranges for each in self.margins])

    def functions(self, x: Array) -> Array:
        products = np.ones((1, x.shape[1]))
        for margin, own in zip(self.margins, x):
            values = margin.functions(own[None])
            products = (products[:, None] * values).reshape(len(products) * len(values), x.shape[1])
        return products

    def penalties(self) -> Penalties:
        """All are diagonal in the products of the margins' eigenvectors."""
        axes, weights, constants = zip(*self.of_margins)
        on_grid = np.meshgrid(*(each[0] for each in weights), indexing="ij")
        return Penalties(reduce(np.kron, axes), np.reshape(on_grid, (len(axes), -1)), reduce(np.kron, constants))

    def describe(self, names: Sequence[str]) -> list[str]:
        return [line for margin, name in zip(self.margins, names) for line in margin.describe([name])]


def _as_margin(basis: SmoothBasis, x: Array, centred: bool) -> Penalties:
    """A margin's penalty, on axes that are orthonormal in the curve's values at some points.

    The other margins' penalties are summed over those points. As in mgcv, they are a cubic spline's knots, and for
    other bases they are evenly spaced.
    """
    axes, weights, constant = basis.penalties()
    space = summing_to_zero(basis.means(x)) if centred else np.eye(len(axes))
    if not basis.holds_values:
        points = np.linspace(x.min(), x.max(), space.shape[1])
        space = space @ np.linalg.inv(basis.functions(points[None]).T @ space)
    on_axes, unpenalised = np.linalg.solve(axes, space), np.count_nonzero(weights == 0)
    turn, own = diagonalised(on_axes.T * weights @ on_axes, max(int(unpenalised) - centred, 0))
    return Penalties(space @ turn, own[None], constant)
