"""Estimators for scikit-learn's pipelines and searches."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from penreg.api import fit_matrix
from penreg.arrays import Array
from penreg.errors import PenregError, number, require, whole
from penreg.results.fit import Fit

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_array, check_is_fitted, validate_data  # noqa: E402

__all__ = ["PenregClassifier", "PenregRegressor"]


def __dir__() -> list[str]:
    return __all__


def _weights(sample_weight: Any, n: int) -> Array:
    if sample_weight is None or np.isscalar(sample_weight):
        return np.full(n, 1.0 if sample_weight is None else sample_weight, float)
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (n,):
        raise PenregError(
            f"sample_weight must have one value for each of the {n:,} rows, but has shape {weights.shape}."
        )
    if (weights < 0).any():
        raise PenregError("Negative values in sample_weight have no meaning. Correct them.")
    if not weights.any():
        raise PenregError("Every sample_weight is zero. At least one weight must be a non-zero number.")
    return weights


def _distinct_rows(x: Any, y: Array, weights: Array) -> Array:
    """A label that identical rows share, in an order that does not depend on theirs."""
    probe = np.random.default_rng(0).standard_normal(x.shape[1])
    rows = x @ probe if hasattr(x, "tocsr") else np.einsum("ij,j->i", x, probe)
    return np.unique(np.column_stack([weights == 0, y, rows]), axis=0, return_inverse=True)[1].ravel()


class _Estimator(BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _fit(self, x: Any, y: Array, sample_weight: Any, **model: Any) -> tuple[Array, Array]:
        weights = _weights(sample_weight, x.shape[0])
        shared = {name: getattr(self, name) for name in ("penalty", "alpha", "lambda_scale", "standardize", "tol")}
        given = None if self.lambda_ is None else number("lambda_", self.lambda_)
        shared |= {
            "names": getattr(self, "feature_names_in_", None),
            "weights": None if (weights == 1).all() else weights,
        }
        fit = fit_matrix(x, y, intercept=self.fit_intercept, lambda_=given, **shared, **model)
        if len(fit.lambdas) > 1:
            fit = fit.at(self._chosen_lambda(fit, y, _distinct_rows(x, y, weights), weights))
        self.model_ = fit
        table = np.atleast_2d(np.nan_to_num(fit.coef().to_numpy()).T)
        return (table[:, 1:], table[:, 0]) if self.fit_intercept else (table, np.zeros(len(table)))

    def _chosen_lambda(self, fit: Fit, y: Array, groups: Array, weights: Array) -> float:
        """Identical rows are merged, so that a weight of 2 means the same as a repeated row."""
        distinct, merged = np.unique(groups, return_index=True)[1], np.zeros(len(weights))
        merged[distinct] = np.bincount(groups, weights)
        if isinstance(self, ClassifierMixin):  # a class with one distinct row cannot be both learned and held out
            counts = np.bincount(y, merged > 0)
            if (counts == 1).any() and (counts > 1).sum() > 1:
                merged[counts[y] == 1] = 0
        if (merged != weights).any():
            fit = fit.update(weights=merged)
        kept = merged > 0
        nfolds = min(whole("nfolds", self.nfolds, 2), int(kept.sum()))
        return fit.cv(nfolds, groups=groups, type_measure=self.type_measure, seed=self.seed)[self.s]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")  # the parameter lambda_ would pass for a fitted attribute

    def _checked(self, x: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, x, accept_sparse=["csr", "csc"], dtype=np.float64, reset=False)


class PenregRegressor(RegressorMixin, _Estimator):
    """Penalised linear regression, with lambda chosen by cross-validation unless it is given.

    Parameters
    ----------
    penalty, alpha, lambda_, loss, huber_c, lambda_scale, standardize, tol
        As in `penreg.penlm`. `alpha` is the L1 share, and `lambda_` the strength.
    fit_intercept : bool
    s : str
        The rule that picks lambda, such as "lambda.1se" or "lambda.min".
    nfolds, type_measure, seed
        As in `Fit.cv`, but rows are dealt to folds by their values, so that a weight of 2 is a repeated row. A seed
        therefore gives other folds than there.

    Attributes
    ----------
    coef_, intercept_
    model_ : Fit
        The one model chosen. Its lambda is ``model_.lambdas[0]``.

    Examples
    --------
    >>> from penreg import load_data
    >>> from penreg.sklearn import PenregRegressor
    >>> cars = load_data("cars")
    >>> PenregRegressor().fit(cars[["POIDS", "PUISSANCE"]], cars["CONSO"]).coef_.shape
    (2,)
    """

    def __init__(
        self,
        penalty: str = "auto",
        *,
        alpha: float | None = None,
        lambda_: float | None = None,
        loss: str = "squared",
        huber_c: float | None = None,
        lambda_scale: str = "glmnet",
        standardize: bool = True,
        fit_intercept: bool = True,
        s: str = "lambda.1se",
        nfolds: int = 10,
        type_measure: str | None = None,
        seed: int | None = 0,
        tol: float = 1e-6,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the rows of `X`, and return the estimator."""
        X, y = validate_data(
            self, X, y, accept_sparse=["csr", "csc"], dtype=np.float64, y_numeric=True, ensure_min_samples=2
        )
        slopes, intercepts = self._fit(X, y, sample_weight, loss=self.loss, huber_c=self.huber_c)
        self.coef_, self.intercept_ = slopes[0], float(intercepts[0])
        return self

    def predict(self, X: Any) -> Array:
        """The predicted response of each row."""
        return self._checked(X) @ self.coef_ + self.intercept_


class PenregClassifier(ClassifierMixin, _Estimator):
    """Penalised logistic or multinomial regression, with lambda chosen by cross-validation unless it is given.

    Its parameters and attributes are those of `PenregRegressor`, without `loss` and `huber_c`, and with `classes_`.

    Examples
    --------
    >>> from penreg import load_data
    >>> from penreg.sklearn import PenregClassifier
    >>> iris = load_data("iris")
    >>> PenregClassifier(lambda_=0.01).fit(iris.iloc[:, :4], iris["Species"]).predict(iris.iloc[:1, :4]).tolist()
    ['setosa']
    """

    def __init__(
        self,
        penalty: str = "auto",
        *,
        alpha: float | None = None,
        lambda_: float | None = None,
        lambda_scale: str = "glmnet",
        standardize: bool = True,
        fit_intercept: bool = True,
        s: str = "lambda.1se",
        nfolds: int = 10,
        type_measure: str | None = None,
        seed: int | None = 0,
        tol: float = 1e-6,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the rows of `X`, and return the estimator."""
        X, y = validate_data(self, X, y, accept_sparse=["csr", "csc"], dtype=np.float64, ensure_min_samples=2)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        present = np.unique(codes[_weights(sample_weight, X.shape[0]) > 0])
        if len(present) == 1:
            raise PenregError("y holds one class only. A classifier needs two or more.")
        family = "binomial" if len(present) == 2 else "multinomial"
        self.coef_, self.intercept_ = self._fit(X, codes, sample_weight, family=family)
        self.classes_ = classes[present]
        return self

    def decision_function(self, X: Any) -> Array:
        """The linear predictor: of the second class if there are two, and otherwise of each."""
        scores = self._checked(X) @ self.coef_.T + self.intercept_
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class."""
        from scipy.special import softmax

        scores = self.decision_function(X)
        return softmax(scores if scores.ndim == 2 else np.column_stack([0 * scores, scores]), axis=1)

    def predict(self, X: Any) -> Array:
        """The most likely class of each row."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
