"""Scoring rows whose absorbed effect the training rows could not estimate.

Such an effect is estimated from its own held-out rows, given the slopes, so the score is one within groups. Rows that
it would then fit exactly, such as singletons, are not scored.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.losses.base import Loss
from penreg.path.models import Path
from penreg.problem.group_system import GroupSystem
from penreg.problem.groups import Groups, fitted_perfectly
from penreg.problem.rows import Problem
from penreg.resampling.folds import Folds

NOTHING_TO_SCORE = "A fold holds only singletons of an absorbed effect, which cannot be scored. Use fewer folds."


def unknown_levels(problem: Problem, train: Array, test: Array) -> Array:
    """For each term and test row, whether the training rows leave its effect unknown."""
    groups = problem.groups
    assert groups is not None
    if groups.are_absorbed:
        train = train[groups.rows(train).without_perfect_fits(problem.loss.rows(train))]
    terms = zip(groups.codes, groups.sizes)
    terms = zip(groups.codes, groups.sizes)
    return np.array([np.bincount(codes[train], minlength=size)[codes[test]] == 0 for codes, size in terms])


def scorable(groups: Groups, loss: Loss, unknown: Array) -> Array:
    """The rows that their own effects would not fit exactly."""
    kept = np.arange(unknown.shape[1])
    while len(kept):
        exact = np.zeros(len(kept), bool)
        for codes, is_unknown in zip(groups.rows(kept).codes, unknown[:, kept]):
            exact |= is_unknown & ((np.bincount(codes)[codes] == 1) | fitted_perfectly(loss, kept, codes))
        if not exact.any():
            break
        kept = kept[~exact]
    return kept


def own_effects(groups: Groups, loss: Loss, unknown: Array, etas: Iterable[Array]) -> tuple[Groups, Array]:
    """The unknown levels alone, and for each linear predictor, what their effects must add to it."""
    only_unknown = replace(groups, slopes=tuple(unknown.astype(float)), factor_of=tuple(range(len(unknown))))
    system, found = GroupSystem(only_unknown, loss.weights) if loss.quadratic else None, [np.zeros(sum(groups.sizes))]
    for eta in etas:
        found.append(only_unknown.best_effects(loss, eta, found[-1], system))
    return only_unknown, np.array(found[1:])


def for_scoring(problem: Problem, path: Path, train: Array, test: Array) -> tuple[Path, Array]:
    """A path fitted on `train`, with the effects that it lacks; and those of the rows `test` that it can score."""
    if problem.groups is None or path.effects is None or not problem.absorbs:
        return path, test
    if not (unknown := unknown_levels(problem, train, test)).any():
        return path, test
    kept = scorable(problem.groups.rows(test), problem.loss.rows(test), unknown)
    if not len(kept):
        raise PenregError(NOTHING_TO_SCORE)
    test = test[kept]
    etas = (eta for part in path.chunks(len(test)) for eta in part.predict(problem, test))
    effects = own_effects(problem.groups.rows(test), problem.loss.rows(test), unknown[:, kept], etas)[1]
    return replace(path, effects=path.effects + effects), test


def held_out_whole(problem: Problem, repeats: Sequence[Folds]) -> list[int]:
    """The absorbed terms of which some fold holds out a whole group."""
    if not problem.absorbs:
        return []
    pairs = ((folds.train(fold), folds.test(fold)) for folds in repeats for fold in range(len(folds)))
    return np.flatnonzero(np.any([unknown_levels(problem, *pair).any(axis=1) for pair in pairs], axis=0)).tolist()
