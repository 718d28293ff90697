"""Some rows of a dense matrix, without a copy, so that several training sets can share each pass over it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from penreg.arrays import CHUNK, Array, pieces
from penreg.matrix.dense import Dense, DenseColumns
from penreg.matrix.storage import ScaledColumns, Storage


@dataclass(frozen=True)
class SomeRows(Storage):
    """A fold's rows of a matrix, uncopied, with what a null model and Newton's method need. `values` is all of it."""

    index: Array
    dense = True

    @classmethod
    def several(cls, whole: Storage, indexes: Sequence[Array], weights: Array) -> list[SomeRows]:
        p, n = whole.values.shape
        shares = np.zeros((len(indexes), n))
        for normalised_weights, index in zip(shares, indexes):
            normalised_weights[index] = weights[index] / weights[index].sum()
        means = shares @ whole.values.T
        squares = np.hstack([shares @ (whole.values[part] ** 2).T for part in pieces(p, CHUNK / n)])
        return [cls(whole.values, whole.shift, *own) for own in zip(means, squares - means**2, indexes)]

    def product(self, columns: Array, coef: Array, rows: Array | slice = slice(None)) -> Array:
        return Dense(self.values, self.shift, self.mean, self.variance).product(columns, coef, self.index[rows])

    def columns(self, index: Array) -> Storage:
        return Dense(self.values[np.ix_(index, self.index)], self.shift[index], self.mean[index], self.variance[index])

    def scaled(self, centre: Array, scale: Array) -> SomeRowsColumns:
        return SomeRowsColumns(DenseColumns(self.values, centre, scale), self.index)


class SomeRowsColumns(ScaledColumns):
    dense = True

    def __init__(self, whole: DenseColumns, index: Array) -> None:
        self.whole, self.index, self.p, self.n = whole, index, whole.p, len(index)
        self.values, self.centre, self.scale = whole.values, whole.centre, whole.scale

    def entries(self, columns: Array) -> int:
        return self.n * len(columns)

    def _on_all_rows(self, values: Array) -> Array:
        full = np.zeros((*values.shape[:-1], self.whole.n))
        full[..., self.index] = values
        return full

    def combine(self, columns: Array, coef: Array) -> Array:
        return self.whole.combine(columns, coef).take(self.index, axis=1)

    def correlate(self, columns: Array, residual: Array) -> Array:
        return self.whole.correlate(columns, self._on_all_rows(residual))

    def correlate_all(self, residual: Array) -> Array:
        return self.whole.correlate_all(self._on_all_rows(residual))

    def block(self, columns: Array, factor: Array | None = None, rows: slice = slice(None)) -> Array:
        own = self.index[rows]
        out = self.whole.block(columns, rows=slice(own[0], own[-1] + 1)).take(own - own[0], axis=1)
        return out if factor is None else out * factor[rows]

    def gram(self, columns: Array, weights: Array, others: Array | None = None) -> Array:
        return self.whole.gram(columns, self._on_all_rows(weights), others)
