"""pandas tables of sparse columns, which are never made dense."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from penreg.arrays import Array
from penreg.errors import PenregError

MOSTLY = 0.5


def _leaves_out_zeros(dtype: Any) -> bool:
    if not isinstance(dtype, pd.SparseDtype) or dtype.kind not in "iufb":
        return False
    return not pd.isna(dtype.fill_value) and dtype.fill_value == 0


def is_sparse(table: pd.DataFrame) -> bool:
    """Whether most columns are sparse. A few dense ones, such as controls, may stand beside them."""
    return sum(map(_leaves_out_zeros, table.dtypes)) > MOSTLY * table.shape[1]


def refuse_hidden_gaps(table: pd.DataFrame) -> None:
    """pandas makes NaN the fill value of sparse floats by default, where the caller nearly always means 0."""
    places = [
        at for at, each in enumerate(table.dtypes) if isinstance(each, pd.SparseDtype) and pd.isna(each.fill_value)
    ]
    if len(places) > MOSTLY * table.shape[1] and np.mean([table.iloc[:, at].array.density for at in places]) < MOSTLY:
        raise PenregError(
            "The table's sparse columns have the fill value NaN, so most of their entries count as missing. If those "
            "are zeros, call .fillna(0) on it. If they are missing, make the columns dense."
        )


def as_sparse_matrix(table: pd.DataFrame, dense_numbers: Callable[[pd.DataFrame], Array]) -> Any:
    """`dense_numbers` reads the columns that are not sparse."""
    rows, values = [], []
    for _, column in table.items():
        if _leaves_out_zeros(column.dtype):
            rows.append(column.array.sp_index.to_int_index().indices)
            values.append(column.array.sp_values)
        else:
            numbers = dense_numbers(column.to_frame())[:, 0]
            rows.append(np.flatnonzero(numbers).astype(np.int32))
            values.append(numbers[rows[-1]])
    starts = np.cumsum([0, *map(len, rows)])
    starts = starts.astype(np.int32) if starts[-1] <= np.iinfo(np.int32).max else starts
    return sp.csc_array((np.concatenate(values, dtype=float), np.concatenate(rows), starts), table.shape)
