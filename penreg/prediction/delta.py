"""The delta method: standard errors of smooth functions of some rows' linear predictors."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from penreg.arrays import Array
from penreg.covariance.estimates import Estimates
from penreg.inference import uncertainty
from penreg.model.model import Model
from penreg.prediction.new_rows import NewRows

NUDGE = (
    2e-3  # in a linear predictor, beside its size or 1. It is long, so that differences of slopes keep their digits.
)


def slopes_in_eta(function: Callable[[Array], Array], eta: Array, depth: int) -> Array:
    """A function's derivatives in each row's first `depth` linear predictors, with shape (those, outputs, rows)."""
    size = np.abs(np.nan_to_num(eta[:depth]))
    moves = np.eye(len(eta))[:depth, :, None] * NUDGE * np.minimum(size + (size.mean() or 1) / 10, 1)[:, None]

    def difference(above: Array, below: Array) -> Array:
        return (function(above) - function(below)) / (above - below).sum(axis=1, keepdims=True)

    near, far = difference(eta + moves, eta - moves), difference(eta + 2 * moves, eta - 2 * moves)
    return near + (near - far) / 3  # Richardson's extrapolation


def depth_of(model: Model) -> int:
    """The linear predictors, and then the cut points, that have a covariance."""
    return model.loss.n_responses + len(model.loss.cut_labels)


def design_of(rows: NewRows, found: Estimates) -> Array:
    """A row of ones, and then the columns that have an estimate."""
    x = rows.dense()[np.searchsorted(rows.columns, found.kept)]
    return np.vstack([np.ones(x.shape[1]), x])


def images_of(model: Model, found: Estimates, x: Array) -> Array:
    """The covariance's root for each linear predictor and cut point, at some combinations of `design_of`'s columns.

    The shape is (predictors and cut points, combinations, any).
    """
    root = uncertainty.on_own_scale(model, found.with_lone)
    images = x[1:].T @ root[:, root.shape[1] - len(found.kept) :]
    if model.intercept:
        images += x[0, :, None] * root[:, :1]
    return np.concatenate([images, x[0, :, None] * root[0, : len(model.loss.cut_labels), None]])
