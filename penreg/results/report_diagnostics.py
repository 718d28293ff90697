"""The report's section on how the model fits its own rows."""

from __future__ import annotations

import functools
from functools import partial

import numpy as np

from penreg.arrays import Array
from penreg.display import plots
from penreg.display.diagnostic_plots import draw_quantiles, draw_scatter, residual_label
from penreg.display.document import Block, Table, as_html, figure
from penreg.display.estimate_plots import Series, draw_survival
from penreg.display.page import gallery, picture
from penreg.losses.base import Loss
from penreg.losses.classes import Classifier
from penreg.losses.cox import Cox
from penreg.losses.fine_gray import FineGray
from penreg.losses.kaplan_meier import cumulative_incidence
from penreg.model.choice import Choice
from penreg.model.model import Model
from penreg.model.stored import NeedsRows
from penreg.prediction import scores
from penreg.prediction.new_rows import Given

PANEL = (4.1, 3.1)  # inches: two fit side by side
_CURVES = (6.6, 4.0)
_BY_THIRDS = "curves, by thirds of the predicted risk:"
_THIRDS = ("Lowest risk", "Middle risk", "Highest risk")


def diagnostics(model: Model, choice: Choice) -> str:
    try:
        problem = model.problem("This section")
    except NeedsRows as error:
        return as_html("", [str(error)])
    values = scores.assess(model, choice, Given()).iloc[0]
    rows = [
        [
            model.loss.measures[name].full_label,
            figure(values[name] / problem.loss.total if measure.marginal else values[name]),
        ]
        for name, measure in model.loss.measures.items()  # a total is shown per row, as cross-validation shows it
    ]
    caution = "These are the rows that the model was fitted to, so they flatter it."
    text = as_html("", [caution, Table(["Measure", "Value"], rows)])
    return text + _pictures(problem.loss, model, choice)


@functools.singledispatch
def _pictures(loss: Loss, model: Model, choice: Choice) -> str:
    """Plots of residuals, unless the kind of loss has better ones."""
    eta = choice.path.predict(model.problem())[0]
    kind = loss.plotted_residuals[0]
    labels = loss.wording.fitted, residual_label(kind)
    fitted, residuals = eta[: loss.n_responses].ravel(), loss.residuals(eta, kind).ravel()
    pictures = [picture("Residuals", lambda ax: draw_scatter(ax, fitted, residuals, *labels), size=PANEL)]
    if np.subtract(*np.quantile(residuals, [0.75, 0.25])) > 0:
        pictures.append(picture("Normal Q-Q plot", lambda ax: draw_quantiles(ax, residuals, "Residual"), size=PANEL))
    return gallery(pictures)


@_pictures.register
def _classes(loss: Classifier, model: Model, choice: Choice) -> str:
    counts, curves = scores.confusion(model, choice, Given()), scores.roc_curves(model, choice, Given())
    cells = [[f"Predicted {label}", *map(figure, row)] for label, row in zip(counts.index, counts.to_numpy())]
    blocks: list[Block] = [Table(["", *(f"True {label}" for label in counts)], cells, "Confusion table")]
    return as_html("", blocks) + picture(
        "ROC curve of the training rows",
        partial(plots.draw_roc, curves=curves, rows=plots.TRAINING_ROWS),
        size=(4.8, 4.4),
    )


@_pictures.register
def _survival_by_risk(loss: Cox, model: Model, choice: Choice) -> str:
    times, risks = _observed_risks(loss, model, choice)
    draw = partial(draw_survival, times=times, curves={label: Series(1 - risk) for label, risk in risks.items()})
    return as_html("", [f"Kaplan-Meier {_BY_THIRDS}"]) + picture("Survival curves", draw, size=_CURVES)


@_pictures.register
def _incidence_by_risk(loss: FineGray, model: Model, choice: Choice) -> str:
    times, risks = _observed_risks(loss, model, choice)
    curves = {label: Series(risk) for label, risk in risks.items()}
    draw = partial(draw_survival, times=times, curves=curves, as_risks=True)
    return as_html("", [f"Aalen-Johansen {_BY_THIRDS}"]) + picture("Cumulative incidence", draw, size=_CURVES)


def _observed_risks(loss: Cox, model: Model, choice: Choice) -> tuple[Array, dict[str, Array]]:
    """The times, and the cumulative incidence in each third of the rows."""
    eta = choice.path.predict(model.problem())[0, 0]
    third = np.searchsorted(np.quantile(eta, [1 / 3, 2 / 3]), eta)
    time, status = loss.y[:2]
    times, risks = np.unique(time), {}
    for code in np.unique(third):
        own = third == code
        risk = cumulative_incidence(
            time[own], status[own], loss.competing[own], loss.weights[own], loss.start_times[own], times
        )
        name = f"{_THIRDS[code]} ({own.sum():,} rows, {int(status[own].sum()):,} events)"
        risks[name] = np.where(times <= time[own].max(), risk, np.nan)
    return times, risks
