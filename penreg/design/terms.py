"""What every term of a formula knows. The kinds are in ordinary.py, smooths/term.py and groupings.py."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from penreg.arrays import Array
from penreg.design.values import Value


class Variable(NamedTuple):
    label: str  # R's, which is also its source
    levels: Sequence[str] | None = None  # for a factor
    ordered: bool = False
    suffixes: Sequence[str] = ("",)  # for numbers: one for each column
    counts: Sequence[int] | None = None  # of the training rows at each level


class Nonzeros(NamedTuple):
    """Those of some columns, one column after another."""

    values: Array
    rows: Array
    counts: Array  # in each column


@dataclass(frozen=True)
class Term:
    """A term has columns in the design, or an effect for each level of a factor. By default it has neither."""

    label: str

    kind: ClassVar[str] = ""  # what summaries call such terms, in the plural
    by_reml: ClassVar[bool] = False  # it has a penalty of its own, which REML chooses and lambda does not scale
    absorbs: ClassVar[bool] = False  # it stands after the bar, and takes the intercept's place

    @property
    def variables(self) -> frozenset[int]:
        """The positions, among the formula's variables, of those that make its columns."""
        return frozenset()

    @property
    def spelling(self) -> str:
        """How a formula writes it."""
        return self.label

    @property
    def title(self) -> str:
        """How a table of several models names it."""
        return self.label

    @property
    def n_effects(self) -> int:
        return 0

    @property
    def random_sd(self) -> float:
        return np.nan

    def width(self, variables: Sequence[Variable]) -> int:
        return 0

    def filled(self, variables: Sequence[Variable]) -> int:
        """About how many of its columns are not zero in a row."""
        return self.width(variables)

    def names(self, variables: Sequence[Variable]) -> list[str]:
        return [f"{self.label}.{at + 1}" for at in range(self.width(variables))]

    def columns(self, variables: Sequence[Variable], values: Sequence[Value]) -> Array:
        """Its columns, transposed, on rows that have these values of the variables."""
        raise NotImplementedError

    def nonzeros(self, variables: Sequence[Variable], values: Sequence[Value]) -> Nonzeros:
        columns = self.columns(variables, values)
        is_kept = columns != 0
        return Nonzeros(columns[is_kept], is_kept.nonzero()[1].astype(np.int32), is_kept.sum(axis=1))

    def penalties(self, select: bool) -> Sequence[Array]:
        """For each penalty of its own on its columns, the weight on each squared coefficient."""
        return ()
