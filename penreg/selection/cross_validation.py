"""Cross-validation: every fold is standardised on its own rows and solved at the fit's lambdas."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.losses.base import MSE, Measure
from penreg.selection.parallel import run_all
from penreg.selection.scoring import Score, jackknife, pooled, score_held_out
from penreg.solvers.method import At, Method
from penreg.solvers.path import Path
from penreg.solvers.problem import Data, Moments, Problem, without_each

HEAVY = 30_000  # values in a design, above which folds go to threads


@dataclass(frozen=True)
class Curve:
    """A measure along a path, with its standard error."""

    cvm: Array
    cvsd: Array
    larger_is_better: bool
    pooled: bool = False  # computed on all held-out rows together, since some fold could not be scored
    paths: Sequence[Sequence[Path]] = field(default=(), repr=False)  # by repeat and fold

    @property
    def _badness(self) -> Array:
        return np.nan_to_num(-self.cvm if self.larger_is_better else self.cvm, nan=np.inf, posinf=np.inf)

    @property
    def best(self) -> int:
        return int(self._badness.argmin())

    @property
    def within_one_se(self) -> int:
        return int((self._badness <= self._badness[self.best] + np.nan_to_num(self.cvsd[self.best])).argmax())


def is_heavy(problem: Data) -> bool:
    return isinstance(problem, Problem) and problem.x.values.size > HEAVY


def refit(problem: Problem, method: Method, at: At, rows: Array) -> Path:
    part = problem.rows(rows)
    part.loss.check_resample()
    return method.solve(part, at)


def _fold(
    problem: Problem, method: Method, at: At, measure: Measure, by_row: bool, task: tuple[Array, int]
) -> tuple[Path, Score]:
    folds, number = task
    train, test = np.flatnonzero(folds != number), np.flatnonzero(folds == number)
    if len(train) < 2:
        raise PenregError("A training set has fewer than two rows. Use more folds, or more data.")
    path = refit(problem, method, at, train)
    return path, score_held_out(problem, path, measure, train, test, by_row)


def by_moments(data: Data, method: Method, at: At, nfolds: int) -> bool:
    """Whether the folds' moments can stand for their rows, in a bounded amount of memory."""
    fits = data.suits_moments and nfolds * data.p**2 <= 2**25 and data.n >= 3 * nfolds
    return fits and method.uses_moments and isinstance(at, np.ndarray)


def fold_from_moments(method: Method, at: At, pair: tuple[Moments, Moments]) -> tuple[Path, Score]:
    train, test = pair
    path = method.solve(train, at)
    return path, Score(test.mean_squared_error(path), 0.0, test.total, test.n)


def cross_validate(
    problem: Problem, method: Method, at: At, foldid: Array, measure: Measure, n_jobs: int | None = None
) -> Curve:
    """`foldid` has a row for each repeat, with folds numbered from 0. Rows marked -1 are never held out."""
    nfolds, heavy = int(foldid.max()) + 1, is_heavy(problem)
    by_row = measure.by_row and (nfolds == 1 or problem.n < 3 * nfolds)
    results: list[Any] = []
    if measure is MSE and nfolds > 1 and by_moments(problem, method, at, nfolds) and _well_posed(at):
        for folds in foldid:
            tests = [np.flatnonzero(folds == number) for number in range(nfolds)]
            parts = run_all(partial(_moments_of, problem), tests, nfolds, "folds", n_jobs, heavy)
            pairs = zip(without_each(parts), parts)
            results += run_all(partial(fold_from_moments, method, at), pairs, nfolds, "folds", n_jobs, problem.p > 100)
    else:
        tasks = [(folds, number) for folds in foldid for number in range(nfolds)]
        work = partial(_fold, problem, method, at, measure, by_row)
        results = run_all(work, tasks, len(tasks), "folds", n_jobs, heavy)

    curves, paths, any_pooled = [], [], False
    for repeat, folds in enumerate(foldid):
        fitted, scores = zip(*results[repeat * nfolds : (repeat + 1) * nfolds])
        paths.append(fitted)
        unscored = not measure.by_row and any(np.isnan(score.mean).any() for score in scores)
        if unscored or (nfolds == 1 and not measure.by_row):
            curves.append(_on_pooled_rows(problem, fitted, folds, measure))
            any_pooled |= nfolds > 1
        else:
            curves.append(pooled(scores, by_row))
    cvm, cvsd = np.mean(curves, axis=0)
    if not np.isfinite(cvm).any():
        raise PenregError(f"{measure.label} cannot be computed on the held-out rows. Hold out more of them.")
    return Curve(cvm, cvsd, measure.larger_is_better, any_pooled, paths)


def _well_posed(at: At) -> bool:
    """Least squares itself is left to the rows, which allow a more accurate decomposition."""
    return isinstance(at, np.ndarray) and at[-1] > 0


def _moments_of(problem: Problem, rows: Array) -> Moments:
    return problem.rows(rows).moments()


def held_out_predictions(problem: Problem, paths: Sequence[Path], folds: Array) -> Array:
    """Each row's linear predictors from the fold that left it out; NaN for a row never left out."""
    eta = np.full((*paths[0].slopes.shape[:2], problem.n), np.nan)
    for number, path in enumerate(paths):
        test = np.flatnonzero(folds == number)
        eta[..., test] = problem.predict(path, test)
    return eta


def _on_pooled_rows(problem: Problem, paths: Sequence[Path], folds: Array, measure: Measure) -> tuple[Array, Array]:
    """A measure of all held-out rows at once, with a jackknife over ten groups of them for its error."""
    test = np.flatnonzero(folds >= 0)
    eta = None if measure.marginal else held_out_predictions(problem, paths, folds)

    def value(rows: Array) -> Array:
        if eta is None:
            return score_held_out(problem, paths[0], measure, np.flatnonzero(folds < 0), rows).mean
        return measure.score(problem.loss.rows(rows), eta[..., rows])

    group = np.arange(len(test)) % 10
    return jackknife(value(test), [value(test[group != g]) for g in np.unique(group) if (group != g).any()])
