"""The design matrix, dense or sparse, and its standardised view.

A matrix is stored once, by column, less a shift that keeps cross-products accurate. Standardising is
implicit, so a fit holds one copy of the data.
"""

from __future__ import annotations

import functools
import importlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from penreg.arrays import Array, pieces
from penreg.solvers.threads import blas_threads, in_parallel

_ALL_ROWS = np.empty(0, np.int64)
_EVERY_ROW = np.empty(0, np.uint32)
CHUNK = 2**18  # numbers in a temporary that should stay in cache
SMALL_PRODUCT = 240_000  # multiplications in a product that stays in cache, which is quicker on one thread


@functools.cache
def kernels(name: str) -> Any:
    return importlib.import_module(f"penreg.solvers.kernels.{name}")


@dataclass(frozen=True)
class Storage:
    """`values` has a row for each column of the design. The mean is that of the stored values."""

    values: Any
    shift: Array
    mean: Array
    variance: Array

    def product(self, columns: Array, coef: Array, rows: Array | slice = slice(None)) -> Array:
        """coef @ X[rows, columns]' on the data's own scale."""
        if len(columns) == len(self.shift):
            block = self.values[:, rows] if isinstance(rows, slice) else self.values.take(rows, axis=1)
        elif isinstance(rows, slice):
            block = self.values[columns, rows]
        else:
            block = self.values[np.ix_(columns, rows)]
        result = coef @ block
        result += (coef @ self.shift[columns])[..., None]
        return result

    def rows(self, index: Array, share: Array) -> Storage:
        raise NotImplementedError

    def columns(self, index: Array) -> Storage:
        return type(self)(self.values[index], self.shift[index], self.mean[index], self.variance[index])

    def original(self) -> Any:
        """The matrix as it was given, with a row for each observation."""
        raise NotImplementedError

    def standardised(self, centre: Array, scale: Array) -> Standardised:
        raise NotImplementedError


class Dense(Storage):
    @classmethod
    def of(cls, transposed: Array, share: Array, own: bool = False, take: Array = _ALL_ROWS) -> Dense:
        """Copy a matrix of any layout and type, or take it over if it is our `own`."""
        p, n = len(transposed), len(share)
        ready = transposed.dtype == np.float64 and transposed.flags.c_contiguous
        out = transposed if own and ready else np.empty((p, n))
        stats = np.empty((3, p))
        copy_columns = kernels("copying").copy_columns

        def copy(part: slice) -> None:
            if not ready:
                for rows in pieces(n, max(64, CHUNK // 8 // (part.stop - part.start))):
                    out[part, rows] = transposed[part, rows]
            copy_columns((transposed if ready else out)[part], take, share, out[part], *stats[:, part])

        in_parallel(copy, p, n)
        return cls(out, *stats)

    def rows(self, index: Array, share: Array) -> Dense:
        part = Dense.of(self.values, share, take=index)
        part.shift[:] += self.shift
        return part

    def original(self) -> Array:
        return (self.values + self.shift[:, None]).T

    def standardised(self, centre: Array, scale: Array) -> Standardised:
        p, n = self.values.shape
        starts = np.arange(p + 2) * n
        starts[-1] = p * n
        return Standardised(self.values, self.values.reshape(-1), starts, _EVERY_ROW, centre, scale)


class Sparse(Storage):
    @classmethod
    def of(cls, transposed: Any, share: Array, own: bool = False) -> Sparse:
        values = sp.csr_array(transposed, dtype=np.float64, copy=not own)
        values.sum_duplicates()
        counts = np.diff(values.indptr)
        shift = np.zeros(len(counts))
        full = np.flatnonzero(counts == len(share))
        for j in full:  # only a column without zeros can lie far from zero
            column = values.data[values.indptr[j] : values.indptr[j + 1]]
            shift[j] = Dense.of(column[None], share, own=True).shift[0]
        mean = values @ share
        squares = sp.csr_array((values.data**2, values.indices, values.indptr), values.shape)
        return cls(values, shift, mean, np.maximum(squares @ share - mean**2, 0))

    def product(self, columns: Array, coef: Array, rows: Array | slice = slice(None)) -> Array:
        block = self.by_row[rows][:, columns]
        return (block @ coef.T + self.shift[columns] @ coef.T).T

    @cached_property
    def by_row(self) -> Any:
        return self.values.T.tocsr()

    def rows(self, index: Array, share: Array) -> Sparse:
        part = Sparse.of(self.by_row[index].T.tocsr(), share, own=True)
        part.shift[:] += self.shift
        return part

    def original(self) -> Any:
        values = self.values.copy()
        values.data += np.repeat(self.shift, np.diff(values.indptr))
        return values.T

    def standardised(self, centre: Array, scale: Array) -> Standardised:
        values = self.values
        starts = np.append(values.indptr, values.nnz).astype(np.int64)
        rows = values.indices.astype(np.int32, copy=False) if values.nnz else np.zeros(1, np.int32)
        return SparseStandardised(values, values.data, starts, rows.view(np.uint32), centre, scale)


class Standardised:
    """The columns (stored - centre) / scale, then a column of ones for the intercept.

    That last one is an empty column with centre -1, so no kernel treats it apart.
    """

    dense = True

    def __init__(self, values: Any, data: Array, starts: Array, rows: Array, centre: Array, scale: Array):
        self.values = values
        self.p, self.n = values.shape
        self.centre, self.scale = np.concatenate((centre, [-1.0])), np.concatenate((scale, [1.0]))
        self.arrays = (data, starts, rows, self.centre, self.scale)

    def entries(self, columns: Array) -> int:
        return self.n * len(columns)

    def packed(self, columns: Array) -> tuple[Array, ...]:
        """A kernel's first arguments, for many passes over these columns."""
        return (*self.arrays, columns)

    @cached_property
    def _threads(self) -> int:
        return blas_threads()

    def _whole(self, columns: Array, count: int) -> bool:
        """Whether BLAS on every column beats `count` compiled passes over these ones."""
        if not self.dense or self.n * self.p * count < 2**18:
            return False
        return len(columns) * min(count * self._threads, 4) > self.p

    def suits_one_pass(self, columns: Array) -> bool:
        """Whether a compiled pass by blocks of rows beats BLAS, as it does on one thread and tall columns."""
        return self.dense and self.n >= 2000 and self.n * len(columns) >= CHUNK and self._threads == 1

    def combine(self, columns: Array, coef: Array) -> Array:
        """A row of linear predictors for each row of `coef`."""
        if self._whole(columns, len(coef)):
            full = np.zeros((len(coef), self.p + 1))
            full[:, columns] = coef / self.scale[columns]
            out = full[:, :-1] @ self.values
            out -= (full @ self.centre)[:, None]
            return out
        out = np.empty((len(coef), self.n))
        for k in range(len(coef)):
            kernels("columns").combine(*self.arrays, columns, coef[k], out[k])
        return out

    def correlate(self, columns: Array, residual: Array) -> Array:
        if self._whole(columns, len(residual)):
            return self.correlate_all(residual).take(columns, axis=1)
        out = np.empty((len(residual), len(columns)))
        for k in range(len(residual)):
            kernels("columns").correlate(*self.arrays, columns, residual[k], out[k])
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
        width = SMALL_PRODUCT // residual.size
        if not 32 <= width < self.p or not 1 < len(residual) <= 32 or self._threads > 1:
            width = self.p
        for part in pieces(self.p, width):
            np.matmul(residual, self.values[part].T, out=out[:, part])

    def block(self, columns: Array, factor: Array | None = None, rows: slice = slice(None)) -> Array:
        """Some columns as the rows of a new dense array, each entry times its row's factor."""
        first, last, _ = rows.indices(self.n)
        out = np.empty((len(columns), last - first))
        data, starts, _, centre, scale = self.arrays
        factor = np.ones(last - first) if factor is None else factor[rows]
        kernels("columns").gather(data, starts, centre, scale, columns, first, factor, out)
        return out

    def gram(self, columns: Array, weights: Array, others: Array | None = None) -> Array:
        """Z[:, columns]' diag(weights) Z[:, others]."""
        root, total = np.sqrt(weights), None
        for rows in pieces(self.n, max(512, CHUNK // max(len(columns), 1))):
            block = self.block(columns, root, rows)
            part = block @ (block if others is None else self.block(others, root, rows)).T
            total = part if total is None else np.add(total, part, out=total)
        assert total is not None
        return total

    def observations(self, rows: slice) -> Array:
        """Some rows, dense, with the intercept's column."""
        out = np.zeros((rows.stop - rows.start, self.p + 1))
        out[:, :-1] = self.values[:, rows].T if self.dense else self.values[:, rows].T.toarray()
        out -= self.centre
        out /= self.scale
        return out


class SparseStandardised(Standardised):
    dense = False

    def entries(self, columns: Array) -> int:
        starts = self.arrays[1]
        return int((starts[columns + 1] - starts[columns]).sum())

    @cached_property
    def _padded(self) -> Any:
        values = self.values
        starts = np.append(values.indptr, values.indptr[-1:])
        return sp.csr_array((values.data, values.indices, starts), (self.p + 1, self.n))

    def packed(self, columns: Array) -> tuple[Array, ...]:
        part = self._padded[columns]  # side by side, they stay in cache
        if not part.nnz:
            return super().packed(columns)
        stored = part.data, part.indptr.astype(np.int64), part.indices.astype(np.uint32)
        return (*stored, self.centre[columns], self.scale[columns], np.arange(len(columns)))

    def block(self, columns: Array, factor: Array | None = None, rows: slice = slice(None)) -> Array:
        out = self._padded[columns][:, rows].toarray()
        out -= self.centre[columns, None]
        out /= self.scale[columns, None]
        return out if factor is None else np.multiply(out, factor[rows], out=out)

    def gram(self, columns: Array, weights: Array, others: Array | None = None) -> Array:
        others = columns if others is None else others
        left, right = self._padded[columns], self._padded[others]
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


def store(transposed: Any, share: Array, own: bool = False) -> Storage:
    return (Sparse if sp.issparse(transposed) else Dense).of(transposed, share, own)
