"""Observed against predicted values: in bins with intervals, and as a smooth curve."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.losses.base import Loss
from penreg.losses.classes import Classifier
from penreg.losses.cox import Cox
from penreg.losses.influence import error_and_df
from penreg.losses.quantile import Quantile
from penreg.resampling.splits import dense_codes
from penreg.validation.censoring import Horizons
from penreg.validation.methods import HeldOut

MOST_BINS, FEWEST_PER_BIN = 10, 30
CURVE_POINTS = 60
SPAN = 0.6  # of the rows, in each local line; near lowess's two thirds
FEWEST_IN_SPAN = 250  # rows. With fewer, a calibration curve follows noise, so its span widens.
WIDEST = 1.2  # a span that reaches past the data, and still lets the curve bend once
FEW_ROWS = 100  # of a numeric response, which are drawn themselves
ENDS = 0.01  # the share of rows at each end that the curve leaves out
ROUNDING = 1e-12  # of a sum of shares
Z = 1.959963984540054  # for 95% intervals


class CalibrationCurve(NamedTuple):
    predicted: Array  # of every row
    bins: Array  # rows of mean prediction, observed value, and its interval's two ends
    smooth: Array  # rows of prediction and observed value
    observed: Array | None = None  # of every row, where they are drawn in place of the bins


def _bins(predicted: Array) -> list[Array]:
    """Groups of rows, of about equal size. Tied predictions stay together."""
    count = int(np.clip(len(predicted) // FEWEST_PER_BIN, 3, MOST_BINS))
    codes = np.searchsorted(np.quantile(predicted, np.linspace(0, 1, count + 1)[1:-1]), predicted)
    return [np.flatnonzero(codes == code) for code in np.unique(codes)]


def _effective_count(weights: Array) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def _design_effect(values: Array, weights: Array, clusters: Array | None, rows: Array) -> float:
    """By how much clusters raise the variance of a bin's mean."""
    parts = weights[rows] * (values[rows] - np.average(values[rows], weights=weights[rows]))
    if clusters is None or not parts.any():
        return 1.0
    return float(np.fmax(error_and_df(parts, dense_codes(clusters[rows]))[0] ** 2 / (parts @ parts), 1))


def _calibration_smooth(predicted: Array, observed: Array, weights: Array, is_share: bool) -> Array:
    rows = float(len(predicted))
    if is_share:  # a rare outcome tells less, in proportion to its variance
        share = np.average(observed, weights=weights) if weights.any() else 0.0
        rows *= 4 * share * (1 - share)
    smooth = local_lines(predicted, observed, weights, float(np.clip(FEWEST_IN_SPAN / max(rows, 1), SPAN, WIDEST)))
    return np.array([smooth[0], np.clip(smooth[1], 0, 1)]) if is_share else smooth


def local_lines(predicted: Array, observed: Array, weights: Array, span: float = SPAN) -> Array:
    """Weighted local linear regression with tricube weights."""
    grid = np.unique(np.quantile(predicted, np.linspace(ENDS, 1 - ENDS, CURVE_POINTS), method="nearest"))
    values = []
    for point in grid:
        distance = np.abs(predicted - point)
        reach = np.quantile(distance, min(span, 1)) * max(span, 1 + 1e-6) or 1.0
        root = np.sqrt(weights * np.maximum(1 - (distance / reach) ** 3, 0) ** 3)
        design = np.column_stack([root, root * (predicted - point) / reach])
        values.append(np.linalg.lstsq(design, root * observed, rcond=1e-6)[0][0])
    return np.array([grid, values])


def of_means(
    predicted: Array,
    observed: Array,
    weights: Array,
    clusters: Array | None,
    is_share: bool,
    trials: Array | None = None,
) -> CalibrationCurve:
    """A share gets Wilson's interval, which holds also where a bin has no events."""
    bins = []
    for rows in _bins(predicted):
        share = weights[rows] / weights[rows].sum()
        mean, count = share @ observed[rows], _effective_count(share) if trials is None else trials[rows].sum()
        count /= _design_effect(observed, weights, clusters, rows)
        if is_share:
            middle = (mean + Z**2 / (2 * count)) / (1 + Z**2 / count)
            half = Z * np.sqrt(mean * (1 - mean) / count + Z**2 / (4 * count**2)) / (1 + Z**2 / count)
        else:
            middle, half = mean, Z * np.sqrt(share @ (observed[rows] - mean) ** 2 / max(count - 1, 1))
        bins.append([share @ predicted[rows], mean, middle - half, middle + half])
    smooth, has_few = _calibration_smooth(predicted, observed, weights, is_share), len(predicted) < FEW_ROWS
    return CalibrationCurve(predicted, np.array(bins).T, smooth, observed if has_few and not is_share else None)


def of_quantiles(
    predicted: Array, observed: Array, weights: Array, clusters: Array | None, tau: float
) -> CalibrationCurve:
    """Each bin's own quantile, with the interval that order statistics give."""
    bins = []
    for rows in _bins(predicted):
        count = _effective_count(weights[rows]) / _design_effect(observed < predicted, weights, clusters, rows)
        shares = np.clip(tau + Z * np.sqrt(tau * (1 - tau) / count) * np.array([0, -1, 1]), 0, 1)
        found = np.quantile(observed[rows], shares, weights=weights[rows], method="inverted_cdf")
        bins.append([np.median(predicted[rows]), *found])
    return CalibrationCurve(predicted, np.array(bins).T, np.array(bins).T[:2])


def of_risks(risk: Array, loss: Loss, horizons: Horizons, at: int, clusters: Array | None) -> CalibrationCurve:
    """Bins by Aalen and Johansen's estimate, with log-log intervals. The curve weights the outcomes for censoring."""
    bins = []
    for rows in _bins(risk):
        observed, parts = horizons.incidence(loss.rows(rows), at)
        free, error = 1 - observed, error_and_df(parts, None)[0]
        if clusters is not None:
            error = np.fmax(error, error_and_df(parts, dense_codes(clusters[rows]))[0])
        if ROUNDING < free < 1:
            ends = free ** np.exp(np.array([-1, 1]) * Z * error / (free * -np.log(free)))
        else:  # the exact binomial bound for all or none
            ends = np.abs(np.array([1, 0.025 ** (1 / len(rows))]) - observed)
        bins.append([np.average(risk[rows], weights=loss.weights[rows]), observed, *np.sort(1 - ends)])
    has_come, weights = (each[at] for each in horizons.outcomes(loss))
    return CalibrationCurve(risk, np.array(bins).T, _calibration_smooth(risk, has_come, weights, True))


class Calibration(NamedTuple):
    curves: dict[str, CalibrationCurve]
    quantity: str  # for the axes
    is_share: bool


@functools.singledispatch
def calibration_curves(loss: Loss, found: HeldOut, horizons: Horizons | None, response: str) -> Calibration:
    """The curves that suit a kind of loss. By default, they are of means."""
    series = zip(loss.mean_labels or ("",), loss.mean(found.eta), loss.y)
    return Calibration(
        {str(label): of_means(own, seen, loss.weights, found.clusters, False) for label, own, seen in series},
        response,
        False,
    )


@calibration_curves.register
def _of_classes(loss: Classifier, found: HeldOut, horizons: Horizons | None, response: str) -> Calibration:
    predicted, counts = loss.mean(found.eta), loss.counts().sum(axis=0)
    trials = counts if (counts != 1).any() else None
    series = zip(loss.mean_labels or ("",), predicted, loss.membership()[-len(predicted) :])
    curves = {
        str(label): of_means(own, seen, loss.weights, found.clusters, True, trials) for label, own, seen in series
    }
    return Calibration(curves, "probability", True)


@calibration_curves.register
def _of_a_quantile(loss: Quantile, found: HeldOut, horizons: Horizons | None, response: str) -> Calibration:
    curve = of_quantiles(found.eta[0], loss.y[0], loss.weights, found.clusters, loss.tau)
    return Calibration({"": curve}, f"{loss.tau:g} quantile of {response}", False)


@calibration_curves.register
def _of_survival(loss: Cox, found: HeldOut, horizons: Horizons | None, response: str) -> Calibration:
    if horizons is None or found.risks is None:
        raise PenregError("A survival model is calibrated at fixed times. Pass them, as in validate(times=[365]).")
    curves = {}
    for at, (time, risk) in enumerate(zip(horizons.times, found.risks)):
        if not len(known := np.flatnonzero(~np.isnan(risk))):
            raise PenregError("No row is in a stratum that the model knows, so there is nothing to plot.")
        clusters = None if found.clusters is None else found.clusters[known]
        curves[f"By time {time:g}"] = of_risks(risk[known], loss.rows(known), horizons, at, clusters)
    return Calibration(curves, f"risk {next(iter(curves)).lower()}" if len(curves) == 1 else "risk", True)
