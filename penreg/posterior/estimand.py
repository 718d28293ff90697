"""What is estimated, as values with their gradients; and the intervals and tests of the estimates."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from penreg.arrays import LARGEST_EXPONENT, TINY, Array

SINGULAR = 1e-7  # a singular value of a covariance's scaled root, beside the largest


@dataclass(frozen=True)
class Estimand:
    """Functions of a fit. Each gradient is a matrix, dense or sparse, with a row for each entry of `value`."""

    value: Array
    gradient: Any = None  # in the posterior's parameters. Without it, the values have no errors.
    on_effects: Any = None  # in any random effects
    on_own: Any = None  # in errors of variance 1 that are independent of all those, such as a baseline hazard's

    @property
    def _gradients(self) -> tuple[Any, ...]:
        return self.gradient, self.on_effects, self.on_own

    def __sub__(self, other: Estimand) -> Estimand:
        pairs = zip(self._gradients, other._gradients)
        return Estimand(self.value - other.value, *(None if a is None or b is None else a - b for a, b in pairs))

    def through(self, value: Array, slope: Array) -> Estimand:
        """A function of each value, given that function's values and slopes: the chain rule."""
        scale = sp.diags_array(slope.ravel())
        return Estimand(value, *(None if each is None else scale @ each for each in self._gradients))


class Estimates(NamedTuple):
    """Values of any shape, each with its standard error and its degrees of freedom, which are infinite for z."""

    value: Array
    error: Array
    df: Array | float

    def limits(self, level: float, back: Callable[[Array], Array] = np.asarray) -> Array:
        """Wald's lower limits, and then the upper. `back` takes both to the scale on which they are shown."""
        half_width = critical_value(level, self.df) * self.error
        return np.sort(back(np.array([self.value - half_width, self.value + half_width])), axis=0)

    @property
    def statistic(self) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.value / self.error

    @property
    def p_value(self) -> Array:
        from scipy.special import ndtr, stdtr

        below = -np.abs(self.statistic)
        return 2 * np.where(np.isinf(self.df), ndtr(below), stdtr(self.df, below))

    @property
    def letter(self) -> str:
        return "z" if np.isinf(self.df).all() else "t"

    def tidy(self, level: float, as_ratios: Array | bool = False) -> dict[str, Array]:
        """broom's columns. Where a value is the logarithm of a ratio, its estimate and limits can be shown as that."""

        def shown(values: Array) -> Array:
            return np.where(as_ratios, as_ratio(values), values)

        low, high = self.limits(level, shown)
        columns = {"estimate": shown(self.value), "std_error": self.error, "statistic": self.statistic}
        return columns | {"p_value": self.p_value, "conf_low": low, "conf_high": high}


def as_ratio(logs: Array) -> Array:
    return np.exp(np.minimum(logs, LARGEST_EXPONENT))


def critical_value(level: float, df: Array | float) -> Array:
    from scipy.special import ndtri, stdtrit

    df = (
        np.ravel(df)[0] if np.size(df) and np.min(df) == np.max(df) else df
    )  # t's quantile is slow, so it is found once
    return np.where(np.isinf(df), ndtri((1 + level) / 2), stdtrit(df, (1 + level) / 2))


def wald_test(values: Array, root: Array, f_df: float | None) -> tuple[float, float]:
    """Wald's test that all values are zero: F, or with no `f_df` chi-squared, and its p-value. NaN if undefined."""
    from scipy.special import chdtrc, fdtrc

    if not len(values) or np.isnan(root).any():
        return np.nan, np.nan
    errors = np.linalg.norm(root, axis=1) + TINY
    left, singular, _ = np.linalg.svd(root / errors[:, None], full_matrices=False)
    if not singular[-1] > SINGULAR * singular[0]:
        return np.nan, np.nan
    statistic = float((((values / errors) @ left / singular) ** 2).sum())
    if f_df is None or np.isinf(f_df):
        return statistic / (1 if f_df is None else len(values)), float(chdtrc(len(values), statistic))
    return statistic / len(values), float(fdtrc(len(values), f_df, statistic / len(values)))


def hotelling_test(values: Array, root: Array, df: float) -> tuple[float, float, float]:
    """The same test where the covariance is about a Wishart's on `df`: F, its p-value and the denominator's df."""
    if not (spare := df - len(values) + 1) > 0:
        return np.nan, np.nan, np.nan
    return *wald_test(values * np.sqrt(spare / df), root, spare), spare


def holm(p_values: Array) -> Array:
    known = np.flatnonzero(~np.isnan(p_values))
    order, adjusted = known[np.argsort(p_values[known])], np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted
