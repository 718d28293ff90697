"""Observed against predicted values: in bins with intervals, and as a smooth curve."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from penreg.arrays import Array
from penreg.losses.kaplan_meier import KaplanMeier

MOST_BINS, FEWEST_PER_BIN = 10, 30
CURVE_POINTS = 60
SPAN = 0.6  # of the rows, in each local line; near lowess's two thirds
ENDS = 0.01  # the share of rows at each end that the curve leaves out
Z = 1.959963984540054  # for 95% intervals


class CalibrationCurve(NamedTuple):
    predicted: Array  # of every row
    bins: Array  # rows of mean prediction, observed value, and its interval's two ends
    smooth: Array  # rows of prediction and observed value


def _bins(predicted: Array) -> list[Array]:
    """Of about equal size. Tied predictions stay together."""
    count = int(np.clip(len(predicted) // FEWEST_PER_BIN, 3, MOST_BINS))
    codes = np.searchsorted(np.quantile(predicted, np.linspace(0, 1, count + 1)[1:-1]), predicted)
    return [np.flatnonzero(codes == code) for code in np.unique(codes)]


def _local_lines(predicted: Array, observed: Array, weights: Array) -> Array:
    """Weighted local linear regression with tricube weights."""
    grid = np.unique(np.quantile(predicted, np.linspace(ENDS, 1 - ENDS, CURVE_POINTS)))
    values = []
    for point in grid:
        distance = np.abs(predicted - point)
        reach = np.quantile(distance, SPAN) * (1 + 1e-6) or 1.0
        root = np.sqrt(weights * np.maximum(1 - (distance / reach) ** 3, 0) ** 3)
        design = np.column_stack([root, root * (predicted - point) / reach])
        values.append(np.linalg.lstsq(design, root * observed, rcond=1e-6)[0][0])
    return np.array([grid, values])


def of_means(
    predicted: Array, observed: Array, weights: Array, is_share: bool, trials: Array | None = None
) -> CalibrationCurve:
    """A share gets Wilson's interval, which holds also where a bin has no events."""
    bins = []
    for rows in _bins(predicted):
        share = weights[rows] / weights[rows].sum()
        mean, count = share @ observed[rows], 1 / (share @ share) if trials is None else trials[rows].sum()
        if is_share:
            middle = (mean + Z**2 / (2 * count)) / (1 + Z**2 / count)
            half = Z * np.sqrt(mean * (1 - mean) / count + Z**2 / (4 * count**2)) / (1 + Z**2 / count)
        else:
            middle, half = mean, Z * np.sqrt(share @ (observed[rows] - mean) ** 2 / max(count - 1, 1))
        bins.append([share @ predicted[rows], mean, middle - half, middle + half])
    smooth = _local_lines(predicted, observed, weights)
    return CalibrationCurve(predicted, np.array(bins).T, np.clip(smooth, 0, 1) if is_share else smooth)


def of_quantiles(predicted: Array, observed: Array, weights: Array, tau: float) -> CalibrationCurve:
    """Each bin's own quantile, with the interval that order statistics give."""
    bins = []
    for rows in _bins(predicted):
        shares = np.clip(tau + Z * np.sqrt(tau * (1 - tau) / len(rows)) * np.array([0, -1, 1]), 0, 1)
        found = np.quantile(observed[rows], shares, weights=weights[rows], method="inverted_cdf")
        bins.append([np.median(predicted[rows]), *found])
    return CalibrationCurve(predicted, np.array(bins).T, np.array(bins).T[:2])


def of_risks(
    risk: Array, y: Array, weights: Array, time: float, has_come: Array, known_weights: Array
) -> CalibrationCurve:
    """Bins by Kaplan-Meier, with log-log intervals. The curve weights the known outcomes for censoring."""
    bins = []
    for rows in _bins(risk):
        curve = KaplanMeier.of(y[0, rows], y[1, rows], weights[rows] / weights[rows].mean())
        survival = float(curve.at(time))
        if 0 < survival < 1:
            ends = survival ** np.exp(np.array([-1, 1]) * Z * np.sqrt(curve.log_variance(time)) / -np.log(survival))
        else:  # the exact binomial bound for all or none
            ends = np.abs(np.array([1, 0.025 ** (1 / len(rows))]) - (1 - survival))
        bins.append([np.average(risk[rows], weights=weights[rows]), 1 - survival, *np.sort(1 - ends)])
    return CalibrationCurve(risk, np.array(bins).T, np.clip(_local_lines(risk, has_come, known_weights), 0, 1))
