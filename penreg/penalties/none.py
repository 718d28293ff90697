"""No penalty. To a solver that follows a path, it is the lasso at a lambda of 0."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

from penreg.arrays import Array
from penreg.losses.base import Loss
from penreg.penalties.base import Contradiction
from penreg.penalties.elastic_net import ElasticNet


@dataclass(frozen=True)
class NoPenalty(ElasticNet):
    name = "none"
    title = "Unpenalised"
    has_lambda = False

    @classmethod
    def read(cls, name: str, alpha: float | None, loss: Loss, **own: Any) -> Self:
        if alpha is not None:
            raise Contradiction(name)
        return cls()

    @property
    def selects(self) -> bool:
        return False

    def class_offsets(self, coefs: Array, unpenalised: Array) -> Array:
        return coefs.mean(axis=1, keepdims=True)
