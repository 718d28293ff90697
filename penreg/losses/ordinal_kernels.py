"""The cut points that suit one linear predictor best.

A row of level k has the probability F(a) - F(b), for F logistic, a = cut[k] - eta and b = cut[k - 1] - eta. That is
F(a) (1 - F(b)) (1 - exp(b - a)), a product in which no tail underflows by cancellation.
"""

import math

from penreg.compiler import Index, OutMatrix, OutVector, Vector, helper, kernel

PURPOSE = "the ordinal model's sums"

ODDS, SCORE, DIAGONAL, BESIDE, STEP, WORK_ROWS = range(6)  # rows of `work`, with an entry for each level
UPPER, LOWER = range(2)  # rows of `tails`: 1 - F(a) and F(b)
LAST_STEP = 1e-11
MOST_STEPS = 200
MOST_SHRINKAGE = 0.8  # of the gap between two cut points, in one step
FURTHEST = 350.0  # so that a product of two exponentials stays finite
TINY = 1e-290


@helper
def _sums(
    odds: Vector, codes: Index, normalised_weights: Vector, cuts: Vector, work: OutMatrix, tails: OutMatrix
) -> None:
    """The score of the cut points, and their tridiagonal Hessian. Entry k + 1 of a row of `work` is cut k's."""
    count, inverse = len(cuts), work[ODDS]
    for k in range(count + 2):
        work[SCORE, k] = work[DIAGONAL, k] = work[BESIDE, k] = 0.0
    inverse[0], inverse[count + 1] = math.inf, 0.0
    for k in range(count):
        inverse[k + 1] = math.exp(-min(max(cuts[k], -FURTHEST), FURTHEST))
    for i in range(len(odds)):
        k = codes[i]
        above = odds[i] * inverse[k + 1]
        upper, lower = above / (1 + above), 1 / (1 + odds[i] * inverse[k])
        tails[UPPER, i], tails[LOWER, i] = upper, lower
        work[SCORE, k + 1] += normalised_weights[i] * upper
        work[SCORE, k] -= normalised_weights[i] * lower
        work[DIAGONAL, k + 1] += normalised_weights[i] * upper * (1 - upper)
        work[DIAGONAL, k] += normalised_weights[i] * lower * (1 - lower)


@helper
def _add_gaps(level_shares: Vector, cuts: Vector, work: OutMatrix) -> None:
    for k in range(1, len(cuts)):
        inverse = 1 / math.expm1(cuts[k] - cuts[k - 1])
        curvature = level_shares[k] * inverse * (1 + inverse)
        work[SCORE, k + 1] += level_shares[k] * inverse
        work[SCORE, k] -= level_shares[k] * inverse
        work[DIAGONAL, k + 1] += curvature
        work[DIAGONAL, k] += curvature
        work[BESIDE, k] = -curvature


@helper
def _newton_step(count: int, work: OutMatrix) -> float:
    """Thomas's algorithm. `work[ODDS]` gets the pivots. Returns the largest move."""
    pivot, step, largest = work[ODDS], work[STEP], 0.0
    for k in range(1, count + 1):
        ratio = work[BESIDE, k - 1] / pivot[k - 1] if k > 1 else 0.0
        pivot[k] = max(work[DIAGONAL, k] - ratio * work[BESIDE, k - 1], TINY)
        step[k] = work[SCORE, k] - (ratio * step[k - 1] if k > 1 else 0.0)
    for k in range(count, 0, -1):
        step[k] = (step[k] - (work[BESIDE, k] * step[k + 1] if k < count else 0.0)) / pivot[k]
        largest = max(largest, abs(step[k]))
    return largest


@kernel
def best_cuts(
    odds: Vector,
    codes: Index,
    normalised_weights: Vector,
    level_shares: Vector,
    cuts: OutVector,
    work: OutMatrix,
    tails: OutMatrix,
) -> bool:
    """Move `cuts` to their best for the `odds` exp(eta), and say if they got there. `work` and `tails` follow them."""
    for _ in range(MOST_STEPS):
        _sums(odds, codes, normalised_weights, cuts, work, tails)
        _add_gaps(level_shares, cuts, work)
        largest, step = _newton_step(len(cuts), work), work[STEP]
        if not LAST_STEP < largest < math.inf:
            return largest <= LAST_STEP
        length = math.log1p(largest) / largest  # which never overshoots a logistic loss (Bach, 2010)
        for k in range(1, len(cuts)):
            if step[k] > step[k + 1]:
                length = min(length, MOST_SHRINKAGE * (cuts[k] - cuts[k - 1]) / (step[k] - step[k + 1]))
        for k in range(len(cuts)):
            cuts[k] += length * step[k + 1]
    return False
