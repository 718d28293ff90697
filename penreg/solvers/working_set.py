"""Following a path on a screened set of columns, with a check of all the others after each run."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from penreg.arrays import Array
from penreg.solvers.newton import Newton
from penreg.solvers.objective import GramObjective, Objective, RowObjective
from penreg.solvers.penalty import Penalty
from penreg.solvers.runs import LeastSquares, Run, Tolerance

RUN = 16  # lambdas solved between checks, so that one matrix product checks them all
CANDIDATES = 250


@dataclass(frozen=True)
class Setting:
    """A standardised problem, and its solution with every penalised coefficient at zero."""

    objective: Objective
    penalty: Penalty
    usable: Array  # a mask of columns
    tolerance: Tolerance
    start: Array
    start_score: Array


def follow(setting: Setting, l1s: Array, l2s: Array) -> Iterator[Run]:
    """Yield checked runs, in order, until every pair of strengths is solved."""
    objective, penalty, usable, tolerance = (setting.objective, setting.penalty, setting.usable, setting.tolerance)
    coef, everything = setting.start.copy(), np.flatnonzero(usable)
    newton, least_squares = Newton(objective, penalty, tolerance), None
    if objective.loss.quadratic and not penalty.grouped and len(coef) == 1:
        least_squares = _least_squares(setting)
    screened = l1s[0] > 0 and len(everything) > CANDIDATES
    screened &= not (least_squares and isinstance(objective, GramObjective))
    if screened:
        free = usable & (penalty.l1 == 0)
        per_threshold = np.divide(usable, penalty.l1, out=np.zeros(len(usable)), where=penalty.l1 > 0)
        entry, forced = _entry(penalty, setting.start_score, per_threshold), free
    cheap = isinstance(objective, RowObjective) and not objective.z.dense
    # An unscreened run of a small problem costs less than the Python around it.
    length = 250 if least_squares and len(everything) <= 50 else RUN if least_squares or screened else 4
    length //= 2 if cheap and screened else 1
    done, columns = 0, everything
    while done < len(l1s):
        part = slice(done, done + length)
        if screened:
            held = forced | coef.any(axis=0)
            columns = _choose(penalty.whole(held | _likely(entry, held, l1s[part][-1], cheap)), columns)
        solver = least_squares if least_squares and objective.prefers_gram(columns) else newton
        run = solver.solve(columns, coef, l1s[part], l2s[part])
        passed = len(run.kkt)
        if len(columns) < len(everything):
            solved = (columns, run.coefs, run.points)
            near, scores, last = objective.large_scores(*solved, l1s[part], penalty.l1, tolerance.size)
            entries = _entry(penalty.take(near) if len(near) < len(usable) else penalty, scores, per_threshold[near])
            passed, suspects = _check(setting, run, near, entries, l1s[part], l2s[part])
            entry, forced = _entry(penalty, last, per_threshold), free.copy()
            if passed < len(run.kkt):
                forced[suspects] = True
                # Without progress the set may only grow, so the loop must end.
                forced[columns] |= run.coefs.any(axis=(0, 1)) | (passed == 0)
        elif screened:
            screened = False
        if passed:
            coef[:] = 0
            coef[:, columns] = run.coefs[passed - 1]
            done += passed
            yield run.first(passed)


def _least_squares(setting: Setting) -> LeastSquares:
    objective, nothing = setting.objective, np.empty(0, np.int64)
    if isinstance(objective, GramObjective):
        linear, squares = objective.linear[0], objective.squares
    else:
        origin = objective.at(nothing, np.empty((1, 0)))
        moved = setting.start.any()
        linear = (objective.scores(nothing, origin.coef[None], [origin])[0] if moved else setting.start_score)[0]
        squares = 2 * objective.value(origin)
    return LeastSquares(objective, setting.penalty, setting.tolerance, linear, squares)


def _entry(penalty: Penalty, scores: Array, per_threshold: Array) -> Array:
    """The L1 strength below which each column would leave zero."""
    pull = penalty.pull(scores)
    pull = pull[..., 0, :] if pull.shape[-2] == 1 else pull.max(axis=-2)
    pull *= per_threshold
    return pull


def _likely(entry: Array, held: Array, lowest: float, cheap: bool) -> Array:
    """The columns nearest to entering, among those not already held. `cheap` ones need no rationing."""
    candidates = np.flatnonzero((entry > 0.5 * lowest) & ~held)
    room = max(CANDIDATES, int(np.count_nonzero(entry[candidates] > 0.8 * lowest if cheap else held)))
    if len(candidates) > room:
        candidates = candidates[np.argpartition(entry[candidates], -room)[-room:]]
    mask = np.zeros(len(entry), bool)
    mask[candidates] = True
    return mask


def _choose(mask: Array, previous: Array) -> Array:
    """The masked columns, as the same object if they have not changed, so that solvers keep their state."""
    columns = np.flatnonzero(mask) if mask.any() else previous[:1]
    return previous if np.array_equal(columns, previous) else columns


def _check(setting: Setting, run: Run, near: Array, entries: Array, l1s: Array, l2s: Array) -> tuple[int, Array]:
    """How many of the run's solutions hold on all columns, and the columns that spoil the rest."""
    outside = np.flatnonzero((entries > l1s[:, None]).any(axis=0))
    outside = outside[~np.isin(near[outside], run.columns)]
    suspects, tolerance = near[outside], setting.tolerance
    if not len(suspects):
        return len(l1s), suspects
    excess = (entries[:, outside] - l1s[:, None]) * setting.penalty.l1[suspects]
    violation = excess / tolerance.yardstick(suspects, (l1s + l2s)[:, None], tolerance.spread)
    worst = violation.max(axis=1)
    np.maximum(run.kkt, worst, out=run.kkt)
    failed = np.flatnonzero(worst > tolerance.tol)
    # The first failures are the telling ones: later solutions rest on a wrong set.
    room = max(CANDIDATES, len(run.columns))
    first_failure = np.where(violation > 0, np.arange(len(l1s))[:, None], len(l1s)).min(axis=0)
    order = np.lexsort((-violation[failed[0] if len(failed) else -1], first_failure))
    return (int(failed[0]) if len(failed) else len(l1s)), suspects[order[:room]]
