"""The HTML report."""

from __future__ import annotations

import platform
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from penreg._version import __version__
from penreg.display import plots
from penreg.display.document import Table, as_html, figure
from penreg.display.page import page, picture
from penreg.errors import warn
from penreg.files import written
from penreg.losses.classes import Classifier
from penreg.model.answers import CvResult
from penreg.model.choice import CV_RULES, ONLY_MODEL, Choice, choose
from penreg.model.cv import default_cv
from penreg.model.model import Model, NeedsRows
from penreg.prediction import scores
from penreg.prediction.new_rows import Given
from penreg.results import path_figures, sentences, summary


def _diagnostics(model: Model, choice: Choice) -> str:
    try:
        problem = model.problem("This section")
    except NeedsRows as error:
        return as_html("", [str(error)])
    where = "" if choice.labels == [ONLY_MODEL] else f" at {choice.labels[0]}"
    values = scores.assess(model, choice, Given()).iloc[0]
    rows = [[measure.label, figure(values[name])] for name, measure in model.loss.measures.items()]
    blocks: list[Any] = [f"On the training rows{where}, so they flatter the model.", Table(["Measure", "Value"], rows)]
    if isinstance(model.loss, Classifier):
        counts = scores.confusion(model, choice, Given())
        cells = [[f"Predicted {label}", *map(figure, row)] for label, row in zip(counts.index, counts.to_numpy())]
        blocks.append(Table(["", *(f"True {label}" for label in counts)], cells, "Confusion table"))
        curves = scores.roc_curves(model, choice, Given())
        return as_html("", blocks) + picture("ROC curve", partial(plots.draw_roc, curves=curves))
    eta = choice.path.predict(problem)
    residuals = problem.loss.residuals(eta, "deviance").ravel()
    labels = ("Fitted value", "Residual") if model.loss.in_response_units else ("Linear predictor", "Deviance residual")
    panels = [lambda ax: plots.draw_residuals(ax, eta.ravel(), residuals, *labels)]
    if np.subtract(*np.quantile(residuals, [0.75, 0.25])) > 0:
        panels.append(lambda ax: plots.draw_quantiles(ax, residuals))
    return as_html("", blocks) + picture("Residual plots", *panels)


def _versions(validation: CvResult | None) -> str:
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "pandas", "numba", "formulaic"))
    seed = None if validation is None else validation.seed
    folds = "No seed was used for folds." if seed is None else f"Folds were drawn with seed {seed}."
    return as_html("", [f"penreg {__version__} on Python {platform.python_version()}, with {libraries}.", folds])


def report(model: Model, own: CvResult | None, path: Any) -> None:
    if (suffix := Path(path).suffix).lower() not in (".html", ".htm", ""):
        warn(f"A report is HTML, whatever its name, so it may not open as {suffix}. Name it .html, and convert that.")
    validation = own or (default_cv(model) if len(model.path) > 1 else None)
    sections = {"Call and data": as_html("", [*sentences.data_lines(model), *sentences.method_lines(model)])}
    if len(model.path) > 1:
        sections["Path"] = picture("Coefficient paths", partial(path_figures.plot_path, model, validation, "lambda"))
    if validation is not None:
        text = as_html("", [sentences.cv_line(model, validation), summary.cv_table(model, validation)])
        plot = picture("Cross-validation", partial(path_figures.plot_cv, model, validation))
        sections["Cross-validation"] = text + plot
    blocks = summary.result_blocks(model, validation, validation and list(CV_RULES))[1]
    sections["Coefficients"] = as_html("", blocks).replace("<b>Coefficients</b>", "")
    sections["Diagnostics"] = _diagnostics(model, choose(model, validation, None))
    sections["Versions and seed"] = _versions(validation)
    with written(path) as file:
        file.write(page(sentences.title(model), list(sections.items())).encode())
