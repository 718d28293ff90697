"""A long text file, whose first rows settle its layout so that pandas can read the rest.

Anything irregular gives None, and the file is then read cell by cell, with the same result or an error that names it.
"""

from __future__ import annotations

import io
import itertools
import warnings
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from penreg.errors import PenregError, collected_warnings, warn
from penreg.io.cells import Cells, assembled, filled_lines, split_header, warn_of_descriptions
from penreg.io.columns import FLOAT_DIGITS, MISSING, decimal_marks
from penreg.io.footer import FEWEST_SUMMED, may_end_in_footer
from penreg.io.header import SURVEYED, Line
from penreg.io.missing import NaValues
from penreg.io.text import Text

HEAD, LONGEST_TAIL = 2 * SURVEYED, 2**20  # lines; and characters, in which the last few lines lie
SHORTEST = 20_000  # characters after the head. Fewer are read as quickly cell by cell.
USUAL_GAPS = (*MISSING, "NaN", "nan", "N/A", "NULL", ".")  # any other spelling makes pandas read a column as text


@cache
def _exact_digits() -> dict[str, Any]:
    """Older pandas counts leading zeros among a number's 17 digits unless told not to. Newer deprecates the telling."""
    small = "0.000000001234567890123456"
    return (
        {} if pd.read_csv(io.StringIO(f"x\n{small}")).iat[0, 0] == float(small) else {"float_precision": "round_trip"}
    )


def bulk_table(
    text: Text, source: str, skip: int | None, header: bool | None, decimal: str | None, na_values: NaValues
) -> pd.DataFrame | None:
    top = list(itertools.islice(io.StringIO(text.content[: HEAD * 2**12], newline=""), HEAD + (skip or 0)))[:-1]
    if text.sep == " " or len(top) < SURVEYED + (skip or 0) or len(text.content) - sum(map(len, top)) < SHORTEST:
        return None
    try:
        with collected_warnings() as caught:
            table = _read(text, top, source, skip, header, decimal, na_values)
    except (PenregError, pd.errors.ParserError):
        return None
    for message, category in caught if table is not None else ():
        warn(message, category)
    return table


def _read(
    text: Text, top: list[str], source: str, skip: int | None, header: bool | None, decimal: str | None,
    na_values: NaValues,
) -> pd.DataFrame | None:  # fmt: skip
    head = text._replace(content="".join(top)).sheet()
    headings, body = split_header(filled_lines(head, skip), source, skip is None, header)
    last = text.content[-LONGEST_TAIL:].rstrip().splitlines()[1:][-FEWEST_SUMMED - 1 :]
    tail = filled_lines(text._replace(content="\n".join(last)).sheet(), None)
    is_regular = all(len(line.cells) == len(headings) for line in (*body, *tail)) and len(head.rows) >= len(top)
    if not (body and is_regular and len(headings) > 1) or may_end_in_footer([line.cells for line in tail]):
        return None
    warn_of_descriptions(body, source, False)
    columns = _columns(
        text, sum(map(len, top[: body[0].number - 1])), body, headings, decimal or "", head.likely_decimal
    )
    return None if columns is None else assembled(head, headings, columns, source, decimal, na_values)


def _columns(
    text: Text, start: int, body: list[Line], headings: list[str], decimal: str, likely: str | None
) -> list[Cells] | None:
    """Columns of plain numbers, and the distinct cells of each other column."""
    heads = [list(cells) for cells in zip(*(line.cells for line in body))]
    marks = [decimal_marks(cells, decimal or ".,") for cells in heads]
    evidence = {own[0] for own in marks if len(own) == 1}
    mark = next(iter(evidence)) if len(evidence) == 1 else likely if not evidence else None
    numeric = [at for at, own in enumerate(marks) if mark in own and mark != text.sep]
    rest = text.content[start:].encode()

    def read(as_numbers: list[int], **arguments: Any) -> pd.DataFrame:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                io.BytesIO(rest), sep=text.sep, header=None, names=range(len(heads)), index_col=False,
                skipinitialspace=True, keep_default_na=False, na_values=dict.fromkeys(as_numbers, USUAL_GAPS),
                dtype=dict.fromkeys(set(range(len(heads))) - set(as_numbers), object),
                decimal=mark if as_numbers else ".", **_exact_digits(), **arguments,
            )  # fmt: skip

    table = read(numeric)
    if failed := [
        at for at in numeric if table[at].dtype.kind not in "if" or table[at].abs().max() >= 10**FLOAT_DIGITS
    ]:
        table[failed] = read([], usecols=failed)
    columns, separators, are_empty = [], len(table) * (len(heads) - 1), np.ones(len(table), bool)
    for cells, heading, (_, values) in zip(heads, headings, table.items()):
        if values.dtype.kind in "if":
            columns.append(Cells(cells, numbers=values.to_numpy()))
            are_empty &= values.isna().to_numpy()
            continue
        places, distinct = pd.factorize(np.asarray(values, object))
        joined, stripped = "".join(distinct), list(map(str.strip, distinct))
        if places.min() < 0 or "\n" in joined or "\r" in joined or (cells is heads[-1] and heading in stripped):
            return None  # a short row, a cell of several lines, or the header once more
        if text.sep in joined:
            separators += int(np.array([each.count(text.sep) for each in distinct])[places].sum())
        columns.append(Cells(stripped, places))
        are_empty &= np.array(list(map(len, stripped)))[places] == 0
    # pandas pads a short row, so the separators are counted.
    return columns if separators == rest.count(text.sep.encode()) and not are_empty.any() else None
