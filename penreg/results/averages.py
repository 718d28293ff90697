"""The result of `avg_comparisons`, `avg_slopes` and `avg_predictions`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from penreg.display.axes import height_of_rows
from penreg.display.document import Block, Table, estimates_table
from penreg.display.estimate_plots import draw_forest
from penreg.display.page import picture
from penreg.keywords import checked
from penreg.prediction.averages import Averaged
from penreg.results.inference import MOST_PLOTTED
from penreg.results.sections import Includable, Section
from penreg.results.summary import Summary


class Averages(Includable):
    """Changes in the predicted response, or predictions, averaged over rows or over a grid.

    Examples
    --------
    >>> from penreg import load_data, penglm
    >>> fit = penglm("low ~ smoke + lwt", load_data("birthwt"), "binomial", "none")
    >>> fit.avg_comparisons().tidy()["contrast"].tolist()
    ['TRUE - FALSE', '+1']
    """

    def __init__(self, found: Averaged) -> None:
        self._found = found

    def tidy(self) -> pd.DataFrame:
        """What each row is, such as `term`, `contrast` and any `by`; and then the columns of `infer`.

        A ratio's `std_error` is its own, whereas its test and its interval are made on the log scale.

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> fit = penglm("low ~ smoke + lwt", load_data("birthwt"), "binomial", "none")
        >>> fit.avg_comparisons("smoke").tidy()[["estimate", "std_error"]].round(3).to_numpy().tolist()
        [[0.143, 0.069]]
        """
        return self._found.table.copy()

    def summary(self) -> Summary:
        """The table, with how it was made.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> "delta method" in str(penlm("CONSO ~ log(POIDS)", load_data("cars"), "none").avg_slopes().summary())
        True
        """
        found = self._found
        numbers, headings = found.table.iloc[:, -found.numbers :], {"estimate": "Ratio"} if found.is_ratio else {}
        table = estimates_table(found.labels, numbers, found.level, headings)
        shown = 2 if numbers["conf_high"].isna().all() else None if found.tests else -1
        table = Table(table.headers[:shown], [row[:shown] for row in table.rows])
        return Summary(found.title, [*found.about, "", table, "", *found.notes], self.tidy())

    @checked
    def plot(self, *, ax: Any = None) -> Any:
        """Draw the estimates with their intervals, and return the Axes. Of many, it shows the first 40.

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> ax = penglm("low ~ smoke + race", load_data("birthwt"), "binomial", "none").avg_comparisons().plot()
        """
        found, labels = self._found, self._found.labels
        numbers, xlabel = found.table.iloc[:MOST_PLOTTED, -found.numbers :], found.axis
        estimate, low, high = numbers[["estimate", "conf_low", "conf_high"]].to_numpy().T
        if np.isfinite(low).any():
            xlabel += f" and {100 * found.level:g}% interval"
        if len(labels) > MOST_PLOTTED:
            xlabel += f" (the first {MOST_PLOTTED} of {len(labels):,})"
        return draw_forest(ax, labels[:MOST_PLOTTED], estimate, low, high, xlabel, found.is_ratio)

    def _document(self) -> tuple[str, Sequence[Block]]:
        return self.summary()._document()

    def _section(self) -> Section:
        heading, text, _ = super()._section()
        size = 7.0, height_of_rows(min(len(self._found.table), MOST_PLOTTED))
        return Section(heading, text + picture(heading, lambda ax: self.plot(ax=ax), size=size))
