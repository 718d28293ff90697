"""The negative binomial loss with a log link, whose variance is mean + mean^2 / theta.

Unless theta is given, it is profiled out: each eta is scored at its own best theta. A path carries theta after eta.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from penreg.arrays import TINY, Array
from penreg.errors import number
from penreg.losses.base import MAE, MSE, Curvature, Loss, Measure
from penreg.losses.poisson import FULL_LIKELIHOOD, Poisson
from penreg.losses.protocols import Glm, NuisanceParameters

LARGEST_THETA = 1e7  # times the mean count. Beyond it, the likelihood's slope is lost in rounding.
SMALLEST_THETA = 1e-8
LONGEST_STEP, LAST_STEP = 2.0, 1e-5  # in log(theta); Newton's error after the last is its square
MOST_STEPS = 100


def _log_ratio(values: Array, theta: Array | float) -> Array:
    """theta * log(1 + values / theta), which is `values` at an infinite theta."""
    with np.errstate(invalid="ignore"):
        return np.where(np.isinf(theta), values, theta * np.log1p(values / theta))


class NegativeBinomial(Poisson, NuisanceParameters):
    name = "negbin"
    title = "negative binomial regression"
    own_arguments: ClassVar[Mapping[str, Any]] = {"theta": None}
    measures: ClassVar[dict[str, Measure]] = {"deviance": FULL_LIKELIHOOD, "mse": MSE, "mae": MAE}
    values = Loss.values  # Poisson's own is for its deviance
    streams = False
    links = ("log",)
    row_score = compiled_score = None  # type: ignore[assignment]
    n_nuisance = 1
    steps_needed = 1000  # the Hessian holds theta still, so steps are short where the fit moves theta much

    def __init__(self, theta: float | None = None, by_reml: bool = False) -> None:
        self.given_theta, self.by_reml = theta, by_reml
        self.n_dispersions = 1 if theta is None or by_reml else 0

    @classmethod
    def from_arguments(cls, *, theta: Any) -> Self:  # type: ignore[override]
        return cls(theta if theta is None or theta == np.inf else number("theta", theta, strict=True))

    def settings(self) -> dict[str, Any]:
        return {"theta": self.given_theta, "by_reml": self.by_reml}

    @classmethod
    def from_settings(cls, saved: Mapping[str, Any]) -> Self:
        return cls(None if saved["theta"] is None else float(saved["theta"]), saved.get("by_reml") is True)

    def bind(self, y: Array, weights: Array) -> Self:
        bound = super().bind(y, weights)
        bound.counts, bound.count_of = np.unique(y[0], return_inverse=True)
        bound.count_shares = np.bincount(bound.count_of, bound.normalised_weights)
        bound.last = (None, 1.0)  # a solver asks several things of one eta, and then of one nearby
        return bound

    counts: Array
    count_of: Array
    count_shares: Array
    last: tuple[Array | None, float]

    def held_at(self, eta: Array) -> Self:
        return type(self)(float(eta[1, 0])).bind(self.y, self.weights)

    def best_nuisance(self, eta: Array) -> Array:
        return np.array([self._best_theta(self.mean(eta)[0], 1.0) if self.given_theta is None else self.given_theta])

    def _theta(self, eta: Array) -> Array | float:
        if eta.shape[-2] > 1:
            return eta[..., 1:, :]
        if self.given_theta is not None:
            return self.given_theta
        known, theta = self.last
        if eta is not known:
            theta = self._best_theta(self.mean(eta)[0], theta)
            self.last = eta, theta
        return theta

    def _best_theta(self, mean: Array, start: float) -> float:
        """The likelihood can peak both at a finite theta and at infinity, as when one huge count is fitted exactly."""
        excess = float(((self.y[0] - mean) ** 2 - self.y[0]) @ self.normalised_weights)
        if np.isnan(excess):
            return np.inf
        theta = self._nearest_peak(mean, start if np.isfinite(start) else 1.0)
        if excess > 0 or np.isinf(theta):
            return theta
        return min((np.inf, theta), key=lambda each: self._value_at(np.log(np.maximum(mean, TINY))[None], each))

    def _nearest_peak(self, mean: Array, theta: float) -> float:
        from scipy.special import digamma, zeta

        y, share, largest = (
            self.y[0],
            self.normalised_weights,
            LARGEST_THETA * max(float(self.counts @ self.count_shares), 1),
        )
        low, high = 0.0, np.inf
        for _ in range(MOST_STEPS):
            inverse = 1 / (mean + theta)
            gap = (mean - y) * inverse
            slope = (digamma(self.counts + theta) - digamma(theta)) @ self.count_shares + (
                gap - np.log1p(mean / theta)
            ) @ share
            second_derivative = (zeta(2, self.counts + theta) - zeta(2, theta)) @ self.count_shares + (
                (mean / theta - gap) * inverse
            ) @ share
            low, high = (theta, high) if slope > 0 else (low, theta)
            curvature = -(theta * second_derivative + slope)  # in log(theta), over theta
            step = slope / curvature if curvature * LONGEST_STEP > abs(slope) else math.copysign(LONGEST_STEP, slope)
            theta *= math.exp(step)
            if abs(step) < LAST_STEP or not SMALLEST_THETA < theta < largest or high < low * (1 + LAST_STEP**2):
                break
            if not low < theta < high:
                theta = math.sqrt(low * high)
        return theta if theta < largest else np.inf

    def mean(self, eta: Array) -> Array:
        return super().mean(eta[..., :1, :])

    def score(self, eta: Array) -> Array:
        mean = self.mean(eta)
        return (self.y - mean) / (1 + mean / self._theta(eta))

    def curvature(self, eta: Array, damping: float = 0.0) -> Curvature:
        """The Hessian, without the coupling through theta, whose expectation is zero."""
        mean, theta = self.mean(eta), self._theta(eta)
        return Curvature(self.normalised_weights * mean * (1 + self.y / theta) / (1 + mean / theta) ** 2)

    def working_weights(self, eta: Array) -> Array:
        mean = self.mean(eta)
        return self.weights * (mean / (1 + mean / self._theta(eta)))[0]

    def _kernel(self, log_mean: Array, mean: Array, theta: Array | float) -> Array:
        """The part of the log-likelihood that depends on the mean."""
        return self.y * (log_mean - np.log1p(mean / theta)) - _log_ratio(mean, theta)

    def _of_counts(self, y: Array, theta: Array | float) -> Array:
        """log(Gamma(y + theta) / (Gamma(theta) theta^y)), through the beta function, which keeps its digits."""
        from scipy.special import betaln, gammaln

        with np.errstate(invalid="ignore"):
            return np.where(np.isinf(theta) | (y == 0), 0.0, gammaln(y) - betaln(y, theta) - y * np.log(theta))

    def row_deviance(self, eta: Array) -> Array:
        theta = self._theta(eta)
        fitted = self._kernel(eta[..., :1, :], self.mean(eta), theta)
        return 2 * (self._kernel(self.log_y, self.y, theta) - fitted)[..., 0, :]

    def value(self, eta: Array) -> float:
        """With theta free, the saturated model is Poisson's, so that values at different thetas compare."""
        if self.given_theta is not None:
            return super().value(eta)
        return self._value_at(eta, float(np.ravel(self._theta(eta))[0]))

    def _value_at(self, eta: Array, theta: float) -> float:
        of_rows = self.y * (self.log_y - 1) - self._kernel(eta[:1], self.mean(eta), theta)
        return float(of_rows[0] @ self.normalised_weights - self._of_counts(self.counts, theta) @ self.count_shares)

    def saturated_deviance(self) -> float:
        """Minus twice the saturated model's log-likelihood at the given theta, up to a constant."""
        assert self.given_theta is not None
        each = self._kernel(self.log_y, self.y, self.given_theta) + self._of_counts(self.y, self.given_theta)
        return -2 * float(each[0] @ self.weights)

    def row_log_likelihood(self, eta: Array) -> Array:
        from scipy.special import gammaln

        theta = self._theta(eta)
        fitted = self._kernel(eta[..., :1, :], self.mean(eta), theta)
        return (fitted + self._of_counts(self.y, theta) - gammaln(self.y + 1))[..., 0, :]

    def minus_twice_log_likelihood(self, eta: Array) -> float:
        return super().minus_twice_log_likelihood(eta) + 2 * self.n_dispersions

    def nested_deviance(self, eta: Array) -> float:
        """Each model has its own theta, so only likelihoods compare."""
        return super().minus_twice_log_likelihood(eta) if self.n_dispersions else super().nested_deviance(eta)

    def residuals(self, eta: Array, kind: str) -> Array:
        if kind != "pearson":
            return super().residuals(eta, kind)
        return super().residuals(eta, kind) / np.sqrt(1 + self.mean(eta) / self._theta(eta))

    def describe_nuisance(self, nuisance: Array) -> list[str]:
        if self.given_theta is not None:
            return [f"Theta is {self.given_theta:.4g}, {'as estimated' if self.by_reml else 'as given'}."]
        lines = [f"Theta: {', '.join(f'{theta:.4g}' for theta in nuisance[:, 0])}."]
        if np.isinf(nuisance).any():
            lines.append("An infinite theta means that no overdispersion is left, so that model is the Poisson fit.")
        return lines

    def nuisance_warning(self, nuisance: Array) -> str | None:
        """A warning if theta is infinite at every lambda."""
        if self.n_dispersions and np.isinf(nuisance).all():
            return 'The counts show no overdispersion, so theta is infinite and this is the fit of family="poisson".'
        return None

    @property
    def family_name(self) -> str:
        return f"Negative Binomial({self.given_theta:.4f})".replace(".0000", "")

    def glm_family(self) -> Any:
        from statsmodels.genmod import families

        if self.given_theta is None or np.isinf(self.given_theta):
            return families.Poisson()
        return families.NegativeBinomial(alpha=1 / self.given_theta)

    def statsmodels_fit(self, response: Any, exog: Any, offset: Array | None, start: Array) -> Any:
        eta = start @ np.asarray(exog).T + (0 if offset is None else offset)
        held = type(self)(float(self.best_nuisance(eta)[0])).bind(self.y, self.weights)
        return Glm.statsmodels_fit(held, response, exog, offset, start)
