"""How a table becomes a matrix: learned from the training rows once, and replayed on new ones."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from penreg.arrays import Array
from penreg.design.evaluate import Context
from penreg.design.groupings import Grouping
from penreg.design.ordinary import Ordinary
from penreg.design.syntax import spelling_key
from penreg.design.terms import Term, Variable
from penreg.errors import PenregError, suggest

T = TypeVar("T", bound=Term)


class Place(NamedTuple):
    """A term, with where its columns lie in the design, and its levels among the effects."""

    term: Term
    columns: slice
    levels: slice


class Layout:
    """The names of a design's columns, and the term that each belongs to."""

    intercept: bool
    names: list[str]
    term_labels: list[str]  # of the terms that have columns
    term_of: Array
    cluster: str | None = None
    terms: Sequence[Term] = ()  # a formula's: the ordinary ones, then smooths, then those with levels
    widths: Sequence[int] = ()  # of those terms that have columns

    def of_kind(self, kind: type[T]) -> list[T]:
        return [term for term in self.terms if isinstance(term, kind)]

    @cached_property
    def groupings(self) -> list[Grouping]:
        return self.of_kind(Grouping)

    @cached_property
    def blocks(self) -> list[list[int]]:
        """For each random or absorbed term of the formula, the positions of its `groupings`."""
        return [
            [at for at, _ in own] for _, own in itertools.groupby(enumerate(self.groupings), lambda each: each[1].label)
        ]

    @cached_property
    def special(self) -> list[Place]:
        """The terms that are not ordinary, which summaries show whole and not by their coefficients."""
        places, column, level = [], 0, 0
        for term, width in itertools.zip_longest(self.terms, self.widths, fillvalue=0):
            assert isinstance(term, Term) and isinstance(width, int)
            if not isinstance(term, Ordinary):
                places.append(
                    Place(term, slice(column, column + width), slice(level, level + max(term.n_effects - 1, 0)))
                )
            column, level = column + width, level + term.n_effects
        return places

    @cached_property
    def by_reml(self) -> list[Place]:
        """The terms with a penalty of their own."""
        return [place for place in self.special if place.term.by_reml]

    @cached_property
    def absorbs(self) -> bool:
        return any(place.term.absorbs for place in self.special)

    @property
    def n_ordinary(self) -> int:
        """The count of the ordinary terms' columns, which come first."""
        return self.special[0].columns.start if self.special else len(self.term_of)

    @property
    def ordinary(self) -> Layout:
        """The design of the ordinary terms alone."""
        return self

    def variables_of(self, term: int) -> frozenset[int]:
        """One term contains another if it has all of that one's variables."""
        return frozenset([term])

    def is_of_factors(self, term: int) -> bool:
        return False

    def missing_margin(self, term: int) -> str | None:
        """A term that is this one less a variable, if the design lacks any such."""
        return None

    def terms_with(self, variable: int) -> list[int]:
        return [at for at, term in enumerate(self.terms) if variable in term.variables]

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
        count = len(self.ordinary.term_labels)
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
        spellings = [spelling_key(term.spelling) for term in self.terms[: len(self.term_labels)]]
        counts = Counter(spellings)  # the curves of one s(x, by = f) share theirs
        as_written = {spelling: (True, at) for at, spelling in enumerate(spellings) if counts[spelling] == 1}
        return as_written | self._places(spelling_key)


@dataclass(frozen=True)
class Recipe(Layout):
    formula: str
    response: str | None
    variables: Sequence[Variable]
    terms: Sequence[Term] = field()
    intercept: bool
    offsets: Sequence[str]
    strata: Variable | None
    context: Context
    cluster: str | None = None
    added: Sequence[str] = ()  # the terms that mark filled values, which the formula does not list

    @cached_property
    def ordinary(self) -> Recipe:
        return replace(self, terms=self.of_kind(Ordinary)) if self.special else self

    @cached_property
    def widths(self) -> list[int]:  # type: ignore[override]
        return [term.width(self.variables) for term in self.terms if not term.n_effects]

    @cached_property
    def term_labels(self) -> list[str]:  # type: ignore[override]
        return [term.label for term in self.terms[: len(self.widths)]]

    @cached_property
    def term_of(self) -> Array:  # type: ignore[override]
        return np.repeat(np.arange(len(self.widths)), self.widths)

    @cached_property
    def names(self) -> list[str]:  # type: ignore[override]
        return [name for term in self.terms for name in term.names(self.variables)]

    def variables_of(self, term: int) -> frozenset[int]:
        return self.terms[term].variables

    def missing_margin(self, term: int) -> str | None:
        own, present = self._variables[term], {self._variables[inner] for inner in self.terms_within(term)}
        absent = (own - {variable} for variable in sorted(own, reverse=True) if len(own) > 1)
        margin = next((each for each in absent if each not in present), None)
        return None if margin is None else ":".join(self.variables[variable].label for variable in sorted(margin))

    def is_of_factors(self, term: int) -> bool:
        return all(self.variables[each].levels is not None for each in self.variables_of(term))

    def with_terms(self, terms: Sequence[int]) -> Recipe:
        return replace(self, terms=[self.terms[at] for at in terms])

    def with_groupings(self, groupings: Iterable[Grouping]) -> Recipe:
        return replace(self, terms=[*self.terms[: len(self.widths)], *groupings])

    def right_side(self) -> str:
        """The terms before any bar."""
        labels = [
            *dict.fromkeys(term.spelling for term in self.terms if not (term.absorbs or term.label in self.added))
        ]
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
