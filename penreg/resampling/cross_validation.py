"""Cross-validation: every fold is standardised on its own rows and solved at the fit's lambdas."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated

import numpy as np

from penreg.arrays import UNSAVED, Array
from penreg.errors import PenregError
from penreg.losses.base import MSE, Measure
from penreg.path.method import Method, Where
from penreg.path.models import Path
from penreg.penalties.orthonormal import NearlyCollinear
from penreg.problem.data import FEW_COLUMNS
from penreg.problem.moments import Moments, without_each
from penreg.problem.rows import Problem
from penreg.resampling.folds import Folds
from penreg.resampling.in_step import paths_in_step, suits_steps
from penreg.resampling.new_groups import for_scoring, held_out_whole
from penreg.resampling.parallel import run_all
from penreg.resampling.scoring import Score, pooled_over, score_held_out
from penreg.resampling.splits import dense_codes

HEAVY = 30_000  # values in a design, above which folds go to threads
# A fold only feeds an error curve, which this much more tolerance moves in about its sixth digit.
FOLD_EASE, LOOSEST = 100, 1e-4
FEWEST_PER_FOLD = 3  # with fewer, as in cv.glmnet, the standard error is between rows
JACKKNIFE_GROUPS = 10
MOST_MOMENTS = 2**25  # numbers in all the folds' cross-products: 270 MB


@dataclass(frozen=True)
class Curve:
    """A measure along a path, with its standard error."""

    cvm: Annotated[Array, "models"]
    cvsd: Annotated[Array, "models"]
    larger_is_better: bool
    paths: Annotated[Sequence[Sequence[Path]], UNSAVED] = field(default=(), repr=False)  # by repeat and fold
    # Where the folds are new groups: the standard error of each model's excess over the best.
    paired_sd: Annotated[Array, "models"] | None = None

    @property
    def _badness(self) -> Array:
        return np.nan_to_num(-self.cvm if self.larger_is_better else self.cvm, nan=np.inf, posinf=np.inf)

    @property
    def best(self) -> int:
        return int(self._badness.argmin())

    @property
    def within_one_se(self) -> int:
        allowed = self.cvsd[self.best] if self.paired_sd is None else self.paired_sd
        return int((self._badness <= self._badness[self.best] + np.nan_to_num(allowed)).argmax())


def is_heavy(problem: Problem) -> bool:
    return bool(problem.x.values.size > HEAVY)


def eased(problem: Problem, method: Method) -> Method:
    """The method for the folds, whose tolerance is looser where that saves time worth having."""
    if not (is_heavy(problem) and method.promises_tol):
        return method
    tol = method.settings.tol
    return method.with_settings(tol=max(tol, min(FOLD_EASE * tol, LOOSEST)))


def training_set(problem: Problem, rows: Array) -> Problem:
    if len(rows) < 2:
        raise PenregError("A training set has fewer than two rows. Use more folds, or more data.")
    part = problem.rows(rows).fittable()
    part.loss.check_resample()
    return part


def refit(problem: Problem, method: Method, where: Where, rows: Array) -> Path:
    return method.solve(training_set(problem, rows), where)


def scored_by_row(measure: Measure, folds: Folds) -> bool:
    """Whether rows, rather than folds, are the units of the standard error."""
    return measure.by_row and (len(folds) == 1 or len(folds.ids) < FEWEST_PER_FOLD * len(folds.rounds()[0]))


def cross_validate(
    problem: Problem, method: Method, where: Where, repeats: Sequence[Folds], measure: Measure,
    n_jobs: int | None = None,
) -> Curve:  # fmt: skip
    results = iter(_fit_folds(problem, method, where, repeats, measure, n_jobs))
    curves, paths, all_scores = [], [], []
    for folds in repeats:
        fitted, scores = zip(*(next(results) for _ in range(len(folds))))
        paths.append(fitted)
        all_scores.append(scores)
        if len(folds) == 1 and not measure.by_row:
            curves.append((scores[0].mean, _error_of_one_split(problem, fitted[0], folds, measure)))
        else:
            curves.append(pooled_over(folds, dict(enumerate(scores)), scored_by_row(measure, folds)))
    cvm, cvsd = np.mean(curves, axis=0)
    if not np.isfinite(cvm).any():
        raise PenregError(f"{measure.label} cannot be computed on the held-out rows. Hold out more of them.")
    curve = Curve(cvm, cvsd, measure.larger_is_better, paths)
    if len(cvm) == 1 or not (new_terms := held_out_whole(problem.groups, repeats)):
        return curve
    errors = []
    for folds, fitted, scores in zip(repeats, paths, all_scores):
        if len(folds) == 1:
            folds, scores = _in_parts(problem, fitted[0], folds, measure, new_terms)
        with np.errstate(invalid="ignore"):  # an infinite score has no excess
            excess = {at: replace(each, mean=each.mean - each.mean[curve.best]) for at, each in enumerate(scores)}
        known = {at: each for at, each in excess.items() if each.mean[curve.best] == 0}
        errors.append(pooled_over(folds, known, by_row=False)[1] if known else np.zeros(len(cvm)))
    return replace(curve, paired_sd=np.mean(errors, axis=0))


def _in_parts(
    problem: Problem, path: Path, split: Folds, measure: Measure, new_terms: Sequence[int]
) -> tuple[Folds, tuple[Score, ...]]:
    """A single split's test rows in parts of whole groups, which stand for folds; and each part's score."""
    assert problem.groups is not None
    train, ids = split.train(0), np.full(problem.n, -1)
    path, test = for_scoring(problem, path, train, split.test(0))
    outermost = min(new_terms, key=problem.groups.sizes.__getitem__)
    ids[test] = dense_codes(problem.groups.codes[outermost][test]) % JACKKNIFE_GROUPS
    parts = Folds(ids)
    return parts, tuple(score_held_out(problem, path, measure, train, parts.test(at)) for at in range(len(parts)))


def _fit_folds(
    problem: Problem, method: Method, where: Where, repeats: Sequence[Folds], measure: Measure, n_jobs: int | None
) -> list[tuple[Path, Score]]:
    if measure is MSE and all(_suits_moments(problem, method, where, folds) for folds in repeats):
        with contextlib.suppress(NearlyCollinear):  # which only the rows can resolve
            return [each for folds in repeats for each in _by_moments(problem, method, where, folds, n_jobs)]
    method = eased(problem, method)
    tasks = [
        (folds, fold, path)
        for folds in repeats
        for fold, path in enumerate(_solved_at_once(problem, method, where, folds))
    ]
    work = partial(_fold_from_rows, problem, method, where, measure)
    return run_all(work, tasks, len(tasks), "folds", n_jobs, is_heavy(problem))


def _solved_at_once(problem: Problem, method: Method, where: Where, folds: Folds) -> Sequence[Path | None]:
    """The folds' paths from one solve, with None for a fold that is left to be solved alone."""
    if is_heavy(problem) and suits_steps(problem, method, where, folds):
        assert isinstance(where, np.ndarray)
        if (paths := paths_in_step(problem, method, where, folds)) is not None:
            return paths
    return [None] * len(folds)


def _fold_from_rows(
    problem: Problem, method: Method, where: Where, measure: Measure, task: tuple[Folds, int, Path | None]
) -> tuple[Path, Score]:
    folds, fold, path = task
    train, test = folds.train(fold), folds.test(fold)
    if path is None:
        path = refit(problem, method, where, train)
    path, test = for_scoring(problem, path, train, test)
    return path, score_held_out(problem, path, measure, train, test, scored_by_row(measure, folds))


def _suits_moments(problem: Problem, method: Method, where: Where, folds: Folds) -> bool:
    """Least squares itself is left to the rows, which allow a more accurate decomposition."""
    penalised = isinstance(where, np.ndarray) and where[-1] > 0
    affordable = len(folds) * problem.p**2 <= MOST_MOMENTS
    whole_folds = folds.trains_on_other_folds and not scored_by_row(MSE, folds)
    return penalised and affordable and whole_folds and problem.suits_moments and method.uses_moments


def _by_moments(
    problem: Problem, method: Method, where: Where, folds: Folds, n_jobs: int | None
) -> list[tuple[Path, Score]]:
    count, tests = len(folds), map(folds.test, range(len(folds)))
    parts = run_all(partial(_moments_of, problem), tests, count, "folds", n_jobs, is_heavy(problem))
    pairs = zip(without_each(parts), parts)
    return run_all(partial(fold_from_moments, method, where), pairs, count, "folds", n_jobs, problem.p > FEW_COLUMNS)


def _moments_of(problem: Problem, rows: Array) -> Moments:
    return problem.rows(rows).moments()


def fold_from_moments(method: Method, where: Where, pair: tuple[Moments, Moments]) -> tuple[Path, Score]:
    train, test = pair
    path = method.solve(train, where)
    return path, Score(test.mean_squared_error(path.support, path.slopes, path.intercepts), 0.0, test.total, test.n)


def _error_of_one_split(problem: Problem, path: Path, folds: Folds, measure: Measure) -> Array:
    """The standard error of a measure that is no mean over rows, from leaving out each tenth of the test rows."""
    train, test = folds.train(0), folds.test(0)
    units = np.arange(len(test)) if problem.clusters is None else dense_codes(problem.clusters[test])
    group = units % JACKKNIFE_GROUPS
    parts = [test[group != left_out] for left_out in np.unique(group) if (group != left_out).any()] or [test]
    estimates = np.ma.masked_invalid([score_held_out(problem, path, measure, train, rows).mean for rows in parts])
    return np.sqrt((estimates.count(axis=0) - 1).clip(0) * estimates.var(axis=0).filled(0))


def held_out_predictions(problem: Problem, paths: Sequence[Path], folds: Folds) -> tuple[Array, Array]:
    """For each row, the sum of its linear predictors from the folds that left it out, and their count."""
    total, count = None, np.zeros(problem.n, int)
    for fold, path in enumerate(paths):
        test = folds.test(fold)
        if problem.absorbs:
            path, test = for_scoring(problem, path, folds.train(fold), test)
        eta = path.predict_comparably(problem, test)
        if total is None:
            total = np.zeros((*eta.shape[:2], problem.n))
        total[..., test] += eta
        count[test] += 1
    assert total is not None
    return total, count
