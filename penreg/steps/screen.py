"""Leaving out the columns that the caller's function picks from the rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from penreg.errors import PenregError
from penreg.path.method import Method, TwoStage
from penreg.problem.data import Data
from penreg.problem.rows import Problem


@dataclass(frozen=True)
class Screened(TwoStage):
    exclude: Callable[[Any, Any, Any], Any] = field(kw_only=True)

    def settled(self, data: Data) -> Method:
        if not isinstance(data, Problem):
            raise PenregError("A function as exclude needs the rows in memory. With a Dask table, list the terms.")
        found = self.exclude(data.x.original(), data.loss.plain_response(), data.loss.weights.copy())
        positions = np.atleast_1d([] if found is None else found)
        if positions.dtype == bool and positions.shape == (data.p,):
            positions = np.flatnonzero(positions)
        whole = positions.ndim == 1 and (positions.dtype.kind in "iu" or not positions.size)
        if not whole or ((positions < 0) | (positions >= data.p)).any():
            raise PenregError(
                f"The function given as exclude must return positions of columns, from 0 to {data.p - 1:,}."
            )
        factors = np.ones(data.p) if self.penalty.factors is None else self.penalty.factors.copy()
        factors[positions.astype(int)] = np.inf
        return self.inner.with_penalty(factors=factors)

    def describe(self) -> list[str]:
        return ["Columns were screened by the function given as exclude, afresh in every fold."]
