"""`Fit` and `CV`. Each member is a docstring and a call to a function in another file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.display.document import Block
from penreg.errors import suggest
from penreg.fitting.adaptive import Adapt
from penreg.fitting.pick import one_model
from penreg.fitting.relax import Relax
from penreg.fitting.run import run
from penreg.fitting.search import Search
from penreg.fitting.update import updated_spec
from penreg.inference import proportional_hazards
from penreg.inference.collinearity import variance_inflation
from penreg.keywords import checked, our_member
from penreg.model import coefficients, sentences
from penreg.model.choice import default_rule
from penreg.model.cv import along_curve, requested_cv
from penreg.model.model import CvResult, Model
from penreg.model.posterior import IntervalRequest
from penreg.prediction.held_out import held_out
from penreg.prediction.predict import as_type
from penreg.resampling.plan import TEN_FOLDS
from penreg.resampling.request import FoldRequest
from penreg.results import path_figures, summary, unpenalised
from penreg.results.agghoo import Agghoo
from penreg.results.alpha_search import AlphaSearch
from penreg.results.applicable import applicable
from penreg.results.members.inference import InferenceMethods
from penreg.results.members.predictions import PredictionMethods
from penreg.results.members.questions import QuestionMethods
from penreg.results.members.smooths import SmoothMethods
from penreg.results.members.summaries import SummaryMethods
from penreg.results.stability import Stability


def _where_to_find(name: str, members: list[str]) -> str:
    if name in dir(Fit) or name in dir(CV):
        return f"Use {'cv.fit' if name in dir(Fit) else 'fit.cv()'}.{name}."
    close = suggest(name, [member for member in members if not member.startswith("_")])
    return our_member(name) or (close if close.startswith("Did") else "dir() lists its members.")


def _search(model: Model, search: Search, cv_arguments: dict[str, Any]) -> AlphaSearch:
    if cv_arguments.get("seed", 0) is None:  # all must share their folds
        cv_arguments["seed"] = int(np.random.default_rng().integers(2**31))
    if isinstance(cv_arguments.get("splits"), Iterator):
        cv_arguments["splits"] = list(cv_arguments["splits"])
    results, best, winner = search.run(model, lambda each: Fit(each).cv(**cv_arguments)._cv)
    return AlphaSearch(search, results, best, CV(Fit(winner), results[best]))._of(model)._of(winner)


class _Models(PredictionMethods, SummaryMethods, InferenceMethods, QuestionMethods, SmoothMethods):
    """The members that take `s`, which a fit and its cross-validation share."""

    def __dir__(self) -> list[str]:
        return applicable(self._model, super().__dir__())

    def __getattr__(self, name: str) -> Any:
        hint = "" if name.startswith("_") else _where_to_find(name, dir(self))
        raise AttributeError(f"A {type(self).__name__} has no {name!r}. {hint}".strip())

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
            A count of non-zero slopes: the last model of the path that has that many. For "pcr" and "pls", a count of
            components.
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
        return Fit(one_model(self._model, self._cv, {"s": s, "size": size, "edf": edf, "bound": bound}))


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
        return sentences.title(self._model), summary.overview(self._model)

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
        return self._model.info.nobs

    @property
    def formula(self) -> str | None:
        """The formula, or None for `fit_matrix`."""
        return self._model.formula

    @property
    def alpha(self) -> float:
        """The L1 share of the penalty."""
        return self._model.penalty.alpha

    @property
    def theta(self) -> Array | None:
        """For ``family="negbin"``, theta at each lambda: infinite where no overdispersion is left. Otherwise None."""
        own = self._model.path.nuisance
        return None if own is None or self._model.loss.cut_labels else own[:, 0].copy()

    @checked
    def confint(self, level: float = 0.95, *, vcov: str | None = None, cluster: Any = None) -> pd.DataFrame:
        """R's confidence intervals, with ``penalty="none"``. For a penalised fit, use `infer`.

        They are by profile likelihood for GLMs and ordinal fits. Otherwise, or with robust or clustered errors,
        they are those of `infer`, whose arguments these are.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> list(penlm("CONSO ~ POIDS", load_data("cars"), penalty="none").confint())
        ['2.5 %', '97.5 %']
        """
        return unpenalised.confint(self._model, IntervalRequest(level, vcov, cluster))

    def zph(self) -> pd.DataFrame:
        """R's cox.zph: for each term and for all, a test that its hazard ratio stays the same over time.

        It needs ``penalty="none"``. A small `p` speaks against proportional hazards.

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> penglm("Surv(time, status) ~ age + sex", load_data("lung"), "cox", "none").zph()["p"].round(2).to_dict()
        {'age': 0.65, 'sex': 0.11, 'GLOBAL': 0.25}
        """
        return proportional_hazards.zph(self._model)

    @checked
    def plot(self, *, ax: Any = None) -> Any:
        """`plot_path` for a path, and `plot_diagnostics` for one model. Returns the Axes.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> ax = penlm("CONSO ~ POIDS", load_data("cars"), "none").plot()
        """
        return self.plot_path(ax=ax) if len(self._model.path) > 1 else self.plot_diagnostics(ax=ax)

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
        n_jobs: int | None = None, rolling: Any = None, splits: Any = None, stratify: bool = True,
        s: str = "lambda.1se",
    ) -> CV:  # fmt: skip
        """Cross-validate the path. Each fold is standardised on its own rows and solved at the fit's lambdas.

        If the error is still falling at the end of an automatic grid, the grid is carried on until the curve turns or
        flattens, or the fit saturates. `CV.fit` then holds the longer path.

        Parameters
        ----------
        nfolds : int
            ``nfolds=fit.nobs`` leaves out one row at a time. Folds are stratified by class, or by event.
        foldid : array or str, optional
            Each row's fold.
        groups : array, str or False, optional
            Rows of one group stay in one fold. By default, the groups are those of ``cluster()`` in the formula, or
            else of its outermost random factor with 5 levels or more. False splits the rows, and scores known groups.
        type_measure : str, optional
            "mse", "mae", "deviance", "class", "auc", "brier", "C", "huber" or "quantile", as the family allows.
        repeats : int
            How many sets of folds to draw and average over.
        holdout : float, optional
            Make each repeat one split, with this share of the rows held out.
        by : {"lambda", "size"}
            Choose lambda, or the count of non-zero slopes.
        seed : int
        n_jobs : int, optional
            Workers. By default, large problems use the cores. The result does not depend on it.
        rolling : array or str, optional
            Each row's time. The earlier half of the rows only trains. The rest is cut into at most `nfolds`
            blocks, and each is predicted from all that came before it.
        splits : list of pairs, or a scikit-learn splitter, optional
            Training and test rows, by position in the data. A splitter is given the rows used.
        stratify : bool
            False gives plain random folds.
        s : {"lambda.1se", "lambda.min"}
            The rule that the result uses wherever no `s` is given.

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
        folds = FoldRequest(nfolds, foldid, rolling, splits, groups, holdout, repeats, stratify, seed)
        rule = default_rule(s)
        return CV(self, replace(requested_cv(self._model, folds, type_measure, by, n_jobs), rule=rule))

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
        return _search(self._model, Search.over("alpha", alphas), cv_arguments)

    def cv_gamma(self, gammas: Iterable[float] = (0, 0.25, 0.5, 0.75, 1), **cv_arguments: Any) -> AlphaSearch:
        """As `cv_alpha`, over the blends of `relax`.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> penlm("progression ~ .", load_data("diabetes")).cv_gamma([0, 1], nfolds=5).table["gamma"].tolist()
        [0.0, 1.0]
        """
        return _search(self._model, Search.over("gamma", gammas), cv_arguments)

    def criteria(self) -> pd.DataFrame:
        """Effective degrees of freedom, RSS, GCV, leave-one-out error, AIC, BIC, AICc and EBIC, where they apply.

        The last four leave out the likelihood's constant, as R's ``extractAIC`` does, so they differ from `AIC`'s.
        On wide data, the last three are NaN for a model with more degrees of freedom than half the rows.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> list(penlm("CONSO ~ POIDS + PUISSANCE", load_data("cars"), "ridge").criteria())
        ['lambda_', 'edf', 'rss', 'gcv', 'loo', 'aic', 'bic', 'aicc', 'ebic']
        """
        return path_figures.criteria_table(self._model)

    @checked
    def plot_criterion(self, name: str, *, ax: Any = None) -> Any:
        """Plot a column of `criteria`, or "cp", along the path, with its minimum marked, and return the Axes.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> ax = penlm("CONSO ~ POIDS + PUISSANCE", load_data("cars"), "ridge").plot_criterion("gcv")
        """
        return path_figures.plot_criterion(self._model, name, ax)

    def vif(self) -> pd.Series:
        """Each column's variance inflation factor. It is infinite for a column that the others span.

        With random effects it is that of the coefficients' covariance, as in car.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> penlm("CONSO ~ CYLINDREE + PUISSANCE + POIDS", load_data("cars")).vif().round(1).tolist()
        [12.8, 12.0, 4.0]
        """
        data = self._model.trained("vif()").data
        factors, layout = variance_inflation(data, self._model.path), self._model.layout
        return pd.Series(factors, layout.names, name="vif")[: layout.n_ordinary]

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
        self, *, n: int = 100, size: int | None = None, cutoff: float = 0.75, groups: Any = None,
        seed: int | None = 0, n_jobs: int | None = None,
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
        groups, seed, n_jobs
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
        return Stability(self._model, n, size, cutoff, groups, seed, n_jobs)._of(self._model)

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
        return Fit(Adapt(pilot, power).apply(self._model))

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
        return Fit(Relax(gamma).apply(self._model))

    def update(self, formula: str | None = None, **arguments: Any) -> Fit:
        """The same call with some arguments changed. A ``.`` in the formula stands for the old side.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> penlm("CONSO ~ POIDS + PUISSANCE", load_data("cars")).update(". ~ . - POIDS", penalty="ridge").formula
        'CONSO ~ PUISSANCE'
        """
        return Fit(run(updated_spec(self._model, formula, arguments)))


class CV(_Models):
    """A cross-validated path, from `Fit.cv`. Where no `s` is given it uses that call's, by default "lambda.1se".

    Examples
    --------
    >>> from penreg import load_data, penlm
    >>> cars = load_data("cars")
    >>> cv = penlm("CONSO ~ CYLINDREE + PUISSANCE + POIDS", cars, penalty="ridge").cv(nfolds=5, seed=1)
    >>> cv.predict(cars.head(), s="lambda.min").shape
    (5,)
    """

    _cv: CvResult

    def __init__(self, fit: Fit, result: CvResult) -> None:
        super().__init__(along_curve(fit._model, result))
        self._fit, self._cv = fit if self._model is fit._model else Fit(self._model), result

    def _document(self) -> tuple[str, Sequence[Block]]:
        model, cv = self._model, self._cv
        lines = [*sentences.data_lines(model), sentences.cv_line(model, cv)]
        if cv.rule != CvResult.rule:
            lines.append(f"Where no s is given, it uses {cv.rule}.")
        return f"{sentences.title(model)}, cross-validated", [*lines, "", summary.cv_table(model, cv)]

    @property
    def fit(self) -> Fit:
        """The fit on all rows, with any lambdas by which the grid was carried on."""
        return self._fit

    @property
    def lambdas(self) -> Array:
        """The lambda of each model that was scored."""
        return self._cv.path.lambdas.copy()

    @property
    def cvm(self) -> Array:
        """The mean held-out score of each model."""
        return self._cv.curve.cvm.copy()

    @property
    def cvsd(self) -> Array:
        """The standard error of `cvm`, as cv.glmnet computes it."""
        return self._cv.curve.cvsd.copy()

    @property
    def nzero(self) -> Array:
        """The count of non-zero slopes of each model. By size, it is the index."""
        return self._cv.nzero

    @property
    def foldid(self) -> Array | None:
        """The fold of each row used, from 1, with a column for each repeat if there are several.

        0 marks a row that only trains, as in a hold-out split or with `rolling`. None if the rows are not at hand.
        """
        if not self._cv.repeats:
            return None
        folds, labels = np.array([each.ids for each in self._cv.repeats]), self._cv.fold_labels
        named = folds + 1 if labels is None else labels[folds]
        return named[0] if len(named) == 1 else named.T

    @property
    def type_measure(self) -> str:
        """The name of the measure."""
        return self._cv.measure

    @property
    def size_min(self) -> int:
        """The count of non-zero slopes with the best score."""
        return int(self.nzero[self._cv.curve.best])

    @property
    def size_1se(self) -> int:
        """The count of non-zero slopes of the simplest model within one standard error of the best."""
        return int(self.nzero[self._cv.curve.within_one_se])

    @checked
    def plot(self, *, ax: Any = None) -> Any:
        """Plot the held-out score with its error bars and the two choices, and return the Axes.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> ax = penlm("progression ~ .", load_data("diabetes")).cv().plot()
        """
        return path_figures.plot_cv(self._model, self._cv, ax)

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

        With repeats, linear predictors are averaged. A row that no split held out gives NaN. Cox
        predictions are relative to the mean row, since each fold would otherwise have an origin of its own.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> penlm("CONSO ~ POIDS", load_data("cars")).cv().predict_held_out("lambda.min").shape
        (27,)
        """
        choice = self._choose(s)
        eta, used = held_out(self._model, self._cv, choice.path)
        return as_type(self._model, choice, eta, type, self._model.trained().rows.labels, used)
