"""What R's own functions say of a fit with no penalty."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.errors import PenregError, number, warn
from penreg.inference.classical import dense_columns
from penreg.inference.profile import profile_intervals
from penreg.model import diagnostics
from penreg.model.choice import Choice
from penreg.model.model import Model
from penreg.path.method import unpenalised
from penreg.path.models import Path
from penreg.results.coefficients import coefficient_array, row_names


def with_aliased(model: Model, kept: Array, rows: Array, columns: list[str]) -> pd.DataFrame:
    table = np.full((len(row_names(model)), len(columns)), np.nan)
    table[positions_of(model, kept)] = rows
    return pd.DataFrame(table, row_names(model), columns)


def positions_of(model: Model, columns: Array) -> Array:
    """Where the intercept and some columns lie among the coefficients."""
    first = int(model.intercept)
    return np.append(np.arange(first), first + columns)


def confint(model: Model, level: float) -> pd.DataFrame:
    from scipy.stats import t

    level, facts = number("level", level, 0, 1, strict=True), diagnostics.classical(model)
    if facts is None:
        raise PenregError(
            'confint() is for a linear or generalised linear model with penalty="none", in memory and without '
            "limits. Penalised coefficients are biased, so such intervals would not cover: see bootstrap()."
        )
    if model.path.diverging:
        raise PenregError("The data are separated, so the estimates have no finite intervals. Add a penalty.")
    tails, (estimates, errors) = np.array([1 - level, 1 + level]) / 2, facts.table[:, :2].T
    if facts.as_glm:
        problem = model.problem("A profile likelihood")
        limits = profile_intervals(problem, facts.kept, estimates, errors, facts.deviance, facts.dispersion, level)
    else:
        limits = estimates[:, None] + errors[:, None] * t.ppf(tails, facts.df)
    return with_aliased(model, facts.kept, limits, [f"{100 * tail:.6g} %" for tail in tails])


def to_statsmodels(model: Model, choice: Choice) -> Any:
    problem, labels = model.problem("to_statsmodels()"), model.trained().rows.labels
    columns = choice.path.support[choice.path.slopes[0].any(axis=0)]
    places = positions_of(model, columns)
    if not 0 < len(places) < problem.n:
        raise PenregError(
            f"With {len(columns):,} columns for {problem.n:,} rows, this model cannot be refitted. Choose another s."
        )
    names = [row_names(model)[at] for at in places]
    exog = pd.DataFrame(dense_columns(problem, columns, np.zeros(problem.p), np.ones(problem.p)), labels, names)
    response = pd.Series(problem.loss.y[0], labels, name=model.facts.response)
    start = coefficient_array(model, _refit(model, choice, columns))[0][:, places]
    try:
        results = problem.loss.statsmodels_fit(response, exog, problem.offset, np.nan_to_num(start))
    except np.linalg.LinAlgError:
        raise PenregError("The selected columns have no unique unpenalised fit. Choose a larger s.") from None
    if not model.is_unpenalised:
        warn("These p-values and intervals ignore the selection of the columns, so they overstate the evidence.")
    return results


def _refit(model: Model, choice: Choice, columns: Array) -> Path:
    """Our own unpenalised fit, from which statsmodels' undamped steps cannot go astray."""
    if not model.loss.has_unpenalised_fit:
        return choice.path
    refit = unpenalised().path(model.problem().columns(columns), None)
    return replace(refit, support=columns[refit.support], aliased=())
