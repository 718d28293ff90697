"""The result of `Fit.cv_alpha`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from penreg.display import plots
from penreg.display.document import Block, Shown, Table, figure
from penreg.keywords import checked
from penreg.results.path_figures import cv_axis
from penreg.results.sentences import cv_line


class AlphaSearch(Shown):
    """Cross-validation over alpha and lambda.

    Attributes
    ----------
    table : DataFrame
        A row for each alpha, with `cvm`, `cvsd` and `nzero` at its `lambda_min`.
    best : CV
        That of the alpha with the best score.

    Examples
    --------
    >>> from penreg import load_data, penlm
    >>> search = penlm("progression ~ .", load_data("diabetes")).cv_alpha([0.5, 1], nfolds=5)
    >>> search.best.fit.alpha in (0.5, 1)
    True
    """

    def __init__(self, each: Sequence[Any]) -> None:
        self._each, self._places = each, [cv._cv.curve.best for cv in each]
        rows = [
            (cv.fit.alpha, cv.lambda_min, cv.lambda_1se, cv.cvm[at], cv.cvsd[at], cv.nzero[at])
            for cv, at in zip(each, self._places)
        ]
        self.table = pd.DataFrame(rows, columns=["alpha", "lambda_min", "lambda_1se", "cvm", "cvsd", "nzero"])
        self.best = each[int((np.argmax if each[0]._cv.curve.larger_is_better else np.argmin)(self.table["cvm"]))]

    @checked
    def plot(self, *, ax: Any = None) -> Any:
        """Plot each alpha's curve with a dot at its best, and return the Axes.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> ax = penlm("progression ~ .", load_data("diabetes")).cv_alpha([0.5, 1], nfolds=5).plot()
        """
        curves = {f"alpha = {cv.fit.alpha:g}": (cv_axis(cv._cv)[0], cv.cvm) for cv in self._each}
        label = self.best._model.loss.measures[self.best.type_measure].label
        return plots.draw_curves(ax, curves, cv_axis(self.best._cv)[1], label, dot_at=self._places)

    def _document(self) -> tuple[str, Sequence[Block]]:
        best = self.best
        table = Table(["", *self.table], [["", *map(figure, row)] for row in self.table.to_numpy()])
        verdict = f"Best: alpha = {best.fit.alpha:g}, lambda.min = {figure(best.lambda_min)}."
        return "Search over alpha and lambda", [cv_line(best._model, best._cv), "", table, "", verdict]
