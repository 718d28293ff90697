"""From a grid of cells, as a text file or a sheet holds them, to a table."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.errors import PenregError, listing, warn
from penreg.io.columns import is_missing, is_number, typed_columns
from penreg.io.footer import without_footer
from penreg.io.header import SURVEYED, Line, first_row, holds_names, sparse_data_above
from penreg.io.missing import NaValues

MOST_DESCRIPTIONS = 3  # rows under a header


@dataclass(frozen=True)
class Sheet:
    """Cells as stripped text, with what their file's separator says of the decimal mark."""

    rows: list[list[str]]
    likely_decimal: str | None = None
    knows_types: bool = False  # a workbook, in which a number that is stored as text may be meant as text


class Cells(NamedTuple):
    """A column. A long file's has only its distinct cells, or only its first ones beside all its `numbers`."""

    texts: list[str]
    places: Array | None = None  # of each row's cell among those
    numbers: Array | None = None

    def whole(self, values: Any) -> Any:
        """The column, from a value for each of the texts."""
        return self.numbers if self.numbers is not None else values if self.places is None else values[self.places]


def filled_lines(sheet: Sheet, skip: int | None) -> list[Line]:
    return [Line(number, row) for number, row in enumerate(sheet.rows, 1) if any(row) and number > (skip or 0)]


def table_from_cells(
    sheet: Sheet, source: str, skip: int | None, header: bool | None, decimal: str | None, na_values: NaValues
) -> pd.DataFrame:
    headings, body = split_header(filled_lines(sheet, skip), source, skip is None, header)
    if not body:
        raise PenregError(f"{source} holds no rows of data below a header.")
    body = without_footer(body, headings, source)
    _check_widths(body, headings, source)
    warn_of_descriptions(body, source, sheet.knows_types)
    columns = [Cells([row[at] if at < len(row) else "" for _, row in body]) for at in range(len(headings))]
    return assembled(sheet, headings, columns, source, decimal, na_values)


def assembled(
    sheet: Sheet, headings: list[str], found: list[Cells], source: str, decimal: str | None, na_values: NaValues
) -> pd.DataFrame:
    columns = {at: cells for at, cells in enumerate(found) if headings[at] or any(cells.texts)}
    index, first = None, next(iter(columns))
    if (
        not headings[first]
        and (labels := pd.Index(columns[first].whole(np.array(columns[first].texts, object)))).is_unique
    ):
        index = _row_names(labels)
        del columns[first]
    names = [" ".join(headings[at].split()) or f"V{at + 1}" for at in columns]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise PenregError(f"{source} has several columns named {listing(repeated)}. Rename them.")
    texts = {name: cells.texts for name, cells in zip(names, columns.values())}
    typed = typed_columns(texts, decimal, sheet.likely_decimal, na_values.texts, sheet.knows_types)
    table = pd.DataFrame({name: cells.whole(typed[name]) for name, cells in zip(names, columns.values())}, copy=False)
    return table if index is None else table.set_axis(index)


def _row_names(labels: pd.Index) -> pd.Index | None:
    """None where they only count the rows."""
    if labels.dtype.kind != "i":
        texts = list(map(str, labels))
        labels = pd.Index(list(map(int, texts)) if all(map(str.isdecimal, texts)) else texts)
    counts = labels.dtype.kind == "i" and labels[0] in (0, 1) and (np.diff(labels) == 1).all()
    return None if counts else labels


def split_header(
    lines: list[Line], source: str, may_have_title: bool, header: bool | None
) -> tuple[list[str], list[Line]]:
    """Each column's heading, and the rows of data."""
    if not lines:
        return [], []
    top = [line.cells for line in lines[:SURVEYED]]
    start = first_row(top) if may_have_title else 0
    if header is None:
        header = holds_names(top[start], top[start + 1 :], source)
        if not header:
            warn(
                f"The first row of {source} looks like data, so the columns are named V1, V2 and so on. "
                "If it holds names, pass header=True. To be rid of this warning, pass header=False."
            )
    if not header:
        return _numbered(lines[sparse_data_above(top, start) :])
    headings, body = top[start], lines[start + 1 :]
    if all(len(row) == len(headings) + 1 for row in top[start + 1 :]) and any(row[-1] for _, row in body):
        headings = ["", *headings]  # write.table gives the row names no heading
    if all(is_number(cell) for cell in headings if cell):  # then a row of data may well equal it
        return headings, body
    return headings, [line for line in body if line.cells != headings]


def _numbered(body: list[Line]) -> tuple[list[str], list[Line]]:
    used = [at for _, row in body for at, cell in enumerate(row) if cell]
    first, last = min(used), max(used)
    return [""] * first + [f"V{at + 1}" for at in range(last - first + 1)], body


def _check_widths(body: list[Line], headings: list[str], source: str) -> None:
    width = max(at for at, name in enumerate(headings) if name) + 1
    for number, row in body:
        if any(row[len(headings) :]) or len(row) < width:
            raise PenregError(
                f"Row {number} of {source} has {len(row)} fields, but the header has {len(headings)}. Correct that "
                "row, or pass sep= or skip= if the separator or the header was mistaken."
            )


def warn_of_descriptions(body: list[Line], source: str, is_workbook: bool) -> None:
    """Survey tools write each question's wording under its name, which makes every column text."""
    has_numbers = [any(map(is_number, row)) for _, row in body[: MOST_DESCRIPTIONS + 1]]
    if True not in has_numbers[1:] or has_numbers[0]:
        return
    first = has_numbers.index(True)
    numeric = [at for at, cell in enumerate(body[first].cells) if is_number(cell)]
    above = [row[at] for _, row in body[:first] for at in numeric if at < len(row)]
    below = [row[at] for _, row in body[first:SURVEYED] for at in numeric if at < len(row)]
    if 2 * sum(map(is_missing, above)) <= len(above) and not set(above) & set(below) - {""}:
        numbers = [line.number for line in body[:first]]
        rows = (
            f"Row {numbers[0]} of {source} holds"
            if first == 1
            else f"Rows {' and '.join(map(str, numbers))} of {source} hold"
        )
        reader = "read_excel" if is_workbook else "read_csv"
        warn(
            f"{rows} text above columns of numbers, as a survey's descriptions do, so those columns are read as text. "
            f"Delete that from the file, or drop it with pandas.{reader}(path, skiprows={[n - 1 for n in numbers]})."
        )
