"""How to cross-validate, as a value that can draw folds on any rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design.rows_used import RowsUsed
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
    groups: Array | Literal[False] | None = None  # False splits the rows, whatever clusters or random effects they have
    rolling: Array | None = None  # ranks in time
    splits: Sequence[tuple[Array, Array]] | None = None
    splitter: Any = None  # scikit-learn's, which is asked afresh for any other rows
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
        if self.groups is False and len(np.unique(rows)) < len(rows):  # copies of a row must share a fold
            return replace(plan, groups=rows)
        return replace(plan, groups=self.groups[rows]) if isinstance(self.groups, np.ndarray) else plan

    def units(self, problem: Problem, random_factor: Array | None = None) -> Array | None:
        """Codes of the rows that stay together: the caller's groups, or the clusters, or the `random_factor`."""
        if self.groups is not None:
            return None if self.groups is False else self.groups
        if problem.clusters is not None:
            return problem.clusters
        return random_factor if all(each is None for each in self._fixed) else None

    def settled(self, problem: Problem, random_factor: Array | None) -> CvPlan:
        """The plan, which splits the rows if it asks for more folds than the `random_factor` has levels."""
        if random_factor is None or isinstance(self.nfolds, AtMost) or self.holdout is not None:
            return self
        too_few = self.units(problem) is None and whole("nfolds", self.nfolds, 1) > len(np.unique(random_factor))
        return replace(self, groups=False) if too_few else self

    @property
    def _fixed(self) -> tuple[Any, ...]:
        """The arguments that leave no folds to draw."""
        return self.foldid, self.rolling, self.splits, self.splitter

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

    def advise(self, problem: Problem, random_factor: Array | None = None) -> None:
        by_row = all(each is None for each in (*self._fixed, self.units(problem, random_factor)))
        if by_row and (advice := problem.loss.splitting_advice):
            warn(advice)

    def draw(self, problem: Problem, random_factor: Array | None = None) -> Drawn:
        groups = self.units(problem, random_factor)
        if self.foldid is not None:
            folds = [Folds(each) for each in self.foldid]
            if min(map(len, folds)) < 2:
                raise PenregError("foldid leaves these rows in one fold. Give at least three folds.")
            return _repeated(folds, f"cross-validation on {len(folds[0])} given folds", None)
        if (pairs := self.splits if self.splitter is None else _split_by(self.splitter, problem, groups)) is not None:
            if not pairs:
                raise PenregError("None of splits has both training and test rows among these rows.")
            return Drawn([GivenFolds.of(pairs, problem.n)], f"validation on {len(pairs)} given splits", None)
        if self.rolling is not None:
            blocks = RollingFolds.over(self.rolling, min(whole("nfolds", self.nfolds, 1), problem.n))
            return Drawn([blocks], f"rolling validation on {len(blocks)} later blocks", None)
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


def checked_pairs(given: Any, rows: RowsUsed) -> list[tuple[Array, Array]]:
    """Pairs of training and test positions in the data, as positions among the rows used."""
    pairs = []
    for count, pair in enumerate(given if pd.api.types.is_list_like(given) else [given], 1):
        if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
            raise PenregError("splits must be a scikit-learn splitter, or a list of (training, test) positions.")
        train, test = (rows.positions(side, "Each of splits must list its rows") for side in pair)
        if len(both := np.intersect1d(train, test)):
            raise PenregError(
                f"In split {count}, the training and test rows overlap, as at position {rows.used[both[0]]}. "
                "Keep them apart."
            )
        if len(train) < 2 or not len(test):
            raise PenregError(f"Split {count} needs at least two training rows and one test row that the fit used.")
        pairs.append((train, test))
    if not pairs:
        raise PenregError("splits is empty. Give at least one pair of training and test positions.")
    return pairs


def _split_by(splitter: Any, problem: Problem, groups: Array | None) -> list[tuple[Array, Array]]:
    classes = problem.loss.fold_classes()
    y = problem.loss.y[0] if classes is None else classes
    try:
        pairs = list(splitter.split(np.empty((problem.n, 1)), y, groups))
    except ValueError as error:
        raise PenregError(f"splits cannot split these rows: {error}") from error
    return checked_pairs(pairs, RowsUsed(problem.n, np.arange(problem.n)))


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
