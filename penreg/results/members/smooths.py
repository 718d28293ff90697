"""Drawing and checking smooths."""

from __future__ import annotations

from typing import Any

import pandas as pd

from penreg.errors import flag
from penreg.keywords import checked
from penreg.losses.family import Tweedie
from penreg.model.posterior import IntervalRequest
from penreg.prediction.k_check import k_check
from penreg.results import smooth_figures
from penreg.results.members.coefficients import CoefficientMethods


class SmoothMethods(CoefficientMethods):
    @checked
    def plot_smooths(
        self,
        s: Any = None,
        *,
        residuals: bool = False,
        level: float = 0.95,
        vcov: str | None = None,
        cluster: Any = None,
        axes: Any = None,
    ) -> Any:
        """Plot each smooth's part of the linear predictor, as mgcv's ``plot.gam`` does.

        A curve has a rug of its rows, and with ``penalty="none"`` a band. The curves share one scale. A surface is
        a map that is blank far from the data, and a smooth of three variables is three such maps.

        Parameters
        ----------
        s : float or str, optional
            As in `coef`.
        residuals : bool
            Add the partial residuals to each curve.
        level, vcov, cluster
            As in `infer`.
        axes : sequence of matplotlib Axes, optional
            One for each panel. By default, a new figure's.

        Returns
        -------
        ndarray
            The panels' Axes, in the order of `smooths`.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> fit = penlm("progression ~ s(bmi) + s(age) + sex", load_data("diabetes"), "none")
        >>> [ax.get_xlabel() for ax in fit.plot_smooths(residuals=True)]
        ['bmi', 'age']
        """
        path = self._choose_one(s, "plot_smooths()").path
        return smooth_figures.plot_smooths(
            self._model, path, flag("residuals", residuals), IntervalRequest(level, vcov, cluster), axes
        )

    @checked
    def k_check(self, s: Any = None) -> pd.DataFrame:
        """Whether each smooth's `k` is large enough, as mgcv's ``k.check``.

        A small `p_value` with an `edf` near `k` calls for a refit with twice the `k`. With a lower `edf`, it points
        to something else that the model lacks, such as a term or a correlation between rows.

        Parameters
        ----------
        s : float or str, optional
            As in `coef`.

        Returns
        -------
        DataFrame
            For each smooth: `k`, the most degrees of freedom that it could have; its `edf`; `k_index`, the residuals'
            variance between neighbouring rows as a share of their whole variance; and `p_value`, the chance of so low
            an index, from 999 shuffles with a fixed seed. Of over 5,000 rows, that many are drawn.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> penlm("progression ~ s(bmi) + s(age, k = 5)", load_data("diabetes"), "none").k_check()["k"].to_dict()
        {'s(bmi)': 9, 's(age)': 4}
        """
        return k_check(self._model, self._choose_one(s, "k_check()").path)

    @property
    def var_power(self) -> float | None:
        """The power of the mean in a Tweedie model's variance, which ``family="tw"`` estimates.

        It is None for families other than that and ``"tweedie"``.

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> round(penglm("HmRun ~ s(AtBat)", load_data("hitters"), "tw", "none").var_power, 1)
        1.3
        """
        loss = self._model.loss
        return float(loss.family.var_power) if isinstance(loss, Tweedie) else None
