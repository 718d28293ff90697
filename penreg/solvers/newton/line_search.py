"""A search along a step by the objective's slope, which stays accurate where its values no longer differ."""

import numpy as np

from penreg.penalties.function import PenaltyFunction
from penreg.problem.objective import Objective, Point

NEARLY_WHOLE = 1 - 1e-9  # short of any corner on which the step ends
SHRINKAGE = 4
SHORTEST = 1e-14
FLAT = 1e-3  # a slope this small beside those that bracket it is the minimum


def line_search(
    objective: Objective, penalty: PenaltyFunction, strength: float, start: Point, end: Point, rounds: int
) -> float:
    """The share of the way from `start` to `end` at which the objective stops falling."""
    step, slope_of_loss = end.coef - start.coef, objective.slope(start, end)

    def slope(share: float) -> float:
        total = slope_of_loss(share) + float(np.vdot(penalty.gradient(start.coef + share * step, strength), step))
        return total if np.isfinite(total) else np.inf

    low = high = NEARLY_WHOLE
    at_low = at_high = slope(high)
    if at_high <= 0 and np.isfinite(end.score).all():
        return 1.0
    while at_low > 0:
        if low < SHORTEST:
            return 0.0
        high, at_high = low, at_low
        low /= SHRINKAGE
        at_low = slope(low)
    for turn in range(rounds):
        bisect = turn % 3 == 2 or not at_low < at_high < np.inf  # the secant alone can creep from one side
        middle = low + (high - low) * (0.5 if bisect else at_low / (at_low - at_high))
        at_middle = slope(middle)
        if abs(at_middle) < FLAT * min(-at_low, at_high):
            return middle
        if at_middle > 0:
            high, at_high = middle, at_middle
        else:
            low, at_low = middle, at_middle
    return high if at_high < -at_low else low
