"""The arguments that every way of fitting a path shares."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from penreg.arrays import Array
from penreg.penalties.base import Penalty
from penreg.penalties.elastic_net import ElasticNet


class Quota(NamedTuple):
    """A path may end once `needed` of the `eligible` terms have entered it."""

    term_of: Array
    eligible: Array
    needed: int


@dataclass(frozen=True)
class Settings:
    penalty: Penalty = field(default_factory=ElasticNet)
    lambda_scale: str = "glmnet"
    standardize: bool = True
    tol: float = 1e-6
    nlambda: int | None = None
    lambda_min_ratio: float | None = None
    dfmax: int | None = None
    quota: Quota | None = None

    def with_default_grid(self) -> Self:
        return replace(self, nlambda=None, lambda_min_ratio=None, dfmax=None, quota=None)
