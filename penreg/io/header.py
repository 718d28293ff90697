"""Where a table starts among its file's rows, and whether its first row holds names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from penreg.errors import warn
from penreg.io.columns import as_number, is_missing, is_number

Row = Sequence[str]

SURVEYED = 300  # rows
LONGEST_TITLE = 20  # rows, above a single column
YEARS = range(1800, 2101)


class Line(NamedTuple):
    number: int
    cells: list[str]


def filled(row: Row) -> int:
    return sum(1 for cell in row if cell)


def _is_data(rows: Sequence[Row], at: int, width: int) -> bool:
    """Whether rows of the usual width, with numbers in them, go on from here."""
    return all(filled(row) == width and any(map(is_number, row)) for row in rows[at : at + 3])


def first_row(rows: Sequence[Row]) -> int:
    """The first row about as full as the data's. Sparser ones above it are a title."""
    usual = Counter(map(filled, rows))
    width = max(usual, key=lambda count: (usual[count] * count, count))
    if width == 1:  # with one column, the header is the last text above the first number
        first = next((at for at, row in enumerate(rows[:LONGEST_TITLE]) if any(map(is_number, row))), 0)
        return max([at for at in range(first) if "NA" not in rows[at]], default=0)
    at = next(at for at, row in enumerate(rows) if filled(row) >= max(width - 1, 2))
    # Where spaces part the cells, a line of prose is a row of any width. The header is the last text above the numbers.
    numbers_from = next((row for row in range(len(rows)) if _is_data(rows, row, width)), 0)
    if at + 1 < numbers_from <= LONGEST_TITLE and filled(rows[at]) not in (width, filled(rows[numbers_from - 1])):
        return numbers_from - 1
    # A title of several cells is seldom just as full as the header below it.
    while at + 2 < len(rows) and filled(rows[at]) != filled(rows[at + 1]) >= width:
        is_text = not any(is_number(cell) or cell in ("NA", "TRUE", "FALSE") for cell in rows[at + 1])
        if not (is_text and any(map(is_number, rows[at + 2]))):
            break
        at += 1
    return at


def sparse_data_above(rows: Sequence[Row], start: int) -> int:
    """Where data without a header start: rows with many gaps may have passed for a title."""
    while start > 0 and len(rows[start - 1]) == len(rows[start]) and any(map(is_number, rows[start - 1])):
        start -= 1
    return start


def holds_names(first: Row, below: Sequence[Row], source: str) -> bool:
    if not below or all(len(row) == len(first) + 1 for row in below):
        return not all(map(is_number, first))
    columns, above_numbers = list[list[str]](), {}
    for at, cell in enumerate(first):
        columns.append([row[at] for row in below if at < len(row) and not is_missing(row[at])])
        if 2 * sum(map(is_number, columns[at])) > len(columns[at]) and not is_missing(cell):
            if not is_number(cell):
                return True
            above_numbers[at] = cell
    if not above_numbers:  # all is text, and names seldom recur below
        recurring = [cell in column for cell, column in zip(first, columns) if cell]
        return 2 * sum(recurring) < len(recurring)
    if not all(map(str.isdecimal, above_numbers.values())):
        return False
    values = [[as_number(cell) for cell in columns[at] if is_number(cell)] for at in above_numbers]
    return _whole_numbers_are_names(list(map(int, above_numbers.values())), values, source)


def _whole_numbers_are_names(numbers: list[int], columns: list[list[float]], source: str) -> bool:
    if not all(a < b for a, b in pairwise(numbers)):
        return False
    holds_years = any(all(value in YEARS for value in column) for column in columns)
    if all(number in YEARS for number in numbers) and not holds_years:
        return True
    numbered = len(numbers) > 1 and numbers[0] <= 1 and numbers[-1] - numbers[0] == len(numbers) - 1
    if numbered and not all(value.is_integer() for column in columns for value in column):
        return True
    if all(map(_could_belong, numbers, columns)):
        return False
    warn(f"The first row of {source} holds whole numbers, taken for names. If they are data, pass header=False.")
    return True


def _could_belong(number: float, column: list[float]) -> bool:
    low, high = min(column), max(column)
    reach = max(high - low, abs(high), 1)
    return low - reach <= number <= high + reach
