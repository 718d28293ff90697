"""Predictions, and how well they score."""

from __future__ import annotations

from typing import Any

import pandas as pd

from penreg.display import plots
from penreg.keywords import checked
from penreg.prediction import predict, scores, survival
from penreg.prediction.scores import ToScore
from penreg.results.members.choosing import Choosing


class Predicting(Choosing):
    @checked
    def predict(self, newdata: Any = None, s: Any = None, *, type: str = "link", offset: Any = None) -> Any:
        """Predictions, with the index of `newdata`. A row with a missing predictor gives NaN.

        Parameters
        ----------
        newdata : table or matrix, optional
            By default, the rows used in the fit. A Dask table gives a lazy result.
        s : float, str or list, optional
            As in `coef`. A path needs it.
        type : {"link", "response", "class"}
            The linear predictor; the mean, probability or relative risk; or the most likely class.
        offset : array or str, optional
            For a model fitted with the `offset` argument.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> fit = penlm("CONSO ~ POIDS", load_data("cars"))
        >>> fit.predict({"POIDS": [1000, 1500]}, s=0.1).round(1).tolist()
        [7.9, 11.1]
        """
        return predict.predict(self._model, self._choose(s), newdata, type, offset)

    @checked
    def fitted(self, s: Any = None) -> Any:
        """The fitted means of the rows used, at `s`.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> penlm("CONSO ~ POIDS", load_data("cars")).fitted(s=0.1).shape
        (27,)
        """
        return predict.predict(self._model, self._choose(s), None, "response")

    @checked
    def residuals(self, s: Any = None, *, type: str | None = None) -> Any:
        """The residuals of the rows used, as R gives them.

        Parameters
        ----------
        s : float, str or list, optional
            As in `coef`.
        type : {"deviance", "response", "pearson", "martingale"}, optional
            By default response residuals for `penlm`, deviance residuals for `penglm`, and martingale
            residuals for Cox.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> bool(abs(penlm("CONSO ~ POIDS", load_data("cars")).residuals(s=0.1).sum()) < 1e-9)
        True
        """
        return predict.residuals(self._model, self._choose(s), type)

    @checked
    def assess(
        self, newdata: Any = None, s: Any = None, *, y: Any = None, weights: Any = None, offset: Any = None
    ) -> pd.DataFrame:
        """Every measure of the family, with a row for each lambda.

        Parameters
        ----------
        newdata : table or matrix, optional
            By default, the rows used in the fit.
        s : float, str or list, optional
            As in `coef`.
        y, weights, offset : array or str, optional
            Those of `newdata`. A formula finds its response there by itself.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> cars = load_data("cars")
        >>> list(penlm("CONSO ~ POIDS", cars[:20]).assess(cars[20:], s="lambda.min"))
        ['lambda_', 'mse', 'mae', 'deviance']
        """
        return scores.assess(self._model, self._choose(s, whole_path=True), ToScore(newdata, y, weights, offset))

    @checked
    def confusion(self, newdata: Any = None, s: Any = None, *, y: Any = None, offset: Any = None) -> pd.DataFrame:
        """Counts by predicted class (rows) and true class (columns). The arguments are those of `assess`.

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> fit = penglm("class ~ .", load_data("breast_cancer"), "binomial")
        >>> int(fit.confusion(s=0.01).to_numpy().sum())
        683
        """
        return scores.confusion(self._model, self._choose_one(s, "confusion()"), ToScore(newdata, y, None, offset))

    @checked
    def plot_roc(self, newdata: Any = None, s: Any = None, *, y: Any = None, offset: Any = None, ax: Any = None) -> Any:
        """Plot the ROC curve, with its area, and return the Axes. The arguments are those of `assess`.

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> ax = penglm("class ~ .", load_data("breast_cancer"), "binomial").plot_roc(s=0.01)
        """
        return plots.draw_roc(ax, scores.roc_curves(self._model, self._choose(s), ToScore(newdata, y, None, offset)))

    @checked
    def survival(self, newdata: Any, s: Any = None, *, times: Any = None, offset: Any = None) -> pd.DataFrame:
        """A Cox model's survival curves: a row for each time, and a column for each row of `newdata`.

        Parameters
        ----------
        newdata : table or matrix
        s : float or str, optional
            As in `coef`.
        times : array, optional
            By default, every time in the training rows.
        offset : array or str, optional
            For a model fitted with the `offset` argument.

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> lung = load_data("lung")
        >>> fit = penglm("Surv(time, status) ~ age + sex", lung, "cox")
        >>> fit.survival(lung.head(2), s=0.01, times=[180, 365]).shape
        (2, 2)
        """
        return survival.survival(self._model, self._choose_one(s, "survival()"), newdata, times, offset)
