"""The Poisson loss with a log link."""

import math
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from penreg.arrays import TINY, Array
from penreg.errors import PenregError
from penreg.losses.base import DEVIANCE, Curvature, Loss, Measure, Response, StopRule
from penreg.losses.compiled_score import CompiledScore
from penreg.losses.exponentials import exp
from penreg.losses.protocols import CanonicalGlm

LARGEST_LOG_MEAN = 300  # so that even the square of a mean is finite
FULL_LIKELIHOOD = Measure("Minus twice the log-likelihood per row", lambda loss, eta: -2 * loss.row_log_likelihood(eta))


class Poisson(CanonicalGlm):
    name = "poisson"
    title = "Poisson regression"
    measures: ClassVar[dict[str, Measure]] = Loss.measures | {
        "deviance": replace(DEVIANCE, across_families=FULL_LIKELIHOOD)
    }
    stop_rule = StopRule(gain=1e-4, lag=4)
    ends = (0,)
    streams = True
    links: tuple[str, ...] = ("log", "identity", "sqrt", "inverse")
    ratio = "Rate ratio"
    log_y: Array

    def read(self, response: Response, weights: Array) -> Self:
        y = self._numbers(response)
        if (y < 0).any():
            raise PenregError(
                f"The response {response.name!r} holds negative values, such as {y.min():g}, "
                "but a Poisson model takes counts. Correct them, or use penlm."
            )
        return self.bind(y, weights)

    def bind(self, y: Array, weights: Array) -> Self:
        bound = super().bind(y, weights)
        bound.log_y = np.log(np.where(y > 0, y, 1))
        return bound

    def check(self, name: str) -> None:
        if not self.y.any():
            raise PenregError(f"The response {name!r} is constant at 0, so there is nothing to explain.")

    def check_resample(self) -> None:
        if not self.y.any():
            raise PenregError("A training set holds only zero counts. Use fewer folds, or other ones.")

    @staticmethod
    def row_score(eta: float, y: float, _: float) -> float:
        return y - math.exp(eta)

    @property
    def compiled_score(self) -> CompiledScore | None:
        return CompiledScore("poisson", np.ascontiguousarray(self.y))

    def mean(self, eta: Array) -> Array:
        return exp(eta, LARGEST_LOG_MEAN)

    def start(self, offset: Array | None) -> Array:
        return np.log(np.maximum(self.y @ self.normalised_weights, TINY)) - self.typical_offset(offset)

    def typical_offset(self, offset: Array | None) -> Array:
        return np.zeros(1) if offset is None else np.log(self.mean(offset) @ self.normalised_weights)

    def row_deviance(self, eta: Array) -> Array:
        return 2 * (self.y * (self.log_y - eta) + (self.mean(eta) - self.y))[..., 0, :]

    def values(self, etas: Array, residuals: Array) -> Array:
        """The residuals hold the means already."""
        return (self.log_y - etas)[:, 0] @ (self.y[0] * self.normalised_weights) - residuals.sum(axis=(1, 2))

    def curvature(self, eta: Array, damping: float = 0.0) -> Curvature:
        return Curvature(self.normalised_weights * self.mean(eta))

    def curvature_bound(self) -> Array:
        return np.maximum(self.y[0], self.y[0] @ self.normalised_weights)

    def variance(self, mean: Array) -> Array:
        return mean

    def row_log_likelihood(self, eta: Array) -> Array:
        from scipy.special import gammaln

        return (self.y * eta - self.mean(eta) - gammaln(self.y + 1))[..., 0, :]

    def glm_family(self) -> Any:
        from statsmodels.genmod import families

        return families.Poisson()

    def minus_twice_log_likelihood(self, eta: Array) -> float:
        return -2 * float(self.row_log_likelihood(eta) @ self.weights)
