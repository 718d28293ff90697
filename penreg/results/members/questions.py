"""The everyday questions to one fitted model: average effects, its likelihood, and its diagnostics."""

from __future__ import annotations

from typing import Any

import pandas as pd

from penreg.errors import PenregError
from penreg.inference import influence, nested
from penreg.inference.infer import find
from penreg.keywords import checked
from penreg.model import likelihood
from penreg.model.posterior import IntervalRequest
from penreg.prediction.adjusted import adjusted_means
from penreg.prediction.averages import AverageRequest, averages
from penreg.results import diagnostic_figures
from penreg.results.adjusted import AdjustedMeans
from penreg.results.averages import Averages
from penreg.results.inference import Inference
from penreg.results.members.coefficients import CoefficientMethods


class QuestionMethods(CoefficientMethods):
    def _averages(self, s: Any, request: AverageRequest) -> Averages:
        path = self._choose_one(s, f"avg_{request.question}()").path
        return Averages(averages(self._model, path, request))._of(self._model, path)

    @checked
    def avg_comparisons(
        self, variables: Any = None, s: Any = None, *, comparison: str = "difference", by: Any = None,
        newdata: Any = None, vcov: str | None = None, cluster: Any = None, level: float = 0.95, times: Any = None,
    ) -> Averages:  # fmt: skip
        """The mean change in the predicted response when a column of the data is changed in every row.

        Each level is set against the first, 1 against 0, and otherwise x + 1 against x. It is what `predict` gives on
        the changed rows, with any offset, group or stratum that the column makes. Intervals come from the delta
        method, and need ``penalty="none"``.

        Parameters
        ----------
        variables : str, list or dict, optional
            By default, every column in the formula's terms. A dict gives the two values, as in ``{"age": [40, 60]}``.
        s : float or str, optional
            As in `coef`.
        comparison : {"difference", "ratio"}
            "ratio" divides the two means, and is tested against 1 on the log scale.
        by : str or list, optional
            Columns that split the rows.
        newdata : table, optional
            Average plainly over these rows, rather than over those used, with their weights.
        vcov, cluster, level
            As in `infer`.
        times : float, optional
            For a survival model, whose response is then the risk by this time.

        Returns
        -------
        Averages
            With `tidy`, `summary` and `plot`.

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> fit = penglm("low ~ smoke * lwt + race", load_data("birthwt"), "binomial", "none")
        >>> fit.avg_comparisons({"lwt": [100, 150]}, by="smoke").tidy().shape
        (2, 10)
        """
        intervals = IntervalRequest(level, vcov, cluster)
        return self._averages(s, AverageRequest("comparisons", variables, by, newdata, times, intervals, comparison))

    @checked
    def avg_slopes(
        self, variables: Any = None, s: Any = None, *, by: Any = None, newdata: Any = None, vcov: str | None = None,
        cluster: Any = None, level: float = 0.95, times: Any = None,
    ) -> Averages:  # fmt: skip
        """The mean derivative of the predicted response, through any transformation and interaction.

        It is the slope between any steps, such as those of ``I(age >= 65)`` or ``floor(age)``.
        Factors and 0/1 columns get their comparisons. The arguments are those of `avg_comparisons`.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> fit = penlm("CONSO ~ poly(POIDS, 2)", load_data("cars"), "none")
        >>> round(float(fit.avg_slopes().tidy()["estimate"][0]), 4)
        0.0068
        """
        intervals = IntervalRequest(level, vcov, cluster)
        return self._averages(s, AverageRequest("slopes", variables, by, newdata, times, intervals))

    @checked
    def avg_predictions(
        self, variables: Any = None, s: Any = None, *, by: Any = None, newdata: Any = None, vcov: str | None = None,
        cluster: Any = None, level: float = 0.95, times: Any = None,
    ) -> Averages:  # fmt: skip
        """The mean prediction with every row set to each level, to a number's quartiles, or to a dict's values.

        With no variable it is that of the rows as they stand. The arguments are those of `avg_comparisons`.

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> fit = penglm("low ~ smoke + lwt", load_data("birthwt"), "binomial", "none")
        >>> fit.avg_predictions("smoke").tidy()["estimate"].round(2).tolist()
        [0.26, 0.4]
        """
        intervals = IntervalRequest(level, vcov, cluster)
        return self._averages(s, AverageRequest("predictions", variables, by, newdata, times, intervals))

    @checked
    def emmeans(
        self, variables: Any, s: Any = None, *, by: Any = None, at: Any = None, slope: str | None = None,
        type: str = "link", vcov: str | None = None, cluster: Any = None, level: float = 0.95,
    ) -> AdjustedMeans:  # fmt: skip
        """Adjusted means, as R's emmeans: other factors weighted equally, numbers at their means, random effects at 0.

        A number inside ``factor()`` is a factor, and one with two values is averaged over both. Offsets are at their
        mean. Intervals need ``penalty="none"``.

        Parameters
        ----------
        variables : str or list
            Columns of the data. There is a mean for each combination of their levels.
        s : float or str, optional
            As in `coef`.
        by : str or list, optional
            Columns within whose levels `pairs` compares the means.
        at : dict, optional
            The values of any column, as in ``{"age": [40, 60]}``.
        slope : str, optional
            A column of numbers. The estimates are then the means' slopes in it, as from R's ``emtrends``.
        type : {"link", "response"}
            "response" undoes the link, or a response written as ``log(y)``, after averaging.
        vcov, cluster, level
            As in `infer`.

        Returns
        -------
        AdjustedMeans
            With `tidy`, `pairs`, `summary` and `plot`.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> fit = penlm("bdi ~ baseline + treatment * factor(month) + (1 | patient)", load_data("blues"), "none")
        >>> len(fit.emmeans("treatment", by="month").pairs().tidy())
        4
        """
        path, asked = self._choose_one(s, "emmeans()").path, IntervalRequest(level, vcov, cluster)
        means = adjusted_means(self._model, path, variables, by, at, slope, type, asked)
        return AdjustedMeans(means)._of(self._model, path)

    @checked
    def logLik(self, s: Any = None) -> float:
        """R's log-likelihood, which is NaN for the quasi and Tweedie families.

        With random effects and no penalty it is the marginal one at its maximum, as lme4's after `refitML`.

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> round(penglm("low ~ lwt", load_data("birthwt"), "binomial", "none").logLik(), 2)
        -114.35
        """
        return likelihood.log_likelihood(self._model, self._choose_one(s, "logLik()").path, "logLik()").value

    @checked
    def AIC(self, s: Any = None) -> float:
        """R's AIC. A penalised fit counts its effective degrees of freedom.

        With random effects and no penalty, each variance and correlation counts. With smooths alone it is mgcv's, which
        allows for their strengths having been estimated.

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> round(penglm("low ~ lwt", load_data("birthwt"), "binomial", "none").AIC(), 2)
        232.69
        """
        return likelihood.with_parameters(self._model, self._choose_one(s, "AIC()").path, "AIC()").aic

    @checked
    def BIC(self, s: Any = None) -> float:
        """R's BIC, with parameters counted as in `AIC`. A survival model's sample size is its count of events.

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> round(penglm("low ~ lwt", load_data("birthwt"), "binomial", "none").BIC(), 2)
        239.17
        """
        return likelihood.with_parameters(self._model, self._choose_one(s, "BIC()").path, "BIC()").bic

    def vcov(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients, as ``infer().vcov()``. It needs ``penalty="none"``.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> penlm("CONSO ~ POIDS", load_data("cars"), "none").vcov().shape
        (2, 2)
        """
        if not self._model.estimator.is_full_model:
            raise PenregError('vcov() needs penalty="none". After a penalty, use infer() or bootstrap().')
        return Inference(find(self._model, None, IntervalRequest(), None)).vcov()

    def drop1(self) -> pd.DataFrame:
        """R's drop1: `penreg.anova` against the fit without each term that no interaction contains, with its AIC.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> list(penlm("bwt ~ race * smoke + lwt", load_data("birthwt"), "none").drop1().index)
        ['<none>', 'lwt', 'race:smoke']
        """
        return nested.drop1(self._model)

    def influence(self) -> pd.DataFrame:
        """Each row's `hat`, `rstandard`, `rstudent` and `cooks_distance`, for unpenalised least squares and GLMs.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> round(float(penlm("CONSO ~ POIDS", load_data("cars"), "none").influence()["hat"].sum()), 9)
        2.0
        """
        return influence.influence(self._model)

    @checked
    def plot_diagnostics(self, s: Any = None, *, which: str = "residuals", ax: Any = None) -> Any:
        """Draw one of the plots of R's plot.lm, with the three most extreme rows named, and return the Axes.

        Parameters
        ----------
        s : float or str, optional
            As in `coef`.
        which : {"residuals", "qq", "scale", "leverage"}
            The last needs ``penalty="none"``, and no smooths, random or absorbed effects.
        ax : matplotlib.axes.Axes, optional

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> ax = penlm("CONSO ~ POIDS", load_data("cars"), "none").plot_diagnostics(which="leverage")
        """
        if isinstance(s, str) and s in diagnostic_figures.KINDS:
            raise PenregError(f'The first argument is s, which picks the lambda. Write which="{s}".')
        return diagnostic_figures.plot_diagnostics(
            self._model, self._choose_one(s, "plot_diagnostics()").path, which, ax
        )


def anova(*fits: Any) -> pd.DataFrame:
    """R's anova of two or more nested fits without a penalty, on the same rows.

    Each is tested against the one before it: by F where the dispersion is estimated, and otherwise by the likelihood
    ratio. If any has random effects, all are tested by their likelihood ratios at the maximum, as in lme4.

    Returns
    -------
    DataFrame
        `df_residual` and `deviance_residual`; their changes, `df` and `deviance`; `statistic` and `p_value`.

    Examples
    --------
    >>> from penreg import anova, load_data, penlm
    >>> fit = penlm("bwt ~ smoke", load_data("birthwt"), "none")
    >>> round(float(anova(fit, fit.update(". ~ . + race"))["statistic"].iloc[1]), 2)
    9.2
    """
    if len(fits) < 2 or not all(isinstance(each, CoefficientMethods) for each in fits):
        raise PenregError("anova() takes two or more fits, as in anova(smaller, larger). For one, use fit.drop1().")
    return nested.anova([each._model for each in fits])
