"""The shared arguments, checked and turned into a penalty and settings."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design.recipe import Layout
from penreg.errors import PenregError, flag, number, one_of, whole
from penreg.keywords import one_of_ours
from penreg.losses.base import Loss
from penreg.model.arguments import Arguments
from penreg.path.settings import Settings
from penreg.penalties import PENALTIES
from penreg.penalties.base import Contradiction, Penalty
from penreg.penalties.none import NoPenalty

BY_COLUMN = ("penalty_factor", "lower_limits", "upper_limits")
MOST_LAMBDAS = 10_000


def read_penalty(arguments: Arguments, loss: Loss) -> Penalty:
    name, alpha = arguments.penalty, arguments.alpha
    if name is None:
        raise PenregError('penalty=None is ambiguous. For no penalty, write penalty="none".')
    if (pair := read_pair(arguments)) is not None:
        alpha = pair[0] / sum(pair) if any(pair) else None
    elif isinstance(alpha, numbers.Real) and float(alpha) > 1:
        raise PenregError(
            f"alpha={alpha} is above 1, but alpha is the L1 share of the penalty. scikit-learn's alpha is our lambda_."
        )
    if one_of_ours("penalty", name, [*PENALTIES, "auto"]) == "auto":
        name = "lasso" if alpha is None else "elasticnet"
    owned = PENALTIES[name].own_arguments
    for owner, other in PENALTIES.items():
        if foreign := (arguments.own.keys() & other.own_arguments.keys()) - owned.keys():
            raise PenregError(f'{min(foreign)} has no effect with penalty="{name}". It is for penalty="{owner}".')
    own = {each: arguments.own.get(each, default) for each, default in owned.items()}
    try:
        return PENALTIES[name].read(name, None if alpha is None else number("alpha", alpha, 0, 1), loss, **own)
    except Contradiction:
        culprit = "This choice of lambda1 and lambda2" if arguments.alpha is None else f"alpha={alpha:g}"
        raise PenregError(f'{culprit} contradicts penalty="{name}". Leave one of them out.') from None


def read_pair(arguments: Arguments) -> tuple[float, float] | None:
    """lambda1 and lambda2, as the L1 and L2 strengths on the sum scale."""
    first, second = arguments.lambda1, arguments.lambda2
    if first is None and second is None:
        return None
    if arguments.lambda_ is not None or arguments.alpha is not None:
        raise PenregError("lambda1 and lambda2 stand instead of lambda_ and alpha. Give one pair or the other.")
    return number("lambda1", 0 if first is None else first) / 2, number("lambda2", 0 if second is None else second)


def read_lambdas(given: Any) -> Array | None:
    if given is None:
        return None
    try:
        values = np.asarray(given, float).ravel()
    except (TypeError, ValueError):
        raise PenregError(f"lambda_ must be numbers, not {given!r}. A rule goes to s=, after fitting.") from None
    if not 0 < len(values) <= MOST_LAMBDAS or not (np.isfinite(values) & (values >= 0)).all():
        raise PenregError(f"lambda_ must hold 1 to {MOST_LAMBDAS:,} finite numbers, none of them negative or NaN.")
    return np.unique(values)[::-1].copy()


def by_column(argument: str, given: Any, layout: Layout, default: float, by_term: bool = False) -> Array:
    p = len(layout.term_of)
    if isinstance(given, pd.Series) and given.index.inferred_type == "string":
        given = given.to_dict()
    try:
        if not isinstance(given, Mapping):
            values = np.array(given, float)
            if by_term and values.shape == (len(layout.term_labels),):
                return values[layout.term_of]
            if values.ndim and values.shape != (p,):
                wanted = (
                    f"{len(layout.term_labels):,} terms" if by_term else f"{p:,} columns (the intercept is not one)"
                )
                raise PenregError(f"{argument} has {values.size:,} values for {wanted}. A dict by name also works.")
            return np.full(p, values)
        values = np.full(p, default)
        for key in sorted(given, key=layout.is_term, reverse=True):  # so a column's own entry overrides its term's
            values[layout.columns_named(argument, key)] = given[key]
        return values
    except (TypeError, ValueError) as error:
        raise (error if isinstance(error, PenregError) else PenregError(f"{argument} must hold numbers.")) from None


def excluded_columns(given: Any, layout: Layout) -> Array:
    """A mask of the columns that a list names, or gives by position."""
    mask = np.zeros(len(layout.term_of), bool)
    if given is None or callable(given):
        return mask
    for each in given if pd.api.types.is_list_like(given) else [given]:
        if isinstance(each, str):
            mask[layout.columns_named("exclude", each)] = True
        else:
            mask[whole("Each position in exclude", each, 0, len(mask) - 1)] = True
    return mask


def _factors(given: Any, layout: Layout, by_term: bool, excluded: Array) -> Array | None:
    factors = _rescaled(given, layout, by_term, excluded)
    return np.where(excluded, np.inf, 1.0 if factors is None else factors) if excluded.any() else factors


def _rescaled(given: Any, layout: Layout, by_term: bool, excluded: Array) -> Array | None:
    if given is None or (isinstance(given, int) and given == 1):
        return None
    factors = by_column("penalty_factor", given, layout, 1.0, by_term)
    if not (factors >= 0).all():
        raise PenregError("penalty_factor must not be negative or NaN. Use 0 for no penalty, and inf to exclude.")
    counted = np.where(excluded, np.inf, factors)
    if by_term:
        counted = factors[np.unique(layout.term_of, return_index=True)[1]]
        if (differs := counted[layout.term_of] != factors).any():
            term = layout.term_labels[layout.term_of[differs.argmax()]]
            raise PenregError(f"With a penalty on whole terms, penalty_factor is by term, but it varies within {term}.")
    total = np.where(np.isinf(counted), 1, counted).sum()  # glmnet counts an excluded column as 1
    return factors * (len(counted) / total) if total else factors


def _limits(argument: str, given: Any, layout: Layout, sign: int) -> Array | None:
    if given is None:
        return None
    limits = by_column(argument, given, layout, sign * np.inf)
    if not (sign * limits >= 0).all():
        raise PenregError(f"{argument} must be 0 or {'more' if sign > 0 else 'less'}, since every path starts at 0.")
    return limits if np.isfinite(limits).any() else None


def read_settings(arguments: Arguments, layout: Layout, loss: Loss, penalty: Penalty) -> Settings:
    def optional(name: str, check: Any, *bounds: Any) -> Any:
        return None if getattr(arguments, name) is None else check(name, getattr(arguments, name), *bounds)

    ordinary = layout.ordinary
    if penalty.reduces_bias and layout.by_reml:
        raise PenregError('penalty="firth" is not offered beside smooths or random effects. Use "none" or "ridge".')
    excluded = excluded_columns(arguments.exclude, ordinary)
    penalty = replace(
        penalty,
        factors=_factors(arguments.penalty_factor, ordinary, penalty.by_term, excluded),
        lower=_limits("lower_limits", arguments.lower_limits, ordinary, -1),
        upper=_limits("upper_limits", arguments.upper_limits, ordinary, 1),
    )
    if layout.by_reml:
        penalty = _beside_own_penalties(penalty, layout.n_ordinary, len(layout.term_of))
    return Settings(
        penalty.for_design(layout, loss),
        one_of("lambda_scale", arguments.lambda_scale, ("glmnet", "mean", "sum")),
        flag("standardize", arguments.standardize),
        number("tol", arguments.tol, strict=True),
        optional("nlambda", whole, 1, MOST_LAMBDAS),
        optional("lambda_min_ratio", number, 0, 1, True),
        optional("dfmax", whole),
    )


def _beside_own_penalties(penalty: Penalty, ordinary: int, width: int) -> Penalty:
    """Smooths are always in, and have no limits. If that leaves lambda nothing to act on, there is no penalty."""

    def widened(values: Array | None, for_smooths: float) -> Array | None:
        return None if values is None else np.pad(values, (0, width - ordinary), constant_values=for_smooths)

    factors = np.ones(ordinary) if penalty.factors is None else penalty.factors
    penalty = replace(
        penalty,
        factors=widened(factors, 0),
        lower=widened(penalty.lower, -np.inf),
        upper=widened(penalty.upper, np.inf),
        fixed_ridge=np.zeros(width),
        n_ordinary=ordinary,
    )
    return penalty if ((factors > 0) & np.isfinite(factors)).any() else penalty.on_same_columns(NoPenalty())
