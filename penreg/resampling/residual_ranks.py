"""Held-out residuals in order, from which a prediction interval takes its ends."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Annotated, NamedTuple

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError

KEPT_RANKS = 1000  # a saved model keeps so many from each end, and those of every level in steps of 1 / this


def rank_for(count: int, level: Fraction) -> int:
    return math.floor((count + 1) * (1 - level) / 2)


class ResidualRanks(NamedTuple):
    total: int
    ranks: Annotated[Array, "int: ranks"]  # from 1, rising
    lower: Annotated[Array, "ranks"]  # the residual at each rank from the bottom
    upper: Annotated[Array, "ranks"]  # and from the top

    @classmethod
    def of(cls, residuals: Array) -> ResidualRanks:
        ordered, half = np.sort(residuals), (len(residuals) + 1) // 2
        return cls(len(ordered), np.arange(1, half + 1), ordered[:half], ordered[::-1][:half])

    def thinned(self) -> ResidualRanks:
        at_levels = [rank_for(self.total, Fraction(step, KEPT_RANKS)) for step in range(1, KEPT_RANKS)]
        kept = (self.ranks <= KEPT_RANKS) | np.isin(self.ranks, at_levels)
        return ResidualRanks(self.total, self.ranks[kept], self.lower[kept], self.upper[kept])

    def ends(self, level: float) -> tuple[float, float]:
        """A rank that was not kept gives way to the next wider one."""
        exact = Fraction(level).limit_denominator(10**9)  # as a float, 1 - 0.9 falls short of a tenth
        rank = rank_for(self.total, exact)
        if rank == 0:
            raise PenregError(
                f"level={level:g} needs at least {math.ceil(2 / (1 - exact)) - 1:,} held-out rows, and there are "
                f"{self.total:,}. Lower the level."
            )
        at = np.searchsorted(self.ranks, rank, side="right") - 1
        return float(self.lower[at]), float(self.upper[at])
