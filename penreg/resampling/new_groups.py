"""Folds and resamples of rows that have random or absorbed effects: which groups stay whole, and how new ones score."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.path.models import Path
from penreg.problem.group_system import GroupSystem
from penreg.problem.grouped import GroupedProblem
from penreg.problem.groups import Groups
from penreg.problem.rows import Problem
from penreg.resampling.folds import Folds
from penreg.resampling.splits import dense_codes, is_nested

FEWEST_LEVELS = 5  # of a random factor that makes the folds. With fewer, a training set could hardly tell its variance.


def outermost_random_factor(groups: Groups | None) -> Array | None:
    """The codes of the first random factor with enough levels that lies within no other such factor."""
    if groups is None or groups.are_absorbed:
        return None
    factors = [codes for codes, size in zip(groups.codes, groups.sizes) if size - 1 >= FEWEST_LEVELS]
    for codes in factors:
        if not any(other.max() < codes.max() and is_nested(codes, other) for other in factors):
            return codes
    return None


def held_out_whole(groups: Groups | None, repeats: Sequence[Folds]) -> list[int]:
    """The terms of which every held-out row has a level that its training rows lack."""
    terms = enumerate(() if groups is None else groups.codes)
    return [at for at, codes in terms if all(folds.unseen(codes).all() for folds in repeats)]


def drawn_whole(groups: Groups | None, units: Array | None) -> list[int]:
    """The terms whose levels each lie within one of the `units` that a bootstrap draws."""
    if groups is None or units is None:
        return []
    return [at for at, codes in enumerate(groups.codes) if is_nested(codes, units)]


def with_copies_apart(problem: Problem, rows: Array, terms: Collection[int]) -> Problem:
    """A resample, of the original `rows`, in which a group of some `terms` that is drawn twice is two groups.

    As one group it would share one effect, and count little more than once towards what varies between groups.
    """
    groups = problem.groups
    if not isinstance(problem, GroupedProblem) or groups is None or not terms:
        return problem
    if groups.are_absorbed and not problem.loss.classes:  # the copies' effects are then equal anyway
        return problem
    copy_number, codes, sizes = pd.Series(rows).groupby(rows).cumcount().to_numpy(), [*groups.codes], [*groups.sizes]
    for at in terms:
        codes[at] = dense_codes(codes[at] + sizes[at] * copy_number)
        sizes[at] = int(codes[at].max()) + 2  # the last level stands for unseen ones
    return GroupedProblem(problem.plain, replace(groups, codes=tuple(codes), sizes=tuple(sizes)))


def as_new_groups(problem: Problem, terms: Collection[int]) -> Problem:
    """The same rows, as if their levels of some `terms` had not been seen."""
    if not isinstance(problem, GroupedProblem) or not terms:
        return problem
    groups = problem.groups
    codes = (np.full(problem.n, groups.sizes[at] - 1) if at in terms else own for at, own in enumerate(groups.codes))
    return GroupedProblem(problem.plain, replace(groups, codes=tuple(codes)))


def unknown_levels(problem: Problem, train: Array, test: Array) -> Array:
    """For each term and test row, whether the training rows leave its effect unknown."""
    groups = problem.groups
    assert groups is not None
    if groups.are_absorbed:
        train = train[groups.rows(train).without_perfect_fits(problem.loss.rows(train))]
    terms = zip(groups.codes, groups.sizes)
    return np.array([np.bincount(codes[train], minlength=size)[codes[test]] == 0 for codes, size in terms])


def for_scoring(problem: Problem, path: Path, train: Array, test: Array) -> tuple[Path, Array]:
    """A path fitted on `train`, with the absorbed effects that it lacks; and the rows of `test` that it can score.

    Absorbing leaves the slopes only what varies within groups, so that is what must choose lambda. Each new group
    gets the effect that makes its mean prediction the training rows' mean response. No held-out response enters.
    A new group of one row would get that mean from every model, and is not scored.
    """
    if problem.groups is None or path.effects is None or not problem.absorbs:
        return path, test
    if not (unknown := unknown_levels(problem, train, test)).any():
        return path, test
    is_alone = np.array([np.bincount(codes)[codes] == 1 for codes in problem.groups.rows(test).codes])
    if not (kept := ~(unknown & is_alone).any(axis=0)).any():
        raise PenregError(
            "A fold holds only singletons of an absorbed effect, which cannot be scored. Use fewer folds."
        )
    test, unknown, offset = test[kept], unknown[:, kept], problem.offset
    null = np.full((1, len(test)), problem.loss.rows(train).start(None if offset is None else offset[:, train])[0])
    loss = problem.loss.bind(
        problem.loss.mean(null if offset is None else null + offset[:, test]), problem.loss.weights[test]
    )
    new = replace(problem.groups.rows(test), slopes=tuple(unknown.astype(float)), factor_of=tuple(range(len(unknown))))
    system, shifts = GroupSystem(new, loss.weights) if loss.quadratic else None, [np.zeros(sum(new.sizes))]
    for part in path.chunks(len(test)):
        for eta in part.predict(problem, test):
            shifts.append(new.best_effects(loss, eta, shifts[-1], system))
    return replace(path, effects=path.effects + shifts[1:]), test
