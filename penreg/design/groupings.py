"""The factors of random and absorbed effects. They get no columns, so they may have any number of levels."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design.collation import english_order
from penreg.design.evaluate import Evaluator
from penreg.design.syntax import Node, names_in
from penreg.design.values import Factor, as_factor, label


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


def grouping_factor(evaluator: Evaluator, nodes: Sequence[Node]) -> Factor:
    """The combinations of some variables that occur, with text for levels."""
    result = _one_factor(evaluator, nodes[0])
    for other in (_one_factor(evaluator, node) for node in nodes[1:]):
        known, width = (result.codes >= 0) & (other.codes >= 0), len(other.levels)
        codes = np.full(len(known), -1)
        codes[known], pairs = pd.factorize(result.codes[known] * width + other.codes[known], sort=True)
        result = Factor(
            codes, tuple(f"{result.levels[pair // width]}:{other.levels[pair % width]}" for pair in pairs.tolist())
        )
    return result


def _one_factor(evaluator: Evaluator, node: Node) -> Factor:
    while node.kind == "call" and node.value in ("factor", "as.factor") and len(node.parts) == 1:
        node = node.parts[0]
    if node.kind != "name" or node.value not in evaluator.table.columns:
        found = as_factor(evaluator.variable(node))
        return Factor(found.codes, tuple(found.labels))
    column = evaluator.table[node.value]
    codes, values = pd.factorize(column if evaluator.rows is None else column.iloc[evaluator.rows])
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind in "iufbMm":
        order = np.asarray(values.argsort())
    else:
        keys = [english_order(str(each)) for each in values.tolist()]
        order = np.array(sorted(range(len(keys)), key=keys.__getitem__), int)
    # Entries with one label, such as 1 and "1", are one level.
    places, levels = pd.factorize(np.array([level_label(each) for each in values[order].tolist()], object))
    return Factor(np.append(places[np.argsort(order)], -1)[codes], tuple(levels))


def level_label(value: Any) -> str:
    return str(int(value)) if isinstance(value, float) and value.is_integer() else label(value)


def without_unused(factor: Factor) -> Factor:
    present = np.bincount(factor.codes, minlength=len(factor.levels)) > 0
    return Factor((np.cumsum(present) - 1)[factor.codes], tuple(itertools.compress(factor.levels, present)))
