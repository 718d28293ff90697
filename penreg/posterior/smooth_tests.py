"""Wood's (2013) tests that a smooth is zero."""

from __future__ import annotations

import numpy as np

from penreg.arrays import Array
from penreg.problem.objective import root_of_gram

RAY = 0.4 * np.pi  # its angle. Upright, the integrand would oscillate for ever; lying down, it would meet the poles.
LOG_REACH, LOG_STEP = 32, 0.08  # of the trapezoid rule along it, which then has about ten digits
NEGLIGIBLE = 1e-10  # a statistic
NO_VARIANCE = 1e-14  # an eigenvalue of the curve's covariance, beside the largest


def smooth_test(
    coef: Array, covariance: Array, information: Array, rank: float, df: float
) -> tuple[float, float, float]:
    """A Wald test of fractional rank: that rank, the statistic and its p-value. With finite `df` the statistic is F.

    `information` turns coefficients into the weighted sum of squares of the curve.
    """
    to_curve = root_of_gram(information)
    variances, axes = np.linalg.eigh(to_curve @ covariance @ to_curve.T)
    usable = np.flatnonzero(variances > NO_VARIANCE * variances[-1])[::-1]
    if not len(usable):
        return np.nan, np.nan, np.nan
    scores = (to_curve @ coef) @ axes[:, usable] / np.sqrt(variances[usable])
    rank = float(np.clip(rank, 1, len(scores)))
    whole, fraction = int(rank), rank % 1
    statistic, cross, weights = float(scores[:whole] @ scores[:whole]), 0.0, np.ones(whole)
    if fraction:
        statistic += fraction * scores[whole] ** 2
        cross = np.sqrt(2 * fraction * (1 - fraction)) * scores[whole - 1] * scores[whole]
        weights = np.append(weights[1:], (1 + fraction + np.sqrt(1 - fraction**2) * np.array([1, -1])) / 2)
    # An eigenvector has no sign of its own, so the cross term is taken both ways.
    p_value = np.mean([tail(statistic + side * cross, weights, df) for side in (1, -1)])
    return rank, statistic if np.isinf(df) else statistic / rank, float(p_value)


def variance_test(coef: Array, weighting: Array, sampling: Array, df: float) -> tuple[float, float, float]:
    """The same for a smooth with no unpenalised part, whose null lies on a boundary (Wood, 2013b).

    The inverse of `weighting` gives the statistic, and the coefficients' `sampling` covariance its distribution.
    """
    to_white = np.linalg.inv(np.linalg.cholesky(weighting))
    weights = np.linalg.eigvalsh(to_white @ sampling @ to_white.T)
    statistic, weights = float(((to_white @ coef) ** 2).sum()), weights[weights > NO_VARIANCE * abs(weights[-1])]
    if not len(weights):
        return len(coef), 0.0, 1.0
    return len(coef), statistic if np.isinf(df) else statistic / len(coef), tail(statistic, weights, df)


def tail(statistic: float, weights: Array, df: float) -> float:
    """The chance that a weighted sum of squared normals passes `statistic`, times a mean square on `df`.

    It inverts the Laplace transform along a ray from the saddle point, so a tiny chance keeps its digits.
    """
    from scipy.optimize import minimize_scalar

    statistic, weights = statistic / weights.max(), weights / weights.max()
    if statistic < NEGLIGIBLE:
        return 1.0

    def log_integrand(s: Array) -> Array:
        threshold = s * statistic if np.isinf(df) else df / 2 * np.log1p(2 * s * statistic / df)
        return -np.log1p(-2 * s[:, None] * weights).sum(axis=1) / 2 - threshold - np.log(s)

    saddle = minimize_scalar(lambda s: log_integrand(np.array([s]))[0], bounds=(0, 0.5)).x
    along = np.exp(np.arange(-LOG_REACH, LOG_REACH, LOG_STEP) + 1j * RAY)
    return min(float((np.exp(log_integrand(saddle + along)) * along).imag.sum()) * LOG_STEP / np.pi, 1.0)
