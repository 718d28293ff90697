"""The result of `compare`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from penreg.display.axes import height_of_rows
from penreg.display.document import Block, Table, figure, interval_text
from penreg.display.estimate_plots import draw_forest
from penreg.display.page import picture
from penreg.errors import PenregError
from penreg.fitting.pick import chosen_model
from penreg.keywords import checked
from penreg.resampling.plan import TEN_FOLDS
from penreg.resampling.request import FoldRequest
from penreg.results.members.coefficients import CoefficientMethods
from penreg.results.model_table import by_name
from penreg.results.sections import Includable, Section
from penreg.results.summary import Summary
from penreg.validation import comparison
from penreg.validation.limits import BETWEEN_FOLDS

PAIRED = f"Differences are paired by fold. {BETWEEN_FOLDS}"


class Comparison(Includable):
    """Several models, validated on the same folds.

    Attributes
    ----------
    table : DataFrame
        By name: `score` and `std_error`; `difference` from the best and its paired `difference_se`; `nzero`; and
        the difference's 95% interval, `conf_low` and `conf_high`.

    Examples
    --------
    >>> from penreg import compare, load_data, penlm
    >>> fit = penlm("CONSO ~ POIDS", load_data("cars"), "none")
    >>> compare({"weight": fit, "nothing": fit.update(". ~ 1")}).table["score"].idxmin()
    'weight'
    """

    def __init__(self, found: comparison.Compared) -> None:
        self.table, self._label, self._how, self._notes = found

    def summary(self) -> Summary:
        """The table, with how it was made.

        Examples
        --------
        >>> from penreg import compare, load_data, penlm
        >>> fit = penlm("CONSO ~ POIDS", load_data("cars"), "none")
        >>> "paired" in str(compare([fit, fit.update(". ~ 1")]).summary())
        True
        """
        rows = [
            [
                name,
                figure(row.score),
                figure(row.std_error, 2),
                figure(row.difference),
                figure(row.difference_se, 2),
                interval_text(row.conf_low, row.conf_high) if row.difference else "",
                str(row.nzero),
            ]
            for name, row in zip(self.table.index, self.table.itertuples())
        ]
        table = Table(["", self._label, "SE", "Less the best", "Paired SE", "95% interval", "Non-zero"], rows)
        return Summary("Comparison of models", [self._how, "", table, "", *self._notes, PAIRED], self.table)

    @checked
    def plot(self, *, ax: Any = None) -> Any:
        """Plot each model's difference from the best, with its interval, and return the Axes.

        Examples
        --------
        >>> from penreg import compare, load_data, penlm
        >>> fit = penlm("CONSO ~ POIDS", load_data("cars"), "none")
        >>> ax = compare([fit, fit.update(". ~ 1")]).plot()
        """
        table = self.table.sort_values("difference", key=np.abs)
        difference, low, high = table[["difference", "conf_low", "conf_high"]].to_numpy().T
        xlabel = f"{self._label}, less the best model's, and 95% interval"
        return draw_forest(ax, list(table.index), difference, low, high, xlabel)

    def _document(self) -> tuple[str, Sequence[Block]]:
        return self.summary()._document()

    def _section(self) -> Section:
        heading, text, _ = super()._section()
        size = 7.0, height_of_rows(len(self.table))
        return Section(
            heading, text + picture("Differences from the best model", lambda ax: self.plot(ax=ax), size=size)
        )


@checked
def compare(
    models: Any, s: Any = None, *, type_measure: str | None = None, nfolds: int = TEN_FOLDS, foldid: Any = None,
    groups: Any = None, rolling: Any = None, splits: Any = None, repeats: int = 1, seed: int | None = 0,
    n_jobs: int | None = None,
) -> Comparison:  # fmt: skip
    """Validate several models on the same outer folds of the rows that they share.

    Parameters
    ----------
    models : dict or list
        Fits and CVs of one response.
    s : float or str, optional
        Which model of each path. A `CV` uses its own rule by default. A rule is applied afresh in each fold.
    type_measure : str, optional
        By default, the first model's. It must mean the same for all of them.
    nfolds, foldid, groups, rolling, splits, repeats, seed, n_jobs
        As in `Fit.cv`, for the first model's data. Without them, the folds keep a `CV`'s `groups` or `rolling`.

    Returns
    -------
    Comparison
        With `table`, `summary()` and `plot()`.

    Examples
    --------
    >>> from penreg import compare, load_data, penlm
    >>> lasso = penlm("progression ~ .", load_data("diabetes"))
    >>> list(compare({"lasso": lasso, "OLS": lasso.update(penalty="none")}, "lambda.min", nfolds=3).table)
    ['score', 'std_error', 'difference', 'difference_se', 'nzero', 'conf_low', 'conf_high']
    """
    folds, chosen = FoldRequest(nfolds, foldid, rolling, splits, groups, repeats=repeats, seed=seed), {}
    for name, each in by_name(models, "compare()").items():
        if not isinstance(each, CoefficientMethods):
            raise PenregError(f"compare() takes fits and CVs, but {name} is a {type(each).__name__}.")
        each._model.problem("compare()")
        chosen[name] = chosen_model(each._model, each._cv, s if len(each._model.path) > 1 else None)
    return Comparison(comparison.compare(chosen, type_measure, folds, n_jobs))
