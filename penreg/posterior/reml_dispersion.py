"""The part of REML's criterion that the penalised deviance D enters, at its least over the dispersion.

That part is  D / dispersion - 2 (the saturated model's log-likelihood) - (unpenalised coefficients) log(dispersion).
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from penreg.arrays import Array
from penreg.losses.protocols import WorkingWeights
from penreg.losses.tweedie import saturated_log_likelihood

# The saturated log-likelihood is tabulated in log(shape). Beyond the table it is straight, to five digits.
LOG_SHAPES = np.append(np.arange(-30, -8, 0.25), np.arange(-8, 11, 0.05))
# Near a power of 1 it ripples, as the density gathers around whole numbers, so the table is finer.
RIPPLING, FINE_LOG_SHAPES = 1.15, np.arange(-30, 11, 0.01)
NEAR, BRACKET = 0.5, 40.0  # how far the log dispersion is from the mean deviance's: usually, and at the most


class Profiled(NamedTuple):
    dispersion: float
    criterion: float
    curvature: float  # of the criterion, in the log dispersion


class Dispersion:
    """As in mgcv, the likelihood is exact. The normal form serves the inverse Gaussian and quasi families too."""

    def __init__(self, loss: WorkingWeights, unpenalised: int) -> None:
        self.is_known, self.unpenalised = loss.known_dispersion, unpenalised
        self.spare_rows = len(loss.weights) - unpenalised
        self.saturated: Any = None
        power = loss.variance_power
        if power is not None and 1 < power <= 2 and np.count_nonzero(positive := loss.y[0] > 0) > unpenalised:
            from scipy.interpolate import CubicSpline

            # A row's shape is its weight times y^(2 - power), over the dispersion. A zero's likelihood is always 1.
            logs = np.log(loss.weights[positive]) + (2 - power) * np.log(loss.y[0, positive])
            # Each bin stands at its own mean, so the criterion moves smoothly with the power.
            _, bins, self.counts = np.unique(
                logs.round(4 if len(logs) < len(FINE_LOG_SHAPES) else 2), return_inverse=True, return_counts=True
            )
            self.logs = np.bincount(bins, logs) / self.counts
            table = FINE_LOG_SHAPES if power < RIPPLING else LOG_SHAPES
            self.saturated = CubicSpline(table, saturated_log_likelihood(np.exp(table), power))

    def at(self, deviance: float) -> Profiled:
        if self.is_known:
            return Profiled(1.0, deviance, np.inf)
        if self.saturated is None:
            return Profiled(deviance / self.spare_rows, self.spare_rows * np.log(deviance), self.spare_rows)
        from scipy.optimize import brentq

        def slope(log: float) -> float:
            return float(2 * self.counts @ self.saturated(inside(log), 1) - deviance / np.exp(log) - self.unpenalised)

        def inside(log: float) -> Array:
            return np.clip(self.logs - log, self.saturated.x[0], self.saturated.x[-1])

        guess = np.log(deviance / self.spare_rows)
        reach = NEAR if slope(guess - NEAR) < 0 < slope(guess + NEAR) else BRACKET
        log = brentq(slope, guess - reach, guess + reach)
        value, rise, bend = (self.saturated(inside(log), order) for order in range(3))
        value, scaled = value + rise * (self.logs - log - inside(log)), deviance / np.exp(log)
        criterion = scaled - 2 * self.counts @ value - self.unpenalised * log
        return Profiled(float(np.exp(log)), float(criterion), float(scaled - 2 * self.counts @ bend))
