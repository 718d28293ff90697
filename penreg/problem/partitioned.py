"""Rows that stay in Dask partitions. Each pass rebuilds every partition's problem and merges small results."""

from __future__ import annotations

import copy
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from penreg.arrays import Array
from penreg.losses.base import Loss
from penreg.problem.dask_passes import Passes, Request, lazily, merged
from penreg.problem.data import WHOLE_GRAM, Data
from penreg.problem.moments import Moments
from penreg.problem.objective import Objective, Point
from penreg.problem.row_objective import RowObjective
from penreg.problem.rows import Problem

MARKED_COLUMNS = 3  # with the response, enough to tell rows apart


class _Outline(NamedTuple):
    """What the first pass learns of one partition."""

    counts: Array  # of its rows in each class that folds spread evenly
    total: float
    mean: Array
    variance: Array
    mean_response: float
    offset: float
    lowest: float
    highest: float
    order_mark: int


def order_mark(problem: Problem) -> int:
    """A checksum that changes with the order of the rows."""
    first_columns = problem.x.product(np.arange(min(problem.p, MARKED_COLUMNS)), np.eye(min(problem.p, MARKED_COLUMNS)))
    return zlib.crc32(np.vstack([problem.loss.y, first_columns]).tobytes())


def _outline(problem: Problem) -> _Outline:
    loss, classes = problem.loss, problem.loss.fold_classes()
    counts = np.array([problem.n]) if classes is None else np.bincount(classes, minlength=len(loss.classes))
    response = (
        float(loss.y[0] @ loss.normalised_weights),
        loss.typical_offset(problem.offset)[0],
        loss.y.min(),
        loss.y.max(),
    )
    return _Outline(counts, problem.total, problem.mean, problem.variance, *response, order_mark(problem))


class Partitioned(Data):
    """Delayed problems, one for each partition (None where it has no rows). Making it takes one pass."""

    def __init__(self, passes: Passes, loss: Loss, intercept: bool, with_moments: bool) -> None:
        import dask

        self.passes, self.parts, self.loss, self.intercept = passes, passes.parts, loss, intercept
        if with_moments:
            moments = merged(lazily(Problem.moments, self.parts))
            outlines, self._moments = dask.compute(lazily(_outline, self.parts), moments)
        else:
            outlines, self._moments = passes.each(_outline), None
        self.filled = [at for at, outline in enumerate(outlines) if outline]
        counts, totals, means, variances, responses, offsets, lowest, highest, _ = map(
            np.array, zip(*filter(None, outlines))
        )
        self.order_marks = [outline and outline.order_mark for outline in outlines]
        self.counts = np.array([np.zeros_like(counts[0]) if each is None else each[0] for each in outlines])
        self.n, self.total, self.totals = int(counts.sum()), float(totals.sum()), totals
        share = totals / self.total
        self.mean = means[0] + share @ (means - means[0])  # exact for a constant column
        self.variance = share @ (variances + (means - self.mean) ** 2)
        self.start = loss.bind(responses[None], totals).start(offsets[None])  # a partition counts as one row
        self.extremes = loss.bind(np.array([[lowest.min(), highest.max()]]), np.ones(2))

    @property
    def suits_moments(self) -> bool:
        return self._moments is not None

    def check_response(self, name: str) -> None:
        self.extremes.check(name)

    def moments(self) -> Moments:
        return self._moments

    def objective(self, scale: Array) -> Objective:
        return self._moments.objective(scale) if self.suits_moments else StreamedObjective(self, scale)


class TableScaling(NamedTuple):
    """How the whole table is standardised."""

    centre: Array
    scale: Array
    level: float

    def objective(self, problem: Problem) -> RowObjective:
        """One partition's objective."""
        offset = problem.offset
        if self.level:
            offset = self.level + (np.zeros((1, problem.n)) if offset is None else offset)
        z = problem.x.scaled(self.centre - problem.x.shift, self.scale)
        return RowObjective(z, problem.loss, offset, np.zeros(1))


class _Sums(NamedTuple):
    """Weighted sums over rows, for each of several solutions."""

    values: Array
    squared_residuals: Array
    scores: Array
    hessians: Array  # of those solutions that asked for one


def _sums(problem: Problem, scaling: TableScaling, coefs: Array, with_hessian: Array) -> _Sums:
    objective, columns = scaling.objective(problem), np.arange(coefs.shape[1])
    values, squares, scores, hessians = [], [], [], []
    with np.errstate(over="ignore", invalid="ignore"):  # a step too far is taken back
        for coef, wanted in zip(coefs, with_hessian):
            point = objective.at(columns, coef[None])
            values.append(objective.value(point))
            squares.append(objective.spread(point) ** 2)
            scores.append(point.score[0])
            if wanted:
                hessians.append(objective.hessian(point, columns, np.zeros_like(columns)))
    return _Sums(*(problem.total * np.array(each) for each in (values, squares, scores, hessians)))


def _add_sums(left: _Sums, right: _Sums) -> _Sums:
    return _Sums(*map(np.add, left, right))


def _gram(problem: Problem, scaling: TableScaling, columns: Array, others: Array | None) -> Array:
    return problem.total * scaling.objective(problem).gram(columns, others)


class _Means(NamedTuple):
    value: float
    spread: float
    score: Array  # of every column


class StreamedObjective(Objective):
    def __init__(self, data: Partitioned, scale: Array) -> None:
        self.data, self.loss, self.positions, self.totals = data, data.loss, data.filled, data.totals
        self.level = data.start if data.loss.quadratic and data.intercept else np.zeros(1)
        centre = data.mean if data.centring else np.zeros(data.p)
        self.scaling = TableScaling(centre, scale, float(self.level[0]))
        self._last_pass: tuple[Array, Array, _Sums] | None = None  # what it was asked, and its answer

    @property
    def parts(self) -> list[Any]:
        return [self.data.parts[at] for at in self.positions]

    def thinned(self, step: int) -> StreamedObjective:
        """The same objective on one partition in `step`."""
        thin = copy.copy(self)
        thin.positions, thin.totals, thin._last_pass = self.positions[::step], self.totals[::step], None
        return thin

    def start(self) -> Array:
        if self.data.p <= WHOLE_GRAM:  # the null fit will ask for the score and then the Hessian here
            self.sweep(np.array([self.data.p]), self.data.start[None, None], np.ones(1, bool))
        return self.data.start

    def _pass(self, coefs: Array, with_hessian: Array) -> _Sums:
        if self._last_pass is not None:
            last_coefs, had_hessian, sums = self._last_pass
            if np.array_equal(coefs, last_coefs) and (not with_hessian.any() or (with_hessian == had_hessian).all()):
                return sums
        sums = self.data.passes.total(Request(self.positions, _sums, (self.scaling, coefs, with_hessian), _add_sums))
        self._last_pass = coefs, with_hessian, sums
        return sums

    def sweep(self, columns: Array, coefs: Array, with_hessian: Array) -> tuple[list[Point], Array]:
        """One pass that evaluates several solutions at once."""
        full = np.zeros((len(coefs), self.data.p + 1))
        full[:, columns] = coefs[:, 0]
        values, squares, scores, hessians = (each / self.totals.sum() for each in self._pass(full, with_hessian))
        points = [
            Point(columns, coef, score[None, columns], kept=_Means(float(value), float(square) ** 0.5, score))
            for coef, value, square, score in zip(coefs, values, squares, scores)
        ]
        return points, hessians

    def at(self, columns: Array, coef: Array) -> Point:
        return self.sweep(columns, coef[None], np.zeros(1, bool))[0][0]

    def value(self, point: Point) -> float:
        return point.kept.value

    def spread(self, point: Point) -> float:
        return point.kept.spread

    def scores(self, columns: Array, coefs: Array, points: Sequence[Point] = ()) -> Array:
        points = points or self.sweep(columns, coefs, np.zeros(len(coefs), bool))[0]
        return np.array([point.kept.score[None] for point in points])

    def hessian(self, point: Point, columns: Array, response: Array, damping: float = 0.0) -> Array:
        if self.data.p > WHOLE_GRAM:  # then only an intercept or a few unpenalised columns are being fitted
            return self.gram(columns) * np.max(self.data.extremes.curvature_bound())
        _, hessians = self.sweep(point.columns, point.coef[None], np.ones(1, bool))
        return hessians[0][np.ix_(columns, columns)]

    def gram(self, columns: Array, others: Array | None = None) -> Array:
        request = Request(self.positions, _gram, (self.scaling, columns, others))
        return self.data.passes.total(request) / self.totals.sum()
