"""A penalty on whole groups, with more columns than rows: by their scales, with no Hessian of the columns."""

from __future__ import annotations

import numpy as np

from penreg.arrays import Array
from penreg.penalties.group import GroupFunction
from penreg.problem.objective import Point
from penreg.solvers.subproblems.base import Expansion, Subproblem
from penreg.solvers.subproblems.group_scales import GroupScales
from penreg.solvers.subproblems.ridge_systems import RowSystem


class WideGroups(Subproblem):
    def __init__(self, expansion: Expansion) -> None:
        super().__init__(expansion)
        objective, point = expansion.objective, expansion.point
        assert isinstance(expansion.penalty, GroupFunction) and objective.z is not None
        self.places = np.flatnonzero(self.chosen[0])
        self.penalty = expansion.penalty.take(self.places)
        weights = objective.loss.curvature(point.eta, expansion.damping).diagonal[0]
        self.system = RowSystem(objective.z.block(point.columns[self.places], np.sqrt(weights)))
        self.curvature[:, self.places] = self.system.diagonal

    def minimise(self, point: Point, strength: float, slack: Array, start: Array | None = None) -> Array:
        coef, score = point.coef.take(self.places, axis=1), point.score.take(self.places, axis=1)
        slack = np.minimum.reduceat(slack[self.places], self.penalty.edges[:-1])
        GroupScales(self.system, self.penalty, strength, slack).minimise(coef, score)
        result = point.coef.copy()
        result[:, self.places] = coef
        return result
