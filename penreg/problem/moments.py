"""Squared loss, known through means and cross-products alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.losses.base import Loss
from penreg.problem.data import Data
from penreg.problem.objective import Objective, Point


@dataclass
class Moments(Data):
    """Means and covariances of the columns and then the responses. Those of disjoint rows can be merged."""

    loss: Loss
    intercept: bool
    n: int
    total: float
    means: Array
    cross: Array

    def __post_init__(self) -> None:
        p = len(self.means) - self.loss.n_responses
        self.mean, self.variance = self.means[:p], np.maximum(self.cross.diagonal()[:p], 0)

    @property
    def suits_moments(self) -> bool:
        return True

    def moments(self) -> Moments:
        return self

    def __add__(self, other: Moments) -> Moments:
        """Chan's update. Nothing is ever subtracted, so a constant column keeps a variance of exactly 0."""
        total = self.total + other.total
        share, gap = other.total / total, other.means - self.means
        cross = (share * (1 - share) * gap)[:, None] * gap
        cross += (1 - share) * self.cross
        cross += share * other.cross
        return replace(self, n=self.n + other.n, total=total, means=self.means + share * gap, cross=cross)

    def objective(self, scale: Array) -> GramObjective:
        p, responses = self.p, self.loss.n_responses
        if self.intercept:
            cross, level = self.cross, self.means[p:]
        else:
            cross, level = self.cross + np.outer(self.means, self.means), np.zeros(responses)
        matrix, linear = np.zeros((p + 1, p + 1)), np.zeros((responses, p + 1))
        inverse = 1 / scale
        np.multiply(cross[:p, :p], inverse, out=matrix[:p, :p])
        matrix[:p, :p] *= inverse[:, None]
        linear[:, :p] = cross[p:, :p] * inverse
        return GramObjective(self.loss, matrix, linear, cross[p:, p:].trace(), level)

    def mean_squared_error(self, support: Array, slopes: Array, intercepts: Array) -> Array:
        """Each model's weighted mean squared residual on these rows, summed over responses."""
        p = self.p
        bias = self.means[p:] - intercepts - slopes @ self.mean[support]
        covariance = self.cross.take(support, axis=0).take(support, axis=1)
        image = (slopes.reshape(bias.size, -1) @ covariance).reshape(slopes.shape)
        variance = self.cross[p:, p:].trace() + (slopes * (image - 2 * self.cross[p:, support])).sum(axis=(1, 2))
        return np.maximum(variance, 0) + (bias**2).sum(axis=1)


def without_each(parts: Sequence[Moments]) -> list[Moments]:
    """For each part, all the others merged."""
    before, after = [parts[0]], [parts[-1]]
    for early, late in zip(parts[1:-1], parts[-2:0:-1]):
        before.append(before[-1] + early)
        after.append(after[-1] + late)
    middle = [early + late for early, late in zip(before, reversed(after[:-1]))]
    return [after[-1], *middle, before[-1]]


class GramObjective(Objective):
    """(squares - 2 linear'b + b' matrix b) / 2."""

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
        if response.any():
            matrix[response[:, None] != response] = 0
        return matrix

    def gram(self, columns: Array, others: Array | None = None) -> Array:
        return self.matrix.take(columns, axis=0).take(columns if others is None else others, axis=1)

    def grams(self, groups: Array) -> Array:
        return self.matrix[groups[:, :, None], groups[:, None, :]]

    def rotated(self, basis: Any) -> GramObjective:
        matrix = np.ascontiguousarray(basis.T @ (basis.T @ self.matrix).T)
        return GramObjective(self.loss, matrix, np.ascontiguousarray(self.linear @ basis), self.squares, self.level)

    def explaining(self, column: int) -> GramObjective:
        return GramObjective(self.loss, self.matrix, self.matrix[[column]], self.matrix[column, column], np.zeros(1))
