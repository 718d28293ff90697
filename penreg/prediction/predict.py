"""Predictions and residuals."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design.tables import is_dask
from penreg.errors import PenregError, one_of
from penreg.losses.classes import Classifier
from penreg.model.answers import Answers
from penreg.model.choice import Choice
from penreg.model.model import Model
from penreg.prediction.new_rows import new_rows


def classifier(model: Model, purpose: str) -> Classifier:
    if not isinstance(model.loss, Classifier):
        raise PenregError(f'{purpose} is for classifiers, such as family="binomial", not {model.loss.title}.')
    return model.loss


def as_type(model: Model, choice: Choice, eta: Array, kind: str, index: pd.Index, used: Array | None = None) -> Any:
    """Linear predictors as the type asked for. Rows other than those `used` are missing."""
    responses = model.loss.labels
    if one_of("type", kind, ("link", "response", "class")) == "class":
        loss, responses = classifier(model, 'type="class"'), ()
        labels = np.array(loss.classes, object if isinstance(loss.classes[0], str) else None)
        values = labels[loss.classify(eta)][:, None]
    else:
        values = eta if kind == "link" else model.loss.mean(eta)
    if used is not None and len(used) < len(index):
        everywhere = np.full((*values.shape[:2], len(index)), np.nan, object if kind == "class" else float)
        everywhere[..., used] = values
        values = everywhere
    return choice.frame(values, index, responses)


def predict(model: Model, choice: Choice, newdata: Any, kind: str, offset: Any = None) -> Any:
    if newdata is None and offset is not None:
        raise PenregError("offset= is for newdata. The training rows keep their own.")
    if newdata is None:
        training = model.trained("Predicting without newdata")
        if training.data.in_memory:
            return as_type(model, choice, choice.path.predict(model.problem()), kind, training.rows.labels)
        newdata = training.spec.data
    if is_dask(newdata):
        if not isinstance(offset, str | None):
            raise PenregError("With a Dask table, give offset as the name of a column.")
        work = _PartitionPredictor(replace(model, training=None, answers=Answers()), choice, kind, offset)
        meta = work(newdata._meta)
        return newdata.map_partitions(work, meta=meta.astype(object) if kind == "class" else meta)
    rows = new_rows(model, newdata, offset)
    return as_type(model, choice, rows.linear_predictors(choice.path), kind, rows.index, rows.used)


@dataclass(frozen=True, eq=False)
class _PartitionPredictor:
    model: Model
    choice: Choice
    kind: str
    offset: str | None

    def __call__(self, table: pd.DataFrame) -> Any:
        return predict(self.model, self.choice, table, self.kind, self.offset)


def residuals(model: Model, choice: Choice, kind: str | None) -> Any:
    problem = model.problem("residuals()")
    values = problem.loss.residuals(choice.path.predict(problem), kind or problem.loss.default_residual)
    return choice.frame(values, model.trained().rows.labels, model.loss.labels)
