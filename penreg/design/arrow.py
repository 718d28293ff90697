"""Polars and Arrow data as pandas, with the order of levels that its own types mean."""

from __future__ import annotations

from typing import Any

import pandas as pd

from penreg.design.collation import english_order

TOO_WIDE_FOR_ARROW = ("Int128", "UInt128")


def _with_levels(column: pd.Series, kind: str) -> pd.Series:
    if kind == "Enum":  # it fixes the order of its levels, as a plain factor does
        return column.cat.as_unordered()
    if kind == "Categorical":  # its levels arrive in the order in which they were first seen
        present = column.cat.remove_unused_categories().cat.categories
        return column.cat.set_categories(sorted(present, key=english_order), ordered=False)
    return column


def _polars_kind(field: Any) -> str:
    """Polars notes its own type in the metadata of an Arrow field, which Parquet and Feather files keep."""
    for key in field.metadata or ():
        if key.startswith(b"_PL_ENUM"):
            return "Enum"
        if key.startswith(b"_PL_CATEGORICAL"):
            return "Categorical"
    return ""


def _is_polars(data: Any) -> bool:
    return type(data).__module__.startswith("polars")


def table_to_pandas(data: Any) -> pd.DataFrame:
    if _is_polars(data):
        kinds = {name: type(dtype).__name__ for name, dtype in data.schema.items()}
        data = data.cast({name: float for name, kind in kinds.items() if kind in TOO_WIDE_FOR_ARROW})
    else:
        kinds = {field.name: _polars_kind(field) for field in data.schema if hasattr(field, "metadata")}
    table = data.to_pandas()
    for name in table.select_dtypes("category"):
        table[name] = _with_levels(table[name], kinds.get(name, ""))
    return table


def to_pandas(thing: Any) -> Any:
    """A Polars or Arrow table or column. Anything else stays as it is."""
    if not hasattr(thing, "to_pandas"):
        return thing
    if hasattr(thing, "schema"):
        return table_to_pandas(thing)
    return table_to_pandas(thing.to_frame()).iloc[:, 0] if _is_polars(thing) else thing.to_pandas()
