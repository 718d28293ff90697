"""A dense matrix."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from penreg.arrays import CHUNK, Array, pieces
from penreg.compiled import kernels
from penreg.matrix.storage import ScaledColumns, Storage
from penreg.threads import blas_threads, in_parallel

LONGEST_PRODUCT = 4e10  # multiplications in one call of BLAS, which Ctrl-C has to wait for
SMALL_PRODUCT = 240_000  # multiplications in a product that stays in cache, which is quicker on one thread
SHORTEST_BLOCK = 512  # rows, below which BLAS loses speed
THIN = 32  # a product with a side this short gains nothing from BLAS's own blocking
BLAS_ADVANTAGE = 4  # the most that BLAS gains on a compiled pass, for each value read
TALL = 2000  # rows, from which a column no longer stays in cache between two products

_ALL_ROWS = np.empty(0, np.int64)
_NO_ROW_INDEX = np.empty(0, np.uint32)


@np.errstate(invalid="ignore", over="ignore")  # callers tell from the moments that a value is not finite
def _shifted(block: Array, weights: Array, are_equal: bool) -> tuple[Array, Array, Array]:
    """Take from each row a typical value, if that dwarfs its spread. Returns those, and then the rows' moments.

    It is the median of five values, so one outlier cannot move it, and a constant row becomes exactly 0.
    """
    n = block.shape[1]
    _, low, middle, high, _ = np.sort(block.take([0, n // 4, n // 2, 3 * n // 4, n - 1], axis=1)).T
    shift = np.where(np.abs(middle) > 4 * (high - low), middle, 0.0)
    if len(moved := np.flatnonzero(shift)):
        block[moved] -= shift[moved, None]
    mean = block @ weights
    squares = np.vecdot(block, block) * weights[0] if are_equal else block**2 @ weights
    variance = squares - mean**2
    if (cancels := variance < mean**2).any():
        variance[cancels] = (block[cancels] - mean[cancels, None]) ** 2 @ weights
    return shift, mean, variance


class Dense(Storage):
    dense = True

    @classmethod
    def of(cls, transposed: Array, normalised_weights: Array, own: bool = False, take: Array = _ALL_ROWS) -> Dense:
        """Copy a matrix of any layout and type, or take it over if it is our `own`."""
        p, n = len(transposed), len(normalised_weights)
        ready = transposed.dtype == np.float64 and transposed.flags.c_contiguous
        out = transposed if own and ready else np.empty((p, n))
        statistics, are_equal = np.empty((3, p)), normalised_weights.min() == normalised_weights.max()

        def copy(part: slice) -> None:
            if not ready:  # transposing is quickest in tiles that fit the smaller cache
                for rows in pieces(n, max(64, CHUNK // 8 // (part.stop - part.start))):
                    out[part, rows] = transposed[part, rows]
            for piece in pieces(part.stop - part.start, CHUNK / n):  # which stays in cache for its moments
                block = out[part][piece]
                if len(take):
                    transposed[part][piece].take(take, axis=1, out=block, mode="wrap")
                elif ready and not own:
                    block[:] = transposed[part][piece]
                statistics[:, part][:, piece] = _shifted(block, normalised_weights, are_equal)

        in_parallel(copy, p, n)
        return cls(out, *statistics)

    def product(self, columns: Array, coef: Array, rows: Array | slice = slice(None)) -> Array:
        every_column = len(columns) == len(self.shift)
        if isinstance(rows, slice):
            block = self.values[:, rows] if every_column else self.values[columns, rows]
        else:
            block = self.values.take(rows, axis=1) if every_column else self.values[np.ix_(columns, rows)]
        result = coef @ block
        result += (coef @ self.shift[columns])[..., None]
        return result

    def covariance(self, normalised_weights: Array) -> Array:
        if normalised_weights.min() < normalised_weights.max():
            return super().covariance(normalised_weights)
        p, n = self.values.shape  # with equal weights, nothing needs to be copied
        blocks = (self.values[:, rows] for rows in pieces(n, LONGEST_PRODUCT / (p * p + 1)))
        total: Array = sum(block @ block.T for block in blocks)  # type: ignore[assignment]
        total *= normalised_weights[0]
        total -= self.mean[:, None] * self.mean
        return total

    def rows(self, index: Array, normalised_weights: Array) -> Dense:
        part = Dense.of(self.values, normalised_weights, take=index)
        part.shift[:] += self.shift
        return part

    def original(self) -> Array:
        return (self.values + self.shift[:, None]).T

    def scaled(self, centre: Array, scale: Array) -> DenseColumns:
        return DenseColumns(self.values, centre, scale)


class DenseColumns(ScaledColumns):
    dense = True

    def __init__(self, values: Array, centre: Array, scale: Array):
        p, n = values.shape
        starts = np.arange(p + 2) * n
        starts[-1] = p * n
        super().__init__(values, values.reshape(-1), starts, _NO_ROW_INDEX, centre, scale)

    def entries(self, columns: Array) -> int:
        return self.n * len(columns)

    @cached_property
    def _threads(self) -> int:
        return blas_threads()

    def _suits_blas(self, columns: Array, count: int) -> bool:
        """Whether BLAS on every column beats `count` compiled passes over these ones."""
        if self.n * self.p * count < CHUNK:  # there is little to choose, and this way a small fit compiles nothing
            return len(columns) * BLAS_ADVANTAGE >= self.p or self._stores_nothing(columns)
        return len(columns) * min(count * self._threads, BLAS_ADVANTAGE) >= self.p

    def _stores_nothing(self, columns: Array) -> bool:
        return not len(columns) or columns[0] == self.p

    def suits_one_pass(self, columns: Array) -> bool:
        return self.n >= TALL and self.n * len(columns) >= CHUNK and self._threads == 1

    def combine(self, columns: Array, coef: Array) -> Array:
        if not self._suits_blas(columns, len(coef)):
            return super().combine(columns, coef)
        full = np.zeros((len(coef), self.p + 1))
        full[:, columns] = coef / self.scale[columns]
        out = full[:, :-1] @ self.values
        out -= (full @ self.centre)[:, None]
        return out

    def correlate(self, columns: Array, residual: Array) -> Array:
        if self._suits_blas(columns, len(residual)):
            return self.correlate_all(residual).take(columns, axis=1)
        return super().correlate(columns, residual)

    def _multiply(self, residual: Array, out: Array) -> None:
        width = SMALL_PRODUCT // residual.size
        by_blocks = THIN <= width < self.p and 1 < len(residual) <= THIN and self._threads == 1
        for part in pieces(self.p, width if by_blocks else self.p):
            np.matmul(residual, self.values[part].T, out=out[:, part])

    def block(self, columns: Array, factor: Array | None = None, rows: slice = slice(None)) -> Array:
        first, last, _ = rows.indices(self.n)
        if self.values.size < CHUNK // 4 and self.p:  # as above
            out = self.values[np.minimum(columns, self.p - 1), rows]
            out[columns == self.p] = 0
            out -= self.centre[columns, None]
            out *= 1 / self.scale[columns, None]
            return out if factor is None else np.multiply(out, factor[rows], out=out)
        out = np.empty((len(columns), last - first))
        data, starts, _, centre, scale = self.arrays
        factor = np.ones(last - first) if factor is None else factor[rows]
        kernels("matrix.kernels.columns").gather(data, starts, centre, scale, columns, first, factor, out)
        return out

    def gram(self, columns: Array, weights: Array, others: Array | None = None) -> Array:
        root, total = np.sqrt(weights), None
        for rows in pieces(self.n, max(SHORTEST_BLOCK, CHUNK // max(len(columns), 1))):
            left = self.block(columns, root, rows)
            right = left if others is None else self.block(others, root, rows)
            if total is None:
                total = left @ right.T
            else:
                total += left @ right.T
        assert total is not None
        return total
