"""Predictions as one column of the data varies, with the others held at typical values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.covariance.estimates import Estimates
from penreg.covariance.wald import critical_value
from penreg.design.dates import dates_as_days
from penreg.design.profiles import Profile
from penreg.design.recipe import MatrixLayout
from penreg.design.values import label
from penreg.errors import PenregError, listing, one_of, suggest
from penreg.inference import uncertainty
from penreg.model.model import Model
from penreg.model.typical import column_profiles
from penreg.path.models import Path
from penreg.prediction.estimability import not_estimable
from penreg.prediction.new_rows import Gap, Given, NewRows, new_rows, used_columns

LEVEL = 0.95
MOST_POINTS = 200_000
NUDGE = 1e-5  # in a linear predictor, for the derivative of a probability


@dataclass(frozen=True)
class Effect:
    """Arrays have the shape (responses, values of `by`, values of the variable)."""

    variable: str
    profile: Profile
    values: Any
    by: str | None
    by_values: Any
    responses: tuple[Any, ...]
    fit: Array
    limits: Array | None  # the lower ones, then the upper
    is_ratio: bool = False

    def table(self) -> pd.DataFrame:
        response, by, value = np.indices(self.fit.shape).reshape(3, -1)
        columns = [(self.variable, self.values[value])]
        if self.by is not None:
            columns.append((self.by, self.by_values[by]))
        if self.responses:
            columns.append(("response", np.array(self.responses, object)[response]))
        columns.append(("fit", self.fit.ravel()))
        if self.limits is not None:
            columns += [("lwr", self.limits[0].ravel()), ("upr", self.limits[1].ravel())]
        return pd.concat([pd.Series(values, name=name) for name, values in columns], axis=1)


def _name(argument: str, name: Any, profiles: Mapping[str, Profile]) -> str:
    bare = str(name).strip("`")
    if bare not in profiles:
        raise PenregError(
            f"{argument} names {name!r}, which is no column of the data that this model's predictions use. "
            f"{suggest(bare, profiles)}"
        )
    return bare


def _own_values(name: str, profile: Profile, given: Any) -> list[Any]:
    """What the caller typed, as the profile holds such values."""
    values = list(given) if pd.api.types.is_list_like(given) else [given]
    if not profile.is_number:
        known = {label(level): level for level in profile.levels}
        labels = [label(each.item() if isinstance(each, np.generic) else each) for each in values]
        if unknown := [each for each in labels if each not in known]:
            raise PenregError(f"at gives {name} the level {listing(unknown)}, but its levels are {listing(known)}.")
        return [known[each] for each in labels]
    try:
        numbers = (
            dates_as_days(pd.Series(map(pd.Timestamp, values))) if profile.kind == "date" else np.array(values, float)
        )
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if not len(numbers) or not np.isfinite(numbers).all():
        raise PenregError(f"at must give {name} a {profile.kind}, not {given!r}.")
    return numbers.tolist()


def effect(model: Model, path: Path, variable: str, by: str | None, at: Any, kind: str) -> Effect:
    one_of("type", kind, ("link", "response"))
    if not isinstance(at, Mapping | None):
        raise PenregError('at must be a dict by column, such as {"age": 50}.')
    used = [model.layout.names[j] for j in used_columns(path)] if isinstance(model.layout, MatrixLayout) else []
    profiles = column_profiles(model, "effect()", [str(name) for name in (variable, by, *(at or ()), *used)])
    variable, by = _name("variable", variable, profiles), None if by is None else _name("by", by, profiles)
    if by == variable:
        raise PenregError(f"by must be another column than {variable!r}.")
    fixed = {_name("at", name, profiles): value for name, value in (at or {}).items()}
    fixed = {name: _own_values(name, profiles[name], value) for name, value in fixed.items()}
    values = fixed.pop(variable, None) or profiles[variable].grid()
    by_values = [None] if by is None else fixed.pop(by, None) or profiles[by].few()
    if several := [name for name, own in fixed.items() if len(own) != 1]:
        raise PenregError(f"at gives {several[0]} several values. Give one, or pass by={several[0]!r}.")
    if len(values) * len(by_values) > MOST_POINTS:
        raise PenregError(f"{variable} and {by} have over {MOST_POINTS:,} combinations. Pick some with at=.")
    varying = {variable: list(values) * len(by_values)}
    if by is not None:
        varying[by] = [each for each in by_values for _ in values]
    rows = _grid_rows(model, path, profiles, varying, {name: own[0] for name, own in fixed.items()})
    fit, limits = _predictions(model, path, rows, kind)
    shape = (len(fit), len(by_values), len(values))
    responses = model.loss.labels if kind == "link" else model.loss.mean_labels
    return Effect(
        variable, profiles[variable], profiles[variable].column(values), by, by and profiles[by].column(by_values),
        responses, fit.reshape(shape), None if limits is None else limits.reshape(2, *shape),
        is_ratio=kind == "response" and model.loss.strata is not None,
    )  # fmt: skip


def _grid_rows(
    model: Model,
    path: Path,
    profiles: Mapping[str, Profile],
    varying: Mapping[str, Sequence[Any]],
    fixed: Mapping[str, Any],
) -> NewRows:
    """The grid, and after it the typical row."""
    count, columns = len(next(iter(varying.values()))), {}
    for name, profile in profiles.items():
        typical = fixed.get(name, profile.typical)
        columns[name] = profile.column([*varying.get(name, [typical] * count), typical])
    table, layout, offset = pd.DataFrame(columns), model.layout, model.stored.typical_offset
    if isinstance(layout, MatrixLayout):  # names tell the columns apart, whether or not the fit was given any
        model = replace(model, layout=replace(layout, given_names=layout.given_labels))
        table = table.reindex(columns=layout.given_labels, fill_value=0.0)
    given = Given(table, None if offset is None else np.tile(offset, (count + 1, 1)))
    if model.info.offset in profiles:
        given = Given(table)
    rows = new_rows(model, given, None if _has_limits(model) else used_columns(path))
    outcome = "Such values are NaN, and at= can hold the other columns elsewhere."
    undetermined = not_estimable(model, given, outcome, relative=model.loss.strata is not None)
    if undetermined is None:
        return rows
    undetermined[-1] = False  # the typical row is only an origin
    return replace(rows, gaps=[*rows.gaps, Gap(rows.columns, np.flatnonzero(undetermined[rows.used]))])


def _has_limits(model: Model) -> bool:
    return model.has_standard_errors and not model.path.diverging


def _predictions(model: Model, path: Path, rows: NewRows, kind: str) -> tuple[Array, Array | None]:
    loss, eta = model.loss, np.full((path.depth, len(rows.index)), np.nan)
    eta[:, rows.used] = rows.linear_predictors(path)[0]
    eta = loss.relative_to(eta, eta[:, -1:])
    fit = eta[: loss.n_responses] if kind == "link" else loss.mean(eta)
    if not _has_limits(model):
        return fit[:, :-1], None
    found = uncertainty.estimates(model, "effect()")
    uncertainty.warn_of_few_clusters(found.clusters)
    images = _images(model, uncertainty.on_own_scale(model, found.with_lone), rows, found.kept, kind)
    reach = critical_value(LEVEL, found.df) * np.array([-1, 1])[:, None, None]
    if kind == "response" and len(fit) == len(loss.classes) > 1:
        return fit[:, :-1], _probability_limits(model, found, eta, images, reach)[..., :-1]
    limits = eta[: loss.n_responses] + reach * found.errors_of(images[: loss.n_responses])
    return fit[:, :-1], (limits if kind == "link" else np.sort(loss.mean(limits), axis=0))[..., :-1]


def _images(model: Model, root: Array, rows: NewRows, kept: Array, kind: str) -> Array:
    """The covariance's root for each linear predictor and then each cut point, with shape (those, rows, any)."""
    x, cuts = np.full((len(kept), len(rows.index)), np.nan), len(model.loss.cut_labels)
    x[:, rows.used] = rows.dense()[np.searchsorted(rows.columns, kept)]
    # With cut points or a baseline hazard for an intercept, only differences have a meaning.
    x = x - x[:, -1:] if cuts and kind == "link" else model.loss.relative_to(x, x[:, -1:])
    first = root.shape[1] - len(kept)
    images = x.T @ root[:, first:]
    if model.intercept:
        images += root[:, :1]
    return np.concatenate([images, np.broadcast_to(root[0, :cuts, None], (cuts, *images.shape[1:]))])


def _probability_limits(model: Model, found: Estimates, eta: Array, images: Array, reach: Array) -> Array:
    """By the delta method on each class's log odds, so that they stay between 0 and 1."""
    from scipy.special import expit, logit

    def log_odds(eta: Array) -> Array:
        return logit(np.clip(model.loss.mean(eta), 1e-300, 1 - 1e-16))

    nudges = NUDGE * np.eye(len(eta))[..., None]
    slopes = (log_odds(eta + nudges) - log_odds(eta - nudges)) / (2 * NUDGE)
    return expit(log_odds(eta) + reach * found.errors_of(np.einsum("mcr,mrk->crk", slopes, images)))
