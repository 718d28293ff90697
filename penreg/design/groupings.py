"""The factors of random and absorbed effects. They get no columns, so they may have any number of levels."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design.collation import english_order
from penreg.design.evaluate import Evaluator
from penreg.design.syntax import Node, deparse, names_in, walk
from penreg.design.values import Factor, as_factor, label
from penreg.errors import PenregError

_ARITHMETIC = ("*", "/", "^", ":", "%%", "%/%")  # beside the + and - of a sum


@dataclass(frozen=True)
class Grouping:
    label: str
    factors: tuple[str, ...]  # their sources
    slope: int | None  # a position among the variables
    levels: Sequence[str]
    is_absorbed: bool

    @property
    def columns(self) -> set[str]:
        """The names that its factors use."""
        return {name for source in self.factors for name in names_in(source)}

    @property
    def column(self) -> str | None:
        """The column of the data that it groups by, if it is just one."""
        return min(self.columns) if len(self.factors) == len(self.columns) == 1 else None

    def codes(self, given: Factor) -> Array:
        """New rows' positions among the levels. One past them stands for an unseen or missing level."""
        places = pd.Index(self.levels).get_indexer(pd.Index(given.levels, dtype=object))
        return np.append(np.where(places < 0, len(self.levels), places), len(self.levels))[given.codes]


def refuse_arithmetic(evaluator: Evaluator, node: Node, spelling: str) -> None:
    """Refuse to group by a sum or product of two columns' codes. `spelling` is how to combine {0} and {1} instead."""
    if node.kind != "sum" and (node.kind != "binary" or node.value not in _ARITHMETIC):
        return
    names = dict.fromkeys(each for each in walk(node) if each.kind == "name")
    if len(columns := [deparse(each) for each in names if evaluator.column(each.value) is not None]) > 1:
        raise PenregError(
            f"{deparse(node)} is arithmetic, which can give different groups one number. For a group of each "
            f"combination, write {spelling.format(*columns)}. If arithmetic is meant, compute it as a column first."
        )


def combined_codes(first: Array, second: Array) -> Array:
    """A code for each pair of codes that occurs, in their order, and -1 where either is missing."""
    known, codes = (first >= 0) & (second >= 0), np.full(len(first), -1)
    codes[known] = pd.factorize(first[known] * (second.max(initial=0) + 1) + second[known], sort=True)[0]
    return codes


def grouping_factor(evaluator: Evaluator, nodes: Sequence[Node]) -> Factor:
    """The combinations of some variables that occur, with text for levels."""
    parts = [_one_factor(evaluator, without_factor(node)) for node in nodes]
    if len(parts) == 1:
        return parts[0]
    codes = reduce(combined_codes, (part.codes for part in parts))
    found, firsts = np.unique(codes, return_index=True)
    labels = (np.array(part.levels, object)[part.codes[firsts[found >= 0]]] for part in parts)
    return Factor(codes, tuple(map(":".join, zip(*labels))))


def without_factor(node: Node) -> Node:
    """The expression inside any factor() or parentheses, which do not change how it groups the rows."""
    while len(node.parts) == 1 and (node.kind == "group" or node.value in ("factor", "as.factor")):
        node = node.parts[0]
    return node


def _one_factor(evaluator: Evaluator, node: Node) -> Factor:
    if node.kind != "name" or node.value not in evaluator.table.columns:
        found = as_factor(evaluator.variable(node))
        return Factor(found.codes, tuple(found.labels))
    column = in_double_precision(evaluator.table[node.value])
    codes, values = pd.factorize(column if evaluator.rows is None else column.iloc[evaluator.rows])
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind in "iufbMm":
        order = np.asarray(values.argsort())
    else:
        keys = [english_order(str(each)) for each in values.tolist()]
        order = np.array(sorted(range(len(keys)), key=keys.__getitem__), int)
    # Entries with one label, such as 1 and "1", are one level.
    places, levels = pd.factorize(np.array([level_label(each) for each in values[order].tolist()], object))
    return Factor(np.append(places[np.argsort(order)], -1)[codes], tuple(levels))


def in_double_precision(column: pd.Series) -> pd.Series:
    """A column of labels. In single precision, 0.1 would otherwise become the label 0.100000001490116."""
    return column.astype(str).astype(float) if column.dtype == np.float32 else column


def level_label(value: Any) -> str:
    return str(int(value)) if isinstance(value, float) and value.is_integer() else label(value)


def without_unused(factor: Factor) -> Factor:
    present = np.bincount(factor.codes, minlength=len(factor.levels)) > 0
    return Factor((np.cumsum(present) - 1)[factor.codes], tuple(itertools.compress(factor.levels, present)))
