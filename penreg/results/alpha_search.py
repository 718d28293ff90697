"""The result of `Fit.cv_alpha` and `Fit.cv_gamma`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas as pd

from penreg.display import plots
from penreg.display.document import Block, Table, figure
from penreg.display.page import picture
from penreg.fitting.search import Search
from penreg.keywords import checked
from penreg.model.model import CvResult
from penreg.model.sentences import cv_line
from penreg.results.path_figures import cv_axis
from penreg.results.sections import Includable, Section


class AlphaSearch(Includable):
    """Cross-validation over lambda, and alpha or gamma.

    Attributes
    ----------
    table : DataFrame
        A row for each alpha or gamma, with `cvm`, `cvsd` and `nzero` at its `lambda_min`.
    best : CV
        That of the row with the best score.

    Examples
    --------
    >>> from penreg import load_data, penlm
    >>> search = penlm("progression ~ .", load_data("diabetes")).cv_alpha([0.5, 1], nfolds=5)
    >>> search.best.fit.alpha in (0.5, 1)
    True
    """

    def __init__(self, search: Search, each: Sequence[CvResult], best_at: int, best: Any) -> None:
        self._name, self._values, self._each, self._best_at, self.best = (
            search.parameter,
            search.values,
            each,
            best_at,
            best,
        )
        self._places = [cv.curve.best for cv in each]
        rows = [
            (value, *cv.path.lambdas[[at, cv.curve.within_one_se]], cv.curve.cvm[at], cv.curve.cvsd[at], cv.nzero[at])
            for value, cv, at in zip(search.values, each, self._places)
        ]
        self.table = pd.DataFrame(rows, columns=[self._name, "lambda_min", "lambda_1se", "cvm", "cvsd", "nzero"])

    @checked
    def plot(self, *, ax: Any = None) -> Any:
        """Plot each curve with a dot at its best, and return the Axes.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> ax = penlm("progression ~ .", load_data("diabetes")).cv_alpha([0.5, 1], nfolds=5).plot()
        """
        curves = {
            f"{self._name} = {value:g}": (cv_axis(cv)[0], cv.curve.cvm) for value, cv in zip(self._values, self._each)
        }
        label = self.best._model.loss.measures[self.best.type_measure].label
        return plots.draw_curves(ax, curves, cv_axis(self.best._cv)[1], label, dot_at=self._places)

    def _document(self) -> tuple[str, Sequence[Block]]:
        best = self.best
        table = Table(["", *self.table], [["", *map(figure, row)] for row in self.table.to_numpy()])
        verdict = f"Best: {self._name} = {self._values[self._best_at]:g}, lambda.min = {figure(best.lambda_min)}."
        return f"Search over {self._name} and lambda", [cv_line(best._model, best._cv), "", table, "", verdict]

    def _section(self) -> Section:
        heading, text, _ = super()._section()
        return Section(heading, text + picture(f"Errors for each {self._name}", lambda ax: self.plot(ax=ax)))
