"""The training rows' typical values, worked out on first use."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from penreg.arrays import Array, pieces
from penreg.design import dates, imputation, profiles
from penreg.design.evaluate import Evaluator
from penreg.design.profiles import Profile
from penreg.design.recipe import MatrixLayout, Recipe
from penreg.design.syntax import parse
from penreg.design.values import Columns, Value
from penreg.errors import PenregError
from penreg.model.model import Model

SORTED_AT_ONCE = 2**22  # values


def lacks(what: str, purpose: str) -> PenregError:
    return PenregError(
        f"{purpose} needs {what}, which this model does not hold: it was saved by an earlier release, or fitted from "
        "a Dask table. Fit it again, on rows in memory."
    )


def _usage(recipe: Recipe) -> dict[str, set[str]]:
    nodes = [parse(source) for source in (*(each.label for each in recipe.variables), *recipe.offsets)]
    gap_names = {node.parts[0].value: {"expression"} for node in nodes if imputation.is_gap_indicator(node)}
    return gap_names | imputation.uses(nodes)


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


def column_profiles(model: Model, purpose: str, also: Collection[str] = ()) -> dict[str, Profile]:
    """Each data column's typical values. A matrix gets them only for columns in use, or `also` asked for."""
    layout, known = model.layout, model.stored.profiles
    if known is None and not model.in_memory:
        raise lacks("the data's typical values", purpose)
    if known is None:
        known = model.stored.profiles = _of_formula(model, layout) if isinstance(layout, Recipe) else {}
        if model.info.offset is not False:
            model.stored.typical_offset = np.median(np.atleast_2d(_offset_argument(model)), axis=1)
        if isinstance(name := model.info.offset, str) and name not in known:
            known[name] = profiles.of_numbers(np.atleast_2d(_offset_argument(model)))[0]
    if isinstance(layout, MatrixLayout) and model.in_memory:
        names = layout.given_labels
        wanted = {names[j] for j in model.path.support if j < layout.width} | set(also)
        columns = np.array([j for j, name in enumerate(names) if name in wanted and name not in known], np.int64)
        for part in pieces(len(columns), SORTED_AT_ONCE / model.info.nobs):
            found = profiles.of_numbers(_matrix_columns(model, columns[part]))
            known.update(zip((names[j] for j in columns[part]), found))
    return known


def _offset_argument(model: Model) -> Array:
    training = model.trained()
    return np.asarray(training.rows.values("offset", training.spec.arguments.offset), float).T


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


def column_centres(model: Model, purpose: str) -> Array:
    """Where R centres each column of the design for type="terms"."""
    if model.stored.centres is None:
        if model.in_memory:
            model.stored.centres = _centres(model)
        elif model.info.weighted or not model.loss.has_intercept:
            raise lacks("the columns' means", purpose)
        else:
            return model.mean
    return model.stored.centres


def _centres(model: Model) -> Array:
    problem = model.problem()
    if model.loss.has_intercept:  # lm's means are not weighted
        plain_means = problem.x.shift + problem.x.values @ np.full(problem.n, 1 / problem.n)
        return plain_means if model.intercept else np.zeros(problem.p)
    z, centres = problem.x.scaled(-problem.x.shift, np.ones(problem.p)), problem.mean.copy()
    for part in pieces(problem.p, SORTED_AT_ONCE / problem.n):  # coxph leaves indicators alone
        centres[part][np.isin(z.block(np.arange(part.start, part.stop)), (-1, 0, 1)).all(axis=1)] = 0
    return centres
