"""Nested cross-validation, the optimism bootstrap, and validation on new rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from penreg.arrays import Array
from penreg.losses.base import Loss
from penreg.model.model import Model
from penreg.problem.rows import Problem
from penreg.resampling.cross_validation import is_heavy, scored_by_row
from penreg.resampling.folds import Folds
from penreg.resampling.scoring import jackknife_error, pooled
from penreg.resampling.splits import dense_codes, resample, resample_seeds
from penreg.validation.calibration import Estimate, calibration
from penreg.validation.outer import fold_tasks, outer_fold, run_outer
from penreg.validation.procedure import Procedure
from penreg.validation.trial import Scoring, Trial


@dataclass(frozen=True)
class HeldOut:
    """Predictions for the `rows` that were ever held out."""

    rows: Array
    loss: Loss  # on those rows
    eta: Array
    risks: Array | None


@dataclass(frozen=True)
class Validated:
    estimates: dict[str, Estimate]
    held_out: HeldOut | None
    notes: Sequence[str] = ()


def point_estimates(scoring: Scoring, model: Model, problem: Problem) -> dict[str, float]:
    trial = scoring.on_all(model, problem)
    found = {name: float(score.mean[0]) for name, score in trial.scores.items()}
    return found | {name: value for name, (value, _) in calibration(problem.loss, trial.eta, problem.offset).items()}


def _gathered(problem: Problem, trials: Sequence[Trial]) -> HeldOut:
    """A row that was held out several times gets the mean of its predictions."""
    rows, place, count = np.unique(
        np.concatenate([each.rows for each in trials]), return_inverse=True, return_counts=True
    )

    def mean(values: Sequence[Array]) -> Array:
        return np.array([np.bincount(place, each) for each in np.hstack(values)]) / count

    risks = [each.risks for each in trials if each.risks is not None]
    return HeldOut(rows, problem.loss.rows(rows), mean([each.eta for each in trials]), mean(risks) if risks else None)


def _calibrated(problem: Problem, trials: Sequence[Trial]) -> dict[str, Estimate]:
    found = _gathered(problem, trials)
    offset = None if problem.offset is None else problem.offset[:, found.rows]
    clusters = None if problem.clusters is None else dense_codes(problem.clusters[found.rows])
    # If no model tells its own rows apart, a slope would only reflect the folds' intercepts.
    has_slope = any(each.varies or len(each.rows) == 1 for each in trials)
    return calibration(
        found.loss, found.eta, offset, has_slope, clusters if clusters is not None and clusters.any() else None
    )


def _over_folds(scoring: Scoring, folds: Folds, trials: Sequence[Trial], notes: list[str]) -> dict[str, Estimate]:
    found = {}
    for name in trials[0].scores:
        scores = [each.scores[name] for each in trials if not np.isnan(each.scores[name].mean[0])]
        if 0 < len(scores) < len(trials):
            notes.append(
                f"{name} is undefined in {len(trials) - len(scores)} of the folds, and is the mean of the others."
            )
        measure = scoring.measures.get("mse" if name == "r2" else name)
        by_row = measure is not None and scored_by_row(measure, folds)
        mean, error = pooled(scores, by_row) if scores else np.full((2, 1), np.nan)
        found[name] = float(mean[0]), float(error[0]) if by_row or len(scores) > 1 else np.nan
    return found


def _fold(procedure: Procedure, scoring: Scoring, repeats: Sequence[Folds], task: tuple[int, int]) -> Trial:
    folds, fold = repeats[task[0]], task[1]
    return outer_fold(procedure, scoring, folds.train(fold), folds.test(fold))


def nested(
    procedure: Procedure, problem: Problem, scoring: Scoring, repeats: Sequence[Folds], n_jobs: int | None
) -> Validated:
    tasks = fold_tasks(repeats)
    trials, notes = run_outer(
        partial(_fold, procedure, scoring, repeats), tasks, "outer folds", n_jobs, is_heavy(problem)
    )
    rounds = []
    for turn, folds in enumerate(repeats):
        if own := [trial for task, trial in zip(tasks, trials) if task[0] == turn and trial is not None]:
            rounds.append(_over_folds(scoring, folds, own, notes) | _calibrated(problem, own))
    means = np.mean([list(each.values()) for each in rounds], axis=0)
    estimates = {name: (mean, error) for name, (mean, error) in zip(rounds[0], means.tolist())}
    return Validated(estimates, _gathered(problem, [each for each in trials if each is not None]), notes)


def _optimism(procedure: Procedure, scoring: Scoring, groups: Array | None, seed: int) -> list[float]:
    n = len(procedure.used)
    refit = procedure.fitted_on(resample(n, None, groups, seed))
    on_own = point_estimates(scoring, refit, refit.problem().with_loss(procedure.scoring_loss(refit)))
    on_all = point_estimates(scoring, refit, procedure.tried_on(refit, np.arange(n))[0])
    return [on_own[name] - on_all[name] for name in on_own]


def optimism_corrected(
    procedure: Procedure, problem: Problem, scoring: Scoring, apparent: dict[str, float], count: int,
    groups: Array | None, seed: int | None, n_jobs: int | None,
) -> Validated:  # fmt: skip
    work = partial(_optimism, procedure, scoring, groups)
    results, notes = run_outer(work, resample_seeds(seed, count), "resamples", n_jobs, is_heavy(problem))
    estimates = {}
    for name, draws in zip(apparent, np.array([each for each in results if each is not None]).T):
        known = draws[np.isfinite(draws)]
        if 1 < len(known) < len(draws):
            notes.append(f"{name} is undefined in {len(draws) - len(known):,} resamples, and rests on the others.")
        estimates[name] = (apparent[name] - known.mean(), known.std(ddof=1)) if len(known) > 1 else (np.nan, np.nan)
    return Validated(estimates, None, notes)


def on_new_rows(model: Model, problem: Problem, scoring: Scoring) -> Validated:
    trial, rows = scoring.on_all(model, problem), np.arange(problem.n)

    def values(test: Array) -> Array:
        return np.concatenate([score.mean for score in scoring.trial(model, problem, rows, test).scores.values()])

    estimates, by_jackknife = {}, None
    for at, (name, score) in enumerate(trial.scores.items()):
        measure = scoring.measures.get("mse" if name == "r2" else name)
        if measure is not None and measure.by_row:
            error = pooled([score], by_row=True)[1][0]
        else:
            by_jackknife = jackknife_error(values, rows) if by_jackknife is None else by_jackknife
            error = by_jackknife[at]
        estimates[name] = float(score.mean[0]), float(error)
    return Validated(estimates | _calibrated(problem, [trial]), _gathered(problem, [trial]))
