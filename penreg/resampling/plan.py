"""How to cross-validate, as a value that can draw folds on any rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError, number, warn, whole
from penreg.losses.base import Loss, Measure
from penreg.problem.rows import Problem
from penreg.resampling import splits
from penreg.resampling.folds import Folds, GivenFolds, RollingFolds

MOST_FITS = 1_000_000  # leave-one-out on any table that fits in memory, and far more than repeats are worth


class AtMost(int):
    """A count of folds that shrinks to fit small data, whereas a stated one is an error."""


TEN_FOLDS: int = AtMost(10)


@dataclass(frozen=True)
class Drawn:
    repeats: Sequence[Folds]
    description: str
    seed: int | None  # None if nothing was random


@dataclass(frozen=True)
class CvPlan:
    """Arrays have an entry for each row used."""

    nfolds: int = TEN_FOLDS
    foldid: Array | None = None  # codes, with a row for each repeat
    groups: Array | None = None
    rolling: Array | None = None  # ranks in time
    splits: Sequence[tuple[Array, Array]] | None = None
    stratify: bool = True
    repeats: int = 1
    holdout: float | None = None
    seed: int | None = 0
    measure: str | None = None
    by: str = "lambda"

    def on_rows(self, rows: Array) -> CvPlan:
        """The same plan for some of the rows."""
        plan = replace(self, nfolds=AtMost(self.nfolds))
        if self.foldid is not None:
            return replace(plan, foldid=np.array([splits.dense_codes(each[rows]) for each in self.foldid]))
        if self.rolling is not None:
            return replace(plan, rolling=self.rolling[rows])
        if self.splits is not None:
            pairs = [tuple(np.flatnonzero(np.isin(rows, side)) for side in pair) for pair in self.splits]
            return replace(plan, splits=[(train, test) for train, test in pairs if len(train) > 1 and len(test)])
        return plan if self.groups is None else replace(plan, groups=self.groups[rows])

    def fold_count(self, units: int, noun: str) -> int:
        count = min(self.nfolds, units) if isinstance(self.nfolds, AtMost) else whole("nfolds", self.nfolds, 2)
        if units < 2:
            raise PenregError(f"Cross-validation needs at least two {noun}, and there is only one.")
        if count > units:
            raise PenregError(f"nfolds={count} is more than the {units:,} {noun}. Use nfolds={units} or fewer.")
        self._check_work(count)
        return count

    def _check_work(self, count: int) -> None:
        if count * self.repeats > MOST_FITS:
            raise PenregError(
                f"repeats={self.repeats:,} would take {count * self.repeats:,} fits, and the limit is "
                f"{MOST_FITS:,}. Lower repeats or nfolds."
            )

    def advise(self, problem: Problem) -> None:
        by_row = all(each is None for each in (self.foldid, self.groups, self.rolling, self.splits, problem.clusters))
        if by_row and (advice := problem.loss.splitting_advice):
            warn(advice)

    def draw(self, problem: Problem) -> Drawn:
        if self.foldid is not None:
            folds = [Folds(each) for each in self.foldid]
            if min(map(len, folds)) < 2:
                raise PenregError("foldid leaves these rows in one fold. Give more folds.")
            return _repeated(folds, f"cross-validation on {len(folds[0])} given folds", None)
        if self.splits is not None:
            if not self.splits:
                raise PenregError("None of splits has both training and test rows among these rows.")
            return Drawn(
                [GivenFolds.of(self.splits, problem.n)], f"validation on {len(self.splits)} given splits", None
            )
        if self.rolling is not None:
            blocks = RollingFolds.over(self.rolling, min(whole("nfolds", self.nfolds, 1), problem.n))
            return Drawn([blocks], f"rolling validation on {len(blocks)} later blocks", None)
        groups = problem.clusters if self.groups is None else self.groups
        classes = problem.loss.fold_classes() if self.stratify else None
        drawn = (
            self._of_rows(problem.n, classes)
            if groups is None
            else self._of_groups(splits.dense_codes(groups), classes)
        )
        if problem.loss.cut_labels and (every := problem.loss.fold_classes()) is not None:  # each cut needs its levels
            return replace(drawn, repeats=[folds.training_on_all_of(every) for folds in drawn.repeats])
        return drawn

    def _of_rows(self, n: int, classes: Array | None) -> Drawn:
        random, rounds = splits.generator(self.seed), range(self.repeats)
        if self.holdout is not None:
            held_out = [self._held_out(n, classes, random) for _ in rounds]
            return _repeated(list(map(Folds, held_out)), f"hold-out of {self.holdout:.0%}", self.seed)
        count = self.fold_count(n, "rows")
        if count == n:
            return _repeated([Folds(np.arange(n)) for _ in rounds], "leave-one-out cross-validation", self.seed)
        folds = [Folds(splits.random_folds(n, count, classes, random)) for _ in rounds]
        kind = "" if classes is None else "stratified "
        return _repeated(folds, f"{kind}{count}-fold cross-validation", self.seed)

    def _of_groups(self, groups: Array, classes: Array | None) -> Drawn:
        random, rounds, units = splits.generator(self.seed), range(self.repeats), int(groups.max()) + 1
        if self.holdout is not None:
            held_out = [self._held_out(units, None, random)[groups] for _ in rounds]
            return _repeated(list(map(Folds, held_out)), f"grouped hold-out of {self.holdout:.0%}", self.seed)
        count = self.fold_count(units, "groups")
        folds = [Folds(splits.grouped_folds(groups, count, classes, random)) for _ in rounds]
        return _repeated(folds, f"grouped {count}-fold cross-validation", self.seed)

    def _held_out(self, units: int, classes: Array | None, random: np.random.Generator) -> Array:
        self._check_work(1)
        size = units - round(number("holdout", self.holdout, 0, 1, strict=True) * units)
        return np.where(splits.training_mask(units, size, classes, random), -1, 0)


def _repeated(repeats: Sequence[Folds], description: str, seed: int | None) -> Drawn:
    if len(repeats) > 1:
        description += f", repeated {len(repeats)} times"
    return Drawn(repeats, description, seed)


def with_pairs(drawn: Drawn, loss: Loss, measure: Measure) -> Drawn:
    """Folds on which a measure such as the AUC can compare two rows that one model did not see."""

    def has_pairs(rows: Array) -> bool:
        tied = np.zeros((1, loss.n_responses, len(rows)))
        return bool(np.isfinite(measure.score(loss.rows(rows), tied)).all())

    repeats, changed = list(drawn.repeats), False
    for at, folds in enumerate(repeats):
        if all(has_pairs(folds.test(fold)) for fold in range(len(folds))):
            continue
        if (fewer := folds.with_pairs(has_pairs, loss.fold_classes())) is None:
            raise PenregError(
                f"{measure.label} cannot be computed on the held-out rows, which hold too few events or non-events "
                "to compare. Hold out more of them, or use another measure."
            )
        repeats[at], changed = fewer, True
    if not changed:
        return drawn
    given = isinstance(drawn.repeats[0], GivenFolds)
    before, after = len(drawn.repeats[0]), min(map(len, repeats))
    warn(
        f"{measure.label} compares rows within a fold, and some of the {before:,} folds hold no pair to compare. "
        f"They are merged into {after}{'; splits that overlap are left out instead' if given else ''}."
    )
    return Drawn(repeats, f"{drawn.description}, merged into {after} folds", drawn.seed)
