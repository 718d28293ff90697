"""An objective seen through a basis, for sparse columns, which rotating them outright would fill in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from penreg.arrays import Array
from penreg.problem.objective import Objective, Point


class _Restriction(NamedTuple):
    """The basis on some coordinates, and on the inner columns behind them."""

    coordinates: Array
    columns: Array
    basis: Any
    transposed: Any


class RotatedObjective(Objective):
    def __init__(self, inner: Objective, basis: Any) -> None:
        self.inner, self.basis = inner, basis
        self.loss, self.level = inner.loss, inner.level
        self._working_set: _Restriction | None = None

    def _restricted(self, coordinates: Array) -> _Restriction:
        part = self.basis[:, coordinates]
        columns, positions = np.unique(part.indices, return_inverse=True)
        part = sp.csc_array((part.data, positions, part.indptr), (len(columns), len(coordinates)))
        return _Restriction(coordinates, columns.astype(np.int64), part, part.T)

    def _on_working_set(self, coordinates: Array) -> _Restriction:
        if self._working_set is None or self._working_set.coordinates is not coordinates:
            self._working_set = self._restricted(coordinates)
        return self._working_set

    def start(self) -> Array:
        return self.inner.start()

    def at(self, columns: Array, coef: Array) -> Point:
        part = self._on_working_set(columns)
        inner = self.inner.at(part.columns, np.ascontiguousarray((part.basis @ coef.T).T))
        score = np.ascontiguousarray((part.transposed @ inner.score.T).T)
        return Point(columns, coef, score, inner.eta, inner.residual, kept=inner)

    def value(self, point: Point) -> float:
        return self.inner.value(point.kept)

    def spread(self, point: Point) -> float:
        return self.inner.spread(point.kept)

    def scores(self, columns: Array, coefs: Array, points: Sequence[Point] = ()) -> Array:
        part, (models, responses, _) = self._on_working_set(columns), coefs.shape
        inner_coefs = (part.basis @ coefs.reshape(models * responses, -1).T).T.reshape(models, responses, -1)
        scores = self.inner.scores(part.columns, inner_coefs, [point.kept for point in points])
        return (scores.reshape(models * responses, -1) @ self.basis).reshape(models, responses, -1)

    def hessian(self, point: Point, columns: Array, response: Array, damping: float = 0.0) -> Array:
        responses = np.unique(response)
        parts = [self._restricted(columns[response == k]) for k in responses]
        inner_columns = np.concatenate([part.columns for part in parts])
        inner_response = np.repeat(responses, [len(part.columns) for part in parts])
        inner = self.inner.hessian(point.kept, inner_columns, inner_response, damping)
        transposed = sp.block_diag([part.transposed for part in parts], "csr")
        return np.ascontiguousarray(transposed @ (transposed @ inner).T)

    def random_edf(self, point: Point, columns: Array, covariance: Array) -> Array:
        part = self._restricted(columns)
        return self.inner.random_edf(point.kept, part.columns, part.basis @ (part.basis @ covariance).T)

    def slope(self, start: Point, end: Point) -> Callable[[float], float]:
        return self.inner.slope(start.kept, end.kept)
