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
from penreg.design.identifiable import check_terms
from penreg.design.matrix import design_matrix, group_design
from penreg.design.recipe import MatrixLayout, Recipe
from penreg.design.rows_used import RowsUsed
from penreg.design.syntax import parse
from penreg.design.tables import as_table, per_row
from penreg.design.values import Factor, Logical, Value, from_python, numeric, take
from penreg.errors import PenregError, one_of
from penreg.losses.base import Loss
from penreg.losses.cox import Cox
from penreg.losses.protocols import Glm, WorkingWeights
from penreg.matrix import store
from penreg.model import perfect_levels
from penreg.model.arguments import Arguments
from penreg.model.spec import Spec
from penreg.problem.data import Data
from penreg.problem.grouped import GroupedProblem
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
    perfect_rows: perfect_levels.PerfectRows | None = None  # dropped since an absorbed effect fits them perfectly
    perfect_levels: tuple[dict[str, float], ...] = ()
    outside_subset: int = 0

    @property
    def perfect(self) -> int:
        return 0 if self.perfect_rows is None else len(self.perfect_rows.rows)

    @property
    def dropped(self) -> int:
        """Rows with missing values."""
        return self.rows.given - self.data.n - self.weightless - self.perfect - self.outside_subset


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
    clusters = [] if frame.clusters is None else [dense_codes(way.astype(int)) for way in frame.clusters]
    problem = Problem(storage, loss, offset, recipe.intercept, *clusters)
    if not recipe.groupings:
        return problem
    return GroupedProblem(problem, group_design(recipe, [each.codes for each in frame.groups], frame.variables))


def _need(loss: Loss, protocol: Any, terms: str, remedy: str) -> None:
    if not isinstance(loss, protocol):
        raise PenregError(f"{terms} are offered for {protocol.offered_for}, not {loss.title}. {remedy}")


def expand_formula(spec: Spec, table: Any, loss: Loss) -> ExpandedFormula:
    assert spec.formula is not None
    contrasts = one_of("contrasts", spec.arguments.contrasts, ("treatment", "sum", "onehot"))
    formula = ExpandedFormula(spec.formula, table, contrasts, spec.has_own_function)
    if formula.response is None:
        raise PenregError(f'The formula {spec.formula!r} has no response. Write it as "y ~ x".')
    if formula.strata and not isinstance(loss, Cox):
        raise PenregError('strata() is for family="cox". Elsewhere, add the variable as a factor.')
    if formula.terms.smooths or formula.terms.random:
        loss.check_likelihood("A smooth or a random effect", "Use ns(x, 4) or cluster(g).")
        _need(
            loss, WorkingWeights, "Smooths and random effects", "Write a curve as ns(x, 4), and a grouping as a factor."
        )
    if formula.terms.absorbed:
        _need(
            loss,
            Glm,
            "Absorbed effects",
            "Add the factor as a term with a penalty_factor of 0, or for Cox use strata().",
        )
    if not loss.has_intercept:  # factors keep their contrasts, since the model absorbs any constant
        formula.terms = replace(formula.terms, intercept=True)
    return formula


def from_table(spec: Spec, loss: Loss) -> Source:
    table = as_table(spec.data)
    context, filled = Context(functions=dict(spec.functions)), {}
    given, positive = row_arguments(spec.arguments, table, table.index, len(table))
    check_weights(positive)
    inside, perfect, perfect_rows = _subset(spec, table, context), 0, None
    dropped_levels: tuple[dict[str, float], ...] = ()
    if inside is not None:
        positive = inside if positive is None else np.intersect1d(positive, inside)
        check_weights(positive)
    while True:
        formula, evaluator = (
            expand_formula(spec, table, loss),
            Evaluator(table, context, "learn", spec.variables, positive),
        )
        on_positive = {name: take(value, positive) for name, value in given.items()}
        if spec.arguments.na_action == "impute":
            filled = formula.learn_fills(evaluator, on_positive)
        frame = formula.frame(evaluator, on_positive)
        check_rows(len(frame.rows), frame.gaps, spec.arguments.na_action)
        assert frame.response is not None
        bound = bound_loss(loss, frame.response, formula.response_label, given, frame.rows, frame.strata, table.index)
        useless = np.flatnonzero(bound.weights == 0)  # rows without a trial have no weight either
        if formula.terms.absorbed and not len(useless):
            useless, emptied = _fitted_perfectly(frame, bound)
            if len(useless):
                perfect, dropped_levels = perfect + len(useless), emptied
                found = frame.rows[useless], bound.weights[useless], bound.y[0, useless]
                perfect_rows = perfect_levels.PerfectRows(
                    *(found if perfect_rows is None else map(np.append, perfect_rows, found))
                )
        if not len(useless):
            break
        positive = np.setdiff1d(np.arange(len(table)) if positive is None else positive, frame.rows[useless])
        check_weights(positive)
    recipe = formula.recipe(frame, evaluator, allow_one_level=spec.source_rows is not None)
    if spec.source_rows is None:  # a fold may lack the rows that tell two terms apart
        check_terms(recipe, frame)
    kept = replace(
        spec, data=table, scope=dict(context.constants), vectors=evaluator.vectors, functions=context.functions
    )
    rows, outside = (
        RowsUsed(len(table), frame.rows, table.index, table),
        0 if inside is None else len(table) - len(inside),
    )
    weightless = len(table) - evaluator.n - perfect - outside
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
        perfect_rows,
        dropped_levels,
        outside,
    )


def _subset(spec: Spec, table: pd.DataFrame, context: Context) -> Array | None:
    """The positions of the rows that `subset` keeps, or None for all."""
    given = spec.arguments.subset
    if given is None or spec.source_rows is not None:  # a refit's rows are all within it
        return None
    if isinstance(given, str):
        chosen = Evaluator(table, Context(functions=dict(context.functions)), "learn", spec.variables).variable(
            parse(given, "subset")
        )
    else:
        chosen = from_python(per_row("subset", given, table, table.index, len(table)), "subset")
    if not isinstance(chosen, Logical):
        raise PenregError('subset must be true or false for each row, as in subset="year > 1990".')
    if not len(inside := np.flatnonzero(chosen.values == 1)):
        raise PenregError("subset keeps no rows. Check its condition.")
    return inside


def _fitted_perfectly(frame: Frame, loss: Loss) -> tuple[Array, tuple[dict[str, float], ...]]:
    """The rows that absorbed effects fit perfectly, and the levels that they make up."""
    kept, emptied = perfect_levels.find(frame.groups, loss)
    if not len(kept):
        raise PenregError(
            "The absorbed effects fit every row perfectly, since the response never varies within a group. Absorb "
            "fewer."
        )
    return np.delete(np.arange(len(frame.rows)), kept), emptied
