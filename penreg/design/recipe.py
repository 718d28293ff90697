"""How a table becomes a matrix: learned from the training rows once, and replayed on new ones."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from penreg.arrays import Array
from penreg.design.evaluate import Context


class Variable(NamedTuple):
    label: str  # R's, which is also its source
    levels: Sequence[str] | None = None  # for a factor
    ordered: bool = False
    suffixes: Sequence[str] = ("",)  # for numbers: one for each column


class Part(NamedTuple):
    """A variable within a term. `coding` is "numbers", "indicators", "treatment", "sum" or "polynomial"."""

    variable: int
    coding: str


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


class Layout:
    """The names of a design's columns, and the term that each belongs to."""

    intercept: bool
    names: list[str]
    term_labels: list[str]
    term_of: Array


@dataclass(frozen=True)
class Recipe(Layout):
    formula: str
    response: str | None
    variables: Sequence[Variable]
    terms: Sequence[Sequence[Part]]
    intercept: bool
    offsets: Sequence[str]
    strata: Variable | None
    context: Context

    @cached_property
    def term_labels(self) -> list[str]:  # type: ignore[override]
        return [":".join(self.variables[part.variable].label for part in term) for term in self.terms]

    @cached_property
    def widths(self) -> list[int]:
        return [math.prod(len(suffixes(self.variables[v], coding)) for v, coding in term) for term in self.terms]

    @cached_property
    def term_of(self) -> Array:  # type: ignore[override]
        return np.repeat(np.arange(len(self.terms)), self.widths)

    @cached_property
    def names(self) -> list[str]:  # type: ignore[override]
        names: list[str] = []
        for term in self.terms:
            each = [[self.variables[v].label + end for end in suffixes(self.variables[v], how)] for v, how in term]
            # The first variable changes fastest.
            names += (":".join(reversed(combination)) for combination in itertools.product(*reversed(each)))
        return names

    def right_side(self) -> str:
        labels = [*self.term_labels, *self.offsets, *([self.strata.label] if self.strata else [])]
        return (" + ".join(labels) or "1") + ("" if self.intercept else " - 1")


@dataclass(frozen=True)
class MatrixLayout(Layout):
    """The columns of a matrix given without a formula."""

    width: int
    given_names: Sequence[str] | None
    given_terms: Sequence[str] | None
    intercept: bool

    @cached_property
    def names(self) -> list[str]:  # type: ignore[override]
        return [f"V{j + 1}" for j in range(self.width)] if self.given_names is None else list(self.given_names)

    @cached_property
    def term_labels(self) -> list[str]:  # type: ignore[override]
        return self.names if self.given_terms is None else list(dict.fromkeys(self.given_terms))

    @cached_property
    def term_of(self) -> Array:  # type: ignore[override]
        if self.given_terms is None:
            return np.arange(self.width)
        places = {label: at for at, label in enumerate(self.term_labels)}
        return np.array([places[label] for label in self.given_terms], int)
