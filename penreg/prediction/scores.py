"""How well predictions match the responses, on the training rows or on new ones."""

from __future__ import annotations

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design import inputs
from penreg.errors import PenregError, counted, warn
from penreg.losses.classes import Classifier, roc_curve
from penreg.matrix import store
from penreg.model.choice import Choice
from penreg.model.model import Model
from penreg.prediction.new_rows import Given, new_rows
from penreg.prediction.predict import classifier
from penreg.problem.partitioned import Partitioned
from penreg.problem.rows import Problem
from penreg.resampling.partitioned import score_partitions
from penreg.resampling.scoring import score_rows


def scored_problem(model: Model, given: Given, purpose: str) -> tuple[Problem, pd.Index]:
    """The rows that are complete in every variable of the formula, and their labels."""
    if given.newdata is None:
        return model.problem(f"{purpose} without newdata"), model.trained().rows.labels
    rows = new_rows(model, given, None, ("response", "strata")).complete()
    assert rows.response is not None
    if not len(rows.used):
        raise PenregError("newdata has no complete row to score.")
    if dropped := len(rows.index) - len(rows.used):
        warn(f"{counted(dropped, 'row')} of newdata with missing values left out of {purpose}.")
    labels = rows.index[rows.used]
    response = inputs.as_response(rows.response, model.facts.response, model.loss, rows.strata, labels.__getitem__)
    loss = model.loss.read(response, np.ones(len(rows.used)) if rows.weights is None else rows.weights)
    if not len(kept := np.flatnonzero(loss.weights)):
        raise PenregError("Every weight is zero, so there is nothing to score.")
    offset = None if rows.offset is None else np.atleast_2d(rows.offset)
    problem = Problem(store(rows.transposed, loss.share), loss, offset, model.intercept)
    return (problem if len(kept) == problem.n else problem.rows(kept)), labels[kept]


def assess(model: Model, choice: Choice, given: Given) -> pd.DataFrame:
    measures, data = model.loss.measures, model.training and model.training.data
    if given.newdata is None and isinstance(data, Partitioned):
        measures = {name: measure for name, measure in measures.items() if measure.by_row}
        columns = score_partitions(data, choice.path, list(measures.values()))
    else:
        problem = scored_problem(model, given, "assess()")[0]
        columns = [score_rows(problem, choice.path, each, np.arange(problem.n)).mean for each in measures.values()]
    index = choice.labels if choice.rules else None
    return pd.DataFrame({"lambda_": choice.path.lambdas, **dict(zip(measures, columns))}, index)


def confusion(model: Model, choice: Choice, given: Given) -> pd.DataFrame:
    classes = list(classifier(model, "confusion()").classes)
    problem = scored_problem(model, given, "confusion()")[0]
    assert isinstance(problem.loss, Classifier)
    predicted, members = problem.loss.classify(choice.path.predict(problem))[0], problem.loss.counts()
    counts = np.array([members[:, predicted == k].sum(axis=1) for k in range(len(classes))])
    if np.allclose(counts, np.round(counts)):
        counts = np.round(counts).astype(int)
    return pd.DataFrame(counts, pd.Index(classes, name="Predicted"), pd.Index(classes, name="True"))


def roc_curves(model: Model, choice: Choice, given: Given) -> dict[str, tuple[Array, Array]]:
    """By label with its area. With several classes, each is set against the rest."""
    classes = classifier(model, "plot_roc()").classes
    problem, curves = scored_problem(model, given, "plot_roc()")[0], {}
    loss = problem.loss
    assert isinstance(loss, Classifier)
    for label, eta in zip(choice.labels, choice.path.predict(problem)):
        scores = loss.rankings(eta)
        for name, share, own in zip(classes[-len(scores) :], loss.membership()[-len(scores) :], scores):
            false, true = roc_curve(share, loss.weights, own)
            if np.isnan(false + true).any():
                raise PenregError(f"A ROC curve needs rows both of the class {name!r} and of others.")
            prefix = "" if choice.single else f"{label}: "
            curves[f"{prefix}{name} (AUC {np.trapezoid(true, false):.3f})"] = false, true
    return curves
