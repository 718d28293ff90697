"""Filling in missing predictors, before any transformation."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from penreg.design.syntax import Node
from penreg.design.values import (
    Columns,
    Factor,
    Logical,
    Value,
    as_factor,
    as_labelled,
    check_not_numbers,
    label,
    missing,
    plain,
)
from penreg.errors import PenregError

MISSING_LEVEL = "(Missing)"
FACTOR_MAKERS = ("factor", "as.factor", "ordered", "as.ordered", "C")


class Fill(NamedTuple):
    value: str | int | float | bool
    as_level: bool


def uses(nodes: Iterable[Node]) -> dict[str, set[str]]:
    """How each name is used: "bare", as a "factor", or in some other "expression"; and whether it is "ordered"."""

    def walk(node: Node, how: str) -> Iterator[tuple[str, str]]:
        if node.kind == "name":
            yield node.value, how
        elif not is_gap_indicator(node):
            if _makes_ordered(node):
                yield node.parts[0].value, "ordered"
            for at, part in enumerate(node.parts):
                makes_factor = node.kind == "call" and node.value in FACTOR_MAKERS and at == 0
                yield from walk(part, "factor" if makes_factor else "expression")

    found: dict[str, set[str]] = {}
    for node in nodes:
        for name, how in walk(node, "bare"):
            found.setdefault(name, set()).add(how)
    return found


def _makes_ordered(node: Node) -> bool:
    if node.kind != "call" or node.value not in FACTOR_MAKERS or not node.parts or node.parts[0].kind != "name":
        return False
    said = [part.value for tag, part in zip(node.tags, node.parts) if tag == "ordered"]
    return "ordered" in node.value or said in (["TRUE"], ["T"], ["True"])


def is_gap_indicator(node: Node) -> bool:
    return (node.kind, node.value) == ("call", "is.na") and [part.kind for part in node.parts] == ["name"]


def counts_as_factor(column: Value, how: set[str]) -> bool:
    if isinstance(column, Logical):
        return "expression" not in how
    return isinstance(column, Factor) or how - {"ordered"} == {"factor"}


def commonest(column: Value) -> Any:
    factor = as_factor(column)
    return plain(factor.levels[np.bincount(factor.codes[factor.codes >= 0]).argmax()])


def learn_fill(name: str, column: Value, how: set[str]) -> Fill:
    gaps = missing(column)
    if gaps.all():
        raise PenregError(f"{name!r} has no values at all in the rows used, so it cannot be filled in. Leave it out.")
    is_ordered = "ordered" in how or (isinstance(column, Factor) and column.ordered)  # a gap has no place in an order
    if counts_as_factor(column, how) and gaps.any() and not is_ordered:
        return Fill(MISSING_LEVEL, True)
    if isinstance(column, np.ndarray) and not counts_as_factor(column, how):
        return Fill(float(np.median(column[~gaps])), False)
    return Fill(commonest(column), isinstance(column, Factor))


def filled(column: Value, fill: Fill) -> Value:
    gaps = missing(column)
    as_level = fill.as_level or (isinstance(column, Factor) and not gaps.all())  # new codes may come as labels
    if fill.value == MISSING_LEVEL or (as_level and gaps.any()):
        factor = as_labelled(column)
        check_not_numbers(factor)
        if label(fill.value) not in factor.labels:
            factor = factor.recoded([*factor.levels, fill.value])
        return replace(factor, codes=np.where(gaps, factor.labels.index(label(fill.value)), factor.codes))
    if not gaps.any() or isinstance(column, Columns):
        return column
    values = np.full_like(column if isinstance(column, np.ndarray) else gaps, float(fill.value), float)  # dates stay so
    if not isinstance(column, Factor):
        values[~gaps] = (column.values if isinstance(column, Logical) else column)[~gaps]
    return Logical(values) if isinstance(fill.value, bool) else values
