"""The logistic loss."""

import math
from typing import Any, ClassVar, Self

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.losses.base import MAE, MSE, Curvature, Measure, Response
from penreg.losses.classes import AUC, MISCLASSIFIED, PROBABILITY_FLOOR, Binary


def _clipped_deviance(loss: "Binomial", eta: Array) -> Array:
    mean = np.clip(loss.mean(eta), PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR)
    return 2 * (loss.saturated - loss.y * np.log(mean) - (1 - loss.y) * np.log1p(-mean))[..., 0, :]


class Binomial(Binary):
    name = "binomial"
    title = "logistic regression"
    measures: ClassVar[dict[str, Measure]] = {
        "deviance": Measure("Binomial deviance", _clipped_deviance),
        "class": MISCLASSIFIED,
        "auc": AUC,
        # glmnet sums these two over both classes.
        "mse": Measure(MSE.label, lambda loss, eta: 2 * MSE.score(loss, eta)),
        "mae": Measure(MAE.label, lambda loss, eta: 2 * MAE.score(loss, eta)),
        "brier": Measure("Brier score", MSE.score),
    }
    streams = True
    saturated: Array | float

    def read(self, response: Response, weights: Array) -> Self:
        values = response.values
        if len(values) == 2 and not response.survival:
            if (values < 0).any():
                raise PenregError(f"{response.name!r} holds negative counts of successes or failures.")
            trials = values.sum(axis=0)
            shares = values[:1] / np.where(trials > 0, trials, 1)
            return self._with_classes((0, 1), shares, weights * trials, trials)
        if len(values) == 1 and response.levels is None and self.classes in ((), (0, 1)):
            if ((values >= 0) & (values <= 1)).all():
                return self._with_classes((0, 1), values, weights)
            if (values != np.round(values)).any() and len(np.unique(values)) > 2:
                raise PenregError(
                    f"The response {response.name!r} must hold two classes, or proportions between 0 and 1. "
                    "For a measurement, use penlm."
                )
        return super().read(response, weights)

    def bind(self, y: Array, weights: Array, extra: Array | None = None) -> Self:
        bound = super().bind(y, weights, extra)
        bound.saturated = 0.0
        if (y * (1 - y)).any():
            from scipy.special import xlogy

            bound.saturated = xlogy(y, y) + xlogy(1 - y, 1 - y)
        return bound

    @staticmethod
    def row_score(eta: float, y: float, _: float) -> float:
        return y - 1 / (1 + math.exp(-eta))

    def mean(self, eta: Array) -> Array:
        odds = np.exp(np.minimum(eta, 700))
        return np.divide(odds, 1 + odds, out=odds)

    def start(self, offset: Array | None) -> Array:
        mean = np.clip(self.y @ self.share, 1e-10, 1 - 1e-10)
        return np.log(mean / (1 - mean)) - self.typical_offset(offset)

    def row_deviance(self, eta: Array) -> Array:
        softplus = np.log(1 + np.exp(-np.abs(eta)))  # log1p is slower, and a sum has no use for its accuracy
        return 2 * (np.maximum(eta, 0) - self.y * eta + softplus + self.saturated)[..., 0, :]

    def curvature(self, eta: Array, damping: float = 0.0) -> Curvature:
        odds = np.exp(-np.abs(eta))
        return Curvature(self.share * odds / (1 + odds) ** 2)

    def curvature_bound(self) -> float | Array:
        return 0.25

    def variance(self, mean: Array) -> Array:
        return np.maximum(mean * (1 - mean), 1e-300)

    def glm_family(self) -> Any:
        from statsmodels.genmod import families

        return families.Binomial()

    def minus_twice_log_likelihood(self, eta: Array) -> float:
        from scipy.stats import binom

        trials = self.extra if self.extra is not None and (self.extra > 1).any() else self.weights
        each = binom.logpmf(np.round(trials * self.y[0]), np.round(trials), self.mean(eta)[0])
        return -2 * float(each @ (self.weights / trials))
