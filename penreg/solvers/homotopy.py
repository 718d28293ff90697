"""The exact lasso path, knot by knot, for losses that are quadratic in a zone and linear outside it.

This is LARS with the lasso modification (Efron and others, 2004), with Rosset and Zhu's (2007) extra
events for Huber's loss: a residual crosses the edge of the zone.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from penreg.arrays import Array
from penreg.solvers.objective import RowObjective
from penreg.solvers.runs import Run
from penreg.solvers.space import Space


@dataclass
class Knots:
    """Coefficients are linear between knots. Two knots at one strength are a jump."""

    strengths: Array
    columns: Array
    coefs: Array
    actions: tuple[int, ...]
    finished: bool

    def at(self, strengths: Array) -> Array:
        after = np.minimum(np.searchsorted(-self.strengths, -strengths), len(self.strengths) - 1)
        before = np.maximum(after - 1, 0)
        gap = self.strengths[before] - self.strengths[after]
        back = np.divide(strengths - self.strengths[after], gap, out=np.zeros(len(gap)), where=gap > 0)
        back = np.clip(back, 0, 1)[:, None]
        return (1 - back) * self.coefs[after] + back * self.coefs[before]


def measured(space: Space, columns: Array, coefs: Array, strengths: Array) -> Run:
    """A run for lasso solutions found by other means, with their losses and violations."""
    objective, tolerance, usable = space.objective, space.tolerance, np.flatnonzero(space.usable)
    assert isinstance(objective, RowObjective)
    coefs, penalty = np.ascontiguousarray(coefs), space.penalty.take(usable)
    values, kkt, full = np.empty(len(coefs)), np.empty(len(coefs)), np.zeros(len(space.usable))
    for at, (coef, strength) in enumerate(zip(coefs, strengths)):
        full[columns] = coef
        point = objective.at(usable, full[None, usable])
        magnitude = np.hypot(objective.spread(point), np.linalg.norm(coef * tolerance.size[columns]))
        violation = penalty.violation(point.coef, point.score, strength, 0.0)
        values[at] = objective.value(point)
        kkt[at] = (violation / tolerance.yardstick(usable, strength, magnitude)).max(initial=0)
    return Run(columns, coefs[:, None], values, kkt)


def _direction(hessian: Array, pull: Array) -> tuple[Array, float]:
    """How the coefficients move, and how fast the strength falls: 1, or 0 along a flat direction."""
    if not len(pull):
        return pull, 1.0
    factor, failed = dpotrf(hessian)
    if not failed and (factor.diagonal() ** 2 > 1e-10 * hessian.diagonal()).all():
        return dpotrs(factor, pull)[0], 1.0
    values, vectors = np.linalg.eigh(hessian)
    flat, parts = values <= 1e-11 * values[-1], pull @ vectors
    if np.linalg.norm(parts[flat]) > 1e-7 * np.linalg.norm(pull):
        return vectors[:, flat] @ parts[flat], 0.0
    return vectors[:, ~flat] @ (parts[~flat] / values[~flat]), 1.0


def trace_knots(space: Space, floor: float, leaving: bool = True) -> Knots:
    """Follow the path down to the strength `floor`. Without `leaving`, this is plain LAR."""
    objective, factors = space.objective, space.penalty.l1
    assert isinstance(objective, RowObjective) and objective.loss.zone is not None
    z, loss, zone = objective.z, objective.loss, objective.loss.zone
    root, everything = np.sqrt(loss.share), np.arange(len(factors))
    active = np.flatnonzero(space.usable & (factors == 0))
    outside = space.usable & (factors > 0)
    coef, signs, block = space.setting.start[0, active], np.zeros(len(active)), z.block(active)
    residual = loss.y[0] - coef @ block - (0 if objective.offset is None else objective.offset[0])
    inside = np.abs(residual) <= zone
    hessian = (block * (loss.share * inside)) @ block.T
    score = space.setting.start_score[0].copy()
    strength = top = float((np.abs(score[outside]) / factors[outside]).max(initial=0))
    knots, actions, spanned = [(strength, active, coef.copy())], [], np.zeros(len(factors), bool)
    finished = False
    for _ in range(100 + 50 * (min(z.n, z.p) + z.n * bool(np.isfinite(zone)))):
        if finished := strength <= floor:
            break
        step, pace = _direction(hessian, signs * factors[active])
        in_eta = step @ block
        drift = z.correlate(everything, (in_eta * loss.share * inside)[None])[0] * pace
        with np.errstate(divide="ignore", invalid="ignore"):
            waiting = outside & ~spanned & (pace > 0)
            up = _distance(strength * factors - score, factors - drift, waiting, 1e-9 * factors)
            down = _distance(strength * factors + score, factors + drift, waiting, 1e-9 * factors)
            zero = _distance(signs * coef, -signs * step, leaving, 0.0)
            # A row inside heads for the edge in front of it; one outside, for the edge that it left.
            ahead = residual * np.sign(in_eta)
            gaps = np.where(inside, zone + ahead, ahead - zone)
            edge = _distance(gaps, np.abs(in_eta), inside | (ahead > 0), 1e-11 * np.abs(in_eta).max())
            end = (strength - floor) / pace if pace else np.inf
        distances = [end, zero.min(initial=np.inf), edge.min(), up.min(), down.min()]
        event = int(np.argmin(distances))
        if end <= distances[event] + 1e-11 * top:
            event = 0
        length = distances[event]
        if not np.isfinite(length):
            break
        coef += length * step
        residual -= length * in_eta
        score -= length * drift
        strength = floor if event == 0 else strength - length * pace
        if event == 1:
            gone = int(zero.argmin())
            kept = np.arange(len(active)) != gone
            actions.append(-int(active[gone]) - 1)
            outside[active[gone]], spanned[:] = True, False
            active, coef, signs, block = active[kept], coef[kept], signs[kept], block[kept]
            hessian = hessian[kept][:, kept]
        elif event == 2:
            row = int(edge.argmin())
            inside[row] = not inside[row]
            vector = block[:, row] * root[row]
            hessian += (vector if inside[row] else -vector)[:, None] * vector
        if length > 0:
            knots.append((strength, active, coef.copy()))
        if event > 2:
            j = int((up if event == 3 else down).argmin())
            grown = np.concatenate([block, z.block(everything[j : j + 1])])
            products = grown @ (grown[-1] * loss.share * inside)
            if not np.isfinite(zone) and _is_spanned(hessian, products):
                spanned[j] = True
                continue
            block, bordered = grown, np.empty((len(grown), len(grown)))
            bordered[:-1, :-1], bordered[-1], bordered[:, -1] = hessian, products, products
            hessian, outside[j] = bordered, False
            active, coef, signs = np.append(active, j), np.append(coef, 0), np.append(signs, 7.0 - 2 * event)
            actions.append(j + 1)
    columns = np.unique(np.concatenate([members for _, members, _ in knots]))
    coefs = np.zeros((len(knots), len(columns)))
    for row_of, (_, members, values) in zip(coefs, knots):
        row_of[np.searchsorted(columns, members)] = values
    return Knots(np.array([knot[0] for knot in knots]), columns, coefs, tuple(actions), finished)


def _distance(gap: Array, speed: Array, possible: Array | bool, slowest: Array | float) -> Array:
    return np.where(possible & (speed > slowest), np.maximum(gap, 0) / speed, np.inf)


def _is_spanned(hessian: Array, products: Array) -> bool:
    explained = products[:-1] @ _direction(hessian, products[:-1])[0]
    return bool(products[-1] - explained <= 1e-10 * products[-1])
