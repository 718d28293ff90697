"""The studentised range, for Tukey's comparisons. SciPy's takes a fifth of a second for each quantile."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from penreg.arrays import TINY, Array

LOG_RANGES = np.linspace(-12, np.log(52), 1500)  # past the last, the tail underflows
NORMAL_STEP, SCALE_POINTS = 0.05, 400  # of the trapezoid rules over the largest mean, and over the log standard error
OUTER_TAIL = 1e-30  # of the standard error's distribution, which that rule leaves out
AS_NORMAL = 1e9  # degrees of freedom
HALVINGS = 45


@functools.cache
def _log_tail_of_range(count: int) -> Callable[[Array], Array]:
    """The log of the chance that the range of some standard normals passes a width, from the log of that width."""
    from scipy.interpolate import CubicSpline
    from scipy.special import ndtr

    top, widths = np.arange(-8, 32, NORMAL_STEP), np.exp(LOG_RANGES)[:, None]
    density = count * np.exp(-(top**2) / 2) / np.sqrt(2 * np.pi) * ndtr(top) ** (count - 1)
    outside = -np.expm1((count - 1) * np.log1p(-np.minimum(ndtr(top - widths) / ndtr(top), 1 - 1e-16)))
    spline = CubicSpline(LOG_RANGES, np.log(outside @ density * NORMAL_STEP + TINY))
    return lambda logs: np.minimum(spline(np.clip(logs, *LOG_RANGES[[0, -1]])), 0)


def _tail(count: int, df: Array) -> Callable[[Array], Array]:
    from scipy.special import gammainccinv, gammaincinv

    half = np.minimum(np.nan_to_num(df, nan=1), AS_NORMAL) / 2
    ends = [np.log(np.maximum(each(half, OUTER_TAIL) / half, 1e-20)) for each in (gammaincinv, gammainccinv)]
    logs = np.linspace(ends[0], ends[1], SCALE_POINTS)  # of the squared standard error
    weights = np.exp(half * (logs - np.expm1(logs)))
    weights /= weights.sum(axis=0)
    return lambda t: (weights * np.exp(_log_tail_of_range(count)(np.log(np.sqrt(2) * t + TINY) + logs / 2))).sum(axis=0)


def tukey_p_values(statistics: Array, count: int, df: Array) -> Array:
    """For the t statistics of differences among `count` means."""
    return np.where(np.isnan(statistics), np.nan, _tail(count, df)(np.abs(np.nan_to_num(statistics))))


def tukey_critical_values(level: float, count: int, df: Array) -> Array:
    distinct, places = np.unique(df, return_inverse=True)
    tail, logs, step = _tail(count, distinct), np.full(len(distinct), 2.0), 8.0
    for _ in range(HALVINGS):
        logs, step = logs + np.where(tail(np.exp(logs)) > 1 - level, step, -step), step / 2
    return np.exp(logs)[places]
