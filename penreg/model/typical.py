"""The training rows' typical values, worked out on first use."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Annotated

import numpy as np

from penreg.arrays import Array, pieces
from penreg.design import dates, imputation, profiles
from penreg.design.evaluate import Evaluator
from penreg.design.profiles import Profile
from penreg.design.recipe import MatrixLayout, Recipe
from penreg.design.smooths.term import Smooth
from penreg.design.syntax import parse
from penreg.design.values import Columns, Value, numeric
from penreg.model.model import Model
from penreg.model.stored import NeedsRows, stored

SORTED_AT_ONCE = 2**22  # values


def _check_rows(model: Model, purpose: str) -> None:
    if not model.in_memory:
        raise NeedsRows(
            f"{purpose} needs the data's typical values, which this model does not hold: it was saved by an earlier "
            "release, or fitted from a Dask table. Fit it again, on rows in memory."
        )


def _usage(recipe: Recipe) -> dict[str, set[str]]:
    nodes = [parse(source) for source in (*(each.label for each in recipe.variables), *recipe.offsets)]
    gap_names = {node.parts[0].value: {"expression"} for node in nodes if imputation.is_gap_indicator(node)}
    return gap_names | imputation.uses(nodes)


def used_as_factors(model: Model) -> set[str]:
    """The columns of the data that are inside factor() somewhere in the formula."""
    usage = _usage(model.layout) if isinstance(model.layout, Recipe) else {}
    return {name for name, how in usage.items() if "factor" in how}


def data_columns_of(model: Model, term: int) -> list[str]:
    """The columns of the data from which a term is made."""
    layout = model.layout
    if not isinstance(layout, Recipe):
        return [layout.names[j] for j in np.flatnonzero(layout.term_of == term)]
    return list(imputation.uses([parse(layout.variables[each].label) for each in sorted(layout.variables_of(term))]))


def _evaluator(model: Model, recipe: Recipe) -> Evaluator:
    training = model.trained()
    return Evaluator(training.rows.table, recipe.context, "learn", training.spec.variables, training.rows.used)


def _matrix_columns(model: Model, columns: Array) -> Array:
    problem = model.problem()
    return problem.x.scaled(np.zeros(problem.p), np.ones(problem.p)).block(columns) + problem.x.shift[columns, None]


def observed(model: Model, name: str) -> Value | None:
    """A column of the data on the rows used, if those are at hand."""
    if not model.in_memory:
        return None
    layout = model.layout
    if isinstance(layout, Recipe):
        return _evaluator(model, layout).column(name)
    return _matrix_columns(model, np.array([layout.names.index(name)]))[0]


def input_names(model: Model, smooth: Smooth) -> list[str]:
    """The variables of a smooth, as the formula writes them."""
    assert isinstance(model.layout, Recipe)
    return [model.layout.variables[at].label for at in smooth.inputs]


def observed_variables(model: Model, positions: Sequence[int]) -> Array | None:
    """Some variables of the formula on the rows used, if those are at hand. A factor gives its levels' positions."""
    if not model.in_memory:
        return None
    recipe, training = model.layout, model.trained()
    assert isinstance(recipe, Recipe)
    evaluator = Evaluator(training.rows.table, recipe.context, "replay", training.spec.variables, training.rows.used)
    labels = [recipe.variables[at].label for at in positions]
    return np.vstack(
        [
            training.factors[each] if each in training.factors else numeric(evaluator.predictor(parse(each)))
            for each in labels
        ]
    )


@stored("rows", "for effect() and the avg_ members")
def known_profiles(model: Model, purpose: str = "This") -> dict[str, Profile]:
    """Each data column's typical values. A matrix may be wide, so `column_profiles` adds its columns as needed."""
    _check_rows(model, purpose)
    known = _of_formula(model, model.layout) if isinstance(model.layout, Recipe) else {}
    if isinstance(name := model.info.offset, str) and name not in known:
        known[name] = profiles.of_numbers(_offset_argument(model))[0]
    return known


def _offset_argument(model: Model) -> Array:
    training = model.trained()
    return np.atleast_2d(np.asarray(training.rows.values("offset", training.spec.arguments.offset), float).T)


def column_profiles(model: Model, purpose: str, also: Collection[str] = ()) -> dict[str, Profile]:
    """Each data column's typical values. A matrix gets them only for columns in use, or `also` asked for."""
    layout, known = model.layout, known_profiles(model, purpose)
    if isinstance(layout, MatrixLayout) and model.in_memory:
        names = layout.given_labels
        wanted = {names[j] for j in model.path.support if j < layout.width} | set(also)
        columns = np.array([j for j, name in enumerate(names) if name in wanted and name not in known], np.int64)
        for part in pieces(len(columns), SORTED_AT_ONCE / model.info.nobs):
            found = profiles.of_numbers(_matrix_columns(model, columns[part]))
            known.update(zip((names[j] for j in columns[part]), found))
    return known


@stored("rows", "for effect()")
def typical_offset(model: Model) -> Annotated[Array, "responses"] | None:
    """The median of the offset argument, if there was one."""
    if model.info.offset is False:
        return None
    _check_rows(model, "effect()")
    return np.median(_offset_argument(model), axis=1)


@stored("rows", "for emmeans()")
def mean_offset(model: Model) -> Annotated[Array, "2"]:
    """The mean of the formula's offsets, and that of the offset argument."""
    if model.info.offset is False and not getattr(model.layout, "offsets", ()):
        return np.zeros(2)
    _check_rows(model, "emmeans()")
    argument = 0.0 if model.info.offset is False else _offset_argument(model).mean()
    return np.array([np.asarray(model.problem().offset).mean() - argument, argument])


def _of_formula(model: Model, recipe: Recipe) -> dict[str, Profile]:
    evaluator, usage, found = _evaluator(model, recipe), _usage(recipe), dict[str, Profile]()
    evaluator.preload(list(usage))
    table, preloaded = evaluator.table, set(evaluator.columns)
    plain = [name for name in usage if name in preloaded and "factor" not in usage[name]]
    for part in pieces(len(plain), SORTED_AT_ONCE / evaluator.n):
        found.update(zip(plain[part], profiles.of_numbers(np.array([evaluator.columns[name] for name in plain[part]]))))
    for name in [name for name in usage if name not in found]:
        if (column := evaluator.column(name)) is not None and not isinstance(column, Columns):
            found[name] = profiles.of_column(column, usage[name], name in table and dates.holds_dates(table[name]))
    return found


@stored("rows", 'for predict(type="terms")')
def column_centres(model: Model) -> Annotated[Array, "width"]:
    """Where R centres each column of the design."""
    if not model.in_memory and not model.info.weighted and model.loss.has_intercept:
        return model.mean
    _check_rows(model, 'type="terms"')
    problem = model.problem()
    if model.loss.has_intercept:  # lm's means are not weighted
        plain_means = problem.x.shift + problem.x.values @ np.full(problem.n, 1 / problem.n)
        return plain_means if model.intercept else np.zeros(problem.p)
    z, centres = problem.x.scaled(-problem.x.shift, np.ones(problem.p)), problem.mean.copy()
    for part in pieces(problem.p, SORTED_AT_ONCE / problem.n):  # coxph leaves indicators alone
        centres[part][np.isin(z.block(np.arange(part.start, part.stop)), (-1, 0, 1)).all(axis=1)] = 0
    return centres
