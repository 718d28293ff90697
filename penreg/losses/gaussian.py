"""Squared loss, for one response or several."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from penreg.arrays import Array, order_by_name
from penreg.errors import PenregError
from penreg.losses.base import DEVIANCE, MAE, MSE, Curvature, Measure, Response, StopRule, Wording, saved_labels
from penreg.losses.equations import Equations, cross_products
from penreg.losses.protocols import CanonicalGlm, Inferable


class Location(Inferable):
    """A loss that depends on y - eta alone."""

    in_response_units = True
    free_dispersion = True
    stop_rule = StopRule()
    wording = Wording("Predicted {}", "Predicted {}", fitted="Fitted value")
    default_residual = "response"
    plotted_residuals = "response", "pearson"

    def mean(self, eta: Array) -> Array:
        return eta

    def variance(self, mean: Array) -> Array:
        return np.ones_like(mean)

    def start(self, offset: Array | None) -> Array:
        return self.y @ self.normalised_weights - self.typical_offset(offset)

    def curvature_bound(self) -> float:
        return 1.0

    def centred(self) -> tuple[Self, float]:
        middle = float(np.median(self.y))
        return self.bind(self.y - middle, self.weights), middle


class Squared(Location):
    """Half the squared residual, summed over responses."""

    measures: ClassVar[dict[str, Measure]] = {"mse": MSE, "mae": MAE, "deviance": DEVIANCE}
    quadratic = True
    has_likelihood = True
    wording = replace(Location.wording, explained="R-squared", deviance="Residual sum of squares")

    def score(self, eta: Array) -> Array:
        return self.y - eta

    def t_df(self, spare_rows: float, clusters: int | None, robust: bool) -> float:
        return spare_rows if clusters is None else clusters - 1

    def f_df(self, t_df: float) -> float:
        return t_df

    def row_deviance(self, eta: Array) -> Array:
        return ((self.y - eta) ** 2).sum(axis=-2)

    def curvature(self, eta: Array, damping: float = 0.0) -> Curvature:
        return Curvature(np.broadcast_to(self.normalised_weights, eta.shape))

    def residuals(self, eta: Array, kind: str) -> Array:
        return super().residuals(eta, "pearson" if kind == "deviance" else kind)


class Gaussian(Squared, CanonicalGlm):
    name = "gaussian"
    title = "linear regression"
    streams = True
    known_dispersion = False
    n_dispersions = 1
    links = ("identity", "log", "inverse", "sqrt")
    huber_threshold = np.inf

    def __init__(self, default_residual: str = "response") -> None:
        self.default_residual = default_residual

    def settings(self) -> dict[str, Any]:
        return {"default_residual": self.default_residual}

    @classmethod
    def from_settings(cls, saved: Mapping[str, Any]) -> Self:
        return cls(saved["default_residual"])

    def glmnet_ridge_unit(self, spread: float) -> float:
        return 1 / spread if spread > 0 else 1.0

    @staticmethod
    def row_score(eta: float, y: float, _: float) -> float:
        return y - eta

    def glm_family(self) -> Any:
        from statsmodels.genmod import families

        return families.Gaussian()

    def statsmodels_fit(self, response: Any, exog: Any, offset: Array | None, start: Array) -> Any:
        from statsmodels.regression.linear_model import OLS, WLS

        target = response if offset is None else response - offset[0]
        if (self.weights == 1).all():
            return OLS(target, exog).fit()
        return WLS(target, exog, self.weights).fit()

    def minus_twice_log_likelihood(self, eta: Array) -> float:
        n, rss = len(self.weights), 2 * self.total * self.value(eta)
        with np.errstate(divide="ignore"):
            return float(n * (np.log(2 * np.pi * rss / n) + 1) + 2 - np.log(self.weights).sum())


class MultiGaussian(Squared):
    name = "mgaussian"
    title = "multi-response linear regression"
    selects_jointly = True
    stop_rule = StopRule(share_of="residual")

    def __init__(self, labels: tuple[str, ...] = ()) -> None:
        self.labels = tuple(labels)

    def settings(self) -> dict[str, Any]:
        return {"labels": list(self.labels)}

    @classmethod
    def from_settings(cls, saved: Mapping[str, Any]) -> Self:
        return cls(saved_labels(saved["labels"]))

    def read(self, response: Response, weights: Array) -> Self:
        count = len(response.values)
        if response.levels is not None or response.survival or count < 2:
            raise PenregError(
                'family="mgaussian" needs several numeric responses, as in cbind(y1, y2) ~ x. '
                f'For {response.name!r} alone, use family="gaussian".'
            )
        if self.labels and count != len(self.labels):
            raise PenregError(f"The model has {len(self.labels)} responses, but y has {count} columns.")
        bound = self.bind(response.values[order_by_name(response.columns, self.labels)], weights)
        bound.labels = self.labels or response.columns
        return bound

    def equations(self, x: Array, eta: Array) -> Equations:
        residuals, each = self.y - eta, cross_products(x, self.weights)
        between_responses = cross_products(residuals.T, self.weights) / (len(x) - x.shape[1])
        information, classical = np.kron(np.eye(len(eta)), each), np.kron(between_responses, np.linalg.inv(each))
        return Equations(x, self.weights, information, residuals * self.weights, own_classical=classical, apart=True)
