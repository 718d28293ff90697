"""Predictions, residuals and scores, on the training rows or on new ones."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design.frame import complete_rows, replay
from penreg.design.matrix import design_matrix
from penreg.design.recipe import MatrixLayout, Recipe
from penreg.design.tables import as_table, is_dask
from penreg.design.values import Factor, Value, numeric, take
from penreg.errors import PenregError, counted, listing, one_of, warn
from penreg.losses.classes import Binary, Classifier, roc_curve
from penreg.losses.cox import Cox
from penreg.results import inputs
from penreg.results.choice import Choice
from penreg.results.model import Model, model_key
from penreg.selection.partitioned import score_partitions
from penreg.selection.scoring import score_rows
from penreg.solvers.path import Path
from penreg.solvers.problem import Problem
from penreg.solvers.storage import store
from penreg.solvers.streamed import Partitioned


@dataclass(frozen=True)
class NewRows:
    transposed: Any  # the design of the complete rows
    offset: Array | None
    used: Array
    index: pd.Index
    response: Value | None
    strata: Factor | None
    weights: Array | None

    def linear_predictors(self, path: Path) -> Array:
        models, responses, _ = path.slopes.shape
        block = self.transposed if len(path.support) == self.transposed.shape[0] else self.transposed[path.support]
        eta = path.slopes.reshape(models * responses, len(path.support)) @ block + path.intercepts.reshape(-1, 1)
        return (eta if self.offset is None else eta + self.offset).reshape(models, responses, len(self.used))


def _new_matrix(layout: MatrixLayout, newdata: Any) -> tuple[Any, pd.DataFrame | None]:
    matrix, table = inputs.as_matrix(newdata, "newdata")
    if table is not None:
        if absent := [name for name in layout.given_names or () if name not in table.columns]:
            raise PenregError(f"newdata has no column {listing(absent)}, which the model needs. Add it.")
        matrix = inputs.table_numbers(table if layout.given_names is None else table[list(layout.given_names)])
    elif np.ndim(newdata) == 1 and layout.width > 1:
        matrix = matrix.T
    if matrix.shape[1] != layout.width:
        raise PenregError(f"newdata has {matrix.shape[1]:,} columns, but the model was fitted on {layout.width:,}.")
    return (matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()), table


def new_rows(
    model: Model, newdata: Any, offset: Any, y: Any = None, weights: Any = None, parts: tuple[str, ...] = ()
) -> NewRows:
    layout, facts = model.layout, model.facts
    matrix, table = (None, as_table(newdata, "newdata")) if isinstance(layout, Recipe) else _new_matrix(layout, newdata)
    n, index = (matrix.shape[0], None) if table is None else (len(table), table.index)  # type: ignore[union-attr]
    if offset is not None and facts.offset is False:
        raise PenregError(
            "The model was not fitted with offset=, so it takes none. An offset() in the formula is read from newdata."
        )
    if offset is None and facts.offset is True:
        raise PenregError("The model was fitted with an offset, so it needs one for the new rows. Pass offset=.")
    numbers = {"offset": facts.offset or None if offset is None else offset, "weights": weights}
    given: dict[str, Value] = {
        name: inputs.row_numbers(name, each, table, index, n) for name, each in numbers.items() if each is not None
    }
    if "response" in parts and (y is not None or not isinstance(layout, Recipe)):
        if y is None and (table is None or facts.response not in table.columns):
            raise PenregError("Scoring new rows needs their response. Pass y=.")
        given["y"] = inputs.row_response(facts.response if y is None else y, model.loss, table, index, n)
        parts = tuple(part for part in parts if part != "response")
    if isinstance(layout, Recipe):
        frame = replay(layout, table, given, parts)
        used, shift, response, strata = frame.rows, frame.offset, frame.response, frame.strata
        transposed = design_matrix(layout, frame)
    else:
        kept, complete = (complete_rows(given.items(), n)[0], ~inputs.incomplete(matrix, lambda: layout.names)[0])
        used = np.flatnonzero(complete) if kept is None else kept[complete[kept]]
        transposed, response, strata = inputs.matrix_rows(matrix, used).T, None, None
        shift = numeric(given["offset"])[used] if "offset" in given else None
    response = take(given["y"], used) if "y" in given else response
    chosen = numeric(given["weights"])[used] if "weights" in given else None
    return NewRows(transposed, shift, used, pd.RangeIndex(n) if index is None else index, response, strata, chosen)


def typed(model: Model, choice: Choice, eta: Array, kind: str, index: pd.Index, used: Array | None = None) -> Any:
    """Linear predictors as the type asked for. Rows other than those `used` are missing."""
    loss, responses = model.loss, model.loss.labels
    if one_of("type", kind, ("link", "response", "class")) == "class":
        classes, responses = _classifier(model, 'type="class"').classes, ()
        labels = np.array(classes, object if isinstance(classes[0], str) else None)
        values = labels[_classifier(model, "").classify(eta)][:, None]
    else:
        values = eta if kind == "link" else loss.mean(eta)
    if used is not None and len(used) < len(index):
        known, values = (values, np.full((*values.shape[:2], len(index)), np.nan, object if kind == "class" else float))
        values[..., used] = known
    return choice.frame(values, index, responses)


def predict(model: Model, choice: Choice, newdata: Any, kind: str, offset: Any = None) -> Any:
    if newdata is None and offset is not None:
        raise PenregError("offset= is for newdata. The training rows keep their own.")
    if newdata is None:
        training = model.trained("Predicting without newdata")
        if not isinstance(training.data, Partitioned):
            return typed(model, choice, model.problem("").predict(choice.path), kind, training.rows.labels)
        newdata = training.call.data
    if is_dask(newdata):
        if not isinstance(offset, str | None):
            raise PenregError("With a Dask table, give offset as the name of a column.")
        work = _PartitionPredictor(replace(model, training=None, memo={}), choice, kind, offset)
        meta = work(newdata._meta)
        return newdata.map_partitions(work, meta=meta.astype(object) if kind == "class" else meta)
    rows = new_rows(model, newdata, offset)
    return typed(model, choice, rows.linear_predictors(choice.path), kind, rows.index, rows.used)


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
    values = problem.loss.residuals(problem.predict(choice.path), kind or problem.loss.default_residual)
    return choice.frame(values, model.trained("").rows.labels, model.loss.labels)


def _scored_rows(model: Model, newdata: Any, y: Any, weights: Any, offset: Any, purpose: str) -> Problem:
    if newdata is None:
        if not (y is None and weights is None and offset is None):
            raise PenregError("y, weights and offset are for newdata. The training rows keep their own.")
        return model.problem(f"{purpose} without newdata")
    rows = new_rows(model, newdata, offset, y, weights, ("response", "strata"))
    assert rows.response is not None
    if not len(rows.used):
        raise PenregError("newdata has no complete row to score.")
    if dropped := len(rows.index) - len(rows.used):
        warn(f"{counted(dropped, 'row')} of newdata with missing values left out of {purpose}.")
    response = inputs.as_response(rows.response, model.facts.response, model.loss, rows.strata)
    loss = model.loss.read(response, np.ones(len(rows.used)) if rows.weights is None else rows.weights)
    if not len(kept := np.flatnonzero(loss.weights)):
        raise PenregError("Every weight is zero, so there is nothing to score.")
    problem = Problem(
        store(rows.transposed, loss.share), loss, None if rows.offset is None else rows.offset[None], model.intercept
    )
    return problem if len(kept) == problem.n else problem.rows(kept)


def assess(model: Model, choice: Choice, newdata: Any, y: Any, weights: Any, offset: Any) -> pd.DataFrame:
    measures, data = model.loss.measures, model.training and model.training.data
    if newdata is None and isinstance(data, Partitioned):
        measures = {name: measure for name, measure in measures.items() if measure.by_row}
        columns = score_partitions(data, choice.path, list(measures.values()))
    else:
        problem = _scored_rows(model, newdata, y, weights, offset, "assess()")
        columns = [score_rows(problem, choice.path, each, np.arange(problem.n)).mean for each in measures.values()]
    ruled = any(isinstance(label, str) and label != "Estimate" for label in choice.labels)
    return pd.DataFrame(
        {"lambda_": choice.path.lambdas, **dict(zip(measures, columns))}, choice.labels if ruled else None
    )


def _classifier(model: Model, purpose: str) -> Classifier:
    if not isinstance(model.loss, Classifier):
        raise PenregError(f'{purpose} is for classifiers, such as family="binomial", not {model.loss.title}.')
    return model.loss


def confusion(model: Model, choice: Choice, newdata: Any, y: Any, offset: Any) -> pd.DataFrame:
    classes = list(_classifier(model, "confusion()").classes)
    problem = _scored_rows(model, newdata, y, None, offset, "confusion()")
    loss: Any = problem.loss
    predicted = loss.classify(problem.predict(choice.path))[0]
    grouped = loss.extra is not None or (loss.y % 1).any()  # then each row stands for its trials
    members = loss.membership() * (loss.weights if grouped else 1)
    counts = np.array([members[:, predicted == k].sum(axis=1) for k in range(len(classes))])
    counts = np.round(counts).astype(int) if np.allclose(counts, np.round(counts)) else counts
    return pd.DataFrame(counts, pd.Index(classes, name="Predicted"), pd.Index(classes, name="True"))


def roc_curves(model: Model, choice: Choice, newdata: Any, y: Any, offset: Any) -> dict[str, tuple[Array, Array]]:
    """By label with its area. With several classes, each is set against the rest."""
    classes = _classifier(model, "plot_roc()").classes
    problem = _scored_rows(model, newdata, y, None, offset, "plot_roc()")
    loss, curves = problem.loss, {}
    for label, eta in zip(choice.labels, problem.predict(choice.path)):
        scores = eta if isinstance(loss, Binary) else loss.mean(eta)
        for k, name in enumerate(classes[-len(scores) :]):
            false, true = roc_curve(loss.bind(loss.y[k : k + 1], loss.weights), scores[k])
            if np.isnan(false + true).any():
                raise PenregError(f"A ROC curve needs rows both of the class {name!r} and of others.")
            prefix = "" if choice.single else f"{label}: "
            curves[f"{prefix}{name} (AUC {np.trapezoid(true, false):.3f})"] = false, true
    return curves


def baseline(model: Model, path: Path) -> Array:
    def compute() -> Array:
        problem = model.problem("The baseline hazard at this s")
        assert isinstance(problem.loss, Cox)
        return problem.loss.baseline(problem.predict(path)[0])

    return model.remembered(f"baseline {model_key(path, 0)}", compute)


def survival(model: Model, choice: Choice, newdata: Any, times: Any, offset: Any) -> pd.DataFrame:
    if not isinstance(model.loss, Cox):
        raise PenregError(f'survival() is for family="cox", not {model.loss.title}.')
    stratum, time, log_hazard = baseline(model, choice.path)
    times = np.unique(time) if times is None else np.atleast_1d(np.asarray(times, float))
    if times.ndim > 1 or not (times >= 0).all():
        raise PenregError("times must be numbers of 0 or more.")
    rows = new_rows(model, newdata, offset, parts=("strata",))
    eta, curves = rows.linear_predictors(choice.path)[0, 0], np.full((len(times), len(rows.index)), np.nan)
    codes = np.zeros(len(eta)) if rows.strata is None else rows.strata.codes
    for code in np.unique(codes):
        own, members = stratum == code, codes == code
        so_far = np.append(-np.inf, log_hazard[own])[np.searchsorted(time[own], times, side="right")]
        curves[:, rows.used[members]] = np.exp(-np.exp(np.minimum(so_far[:, None] + eta[members], 700)))
    return pd.DataFrame(curves, pd.Index(times, name="time"), rows.index)
