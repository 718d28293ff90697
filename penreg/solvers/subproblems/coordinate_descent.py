"""The elastic net with no Hessian matrix: coordinate descent, and where that crawls, conjugate gradients.

For a loss that couples rows, descent uses the Hessian's diagonal part, which bounds it from above.
"""

from __future__ import annotations

import numpy as np

from penreg.arrays import TINY, Array
from penreg.compiled import kernels
from penreg.penalties.elastic_net import ElasticNetFunction
from penreg.problem.objective import Point
from penreg.problem.row_objective import RowObjective
from penreg.solvers.subproblems.base import EARLY_STEP, Expansion, Subproblem
from penreg.solvers.subproblems.conjugate_gradients import conjugate_gradients

BUDGET = 3e8  # values read before control returns to Python, for Ctrl-C
FEWEST_SWEEPS, MOST_SWEEPS = 2, 40  # after so many, conjugate gradients are quicker
MOST_TURNS = 30
MOST_HALVINGS = 12
MOST_OVERSHOOT = 0.5  # over-relaxation pays as the active columns crowd the rows, up to this
DIFFERENCE = 1e-6  # a move in eta that gives the Hessian's product by differences
NEWTON_GAIN = 1e-3  # signs may yet change, so a Newton step need gain no more than this


class CoordinateDescent(Subproblem):
    step_gain = 0.1  # each further digit costs as many sweeps as the first, and a new step costs few

    def __init__(self, expansion: Expansion[ElasticNetFunction]) -> None:
        super().__init__(expansion)
        objective, penalty, point = expansion.objective, expansion.penalty, expansion.point
        assert isinstance(objective, RowObjective)
        self.objective, self.penalty, self.origin, self.z = objective, penalty, point, objective.z
        self.chosen = np.ones_like(self.chosen)  # idle columns cost nothing here
        self.steps_from_anywhere = self.is_the_loss  # whose residuals can be extrapolated too
        curvature = objective.loss.curvature(point.eta, expansion.damping)
        self.row_curvature = np.ascontiguousarray(curvature.diagonal)
        self.coupled = curvature.coupling is not None
        self.uniform = self.row_curvature.min() == self.row_curvature.max()
        self.kernel, self.arrays = kernels("solvers.kernels.descent"), self.z.packed(point.columns)
        self.sums = np.empty((len(point.coef), 2, len(point.columns)))
        for row_curvature, sums in zip(self.row_curvature, self.sums):
            self.kernel.column_sums(*self.arrays, row_curvature, sums)
        self.curvature = self.sums[:, 1]
        self.visits = np.empty((len(point.columns), self.kernel.FACTS))
        affordable = BUDGET / (self.z.entries(point.columns) + 1)
        self.sweeps = FEWEST_SWEEPS if self.coupled else int(np.clip(affordable, FEWEST_SWEEPS, MOST_SWEEPS))

    def _hessian_times(self, move: Array) -> Array:
        """The Hessian in eta, times a move in eta."""
        if not self.coupled:
            return self.row_curvature * move
        small = DIFFERENCE / (np.abs(move).max() + TINY)
        return (self.origin.residual - self.objective.residual(self.origin.eta + small * move)) / small

    def minimise(self, point: Point, strength: float, slack: Array, start: Array | None = None) -> Array:
        coef, residual, score, columns = point.coef.copy(), point.residual.copy(), point.score, point.columns
        relaxation = 1.0 + min(np.count_nonzero(coef) / self.z.n, MOST_OVERSHOOT)
        for _ in range(MOST_TURNS):
            worst = max(
                self.kernel.sweep(
                    *self.arrays, self.row_curvature[k], self.uniform, self.sums[k], self.penalty.table, strength,
                    slack, self.penalty.limited, relaxation, self.sweeps, self.visits, score[k], coef[k], residual[k],
                )
                for k in range(len(coef))
            )  # fmt: skip
            if worst <= 1:
                break
            if self.coupled:
                residual = point.residual - self._hessian_times(self.z.combine(columns, coef - point.coef))
            self._newton_step(columns, coef, residual, strength, slack)
            score = self.z.correlate(columns, residual)
        return coef

    def _newton_step(self, columns: Array, coef: Array, residual: Array, strength: float, slack: Array) -> None:
        """Move the coefficients that are neither zero nor at a limit."""
        inside = (coef != 0) & (coef > self.penalty.lower) & (coef < self.penalty.upper)
        active = np.flatnonzero(inside.any(axis=0))
        z, penalty, columns, slack = self.z, self.penalty.take(active), columns[active], slack[active]
        start, inside, ridge = coef.take(active, axis=1), inside.take(active, axis=1), strength * penalty.ridge

        def times(vector: Array) -> Array:
            return np.where(
                inside, z.correlate(columns, self._hessian_times(z.combine(columns, vector))) + ridge * vector, 0
            )

        net_score = np.where(inside, z.correlate(columns, residual) - penalty.gradient(start, strength), 0)
        goal = slack * max(EARLY_STEP, NEWTON_GAIN * (np.abs(net_score) / slack).max(initial=0))
        step = conjugate_gradients(times, net_score, self.curvature.take(active, axis=1) + ridge, goal)
        for length in 0.5 ** np.arange(MOST_HALVINGS):
            target = start + length * step
            move = (penalty.confine(target, start) if strength else penalty.within_limits(target)) - start
            in_eta = z.combine(columns, move)
            image = self._hessian_times(in_eta)
            if np.vdot(in_eta, residual - image / 2) > penalty.change(start, move, strength):
                coef[:, active] += move
                residual -= image
                return
