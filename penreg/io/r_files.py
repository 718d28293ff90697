"""Data frames in .rds and .RData files."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from penreg.design.dates import SECONDS_A_DAY
from penreg.errors import PenregError, listing, one_of, require
from penreg.io.labelled import with_labels
from penreg.io.missing import NaValues

MISSING_INTEGER64 = np.iinfo(np.int64).min


def _numbers(values: Any) -> Any:
    plain = values.data if hasattr(values, "dims") else values  # rdata makes whatever has names an xarray
    return np.ma.filled(np.ma.asarray(plain, float), np.nan)


def _times(seconds_each: int, values: Any, attributes: Mapping[str, Any]) -> Any:
    seconds = _numbers(values)
    known = np.isfinite(seconds)
    stamps = np.full(len(seconds), np.datetime64("NaT"), "datetime64[us]")
    stamps[known] = np.round(seconds[known] * seconds_each * 1e6).astype(np.int64)
    zone = str(attributes.get("tzone", [""])[0])
    times = pd.DatetimeIndex(stamps)
    return times if zone in ("", "UTC", "GMT") else times.tz_localize("UTC").tz_convert(zone)


def _broken_down_times(parts: Mapping[str, Any], _: Any) -> Any:
    """POSIXlt holds the clock's own reading."""
    numbers = {str(name): _numbers(parts[name]) for name in ("year", "mon", "mday", "hour", "min", "sec")}
    days = pd.to_datetime(
        pd.DataFrame({"year": numbers["year"] + 1900, "month": numbers["mon"] + 1, "day": numbers["mday"]})
    )
    return pd.DatetimeIndex(days + pd.to_timedelta(3600 * numbers["hour"] + 60 * numbers["min"] + numbers["sec"], "s"))


def _factor(ordered: bool, codes: Any, attributes: Mapping[str, Any]) -> Any:
    """addNA makes a level of NA, which R's coefficients call NA."""
    levels = ["NA" if level is None else str(level) for level in attributes["levels"]]
    return pd.Categorical.from_codes(np.nan_to_num(_numbers(codes)).astype(int) - 1, levels, ordered)


class _Labelled(NamedTuple):
    """A column from the haven package."""

    values: Any
    labels: dict[Any, str]


def _labelled(values: Any, attributes: Mapping[str, Any]) -> _Labelled:
    """As in the .sav file that it came from, codes that are declared missing are so."""
    column = pd.Series(values if values.dtype.kind in "OU" else _numbers(values))
    absent = column.isin(np.asarray(attributes.get("na_values", [])))
    if "na_range" in attributes:
        absent |= column.between(*attributes["na_range"])
    labels = attributes.get("labels")
    return _Labelled(column.mask(absent).to_numpy(), {} if labels is None else _by_code(labels))


def _by_code(labels: Any) -> dict[Any, str]:
    if not hasattr(labels, "dims"):  # rdata drops the names of text
        return {}
    return {
        code: str(name) for code, name in zip(labels.data.tolist(), labels.coords[labels.dims[0]].data) if code == code
    }


def _integer64(values: Any, _: Any) -> Any:
    """bit64 keeps an integer's bits in a double."""
    integers = np.ascontiguousarray(values).view(np.int64)
    return pd.arrays.IntegerArray(integers, integers == MISSING_INTEGER64)


def _plain_columns(name: str, column: Any) -> Iterator[tuple[str, Any]]:
    """A matrix or a data frame within a data frame gives a column for each of its own, named as R prints them."""
    if isinstance(column, _Labelled):
        column = column.values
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
    table.attrs["labels"] = {str(name): each.labels for name, each in columns.items() if isinstance(each, _Labelled)}
    counts = Counter(map(str, attributes["names"])) | Counter(name for name, _ in plain)
    if repeated := [name for name, count in counts.items() if count > 1]:
        table.attrs["repeated"] = repeated  # an error only if this is the table that is asked for
    return table


def _blank_all_but_tables(node: Any, kinds: Any) -> None:
    """A workspace may hold functions and other objects that rdata cannot convert. A data frame is a list."""
    while node.info.type == kinds.LIST:
        value, node = node.value
        if value.info.type != kinds.VEC or not _is_data_frame(value.attributes, kinds):
            value.info.type, value.info.object, value.attributes = kinds.NILVALUE, False, None


def _is_data_frame(attributes: Any, kinds: Any) -> bool:
    while attributes is not None and attributes.info.type == kinds.LIST:
        value, attributes = attributes.value
        if value.info.type == kinds.STR and any(text.value == b"data.frame" for text in value.value):
            return True
    return False


def read_r(file: Path, name: str | None, na_values: NaValues) -> pd.DataFrame:
    rdata = require("rdata", "io")
    classes = dict(rdata.conversion.DEFAULT_CLASS_MAP)
    classes |= {
        "data.frame": partial(_data_frame, classes["data.frame"]),
        "Date": partial(_times, SECONDS_A_DAY),
        "POSIXct": partial(_times, 1),
        "POSIXlt": _broken_down_times,
        "factor": partial(_factor, False),
        "ordered": partial(_factor, True),
        "haven_labelled": _labelled,
        "integer64": _integer64,
        "ts": lambda values, _: values,  # rdata's own would align it on its times
    }
    with warnings.catch_warnings(action="ignore"):  # it warns of each R class that it passes over, such as tibbles
        parsed = rdata.parser.parse_file(file)
        if file.suffix.lower() != ".rds":
            _blank_all_but_tables(parsed.object, rdata.parser.RObjectType)
        content = rdata.conversion.convert(parsed, classes)
    objects = content if isinstance(content, dict) else {file.stem: content}
    tables = {str(key): each for key, each in objects.items() if isinstance(each, pd.DataFrame)}
    if not tables:
        raise PenregError(f"{file.name!r} holds no data frame. In R, save one with saveRDS().")
    if name is None and len(tables) > 1:
        raise PenregError(f"{file.name!r} holds the data frames {listing(tables)}. Say which with name=.")
    table = tables[next(iter(tables)) if name is None else one_of("name", name, tables)]
    if repeated := table.attrs.get("repeated"):
        raise PenregError(f"{file.name!r} has several columns named {listing(repeated)}. Rename them in R.")
    table = with_labels(table, table.attrs.pop("labels", {}), na_values)
    return table.reset_index(drop=True) if table.index.equals(pd.RangeIndex(1, len(table) + 1)) else table
