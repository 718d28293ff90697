"""What an expression evaluates to, and how a column of a table becomes such a value.

A value is an array of floats (NaN where missing), or one of the three classes here.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design.arrow import to_pandas
from penreg.design.collation import english_order
from penreg.design.dates import Days, durations_as_days, with_dates_as_days
from penreg.design.misread import refuse_numbers_as_text
from penreg.design.syntax import as_typed, r_number
from penreg.errors import PenregError, listing

MOST_LEVELS = 100_000


@dataclass(frozen=True)
class Logical:
    values: Array  # 0, 1 or NaN


@dataclass(frozen=True)
class Factor:
    codes: Array  # -1 where missing
    levels: tuple[Any, ...]
    ordered: bool = False
    text: str | None = None  # plain text that nobody declared a factor: where it came from
    is_text: bool = False  # such text, or text that the formula itself made

    @cached_property
    def labels(self) -> list[str]:
        return [label(level) for level in self.levels]

    def recoded(self, levels: Sequence[Any]) -> Factor:
        """The same entries among other levels, matched by label. Those not among them become missing."""
        places = {label(level): at for at, level in enumerate(levels)}
        lookup = np.array([*(places.get(each, -1) for each in self.labels), -1])
        # Older model files label a date by its count of days.
        if (lookup[:-1] < 0).any() and (lookup[self.codes[self.codes >= 0]] < 0).any():
            places = {with_dates_as_days(each): at for each, at in places.items()}
            for code in np.flatnonzero(lookup[:-1] < 0):
                lookup[code] = places.get(with_dates_as_days(label(self.levels[code])), -1)
        return replace(self, codes=lookup[self.codes], levels=tuple(levels))

    def used(self) -> Factor:
        present = np.flatnonzero(np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:])
        return self if len(present) == len(self.levels) else self.recoded([self.levels[i] for i in present])


@dataclass(frozen=True)
class Columns:
    values: Array  # (columns, rows)
    names: tuple[str, ...]
    survival: bool = False
    status: Factor | None = None  # of which a survival response's last row holds the codes

    @classmethod
    def numbered(cls, values: Array) -> Columns:
        return cls(values, tuple(str(at + 1) for at in range(len(values))))


Value = Array | Logical | Factor | Columns


def label(level: Any) -> str:
    if type(level) is str:
        return level
    if isinstance(level, bool):
        return "TRUE" if level else "FALSE"
    return r_number(level) if isinstance(level, float) else str(level)


def from_text(entries: Any, name: str) -> Factor:
    codes, found = pd.factorize(entries.values if isinstance(entries, pd.Series) else entries)
    check_level_count(name, len(found))
    labels = list(map(str, found.tolist()))
    places = {each: at for at, each in enumerate(sorted(set(labels), key=english_order))}
    return Factor(np.array([*map(places.get, labels), -1])[codes], tuple(places), text=name, is_text=True)


def check_level_count(name: str, count: int) -> None:
    if count > MOST_LEVELS:
        raise PenregError(
            f"{name!r} has {count:,} levels, and the limit is {MOST_LEVELS:,}. If it is an identifier, "
            f"leave it out, as in y ~ . - {as_typed(name)}."
        )


def plain(level: Any) -> Any:
    """A level as a JSON value: text, a number or a logical."""
    level = level.item() if isinstance(level, np.generic) else level
    return level if isinstance(level, str | int | float) else str(level)


def from_column(column: pd.Series, name: str) -> Value:
    dtype = column.dtype
    if isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "index_type"):
        column = column.array.__arrow_array__().to_pandas()  # a dictionary column is a factor
        dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        check_level_count(name, len(dtype.categories))
        return Factor(column.cat.codes.to_numpy(int), tuple(map(plain, dtype.categories)), bool(dtype.ordered))
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        return column.to_numpy(float)
    if isinstance(dtype, pd.StringDtype):
        return from_text(column, name)
    kind = dtype.kind
    if kind in "OU":
        held = pd.api.types.infer_dtype(column, skipna=True)
        kinds = {"boolean": "b", "date": "M", "datetime": "M", "timedelta": "m", "complex": "c", "empty": "f"}
        kind = (kinds | dict.fromkeys(["integer", "floating", "mixed-integer-float", "decimal"], "f")).get(held, "O")
    if kind in "iufb":
        numbers = column.to_numpy(float, na_value=np.nan)
        return Logical(numbers) if kind == "b" else numbers
    if kind in "Mm":
        return Days.of(column) if kind == "M" else durations_as_days(column)
    if kind == "c" or not all(pd.api.types.is_scalar(entry) for entry in column.iloc[:20]):
        raise PenregError(f"{name!r} holds neither real numbers, logicals, dates nor text. Convert it to one.")
    return from_text(column, name)


def from_python(thing: Any, name: str) -> Value:
    """A number, text, sequence or matrix from the caller's scope, or from one of their functions."""
    thing = to_pandas(thing)
    if np.ndim(thing) == 2:
        numbers = np.asarray(thing, float).T
        names = getattr(thing, "columns", None)
        return Columns.numbered(numbers) if names is None else Columns(numbers, tuple(map(str, names)))
    return from_column(pd.Series([thing] if np.ndim(thing) == 0 else thing), name)


def to_python(value: Value | None) -> Any:
    """A value as a list, for storing."""
    if isinstance(value, Factor):
        return [value.levels[code] if code >= 0 else None for code in value.codes]
    if isinstance(value, Logical):
        return [None if np.isnan(entry) else bool(entry) for entry in value.values]
    return value.values.T.tolist() if isinstance(value, Columns) else None if value is None else value.tolist()


def entries(value: Value) -> Array:
    return value.codes if isinstance(value, Factor) else value if isinstance(value, np.ndarray) else value.values


def length(value: Value) -> int:
    return entries(value).shape[-1]


def take(value: Value, rows: Array | None) -> Value:
    if rows is None:
        return value
    if isinstance(value, Factor):
        return replace(value, codes=value.codes[rows])
    return value[..., rows] if isinstance(value, np.ndarray) else replace(value, values=value.values[..., rows])


def missing(value: Value) -> Array:
    if isinstance(value, Factor):
        return value.codes < 0
    gaps = np.isnan(entries(value))
    return np.asarray(gaps.any(axis=0)) if gaps.ndim == 2 else gaps


def numeric(value: Value | None) -> Array:
    if isinstance(value, Factor):
        check_not_numbers(value)
        raise PenregError(f"{listing(value.labels, 3)} is text or a factor, but numbers are needed")
    if value is None:
        raise PenregError("an argument is NULL, but numbers are needed")
    found = np.asarray(entries(value))
    return found[0] if found.ndim == 2 and len(found) == 1 else found


def as_factor(value: Value) -> Factor:
    if isinstance(value, Factor):
        return value
    if isinstance(value, Logical):
        return Factor(np.nan_to_num(value.values, nan=-1).astype(int), (False, True))
    codes, found = pd.factorize(numeric(value), sort=True)
    check_level_count("factor()", len(found))
    levels = [int(level) if level.is_integer() and abs(level) < 1e15 else level for level in found.tolist()]
    distinct = {label(level): level for level in levels}  # as in R, 0.1 + 0.2 and 0.3 are one level
    return Factor(codes, tuple(levels)).recoded(list(distinct.values()))


def as_labelled(value: Value) -> Factor:
    """A factor whose levels are to be shown, so that dates are dates. `as_factor` leaves them as counts of days."""
    factor = as_factor(value)
    if not isinstance(value, Days):
        return factor
    labels = list(map(value.label, factor.levels))
    return replace(factor, levels=tuple(labels)).recoded(list(dict.fromkeys(labels)))


def check_not_numbers(factor: Factor) -> None:
    """Refuse text that is really numbers or dates, which would silently become a factor."""
    if factor.text is not None:
        refuse_numbers_as_text(factor.text, factor.labels, factor.codes)
