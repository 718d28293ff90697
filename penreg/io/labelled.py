"""Stata, SPSS and SAS files, and value labels, which make a factor of a column that they cover."""

from __future__ import annotations

import mmap
import re
from collections import Counter
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from penreg.errors import PenregError, listing, quoted, require, warn
from penreg.io.missing import NaValues

READERS = {".dta": "read_dta", ".sav": "read_sav", ".zsav": "read_sav", ".por": "read_por"}
READERS |= {".sas7bdat": "read_sas7bdat", ".xpt": "read_xport"}
CARD = 80  # bytes in each record of a SAS transport file
MOST_COLUMNS, MOST_CODES = 30, 6  # that a warning lists
_END_OF_SCALE = r"\s*(\+|(\w+ )?(or|and) (older|younger|more|less|fewer|over|under|above|below|higher|lower|up))( \w+)?"


def read_labelled(file: Path, encoding: str | None, na_values: NaValues) -> pd.DataFrame:
    library, kind = require("pyreadstat", "io"), file.suffix.lower()
    read = partial(getattr(library, READERS[kind]), str(file), **({"encoding": encoding} if encoding else {}))
    try:
        table, about = read(dates_as_pandas_datetime=True)
    except (UnicodeError, library.ReadstatError) as error:
        if not isinstance(error, UnicodeError) and "encoding" not in str(error):
            raise
        raise PenregError(
            f"The text in {file.name!r} is not in the encoding that {'was given' if encoding else 'it declares'}. "
            'Name the right one, as with encoding="windows-1252".'
        ) from None
    if kind == ".xpt":
        _check_whole(file, sum(about.variable_storage_width.values()), len(table))
    clocks = [name for name in table if pd.api.types.infer_dtype(table[name]) == "time"]
    if clocks and kind != ".dta":  # SPSS and SAS count seconds, which the library would wrap at 24 hours
        seconds = read(usecols=clocks, disable_datetime_conversion=True)[0]
        table[clocks] = seconds[clocks].apply(pd.to_timedelta, unit="s")
    table = NaValues([""]).applied(table.infer_objects())  # these formats have no missing text but the empty one
    return with_labels(table, about.variable_value_labels, na_values)


def _check_whole(file: Path, row_bytes: int, rows: int) -> None:
    """A whole transport file ends on a full record, with only blanks after its last row."""
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        header = content.find(b"HEADER RECORD*******OBS")
        stated, rest = content[header + 48 : header + CARD].split(), content[header + CARD + rows * row_bytes :]
        is_short = b"OBSV8" in content[header : header + CARD] and stated and int(stated[0]) > rows
        if len(content) % CARD or is_short or (rest.strip(b" \0") and b"HEADER RECORD" not in rest):
            raise PenregError(f"{file.name!r} is cut short, so rows are missing. Copy or export it again.")


def with_labels(table: pd.DataFrame, labels: Mapping[str, Mapping[Any, str]], na_values: NaValues) -> pd.DataFrame:
    """A column whose labels cover its values is a factor. `na_values` may name codes or their labels."""
    doubtful = {}
    for name, own in labels.items():
        absent = na_values.values(name)
        absent += [code for code, text in own.items() if text in absent]
        table[name] = table[name].mask(table[name].isin(absent))
        own, seen = {code: text for code, text in own.items() if code not in absent}, set(table[name].dropna().unique())
        if not (used := sorted(seen & own.keys())):
            continue
        if len(used) == len(seen) or table[name].dtype.kind not in "iuf":
            table[name] = _as_factor(table[name], own, seen)
        # A label such as "89 or older" says that its code is a true number.
        elif codes := [c for c in used if not re.fullmatch(_spelt(c) + _END_OF_SCALE, own[c].strip(), re.I)]:
            doubtful[name] = ", ".join(f"{_spelt(code)} is {quoted(own[code])}" for code in codes[:MOST_CODES])
    if doubtful:
        warn(
            f"Only some values of {listing(doubtful, MOST_COLUMNS)} have labels, so the codes stay numbers. "
            + "".join(f"In {name!r}, {codes}. " for name, codes in list(doubtful.items())[:MOST_COLUMNS])
            + f"Pass any that mean a missing value, as in na_values={{{next(iter(doubtful))!r}: [code]}}. If a column "
            "holds categories, write factor() around it in a formula."
        )
    return table


def _spelt(code: Any) -> str:
    return code if isinstance(code, str) else f"{code:.15g}"


def _as_factor(column: pd.Series, labels: Mapping[Any, str], seen: set[Any]) -> pd.Series:
    """Codes that share a label stay apart, each with its code after it."""
    codes = sorted(code for code in seen | labels.keys() if isinstance(code, str) == isinstance(min(seen), str))
    names = {code: labels.get(code, _spelt(code)) for code in codes}
    uses = Counter(names.values())
    names = {code: name if uses[name] == 1 else f"{name} ({_spelt(code)})" for code, name in names.items()}
    return column.map(names).astype(pd.CategoricalDtype(list(names.values())))
