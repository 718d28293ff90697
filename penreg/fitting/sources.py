"""The rows of a table, as a problem."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design import inputs
from penreg.design.evaluate import Context, Evaluator
from penreg.design.frame import ExpandedFormula, Frame, check_rows
from penreg.design.matrix import design_matrix
from penreg.design.recipe import MatrixLayout, Recipe
from penreg.design.rows_used import RowsUsed
from penreg.design.tables import as_table
from penreg.design.values import Factor, Value, numeric, take
from penreg.errors import PenregError, one_of
from penreg.losses.base import Loss
from penreg.losses.cox import Cox
from penreg.matrix import store
from penreg.model.arguments import Arguments
from penreg.model.spec import Spec
from penreg.problem.data import Data
from penreg.problem.rows import Problem
from penreg.resampling.splits import dense_codes


@dataclass(frozen=True)
class Source:
    layout: Recipe | MatrixLayout
    data: Data
    rows: RowsUsed
    spec: Spec  # holding its own copy of what the caller gave
    response: str
    gaps: dict[str, int]
    weightless: int
    factors: Mapping[str, Array] = field(default_factory=dict)
    filled: dict[str, int] = field(default_factory=dict)


def row_arguments(
    arguments: Arguments, table: Any, index: pd.Index | None, n: int
) -> tuple[dict[str, Value], Array | None]:
    """Weights and offset at full length, and the rows whose weight is not zero (None for all)."""
    names = (name for name in ("weights", "offset") if getattr(arguments, name) is not None)
    given: dict[str, Value] = {
        name: inputs.row_numbers(name, getattr(arguments, name), table, index, n) for name in names
    }
    weights = given.get("weights")
    return given, None if weights is None or numeric(weights).all() else np.flatnonzero(numeric(weights))


def check_weights(positive: Array | None) -> None:
    if positive is not None and not len(positive):
        raise PenregError("Every one of the weights is zero. At least some must be positive.")


def bound_loss(
    loss: Loss,
    response: Value,
    name: str,
    given: Mapping[str, Value],
    rows: Array,
    strata: Factor | None = None,
    index: pd.Index | None = None,
) -> Loss:
    weights = numeric(given["weights"])[rows] if "weights" in given else np.ones(len(rows))
    return loss.read(
        inputs.as_response(response, name, loss, strata, lambda at: rows[at] if index is None else index[rows[at]]),
        weights,
    )


def frame_problem(recipe: Recipe, frame: Frame, loss: Loss) -> Problem:
    storage = store(design_matrix(recipe, frame), loss.normalised_weights, own=True)
    offset = None if frame.offset is None else np.atleast_2d(frame.offset)
    clusters = None if frame.clusters is None else dense_codes(frame.clusters)
    return Problem(storage, loss, offset, recipe.intercept, clusters)


def expand_formula(spec: Spec, columns: Any, loss: Loss) -> ExpandedFormula:
    assert spec.formula is not None
    contrasts = one_of("contrasts", spec.arguments.contrasts, ("treatment", "sum", "onehot"))
    formula = ExpandedFormula(spec.formula, list(columns), contrasts, spec.has_own_function("cluster"))
    if formula.response is None:
        raise PenregError(f'The formula {spec.formula!r} has no response. Write it as "y ~ x".')
    if formula.strata and not isinstance(loss, Cox):
        raise PenregError('strata() is for family="cox". Elsewhere, add the variable as a factor.')
    if not loss.has_intercept:  # factors keep their contrasts, since the model absorbs any constant
        formula.terms = replace(formula.terms, intercept=True)
    return formula


def from_table(spec: Spec, loss: Loss) -> Source:
    table = as_table(spec.data)
    context, filled = Context(functions=dict(spec.functions)), {}
    given, positive = row_arguments(spec.arguments, table, table.index, len(table))
    check_weights(positive)
    while True:
        formula, evaluator = (
            expand_formula(spec, table.columns, loss),
            Evaluator(table, context, "learn", spec.variables, positive),
        )
        on_positive = {name: take(value, positive) for name, value in given.items()}
        if spec.arguments.na_action == "impute":
            filled = formula.learn_fills(evaluator, on_positive)
        frame = formula.frame(evaluator, on_positive)
        check_rows(len(frame.rows), frame.gaps, spec.arguments.na_action)
        assert frame.response is not None
        bound = bound_loss(loss, frame.response, formula.response_label, given, frame.rows, frame.strata, table.index)
        if bound.weights.all():
            break
        # Rows without a trial have no weight either.
        positive = np.setdiff1d(np.arange(len(table)) if positive is None else positive, frame.rows[bound.weights == 0])
        check_weights(positive)
    recipe = formula.recipe(frame, context, allow_one_level=spec.source_rows is not None)
    kept = replace(
        spec, data=table, scope=dict(context.constants), vectors=evaluator.vectors, functions=context.functions
    )
    rows, weightless = RowsUsed(len(table), frame.rows, table.index, table), len(table) - evaluator.n
    factors = {
        variable.label: value.codes
        for variable, value in zip(recipe.variables, frame.variables)
        if isinstance(value, Factor)
    }
    counts = {name: int(np.isin(gaps, frame.rows).sum()) for name, gaps in filled.items()}
    problem = frame_problem(recipe, frame, bound)
    return Source(
        recipe,
        problem,
        rows,
        kept,
        formula.response_label,
        frame.gaps,
        weightless,
        factors,
        {name: count for name, count in counts.items() if count},
    )
