"""From a sheet of cells, as a text file or a sheet holds them, to a typed table."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from penreg.errors import PenregError, listing, warn

MISSING = ("", "NA", "#N/A")
# These are missing values among numbers, but may be real levels among text.
_MISSING_NUMBERS = {"na", "n/a", "nan", "null", "none", ".", "#div/0!", "#value!", "#num!"}
_LOGICALS = {"true": True, "false": False, "vrai": True, "faux": False}
_TOTALS = re.compile(
    r"(grand |sous-|sub)?(totals?|totaux|somme|sum|moyenne|mean|average)( général)?\s*:?", re.IGNORECASE
)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d[\d:.]*)?")
_GAPS = " \u00a0\u202f'’"


def _number_pattern(decimal: str) -> re.Pattern[str]:
    point, groups = re.escape(decimal), _GAPS + ("." if decimal == "," else ",")
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{groups}]\d{{3}})+)"
    return re.compile(rf"[-+−]?(?:(?:{whole}(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?|Inf|inf)")


_NUMBERS = {decimal: _number_pattern(decimal) for decimal in ".,"}


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _NUMBERS.values())


def _filled(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def _header_position(rows: Sequence[Sequence[str]]) -> int:
    """The first row about as full as the data's. Sparser ones above it are a title."""
    usual = Counter(map(_filled, rows[:200]))
    width = max(usual, key=lambda count: (usual[count] * count, count))
    wide = (at for at, row in enumerate(rows) if _filled(row) >= max(width - 1, min(width, 2)))
    at = next(wide)
    # A title of several cells is seldom just as full as the header below it.
    while at + 2 < len(rows) and _filled(rows[at]) != _filled(rows[at + 1]) >= width:
        is_text = not any(is_number(cell) or cell in ("NA", "TRUE", "FALSE") for cell in rows[at + 1])
        if not (is_text and any(map(is_number, rows[at + 2]))):
            break
        at += 1
    if width == 1:  # with one column, the header is the last text above the first number
        first = next((at for at, row in enumerate(rows[:20]) if any(map(is_number, row))), 0)
        at = max([at for at in range(first) if "NA" not in rows[at]], default=0)
    return at


def _is_data(header: Sequence[str]) -> bool:
    """Whether it is mostly numbers, other than rising whole ones such as years."""
    numbers = list(filter(is_number, header))
    rising = all(map(str.isdecimal, numbers)) and all(int(a) < int(b) for a, b in pairwise(numbers))
    return 2 * len(numbers) > _filled(header) and not rising


@dataclass(frozen=True)
class Sheet:
    """Cells as stripped text, with what their file says of the decimal mark."""

    rows: list[list[str]]
    likely_decimal: str | None = None
    one_mark: bool = True  # a sheet's own numbers say nothing of those that it holds as text


def table_from_cells(
    sheet: Sheet, source: str, skip: int | None, decimal: str | None, na_values: Sequence[str]
) -> pd.DataFrame:
    numbered = [(line, row) for line, row in enumerate(sheet.rows, 1) if any(row) and line > (skip or 0)]
    if skip is None:
        numbered = numbered[_header_position([row for _, row in numbered[:300]]) :] if numbered else []
    if len(numbered) < 2:
        raise PenregError(f"{source} holds no rows of data below a header.")
    (line, header), body = numbered[0], numbered[1:]
    if skip is None and _is_data(header):
        raise PenregError(
            f"Row {line} of {source} holds numbers where the column names should be. Add a header row, "
            f"or pass skip={line - 1} if those are the names."
        )
    if all(len(row) == len(header) + 1 for _, row in body[:100]) and any(row[-1] for _, row in body):
        header = ["", *header]  # write.table gives the row names no heading
    body = _without_footer([(line, row) for line, row in body if row != header], header, source)
    width = max(at for at, name in enumerate(header) if name) + 1
    for line, row in body:
        if any(row[len(header) :]) or len(row) < width:
            raise PenregError(
                f"Row {line} of {source} has {len(row)} fields, but the header has {len(header)}. Correct that "
                "row, or pass sep= or skip= if the separator or the header was mistaken."
            )
    columns = {at: [row[at] if at < len(row) else "" for _, row in body] for at in range(len(header))}
    columns = {at: cells for at, cells in columns.items() if header[at] or any(cells)}
    index, first = None, next(iter(columns))
    if not header[first] and len(set(columns[first])) == len(body):
        index = columns.pop(first)
    names = [" ".join(header[at].split()) or f"V{at + 1}" for at in columns]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise PenregError(f"{source} has several columns named {listing(repeated)}. Rename them.")
    table = pd.DataFrame(_typed(dict(zip(names, columns.values())), decimal, sheet, {*MISSING, *na_values}))
    if index is not None and index not in ([str(at + start) for at in range(len(index))] for start in (0, 1)):
        table.index = pd.Index(list(map(int, index)) if all(map(str.isdecimal, index)) else index)
    return table


def _without_footer(body: list[tuple[int, list[str]]], header: list[str], source: str) -> list[tuple[int, list[str]]]:
    """Drop notes and totals below the data, and say so."""
    while len(body) > 1:
        line, row = body[-1]
        first = next(filter(None, row))
        note = _filled(row) == 1 and _filled(header) > 2 and not is_number(first) and first != "NA"
        if not (note or (_TOTALS.fullmatch(first) and sum(first in other for _, other in body) == 1)):
            break
        warn(f"Row {line} of {source}, {first[:40]!r}, looks like a note or a total, and is left out.")
        body = body[:-1]
    return body


def _typed(columns: dict[str, list[str]], decimal: str | None, sheet: Sheet, missing: set[str]) -> dict[str, Any]:
    coded, readings = {}, {}
    for name, cells in columns.items():
        codes, found = coded[name] = pd.factorize(np.array(cells, object))
        present = [cell for cell in found if cell not in missing and cell.casefold() not in _MISSING_NUMBERS]
        marks = [mark for mark in decimal or ".," if all(map(_NUMBERS[mark].fullmatch, present))]
        readings[name] = marks if present or set(found) <= missing else []
    evidence = {marks[0] for marks in readings.values() if len(marks) == 1 and sheet.one_mark}
    typed: dict[str, Any] = {}
    for name, (codes, found) in coded.items():
        marks = readings[name]
        marked = (cell for cell in found if {".", ","} & set(cell) and is_number(cell))
        if len(marks) == 2 and (doubtful := next(marked, None)):
            marks = [_decimal_mark(name, doubtful, evidence, sheet.likely_decimal)]
        typed[name] = _numbers(found, marks[0], missing)[codes] if marks else _words(found, missing)[codes]
    return typed


def _decimal_mark(name: str, cell: str, evidence: set[str], likely: str | None) -> str:
    """For a column of numbers such as 1.234: the mark that other columns use, or else that the separator implies."""
    if len(evidence) == 1:
        return next(iter(evidence))
    if likely and not evidence and (likely in cell or likely == "."):
        return likely
    raise PenregError(
        f"{name!r} holds {cell!r}, whose mark could set off decimals or thousands. "
        'Pass decimal="," or decimal="." to say which the file uses for decimals.'
    )


def _numbers(found: Any, decimal: str, missing: set[str]) -> Any:
    plain = str.maketrans({**dict.fromkeys(_GAPS + ".,"), decimal: ".", "−": "-"})
    texts = [
        "nan" if cell in missing or cell.casefold() in _MISSING_NUMBERS else cell.translate(plain) for cell in found
    ]
    whole = all(len(text) < 19 and text.lstrip("+-").isdecimal() for text in texts)
    return np.array(list(map(int if whole else float, texts)))


def _words(found: Any, missing: set[str]) -> Any:
    truths = [None if cell in missing else _LOGICALS.get(cell.casefold(), cell) for cell in found]
    if all(isinstance(truth, bool | None) for truth in truths):
        return pd.array(truths, "boolean") if None in truths else np.array(truths)
    texts = pd.array([None if cell in missing else cell for cell in found], "str")
    if all(map(_ISO_DATE.fullmatch, texts.dropna())):  # other spellings leave day and month in doubt
        with contextlib.suppress(ValueError):
            return pd.to_datetime(texts, format="ISO8601")
    return texts
