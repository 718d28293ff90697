"""Coefficients with their names, and what R's lm and glm say of them."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.errors import PenregError, number, warn
from penreg.results.choice import Choice
from penreg.results.model import Model, NeedsRows
from penreg.selection.inference import dense_columns, infer, profile_intervals
from penreg.solvers.path import Path

INTERCEPT = "(Intercept)"


def row_names(model: Model) -> list[str]:
    return [INTERCEPT] * model.intercept + model.layout.names


def coefficient_array(model: Model, path: Path, standardized: bool = False) -> Array:
    """Shape (models, responses, coefficients), with NaN for aliased columns."""
    first, slopes, intercepts = int(model.intercept), path.slopes, path.intercepts
    if standardized:
        intercepts, slopes = intercepts + slopes @ model.mean[path.support], slopes * model.sd[path.support]
    values = np.zeros((*slopes.shape[:2], first + len(model.mean)))
    values[..., :first], values[..., first + path.support] = intercepts[..., None], slopes + 0.0
    values[..., first + np.array(path.aliased, int)] = np.nan
    return values


def coef(model: Model, choice: Choice, standardized: bool = False) -> Any:
    return choice.frame(
        coefficient_array(model, choice.path, standardized), pd.Index(row_names(model)), model.loss.labels
    )


def selected(model: Model, choice: Choice) -> Any:
    names, path = model.layout.names, choice.path
    each = [[names[j] for j in path.support[slopes.any(axis=0)]] for slopes in path.slopes]
    return each[0] if choice.single else dict(zip(choice.labels, each))


def tidy(model: Model) -> pd.DataFrame:
    """Zero slopes are left out, as in broom, so a wide path stays small."""
    path, first = model.path, int(model.intercept)
    values = np.concatenate([path.intercepts[..., None][..., :first], path.slopes], axis=-1)
    step, response, place = np.nonzero((values != 0) | (np.arange(values.shape[-1]) < first))
    names = np.array([INTERCEPT] * first + [model.layout.names[j] for j in path.support], object)
    columns = {"term": names[place], "step": step + 1, "estimate": values[step, response, place]}
    columns |= {"lambda_": path.lambdas[step], "dev_ratio": path.dev_ratio[step]}
    return pd.DataFrame(
        columns | ({"response": np.array(model.loss.labels, object)[response]} if model.loss.labels else {})
    )


def inference(model: Model) -> dict[str, Any] | None:
    """What summary.lm or summary.glm prints, where that applies."""
    facts = model.facts
    plain = facts.penalty == "none" and not facts.has_lambda and model.path.sizes is None
    if not plain or model.loss.glm_family() is None or not row_names(model):
        return None

    def compute() -> dict[str, Any] | None:
        problem, options = model.problem("Inference"), model.trained("").method.options
        return None if options.limited else infer(problem, model.path, options, facts.as_glm, facts.weightless)

    try:
        return model.remembered("inference", compute)
    except NeedsRows:
        return None


def with_aliased(model: Model, facts: dict[str, Any], rows: Any, columns: list[str]) -> pd.DataFrame:
    table = np.full((model.intercept + len(model.mean), len(columns)), np.nan)
    table[[0] * model.intercept + [j + model.intercept for j in facts["kept"]]] = rows
    return pd.DataFrame(table, row_names(model), columns)


def confint(model: Model, level: float) -> pd.DataFrame:
    from scipy.stats import t

    level, facts = number("level", level, 0, 1, strict=True), inference(model)
    if facts is None:
        raise PenregError(
            'confint() is for a linear or generalised linear model with penalty="none", in memory and without '
            "limits. Penalised coefficients are biased, so such intervals would not cover: see bootstrap()."
        )
    if model.path.diverging:
        raise PenregError("The data are separated, so the estimates have no finite intervals. Add a penalty.")
    tails = np.array([1 - level, 1 + level]) / 2
    if facts["as_glm"]:
        limits = profile_intervals(model.problem("A profile likelihood"), facts, level)
    else:
        table = np.array(facts["table"])
        limits = table[:, :1] + table[:, 1:2] * t.ppf(tails, facts["df"])
    return with_aliased(model, facts, limits, [f"{100 * tail:.6g} %" for tail in tails])


def to_statsmodels(model: Model, choice: Choice) -> Any:
    problem, labels = model.problem("to_statsmodels()"), model.trained("").rows.labels
    columns = choice.path.support[choice.path.slopes[0].any(axis=0)]
    if not 0 < len(columns) + model.intercept < problem.n:
        raise PenregError(
            f"With {len(columns):,} columns for {problem.n:,} rows, this model cannot be refitted. Choose another s."
        )
    names = [INTERCEPT] * model.intercept + [model.layout.names[j] for j in columns]
    exog = pd.DataFrame(dense_columns(problem, columns, np.zeros(problem.p), np.ones(problem.p)), labels, names)
    response = pd.Series(problem.loss.y[0], labels, name=model.facts.response)
    try:
        results = problem.loss.unpenalised_model(response, exog, problem.offset)
    except np.linalg.LinAlgError:
        raise PenregError("The selected columns have no unique unpenalised fit. Choose a larger s.") from None
    if model.facts.penalty != "none" or model.path.sizes is not None:
        warn("These p-values and intervals ignore the selection of the columns, so they overstate the evidence.")
    return results
