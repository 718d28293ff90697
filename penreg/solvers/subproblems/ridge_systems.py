"""The ridge fits behind `group_scales`, factored on the side of the columns or of the rows."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import blas, lapack

from penreg.arrays import TINY, Array

DAMPINGS = (1e-12, 1e-8, 1e-4, 1.0)  # shares of the diagonal, tried in turn, that let aliased columns be factored
ROUNDING = 1e-14  # of a row's curvature
FEWER = 0.8  # active columns for each row, up to which a multinomial's own Hessian is quicker to form and factor
FREE_VARIANCE = 1e7  # stands for an unpenalised column's, in units of its curvature; the next step corrects for it


def _cholesky(matrix: Array, shift: Array | float) -> Array | None:
    """The lower factor in Fortran's order. Only the lower triangle of a matrix in that order is read."""
    for damping in DAMPINGS:
        np.fill_diagonal(shifted := matrix.copy("F"), (1 + damping) * (matrix.diagonal() + shift + TINY))
        factor, failed = lapack.dpotrf(shifted, lower=True, clean=False, overwrite_a=True)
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

    def _least(self, active: Array, precision: Array) -> Array:
        return np.maximum(precision, self.diagonal[active] / FREE_VARIANCE + TINY)

    def factor(self, active: Array, precision: Array) -> Any:
        roots = self._least(active, precision) ** -0.5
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
        if len(firsts) == len(columns):
            by_group = (kept * net_score).T[..., None] * self.block[columns, None]
        else:
            summing = (
                sp.csr_array((kept * each, columns, edges), (len(firsts), len(self.block))) for each in net_score
            )
            by_group = np.stack([each @ self.block for each in summing], 1)
        total = np.diag(np.add.reduceat(ridge[columns] * kept * (net_score**2).sum(axis=0), firsts))
        return total + self._through_kernel(factor, by_group)

    def _through_kernel(self, factor: Any, values: Array) -> Array:
        """u' K^-1 v for each pair of some values for each response and row."""
        absorbed = (_forward(factor[0], sides) for sides in self._to_rows(values).transpose(1, 0, 2))
        return np.sum([each.T @ each for each in absorbed], axis=0)


class _OnColumns(NamedTuple):
    triangle: Array  # of the Hessian in each active column's contrasts of the responses, plus its precision
    block: Array
    precision: Array


class CoupledRowSystem(RowSystem):
    """The same where each row's curvature couples the responses, as a multinomial's does.

    K is then the rows' cross-products times those of their curvatures' roots, entry by entry, so A is never formed.
    While the active columns are fewer than the rows, their own side is the smaller, and Woodbury's identity gives K^-1.
    """

    def __init__(self, block: Array, curvatures: Array) -> None:
        """`curvatures` has a matrix for each row. It is flat along a constant, which changes nothing."""
        count, traces = curvatures.shape[1], np.einsum("ikk->i", curvatures)
        self.block, self.diagonal = block, block**2 @ traces / count
        self.contrasts = np.linalg.qr(np.ones((count, 1)), mode="complete")[0][:, 1:]
        of_contrasts = self.contrasts.T @ curvatures @ self.contrasts
        rounding = (ROUNDING * traces.max() + TINY) * np.eye(count - 1)
        self.roots = self.contrasts @ np.linalg.cholesky(of_contrasts + rounding)
        self.of_contrasts = of_contrasts.transpose(1, 2, 0).copy()
        self._formed: tuple[Array, Array] | None = None  # the last active columns, and their Hessian

    @cached_property
    def between(self) -> Array:
        stacked = self.roots.transpose(0, 2, 1).reshape(-1, self.roots.shape[1])
        return stacked @ stacked.T

    def factor(self, active: Array, precision: Array) -> Any:
        (count, _, n), block = self.of_contrasts.shape, self.block[active]
        if len(active) > FEWER * n:
            return super().factor(active, precision)
        if self._formed is None or not np.array_equal(active, self._formed[0]):
            hessian = np.empty((count, len(active), count, len(active)))
            for k, curvatures in enumerate(self.of_contrasts):  # one triangle is enough
                hessian[k, :, :k], weighted = 0, (curvatures[k:, None] * block).reshape(-1, n)
                hessian[k, :, k:] = (block @ weighted.T).reshape(len(active), count - k, len(active))
            self._formed = active, hessian.reshape(2 * (count * len(active),)).T
        precision = self._least(active, precision)
        triangle = _cholesky(self._formed[1], np.tile(precision, count))
        return None if triangle is None else _OnColumns(triangle, block, precision)

    def solve(self, factor: Any, net_score: Array) -> Array:
        if not isinstance(factor, _OnColumns):
            return super().solve(factor, net_score)
        solved = _solved(factor.triangle, (along := self.contrasts.T @ net_score).reshape(1, -1))
        return self.contrasts @ solved.reshape(along.shape) + net_score.mean(axis=0) / factor.precision

    def _through_kernel(self, factor: Any, values: Array) -> Array:
        if not isinstance(factor, _OnColumns):
            return super()._through_kernel(factor, values)
        along, count = self.contrasts.T @ values, len(values)
        images = np.einsum("gmi,kmi->gki", along, self.of_contrasts)
        absorbed = _forward(factor.triangle, (images.reshape(-1, along.shape[2]) @ factor.block.T).reshape(count, -1))
        return along.reshape(count, -1) @ images.reshape(count, -1).T - absorbed.T @ absorbed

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
