"""Standardised rows in memory, visited in mini-batches."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from penreg.arrays import CHUNK, Array, pieces
from penreg.compiled import callback, kernels
from penreg.penalties.elastic_net import ElasticNetFunction
from penreg.penalties.function import PenaltyFunction
from penreg.problem.objective import Objective
from penreg.problem.rotated import RotatedObjective
from penreg.problem.row_objective import RowObjective

BUDGET = 2**27  # values read before control returns to Python, for Ctrl-C


class Stride(NamedTuple):
    batch: int
    rate: float
    strength: float


class Batches:
    """The rows are `table` less `centre`, which is zero unless the table is sparse."""

    def __init__(self, objective: Objective, columns: Array, penalty: PenaltyFunction, weight: float = 1.0) -> None:
        basis = None
        if isinstance(objective, RotatedObjective):
            basis, objective = objective.basis, objective.inner
        assert isinstance(objective, RowObjective)
        z, loss = objective.z, objective.loss
        self.loss, self.offset, self.n, self.penalty = loss, objective.offset, z.n, penalty
        self.weights = loss.normalised_weights * z.n * weight
        self.table: Any
        if basis is None and (z.dense or z.n * z.p <= CHUNK):
            self.table, self.centre = np.empty((z.n, len(columns))), np.zeros(len(columns))
            for rows in pieces(z.n, CHUNK / (len(columns) + 1)):
                self.table[rows] = z.block(columns, rows=rows).T
        else:
            scaled = sp.hstack([z.values.T, sp.csr_array((z.n, 1))], "csr") @ sp.diags_array(1 / z.scale)
            mixing = sp.csr_array(sp.eye_array(z.p + 1) if basis is None else basis)[:, columns]
            self.table, self.centre = sp.csr_array(scaled @ mixing), (z.centre / z.scale) @ mixing
        self.compiled = (
            isinstance(penalty, ElasticNetFunction) and loss.row_score is not None and not sp.issparse(self.table)
        )
        if self.compiled:
            offset = np.zeros(self.n) if self.offset is None else self.offset[0]
            self.facts = np.column_stack([loss.y[0], offset, self.weights])

    def steepness(self) -> tuple[float, float]:
        """The largest and the mean Lipschitz constant of one row's gradient."""
        table, centre = self.table, self.centre
        if sp.issparse(table):
            each = (table * table).sum(axis=1) - 2 * (table @ centre) + centre @ centre
        else:
            each = np.einsum("ij,ij->i", table, table)
        each *= self.weights * self.loss.curvature_bound()
        return float(each.max()), float(each.mean())

    def visit(self, order: Array, stride: Stride, coef: Array, memory: Array, average: Array, remember: bool) -> None:
        """Step through the rows `order`, correcting each batch's score by `memory` and `average`."""
        (batch, rate, strength), penalty = stride, self.penalty
        if self.compiled:
            for part in pieces(len(order), batch * max(1, BUDGET // (batch * coef.size + 1))):
                kernels("solvers.kernels.stochastic").steps(
                    callback(self.loss.row_score), self.loss.row_parameter, self.table, self.facts, order[part],
                    batch, rate, strength * penalty.threshold, strength * penalty.ridge, penalty.lower,
                    penalty.upper, remember, coef[0], memory[0], average[0],
                )  # fmt: skip
            return
        for part in pieces(len(order), batch):
            index = order[part]
            rows = self.table[index]
            eta = (rows @ coef.T - self.centre @ coef.T).T
            if self.offset is not None:
                eta += self.offset[:, index]
            score = self.loss.rows(index).score(eta) * self.weights[index]
            news = score - memory[:, index]
            change = news @ rows - news.sum(axis=1, keepdims=True) * self.centre
            coef[:] = penalty.prox(coef + rate * (change / len(index) + average), strength, rate)
            if remember:
                memory[:, index] = score
                average += change / self.n
