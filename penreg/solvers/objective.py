"""The smooth part of the objective, as a function of standardised coefficients.

Solvers work on some `columns`, in rising order, and leave the rest at zero. The last column of all is the
intercept. For squared loss the response is centred instead, and that column goes unused.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from penreg.arrays import Array, pieces
from penreg.compiled import callback
from penreg.losses.base import Loss
from penreg.solvers.storage import CHUNK, Standardised, kernels

LARGEST_GRAM = 5000
AXES = 4


@dataclass(slots=True)
class Point:
    columns: Array
    coef: Array
    score: Array  # minus the gradient in `coef`
    eta: Any = None
    residual: Any = None  # each row's score times its share of the weight
    memo: Any = None  # what else its objective wants to keep


class Objective:
    loss: Loss
    level: Array  # a constant taken from each response

    def start(self) -> Array:
        """A first guess at the intercepts."""
        raise NotImplementedError

    def at(self, columns: Array, coef: Array) -> Point:
        raise NotImplementedError

    def value(self, point: Point) -> float:
        raise NotImplementedError

    def spread(self, point: Point) -> float:
        """The root mean square of the score residuals."""
        raise NotImplementedError

    def scores(self, columns: Array, coefs: Array, points: Sequence[Point] = ()) -> Array:
        """The score of every column for each of several solutions, whose `points` may be at hand."""
        raise NotImplementedError

    def large_scores(
        self, columns: Array, coefs: Array, points: Sequence[Point], levels: Array, factors: Array, size: Array
    ) -> tuple[Array, Array, Array]:
        """Columns that include all whose score passes a solution's level times their factor, and their scores.

        The third result is every column's score at the last solution, perhaps roughly.
        """
        scores = self.scores(columns, coefs, points)
        return np.arange(scores.shape[-1]), scores, scores[-1].copy()

    def hessian(self, point: Point, columns: Array, response: Array, damping: float = 0.0) -> Array:
        """The Hessian in the pairs of column and response given, which are sorted by response."""
        raise NotImplementedError

    def gram(self, columns: Array, others: Array | None = None) -> Array:
        """Weighted mean cross-products of standardised columns."""
        raise NotImplementedError

    def grams(self, groups: Array) -> Array:
        """The Gram matrix of each row of `groups`."""
        return np.array([self.gram(group) for group in groups])

    def prefers_gram(self, columns: Array) -> bool:
        """Whether to solve on these columns through a matrix, rather than by passes over the rows."""
        return True

    def slope(self, start: Point, end: Point) -> Callable[[float], float]:
        """The derivative along the segment between two points."""
        step = end.coef - start.coef
        return lambda t: -float(np.vdot(self.at(start.columns, start.coef + t * step).score, step))


class GramObjective(Objective):
    """Squared loss, known through its cross-products alone."""

    def __init__(self, loss: Loss, matrix: Array, linear: Array, squares: float, level: Array) -> None:
        self.loss, self.matrix, self.linear, self.squares, self.level = loss, matrix, linear, squares, level

    def at(self, columns: Array, coef: Array) -> Point:
        return Point(columns, coef, self.scores(columns, coef[None])[0].take(columns, axis=1))

    def value(self, point: Point) -> float:
        explained = np.vdot(point.coef, self.linear[:, point.columns] + point.score)
        return max(self.squares - float(explained), 0.0) / 2

    def spread(self, point: Point) -> float:
        return (2 * self.value(point) / len(self.linear)) ** 0.5

    def scores(self, columns: Array, coefs: Array, points: Sequence[Point] = ()) -> Array:
        full = np.zeros((len(coefs) * len(self.linear), len(self.matrix)))
        full[:, columns] = coefs.reshape(len(full), -1)
        return self.linear - (full @ self.matrix).reshape(len(coefs), *self.linear.shape)

    def hessian(self, point: Point, columns: Array, response: Array, damping: float = 0.0) -> Array:
        matrix = self.gram(columns)
        return matrix * (response[:, None] == response) if response.any() else matrix

    def gram(self, columns: Array, others: Array | None = None) -> Array:
        return self.matrix.take(columns, axis=0).take(columns if others is None else others, axis=1)

    def grams(self, groups: Array) -> Array:
        return self.matrix[groups[:, :, None], groups[:, None, :]]


class RowObjective(Objective):
    """Any loss, through passes over the rows."""

    def __init__(self, z: Standardised, loss: Loss, offset: Array | None, level: Array) -> None:
        self.z, self.loss, self.offset, self.level = z, loss, offset, level

    def start(self) -> Array:
        return self.loss.start(self.offset)

    def at(self, columns: Array, coef: Array) -> Point:
        if self.loss.row_score and not self.loss.quadratic and self.z.suits_one_pass(columns):
            return self._in_one_pass(columns, coef)
        eta = self.z.combine(columns, coef)
        if self.offset is not None:
            eta += self.offset
        residual = self.residual(eta)
        return Point(columns, coef, self.z.correlate(columns, residual), eta, residual)

    def _in_one_pass(self, columns: Array, coef: Array) -> Point:
        z, loss, stored = self.z, self.loss, int(np.searchsorted(columns, self.z.p))
        centre, scale = z.centre[columns], z.scale[columns]
        slopes, padding = coef[0] / scale, np.zeros(-stored % 4, np.int64)
        eta, residual, sums = np.full((1, z.n), -slopes @ centre), np.empty((1, z.n)), np.zeros(stored + 4)
        if self.offset is not None:
            eta += self.offset
        in_fours = np.append(columns[:stored], padding), np.append(slopes[:stored], padding)
        kernels("fused").evaluate(
            callback(loss.row_score), loss.zone or 0.0, z.values, *in_fours, loss.y[0], loss.share,
            eta[0], residual[0], sums,
        )  # fmt: skip
        sums[stored] = 0  # the intercept's column stores nothing
        return Point(columns, coef, (sums[None, : len(columns)] - residual.sum() * centre) / scale, eta, residual)

    def residual(self, eta: Array) -> Array:
        residual = self.loss.score(eta)
        residual *= self.loss.share
        return residual

    def value(self, point: Point) -> float:
        return self.loss.value(point.eta)

    def spread(self, point: Point) -> float:
        return float(np.vdot(point.residual, point.residual / self.loss.share) / len(point.eta)) ** 0.5

    def _residuals(self, columns: Array, coefs: Array, points: Sequence[Point]) -> Array:
        if points:
            return np.array([point.residual for point in points])
        flat = np.ascontiguousarray(coefs.reshape(len(coefs) * coefs.shape[1], -1))
        etas = self.z.combine(columns, flat).reshape(*coefs.shape[:2], -1)
        return np.array([self.residual(eta) for eta in (etas if self.offset is None else etas + self.offset)])

    def scores(self, columns: Array, coefs: Array, points: Sequence[Point] = ()) -> Array:
        residuals = self._residuals(columns, coefs, points)
        return self.z.correlate_all(residuals.reshape(-1, self.z.n)).reshape(*residuals.shape[:2], -1)

    def large_scores(
        self, columns: Array, coefs: Array, points: Sequence[Point], levels: Array, factors: Array, size: Array
    ) -> tuple[Array, Array, Array]:
        """Neighbouring residuals nearly share a small subspace, so a few products bound all the others."""
        wide = self.z.dense and self.z.p > 5 * len(columns)
        if not (wide and coefs.shape[1] == 1 and len(coefs) > AXES and levels[-1] > 0):
            return super().large_scores(columns, coefs, points, levels, factors, size)
        residuals, root = self._residuals(columns, coefs, points)[:, 0], np.sqrt(self.loss.share)
        relative = residuals / root / levels[:, None]
        basis = np.linalg.svd(np.vstack([relative, 100 * relative[-1]]), full_matrices=False)[2][:AXES]
        parts = relative @ basis.T
        margin = np.linalg.norm(relative - parts @ basis, axis=1).max()
        rough = parts @ self.z.correlate_all(basis * root)
        last = levels[-1] * rough[-1:]
        unsure = np.flatnonzero(np.abs(rough, out=rough).max(axis=0) + margin * size >= factors)
        exact = [residuals @ self.z.block(unsure[part]).T for part in pieces(len(unsure), CHUNK // self.z.n)]
        return unsure, np.hstack([residuals[:, :0], *exact])[:, None], last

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
        for rows in pieces(self.z.n, max(512, CHUNK // len(columns)) if self.loss.separable else self.z.n):
            coupled = curvature.coupling(self.z.block(columns, rows=rows), response, rows)
            result -= coupled @ coupled.T
        return result

    def gram(self, columns: Array, others: Array | None = None) -> Array:
        return self.z.gram(columns, self.loss.share, others)

    def grams(self, groups: Array) -> Array:
        count, width = groups.shape
        if not self.z.dense or width * self.z.n > CHUNK:
            return super().grams(groups)
        root, out = np.sqrt(self.loss.share), np.empty((count, width, width))
        for part in pieces(count, CHUNK // (width * self.z.n)):
            block = self.z.block(groups[part].ravel(), root).reshape(-1, width, self.z.n)
            np.matmul(block, block.transpose(0, 2, 1), out=out[part])
        return out

    def prefers_gram(self, columns: Array) -> bool:
        m = len(columns)
        if not (self.z.dense or self.loss.separable) and m * self.z.n > 2**26:
            return False
        return m <= (1000 if self.z.dense else 100) or (m <= LARGEST_GRAM and m * m <= 8 * self.z.entries(columns))

    def slope(self, start: Point, end: Point) -> Callable[[float], float]:
        step = self.z.combine(start.columns, end.coef - start.coef)
        return lambda t: -float(np.vdot(self.residual(start.eta + t * step), step))
