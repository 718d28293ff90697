"""The mean derivative of the predictions in a column of the data, between any steps that the formula has in it."""

from __future__ import annotations

import numpy as np

from penreg.arrays import Array
from penreg.design.imputation import uses
from penreg.design.profiles import Profile
from penreg.design.recipe import Recipe
from penreg.design.syntax import parse
from penreg.errors import PenregError
from penreg.model.typical import data_columns_of
from penreg.prediction.counterfactuals import Mean, Population
from penreg.prediction.new_rows import used_columns

STEP = 1e-4  # of a derivative, beside the value itself or its column's spread, whichever is less
LEAST_SIZE = 1e-4  # beside that spread, for a value near zero, where an expression such as log(x) may bend sharply
BENT, ROUNDING = 1e-3, 1e-13  # a second difference that shows a step: beside the first, and beside the linear predictor
# Where a row lies at a step, its derivative is taken over the first of these stretches that has none, in units of STEP:
# above it as for x >= 65, below it as for x > 65, or just off it as for x == 65. Being one-sided, they are short.
BESIDE_A_STEP = ((0, 1 / 16), (-1 / 16, 0), (1 / 32, 1 / 16))


def spread_of(profile: Profile) -> float:
    lowest, lower, _, upper, highest = profile.quartiles
    return (upper - lower) or (highest - lowest) or 1


def mean_slope(population: Population, name: str, spread: float) -> Mean:
    model, layout, x = population.model, population.model.layout, population.numbers(name)
    sources = [*(each.label for each in layout.variables), *layout.offsets] if isinstance(layout, Recipe) else []
    usage = uses(map(parse, sources)).get(name, set())
    no_slope = PenregError(
        f"The predictions move only in steps as {name} changes, so it has no slope. Use avg_comparisons()."
    )
    if "factor" in usage:
        raise no_slope
    step = STEP * np.clip(np.abs(x), (LEAST_SIZE if "expression" in usage else 1) * spread, spread)
    below, above = _between_steps(population, name, x, step) if "expression" in usage else (x - step, x + step)
    per_unit = 1 / (above - below)
    slope = population.mean({name: above}, per_unit) - population.mean({name: below}, per_unit)
    terms = np.unique(layout.term_of[used_columns(population.path)])
    if (
        usage == {"expression"}
        and not slope.estimand.value.any()
        and any(name in data_columns_of(model, each) for each in terms)
    ):
        raise no_slope
    return slope


def _between_steps(population: Population, name: str, x: Array, step: Array) -> Array:
    """For each row, two values near its own with no step between them."""

    def is_straight(start: float, end: float) -> Array:
        first, middle, last = (population.linear_predictors({name: x + at * step}) for at in np.linspace(start, end, 3))
        return (np.abs(first - 2 * middle + last) <= BENT * np.abs(last - first) + ROUNDING * np.abs(middle)).all(
            axis=0
        )

    ends, settled = np.array([x - step, x + step]), is_straight(-1, 0) & is_straight(0, 1)
    for stretch in BESIDE_A_STEP:
        if not settled.all():
            found = is_straight(*stretch) & ~settled
            ends, settled = np.where(found, x + np.outer(stretch, step), ends), settled | found
    return ends
