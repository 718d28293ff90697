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


def leading_names(model: Model) -> list[str]:
    return [INTERCEPT] if model.intercept else list(model.loss.cut_labels)


def row_names(model: Model) -> list[str]:
    return leading_names(model) + model.layout.names


def positions_of(model: Model, columns: Array) -> Array:
    """Where the leading coefficients and some columns lie among all the coefficients."""
    first = len(leading_names(model))
    return np.append(np.arange(first), first + columns)


def coefficient_array(model: Model, path: Path, standardized: bool = False) -> Array:
    """Shape (models, responses, coefficients), with NaN for aliased columns."""
    leading, slopes = path.leading(model.intercept, len(model.loss.cut_labels)), path.slopes
    if standardized:
        at_means = (slopes @ model.mean[path.support])[..., None]
        leading, slopes = leading + at_means if model.intercept else leading - at_means, slopes * model.sd[path.support]
    first = leading.shape[-1]
    values = np.zeros((*slopes.shape[:2], first + len(model.mean)))
    values[..., :first], values[..., first + path.support] = leading, slopes + 0.0
    values[..., first + np.array(path.aliased, int)] = np.nan
    return values


def coef(model: Model, choice: Choice, standardized: bool = False) -> Any:
    return choice.frame(
        coefficient_array(model, choice.path, standardized), pd.Index(row_names(model)), model.loss.labels
    )


def selected(model: Model, choice: Choice, terms: bool) -> Any:
    layout, path = model.layout, choice.path
    columns = [path.support[slopes.any(axis=0) & path.is_ordinary] for slopes in path.slopes]
    if terms:
        each = [[layout.term_labels[term] for term in np.unique(layout.term_of[own])] for own in columns]
    else:
        each = [[layout.names[j] for j in own] for own in columns]
    return each[0] if choice.single else dict(zip(choice.labels, each))


def tidy(model: Model) -> pd.DataFrame:
    """Zero slopes are left out, as in broom, so a wide path stays small."""
    path, first = model.path, len(leading_names(model))
    values = np.concatenate([path.leading(model.intercept, len(model.loss.cut_labels)), path.slopes], axis=-1)
    step, response, place = np.nonzero((values != 0) | (np.arange(values.shape[-1]) < first))
    names = np.array(row_names(model), object)[positions_of(model, path.support)]
    columns = {"term": names[place], "step": step + 1, "estimate": values[step, response, place]}
    columns |= {"lambda_": path.lambdas[step], "dev_ratio": path.dev_ratio[step]}
    if model.loss.labels:
        columns["response"] = np.array(model.loss.labels, object)[response]
    return pd.DataFrame(columns)
