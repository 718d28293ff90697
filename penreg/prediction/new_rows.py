"""New rows, as the model's design."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design import inputs
from penreg.design.frame import complete_rows, replay
from penreg.design.matrix import design_matrix
from penreg.design.recipe import MatrixLayout, Recipe
from penreg.design.tables import as_table
from penreg.design.values import Factor, Value, numeric, take
from penreg.errors import PenregError, listing
from penreg.model.model import Model
from penreg.path.models import Path


@dataclass(frozen=True)
class NewRows:
    transposed: Any  # the design of the complete rows
    offset: Array | None
    used: Array
    index: pd.Index
    response: Value | None
    strata: Factor | None
    weights: Array | None

    def linear_predictors(self, path: Path) -> Array:
        models, responses, _ = path.slopes.shape
        block = self.transposed if len(path.support) == self.transposed.shape[0] else self.transposed[path.support]
        eta = path.slopes.reshape(models * responses, len(path.support)) @ block + path.intercepts.reshape(-1, 1)
        return (eta if self.offset is None else eta + self.offset).reshape(models, responses, len(self.used))


def _new_matrix(layout: MatrixLayout, newdata: Any) -> tuple[Any, pd.DataFrame | None]:
    matrix, table = inputs.as_matrix(newdata, "newdata")
    if table is not None:
        if absent := [name for name in layout.given_names or () if name not in table.columns]:
            raise PenregError(f"newdata has no column {listing(absent)}, which the model needs. Add it.")
        matrix = inputs.table_numbers(table if layout.given_names is None else table[list(layout.given_names)])
    elif np.ndim(newdata) == 1 and layout.width > 1:
        matrix = matrix.T
    if matrix.shape[1] != layout.width:
        raise PenregError(f"newdata has {matrix.shape[1]:,} columns, but the model was fitted on {layout.width:,}.")
    return (matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()), table


def new_rows(
    model: Model, newdata: Any, offset: Any, y: Any = None, weights: Any = None, parts: tuple[str, ...] = ()
) -> NewRows:
    layout, facts = model.layout, model.facts
    matrix, table = (None, as_table(newdata, "newdata")) if isinstance(layout, Recipe) else _new_matrix(layout, newdata)
    n, index = (matrix.shape[0], None) if table is None else (len(table), table.index)  # type: ignore[union-attr]
    if offset is not None and facts.offset is False:
        raise PenregError(
            "The model was not fitted with offset=, so it takes none. An offset() in the formula is read from newdata."
        )
    if offset is None and facts.offset is True:
        raise PenregError("The model was fitted with an offset, so it needs one for the new rows. Pass offset=.")
    numbers = {"offset": facts.offset or None if offset is None else offset, "weights": weights}
    given: dict[str, Value] = {
        name: inputs.row_numbers(name, each, table, index, n) for name, each in numbers.items() if each is not None
    }
    if "response" in parts and (y is not None or not isinstance(layout, Recipe)):
        if y is None and (table is None or facts.response not in table.columns):
            raise PenregError("Scoring new rows needs their response. Pass y=.")
        given["y"] = inputs.row_response(facts.response if y is None else y, model.loss, table, index, n)
        parts = tuple(part for part in parts if part != "response")
    if isinstance(layout, Recipe):
        frame = replay(layout, table, given, parts)
        used, shift, response, strata = frame.rows, frame.offset, frame.response, frame.strata
        transposed = design_matrix(layout, frame)
    else:
        kept, complete = (complete_rows(given.items(), n)[0], ~inputs.incomplete(matrix, lambda: layout.names)[0])
        used = np.flatnonzero(complete) if kept is None else kept[complete[kept]]
        transposed, response, strata = inputs.matrix_rows(matrix, used).T, None, None
        shift = numeric(given["offset"])[used] if "offset" in given else None
    response = take(given["y"], used) if "y" in given else response
    chosen = numeric(given["weights"])[used] if "weights" in given else None
    return NewRows(transposed, shift, used, pd.RangeIndex(n) if index is None else index, response, strata, chosen)
