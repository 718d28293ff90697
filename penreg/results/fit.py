"""`Fit` and `CV`. Each member is a docstring and a call to a function in another file."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.display.document import Block
from penreg.errors import PenregError, flag, suggest
from penreg.keywords import checked
from penreg.results import coefficients, figures, predict, refitting, report, saving, summary
from penreg.results.agghoo import Agghoo
from penreg.results.alpha_search import AlphaSearch
from penreg.results.bootstrap import Bootstrap
from penreg.results.choice import RULES, Choice, by_rule, choose, choose_one, rule_name
from penreg.results.folds import TEN_FOLDS, Validation, default_validation, validate
from penreg.results.model import Model
from penreg.results.stability import Stability
from penreg.results.summary import Shown, Summary
from penreg.selection.criteria import variance_inflation


def _where_to_find(name: str, members: list[str]) -> str:
    if name == "plot":
        return "Use plot_path(), or cv().plot()."
    if name in dir(Fit) or name in dir(CV):
        return f"Use {'cv.fit' if name in dir(Fit) else 'fit.cv()'}.{name}."
    return suggest(name, [member for member in members if not member.startswith("_")])


class _Models(Shown):
    """The members that take `s`, which a fit and its cross-validation share."""

    _own: Validation | None = None

    def __init__(self, model: Model) -> None:
        self._model = model

    def _choose(self, s: Any, whole_path: bool = False) -> Choice:
        return choose(self._model, self._own, s, whole_path)

    def __getitem__(self, rule: str) -> float:
        return float(by_rule(self._model, self._own, rule_name(rule)).lambdas[0])

    def __getattr__(self, name: str) -> Any:
        hint = "" if name.startswith("_") else _where_to_find(name, dir(self))
        raise AttributeError(f"A {type(self).__name__} has no {name!r}. {hint}".strip())

    __iter__ = None  # without this, Python would iterate by indexing

    def _ipython_key_completions_(self) -> list[str]:
        return list(RULES)

    @property
    def lambda_min(self) -> float:
        """The lambda with the best cross-validated score. On a `Fit`, it is that of ``fit.cv()``."""
        return self["lambda.min"]

    @property
    def lambda_1se(self) -> float:
        """The largest lambda whose cross-validated score is within one standard error of the best."""
        return self["lambda.1se"]

    @checked
    def at(
        self, s: Any = None, *, size: int | None = None, edf: float | None = None, bound: float | None = None
    ) -> Fit:
        """One model of the path, as a `Fit`. Give one of the arguments.

        Parameters
        ----------
        s : float or str, optional
            A lambda, or a rule such as "lambda.min".
        size : int, optional
            A count of non-zero slopes: the last model of the path that has that many.
        edf : float, optional
            Effective degrees of freedom, without the intercept.
        bound : float, optional
            A bound on ``alpha * L1 + (1 - alpha) * L2sq`` of the standardised coefficients.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> penlm("progression ~ .", load_data("diabetes")).at(size=2).selected()
        ['bmi', 'ltg']
        """
        return Fit(refitting.one_model(self._model, self._own, {"s": s, "size": size, "edf": edf, "bound": bound}))

    @checked
    def coef(self, s: Any = None, *, standardized: bool = False) -> Any:
        """The coefficients, with R's names in R's order.

        Parameters
        ----------
        s : float, str or list, optional
            A lambda, a rule ("lambda.min", "lambda.1se", "gcv", "loo", "hkb", "lw", "aic", "bic"), or a list
            of them. A lambda off the grid is solved exactly. By default a `Fit` gives its whole path, and a
            `CV` uses "lambda.1se".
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
    def selected(self, s: Any = None) -> Any:
        """The names with non-zero slopes at `s`; for a list of `s`, a dict of such lists.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> penlm("progression ~ .", load_data("diabetes")).selected(s=30)
        ['bmi', 'ltg']
        """
        return coefficients.selected(self._model, self._choose(s))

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
        return predict.assess(self._model, self._choose(s, whole_path=True), newdata, y, weights, offset)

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
        return predict.confusion(self._model, choose_one(self._model, self._own, s, "confusion()"), newdata, y, offset)

    @checked
    def plot_roc(self, newdata: Any = None, s: Any = None, *, y: Any = None, offset: Any = None, ax: Any = None) -> Any:
        """Plot the ROC curve, with its area, and return the Axes. The arguments are those of `assess`.

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> ax = penglm("class ~ .", load_data("breast_cancer"), "binomial").plot_roc(s=0.01)
        """
        return figures.plots.draw_roc(ax, predict.roc_curves(self._model, self._choose(s), newdata, y, offset))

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
        return predict.survival(
            self._model, choose_one(self._model, self._own, s, "survival()"), newdata, times, offset
        )

    @checked
    def summary(self, s: Any = None) -> Summary:
        """The call, the rows used, how lambda was chosen, the coefficients and measures of fit.

        With no `s`, a path shows "lambda.min" and "lambda.1se" side by side. Penalised coefficients get no
        p-values. With ``penalty="none"`` this is R's summary.lm or summary.glm.

        Returns
        -------
        Summary
            It prints as text, shows as HTML, and has `to_markdown`, `to_latex` and `coefficients`.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> list(penlm("CONSO ~ POIDS + PUISSANCE", load_data("cars")).summary().coefficients)
        ['lambda.min', 'lambda.1se']
        """
        return summary.summarise(self._model, self._own, s)

    @checked
    def plot_path(self, xvar: str = "lambda", *, ax: Any = None) -> Any:
        """Plot the standardised coefficients along the path, and return the Axes.

        Parameters
        ----------
        xvar : {"lambda", "norm", "dev", "df"}
            Lambda, the L1 norm, the deviance explained, or the count of non-zero slopes.
        ax : matplotlib.axes.Axes, optional

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> ax = penlm("progression ~ .", load_data("diabetes")).plot_path()
        """
        return figures.plot_path(self._model, self._own, xvar, ax)

    @checked
    def trace(self, s: Any = None) -> Any:
        """For the solvers "gd" and "sgd": the objective at `s` by epoch, from epoch 0, its start.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> fit = penlm("CONSO ~ POIDS", load_data("cars"), lambda_=0.1, solver="sgd", control={"epochs": 5})
        >>> len(fit.trace())
        6
        """
        return figures.trace(self._choose(s))

    @checked
    def plot_trace(self, s: Any = None, *, ax: Any = None) -> Any:
        """Plot `trace`, and return the Axes.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> ax = penlm("CONSO ~ POIDS + PUISSANCE", load_data("cars"), lambda_=0.1, solver="gd").plot_trace()
        """
        return figures.plot_trace(self._choose(s), ax)

    @checked
    def bootstrap(self, s: Any = None, *, n: int = 1000, seed: int | None = 0, n_jobs: int | None = None) -> Bootstrap:
        """Refit at one lambda on `n` resamples of the rows.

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
        return Bootstrap(self._model, choose_one(self._model, self._own, s, "bootstrap()").path, n, seed, n_jobs)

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
        return coefficients.to_statsmodels(self._model, choose_one(self._model, self._own, s, "to_statsmodels()"))

    @checked
    def report(self, path: Any) -> None:
        """Write one self-contained HTML file: call, data, path, cross-validation, coefficients and diagnostics.

        Examples
        --------
        >>> import tempfile
        >>> from penreg import load_data, penlm
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     penlm("CONSO ~ POIDS + PUISSANCE", load_data("cars")).report(f"{folder}/cars.html")
        """
        report.report(self._model, self._own, path)

    @checked
    def save(self, path: Any) -> None:
        """Write one model file, for `penreg.load`. It holds the solution at each rule, and no training rows.

        Examples
        --------
        >>> import tempfile
        >>> from penreg import load_data, penlm
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     penlm("CONSO ~ POIDS", load_data("cars")).save(f"{folder}/cars.penreg")
        """
        saving.save(self._model, self._own, path)


class Fit(_Models):
    """A path of penalised models, or one model, from `penlm`, `penglm` or `fit_matrix`. It never changes.

    ``fit[rule]`` gives the lambda of a rule, such as ``fit["lambda.1se"]`` or ``fit["gcv"]``.

    Examples
    --------
    >>> from penreg import load_data, penlm
    >>> fit = penlm("CONSO ~ CYLINDREE + PUISSANCE + POIDS", load_data("cars"), penalty="ridge")
    >>> fit.lambda_min <= fit["lambda.1se"]
    True
    """

    def _document(self) -> tuple[str, Sequence[Block]]:
        return summary.title(self._model), summary.overview(self._model)

    @property
    def lambdas(self) -> Array:
        """The lambdas of the path, in decreasing order."""
        return self._model.path.lambdas.copy()

    @property
    def df(self) -> Array:
        """The count of non-zero slopes at each lambda."""
        return self._model.path.df

    @property
    def dev_ratio(self) -> Array:
        """The share of the null deviance explained at each lambda."""
        return self._model.path.dev_ratio

    @property
    def kkt(self) -> Array:
        """The violation of the optimality conditions at each lambda; NaN where that means nothing."""
        return self._model.path.kkt.copy()

    @property
    def nobs(self) -> int:
        """The number of rows used: complete, and of positive weight."""
        return self._model.facts.nobs

    @property
    def formula(self) -> str | None:
        """The formula, or None for `fit_matrix`."""
        return getattr(self._model.layout, "formula", None)

    @property
    def alpha(self) -> float:
        """The L1 share of the penalty."""
        return self._model.facts.alpha

    @checked
    def confint(self, level: float = 0.95) -> pd.DataFrame:
        """R's confidence intervals, by profile likelihood for a GLM. Only with ``penalty="none"``.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> list(penlm("CONSO ~ POIDS", load_data("cars"), penalty="none").confint())
        ['2.5 %', '97.5 %']
        """
        return coefficients.confint(self._model, level)

    def tidy(self) -> pd.DataFrame:
        """The path in long form, without its zero slopes.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> list(penlm("CONSO ~ POIDS", load_data("cars")).tidy())
        ['term', 'step', 'estimate', 'lambda_', 'dev_ratio']
        """
        return coefficients.tidy(self._model)

    @checked
    def cv(
        self, nfolds: int = TEN_FOLDS, *, foldid: Any = None, groups: Any = None, type_measure: str | None = None,
        repeats: int = 1, holdout: float | None = None, by: str = "lambda", seed: int | None = 0,
        n_jobs: int | None = None,
    ) -> CV:  # fmt: skip
        """Cross-validate the path. Each fold is standardised on its own rows and solved at the fit's lambdas.

        Parameters
        ----------
        nfolds : int
            ``nfolds=fit.nobs`` leaves out one row at a time. Folds are stratified by class, or by event.
        foldid : array or str, optional
            Each row's fold.
        groups : array or str, optional
            Rows of one group stay in one fold.
        type_measure : str, optional
            "mse", "mae", "deviance", "class", "auc", "brier", "C" or "huber", as the family allows.
        repeats : int
            How many sets of folds to draw and average over.
        holdout : float, optional
            Make each repeat one split, with this share of the rows held out.
        by : {"lambda", "size"}
            Choose lambda, or the count of non-zero slopes.
        seed : int
        n_jobs : int, optional
            Workers. By default, large problems use the cores. The result does not depend on it.

        Returns
        -------
        CV

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> cv = penlm("progression ~ .", load_data("diabetes")).cv(nfolds=5, seed=1)
        >>> "bmi" in cv.selected()
        True
        """
        plain = all(each is None for each in (foldid, groups, type_measure, holdout, n_jobs))
        if plain and nfolds is TEN_FOLDS and (repeats, by, seed) == (1, "lambda", 0):
            return CV(self, default_validation(self._model))
        return CV(self, validate(self._model, nfolds, foldid, groups, type_measure, repeats, holdout, by, seed, n_jobs))

    def cv_alpha(self, alphas: Iterable[float], **cv_arguments: Any) -> AlphaSearch:
        """Cross-validate over alpha and lambda, on the same folds for every alpha.

        Parameters
        ----------
        alphas : list of float
        **cv_arguments
            Those of `cv`.

        Returns
        -------
        AlphaSearch
            With `table`, `best` (a `CV`) and `plot()`.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> list(penlm("progression ~ .", load_data("diabetes")).cv_alpha([0, 0.5, 1], nfolds=5).table)
        ['alpha', 'lambda_min', 'lambda_1se', 'cvm', 'cvsd', 'nzero']
        """
        if cv_arguments.get("seed", 0) is None:
            cv_arguments["seed"] = int(np.random.default_rng().integers(2**31))
        return AlphaSearch([Fit(model).cv(**cv_arguments) for model in refitting.with_alphas(self._model, alphas)])

    def criteria(self) -> pd.DataFrame:
        """Effective degrees of freedom, RSS, GCV, leave-one-out error, AIC and BIC, where they apply.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> list(penlm("CONSO ~ POIDS + PUISSANCE", load_data("cars"), "ridge").criteria())
        ['lambda_', 'edf', 'rss', 'gcv', 'loo', 'aic', 'bic']
        """
        return figures.criteria(self._model)

    @checked
    def plot_criterion(self, name: str, *, ax: Any = None) -> Any:
        """Plot a column of `criteria` along the path, with its minimum marked, and return the Axes.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> ax = penlm("CONSO ~ POIDS + PUISSANCE", load_data("cars"), "ridge").plot_criterion("gcv")
        """
        return figures.plot_criterion(self._model, name, ax)

    def vif(self) -> pd.Series:
        """Each column's variance inflation factor. It is infinite for a column that the others span.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> penlm("CONSO ~ CYLINDREE + PUISSANCE + POIDS", load_data("cars")).vif().round(1).tolist()
        [12.8, 12.0, 4.0]
        """
        data = self._model.trained("vif()").data
        return pd.Series(variance_inflation(data), self._model.layout.names, name="vif")

    @checked
    def agghoo(
        self, n_splits: int = 10, *, train_fraction: float = 0.8, by: str = "size", splits: Any = None,
        seed: int | None = 0, n_jobs: int | None = None,
    ) -> Agghoo:  # fmt: skip
        """Aggregated hold-out: on each split, keep the model that does best on the rows held out; then average.

        Parameters
        ----------
        n_splits : int
        train_fraction : float
        by : {"size", "lambda"}
            What indexes the models of a split.
        splits : list of arrays, optional
            Each split's training rows, as positions in the data or as a mask.
        seed, n_jobs
            As in `cv`.

        Returns
        -------
        Agghoo
            With `coef()`, `predict()`, `members`, `summary()` and `plot()`.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> list(penlm("stack.loss ~ .", load_data("stackloss"), loss="huber", huber_c=2).agghoo(5).members)
        ['size', 'lambda_', 'loss']
        """
        return Agghoo(self._model, n_splits, train_fraction, by, splits, seed, n_jobs)

    @checked
    def stability(
        self, *, n: int = 100, size: int | None = None, cutoff: float = 0.75, seed: int | None = 0,
        n_jobs: int | None = None,
    ) -> Stability:  # fmt: skip
        """Stability selection: how often each term is among the first to enter, on half of the rows.

        Parameters
        ----------
        n : int
            The number of half-samples, which come in complementary pairs.
        size : int, optional
            The terms that each selects. By default, the most that keep the bound on false selections at 1.
        cutoff : float
            The frequency, above 0.5, from which a term counts as stable.
        seed, n_jobs
            As in `cv`.

        Returns
        -------
        Stability
            With `frequency`, `selected()`, `summary()` and `plot()`.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> penlm("progression ~ .", load_data("diabetes")).stability(n=20).selected()
        ['bmi', 'ltg']
        """
        return Stability(self._model, n, size, cutoff, seed, n_jobs)

    @checked
    def adaptive(self, *, pilot: str = "ridge", power: float = 1) -> Fit:
        """The adaptive lasso: each penalty is divided by ``|pilot coefficient| ** power``.

        Parameters
        ----------
        pilot : {"ridge", "lasso", "none"}
            The first fit, taken at its own "lambda.min". `cv` repeats it inside each fold.
        power : float

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> penlm("progression ~ .", load_data("diabetes")).adaptive().at(size=2).selected()
        ['bmi', 'ltg']
        """
        return Fit(refitting.adaptive(self._model, pilot, power))

    @checked
    def relax(self, gamma: float = 0) -> Fit:
        """glmnet's relaxed fit: `gamma` of this fit, and the rest from an unpenalised fit on its columns.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> fit = penlm("progression ~ .", load_data("diabetes"))
        >>> bool(fit.relax().coef(s=20)["bmi"] > fit.coef(s=20)["bmi"])
        True
        """
        return Fit(refitting.relaxed(self._model, gamma))

    def update(self, formula: str | None = None, **arguments: Any) -> Fit:
        """The same call with some arguments changed. A ``.`` in the formula stands for the old side.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> penlm("CONSO ~ POIDS + PUISSANCE", load_data("cars")).update(". ~ . - POIDS", penalty="ridge").formula
        'CONSO ~ PUISSANCE'
        """
        call = refitting.updated_call(self._model, formula, arguments)
        fit = Fit(call.run(call))
        for name, settings in self._model.trained("update()").call.steps:
            fit = getattr(fit, name)(**settings)
        return fit


class CV(_Models):
    """A cross-validated path, from `Fit.cv`. Members that take `s` use its "lambda.1se" by default.

    Examples
    --------
    >>> from penreg import load_data, penlm
    >>> cars = load_data("cars")
    >>> cv = penlm("CONSO ~ CYLINDREE + PUISSANCE + POIDS", cars, penalty="ridge").cv(nfolds=5, seed=1)
    >>> cv.predict(cars.head(), s="lambda.min").shape
    (5,)
    """

    _own: Validation

    def __init__(self, fit: Fit, validation: Validation) -> None:
        super().__init__(fit._model)
        self._fit, self._own = fit, validation

    def _document(self) -> tuple[str, Sequence[Block]]:
        model, own = self._model, self._own
        lines = [*summary.data_lines(model), summary.validation_line(model, own)]
        return f"{summary.title(model)}, cross-validated", [*lines, "", summary.validation_table(model, own)]

    @property
    def fit(self) -> Fit:
        """The fit on all rows."""
        return self._fit

    @property
    def lambdas(self) -> Array:
        """The lambda of each model that was scored."""
        return self._own.path.lambdas.copy()

    @property
    def cvm(self) -> Array:
        """The mean held-out score of each model."""
        return self._own.curve.cvm.copy()

    @property
    def cvsd(self) -> Array:
        """The standard error of `cvm`, as cv.glmnet computes it."""
        return self._own.curve.cvsd.copy()

    @property
    def nzero(self) -> Array:
        """The count of non-zero slopes of each model. By size, it is the index."""
        path = self._own.path
        return path.df if path.sizes is None else path.sizes.copy()

    @property
    def foldid(self) -> Array | None:
        """The fold of each row used, from 1, with a column for each repeat if there are several.

        In a hold-out split, 1 marks a row held out and 0 a training row. None if the rows are not at hand.
        """
        folds, labels = self._own.foldid, self._own.fold_labels
        if folds is None:
            return None
        named = folds + 1 if labels is None else labels[folds]
        return named[0] if len(named) == 1 else named.T

    @property
    def type_measure(self) -> str:
        """The name of the measure."""
        return self._own.measure

    @property
    def size_min(self) -> int:
        """The count of non-zero slopes with the best score."""
        return int(self.nzero[self._own.curve.best])

    @property
    def size_1se(self) -> int:
        """The count of non-zero slopes of the simplest model within one standard error of the best."""
        return int(self.nzero[self._own.curve.within_one_se])

    @checked
    def plot(self, *, ax: Any = None) -> Any:
        """Plot the held-out score with its error bars and the two choices, and return the Axes.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> ax = penlm("progression ~ .", load_data("diabetes")).cv().plot()
        """
        return figures.plot_validation(self._model, self._own, ax)

    def tidy(self) -> pd.DataFrame:
        """The curve as a table.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> list(penlm("CONSO ~ POIDS", load_data("cars")).cv().tidy())
        ['lambda_', 'cvm', 'cvsd', 'nzero']
        """
        return pd.DataFrame({"lambda_": self.lambdas, "cvm": self.cvm, "cvsd": self.cvsd, "nzero": self.nzero})

    @checked
    def predict_held_out(self, s: Any = None, *, type: str = "link") -> Any:
        """Predict each row from the fold that left it out.

        With repeats, linear predictors are averaged. A row that no split held out gives NaN.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> penlm("CONSO ~ POIDS", load_data("cars")).cv().predict_held_out("lambda.min").shape
        (27,)
        """
        if self._own.foldid is None:
            raise PenregError("predict_held_out() needs the training rows in memory, and this model lacks them.")
        return refitting.held_out(self._model, self._own, self._choose(s), type)
