"""Intervals around predictions."""

from __future__ import annotations

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.covariance.estimates import Estimates
from penreg.covariance.wald import critical_value
from penreg.errors import PenregError, number, one_of
from penreg.inference import uncertainty
from penreg.model.choice import Choice
from penreg.model.cv import default_cv, follow_plan
from penreg.model.fit_warnings import warn_if_unconverged
from penreg.model.model import Model
from penreg.model.stored import CvResult, key_of
from penreg.path.models import Path
from penreg.prediction.estimability import not_estimable
from penreg.prediction.held_out import held_out
from penreg.prediction.new_rows import Given, NewRows, rows_of, used_columns
from penreg.resampling.new_groups import unknown_levels
from penreg.resampling.plan import CvPlan
from penreg.resampling.residual_ranks import ResidualRanks


def has_numeric_response(model: Model) -> bool:
    return model.loss.in_response_units and model.loss.n_responses == 1


def needs_held_out(model: Model) -> bool:
    """Whether its prediction intervals come from residuals, rather than from predict.lm's formula."""
    return has_numeric_response(model) and not (
        model.loss.quadratic and model.has_standard_errors and not model.layout.absorbs
    )


def residual_ranks(model: Model, cv: CvResult | None, path: Path) -> list[ResidualRanks]:
    """The sorted held-out residuals of each model of `path`, from the first repeat."""
    keys, cv = [key_of(path, at) for at in range(len(path))], cv or model.stored.picked_by
    known = model.stored.residuals if cv is None else cv.residuals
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


def _variance_of_new_groups(model: Model, path: Path, rows: NewRows) -> Array:
    """What each row's unseen groups add to the variance of a new value."""
    total = np.zeros(len(rows.used))
    if rows.groups is None or path.effects is None:
        return total
    spreads = model.info.random_sd or [path.known_effects()[0, span].std() for span in model.layout.level_spans]
    for is_unseen, slope, sd in zip(rows.groups.unseen, rows.groups.slopes, spreads):
        total += np.where(is_unseen, sd if slope is None else sd * slope, 0) ** 2
    return total


def standard_errors(model: Model, found: Estimates, rows: NewRows) -> Array:
    """The standard error of each row's linear predictor."""
    first, places = int(model.intercept), np.searchsorted(rows.columns, found.kept)
    root = found.with_lone
    return found.errors_of(rows.transposed[places].T @ root[first:] + root[:first].sum(axis=0), rows.on_effects())


def with_interval(
    model: Model, cv: CvResult | None, choice: Choice, given: Given, kind: str, interval: str, level: float
) -> pd.DataFrame:
    level, path = number("level", level, 0, 1, strict=True), choice.path
    one_of("interval", interval, ("none", "confidence", "prediction"))
    _check(model, kind, interval)
    if interval == "prediction" and needs_held_out(model):
        ends = np.array([(0, *ranks.ends(level)) for ranks in residual_ranks(model, cv, path)])[..., None]
        rows = rows_of(model, given, used_columns(path), "predict()")
        of_new_groups = critical_value(level, np.inf) * np.sqrt(_variance_of_new_groups(model, path, rows))
        ends = np.sign(ends) * np.hypot(ends, of_new_groups)
    else:
        found = uncertainty.estimates(model, f'interval="{interval}"')
        uncertainty.warn_of_few_clusters(found.clusters)
        warn_if_unconverged(model)
        rows = rows_of(model, given, found.kept, "predict()")
        variance = standard_errors(model, found, rows) ** 2
        if interval == "prediction":
            variance += found.noise + _variance_of_new_groups(model, path, rows)
        half_width = critical_value(level, found.df) * np.sqrt(variance)
        ends = np.array([np.zeros(len(half_width)), -half_width, half_width])
    values = np.full((len(path), 3, len(rows.index)), np.nan)
    values[..., rows.used] = rows.linear_predictors(path)[:, :1] + ends
    values[:, 1:, not_estimable(model, given, rows, "Each keeps R's number, and its limits are NaN.")] = np.nan
    if kind == "response":
        values = model.loss.mean(values.reshape(-1, 1, len(rows.index))).reshape(values.shape)
        values[:, 1:] = np.sort(values[:, 1:], axis=1)  # a link may fall
    return choice.frame(values, rows.index, ("fit", "lwr", "upr"))


def _check(model: Model, kind: str, interval: str) -> None:
    loss = model.loss
    if kind not in ("link", "response"):
        raise PenregError(f'interval= goes with type="link" or "response", not {kind!r}.')
    if interval == "prediction" and not has_numeric_response(model):
        raise PenregError(
            f'interval="prediction" is for one numeric response with the squared, Huber or quantile loss, not for '
            f'{loss.title}. With penalty="none", interval="confidence" bounds the mean.'
        )
    if interval == "confidence" and not model.is_unpenalised:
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
    if loss.n_responses > 1 or not loss.has_intercept:
        raise PenregError(f'interval="confidence" is not offered for {loss.title}. Use effect(), which has intervals.')
