"""Which of the caller's rows a fit used, and arguments that give a value for each."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design.tables import per_row
from penreg.errors import PenregError


@dataclass(frozen=True)
class RowsUsed:
    given: int
    used: Array
    index: pd.Index | None = None  # of all the given rows, if they had one
    table: Any = None  # where arguments that name a column look for it
    partitions: Any = None  # for a Dask table: its columns and row hashes, on the rows used

    @property
    def labels(self) -> pd.Index:
        everything = pd.RangeIndex(self.given) if self.index is None else self.index
        return everything if len(self.used) == self.given else everything[self.used]

    def values(self, argument: str, given: Any) -> Any:
        """A column's name, or a value for each row of the data, or for each row used."""
        if not isinstance(given, str) and np.ndim(given) and len(given) == len(self.used):
            return per_row(argument, given, None, None if self.index is None else self.labels, len(given))
        return per_row(argument, given, self.table, self.index, self.given).take(self.used, axis=0)

    def codes(self, argument: str, given: Any) -> tuple[Array, Array]:
        """Labels as codes, with a row for each column given, and the labels themselves."""
        values = np.asarray(self.values(argument, given))
        codes, labels = pd.factorize(values.T.ravel(), sort=True)
        if (codes < 0).any():
            raise PenregError(f"{argument} has missing values. Give every row one.")
        codes = codes.reshape(-1, len(values))
        if len(labels) < 2 or any(len(np.unique(each)) < len(labels) for each in codes):
            raise PenregError(f"{argument} must have at least two distinct values, and the same ones in each column.")
        return codes, labels

    def groups(self, argument: str, given: Any) -> Array:
        is_name = isinstance(given, str) and self.table is not None and given in self.table.columns
        is_formula = isinstance(given, str) and not is_name and bool(set(given) & set("~+:^*,"))
        if is_formula or (np.ndim(given) == 2 and np.shape(given)[1] > 1):
            two_way = ' For two-way clusters, pass cluster=["a", "b"].' if argument == "cluster" else ""
            raise PenregError(
                f"{argument} must be one column of labels, or its name.{two_way} For each combination of two columns, "
                f'pass {argument}=data.groupby(["a", "b"]).ngroup(), or write cluster(a:b) in the formula.'
            )
        return self.codes(argument, given)[0][0]

    def positions(self, given: Any, complaint: str) -> Array:
        """Positions in the data, or a mask of its rows, as positions among the rows used."""
        found = np.asarray(given)
        if found.dtype == bool and found.shape == (self.given,):
            found = np.flatnonzero(found)
        whole = found.ndim == 1 and (found.dtype.kind in "iu" or not found.size)
        if not whole or ((found < 0) | (found >= self.given)).any():
            raise PenregError(f"{complaint} by position, from 0 to {self.given - 1:,}.")
        return np.flatnonzero(np.isin(self.used, found))
