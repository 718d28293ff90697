"""The delta method for rows: smooth functions of their linear predictors, as estimands."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from penreg.arrays import Array, pieces
from penreg.losses.base import Loss
from penreg.losses.protocols import Inferable
from penreg.model.model import Model
from penreg.posterior.estimand import Estimand
from penreg.posterior.normal import Posterior
from penreg.prediction.new_rows import NewRows

NUDGE = 2e-3  # of a linear predictor's size, or of 1. It is long, so that differences of slopes keep their digits.
MOST_AT_LIMIT = 0.01  # the share of an average's rows that may be separated, if it is to have an error
AT_ONCE = 2**24  # entries of a gradient

Function = Callable[[Array], Array]


def _slopes(function: Function, eta: Array, depth: int) -> Array:
    """A function's derivatives in each row's first `depth` linear predictors, with shape (those, outputs, rows)."""
    size = np.abs(np.nan_to_num(eta[:depth]))
    moves = np.eye(len(eta))[:depth, :, None] * NUDGE * np.minimum(size + (size.mean() or 1) / 10, 1)[:, None]

    def difference(above: Array, below: Array) -> Array:
        return (function(above) - function(below)) / (above - below).sum(axis=1, keepdims=True)

    near, far = difference(eta + moves, eta - moves), difference(eta + 2 * moves, eta - 2 * moves)
    return near + (near - far) / 3  # Richardson's extrapolation


def estimated_columns(found: Posterior, rows: NewRows, part: slice = slice(None)) -> Any:
    """The design of some rows, dense or sparse, on the columns that have an estimate."""
    x = rows.transposed if part == slice(None) else rows.transposed[:, part]
    return (x if len(rows.columns) == len(found.kept) else x[np.searchsorted(rows.columns, found.kept)]).T


def _gradient(model: Model, x: Any, slopes: Array, combine: Any) -> Any:
    """The chain rule, from `_slopes` to the parameters. Its rows are the outputs, and within those the combinations."""
    count, blocks = model.loss.n_responses, []
    on_contrasts = model.loss.need(Inferable, "Inference").from_contrasts()
    for of_output in slopes.swapaxes(0, 1):
        leading = [(each @ combine)[:, None] for each in of_output[count:]]  # the cut points'
        blocks.append(leading)
        for each in on_contrasts.T @ of_output[:count]:
            leading += [(each @ combine)[:, None]] * model.intercept + [(combine.T @ sp.diags_array(each)) @ x]
    if sp.issparse(x):
        return sp.block_array([list(map(sp.csr_array, row)) for row in blocks], format="csr")
    return np.block(blocks)


def of_rows(
    model: Model, found: Posterior | None, rows: NewRows, eta: Array, function: Function | None = None,
    combine: Any = None, part: slice = slice(None),
) -> Estimand:  # fmt: skip
    """A `function` of each row's linear predictors, or those themselves, with shape (outputs, rows).

    `combine` is a sparse matrix with a column for each mean or difference of rows that is wanted instead.
    """
    count, eta = model.loss.n_responses, eta[:, part]
    depth, combine = count + len(model.loss.cut_labels), sp.eye_array(eta.shape[1]) if combine is None else combine
    value = (eta[:count] if function is None else function(eta)) @ combine
    if found is None:
        return Estimand(value)
    x, identity = estimated_columns(found, rows, part), np.eye(depth)[..., None] * np.ones(eta.shape[1])
    slopes = identity[:, :count] if function is None else _slopes(function, eta, depth)
    if (on_effects := rows.on_effects()) is not None:
        on_effects = sp.csr_array(combine.T @ sp.diags_array(slopes[0, 0]) @ sp.csr_array(on_effects)[part])
    estimand = Estimand(value, _gradient(model, x, slopes, combine), on_effects)
    if function is None or found.runaway is None:
        return estimand
    # At a fitted 0 or 1 the mean is flat, so the delta method would see no error.
    images = _gradient(model, x, identity, sp.eye_array(eta.shape[1])) @ found.with_lone
    at_limit, is_in = found.diverges(images).reshape(depth, -1).any(axis=0), (combine != 0).astype(float)
    fails = at_limit @ is_in > MOST_AT_LIMIT * is_in.sum(axis=0)
    return estimand.through(value, np.where(fails, np.nan, np.ones(value.shape)))


def _log_odds(loss: Loss, eta: Array) -> Array:
    """NaN where a chance underflows. The other classes' chances are summed, since 1 less a class's can cancel."""
    chances = loss.mean(eta)
    logs = np.log([np.where(each > 0, each, np.nan) for each in (chances, (1 - np.eye(chances.shape[-2])) @ chances)])
    return logs[0] - logs[1]


def limits_of_rows(model: Model, found: Posterior, rows: NewRows, eta: Array, kind: str, level: float) -> Array:
    """Confidence limits of each row's "link" or "response", made on a scale that keeps them within its range."""
    from scipy.special import expit

    loss = model.loss
    function, back = None, np.asarray if kind == "link" else loss.mean
    if kind == "response" and len(loss.mean_labels) == len(loss.classes) > 1:
        function, back = partial(_log_odds, loss), expit
    if not eta.shape[1]:
        return np.empty((2, loss.n_responses if function is None else len(loss.classes), 0))
    parts = pieces(eta.shape[1], AT_ONCE / (len(eta) * len(found.values) + 1))
    each = (found.estimates(of_rows(model, found, rows, eta, function, part=part)) for part in parts)
    return np.concatenate([own.limits(level, back) for own in each], axis=-1)
