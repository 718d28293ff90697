"""One round of training and test sets. A new kind of folds is a subclass that says what each trains on."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.resampling.splits import dense_codes

MOST_MERGED = 10  # the usual count of folds, whose test sets hold many pairs


def _in_one_fold(ids: Array, codes: Array) -> Array:
    some_fold = np.empty(codes.max() + 1, int)
    some_fold[codes] = ids
    return (np.bincount(codes, ids != some_fold[codes]) == 0)[codes]


@dataclass(frozen=True)
class Folds:
    """Each fold trains on all other rows. `ids` holds each row's fold from 0, or -1 if it is never held out."""

    ids: Array

    def __len__(self) -> int:
        return int(self.ids.max()) + 1

    def test(self, fold: int) -> Array:
        return np.flatnonzero(self.ids == fold)

    def train(self, fold: int) -> Array:
        return np.flatnonzero(self.ids != fold)

    def rounds(self) -> list[range]:
        """The folds, in runs that each test the same rows."""
        return [range(len(self))]

    def times_tested(self, folds: Sequence[int]) -> float:
        """How often these folds test a row, on average over the rows that they test."""
        return 1.0

    @property
    def trains_on_other_folds(self) -> bool:
        return bool(self.ids.min() >= 0)

    def with_pairs(self, has_pairs: Callable[[Array], bool], classes: Array | None) -> Folds | None:
        """Fewer and larger folds, each of which holds rows to compare; or None if there are no such folds."""
        sizes = np.bincount(self.ids + 1)[1:]
        events = sizes if classes is None else np.bincount(self.ids + 1, classes > 0)[1:]
        rank = np.argsort(np.lexsort((-sizes, -events / sizes)))  # dealing in this order spreads both classes
        for count in range(min(len(self) - 1, MOST_MERGED), 1, -1):
            merged = Folds((rank % count)[self.ids])
            if all(has_pairs(merged.test(fold)) for fold in range(count)):
                return merged
        return None

    def training_on_all_of(self, classes: Array) -> Folds:
        """The same folds, except that a class that lies in one of them is never held out."""
        kept = (self.ids >= 0) & ~_in_one_fold(self.ids, classes)
        ids = np.full(len(kept), -1)
        ids[kept] = dense_codes(self.ids[kept])
        return Folds(ids) if kept.any() else self

    def unseen_share(self, factors: Sequence[Array]) -> tuple[float, int]:
        """The share of held-out rows with a level that their training rows lack, and the factor most at fault."""
        by_factor = np.array([self.unseen(codes) for codes in factors])
        return float(by_factor.any(axis=0).mean()), int(by_factor.sum(axis=1).argmax())

    def unseen(self, codes: Array) -> Array:
        """For each held-out row, whether its training rows lack its level."""
        if self.trains_on_other_folds:  # then a level is unseen if it lies in one fold, which is quick to find
            return _in_one_fold(self.ids, codes)
        return np.concatenate([~np.isin(codes[self.test(k)], codes[self.train(k)]) for k in range(len(self))])


class RollingFolds(Folds):
    """Each block trains on all that came before it."""

    @classmethod
    def over(cls, times: Array, most: int) -> RollingFolds:
        later = times > np.sort(times)[(len(times) - 1) // 2]
        if not later.any():
            raise PenregError(
                "rolling leaves nothing to predict, since the later half of the rows is tied with the earlier. "
                "Use a finer time, or give splits."
            )
        rows_before = np.searchsorted(np.sort(times[later]), times[later])
        ids = np.full(len(times), -1)
        ids[later] = dense_codes(rows_before * most // len(rows_before))
        return cls(ids)

    def train(self, fold: int) -> Array:
        return np.flatnonzero(self.ids < fold)

    def with_pairs(self, has_pairs: Callable[[Array], bool], classes: Array | None) -> Folds | None:
        ids, block = self.ids.copy(), 0
        for fold in range(len(self)):
            ids[self.ids == fold] = block
            if has_pairs(np.flatnonzero(ids == block)):
                block += 1
        return RollingFolds(np.minimum(ids, block - 1)) if block else None


@dataclass(frozen=True)
class GivenFolds(Folds):
    """Pairs of training and test rows. A row that is tested several times has the id of its last test."""

    pairs: Sequence[tuple[Array, Array]]

    @classmethod
    def of(cls, pairs: Sequence[tuple[Array, Array]], n: int) -> GivenFolds:
        ids = np.full(n, -1)
        for fold, (_, test) in enumerate(pairs):
            ids[test] = fold
        return cls(ids, pairs)

    def __len__(self) -> int:
        return len(self.pairs)

    def test(self, fold: int) -> Array:
        return self.pairs[fold][1]

    def train(self, fold: int) -> Array:
        return self.pairs[fold][0]

    def rounds(self) -> list[range]:
        """Splits that test every row in turn, and then again, are repeats of one cross-validation."""
        tested = np.cumsum([len(test) for _, test in self.pairs])
        ends = (np.flatnonzero(tested % np.count_nonzero(self.ids >= 0) == 0) + 1).tolist()
        runs = [range(*pair) for pair in itertools.pairwise([0, *ends])]
        if ends[-1:] == [len(self)] and all(len(run) > 1 and self.times_tested(run) == 1 for run in runs):
            return runs
        return super().rounds()

    def times_tested(self, folds: Sequence[int]) -> float:
        tested = np.concatenate([self.test(fold) for fold in folds])
        return len(tested) / len(np.unique(tested))

    @property
    def trains_on_other_folds(self) -> bool:
        return False

    def with_pairs(self, has_pairs: Callable[[Array], bool], classes: Array | None) -> Folds | None:
        n = len(self.ids)
        tested_once = sum(len(test) for _, test in self.pairs) == n and self.ids.min() >= 0
        if tested_once and all(len(train) + len(test) == n for train, test in self.pairs):
            return Folds(self.ids).with_pairs(has_pairs, classes)
        kept = [pair for pair in self.pairs if has_pairs(pair[1])]
        return GivenFolds.of(kept, n) if kept else None
