"""Dates and durations as days, which is how R counts a Date."""

from __future__ import annotations

import contextlib
import re
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design.syntax import r_number
from penreg.errors import PenregError, quoted

SECONDS_A_DAY = 86_400
YEAR_FIRST = re.compile(r"\s*\d{4}([-/])\d{1,2}\1\d{1,2}([ T][\d:.+\-Z]+)?\s*")
_DATE_IN_LABEL = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d[\d.]*([-+]\d\d:\d\d)?)?")


class Days(np.ndarray):
    """A column of dates, as numbers that remember it for factor(). What is computed from them is plain numbers."""

    zone: Any = None

    def __array_finalize__(self, source: Any) -> None:
        self.zone = getattr(source, "zone", None)

    def __array_wrap__(self, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(result)[()]

    @classmethod
    def of(cls, column: pd.Series) -> Days:
        days = dates_as_days(column).view(cls)
        days.zone = time_zone(column)
        return days

    def label(self, day: float) -> str:
        stamp = pd.Timestamp(np.datetime64(round(day * SECONDS_A_DAY * 1000), "ms"))
        if self.zone is not None:
            return str(stamp.tz_localize("UTC").tz_convert(self.zone))
        return str(stamp).removesuffix(" 00:00:00")


def with_dates_as_days(label: str) -> str:
    """A label by which a date matches its count of days, and a time matches itself in another zone."""
    with contextlib.suppress(ValueError):
        return _DATE_IN_LABEL.sub(lambda date: r_number(text_as_days(date[0], None)), label)
    return label


def holds_dates(column: pd.Series) -> bool:
    return column.dtype.kind == "M" or pd.api.types.infer_dtype(column, skipna=True) in ("date", "datetime")


def time_zone(column: pd.Series) -> Any:
    return getattr(getattr(column.dtype, "pyarrow_dtype", column.dtype), "tz", None)


def dates_as_days(column: pd.Series) -> Array:
    """No step goes through nanoseconds, which end in the year 2262."""
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        column = column.dt.tz_convert(None)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "M":
        return (column.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "D")
    codes, found = pd.factorize(column)
    return np.array([*(pd.Timestamp(each).timestamp() / SECONDS_A_DAY for each in found), np.nan])[codes]


def days_as_dates(days: Array) -> Array:
    return np.round(days * SECONDS_A_DAY).astype("int64").astype("datetime64[s]")


def durations_as_days(column: pd.Series) -> Array:
    return (pd.to_timedelta(column) / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan)


def text_as_days(text: str, zone: Any) -> float:
    """A time of day is in the `zone` of the column that it is compared with."""
    if not YEAR_FIRST.fullmatch(text):
        raise PenregError(f'{quoted(text)} is compared with dates. Write it with the year first, as in "2020-01-31"')
    stamp = pd.Timestamp(text)
    if stamp.tz is None and zone is not None:
        stamp = stamp.tz_localize(zone)
    return stamp.timestamp() / SECONDS_A_DAY
