"""What the four plots of R's plot.lm show."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.display import diagnostic_plots
from penreg.errors import PenregError, one_of
from penreg.inference.influence import row_diagnostics
from penreg.model.model import Model
from penreg.path.models import Path
from penreg.validation.curves import local_lines

KINDS = ("residuals", "qq", "scale", "leverage")


def plot_diagnostics(model: Model, path: Path, which: str, ax: Any) -> Any:
    problem = model.problem("plot_diagnostics()")
    loss, labels, eta = problem.loss, model.trained().rows.labels, path.predict(problem)
    if loss.mean_labels:
        raise PenregError(f"plot_diagnostics() is for one response, not {loss.title}. Use validate().plot().")
    if one_of("which", which, KINDS) == "leverage":
        found = row_diagnostics(model, 'which="leverage"')
        return diagnostic_plots.draw_leverage(ax, found.hat, found.standardised_pearson, found.cooks_distance, labels)
    fitted, xlabel = eta[0, 0], loss.wording.fitted
    if which == "residuals":
        kind = loss.plotted_residuals[0]
        residuals = loss.residuals(eta, kind)[0, 0]
        ylabel = diagnostic_plots.residual_label(kind)
        trend = local_lines(fitted, residuals, np.ones(problem.n))
        return diagnostic_plots.draw_scatter(ax, fitted, residuals, xlabel, ylabel, trend, labels)
    standardised = _standardised(model, loss.residuals(eta, loss.plotted_residuals[1])[0, 0])
    known = np.flatnonzero(np.isfinite(standardised))
    if not len(known):
        raise PenregError("The model fits every row exactly, so it has no residuals to plot.")
    if which == "qq":
        return diagnostic_plots.draw_quantiles(ax, standardised[known], "Standardised residual", labels[known])
    x, size = fitted[known], np.sqrt(np.abs(standardised[known]))
    trend = local_lines(x, size, np.ones(len(x)))
    return diagnostic_plots.draw_scatter(ax, x, size, xlabel, "Root of |standardised residual|", trend, labels[known])


def _standardised(model: Model, residuals: Array) -> Array:
    """As R's, where rows have leverages. Otherwise by the residuals' own spread."""
    with contextlib.suppress(PenregError):
        return row_diagnostics(model, "").rstandard
    return residuals / (np.sqrt(np.mean(residuals**2)) or np.nan)
