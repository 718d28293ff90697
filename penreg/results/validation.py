"""The result of `validate`."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from penreg.display import plots
from penreg.display.calibration_plot import draw_calibration
from penreg.display.document import Block, Table, figure, interval_text
from penreg.display.page import picture
from penreg.errors import PenregError, listing
from penreg.keywords import checked
from penreg.model.choice import Choice
from penreg.model.model import Model
from penreg.model.sentences import data_lines, title
from penreg.prediction.predict import as_type
from penreg.prediction.scores import curves_by_class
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
        # Rounding hides the 1e-16 of an intercept that is 0 by construction.
        shown = self.table.mask(self.table.index.str.startswith("calibration")[:, None] & (self.table.abs() < 1e-7), 0)
        rows = [
            [self._name(name), *map(figure, values[:2]), figure(values[2], 2), interval_text(values[3], values[4], 3)]
            for name, values in zip(shown.index, shown.to_numpy())
        ]
        blocks: list[Block] = [*data_lines(self._model), *self._model.info.notes, self._found.how]
        blocks += ["", Table(["", "Apparent", "Validated", "Std. Error", "95% interval"], rows), "", *self._found.notes]
        if "calibration_slope" in self.table.index:
            blocks.append("A calibration slope below 1 means that predictions are too extreme, and above 1, too timid.")
        numbers = self.table[["validated", "conf_low"] if self.table["std_error"].notna().any() else ["validated"]]
        if len(undefined := self.table.index[numbers.isna().any(axis=1)]):
            blocks.append(
                f"NA for {listing(undefined)}: the predictions do not vary, or too few rows or events bear on it."
            )
        return Summary(f"Validation: {title(self._model)}", blocks, self.table)

    @property
    def _can_plot(self) -> bool:
        try:
            return bool(self._curves())
        except PenregError:
            return False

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
    def plot_roc(self, *, ax: Any = None) -> Any:
        """Plot the ROC curve of the held-out predictions, and return the Axes.

        It pools the folds, so its area can differ a little from the table's, which is their mean.

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> ax = penglm("low ~ lwt + race + smoke", load_data("birthwt"), "binomial", "none").validate().plot_roc()
        """
        found = self._held_out("plot_roc()")
        return plots.draw_roc(ax, curves_by_class(found.loss, found.eta), "Held-out rows")

    def _document(self) -> tuple[str, Sequence[Block]]:
        return self.summary()._document()

    def _section(self) -> Section:
        heading, text, _ = super()._section()
        with contextlib.suppress(PenregError):  # only a classifier with held-out predictions has one
            text += picture("ROC curve of held-out rows", lambda ax: self.plot_roc(ax=ax), size=(4.8, 4.6))
        if self._can_plot:
            text += picture("Calibration plot", lambda ax: self.plot(ax=ax), size=(5.8, 5.6))
        return Section(heading, text)
