"""The values that `na_values` declares missing, in every column or in some."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from penreg.errors import PenregError, suggest
from penreg.io.columns import as_number, is_number


@dataclass(frozen=True)
class NaValues:
    everywhere: Sequence[str] = ()
    by_column: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @classmethod
    def read(cls, given: Any) -> NaValues:
        def texts(values: Any) -> list[str]:
            return [str(each) for each in (values if pd.api.types.is_list_like(values) else [values])]

        if isinstance(given, Mapping):
            return cls(by_column={str(name): texts(values) for name, values in given.items()})
        return cls(texts(given))

    def texts(self, column: Any) -> list[str]:
        return [*self.everywhere, *self.by_column.get(str(column), ())]

    def values(self, column: Any) -> list[Any]:
        """The texts, and the numbers that they spell, so that -200 is also -200.0."""
        texts = self.texts(column)
        return [*texts, *(as_number(each) for each in texts if is_number(each))]

    def applied(self, table: pd.DataFrame) -> pd.DataFrame:
        names = list(map(str, table.columns))
        for name in self.by_column.keys() - set(names):
            raise PenregError(f"na_values names {name!r}, which is no column of the file. {suggest(name, names)}")
        for name in table.columns if self.everywhere or self.by_column else ():
            column, values = table[name], self.values(name)
            if isinstance(column.dtype, pd.CategoricalDtype):
                table[name] = column.cat.set_categories(
                    [level for level in column.cat.categories if level not in values]
                )
                continue
            if column.dtype.kind in "Mm":  # a date is missing if it is written as one of the values
                absent = column.astype(str).str.removesuffix(" 00:00:00").isin(values)
            else:
                is_numeric = column.dtype.kind in "iuf"
                absent = column.isin([each for each in values if isinstance(each, float) == is_numeric])
            if absent.any():
                table[name] = column.mask(absent)
        return table
