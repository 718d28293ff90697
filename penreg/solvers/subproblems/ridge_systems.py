"""The ridge fits behind `group_scales`, factored on the side of the columns or of the rows."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import blas, lapack

from penreg.arrays import TINY, Array

DAMPINGS = (1e-12, 1e-8, 1e-4, 1.0)  # shares of the diagonal, tried in turn, that let aliased columns be factored
FREE_VARIANCE = 1e7  # stands for an unpenalised column's, in units of its curvature; the next step corrects for it


def _cholesky(matrix: Array, shift: Array | float) -> Array | None:
    """The lower factor in Fortran's order. Only the lower triangle of a matrix in that order is read."""
    diagonal = matrix.diagonal() + shift + TINY
    for damping in DAMPINGS:
        np.fill_diagonal(matrix, (1 + damping) * diagonal)
        factor, failed = lapack.dpotrf(matrix, lower=True, clean=False)
        if not failed:
            return factor
    return None


def _forward(factor: Array, rows: Array) -> Array:
    """factor^-1 rows'."""
    return blas.dtrsm(1.0, factor, rows.T, lower=True) if len(factor) else rows.T


def _solved(factor: Array, rows: Array) -> Array:
    return lapack.dpotrs(factor, rows.T, lower=True)[0].T if len(factor) else rows


class ColumnSystem:
    """Ridge systems on the columns' side, with the Hessian H at hand."""

    def __init__(self, hessian: Array) -> None:
        self.hessian = hessian

    def times(self, columns: Array, move: Array) -> Array:
        full = np.zeros((len(move), len(self.hessian)))
        full[:, columns] = move
        return full @ self.hessian

    def factor(self, active: Array, precision: Array) -> Any:
        """The factor of H + diag(precision) on the `active` columns, or None."""
        return _cholesky(self.hessian.take(active, axis=0).take(active, axis=1).T, precision)

    def solve(self, factor: Any, net_score: Array) -> Array:
        return _solved(factor, net_score)

    def curvature(
        self, factor: Any, active: Array, ridge: Array, variance: Array, columns: Array, net_score: Array, firsts: Array
    ) -> Array:
        """s_g' ((H + ridge)^-1 + variance)^-1 s_h for groups of `columns`, which begin at `firsts`, with scores s."""
        rows, total = self.hessian[columns], np.zeros((len(firsts), len(firsts)))
        rows[np.arange(len(columns)), columns] += ridge[columns]
        for scores in net_score:
            images = np.add.reduceat(rows * scores[:, None], firsts)
            absorbed = _forward(factor, images.take(active, axis=1))
            total += np.add.reduceat(images.take(columns, axis=1) * scores, firsts, axis=1) - absorbed.T @ absorbed
        return total


class RowSystem:
    """Ridge systems on the rows' side: H = A A' for a narrow A, so all goes through K = I + A' variance A.

    Here every response has the same H, and A is the `block` of weighted columns.
    """

    def __init__(self, block: Array) -> None:
        self.block, self.diagonal = block, np.einsum("ij,ij->i", block, block)

    def _to_rows(self, values: Array) -> Array:
        """From a value for each response and row of data, to right-hand sides for K."""
        return values

    def _from_rows(self, sides: Array) -> Array:
        return sides

    def _kernel(self, products: Array) -> Array:
        """A' variance A, from the rows' cross-products."""
        return products

    def times(self, columns: Array, move: Array) -> Array:
        return self._from_rows(self._to_rows(move @ self.block[columns])) @ self.block.T

    def factor(self, active: Array, precision: Array) -> Any:
        roots = np.maximum(precision, self.diagonal[active] / FREE_VARIANCE + TINY) ** -0.5
        scaled = self.block[active]
        scaled *= roots[:, None]
        products = scaled.T @ scaled  # unlike SciPy's product, it lets other folds' threads run
        factor = _cholesky(self._kernel(products).T, 1.0)
        return None if factor is None else (factor, scaled, roots)

    def solve(self, factor: Any, net_score: Array) -> Array:
        triangle, scaled, roots = factor
        net_score = net_score * roots
        return (net_score - self._from_rows(_solved(triangle, self._to_rows(net_score @ scaled))) @ scaled.T) * roots

    def curvature(
        self, factor: Any, active: Array, ridge: Array, variance: Array, columns: Array, net_score: Array, firsts: Array
    ) -> Array:
        kept, edges = 1 / (1 + ridge[columns] * variance[columns]), np.append(firsts, len(columns))
        shape = len(firsts), len(self.block)
        by_group = np.stack([sp.csr_array((kept * each, columns, edges), shape) @ self.block for each in net_score], 1)
        total = np.diag(np.add.reduceat(ridge[columns] * kept * (net_score**2).sum(axis=0), firsts))
        for sides in self._to_rows(by_group).transpose(1, 0, 2):
            absorbed = _forward(factor[0], sides)
            total += absorbed.T @ absorbed
        return total


class CoupledRowSystem(RowSystem):
    """The same where each row's curvature couples the responses, as a multinomial's does.

    K is then the rows' cross-products times those of their curvatures' roots, entry by entry, so A is never formed.
    """

    def __init__(self, block: Array, curvatures: Array) -> None:
        """`curvatures` has a matrix for each row. Its least eigenvalue is zero, since a constant changes nothing."""
        values, vectors = np.linalg.eigh(curvatures)
        self.roots = vectors[..., 1:] * np.sqrt(np.maximum(values[:, None, 1:], 0))
        self.block, self.diagonal = block, block**2 @ values.mean(axis=1)
        self.stacked = self.roots.transpose(0, 2, 1).reshape(-1, curvatures.shape[1])
        self.between = self.stacked @ self.stacked.T

    def _to_rows(self, values: Array) -> Array:
        by_row = values.reshape(-1, *values.shape[-2:]).transpose(2, 0, 1) @ self.roots
        return by_row.transpose(1, 0, 2).reshape(*values.shape[:-2], 1, -1)

    def _from_rows(self, sides: Array) -> Array:
        return np.einsum("ikc,ic->ki", self.roots, sides.reshape(len(self.roots), -1))

    def _kernel(self, products: Array) -> Array:
        n, contrasts = len(products), self.roots.shape[2]
        return (self.between.reshape(n, contrasts, -1) * products.repeat(contrasts, axis=1)[:, None]).reshape(
            n * contrasts, -1
        )
