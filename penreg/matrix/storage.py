"""What every kind of storage offers.

A matrix is stored once, by column, less a shift that keeps cross-products accurate. Standardising is
implicit, so a fit holds one copy of the data.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from penreg.arrays import Array
from penreg.compiled import kernels


@dataclass(frozen=True)
class Storage:
    """`values` has a row for each column of the design. The mean is that of the stored values."""

    values: Any
    shift: Array
    mean: Array
    variance: Array

    dense: ClassVar[bool]

    def product(self, columns: Array, coef: Array, rows: Array | slice = slice(None)) -> Array:
        """coef @ X[rows, columns]' on the data's own scale."""
        raise NotImplementedError

    def covariance(self, normalised_weights: Array) -> Array:
        """The weighted covariances of all the columns."""
        p = len(self.shift)
        return self.scaled(self.mean, np.ones(p)).gram(np.arange(p), normalised_weights)

    def rows(self, index: Array, normalised_weights: Array) -> Storage:
        raise NotImplementedError

    def columns(self, index: Array) -> Storage:
        return type(self)(self.values[index], self.shift[index], self.mean[index], self.variance[index])

    def original(self) -> Any:
        """The matrix as it was given, with a row for each observation."""
        raise NotImplementedError

    def scaled(self, centre: Array, scale: Array) -> ScaledColumns:
        raise NotImplementedError


class ScaledColumns:
    """Z: the columns (stored - centre) / scale, then a column of ones for the intercept.

    That last one is an empty column with centre -1, so no kernel treats it apart.
    """

    dense: ClassVar[bool]

    def __init__(self, values: Any, data: Array, starts: Array, rows: Array, centre: Array, scale: Array):
        self.values = values
        self.p, self.n = values.shape
        self.centre = np.concatenate((centre, [-1.0]))
        self.scale = np.concatenate((scale, [1.0]))
        self.arrays = (data, starts, rows, self.centre, self.scale)  # a kernel's first arguments

    def entries(self, columns: Array) -> int:
        """How many numbers these columns store."""
        raise NotImplementedError

    def packed(self, columns: Array) -> tuple[Array, ...]:
        """A kernel's first arguments, for many passes over these columns."""
        return (*self.arrays, columns)

    def suits_one_pass(self, columns: Array) -> bool:
        """Whether `kernels.fused` beats two products."""
        return False

    def combine(self, columns: Array, coef: Array) -> Array:
        """A row of linear predictors for each row of `coef`."""
        out = np.empty((len(coef), self.n))
        kernels("matrix.kernels.columns").combine(*self.arrays, columns, np.ascontiguousarray(coef), out)
        return out

    def correlate(self, columns: Array, residual: Array) -> Array:
        """The products of some columns with each row of `residual`."""
        out = np.empty((len(residual), len(columns)))
        kernels("matrix.kernels.columns").correlate(*self.arrays, columns, np.ascontiguousarray(residual), out)
        return out

    def correlate_all(self, residual: Array) -> Array:
        """Every column against many residuals, in one pass over the matrix."""
        out = np.empty((len(residual), self.p + 1))
        out[:, -1] = 0
        self._multiply(residual, out[:, :-1])
        for row, total in zip(out, residual.sum(axis=1)):
            row -= total * self.centre
            row /= self.scale
        return out

    def _multiply(self, residual: Array, out: Array) -> None:
        """out = residual @ stored values'."""
        raise NotImplementedError

    def block(self, columns: Array, factor: Array | None = None, rows: slice = slice(None)) -> Array:
        """Some columns as the rows of a new dense array, each entry times its row's factor."""
        raise NotImplementedError

    def gram(self, columns: Array, weights: Array, others: Array | None = None) -> Array:
        """Z[:, columns]' diag(weights) Z[:, others]."""
        raise NotImplementedError
