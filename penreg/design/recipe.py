"""How a table becomes a matrix: learned from the training rows once, and replayed on new ones."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from penreg.arrays import Array
from penreg.design.evaluate import Context
from penreg.design.groupings import Grouping
from penreg.design.smooths.term import Smooth
from penreg.design.syntax import spelling_key
from penreg.errors import PenregError, suggest


class Variable(NamedTuple):
    label: str  # R's, which is also its source
    levels: Sequence[str] | None = None  # for a factor
    ordered: bool = False
    suffixes: Sequence[str] = ("",)  # for numbers: one for each column
    counts: Sequence[int] | None = None  # of the training rows at each level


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
    cluster: str | None = None
    smooths: Sequence[Smooth] = ()  # their terms and columns come after all the ordinary ones
    groupings: Sequence[Grouping] = ()  # random or absorbed effects, which have no columns

    @property
    def ordinary(self) -> Layout:
        """The design without its smooths."""
        return self

    @property
    def absorbs(self) -> bool:
        return any(each.is_absorbed for each in self.groupings)

    @property
    def has_own_penalties(self) -> bool:
        """Whether it has smooths or random effects."""
        return bool(self.smooths or self.groupings) and not self.absorbs

    @property
    def random_terms(self) -> Sequence[Grouping]:
        return () if self.absorbs else self.groupings

    @property
    def columns_of_smooths(self) -> list[Array]:
        first = len(self.term_labels) - len(self.smooths)
        return [np.flatnonzero(self.term_of == first + at) for at in range(len(self.smooths))]

    @property
    def level_spans(self) -> list[slice]:
        """Where each grouping's levels lie among the effects. After them comes one that stands for the unseen."""
        starts = np.cumsum([0, *(len(each.levels) + 1 for each in self.groupings)]).tolist()
        return [slice(first, end - 1) for first, end in itertools.pairwise(starts)]

    def variables_of(self, term: int) -> frozenset[int]:
        """One term contains another if it has all of that one's variables."""
        return frozenset([term])

    def is_of_factors(self, term: int) -> bool:
        return False

    def missing_margin(self, term: int) -> str | None:
        """A term that is this one less a variable, if the design lacks any such."""
        return None

    def terms_with(self, variable: int) -> list[int]:
        first = len(self.term_labels) - len(self.smooths)
        smooths = [first + at for at, smooth in enumerate(self.smooths) if variable in smooth.variables]
        return sorted(self._terms_with.get(variable, ())) + smooths

    def terms_containing(self, term: int) -> list[int]:
        """Itself included."""
        return sorted(set.intersection(*(self._terms_with[variable] for variable in self._variables[term])))

    def terms_within(self, term: int) -> list[int]:
        """Itself included."""
        own = self._variables[term]
        sharing = set.union(*(self._terms_with[variable] for variable in own))
        return sorted(other for other in sharing if self._variables[other] <= own)

    @cached_property
    def _variables(self) -> list[frozenset[int]]:
        """A smooth neither contains another term nor lies within one, so it counts as a variable of its own."""
        count = len(self.term_labels) - len(self.smooths)
        return [
            self.variables_of(term) if term < count else frozenset([-1 - term]) for term in range(len(self.term_labels))
        ]

    @cached_property
    def _terms_with(self) -> dict[int, set[int]]:
        found: dict[int, set[int]] = {}
        for term, variables in enumerate(self._variables):
            for variable in variables:
                found.setdefault(variable, set()).add(term)
        return found

    def columns_named(self, argument: str, name: Any) -> Array:
        """Those of a term, or one column, however its name is spelt."""
        if (found := self._find(name)) is None:
            choices = [each.replace("`", "") for each in dict.fromkeys(self.term_labels + self.names)]
            raise PenregError(f"{argument} names {name!r}, which is no term or column. {suggest(name, choices)}")
        is_term, place = found
        return np.flatnonzero(self.term_of == place) if is_term else np.array([place])

    def has_name(self, name: Any) -> bool:
        return self._find(name) is not None

    def is_term(self, name: Any) -> bool:
        return (found := self._find(name)) is not None and found[0]

    def _find(self, name: Any) -> tuple[bool, int] | None:
        """Whether a name is a term's rather than a column's, and its position. An exact spelling goes first."""
        return self._exact_places.get(str(name).replace("`", "")) or self._loose_places.get(spelling_key(name))

    def _places(self, key: Callable[[str], str]) -> dict[str, tuple[bool, int]]:
        kinds = ((False, self.names), (True, self.term_labels))
        return {key(name): (is_term, at) for is_term, names in kinds for at, name in enumerate(names)}

    @cached_property
    def _exact_places(self) -> dict[str, tuple[bool, int]]:
        return self._places(lambda name: name.replace("`", ""))

    @cached_property
    def _loose_places(self) -> dict[str, tuple[bool, int]]:
        first = len(self.term_labels) - len(self.smooths)
        as_written = {
            spelling_key(each.source): (True, first + at)
            for at, each in enumerate(self.smooths)
            if each.by_level is None
        }
        return as_written | self._places(spelling_key)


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
    cluster: str | None = None
    added: Sequence[str] = ()  # the terms that mark filled values, which the formula does not list
    smooths: Sequence[Smooth] = ()
    groupings: Sequence[Grouping] = ()

    @cached_property
    def ordinary(self) -> Recipe:
        return replace(self, smooths=()) if self.smooths else self

    @cached_property
    def term_labels(self) -> list[str]:  # type: ignore[override]
        labels = [":".join(self.variables[part.variable].label for part in term) for term in self.terms]
        return labels + [smooth.label for smooth in self.smooths]

    @cached_property
    def widths(self) -> list[int]:
        widths = [math.prod(len(suffixes(self.variables[v], coding)) for v, coding in term) for term in self.terms]
        return widths + [smooth.width for smooth in self.smooths]

    @cached_property
    def term_of(self) -> Array:  # type: ignore[override]
        return np.repeat(np.arange(len(self.widths)), self.widths)

    @cached_property
    def names(self) -> list[str]:  # type: ignore[override]
        names: list[str] = []
        for term in self.terms:
            each = [[self.variables[v].label + end for end in suffixes(self.variables[v], how)] for v, how in term]
            # The first variable changes fastest.
            names += (":".join(reversed(combination)) for combination in itertools.product(*reversed(each)))
        return names + [f"{smooth.label}.{at + 1}" for smooth in self.smooths for at in range(smooth.width)]

    def variables_of(self, term: int) -> frozenset[int]:
        if term >= len(self.terms):
            return self.smooths[term - len(self.terms)].variables
        return frozenset(part.variable for part in self.terms[term])

    def missing_margin(self, term: int) -> str | None:
        own, present = self._variables[term], {self._variables[inner] for inner in self.terms_within(term)}
        absent = (own - {variable} for variable in sorted(own, reverse=True) if len(own) > 1)
        margin = next((each for each in absent if each not in present), None)
        return None if margin is None else ":".join(self.variables[variable].label for variable in sorted(margin))

    def is_of_factors(self, term: int) -> bool:
        return all(self.variables[each].levels is not None for each in self.variables_of(term))

    def with_terms(self, terms: Sequence[int]) -> Recipe:
        smooths = [self.smooths[at - len(self.terms)] for at in terms if at >= len(self.terms)]
        return replace(self, terms=[self.terms[at] for at in terms if at < len(self.terms)], smooths=smooths)

    def right_side(self) -> str:
        """The terms before any bar."""
        labels = [label for label in self.ordinary.term_labels if label not in self.added]
        labels += dict.fromkeys(smooth.source for smooth in self.smooths)
        labels += [each.label for each in self.groupings if not each.is_absorbed]
        labels += [each for each in (*self.offsets, self.strata and self.strata.label, self.cluster) if each]
        return (" + ".join(labels) or "1") + ("" if self.intercept or self.absorbs else " - 1")


@dataclass(frozen=True)
class MatrixLayout(Layout):
    """The columns of a matrix given without a formula."""

    width: int
    given_names: Sequence[str] | None
    given_terms: Sequence[str] | None
    intercept: bool
    medians: Array | None = None  # what fills each column's gaps
    marked: Sequence[int] = ()  # the columns whose gaps have an indicator, after all the given ones

    @cached_property
    def given_labels(self) -> list[str]:
        return [f"V{j + 1}" for j in range(self.width)] if self.given_names is None else list(self.given_names)

    @cached_property
    def names(self) -> list[str]:  # type: ignore[override]
        return self.given_labels + [f"is.na({self.given_labels[j]})" for j in self.marked]

    @cached_property
    def term_labels(self) -> list[str]:  # type: ignore[override]
        if self.given_terms is None:
            return self.names
        return [*dict.fromkeys(self.given_terms), *self.names[self.width :]]

    @cached_property
    def term_of(self) -> Array:  # type: ignore[override]
        if self.given_terms is None:
            return np.arange(self.width + len(self.marked))
        places = {label: at for at, label in enumerate(self.term_labels)}
        return np.array([places[label] for label in [*self.given_terms, *self.names[self.width :]]], int)

    def filled(self, matrix: Any) -> Any:
        """The design of a matrix as it was given."""
        if self.medians is None:
            return matrix
        matrix = np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix, float)
        gaps = np.isnan(matrix)
        return np.hstack([np.where(gaps, self.medians, matrix), gaps[:, list(self.marked)]])
