"""The step in each column for which a report quotes an odds, rate or hazard ratio."""

from __future__ import annotations

import re
from collections.abc import Iterable

import numpy as np

from penreg.model.model import Model

# A ratio for one unit is absurd if that unit is ten standard deviations and the ratio past 100 either way, or if
# the unit is a hundredth of one and the ratio reads as 1.00.
SMALL_SD, HUGE_SLOPE = 0.1, np.log(100)
LARGE_SD, TINY_SLOPE = 100.0, 0.005
_BASIS = re.compile(r"(^|:)(ns|bs|poly)\(")
NO_RATIO = "The columns of a spline or a polynomial have no ratios of their own: read its curve."


def ratio_steps(model: Model, slopes: Iterable[tuple[str, float]]) -> dict[str, float]:
    """The steps that are not one unit, by column: a standard deviation, or NaN for a column of a basis."""
    places, steps = {name: at for at, name in enumerate(model.layout.names)}, {}
    for name, slope in slopes:
        if (column := places.get(name)) is None:
            continue
        if _is_of_a_basis(model, column):
            steps[name] = np.nan
        elif _has_absurd_unit(model.sd[column], slope) and not _is_of_levels(model, column):
            steps[name] = float(model.sd[column])
    return steps


def _has_absurd_unit(sd: float, slope: float) -> bool:
    return (sd < SMALL_SD and abs(slope) > HUGE_SLOPE) or (sd > LARGE_SD and abs(slope) < TINY_SLOPE)


def _is_of_levels(model: Model, column: int) -> bool:
    """Whether it codes factors, or has the spread of a column of 0s and 1s."""
    mean, sd = model.mean[column], model.sd[column]
    is_indicator = bool(np.isclose(sd**2, mean * (1 - mean), rtol=1e-6, atol=0))
    return is_indicator or model.layout.is_of_factors(model.layout.term_of[column])


def _is_of_a_basis(model: Model, column: int) -> bool:
    label = model.layout.term_labels[model.layout.term_of[column]]
    return column >= model.layout.n_ordinary or bool(_BASIS.search(label))


def per_step(name: str, sd: float) -> str:
    return f"{name}, per SD of {np.format_float_positional(sd, 3, fractional=False, trim='-')}"
