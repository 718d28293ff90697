"""A run of lambdas on one working set of columns, and its solver for least squares."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from penreg.arrays import Array
from penreg.solvers.models import Factor
from penreg.solvers.objective import Objective, Point, RowObjective
from penreg.solvers.penalty import Penalty


@dataclass(frozen=True)
class Tolerance:
    """The measure `kkt`: violations are divided by max(min(lambda, s R), 1e-7 s F)."""

    tol: float
    size: Array  # s: each column's root mean square
    spread: float  # R: that of the null model's score residuals

    def yardstick(self, columns: Array, level: float | Array, magnitude: float | Array) -> Array:
        size = self.size[columns]
        return np.maximum(np.minimum(level, size * self.spread), size * (1e-7 * magnitude) + 1e-300)


@dataclass
class Run:
    columns: Array
    coefs: Array  # (lambdas, responses, columns)
    values: Array
    kkt: Array
    points: list[Point] = field(default_factory=list)
    diverging: bool = False

    def first(self, count: int) -> Run:
        return Run(self.columns, self.coefs[:count], self.values[:count], self.kkt[:count], [], self.diverging)


class LeastSquares:
    """Squared loss on the working set's Gram matrix: the whole run is one compiled loop."""

    def __init__(self, objective: Objective, penalty: Penalty, tolerance: Tolerance, linear: Array, squares: float):
        self.objective, self.penalty, self.tolerance = objective, penalty, tolerance
        self.linear, self.squares = linear, squares
        self.columns, self.gram, self.factor = np.empty(0, np.int64), np.empty((0, 0)), Factor(0)

    def _focus(self, columns: Array) -> None:
        old, objective = self.columns, self.objective
        if len(old) and isinstance(objective, RowObjective) and objective.z.n > 1000:
            _, kept, places = np.intersect1d(old, columns, assume_unique=True, return_indices=True)
            new = np.delete(np.arange(len(columns)), places)
            gram = np.empty((len(columns), len(columns)))
            gram[np.ix_(places, places)] = self.gram[np.ix_(kept, kept)]
            gram[new] = objective.gram(columns[new], columns)
            gram[:, new] = gram[new].T
        else:
            gram = objective.gram(columns)
        self.factor = self.factor.moved(old, columns) if len(old) else Factor(len(columns))
        self.columns, self.gram = columns, gram
        self.own_linear, self.own_penalty = self.linear[columns], self.penalty.take(columns)

    def solve(self, columns: Array, start: Array, l1s: Array, l2s: Array) -> Run:
        if columns is not self.columns:
            self._focus(columns)
        tolerance, penalty, linear = self.tolerance, self.own_penalty, self.own_linear
        l1, l2, goal = l1s[:, None], l2s[:, None], 0.1 * tolerance.tol
        slacks = goal * tolerance.yardstick(columns, l1 + l2, tolerance.spread)  # R is at most F
        problem = (self.gram, 0 * linear, linear, penalty.factors)
        coefs, facts = self.factor.solve(*problem, l1s, l2s, slacks, start[0, columns])
        residual, kkt = np.maximum(self.squares - facts[:, 0], 0), goal * facts[:, 1]
        if not kkt.max() <= tolerance.tol:  # large terms that cancel raise the floor
            magnitude = np.sqrt(residual + coefs**2 @ tolerance.size[columns] ** 2)[:, None]
            violation = penalty.violation(coefs, linear - coefs @ self.gram, l1, l2)
            kkt = (violation / tolerance.yardstick(columns, l1 + l2, magnitude)).max(axis=1)
        return Run(columns, coefs[:, None], residual / 2, kkt)
