"""Whether predictions are too high or too low on the whole, and too extreme or too timid."""

from __future__ import annotations

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.losses.base import Loss
from penreg.losses.equations import CR2
from penreg.losses.ordinal import Ordinal
from penreg.losses.protocols import Inferable
from penreg.matrix import store
from penreg.path.method import unpenalised
from penreg.posterior.normal import sampling_posterior
from penreg.posterior.sandwich import Vcov
from penreg.problem.rows import Problem

Estimate = tuple[float, float, float]  # with its standard error, and that error's degrees of freedom
UNDEFINED = (np.nan, np.nan, np.nan)
CONSTANT = 1e-10  # a range of linear predictors, beside their size


def varies(eta: Array) -> bool:
    return bool(np.ptp(eta) > CONSTANT * np.abs(eta).max())


def _vcov(loss: Inferable, clusters: Array | None) -> Vcov:
    """R's own for a refit; but robust under clusters or weights, which may be sampling weights."""
    if CR2 in loss.vcovs and clusters is not None:
        return Vcov(CR2, (clusters,))
    return Vcov("HC1" if "HC1" in loss.vcovs and (loss.weights != 1).any() else loss.default_vcov())


def _last_coefficient(loss: Inferable, columns: Array, offset: Array | None, vcov: Vcov | None) -> Estimate:
    if loss.quadratic and vcov is None:  # a bootstrap asks for hundreds of these
        weights, y = loss.normalised_weights, (loss.y if offset is None else loss.y - offset)[0]
        x = columns[0] - columns[0] @ weights if len(columns) else np.ones(len(y))
        return float(x * weights @ (y - len(columns) * y @ weights) / (x**2 @ weights)), np.nan, np.nan
    problem = Problem(store(columns, loss.normalised_weights), loss, offset, intercept=True)
    try:
        path = unpenalised().path(problem, None)
        if path.diverging or path.aliased:
            return UNDEFINED
        if vcov is None:
            return float(path.slopes.sum() if len(columns) else path.intercepts[0, 0]), np.nan, np.nan
        found = sampling_posterior(problem, path, np.arange(problem.p), vcov).coefficients
    except PenregError:
        return UNDEFINED
    return float(found.value[-1]), float(found.error[-1]), float(np.ravel(found.df)[-1])


def calibration(
    loss: Loss, eta: Array, offset: Array | None, has_slope: bool = True, clusters: Array | None = None,
    with_errors: bool = True,
) -> dict[str, Estimate]:  # fmt: skip
    """The intercept is that of a refit with the predictions as an offset. The slope is their own coefficient."""
    if loss.n_responses > 1 or not loss.vcovs:
        return {}
    if isinstance(loss, Ordinal):
        loss = loss.on_levels_present()
        if not loss.cut_labels:
            return {"calibration_slope": UNDEFINED}
    loss = loss.need(Inferable, "Calibration")
    found, eta, vcov = {}, eta[:1], _vcov(loss, clusters) if with_errors else None
    if loss.has_intercept:
        found["calibration_intercept"] = _last_coefficient(loss, eta[:0], eta, vcov)
    own = eta if offset is None else eta - offset
    found["calibration_slope"] = _last_coefficient(loss, own, offset, vcov) if has_slope and varies(own) else UNDEFINED
    return found
