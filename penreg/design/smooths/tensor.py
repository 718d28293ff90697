"""A tensor product of cubic splines, with a smoothness for each margin."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from penreg.arrays import Array
from penreg.design.smooths.basis import Penalties, SmoothBasis
from penreg.design.smooths.cubic import Cubic


@dataclass(frozen=True)
class Tensor(SmoothBasis):
    first_knots: Array
    second_knots: Array

    name = "te"

    @classmethod
    def learn(cls, x: Array, first_k: int, second_k: int) -> Self:
        return cls(Cubic.learn(x[:1], first_k).knots, Cubic.learn(x[1:], second_k).knots)

    def functions(self, x: Array) -> Array:
        first, second = Cubic(self.first_knots).functions(x[:1]), Cubic(self.second_knots).functions(x[1:])
        return (first[:, None] * second).reshape(len(first) * len(second), -1)

    def penalties(self) -> Penalties:
        """Both are diagonal in the products of the margins' eigenvectors."""
        first, second = Cubic(self.first_knots).penalties(), Cubic(self.second_knots).penalties()
        weights = np.array([np.kron(first.weights[0], second.constant), np.kron(first.constant, second.weights[0])])
        return Penalties(np.kron(first.axes, second.axes), weights, np.ones(weights.shape[1]))
