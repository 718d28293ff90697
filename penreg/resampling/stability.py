"""Stability selection on complementary half-samples."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from penreg.arrays import Array
from penreg.path.method import Method
from penreg.path.models import Path
from penreg.path.settings import Quota
from penreg.problem.rows import Problem
from penreg.resampling.cross_validation import is_heavy, training_set
from penreg.resampling.parallel import run_all
from penreg.resampling.splits import dense_codes, generator, grouped_folds, random_folds


def _first_terms(problem: Problem, method: Method, quota: Quota, rows: Array) -> tuple[Array, Path]:
    """The first terms to enter the path on some rows. Those that enter together go by coefficient."""
    (term_of, eligible, size), widths = quota, np.bincount(quota.term_of)
    room = int(np.sort(widths[eligible])[-size:].sum() + widths[~eligible].sum())
    dfmax = room if method.solver.by_size_alone else None
    short = method.with_settings(quota=quota, dfmax=dfmax, nlambda=None, lambda_min_ratio=None)
    path = short.path(training_set(problem, rows), None)
    squares = np.zeros((len(eligible), len(path)))
    np.add.at(squares, term_of[path.support], ((path.slopes * path.scale) ** 2).sum(axis=1).T)
    entered = np.flatnonzero(squares.any(axis=1) & eligible)
    step = (squares[entered] > 0).argmax(axis=1)
    first = entered[np.lexsort((-squares[entered, step], step))[:size]]
    return first, path.take([np.nan_to_num(path.kkt).argmax()])


def stability(
    problem: Problem, method: Method, term_of: Array, eligible: Array, size: int, count: int, groups: Array | None,
    seed: int | None, n_jobs: int | None,
) -> tuple[Array, Sequence[Path]]:  # fmt: skip
    """How often each term is selected, over `count` half-samples; and each one's least accurate fit."""
    random, classes = generator(seed), problem.loss.fold_classes()

    def halved() -> Array:
        if groups is None:
            return random_folds(problem.n, 2, classes, random)
        return grouped_folds(dense_codes(groups), 2, classes, random)

    pairs = (halved() for _ in range(count // 2))
    halves = (np.flatnonzero(sides == side) for sides in pairs for side in (0, 1))
    work = partial(_first_terms, problem, method, Quota(term_of, eligible, size))
    chosen, worst = zip(*run_all(work, halves, count, "half-samples", n_jobs, is_heavy(problem)))
    return np.bincount(np.concatenate(chosen), minlength=len(eligible)) / count, worst
