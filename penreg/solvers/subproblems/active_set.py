"""The elastic net on an explicit Hessian, solved exactly by active-set steps."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from penreg.arrays import Array
from penreg.problem.objective import Point
from penreg.solvers.subproblems.base import Expansion, Subproblem
from penreg.solvers.subproblems.cholesky import Cholesky

COLUMNS_PER_PASS = 8  # forming a Hessian costs about one evaluation of the score for each so many columns
MOST_DRIFT = 5  # a larger ratio of true to expected curvature says nothing of the Hessian as a whole


class ActiveSet(Subproblem):
    steps_from_anywhere = is_exact = True

    def __init__(self, expansion: Expansion, hessian: Array | None = None) -> None:
        super().__init__(expansion)
        self.flat = np.flatnonzero(self.chosen)
        self.places = self.flat % self.chosen.shape[1]
        self.penalty = expansion.penalty.take(self.places)
        self.hessian = expansion.hessian() if hessian is None else hessian
        self.curvature[self.chosen] = self.hessian.diagonal()
        if expansion.objective.loss.symmetric:
            self._hold_free_columns()
        self.cost = 2 + len(self.flat) / COLUMNS_PER_PASS
        self.stiffness = 1.0  # a factor on the Hessian, which follows the true one as it ages

    @cached_property
    def cholesky(self) -> Cholesky:
        return Cholesky(len(self.flat))

    def _hold_free_columns(self) -> None:
        """An unpenalised column can move in every class at no cost. Curvature that way holds it still."""
        penalty = self.penalty
        free = (penalty.factor == 0) & np.isinf(penalty.lower) & np.isinf(penalty.upper)
        for place in np.unique(self.places[free]):
            own = np.flatnonzero(self.places == place)
            self.hessian[np.ix_(own, own)] += self.hessian[own, own].mean()

    def minimise(self, point: Point, strength: float, slack: Array, start: Array | None = None) -> Array:
        ease = 1 / self.stiffness  # dividing all else by it leaves the factor as it is
        anchor, score = point.coef.take(self.flat), ease * point.score.take(self.flat)
        coef = (point.coef if start is None else start).take(self.flat)
        strengths, slacks = np.array([ease * strength]), ease * slack.take(self.places)[None]
        found = self.cholesky.minimise(self.hessian, anchor, score, self.penalty.table, strengths, slacks, coef)
        self._expected_curvature = 2 * float((coef - anchor) @ score) - found.falls[0]
        result = np.zeros(point.coef.shape)
        result.put(self.flat, coef)
        return result

    def calibrate(self, start: Point, end: Point) -> None:
        curvature = float(np.vdot(end.coef - start.coef, start.score - end.score))
        if 0 < self._expected_curvature / MOST_DRIFT < curvature < self._expected_curvature * MOST_DRIFT:
            self.stiffness = curvature / self._expected_curvature
