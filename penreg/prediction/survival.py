"""A Cox model's survival curves."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import LARGEST_EXPONENT, Array
from penreg.errors import PenregError, warn
from penreg.losses.cox import Cox
from penreg.model.answers import key_of
from penreg.model.choice import Choice
from penreg.model.model import Model
from penreg.path.models import Path
from penreg.prediction.new_rows import Given, new_rows, used_columns


def baseline(model: Model, path: Path) -> Array:
    known, key = model.answers.baselines, key_of(path)
    if key not in known:
        problem = model.problem("The baseline hazard at this s")
        assert isinstance(problem.loss, Cox)
        known[key] = problem.loss.baseline(path.predict(problem)[0])
    return known[key]


def read_times(times: Any) -> Array:
    try:
        values = np.atleast_1d(np.asarray(times, float))
    except (TypeError, ValueError):
        values = np.full(1, np.nan)
    if values.ndim > 1 or not (values >= 0).all():
        raise PenregError("times must be numbers of 0 or more.")
    return values


def survival_at(hazards: Array, eta: Array, strata: Array, times: Array) -> Array:
    """A row for each time, and a column for each linear predictor. `hazards` is a `Cox.baseline`."""
    stratum, time, log_hazard = hazards
    curves = np.full((len(times), len(eta)), np.nan)
    for code in np.intersect1d(strata, stratum):
        own, members = stratum == code, strata == code
        so_far = np.append(-np.inf, log_hazard[own])[np.searchsorted(time[own], times, side="right")]
        curves[:, members] = np.exp(-np.exp(np.minimum(so_far[:, None] + eta[members], LARGEST_EXPONENT)))
    return curves


def survival(model: Model, choice: Choice, given: Given, times: Any) -> pd.DataFrame:
    if not isinstance(model.loss, Cox):
        raise PenregError(f'survival() is for family="cox", not {model.loss.title}.')
    hazards = baseline(model, choice.path)
    asked = np.unique(hazards[1]) if times is None else read_times(times)
    rows = new_rows(model, given, used_columns(choice.path), ("strata",))
    eta = rows.linear_predictors(choice.path)[0, 0]
    strata = np.zeros(len(eta)) if rows.strata is None else rows.strata.codes
    last = min((hazards[1, hazards[0] == code].max() for code in np.unique(strata[strata >= 0])), default=np.inf)
    if times is not None and asked.max(initial=0) > last:
        warn(
            f"times={asked.max():g} is past the last follow-up, {last:g}. The data say nothing of survival there, "
            "so the curve only repeats its last value."
        )
    curves = np.full((len(asked), len(rows.index)), np.nan)
    curves[:, rows.used] = survival_at(hazards, eta, strata, asked)
    return pd.DataFrame(curves, pd.Index(asked, name="time"), rows.index)
