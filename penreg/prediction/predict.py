"""Predictions and residuals."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design.tables import is_dask
from penreg.errors import PenregError, one_of
from penreg.losses.classes import Classifier
from penreg.model.choice import Choice
from penreg.model.model import Model
from penreg.prediction.estimability import not_estimable
from penreg.prediction.new_rows import Given, new_rows, training_rows, used_columns


def as_type(model: Model, choice: Choice, eta: Array, kind: str, index: pd.Index, used: Array | None = None) -> Any:
    """Linear predictors as the type asked for. Rows other than those `used` are missing."""
    responses = model.loss.labels
    if one_of("type", kind, ("link", "response", "class"), remedy='predict() also takes "terms".') == "class":
        loss, responses = model.loss.need(Classifier, 'type="class"'), ()
        labels = np.array(loss.classes, object if isinstance(loss.classes[0], str) else None)
        values, unknown = labels[loss.classify(np.nan_to_num(eta))][:, None], np.isnan(eta[:, :1])
        if unknown.any():
            values = np.where(unknown, np.array(np.nan, object), values.astype(object))
    elif kind == "link":
        values = eta[:, : model.loss.n_responses]
    else:
        values = model.loss.mean(eta)
        responses = model.loss.mean_labels
    if used is not None and len(used) < len(index):
        everywhere = np.full((*values.shape[:2], len(index)), np.nan, object if kind == "class" else float)
        everywhere[..., used] = values
        values = everywhere
    return choice.frame(values, index, responses)


def predict(model: Model, choice: Choice, given: Given, kind: str) -> Any:
    if given.newdata is None:
        training = model.trained("Predicting without newdata")
        if training.data.in_memory and given.groupings is None:
            return as_type(model, choice, choice.path.predict(model.problem()), kind, training.rows.labels)
        if training.data.in_memory:
            rows = training_rows(model, given, used_columns(choice.path), "")
            return as_type(model, choice, rows.linear_predictors(choice.path), kind, rows.index)
        given = replace(given, newdata=training.spec.data)
    if is_dask(given.newdata):
        return by_partition(
            partial(predict, replace(model, training=None, stored={}, picked_by=None), choice, kind=kind), given
        )
    rows = new_rows(model, given, used_columns(choice.path))
    not_estimable(model, given, rows, "As in R, each gets a number that depends on the order of the levels or terms.")
    return as_type(model, choice, rows.linear_predictors(choice.path), kind, rows.index, rows.used)


def by_partition(work: Callable[[Given], Any], given: Given) -> Any:
    if not isinstance(given.offset, str | None):
        raise PenregError("With a Dask table, give offset as the name of a column.")
    predictor = _PartitionPredictor(work, replace(given, newdata=given.newdata._meta))
    meta = predictor(given.newdata._meta)
    is_numeric = all(dtype.kind == "f" for dtype in pd.DataFrame(meta).dtypes)
    return given.newdata.map_partitions(predictor, meta=meta if is_numeric else meta.astype(object))


@dataclass(frozen=True, eq=False)
class _PartitionPredictor:
    work: Callable[[Given], Any]
    given: Given

    def __call__(self, table: pd.DataFrame) -> Any:
        return self.work(replace(self.given, newdata=table))


def residuals(model: Model, choice: Choice, kind: str | None) -> Any:
    problem = model.problem("residuals()")
    values = problem.loss.residuals(choice.path.predict(problem), kind or problem.loss.default_residual)
    return choice.frame(values, model.trained().rows.labels, model.loss.mean_labels)
