"""The check loss, whose minimiser is the tau-th quantile: tau * u for a residual u above 0, and (tau - 1) * u below."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError, number, one_of
from penreg.losses.base import MAE, Curvature, Measure
from penreg.losses.equations import Equations, cross_products
from penreg.losses.gaussian import Location

NORMAL_IQR = 1.34


class Quantile(Location):
    name = "quantile"
    named_by = "loss"
    own_arguments: ClassVar[Mapping[str, Any]] = {"tau": 0.5}
    measures: ClassVar[dict[str, Measure]] = {
        "quantile": Measure(
            "Quantile loss", lambda loss, eta: loss.row_deviance(eta) / 2, settings=lambda loss: loss.tau
        ),
        "mae": MAE,
    }
    smooth = False
    wording = replace(Location.wording, violation="relative duality gap")
    vcovs = ("classical", "HC0")
    classical_errors = "Powell's kernel estimates"

    def __init__(self, tau: float) -> None:
        self.tau = self.quantile = tau
        self.title = "median regression" if tau == 0.5 else f"quantile regression (tau = {tau:g})"

    @classmethod
    def from_arguments(cls, *, tau: Any) -> Self:  # type: ignore[override]
        return cls(number("tau", tau, 0, 1, strict=True))

    @classmethod
    def from_settings(cls, saved: Mapping[str, Any]) -> Self:
        return cls(float(saved["tau"]))

    def row_deviance(self, eta: Array) -> Array:
        residual = (self.y - eta)[..., 0, :]
        return 2 * np.maximum(self.tau * residual, (self.tau - 1) * residual)

    def score(self, eta: Array) -> Array:
        return np.where(self.y > eta, self.tau, self.tau - 1)

    def residuals(self, eta: Array, kind: str) -> Array:
        return super().residuals(eta, one_of("type", kind, ("response",)))

    def curvature(self, eta: Array, damping: float = 0.0) -> Curvature:
        raise NotImplementedError("The check loss has corners, and no solver asks for its curvature.")

    def t_df(self, spare_rows: float, clusters: int | None, robust: bool) -> float:
        return spare_rows

    def default_vcov(self) -> str:
        return "HC0"

    def equations(self, x: Array, eta: Array) -> Equations:
        """The classical errors are quantreg's summary.rq(se = "ker"), which scales each row by its weight.

        Its kernel has Hall and Sheather's bandwidth as its deviation, which makes them a fifth too large. The sandwich
        has the deviation of Powell's own kernel, which is uniform within that bandwidth.
        """
        from scipy.stats import norm

        tau, residuals = self.tau, self.weights * (self.y - eta)[0]
        point = norm.ppf(tau)
        reach = (norm.ppf(0.975) ** 2 * 1.5 * norm.pdf(point) ** 2 / (2 * point**2 + 1) / len(x)) ** (1 / 3)
        while reach > min(tau, 1 - tau):
            reach /= 2
        spread = min(residuals.std(ddof=1), np.subtract(*np.quantile(residuals, [0.75, 0.25])) / NORMAL_IQR)
        if not spread > 1e-10 * np.abs(residuals).max():
            raise PenregError("Over half of the residuals are tied, so their density has no estimate. Use bootstrap().")
        bandwidth = (norm.ppf(tau + reach) - norm.ppf(tau - reach)) * spread
        wide, narrow = (self.weights**2 * norm.pdf(residuals, scale=bandwidth / each) for each in (1, np.sqrt(3)))
        bread, sizes = np.linalg.inv(cross_products(x, wide)), np.full((1, len(x)), np.sqrt(tau * (1 - tau)))
        covariance = tau * (1 - tau) * bread @ cross_products(x, self.weights**2) @ bread
        return Equations(x, self.weights, cross_products(x, narrow), sizes * self.weights, own_classical=covariance)

    def statsmodels_fit(self, response: Any, exog: Any, offset: Array | None, start: Array) -> Any:
        from statsmodels.regression.quantile_regression import QuantReg

        if (self.weights != self.weights[0]).any():
            raise PenregError(
                "statsmodels' quantile regression takes no weights. Refit without weights, or use infer()."
            )
        return QuantReg(response if offset is None else response - offset[0], exog).fit(self.tau, max_iter=10_000)
