"""Data frames in .rds and .RData files."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from penreg.design.dates import SECONDS_A_DAY
from penreg.errors import PenregError, listing, one_of, require

MISSING_INTEGER64 = np.iinfo(np.int64).min


def _times(seconds_each: int, values: Any, _: Any) -> Any:
    numbers = values.data if hasattr(values, "dims") else values  # rdata makes whatever has names an xarray
    seconds: Any = np.ma.filled(np.ma.asarray(numbers, float), np.nan)
    known = np.isfinite(seconds)
    stamps = np.full(len(seconds), np.datetime64("NaT"), "datetime64[us]")
    stamps[known] = np.round(seconds[known] * seconds_each * 1e6).astype(np.int64)
    return pd.DatetimeIndex(stamps)


def _integer64(values: Any, _: Any) -> Any:
    """bit64 keeps an integer's bits in a double."""
    integers = np.ascontiguousarray(values).view(np.int64)
    return pd.arrays.IntegerArray(integers, integers == MISSING_INTEGER64)


def _plain_columns(name: str, column: Any) -> Iterator[tuple[str, Any]]:
    """A matrix or a data frame within a data frame gives a column for each of its own, named as R prints them."""
    if isinstance(column, pd.DataFrame):
        yield from ((f"{name}.{inner}", values.array) for inner, values in column.items())
        return
    suffixes = None
    if hasattr(column, "dims"):
        if column.ndim == 2 and column.dims[1] in column.coords:
            suffixes = column.coords[column.dims[1]].to_numpy()
        column = column.data
    if not isinstance(column, np.ndarray) or column.ndim == 1:
        yield name, column
    elif column.shape[1] == 1:
        yield name, column[:, 0]
    else:
        labels = range(1, column.shape[1] + 1) if suffixes is None else suffixes
        yield from ((f"{name}.{label}", values) for label, values in zip(labels, column.T))


def _data_frame(construct: Any, columns: Mapping[str, Any], attributes: Mapping[str, Any]) -> pd.DataFrame:
    plain = [pair for name, column in columns.items() for pair in _plain_columns(str(name), column)]
    table = construct(dict(plain), attributes)
    counts = Counter(map(str, attributes["names"])) | Counter(name for name, _ in plain)
    if repeated := [name for name, count in counts.items() if count > 1]:
        table.attrs["repeated"] = repeated  # an error only if this is the table that is asked for
    return table


def read_r(file: Path, name: str | None) -> pd.DataFrame:
    rdata = require("rdata", "io")
    classes = dict(rdata.conversion.DEFAULT_CLASS_MAP)
    classes |= {
        "data.frame": partial(_data_frame, classes["data.frame"]),
        "Date": partial(_times, SECONDS_A_DAY),
        "POSIXct": partial(_times, 1),
        "integer64": _integer64,
        "ts": lambda values, _: values,  # rdata's own would align it on its times
    }
    with warnings.catch_warnings(action="ignore"):  # it warns of each R class that it passes over, such as tibbles
        reader = rdata.read_rds if file.suffix.lower() == ".rds" else rdata.read_rda
        content = reader(file, constructor_dict=classes)
    objects = content if isinstance(content, dict) else {file.stem: content}
    tables = {str(key): each for key, each in objects.items() if isinstance(each, pd.DataFrame)}
    if not tables:
        raise PenregError(f"{file.name!r} holds no data frame. In R, save one with saveRDS().")
    if name is None and len(tables) > 1:
        raise PenregError(f"{file.name!r} holds the data frames {listing(tables)}. Say which with name=.")
    table = tables[next(iter(tables)) if name is None else one_of("name", name, tables)]
    if repeated := table.attrs.get("repeated"):
        raise PenregError(f"{file.name!r} has several columns named {listing(repeated)}. Rename them in R.")
    return table.reset_index(drop=True) if table.index.equals(pd.RangeIndex(1, len(table) + 1)) else table
