"""A start for the next strength of a path, with no pass over the rows."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from penreg.problem.objective import Point

HISTORY = 3  # solutions from which the next is extrapolated
FURTHEST_GUESS = 3  # times the last step along the path, on the log scale


def extrapolated(history: Sequence[tuple[float, Point]], strength: float, linear: bool = False) -> Point | None:
    """The last solution, carried on along a line in the strength, or without residuals along a parabola in its log."""
    recent = history[-2:] if linear else history[-HISTORY:]
    if len(recent) < 2 or strength == 0:
        return None
    if strength / recent[-1][0] < (recent[-1][0] / recent[-2][0]) ** FURTHEST_GUESS:
        return None
    position = float if linear else math.log
    target, known = position(strength), [position(earlier) for earlier, _ in recent]
    lagrange = [math.prod((target - other) / (own - other) for other in known if other != own) for own in known]
    both = np.array([(point.coef, point.score) for _, point in recent])
    coef, score = (lagrange @ both.reshape(len(known), -1)).reshape(both.shape[1:])
    ahead = Point(recent[-1][1].columns, coef, score)
    if linear and recent[-1][1].residual is not None:
        ahead.residual = sum(weight * point.residual for weight, (_, point) in zip(lagrange, recent))
    return ahead
