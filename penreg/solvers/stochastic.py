"""Proximal stochastic gradient descent: SAGA (Defazio, Bach and Lacoste-Julien, 2014), or plain."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from penreg.arrays import Array, pieces
from penreg.compiled import callback
from penreg.solvers.gradient import ByEpochs, Stepper
from penreg.solvers.method import Method
from penreg.solvers.objective import RowObjective
from penreg.solvers.orthonormal import Rotated
from penreg.solvers.penalty import Penalty
from penreg.solvers.problem import Problem
from penreg.solvers.space import Space
from penreg.solvers.storage import CHUNK, kernels
from penreg.solvers.streamed import Streamed, lazily, local_objective

CLOSE_ENOUGH = 1e-3  # the violation at which SAGA stops, unless `epochs` is given


class Rows:
    """Standardised rows in memory, visited in mini-batches. They are `table` less `centre`, if it is sparse."""

    def __init__(self, objective: RowObjective, columns: Array, basis: Any = None) -> None:
        z = objective.z
        self.objective, self.loss, self.n = objective, objective.loss, z.n
        self.weights, self.centre = self.loss.share * self.n, np.zeros(len(columns))
        if z.dense or z.n * z.p <= CHUNK:
            self.table: Any = np.empty((z.n, len(columns)))
            for part in pieces(z.n, CHUNK / 4 / (z.p + 1)):
                rows = z.observations(part)
                self.table[part] = (rows if basis is None else rows @ basis).take(columns, axis=1)
        else:
            scaled = sp.hstack([z.values.T, sp.csr_array((z.n, 1))], "csr") @ sp.diags_array(1 / z.scale)
            mixing = sp.csr_array(sp.eye_array(z.p + 1) if basis is None else basis)[:, columns]
            self.table, self.centre = sp.csr_array(scaled @ mixing), (z.centre / z.scale) @ mixing
        self.compiled = not sp.issparse(self.table) and self.loss.row_score is not None and basis is None
        if self.compiled:
            offset = np.zeros(self.n) if objective.offset is None else objective.offset[0]
            self.facts = np.column_stack([self.loss.y[0], offset, self.weights])

    def reweigh(self, factor: float) -> None:
        self.weights = self.weights * factor
        if self.compiled:
            self.facts[:, 2] = self.weights

    def steepness(self) -> tuple[float, float]:
        """The largest and the mean Lipschitz constant of one row's gradient."""
        table, centre = self.table, self.centre
        if sp.issparse(table):
            each = (table * table).sum(axis=1) - 2 * (table @ centre) + centre @ centre
        else:
            each = np.einsum("ij,ij->i", table, table)
        each *= self.weights * self.loss.curvature_bound()
        return float(each.max()), float(each.mean())

    def visit(
        self, order: Array, batch: int, rate: float, penalty: Penalty, l1: float, l2: float,
        coef: Array, memory: Array, average: Array, remember: bool,
    ) -> None:  # fmt: skip
        """Step through the rows `order`, correcting each batch's score by `memory` and `average`."""
        if self.compiled:
            score, limits = callback(self.loss.row_score), (penalty.lower, penalty.upper)
            for part in pieces(len(order), batch * max(1, 2**27 // (batch * coef.size + 1))):
                kernels("stochastic").steps(
                    score, self.loss.zone or 0.0, self.table, self.facts, order[part], batch, rate,
                    l1 * penalty.l1, l2 * penalty.l2, *limits, remember, coef[0], memory[0], average[0],
                )  # fmt: skip
            return
        offset = self.objective.offset
        for part in pieces(len(order), batch):
            index = order[part]
            rows = self.table[index]
            eta = (rows @ coef.T - self.centre @ coef.T).T + (0 if offset is None else offset[:, index])
            score = self.loss.rows(index).score(eta) * self.weights[index]
            news = score - memory[:, index]
            change = news @ rows - news.sum(axis=1, keepdims=True) * self.centre
            coef[:] = penalty.prox(coef + rate * (change / len(index) + average), rate * l1, rate * l2)
            if remember:
                memory[:, index] = score
                average += change / self.n


class Stochastic(Stepper):
    """The schedule of rates and epochs. A subclass says how an epoch reaches the rows."""

    def __init__(self, space: Space, method: Method, steepness: tuple[float, float], compiled: bool) -> None:
        super().__init__(space, method)
        loss, control, n = space.loss, self.control, space.data.n
        self.random = np.random.default_rng(control.get("seed", 0))
        self.remember = control.get("variance_reduction", loss.has_minimiser)
        self.batch = min(control.get("batch_size", 1 if compiled else int(np.clip(n // 16, 1, 256))), n)
        settles = self.remember and loss.smooth
        self.decay = control.get("decay", 0.0 if settles or not loss.has_minimiser else 1.0)
        self.stops_early = settles and "epochs" not in control
        self.boost, self.adapts = 1.0, settles and not loss.quadratic and "rate" not in control
        most = np.clip(2e7 / n, 50, 5000) if settles else np.clip(2e5 / n, 10, 300) if loss.has_minimiser else 20
        self.epochs = control.get("epochs", int(most))
        largest, typical = steepness
        self.rate = control.get("rate") or 1 / (3 * (typical + (largest - typical) / self.batch) + 1e-300)
        if not loss.smooth and "rate" not in control:
            self.rate = 1 / (typical + 1e-300)

    def epoch(self, rate: float, l1: float, l2: float) -> Array:
        raise NotImplementedError

    def reset(self) -> None:
        """Forget what was learned along a course that is now abandoned."""

    def descend(self, l1: float, l2: float) -> list[float]:
        loss, goal = self.space.loss, max(CLOSE_ENOUGH, self.space.options.tol)
        if not loss.has_minimiser:
            self.point = self.at(np.zeros_like(self.point.coef))
        trace, best = [self.total(self.point, l1, l2)], self.point
        lowest = trace[0]
        for epoch in range(self.epochs):
            if self.stops_early and self._settled(trace, l1, l2, goal):
                return trace
            new = self.at(self.epoch(self.boost * self.rate / (1 + self.decay * epoch), l1, l2))
            value = self.total(new, l1, l2)
            if self.adapts:  # the safe rate assumes the worst curvature, which a good fit seldom meets
                self.boost = min(1.03 * self.boost, 100) if value < trace[-1] else max(self.boost / 2, 1)
            ceiling = (100 if "rate" in self.control else 2) * (trace[0] + self.space.null_value)
            if not value <= (ceiling if loss.smooth else 1e300):
                if "rate" in self.control:
                    raise self.diverged()
                self.rate, self.boost, new, value = self.rate / 2, 1.0, best, lowest
                self.point = best
                self.reset()
            self.point = new
            trace.append(value)
            if value < lowest:
                best, lowest = new, value
        if not loss.smooth and loss.has_minimiser:  # subgradient steps do not always descend
            self.point = best
        self.unfinished |= self.stops_early and self.kkt(self.point, l1, l2) > 100 * goal and l1 + l2 > 0
        return trace

    def _settled(self, trace: list[float], l1: float, l2: float, goal: float) -> bool:
        if self.kkt(self.point, l1, l2) <= goal:
            return True
        return len(trace) > 10 and abs(trace[-10] - trace[-1]) <= 1e-13 * self.space.null_value


class _InMemory(Stochastic):
    def __init__(self, space: Space, method: Method) -> None:
        inner = space.objective.inner if isinstance(space.objective, Rotated) else space.objective
        assert isinstance(inner, RowObjective)
        self.rows = Rows(inner, np.flatnonzero(space.usable), space.basis)
        super().__init__(space, method, self.rows.steepness(), self.rows.compiled)
        self.reset()

    def reset(self) -> None:
        self.memory = self.point.residual * self.rows.n * self.remember
        self.average = self.point.score * self.remember

    def epoch(self, rate: float, l1: float, l2: float) -> Array:
        n, coef = self.rows.n, self.point.coef.copy()
        order = self.random.permutation(n) if self.control.get("shuffle", True) else np.arange(n)
        self.rows.visit(order, self.batch, rate, self.penalty, l1, l2, coef, self.memory, self.average, self.remember)
        return coef


def _partition_steepness(problem: Problem, frame: Any, columns: Array) -> tuple[float, float]:
    return Rows(local_objective(problem, frame), columns).steepness()


def _partition_epoch(problem: Problem | None, coef: Array, plan: dict[str, Any], seed: int | None) -> Array:
    if problem is None:
        return coef
    objective, anchor, coef = local_objective(problem, plan["frame"]), plan["anchor"], coef.copy()
    rows = Rows(objective, anchor.columns)
    rows.reweigh(problem.total / problem.n / plan["mean_weight"])
    memory = problem.loss.score(objective.at(anchor.columns, anchor.coef).eta) * rows.weights * plan["correct"]
    order = np.arange(rows.n) if seed is None else np.random.default_rng(seed).permutation(rows.n)
    batch, rate, penalty, l1, l2 = plan["step"]
    rows.visit(order, batch, rate, penalty, l1, l2, coef, memory, anchor.score * plan["correct"], False)
    return coef


class _ByPartition(Stochastic):
    """SVRG (Johnson and Zhang, 2013): scores at the epoch's start stand in for SAGA's memory of each row."""

    objective: Streamed

    def __init__(self, space: Space, method: Method) -> None:
        import dask

        assert isinstance(space.objective, Streamed)
        data, columns = space.objective.data, np.flatnonzero(space.usable)
        each = dask.compute(*lazily(_partition_steepness, data.parts, space.objective.frame, columns))
        largest, typical = np.array([pair for pair in each if pair]).T
        super().__init__(space, method, (largest.max(), typical.mean()), compiled=data.p <= 50)

    def epoch(self, rate: float, l1: float, l2: float) -> Array:
        from dask import delayed

        data, shuffle = self.objective.data, self.control.get("shuffle", True)
        plan = {"frame": self.objective.frame, "anchor": self.point, "mean_weight": data.total / data.n}
        plan |= {"correct": self.remember, "step": (self.batch, rate, self.penalty, l1, l2)}
        shared, coef = delayed(plan, traverse=False), self.point.coef
        for at in self.random.permutation(len(data.parts)) if shuffle else range(len(data.parts)):
            seed = int(self.random.integers(2**62)) if shuffle else None
            coef = delayed(_partition_epoch)(data.parts[at], coef, shared, seed)
        return coef.compute()  # type: ignore[attr-defined]


class StochasticDescent(ByEpochs):
    title = "proximal stochastic gradient descent"
    controls = ("rate", "decay", "epochs", "batch_size", "shuffle", "seed", "variance_reduction")
    needs = ("separable",)
    promises_tol = False

    def stepper(self, space: Space) -> Stepper:
        return (_ByPartition if isinstance(space.objective, Streamed) else _InMemory)(space, self)
