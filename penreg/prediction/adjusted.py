"""Adjusted means, as R's emmeans: linear predictors on a grid, averaged with equal weights over the other factors."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from penreg.arrays import Array
from penreg.design.profiles import Profile
from penreg.design.recipe import MatrixLayout, Recipe
from penreg.design.syntax import deparse, names_in, parse
from penreg.errors import PenregError, listing, one_of
from penreg.inference.firth import FirthProfile
from penreg.model.model import Model
from penreg.model.posterior import IntervalRequest
from penreg.model.typical import column_profiles, data_columns_of, mean_offset, used_as_factors
from penreg.path.models import Path
from penreg.posterior.estimand import Estimates
from penreg.posterior.normal import Posterior
from penreg.prediction.delta import of_rows
from penreg.prediction.effects import MOST_POINTS, column_name, own_values
from penreg.prediction.estimability import Drift, drift_of_columns
from penreg.prediction.new_rows import Given, NewRows, new_rows, used_columns
from penreg.prediction.slopes import spread_of

LARGEST_GRID = 2**26  # its rows by the design's columns
SLOPE_STEP = 1e-3  # of a column's spread
MOST_PROFILED = 200  # pairs of Firth's fit, each of which takes a dozen refits
NO_ERRORS = 'There are no intervals, since a penalty or selection biases the estimates. Refit with penalty="none".'


INVERSES: dict[str, Callable[[Array], Array]] = {"log": np.exp, "log2": np.exp2, "log1p": np.expm1}
INVERSES |= {"log10": lambda eta: 10**eta, "sqrt": lambda eta: np.maximum(eta, 0) ** 2}


class Transformation(NamedTuple):
    """A response that is written as function(inner + shift)."""

    function: str
    inner: str
    shift: float = 0.0

    @classmethod
    def of(cls, model: Model) -> Transformation | None:
        layout = model.layout
        if not (isinstance(layout, Recipe) and layout.response and model.loss.in_response_units):
            return None
        if (node := parse(layout.response)).kind != "call" or node.value not in INVERSES or len(node.parts) != 1:
            return None
        inner = node.parts[0]
        if inner.kind == "sum" and len(inner.parts) == 2 and inner.parts[1].kind == "number" and "-" not in inner.tags:
            return cls(node.value, deparse(inner.parts[0]), float(inner.parts[1].value))
        return cls(node.value, deparse(inner))

    @property
    def gives_ratios(self) -> bool:
        return self.function == "log" and not self.shift


@dataclass(frozen=True)
class Means:
    """The grid's cells, with the first variable changing fastest and `by` slowest."""

    model: Model
    cells: pd.DataFrame
    by: Sequence[str]
    rows: NewRows  # each cell's mean row of the design
    eta: Array
    drift: Drift
    posterior: Posterior | str  # or why there is none
    averaged: Sequence[str]
    held: Mapping[str, Any]
    asked: IntervalRequest
    as_response: bool
    slope: str | None = None  # then the rows come twice, a `step` apart in that column
    step: float = 0.0

    def _on_rows(self, combine: Any) -> Any:
        return combine if self.slope is None else sp.vstack([-combine, combine], "csc") / self.step

    @property
    def transformation(self) -> Transformation | None:
        return Transformation.of(self.model)

    def back(self, eta: Array) -> Array:
        """From the linear predictor to the response."""
        if (found := self.transformation) is not None:
            return INVERSES[found.function](eta) - found.shift
        return self.model.loss.mean(eta[..., None, :])[..., 0, :]

    def profile(self, combine: Any) -> tuple[FirthProfile, Array] | None:
        """Firth's penalised likelihood, with the gradients of some differences, where it gives their tests."""
        if isinstance(self.posterior, str) or not self.model.in_memory or combine.shape[1] > MOST_PROFILED:
            return None
        if (found := FirthProfile.of(self.model, self.posterior, self.asked)) is None:
            return None
        return found, of_rows(
            self.model, self.posterior, self.rows, self.eta, None, self._on_rows(combine)
        ).gradient @ np.eye(len(self.posterior.values))

    def estimates(self, combine: Any = None) -> Estimates:
        """The means on the scale of the link, or the differences that are the columns of `combine`."""
        model, found = self.model, None if isinstance(self.posterior, str) else self.posterior
        is_level = combine is None and self.slope is None
        if is_level and model.layout.absorbs:  # whose effects have no standard errors
            found = None
        weights = self._on_rows(sp.eye_array(len(self.cells), format="csc") if combine is None else combine)
        moved = replace(self.drift, values=self.drift.values @ weights, slack=self.drift.slack @ abs(weights))
        is_lost = moved.report(
            moved.beyond, "Such means and differences are NaN. If a factor is nested in another, make it random."
        )
        estimand, cuts = of_rows(model, found, self.rows, self.eta, None, weights), len(model.loss.cut_labels)
        if cuts and is_level:  # the latent scale is centred on the mean cut point
            centre = np.append(np.full(cuts, 1 / cuts), np.zeros(0 if found is None else len(found.kept)))
            gradient = None if found is None else estimand.gradient - np.tile(centre, (len(self.cells), 1))
            estimand = replace(estimand, value=estimand.value - self.eta[1:].mean(), gradient=gradient)
        value = estimand.value[0]
        own = (
            Estimates(value, value * np.nan, np.inf)
            if found is None
            else found.estimates(replace(estimand, value=value))
        )
        value, error = np.where(is_lost, np.nan, [own.value, own.error])
        return Estimates(value, error, np.broadcast_to(own.df, value.shape))


def adjusted_means(
    model: Model, path: Path, variables: Any, by: Any, at: Any, slope: str | None, kind: str, asked: IntervalRequest
) -> Means:
    as_response, loss = one_of("type", kind, ("link", "response")) == "response", model.loss
    if loss.n_responses > 1 or (as_response and loss.cut_labels):
        raise PenregError(
            f"emmeans() needs one mean for each row, and {loss.title} has several. Use avg_predictions()."
        )
    if not isinstance(at, Mapping | None):
        raise PenregError('at must be a dict by column, such as {"age": 50}.')
    variables, by = (
        [] if each is None else [each] if isinstance(each, str) else list(each) for each in (variables, by)
    )
    profiles = column_profiles(
        model, "emmeans()", list(map(str, [*variables, *by, *(at or ()), *[slope] * bool(slope)]))
    )
    variables, by = (
        [_column(model, key, each, profiles) for each in own] for key, own in (("variables", variables), ("by", by))
    )
    if len({*variables, *by}) < len(variables + by):
        raise PenregError("variables and by must name different columns, each once.")
    given = {_column(model, "at", name, profiles): value for name, value in (at or {}).items()}
    factors = used_as_factors(model)
    values = {
        name: own_values("at", name, own, given[name]) if name in given else _grid_values(name, own, name in factors)
        for name, own in profiles.items()
    }
    either = asked.posterior_or_reason(model, "An interval") if model.estimator.is_full_model else NO_ERRORS
    if isinstance(either, str):
        asked.refuse_errors("without intervals")
    columns = used_columns(path) if isinstance(either, str) and not path.aliased else np.arange(len(model.mean))
    shown, grid, step = variables + by, values, 0.0
    if slope is not None:
        profile = profiles[slope := _column(model, "slope", slope, profiles)]
        if (
            as_response
            or slope in [*shown, *factors]
            or not profile.is_number
            or (slope in given and len(values[slope]) > 1)
        ):
            raise PenregError(
                "slope must name a column of numbers, held at one value, that is not among variables or by. Its slopes "
                "are on the scale of the link. For others, use avg_slopes()."
            )
        middle, step = float(np.mean(values[slope])), SLOPE_STEP * spread_of(profile)
        values[slope], shown = [middle], [*shown, slope]
        grid = values | {slope: [middle - step / 2, middle + step / 2]}
    cells, rows = _mean_rows(model, profiles, grid, shown, columns, set(given))
    cells = cells if slope is None else cells[: len(cells) // 2].drop(columns=slope)
    eta = rows.linear_predictors(path)[0]
    if model.layout.absorbs:
        eta[0] += sum(
            path.known_effects()[0, place.levels].mean() for place in model.layout.special if place.term.absorbs
        )
    in_terms = {name for term in range(len(model.layout.term_labels)) for name in data_columns_of(model, term)}
    others = {name: own for name, own in values.items() if name in in_terms and name not in variables + by}
    averaged = [name for name, own in others.items() if len(own) > 1] + [
        each.label for each in model.layout.groupings if each.absorbs
    ]
    held = {name: profiles[name].column(own)[0] for name, own in others.items() if len(own) == 1}
    drift = drift_of_columns(model, rows)
    return Means(model, cells, by, rows, eta, drift, either, averaged, held, asked, as_response, slope, step)


def _column(model: Model, argument: str, name: Any, profiles: Mapping[str, Profile]) -> str:
    if any(name in each.data_columns for each in model.layout.groupings) and name not in profiles:
        raise PenregError(
            f"{argument} names {name!r}, whose effects are random or absorbed. Make it a term, or use "
            f'avg_predictions("{name}").'
        )
    inside = names_in(name) if isinstance(name, str) and name.startswith(("factor(", "as.factor(")) else {name}
    return column_name(argument, min(inside) if len(inside) == 1 else name, profiles)


def _grid_values(name: str, profile: Profile, is_factor: bool) -> Sequence[Any]:
    if not profile.is_number or is_factor or len(profile.levels) == 2:
        return profile.levels
    if profile.mean is None:
        raise PenregError(f"This model file does not hold the mean of {name}. Give it in at=, or fit the model again.")
    return [profile.mean]


def _mean_rows(
    model: Model, profiles: Mapping[str, Profile], values: Mapping[str, Sequence[Any]], shown: Sequence[str],
    columns: Array, given: set[str],
) -> tuple[pd.DataFrame, NewRows]:  # fmt: skip
    """A term depends only on its own variables, so it is averaged over a grid of those alone."""
    layout, count = model.layout, math.prod(len(values[name]) for name in shown)
    of_offsets = {name for each in getattr(layout, "offsets", ()) for name in names_in(each)} | {model.info.offset}

    def averaged(names: Any) -> tuple[str, ...]:
        return tuple(name for name in sorted(names) if name not in shown and len(values.get(name, "1")) > 1)

    by_term = {term: averaged(data_columns_of(model, term)) for term in np.unique(layout.term_of[columns])}
    for_offset = averaged(of_offsets & values.keys())
    blocks = list(dict.fromkeys([for_offset, *by_term.values()]))
    sizes = [count * math.prod(len(values[name]) for name in block) for block in blocks]
    if sum(sizes) > MOST_POINTS or sum(sizes) * len(columns) > LARGEST_GRID:
        largest = listing([*shown, *blocks[int(np.argmax(sizes))]])
        raise PenregError(
            f"The grid of {largest} has too many combinations, {sum(sizes):,}. Pick some levels with at=."
        )
    starts, places = np.cumsum([0, *sizes]), {name: np.zeros(sum(sizes), int) for name in values}
    for block, start, end in zip(blocks, starts, starts[1:]):
        names = [*shown, *block][::-1]
        for name, own in zip(names, np.indices([len(values[name]) for name in names])):
            places[name][start:end] = own.ravel()
    table = pd.DataFrame(
        {name: profiles[name].column(own)[places[name]] for name, own in values.items()}, range(sum(sizes))
    )
    named = table.reindex(columns=layout.given_labels, fill_value=0.0) if isinstance(layout, MatrixLayout) else table
    offset = mean_offset(model)
    argument = (
        None
        if model.info.offset is False
        else table[model.info.offset]
        if model.info.offset in given
        else np.full(len(table), offset[1])
    )
    rows = new_rows(model, Given(named, argument, groupings=()), columns).complete()
    if len(rows.used) < len(table):
        raise PenregError(
            "Some term is undefined on the grid, as outside a function's domain. Give other values in at=."
        )
    x, spans = rows.dense(), dict(zip(blocks, itertools.starmap(slice, itertools.pairwise(starts))))
    mean = np.zeros((len(x), count))
    for term, block in by_term.items():
        own = layout.term_of[rows.columns] == term
        mean[own] = x[own, spans[block]].reshape(np.count_nonzero(own), -1, count).mean(axis=1)
    offsets = np.full((1, count), offset.sum())
    if rows.offset is not None and not of_offsets.isdisjoint([*given, *shown]):
        offsets = np.ravel(rows.offset)[spans[for_offset]].reshape(1, -1, count).mean(axis=1)
    return table.loc[: count - 1, list(shown)], NewRows(
        rows.columns, mean, (), np.arange(count), pd.RangeIndex(count), offsets
    )
