"""Folds and training sets."""

from collections.abc import Sequence

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError, whole


def generator(seed: int | None) -> np.random.Generator:
    return np.random.default_rng(None if seed is None else whole("seed", seed))


def deal(counts: Sequence[int] | Array, nfolds: int, random: np.random.Generator) -> list[Array]:
    """Shuffled fold numbers for the rows of each stratum. Sizes differ by one at most, within and across them."""
    hands, dealt = [], 0
    for count in counts:
        cycle = np.roll(np.arange(nfolds, dtype=np.min_scalar_type(nfolds)), -(dealt % nfolds))
        hand = np.tile(cycle, count // nfolds + 1)[:count]
        random.shuffle(hand)
        hands.append(hand)
        dealt += count
    return hands


def place(hands: Sequence[Array], strata: Array | None) -> Array:
    """Give each stratum's rows, in order, the numbers dealt to it."""
    if strata is None:
        return hands[0].astype(np.int64)
    folds = np.empty(len(strata), np.int64)
    for stratum, hand in enumerate(hands):
        folds[strata == stratum] = hand
    return folds


def random_folds(n: int, nfolds: int, strata: Array | None, random: np.random.Generator) -> Array:
    return place(deal([n] if strata is None else np.bincount(strata), nfolds, random), strata)


def grouped_folds(groups: Array, nfolds: int, strata: Array | None, random: np.random.Generator) -> Array:
    """Whole groups, in random order, each to the fold that has fewest rows like theirs."""
    strata = np.zeros(len(groups), int) if strata is None else strata
    table = np.zeros((groups.max() + 1, strata.max() + 1))
    np.add.at(table, (groups, strata), 1 / np.maximum(np.bincount(strata), 1)[strata])
    filled, fold_of = np.zeros((nfolds, table.shape[1])), np.empty(len(table), np.int64)
    for at, group in enumerate(random.permutation(len(table))):
        fold_of[group] = at if at < nfolds else (filled @ table[group] + 1e-9 * filled.sum(axis=1)).argmin()
        filled[fold_of[group]] += table[group]
    return fold_of[groups]


def training_mask(n: int, size: int, strata: Array | None, random: np.random.Generator) -> Array:
    """`size` random rows, with each stratum in proportion and, where there is room, present."""
    if not 2 <= size < n:
        raise PenregError(f"A training set of {size} of the {n} rows leaves too few to fit or to test on.")
    order = random.permutation(n)
    if strata is not None:
        shuffled, key = strata[order], np.empty(n)
        for stratum, count in enumerate(np.bincount(strata)):
            key[shuffled == stratum] = (np.arange(count) + random.random()) / max(count, 1) * (np.arange(count) > 0)
        order = order[np.argsort(key, kind="stable")]
    mask = np.zeros(n, bool)
    mask[order[:size]] = True
    return mask
