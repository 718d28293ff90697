"""The arguments of `penlm`, `penglm` and `fit_matrix`, as the caller gave them. Each default is written here, or with
the loss or penalty that owns it."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from penreg.errors import differs
from penreg.losses import LOSSES
from penreg.penalties import PENALTIES


def own_defaults() -> dict[str, Any]:
    """The arguments that belong to a loss or a penalty."""
    owners: list[Any] = [*LOSSES.values(), *PENALTIES.values()]
    return {name: default for owner in owners for name, default in owner.own_arguments.items()}


def _copied(value: Any) -> Any:
    return value if callable(value) else copy.copy(value)


@dataclass(frozen=True)
class Arguments:
    """The values are not yet checked: `fitting` does that, once it knows the design."""

    accepted: tuple[str, ...] = ()  # the names that the entry point takes, in its order
    own: Mapping[str, Any] = field(default_factory=dict)  # of a loss or a penalty, where they are not the default

    y: Any = None
    family: Any = "gaussian"
    link: str | None = None
    penalty: str = "auto"
    intercept: bool = True
    terms: Any = None
    names: Any = None
    loss: str = "squared"
    alpha: float | None = None
    lambda_: Any = None
    nlambda: int | None = None
    lambda_min_ratio: float | None = None
    dfmax: int | None = None
    lambda_scale: str = "glmnet"
    lambda1: float | None = None
    lambda2: float | None = None
    weights: Any = None
    offset: Any = None
    standardize: bool = True
    penalty_factor: Any = 1
    lower_limits: Any = None
    upper_limits: Any = None
    contrasts: str = "treatment"
    na_action: str = "omit"
    solver: str = "auto"
    control: Mapping[str, Any] | None = None
    tol: float = 1e-6
    exclude: Any = None
    select: bool = False
    REML: bool = True
    subset: Any = None

    def changed(self, changes: Mapping[str, Any]) -> Arguments:
        """The values are copied, so that later edits to the caller's arrays cannot reach update() or validate()."""
        shared, own, defaults = {}, dict(self.own), own_defaults()
        for name, value in changes.items():
            if name not in _SHARED:
                own[name] = _copied(value)
            elif value is not getattr(self, name):
                shared[name] = value if name == "family" else _copied(value)
        return replace(self, own={name: each for name, each in own.items() if differs(each, defaults[name])}, **shared)

    def stated(self) -> dict[str, Any]:
        """The arguments that are not at their defaults, in the entry point's order."""
        shared = {name: each for name, each in vars(self).items() if name in _SHARED and differs(each, _SHARED[name])}
        given = {**shared, **self.own}
        return {name: given[name] for name in (*self.accepted, *self.own) if name in given}


_SHARED = {each.name: each.default for each in fields(Arguments) if each.name not in ("accepted", "own")}
