"""An objective with a fixed ridge, which lambda does not scale. To solvers it is part of the smooth loss."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from penreg.arrays import TINY, Array
from penreg.errors import PenregError
from penreg.problem.objective import LARGEST_GRAM, Objective, Point, root_of_gram


class RidgedObjective(Objective):
    """The inner objective plus b' ridge b / 2 in each response, for a sparse matrix `ridge`.

    It does not expose the rows, so a solver that works on them is never picked for it.
    """

    def __init__(self, inner: Objective, ridge: Any) -> None:
        self.inner, self.ridge = inner, sp.csr_array(ridge)
        self.loss, self.level = inner.loss, inner.level
        self._working_set: tuple[Array, Any] | None = None

    def _on(self, columns: Array) -> Any:
        if self._working_set is None or self._working_set[0] is not columns:
            self._working_set = columns, self.ridge[columns][:, columns]
        return self._working_set[1]

    def _gradient(self, columns: Array, coef: Array) -> Array:
        return (self._on(columns) @ coef.T).T

    def ridge_values(self, columns: Array, coefs: Array) -> Array:
        """The ridge's own part of the value, for each of several solutions."""
        return np.array([np.vdot(coef, self._gradient(columns, coef)) / 2 for coef in coefs])

    def start(self) -> Array:
        return self.inner.start()

    def at(self, columns: Array, coef: Array) -> Point:
        inner = self.inner.at(columns, coef)
        score = np.ascontiguousarray(inner.score - self._gradient(columns, coef))
        return Point(columns, coef, score, inner.eta, inner.residual, kept=inner)

    def value(self, point: Point) -> float:
        return self.inner.value(point.kept) + float(self.ridge_values(point.columns, point.coef[None])[0])

    def spread(self, point: Point) -> float:
        return self.inner.spread(point.kept)

    def scores(self, columns: Array, coefs: Array, points: Sequence[Point] = ()) -> Array:
        scores = self.inner.scores(columns, coefs, [point.kept for point in points])
        flat = coefs.reshape(len(coefs) * coefs.shape[1], len(columns))
        return scores - (flat @ self.ridge[columns]).reshape(scores.shape)

    def hessian(self, point: Point, columns: Array, response: Array, damping: float = 0.0) -> Array:
        _check_width(columns)
        own = self.ridge[columns][:, columns].toarray() * (response[:, None] == response)
        return self.inner.hessian(point.kept, columns, response, damping) + own

    def gram(self, columns: Array, others: Array | None = None) -> Array:
        _check_width(columns)
        return (
            self.inner.gram(columns, others) + self.ridge[columns][:, columns if others is None else others].toarray()
        )

    def triangle(self, columns: Array) -> Array:
        """Through the correlations, since a ridge can outweigh its column by many orders."""
        gram = self.gram(columns)
        scale = np.sqrt(np.maximum(gram.diagonal(), TINY))
        return root_of_gram(gram / scale / scale[:, None]) * scale

    def slope(self, start: Point, end: Point) -> Callable[[float], float]:
        of_loss, step = self.inner.slope(start.kept, end.kept), end.coef - start.coef
        gradient = self._gradient(start.columns, step)
        at_start, rise = float(np.vdot(start.coef, gradient)), float(np.vdot(step, gradient))
        return lambda t: of_loss(t) + at_start + t * rise


def _check_width(columns: Array) -> None:
    if len(columns) > 2 * LARGEST_GRAM:
        raise PenregError(
            f"Beside terms with a penalty of their own, a model can hold {2 * LARGEST_GRAM:,} columns, and this one "
            "needs more. Use the lasso, and stop its path sooner with dfmax or lambda_min_ratio."
        )
