"""Predictions, and how well they score."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from penreg.design.groupings import RandomEffect
from penreg.design.tables import is_dask
from penreg.display import plots
from penreg.errors import PenregError, flag
from penreg.inference import proportional_hazards
from penreg.keywords import checked
from penreg.model.posterior import IntervalRequest
from penreg.prediction import effects, intervals, predict, scores, surfaces, survival, terms
from penreg.prediction.new_rows import Given
from penreg.results import effect_figures, smooth_figures
from penreg.results.members.coefficients import CoefficientMethods


class PredictionMethods(CoefficientMethods):
    @checked
    def predict(
        self, newdata: Any = None, s: Any = None, *, type: str = "link", offset: Any = None, interval: str = "none",
        level: float = 0.95, unseen: str = "error", random: bool = True, vcov: str | None = None, cluster: Any = None,
    ) -> Any:  # fmt: skip
        """Predictions, with the index of `newdata`.

        They need only the columns with a non-zero coefficient at `s`, and any offset. A row that lacks one of those
        gives NaN, unless the fit had ``na_action="impute"``.

        Parameters
        ----------
        newdata : table or matrix, optional
            By default, the rows used in the fit. A Dask table gives a lazy result.
        s : float, str or list, optional
            As in `coef`. A path needs it.
        type : {"link", "response", "class", "terms"}
            The linear predictor; the mean or probability; the most likely class; or each term's centred part of the
            linear predictor. As in glmnet, a Cox "response" is exp(linear predictor), which is not centred and can
            be huge: see `effect` for hazard ratios, and `survival` for probabilities.
        offset : array or str, optional
            For a model fitted with the `offset` argument.
        interval : {"none", "confidence", "prediction"}
            Give the columns `fit`, `lwr` and `upr`. "confidence" bounds the mean, and needs ``penalty="none"``.
            "prediction" bounds a new value of a numeric response. After a penalty it comes from held-out residuals,
            and covers on average over rows, not for each one. With several classes or responses the table is long, and
            starts with `row` and `response`.
        level, vcov, cluster
            As in `infer`.
        unseen : {"error", "average", "na"}
            For a level that the training rows lacked. "average" is the mean over the known levels, by frequency.
        random : bool
            False sets every random effect to 0, and needs no column of groups. An unseen or missing group has an
            effect of 0 either way, and its prediction interval includes the variance between groups.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> fit = penlm("CONSO ~ POIDS", load_data("cars"))
        >>> fit.predict({"POIDS": [1000, 1500]}, s=0.1).round(1).tolist()
        [7.9, 11.1]
        """
        model, choice, given = self._model, self._choose(s), Given(newdata, offset, unseen)
        asked = IntervalRequest(level, vcov, cluster)
        if not flag("random", random) and model.layout.of_kind(RandomEffect):
            given = replace(given, groupings=())
        if interval == "none":
            asked.refuse_errors("without interval=")
        if interval == "none" and type != "terms":
            return predict.predict(model, choice, given, type)
        if is_dask(newdata):
            raise PenregError('interval= and type="terms" need newdata in memory. Call .compute() on it first.')
        if interval == "none":
            return terms.by_term(model, choice, given)
        return intervals.with_interval(model, self._cv, choice, given, type, interval, asked)

    @checked
    def model_matrix(self, newdata: Any = None) -> pd.DataFrame:
        """The fit's own design, with its levels, knots and filled values. By default, for the rows used.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> penlm("bwt ~ race", load_data("birthwt")).model_matrix({"race": ["white"]}).to_dict("records")
        [{'(Intercept)': 1.0, 'raceother': 0.0, 'racewhite': 1.0}]
        """
        return terms.model_matrix(self._model, Given(newdata))

    @checked
    def effect(
        self, variable: str | Sequence[str], s: Any = None, *, by: str | None = None, at: Any = None,
        type: str = "link", ref: Any = None, level: float = 0.95, vcov: str | None = None, cluster: Any = None,
    ) -> pd.DataFrame:  # fmt: skip
        """Predictions as one column of the data varies, with the others at their median or commonest level.

        Random effects are 0, and absorbed ones at their mean, unless the group is `variable` or `by`, or in `at`.

        Parameters
        ----------
        variable : str, or a list of two
            A column of the data, whatever the formula does with it. Two columns of numbers give a surface, which takes
            no `by` or `ref`. It is NaN where no row lies within a tenth of their ranges.
        s : float or str, optional
            As in `coef`.
        by : str, optional
            A second column, taken at each of its levels, or at its quartiles.
        at : dict, optional
            Other values for some columns. For `variable` and `by`, a list of them.
        type : {"link", "response"}
            Cox effects are relative to the typical row, so "response" gives hazard ratios.
        ref : optional
            A value of `variable`, to give differences from it, with their own limits. With ``type="response"`` they are
            rate ratios for a log link, odds ratios for a logit, and hazard ratios for Cox.
        level, vcov, cluster
            As in `infer`.

        Returns
        -------
        DataFrame
            The variable, `by`, `response` if there are several, and `fit`. With ``penalty="none"``, also a
            confidence interval, `lwr` and `upr`.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> list(penlm("bwt ~ ns(age, 3) * smoke", load_data("birthwt"), "none").effect("age", by="smoke"))
        ['age', 'smoke', 'fit', 'lwr', 'upr']
        """
        path, asked = self._choose_one(s, "effect()").path, IntervalRequest(level, vcov, cluster)
        if not pd.api.types.is_list_like(variable):
            return effects.effect(self._model, path, variable, by, at, type, ref, asked).table()
        return surfaces.surface(self._model, path, variable, by, at, type, ref, asked).table()

    @checked
    def plot_effect(
        self, variable: str | Sequence[str], s: Any = None, *, by: str | None = None, at: Any = None,
        type: str = "link", ax: Any = None, ref: Any = None, level: float = 0.95, vcov: str | None = None,
        cluster: Any = None,
    ) -> Any:  # fmt: skip
        """Plot `effect`, with where the training rows lie, and return the Axes. Groups are sorted by their effects.

        Two variables give a map.

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> fit = penglm("Surv(time, status == 2) ~ ns(age, 3) + log(bili)", load_data("pbc"), "cox", "none")
        >>> ax = fit.plot_effect("bili", type="response")
        """
        path, asked = self._choose_one(s, "plot_effect()").path, IntervalRequest(level, vcov, cluster)
        if not pd.api.types.is_list_like(variable):
            found = effects.effect(self._model, path, variable, by, at, type, ref, asked)
            return effect_figures.plot_effect(self._model, found, type, ax)
        found = surfaces.surface(self._model, path, variable, by, at, type, ref, asked)
        return smooth_figures.plot_surface(self._model, found, type, ax)

    @checked
    def fitted(self, s: Any = None) -> Any:
        """The fitted means of the rows used, at `s`.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> penlm("CONSO ~ POIDS", load_data("cars")).fitted(s=0.1).shape
        (27,)
        """
        return predict.predict(self._model, self._choose(s), Given(), "response")

    @checked
    def residuals(self, s: Any = None, *, type: str | None = None) -> Any:
        """The residuals of the rows used, as R gives them.

        Parameters
        ----------
        s : float, str or list, optional
            As in `coef`.
        type : {"deviance", "response", "pearson", "martingale", "schoenfeld"}, optional
            By default response residuals for `penlm`, deviance residuals for `penglm`, and martingale
            residuals for Cox. Schoenfeld's need ``penalty="none"``, and have a row for each event.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> bool(abs(penlm("CONSO ~ POIDS", load_data("cars")).residuals(s=0.1).sum()) < 1e-9)
        True
        """
        if type == "schoenfeld":
            return proportional_hazards.schoenfeld(self._model)
        return predict.residuals(self._model, self._choose(s), type)

    @checked
    def assess(
        self,
        newdata: Any = None,
        s: Any = None,
        *,
        y: Any = None,
        weights: Any = None,
        offset: Any = None,
        unseen: str = "error",
    ) -> pd.DataFrame:
        """Every measure of the family, with a row for each lambda.

        Parameters
        ----------
        newdata : table or matrix, optional
            By default, the rows used in the fit.
        s : float, str or list, optional
            As in `coef`.
        y, weights, offset : array or str, optional
            Those of `newdata`. A formula finds its response there by itself, and weights and offsets come from
            the columns that the fit named.
        unseen : {"error", "average", "na"}
            As in `predict`. Rows with a gap in any of the formula's variables are left out. A column that no
            model at `s` uses may be absent altogether.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> cars = load_data("cars")
        >>> list(penlm("CONSO ~ POIDS", cars[:20]).assess(cars[20:], s="lambda.min"))
        ['lambda_', 'mse', 'mae', 'deviance']
        """
        return scores.assess(self._model, self._choose(s, whole_path=True), Given(newdata, offset, unseen, y, weights))

    @checked
    def confusion(
        self,
        newdata: Any = None,
        s: Any = None,
        *,
        y: Any = None,
        offset: Any = None,
        unseen: str = "error",
        threshold: float = scores.EVEN_ODDS,
    ) -> pd.DataFrame:
        """Counts by predicted class (rows) and true class (columns). With weights, they are sums of those.

        Of two classes, the second is predicted where its probability is above `threshold`. The other arguments are
        those of `assess`.

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> fit = penglm("class ~ .", load_data("breast_cancer"), "binomial")
        >>> int(fit.confusion(s=0.01).to_numpy().sum())
        683
        """
        return scores.confusion(
            self._model, self._choose_one(s, "confusion()"), Given(newdata, offset, unseen, y), threshold
        )

    @checked
    def plot_roc(
        self,
        newdata: Any = None,
        s: Any = None,
        *,
        y: Any = None,
        offset: Any = None,
        ax: Any = None,
        unseen: str = "error",
    ) -> Any:
        """Plot the ROC curve, with its area, and return the Axes. The arguments are those of `assess`.

        Without `newdata` it is that of the training rows, which flatters. See ``validate().plot_roc()``.

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> ax = penglm("class ~ .", load_data("breast_cancer"), "binomial").plot_roc(s=0.01)
        """
        curves = scores.roc_curves(self._model, self._choose(s), Given(newdata, offset, unseen, y))
        return plots.draw_roc(ax, curves, plots.TRAINING_ROWS if newdata is None else "New rows")

    @checked
    def survival(
        self, newdata: Any, s: Any = None, *, times: Any = None, offset: Any = None, unseen: str = "error",
        interval: str = "none", level: float = 0.95, vcov: str | None = None, cluster: Any = None,
    ) -> pd.DataFrame:  # fmt: skip
        """A Cox model's survival curves: a row for each time, and a column for each row of `newdata`.

        Parameters
        ----------
        newdata : table or matrix
        s : float or str, optional
            As in `coef`.
        times : array, optional
            By default, every time in the training rows.
        offset, unseen
            As in `predict`.
        interval : {"none", "confidence"}
            With ``penalty="none"``, survfit's limits. The table is then long: `row`, `time`, `fit`, `lwr` and `upr`.
        level, vcov, cluster
            As in `infer`.

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> lung = load_data("lung")
        >>> fit = penglm("Surv(time, status) ~ age + sex", lung, "cox")
        >>> fit.survival(lung.head(2), s=0.01, times=[180, 365]).shape
        (2, 2)
        """
        path, asked = self._choose_one(s, "survival()").path, IntervalRequest(level, vcov, cluster)
        return survival.curves(
            self._model, path, Given(newdata, offset, unseen), times, interval, asked, as_risks=False
        ).table()

    @checked
    def plot_survival(
        self, newdata: Any, s: Any = None, *, offset: Any = None, unseen: str = "error", ax: Any = None,
        interval: str = "none", level: float = 0.95, vcov: str | None = None, cluster: Any = None,
    ) -> Any:  # fmt: skip
        """Plot `survival` as a step curve for each row of `newdata`, and return the Axes.

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> fit = penglm("Surv(time, status) ~ age + sex", load_data("lung"), "cox", "none")
        >>> ax = fit.plot_survival({"age": [60, 60], "sex": ["female", "male"]})
        """
        path, asked = self._choose_one(s, "plot_survival()").path, IntervalRequest(level, vcov, cluster)
        found = survival.curves(
            self._model, path, Given(newdata, offset, unseen), None, interval, asked, as_risks=False
        )
        return effect_figures.plot_curves(found, newdata, ax)

    @checked
    def risk(
        self, newdata: Any, s: Any = None, *, times: Any = None, offset: Any = None, unseen: str = "error",
        interval: str = "none", level: float = 0.95, vcov: str | None = None, cluster: Any = None,
    ) -> pd.DataFrame:  # fmt: skip
        """The cumulative incidence, with the arguments and the shape of `survival`.

        For Cox it is 1 less `survival`, which overstates the risk if other causes compete. For those, fit "finegray".

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> fit = penglm("Surv(time, status) ~ age + log(bili)", load_data("pbc"), "finegray", "none", cause=2)
        >>> fit.risk({"age": [50], "bili": [1.5]}, times=[1826]).round(2).to_numpy().tolist()
        [[0.19]]
        """
        path, asked = self._choose_one(s, "risk()").path, IntervalRequest(level, vcov, cluster)
        return survival.curves(
            self._model, path, Given(newdata, offset, unseen), times, interval, asked, as_risks=True
        ).table()

    @checked
    def plot_risk(
        self, newdata: Any, s: Any = None, *, offset: Any = None, unseen: str = "error", ax: Any = None,
        interval: str = "none", level: float = 0.95, vcov: str | None = None, cluster: Any = None,
    ) -> Any:  # fmt: skip
        """Plot `risk` as a step curve for each row of `newdata`, and return the Axes.

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> fit = penglm("Surv(time, status) ~ age", load_data("pbc"), "finegray", "none", cause=1)
        >>> ax = fit.plot_risk({"age": [35, 60]})
        """
        path, asked = self._choose_one(s, "plot_risk()").path, IntervalRequest(level, vcov, cluster)
        found = survival.curves(self._model, path, Given(newdata, offset, unseen), None, interval, asked, as_risks=True)
        return effect_figures.plot_curves(found, newdata, ax)
