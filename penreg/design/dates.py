"""Dates and durations as days, which is how R counts a Date."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.errors import PenregError

SECONDS_A_DAY = 86_400
YEAR_FIRST = re.compile(r"\s*\d{4}([-/])\d{1,2}\1\d{1,2}([ T][\d:.+\-Z]+)?\s*")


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
        raise PenregError(f'{text!r} is compared with dates. Write it with the year first, as in "2020-01-31"')
    stamp = pd.Timestamp(text)
    if stamp.tz is None and zone is not None:
        stamp = stamp.tz_localize(zone)
    return stamp.timestamp() / SECONDS_A_DAY
