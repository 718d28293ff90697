"""From a call of s(), te() or ti() to its terms, and from those to columns."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from penreg.arrays import CHUNK, Array, pieces
from penreg.design.bases import is_true
from penreg.design.smooths.basis import SmoothBasis, as_ridges, without_repeats
from penreg.design.smooths.options import read_basis, read_random_k
from penreg.design.smooths.random_curve import random_columns
from penreg.design.special_terms import SmoothCall
from penreg.design.syntax import Node, deparse
from penreg.design.terms import Term, Variable
from penreg.design.values import Columns, Factor, Value, entries, numeric
from penreg.errors import PenregError


@dataclass(frozen=True)
class Smooth(Term):
    """A factor as `by` gives one of these for each level, and they share a basis."""

    source: str
    inputs: tuple[int, ...]  # positions among the variables
    by: int | None
    by_level: int | None
    basis: SmoothBasis
    combinations: Annotated[Array, "functions columns"]  # each column combines the basis's functions
    ridges: Annotated[Array, "penalties columns"]  # each penalty's weight on each squared coefficient

    kind = "smooths"
    by_reml = True

    @property
    def variables(self) -> frozenset[int]:
        return frozenset(self.inputs if self.by is None else (*self.inputs, self.by))

    @property
    def spelling(self) -> str:
        return self.source

    def width(self, variables: Sequence[Variable] = ()) -> int:
        return self.combinations.shape[1]

    def penalties(self, select: bool) -> Sequence[Array]:
        """With `select`, its straight part has one too, so that the whole term can vanish."""
        is_straight = np.asarray(~self.ridges.any(axis=0))
        return [*self.ridges, is_straight] if select and len(self.ridges) and is_straight.any() else [*self.ridges]

    def columns(self, variables: Sequence[Variable], values: Sequence[Value]) -> Array:
        """An unseen level of `by` gets the mean of the levels' curves, by their counts."""
        by_counts = None if self.by is None else variables[self.by].counts
        x = np.array([numeric(values[at]) for at in self.inputs])
        factor = np.ones(x.shape[1])
        if self.by is not None and self.by_level is None:
            factor = numeric(values[self.by])
        elif self.by is not None and self.by_level is not None and by_counts is not None:
            by_code = np.append(np.arange(len(by_counts)) == self.by_level, by_counts[self.by_level] / sum(by_counts))
            factor = by_code[entries(values[self.by])]
        out = self.at(x)
        return out if self.by is None else np.multiply(out, factor, out=out)

    def at(self, x: Array) -> Array:
        """Its columns where `by` is 1, or at its own level, from a row for each variable."""
        x, places = without_repeats(x)
        out = np.empty((self.width(), x.shape[1]))
        for part in pieces(x.shape[1], CHUNK / len(self.combinations)):
            out[:, part] = self.combinations.T @ self.basis.functions(x[:, part])
        return out if places is None else out.take(places, axis=1)


def learn_smooths(call: SmoothCall, values: Sequence[Value], constant: Callable[[Node], Any]) -> list[Smooth]:
    """`values` are the formula's variables on the training rows, and `constant` evaluates an option."""
    source, x, options = _read(call, values, constant)
    by = None if call.by is None else values[call.by]
    with _naming(source):
        basis = read_basis(call.node.value, x, options)
        is_centred = call.node.value != "ti" and (by is None or isinstance(by, Factor))  # ti's margins already are
        combinations, ridges = as_ridges(basis.penalties(), basis.means(x) if is_centred else None)
        if options.get("fx") is not None and is_true(options["fx"]):
            ridges = ridges[:0]
        if isinstance(by, Columns):
            raise PenregError("by must be one column")
    label = f"{call.node.value}({','.join(call.names)})" + ("" if call.by is None else f":{call.by_name}")
    smooth = Smooth(label, source, call.inputs, call.by, None, basis, combinations, ridges)
    if not isinstance(by, Factor):
        return [smooth]
    levels = list(enumerate(by.labels))[1 if by.ordered else 0 :]
    return [replace(smooth, label=label + level, by_level=at) for at, level in levels]


def learn_random_curve(
    call: SmoothCall, values: Sequence[Value], constant: Callable[[Node], Any]
) -> tuple[Smooth, Array]:
    """The columns of s(x, g, bs = "fs"), which have no penalty of their own, and the axes of its effects on them."""
    source, x, options = _read(call, values, constant)
    with _naming(source):
        basis, combinations, axes = random_columns(x, read_random_k(options))
    label = f"s({','.join(call.names)})"
    return Smooth(
        label, source, call.inputs, None, None, basis, combinations, np.empty((0, combinations.shape[1]))
    ), axes


def _read(
    call: SmoothCall, values: Sequence[Value], constant: Callable[[Node], Any]
) -> tuple[str, Array, dict[str, Any]]:
    """A call's text, its variables and its options."""
    source = deparse(call.node)
    for at, name in zip(call.inputs, call.names):
        if not isinstance(values[at], np.ndarray):
            raise PenregError(
                f"{source} needs numbers, and {name} is not one column of them. For a factor, write {name} alone, or "
                f'(1 | {name}) for random effects, or s(x, {name}, bs = "fs") for random curves.'
            )
    return source, np.array([values[at] for at in call.inputs]), {name: constant(node) for name, node in call.options}


@contextlib.contextmanager
def _naming(source: str) -> Iterator[None]:
    try:
        yield
    except PenregError as error:
        raise PenregError(f"In {source}: {str(error).rstrip('.')}.") from None
