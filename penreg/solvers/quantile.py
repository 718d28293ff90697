"""Quantile regression along a path. `kernels.quantile` has the method, and `kkt` is the relative duality gap."""

from __future__ import annotations

import numpy as np

from penreg.arrays import TINY, Array
from penreg.compiled import kernels
from penreg.errors import PenregError
from penreg.penalties.function import PenaltyFunction
from penreg.problem.row_objective import RowObjective
from penreg.solvers.optimality import FLOOR
from penreg.solvers.task import Run

LARGEST_DENSE = 2**27  # values of a sparse design, which this solver makes dense
# Tied responses put many corners at one point, among which a walk can cycle. So the walk is on a response that is
# jittered by this share of its spread, and its last corner is then solved for the true one.
JITTER = 1e-9
DUST = 1e-12  # a coefficient, as a share of the spread, that only the jitter or rounding made
FREE_METRIC = 1e4  # an unpenalised column's step, beside that of the most lightly penalised
SLACK = 1e-9  # of the strength: a multiplier's violation, which bounds the gap
LEAST_SLACK = 1e-14
STEPS_PER_CORNER = 200  # beyond this many for each row and column, the walk is cycling
DEEPEST = 1e-9  # of a bound on the first strength, below which it counts as zero


class EdgeWalk:
    def __init__(self, objective: RowObjective, penalty: PenaltyFunction, columns: Array, size: Array) -> None:
        z, self.kernel = objective.z, kernels("solvers.kernels.quantile")
        if not z.dense and z.n * len(columns) > LARGEST_DENSE:
            raise PenregError(
                f"Quantile regression makes a sparse design dense, and {z.n:,} rows by {len(columns):,} columns is "
                f"over its limit of {LARGEST_DENSE:,} values. Merge levels, or use fewer rows."
            )
        self.loss, self.columns, self.size = objective.loss, columns, size[columns]
        self.tau, self.target = float(objective.loss.quantile or 0), objective.target()[0]
        self.block = z.block(columns)
        self.block /= self.size[:, None]
        self.rows = np.ascontiguousarray(self.block.T)
        self.l1, self.l2 = penalty.threshold[columns] / self.size, penalty.ridge[columns] / self.size**2
        deviations = np.abs(self.target - np.median(self.target))
        self.spread = float(np.median(deviations[deviations > 0])) if deviations.any() else 1.0
        self._start()

    def _start(self) -> None:
        k, (p, n) = self.kernel, self.block.shape
        self.by_column, self.by_row = np.zeros((k.COLUMN_ROWS, p)), np.zeros((k.ROW_ROWS, n))
        self.by_row[k.TARGET] = self.target + JITTER * self.spread * np.random.default_rng(0).uniform(-1, 1, n)
        self.by_row[k.SHARE], self.by_row[k.SIDE] = self.loss.normalised_weights, np.copysign(1, self.by_row[k.TARGET])
        self.by_column[k.SIGN] = self.l1 == 0
        least = self.l2[self.l2 > 0].min() if self.l2.any() else FREE_METRIC
        self.by_column[k.METRIC] = 1 / np.where(self.l2 > 0, self.l2, least / FREE_METRIC)
        most = min(n, p)
        self.factor, self.elbows = np.zeros((most, most)), np.zeros(most, np.int64)
        self.state = np.array([0, np.count_nonzero(self.l1 == 0), k.REFRESH])
        self.heap = np.empty(n + p + 1), np.empty(n + p + 1, np.int64)

    def walk(self, l1: Array, l2: Array) -> tuple[Array, Array]:
        """The coefficients, on columns of unit size, and each row's dual value."""
        k = self.kernel
        self.by_column[k.L1], self.by_column[k.L2] = l1, l2
        slack = max(SLACK * min(l1[l1 > 0].min(initial=np.inf), self.loss.normalised_weights.min()), LEAST_SLACK)
        room = self.by_column, self.by_row, self.factor, self.elbows, self.state, *self.heap
        steps_per_call = k.BUDGET / (self.block.size + len(self.elbows) ** 2) + 10
        for _ in range(int(STEPS_PER_CORNER * sum(self.block.shape) / steps_per_call) + 1):
            if k.minimise(self.block, self.rows, self.tau, slack, *room) == k.SOLVED:
                break
        elbows, share = self.elbows[: self.state[k.ELBOWS]], self.loss.normalised_weights
        dual = share * np.where(self.by_row[k.SIDE] > 0, self.tau, self.tau - 1)
        dual[elbows] = self.by_row[k.MULTIPLIER, : len(elbows)]
        return self._without_jitter(elbows), np.clip(dual, share * (self.tau - 1), share * self.tau)

    def _without_jitter(self, elbows: Array) -> Array:
        from scipy.linalg import cho_solve

        k = self.kernel
        coef, metric = self.by_column[k.COEF].copy(), self.by_column[k.METRIC] * np.abs(self.by_column[k.SIGN])
        rows, factor = self.rows[elbows], self.factor[: len(elbows), : len(elbows)]
        if len(elbows):
            coef += metric * (
                cho_solve((factor.T, False), self.target[elbows] - rows @ coef, check_finite=False) @ rows
            )
        coef[(np.abs(coef) < DUST * self.spread) & (self.l1 > 0)] = 0
        return coef

    def value(self, coef: Array) -> float:
        residual = self.target - coef @ self.block
        return float(np.maximum(self.tau * residual, (self.tau - 1) * residual) @ self.loss.normalised_weights)

    def gap(self, coef: Array, dual: Array, strength: float, value: float, null_value: float) -> float:
        l1, l2, score = strength * self.l1, strength * self.l2, self.block @ dual
        boxed, free = (l1 > 0) & (l2 == 0), (l1 == 0) & (l2 == 0)
        shrink = 1 / (np.abs(score[boxed]) / l1[boxed]).max(initial=1)
        penalty = l1 @ np.abs(coef) + l2 @ coef**2 / 2
        conjugate = (np.maximum(shrink * np.abs(score) - l1, 0)[l2 > 0] ** 2 / l2[l2 > 0]).sum() / 2
        infeasible = np.abs(score[free]) @ (2 * np.abs(coef[free]) + self.spread)
        gap = value + penalty + conjugate - shrink * (dual @ self.target) + infeasible
        return float(max(gap, 0) / max(value + penalty, FLOOR * null_value, TINY))

    def null_fit(self) -> tuple[Array, Array]:
        """The unpenalised columns' fit, and the dual values that show it optimal down to the least strength."""
        penalised = (self.l1 > 0) | (self.l2 > 0)
        unit = self.l1 + self.l2 * self.size
        self.l1, self.l2 = unit, np.zeros(len(unit))
        self._start()
        null, dual = self.walk(unit / unit[penalised].min(initial=np.inf) if penalised.any() else unit, self.l2)
        null_value, on_elbow = self.value(null), np.abs(self.target - null @ self.block) <= JITTER * self.spread
        if not penalised.any() or on_elbow.sum() <= self.state[self.kernel.ELBOWS]:
            return null, dual
        # Tied rows leave a choice of dual values. The least strength is the best fall in the loss per unit of penalty.
        bound = (np.abs(self.block @ dual)[penalised] / unit[penalised]).max()
        strength, found = bound / 2, False
        while strength > DEEPEST * bound:
            coef, dual = self.walk(strength * unit, self.l2)
            ratio = (null_value - self.value(coef)) / (unit @ np.abs(coef)) if coef[penalised].any() else 0.0
            if ratio > strength * (1 + DUST):
                strength, found = ratio, True
            elif found or ratio > 0:
                return null, dual
            else:
                strength /= 4
        return null, np.zeros(len(dual))

    def solve(self, strengths: Array, null: Array, first: float, null_value: float) -> Run:
        """From the strength `first` upwards, the solution is `null`."""
        coefs, values, gaps = [], [], []
        for strength in strengths:
            coef, dual = self.walk(strength * self.l1, strength * self.l2)
            if strength >= first * (1 - DUST):  # exactly there, the next corner is just as good
                coef = null * self.size
            coefs.append(coef / self.size)
            values.append(self.value(coef))
            gaps.append(self.gap(coef, dual, strength, values[-1], null_value))
        return Run(self.columns, np.array(coefs)[:, None], np.array(values), np.array(gaps))
