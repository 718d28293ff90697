"""Curves of survival and of risk, with survfit's limits."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import CHUNK, LARGEST_EXPONENT, TINY, Array, pieces
from penreg.covariance.columns import raw_columns
from penreg.covariance.estimates import Estimates
from penreg.covariance.wald import critical_value
from penreg.design.values import Factor
from penreg.errors import PenregError, number, one_of, warn
from penreg.inference import uncertainty
from penreg.losses.cox import ROUNDING, Cox
from penreg.model.choice import Choice
from penreg.model.fit_warnings import warn_if_unconverged
from penreg.model.model import Model, NeedsRows
from penreg.model.stored import BaselineErrors, key_of
from penreg.path.models import Path
from penreg.prediction.delta import design_of
from penreg.prediction.new_rows import Given, NewRows, new_rows, used_columns

MOST_SAVED_ERRORS = 2**22  # event times by coefficients: 32 MB


def baseline(model: Model, path: Path) -> Array:
    known, key = model.stored.baselines, key_of(path)
    if key not in known:
        problem = model.problem("The baseline hazard at this s")
        efron = None if model.is_unpenalised else True  # glmnet's survfit has Efron's hazard, whatever the fit's ties
        known[key] = problem.loss.need(Cox, "A baseline hazard").baseline(path.predict(problem)[0], efron)
    return known[key]


def read_times(times: Any) -> Array:
    try:
        values = np.atleast_1d(np.asarray(times, float))
    except (TypeError, ValueError):
        values = np.full(1, np.nan)
    if values.ndim > 1 or not (values >= 0).all():
        raise PenregError("times must be numbers of 0 or more.")
    return values


def snapped(asked: Array, known: Array) -> Array:
    """Each time that was asked for, or the known time from which it differs only by rounding."""
    known = np.unique(known)
    nearest = known[np.searchsorted((known[1:] + known[:-1]) / 2, asked)]
    return np.where(np.abs(nearest - asked) <= ROUNDING * np.abs(nearest), nearest, asked)


def baseline_steps(hazards: Array, strata: Array, times: Array, pairwise: bool = False) -> Array:
    """For each time and row, or each pair of them, the last column of `hazards` in its stratum up to then, or -1."""
    stratum, time = hazards[:2]
    distinct, ranks = np.unique(time, return_inverse=True)
    asked = np.searchsorted(distinct, snapped(times, distinct), side="right") - 1
    width = len(distinct) + 1
    places = (
        np.searchsorted(stratum * width + ranks, strata * width + (asked if pairwise else asked[:, None]), side="right")
        - 1
    )
    return np.where(stratum[places] == strata, places, -1)


def survival_at(hazards: Array, eta: Array, strata: Array, times: Array) -> Array:
    """A row for each time, and a column for each linear predictor. `hazards` is a `Cox.baseline`."""
    log_hazard = np.append(hazards[2], -np.inf)[baseline_steps(hazards, strata, times)]
    curves = np.exp(-np.exp(np.minimum(log_hazard + eta, LARGEST_EXPONENT)))
    return np.where(np.isin(strata, hazards[0]), curves, np.nan)


def risks(model: Model, path: Path, eta: Array, strata: Factor | None, times: Array) -> Array:
    """The chance of the event by each time, with a column for each linear predictor."""
    hazards, codes = baseline(model, path), np.zeros(len(eta)) if strata is None else strata.codes
    _warn_past_follow_up(hazards, codes, times)
    return 1 - survival_at(hazards, eta, codes, times)


def _warn_past_follow_up(hazards: Array, strata: Array, times: Array) -> None:
    ends = np.append(np.diff(hazards[0]) != 0, True)
    last = hazards[1, ends & np.isin(hazards[0], strata)].min(initial=np.inf)
    if times.max(initial=0) > last * (1 + ROUNDING):
        warn(
            f"times={times.max():g} is past the last follow-up, {last:g}. The data say nothing of survival there, "
            "so the curve only repeats its last value."
        )


def baseline_errors(model: Model, found: Estimates) -> BaselineErrors:
    if model.stored.baseline_errors is None:
        if model.training is None:
            raise NeedsRows(
                "Limits need the baseline hazard's errors, which this model file does not hold: it is of an earlier "
                f"release, or has over {MOST_SAVED_ERRORS:,} event times by coefficients. Fit the model again."
            )
        problem, hazards = model.problem(), baseline(model, model.path)
        loss = problem.loss.need(Cox, "Limits")
        sets, x = loss.risk_sets(), raw_columns(problem, found.kept) - problem.mean[found.kept]
        risks, firsts = sets.at(model.path.predict(problem)[0, 0]), sets.events[sets.firsts]
        strata = loss.strata[firsts]
        places = baseline_steps(hazards, strata, loss.y[0, firsts], pairwise=True)
        # Each jump is taken as a share of its stratum's last cumulative hazard, so that none overflows.
        last = hazards[2, np.searchsorted(hazards[0], strata, side="right") - 1]
        jumps = np.exp(risks.log_jumps() - last[sets.time_of])
        steps = sets.by_time(np.column_stack([jumps, jumps**2 / sets.mean_weight, jumps[:, None] * risks.means(x)]))
        sums = np.vstack([np.cumsum(part, axis=0) for part in np.split(steps, np.flatnonzero(np.diff(strata)) + 1)])
        total = np.maximum(sums[:, :1], np.sqrt(TINY))
        model.stored.baseline_errors = BaselineErrors(
            places, sums[:, 1] / total[:, 0] ** 2, sums[:, 2:] / total + problem.mean[found.kept]
        )
    return model.stored.baseline_errors


def _limits(model: Model, rows: NewRows, steps: Array, curves: Array, found: Estimates, level: float) -> Array:
    """survfit's: symmetric in the logarithm of survival. `steps` are those of `baseline_steps`."""
    errors, x = baseline_errors(model, found), design_of(rows, found)[1:].T
    places, spread = np.searchsorted(errors.places, steps, side="right") - 1, np.empty(curves.shape)
    for part in pieces(len(steps), CHUNK / (x.size + 1)):
        of_coefficients = found.errors_of((x - errors.means[places[part]]) @ found.with_lone)
        spread[part] = np.sqrt(errors.variances[places[part]] + of_coefficients**2)
    powers = 1 + critical_value(level, np.inf) * np.where(curves < 1, spread, 0) * np.array([1, -1])[:, None, None]
    return curves ** np.maximum(powers, 0)


def check_limits(model: Model) -> None:
    remedy = "For the ratios' intervals, use infer()."
    model.loss.need(Cox, "Limits").check_likelihood('interval="confidence"', remedy)
    if model.layout.groupings:
        raise PenregError(f'interval="confidence" is not offered with random effects. {remedy}')


def _for_limits(model: Model) -> Estimates:
    check_limits(model)
    found = uncertainty.estimates(model, 'interval="confidence"')
    if found.vcov != "classical":
        warn(
            "These limits are survfit's, and are rough: the baseline hazard's part takes rows as independent and "
            "weights as counts, so they tend to be too narrow."
        )
    uncertainty.warn_of_few_clusters(found.clusters)
    warn_if_unconverged(model)
    return found


@dataclass(frozen=True)
class Curves:
    times: Array
    rows: pd.Index
    values: Array  # (the curves and then any two limits, times, rows)
    as_risks: bool

    def table(self) -> pd.DataFrame:
        if len(self.values) == 1:
            return pd.DataFrame(self.values[0], pd.Index(self.times, name="time"), self.rows)
        keys = {"row": self.rows.repeat(len(self.times)), "time": np.tile(self.times, len(self.rows))}
        return pd.DataFrame(keys | {name: each.T.ravel() for name, each in zip(("fit", "lwr", "upr"), self.values)})


def curves(
    model: Model, choice: Choice, given: Given, times: Any, interval: str, level: float, as_risks: bool
) -> Curves:
    loss = model.loss.need(Cox, "risk()" if as_risks else "survival()")
    if not as_risks:
        loss.check_survival_curve()
    level = number("level", level, 0, 1, strict=True)
    found = None if one_of("interval", interval, ("none", "confidence")) == "none" else _for_limits(model)
    hazards = baseline(model, choice.path)
    asked = np.unique(hazards[1]) if times is None else read_times(times)
    rows = new_rows(model, given, used_columns(choice.path) if found is None else found.kept, ("strata",))
    eta = rows.linear_predictors(choice.path)[0, 0]
    strata = np.zeros(len(eta)) if rows.strata is None else rows.strata.codes
    if times is not None:
        _warn_past_follow_up(hazards, strata, asked)
    values = np.full((1 if found is None else 3, len(asked), len(rows.index)), np.nan)
    values[0][:, rows.used] = fit = survival_at(hazards, eta, strata, asked)
    if found is not None:
        values[1:, :, rows.used] = _limits(model, rows, baseline_steps(hazards, strata, asked), fit, found, level)
    if as_risks:
        values = 1 - values[[0] if found is None else [0, 2, 1]]
    return Curves(asked, rows.index, values, as_risks)
