"""Responses, weights, offsets and matrices as the caller gives them, for fitting and for new rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from penreg.arrays import Array
from penreg.design.sparse_tables import as_sparse_matrix, is_sparse, refuse_hidden_gaps
from penreg.design.tables import as_table, is_table, per_row
from penreg.design.values import (
    Columns,
    Factor,
    Logical,
    Value,
    as_factor,
    check_not_numbers,
    from_column,
    from_python,
    numeric,
)
from penreg.errors import PenregError
from penreg.losses.base import Loss, Response
from penreg.losses.classes import Binary, Classifier


def row_numbers(argument: str, given: Any, table: Any, index: pd.Index | None, n: int) -> Array:
    value = from_python(per_row(argument, given, table, index, n), argument)
    if argument == "offset" and isinstance(value, Columns) and len(value.names) > 1:
        return np.array(value.values)  # a row for each response
    if isinstance(value, Factor) or numeric(value).ndim > 1:
        raise PenregError(f"{argument} must hold one number for each row.")
    values = np.array(numeric(value))
    if argument == "weights" and (values < 0).any():
        raise PenregError(f"weights must not be negative, but one is {np.nanmin(values):g}.")
    return values


def row_response(given: Any, loss: Loss, table: Any, index: pd.Index | None, n: int) -> Value:
    """A response given apart from a formula."""
    found = per_row("y", given, table, index, n)
    if np.ndim(found) == 2 and found.shape[1] == 1:
        found = found.iloc[:, 0] if isinstance(found, pd.DataFrame) else found[:, 0]
    if isinstance(found, np.ndarray) and found.ndim == 1 and found.dtype.kind in "iuf":
        return found.astype(float)
    if np.ndim(found) == 2 and isinstance(loss, Binary):
        raise PenregError(
            "A two-column binomial y is ambiguous, since glm and glmnet read it in opposite orders. "
            "Give the proportion of successes as y, and the number of trials as weights."
        )
    try:
        value = from_python(found, "y")
    except (TypeError, ValueError):
        raise PenregError("y must be one column, or several columns of numbers.") from None
    if isinstance(value, Columns) and not isinstance(found, pd.DataFrame):
        return Columns(value.values, tuple(f"y{name}" for name in value.names))
    return value


def as_response(
    value: Value, name: str, loss: Loss, strata: Factor | None = None, row_label: Callable[[Any], Any] = int
) -> Response:
    codes = None if strata is None else strata.codes
    if isinstance(value, Factor | Logical):
        factor = as_factor(value)
        if not isinstance(loss, Classifier):
            check_not_numbers(factor)
        return Response(name, factor.codes[None], factor.levels, strata=codes, ordered=factor.ordered)
    if isinstance(value, Columns):
        response = Response(name, np.array(value.values, order="C"), None, value.names, value.survival, codes)
        if value.status is not None:
            response = replace(response, states=value.status.levels, ordered=not value.status.is_text)
        return replace(response, row_label=row_label)
    return Response(name, np.array(value[None]), strata=codes)


def as_matrix(x: Any, argument: str) -> tuple[Any, pd.DataFrame | None]:
    """A sparse matrix, a two-dimensional array, or else a table."""
    if sp.issparse(x):
        return x, None
    if is_table(x):
        return None, as_table(x, argument)
    if isinstance(x, pd.Series):
        return None, as_table(x.to_frame(x.name or "V1"))
    try:
        array = np.ma.filled(x.astype(float), np.nan) if np.ma.isMaskedArray(x) else np.asarray(x)
        array = array if array.dtype.kind in "iufbc" else array.astype(float)
    except (TypeError, ValueError):
        array = np.empty(())
    if array.ndim not in (1, 2) or array.dtype.kind == "c":
        raise PenregError(f"{argument} must be a matrix of numbers, a table or a sparse matrix. For text, use penlm.")
    return (array if array.ndim == 2 else array[:, None]), None


def table_numbers(table: pd.DataFrame) -> Any:
    """A table of numbers and logicals as a matrix, which is sparse if most of its columns are."""
    refuse_hidden_gaps(table)
    return as_sparse_matrix(table, _dense_numbers) if is_sparse(table) else _dense_numbers(table)


def _dense_numbers(table: pd.DataFrame) -> Array:
    """Without a copy, if the table is one array already."""
    if all(isinstance(dtype, np.dtype) and dtype.kind in "iufb" for dtype in set(table.dtypes)):
        return table.to_numpy(float)
    columns = [from_column(column, str(name)) for name, column in table.items()]
    for name, column in zip(table.columns, columns):
        if isinstance(column, Factor):
            check_not_numbers(column)
            raise PenregError(f"The column {name!r} holds categories. Use a formula, with penlm or penglm.")
    return np.array([numeric(column) for column in columns]).T


def gaps_in(matrix: Any, names: Callable[[], list[str]]) -> tuple[Array, Array]:
    """The row and column of each missing value. Infinity is an error."""
    if sp.issparse(matrix):
        entries = sp.coo_array(matrix)
        odd = ~np.isfinite(entries.data)
        rows, columns, values = entries.row[odd], entries.col[odd], entries.data[odd]
    else:
        rows, columns = np.nonzero(~np.isfinite(matrix))
        values = matrix[rows, columns]
    if np.isinf(values).any():
        raise PenregError(f"The column {names()[columns[np.isinf(values)][0]]} holds infinite values. Drop those rows.")
    return rows, columns


def incomplete(matrix: Any, names: Callable[[], list[str]]) -> tuple[Array, dict[str, int]]:
    """A mask of the rows with a missing value, and each column's count of them."""
    rows, columns = gaps_in(matrix, names)
    mask = np.zeros(matrix.shape[0], bool)
    mask[rows] = True
    return mask, {names()[j]: int(count) for j, count in zip(*np.unique(columns, return_counts=True))}


def matrix_rows(matrix: Any, rows: Array) -> Any:
    return matrix if len(rows) == matrix.shape[0] else (matrix.tocsr() if sp.issparse(matrix) else matrix)[rows]
