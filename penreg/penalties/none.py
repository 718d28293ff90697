"""No penalty. To a solver that follows a path, it is the lasso at a lambda of 0."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from penreg.arrays import Array
from penreg.losses.base import Loss
from penreg.penalties.elastic_net import ElasticNet, contradiction


@dataclass(frozen=True)
class NoPenalty(ElasticNet):
    name = "none"
    title = "Unpenalised"
    has_lambda = False

    @classmethod
    def read(cls, name: str, alpha: float | None, arguments: Mapping[str, Any], loss: Loss) -> Self:
        if alpha is not None:
            raise contradiction(name, arguments)
        return cls()

    @property
    def selects(self) -> bool:
        return False

    def class_offsets(self, coefs: Array, unpenalised: Array) -> Array:
        return coefs.mean(axis=1, keepdims=True)
