"""The lasso whose lambda is a multiple of the spread of its own score residuals (Sun and Zhang, 2012)."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from penreg.arrays import Array
from penreg.penalties.elastic_net import ElasticNetFunction
from penreg.penalties.function import weight_table
from penreg.problem.objective import Objective, Point
from penreg.solvers.choose import newton_for
from penreg.solvers.optimality import Optimality

SETTLED = 0.01  # the change in lambda at which the iteration stops
TOL = 1e-4  # it only picks columns
NEARLY_ENTERING = 0.7  # of the threshold, which falls from one round to the next
FEWEST_CANDIDATES = 40
BACK_OFF = 1.1  # the factor on a lambda that let in too many columns
MOST_ROUNDS = 100
NOTHING_LEFT = 1e-5  # of a column's size. What is left comes from cross-products, which keep half the digits.
EXACT = 1e-6  # a spread this small beside the first is a perfect fit


@dataclass(frozen=True)
class ScaledLasso:
    """Masks and `size` have an entry for each column, and the intercept's last."""

    objective: Objective
    usable: Array
    free: Array
    size: Array
    most: float  # penalised columns. With far more columns than rows, the spread would otherwise chase lambda to zero.

    def with_sizes(self, left: Array) -> ScaledLasso:
        """The same lasso with these sizes for the penalised columns. One that has nothing left is no longer usable."""
        has_some = self.free | (left > NOTHING_LEFT * self.size)
        size = np.where(self.free | ~has_some | ~self.usable, self.size, left)
        return replace(self, usable=self.usable & has_some, size=size)

    def solve(self, level: float, start: Array) -> Point:
        """lambda is `level` times the spread. `start` has a coefficient for each column."""
        objective, free = self.objective, self.free & self.usable
        unlimited = np.full(len(free), np.inf)
        penalty = ElasticNetFunction(weight_table(np.where(free, 0, self.size), 1, -unlimited, unlimited))
        coef = np.where(self.usable, start, 0)[None]
        columns = np.flatnonzero(free | (coef[0] != 0))
        point = objective.at(columns, coef.take(columns, axis=1))
        first_spread, strength, least = objective.spread(point), 0.0, 0.0
        newton = newton_for(objective, penalty, Optimality(TOL, self.size, first_spread))
        for _ in range(MOST_ROUNDS):
            spread, net_score = objective.spread(point), self._scores_outside(point)
            if strength and np.count_nonzero(coef[0, ~free]) > self.most:
                least = BACK_OFF * strength
            wanted = max(level * spread, least)
            settled = abs(wanted - strength) <= SETTLED * wanted and net_score.max() <= strength
            if settled or spread <= EXACT * first_spread:
                break
            strength = wanted
            if net_score.max() > strength:  # otherwise the same set serves, and so does its Hessian
                columns = self._widened(free | (coef[0] != 0), net_score, strength)
            if len(columns):
                point = newton.solve(columns, coef, np.array([strength])).points[0]
                coef[:, columns] = point.coef
        return point

    def _scores_outside(self, point: Point) -> Array:
        net_score = np.abs(self.objective.scores(point.columns, point.coef[None], [point])[0, 0])
        net_score[point.columns] = 0
        return np.divide(net_score, self.size, out=np.zeros(len(net_score)), where=self.usable)

    def _widened(self, held: Array, net_score: Array, strength: float) -> Array:
        candidates = np.flatnonzero(net_score > NEARLY_ENTERING * strength)
        room = max(FEWEST_CANDIDATES, int(np.count_nonzero(held)))
        held[candidates[np.argsort(-net_score[candidates])[:room]]] = True
        return np.flatnonzero(held)
