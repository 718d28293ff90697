"""The smooth part of the objective, as a function of standardised coefficients.

Solvers work on some `columns`, in rising order, and leave the rest at zero. The last column of all is the
intercept. For squared loss the response is centred instead, and that column goes unused.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.losses.base import Loss
from penreg.matrix.storage import ScaledColumns

LARGEST_GRAM = 5000  # columns: 200 MB, and a few seconds to factor
ALIASED = 1e-7  # R's tolerance for what is left of a column, as a share of its length
GRAM_ROUNDING = 1e-13  # an eigenvalue of cross-products below this share of the largest is only rounding


@dataclass(slots=True)
class Point:
    columns: Array
    coef: Array  # (responses, columns)
    score: Array  # minus the gradient in `coef`
    eta: Any = None
    residual: Any = None  # each row's score times its share of the weight
    kept: Any = None  # what else its objective wants to keep


def coef_on(point: Point, columns: Array) -> Array:
    """A point's coefficients on other columns."""
    full = np.zeros((len(point.coef), max(point.columns.max(initial=0), columns.max(initial=0)) + 1))
    full[:, point.columns] = point.coef
    return full.take(columns, axis=1)


def root_of_gram(gram: Array) -> Array:
    """A square matrix with these cross-products, and nothing along the directions that are only rounding."""
    values, vectors = np.linalg.eigh(gram)
    values[values <= GRAM_ROUNDING * values.max(initial=0)] = 0
    return (vectors * np.sqrt(values)).T


class Objective:
    loss: Loss
    level: Array  # a constant taken from each response
    z: ScaledColumns | None = None  # the columns themselves, where they are in memory

    def start(self) -> Array:
        """A first guess at the intercepts."""
        raise NotImplementedError

    def at(self, columns: Array, coef: Array) -> Point:
        raise NotImplementedError

    def moved(self, point: Point, columns: Array) -> Point:
        """The point on other columns, with zeros for those that are new."""
        return self.at(columns, coef_on(point, columns))

    def value(self, point: Point) -> float:
        raise NotImplementedError

    def values(self, points: Sequence[Point]) -> Array:
        return np.array([self.value(point) for point in points])

    def ridge_values(self, columns: Array, coefs: Array) -> Array:
        """The part of each solution's value that is a fixed ridge, and no deviance."""
        return np.zeros(len(coefs))

    def random_edf(self, point: Point, columns: Array, covariance: Array) -> Array:
        """Each random effect's degrees of freedom, given the inverse of the whole penalised Hessian on some columns."""
        return np.empty(0)

    def spread(self, point: Point) -> float:
        """The root mean square of the score residuals."""
        raise NotImplementedError

    def scores(self, columns: Array, coefs: Array, points: Sequence[Point] = ()) -> Array:
        """The score of every column for each of several solutions, whose `points` may be at hand."""
        raise NotImplementedError

    def hessian(self, point: Point, columns: Array, response: Array, damping: float = 0.0) -> Array:
        """The Hessian in the pairs of column and response given, which are sorted by response."""
        raise NotImplementedError

    def gram(self, columns: Array, others: Array | None = None) -> Array:
        """Weighted mean cross-products of standardised columns."""
        raise NotImplementedError

    def grams(self, groups: Array) -> Array:
        """The Gram matrix of each row of `groups`."""
        return np.array([self.gram(group) for group in groups])

    def triangle(self, columns: Array) -> Array:
        """A short matrix with the same cross-products as the weighted columns."""
        return root_of_gram(self.gram(columns))

    def rotated(self, basis: Any) -> Objective:
        """The same objective in coordinates that the sparse matrix `basis` turns into coefficients."""
        raise NotImplementedError

    def explaining(self, column: int) -> Objective:
        """Under squared loss: the same objective, with one of its own columns for a response."""
        raise NotImplementedError

    def prefers_gram(self, columns: Array) -> bool:
        """Whether to solve on these columns through a matrix, rather than by passes over the rows."""
        return True

    def slope(self, start: Point, end: Point) -> Callable[[float], float]:
        """The derivative along the segment between two points."""
        step = end.coef - start.coef
        return lambda t: -float(np.vdot(self.at(start.columns, start.coef + t * step).score, step))
