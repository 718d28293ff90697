"""Coefficients with their names."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.model.choice import Choice
from penreg.model.model import Model
from penreg.path.models import Path

INTERCEPT = "(Intercept)"


def row_names(model: Model) -> list[str]:
    return [INTERCEPT, *model.layout.names] if model.intercept else model.layout.names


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
    names = np.array(row_names(model), object)[np.append(np.arange(first), first + path.support)]
    columns = {"term": names[place], "step": step + 1, "estimate": values[step, response, place]}
    columns |= {"lambda_": path.lambdas[step], "dev_ratio": path.dev_ratio[step]}
    if model.loss.labels:
        columns["response"] = np.array(model.loss.labels, object)[response]
    return pd.DataFrame(columns)
