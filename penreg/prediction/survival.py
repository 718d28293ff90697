"""A Cox model's survival curves."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import LARGEST_EXPONENT, Array
from penreg.design.values import Factor
from penreg.errors import PenregError, warn
from penreg.losses.cox import ROUNDING, Cox
from penreg.model.choice import Choice
from penreg.model.model import Model
from penreg.model.stored import key_of
from penreg.path.models import Path
from penreg.prediction.new_rows import Given, new_rows, used_columns


def baseline(model: Model, path: Path) -> Array:
    known, key = model.stored.baselines, key_of(path)
    if key not in known:
        problem = model.problem("The baseline hazard at this s")
        known[key] = problem.loss.need(Cox, "A baseline hazard").baseline(path.predict(problem)[0])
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


def baseline_steps(hazards: Array, strata: Array, times: Array) -> Array:
    """For each time and row, the last column of `hazards` in its stratum up to that time, or else -1."""
    stratum, time = hazards[:2]
    distinct, ranks = np.unique(time, return_inverse=True)
    asked = np.searchsorted(distinct, snapped(times, distinct), side="right") - 1
    width = len(distinct) + 1
    places = np.searchsorted(stratum * width + ranks, strata * width + asked[:, None], side="right") - 1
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


def survival(model: Model, choice: Choice, given: Given, times: Any) -> pd.DataFrame:
    model.loss.need(Cox, "survival()")
    hazards = baseline(model, choice.path)
    asked = np.unique(hazards[1]) if times is None else read_times(times)
    rows = new_rows(model, given, used_columns(choice.path), ("strata",))
    eta = rows.linear_predictors(choice.path)[0, 0]
    strata = np.zeros(len(eta)) if rows.strata is None else rows.strata.codes
    if times is not None:
        _warn_past_follow_up(hazards, strata, asked)
    curves = np.full((len(asked), len(rows.index)), np.nan)
    curves[:, rows.used] = survival_at(hazards, eta, strata, asked)
    return pd.DataFrame(curves, pd.Index(asked, name="time"), rows.index)
