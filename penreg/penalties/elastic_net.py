"""The elastic net, with the lasso and ridge at its two ends."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from penreg.arrays import TINY, Array
from penreg.compiled import kernels
from penreg.errors import PenregError
from penreg.losses.base import Loss
from penreg.penalties.base import Contradiction, DesignTerms, Penalty
from penreg.penalties.coordinates import Coordinates
from penreg.penalties.function import PenaltyFunction, weight_table
from penreg.penalties.group import GroupFunction, refuse_limits

_ALPHAS = {"ridge": 0.0, "lasso": 1.0, "elasticnet": 0.5}
_TITLES = {"ridge": "Ridge", "lasso": "Lasso", "elasticnet": "Elastic-net"}


@dataclass(frozen=True)
class ElasticNet(Penalty):
    """L1 is the sum of |b|; or, `across_responses`, of the norm of each column's coefficients."""

    across_responses: bool = False

    has_edf = True
    streams = True

    @property
    def name(self) -> str:  # type: ignore[override]
        return {0.0: "ridge", 1.0: "lasso"}.get(self.alpha, "elasticnet")

    @property
    def title(self) -> str:  # type: ignore[override]
        return _TITLES[self.name]

    @classmethod
    def read(cls, name: str, alpha: float | None, loss: Loss, **own: Any) -> Self:
        if alpha is None:
            return cls(_ALPHAS[name])
        if name != "elasticnet" and alpha != _ALPHAS[name]:
            raise Contradiction(name)
        return cls(alpha)

    def for_design(self, terms: DesignTerms, loss: Loss) -> Self:
        if loss.selects_jointly:
            refuse_limits(self)
        if loss.quantile is not None and self.limited:
            raise PenregError('Limits are not offered with loss="quantile". Leave them out, or use loss="huber".')
        return replace(self, across_responses=loss.selects_jointly)

    def settings(self) -> dict[str, Any]:
        return {"across_responses": self.across_responses}

    @classmethod
    def from_settings(cls, alpha: float, saved: Mapping[str, Any]) -> Self:
        return cls(alpha, across_responses=saved["across_responses"])

    @property
    def is_lasso(self) -> bool:
        return self.alpha == 1 and not self.across_responses

    @property
    def is_ridge(self) -> bool:
        return self.alpha == 0

    def function(self, coordinates: Coordinates, l1_share: float) -> PenaltyFunction:
        table = weight_table(coordinates.factor, l1_share, coordinates.lower, coordinates.upper)
        function: PenaltyFunction = ElasticNetFunction(table, coordinates.limited)
        if self.across_responses:
            function = GroupFunction(table, np.arange(table.shape[1]))
        function.plain_ridge = self.is_ridge and not self.limited
        return function

    def describe(self, standardize: bool) -> str:
        return super().describe(standardize) + (", each for all responses at once" if self.across_responses else "")

    def class_offsets(self, coefs: Array, unpenalised: Array) -> Array:
        if self.is_lasso:  # with an even number of classes, any value between the middle two costs the same
            return np.median(coefs, axis=1, keepdims=True)
        return super().class_offsets(coefs, unpenalised)


class ElasticNetFunction(PenaltyFunction):
    """strength * sum(threshold * |b| + ridge * b^2 / 2), between limits."""

    def value(self, coef: Array, strength: float) -> float:
        return strength * float((self.threshold * np.abs(coef) + self.ridge / 2 * coef**2).sum())

    def change(self, coef: Array, move: Array, strength: float) -> float:
        """What a move adds to the value, without the rounding of a difference of values."""
        squares = move * (2 * coef + move)
        lengths = np.maximum(np.abs(coef) + np.abs(coef + move), TINY)
        return strength * float((self.threshold * (squares / lengths) + self.ridge / 2 * squares).sum())

    def gradient(self, coef: Array, strength: Any) -> Array:
        return strength * (self.threshold * np.sign(coef) + self.ridge * coef)

    def hessian(self, coef: Array, strength: float) -> Array:
        return np.diag(np.tile(strength * self.ridge, len(coef)))

    def prox(self, coef: Array, strength: float, step: float) -> Array:
        threshold = step * strength * self.threshold
        shrunk = coef - np.minimum(np.maximum(coef, -threshold), threshold)
        return self.within_limits(shrunk / (1 + step * strength * self.ridge))

    def scaled_violation(self, coef: Array, score: Array, strength: float, scale: Array) -> tuple[Array, float]:
        if not strength:  # so a fit without a penalty compiles nothing
            return super().scaled_violation(coef, score, strength, scale)
        out = np.empty(coef.shape)
        return out, kernels("penalties.elastic_net_kernels").violations(coef, score, self.table, strength, scale, out)
