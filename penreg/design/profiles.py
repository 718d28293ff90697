"""What is typical of a column of the data, and what range it covers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design.dates import days_as_dates
from penreg.design.imputation import commonest, counts_as_factor
from penreg.design.values import Factor, Logical, Value, as_factor, as_labelled, plain

FEW_VALUES = 10  # a number with no more than these is shown at each of them
CURVE_POINTS = 100
Level = str | int | float | bool
KINDS = ("number", "date", "code", "logical", "text", "factor", "ordered")  # a code is a number inside factor()


@dataclass(frozen=True)
class Profile:
    kind: str
    typical: Level  # the median, or the commonest level
    levels: Sequence[Level] = ()  # or a number's few values
    quartiles: Sequence[float] = ()  # with the two extremes
    mean: float | None = None  # of a number

    @property
    def is_number(self) -> bool:
        return self.kind in ("number", "date")

    def grid(self, points: int = CURVE_POINTS) -> Sequence[Any]:
        return self.levels or np.linspace(self.quartiles[0], self.quartiles[-1], points).tolist()

    def few(self) -> Sequence[Any]:
        """Values for a second variable."""
        return self.levels or list(dict.fromkeys(self.quartiles[1:-1]))

    def column(self, values: Sequence[Any]) -> Any:
        """Some of its own values, as a table would hold them."""
        if self.kind == "date":
            return days_as_dates(np.array(values, float))
        if self.kind in ("factor", "ordered"):
            return pd.Categorical(values, self.levels, self.kind == "ordered")
        return pd.Series(values).array


def of_numbers(block: Array) -> list[Profile]:
    """One for each row of `block`, which may have gaps."""
    ordered = np.sort(block, axis=1)
    counts = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=1), 1)
    places = (counts[:, None] - 1) * np.linspace(0, 1, 5)
    below, above = (np.take_along_axis(ordered, side(places).astype(int), axis=1) for side in (np.floor, np.ceil))
    quartiles = np.where(below == above, below, below + (above - below) * (places % 1)).tolist()
    few = np.count_nonzero(np.diff(ordered, axis=1) > 0, axis=1) < FEW_VALUES
    return [
        Profile(
            "number", own[2], np.unique(values[:count]).tolist() if is_few else (), own, float(values[:count].mean())
        )
        for own, values, count, is_few in zip(quartiles, ordered, counts, few)
    ]


def of_column(column: Value, how: set[str], is_date: bool) -> Profile:
    """`how` says how the formula uses it."""
    if isinstance(column, np.ndarray) and not counts_as_factor(column, how):
        profile = of_numbers(np.where(np.isinf(column), np.nan, column)[None])[0]
        if "factor" in how:  # the median may lie between two levels
            values = np.unique(column[~np.isnan(column)])
            profile = replace(profile, typical=float(values[values >= profile.typical][0]), levels=values.tolist())
        return replace(profile, kind="date") if is_date else profile
    if is_date:  # inside factor()
        column = as_labelled(column)
    kind = "logical" if isinstance(column, Logical) else "code"
    if isinstance(column, Factor):
        kind = "text" if column.is_text else "ordered" if column.ordered else "factor"
    return Profile(kind, commonest(column), [plain(level) for level in as_factor(column).used().levels])
