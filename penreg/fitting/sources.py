"""The rows of a table or a matrix, as a problem."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from penreg.arrays import Array
from penreg.design.evaluate import Context, Evaluator
from penreg.design.frame import Frame, Specification, check_rows, complete_rows
from penreg.design.matrix import design_matrix
from penreg.design.recipe import MatrixLayout, Recipe
from penreg.design.tables import as_table
from penreg.design.values import Factor, Value, numeric, take
from penreg.errors import PenregError, flag, listing, one_of
from penreg.losses.base import Loss
from penreg.results import inputs
from penreg.results.model import Call, Rows
from penreg.solvers.problem import Data, Problem
from penreg.solvers.storage import Storage, store


@dataclass(frozen=True)
class Source:
    layout: Recipe | MatrixLayout
    data: Data
    rows: Rows
    call: Call  # holding its own copy of what the caller gave
    response: str
    gaps: dict[str, int]
    weightless: int


def row_arguments(
    arguments: Mapping[str, Any], table: Any, index: pd.Index | None, n: int
) -> tuple[dict[str, Value], Array | None]:
    """Weights and offset at full length, and the rows whose weight is not zero (None for all)."""
    names = (name for name in ("weights", "offset") if arguments[name] is not None)
    given: dict[str, Value] = {name: inputs.row_numbers(name, arguments[name], table, index, n) for name in names}
    weights = given.get("weights")
    return given, None if weights is None or numeric(weights).all() else np.flatnonzero(numeric(weights))


def _check_weights(positive: Array | None) -> None:
    if positive is not None and not len(positive):
        raise PenregError("Every one of the weights is zero. At least some must be positive.")


def bound_loss(
    loss: Loss, response: Value, name: str, given: Mapping[str, Value], rows: Array, strata: Factor | None = None
) -> Loss:
    weights = numeric(given["weights"])[rows] if "weights" in given else np.ones(len(rows))
    return loss.read(inputs.as_response(response, name, loss, strata), weights)


def frame_problem(recipe: Recipe, frame: Frame, loss: Loss) -> Problem:
    storage = store(design_matrix(recipe, frame), loss.share, own=True)
    offset = None if frame.offset is None else frame.offset[None]
    return Problem(storage, loss, offset, recipe.intercept and loss.has_intercept)


def specify(call: Call, columns: Any, loss: Loss) -> Specification:
    assert call.formula is not None
    contrasts = one_of("contrasts", call.arguments["contrasts"], ("treatment", "sum", "onehot"))
    specification = Specification(call.formula, list(columns), contrasts)
    if specification.response is None:
        raise PenregError(f'The formula {call.formula!r} has no response. Write it as "y ~ x".')
    if specification.strata and loss.separable:
        raise PenregError('strata() is for family="cox". Elsewhere, add the variable as a factor.')
    if not loss.has_intercept:  # factors keep their contrasts, since the model absorbs any constant
        specification.terms = replace(specification.terms, intercept=True)
    return specification


def from_table(call: Call, loss: Loss) -> Source:
    table = as_table(call.data)
    specification, context = specify(call, table.columns, loss), Context(functions=dict(call.functions))
    given, positive = row_arguments(call.arguments, table, table.index, len(table))
    _check_weights(positive)
    while True:
        evaluator = Evaluator(table, context, "learn", call.scope, positive)
        frame = specification.frame(evaluator, {name: take(value, positive) for name, value in given.items()})
        check_rows(len(frame.rows), frame.gaps, call.arguments["na_action"])
        assert frame.response is not None
        bound = bound_loss(loss, frame.response, specification.response_label, given, frame.rows, frame.strata)
        if bound.weights.all():
            break
        # Rows without a trial have no weight either.
        positive = np.setdiff1d(np.arange(len(table)) if positive is None else positive, frame.rows[bound.weights == 0])
        _check_weights(positive)
    recipe = specification.recipe(frame, context)
    kept = replace(call, data=table, scope=context.constants | frame.vectors, functions=context.functions)
    rows = Rows(len(table), frame.rows, table.index, table)
    return Source(
        recipe,
        frame_problem(recipe, frame, bound),
        rows,
        kept,
        specification.response_label,
        frame.gaps,
        len(table) - evaluator.n,
    )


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


def _matrix_layout(call: Call, matrix: Any, names: list[str] | None) -> MatrixLayout:
    terms, p = call.arguments["terms"], matrix.shape[1]
    if terms is not None and (np.ndim(terms) != 1 or len(terms) != p):
        raise PenregError(f"terms must have a label for each of the {p:,} columns.")
    if names is not None and len(set(names)) < p:
        raise PenregError(
            f"x has several columns named {listing({n for n in names if names.count(n) > 1})}. Rename them."
        )
    if call.arguments["contrasts"] != "treatment":
        raise PenregError("contrasts applies to the factors of a formula, and fit_matrix has none.")
    return MatrixLayout(
        p, names, None if terms is None else list(map(str, terms)), flag("intercept", call.arguments["intercept"])
    )


def from_matrix(call: Call, loss: Loss) -> Source:
    arguments, names, index, beside = call.arguments, None, None, None
    matrix, table = inputs.as_matrix(call.data, "x")
    if table is not None:
        named = [
            each for each in map(arguments.get, ("y", "weights", "offset")) if isinstance(each, str) and each in table
        ]
        predictors, index, beside = table.drop(columns=named), table.index, table[named]
        matrix, names = inputs.table_numbers(predictors), list(predictors.columns)
    n, layout, y = matrix.shape[0], _matrix_layout(call, matrix, names), arguments["y"]
    if index is None and isinstance(y, pd.Series | pd.DataFrame) and len(y) == n:
        index = y.index
    given, positive = row_arguments(arguments, table, index, n)
    _check_weights(positive)
    given["y"], name = inputs.row_response(y, loss, table, index, n), y if isinstance(y, str) else "y"
    used = np.arange(n) if positive is None else positive
    kept, gaps = complete_rows([(label, take(value, positive)) for label, value in given.items()], len(used))
    weightless, used = n - len(used), used if kept is None else used[kept]

    def stored(rows: Array) -> tuple[Loss, Storage] | None:
        check_rows(len(rows), gaps, arguments["na_action"])
        bound = bound_loss(loss, take(given["y"], None if len(rows) == n else rows), name, given, rows)
        chosen = inputs.matrix_rows(matrix, rows)
        storage = store(chosen.T, bound.share, own=chosen is not matrix)
        return (bound, storage) if np.isfinite(storage.variance).all() else None

    # Looking for missing values costs a pass, so do it only once the moments show some.
    if (found := stored(used)) is None:
        absent, more = inputs.incomplete(inputs.matrix_rows(matrix, used), lambda: layout.names)
        used, gaps = used[~absent], gaps | more
        if (found := stored(used)) is None:
            raise PenregError("x holds values so large that their squares overflow. Rescale its columns.")
    bound, storage = found
    offset = numeric(given["offset"])[None, used] if "offset" in given else None
    others = None if len(used) == n else inputs.matrix_rows(matrix, np.delete(np.arange(n), used))
    call = replace(call, data=_Original(storage, used, others, layout, index, beside))
    problem = Problem(storage, bound, offset, layout.intercept and loss.has_intercept)
    return Source(layout, problem, Rows(n, used, index, table), call, name, gaps, weightless)
