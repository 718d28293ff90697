"""A problem with random or absorbed effects. Solvers never see them: each point has the effects that suit it best."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from penreg.arrays import CHUNK, TINY, Array, pieces
from penreg.errors import PenregError
from penreg.losses.base import Curvature, Loss
from penreg.losses.protocols import WorkingWeights
from penreg.matrix.dense import Dense
from penreg.problem.group_system import GroupSystem
from penreg.problem.groups import Groups, coupled
from penreg.problem.objective import ALIASED, Objective, Point
from penreg.problem.rotated import RotatedObjective
from penreg.problem.row_objective import RowObjective
from penreg.problem.rows import Problem

LARGEST_DENSE = 2**29  # values of a design that absorbing makes dense: 4 GB


class GroupedProblem(Problem):
    groups: Groups

    def __init__(self, plain: Problem, groups: Groups) -> None:
        vars(self).update(vars(plain))
        del self.variance  # which the property below gives, when it is first needed
        self.groups, self._plain = groups, plain

    @property
    def plain(self) -> Problem:
        """The same rows without their effects."""
        self._plain.clusters = self.clusters
        return self._plain

    @cached_property
    def variance(self) -> Array:  # type: ignore[override]
        return self.within.variance if self.groups.are_absorbed else self.plain.variance

    @property
    def centring(self) -> bool:
        return self.groups.are_absorbed or super().centring

    @property
    def hides_rows(self) -> bool:
        return not (self.groups.are_absorbed and self.loss.quadratic)

    @property
    def solves_for_intercept(self) -> bool:
        return self.intercept  # beside random effects, least squares' is no plain mean

    @property
    def suits_moments(self) -> bool:
        return False

    @cached_property
    def weighted_system(self) -> GroupSystem:
        """The groups' system for least squares with the fit's weights."""
        return GroupSystem(self.groups, self.loss.weights)

    @property
    def n_absorbed(self) -> int:
        return self.weighted_system.rank if self.absorbs else 0

    @cached_property
    def within(self) -> Problem:
        """The columns, and under squared loss the response, less their fit on the absorbed effects."""
        loss, plain = self.loss, self.plain
        if not self.dense and self.n * self.p > LARGEST_DENSE:
            raise PenregError(
                f"Absorbing makes a design dense, and {self.n:,} rows by {self.p:,} columns is too large. Move its "
                "large factors after the bar too."
            )
        x = self.x.scaled(self.x.mean, np.ones(self.p)).block(np.arange(self.p))
        self.groups.partialled(x, loss.weights, self.weighted_system)
        x[np.einsum("ji,ji,i->j", x, x, loss.normalised_weights) <= ALIASED**2 * plain.variance] = 0
        matrix = Dense.of(x, loss.normalised_weights, own=True)
        if self.hides_rows:
            return Problem(matrix, loss, self.offset, False)
        y = plain.centred_response()[0]
        self.groups.partialled(y, loss.weights, self.weighted_system)
        return Problem(matrix, loss.bind(y, loss.weights), None, False)

    def profiled_at(self, columns: Array, slopes: Array) -> Problem:
        """Rows without absorbed effects that have the same fit at some slopes, and the same information on those."""
        if not self.hides_rows:
            return self.within
        loss, x = (
            self.loss.need(WorkingWeights, "REML"),
            self.within.objective(np.ones(self.p)).z.block(np.arange(self.p)),
        )
        eta = self.with_effects((slopes @ x[columns])[None] + (0 if self.offset is None else self.offset))
        self.groups.partialled(x, loss.working_weights(eta))
        offset = eta - slopes @ x[columns]
        return Problem(Dense.of(x, loss.normalised_weights, own=True), loss, offset, False)

    def rows(self, index: Array) -> Problem:
        return GroupedProblem(self.plain.rows(index), self.groups.rows(index))

    def columns(self, index: Array) -> Problem:
        return GroupedProblem(self.plain.columns(index), self.groups)

    def with_loss(self, loss: Loss) -> Problem:
        return GroupedProblem(self.plain.with_loss(loss), self.groups)

    def fittable(self) -> Problem:
        kept = self.groups.without_perfect_fits(self.loss) if self.groups.are_absorbed else np.arange(self.n)
        return self if len(kept) in (0, self.n) else self.rows(kept)

    def partialled(self, x: Array, weights: Array) -> Array:
        if not self.groups.are_absorbed:
            return super().partialled(x, weights)
        transposed = np.array(x.T, order="C")
        self.groups.partialled(
            transposed, weights, self.weighted_system if np.array_equal(weights, self.loss.weights) else None
        )
        return transposed.T

    def objective(self, scale: Array) -> RowObjective:
        return (self.within if self.groups.are_absorbed else self.plain).objective(scale)

    def with_best_effects(self, objective: Objective) -> Objective:
        assert isinstance(objective, RowObjective)
        return GroupedObjective(objective, self) if self.hides_rows else objective

    @cached_property
    def null_predictor(self) -> Array:
        """That of absorbed effects without any slopes, from which every fit starts."""
        return self.with_effects(np.zeros(self.loss.y.shape) if self.offset is None else self.offset)

    def effects_in(self, predictor: Array) -> Array:
        """The absorbed effects whose sum is nearest to a linear predictor."""
        return self.weighted_system.solve(self.groups.sums(predictor * self.loss.weights))[0]

    def best_effects(self, etas: Iterable[Array], solved: Sequence[Array] = ()) -> Array:
        """A row of effects for each linear predictor. A solver may have `solved` for their sums already."""
        system, found = self.weighted_system if self.loss.quadratic else None, list[Array]()
        for at, eta in enumerate(etas):
            if solved and self.absorbs and self.hides_rows:
                start = self.effects_in(solved[at] - eta)
            else:
                start = found[-1] if found else first_effects(self.groups, self.loss, eta)
            found.append(self.groups.best_effects(self.loss, eta, start, system))
        return self.groups.normalised(np.array(found), self.loss.weights)

    def with_effects(self, eta: Array) -> Array:
        return eta + self.groups.spread(self.best_effects([eta]))


def first_effects(groups: Groups, loss: Loss, eta: Array) -> Array:
    """Absorbed effects stand for the intercept, so they start where it would, at each level's own mean of `eta`."""
    effects = np.zeros(sum(groups.sizes))
    if groups.are_absorbed and groups.slopes[0] is None:
        totals, sums = groups.sums(np.array([loss.weights, loss.weights * eta[0]]))[:, groups.spans[0]]
        effects[groups.spans[0]] = loss.start(None)[0] - sums / np.maximum(totals, TINY)
    return effects


class GroupedObjective(Objective):
    """The inner objective, plus the effects' ridge, at its least over the effects. It does not expose the rows."""

    def __init__(self, inner: RowObjective, problem: GroupedProblem) -> None:
        self.inner, self.problem, self.loss, self.level = inner, problem, inner.loss, inner.level
        self.groups, self.fixed_system = problem.groups, problem.weighted_system if self.loss.quadratic else None
        self.last: Point | None = None  # the last good one, from whose effects the next search starts
        self.expanded: tuple[Point, GroupSystem] | None = None  # where the last Hessian of absorbed effects was formed

    def start(self) -> Array:
        return self.inner.start()

    def at(self, columns: Array, coef: Array) -> Point:
        inner, loss = self.inner, self.loss
        eta = inner.z.combine(columns, coef)
        if inner.offset is not None:
            eta += inner.offset
        effects, eta, left = self.groups.settled(loss, eta, self._start(eta), self.fixed_system)
        residual = inner.residual(eta) if left is None else left / loss.total
        point = Point(columns, coef, inner.z.correlate(columns, residual), eta, residual, kept=effects)
        if np.isfinite(residual).all():
            self.last = point
        return point

    def _start(self, eta: Array) -> Array:
        """Absorbed effects start where they cancel the slopes' move, as the Hessian expects. That move can be long."""
        if self.last is None and self.groups.are_absorbed:
            return self.problem.effects_in(self.problem.null_predictor - eta)
        if self.expanded is None:
            return first_effects(self.groups, self.loss, eta) if self.last is None else self.last.kept
        anchor, system = self.expanded
        moves = [(each, eta + self.groups.spread(each.kept) - each.eta) for each in (anchor, self.last or anchor)]
        point, move = min(moves, key=lambda pair: np.abs(pair[1]).max())
        return point.kept - system.solve(self.groups.sums(system.weights * move))[0]

    def value(self, point: Point) -> float:
        return self.loss.value(point.eta) + float(self.groups.ridge @ point.kept**2) / (2 * self.loss.total)

    def spread(self, point: Point) -> float:
        return self.inner.spread(point)

    def scores(self, columns: Array, coefs: Array, points: Sequence[Point] = ()) -> Array:
        return self.inner.scores(columns, coefs, points or [self.at(columns, coef) for coef in coefs])

    def hessian(self, point: Point, columns: Array, response: Array, damping: float = 0.0) -> Array:
        curvature = self.loss.curvature(point.eta, damping)
        cross = cross_with_groups(self.inner, self.groups, columns, curvature)
        system = self.fixed_system or self.groups.system(self.loss, curvature)
        if self.groups.are_absorbed:
            self.expanded = point, system
        return self.inner.hessian(point, columns, response, damping) - cross @ system.solve(cross).T / self.loss.total

    def random_edf(self, point: Point, columns: Array, covariance: Array) -> Array:
        groups, curvature = self.groups, self.loss.curvature(point.eta)
        if groups.are_absorbed:
            return np.empty(0)
        system = self.fixed_system or groups.system(self.loss, curvature)
        displaced = system.solve(cross_with_groups(self.inner, groups, columns, curvature))
        variances = system.inverse.variances(sp.eye_array(sum(groups.sizes), format="csr"))
        variances += ((covariance @ displaced) * displaced).sum(axis=0) / self.loss.total
        return 1 - groups.ridge * variances

    def gram(self, columns: Array, others: Array | None = None) -> Array:
        """Cross-products: the Hessian under squared loss, and otherwise only a way to find aliased columns."""
        gram = self.inner.gram(columns, others)
        if self.fixed_system is None:
            return gram
        weights = Curvature(self.loss.normalised_weights[None])
        left = cross_with_groups(self.inner, self.groups, columns, weights)
        right = left if others is None else cross_with_groups(self.inner, self.groups, others, weights)
        return gram - left @ self.fixed_system.solve(right).T / self.loss.total

    def triangle(self, columns: Array) -> Array:
        return Objective.triangle(self.inner, columns)  # a random effect makes no column redundant

    def rotated(self, basis: Any) -> Objective:
        rotated = self.inner.rotated(basis)
        return (
            GroupedObjective(rotated, self.problem)
            if isinstance(rotated, RowObjective)
            else RotatedObjective(self, basis)
        )


def cross_with_groups(objective: RowObjective, groups: Groups, columns: Array, curvature: Curvature) -> Array:
    """The Hessian of half the deviance between some columns, as its rows, and the effects."""
    z, total = objective.z, objective.loss.total
    out = np.empty((len(columns), sum(groups.sizes)))
    for part in pieces(len(columns), 4 * CHUNK / z.n):
        out[part] = groups.sums(z.block(columns[part], total * curvature.diagonal[0]))
    if curvature.coupling is not None and len(columns):
        out -= total * coupled(curvature, z.block(columns)) @ coupled(curvature, groups.dummies.T).T
    return out
