"""Rows that stay in Dask partitions. Each pass rebuilds every partition's problem and merges small results."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.losses.base import Loss
from penreg.solvers.grid import Grid
from penreg.solvers.models import ActiveSet
from penreg.solvers.objective import GramObjective, Objective, Point, RowObjective
from penreg.solvers.problem import WHOLE_GRAM, Data, Moments, Problem
from penreg.solvers.runs import Run
from penreg.solvers.space import Space

HESSIAN_VALUES = 2**22  # that one partition returns in one pass
SHORT_STEP = 0.02  # in the linear predictor: it leaves a Hessian good for the next pass
THINNING = 10  # a pilot on one partition in this many gives Newton its start


def _unless_empty(work: Callable[..., Any], problem: Problem | None, *arguments: Any) -> Any:
    return None if problem is None else work(problem, *arguments)


def _merge(combine: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    return right if left is None else left if right is None else combine(left, right)


def _sum_each(left: Sequence[Any], right: Sequence[Any]) -> list[Any]:
    return [a + b for a, b in zip(left, right)]


def lazily(work: Callable[..., Any], parts: Sequence[Any], *shared: Any, each: Sequence[Any] = ()) -> list[Any]:
    """A delayed call of `work` on every partition that has rows, with its own entry of `each` last."""
    from dask import delayed

    common = [delayed(argument, traverse=False) for argument in shared]
    own = [[entry] for entry in each] or [[]] * len(parts)
    return [delayed(_unless_empty)(work, part, *common, *entry) for part, entry in zip(parts, own)]


def merged(results: list[Any], combine: Callable[[Any, Any], Any] = operator.add) -> Any:
    """Delayed results merged pairwise on the workers, always in the same order."""
    from dask import delayed

    while len(results) > 1:
        pairs = zip(results[::2], [*results[1::2], None])
        results = [delayed(_merge)(combine, left, right) for left, right in pairs]
    return results[0]


def _outline(problem: Problem) -> tuple[Any, ...]:
    loss, strata = problem.loss, problem.loss.strata()
    counts = np.array([problem.n]) if strata is None else np.bincount(strata, minlength=len(loss.classes))
    response = (float(loss.y[0] @ loss.share), loss.typical_offset(problem.offset)[0], loss.y.min(), loss.y.max())
    return counts, problem.total, problem.mean, problem.variance, response


class Partitioned(Data):
    """Delayed problems, one for each partition (None where it has no rows). Making it takes one pass."""

    def __init__(self, parts: Sequence[Any], loss: Loss, intercept: bool, with_moments: bool) -> None:
        import dask

        self.parts, self.loss, self.intercept = parts, loss, intercept
        wanted = merged(lazily(Problem.moments, parts)) if with_moments else None
        outlines, self._moments = dask.compute(lazily(_outline, parts), wanted)
        counts, totals, means, variances, responses = map(np.array, zip(*filter(None, outlines)))
        self.counts = np.array([0 * counts[0] if each is None else each[0] for each in outlines])
        self.n, self.total = int(counts.sum()), float(totals.sum())
        self.filled, self.totals = [part for part, outline in zip(parts, outlines) if outline], totals
        share = totals / self.total
        self.mean = means[0] + share @ (means - means[0])
        self.variance = share @ (variances + (means - self.mean) ** 2)
        self.start = loss.bind(responses[None, :, 0], totals).start(responses[None, :, 1])  # a partition as one row
        extremes = np.array([[responses[:, 2].min(), responses[:, 3].max()]])
        self.extremes = loss.bind(extremes, np.ones(2))  # enough of the response to see if it varies

    @property
    def suits_moments(self) -> bool:
        return self._moments is not None

    def moments(self) -> Moments:
        return self._moments

    def objective(self, scale: Array) -> Objective:
        return self._moments.objective(scale) if self.suits_moments else Streamed(self, scale)


def local_objective(problem: Problem, frame: tuple[Array, Array, float]) -> RowObjective:
    """One partition's objective, standardised as the whole table is."""
    centre, scale, level = frame
    offset = problem.offset
    if level:
        offset = level + (np.zeros((1, problem.n)) if offset is None else offset)
    return RowObjective(problem.x.standardised(centre - problem.x.shift, scale), problem.loss, offset, np.zeros(1))


def _evaluate(problem: Problem, frame: Any, coefs: Array, with_hessian: Array) -> list[Array]:
    """For each row of `coefs`: the summed loss, squared scores and score, and perhaps the Hessian."""
    objective, columns = local_objective(problem, frame), np.arange(coefs.shape[1])
    facts, hessians = np.empty((len(coefs), 2 + len(columns))), []
    with np.errstate(over="ignore", invalid="ignore"):
        for row, coef, wanted in zip(facts, coefs, with_hessian):
            point = objective.at(columns, coef[None])
            row[:2], row[2:] = (objective.value(point), objective.spread(point) ** 2), point.score[0]
            if wanted:
                hessians.append(objective.hessian(point, columns, 0 * columns))
    return [problem.total * facts, problem.total * np.array(hessians)]


def _gram(problem: Problem, frame: Any, columns: Array, others: Array | None) -> Array:
    return problem.total * local_objective(problem, frame).gram(columns, others)


class Streamed(Objective):
    def __init__(self, data: Partitioned, scale: Array) -> None:
        self.data, self.loss, self.parts, self.totals = data, data.loss, data.filled, data.totals
        self.level = data.start * (data.loss.quadratic and data.intercept)
        self.frame = (data.mean * data.centring, scale, float(self.level[0]))
        self._last: tuple[Any, ...] = (None, None, None)  # the latest pass: what it was asked, and its sums

    def thinned(self) -> Streamed:
        """The same objective on a share of the partitions."""
        thin = copy.copy(self)
        thin.parts, thin.totals, thin._last = self.parts[::THINNING], self.totals[::THINNING], (None, None, None)
        return thin

    def start(self) -> Array:
        if self.data.p <= WHOLE_GRAM:  # the null fit will ask for the score and then the Hessian here
            self.sweep(np.array([self.data.p]), self.data.start[None, None], np.ones(1, bool))
        return self.data.start

    def sweep(self, columns: Array, coefs: Array, with_hessian: Array) -> tuple[list[Point], Array]:
        """One pass that evaluates several solutions at once."""
        full = np.zeros((len(coefs), self.data.p + 1))
        full[:, columns] = coefs[:, 0]
        solutions, had_hessian, sums = self._last
        if not np.array_equal(full, solutions) or (with_hessian.any() and (with_hessian != had_hessian).any()):
            sums = merged(lazily(_evaluate, self.parts, self.frame, full, with_hessian), _sum_each).compute()
            self._last = (full, with_hessian, sums)
        facts, hessians = (each / self.totals.sum() for each in sums)
        return [Point(columns, coef, row[None, 2 + columns], memo=row) for coef, row in zip(coefs, facts)], hessians

    def at(self, columns: Array, coef: Array) -> Point:
        return self.sweep(columns, coef[None], np.zeros(1, bool))[0][0]

    def value(self, point: Point) -> float:
        return float(point.memo[0])

    def spread(self, point: Point) -> float:
        return float(point.memo[1]) ** 0.5

    def scores(self, columns: Array, coefs: Array, points: Sequence[Point] = ()) -> Array:
        points = points or self.sweep(columns, coefs, np.zeros(len(coefs), bool))[0]
        return np.array([point.memo[None, 2:] for point in points])

    def hessian(self, point: Point, columns: Array, response: Array, damping: float = 0.0) -> Array:
        if self.data.p > WHOLE_GRAM:  # then only an intercept or a few unpenalised columns are being fitted
            return self.gram(columns) * np.max(self.data.extremes.curvature_bound())
        return self.sweep(point.columns, point.coef[None], np.ones(1, bool))[1][0][np.ix_(columns, columns)]

    def gram(self, columns: Array, others: Array | None = None) -> Array:
        return merged(lazily(_gram, self.parts, self.frame, columns, others)).compute() / self.totals.sum()


def check_width(p: int) -> None:
    if p > WHOLE_GRAM:
        raise PenregError(
            f"From a Dask table, this solver takes up to {WHOLE_GRAM:,} columns, and the design has {p:,}. "
            'Use solver="sgd".'
        )


def newton_runs(space: Space, grid: Grid) -> list[Run]:
    assert isinstance(space.objective, Streamed)
    return [_newton(space, grid, space.objective, space.tolerance.tol, 100)]


def _shared_pass(objective: Streamed, columns: Array, coefs: Array, stale: Array) -> tuple[list[Point], list[Array]]:
    """A point for each solution, and a Hessian for each `stale` one. Neighbouring lambdas share a Hessian."""
    needy = np.flatnonzero(stale)
    if (coefs == coefs[0]).all():  # as at the start, without a pilot
        points, hessians = objective.sweep(columns, coefs[:1], np.array([stale.any()]))
        return points * len(coefs), list(hessians) * len(needy)
    most = int(np.clip(HESSIAN_VALUES // len(columns) ** 2, 1, 25))
    sharing = max(-(-len(needy) // most), 1)
    points, hessians = objective.sweep(columns, coefs, np.isin(np.arange(len(coefs)), needy[::sharing]))
    return points, [hessians[place // sharing] for place in range(len(needy))]


def _newton(space: Space, grid: Grid, objective: Streamed, tol: float, passes: int) -> Run:
    """Proximal Newton at every lambda at once, so that the whole path shares each pass over the data."""
    tolerance, columns = space.tolerance, np.flatnonzero(space.usable)
    penalty, count = space.penalty.take(columns), len(grid.lambdas)
    l1s, l2s = grid.lambdas * space.l1_unit, grid.lambdas * space.l2_unit
    null = np.tile(space.setting.start[:, columns], (count, 1, 1))
    run = Run(columns, null.copy(), np.full(count, np.inf), np.full(count, np.inf))
    trial, totals, working = null.copy(), np.full(count, np.inf), np.arange(count)
    if piloted := len(objective.parts) > THINNING:
        trial = _newton(space, grid, objective.thinned(), 0.01, 8).coefs
    hessian_for: dict[int, Array] = {}
    stale = np.ones(count, bool)
    for turn in range(passes):
        points, hessians = _shared_pass(objective, columns, trial[working], stale[working])
        hessian_for.update(zip(working[stale[working]].tolist(), hessians))
        stale[working] = True
        for at, point in zip(working.tolist(), points):
            hessian, before = hessian_for[at], run.kkt[at]
            total = objective.value(point) + penalty.value(point.coef, l1s[at], l2s[at])
            if piloted and not turn and not total < 1.1 * space.null_value:  # its partitions were not typical
                trial[at] = null[at]
                continue
            if not total <= totals[at] + 1e-12 * space.null_value:
                trial[at] = (trial[at] + run.coefs[at]) / 2
                continue
            terms = hessian.diagonal()[columns] * point.coef / tolerance.size[columns]
            magnitude = np.hypot(objective.spread(point), np.linalg.norm(terms))
            yardstick = tolerance.yardstick(columns, l1s[at] + l2s[at], magnitude)
            run.kkt[at] = (penalty.violation(point.coef, point.score, l1s[at], l2s[at]) / yardstick).max()
            totals[at], run.values[at], run.coefs[at] = total, objective.value(point), point.coef
            quadratic = GramObjective(objective.loss, hessian, point.score, 0.0, objective.level)
            model = ActiveSet(quadratic, penalty, point, np.ones(point.coef.shape, bool), 0.0)
            trial[at] = model.minimise(point, l1s[at], l2s[at], 0.1 * tol * yardstick)
            step = np.linalg.norm((trial[at] - point.coef) * tolerance.size[columns])
            stale[at] = step > SHORT_STEP or run.kkt[at] > 0.05 * before
        working = np.flatnonzero(run.kkt[:count] > tol)
        if objective is space.objective:
            count = grid.length(run.values[: working[0] if len(working) else count]) or count
        if not len(working := working[working < count]):
            break
    return run.first(count)
