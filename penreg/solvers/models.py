"""Minimisers of a quadratic model of the loss plus the penalty: the inner step of proximal Newton."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from penreg.arrays import Array
from penreg.solvers.objective import Objective, Point, RowObjective
from penreg.solvers.penalty import GroupPenalty, Penalty
from penreg.solvers.storage import kernels


def conjugate_gradients(times: Callable[[Array], Array], pull: Array, diagonal: Array, slack: Array) -> Array:
    """Solve A step = pull until what is left of it is within `slack`, or for 200 steps."""
    step, left, search, previous = np.zeros_like(pull), pull.copy(), np.zeros_like(pull), 1.0
    for _ in range(200):
        if (np.abs(left) <= slack).all():
            break
        solved = left / diagonal
        size = float(np.vdot(left, solved))
        search = solved + size / previous * search
        image = times(search)
        bend = float(np.vdot(search, image))
        if bend <= 1e-13 * np.vdot(search, search * diagonal):
            break
        step += size / bend * search
        left -= size / bend * image
        previous = size
    return step


class Factor:
    """The Cholesky factor that the active-set kernel keeps between calls."""

    def __init__(self, size: int) -> None:
        self.matrix, self.shift = np.empty((size, size)), np.zeros(size)
        self.active, self.state = np.zeros(size, np.int64), np.zeros(1, np.int64)

    @property
    def arrays(self) -> tuple[Array, ...]:
        return self.matrix, self.active, self.shift, self.state

    def moved(self, old: Array, new: Array) -> Factor:
        """The same factor, after the working set has changed from the columns `old` to `new`."""
        factor, count = Factor(len(new)), self.state[0]
        active = self.active[:count]
        places = np.minimum(np.searchsorted(new, old[active]), len(new) - 1)
        if (new[places] == old[active]).all():
            factor.matrix[:count, :count], factor.state[0] = self.matrix[:count, :count], count
            factor.active[:count], factor.shift[places] = places, self.shift[active]
        return factor


class Model:
    """A model made at one point, on the coefficients `chosen`. It can be reused at later points."""

    exact = False  # its answer does not depend on the slack

    def __init__(self, objective: Objective, penalty: Penalty, point: Point, chosen: Array, damping: float):
        self.chosen = chosen
        self.diagonal = np.zeros(chosen.shape)

    def minimise(self, point: Point, l1: float, l2: float, slack: Array) -> Array:
        raise NotImplementedError


class ActiveSet(Model):
    exact = True

    def __init__(self, objective: Objective, penalty: Penalty, point: Point, chosen: Array, damping: float):
        super().__init__(objective, penalty, point, chosen, damping)
        self.flat = np.flatnonzero(chosen)
        response, self.places = np.divmod(self.flat, chosen.shape[1])
        self.hessian = objective.hessian(point, point.columns[self.places], response, damping)
        self.diagonal[chosen] = self.hessian.diagonal()
        self.penalty = penalty.take(self.places)
        if objective.loss.symmetric:
            # An unpenalised column can move in every class at no cost. Curvature that way holds it still.
            free = (self.penalty.l1 == 0) & np.isinf(self.penalty.lower) & np.isinf(self.penalty.upper)
            for place in np.unique(self.places[free]):
                own = np.ix_(*[np.flatnonzero(self.places == place)] * 2)
                self.hessian[own] += self.hessian[own].diagonal().mean()
        self.kernels, self.factor = kernels("active_set"), Factor(len(self.flat))
        self.work = np.empty((self.kernels.WORK_ROWS, len(self.flat)))

    def minimise(self, point: Point, l1: float, l2: float, slack: Array) -> Array:
        coef, score, penalty = point.coef.take(self.flat), point.score.take(self.flat), self.penalty
        linear = score + self.hessian @ coef
        problem = (linear, l1 * penalty.l1, l2 * penalty.l2, penalty.lower, penalty.upper, slack[self.places])
        for _ in range(1000):
            if self.kernels.minimise(self.hessian, *problem, coef, score, *self.factor.arrays, self.work) > 0:
                break
        result = point.coef.copy()
        result.put(self.flat, coef)
        return result


class Blocks(Model):
    """Block descent finds which groups are non-zero; where it crawls, Newton steps on them finish."""

    def __init__(self, objective: Objective, penalty: Penalty, point: Point, chosen: Array, damping: float):
        assert isinstance(penalty, GroupPenalty)
        super().__init__(objective, penalty, point, chosen, damping)
        self.places = np.flatnonzero(chosen[0])
        self.penalty = penalty.take(self.places)
        self.hessian = objective.hessian(point, point.columns[self.places], 0 * self.places, damping)
        self.diagonal[:, self.places] = self.hessian.diagonal()
        # Gershgorin's bound on each block's eigenvalues, which is tight under squared loss.
        group = self.penalty.group
        within = np.einsum("ij,ij->i", np.abs(self.hessian), group[:, None] == group)
        self.bound = np.maximum(np.maximum.reduceat(within, self.penalty.edges[:-1]), 1e-290)

    def minimise(self, point: Point, l1: float, l2: float, slack: Array) -> Array:
        penalty, firsts, slack = self.penalty, self.penalty.edges[:-1], slack[self.places]
        coef, score = point.coef.take(self.places, axis=1), point.score.take(self.places, axis=1)
        problem = (
            penalty.edges,
            self.bound,
            l1 * penalty.l1[firsts],
            l2 * penalty.l2[firsts],
            slack[firsts] / 2,
        )
        sweeps = int(np.clip(2e8 / (coef.size * len(self.hessian)), 2, 40))
        for _ in range(100):
            if kernels("blocks").sweep(self.hessian, *problem, sweeps, coef, score) <= 1:
                break
            self._newton_step(coef, score, l1, l2, slack)
        result = point.coef.copy()
        result[:, self.places] = coef
        return result

    def _newton_step(self, coef: Array, score: Array, l1: float, l2: float, slack: Array) -> None:
        active = np.flatnonzero(self.penalty.magnitude(coef)[0])
        if not len(active):
            return
        penalty, rows, b = self.penalty.take(active), self.hessian[active], coef[:, active]
        hessian, pull = rows[:, active], score[:, active] - penalty.gradient(b, l1, l2)
        if b.size <= 1200:
            matrix = penalty.hessian(b, l1, l2) + (
                np.kron(np.eye(len(b)), hessian) if len(b) > 1 else hessian
            )
            matrix.flat[:: b.size + 1] *= 1 + 1e-12
            step = np.linalg.solve(matrix, pull.ravel()).reshape(b.shape)
        else:
            norms = penalty.magnitude(b)
            unit, across = b / norms, l1 * penalty.l1 / norms
            ridge = across + l2 * penalty.l2

            def times(v: Array) -> Array:
                return v @ hessian + ridge * v - across * unit * penalty.total(unit * v)

            step = conjugate_gradients(times, pull, hessian.diagonal() + ridge, slack[active] / 8)
        for length in 0.5 ** np.arange(20):
            move = (penalty.confine(b + length * step, b) if l1 else b + length * step) - b
            image = move @ rows
            if np.vdot(move, score[:, active] - image[:, active] / 2) > penalty.change(b, move, l1, l2):
                coef[:, active] += move
                score -= image
                return


class MatrixFree(Model):
    """Coordinate descent on the residual; where it crawls, conjugate gradients on the non-zero coefficients.

    For a loss that couples rows, descent uses the Hessian's diagonal part, which bounds it from above.
    """

    def __init__(self, objective: Objective, penalty: Penalty, point: Point, chosen: Array, damping: float):
        assert isinstance(objective, RowObjective)
        super().__init__(objective, penalty, point, np.ones_like(chosen), damping)
        self.objective, self.penalty, self.origin, self.z = objective, penalty, point, objective.z
        curvature = objective.loss.curvature(point.eta, damping)
        self.curvature, self.coupled = (
            np.ascontiguousarray(curvature.diagonal),
            curvature.coupling is not None,
        )
        self.uniform = self.curvature.min() == self.curvature.max()
        self.sums = np.empty((len(chosen), 2, len(point.columns)))
        for curve, sums in zip(self.curvature, self.sums):
            kernels("descent").column_sums(*self.z.arrays, point.columns, curve, sums)
        self.diagonal = self.sums[:, 1]
        self.sweeps = 2 if self.coupled else int(np.clip(3e8 / (self.z.entries(point.columns) + 1), 2, 40))

    def _bend(self, move: Array) -> Array:
        """The Hessian in eta, times a move in eta."""
        if not self.coupled:
            return self.curvature * move
        small = 1e-6 / (np.abs(move).max() + 1e-300)
        return (self.origin.residual - self.objective.residual(self.origin.eta + small * move)) / small

    def minimise(self, point: Point, l1: float, l2: float, slack: Array) -> Array:
        coef, residual, columns = point.coef.copy(), point.residual.copy(), point.columns
        relaxation = 1.0 + 0.3 * min(np.count_nonzero(coef) / (0.3 * self.z.n), 1.0)
        settings = (self.penalty.factors, l1, l2, slack, relaxation, self.sweeps)
        for _ in range(30):
            worst = max(
                kernels("descent").sweep(*self.z.arrays, columns, curve, self.uniform, sums, *settings, b, r)
                for curve, sums, b, r in zip(self.curvature, self.sums, coef, residual)
            )
            if worst <= 1:
                break
            if self.coupled:
                residual = point.residual - self._bend(self.z.combine(columns, coef - point.coef))
            self._newton_step(columns, coef, residual, l1, l2, slack)
        return coef

    def _newton_step(
        self, columns: Array, coef: Array, residual: Array, l1: float, l2: float, slack: Array
    ) -> None:
        inside = (coef != 0) & (coef > self.penalty.lower) & (coef < self.penalty.upper)
        active = np.flatnonzero(inside.any(axis=0))
        z, penalty, columns = self.z, self.penalty.take(active), columns[active]
        b, inside, ridge = coef.take(active, axis=1), inside.take(active, axis=1), l2 * penalty.l2

        def times(v: Array) -> Array:
            return (z.correlate(columns, self._bend(z.combine(columns, v))) + ridge * v) * inside

        pull = (z.correlate(columns, residual) - penalty.gradient(b, l1, l2)) * inside
        goal = slack[active] * max(0.3, 1e-3 * (np.abs(pull) / slack[active]).max(initial=0))
        step = conjugate_gradients(times, pull, self.diagonal.take(active, axis=1) + ridge, goal)
        for length in 0.5 ** np.arange(12):
            target = b + length * step
            move = (penalty.confine(target, b) if l1 else np.clip(target, penalty.lower, penalty.upper)) - b
            in_eta = z.combine(columns, move)
            image = self._bend(in_eta)
            if np.vdot(in_eta, residual - image / 2) > penalty.change(b, move, l1, l2):
                coef[:, active] += move
                residual -= image
                return
