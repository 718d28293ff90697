"""Curves of survival and of risk, with their limits."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from penreg.arrays import CHUNK, LARGEST_EXPONENT, TINY, Array, pieces
from penreg.errors import PenregError, one_of, warn
from penreg.losses.cox import ROUNDING, Cox
from penreg.model.model import Model
from penreg.model.posterior import IntervalRequest
from penreg.path.models import Path
from penreg.posterior.estimand import Estimand
from penreg.prediction.baseline import CurveErrors, baseline, baseline_steps
from penreg.prediction.delta import estimated_columns
from penreg.prediction.intervals import long_table
from penreg.prediction.new_groups import integrated, variance_of_new_groups
from penreg.prediction.new_rows import Given, NewRows, new_rows, used_columns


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
    log_hazard = np.append(hazards[2], -np.inf)[baseline_steps(hazards, strata, times)]
    curves = np.exp(-np.exp(np.minimum(log_hazard + eta, LARGEST_EXPONENT)))
    return np.where(np.isin(strata, hazards[0]), curves, np.nan)


def risks(model: Model, path: Path, limits: CurveErrors | None, rows: NewRows, time: Array, combine: Any) -> Estimand:
    """The chance of the event by one time, for each column of `combine`, which weighs the rows."""
    hazards, eta, strata = baseline(model, path), rows.linear_predictors(path)[0, 0], _strata(rows)
    _warn_past_follow_up(hazards, strata, time)
    at_time = partial(survival_at, hazards, strata=strata, times=time)
    survival = (integrated(at_time, np.sqrt(variance_of_new_groups(model, path, rows))) if rows.groups else at_time)(
        eta
    )
    if limits is None:
        return Estimand((1 - survival) @ combine)
    of_logs = _log_survival(limits, rows, baseline_steps(hazards, strata, time), survival)
    weights = -combine.T @ sp.diags_array(survival[0])
    return Estimand(
        (1 - survival) @ combine, weights @ of_logs.gradient, on_own=limits.across_strata(weights @ of_logs.on_own)
    )


def _strata(rows: NewRows) -> Array:
    return np.zeros(len(rows.used)) if rows.strata is None else rows.strata.codes


def _warn_past_follow_up(hazards: Array, strata: Array, times: Array) -> None:
    ends = np.append(np.diff(hazards[0]) != 0, True)
    last = hazards[1, ends & np.isin(hazards[0], strata)].min(initial=np.inf)
    if times.max(initial=0) > last * (1 + ROUNDING):
        warn(
            f"times={times.max():g} is past the last follow-up, {last:g}. The data say nothing of survival there, "
            "so the curve only repeats its last value."
        )


def _log_survival(limits: CurveErrors, rows: NewRows, steps: Array, survival: Array) -> Estimand:
    """The logarithm of some curves, on which survfit's limits are symmetric. `steps` are those of `baseline_steps`."""
    errors, x, logs = limits.baseline, estimated_columns(limits.posterior, rows), np.log(np.maximum(survival, TINY))
    places = np.maximum(np.searchsorted(errors.places, steps, side="right") - 1, 0)
    if np.isnan(errors.means[places][logs < 0]).any():
        warn(
            "Some of these limits are NaN: few rows are at risk then, so a model file could not hold what they need "
            "without giving those rows away. Fit the model again."
        )
    means = np.where((logs < 0)[..., None], errors.means[places], 0)
    gradient = ((x.toarray() if sp.issparse(x) else x) - means).reshape(places.size, x.shape[1])
    own = np.sqrt(errors.variances[places.ravel()]), places.ravel(), np.arange(places.size + 1)
    return Estimand(logs, gradient, on_own=sp.csr_array(own, (places.size, len(errors.places)))).through(logs, logs)


@dataclass(frozen=True)
class Curves:
    times: Array
    rows: pd.Index
    values: Array  # (the curves and then any two limits, times, rows)
    as_risks: bool

    def table(self) -> pd.DataFrame:
        if len(self.values) == 1:
            return pd.DataFrame(self.values[0], pd.Index(self.times, name="time"), self.rows)
        return long_table(self.rows, "time", self.times, self.values)


def curves(
    model: Model, path: Path, given: Given, times: Any, interval: str, asked: IntervalRequest, as_risks: bool
) -> Curves:
    loss, limits = model.loss.need(Cox, "risk()" if as_risks else "survival()"), None
    if not as_risks:
        loss.check_survival_curve()
    if one_of("interval", interval, ("none", "confidence")) == "none":
        asked.refuse_errors('without interval="confidence"')
    else:
        limits = CurveErrors.of(model, asked)
    hazards, found = baseline(model, path), None if limits is None else limits.posterior
    rows = new_rows(model, given, used_columns(path) if found is None else found.kept, ("strata",))
    if times is not None:
        _warn_past_follow_up(hazards, _strata(rows), read_times(times))
    times = np.unique(hazards[1]) if times is None else read_times(times)
    values = np.full((1 if found is None else 3, len(times), len(rows.index)), np.nan)
    values[0][:, rows.used] = fit = survival_at(hazards, rows.linear_predictors(path)[0, 0], _strata(rows), times)
    if limits is not None and found is not None:
        steps = baseline_steps(hazards, _strata(rows), times)
        for part in pieces(len(times), CHUNK / (len(rows.used) * len(found.kept) + 1)):
            logs = found.estimates(_log_survival(limits, rows, steps[part], fit[part]))
            values[1:, part, rows.used] = np.exp(np.minimum(logs.limits(asked.level), 0))
    if as_risks:
        values = 1 - values[[0] if found is None else [0, 2, 1]]
    return Curves(times, rows.index, values, as_risks)
