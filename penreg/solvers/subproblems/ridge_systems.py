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
    """With the Hessian H at hand."""

    def __init__(self, hessian: Array) -> None:
        self.hessian = hessian

    def times(self, columns: Array, move: Array) -> Array:
        full = np.zeros((len(move), len(self.hessian)))
        full[:, columns] = move
        return full @ self.hessian

    def factor(self, active: Array, precision: Array) -> Any:
        """Of H + diag(precision) on the `active` columns, or None."""
        return _cholesky(self.hessian.take(active, axis=0).take(active, axis=1).T, precision)

    def solve(self, factor: Any, net_score: Array) -> Array:
        return _solved(factor, net_score)

    def curvature(
        self, factor: Any, active: Array, ridge: Array, variance: Array, columns: Array, net_score: Array, firsts: Array
    ) -> Array:
        """s_g' ((H + ridge)^-1 + variance)^-1 s_h for groups of `columns`, which begin at `firsts`, with scores s."""
        rows = self.hessian[columns]
        rows[np.arange(len(columns)), columns] += ridge[columns]
        rows *= net_score[:, None]
        images = np.add.reduceat(rows, firsts)
        absorbed = _forward(factor, images.take(active, axis=1))
        return np.add.reduceat(images.take(columns, axis=1) * net_score, firsts, axis=1) - absorbed.T @ absorbed


class RowSystem:
    """With H = A A' for an A of few columns, which are the data's rows. All goes through K = I + A' variance A."""

    def __init__(self, block: Array) -> None:
        self.block, self.diagonal = block, np.einsum("ij,ij->i", block, block)

    def times(self, columns: Array, move: Array) -> Array:
        full = np.zeros((len(move), len(self.block)))
        full[:, columns] = move
        return full @ self.block @ self.block.T

    def factor(self, active: Array, precision: Array) -> Any:
        roots = np.maximum(precision, self.diagonal[active] / FREE_VARIANCE + TINY) ** -0.5
        scaled = self.block[active]
        scaled *= roots[:, None]
        factor = _cholesky((scaled.T @ scaled).T, 1.0)  # unlike SciPy's product, it lets other folds' threads run
        return None if factor is None else (factor, scaled, roots)

    def solve(self, factor: Any, net_score: Array) -> Array:
        triangle, scaled, roots = factor
        net_score = net_score * roots
        return (net_score - _solved(triangle, net_score @ scaled) @ scaled.T) * roots

    def curvature(
        self, factor: Any, active: Array, ridge: Array, variance: Array, columns: Array, net_score: Array, firsts: Array
    ) -> Array:
        kept = 1 / (1 + ridge[columns] * variance[columns])
        mixing = sp.csr_array(
            (kept * net_score, columns, np.append(firsts, len(columns))), (len(firsts), len(self.block))
        )
        absorbed = _forward(factor[0], mixing @ self.block)
        return absorbed.T @ absorbed + np.diag(np.add.reduceat(ridge[columns] * kept * net_score**2, firsts))
