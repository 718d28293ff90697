"""The group penalty's coordinates: an orthonormal basis for each term, so that ||X_g b_g||^2 / n = ||theta_g||^2."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.solvers.objective import LARGEST_GRAM, GramObjective, Objective, Point

RANK_TOLERANCE = 1e-10


def orthonormal_basis(objective: Objective, term: Array, usable: Array) -> tuple[Any, Array]:
    """The matrix that turns coordinates into coefficients, and each coordinate's term.

    Coordinates are sorted by term, and the intercept's is last. A term has as many as its rank.
    """
    columns = usable[np.argsort(term[usable], kind="stable")]
    labels, firsts, widths = np.unique(term[columns], return_index=True, return_counts=True)
    entries = [(np.ones(1), np.array([len(term)]), np.array([len(columns)]))]
    for width in np.unique(widths):
        places = firsts[widths == width, None] + np.arange(width)
        values, vectors = np.linalg.eigh(objective.grams(columns[places]))
        kept = values > RANK_TOLERANCE * values[:, -1:]
        vectors = vectors * (kept / np.sqrt(np.where(kept, values, 1)))[:, None, :]
        rows, coordinates = np.broadcast_arrays(columns[places][:, :, None], places[:, None, :])
        entries.append((vectors.ravel(), rows.ravel(), coordinates.ravel()))
    data, rows, coordinates = map(np.concatenate, zip(*entries))
    basis = sp.csc_array((data, (rows, coordinates)), (len(term) + 1, len(columns) + 1))
    basis.eliminate_zeros()
    ranked = np.flatnonzero(np.diff(basis.indptr))
    return basis[:, ranked], np.append(np.repeat(labels, widths), term.max(initial=0) + 1)[ranked]


def rotate(objective: Objective, basis: Any) -> Objective:
    if isinstance(objective, GramObjective):
        matrix = np.ascontiguousarray(basis.T @ (basis.T @ objective.matrix).T)
        return GramObjective(objective.loss, matrix, objective.linear @ basis, objective.squares, objective.level)
    return Rotated(objective, basis)


class Rotated(Objective):
    """Another objective, seen through a basis."""

    def __init__(self, inner: Objective, basis: Any) -> None:
        self.inner, self.basis = inner, basis
        self.loss, self.level = inner.loss, inner.level
        self._last: tuple[Any, ...] = (None,)

    def _part(self, columns: Array) -> tuple[Array, Any, Any]:
        """The inner columns behind some coordinates, and the basis on them with its transpose."""
        if self._last[0] is not columns:
            part = self.basis[:, columns]
            rows, positions = np.unique(part.indices, return_inverse=True)
            part = sp.csc_array((part.data, positions, part.indptr), (len(rows), len(columns)))
            self._last = (columns, rows.astype(np.int64), part, part.T)
        return self._last[1:]

    def start(self) -> Array:
        return self.inner.start()

    def at(self, columns: Array, coef: Array) -> Point:
        rows, part, transposed = self._part(columns)
        inner = self.inner.at(rows, (part @ coef[0])[None])
        return Point(columns, coef, (transposed @ inner.score[0])[None], inner.eta, inner.residual, inner)

    def value(self, point: Point) -> float:
        return self.inner.value(point.memo)

    def spread(self, point: Point) -> float:
        return self.inner.spread(point.memo)

    def scores(self, columns: Array, coefs: Array, points: Sequence[Point] = ()) -> Array:
        rows, part, _ = self._part(columns)
        inner_coefs = np.ascontiguousarray((part @ coefs[:, 0].T).T)[:, None]
        scores = self.inner.scores(rows, inner_coefs, [point.memo for point in points])
        return (scores[:, 0] @ self.basis)[:, None]

    def hessian(self, point: Point, columns: Array, response: Array, damping: float = 0.0) -> Array:
        if len(columns) > 2 * LARGEST_GRAM:
            raise PenregError(
                f"The group penalty can hold {2 * LARGEST_GRAM:,} columns in a model, and this path needs "
                "more. Stop it sooner with dfmax or lambda_min_ratio."
            )
        last = self._last
        rows, _, transposed = self._part(columns)
        self._last = last
        inner = self.inner.hessian(point.memo, rows, np.zeros(len(rows), int), damping)
        return np.ascontiguousarray(transposed @ (transposed @ inner).T)

    def slope(self, start: Point, end: Point) -> Callable[[float], float]:
        return self.inner.slope(start.memo, end.memo)
