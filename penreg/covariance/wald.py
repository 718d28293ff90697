"""Wald tests, and their adjustment for many."""

from __future__ import annotations

import numpy as np

from penreg.arrays import TINY, Array

SINGULAR = 1e-7  # a singular value of the scaled root, beside the largest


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
    if f_df is None:
        return statistic, float(chdtrc(len(values), statistic))
    return statistic / len(values), float(fdtrc(len(values), f_df, statistic / len(values)))


def holm(p_values: Array) -> Array:
    known = np.flatnonzero(~np.isnan(p_values))
    order, adjusted = known[np.argsort(p_values[known])], np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted


def critical_value(level: float, df: Array | float) -> Array:
    from scipy.special import ndtri, stdtrit

    return np.where(np.isinf(df), ndtri((1 + level) / 2), stdtrit(df, (1 + level) / 2))


def two_sided(statistic: Array, df: Array | float) -> Array:
    from scipy.special import ndtr, stdtr

    return 2 * np.where(np.isinf(df), ndtr(-np.abs(statistic)), stdtr(df, -np.abs(statistic)))
