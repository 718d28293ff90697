"""Random folds for Dask partitions, as delayed arrays. Every pass must give each row the same fold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.problem.dask_passes import lazily
from penreg.problem.partitioned import Partitioned, order_mark
from penreg.problem.rows import Problem
from penreg.resampling.splits import deal, generator, place


class OrderChanged(PenregError):
    """A partition's rows came in another order than in an earlier pass."""


def folds_by_position(data: Partitioned, nfolds: int, repeats: int, seed: int) -> list[list[Any]]:
    """The folds that the same rows would get in memory. A worker deals them, so the graph holds only the seed."""
    from dask import delayed

    hands = delayed(_deal_to_partitions)(data.counts, nfolds, repeats, seed)
    marked = list(enumerate(data.order_marks))
    return [
        lazily(_place, data.parts, each=[(hands[turn][at], mark) for at, mark in marked]) for turn in range(repeats)
    ]


def _deal_to_partitions(counts: Array, nfolds: int, repeats: int, seed: int) -> list[list[Sequence[Array]]]:
    random, dealt = generator(seed), []
    for _ in range(repeats):
        hands = deal(counts.sum(axis=0), nfolds, random)
        by_class = [np.split(hand, np.cumsum(own)[:-1]) for hand, own in zip(hands, counts.T)]
        dealt.append(list[Sequence[Array]](zip(*by_class)))
    return dealt


def _place(problem: Problem, hands_and_mark: tuple[Sequence[Array], int]) -> Array:
    hands, mark = hands_and_mark
    if order_mark(problem) != mark:
        raise OrderChanged("The rows of the Dask table change their order between passes.")
    return place(hands, problem.loss.fold_classes())


def folds_by_content(data: Partitioned, hashes: list[Any], nfolds: int, repeats: int, seed: int) -> list[list[Any]]:
    """Folds that follow from a hash of each row's values, for a table whose order cannot be trusted."""
    salts = generator(seed).integers(2**62, size=repeats).tolist()
    return [lazily(_by_hash, data.parts, nfolds, salt, each=hashes) for salt in salts]


def _by_hash(_: Problem, nfolds: int, salt: int, hashes: Array) -> Array:
    # Identical rows are exchangeable, so they can be dealt in turn. In one fold they would never predict each other.
    copy_number = pd.Series(hashes).groupby(hashes).cumcount().to_numpy()
    first_fold = pd.util.hash_array(hashes ^ np.uint64(salt)) % np.uint64(nfolds)
    return (first_fold.astype(np.int64) + copy_number) % nfolds
