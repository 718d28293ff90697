"""The logistic loss."""

import math
from typing import Any, ClassVar, Self

import numpy as np

from penreg.arrays import LARGEST_EXPONENT, TINY, Array
from penreg.errors import PenregError
from penreg.losses.base import MAE, MSE, PER_ROW, Curvature, Measure, Response
from penreg.losses.classes import AUC, MISCLASSIFIED, PROBABILITY_FLOOR, RAREST, Binary
from penreg.losses.compiled_score import CompiledScore
from penreg.losses.exponentials import exp, softplus_excess
from penreg.losses.protocols import CanonicalGlm

BOTH_CLASSES = ", summed over both classes"


def _clipped_deviance(loss: "Binomial", eta: Array) -> Array:
    mean = np.clip(loss.mean(eta), PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR)
    return 2 * (loss.saturated - loss.y * np.log(mean) - (1 - loss.y) * np.log1p(-mean))[..., 0, :]


FACTORS = 500  # chances of a half or more, whose product cannot underflow


class Binomial(Binary, CanonicalGlm):
    name = "binomial"
    title = "logistic regression"
    measures: ClassVar[dict[str, Measure]] = {
        "deviance": Measure("Binomial deviance", _clipped_deviance, note=PER_ROW),
        "class": MISCLASSIFIED,
        "auc": AUC,
        # glmnet sums these two over both classes.
        "mse": Measure(MSE.label, lambda loss, eta: 2 * MSE.score(loss, eta), note=BOTH_CLASSES),
        "mae": Measure(MAE.label, lambda loss, eta: 2 * MAE.score(loss, eta), note=BOTH_CLASSES),
        "brier": Measure("Brier score", MSE.score),
    }
    streams = True
    links: tuple[str, ...] = ("logit", "probit", "cauchit", "cloglog", "log", "identity")
    ratio: str | None = "Odds ratio"
    saturated: Array | float
    trials: Array | None = None  # for a response given as cbind(successes, failures)

    def read(self, response: Response, weights: Array) -> Self:
        values = response.values
        if len(values) == 2 and not response.survival:
            if (values < 0).any():
                raise PenregError(f"{response.name!r} holds negative counts of successes or failures.")
            trials = values.sum(axis=0)
            shares = values[:1] / np.where(trials > 0, trials, 1)
            bound = self._with_classes((0, 1), shares, weights * trials)
            bound.trials = trials
            return bound
        if len(values) == 1 and response.levels is None and self.classes in ((), (0, 1)):
            if ((values >= 0) & (values <= 1)).all():
                return self._with_classes((0, 1), values, weights)
            if (values != np.round(values)).any() and len(np.unique(values)) > 2:
                raise PenregError(
                    f"The response {response.name!r} must hold two classes, or proportions between 0 and 1. "
                    "For a measurement, use penlm."
                )
        return super().read(response, weights)

    def bind(self, y: Array, weights: Array) -> Self:
        bound = super().bind(y, weights)
        bound.saturated, bound.trials = 0.0, None
        if (y * (1 - y)).any():
            from scipy.special import xlogy

            bound.saturated = xlogy(y, y) + xlogy(1 - y, 1 - y)
        return bound

    def rows(self, index: Array | slice) -> Self:
        part = super().rows(index)
        if self.trials is not None:
            part.trials = self.trials[index]
        return part

    def counts(self) -> Array:
        grouped = self.trials is not None or (self.y % 1).any()  # then the weights count trials
        return self.membership() * self.weights if grouped else self.membership()

    @staticmethod
    def row_score(eta: float, y: float, _: float) -> float:
        return y - 1 / (1 + math.exp(-eta))

    @property
    def compiled_score(self) -> CompiledScore | None:
        return CompiledScore("binomial", np.ascontiguousarray(self.y))

    def mean(self, eta: Array) -> Array:
        odds = exp(eta, LARGEST_EXPONENT)
        return np.divide(odds, 1 + odds, out=odds)

    def start(self, offset: Array | None) -> Array:
        mean = np.clip(self.y @ self.normalised_weights, RAREST, 1 - RAREST)
        return np.log(mean / (1 - mean)) - self.typical_offset(offset)

    def row_deviance(self, eta: Array) -> Array:
        return 2 * (np.maximum(eta, 0) - self.y * eta + softplus_excess(eta) + self.saturated)[..., 0, :]

    def values(self, etas: Array, residuals: Array) -> Array:
        """The likelier outcome's chance is 1 / (1 + exp(-|eta|)). Under equal weights one logarithm serves for many."""
        weights, etas, above_half = self.normalised_weights, etas[:, 0], self.y[0] - 0.5
        likelier = np.abs(above_half - residuals[:, 0] / weights) + 0.5
        if weights.min() == weights.max():
            logs = np.log(np.multiply.reduceat(likelier, np.arange(0, len(weights), FACTORS), axis=1)).sum(axis=1)
            of_chances = logs * weights[0]
        else:
            of_chances = np.log(likelier) @ weights
        return (np.abs(etas) / 2 - above_half * etas + self.saturated) @ weights - of_chances

    def curvature(self, eta: Array, damping: float = 0.0) -> Curvature:
        odds = exp(-np.abs(eta), 0)
        return Curvature(self.normalised_weights * odds / (1 + odds) ** 2)

    def curvature_bound(self) -> float | Array:
        return 0.25

    def variance(self, mean: Array) -> Array:
        return np.maximum(mean * (1 - mean), TINY)

    def glm_family(self) -> Any:
        from statsmodels.genmod import families

        return families.Binomial()

    def _trials_or_weights(self) -> Array:
        """What R's binomial family takes for the number of trials."""
        return self.trials if self.trials is not None and (self.trials > 1).any() else self.weights

    def statsmodels_fit(self, response: Any, exog: Any, offset: Array | None, start: Array) -> Any:
        import pandas as pd
        import statsmodels.api as sm

        if self.trials is None and not (self.y % 1).any():
            return super().statsmodels_fit(response, exog, offset, start)
        # Only counts give statsmodels the binomial coefficients of R's likelihood.
        trials = self._trials_or_weights()
        counts = pd.DataFrame({"successes": response * trials, "failures": (1 - response) * trials})
        shift = None if offset is None else offset[0]
        return sm.GLM(counts, exog, self.glm_family(), offset=shift, var_weights=self.weights / trials).fit()

    def minus_twice_log_likelihood(self, eta: Array) -> float:
        from scipy.special import gammaln, xlog1py, xlogy

        trials = self._trials_or_weights()
        count, events, chance = np.round(trials), np.round(trials * self.y[0]), self.mean(eta)[0]
        each = xlogy(events, chance) + xlog1py(count - events, -chance)
        if count.max() > 1:
            each += gammaln(count + 1) - gammaln(events + 1) - gammaln(count - events + 1)
        return -2 * float(each @ (self.weights / trials))
