"""Intervals around predictions."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.errors import PenregError, one_of
from penreg.model.choice import Choice
from penreg.model.cv import default_cv, follow_plan
from penreg.model.model import CvResult, Model
from penreg.model.posterior import IntervalRequest, has_standard_errors
from penreg.model.stored import key_of, stored
from penreg.path.models import Path
from penreg.posterior.estimand import critical_value
from penreg.prediction.delta import limits_of_rows, of_rows
from penreg.prediction.estimability import not_estimable
from penreg.prediction.held_out import held_out
from penreg.prediction.new_groups import variance_of_new_groups
from penreg.prediction.new_rows import Given, rows_of, used_columns
from penreg.resampling.new_groups import unknown_levels
from penreg.resampling.plan import CvPlan
from penreg.resampling.residual_ranks import ResidualRanks

LIMITS = ("fit", "lwr", "upr")


def has_numeric_response(model: Model) -> bool:
    return model.loss.in_response_units and model.loss.n_responses == 1


def needs_held_out(model: Model) -> bool:
    """Whether its prediction intervals come from residuals, rather than from predict.lm's formula."""
    return has_numeric_response(model) and not (
        model.loss.quadratic and has_standard_errors(model) and not model.layout.absorbs
    )


@stored("rows", "for prediction intervals")
def held_out_residuals(model: Model) -> dict[str, ResidualRanks]:
    """By model, those of the default folds. `residual_ranks` fills this in."""
    return {}


def residual_ranks(model: Model, cv: CvResult | None, path: Path) -> list[ResidualRanks]:
    """The sorted held-out residuals of each model of `path`, from the first repeat."""
    keys, cv = [key_of(path, at) for at in range(len(path))], cv or model.picked_by
    known = held_out_residuals(model) if cv is None else cv.residuals
    if any(key not in known for key in keys):
        if not model.in_memory:
            raise PenregError(
                "A prediction interval here needs held-out residuals, which this model does not hold. A model saved by "
                'this release has them at its rules, such as s="lambda.min". Otherwise, fit it again on rows in memory.'
            )
        if model.layout.groupings:
            eta, used = _in_known_groups(model, path)
        else:
            eta, used = held_out(model, cv or default_cv(model), path, repeats=1)
        known.update(zip(keys, map(ResidualRanks.of, model.problem().loss.y[0, used] - eta[:, 0])))
    return [known[key] for key in keys]


def _in_known_groups(model: Model, path: Path) -> tuple[Array, Array]:
    """Held-out predictions from folds that split every group, for the rows whose groups the training rows had."""
    problem = model.problem()
    cv = follow_plan(model, CvPlan(groups=np.arange(problem.n)))
    (eta, used), folds, is_known = held_out(model, cv, path), cv.repeats[0], np.zeros(problem.n, bool)
    for fold in range(len(folds)):
        is_known[folds.test(fold)] = ~unknown_levels(problem, folds.train(fold), folds.test(fold)).any(axis=0)
    return eta[..., is_known[used]], used[is_known[used]]


def with_interval(
    model: Model, cv: CvResult | None, choice: Choice, given: Given, kind: str, interval: str, asked: IntervalRequest
) -> pd.DataFrame:
    path, loss, found = choice.path, model.loss, None
    _check(model, kind, one_of("interval", interval, ("none", "confidence", "prediction")))
    if interval == "prediction" and needs_held_out(model):
        asked.refuse_errors("on a prediction interval from held-out residuals")
    else:
        found = asked.posterior(model, f'interval="{interval}"')
    rows = rows_of(model, given, used_columns(path) if found is None else found.kept, "predict()")
    eta = rows.linear_predictors(path)
    fit = eta[:, : loss.n_responses] if kind == "link" else loss.mean(eta)
    if found is None:
        ends = np.array([ranks.ends(asked.level) for ranks in residual_ranks(model, cv, path)])[..., None]
        of_new_groups = critical_value(asked.level, np.inf) * np.sqrt(variance_of_new_groups(model, path, rows))
        limits = (fit + np.sign(ends) * np.hypot(ends, of_new_groups))[:, :, None]
    elif interval == "prediction":
        mean = found.estimates(of_rows(model, found, rows, eta[0]))
        error = np.sqrt(mean.error**2 + found.noise + variance_of_new_groups(model, path, rows))
        limits = mean._replace(error=error).limits(asked.level)[None]
    else:
        limits = limits_of_rows(model, found, rows, eta[0], kind, asked.level)[None]
    values = np.full((len(path), 3, fit.shape[1], len(rows.index)), np.nan)
    values[:, :1, :, rows.used], values[:, 1:, :, rows.used] = fit[:, None], limits
    values[:, 1:, :, not_estimable(model, given, rows, "Each keeps R's number, and its limits are NaN.")] = np.nan
    if fit.shape[1] == 1:
        return choice.frame(values[:, :, 0], rows.index, LIMITS)
    return long_table(rows.index, "response", loss.labels if kind == "link" else loss.mean_labels, values[0])


def long_table(rows: pd.Index, name: str, inner: Any, values: Array) -> pd.DataFrame:
    """A line for each row and `inner` label, from `values` of shape (fit and limits, those labels, rows)."""
    keys = {"row": rows.repeat(len(inner)), name: pd.Index(inner)[np.tile(np.arange(len(inner)), len(rows))]}
    return pd.DataFrame(keys | {heading: each.T.ravel() for heading, each in zip(LIMITS, values)})


def _check(model: Model, kind: str, interval: str) -> None:
    loss = model.loss
    if kind not in ("link", "response"):
        raise PenregError(f'interval= goes with type="link" or "response", not {kind!r}.')
    if interval == "prediction" and not has_numeric_response(model):
        raise PenregError(
            f'interval="prediction" is for one numeric response with the squared, Huber or quantile loss, not for '
            f'{loss.title}. With penalty="none", interval="confidence" bounds the mean.'
        )
    if interval == "confidence" and not model.estimator.is_full_model:
        other = 'interval="prediction"' if has_numeric_response(model) else "bootstrap()"
        raise PenregError(
            f'interval="confidence" needs penalty="none", since a penalty biases the predictions. Use {other}, or '
            "infer() for a coefficient."
        )
    if interval == "confidence" and model.layout.absorbs:
        raise PenregError(
            'interval="confidence" is not offered with absorbed effects, which have no standard errors. Use '
            "effect(ref=) or avg_comparisons() for differences, or make the effects random."
        )
