"""How well predictions match the responses, on the training rows or on new ones."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design import inputs
from penreg.design.tables import as_table, is_table
from penreg.errors import PenregError, counted, number, warn
from penreg.losses.base import Loss
from penreg.losses.classes import Classifier, roc_curve
from penreg.losses.poisson import FULL_LIKELIHOOD
from penreg.matrix import store
from penreg.model.choice import Choice
from penreg.model.model import Model
from penreg.path.models import Path
from penreg.prediction.new_rows import Given, columns_at_hand, new_rows, used_columns
from penreg.problem.grouped import GroupedProblem
from penreg.problem.partitioned import Partitioned
from penreg.problem.rows import Problem
from penreg.resampling.partitioned import score_partitions
from penreg.resampling.scoring import score_rows
from penreg.resampling.splits import dense_codes

EVEN_ODDS = 0.5


def scored_problem(model: Model, given: Given, purpose: str, path: Path) -> tuple[Problem, pd.Index]:
    """The rows without gaps, and their labels. They may lack a column altogether if `path` does not use it."""
    if given.newdata is None:
        return model.problem(f"{purpose} without newdata"), model.trained().rows.labels
    columns = np.union1d(used_columns(path), columns_at_hand(model, given.newdata))
    rows = new_rows(model, _with_own_weights(model, given), columns, ("response", "strata")).complete()
    if dropped := len(rows.index) - len(rows.used):
        warn(f"{counted(dropped, 'row')} of newdata with missing values left out of {purpose}.")
    if rows.limits is not None and len(perfect := np.flatnonzero(~rows.limits.mask)):
        warn(
            f"{counted(len(perfect), 'row')} left out of {purpose}, in groups that the fit dropped as fitted perfectly."
        )
        rows = rows.without(perfect)
    assert rows.response is not None
    if not len(rows.used):
        raise PenregError("newdata has no complete row to score.")
    labels = rows.index[rows.used]
    response = inputs.as_response(rows.response, model.info.response, model.loss, rows.strata, labels.__getitem__)
    loss = model.loss.read(response, np.ones(len(rows.used)) if rows.weights is None else rows.weights)
    if not len(kept := np.flatnonzero(loss.weights)):
        raise PenregError("Every weight is zero, so there is nothing to score.")
    offset = None if rows.offset is None else np.atleast_2d(rows.offset)
    matrix = store(rows.on_all_columns(len(model.mean)), loss.normalised_weights)
    problem = Problem(matrix, loss, offset, model.intercept)
    problem = problem if rows.groups is None else GroupedProblem(problem, rows.groups)
    problem = problem if len(kept) == problem.n else problem.rows(kept)
    problem.clusters = None if rows.clusters is None else dense_codes(rows.clusters[kept])
    return problem, labels[kept]


def _with_own_weights(model: Model, given: Given) -> Given:
    """New rows take their weights from the column that the fit did, unless the caller gave others."""
    if given.weights is not None or not model.info.weighted:
        return given
    name = model.info.weights_column
    if name is not None and is_table(given.newdata) and name in as_table(given.newdata, "newdata").columns:
        return replace(given, weights=name)
    lack, remedy = f"newdata has no column {name!r}", "Add that column"
    if name is None:
        lack, remedy = "they were not a column", "Fit with weights= as the name of a column"
    warn(f"The fit has weights, but {lack}, so the new rows are scored unweighted. {remedy}, or pass weights=.")
    return given


def assess(model: Model, choice: Choice, given: Given) -> pd.DataFrame:
    measures, data = model.loss.measures, model.training and model.training.data
    if given.newdata is None and isinstance(data, Partitioned):
        measures = {name: measure for name, measure in measures.items() if measure.by_row}
        columns = score_partitions(data, choice.path, list(measures.values()))
    else:
        problem = scored_problem(model, given, "assess()", choice.path)[0]
        columns = [score_rows(problem, choice.path, each, np.arange(problem.n)).mean for each in measures.values()]
    index = choice.labels if choice.rules else None
    table = pd.DataFrame({"lambda_": choice.path.lambdas, **dict(zip(measures, columns))}, index)
    if measures.get("deviance") is FULL_LIKELIHOOD:  # which must not be set beside another family's deviance
        table.columns.name = "(deviance is -2 log-likelihood)"
    return table


def confusion(model: Model, choice: Choice, given: Given, threshold: float = EVEN_ODDS) -> pd.DataFrame:
    classes = list(model.loss.need(Classifier, "confusion()").classes)
    problem = scored_problem(model, given, "confusion()", choice.path)[0]
    loss = problem.loss.need(Classifier, "confusion()")
    eta, members = choice.path.predict(problem)[0], loss.membership() * loss.weights
    predicted = loss.classify(eta[None])[0]
    if number("threshold", threshold, 0, 1) != EVEN_ODDS:
        if len(classes) > 2:
            raise PenregError(f"threshold is for two classes, and this model has {len(classes)}. Leave it out.")
        predicted = (loss.mean(eta)[-1] > threshold).astype(int)
    counts = np.array([members[:, predicted == k].sum(axis=1) for k in range(len(classes))])
    if np.allclose(counts, np.round(counts), rtol=1e-9, atol=0):
        counts = np.round(counts).astype(int)
    return pd.DataFrame(counts, pd.Index(classes, name="Predicted"), pd.Index(classes, name="True"))


def roc_curves(model: Model, choice: Choice, given: Given) -> dict[str, tuple[Array, Array]]:
    model.loss.need(Classifier, "plot_roc()")
    problem, curves = scored_problem(model, given, "plot_roc()", choice.path)[0], dict[str, tuple[Array, Array]]()
    for label, eta in zip(choice.labels, choice.path.predict(problem)):
        curves |= curves_by_class(problem.loss, eta, "" if choice.single else f"{label}: ")
    return curves


def curves_by_class(of_rows: Loss, eta: Array, prefix: str = "") -> dict[str, tuple[Array, Array]]:
    """ROC curves, by a label with their area. With several classes, each is set against the rest."""
    loss, curves = of_rows.need(Classifier, "plot_roc()"), {}
    scores = loss.rankings(eta)
    for name, share, own in zip(loss.classes[-len(scores) :], loss.membership()[-len(scores) :], scores):
        false, true = roc_curve(share, loss.weights, own)
        if np.isnan(false + true).any():
            raise PenregError(f"A ROC curve needs rows both of the class {name!r} and of others.")
        curves[f"{prefix}{name} (AUC {np.trapezoid(true, false):.3f})"] = false, true
    return curves
