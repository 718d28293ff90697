"""Notes and totals below a table's data."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from decimal import Decimal

from penreg.errors import quoted, warn
from penreg.io.columns import YEAR_FIRST_DATE, as_number, in_plain_digits, is_missing, is_number
from penreg.io.header import Line, Row, filled

LONGEST_FOOTER = 20  # rows
FEWEST_SUMMED = 5  # rows, for sums to show that a row of any name is their total
_TOTALS = re.compile(
    r"(grand |overall |sous-|sub)?(totals?|totaux|somme|sum|moyenne|mean|average)( général)?\s*(\(.*\))?\s*:?", re.I
)
_STATISTICS = re.compile(
    r"(s\.?[de]\.?|std?\.? ?dev\w*|std|écart.type|var(iance)?|m[ée]diane?|min(imum)?|max(imum)?|n|count):?", re.I
)
_NOTE = re.compile(r"[*#©†(].*|.*\w ?: .*|(sources?|notes?)\b.*", re.I | re.S)


def without_footer(body: list[Line], headings: Row, source: str) -> list[Line]:
    """Drop notes and totals below the data, and say so. A row that may be data is kept."""
    start = len(body)
    while start > max(len(body) - LONGEST_FOOTER, 1) and _may_be_footer(body[start - 1].cells):
        start -= 1
    for end in range(min(start, max(len(body) - 1, 1)), len(body)):
        data = [line.cells for line in body[:end]]
        is_set_apart = body[end].number - 1 > body[end - 1].number == body[0].number + end - 1
        others = [row for _, row in body[end:] if not _is_total(row, data)]
        if len(others) < len(body) - end:  # beside true means or sums, a row such as SD belongs with them
            others = [row for row in others if not _STATISTICS.fullmatch(_name(row))]
        if all(_is_note(row, data, headings, is_set_apart) for row in others):
            for number, row in body[end:]:
                warn(f"Row {number} of {source}, {quoted(_name(row))}, looks like a note or a total, and is left out.")
            return without_footer(body[:end], headings, source) if end == start else body[:end]
    for number, row in body[start:]:
        if _is_named_as_total(row, data := [line.cells for line in body[:start]]) and _resembles_total(row, data):
            warn(
                f"Row {number} of {source} is named {quoted(_name(row))}, but its numbers are not all the columns' "
                "sums or means, so it is kept. If it is not data, drop it from the table."
            )
    # A row with only an id may end without its separators.
    return body[:start] + [
        Line(number, row + [""] * (len(headings) - 1) if len(row) == 1 else row) for number, row in body[start:]
    ]


def may_end_in_footer(rows: Sequence[Row]) -> bool:
    """Whether a table's last few rows call for a look at all the others."""
    if len(rows) <= FEWEST_SUMMED or _may_be_footer(rows[-1]):
        return True
    return len(_numbers_above(rows[-1], rows[:-1])) > 1 and _is_above_all(rows[-1], rows[:-1])


def _name(row: Row) -> str:
    return next(filter(None, row))


def _may_be_footer(row: Row) -> bool:
    return filled(row) == 1 or bool(_TOTALS.fullmatch(_name(row)) or _STATISTICS.fullmatch(_name(row)))


def _column(data: Sequence[Row], at: int) -> list[str]:
    return [row[at] for row in data if at < len(row) and not is_missing(row[at])]


def _is_note(row: Row, data: Sequence[Row], headings: Row, is_set_apart: bool) -> bool:
    """Whether a row is a lone text that is unlike the entries of its column. Otherwise it may be an id."""
    text = _name(row)
    if filled(row) > 1 or filled(headings) < 2 or is_number(text) or is_missing(text):
        return False
    column, words = _column(data, row.index(text)), len(text.split())
    if is_set_apart or not any(map(str.isalnum, text)):
        return True
    if all(is_number(cell) or YEAR_FIRST_DATE.fullmatch(cell) for cell in column):
        return not (YEAR_FIRST_DATE.fullmatch(text) or (words == 1 and any(map(str.isdecimal, text))))
    is_wordy = words > 2 + max(len(cell.split()) for cell in column)
    return is_wordy or (bool(_NOTE.fullmatch(text)) and not any(map(_NOTE.fullmatch, column)))


def _is_named_as_total(row: Row, data: Sequence[Row]) -> bool:
    return bool(_TOTALS.fullmatch(_name(row))) and _name(row) not in _column(data, row.index(_name(row)))


def _numbers_above(row: Row, data: Sequence[Row]) -> list[tuple[str, list[str]]]:
    """Each number of a row, with the numbers of its column."""
    return [(cell, list(filter(is_number, _column(data, at)))) for at, cell in enumerate(row) if is_number(cell)]


def _is_total(row: Row, data: Sequence[Row]) -> bool:
    if _is_named_as_total(row, data):
        pairs = _numbers_above(row, data)
        return bool(pairs) and all(_sums_up(*pair) for pair in pairs)
    # Under another name or none, one sum could be chance, but not several over many rows.
    if len(data) < FEWEST_SUMMED or not _is_above_all(row, data[-FEWEST_SUMMED:]):
        return False
    pairs = _numbers_above(row, data)
    return len(pairs) > 1 and all(_sums_up(*pair) for pair in pairs) and _is_above_all(row, data)


def _resembles_total(row: Row, data: Sequence[Row]) -> bool:
    """Such as one that is out of date, or has a ratio among its sums."""
    return _is_above_all(row, data) or any(_sums_up(*pair) for pair in _numbers_above(row, data))


def _is_above_all(row: Row, data: Sequence[Row]) -> bool:
    pairs = _numbers_above(row, data)
    return bool(pairs) and all(as_number(cell) > as_number(each) for cell, column in pairs for each in column)


def _sums_up(cell: str, column: Sequence[str]) -> bool:
    """Whether a cell is its column's sum or mean, to the digits that it shows, under either decimal mark."""
    for decimal in ".,":
        shown, *values = (in_plain_digits(each, decimal) for each in (cell, *column))
        if shown is None or None in values or not values or not math.isfinite(value := float(shown)):
            continue
        total, rounding = sum(float(str(each)) for each in values), 10.0 ** int(Decimal(shown).as_tuple().exponent) / 2
        if rounding >= 0.5:  # a small whole number may lie near a mean by chance
            of_sum, of_mean = 0.0, min(0.5, abs(value) / 100)
        else:  # each term of a sum may have been rounded too
            of_sum, of_mean = rounding * math.sqrt(len(values) + 1), rounding
        slack = 1e-9 * abs(value)
        if abs(total - value) <= of_sum + slack or abs(total / len(values) - value) <= of_mean + slack:
            return True
    return False
