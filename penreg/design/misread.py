"""Signs that a column of text was misread: numbers, dates, or one level typed two ways."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from penreg.arrays import Array
from penreg.design.syntax import as_typed
from penreg.errors import PenregError, listing

FEW_LEVELS = 12  # with no more than these, text that looks like numbers is most likely categories
_BOUND = re.compile(r"\s*[<>≤≥=].*")
_OPEN_END = re.compile(
    r"\s*((>=?|≥|<=?|≤)\s*\d+|\d+\s*(\+|plus|or (more|over|fewer|less)|and (over|up|above)))\s*", re.I
)
_RANGE = re.compile(r"\s*[\[(]?\d[\d.,]*\s*(-|–|to)\s*<?\d[\d.,]*[\])]?\s*\w{0,7}\s*")
_NUMBER_LIKE = re.compile(
    r"[\s'(<>=]*[-+−]?[$€£]?\s*[-+]?[.,]?\d[\d\s.,'’_]*([eE][-+]?\d+)?\s*([%$€£)-]|\s[^\W\d][\w/]{0,7})?\s*"
)
_DATE_LIKE = re.compile(r"\s*\d{1,4}([-/.])(\d{1,2}|[^\W\d]{3,9})\1\d{1,4}([ T][\d:.+Z]+)?\s*")
_DECIMAL_COMMA = re.compile(r"\s*[-+]?\d*,\d+\s*")


def _mostly(pattern: re.Pattern[str], labels: Sequence[str], codes: Array) -> list[str]:
    """The levels that match, if they make up most of the rows or most of the levels."""
    matches = np.array([bool(pattern.fullmatch(level)) for level in labels] + [False])
    common = matches[codes].sum() > (codes >= 0).sum() / 2 or matches.sum() > max(len(matches) / 2, 2)
    return [level for level, found in zip(labels, matches) if found] if common else []


def _are_bands(labels: Sequence[str], numbers: Sequence[str]) -> bool:
    """Such as <=20, 20-50 and >50; or counts that end with 3+."""
    counts = sorted(int(each) for each in labels if each.strip().isdecimal())
    open_ends = [each for each in labels if _OPEN_END.fullmatch(each)]
    if open_ends and len(counts) + len(open_ends) == len(labels) <= FEW_LEVELS and (np.diff(counts) == 1).all():
        return True
    has_range = any(map(_RANGE.fullmatch, labels))
    return all(map(_BOUND.fullmatch, numbers)) or (has_range and len(labels) <= FEW_LEVELS)


def refuse_numbers_as_text(name: str, labels: Sequence[str], codes: Array) -> None:
    if dates := _mostly(_DATE_LIKE, labels, codes):
        found = f"text such as {dates[0]!r}, which looks like a date"
        remedy = "convert it with pandas.to_datetime, giving its format"
    elif not (numbers := _mostly(_NUMBER_LIKE, labels, codes)) or _are_bands(labels, numbers):
        return
    elif others := sorted(set(labels) - set(numbers)):
        found = f"mostly numbers, but also {listing(others, 3)}, which makes it text"
        remedy = f"correct those, or read them as missing with penreg.read_data(path, na_values={others[:3]!r})"
    elif comma := next(filter(_DECIMAL_COMMA.fullmatch, numbers), None):
        found = f"text such as {comma!r}, which looks like a number with a decimal comma"
        remedy = 'read the file with penreg.read_data(), or pass decimal="," to pandas'
    else:
        found = f"text such as {max(numbers, key=len)!r}, which looks like a number"
        remedy = "remove any units or symbols, and convert it with pandas.to_numeric"
    as_levels = f"If its values are categories, write factor({as_typed(name)})."
    if len(labels) <= FEW_LEVELS:
        raise PenregError(f"{name!r} holds {found}. {as_levels} Otherwise, {remedy}.")
    raise PenregError(f"{name!r} holds {found}. {remedy[0].upper()}{remedy[1:]}. {as_levels}")


def look_alikes(labels: Iterable[str]) -> list[str]:
    """Two labels that differ only in how they were typed, if there are any."""
    seen: dict[str, str] = {}
    for each in labels:
        first = seen.setdefault(" ".join(unicodedata.normalize("NFKC", each).casefold().rstrip(".").split()), each)
        if first != each:
            return [first, each]
    return []
