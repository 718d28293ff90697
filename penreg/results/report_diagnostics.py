"""The report's section on how the model fits its own rows."""

from __future__ import annotations

import functools
from functools import partial

import numpy as np

from penreg.display import plots
from penreg.display.diagnostic_plots import draw_quantiles, draw_scatter, residual_label
from penreg.display.document import Block, Table, as_html, figure
from penreg.display.page import gallery, picture
from penreg.losses.base import Loss
from penreg.losses.classes import Classifier
from penreg.losses.cox import Cox
from penreg.losses.fine_gray import FineGray
from penreg.model.choice import Choice
from penreg.model.model import Model
from penreg.model.stored import NeedsRows
from penreg.prediction import scores
from penreg.prediction.new_rows import Given
from penreg.results.survival_figures import plot_groups, whose_curves
from penreg.validation.risk_groups import risk_groups

PANEL = (4.1, 3.1)  # inches: two fit side by side


def diagnostics(model: Model, choice: Choice, is_validated: bool) -> str:
    """Where a validation shows how well classes or risks are told apart, the training rows' pictures would mislead."""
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
    if is_validated and isinstance(problem.loss, Classifier | Cox):
        return text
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
def _by_risk(loss: Cox, model: Model, choice: Choice) -> str:
    draw = partial(plot_groups, loss, risk_groups(choice.path.predict(model.problem())[0, 0], 3))
    caption = as_html("", [f"{whose_curves(loss)} curves, by thirds of the predicted risk:"])
    what = "Cumulative incidence" if isinstance(loss, FineGray) else "Survival curves"
    return caption + picture(what, draw, size=(6.6, 4.8))
