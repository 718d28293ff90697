"""Lambdas and coefficients."""

from __future__ import annotations

from typing import Any

import pandas as pd

from penreg.display.document import Shown
from penreg.errors import PenregError, flag
from penreg.inference import own_terms
from penreg.keywords import checked
from penreg.model import coefficients
from penreg.model.choice import Choice, by_rule, choose, choose_one, rule_name, rules_that_apply
from penreg.model.model import CvResult, Model
from penreg.resampling.criteria import OF_LIKELIHOOD


class CoefficientMethods(Shown):
    _cv: CvResult | None = None

    def __init__(self, model: Model) -> None:
        self._model = model

    def _choose(self, s: Any, whole_path: bool = False) -> Choice:
        return choose(self._model, self._cv, s, whole_path)

    def _choose_one(self, s: Any, purpose: str) -> Choice:
        return choose_one(self._model, self._cv, s, purpose)

    def __getitem__(self, rule: str) -> float:
        name = rule_name(self._model, rule)
        if name in OF_LIKELIHOOD and self._model.estimator.is_full_model:
            raise PenregError(
                f"This fit has no lambda for {rule!r} to pick. Use fit.{'BIC' if 'bic' in name else 'AIC'}()."
            )
        return float(by_rule(self._model, self._cv, name).lambdas[0])

    __iter__ = None  # without this, Python would iterate by indexing

    def _ipython_key_completions_(self) -> list[str]:
        return rules_that_apply(self._model)

    @property
    def lambda_min(self) -> float:
        """The lambda with the best cross-validated score. On a `Fit`, it is that of ``fit.cv()``."""
        return self["lambda.min"]

    @property
    def lambda_1se(self) -> float:
        """The largest lambda whose cross-validated score is within one standard error of the best."""
        return self["lambda.1se"]

    @checked
    def coef(self, s: Any = None, *, standardized: bool = False) -> Any:
        """The coefficients, with R's names in R's order.

        Parameters
        ----------
        s : float, str or list, optional
            A lambda, a rule ("lambda.min", "lambda.1se", "gcv", "loo", "hkb", "lw", "aic", "aicc", "bic", "ebic",
            "cp"), or a list of them. A lambda off the grid is solved exactly. By default a `Fit` gives its whole path,
            and a `CV` uses its own rule: "lambda.1se", unless `Fit.cv` was given another.
        standardized : bool
            Give the coefficients of columns scaled to unit variance.

        Returns
        -------
        Series or DataFrame
            A Series for one `s`; otherwise a column for each, and for each class or response.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> penlm("CONSO ~ POIDS", load_data("cars")).coef(s=0.5).round(4).to_dict()
        {'(Intercept)': 2.9702, 'POIDS': 0.0052}
        """
        return coefficients.coef(self._model, self._choose(s, whole_path=True), flag("standardized", standardized))

    @checked
    def selected(self, s: Any = None, *, terms: bool = False) -> Any:
        """The names with non-zero slopes at `s`; for a list of `s`, a dict of such lists.

        With `terms`, they are the labels of whole terms, which can be pasted into a formula.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> penlm("progression ~ .", load_data("diabetes")).selected(s=30)
        ['bmi', 'ltg']
        """
        return coefficients.selected(self._model, self._choose(s), flag("terms", terms))

    @checked
    def smooths(self, s: Any = None) -> pd.DataFrame:
        """A row for each smooth and random term.

        Returns
        -------
        DataFrame
            `edf`, the effective degrees of freedom; and `sd`, for a random effect. With ``penalty="none"``, also
            mgcv's test that a smooth is zero: `statistic`, which is F where the dispersion is estimated, and `p_value`.

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> fit = penglm("use ~ s(age) + urban + (1 | district)", load_data("contraception"), "binomial", "none")
        >>> fit.smooths()["edf"].round().to_dict()
        {'s(age)': 4.0, '(1 | district)': 32.0}
        """
        return own_terms.smooths(self._model, self._choose_one(s, "smooths()").path)

    @checked
    def ranef(self, s: Any = None) -> pd.DataFrame:
        """The random effects: `term`, `level`, `estimate`, and the term's `column`, such as ``(Intercept)``.

        With ``penalty="none"`` there is also `std_error`. It includes the uncertainty of the coefficients, so it is
        larger than lme4's `condsd`.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> penlm("log(violent) ~ law + (1 | state)", load_data("guns"), "none").ranef().shape
        (51, 5)
        """
        return own_terms.ranef(self._model, self._choose_one(s, "ranef()").path)

    @checked
    def VarCorr(self, s: Any = None) -> pd.DataFrame:
        """The variances and correlations of the random effects, as R's ``as.data.frame(VarCorr(fit))``.

        `grp` is the factor. A row with no `var2` has the variance of `var1` in `vcov`, and its root in `sdcor`. One
        with both has their covariance and their correlation. They are the same at every `s`.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> fit = penlm("Reaction ~ Days + (Days | Subject)", load_data("sleepstudy"), "none")
        >>> fit.VarCorr()["sdcor"].round(2).tolist()
        [24.74, 5.92, 0.07, 25.59]
        """
        if s is not None:
            self._choose(s)
        return own_terms.variances(self._model)

    @checked
    def absorbed(self, s: Any = None) -> pd.DataFrame:
        """The absorbed effects: `term`, `level` and `estimate`. The first level of each term after the first is 0.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> penlm("log(violent) ~ law | state + year", load_data("guns"), "none").absorbed().shape
        (74, 3)
        """
        return own_terms.absorbed(self._model, self._choose_one(s, "absorbed()").path)
