"""The inner step of proximal Newton under a penalty on whole groups."""

from __future__ import annotations

import numpy as np

from penreg.arrays import Array
from penreg.solvers.models import Model, conjugate_gradients
from penreg.solvers.objective import Objective, Point
from penreg.solvers.penalty import GroupPenalty, Penalty
from penreg.solvers.storage import kernels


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
        spans = zip(self.penalty.edges, self.penalty.edges[1:])
        bounds = [np.abs(self.hessian[a:b, a:b]).sum(axis=1).max() for a, b in spans]
        self.bound = np.repeat(np.maximum(bounds, 1e-290), self.penalty.widths)

    def minimise(self, point: Point, l1: float, l2: float, slack: Array) -> Array:
        penalty, places, hessian, bound = self.penalty, self.places, self.hessian, self.bound
        coef, score = point.coef.take(places, axis=1), point.score.take(places, axis=1)
        live = np.flatnonzero(penalty.magnitude(coef)[0] + (penalty.magnitude(score)[0] >= 0.95 * l1 * penalty.l1))
        if len(places) > 300 and 0 < len(live) < 0.8 * len(places):  # sweeps cost in proportion to the matrix
            penalty, places, bound = penalty.take(live), places[live], bound[live]
            hessian, coef, score = (hessian[live].take(live, axis=1), coef.take(live, axis=1), score.take(live, axis=1))
        firsts, slack = penalty.edges[:-1], slack[places]
        problem = (penalty.edges, bound[firsts], l1 * penalty.l1[firsts], l2 * penalty.l2[firsts], slack[firsts] / 2)
        sweeps = int(np.clip(coef.size / 5, 20, 3e9 / (coef.size * len(hessian)) + 2))
        for _ in range(100):
            if kernels("blocks").sweep(hessian, *problem, 1.3, sweeps, coef, score, 0 * coef) <= 1:
                break
            _newton_on_groups(hessian, penalty, coef, score, l1, l2, slack)
        result = point.coef.copy()
        result[:, places] = coef
        return result


def _newton_on_groups(
    gram: Array, whole: GroupPenalty, coef: Array, score: Array, l1: float, l2: float, slack: Array
) -> None:
    active = np.flatnonzero(whole.magnitude(coef)[0])
    if not len(active):
        return
    penalty, rows, b = whole.take(active), gram[active], coef[:, active]
    hessian, pull = rows[:, active], score[:, active] - penalty.gradient(b, l1, l2)
    if b.size <= 1200:
        matrix = penalty.hessian(b, l1, l2) + (np.kron(np.eye(len(b)), hessian) if len(b) > 1 else hessian)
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
