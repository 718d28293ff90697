"""Sums over risk sets that rows only join, as time runs backwards: one compiled pass."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from penreg.arrays import Array
from penreg.compiled import kernels
from penreg.losses.compiled_score import CompiledScore


class Ties(NamedTuple):
    """Rows by stratum and falling time, as `cox_kernels` takes them."""

    order: Array
    starts: Array
    opens_stratum: Array

    @classmethod
    def of(cls, time: Array, stratum: Array) -> Ties:
        order = np.lexsort((-time, stratum))
        opens_stratum = np.diff(stratum[order], prepend=-1) != 0
        starts = np.flatnonzero(opens_stratum | (np.diff(time[order], prepend=np.inf) != 0))
        return cls(order, np.append(starts, len(time)), opens_stratum[starts].astype(np.int64))


class RunningSums(NamedTuple):
    ties: Ties
    status: Array
    weights: Array
    efron: bool

    def at(self, eta: Array, want_value: bool = False) -> RunningRisks:
        return RunningRisks(self, np.ascontiguousarray(eta), want_value)

    def compiled_score(self) -> CompiledScore:
        """The score as a kernel, whose tables have a column for each row, in the ties' order."""
        order, starts, opens_stratum = self.ties
        firsts, sizes = starts[:-1], np.diff(starts)
        weights, status, first = self.weights[order], self.status[order], np.repeat(firsts, sizes)
        events = np.repeat(np.maximum(np.add.reduceat(status, firsts), 1), sizes)
        step_weight = status * np.repeat(np.add.reduceat(status * weights, firsts), sizes) / events
        earlier = np.cumsum(status) - status
        fraction = status * (earlier - earlier[first]) / events if self.efron else np.zeros(len(order))
        same_stratum, same_tie = np.ones((2, len(order)))
        same_stratum[firsts[opens_stratum == 1]] = same_tie[firsts] = 0
        numbers = np.array([weights, status, step_weight, fraction, same_stratum, same_tie])
        return CompiledScore("cox", numbers, np.array([order, first, np.repeat(starts[1:] - 1, sizes)]))


class RunningRisks:
    """`TreeRisks`, as far as a solver needs it."""

    def __init__(self, sums: RunningSums, eta: Array, want_value: bool) -> None:
        self.kernels, self.rows = kernels("losses.cox_kernels"), (sums.weights, sums.status, *sums.ties)
        self.table = np.empty((len(sums.ties.opens_stratum), self.kernels.TABLE_WIDTH))
        self.risk, self.expected = np.empty((2, len(eta)))
        self.value = self.kernels.risk_sums(
            eta, *self.rows, sums.efron, want_value, self.table, self.risk, self.expected
        )

    def coupling(self, block: Any, total_weight: float) -> Array:
        table, terms = self.table.copy(), [self.kernels.RISK_TERM, self.kernels.EVENT_TERM]
        table[:, self.kernels.RISK_TERM :] /= np.sqrt(total_weight)
        out, none = np.zeros((np.count_nonzero(table[:, terms]), block.shape[0])), np.empty(0, np.int64)
        if sp.issparse(block):
            by_row = block.T.tocsr()
            columns = np.empty((0, 0)), by_row.data, by_row.indices.astype(np.int64), by_row.indptr.astype(np.int64)
        else:
            columns = block, np.empty(0), none, none
        self.kernels.risk_means(*columns, *self.rows, table, self.risk, out)
        return out.T
