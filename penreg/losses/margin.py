"""The hinge and perceptron losses, max(0, margin - s eta) for s = +1 or -1."""

from typing import ClassVar

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.losses.base import Curvature, Measure
from penreg.losses.classes import AUC, MISCLASSIFIED, Binary


class Margin(Binary):
    offered_for = "the hinge and perceptron losses"
    measures: ClassVar[dict[str, Measure]] = {"class": MISCLASSIFIED, "auc": AUC}
    smooth = False
    can_separate = False
    margin: ClassVar[float]

    def mean(self, eta: Array) -> Array:
        raise PenregError(
            f"The {self.name} loss gives no probabilities, and so no fitted values or residuals. "
            'Use predict with type="class" or type="link", or fit family="binomial".'
        )

    def score(self, eta: Array) -> Array:
        sign = 2 * self.y - 1
        return np.where(sign * eta <= self.margin, sign, 0.0)

    def row_deviance(self, eta: Array) -> Array:
        return 2 * np.maximum(self.margin - (2 * self.y - 1) * eta, 0)[..., 0, :]

    def start(self, offset: Array | None) -> Array:
        return self.margin * np.where(self.y @ self.normalised_weights > 0.5, 1.0, -1.0)

    def curvature(self, eta: Array, damping: float = 0.0) -> Curvature:
        raise NotImplementedError("A margin loss has corners, and no solver asks for its curvature.")

    def curvature_bound(self) -> float:
        return 1.0

    def null_score(self, eta: Array) -> Array:
        """The subgradient that sums to zero at the intercept-only fit, which lies on a corner."""
        events = float(self.y[0] @ self.normalised_weights)
        smaller = min(events, 1 - events)
        return np.where(self.y == 1, smaller / events, -smaller / (1 - events))

    def describe(self) -> list[str]:
        return [*super().describe(), "This loss gives classes and scores, but no probabilities."]


class Hinge(Margin):
    name = "hinge"
    title = "linear support vector machine"
    margin = 1.0

    @staticmethod
    def row_score(eta: float, y: float, _: float) -> float:
        sign = 2 * y - 1
        return sign if sign * eta <= 1 else 0.0


class Perceptron(Margin):
    name = "perceptron"
    title = "perceptron"
    margin = 0.0
    has_minimiser = False

    @staticmethod
    def row_score(eta: float, y: float, _: float) -> float:
        sign = 2 * y - 1
        return sign if sign * eta <= 0 else 0.0
