"""From a call of s() or te() to its terms, and from those to columns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from penreg.arrays import CHUNK, Array, pieces
from penreg.design.bases import is_true
from penreg.design.smooths.basis import SmoothBasis, as_ridges
from penreg.design.smooths.cubic import Cubic, Cyclic
from penreg.design.smooths.tensor import Tensor
from penreg.design.smooths.thin_plate import ThinPlate
from penreg.design.special_terms import SmoothCall
from penreg.design.syntax import Node, deparse
from penreg.design.terms import Term, Variable
from penreg.design.values import Columns, Factor, Value, entries, numeric, to_python
from penreg.errors import PenregError, one_of, whole

BASES: dict[str, Any] = {basis.name: basis for basis in (ThinPlate, Cubic, Cyclic, Tensor)}
LARGEST_K = 500  # functions in one smooth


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
        out = np.empty((self.width(), x.shape[1]))
        for part in pieces(x.shape[1], CHUNK / len(self.combinations)):
            out[:, part] = self.combinations.T @ self.basis.functions(x[:, part]) * factor[part]
        return out


def learn_smooths(call: SmoothCall, values: Sequence[Value], constant: Callable[[Node], Any]) -> list[Smooth]:
    """`values` are the formula's variables on the training rows, and `constant` evaluates an option."""
    source = deparse(call.node)
    for at, name in zip(call.inputs, call.names):
        if not isinstance(values[at], np.ndarray):
            raise PenregError(
                f"{source} needs numbers, and {name} is not one column of them. For a factor, write {name} alone, or "
                f"(1 | {name}) for random effects."
            )
    x, options = np.array([values[at] for at in call.inputs]), {name: constant(node) for name, node in call.options}
    by = None if call.by is None else values[call.by]
    try:
        basis = _basis(call.node.value, x, options)
        combinations, ridges = _as_columns(basis, x, centred=by is None or isinstance(by, Factor))
        if options.get("fx") is not None and is_true(options["fx"]):
            ridges = ridges[:0]
        if isinstance(by, Columns):
            raise PenregError("by must be one column")
    except PenregError as error:
        raise PenregError(f"In {source}: {str(error).rstrip('.')}.") from None
    label = f"{call.node.value}({','.join(call.names)})" + ("" if call.by is None else f":{call.by_name}")
    smooth = Smooth(label, source, call.inputs, call.by, None, basis, combinations, ridges)
    if not isinstance(by, Factor):
        return [smooth]
    levels = list(enumerate(by.labels))[1 if by.ordered else 0 :]
    return [replace(smooth, label=label + level, by_level=at) for at, level in levels]


def _basis(function: str, x: Array, options: Mapping[str, Any]) -> SmoothBasis:
    is_tensor = function == "te"
    name = "cr" if is_tensor else "tp"
    if options.get("bs") is not None:
        name = one_of("bs", to_python(options["bs"])[0], ["cr"] if is_tensor else ["tp", "cr", "cc", "re"])
    if len(x) == 2 and not is_tensor and name != "tp":
        raise PenregError(f'bs = "{name}" takes one variable. For a surface, leave bs out, or use te()')
    if options.get("knots") is not None and name != "cc":
        raise PenregError('knots is the period of bs = "cc". Other knots follow from k')
    usual, least = (5, 3) if is_tensor else (30, 4) if len(x) == 2 else (10, 4 if name == "cc" else 3)
    given = [usual] if options.get("k") is None else numeric(options["k"]).tolist()
    if len(given) > (2 if is_tensor else 1):
        raise PenregError("k has too many values")
    sizes = [whole("k", usual if k == -1 else k, least, LARGEST_K) for k in given]
    if not is_tensor:
        return BASES[name].learn(x, sizes[0], None if options.get("knots") is None else numeric(options["knots"]))
    if sizes[0] * sizes[-1] > LARGEST_K:
        raise PenregError(f"it would have {sizes[0] * sizes[-1]:,} functions, and the limit is {LARGEST_K}. Lower k")
    return Tensor.learn(x, sizes[0], sizes[-1])


def _as_columns(basis: SmoothBasis, x: Array, centred: bool) -> tuple[Array, Array]:
    penalties, n = basis.penalties(), x.shape[1]
    if not centred:
        return as_ridges(penalties, None)
    sums = [basis.functions(x[:, part]).sum(axis=1) for part in pieces(n, CHUNK / len(penalties.axes))]
    return as_ridges(penalties, np.sum(sums, axis=0) / n)
