"""The multinomial loss in glmnet's symmetric form: one linear predictor for each class."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from penreg.arrays import TINY, Array
from penreg.errors import PenregError, one_of
from penreg.losses.base import MAE, MSE, PER_ROW, Curvature, Measure, Response
from penreg.losses.classes import MISCLASSIFIED, PROBABILITY_FLOOR, RAREST, SeveralClasses, class_codes
from penreg.losses.compiled_score import CompiledScore
from penreg.losses.equations import WITHOUT_LEVERAGE, Equations, cross_products
from penreg.losses.exponentials import exp

MOST_CLASSES = 200


def _clipped_deviance(loss: "Multinomial", eta: Array) -> Array:
    mean = np.clip(loss.mean(eta), PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR)
    return -2 * (loss.y * np.log(mean)).sum(axis=-2)


class Multinomial(SeveralClasses):
    name = "multinomial"
    title = "multinomial regression"
    measures: ClassVar[dict[str, Measure]] = {
        "deviance": Measure("Multinomial deviance", _clipped_deviance, note=PER_ROW),
        "class": MISCLASSIFIED,
        "mse": MSE,
        "mae": MAE,
        "brier": Measure("Brier score", MSE.score),
    }
    own_arguments: ClassVar[Mapping[str, Any]] = {"type_multinomial": "ungrouped"}
    symmetric = True
    has_likelihood = True
    vcovs = WITHOUT_LEVERAGE
    ratio = "Odds ratio"
    default_residual = "response"

    def __init__(self, classes: tuple[Any, ...] = (), grouped: bool = False) -> None:
        self.classes = self.labels = tuple(classes)
        self.selects_jointly = grouped

    @classmethod
    def from_arguments(cls, *, type_multinomial: Any) -> Self:  # type: ignore[override]
        return cls((), one_of("type_multinomial", type_multinomial, ("ungrouped", "grouped")) == "grouped")

    def read(self, response: Response, weights: Array) -> Self:
        if len(response.values) > 1:
            raise PenregError(
                f"The response {response.name!r} must be one column of classes. "
                "For counts, give a row for each class, with the counts as weights."
            )
        codes, classes = class_codes(response, self.classes)
        if len(classes) > MOST_CLASSES or any(isinstance(label, float) for label in classes):
            raise PenregError(
                f"The response {response.name!r} has {len(classes):,} distinct values, which do not look "
                f"like classes (the limit is {MOST_CLASSES}). For a measurement, use penlm."
            )
        return type(self)(classes, self.selects_jointly).bind(
            (np.arange(len(classes))[:, None] == codes).astype(float), weights
        )

    @property
    def compiled_score(self) -> CompiledScore | None:
        return CompiledScore("multinomial", np.ascontiguousarray(self.y))

    def mean(self, eta: Array) -> Array:
        odds = exp(eta - eta.max(axis=-2, keepdims=True), 0)
        odds /= odds.sum(axis=-2, keepdims=True)
        return odds

    def start(self, offset: Array | None) -> Array:
        return np.log(np.maximum(self.y @ self.normalised_weights, RAREST)) - self.typical_offset(offset)

    def row_deviance(self, eta: Array) -> Array:
        below_top = eta - eta.max(axis=-2, keepdims=True)
        return 2 * (np.log(exp(below_top, 0).sum(axis=-2)) - (self.y * below_top).sum(axis=-2))

    def values(self, etas: Array, residuals: Array) -> Array:
        """The residuals hold the likeliest class's chance, which is 1 over the sum in `row_deviance`."""
        weights = self.normalised_weights
        likeliest = (self.y - residuals / weights).max(axis=1)
        return (etas.max(axis=1) - np.einsum("mki,ki->mi", etas, self.y) - np.log(likeliest)) @ weights

    def score(self, eta: Array) -> Array:
        return self.y - self.mean(eta)

    def curvature(self, eta: Array, damping: float = 0.0) -> Curvature:
        mean = self.mean(eta)
        rooted = mean * np.sqrt(self.normalised_weights)
        return Curvature(self.normalised_weights * mean, lambda block, response, rows: block * rooted[response, rows])

    def curvature_bound(self) -> float:
        return 0.5

    def variance(self, mean: Array) -> Array:
        return np.maximum(mean, TINY)

    def residuals(self, eta: Array, kind: str) -> Array:
        if kind == "deviance":
            raise PenregError('Multinomial deviance residuals have no sign. Use type="response".')
        return super().residuals(eta, kind)

    def contrasts(self) -> tuple[tuple[Any, ...], Array]:
        each = np.eye(self.n_responses)
        return self.labels[1:], each[1:] - each[0]

    def equations(self, x: Array, eta: Array) -> Equations:
        mean, width = self.mean(eta)[1:], x.shape[1]
        side_by_side = np.hstack([each[:, None] * x for each in mean])
        information = -cross_products(side_by_side, self.weights)
        for k, each in enumerate(mean):
            own = slice(k * width, (k + 1) * width)
            information[own, own] += cross_products(x, self.weights * each)
        return Equations(x, self.weights, information, self.weights * (self.y[1:] - mean))

    def statsmodels_fit(self, response: Any, exog: Any, offset: Array | None, start: Array) -> Any:
        from statsmodels.discrete.discrete_model import MNLogit

        if offset is not None or (self.weights != 1).any():
            raise PenregError("statsmodels' multinomial model takes no weights or offset. Refit without.")
        codes = response.copy()
        codes[:] = self.y.argmax(axis=0)
        return MNLogit(codes, exog).fit(disp=False, maxiter=200)
