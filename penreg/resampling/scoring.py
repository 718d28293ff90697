"""Scoring a path on rows, a chunk at a time, and pooling the scores as cv.glmnet does."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from penreg.arrays import Array, pieces
from penreg.losses.base import Loss, Measure
from penreg.path.models import Path
from penreg.problem.rows import Problem
from penreg.resampling.folds import Folds

SCORED_AT_ONCE = 2**16  # predictions, whose temporaries then stay in cache
FEWEST_AT_ONCE = 16  # rows
MOST_COUNTED = 100  # folds, whose sizes stand for all


@dataclass(frozen=True)
class Score:
    """A measure on some rows, for each model: its weighted mean, and the variance of rows around that."""

    mean: Array
    variance: Array | float
    weight: float
    count: int


def merge(scores: Sequence[Score]) -> Score:
    if len(scores) == 1:
        return scores[0]
    weights, means = np.array([score.weight for score in scores]), np.array([score.mean for score in scores])
    share = weights / weights.sum()
    mean = share @ means
    with np.errstate(invalid="ignore"):  # an infinite score stays infinite
        variance = share @ (means - mean) ** 2 + sum(s * score.variance for s, score in zip(share, scores))
    return Score(mean, variance, weights.sum(), sum(score.count for score in scores))


def pooled(scores: Sequence[Score], by_row: bool) -> tuple[Array, Array]:
    """cvm and cvsd, with rows or whole folds as the units."""
    total = merge(scores if by_row else [Score(score.mean, 0.0, score.weight, 1) for score in scores])
    return total.mean, np.broadcast_to(np.sqrt(total.variance / max(total.count - 1, 1)), total.mean.shape)


def pooled_over(folds: Folds, scores: Mapping[int, Score], by_row: bool) -> tuple[Array, Array]:
    """cvm and cvsd from the scores of some folds. Rows that are held out several times do not count several times."""
    curves = []
    for members in folds.rounds():
        if present := [fold for fold in members if fold in scores]:
            mean, error = pooled([scores[fold] for fold in present], by_row)
            units = sum(scores[fold].count for fold in present) if by_row else len(present)
            distinct_units = units / folds.times_tested(present)
            curves.append((mean, error * np.sqrt(max(units - 1, 1) / max(distinct_units - 1, 1))))
    mean, error = np.mean(curves, axis=0)
    return mean, error


def between_folds(folds: Folds, scores: Mapping[int, Score], by_row: bool) -> tuple[Array, Array, float]:
    """The mean score, Nadeau and Bengio's (2003) standard error of it, and that error's degrees of freedom.

    Folds share training rows, so their spread alone would make the error too small.
    """
    rounds = []
    for members in folds.rounds():
        if present := [fold for fold in members if fold in scores]:
            mean, error = pooled([scores[fold] for fold in present], by_row)
            rows, factor = sum(scores[fold].count for fold in present), shared_rows_factor(folds, present)
            df = rows / folds.times_tested(present) - 1 if by_row else len(present) - 1
            rounds.append((mean, error * (factor if df > 0 else np.nan), np.full(mean.shape, df)))
    mean, error, df = np.mean(rounds, axis=0)
    return mean, error, float(np.max(df))


def shared_rows_factor(folds: Folds, used: Sequence[int]) -> float:
    """Nadeau and Bengio's factor on an error that takes some folds to be independent."""
    some = used[:: len(used) // MOST_COUNTED + 1]
    tested, trained = (sum(len(rows_of(fold)) for fold in some) for rows_of in (folds.test, folds.train))
    return float(np.sqrt(1 + len(used) * tested / trained))


def score_of(values: Array, loss: Loss, with_variance: bool = True) -> Score:
    """A fold's score, from a measure's values for each model and each of its rows."""
    mean = values @ loss.normalised_weights
    variance = (values - mean[:, None]) ** 2 @ loss.normalised_weights if with_variance else 0.0
    return Score(mean, variance, loss.total, len(loss.weights))


def score_rows(problem: Problem, path: Path, measure: Measure, rows: Array, with_variance: bool = False) -> Score:
    if not measure.by_row:
        loss = problem.loss.rows(rows)
        chunks = [measure.score(loss, part.predict(problem, rows)) for part in path.chunks(len(rows))]
        return Score(np.concatenate(chunks), 0.0, loss.total, len(rows))
    scores = []
    for part in pieces(len(rows), max(FEWEST_AT_ONCE, SCORED_AT_ONCE // (len(path) * path.depth))):
        loss = problem.loss.rows(rows[part])
        values = measure.score(loss, path.predict(problem, rows[part]))
        scores.append(score_of(values, loss, with_variance))
    return merge(scores)


def score_held_out(
    problem: Problem, path: Path, measure: Measure, train: Array, test: Array, with_variance: bool = False
) -> Score:
    """The score of the rows `test`, for a path fitted on `train`."""
    if not measure.marginal:
        return score_rows(problem, path, measure, test, with_variance)
    # Verweij and van Houwelingen's: a few rows alone make poor risk sets.
    everything = len(train) + len(test) == problem.n
    both = score_rows(problem, path, measure, np.arange(problem.n) if everything else np.union1d(train, test))
    weight = float(problem.loss.weights[test].sum())
    return Score((both.mean - path.deviance) / weight, 0.0, weight, len(test))
