"""Any loss, through passes over rows in memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from penreg.arrays import CHUNK, Array, pieces
from penreg.compiled import callback, kernels
from penreg.factoring import sound_triangle
from penreg.losses.base import Loss
from penreg.matrix.dense import SHORTEST_BLOCK, DenseColumns
from penreg.matrix.storage import ScaledColumns
from penreg.problem.objective import LARGEST_GRAM, Objective, Point, coef_on
from penreg.problem.rotated import RotatedObjective

GRAM_TO_DATA = 8  # a Gram matrix may be this many times the size of the columns behind it
SMALL_DENSE_GRAM = 1000  # columns that are always factored, however few their rows
SMALL_SPARSE_GRAM = 100
LARGEST_DENSE_COPY = 2**26  # values of sparse columns that a Hessian over all rows at once may make dense
TALL = 4  # rows for each column, from which cross-products are much quicker than a QR decomposition
QR_BLOCK = 2**21  # values that one step of a QR decomposition takes in
CANCELLATION = 1e-13  # the rounding of a Hessian that is a difference, as a share of its first part


class RowObjective(Objective):
    z: ScaledColumns

    def __init__(self, z: ScaledColumns, loss: Loss, offset: Array | None, level: Array) -> None:
        self.z, self.loss, self.offset, self.level = z, loss, offset, level

    def start(self) -> Array:
        return self.loss.start(self.offset)

    def target(self) -> Array:
        """The response less the offset."""
        return self.loss.y if self.offset is None else self.loss.y - self.offset

    def at(self, columns: Array, coef: Array) -> Point:
        if self.loss.row_score and not self.loss.quadratic and self.z.suits_one_pass(columns):
            return self._in_one_pass(columns, coef)
        eta = self.z.combine(columns, coef)
        if self.offset is not None:
            eta += self.offset
        residual = self.residual(eta)
        return Point(columns, coef, self.z.correlate(columns, residual), eta, residual)

    def moved(self, point: Point, columns: Array) -> Point:
        coef = coef_on(point, columns)
        if np.count_nonzero(coef) < np.count_nonzero(point.coef):
            return self.at(columns, coef)
        return Point(columns, coef, self.z.correlate(columns, point.residual), point.eta, point.residual)

    def _in_one_pass(self, columns: Array, coef: Array) -> Point:
        z, loss = self.z, self.loss
        centre, scale = z.centre[columns], z.scale[columns]
        slopes = coef[0] / scale
        eta = np.full((1, z.n), -slopes @ centre)
        if self.offset is not None:
            eta += self.offset
        stored = int(np.searchsorted(columns, z.p))  # the intercept's column stores nothing
        padding = np.zeros(-stored % 4, np.int64)  # the kernel takes columns in fours
        residual, sums = np.empty((1, z.n)), np.zeros(stored + 4)
        kernels("matrix.kernels.fused").evaluate(
            callback(loss.row_score), loss.row_parameter, z.values, np.append(columns[:stored], padding),
            np.append(slopes[:stored], padding), loss.y[0], loss.normalised_weights, eta[0], residual[0], sums,
        )  # fmt: skip
        sums[stored] = 0
        score = (sums[None, : len(columns)] - residual.sum() * centre) / scale
        return Point(columns, coef, score, eta, residual)

    def residual(self, eta: Array) -> Array:
        residual = self.loss.score(eta)
        residual *= self.loss.normalised_weights
        return residual

    def value(self, point: Point) -> float:
        return self.loss.value(point.eta)

    def values(self, points: Sequence[Point]) -> Array:
        """On few rows, one call for them all saves most of the time."""
        batches = (points[part] for part in pieces(len(points), CHUNK // 16 / points[0].eta.size))
        pairs = (zip(*((point.eta, point.residual) for point in batch)) for batch in batches)
        return np.concatenate([self.loss.values(np.array(etas), np.array(residuals)) for etas, residuals in pairs])

    def spread(self, point: Point) -> float:
        return float(np.vdot(point.residual, point.residual / self.loss.normalised_weights) / len(point.eta)) ** 0.5

    def residuals(self, columns: Array, coefs: Array, points: Sequence[Point]) -> Array:
        """The score residuals of several solutions, whose `points` may be at hand."""
        if points:
            return np.array([point.residual for point in points])
        models, responses, _ = coefs.shape
        flat = np.ascontiguousarray(coefs.reshape(models * responses, -1))
        etas = self.z.combine(columns, flat).reshape(models, responses, -1)
        if self.offset is not None:
            etas += self.offset
        return np.array([self.residual(eta) for eta in etas])

    def scores(self, columns: Array, coefs: Array, points: Sequence[Point] = ()) -> Array:
        residuals = self.residuals(columns, coefs, points)
        return self.z.correlate_all(residuals.reshape(-1, self.z.n)).reshape(*residuals.shape[:2], -1)

    def hessian(self, point: Point, columns: Array, response: Array, damping: float = 0.0) -> Array:
        curvature = self.loss.curvature(point.eta, damping)
        if len(point.eta) == 1:
            result = self.z.gram(columns, curvature.diagonal[0])
        else:
            result = np.zeros((len(columns), len(columns)))
            edges = np.searchsorted(response, np.arange(len(point.eta) + 1))
            for diagonal, first, last in zip(curvature.diagonal, edges, edges[1:]):
                result[first:last, first:last] = self.z.gram(columns[first:last], diagonal)
        if curvature.coupling is None:
            return result
        if not self.loss.separable:  # near a perfect fit the two parts cancel, and rounding would leave less than 0
            np.fill_diagonal(result, (1 + CANCELLATION) * result.diagonal())
        height = max(SHORTEST_BLOCK, CHUNK // len(columns)) if self.loss.separable else self.z.n
        for rows in pieces(self.z.n, height):
            coupled = curvature.coupling(self.z.block(columns, rows=rows), response, rows)
            result -= coupled @ coupled.T
        return result

    def gram(self, columns: Array, others: Array | None = None) -> Array:
        return self.z.gram(columns, self.loss.normalised_weights, others)

    def gram_with_target(self, columns: Array) -> Array:
        """The responses come after the columns."""
        target = self.target()
        cross = self.z.correlate(columns, weighted := target * self.loss.normalised_weights)
        return np.vstack([np.hstack([self.gram(columns), cross.T]), np.hstack([cross, weighted @ target.T])])

    def grams(self, groups: Array) -> Array:
        count, width = groups.shape
        if not self.z.dense or width * self.z.n > CHUNK:
            return super().grams(groups)
        root, out = np.sqrt(self.loss.normalised_weights), np.empty((count, width, width))
        for part in pieces(count, CHUNK // (width * self.z.n)):
            block = self.z.block(groups[part].ravel(), root).reshape(-1, width, self.z.n)
            np.matmul(block, block.transpose(0, 2, 1), out=out[part])
        return out

    def triangle(self, columns: Array, with_target: bool = False) -> Array:
        """R of the QR decomposition. It comes from cross-products if those keep their digits."""
        if self.z.n > TALL * len(columns) > 0:
            gram = self.gram_with_target(columns) if with_target else self.gram(columns)
            if (found := sound_triangle(gram)) is not None:
                return found
        root = np.sqrt(self.loss.normalised_weights)
        target = self.target() if with_target else np.empty((0, self.z.n))
        result: Any = np.empty((0, len(columns) + len(target)))
        for rows in pieces(self.z.n, max(2 * len(columns), QR_BLOCK // (len(columns) + 1))):
            block = np.vstack([self.z.block(columns, root, rows), target[:, rows] * root[rows]])
            result = np.linalg.qr(np.vstack([result, block.T]), mode="r")
        return result

    def rotated(self, basis: Any) -> Objective:
        z = self.z
        if not z.dense:
            return RotatedObjective(self, basis)
        width = basis.shape[1] - 1  # the intercept's coordinate stays implicit
        values = np.empty((width, z.n))
        for part in pieces(width, max(SHORTEST_BLOCK, CHUNK // z.n)):
            own = basis[:, part]
            columns = np.unique(own.indices).astype(np.int64)
            mixing = own[columns].T.tocsr()
            for rows in pieces(z.n, max(SHORTEST_BLOCK, CHUNK // len(columns))):
                values[part, rows] = mixing @ z.block(columns, rows=rows)
        return RowObjective(DenseColumns(values, np.zeros(width), np.ones(width)), self.loss, self.offset, self.level)

    def explaining(self, column: int) -> RowObjective:
        loss = self.loss.bind(self.z.block(np.array([column])), self.loss.weights)
        return RowObjective(self.z, loss, None, np.zeros(1))

    def prefers_gram(self, columns: Array) -> bool:
        z, count = self.z, len(columns)
        if not z.dense and not self.loss.separable and count * z.n > LARGEST_DENSE_COPY:
            return False
        is_coupled = (
            not self.loss.separable or self.loss.n_responses > 1 or self.loss.n_nuisance
        )  # passes are slow then
        if count <= (SMALL_DENSE_GRAM if z.dense or is_coupled else SMALL_SPARSE_GRAM):
            return True
        return count <= LARGEST_GRAM and count**2 <= GRAM_TO_DATA * z.entries(columns)

    def slope(self, start: Point, end: Point) -> Callable[[float], float]:
        step = self.z.combine(start.columns, end.coef - start.coef)
        return lambda t: -float(np.vdot(self.residual(start.eta + t * step), step))
