"""Following a path on a screened set of columns, with a check of all the others after each run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from penreg.arrays import CHUNK, Array, pieces, ranks_of
from penreg.matrix.storage import ScaledColumns
from penreg.penalties.function import PenaltyFunction
from penreg.problem.row_objective import RowObjective
from penreg.solvers.task import Run, Task

CANDIDATES = 250  # so many idle columns cost less than one failed check
POSSIBLE, LIKELY = 0.5, 0.8  # shares of the lowest strength, which a column's entry must pass
MOST_SCREENED = 0.5  # of the columns of tall data. The rest will soon enter, and each new set needs a new Hessian.
MOST_TWINS = 4  # copies of a column, on average, that the search for candidates allows for
AXES = 4  # neighbouring residuals nearly lie in a subspace of so many dimensions
WIDE = 5  # columns for each one in the working set, from which bounding scores beats computing them
FEWEST_BOUNDED = 2**19  # values in the design. With fewer, all its scores cost less than finding the subspace.
LAST_WEIGHT = 100  # on the last residual, whose rough scores pick the next working set


class Strategy(NamedTuple):
    solve: Callable[[Array, Array, Array], Run]  # (columns, start, strengths)
    run_length: int
    screened: bool
    candidates: int = CANDIDATES  # idle columns in a working set, unless more are active


def follow_path(task: Task, strengths: Array, strategy: Strategy) -> Iterator[Run]:
    """Yield checked runs, in order, until every strength is solved."""
    coef, columns = task.start.copy(), np.flatnonzero(task.usable)
    usable_count = len(columns)
    screen = CandidateColumns(task, strategy.candidates) if strategy.screened else None
    done = 0
    while done < len(strengths):
        stretch = strengths[done : done + strategy.run_length]
        if screen is not None:
            columns = screen.working_set(coef, stretch[-1])
        if len(columns) == usable_count:
            screen = None
        run = strategy.solve(columns, coef, stretch)
        passed = len(run) if screen is None else screen.check(run, stretch)
        if passed:
            coef[:] = 0
            coef[:, columns] = run.coefs[passed - 1]
            done += passed
            run.points = []  # they hold a value for each row
            yield run if passed == len(run) else run.take(slice(passed))


class CandidateColumns:
    def __init__(self, task: Task, candidates: int) -> None:
        self.candidates = candidates
        self.task, penalty, usable = task, task.penalty, task.usable
        self.cheap_columns = task.objective.z is not None and not task.objective.z.dense
        is_lasso = penalty.coordinatewise and penalty.is_convex and not (penalty.limited or penalty.ridge.any())
        self.twins_stay_out = is_lasso and not self.cheap_columns  # one of them can carry the whole coefficient
        self.free = usable & (penalty.threshold == 0)
        self.per_threshold = np.divide(
            usable, penalty.threshold, out=np.zeros(len(usable)), where=penalty.threshold > 0
        )
        self.entry = _entry(penalty, task.start_score, self.per_threshold)
        self.forced, self.columns = self.free, np.flatnonzero(usable)
        count = len(self.columns)
        self.largest_set = MOST_SCREENED * count if count <= task.data.n else count

    def working_set(self, coef: Array, lowest: float) -> Array:
        """The columns to solve on. It stays the same object until it changes, so that solvers keep their state."""
        held = self.forced | coef.any(axis=0)
        mask = held.copy()
        mask[self._candidates(held, lowest)] = True
        if np.count_nonzero(mask) > self.largest_set:
            mask = self.task.usable
        if not mask.any():
            mask[self.columns[0]] = True
        columns = np.flatnonzero(self.task.penalty.whole_blocks(mask))
        if not np.array_equal(columns, self.columns):
            self.columns = columns
        return self.columns

    def _candidates(self, held: Array, lowest: float) -> Array:
        """The columns nearest to entering, among those not already held."""
        candidates = np.flatnonzero((self.entry > POSSIBLE * lowest) & ~held)
        wanted = self.entry[candidates] > LIKELY * lowest if self.cheap_columns else held
        room = max(self.candidates, int(np.count_nonzero(wanted)))
        # Under the null model, distinct columns of whole numbers often tie.
        if self.twins_stay_out and (held & ~self.free).any():
            candidates = self._without_twins(np.sort(self._keenest(candidates, MOST_TWINS * room)), held)
        return self._keenest(candidates, room)

    def _keenest(self, candidates: Array, count: int) -> Array:
        if len(candidates) <= count:
            return candidates
        return candidates[np.argpartition(self.entry[candidates], -count)[-count:]]

    def _without_twins(self, candidates: Array, held: Array) -> Array:
        """Copies of a column have its score, and would crowd out the others. `check` catches a tie by chance."""
        columns = np.concatenate([np.flatnonzero(held), candidates])
        firsts = columns[np.unique(ranks_of(self.entry[columns]), return_index=True)[1]]
        return firsts[~held[firsts]]

    def check(self, run: Run, strengths: Array) -> int:
        """How many of the run's solutions hold on all columns. Their `kkt` then covers all columns too."""
        penalty = self.task.penalty
        near, scores, last = self._large_scores(run, strengths)
        own_penalty = penalty.take(near) if len(near) < len(self.free) else penalty
        entries = _entry(own_penalty, scores, self.per_threshold[near])
        passed, suspects = self._first_failure(run, strengths, near, entries)
        self.entry, self.forced = _entry(penalty, last, self.per_threshold), self.free.copy()
        if passed < len(run):
            self.forced[suspects] = True
            self.forced[run.columns] |= run.coefs.any(axis=(0, 1))
        if passed == 0:  # without progress the set may only grow, so the search must end
            self.forced[run.columns] = True
        return passed

    def _large_scores(self, run: Run, strengths: Array) -> tuple[Array, Array, Array]:
        """Columns that include all whose scores pass their thresholds, those scores, and the last rough ones."""
        task, objective = self.task, self.task.objective
        wide = isinstance(objective, RowObjective) and _is_wide(objective.z, len(run.columns))
        if wide and task.penalty.coordinatewise and run.coefs.shape[1] == 1 and len(run) > AXES and strengths[-1] > 0:
            residuals = task.rows.residuals(run.columns, run.coefs, run.points)[:, 0]
            return bounded_scores(task.rows, residuals, strengths, task.penalty.threshold, task.optimality.size)
        scores = objective.scores(run.columns, run.coefs, run.points)
        return np.arange(scores.shape[-1]), scores, scores[-1].copy()

    def _first_failure(self, run: Run, strengths: Array, near: Array, entries: Array) -> tuple[int, Array]:
        """The first solution that a column outside spoils, and the columns that spoil it or later ones."""
        optimality, count = self.task.optimality, len(strengths)
        is_outside = np.ones(len(self.free), bool)
        is_outside[run.columns] = False
        outside = np.flatnonzero((entries > strengths[:, None]).any(axis=0) & is_outside[near])
        suspects = near[outside]
        if not len(suspects):
            return count, suspects
        excess = (entries[:, outside] - strengths[:, None]) * self.task.penalty.threshold[suspects]
        violation = excess / optimality.scale(suspects, strengths[:, None])
        worst = violation.max(axis=1)
        np.maximum(run.kkt, worst, out=run.kkt)
        failed = np.flatnonzero(worst > optimality.tol)
        if not len(failed):
            return count, suspects
        # The first failures are the telling ones: later solutions rest on a wrong set.
        first_violated = np.where(violation > 0, np.arange(count)[:, None], count).min(axis=0)
        order = np.lexsort((-violation[failed[0]], first_violated))
        return int(failed[0]), suspects[order[: max(self.candidates, len(run.columns))]]


def _is_wide(z: ScaledColumns, in_working_set: int) -> bool:
    return z.dense and z.p > WIDE * in_working_set and z.n * z.p >= FEWEST_BOUNDED


def _entry(penalty: PenaltyFunction, scores: Array, per_threshold: Array) -> Array:
    """The strength below which each column would leave zero."""
    net_score = penalty.dual_norm_within_limits(scores)
    net_score = net_score[..., 0, :] if net_score.shape[-2] == 1 else net_score.max(axis=-2)
    net_score *= per_threshold
    return net_score


def bounded_scores(
    objective: RowObjective, residuals: Array, strengths: Array, thresholds: Array, size: Array
) -> tuple[Array, Array, Array]:
    """`CandidateColumns._large_scores` from a few products. Cauchy and Schwarz bound what their subspace leaves out."""
    z, root = objective.z, np.sqrt(objective.loss.normalised_weights)
    relative = residuals / root / strengths[:, None]
    axes = np.linalg.svd(np.vstack([relative, LAST_WEIGHT * relative[-1]]), full_matrices=False)[2][:AXES]
    parts = relative @ axes.T
    margin = np.linalg.norm(relative - parts @ axes, axis=1).max()
    rough = parts @ z.correlate_all(axes * root)
    last = strengths[-1] * rough[-1:]
    unsure = np.flatnonzero(np.abs(rough, out=rough).max(axis=0) + margin * size >= thresholds)
    exact = np.empty((len(residuals), 1, len(unsure)))
    for part in pieces(len(unsure), CHUNK // z.n):
        exact[:, 0, part] = residuals @ z.block(unsure[part]).T
    return unsure, exact, last
