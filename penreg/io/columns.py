"""From a column of cells to numbers, logicals, dates or text."""

from __future__ import annotations

import contextlib
import datetime
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from penreg.errors import PenregError, quoted

MISSING = ("", "NA", "#N/A")
# These are missing values among numbers, but may be real levels among text.
_MISSING_NUMBERS = {"na", "n/a", "nan", "null", "none", ".", "#div/0!", "#value!", "#num!"}
_LOGICALS = {"true": True, "false": False, "vrai": True, "faux": False}
YEAR_FIRST_DATE = re.compile(  # other spellings leave day and month in doubt
    r"\d{4}([-/]\d\d?[-/]\d\d?|\.\d\d\.\d\d)([ T]\d\d?:\d\d[\d:.]*(?P<zone>Z| ?[-+]\d\d(:?\d\d)?)?)?"
)
_GAPS = " \u00a0\u202f'’"
LONGEST_INTEGER = 18  # digits that 64 bits always hold
FLOAT_DIGITS = 15  # that a float always holds


class TypedCell(str):
    """A sheet's number or duration. Its text serves only to find the header, or if its column turns out to be text."""

    value: float | datetime.timedelta

    @classmethod
    def of(cls, value: float | datetime.timedelta) -> TypedCell:
        whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
        cell = cls(f"{value:.0f}" if whole else value)
        cell.value = value
        return cell


def _number_pattern(decimal: str) -> re.Pattern[str]:
    point, groups = re.escape(decimal), _GAPS + ("." if decimal == "," else ",")
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{groups}]\d{{3}})+)"
    return re.compile(rf"[-+−]?(?:(?:{whole}(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?|Inf|inf)")


_NUMBERS = {decimal: _number_pattern(decimal) for decimal in ".,"}
_PLAIN = {decimal: str.maketrans({**dict.fromkeys(_GAPS + ".,"), decimal: ".", "−": "-"}) for decimal in ".,"}


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _NUMBERS.values())


def as_number(cell: str) -> float:
    return float(cell.translate(_PLAIN["." if _NUMBERS["."].fullmatch(cell) else ","]))


def in_plain_digits(cell: str, decimal: str) -> str | None:
    """A number as Python writes it, if the cell is one under this decimal mark."""
    if isinstance(cell, TypedCell):
        decimal = "."
    return cell.translate(_PLAIN[decimal]) if _NUMBERS[decimal].fullmatch(cell) else None


def is_missing(cell: str, missing: Collection[str] = MISSING) -> bool:
    """Among numbers."""
    return cell in missing or cell.casefold() in _MISSING_NUMBERS


class _Column:
    def __init__(self, cells: Sequence[str], marks: str, missing: set[str]) -> None:
        self.cells, self.missing = cells, missing
        some = enumerate(cells) if TypedCell in set(map(type, cells)) else ()
        self.typed = {at: cell.value for at, cell in some if isinstance(cell, TypedCell)}
        texts = np.array(cells, object)
        texts[list(self.typed)] = ""
        self.codes, self.found = pd.factorize(texts)
        self.present = [cell for cell in self.found if not is_missing(cell, missing)]
        self.marks = [mark for mark in marks if all(map(_NUMBERS[mark].fullmatch, self.present))]
        durations = [isinstance(value, datetime.timedelta) for value in self.typed.values()]
        self.is_duration = bool(durations) and all(durations) and not self.present
        if any(durations) or not (self.present or self.typed or set(self.found) <= missing):
            self.marks = []

    def holds_codes(self, is_text: bool) -> bool:
        """Whether distinct cells would become one number: long ids, or a sheet's text such as 042 and 25.10."""
        if not self.marks or not self.present:
            return False
        if is_text:
            cells = [*self.present, *(self.cells[at] for at in self.typed)]
        else:
            cells = [cell for cell in self.present if len(cell) > FLOAT_DIGITS and cell.isdecimal()]
        numbers = self.numbers(self.marks[0]) if cells else np.empty(0)
        spellings = {in_plain_digits(cell, self.marks[0]) for cell in cells}
        return len({numbers.dtype.type(each) for each in spellings}) < len(spellings)

    def doubtful(self) -> str | None:
        """A cell such as 1.234, if the column reads with either decimal mark."""
        return next((cell for cell in self.present if {".", ","} & set(cell)), None) if len(self.marks) == 2 else None

    def numbers(self, decimal: str) -> Any:
        texts = ["nan" if is_missing(cell, self.missing) else cell.translate(_PLAIN[decimal]) for cell in self.found]
        if all(len(text) <= LONGEST_INTEGER and text.lstrip("+-").isdecimal() for text in texts):
            return np.array(list(map(int, texts)))[self.codes]
        values = np.array(list(map(float, texts)))[self.codes]
        values[list(self.typed)] = list(self.typed.values())
        return values.astype(int) if self.typed and (np.abs(values) < 1e15).all() and not (values % 1).any() else values

    def others(self) -> Any:
        if self.is_duration:
            return pd.to_timedelta([self.typed.get(at) for at in range(len(self.cells))])
        codes, found = pd.factorize(np.array(list(map(str, self.cells)), object))
        truths = [None if cell in self.missing else _LOGICALS.get(cell.casefold(), cell) for cell in found]
        if all(isinstance(truth, bool | None) for truth in truths):
            return (pd.array(truths, "boolean") if None in truths else np.array(truths))[codes]
        texts = pd.Series([np.nan if cell in self.missing else cell for cell in found])
        return _as_dates(texts).array[codes]


def _as_dates(texts: pd.Series) -> pd.Series:
    """Dates, if all the texts are such. Times in several zones, as summer time makes them, are put in UTC."""
    zones = set()
    for text in texts.dropna():
        if not (match := YEAR_FIRST_DATE.fullmatch(text)):
            return texts
        zones.add(match["zone"])
    if len(zones) == 1 or None not in zones:
        with contextlib.suppress(ValueError):
            return pd.to_datetime(texts, format="ISO8601", utc=len(zones) > 1)
    return texts


def decimal_marks(cells: Sequence[str], marks: str) -> list[str]:
    """Those under which some cells are all numbers. Cells that are all missing give none."""
    present = [cell for cell in set(cells) if not is_missing(cell)]
    return [mark for mark in marks if present and all(map(_NUMBERS[mark].fullmatch, present))]


def typed_columns(
    cells: dict[str, list[str]],
    decimal: str | None,
    likely_decimal: str | None,
    na_values: Callable[[str], Sequence[str]],
    knows_types: bool,
) -> dict[str, Any]:
    columns = {name: _Column(each, decimal or ".,", {*MISSING, *na_values(name)}) for name, each in cells.items()}
    for column in columns.values():
        if column.holds_codes(knows_types):
            column.marks = []
    evidence = {column.marks[0] for column in columns.values() if len(column.marks) == 1 and column.present}
    typed = {}
    for name, column in columns.items():
        if cell := column.doubtful():
            typed[name] = column.numbers(_decimal_mark(name, cell, evidence, likely_decimal))
        else:
            typed[name] = column.numbers(column.marks[0]) if column.marks else column.others()
    return typed


def _decimal_mark(name: str, cell: str, evidence: set[str], likely: str | None) -> str:
    """For a column of numbers such as 1.234: the mark that other columns use, or else that the separator implies."""
    if len(evidence) == 1:
        return next(iter(evidence))
    if likely and not evidence and (likely in cell or likely == "."):
        return likely
    raise PenregError(
        f"{name!r} holds {quoted(cell)}, whose mark could set off decimals or thousands. "
        'Pass decimal="," or decimal="." to say which the file uses for decimals.'
    )
