"""The Kaplan-Meier curve."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from penreg.arrays import TINY, Array


class KaplanMeier(NamedTuple):
    times: Array
    survival: Array  # with a 1 before the first time
    hazard: Array

    @classmethod
    def of(
        cls, time: Array, status: Array, weights: Array | None = None, start: Array | None = None,
        leaving_first: Array | None = None,
    ) -> KaplanMeier:  # fmt: skip
        """Rows marked `leaving_first` are no longer at risk at their own time."""
        weights = np.ones(len(time)) if weights is None else weights
        times, at = np.unique(time, return_inverse=True)
        events, at_risk = np.bincount(at, weights * status), np.cumsum(np.bincount(at, weights)[::-1])[::-1]
        if start is not None:
            entered = np.bincount(np.searchsorted(times, start, side="right"), weights, len(times) + 1)
            at_risk = at_risk - np.cumsum(entered[::-1])[::-1][1:]
        if leaving_first is not None:
            at_risk = at_risk - np.bincount(at, weights * leaving_first)
        hazard = np.minimum(events / np.maximum(at_risk, TINY), 1)
        return cls(times, np.cumprod(np.append(1, 1 - hazard)), hazard)

    def at(self, times: Array | float) -> Array:
        return self.survival[np.searchsorted(self.times, times, side="right")]

    def before(self, times: Array) -> Array:
        return self.survival[np.searchsorted(self.times, times)]


def cumulative_incidence(
    time: Array, status: Array, competing: Array, weights: Array, start: Array, at: Array
) -> Array:
    """Aalen and Johansen's estimate. With no competing events it is 1 less Kaplan and Meier's."""
    free, of_cause = (KaplanMeier.of(time, each, weights, start) for each in (status + competing, status))
    return np.append(0, np.cumsum(free.survival[:-1] * of_cause.hazard))[np.searchsorted(free.times, at, side="right")]
