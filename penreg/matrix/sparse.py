"""A sparse matrix. Centring is implicit, so nothing is made dense."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from penreg.arrays import Array
from penreg.matrix.dense import Dense
from penreg.matrix.storage import ScaledColumns, Storage


class Sparse(Storage):
    dense = False

    @classmethod
    def of(cls, transposed: Any, normalised_weights: Array, own: bool = False) -> Sparse:
        values = sp.csr_array(transposed, dtype=np.float64, copy=not own)
        values.sum_duplicates()
        counts = np.diff(values.indptr)
        shift = np.zeros(len(counts))
        for j in np.flatnonzero(counts == len(normalised_weights)):  # only a column without zeros can lie far from zero
            column = values.data[values.indptr[j] : values.indptr[j + 1]]
            shift[j] = Dense.of(column[None], normalised_weights, own=True).shift[0]
        mean = values @ normalised_weights
        with np.errstate(invalid="ignore", over="ignore"):  # R's NA signals; the caller looks at the variances
            squares = sp.csr_array((values.data**2, values.indices, values.indptr), values.shape)
            return cls(values, shift, mean, np.maximum(squares @ normalised_weights - mean**2, 0))

    @cached_property
    def by_row(self) -> Any:
        return self.values.T.tocsr()

    def product(self, columns: Array, coef: Array, rows: Array | slice = slice(None)) -> Array:
        block = self.by_row[rows][:, columns]
        return (block @ coef.T + self.shift[columns] @ coef.T).T

    def rows(self, index: Array, normalised_weights: Array) -> Sparse:
        part = Sparse.of(self.by_row[index].T.tocsr(), normalised_weights, own=True)
        part.shift[:] += self.shift
        return part

    def original(self) -> Any:
        values = self.values.copy()
        values.data += np.repeat(self.shift, np.diff(values.indptr))
        return values.T

    def scaled(self, centre: Array, scale: Array) -> SparseColumns:
        return SparseColumns(self.values, centre, scale)


class SparseColumns(ScaledColumns):
    dense = False

    def __init__(self, values: Any, centre: Array, scale: Array):
        starts = np.append(values.indptr, values.nnz).astype(np.int64)
        # To the kernels, an empty index of rows would mean a dense matrix.
        rows = values.indices.astype(np.int32, copy=False) if values.nnz else np.zeros(1, np.int32)
        super().__init__(values, values.data, starts, rows.view(np.uint32), centre, scale)

    def entries(self, columns: Array) -> int:
        starts = self.arrays[1]
        return int((starts[columns + 1] - starts[columns]).sum())

    @cached_property
    def with_intercept(self) -> Any:
        """The stored values, with the intercept's empty column."""
        values = self.values
        starts = np.append(values.indptr, values.indptr[-1:])
        return sp.csr_array((values.data, values.indices, starts), (self.p + 1, self.n))

    def packed(self, columns: Array) -> tuple[Array, ...]:
        part = self.with_intercept[columns]  # side by side, they stay in cache
        if not part.nnz:
            return super().packed(columns)
        stored = part.data, part.indptr.astype(np.int64), part.indices.astype(np.uint32)
        return (*stored, self.centre[columns], self.scale[columns], np.arange(len(columns)))

    def block(self, columns: Array, factor: Array | None = None, rows: slice = slice(None)) -> Array:
        out = self.with_intercept[columns][:, rows].toarray()
        out -= self.centre[columns, None]
        out /= self.scale[columns, None]
        if factor is not None:
            out *= factor[rows]
        return out

    def gram(self, columns: Array, weights: Array, others: Array | None = None) -> Array:
        others = columns if others is None else others
        left, right = self.with_intercept[columns], self.with_intercept[others]
        left_sums, right_sums = left @ weights, right @ weights
        left.data *= weights[left.indices]
        total = (left @ right.T).toarray()
        total -= np.outer(left_sums - weights.sum() * self.centre[columns], self.centre[others])
        total -= np.outer(self.centre[columns], right_sums)
        total /= self.scale[columns, None]
        total /= self.scale[others]
        return total

    def _multiply(self, residual: Array, out: Array) -> None:
        out[:] = (self.values @ residual.T).T
