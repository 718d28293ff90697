"""Predictions as one column of the data varies, with the others held at typical values."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from penreg.arrays import Array
from penreg.design.dates import dates_as_days
from penreg.design.groupings import level_label
from penreg.design.profiles import Profile
from penreg.design.recipe import MatrixLayout
from penreg.design.values import plain
from penreg.errors import PenregError, listing, one_of, suggest, warn
from penreg.losses.cox import Cox
from penreg.model.model import Model
from penreg.model.posterior import IntervalRequest, has_standard_errors
from penreg.model.typical import column_profiles, data_columns_of, typical_offset
from penreg.path.models import Path
from penreg.posterior.normal import NoGroupCovariance, Posterior
from penreg.prediction.delta import Function, limits_of_rows, of_rows
from penreg.prediction.estimability import drift
from penreg.prediction.new_rows import Given, new_rows, used_columns

MOST_POINTS = 200_000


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
    reference: Any = None  # the value of the variable from which these are differences or ratios
    of_groups: bool = False  # the variable is a random or absorbed effect's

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


def column_name(argument: str, name: Any, profiles: Mapping[str, Profile]) -> str:
    bare = str(name).strip("`")
    if bare not in profiles:
        raise PenregError(
            f"{argument} names {name!r}, which is no column of the data that this model's predictions use. "
            f"{suggest(bare, profiles)}"
        )
    return bare


def check_at(at: Any) -> Mapping[str, Any]:
    if not isinstance(at, Mapping | None):
        raise PenregError('at must be a dict by column, such as {"age": 50}.')
    return at or {}


def own_values(argument: str, name: str, profile: Profile, given: Any) -> list[Any]:
    """What the caller typed, as the profile holds such values."""
    values = list(given) if pd.api.types.is_list_like(given) else [given]
    if not profile.is_number:
        known = {level_label(level): level for level in profile.levels}
        labels = [level_label(plain(each)) for each in values]
        if unknown := [each for each in labels if each not in known]:
            raise PenregError(
                f"{argument} gives {name} the level {listing(unknown)}, but its levels are {listing(known)}."
            )
        return [known[each] for each in labels]
    try:
        numbers = (
            dates_as_days(pd.Series(map(pd.Timestamp, values))) if profile.kind == "date" else np.array(values, float)
        )
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if not len(numbers) or not np.isfinite(numbers).all():
        raise PenregError(f"{argument} must give {name} a {profile.kind}, not {given!r}.")
    return numbers.tolist()


def profiles_with_groups(model: Model, purpose: str, also: Collection[str]) -> dict[str, Profile]:
    """The columns' profiles, and one for each column that is only a grouping."""
    plain_groupings = (each for each in model.layout.groupings if each.column is not None)
    of_groups = {str(each.column): Profile("text", each.levels[0], each.levels) for each in plain_groupings}
    return of_groups | column_profiles(model, purpose, also)


def effect(
    model: Model, path: Path, variable: Any, by: str | None, at: Any, kind: str, ref: Any, asked: IntervalRequest
) -> Effect:
    one_of("type", kind, ("link", "response"))
    at = check_at(at)
    used = [model.layout.names[j] for j in used_columns(path)] if isinstance(model.layout, MatrixLayout) else []
    profiles = profiles_with_groups(model, "effect()", [str(name) for name in (variable, by, *at, *used)])
    profiles |= _not_saved(model, profiles, at)
    variable, by = column_name("variable", variable, profiles), None if by is None else column_name("by", by, profiles)
    if by == variable:
        raise PenregError(f"by must be another column than {variable!r}.")
    fixed = {column_name("at", name, profiles): value for name, value in at.items()}
    fixed = {name: own_values("at", name, profiles[name], value) for name, value in fixed.items()}
    values = fixed.pop(variable, None) or profiles[variable].grid()
    by_values = [None] if by is None else fixed.pop(by, None) or profiles[by].few()
    if several := [name for name, own in fixed.items() if len(own) != 1]:
        raise PenregError(f"at gives {several[0]} several values. Give one, or pass by={several[0]!r}.")
    if len(values) * len(by_values) > MOST_POINTS:
        raise PenregError(f"{variable} and {by} have over {MOST_POINTS:,} combinations. Pick some with at=.")
    references = [] if ref is None else own_values("ref", variable, profiles[variable], ref)
    if ref is not None and len(references) != 1:
        raise PenregError(f"ref must be one value of {variable}.")
    # After the grid come the rows that it is relative to: the reference at each value of `by`, or the typical row.
    varying = {variable: list(values) * len(by_values) + references * len(by_values)}
    if by is not None:
        varying[by] = [each for each in by_values for _ in values] + list(by_values) * len(references)
    given = _grid_rows(model, profiles, varying, {name: own[0] for name, own in fixed.items()})
    count = len(values) * len(by_values)
    origins = np.full(count, -1) if ref is None else count + np.repeat(np.arange(len(by_values)), len(values))
    fit, limits, is_ratio = _Grid(model, path, given, origins, asked).predictions(kind, ref is not None)
    shape = (len(fit), len(by_values), len(values))
    return Effect(
        variable, profiles[variable], profiles[variable].column(values), by, by and profiles[by].column(by_values),
        model.loss.labels if kind == "link" or is_ratio else model.loss.mean_labels, fit.reshape(shape),
        None if limits is None else limits.reshape(2, *shape), is_ratio,
        reference=profiles[variable].column(references)[0] if references else None,
        of_groups=any(each.column == variable for each in model.layout.groupings),
    )  # fmt: skip


def _not_saved(model: Model, profiles: Collection[str], at: Mapping[str, Any]) -> dict[str, Profile]:
    """A model file holds no value of a text column that only a function reads, so `at` must give one."""
    terms = range(len(model.layout.term_labels)) if model.training is None and model.formula else ()
    absent = {name for term in terms for name in data_columns_of(model, term)} - {*profiles, *model.constants}
    if lacking := sorted(absent - at.keys()):
        raise PenregError(f'A model file holds no values of {lacking[0]}. Give one, as in at={{"{lacking[0]}": ...}}.')
    given = {name: np.ravel(at[name]).tolist() for name in absent}
    return {name: Profile("text", own[0], own) for name, own in given.items()}


def _grid_rows(
    model: Model, profiles: Mapping[str, Profile], varying: Mapping[str, Sequence[Any]], fixed: Mapping[str, Any]
) -> Given:
    """The grid, and after it the typical row. Only a grouping that the caller named has its effects."""
    count, columns = len(next(iter(varying.values()))), {}
    for name, profile in profiles.items():
        typical = fixed.get(name, profile.typical)
        columns[name] = profile.column([*varying.get(name, [typical] * count), typical])
    table, layout, offset = pd.DataFrame(columns), model.layout, typical_offset(model)
    if model.info.offset in profiles:
        offset = table[model.info.offset].to_numpy()
    elif offset is not None:
        offset = np.tile(offset, (count + 1, 1))
    if isinstance(layout, MatrixLayout):
        table = table.reindex(columns=layout.given_labels, fill_value=0.0)
    return Given(
        table, offset, groupings=[each.label for each in layout.groupings if each.data_columns <= {*varying, *fixed}]
    )


class _Grid:
    """Predictions on the first rows, each of which may be taken relative to its `origins` row."""

    def __init__(self, model: Model, path: Path, given: Given, origins: Array, asked: IntervalRequest) -> None:
        self.model, self.loss, self.origins, self.asked = model, model.loss, origins, asked
        self.here = np.arange(len(origins))
        self.rows = new_rows(model, given, None if has_standard_errors(model) else used_columns(path))
        self.eta = self.rows.linear_predictors(path)[0]
        found = drift(model, given, self.rows)
        self.drift = found.anchored(found.take(np.array([-1])))

    def _on_all_rows(self, values: Array) -> Array:
        everywhere = np.full((*values.shape[:-1], len(self.rows.index)), np.nan)
        everywhere[..., self.rows.used] = values
        return everywhere

    def predictions(self, kind: str, has_reference: bool) -> tuple[Array, Array | None, bool]:
        """The values, their limits, and whether they are ratios."""
        loss = self.loss
        relative = has_reference or isinstance(loss, Cox)
        is_ratio = relative and kind == "response" and loss.ratio is not None and loss.n_responses == 1
        function = None if kind == "link" or is_ratio else loss.mean
        is_linear, own = function is None or loss.in_response_units, self.drift.take(self.here)
        origins = self.drift.take(self.origins)
        # What two rows share cancels in a difference of linear predictors.
        beyond = (own - origins).beyond if relative and is_linear else own.beyond | (origins.beyond & relative)
        undetermined = own.report(beyond, "Such values are NaN, and at= can hold the other columns elsewhere.")
        values = self._on_all_rows(self.eta[: loss.n_responses] if function is None else function(self.eta))
        fit = np.where(undetermined, np.nan, values[:, self.here] - (values[:, self.origins] if relative else 0))
        try:
            limits = self._limits(fit, function, relative, self._posterior(relative and is_linear))
        except NoGroupCovariance as reason:
            warn(str(reason))
            limits = None
        back = np.exp if is_ratio else np.asarray
        return back(fit), None if limits is None else back(np.where(np.isnan(fit), np.nan, limits)), is_ratio

    def _posterior(self, is_linear_difference: bool) -> Posterior | None:
        """Absorbed effects have no standard errors, so only a difference in which they cancel has limits."""
        model, groups = self.model, self.rows.groups
        if groups is not None and model.layout.absorbs:
            codes = self._on_all_rows(np.array(groups.codes))
            if not (is_linear_difference and np.array_equal(codes[:, self.here], codes[:, self.origins])):
                self.asked.refuse_errors("where absorbed effects do not cancel, since that has no limits")
                return None
        if self.asked.names_errors or (has_standard_errors(model) and not model.path.diverging):
            return self.asked.posterior(model, "An interval")
        found = self.asked.posterior_or_reason(model, "effect()")
        return None if isinstance(found, str) else found

    def _limits(self, fit: Array, function: Function | None, relative: bool, found: Posterior | None) -> Array | None:
        model, rows, level = self.model, self.rows, self.asked.level
        if found is None:
            return None
        # With cut points for an intercept, only differences of linear predictors have a standard error.
        if relative or (function is None and self.loss.cut_labels):
            chosen = sp.eye_array(len(rows.index), format="csr")[rows.used].tocsc()
            differences = of_rows(
                model, found, rows, self.eta, function, chosen[:, self.here] - chosen[:, self.origins]
            )
            return found.estimates(replace(differences, value=fit)).limits(level)
        kind = "link" if function is None else "response"
        return self._on_all_rows(limits_of_rows(model, found, rows, self.eta, kind, level))[..., self.here]
