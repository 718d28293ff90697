"""Random draws of rows. `classes` are codes to spread evenly, such as a classifier's classes or Cox's events."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError, whole

TIE_BREAK = 1e-9  # among folds with equally few rows of a group's classes, the smallest takes it


def generator(seed: int | None) -> np.random.Generator:
    return np.random.default_rng(None if seed is None else whole("seed", seed))


def dense_codes(labels: Array) -> Array:
    """Codes from 0, in the labels' order, with none skipped."""
    if labels.dtype.kind == "i" and labels.size and 0 <= labels.min() <= labels.max() <= 2 * labels.size:
        return (np.cumsum(np.bincount(labels.ravel()) > 0) - 1)[labels]  # many times quicker than sorting
    return np.unique(labels, return_inverse=True)[1].reshape(labels.shape)


def is_nested(codes: Array, outer: Array) -> bool:
    """Whether each level of `codes` lies within one level of `outer`."""
    outer_of = np.zeros(int(codes.max()) + 1, outer.dtype)
    outer_of[codes] = outer
    return bool((outer_of[codes] == outer).all())


def deal(counts: Sequence[int] | Array, nfolds: int, random: np.random.Generator) -> list[Array]:
    """Shuffled fold numbers for the rows of each class. Sizes differ by one at most, within and across classes."""
    hands, dealt = [], 0
    for count in counts:
        cycle = np.roll(np.arange(nfolds, dtype=np.min_scalar_type(nfolds)), -(dealt % nfolds))
        hand = np.tile(cycle, count // nfolds + 1)[:count]
        random.shuffle(hand)
        hands.append(hand)
        dealt += count
    return hands


def place(hands: Sequence[Array], classes: Array | None) -> Array:
    """Give each class's rows, in order, the numbers dealt to it."""
    if classes is None:
        return hands[0].astype(np.int64)
    folds = np.empty(len(classes), np.int64)
    for code, hand in enumerate(hands):
        folds[classes == code] = hand
    return folds


def random_folds(n: int, nfolds: int, classes: Array | None, random: np.random.Generator) -> Array:
    return place(deal([n] if classes is None else np.bincount(classes), nfolds, random), classes)


def grouped_folds(groups: Array, nfolds: int, classes: Array | None, random: np.random.Generator) -> Array:
    """Whole groups, in random order, each to the fold that has fewest rows like theirs."""
    classes = np.zeros(len(groups), int) if classes is None else classes
    shares = np.zeros((groups.max() + 1, classes.max() + 1))
    np.add.at(shares, (groups, classes), 1 / np.maximum(np.bincount(classes), 1)[classes])
    filled, fold_of = np.zeros((nfolds, shares.shape[1])), np.empty(len(shares), np.int64)
    for turn, group in enumerate(random.permutation(len(shares))):
        if turn < nfolds:
            fold_of[group] = turn
        else:
            fold_of[group] = (filled @ shares[group] + TIE_BREAK * filled.sum(axis=1)).argmin()
        filled[fold_of[group]] += shares[group]
    return fold_of[groups]


def training_mask(n: int, size: int, classes: Array | None, random: np.random.Generator) -> Array:
    """`size` random rows, with each class in proportion and, where there is room, present."""
    if not 2 <= size < n:
        raise PenregError(f"A training set of {size} of the {n} rows leaves too few to fit or to test on.")
    order = random.permutation(n)
    if classes is not None:
        shuffled, priority = classes[order], np.empty(n)
        for code, count in enumerate(np.bincount(classes)):
            evenly_spaced = (np.arange(count) + random.random()) / max(count, 1)
            evenly_spaced[:1] = 0
            priority[shuffled == code] = evenly_spaced
        order = order[np.argsort(priority, kind="stable")]
    mask = np.zeros(n, bool)
    mask[order[:size]] = True
    return mask


def members(codes: Array) -> list[Array]:
    """The rows of each code that occurs."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)


def resample(n: int, classes: Array | None, groups: Array | None, seed: int) -> Array:
    """Rows drawn with replacement: whole groups if there are any, or else within each class."""
    random = np.random.default_rng(seed)
    if groups is not None:
        rows_of = members(groups)
        return np.concatenate([rows_of[group] for group in random.integers(len(rows_of), size=len(rows_of))])
    pools = [np.arange(n)] if classes is None else members(classes)
    return np.concatenate([pool[random.integers(len(pool), size=len(pool))] for pool in pools])


def resample_seeds(seed: int | None, count: int) -> list[int]:
    """A seed for each resample, so that it does not matter which worker draws it."""
    return generator(seed).integers(2**62, size=count).tolist()
