"""The factors of random and absorbed effects. They get no columns, so they may have any number of levels."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design.collation import english_order
from penreg.design.evaluate import Evaluator
from penreg.design.ordinary import Ordinary
from penreg.design.smooths.term import Smooth
from penreg.design.syntax import Node, deparse, names_in, walk
from penreg.design.terms import Term, Variable
from penreg.design.values import Factor, as_factor, label
from penreg.errors import PenregError, quoted

INTERCEPT, MOST_COLUMNS = "(Intercept)", 20  # the most before a random term's bar
CURVED = "(Curve)"
MOST_CURVE_VALUES = 10**7  # in the blocks of a random curve's Hessian: its levels times the square of its k
_ARITHMETIC = ("*", "/", "^", ":", "%%", "%/%")  # beside the + and - of a sum


class Slope(NamedTuple):
    """What an effect is multiplied by: a combination of the columns before a random term's bar."""

    terms: Sequence[Term]
    intercept: bool
    weights: Annotated[Array, "columns"]

    @property
    def variables(self) -> frozenset[int]:
        return frozenset().union(*(term.variables for term in self.terms))

    def values(self, variables: Sequence[Variable], values: Any) -> Array:
        columns = np.vstack([term.columns(variables, values) for term in self.terms])
        return np.asarray(self.weights[int(self.intercept) :] @ columns + self.intercept * self.weights[0])


@dataclass(frozen=True)
class Grouping(Term):
    """A term with an effect for each level of a factor, and no columns."""

    factors: tuple[str, ...]  # their sources
    slope: Slope | None
    levels: Sequence[str]

    @property
    def n_effects(self) -> int:
        """One for each level, and a last one that stands for the unseen."""
        return len(self.levels) + 1

    @property
    def factor_label(self) -> str:
        return ":".join(self.factors)

    @property
    def data_columns(self) -> set[str]:
        """The names that its factors use."""
        return {name for source in self.factors for name in names_in(source)}

    @property
    def column(self) -> str | None:
        """The column of the data that it groups by, if it is just one."""
        return min(self.data_columns) if len(self.factors) == len(self.data_columns) == 1 else None

    def codes(self, given: Factor) -> Array:
        """New rows' positions among the levels. One past them stands for an unseen or missing level."""
        places = pd.Index(self.levels).get_indexer(pd.Index(given.levels, dtype=object))
        return np.append(np.where(places < 0, len(self.levels), places), len(self.levels))[given.codes]

    def check_new_rows(self, known: Collection[str]) -> None:
        """Refuse new rows that lack its factor, given the names that are `known` there."""

    def check_levels(self, rows: int, has_residuals: bool) -> None:
        """Refuse levels that the rows cannot estimate. `has_residuals` says that each row has noise of its own."""
        if len(self.levels) == rows and (self.absorbs or (has_residuals and self.slope is None)):
            raise PenregError(
                f"{self.label} has a level for every row, so its effects cannot be told from the residuals. Leave it "
                "out."
            )

    def sd_of_new_level(self, effects: Array) -> float:
        """How far the true effect of an unseen level may be from the one that it gets, given the known levels'."""
        return float(effects.std())


@dataclass(frozen=True)
class RandomEffect(Grouping):
    """Effects of one variance. A term of correlated columns is as many of these, which share its label.

    Each starts as one column. The fit then turns them to their covariance's axes, where they are independent.
    """

    sd: float = np.nan  # which the fit fills in
    column_name: str = INTERCEPT  # of the column in whose place it stands
    source: str = ""  # the term, if this is one of its independent columns

    kind = "random effects"
    by_reml = True

    @property
    def random_sd(self) -> float:
        return self.sd

    @property
    def spelling(self) -> str:
        return self.source or self.label

    def by_column(
        self, terms: Sequence[Ordinary], intercept: bool, apart: bool, variables: Sequence[Variable]
    ) -> list[RandomEffect]:
        """One of these for each column before the bar. Those that are fitted `apart` get labels of their own."""
        if (count := intercept + sum(term.width(variables) for term in terms)) > MOST_COLUMNS:
            raise PenregError(
                f"{self.label} has {count:,} columns, and the limit is {MOST_COLUMNS}. Give fewer a random slope, "
                f"or for the levels of a factor f, write (1 | {self.factor_label}:f)."
            )
        found = []
        for name, weights in zip(
            [INTERCEPT] * intercept + [name for term in terms for name in term.names(variables)], np.eye(count)
        ):
            is_plain = name == INTERCEPT and (apart or not terms)
            own = replace(self, slope=None if is_plain else Slope(terms, intercept, weights), column_name=name)
            label = f"({'1' if is_plain else f'0 + {name}'} | {self.factor_label})"
            found.append(replace(own, label=label, source=self.label) if apart else own)
        return found

    def along(self, weights: Array) -> RandomEffect:
        """The effect on a combination of its term's columns. A term of one column has no other."""
        return (
            self
            if len(weights) == 1 or self.slope is None
            else replace(self, slope=self.slope._replace(weights=weights))
        )

    def check_new_rows(self, known: Collection[str]) -> None:
        if absent := self.data_columns.difference(known):
            raise PenregError(
                f"newdata has no column {min(absent)!r}, which {self.label} needs. Add it, with missing values for new "
                "groups; or in predict(), pass random=False."
            )

    def check_levels(self, rows: int, has_residuals: bool) -> None:
        if len(self.levels) < 2:
            raise PenregError(
                f"{self.label} has the single level {quoted(self.levels[0])}, so it has no variance to estimate. "
                "Leave it out."
            )
        super().check_levels(rows, has_residuals)

    def sd_of_new_level(self, effects: Array) -> float:
        return self.sd


@dataclass(frozen=True)
class RandomCurve(RandomEffect):
    """One of the independent effects of s(x, g, bs = "fs"), in which each level has a curve.

    Those of one `column_name` share a variance: the curved ones do, while two lines have their own.
    """

    @classmethod
    def all_of(
        cls, smooth: Smooth, axes: Array, factors: tuple[str, ...], levels: Sequence[str], name: str
    ) -> list[RandomEffect]:
        """`smooth` has the constant and the line as its first columns, and `name` is its variable's."""
        if len(levels) * smooth.width() ** 2 > MOST_CURVE_VALUES:
            raise PenregError(
                f"{smooth.source} has {len(levels):,} levels, and with k = {smooth.width()} the limit is "
                f"{MOST_CURVE_VALUES // smooth.width() ** 2:,}. Lower k, or write ({name} | {factors[0]}) for lines."
            )
        names = [INTERCEPT, name, *[CURVED] * (smooth.width() - 2)]
        return [
            cls(smooth.label, factors, Slope([smooth], False, weights), levels, column_name=own, source=smooth.source)
            for own, weights in zip(names, axes)
        ]

    @property
    def smooth(self) -> Smooth:
        assert self.slope is not None and isinstance(self.slope.terms[0], Smooth)
        return self.slope.terms[0]


@dataclass(frozen=True)
class AbsorbedEffect(Grouping):
    kind = "absorbed effects"
    absorbs = True

    @property
    def title(self) -> str:
        return f"{self.label} fixed effects"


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
