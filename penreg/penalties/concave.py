"""MCP (Zhang, 2010) and SCAD (Fan and Li, 2001), which stop shrinking a coefficient once it is large.

At a level t, the slope of the penalty in |b| is t up to `flat` * t, falls evenly to 0 at `concavity` * t, and stays 0.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError, number
from penreg.losses.base import Loss
from penreg.losses.classes import Classifier
from penreg.penalties.base import DesignTerms, Penalty
from penreg.penalties.coordinates import Coordinates
from penreg.penalties.elastic_net import ElasticNet
from penreg.penalties.function import PenaltyFunction, weight_table

LOGISTIC_FACTOR = 4  # a classifier's curvature is at most a quarter of least squares'


@dataclass(frozen=True)
class Concave(Penalty):
    concavity: float = np.inf

    flat: ClassVar[float]
    usual: ClassVar[float]
    own_arguments: ClassVar[Mapping[str, Any]] = {"concavity": None}
    is_convex = False
    counts_slopes = True  # as in ncvreg

    @classmethod
    def read(cls, name: str, alpha: float | None, loss: Loss, **own: Any) -> Self:
        if own["concavity"] is not None:
            concavity = number(f'With penalty="{name}", concavity', own["concavity"], cls.flat + 1, strict=True)
        else:
            concavity = cls.usual * LOGISTIC_FACTOR if isinstance(loss, Classifier) else cls.usual
        return super().read(name, alpha, loss, concavity=concavity)

    def for_design(self, terms: DesignTerms, loss: Loss) -> Self:
        self.need_smooth(loss)
        if loss.selects_jointly and loss.symmetric:
            raise PenregError(f'type_multinomial="grouped" does not go with penalty="{self.name}". Use the lasso.')
        return self

    @classmethod
    def from_settings(cls, alpha: float, saved: Mapping[str, Any]) -> Self:
        return cls(alpha, concavity=float(saved["concavity"]))

    def describe(self, standardize: bool) -> str:
        return super().describe(standardize).replace("(", f"(concavity = {self.concavity:g}, ", 1)

    def convex(self) -> Penalty:
        return self.on_same_columns(ElasticNet(self.alpha))

    def function(self, coordinates: Coordinates, l1_share: float) -> PenaltyFunction:
        table = weight_table(coordinates.factor, l1_share, coordinates.lower, coordinates.upper)
        return ConcaveFunction(table, coordinates.limited, self.flat, self.concavity)


class Mcp(Concave):
    name, title, flat, usual = "mcp", "MCP", 0.0, 3.0


class Scad(Concave):
    name, title, flat, usual = "scad", "SCAD", 1.0, 3.7


class ConcaveFunction(PenaltyFunction):
    is_convex = False

    def __init__(self, table: Array, limited: bool, flat: float, concavity: float) -> None:
        super().__init__(table, limited)
        self.flat, self.concavity = flat, concavity

    def take(self, columns: Array) -> Self:
        return type(self)(self.table.take(columns, axis=1), self.limited, self.flat, self.concavity)

    def value(self, coef: Array, strength: float) -> float:
        level = strength * self.threshold
        size = np.minimum(np.abs(coef), self.concavity * level)
        eased = np.maximum(size - self.flat * level, 0) ** 2 / (2 * (self.concavity - self.flat))
        return float((level * size - eased + strength * self.ridge * coef**2 / 2).sum())

    def gradient(self, coef: Array, strength: Any) -> Array:
        level = strength * self.threshold
        slope = np.clip((self.concavity * level - np.abs(coef)) / (self.concavity - self.flat), 0, level)
        return np.sign(coef) * slope + strength * self.ridge * coef
