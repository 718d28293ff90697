"""Sums over risk sets that rows both join and leave.

A running sum would have to subtract those that leave, and lose every digit when risks differ by many orders. So the
event times are the leaves of a binary tree. A row is added to the few nodes that make up its time at risk, and a risk
set is the sum along its leaf's path to the root. Nothing is subtracted, and the work grows as n log n.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from penreg.arrays import Array
from penreg.losses.steps import ONE_SCALE, Risks, Steps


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


class RiskSets(Steps):
    """A row is at risk at the event times of its stratum in (start, stop]."""

    def __init__(self, start: Array, stop: Array, status: Array, strata: Array, weights: Array, efron: bool) -> None:
        n = len(stop)
        ranks = np.unique(np.concatenate([start, stop]), return_inverse=True)[1] + np.tile(strata, 2) * 2 * n
        super().__init__(ranks[n:], status, weights, efron)
        self.leaves, covered = 1 << max(self.count - 1, 0).bit_length(), np.searchsorted(self.keys, ranks, side="right")
        self.cover = _nodes_covering(covered[:n], covered[n:], self.leaves)
        depths = range(self.leaves.bit_length() - 1)
        self.levels = [1 << depth for depth in depths]  # the first node of each, above the leaves

    def at(self, eta: Array, want_value: bool = False) -> TreeRisks:
        return TreeRisks(self, eta)


class TreeRisks(Risks):
    """Each node keeps its sums relative to the largest eta that reaches it."""

    sets: RiskSets

    def __init__(self, sets: RiskSets, eta: Array) -> None:
        self.sets, self.eta = sets, eta
        if np.ptp(eta) < ONE_SCALE:
            self.peaks = np.full(2 * sets.leaves, eta.max())
            self.cover, self.row_scale, self.decay = sets.cover, np.exp(eta - eta.max()), None
        else:
            self._scale_each_node()
        super().__init__(sets, eta, self.peaks[sets.leaves + sets.time_of])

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

    def _over_rows(self, x: Array) -> Array:
        sets = self.sets
        nodes = self.cover @ (x * (sets.weights * self.row_scale)[:, None])
        for first in sets.levels:
            children, inherited = slice(2 * first, 4 * first), np.repeat(nodes[first : 2 * first], 2, axis=0)
            nodes[children] += inherited if self.decay is None else inherited * self.decay[children]
        return nodes[sets.leaves :]

    def _over_times(self, values: Array) -> Array:
        sets = self.sets
        nodes = np.zeros((2 * sets.leaves, values.shape[1]))
        nodes[sets.leaves : sets.leaves + sets.count] = values
        for first in reversed(sets.levels):
            children = slice(2 * first, 4 * first)
            below = nodes[children] if self.decay is None else nodes[children] * self.decay[children]
            nodes[first : 2 * first] = below[::2] + below[1::2]
        return (self.cover.T @ nodes) * self.row_scale[:, None]
