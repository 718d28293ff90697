"""Data frames, matrices and vectors in .rds and .RData files."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from penreg.design.dates import SECONDS_A_DAY
from penreg.errors import PenregError, listing, one_of, require, warn
from penreg.io.labelled import with_labels
from penreg.io.missing import NaValues

MISSING_INTEGER64 = np.iinfo(np.int64).min
# Classes of the Matrix package: what they hold, their symmetry, and how they are stored.
_MATRIX_CLASS = re.compile(r"[dln]([gst][CRT]|ge|di)Matrix")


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
    _refuse_repeats(Counter(map(str, attributes["names"])) | Counter(name for name, _ in plain))
    return table


def _refuse_repeats(counts: Counter[str]) -> None:
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise PenregError(f"The R object has several columns named {listing(repeated)}. Rename them in R.")


def _sparse(slots: Mapping[str, Any]) -> Any:
    """A sparse matrix of the Matrix package. A symmetric one stores one triangle, and a unit diagonal is implied."""
    kind, shape = str(slots["class"][0]), tuple(map(int, slots["Dim"]))
    values = _numbers(slots["x"]) if "x" in slots else np.ones(len(slots["j" if kind[2] == "R" else "i"]))
    if kind[2] == "C":
        matrix = sp.csc_matrix((values, slots["i"], slots["p"]), shape)
    elif kind[2] == "R":
        matrix = sp.csr_matrix((values, slots["j"], slots["p"]), shape)
    else:
        places = (np.arange(len(values)),) * 2 if kind[1] == "d" else (slots["i"], slots["j"])
        matrix = sp.csc_matrix((values, places), shape)
    if kind[1] == "s":
        matrix = matrix + sp.triu(matrix, 1).T + sp.tril(matrix, -1).T
    if "diag" in slots and slots["diag"][0] == "U":
        matrix = matrix + sp.identity(shape[0])
    return (matrix if kind[0] == "d" else matrix.sign()).tocsc()


def _matrix_table(content: Any, attributes: Mapping[str, Any]) -> pd.DataFrame:
    """Columns without a name are V1, V2 and so on, as in R's as.data.frame."""
    shape, names = (attributes.get(key, attributes.get(key.title())) for key in ("dim", "dimnames"))
    if "Dim" in attributes and not attributes["class"][0].endswith("geMatrix"):
        matrix = _sparse(attributes)
        columns = [pd.arrays.SparseArray.from_spmatrix(matrix[:, at : at + 1]) for at in range(shape[1])]
        table = pd.DataFrame(dict(enumerate(columns)), copy=False)
    else:
        values = attributes["x"] if "Dim" in attributes else content.data if hasattr(content, "dims") else content
        table = pd.DataFrame(np.reshape(_numbers(values) if np.ma.is_masked(values) else values, shape, order="F"))
    rows, given = names or (None, None)
    headings = [str(each or f"V{at + 1}") for at, each in enumerate([""] * shape[1] if given is None else given)]
    _refuse_repeats(Counter(headings))
    return table.set_axis(headings, axis=1).set_axis(table.index if rows is None else rows.tolist())


def _pairs(node: Any) -> Iterator[tuple[str, Any]]:
    """The names and unconverted values of an R pairlist, such as a workspace or an object's attributes."""
    while node is not None and node.info.type.name == "LIST":
        symbol = node.tag.referenced_object or node.tag
        yield symbol.value.value.decode(errors="replace"), node.value[0]
        node = node.value[1]


def _kind(node: Any) -> str | None:
    """What an unconverted object is, if it can be a table. rdata cannot convert all that a workspace holds."""
    attributes, stored = dict(_pairs(node.attributes)), node.info.type.name
    classes = [text.value.decode() for text in attributes["class"].value] if "class" in attributes else []
    if stored == "VEC":
        return "data frame" if "data.frame" in classes else None
    if stored == "S4":
        return "matrix" if _MATRIX_CLASS.fullmatch(classes[0]) else None
    if stored not in ("LGL", "INT", "REAL", "STR"):
        return None
    return {1: "vector", 2: "matrix"}.get(len(attributes["dim"].value) if "dim" in attributes else 1)


def _chosen(kinds: Mapping[str, str | None], name: str | None, file: Path) -> str:
    """The object that was named, or else the only data frame, matrix or vector, in that order."""
    readable = [key for key, kind in kinds.items() if kind]
    if not readable:
        raise PenregError(f"{file.name!r} holds no data frame, matrix or vector. In R, save one with saveRDS().")
    if name is not None:
        return one_of("name", name, readable)
    frames, matrices = ([key for key in readable if kinds[key] == kind] for kind in ("data frame", "matrix"))
    if len(first := frames or matrices or readable) > 1:
        raise PenregError(f"{file.name!r} holds {listing(dict.fromkeys(first + readable))}. Say which with name=.")
    return first[0]


def read_r(file: Path, name: str | None, na_values: NaValues) -> pd.DataFrame:
    rdata = require("rdata", "io")
    classes = dict(rdata.conversion.DEFAULT_CLASS_MAP)
    data_frame = partial(_data_frame, classes["data.frame"])
    classes |= {
        "data.frame": data_frame,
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
        convert = partial(rdata.conversion.convert, constructor_dict=classes, default_encoding=parsed.extra.encoding)
        objects = dict(_pairs(parsed.object)) or {file.stem: parsed.object}
        first = next(iter(objects.values()))
        members = dict(_pairs(first.attributes)).get("names")
        if len(objects) == 1 and members and first.info.type.name == "VEC" and not _kind(first):  # list(x = , y = )
            objects = dict(zip(convert(members).tolist(), first.value))
        kinds = {key: _kind(node) for key, node in objects.items()}
        node = objects[chosen := _chosen(kinds, name, file)]
        for key, value in _pairs(node.attributes):
            if key.lower() == "dimnames":  # rdata would key them by the margins' titles, which may be the same
                value.attributes = None
        table = _matrix_table(convert(node), convert(node.attributes)) if kinds[chosen] == "matrix" else convert(node)
    if name is None and (skipped := [key for key, kind in kinds.items() if kind == "matrix" and key != chosen]):
        warn(f"{chosen!r} was read from {file.name!r}, which also holds {listing(skipped)}. Say which with name=.")
    if kinds[chosen] == "vector":
        length = len(table.values if isinstance(table, _Labelled) else table)
        table = data_frame({chosen: table}, {"names": [chosen], "row.names": range(length)})
    table = with_labels(table, table.attrs.pop("labels", {}), na_values)
    return table.reset_index(drop=True) if table.index.equals(pd.RangeIndex(1, len(table) + 1)) else table
