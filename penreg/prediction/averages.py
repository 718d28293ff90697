"""Average comparisons, slopes and predictions: which changes each asks for, and its table."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design.dates import days_as_dates
from penreg.design.groupings import RandomEffect
from penreg.design.profiles import Profile, of_column
from penreg.design.recipe import MatrixLayout, Recipe
from penreg.design.syntax import names_in, parse
from penreg.design.values import from_column, label, plain
from penreg.errors import PenregError, one_of, warn
from penreg.inference.wording import error_lines
from penreg.losses.cox import Cox
from penreg.model.model import Model
from penreg.model.posterior import IntervalRequest
from penreg.model.sentences import data_lines
from penreg.model.typical import column_profiles, data_columns_of
from penreg.path.models import Path
from penreg.posterior.normal import Posterior
from penreg.prediction.adjusted import NO_ERRORS
from penreg.prediction.baseline import CurveErrors
from penreg.prediction.counterfactuals import Mean, Population, grouping_columns
from penreg.prediction.effects import column_name, own_values, profiles_with_groups
from penreg.prediction.new_rows import used_columns
from penreg.prediction.slopes import mean_slope, spread_of
from penreg.prediction.survival import read_times

MOST_CONTRASTS = 10_000


class Contrast(NamedTuple):
    term: str
    label: str
    mean: Mean


@dataclass(frozen=True)
class Averaged:
    title: str
    table: pd.DataFrame
    labels: Sequence[str]  # of its rows
    axis: str
    level: float
    about: Sequence[str]
    notes: Sequence[str]
    is_ratio: bool = False
    numbers: int = 7  # the table's last columns. One of `by` may have the name of one of those.
    tests: bool = True  # its p-values are of interest


@dataclass(frozen=True)
class AverageRequest:
    question: Literal["comparisons", "slopes", "predictions"]
    variables: Any
    by: Any
    newdata: Any
    times: Any
    intervals: IntervalRequest
    comparison: str = "difference"


def averages(model: Model, path: Path, request: AverageRequest) -> Averaged:
    question, level = request.question, request.intervals.level
    is_ratio = one_of("comparison", request.comparison, ("difference", "ratio")) == "ratio"
    by = [request.by] if isinstance(request.by, str) else list(request.by or ())
    time = _time(model, request.times)
    either = _posterior_or_reason(model, request.intervals, cancels=question != "predictions" and not is_ratio)
    limits, found, reason = either if isinstance(either, CurveErrors) else None, None, list[str]()
    if isinstance(either, str):
        reason.append(either)
    else:
        found = either.posterior if isinstance(either, CurveErrors) else either
    if found is not None and model.path.diverging:
        reason.append("An average that rests on separated rows has no interval.")
    population = Population(model, path, request.newdata, by, found, time, limits)
    asked = _variables(population, request.variables, question)
    known = population.known_groups([name for name, *_ in asked if question != "slopes"])
    if found is not None and found.saved_effect_errors is not None and known:
        reason = ["There are no intervals, since those for known groups need rows that a model file does not hold."]
        found = population.found = None
    if others := [each.factor_label for each in model.layout.of_kind(RandomEffect) if each.label not in known]:
        factors = " and ".join(dict.fromkeys(others))
        reason.insert(0, f"The random effects of {factors} are integrated out, so it is the population's.")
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
    dropped = ", and those dropped as perfectly fitted, which do not move" * bool(model.info.perfect)
    rows = f"the rows used{dropped}" if request.newdata is None else "newdata"
    weighted = ", with their weights" if request.newdata is None and model.info.weighted else ""
    notes = [f"Each estimate is of {quantity[0].lower()}{quantity[1:]}, averaged over {rows}{weighted}.", *reason]
    if found is not None:
        scale = ", on the log scale, and tests are against 1" if is_ratio else ""
        notes += [f"Intervals are by the delta method{scale}.", *error_lines(model, found)]
        if model.layout.absorbs and grouping_columns(model) & {name for name, *_ in asked}:
            notes.append("A change of absorbed level has no interval, since those effects have no standard errors.")
    what, table = f"Average {'ratios' if is_ratio else question}", pd.concat(tables, ignore_index=True)
    labels = [_label(by, *each) for each in table.iloc[:, : -Averaged.numbers].itertuples(index=False)]
    return Averaged(
        f"{what} for {model.loss.title}", table, labels, what[:-1], level, data_lines(model), notes, is_ratio
    )


def _label(by: Sequence[str], term: str, contrast: str, *others: Any) -> str:
    where = [f"{name} = {label(plain(value))}" for name, value in zip(by, others)]
    return ", ".join([f"{term}: {contrast}" if contrast else term, *where, *map(str, others[len(by) :])])


def _time(model: Model, times: Any) -> Array | None:
    if times is None and not isinstance(model.loss, Cox):
        return None
    model.loss.need(Cox, "times")
    if times is None or len(time := read_times(times)) != 1:
        raise PenregError("A survival model is averaged as the risk by one time. Give it, as in times=365.")
    return time


def _posterior_or_reason(model: Model, asked: IntervalRequest, cancels: bool) -> Posterior | CurveErrors | str:
    """With absorbed effects, only a difference in least squares `cancels` them."""
    if not model.estimator.is_full_model:
        return NO_ERRORS
    if model.layout.absorbs and not (cancels and model.loss.in_response_units):
        return "There are no intervals, since the absorbed effects do not cancel and have no standard errors."
    found = asked.posterior_or_reason(model, "An interval")
    if isinstance(found, str) or not isinstance(model.loss, Cox):
        return found
    try:
        return CurveErrors.of(model, asked, for_averages=True)
    except PenregError as reason:
        asked.refuse_errors("on these risks, which have no intervals")
        return f"Risks have no intervals here. {reason}".replace('interval="confidence"', "The baseline hazard's error")


def _variables(population: Population, given: Any, question: str) -> list[tuple[str, Profile, list[Any] | None]]:
    """Each column to change, with the caller's values for it."""
    model, path, layout = population.model, population.path, population.model.layout
    if given is None and question == "predictions":
        return []
    if given is None:
        used = np.unique(layout.term_of[used_columns(path)])
        terms = used if isinstance(layout, MatrixLayout) else range(len(layout.term_labels))
        names = list(dict.fromkeys(name for term in terms for name in data_columns_of(model, term)))
        profiles = column_profiles(model, "An average", names)
        return [(name, profiles[name], None) for name in names if name in profiles]
    values = dict(given) if isinstance(given, Mapping) else dict.fromkeys([given] if isinstance(given, str) else given)
    profiles, found = _of_strata(population) | profiles_with_groups(model, "An average", list(map(str, values))), []
    for key, own in values.items():
        name = column_name("variables", key, profiles)
        own = None if own is None else own_values("variables", name, profiles[name], own)
        if own is not None and question != "predictions" and (question == "slopes" or len(own) != 2):
            raise PenregError(f'To compare two values of {name}, write avg_comparisons({{"{name}": [first, second]}}).')
        found.append((name, profiles[name], own))
    return found


def _of_strata(population: Population) -> dict[str, Profile]:
    """Profiles for a column of strata, and for those that make up combined strata or groups, as the rows have them."""
    layout, table = population.model.layout, population.table
    strata = layout.strata if isinstance(layout, Recipe) else None
    names = grouping_columns(population.model) - {each.column for each in layout.groupings}
    found = {name: of_column(from_column(table[name], name), {"factor"}, False) for name in names & set(table)}
    if strata and strata.levels and [part.kind for part in parse(strata.label).parts] == ["name"]:
        found[min(names_in(strata.label))] = Profile("factor", strata.levels[0], strata.levels)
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
            spread, x = spread_of(profile), population.numbers(name)
            if self.as_slopes:
                label, mean = "dY/dX", mean_slope(population, name, spread)
            else:
                label, mean = "+1", self._against(name, population.mean({name: x + 1}), population.mean({name: x}))
            # One unit may be a tiny change, so whether it is determined is judged over the column's spread.
            yield Contrast(name, label, replace(mean, drift=mean.drift * spread))
            return
        first, *others = _few_enough(name, values or profile.levels)
        baseline = self._at(name, profile, first)
        for value in others:
            label = f"{_text(profile, value)} {'/' if self.is_ratio else '-'} {_text(profile, first)}"
            yield Contrast(name, label, self._against(name, self._at(name, profile, value), baseline))

    def _against(self, name: str, mean: Mean, baseline: Mean) -> Mean:
        if not self.is_ratio:
            return mean - baseline
        if (least := np.fmin.reduce(np.append(mean.estimand.value, baseline.estimand.value))) <= 0:
            warn(
                f"The ratio for {name} is NaN where a mean prediction is not positive, and one is {least:.4g}. Ratios "
                'are formed on the log scale. Use comparison="difference".'
            )
        return mean.log() - baseline.log()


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
    found, responses = population.estimates(contrast.mean), population.model.loss.mean_labels
    numbers = found.tidy(level, is_ratio)
    numbers["std_error"] = found.error * (numbers["estimate"] if is_ratio else 1)
    for name in ("statistic", "p_value"):
        numbers[name] = np.where(found.error > 0, numbers[name], np.nan)
    groups = population.labels.iloc[np.repeat(np.arange(len(population.labels)), len(responses) or 1)]
    before = pd.DataFrame({"term": contrast.term, "contrast": contrast.label}, range(len(groups)))
    after = {"response": list(responses) * len(population.labels)} if responses else {}
    return pd.concat(
        [before, groups.reset_index(drop=True), pd.DataFrame({**after, **numbers, "df": found.df})], axis=1
    )
