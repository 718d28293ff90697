"""The rows of a matrix, as a problem."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from penreg.arrays import Array
from penreg.design import inputs
from penreg.design.frame import check_rows, complete_rows
from penreg.design.recipe import MatrixLayout
from penreg.design.rows_used import RowsUsed
from penreg.design.values import numeric, take
from penreg.errors import PenregError, flag, listing
from penreg.fitting.sources import Source, bound_loss, check_weights, row_arguments
from penreg.losses.base import Loss
from penreg.matrix import store
from penreg.matrix.storage import Storage
from penreg.model.spec import Spec
from penreg.problem.rows import Problem


@dataclass(frozen=True)
class _Original:
    """Gives a matrix back from the fit's one copy of it, for update()."""

    storage: Storage
    used: Array
    others: Any  # the rows that were not used
    layout: MatrixLayout
    index: pd.Index | None
    beside: pd.DataFrame | None  # columns that were not predictors

    def __call__(self) -> Any:
        matrix = self.storage.original()
        if self.others is not None:
            everything = np.arange(len(self.used) + self.others.shape[0])
            order = np.argsort(np.concatenate([self.used, np.delete(everything, self.used)]))
            matrix = (
                sp.vstack([matrix, self.others], "csr") if sp.issparse(matrix) else np.vstack([matrix, self.others])
            )[order]
        if self.beside is None:
            return matrix
        return pd.DataFrame(matrix, self.index, self.layout.names).assign(**self.beside)


def _given_names(given: Any, matrix: Any) -> list[str] | None:
    if given is None:
        return None
    if matrix is None:
        raise PenregError("x is a table, whose columns have names already. Leave names out, or rename them.")
    if not pd.api.types.is_list_like(given, allow_sets=False) or np.shape(listed := list(given)) != matrix.shape[1:]:
        raise PenregError(f"names must be a list with a name for each of the {matrix.shape[1]:,} columns of x.")
    return list(map(str, listed))


def _matrix_layout(spec: Spec, matrix: Any, names: list[str] | None) -> MatrixLayout:
    terms, p = spec.arguments.terms, matrix.shape[1]
    if terms is not None and (np.ndim(terms) != 1 or len(terms) != p):
        raise PenregError(f"terms must have a label for each of the {p:,} columns.")
    if names is not None and len(set(names)) < p:
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise PenregError(f"x has several columns named {listing(repeated)}. Rename them.")
    if spec.arguments.contrasts != "treatment":
        raise PenregError("contrasts applies to the factors of a formula, and fit_matrix has none.")
    return MatrixLayout(
        p, names, None if terms is None else list(map(str, terms)), flag("intercept", spec.arguments.intercept)
    )


def _with_fills(layout: MatrixLayout, matrix: Any) -> tuple[MatrixLayout, dict[str, int]]:
    """The layout with medians and indicators, and each column's count of gaps."""
    if sp.issparse(matrix):
        raise PenregError('na_action="impute" needs a dense matrix or a table. Fill in the sparse matrix first.')
    gaps = np.isnan(matrix)
    counts, names = gaps.sum(axis=0), layout.given_labels
    if (counts == len(matrix)).any():
        raise PenregError(f"{names[counts.argmax()]!r} has no values at all, so it cannot be filled in. Leave it out.")
    patterns = {np.packbits(gaps[:, j]).tobytes(): int(j) for j in np.flatnonzero(counts)[::-1]}
    medians = np.array([np.median(column[~absent]) for column, absent in zip(matrix.T, gaps.T)], float)
    filled = {names[j]: int(counts[j]) for j in np.flatnonzero(counts)}
    return replace(layout, medians=medians, marked=sorted(patterns.values())), filled


def from_matrix(spec: Spec, loss: Loss) -> Source:
    arguments, index, beside = spec.arguments, None, None
    matrix, table = inputs.as_matrix(spec.data, "x")
    names = _given_names(arguments.names, matrix)
    if table is not None:
        named = [
            each
            for each in (arguments.y, arguments.weights, arguments.offset)
            if isinstance(each, str) and each in table
        ]
        predictors, index, beside = table.drop(columns=named), table.index, table[named]
        matrix, names = inputs.table_numbers(predictors), list(predictors.columns)
        if sp.issparse(matrix) and arguments.na_action == "impute":  # medians and indicators are dense
            matrix = matrix.toarray()
    n, layout, y = matrix.shape[0], _matrix_layout(spec, matrix, names), arguments.y
    if index is None and isinstance(y, pd.Series | pd.DataFrame) and len(y) == n:
        index = y.index
    given, positive = row_arguments(arguments, table, index, n)
    check_weights(positive)
    given["y"], name = inputs.row_response(y, loss, table, index, n), y if isinstance(y, str) else "y"
    used = np.arange(n) if positive is None else positive
    kept, gaps = complete_rows([(label, take(value, positive)) for label, value in given.items()], len(used))
    weightless, used = n - len(used), used if kept is None else used[kept]

    original, filled = table if sp.issparse(matrix) else None, dict[str, int]()
    if arguments.na_action == "impute":
        check_rows(len(used), gaps, "impute")
        layout, filled = _with_fills(layout, inputs.matrix_rows(matrix, used))
        original, matrix = matrix.copy() if table is None else table, layout.filled(matrix)

    def stored(rows: Array) -> tuple[Loss, Storage] | None:
        check_rows(len(rows), gaps, arguments.na_action)
        bound = bound_loss(loss, take(given["y"], None if len(rows) == n else rows), name, given, rows, index=index)
        chosen = inputs.matrix_rows(matrix, rows)
        storage = store(chosen.T, bound.normalised_weights, own=chosen is not matrix)
        return (bound, storage) if np.isfinite(storage.variance).all() else None

    # Looking for missing values costs a pass, so do it only once the moments show some.
    if (found := stored(used)) is None:
        absent, more = inputs.incomplete(inputs.matrix_rows(matrix, used), lambda: layout.names)
        used, gaps = used[~absent], gaps | more
        if (found := stored(used)) is None:
            raise PenregError("x holds values so large that their squares overflow. Rescale its columns.")
    bound, storage = found
    offset = np.atleast_2d(numeric(given["offset"])[..., used]) if "offset" in given else None
    others = None if len(used) == n else inputs.matrix_rows(matrix, np.delete(np.arange(n), used))
    spec = replace(spec, data=_Original(storage, used, others, layout, index, beside) if original is None else original)
    problem = Problem(storage, bound, offset, layout.intercept)
    return Source(layout, problem, RowsUsed(n, used, index, table), spec, name, gaps, weightless, filled=filled)
