"""Sums over risk sets that rows both join and leave.

A running sum would have to subtract those that leave, and lose every digit when risks differ by many orders. So the
event times are the leaves of a binary tree. A row is added to the few nodes that make up its time at risk, and a risk
set is the sum along its leaf's path to the root. Nothing is subtracted, and the work grows as n log n.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from penreg.arrays import Array

ONE_SCALE = 500  # within this range of eta, no risk underflows beside the largest


def _nodes_covering(first: Array, end: Array, leaves: int) -> Any:
    """A matrix with a row for each node, which marks the nodes that make up each range of leaves."""
    low, high, rows = first + leaves, end + leaves, np.arange(len(first))
    nodes, owners = [np.empty(0, int)], [np.empty(0, int)]
    while (open_ := low < high).any():
        low, high, rows = low[open_], high[open_], rows[open_]
        left, right = low % 2 == 1, high % 2 == 1
        nodes += [low[left], high[right] - 1]
        owners += [rows[left], rows[right]]
        low, high = (low + 1) // 2, high // 2
    places = np.concatenate(nodes), np.concatenate(owners)
    return sp.csr_array((np.ones(len(places[0])), places), (2 * leaves, len(first)))


class RiskSets:
    """A row is at risk at the event times of its stratum in (start, stop].

    Each event is a step of the likelihood. Under Efron's method, the k-th of d tied steps discounts the tied rows'
    risk by the `fraction` k / d.
    """

    def __init__(self, start: Array, stop: Array, status: Array, strata: Array, weights: Array, efron: bool) -> None:
        self.weights, n = weights, len(stop)
        ranks = np.unique(np.concatenate([start, stop]), return_inverse=True)[1] + np.tile(strata, 2) * 2 * n
        events = np.flatnonzero(status)
        self.events = events[np.argsort(ranks[n + events], kind="stable")]
        keys, self.firsts, self.time_of, counts = np.unique(
            ranks[n + self.events], return_index=True, return_inverse=True, return_counts=True
        )
        self.tied = counts[self.time_of]
        earlier_in_tie = np.arange(len(events)) - self.firsts[self.time_of]
        self.fraction = earlier_in_tie / self.tied if efron else np.zeros(len(events))
        self.mean_weight = self.by_time(weights[self.events])[self.time_of] / self.tied
        self.count, self.leaves = len(keys), 1 << max(len(keys) - 1, 0).bit_length()
        covered = np.searchsorted(keys, ranks, side="right")
        self.cover = _nodes_covering(covered[:n], covered[n:], self.leaves)
        self.levels = [
            1 << depth for depth in range(self.leaves.bit_length() - 1)
        ]  # the first node of each, above the leaves

    def by_time(self, values: Array) -> Array:
        """Sums of the steps' values within each time."""
        return values if len(self.firsts) == len(values) else np.add.reduceat(values, self.firsts, axis=0)

    def at(self, eta: Array, want_value: bool = False) -> TreeRisks:
        return TreeRisks(self, eta)


class TreeRisks:
    """The risk sets at one linear predictor. Each node keeps its sums relative to the largest eta that reaches it."""

    def __init__(self, sets: RiskSets, eta: Array) -> None:
        self.sets, self.eta = sets, eta
        if np.ptp(eta) < ONE_SCALE:
            self.peaks = np.full(2 * sets.leaves, eta.max())
            self.cover, self.row_scale, self.decay = sets.cover, np.exp(eta - eta.max()), None
        else:
            self._scale_each_node()
        self.peak = self.peaks[sets.leaves + sets.time_of]  # this and the next have an entry for each step
        self.event_risk = np.exp(eta[sets.events] - self.peak)
        self.total = self._discounted_sums(np.ones((len(eta), 1)))[:, 0]
        self.jump = sets.mean_weight / self.total

    def _scale_each_node(self) -> None:
        sets, cover = self.sets, self.sets.cover
        node = np.repeat(np.arange(2 * sets.leaves), np.diff(cover.indptr))
        peaks = self.peaks = np.full(2 * sets.leaves, self.eta.min())
        np.maximum.at(peaks, node, self.eta[cover.indices])
        for first in sets.levels:
            children = peaks[2 * first : 4 * first]
            np.maximum(children, np.repeat(peaks[first : 2 * first], 2), out=children)
        self.cover = sp.csr_array(
            (np.exp(self.eta[cover.indices] - peaks[node]), cover.indices, cover.indptr), cover.shape
        )
        self.row_scale, self.decay = np.ones(len(self.eta)), np.exp(peaks[np.arange(len(peaks)) // 2] - peaks)[:, None]

    def _discounted_sums(self, x: Array) -> Array:
        """For each step, the sum over its risk set of weight times risk times x."""
        sets = self.sets
        nodes = self.cover @ (x * (sets.weights * self.row_scale)[:, None])
        for first in sets.levels:
            children, inherited = slice(2 * first, 4 * first), np.repeat(nodes[first : 2 * first], 2, axis=0)
            nodes[children] += inherited if self.decay is None else inherited * self.decay[children]
        sums = nodes[sets.leaves + sets.time_of]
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
        nodes = np.zeros((2 * sets.leaves, values.shape[1]))
        nodes[sets.leaves : sets.leaves + sets.count] = sets.by_time(jumps)
        for first in reversed(sets.levels):
            children = slice(2 * first, 4 * first)
            below = nodes[children] if self.decay is None else nodes[children] * self.decay[children]
            nodes[first : 2 * first] = below[::2] + below[1::2]
        sums = (self.cover.T @ nodes) * self.row_scale[:, None]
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

    def coupling(self, block: Array, total_weight: float) -> Array:
        return (self.means(block.T) * np.sqrt(self.sets.mean_weight / total_weight)[:, None]).T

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
