"""The result of `validate`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from penreg.display import plots
from penreg.display.calibration_plot import draw_calibration
from penreg.display.document import Block, Table, figure, interval_text
from penreg.display.page import picture
from penreg.errors import PenregError, listing
from penreg.keywords import checked
from penreg.losses.binomial import BOTH_CLASSES
from penreg.losses.cox import Cox
from penreg.model.choice import Choice
from penreg.model.model import Model
from penreg.model.sentences import data_lines, title
from penreg.prediction.predict import as_type
from penreg.prediction.scores import curves_by_class
from penreg.results import survival_figures
from penreg.results.sections import Includable, Section
from penreg.results.summary import Summary
from penreg.validation import curves, methods
from penreg.validation.validate import Verdict

MOST_CURVES = 10
_LABELS = {
    "r2": "R-squared",
    "brier": "Brier score",
    "auc": "AUC",
    "observed_expected": "Observed / expected",
    "calibration_intercept": "Calibration intercept",
    "calibration_slope": "Calibration slope",
}


class Validation(Includable):
    """How well the whole procedure predicts, from `Fit.validate`.

    Attributes
    ----------
    table : DataFrame
        By measure: `apparent`, on the rows that were fitted; `validated`; its `std_error`; and its 95% interval,
        `conf_low` and `conf_high`.

    Examples
    --------
    >>> from penreg import load_data, penlm
    >>> table = penlm("CONSO ~ POIDS", load_data("cars"), "none").validate().table
    >>> bool(table.loc["mse", "validated"] > table.loc["mse", "apparent"])
    True
    """

    _validates = True

    def __init__(self, model: Model, label: Any, verdict: Verdict) -> None:
        self._model, self._label, self._found, self.table = replace(model, training=None), label, verdict, verdict.table

    def _held_out(self, purpose: str) -> methods.HeldOut:
        if self._found.held_out is None:
            raise PenregError(
                f'{purpose} needs held-out predictions, which method="boot" does not give. Use method="cv".'
            )
        return self._found.held_out

    @property
    def predictions(self) -> Any:
        """Each row's held-out linear predictor, as from `CV.predict_held_out`."""
        found, choice = self._held_out("predictions"), Choice(self._model.path, [self._label], True)
        return as_type(self._model, choice, found.eta[None], "link", self._found.index, found.rows)

    @property
    def folds(self) -> pd.DataFrame:
        """A row for each outer fold: its `repeat`, its `fold`, its count of `rows`, and its scores.

        Calibration is judged on all the folds together, so it has no column.
        """
        if self._found.folds is None:
            raise PenregError('Only method="cv" without newdata has outer folds. The scores are in .table.')
        return self._found.folds.copy()

    @property
    def _fold_count(self) -> int:
        return 0 if self._found.folds is None else len(self._found.folds)

    @property
    def _rows(self) -> str:
        return "New rows" if self._found.on_new_rows else "Held-out rows"

    def _name(self, measure: str) -> str:
        if measure in self._model.loss.measures:
            return self._model.loss.measures[measure].full_label
        name, _, time = measure.rstrip(")").partition("(")
        return _LABELS[name] + (f" at {time}" if time else "")

    def summary(self) -> Summary:
        """The table, with how it was made and how to read it.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> "Calibration slope" in str(penlm("CONSO ~ POIDS", load_data("cars"), "none").validate().summary())
        True
        """
        table = self.table.drop(
            index=[name for name, each in self._model.loss.measures.items() if each.note == BOTH_CLASSES]
        )
        # Rounding hides the 1e-16 of an intercept that is 0 by construction.
        shown = table.mask(table.index.str.startswith("calibration")[:, None] & (table.abs() < 1e-7), 0)
        rows = [
            [self._name(name), *map(figure, values[:2]), figure(values[2], 2), interval_text(values[3], values[4], 3)]
            for name, values in zip(shown.index, shown.to_numpy())
        ]
        blocks: list[Block] = [*data_lines(self._model), *self._model.info.notes, self._found.how]
        blocks += ["", Table(["", "Apparent", "Validated", "Std. Error", "95% interval"], rows), "", *self._found.notes]
        if "calibration_slope" in self.table.index:
            blocks.append("A calibration slope below 1 means that predictions are too extreme, and above 1, too timid.")
        numbers = table[["validated", "conf_low"] if table["std_error"].notna().any() else ["validated"]]
        undefined = table.index[numbers.isna().any(axis=1)]
        if self._fold_count == 1 and isinstance(self._model.loss, Cox) and "deviance" in undefined:
            undefined = undefined.drop("deviance")
            blocks.append("The deviance has no error from one split, since its risk sets include the training rows.")
        if len(undefined):
            blocks.append(
                f"NA for {listing(undefined)}: the predictions do not vary, or too few rows or events bear on it."
            )
        return Summary(f"Validation: {title(self._model)}", blocks, self.table)

    def _curves(self) -> curves.Calibration:
        found = self._held_out("plot()")
        return curves.calibration_curves(found.loss, found, self._found.horizons, self._model.info.response)

    @checked
    def plot(self, *, ax: Any = None) -> Any:
        """Plot observed against predicted values, in groups with intervals and as a smooth curve. Returns the Axes.

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> ax = penglm("low ~ lwt + race + smoke", load_data("birthwt"), "binomial", "none").validate().plot()
        """
        drawn, quantity, is_share = self._curves()
        shown = [name for name in self.table.index if name.startswith(("calibration", "auc", "r2"))]
        caption = [f"{self._name(name)}: {figure(self.table.loc[name, 'validated'], 2)}" for name in shown]
        return draw_calibration(ax, dict(list(drawn.items())[:MOST_CURVES]), quantity, is_share, caption)

    @checked
    def plot_roc(self, *, ax: Any = None, time: Any = None) -> Any:
        """Plot the ROC curve of the held-out predictions, and return the Axes.

        It pools the folds, so its area can differ a little from the table's, which is their mean.

        Parameters
        ----------
        time : float or list, optional
            For a survival model: rows with the event by this time are set against those without it, weighted for
            censoring. By default, each of the `times` that were validated.
        ax : matplotlib.axes.Axes, optional

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> ax = penglm("low ~ lwt + race + smoke", load_data("birthwt"), "binomial", "none").validate().plot_roc()
        """
        found = self._held_out("plot_roc()")
        rows = self._rows + ", pooled (the table averages the folds)" * (self._fold_count > 1)
        if time is None and not isinstance(found.loss, Cox):
            return plots.draw_roc(ax, curves_by_class(found.loss, found.eta), rows)
        return plots.draw_roc(ax, survival_figures.roc_curves_at(found, self._found.horizons, time), rows)

    @checked
    def plot_survival(self, groups: int = 3, *, ax: Any = None) -> Any:
        """Plot Kaplan-Meier curves for groups of held-out risk, with a log-rank test, and return the Axes.

        The groups are cut at quantiles of `predictions`. Under competing risks the curves are of cumulative incidence.
        Each fold trains on the others, so across folds the p-value is that of half of ``survdiff``'s statistic.

        Parameters
        ----------
        groups : int
            From 2 to 10.
        ax : matplotlib.axes.Axes, optional

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> fit = penglm("Surv(time, status) ~ age + sex + ph.ecog", load_data("lung"), "cox", "none")
        >>> ax = fit.validate(nfolds=5).plot_survival()
        """
        found = self._held_out("plot_survival()")
        return survival_figures.plot_held_out_groups(found, groups, self._rows, self._fold_count > 1, ax)

    @checked
    def plot_scores(self, *, ax: Any = None) -> Any:
        """Plot a survival model's validated AUC and Brier score over `times`, and return the Axes.

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> fit = penglm("Surv(time, status) ~ age + sex + ph.ecog", load_data("lung"), "cox", "none")
        >>> ax = fit.validate(nfolds=5, times=[180, 365, 540]).plot_scores()
        """
        self._model.loss.need(Cox, "plot_scores()")
        rows = "Corrected for optimism" if self._found.held_out is None else self._rows
        return survival_figures.plot_scores(self.table, self._found.horizons, rows, ax)

    def _document(self) -> tuple[str, Sequence[Block]]:
        return self.summary()._document()

    def _section(self) -> Section:
        section, horizons = super()._section(), self._found.horizons
        drawings: list[tuple[str, Callable[..., Any], tuple[float, float]]] = [
            ("Held-out curves by risk group", self.plot_survival, (6.6, 5.2)),
            ("ROC curve of held-out rows", self.plot_roc, (4.8, 4.6)),
            ("Calibration plot", self.plot, (5.8, 5.6)),
        ]
        if horizons is not None and len(horizons.times) > 1:
            drawings.append(("Scores over time", self.plot_scores, (6.6, 3.8)))
        html = section.html
        for description, draw, size in drawings:
            with contextlib.suppress(PenregError):  # each suits only some families and methods
                html += picture(description, partial(_on_axes, draw), size=size)
        return Section(section.heading, html)


def _on_axes(draw: Callable[..., Any], ax: Any) -> Any:
    return draw(ax=ax)
