"""An ordinary term: a product of numbers and coded factors, whose columns are R's."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from penreg.arrays import Array
from penreg.design.terms import Nonzeros, Term, Variable
from penreg.design.values import Value, entries
from penreg.errors import PenregError

MOST_POLYNOMIAL_LEVELS = 95  # R's limit too
_FIRST_LEVEL = {"indicators": 0, "treatment": 1}  # the first level that gets a column, by coding


class Part(NamedTuple):
    """A variable within a term. `coding` is "numbers", "indicators", "treatment", "sum" or "polynomial"."""

    variable: int
    coding: str


@dataclass(frozen=True)
class Ordinary(Term):
    parts: Sequence[Part]

    @classmethod
    def of(cls, parts: Sequence[Part], variables: Sequence[Variable]) -> Ordinary:
        return cls(":".join(variables[part.variable].label for part in parts), parts)

    @property
    def variables(self) -> frozenset[int]:
        return frozenset(part.variable for part in self.parts)

    def width(self, variables: Sequence[Variable]) -> int:
        return math.prod(len(suffixes(variables[at], coding)) for at, coding in self.parts)

    def filled(self, variables: Sequence[Variable]) -> int:
        return math.prod(_filled(variables, part) for part in self.parts)

    def names(self, variables: Sequence[Variable]) -> list[str]:
        """As in R, the first variable changes fastest."""
        each = [[variables[at].label + end for end in suffixes(variables[at], coding)] for at, coding in self.parts]
        return [":".join(reversed(combination)) for combination in itertools.product(*reversed(each))]

    def columns(self, variables: Sequence[Variable], values: Sequence[Value]) -> Array:
        block, *others = (_dense_part(variables, part, values[part.variable]) for part in self.parts)
        for other in others:
            block = (other[:, None, :] * block).reshape(len(other) * len(block), block.shape[1])
        return block

    def nonzeros(self, variables: Sequence[Variable], values: Sequence[Value]) -> Nonzeros:
        if all(part.coding == "numbers" for part in self.parts):
            return super().nonzeros(variables, values)
        (at, coding), *others = self.parts
        codes, count = entries(values[at]), len(variables[at].levels or ())
        if not others and coding in _FIRST_LEVEL and codes.max(initial=0) < count:
            first, sizes = _FIRST_LEVEL[coding], np.bincount(codes, minlength=count)
            rows = np.argsort(codes.astype(np.min_scalar_type(count)), kind="stable")[sizes[:first].sum() :]
            return Nonzeros(np.ones(len(rows)), rows.astype(np.int32), sizes[first:])
        found = reduce(_row_products, (_sparse_part(variables, part, values[part.variable]) for part in self.parts))
        found = found.T.tocsr()
        return Nonzeros(found.data, found.indices.astype(np.int32), np.diff(found.indptr))


def suffixes(variable: Variable, coding: str) -> Sequence[str]:
    levels = variable.levels
    if levels is None:
        return variable.suffixes
    if coding == "indicators":
        return levels
    if coding == "treatment":
        return levels[1:]
    if coding == "sum":
        return [str(k) for k in range(1, len(levels))]
    return [{1: ".L", 2: ".Q", 3: ".C"}.get(k, f"^{k}") for k in range(1, len(levels))]


def _contrasts(variables: Sequence[Variable], part: Part) -> Any:
    """A factor's sparse coding matrix, with a row for each level."""
    variable = variables[part.variable]
    count = len(variable.levels or ())
    if part.coding in _FIRST_LEVEL:
        return sp.eye_array(count, format="csr")[:, _FIRST_LEVEL[part.coding] :]
    from formulaic.transforms.contrasts import PolyContrasts, SumContrasts

    if part.coding == "polynomial" and count > MOST_POLYNOMIAL_LEVELS:
        raise PenregError(
            f"{variable.label} is ordered and has {count:,} levels, but polynomial contrasts can be computed "
            f"for {MOST_POLYNOMIAL_LEVELS}. Write factor({variable.label}, ordered = FALSE)."
        )
    kind = SumContrasts() if part.coding == "sum" else PolyContrasts()
    return sp.csr_array(kind.get_coding_matrix(list(range(count)), sparse=True))


def coding_matrix(variables: Sequence[Variable], part: Part) -> Array:
    """A row for each level of a factor, or for each column of numbers, with the part's columns there."""
    return (
        np.eye(len(variables[part.variable].suffixes))
        if part.coding == "numbers"
        else _contrasts(variables, part).toarray()
    )


def _coding(variables: Sequence[Variable], part: Part, codes: Array) -> Any:
    """A factor's coding matrix, with a last row for any unseen level: the others' mean, by frequency."""
    contrasts, counts = _contrasts(variables, part), variables[part.variable].counts
    if codes.max(initial=0) < contrasts.shape[0]:
        return contrasts
    assert counts is not None
    return sp.vstack([contrasts, sp.csr_array(np.array([counts]) / sum(counts) @ contrasts)], "csr")


def _dense_part(variables: Sequence[Variable], part: Part, value: Value) -> Array:
    if part.coding == "numbers":
        return np.atleast_2d(entries(value))
    codes, count = entries(value), len(variables[part.variable].levels or ())
    if part.coding in _FIRST_LEVEL and codes.max(initial=0) < count:
        return np.arange(_FIRST_LEVEL[part.coding], count)[:, None] == codes
    return _coding(variables, part, codes)[codes].toarray().T


def _sparse_part(variables: Sequence[Variable], part: Part, value: Value) -> Any:
    if part.coding == "numbers":
        return sp.csr_array(np.atleast_2d(entries(value)).T)
    return _coding(variables, part, entries(value))[entries(value)]


def _row_products(fast: Any, slow: Any) -> Any:
    """Every product of a column of `fast` and one of `slow`, with `fast` changing fastest."""
    owner = np.repeat(np.arange(slow.shape[0]), np.diff(slow.indptr))
    repeated = fast[owner]
    counts = np.diff(repeated.indptr)
    columns = repeated.indices + np.repeat(slow.indices.astype(np.int64) * fast.shape[1], counts)
    parts = (repeated.data * np.repeat(slow.data, counts), columns, repeated.indptr[slow.indptr])
    return sp.csr_array(parts, (fast.shape[0], fast.shape[1] * slow.shape[1]))


def _filled(variables: Sequence[Variable], part: Part) -> int:
    """About how many of a part's columns are not zero in a row."""
    sparse = {"indicators": 1, "treatment": 1, "sum": 2}
    width = len(suffixes(variables[part.variable], part.coding))
    return min(width, sparse.get(part.coding, width))
