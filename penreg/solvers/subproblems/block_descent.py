"""A penalty on whole groups: block descent on an explicit Hessian. Where that crawls, `group_scales` finishes."""

from __future__ import annotations

import numpy as np

from penreg.arrays import Array
from penreg.compiled import kernels
from penreg.errors import PenregError
from penreg.penalties.group import GroupFunction
from penreg.problem.objective import LARGEST_GRAM, Point
from penreg.solvers.subproblems.base import Expansion, Subproblem
from penreg.solvers.subproblems.group_scales import GroupScales, SparseGroupScales
from penreg.solvers.subproblems.ridge_systems import ColumnSystem

MOST_COLUMNS = 2 * LARGEST_GRAM
BUDGET = 3e9  # multiplications before control returns to Python, for Ctrl-C
COLUMNS_PER_SWEEP = 5  # finishing by scales costs about one sweep for each so many columns
LEAST_PATIENCE = 20  # sweeps, which cost less than the Python of one step in the scales
FEW_SWEEPS = 3  # once descent has crawled, these only settle which groups enter
RELAXATION = 1.3  # the best overshoot for groups that are moderately correlated
MOST_TURNS = 5


class BlockDescent(Subproblem):
    def __init__(self, expansion: Expansion[GroupFunction]) -> None:
        super().__init__(expansion)
        self.places = np.flatnonzero(self.chosen[0])
        self.steps_from_anywhere = self.is_the_loss
        # Under squared loss, one Hessian serves every response. Otherwise each column's responses lie side by side.
        self.copies = 1 if self.is_the_loss and expansion.penalty.whole_groups else len(self.chosen)
        self.penalty = expansion.penalty.take(np.repeat(self.places, self.copies))
        self.hessian = self._hessian(expansion)
        self.curvature[:, self.places] = self.hessian.diagonal().reshape(-1, self.copies).T
        self.bounds = np.empty(len(self.penalty.widths))
        kernels("solvers.kernels.blocks").gershgorin(self.hessian, self.penalty.edges, self.bounds)
        patience = max(len(self.hessian) / COLUMNS_PER_SWEEP, LEAST_PATIENCE)
        self.sweeps = int(min(patience, BUDGET / (self.chosen.sum() * len(self.hessian) + 1) + FEW_SWEEPS))

    def _hessian(self, expansion: Expansion) -> Array:
        count, point = len(self.places), expansion.point
        if count * self.copies > MOST_COLUMNS:
            raise PenregError(
                f"A penalty on groups can hold {MOST_COLUMNS:,} columns in a model, and this path needs "
                "more. Stop it sooner with dfmax or lambda_min_ratio."
            )
        if self.copies == 1:
            first_response = np.zeros(count, np.int64)
            return expansion.objective.hessian(point, point.columns[self.places], first_response, expansion.damping)
        by_column = np.arange(count * self.copies).reshape(self.copies, count).T.ravel()
        return expansion.hessian()[np.ix_(by_column, by_column)]

    def _arranged(self, values: Array) -> Array:
        chosen = values.take(self.places, axis=1)
        return chosen if self.copies == 1 else chosen.T.reshape(1, -1).copy()

    def minimise(self, point: Point, strength: float, slack: Array, start: Array | None = None) -> Array:
        coef, score = self._arranged(point.coef), self._arranged(point.score)
        penalty, firsts = self.penalty, self.penalty.edges[:-1]
        slack = np.minimum.reduceat(np.repeat(slack[self.places], self.copies), firsts)
        thresholds, ridges = strength * penalty.norm_threshold[firsts], strength * penalty.ridge[firsts]
        # Overshooting would carry single coefficients past zero.
        relaxation, by_scales = (RELAXATION, GroupScales) if penalty.whole_groups else (1.0, SparseGroupScales)
        dead_zone = penalty.dead_zone(strength)
        for _ in range(MOST_TURNS):
            worst = kernels("solvers.kernels.blocks").sweep(
                self.hessian, penalty.edges, self.bounds, thresholds, ridges, dead_zone, slack, relaxation,
                self.sweeps, coef, score, np.empty_like(coef),
            )  # fmt: skip
            if worst <= 1:
                break
            self.sweeps = FEW_SWEEPS
            if by_scales(ColumnSystem(self.hessian), penalty, strength, slack).minimise(coef, score):
                break
        result = np.zeros(point.coef.shape)
        result[:, self.places] = coef if self.copies == 1 else coef.reshape(-1, self.copies).T
        return result
