"""Scoring a path on rows, a chunk at a time, and pooling the scores as cv.glmnet does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from penreg.arrays import Array, pieces
from penreg.losses.base import Measure
from penreg.solvers.path import Path
from penreg.solvers.problem import Problem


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
    return total.mean, np.sqrt(total.variance / max(total.count - 1, 1)) + 0 * np.isfinite(total.mean)


def model_chunks(path: Path, n: int) -> Iterator[Path]:
    """A path in parts whose predictions on n rows fit in a few tens of megabytes."""
    step = 2**22 // (n * path.slopes.shape[1])
    if step >= len(path):
        return iter([path])
    return (path.take(np.arange(part.start, part.stop)) for part in pieces(len(path), step))


def score_rows(problem: Problem, path: Path, measure: Measure, rows: Array, with_variance: bool = False) -> Score:
    if not measure.by_row:
        loss = problem.loss.rows(rows)
        chunks = [measure.score(loss, problem.predict(part, rows)) for part in model_chunks(path, len(rows))]
        return Score(np.concatenate(chunks), 0.0, loss.total, len(rows))
    scores = []
    for part in pieces(len(rows), max(16, 2**16 // (len(path) * path.slopes.shape[1]))):
        loss = problem.loss.rows(rows[part])
        values = measure.score(loss, problem.predict(path, rows[part]))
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


def jackknife(whole: Array, partial: Sequence[Array]) -> tuple[Array, Array]:
    """An estimate with its standard error, from the same without each group of rows in turn."""
    usable = np.array([each for each in partial if np.isfinite(each).all()]).reshape(-1, len(whole))
    return whole, (np.sqrt((len(usable) - 1) * usable.var(axis=0)) if len(usable) > 1 else 0 * whole)
