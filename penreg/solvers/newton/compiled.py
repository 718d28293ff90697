"""Newton's method, with its ordinary steps in a kernel that needs neither the interpreter nor its lock."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from penreg.arrays import CHUNK, Array
from penreg.compiled import kernels, passed
from penreg.problem.objective import Point
from penreg.problem.row_objective import RowObjective
from penreg.solvers.newton.extrapolation import HISTORY, extrapolated
from penreg.solvers.newton.loop import WILD, Newton, Solution
from penreg.solvers.newton.passes import KernelPasses, passes_for
from penreg.solvers.optimality import MARGIN
from penreg.solvers.subproblems.active_set import MOST_DRIFT, ActiveSet

LARGEST_PASS = 2**27  # values read. With more, Ctrl-C would wait too long for the kernel.
PYTHON_COST = 10**6  # values that could be read in the time that Python takes over one strength
MOST_STEPS = 15  # at one strength
# A step that leaves this share of the violation is worth a BFGS update, if the Hessian is as large as the data.
SLOW_GAIN, SLOW_GAINS = 0.2, (0.02, 0.3)


def _callees(passes: KernelPasses, score: Any) -> Iterator[Any]:
    penalty, inner = kernels("penalties.elastic_net_kernels"), kernels("solvers.kernels.active_set")
    return map(passed, (*passes.products(), score, penalty.violations, inner.solve_run, inner.learn))


def _room(kernel: Any, passes: KernelPasses, subproblem: ActiveSet, offset: Array) -> tuple[Array, ...]:
    shape = subproblem.chosen.shape
    lists = np.empty(passes.strengths_at_once, np.int64), np.empty(shape[1], np.int64)
    for_passes = np.zeros((passes.height, shape[1])), passes.by_row, np.empty(offset.shape)
    for_steps = np.empty(shape), np.empty((kernel.VECTORS, len(subproblem.flat))), np.empty((1, 2)), np.empty(1)
    return *lists, *for_passes, *for_steps


class CompiledNewton(Newton):
    objective: RowObjective
    passes: KernelPasses | None = None
    gave_up = False  # the kernel did, with the present Hessian

    def _solve_next(self, last: Array, strengths: Array) -> list[Solution]:
        """Solve as many strengths as the kernel can, if need be with a new Hessian. Failing that, one in NumPy."""
        ordinary, subproblem = strengths[strengths > self.near_floor], self.subproblem
        if len(ordinary) and self.history and self._entries() <= LARGEST_PASS:
            self.strength = float(ordinary[0])
            ahead = extrapolated(self.history, self.strength) or self.history[-1][1]
            is_usable = subproblem is not None and not self.gave_up and not self._enters_outside(subproblem, ahead)
            if not is_usable:
                self._expand(self.history[-1][1], ahead)
            solutions = self._in_kernel(ordinary)
            self.gave_up = len(solutions) < len(ordinary)
            if solutions or (is_usable and isinstance(subproblem, ActiveSet)):
                return solutions
        self.gave_up = False
        return super()._solve_next(last, strengths)

    def _in_kernel(self, strengths: Array) -> list[Solution]:
        objective, subproblem = self.objective, self.subproblem
        if not isinstance(subproblem, ActiveSet):
            return []
        kernel, score, known = kernels("solvers.kernels.newton"), self.loss.compiled_score, self.history[-HISTORY:]
        assert score is not None
        passes, entries = self._passes(), self._entries()
        offset = np.zeros(known[0][1].eta.shape) if objective.offset is None else np.ascontiguousarray(objective.offset)
        rows = (offset, self.loss.normalised_weights, score.numbers, score.places)
        record = np.array([subproblem.stiffness, self.fewest_steps, self.wasted_steps])
        places = np.divmod(subproblem.flat, len(self.columns))
        quadratic = (subproblem.hessian, *places, subproblem.penalty.table, record, *subproblem.cholesky.state)
        stretch = self._stretch(known, strengths)
        count, kkt_scales, coefs = len(stretch[0]), stretch[1], stretch[2]
        steps = (*np.empty((2, *coefs.shape)), np.empty(count), np.full(count, np.inf))
        tol, cost = float(self.optimality.tol), passes.speed * (subproblem.cost + PYTHON_COST / entries)
        slow_gain = float(np.clip(SLOW_GAIN * subproblem.hessian.size / max(entries, CHUNK / 4), *SLOW_GAINS))
        rounding = passes.rounding(subproblem.stiffness * subproblem.curvature, kkt_scales[-1])
        rules = (len(known), HISTORY, tol, MARGIN * tol, WILD, MOST_STEPS, float(MOST_DRIFT), slow_gain, cost)
        solved = kernel.follow(
            *_callees(passes, score.kernel), passes.design, passes.rough_design, rows, self.penalty.table, quadratic,
            stretch, steps, (*rules, rounding, passes.rows_at_once), _room(kernel, passes, subproblem, offset),
        )  # fmt: skip
        subproblem.stiffness, self.fewest_steps, self.wasted_steps = record.tolist()
        solutions = []
        for strength, _, coef, scores, eta, residual, kkt in zip(*(part[len(known) : solved] for part in stretch)):
            point = Point(self.columns, coef, scores, eta, residual)
            self.history.append((float(strength), point))
            solutions.append(Solution(point, kkt))
        return solutions

    def _entries(self) -> int:
        z = self.objective.z
        return z.entries(self.columns) * self.loss.n_responses + z.n

    def _passes(self) -> KernelPasses:
        if self.passes is None or self.passes.columns is not self.columns:
            self.passes = None  # so that two copies of the rows are never held
            size = self.optimality.size[self.columns]
            self.passes = passes_for(self.objective.z, self.columns, self.loss.n_responses, size)
        return self.passes

    def _stretch(self, known: list[tuple[float, Point]], strengths: Array) -> tuple[Array, ...]:
        strengths, last = np.concatenate([[strength for strength, _ in known], strengths]), known[-1][1]
        coefs, scores = np.zeros((2, len(strengths), *last.coef.shape))
        for row, (_, point) in enumerate(known):
            coefs[row], scores[row] = point.coef, point.score
        etas, residuals = np.empty((2, len(strengths), *last.eta.shape))
        kkt_scales = self.optimality.scale(self.columns, strengths[:, None])
        return strengths, kkt_scales, coefs, scores, etas, residuals, np.empty(len(strengths))
