"""A partial likelihood's steps, and all that follows from sums over their risk sets, however those are made."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from penreg.arrays import Array

ONE_SCALE = 500  # within this range of eta, no risk underflows beside the largest


class Steps(ABC):
    """Each event is a step. Under Efron's method, the k-th of d tied steps discounts the tied rows' risk by the
    `fraction` k / d."""

    def __init__(self, order_of_stop: Array, status: Array, weights: Array, efron: bool) -> None:
        """`order_of_stop` rises with the stratum, and then with the time."""
        self.weights, events = weights, np.flatnonzero(status)
        self.events = events[np.argsort(order_of_stop[events], kind="stable")]
        self.keys, self.firsts, self.time_of, counts = np.unique(
            order_of_stop[self.events], return_index=True, return_inverse=True, return_counts=True
        )
        self.count, self.tied = len(self.keys), counts[self.time_of]
        earlier_in_tie = np.arange(len(events)) - self.firsts[self.time_of]
        self.fraction = earlier_in_tie / self.tied if efron else np.zeros(len(events))
        self.mean_weight = self.by_time(weights[self.events])[self.time_of] / self.tied

    def by_time(self, values: Array) -> Array:
        """Sums of the steps' values within each time."""
        return values if len(self.firsts) == len(values) else np.add.reduceat(values, self.firsts, axis=0)

    @abstractmethod
    def at(self, eta: Array, want_value: bool = False) -> Risks: ...


class Risks(ABC):
    """The risk sets at one linear predictor. Each step's risks are relative to its `peak` of eta."""

    def __init__(self, sets: Steps, eta: Array, peak: Array) -> None:
        self.sets, self.eta, self.peak = sets, eta, peak
        self.event_risk = np.exp(eta[sets.events] - peak)
        self.total = self._discounted_sums(np.ones((len(eta), 1)))[:, 0]
        self.jump = sets.mean_weight / self.total

    @abstractmethod
    def _over_rows(self, x: Array) -> Array:
        """For each event time, the sum over its risk set of weight times risk times x."""

    @abstractmethod
    def _over_times(self, values: Array) -> Array:
        """For each row, the sum over the event times at which it is at risk of its risk times their values."""

    def _discounted_sums(self, x: Array) -> Array:
        sets = self.sets
        sums = self._over_rows(x)[sets.time_of]
        if sets.fraction.any():
            own = sets.by_time(x[sets.events] * (sets.weights[sets.events] * self.event_risk)[:, None])
            sums -= sets.fraction[:, None] * own[sets.time_of]
        return sums

    def means(self, x: Array) -> Array:
        """For each step, its risk set's mean of x."""
        return self._discounted_sums(x) / self.total[:, None]

    def accumulated(self, values: Array) -> Array:
        """For each row, the sum over the steps at which it is at risk of its hazard times that step's values."""
        sets, jumps = self.sets, values * self.jump[:, None]
        sums = self._over_times(sets.by_time(jumps))
        if sets.fraction.any():
            sums[sets.events] -= self.event_risk[:, None] * sets.by_time(jumps * sets.fraction[:, None])[sets.time_of]
        return sums

    @property
    def value(self) -> float:
        """The log partial likelihood."""
        sets = self.sets
        return float(
            sets.weights[sets.events] @ (self.eta[sets.events] - self.peak) - sets.mean_weight @ np.log(self.total)
        )

    @cached_property
    def expected(self) -> Array:
        """Each row's expected count of events."""
        return self.accumulated(np.ones((len(self.jump), 1)))[:, 0]

    def coupling(self, block: Any, total_weight: float) -> Array:
        x = block.T.toarray() if sp.issparse(block) else block.T
        return (self.means(x) * np.sqrt(self.sets.mean_weight / total_weight)[:, None]).T

    def schoenfeld(self, x: Array, means: Array) -> Array:
        """For each event, its x less the mean over its tie's steps of their `means`."""
        sets = self.sets
        return x[sets.events] - sets.by_time(means)[sets.time_of] / sets.tied[:, None]

    def information(self, x: Array, means: Array, factor: Array) -> Array:
        """The sum over steps of a factor times the covariance of x in the risk set."""
        at_risk = self.sets.weights * self.accumulated(factor[:, None])[:, 0]
        return x.T @ (x * at_risk[:, None]) - means.T @ (means * (self.sets.mean_weight * factor)[:, None])

    def log_jumps(self) -> Array:
        """The log of the baseline hazard at each step."""
        return np.log(self.jump) - self.peak
