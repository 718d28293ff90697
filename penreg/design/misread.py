"""Signs that a column of text was misread: numbers, dates, free text, or one level typed two ways."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from penreg.arrays import Array
from penreg.design.syntax import as_typed
from penreg.errors import LONGEST_QUOTE, PenregError, listing, quoted, shortened

FEW_LEVELS = 12  # with no more than these, text that looks like numbers is most likely categories
MANY_LEVELS = 50  # with more than these, text whose values hardly ever recur is no set of categories
SENTENCE = 5  # words
_BOUND = re.compile(r"\s*[<>≤≥=].*")
_OPEN_END = re.compile(
    r"\s*((>=?|≥|<=?|≤)\s*\d+|\d+\s*(\+|plus|or (more|over|fewer|less)|and (over|up|above)))\s*", re.I
)
_RANGE = re.compile(r"\s*[\[(]?\d[\d.,]*\s*(-|–|to)\s*<?\d[\d.,]*[\])]?\s*\w{0,7}\s*")
_NUMBER_LIKE = re.compile(
    r"[\s'(<>=]*[-+−]?[$€£]?\s*[-+]?[.,]?\d[\d\s.,'’_]*([eE][-+]?\d+)?\s*([%$€£)-]|\s[^\W\d][\w/]{0,7})?\s*"
)
# The first letters of the months, in English, French, German and Spanish.
_MONTH = r"(jan|ene|f[eé][bv]|m[aä]r|a[pbv]r|ma[yi]|ju[nli]|a[ug]g|ago|ao[uû]|sep|o[ck]t|nov|d[eéi][cz])[^\W\d]{0,7}\.?"
_DAY = r"\d\d?(st|nd|rd|th|er|\.)?"
_DATE_LIKE = re.compile(
    r"\s*([^\W\d]{3,9}\.?,? )?"  # a day of the week
    r"(\d{1,4}(?P<mark>[-/.])(\d{1,2}|[^\W\d]{3,9})(?P=mark)\d{1,4}"
    rf"|({_DAY}( de| of)?\s*{_MONTH}( de)?|{_MONTH}\s*{_DAY}(?=[,\s])),?\s*(\d\d){{1,2}}|\d{{4}} {_MONTH} {_DAY})"
    r"(,?[ T:]\d[\d:.]*( ?([AP]M|[A-Z]{1,4}|[-+][\d:]+))*)?\s*",
    re.I,
)
_DECIMAL_COMMA = re.compile(r"\s*[-+]?\d*,\d+\s*")


def _mostly(pattern: re.Pattern[str], labels: Sequence[str], codes: Array) -> list[str]:
    """The levels that match, if they make up most of the rows or most of the levels."""
    matches = np.array([bool(pattern.fullmatch(level)) for level in labels] + [False])
    if not matches.any():
        return []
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
        found = f"text such as {quoted(dates[0])}, which looks like a date"
        remedy = "convert it with pandas.to_datetime, giving its format"
    elif not (numbers := _mostly(_NUMBER_LIKE, labels, codes)) or _are_bands(labels, numbers):
        return
    elif others := sorted(set(labels) - set(numbers)):
        found = f"mostly numbers, but also {listing(others, 3)}, which makes it text"
        remedy = "correct those"
        if codes_for_missing := [each for each in others if len(each) < LONGEST_QUOTE][:3]:
            remedy += f", or read them as missing with penreg.read_data(path, na_values={codes_for_missing!r})"
    elif comma := next(filter(_DECIMAL_COMMA.fullmatch, numbers), None):
        found = f"text such as {quoted(comma)}, which looks like a number with a decimal comma"
        remedy = 'read the file with penreg.read_data(), or pass decimal="," to pandas'
    else:
        found = f"text such as {quoted(max(numbers, key=len))}, which looks like a number"
        remedy = "remove any units or symbols, and convert it with pandas.to_numeric"
    as_levels = f"If its values are categories, write factor({as_typed(name)})."
    if len(labels) <= FEW_LEVELS:
        raise PenregError(f"{name!r} holds {found}. {as_levels} Otherwise, {remedy}.")
    raise PenregError(f"{name!r} holds {found}. {remedy[0].upper()}{remedy[1:]}. {as_levels}")


def refuse_free_text(name: str, labels: Sequence[str], counts: Array) -> None:
    """Ids and comments would get a coefficient for nearly every row. `counts` are the rows that have each label."""
    lone, levels = [labels[at] for at in np.flatnonzero(counts == 1).tolist()], np.count_nonzero(counts)
    if levels <= FEW_LEVELS or len(lone) < 0.9 * levels:
        return
    if levels > MANY_LEVELS or np.median([len(each.split()) for each in lone]) >= SENTENCE:
        raise PenregError(
            f"{name!r} looks like an identifier or free text: {len(lone):,} of its {levels:,} values, such as "
            f"{quoted(lone[0])}, occur only once. Leave it out, as in y ~ . - {as_typed(name)}. If its values are "
            f"categories, write factor({as_typed(name)})."
        )


def look_alikes(labels: Iterable[str]) -> list[str]:
    """Two labels that differ only in how they were typed, if there are any, cut short for a message."""
    seen: dict[str, str] = {}
    for each in labels:
        first = seen.setdefault(" ".join(unicodedata.normalize("NFKC", each).casefold().rstrip(".").split()), each)
        if first != each:
            return [shortened(first), shortened(each)]
    return []
