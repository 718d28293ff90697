"""R's functions that make or rearrange factors."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design.bases import is_true
from penreg.design.call_site import CallSite
from penreg.design.imputation import MISSING_LEVEL
from penreg.design.values import (
    Factor,
    Logical,
    Value,
    as_factor,
    as_labelled,
    from_text,
    label,
    missing,
    numeric,
    to_python,
)
from penreg.errors import PenregError, listing, quoted, whole


def _levels(value: Value) -> list[Any]:
    return to_python(as_factor(value))


def _relabelled(factor: Factor, labels: list[Any]) -> Factor:
    if len(labels) != len(factor.levels):
        raise PenregError(f"it has {len(factor.levels)} levels but {len(labels)} labels")
    return replace(factor, levels=tuple(labels)).recoded(list(dict.fromkeys(labels)))


def factor(call: CallSite, x: Value, levels: Any = None, labels: Any = None, *, ordered: Any = None) -> Factor:
    result = replace(as_labelled(x), text=None, is_text=False)
    if MISSING_LEVEL in result.levels and (levels is not None or labels is not None):  # which cannot know of it
        inner = factor(
            call,
            result.recoded([each for each in result.levels if each != MISSING_LEVEL]),
            levels,
            labels,
            ordered=ordered,
        )
        codes = np.where(result.codes == result.levels.index(MISSING_LEVEL), len(inner.levels), inner.codes)
        return replace(inner, codes=codes, levels=(*inner.levels, MISSING_LEVEL))
    new_levels = []
    if levels is not None:
        result = _among(call, result, _levels(levels), strict=False)
    elif labels is not None:
        known = call.learned("levels", lambda: list(result.used().levels))
        new_levels = [result.labels[code] for code in _lost(result, known)]
        result = result.recoded([*known, *new_levels])
    else:
        result = result.used()
    if labels is not None:
        result = _relabelled(result, _levels(labels) + [f"{each} (which has no label)" for each in new_levels])
    return result if ordered is None else replace(result, ordered=is_true(ordered))


def _lost(x: Factor, levels: list[Any]) -> Array:
    """The codes in use that are not among some levels."""
    return np.unique(x.codes[missing(x.recoded(levels)) & ~missing(x)])


def _among(call: CallSite, x: Factor, levels: list[Any], strict: bool) -> Factor:
    """Recode to given levels. Other values become missing, as in R, unless the levels were learned."""
    if strict and len(lost := _lost(x, levels)):
        raise PenregError(f"the level {listing(x.labels[code] for code in lost)} was not in the training rows")
    return x.recoded(levels)


def ordered(call: CallSite, x: Value, levels: Any = None, labels: Any = None) -> Factor:
    return factor(call, x, levels, labels, ordered=True)


def declared(x: Value) -> Factor:
    """as.factor, which keeps a factor's unused levels."""
    return replace(x, text=None, is_text=False) if isinstance(x, Factor) else as_labelled(x).used()


def relevel(call: CallSite, x: Value, ref: Value) -> Factor:
    if not isinstance(x, Factor | Logical) or getattr(x, "ordered", False):
        raise PenregError("relevel needs an unordered factor. Wrap numbers in factor()")
    found, first = as_labelled(x), _levels(ref)[0]
    if isinstance(ref, np.ndarray):  # a position among the levels
        first = call.learned("reference", lambda: found.levels[whole("ref", first, 1, len(found.levels)) - 1])
    if call.mode == "learn" and label(first) not in found.labels:
        raise PenregError(f"{quoted(first)} is not a level. The levels are {listing(found.labels)}")
    return found.recoded(sorted(found.levels, key=lambda level: label(level) != label(first)))


def as_numeric(call: CallSite, x: Value) -> Value:
    x = as_factor(x) if call.knows("levels") else x  # numbers given for a factor are its labels
    if not isinstance(x, Factor):
        return numeric(x)
    if x.is_text and not call.knows("levels"):
        numbers = pd.to_numeric(pd.Series([*x.labels, None]), errors="coerce").to_numpy(float)
        if np.isnan(numbers[:-1]).any() and not np.isnan(numbers).all():
            raise PenregError(f"{quoted(x.labels[np.isnan(numbers).argmax()])} is not a number")
        if not np.isnan(numbers).all():
            return numbers[x.codes]
    codes = _among(call, x, call.learned("levels", lambda: list(x.levels)), strict=True).codes
    return np.where(codes < 0, np.nan, codes + 1.0)


def as_character(call: CallSite, x: Value) -> Factor:
    found = as_labelled(x)
    return replace(from_text(np.array([*found.labels, None], object)[found.codes], call.label), text=found.text)


def cut(
    call: CallSite, x: Value, breaks: Value, labels: Any = None, include_lowest: Any = False, right: Any = True,
    dig_lab: Any = None, ordered_result: Any = False,
) -> Value:  # fmt: skip
    values, edges, right = numeric(x), np.sort(numeric(breaks)), is_true(right)

    def equal_widths() -> Any:
        low, high = np.nanmin(values), np.nanmax(values)
        found = np.linspace(low, high, whole("breaks", edges.item(), 2, 10_000) + 1)
        found[[0, -1]] += np.array([-1, 1]) * (high - low) / 1000
        return found

    edges = np.array(call.learned("breaks", equal_widths)) if len(edges) == 1 else edges
    if (edges[1:] == edges[:-1]).any():
        raise PenregError("its breaks are not distinct")
    infinity = " Inf" if edges[0] == -np.inf else "Inf"  # R pads it to the width of -Inf
    for digits in range(3 if dig_lab is None else int(numeric(dig_lab).item()), 18):
        ends = [f"{edge + 0.0:.{digits}g}".replace("-inf", "-Inf").replace("inf", infinity) for edge in edges]
        if len(set(ends)) == len(ends):
            break
    names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(ends)]
    codes = np.searchsorted(edges, values, side="left" if right else "right") - 1
    if is_true(include_lowest):
        at = 0 if right else len(names) - 1
        names[at] = f"[{names[at][1:-1]}]"
        codes[values == edges[0 if right else -1]] = at
    codes[codes >= len(names)] = -1
    if isinstance(labels, Logical):
        return np.where(codes < 0, np.nan, codes + 1.0)
    result = Factor(codes, tuple(names), is_true(ordered_result))
    return result if labels is None else _relabelled(result, _levels(labels))


def interaction(*parts: Value) -> Factor:
    """One level for each combination that occurs, as strata() makes."""
    result = declared(parts[0])
    for other in map(as_labelled, parts[1:]):
        gap = missing(result) | missing(other)
        pairs = as_factor(np.where(gap, np.nan, result.codes * len(other.levels) + other.codes))
        first, second = result.labels, other.labels
        names = (f"{first[pair // len(second)]}, {second[pair % len(second)]}" for pair in pairs.levels)
        result = Factor(pairs.codes, tuple(names))
    return result
