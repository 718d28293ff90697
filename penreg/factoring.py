"""Cholesky factors of symmetric matrices, singular ones too."""

import contextlib
from typing import NamedTuple

import numpy as np

from penreg.arrays import TINY, Array
from penreg.threads import one_blas_thread

SMALL_MATRIX = 100  # rows, up to which NumPy's inverse costs less than keeping SciPy's threads from contending with it
LARGE_MATRIX = 2000  # and up to which SciPy's is quicker on one thread than on several
CLEARLY_INDEPENDENT = 1e-3  # what is left of each column, for cross-products to keep ten digits
MOST_INFLATION = 1e4  # of a variance. Cross-products then keep eleven digits.


def _suitable_threads(matrix: Array) -> contextlib.AbstractContextManager[object]:
    return one_blas_thread() if SMALL_MATRIX < len(matrix) <= LARGE_MATRIX else contextlib.nullcontext()


def inverse_and_log_determinant(matrix: Array) -> tuple[Array, float]:
    """The inverse and log-determinant of a positive definite matrix."""
    from scipy.linalg import lapack

    if len(matrix) <= SMALL_MATRIX:
        factor = np.linalg.cholesky(matrix)
        half = np.linalg.inv(factor)
        return half.T @ half, 2 * float(np.log(factor.diagonal()).sum())
    with _suitable_threads(matrix):
        factor, failed = lapack.dpotrf(matrix, lower=True)
        if failed:
            raise np.linalg.LinAlgError("The matrix is not positive definite.")
        lower = lapack.dpotri(factor, lower=True)[0]
    inverse = np.ascontiguousarray(lower.T) + lower  # sparse products copy a matrix that is not by rows
    np.fill_diagonal(inverse, lower.diagonal())
    return inverse, 2 * float(np.log(factor.diagonal()).sum())


def sound_triangle(gram: Array) -> Array | None:
    """The upper Cholesky factor of some cross-products, unless their columns are collinear enough to cost it digits."""
    if not (np.isfinite(gram).all() and (gram.diagonal() > TINY).all()):
        return None
    scale = np.sqrt(gram.diagonal())
    try:
        upper = np.linalg.cholesky(gram / scale / scale[:, None], upper=True)
    except np.linalg.LinAlgError:
        return None
    inverse = triangle_inverse(upper)
    return upper * scale if np.vecdot(inverse, inverse).max() < MOST_INFLATION else None


def triangle_inverse(upper: Array) -> Array:
    from scipy.linalg import lapack

    with _suitable_threads(upper):
        return np.asarray(lapack.dtrtri(upper)[0]) if len(upper) else upper


class Spanning(NamedTuple):
    """Some columns that span the rest, found from their cross-products at a tenth of the cost of eigenvectors."""

    kept: Array
    root: Array  # times its transpose, the cross-products. It has a column for each of those kept.
    whitening: Array  # the combinations of those that are orthonormal

    @classmethod
    def of(cls, gram: Array, negligible: float) -> "Spanning":
        """A column is spanned if the others leave a `negligible` sum of squares."""
        from scipy.linalg import lapack

        if not gram.diagonal().max(initial=0) > negligible:
            return cls(np.empty(0, int), np.empty((len(gram), 0)), np.empty((0, 0)))
        with _suitable_threads(gram):
            factor, order, rank, _ = lapack.dpstrf(gram, tol=negligible, lower=True)
        lower = np.tril(factor[:, :rank])
        return cls(order[:rank] - 1, lower[np.argsort(order)], triangle_inverse(lower[:rank].T))

    @property
    def basis(self) -> Array:
        """`whitening`, with zeros for the columns that are spanned."""
        out = np.zeros(self.root.shape)
        out[self.kept] = self.whitening
        return out

    @property
    def cancelling(self) -> Array:
        """For each column that is spanned, the combination in which the others cancel it."""
        spanned = np.delete(np.arange(len(self.root)), self.kept)
        out = np.zeros((len(self.root), len(spanned)))
        out[self.kept], out[spanned, np.arange(len(spanned))] = -self.whitening @ self.root[spanned].T, 1
        return out
