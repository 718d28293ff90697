"""The caller's tables, matrices and per-row arguments, in one form."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from penreg.design.arrow import to_pandas
from penreg.errors import PenregError, suggest

COPIES_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3


def is_dask(data: Any) -> bool:
    return type(data).__module__.startswith("dask") and hasattr(data, "npartitions")


def is_table(data: Any) -> bool:
    return isinstance(data, pd.DataFrame | Mapping) or (hasattr(data, "to_pandas") and hasattr(data, "schema"))


def as_table(data: Any, argument: str = "data") -> pd.DataFrame:
    """A data frame with text names, which later edits to `data` cannot reach."""
    if isinstance(data, pd.DataFrame):
        table = data.copy(deep=not COPIES_ON_WRITE)
    elif isinstance(data, Mapping):
        try:
            columns = {name: _by_position(column) for name, column in data.items()}
            table = pd.DataFrame(columns if any(map(np.ndim, columns.values())) else [columns])
        except ValueError as error:
            raise PenregError(f"The columns of {argument} do not make a table: {error}.") from None
    elif is_table(data):
        table = to_pandas(data)
    else:
        remedy = "Open a file with penreg.read_data, or use fit_matrix for an array."
        if is_dask(data):
            remedy = "A Dask table works with penlm, penglm and predict. Here, call .compute() on it first."
        elif hasattr(data, "collect"):
            remedy = "Call .collect() on it first."
        elif isinstance(data, pd.Series):
            remedy = "Pick one row as a table, as in data.iloc[[0]]."
        raise PenregError(
            f"{argument} must be a pandas, Polars or Arrow table or a dict of columns, "
            f"not a {type(data).__name__}. {remedy}"
        )
    if table.columns.inferred_type != "string":
        table.columns = [str(name) for name in table.columns]
    return table


def _by_position(column: Any) -> Any:
    """A Polars or Arrow column has no index to align on."""
    return to_pandas(column).array if hasattr(column, "to_pandas") else column


def per_row(argument: str, given: Any, table: pd.DataFrame | None, index: pd.Index | None, n: int) -> Any:
    """One value for each row: a column's name, an array by position, or a Series with the data's index."""
    if isinstance(given, str):
        if table is None:
            raise PenregError(f"{argument}={given!r} names a column, but the data has no names. Give an array.")
        if given not in table.columns:
            raise PenregError(f"{argument}={given!r} is not a column of the data. {suggest(given, table.columns)}")
        return table[given]
    if isinstance(given, pd.Series | pd.DataFrame):
        if index is not None and len(given) == n and not given.index.equals(index):
            raise PenregError(
                f"The index of {argument} differs from the data's, so rows could be mismatched. "
                f"Use {argument}.loc[data.index], or {argument}.to_numpy() to go by position."
            )
    elif hasattr(given, "to_pandas"):
        given = to_pandas(given)
    elif not isinstance(given, np.ndarray | pd.Categorical):
        given = np.asarray(given) if np.ndim(given) != 1 else pd.Series(given)
    if np.ndim(given) not in (1, 2) or len(given) != n:
        found = f"{len(given):,}" if np.ndim(given) else "a single value"
        raise PenregError(f"{argument} must have one value for each of the {n:,} rows, but has {found}.")
    return given
