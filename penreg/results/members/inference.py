"""How far the estimates and the predictions can be trusted."""

from __future__ import annotations

from typing import Any

from penreg.fitting.pick import chosen_model
from penreg.inference.infer import find
from penreg.inference.to_statsmodels import to_statsmodels
from penreg.keywords import checked
from penreg.model.posterior import IntervalRequest, resampled_units
from penreg.prediction.new_rows import Given
from penreg.resampling.plan import TEN_FOLDS
from penreg.resampling.request import FoldRequest
from penreg.results.bootstrap import Bootstrap
from penreg.results.inference import Inference
from penreg.results.members.coefficients import CoefficientMethods
from penreg.results.validation import Validation
from penreg.validation.validate import validate


class InferenceMethods(CoefficientMethods):
    @checked
    def infer(
        self, terms: Any = None, *, vcov: str | None = None, cluster: Any = None, level: float = 0.95,
        n_jobs: int | None = None,
    ) -> Inference:  # fmt: skip
        """Estimates, intervals and tests for the formula's full model. They do not depend on lambda.

        With ``penalty="none"`` they are R's. With any other penalty each term is estimated by double selection:
        without a penalty, and adjusted for the columns that predict either it or the response.

        Parameters
        ----------
        terms : str or list, optional
            Terms or columns. By default, every term.
        vcov : {"classical", "HC0", "HC1", "HC2", "HC3", "CR2", "coxph"}, optional
            As in R's sandwich, clubSandwich and survival. By default "CR2" with clusters or absorbed effects, and
            otherwise "classical", or "HC3" after a penalty.
        cluster : array or str, optional
            Each row's cluster. By default, that of ``cluster()`` in the formula, or else an absorbed factor.
        level : float
        n_jobs : int, optional
            As in `Fit.cv`.

        Returns
        -------
        Inference
            With `tidy`, `anova`, `controls`, `vcov`, `summary` and `plot`.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> fit = penlm("nettfa ~ e401k + (ns(inc, 4) + ns(age, 3) + fsize + marr + male)^2", load_data("savings"))
        >>> round(float(fit.infer("e401k").tidy()["estimate"][0]))
        9
        """
        return Inference(find(self._model, terms, IntervalRequest(level, vcov, cluster), n_jobs))._of(self._model)

    @checked
    def validate(
        self, newdata: Any = None, s: Any = None, *, method: str = "cv", nfolds: int = TEN_FOLDS, foldid: Any = None,
        groups: Any = None, rolling: Any = None, splits: Any = None, repeats: int = 1, n: int = 200, times: Any = None,
        seed: int | None = 0, n_jobs: int | None = None, holdout: float | None = None, y: Any = None,
        weights: Any = None, offset: Any = None,
    ) -> Validation:  # fmt: skip
        """How well the whole procedure predicts.

        Each training set starts again from the table. It learns imputed values, levels, knots, the grid, any pilot,
        any search over alpha or gamma, and the lambda of a rule, with a `CV`'s own settings.

        Parameters
        ----------
        newdata : table or matrix, optional
            Validate on these rows instead. They keep the fit's columns of weights and clusters.
        s : float or str, optional
            As in `coef`. A path needs it.
        method : {"cv", "boot"}
            Nested cross-validation, or the optimism bootstrap, which flatters a model with many columns.
        nfolds, foldid, groups, rolling, splits, holdout, repeats, seed, n_jobs
            For the outer folds, as in `Fit.cv`. Without them, the folds keep a `CV`'s `groups` or `rolling`.
        n : int
            Resamples, for "boot".
        times : list, optional
            For survival models: when to score the Brier score, the AUC and calibration.
        y, weights, offset : array or str, optional
            Those of `newdata`, as in `assess`.

        Returns
        -------
        Validation
            With `table`, `folds`, `predictions`, `summary()`, `plot()` and other plots.

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> cv = penglm("Surv(time, status) ~ age + sex + ph.ecog", load_data("lung"), "cox", nlambda=10).cv(3)
        >>> list(cv.validate(nfolds=3, times=[365]).table.index)
        ['deviance', 'C', 'brier(365)', 'auc(365)', 'calibration_slope', 'observed_expected(365)']
        """
        label, model = self._choose_one(s, "validate()").labels[0], chosen_model(self._model, self._cv, s)
        folds = FoldRequest(nfolds, foldid, rolling, splits, groups, holdout, repeats, seed=seed)
        verdict = validate(model, Given(newdata, offset, "average", y, weights), method, folds, n, times, n_jobs)
        return Validation(model, label, verdict)._of(model, model.path)

    @checked
    def bootstrap(
        self, s: Any = None, *, n: int = 1000, groups: Any = None, seed: int | None = 0, n_jobs: int | None = None
    ) -> Bootstrap:
        """Refit at one lambda on `n` resamples of the rows, or of whole `groups`, given as in `Fit.cv`.

        By default the groups are a `CV`'s own, or those of ``cluster()``, or of a random or absorbed factor.

        Returns
        -------
        Bootstrap
            With `draws`, `summary()` and `plot()`.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> penlm("CONSO ~ POIDS", load_data("cars"), "ridge").bootstrap(s=0.1, n=50).draws.shape
        (50, 2)
        """
        path, model = self._choose_one(s, "bootstrap()").path, self._model
        model.problem("bootstrap()")
        units = resampled_units(model, path, groups, self._cv.request if self._cv else None)
        return Bootstrap(model, path, n, units, groups is False, seed, n_jobs)

    @checked
    def to_statsmodels(self, s: Any = None) -> Any:
        """statsmodels' results for the unpenalised model on the columns selected at `s`, for diagnostics.

        It warns that its p-values ignore the selection.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> fit = penlm("CONSO ~ POIDS", load_data("cars"), penalty="none")
        >>> round(float(fit.to_statsmodels().rsquared), 3)
        0.893
        """
        return to_statsmodels(self._model, self._choose_one(s, "to_statsmodels()"))
