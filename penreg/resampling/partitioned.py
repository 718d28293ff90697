"""Cross-validation of rows that stay in Dask partitions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.losses.base import MSE, Measure
from penreg.path.method import Method
from penreg.path.models import Path
from penreg.problem.dask_passes import lazily, merged
from penreg.problem.moments import Moments, without_each
from penreg.problem.partitioned import Partitioned
from penreg.problem.rows import Problem
from penreg.resampling.cross_validation import FEWEST_PER_FOLD, Curve, fold_from_moments
from penreg.resampling.scoring import Score, merge, pooled, score_rows
from penreg.resampling.shared_passes import fold_paths


def _moments_by_fold(problem: Problem, folds: Array) -> dict[Any, Moments]:
    return {label: problem.rows(np.flatnonzero(folds == label)).moments() for label in np.unique(folds)}


def _scores_by_fold(problem: Problem, paths: dict[Any, Path], measure: Measure, folds: Array) -> dict[Any, Score]:
    tests = {label: np.flatnonzero(folds == label) for label in np.unique(folds)}
    return {label: score_rows(problem, paths[label], measure, rows, True) for label, rows in tests.items()}


def _merge_by_fold(left: dict[Any, Any], right: dict[Any, Any]) -> dict[Any, Any]:
    both = left | right
    for label in left.keys() & right.keys():
        a, b = left[label], right[label]
        both[label] = merge([a, b]) if isinstance(a, Score) else a + b
    return both


def _labels(_: Problem, folds: Array) -> set[Any]:
    return set(np.unique(folds))


def cross_validate_partitions(
    data: Partitioned, method: Method, lambdas: Array, repeats: Sequence[list[Any]], measure: Measure
) -> Curve:
    """Under squared loss this takes one pass, for the folds' moments, and another to score anything but mse."""
    if not measure.by_row:
        raise PenregError(f"{measure.label} needs all held-out rows at once, which a Dask table does not allow.")
    curves, all_paths = [], []
    for folds in repeats:
        if data.suits_moments:
            moments = merged(lazily(_moments_by_fold, data.parts, each=folds), _merge_by_fold).compute()
            labels = _checked(moments)
            parts = [moments[label] for label in labels]
            paths, scores = zip(*(fold_from_moments(method, lambdas, pair) for pair in zip(without_each(parts), parts)))
        else:
            labels = _checked(merged(lazily(_labels, data.parts, each=folds), set.union).compute())
            paths = tuple(fold_paths(data, method, lambdas, folds, labels))
        by_row = data.n < FEWEST_PER_FOLD * len(labels)
        if by_row or measure is not MSE or not data.suits_moments:
            work = lazily(_scores_by_fold, data.parts, dict(zip(labels, paths)), measure, each=folds)
            scores = tuple(merged(work, _merge_by_fold).compute().values())
        curves.append(pooled(scores, by_row))
        all_paths.append(paths)
    cvm, cvsd = np.mean(curves, axis=0)
    return Curve(cvm, cvsd, measure.larger_is_better, paths=all_paths)


def _checked(labels: Any) -> list[Any]:
    if len(labels) < 2:
        raise PenregError("foldid must mark at least two folds.")
    return sorted(labels)


def score_partitions(data: Partitioned, path: Path, measures: Sequence[Measure]) -> list[Array]:
    return [score.mean for score in merged(lazily(_scores, data.parts, path, measures), _merge_each).compute()]


def _scores(problem: Problem, path: Path, measures: Sequence[Measure]) -> list[Score]:
    return [score_rows(problem, path, measure, np.arange(problem.n)) for measure in measures]


def _merge_each(left: list[Score], right: list[Score]) -> list[Score]:
    return [merge(pair) for pair in zip(left, right)]
