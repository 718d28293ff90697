"""Scoring a path on rows, a chunk at a time, and pooling the scores as cv.glmnet does."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from penreg.arrays import Array, pieces
from penreg.losses.base import Measure
from penreg.path.models import Path
from penreg.problem.rows import Problem

SCORED_AT_ONCE = 2**16  # predictions, whose temporaries then stay in cache
FEWEST_AT_ONCE = 16  # rows
JACKKNIFE_GROUPS = 10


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


def score_rows(problem: Problem, path: Path, measure: Measure, rows: Array, with_variance: bool = False) -> Score:
    if not measure.by_row:
        loss = problem.loss.rows(rows)
        chunks = [measure.score(loss, part.predict(problem, rows)) for part in path.chunks(len(rows))]
        return Score(np.concatenate(chunks), 0.0, loss.total, len(rows))
    scores = []
    for part in pieces(len(rows), max(FEWEST_AT_ONCE, SCORED_AT_ONCE // (len(path) * path.depth))):
        loss = problem.loss.rows(rows[part])
        values = measure.score(loss, path.predict(problem, rows[part]))
        mean = values @ loss.share
        variance = (values - mean[:, None]) ** 2 @ loss.share if with_variance else 0.0
        scores.append(Score(mean, variance, loss.total, len(loss.share)))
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


def jackknife_error(value: Callable[[Array], Array], rows: Array) -> Array:
    """The standard error of a measure of some rows as a whole, from leaving out each tenth of them in turn."""
    group = np.arange(len(rows)) % JACKKNIFE_GROUPS
    partial = [value(rows[group != left_out]) for left_out in np.unique(group) if (group != left_out).any()]
    estimates = np.ma.masked_invalid(np.array(partial or [value(rows)]))
    return np.sqrt((estimates.count(axis=0) - 1).clip(0) * estimates.var(axis=0).filled(0))
