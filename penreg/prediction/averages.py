"""Average comparisons, slopes and predictions: which changes each asks for, and its table."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.covariance.estimates import Estimates
from penreg.covariance.wald import critical_value, two_sided
from penreg.design.dates import days_as_dates
from penreg.design.imputation import uses
from penreg.design.profiles import Profile
from penreg.design.recipe import MatrixLayout, Recipe
from penreg.design.syntax import parse
from penreg.design.values import label
from penreg.errors import PenregError, number, one_of, warn
from penreg.inference import uncertainty
from penreg.inference.wording import errors_sentence
from penreg.losses.cox import Cox
from penreg.model.fit_warnings import warn_if_unconverged
from penreg.model.model import Model
from penreg.model.sentences import data_lines, few_groups_lines
from penreg.model.typical import column_profiles, data_columns_of
from penreg.path.models import Path
from penreg.prediction.counterfactuals import Mean, Population
from penreg.prediction.effects import column_name, own_values
from penreg.prediction.new_rows import used_columns
from penreg.prediction.survival import read_times

STEP = 1e-4  # of a derivative, beside the value itself or its column's spread, whichever is less
LEAST_SIZE = 1e-4  # beside that spread, for a value near zero
MOST_CONTRASTS = 10_000


class Contrast(NamedTuple):
    term: str
    label: str
    mean: Mean


@dataclass(frozen=True)
class Averaged:
    title: str
    table: pd.DataFrame
    by: Sequence[str]
    is_ratio: bool
    level: float
    about: Sequence[str]
    notes: Sequence[str]


def averages(model: Model, path: Path, question: str, given: Mapping[str, Any]) -> Averaged:
    """`question` is "comparisons", "slopes" or "predictions", and `given` holds the arguments of its `avg_` member."""
    level = number("level", given["level"], 0, 1, strict=True)
    is_ratio = one_of("comparison", given.get("comparison", "difference"), ("difference", "ratio")) == "ratio"
    by = [given["by"]] if isinstance(given["by"], str) else list(given["by"] or ())
    time = _time(model, given["times"])
    found, reason = _estimates(model, given, cancels=question != "predictions" and not is_ratio)
    population = Population(model, path, given["newdata"], by, found, time)
    asked = _variables(model, path, given["variables"], question)
    changes = _Changes(population, is_ratio, as_slopes=question == "slopes")
    if question == "predictions":
        contrasts: Iterable[Contrast] = changes.predictions(asked)
    else:
        contrasts = (each for variable in asked for each in changes.comparisons(*variable))
    tables = [_rows(population, each, level, is_ratio) for each in contrasts]
    if not tables:
        raise PenregError("There is no variable to change. Name one, or use avg_predictions().")
    quantity = (
        model.loss.wording.mean.replace("{}", model.info.response, 1) if time is None else f"Risk by time {time[0]:g}"
    )
    rows = "the rows used" if given["newdata"] is None else "newdata"
    weighted = ", with their weights" if given["newdata"] is None and model.info.weighted else ""
    notes = [f"Each estimate is of {quantity[0].lower()}{quantity[1:]}, averaged over {rows}{weighted}.", *reason]
    if found is not None:
        scale = ", on the log scale, and tests are against 1" if is_ratio else ""
        notes += [f"Intervals are by the delta method{scale}.", errors_sentence(model, found.vcov, found.clusters)]
    title = f"Average {'ratios' if is_ratio else question} for {model.loss.title}"
    return Averaged(title, pd.concat(tables, ignore_index=True), by, is_ratio, level, data_lines(model), notes)


def _time(model: Model, times: Any) -> Array | None:
    if times is None and model.loss.strata is None:
        return None
    model.loss.need(Cox, "times")
    if times is None or len(time := read_times(times)) != 1:
        raise PenregError("A survival model is averaged as the risk by one time. Give it, as in times=365.")
    return time


def _estimates(model: Model, given: Mapping[str, Any], cancels: bool) -> tuple[Estimates | None, list[str]]:
    """The covariance; or why there is none. With absorbed effects, only least squares' differences `cancels` them."""
    asked = given["vcov"] is not None or given["cluster"] is not None
    if model.loss.strata is not None:
        return None, ["Risks have no intervals here, since those would need the baseline hazard's error too."]
    if not model.is_unpenalised:
        return None, [
            'There are no intervals, since a penalty or selection biases the estimates. Refit with penalty="none".'
        ]
    if model.layout.absorbs and not (cancels and model.loss.in_response_units):
        return None, ["There are no intervals, since the absorbed effects do not cancel and have no standard errors."]
    vcov = uncertainty.read_vcov(model, given["vcov"], given["cluster"]) if asked else None
    try:
        found = uncertainty.estimates(model, "An interval", vcov)
    except PenregError as reason:
        if asked:
            raise
        return None, [str(reason)]
    uncertainty.warn_of_few_clusters(found.clusters)
    warn_if_unconverged(model)
    return found, few_groups_lines(model)


def _variables(model: Model, path: Path, given: Any, question: str) -> list[tuple[str, Profile, list[Any] | None]]:
    """Each column to change, with the caller's values for it."""
    layout = model.layout
    if given is None and question == "predictions":
        return []
    if given is None:
        used = np.unique(layout.term_of[used_columns(path)])
        terms = used if isinstance(layout, MatrixLayout) else range(len(layout.term_labels))
        names = list(dict.fromkeys(name for term in terms for name in data_columns_of(model, term)))
        profiles = column_profiles(model, "An average", names)
        return [(name, profiles[name], None) for name in names if name in profiles]
    values = dict(given) if isinstance(given, Mapping) else dict.fromkeys([given] if isinstance(given, str) else given)
    profiles, found = column_profiles(model, "An average", list(map(str, values))), []
    for key, own in values.items():
        name = column_name("variables", key, profiles)
        own = None if own is None else own_values("variables", name, profiles[name], own)
        if own is not None and question != "predictions" and (question == "slopes" or len(own) != 2):
            raise PenregError(f'To compare two values of {name}, write avg_comparisons({{"{name}": [first, second]}}).')
        found.append((name, profiles[name], own))
    return found


@dataclass(frozen=True)
class _Changes:
    population: Population
    is_ratio: bool
    as_slopes: bool

    def _at(self, name: str, profile: Profile, value: Any) -> Mean:
        return self.population.mean({name: profile.column([value])[np.zeros(len(self.population.table), int)]})

    def predictions(self, asked: Sequence[tuple[str, Profile, list[Any] | None]]) -> Iterator[Contrast]:
        if not asked:
            yield Contrast("(as observed)", "", self.population.mean({}))
        for name, profile, values in asked:
            for value in _few_enough(name, values or profile.few()):
                yield Contrast(name, _text(profile, value), self._at(name, profile, value))

    def comparisons(self, name: str, profile: Profile, values: Sequence[Any] | None) -> Iterator[Contrast]:
        population = self.population
        if values is None and profile.is_number and list(profile.levels) != [0, 1]:
            x = population.numbers(name)
            if self.as_slopes:
                yield Contrast(name, "dY/dX", self._slope(name, profile, x))
            else:
                yield self._contrast(name, "+1", population.mean({name: x + 1}), population.mean({name: x}))
            return
        first, *others = _few_enough(name, values or profile.levels)
        baseline = self._at(name, profile, first)
        for value in others:
            label = f"{_text(profile, value)} {'/' if self.is_ratio else '-'} {_text(profile, first)}"
            yield self._contrast(name, label, self._at(name, profile, value), baseline)

    def _contrast(self, name: str, label: str, mean: Mean, baseline: Mean) -> Contrast:
        return Contrast(name, label, mean.log() - baseline.log() if self.is_ratio else mean - baseline)

    def _slope(self, name: str, profile: Profile, x: Array) -> Mean:
        layout = self.population.model.layout
        for variable in layout.variables if isinstance(layout, Recipe) else ():
            if variable.levels and name in uses([parse(variable.label)]):
                raise PenregError(f"{variable.label} moves in steps, so {name} has no slope. Use avg_comparisons().")
        lowest, lower, _, upper, highest = profile.quartiles
        spread = (upper - lower) or (highest - lowest) or 1
        step = STEP * np.clip(np.abs(x), LEAST_SIZE * spread, spread)
        above, below = x + step, x - step
        per_unit = 1 / (above - below)
        return self.population.mean({name: above}, per_unit) - self.population.mean({name: below}, per_unit)


def _few_enough(name: str, values: Sequence[Any]) -> Sequence[Any]:
    if len(values) > MOST_CONTRASTS:
        raise PenregError(
            f"{name} has {len(values):,} levels, and the limit is {MOST_CONTRASTS:,}. Give some in a dict."
        )
    return values


def _text(profile: Profile, value: Any) -> str:
    return str(days_as_dates(np.array(value)).astype("datetime64[D]")) if profile.kind == "date" else label(value)


def _rows(population: Population, contrast: Contrast, level: float, is_ratio: bool) -> pd.DataFrame:
    """A ratio comes as its logarithm."""
    model, found = population.model, population.found
    estimate, error = contrast.mean.values.T.ravel(), population.errors(contrast.mean).T.ravel()
    if model.layout.absorbs and any(
        contrast.term in data_columns_of(model, model.layout.term_of[j]) for j in model.path.aliased
    ):
        warn(f"A column made from {contrast.term} is aliased with the absorbed effects, so it has no average effect.")
        estimate = error = np.full(len(estimate), np.nan)
    df, responses = np.inf if found is None else found.df, model.loss.mean_labels
    statistic = np.divide(estimate, error, out=np.full(len(error), np.nan), where=error > 0)
    limits = estimate + critical_value(level, df) * error * np.array([[-1], [1]])
    if is_ratio:
        estimate, error, limits = np.exp(estimate), np.exp(estimate) * error, np.exp(limits)
    groups = population.labels.iloc[np.repeat(np.arange(len(population.labels)), len(responses) or 1)]
    before = pd.DataFrame({"term": contrast.term, "contrast": contrast.label}, range(len(estimate)))
    after = {"response": list(responses) * len(population.labels)} if responses else {}
    numbers = {"estimate": estimate, "std_error": error, "statistic": statistic, "p_value": two_sided(statistic, df)}
    numbers |= {"conf_low": limits[0], "conf_high": limits[1]}
    return pd.concat([before, groups.reset_index(drop=True), pd.DataFrame({**after, **numbers})], axis=1)
