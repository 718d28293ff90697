"""Curves of survival and of risk, with survfit's limits."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from penreg.arrays import CHUNK, LARGEST_EXPONENT, TINY, Array, pieces
from penreg.errors import PenregError, one_of, warn
from penreg.losses.cox import ROUNDING, Cox
from penreg.model.model import Model
from penreg.model.posterior import IntervalRequest, is_worth_saving, posterior
from penreg.model.stored import NeedsRows, stored
from penreg.path.models import Path
from penreg.posterior.columns import raw_columns
from penreg.posterior.estimand import Estimand
from penreg.posterior.normal import Posterior
from penreg.prediction.delta import estimated_columns
from penreg.prediction.intervals import long_table
from penreg.prediction.new_groups import integrated, variance_of_new_groups
from penreg.prediction.new_rows import Given, NewRows, new_rows, used_columns

MOST_SAVED_ERRORS = 2**22  # event times by coefficients: 32 MB


def _is_cox(model: Model) -> bool:
    return isinstance(model.loss, Cox)


@stored("model", "for survival() and risk()", when=_is_cox, whole_grid=False)
def baseline(model: Model, path: Path) -> Annotated[Array, "3 times"]:
    problem = model.problem("The baseline hazard at this s")
    # glmnet's survfit has Efron's hazard, whatever the fit's ties.
    efron = None if model.estimator.is_full_model else True
    return problem.loss.need(Cox, "A baseline hazard").baseline(path.predict(problem)[0], efron)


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


def risks(model: Model, path: Path, found: Posterior | None, rows: NewRows, time: Array, combine: Any) -> Estimand:
    """The chance of the event by one time, for each column of `combine`, which weighs the rows."""
    hazards, eta, strata = baseline(model, path), rows.linear_predictors(path)[0, 0], _strata(rows)
    _warn_past_follow_up(hazards, strata, time)
    at_time = partial(survival_at, hazards, strata=strata, times=time)
    survival = (integrated(at_time, np.sqrt(variance_of_new_groups(model, path, rows))) if rows.groups else at_time)(
        eta
    )
    if found is None:
        return Estimand((1 - survival) @ combine)
    of_logs = _log_survival(model, found, rows, baseline_steps(hazards, strata, time), survival)
    weights = -combine.T @ sp.diags_array(survival[0])
    return Estimand((1 - survival) @ combine, weights @ of_logs.gradient, on_own=weights @ of_logs.on_own)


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


class BaselineErrors(NamedTuple):
    """What the error of the log cumulative baseline hazard needs, at each event time."""

    places: Annotated[Array, "int: events"]  # among the columns of `baseline`
    variances: Annotated[Array, "events"]  # given the coefficients
    means: Annotated[Array, "events kept"]  # of the risk sets, averaged over the hazard so far


@stored("path", "for the limits of survival() and risk()", when=lambda model: _is_cox(model) and is_worth_saving(model))
def baseline_errors(model: Model) -> BaselineErrors:
    check_limits(model)
    if model.training is None:
        raise NeedsRows(
            "Limits need the baseline hazard's errors, which this model file does not hold: it is of an earlier "
            f"release, or has over {MOST_SAVED_ERRORS:,} event times by coefficients. Fit the model again."
        )
    problem, hazards, kept = model.problem(), baseline(model, model.path), posterior(model).kept
    loss = problem.loss.need(Cox, "Limits")
    sets, x = loss.risk_sets(), raw_columns(problem, kept) - problem.mean[kept]
    risks, firsts = sets.at(model.path.predict(problem)[0, 0]), sets.events[sets.firsts]
    strata = loss.strata[firsts]
    places = baseline_steps(hazards, strata, loss.y[0, firsts], pairwise=True)
    # Each jump is taken as a share of its stratum's last cumulative hazard, so that none overflows.
    last = hazards[2, np.searchsorted(hazards[0], strata, side="right") - 1]
    jumps = np.exp(risks.log_jumps() - last[sets.time_of])
    steps = sets.by_time(np.column_stack([jumps, jumps**2 / sets.mean_weight, jumps[:, None] * risks.means(x)]))
    sums = np.vstack([np.cumsum(part, axis=0) for part in np.split(steps, np.flatnonzero(np.diff(strata)) + 1)])
    total = np.maximum(sums[:, :1], np.sqrt(TINY))
    return BaselineErrors(places, sums[:, 1] / total[:, 0] ** 2, sums[:, 2:] / total + problem.mean[kept])


def _log_survival(model: Model, found: Posterior, rows: NewRows, steps: Array, survival: Array) -> Estimand:
    """The logarithm of some curves, on which survfit's limits are symmetric. `steps` are those of `baseline_steps`."""
    errors, x, logs = baseline_errors(model), estimated_columns(found, rows), np.log(np.maximum(survival, TINY))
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


def check_limits(model: Model) -> None:
    remedy = "For the ratios' intervals, use infer()."
    model.loss.need(Cox, "Limits").check_likelihood('interval="confidence"', remedy)
    if model.layout.groupings:
        raise PenregError(f'interval="confidence" is not offered with random effects. {remedy}')


def warn_if_rough(found: Posterior) -> None:
    if found.is_robust:
        warn(
            "These limits are survfit's, and are rough: the baseline hazard's part takes rows as independent and "
            "weights as counts, so they tend to be too narrow."
        )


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
    loss, found = model.loss.need(Cox, "risk()" if as_risks else "survival()"), None
    if not as_risks:
        loss.check_survival_curve()
    if one_of("interval", interval, ("none", "confidence")) == "none":
        asked.refuse_errors('without interval="confidence"')
    else:
        check_limits(model)
        warn_if_rough(found := asked.posterior(model, 'interval="confidence"'))
    hazards = baseline(model, path)
    rows = new_rows(model, given, used_columns(path) if found is None else found.kept, ("strata",))
    if times is not None:
        _warn_past_follow_up(hazards, _strata(rows), read_times(times))
    times = np.unique(hazards[1]) if times is None else read_times(times)
    values = np.full((1 if found is None else 3, len(times), len(rows.index)), np.nan)
    values[0][:, rows.used] = fit = survival_at(hazards, rows.linear_predictors(path)[0, 0], _strata(rows), times)
    if found is not None:
        steps = baseline_steps(hazards, _strata(rows), times)
        for part in pieces(len(times), CHUNK / (len(rows.used) * len(found.kept) + 1)):
            logs = found.estimates(_log_survival(model, found, rows, steps[part], fit[part]))
            values[1:, part, rows.used] = np.exp(np.minimum(logs.limits(asked.level), 0))
    if as_risks:
        values = 1 - values[[0] if found is None else [0, 2, 1]]
    return Curves(times, rows.index, values, as_risks)
