"""Minimisers of a quadratic model of the loss plus the penalty: the inner step of proximal Newton."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from penreg.arrays import Array
from penreg.solvers.objective import Objective, Point, RowObjective
from penreg.solvers.penalty import Penalty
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
        self.matrix, self.shift, self.work = np.empty((size, size)), np.zeros(size), np.empty((11, size))
        self.active, self.state = np.zeros(size, np.int64), np.zeros(1, np.int64)

    def solve(
        self, gram: Array, anchor: Array, linear: Array, factors: Array, l1s: Array, l2s: Array, slacks: Array,
        coef: Array,
    ) -> tuple[Array, Array]:  # fmt: skip
        """The kernel's minimisers and facts. `coef` starts the search, and ends as the last minimiser."""
        coefs, facts, done = np.empty((len(l1s), len(coef))), np.empty((len(l1s), 2)), 0
        while done < len(l1s):
            done += kernels("active_set").solve_run(
                gram, anchor, linear, factors, l1s[done:], l2s[done:], slacks[done:], coef,
                self.matrix, self.active, self.shift, self.state, self.work, coefs[done:], facts[done:],
            )  # fmt: skip
        return coefs, facts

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
    whole = False  # it is the loss itself, so it never goes stale and its steps need no search
    cost = 0.0  # of making it, in evaluations of the score

    def __init__(self, objective: Objective, penalty: Penalty, point: Point, chosen: Array, damping: float):
        self.chosen = chosen
        self.whole |= objective.loss.quadratic
        self.diagonal = np.zeros(chosen.shape)

    def minimise(self, point: Point, l1: float, l2: float, slack: Array) -> Array:
        raise NotImplementedError

    def calibrate(self, start: Point, end: Point) -> None:
        """Learn from the true scores at the two ends of a step."""


class ActiveSet(Model):
    exact = True
    stiffness = 1.0  # a factor on the Hessian, which follows the true one as it ages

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
        self.factor = Factor(len(self.flat))
        self.cost = 2 + len(self.flat) / 8

    def minimise(self, point: Point, l1: float, l2: float, slack: Array, start: Array | None = None) -> Array:
        ease, anchor = 1 / self.stiffness, point.coef.take(self.flat)
        score, coef = (ease * point.score.take(self.flat), (point.coef if start is None else start).take(self.flat))
        strengths = np.array((ease * l1,)), np.array((ease * l2,)), ease * slack.take(self.places)[None]
        fall = self.factor.solve(self.hessian, anchor, score, self.penalty.factors, *strengths, coef)[1][0, 0]
        self._bend = 2 * float((coef - anchor) @ score) - fall  # the Hessian's, along this step
        result = np.zeros(point.coef.shape)
        result.put(self.flat, coef)
        return result

    def calibrate(self, start: Point, end: Point) -> None:
        bend = float(np.vdot(end.coef - start.coef, start.score - end.score))
        if 0 < 0.2 * self._bend < bend < 5 * self._bend:
            self.stiffness = bend / self._bend


class MeanShift(Model):
    """Huber's loss exactly: least squares, with a shift for each row that pays c times its size.

    It serves where too few residuals lie in the quadratic zone for a Hessian to mean much.
    """

    exact = whole = True

    def __init__(self, objective: Objective, penalty: Penalty, point: Point, chosen: Array, damping: float):
        assert isinstance(objective, RowObjective) and objective.loss.zone
        super().__init__(objective, penalty, point, chosen, damping)
        self.places, self.y, self.c = np.flatnonzero(chosen), objective.loss.y[0], objective.loss.zone
        self.root, self.penalty, m = (np.sqrt(objective.loss.share), penalty.take(self.places), len(self.places))
        block = objective.z.block(point.columns[self.places], self.root)
        self.gram = np.eye(m + len(self.root))
        self.gram[:m, :m], self.gram[:m, m:], self.gram[m:, :m] = block @ block.T, block, block.T
        shifts = np.broadcast_arrays(self.c * self.root, 0.0, -np.inf, np.inf)
        self.factors, self.factor = np.hstack([self.penalty.factors, shifts]), Factor(len(self.gram))
        self.diagonal[chosen] = block**2 @ (np.abs(self.y - point.eta[0]) <= self.c)

    def minimise(self, point: Point, l1: float, l2: float, slack: Array) -> Array:
        m, residual = len(self.places), self.y - point.eta[0]
        inside = np.clip(residual, -self.c, self.c)
        shifts = np.clip(residual - inside, -1e6 * self.c, 1e6 * self.c)  # larger ones would only add rounding
        anchor = np.concatenate([point.coef[0, self.places], self.root * shifts])
        score = np.concatenate([point.score[0, self.places], self.root * inside])
        slacks = np.concatenate(
            [slack[self.places], self.root * (slack[self.places] ** 2 / self.gram.diagonal()[:m]).min() ** 0.5]
        )
        self.factors[0, :m], coef, result = l1 * self.penalty.l1, anchor.copy(), np.zeros(point.coef.shape)
        self.factor.solve(self.gram, anchor, score, self.factors, np.ones(1), np.full(1, l2), slacks[None], coef)
        result[0, self.places] = coef[:m]
        return result


class MatrixFree(Model):
    """Coordinate descent on the residual; where it crawls, conjugate gradients on the non-zero coefficients.

    For a loss that couples rows, descent uses the Hessian's diagonal part, which bounds it from above.
    """

    def __init__(self, objective: Objective, penalty: Penalty, point: Point, chosen: Array, damping: float):
        assert isinstance(objective, RowObjective)
        super().__init__(objective, penalty, point, np.ones_like(chosen), damping)
        self.objective, self.penalty, self.origin, self.z = objective, penalty, point, objective.z
        curvature = objective.loss.curvature(point.eta, damping)
        self.curvature, self.coupled = (np.ascontiguousarray(curvature.diagonal), curvature.coupling is not None)
        self.uniform = self.curvature.min() == self.curvature.max()
        self.arrays = self.z.packed(point.columns)
        self.sums = np.empty((len(chosen), 2, len(point.columns)))
        for curve, sums in zip(self.curvature, self.sums):
            kernels("descent").column_sums(*self.arrays, curve, sums)
        self.diagonal, self.table = (self.sums[:, 1], np.empty((len(point.columns) + 1, kernels("descent").FACTS)))
        self.sweeps = 2 if self.coupled else int(np.clip(3e8 / (self.z.entries(point.columns) + 1), 2, 40))

    def _bend(self, move: Array) -> Array:
        """The Hessian in eta, times a move in eta."""
        if not self.coupled:
            return self.curvature * move
        small = 1e-6 / (np.abs(move).max() + 1e-300)
        return (self.origin.residual - self.objective.residual(self.origin.eta + small * move)) / small

    def minimise(self, point: Point, l1: float, l2: float, slack: Array) -> Array:
        coef, residual, columns = point.coef.copy(), point.residual.copy(), point.columns
        relaxation = 1.0 + min(np.count_nonzero(coef) / self.z.n, 0.3)
        settings = (self.penalty.factors, l1, l2, slack, self.penalty.limited, relaxation, self.sweeps, self.table)
        for turn in range(30):
            score = self.z.correlate(columns, residual) if turn else point.score
            worst = max(
                kernels("descent").sweep(*self.arrays, curve, self.uniform, sums, *settings, *state)
                for curve, sums, *state in zip(self.curvature, self.sums, score, coef, residual)
            )
            if worst <= 1:
                break
            if self.coupled:
                residual = point.residual - self._bend(self.z.combine(columns, coef - point.coef))
            self._newton_step(columns, coef, residual, l1, l2, slack)
        return coef

    def _newton_step(self, columns: Array, coef: Array, residual: Array, l1: float, l2: float, slack: Array) -> None:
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
