"""Tweedie's density, and the family whose power is estimated."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from penreg.arrays import Array
from penreg.losses.family import Tweedie

POWERS = 1.01, 1.99  # between which mgcv seeks it
AT_EDGE = 0.002
TERMS = np.arange(-20, 21)  # of Tweedie's series, around the largest


class EstimatedTweedie(Tweedie):
    """mgcv's tw(). REML sets the power before the fit, and resamples of that fit hold it."""

    name = "tw"
    own_arguments: ClassVar[Mapping[str, Any]] = {}

    def __init__(self, family: Any, quasi: bool = False) -> None:
        super().__init__(family, quasi)
        self.n_dispersions = 2  # the power counts too

    @classmethod
    def from_arguments(cls, **own: Any) -> Self:
        return super().from_arguments(var_power=np.mean(POWERS))

    def at_power(self, power: float) -> Self:
        family = type(self.family)(self.family.link, power, check_link=False)
        return type(self)(family).bind(self.y, self.weights)

    def describe(self) -> list[str]:
        power = self.family.var_power
        lines = [f"The variance is proportional to the mean to the power {power:.3f}, which REML estimated."]
        if power < POWERS[0] + AT_EDGE:
            lines.append('That is the least power allowed. For counts, use family="poisson" or "negbin".')
        elif power > POWERS[1] - AT_EDGE:
            lines.append('That is the largest power allowed. Without zeros, use family="Gamma".')
        return lines

    def dispersion(self, eta: Array, spare_rows: float) -> float:
        """As in mgcv, it is the one that was estimated with the power."""
        if self.reml_dispersion is None:
            return super().dispersion(eta, spare_rows)
        return self.reml_dispersion * float(self.weights.mean())

    def minus_twice_log_likelihood(self, eta: Array) -> float:
        """At REML's dispersion, which a row's weight divides."""
        if self.reml_dispersion is None:
            return np.nan
        dispersion, power = self.dispersion(eta, len(self.weights)), self.family.var_power
        y, weights = self.y[0, self.y[0] > 0], self.weights[self.y[0] > 0]
        saturated = saturated_log_likelihood(weights * y ** (2 - power) / dispersion, power) - np.log(y)
        return 2 * (self.total * self.value(eta) / dispersion - float(saturated.sum()) + self.n_dispersions)


def saturated_log_likelihood(shapes: Array, power: float) -> Array:
    """Tweedie's log density at a mean of 1, where the dispersion is 1 / shape. A power of 2 is the Gamma's.

    Otherwise it is a Poisson sum of Gamma variables (Dunn and Smyth, 2005). Where the series' terms change slowly,
    every so many of them stand for the rest.
    """
    from scipy.special import gammaln, logsumexp

    if power == 2:
        return np.asarray(shapes * (np.log(shapes) - 1) - gammaln(shapes))
    rate, each = shapes[:, None] / (2 - power), (2 - power) / (power - 1)
    stride = np.maximum(np.floor(np.sqrt(rate / (1 + each))), 1)
    count = np.maximum(rate.round(), 1 - TERMS[0] * stride) + stride * TERMS
    poisson = count * np.log(rate) - rate - gammaln(count + 1)
    gamma = each * (count * np.log(rate * each) - rate) - gammaln(count * each)
    return np.asarray(logsumexp(poisson + gamma + np.log(stride), axis=1))
