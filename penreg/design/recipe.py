"""How a table becomes a matrix: learned from the training rows once, and replayed on new ones."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from penreg.arrays import Array
from penreg.design.evaluate import Context
from penreg.design.functions import FUNCTIONS
from penreg.design.syntax import parse, walk
from penreg.errors import PenregError, listing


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
    if coding in ("indicators", "treatment"):
        return levels[coding == "treatment" :]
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

    def to_json(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in self.__dataclass_fields__ if name != "context"}
        context = self.context
        return plain | {"state": context.state, "constants": context.constants, "functions": list(context.functions)}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any], functions: Mapping[str, Any]) -> Recipe:
        variables = [Variable(*variable) for variable in saved["variables"]]
        strata = saved["strata"] and Variable(*saved["strata"])
        sources = [saved["formula"], saved["response"], *saved["offsets"], *(each.label for each in variables)]
        trees = (parse(source) for source in [*sources, strata and strata.label] if source and "(" in source)
        called = {node.value for tree in trees for node in walk(tree) if node.kind == "call"}
        own = sorted(name for name in called if name in saved["functions"] or name not in FUNCTIONS)
        if absent := [name for name in own if not callable(functions.get(name))]:
            raise PenregError(
                f"The saved formula calls {listing(absent)}, which penreg does not define. A model file holds no "
                f"code: if you trust it, pass your own, as in penreg.load(path, functions={{{absent[0]!r}: ...}})."
            )
        context = Context(saved["state"], saved["constants"], {name: functions[name] for name in own})
        terms = [[Part(*part) for part in term] for term in saved["terms"]]
        facts = (saved["intercept"], saved["offsets"], strata, context)
        return cls(saved["formula"], saved["response"], variables, terms, *facts)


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
        places = {label: at for at, label in enumerate(self.term_labels)}
        return np.array([places[label] for label in self.given_terms or self.names], int)

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}
