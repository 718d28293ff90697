"""Huber's loss: u^2/2 for |u| <= c, and c(|u| - c/2) beyond."""

from collections.abc import Mapping
from dataclasses import replace
from operator import attrgetter
from typing import Any, ClassVar, Self

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError, number
from penreg.losses.base import DEVIANCE, MAE, MSE, Curvature, Measure
from penreg.losses.equations import CR2, Equations, cross_products
from penreg.losses.gaussian import Location

EFFICIENT = 1.345  # standard deviations: this threshold is 95% efficient under normal errors
_THRESHOLD = attrgetter("huber_threshold")


class Huber(Location):
    offered_for = 'loss="huber"'
    name = "huber"
    title = "Huber regression"
    measures: ClassVar[dict[str, Measure]] = {
        "huber": Measure("Huber loss", lambda loss, eta: loss.row_deviance(eta) / 2, settings=_THRESHOLD),
        "mse": MSE,
        "mae": MAE,
        "deviance": replace(DEVIANCE, settings=_THRESHOLD),
    }
    named_by = "loss"
    own_arguments: ClassVar[Mapping[str, Any]] = {"huber_c": None}
    vcovs = ("HC0", "HC1", CR2)
    huber_threshold: float

    def __init__(self, c: float, estimated: bool = False) -> None:
        self.huber_threshold = self.row_parameter = c
        self.estimated = estimated

    @classmethod
    def from_arguments(cls, *, huber_c: Any) -> Self:  # type: ignore[override]
        if huber_c is None:
            return cls(np.nan, estimated=True)
        return cls(number("huber_c", huber_c, strict=True))

    def settings(self) -> dict[str, Any]:
        return {"c": self.huber_threshold, "estimated": self.estimated}

    @classmethod
    def from_settings(cls, saved: Mapping[str, Any]) -> Self:
        return cls(float(saved["c"]), saved["estimated"])

    @staticmethod
    def row_score(eta: float, y: float, c: float) -> float:
        return min(max(y - eta, -c), c)

    def start(self, offset: Array | None) -> Array:
        return np.median(self.y if offset is None else self.y - offset, axis=1)

    def score(self, eta: Array) -> Array:
        return np.minimum(np.maximum(self.y - eta, -self.huber_threshold), self.huber_threshold)

    def row_deviance(self, eta: Array) -> Array:
        size = np.abs(self.y - eta)[..., 0, :]
        clipped = np.minimum(size, self.huber_threshold)
        return clipped * (2 * size - clipped)

    def row_influence(self, eta: Array) -> Array:
        """The factor by which each row is down-weighted."""
        return self.huber_threshold / np.maximum(np.abs(self.y - eta), self.huber_threshold)

    def curvature(self, eta: Array, damping: float = 0.0) -> Curvature:
        influence = self.row_influence(eta)
        return Curvature(self.normalised_weights * np.where(influence == 1, 1, damping * influence))

    def equations(self, x: Array, eta: Array) -> Equations:
        inside = np.where(np.abs(self.y - eta)[0] <= self.huber_threshold, self.weights, 0)
        return Equations(
            x, self.weights, cross_products(x, inside), self.weights * self.score(eta), in_response_units=True
        )

    def default_vcov(self) -> str:
        return "HC0"

    def describe(self) -> list[str]:
        origin = f"{EFFICIENT} times the MAD of held-out residuals" if self.estimated else "as given"
        return [f"Huber loss with c = {self.huber_threshold:.6g} ({origin})."]

    def statsmodels_fit(self, response: Any, exog: Any, offset: Array | None, start: Array) -> Any:
        from statsmodels.robust.norms import HuberT
        from statsmodels.robust.robust_linear_model import RLM

        if (self.weights != self.weights[0]).any():
            raise PenregError("statsmodels' robust model takes no weights. Refit without weights.")
        model = RLM(response if offset is None else response - offset[0], exog, HuberT(EFFICIENT))
        # Only statsmodels 0.15 takes a scale to start from. Every release takes the rule that estimates it.
        model._estimate_scale = lambda *_: self.huber_threshold / EFFICIENT
        return model.fit(update_scale=False, maxiter=2000, tol=1e-12, conv="coefs", start_params=start[0])
