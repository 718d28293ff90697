"""Nested cross-validation, the optimism bootstrap, and validation on new rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.losses.base import MSE, Loss
from penreg.losses.influence import error_and_df
from penreg.model.model import Model
from penreg.problem.rows import Problem
from penreg.resampling.cross_validation import is_heavy, scored_by_row
from penreg.resampling.folds import Folds
from penreg.resampling.new_groups import as_new_groups
from penreg.resampling.scoring import between_folds, score_of, shared_rows_factor
from penreg.resampling.splits import dense_codes, resample, resample_seeds
from penreg.validation.calibration import UNDEFINED, Estimate, calibration
from penreg.validation.limits import widening
from penreg.validation.outer import fold_tasks, outer_fold, run_outer
from penreg.validation.procedure import Procedure
from penreg.validation.trial import ResponseSpread, Scoring, Trial


@dataclass(frozen=True)
class HeldOut:
    """Predictions for the `rows` that were ever held out."""

    rows: Array
    loss: Loss  # on those rows
    eta: Array
    risks: Array | None
    clusters: Array | None


@dataclass(frozen=True)
class Validated:
    estimates: dict[str, Estimate]
    held_out: HeldOut | None
    notes: Sequence[str] = ()
    folds: pd.DataFrame | None = None  # each outer fold's scores


def point_estimates(scoring: Scoring, model: Model, problem: Problem) -> dict[str, float]:
    trial = scoring.on_all(model, problem)
    found = {name: float(score.mean[0]) for name, score in trial.scores.items()}
    calibrated = calibration(problem.loss, trial.eta, problem.offset, with_errors=False)
    calibrated |= _of_risks(scoring, problem.loss, trial.risks, None)
    return found | {name: value for name, (value, *_) in calibrated.items()}


def _of_risks(scoring: Scoring, loss: Loss, risks: Array | None, clusters: Array | None) -> dict[str, Estimate]:
    return (
        {} if scoring.horizons is None or risks is None else scoring.horizons.observed_expected(loss, risks, clusters)
    )


def _gathered(problem: Problem, trials: Sequence[Trial]) -> HeldOut:
    """A row that was held out several times gets the mean of its predictions."""
    rows, place, count = np.unique(
        np.concatenate([each.rows for each in trials]), return_inverse=True, return_counts=True
    )

    def mean(values: Sequence[Array]) -> Array:
        return np.array([np.bincount(place, each) for each in np.hstack(values)]) / count

    clusters = None if problem.clusters is None else dense_codes(problem.clusters[rows])
    risks = [each.risks for each in trials if each.risks is not None]
    return HeldOut(
        rows, problem.loss.rows(rows), mean([each.eta for each in trials]), mean(risks) if risks else None, clusters
    )


def _calibrated(scoring: Scoring, problem: Problem, trials: Sequence[Trial]) -> dict[str, Estimate]:
    found = _gathered(problem, trials)
    offset = None if problem.offset is None else problem.offset[:, found.rows]
    clusters = found.clusters if found.clusters is not None and found.clusters.any() else None
    # If no model tells its own rows apart, a slope would only reflect the folds' intercepts.
    has_slope = any(each.varies or len(each.rows) == 1 for each in trials)
    of_risks = _of_risks(scoring, found.loss, found.risks, clusters)
    return calibration(found.loss, found.eta, offset, has_slope, clusters) | of_risks


def _over_folds(
    scoring: Scoring, problem: Problem, folds: Folds, trials: Mapping[int, Trial], notes: list[str]
) -> dict[str, Estimate]:
    """Each score's mean and standard error, from the trials of one round of folds."""
    found = {}
    for name in next(iter(trials.values())).scores:
        scores = {fold: each.scores[name] for fold, each in trials.items() if not np.isnan(each.scores[name].mean[0])}
        if 0 < len(scores) < len(trials):
            notes.append(
                f"{name} is undefined in {len(trials) - len(scores)} of the folds, and is the mean of the others."
            )
        by_row = name in scoring.measures and scored_by_row(scoring.measures[name], folds)
        found[name] = UNDEFINED
        if scores:
            mean, error, df = between_folds(folds, scores, by_row)
            found[name] = float(mean[0]), float(error[0]), df
    if scoring.spread is not None:
        r2, _, df = found["r2"]
        found["r2"] = r2, _error_of_r2(scoring.spread, problem, folds, trials, 1 - r2), df
    if len(folds) == 1:
        found |= _of_one_split(scoring, problem, trials[0], len(folds.train(0)))
    return found


def _of_one_split(scoring: Scoring, problem: Problem, trial: Trial, trained: int) -> dict[str, Estimate]:
    """A single split has no other folds, so its errors are from its rows, with Nadeau and Bengio's factor."""
    clusters = None if problem.clusters is None else dense_codes(problem.clusters[trial.rows])
    found = _with_errors_by_row(scoring, problem.loss.rows(trial.rows), trial, trial.eta, clusters)
    factor = np.sqrt(1 + len(trial.rows) / trained)
    return {
        name: (value, factor * error, df)
        for name, (value, error, df) in found.items()
        if not (name in scoring.measures and scoring.measures[name].marginal)  # which is no sum over these rows
    }


def _by_fold(
    tasks: Sequence[tuple[int, int]], trials: Sequence[Trial | None], repeats: Sequence[Folds]
) -> pd.DataFrame:
    """A fold that failed has NaN."""
    rows = []
    for (turn, fold), trial in zip(tasks, trials):
        scores = {} if trial is None else {name: float(score.mean[0]) for name, score in trial.scores.items()}
        rows.append({"repeat": turn + 1, "fold": fold + 1, "rows": len(repeats[turn].test(fold)), **scores})
    return pd.DataFrame(rows)


def _error_of_r2(
    spread: ResponseSpread, problem: Problem, folds: Folds, trials: Mapping[int, Trial], unexplained: float
) -> float:
    """R-squared's standard error, by the delta method: a fold's errors and its spread largely cancel."""
    scores = {}
    for fold, trial in trials.items():
        loss = problem.loss.rows(trial.rows)
        scores[fold] = score_of(_r2_terms(spread, loss, trial.eta, unexplained)[None], loss)
    return float(between_folds(folds, scores, scored_by_row(MSE, folds))[1][0])


def _r2_terms(spread: ResponseSpread, loss: Loss, eta: Array, unexplained: float) -> Array:
    return (unexplained * spread.squares(loss) - loss.measures["mse"].score(loss, eta)) / spread.variance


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
        if own := {task[1]: trial for task, trial in zip(tasks, trials) if task[0] == turn and trial is not None}:
            rounds.append(_over_folds(scoring, problem, folds, own, notes))
            rounds[-1] |= _calibrated(scoring, problem, list(own.values()))
            if (slope := rounds[-1].get("calibration_slope")) is not None:  # the same rows made the predictions
                rounds[-1]["calibration_slope"] = slope[0], slope[1] * shared_rows_factor(folds, list(own)), slope[2]
    means = np.mean([list(each.values()) for each in rounds], axis=0)
    estimates = dict(zip(rounds[0], map(tuple, means.tolist())))
    return Validated(
        estimates,
        _gathered(problem, [each for each in trials if each is not None]),
        notes,
        _by_fold(tasks, trials, repeats),
    )


def _optimism(procedure: Procedure, scoring: Scoring, groups: Array | None, seed: int) -> list[float]:
    n = len(procedure.used)
    refit = procedure.fitted_on(resample(n, None, groups, seed))
    own_rows = as_new_groups(refit.problem().with_loss(procedure.scoring_loss(refit)), procedure.spec.drawn_whole)
    spread = scoring.spread and (Scoring.of(own_rows.loss, None).spread or scoring.spread)  # its own R-squared
    on_own = point_estimates(replace(scoring, spread=spread), refit, own_rows)
    on_all = point_estimates(scoring, refit, procedure.tried_on(refit, np.arange(n))[0])
    return [on_own[name] - on_all[name] for name in on_own]


def optimism_corrected(
    procedure: Procedure, problem: Problem, scoring: Scoring, apparent: dict[str, float], count: int,
    groups: Array | None, seed: int | None, n_jobs: int | None,
) -> Validated:  # fmt: skip
    work = partial(_optimism, procedure, scoring, groups)
    results, notes = run_outer(work, resample_seeds(seed, count), "resamples", n_jobs, is_heavy(problem))
    estimates, units = dict[str, Estimate](), problem.n if groups is None else len(np.unique(groups))
    for name, draws in zip(apparent, np.array([each for each in results if each is not None]).T):
        known = draws[np.isfinite(draws)]
        if 1 < len(known) < len(draws):
            notes.append(f"{name} is undefined in {len(draws) - len(known):,} resamples, and rests on the others.")
        estimates[name] = UNDEFINED
        if len(known) > 1:
            value, error = apparent[name] - known.mean(), known.std(ddof=1) * np.sqrt(1 + 1 / len(known))
            estimates[name] = value, error * widening(name, apparent[name], value), min(len(known), units) - 1
    return Validated(estimates, None, notes)


def on_new_rows(model: Model, problem: Problem, scoring: Scoring) -> Validated:
    trial = scoring.on_all(model, problem)
    estimates = _with_errors_by_row(scoring, problem.loss, trial, model.path.predict(problem)[0], problem.clusters)
    return Validated(estimates | _calibrated(scoring, problem, [trial]), _gathered(problem, [trial]))


def _with_errors_by_row(
    scoring: Scoring, loss: Loss, trial: Trial, eta: Array, clusters: Array | None
) -> dict[str, Estimate]:
    """Standard errors come from each row's part in a score, summed within any clusters."""
    n = len(trial.rows)

    def of_mean(values: Array) -> Array:
        deviations = loss.normalised_weights * (values - values @ loss.normalised_weights)
        return deviations * np.sqrt(n / (n - 1)) if n > 1 else np.full(1, np.nan)

    parts = {
        name: of_mean(measure.score(loss, eta)) if measure.influence is None else measure.influence(loss, eta)
        for name, measure in scoring.measures.items()
    }
    if scoring.spread is not None:
        parts["r2"] = of_mean(_r2_terms(scoring.spread, loss, eta, 1 - trial.scores["r2"].mean[0]))
    if scoring.horizons is not None and trial.risks is not None:
        parts |= {name: own for name, (_, own) in scoring.horizons.scores(loss, trial.risks).items()}
    estimates = {}
    for name, score in trial.scores.items():
        value = float(score.mean[0])
        estimates[name] = value, *(error_and_df(parts[name], clusters) if np.isfinite(value) else UNDEFINED[1:])
    return estimates
