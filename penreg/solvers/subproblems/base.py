"""What proximal Newton asks of its inner solver."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from penreg.arrays import Array
from penreg.penalties.function import PenaltyFunction
from penreg.problem.objective import Objective, Point
from penreg.solvers.optimality import MARGIN

LAST_STEP = 0.7  # of tol: all that a step needs when the expansion is the loss itself
EARLY_STEP = 0.3  # of tol: the rest is left for the expansion's own error
STEP_GAIN = 0.01  # no step cuts the violation by much more than this, so further accuracy is wasted


Kind = TypeVar("Kind", bound=PenaltyFunction, covariant=True)
Known = TypeVar("Known", bound=PenaltyFunction)


@dataclass(frozen=True)
class Expansion(Generic[Kind]):
    """Where to expand the loss, and in which of the point's coefficients."""

    objective: Objective
    penalty: Kind
    point: Point
    chosen: Array  # a mask
    damping: float = 0.0
    struggling: bool = False  # Newton has needed many steps at some strength

    def under(self, penalty: Known) -> Expansion[Known]:
        """The same, for a subproblem that serves one kind of penalty."""
        return Expansion(self.objective, penalty, self.point, self.chosen, self.damping, self.struggling)

    def hessian(self) -> Array:
        """The Hessian in the chosen coefficients, response by response."""
        response, places = np.nonzero(self.chosen)
        return self.objective.hessian(self.point, self.point.columns[places], response, self.damping)


class Subproblem:
    """The penalised quadratic model of a Newton step. It is made at one point, and can be reused at later ones."""

    steps_from_anywhere = False  # `minimise` needs only a point's coefficients and scores
    is_exact = False  # more accuracy, or a further start, costs it next to nothing
    keeps_a_factor = True  # otherwise each step might as well have a new Hessian
    step_gain = STEP_GAIN
    cost = 0.0  # of making it, in evaluations of the score

    def __init__(self, expansion: Expansion) -> None:
        self.chosen = expansion.chosen
        self.is_the_loss = expansion.objective.loss.quadratic  # so it never goes stale, and needs no line search
        self.curvature = np.zeros(self.chosen.shape)  # the Hessian's diagonal

    def accuracy_needed(self, tol: float, kkt: float) -> float:
        """The violation to aim for, in a step from a point whose own is `kkt`."""
        if self.is_exact:
            return MARGIN * tol
        if self.is_the_loss:
            return LAST_STEP * tol
        return max(EARLY_STEP * tol, self.step_gain * kkt)

    def minimise(self, point: Point, strength: float, slack: Array, start: Array | None = None) -> Array:
        """Coefficients whose violations are within `slack`. The search may begin at `start`."""
        raise NotImplementedError

    def calibrate(self, start: Point, end: Point) -> None:
        """Learn from the true scores at the two ends of a step."""
