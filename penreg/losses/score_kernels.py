"""`Loss.score` for compiled loops. Each takes eta, a `CompiledScore`'s two tables, and room for its answer."""

import math

import numpy as np

from penreg.compiler import IndexMatrix, Matrix, OutMatrix, OutVector, Vector, allocating_kernel, helper, kernel

PURPOSE = "the families' scores"

LARGEST_EXPONENT, LARGEST_LOG_MEAN = 700.0, 300.0  # as in the losses
ONE_SCALE = 500.0  # within this range of eta, no risk underflows beside the largest
LOG_2 = math.log(2)
EXPONENT_BIAS = 2.0**52 + 1023  # adding it to a whole number leaves that number's exponent field in the low bits
TAYLOR = tuple(1 / math.factorial(power) for power in range(13, -1, -1))  # exact to rounding within log(2) / 2

# The rows of Cox's two tables, as `RunningSums.compiled_score` fills them.
WEIGHT, STATUS, STEP_WEIGHT, FRACTION, SAME_STRATUM, SAME_TIE = range(6)
UNCENSORED, LINGERING = 6, 7  # which only Fine and Gray's model has
ROW, TIE_FIRST, TIE_LAST = range(3)


@helper
def _exp(x: float, largest: float) -> float:
    """2^k exp(x - k log 2), with x held below `largest`. Unlike libm's, it runs on several numbers at once."""
    if x > largest:
        x = largest
    if x < -LARGEST_EXPONENT:
        x = -LARGEST_EXPONENT
    k = np.floor(x * (1 / LOG_2) + 0.5)
    rest, series = x - k * LOG_2, 0.0
    for term in TAYLOR:
        series = series * rest + term
    return series * np.int64(np.float64(k + EXPONENT_BIAS).view(np.int64) << 52).view(np.float64)


@kernel
def exponentials(x: Vector, largest: float, out: OutVector) -> None:
    for i in range(len(x)):
        out[i] = _exp(x[i], largest)


@kernel
def binomial(eta: Matrix, y: Matrix, _: IndexMatrix, out: OutMatrix) -> None:
    for i in range(eta.shape[1]):
        odds = _exp(eta[0, i], LARGEST_EXPONENT)
        out[0, i] = y[0, i] - odds / (1 + odds)


@kernel
def poisson(eta: Matrix, y: Matrix, _: IndexMatrix, out: OutMatrix) -> None:
    for i in range(eta.shape[1]):
        out[0, i] = y[0, i] - _exp(eta[0, i], LARGEST_LOG_MEAN)


@allocating_kernel
def multinomial(eta: Matrix, y: Matrix, _: IndexMatrix, out: OutMatrix) -> None:
    classes, n = eta.shape
    top, total = np.empty(n), np.empty(n)
    for i in range(n):
        top[i], total[i] = eta[0, i], 0.0
    for k in range(1, classes):
        for i in range(n):
            top[i] = max(top[i], eta[k, i])
    for k in range(classes):
        for i in range(n):
            out[k, i] = _exp(eta[k, i] - top[i], 0.0)
            total[i] += out[k, i]
    for k in range(classes):
        for i in range(n):
            out[k, i] = y[k, i] - out[k, i] / total[i]


@helper
def _risk_sets(eta: Matrix, facts: Matrix, places: IndexMatrix, sums: OutMatrix) -> float:
    """`sums` gets each row's risk, and its step's whole risk. Returns the eta of risk 1, or NaN if none suits."""
    risk, at_step, joined, tied = sums[0], sums[1], sums[2], sums[3]
    lowest = peak = eta[0, 0]
    for at in range(len(risk)):
        risk[at] = eta[0, places[ROW, at]]
        lowest, peak = min(lowest, risk[at]), max(peak, risk[at])
    if not peak - lowest < ONE_SCALE:
        peak = math.nan
    for at in range(len(risk)):
        risk[at] = _exp(risk[at] - peak, 0.0)
    in_stratum = in_tie = 0.0
    for at in range(len(risk)):
        own = facts[WEIGHT, at] * risk[at]
        joined[at] = in_stratum = facts[SAME_STRATUM, at] * in_stratum + own
        tied[at] = in_tie = facts[SAME_TIE, at] * in_tie + facts[STATUS, at] * own
    for at in range(len(risk)):
        at_step[at] = joined[places[TIE_LAST, at]] - facts[FRACTION, at] * tied[places[TIE_LAST, at]]
    if len(facts) > LINGERING:
        earlier = 0.0
        for at in range(len(risk) - 1, -1, -1):
            joined[at] = earlier
            earlier += facts[WEIGHT, at] * facts[LINGERING, at] * risk[at]
        for at in range(len(risk)):
            at_step[at] += facts[UNCENSORED, at] * joined[places[TIE_LAST, at]]
    return peak


@allocating_kernel
def cox(eta: Matrix, facts: Matrix, places: IndexMatrix, out: OutMatrix) -> None:
    """NaN where eta ranges too widely for one scale. A censored row is a step of no weight, so nothing branches."""
    sums = np.empty((4, eta.shape[1]))
    _risk_sets(eta, facts, places, sums)
    risk, at_step, hazard, discount = sums[0], sums[1], sums[2], sums[3]
    in_stratum = in_tie = 0.0
    for at in range(len(risk) - 1, -1, -1):
        jump = facts[STEP_WEIGHT, at] / at_step[at]
        hazard[at], discount[at] = in_stratum + jump, in_tie + facts[FRACTION, at] * jump
        in_stratum, in_tie = facts[SAME_STRATUM, at] * hazard[at], facts[SAME_TIE, at] * discount[at]
    for at in range(len(risk)):
        first, status = places[TIE_FIRST, at], facts[STATUS, at]
        out[0, places[ROW, at]] = status - risk[at] * (hazard[first] - status * discount[first])
    if len(facts) > LINGERING:
        later = 0.0
        for at in range(len(risk)):
            hazard[at] = later
            later += facts[UNCENSORED, at] * facts[STEP_WEIGHT, at] / at_step[at]
        for at in range(len(risk)):
            out[0, places[ROW, at]] -= risk[at] * facts[LINGERING, at] * hazard[places[TIE_FIRST, at]]


@allocating_kernel
def cox_log_likelihood(eta: Matrix, facts: Matrix, places: IndexMatrix) -> float:
    """NaN where `cox` is."""
    sums = np.empty((4, eta.shape[1]))
    peak, value = _risk_sets(eta, facts, places, sums), 0.0
    for at in range(eta.shape[1]):
        if facts[STATUS, at]:
            value += facts[WEIGHT, at] * (eta[0, places[ROW, at]] - peak) - facts[STEP_WEIGHT, at] * math.log(
                sums[1, at]
            )
    return value
