"""Whether a model has standard errors, and of which kind."""

from __future__ import annotations

from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.covariance.estimates import Estimates, Undetermined, estimate
from penreg.covariance.sandwich import Vcov
from penreg.errors import PenregError, one_of, warn
from penreg.losses.equations import WITH_LEVERAGE
from penreg.losses.protocols import Inferable
from penreg.model.diagnostics import kept_columns
from penreg.model.model import Model, NeedsRows
from penreg.resampling.splits import dense_codes

FEW_CLUSTERS = 20


def check_inferable(model: Model, purpose: str) -> None:
    if model.info.filled:
        raise PenregError(
            f"{purpose} would treat the imputed values as observed, and so overstate the evidence. Impute the data "
            "several times, call infer() on each fit, and combine them with penreg.pool."
        )
    if model.info.limited:
        raise PenregError(f"{purpose} does not hold for coefficients with limits. Refit without the limits.")
    model.loss.need(Inferable, purpose)
    if model.is_unpenalised and model.is_screened:
        raise PenregError(
            f"{purpose} would ignore that the function given as exclude chose the columns by the response, and so "
            'overstate the evidence. With penalty="lasso", infer() allows for such a choice.'
        )


def read_vcov(model: Model, kind: str | None, cluster: Any) -> Vcov:
    loss, clusters = model.problem("Inference").loss.need(Inferable, "Inference"), model.groups("cluster", cluster)
    offered = loss.vcovs if model.is_unpenalised else WITH_LEVERAGE
    if clusters is not None:
        clusters = dense_codes(clusters)
        if clusters.max() == 0:
            raise PenregError("All rows are in a single cluster, so clustered errors cannot be had. Drop cluster().")
        if "HC1" not in offered:
            raise PenregError(f"Clustered errors are not offered for {loss.title}. Use bootstrap(groups=).")
    if kind is None:
        return Vcov(loss.default_vcov(clusters is not None) if model.is_unpenalised else "HC3", clusters)
    if one_of("vcov", kind, WITH_LEVERAGE) not in offered or len(offered) == 1:
        remedy = "Leave vcov out." if len(offered) == 1 else f"Use {' or '.join(map(repr, offered))}."
        raise PenregError(f"vcov={kind!r} is not offered for unpenalised {loss.title}. {remedy}")
    if kind == "classical" and cluster is not None:
        raise PenregError('vcov="classical" ignores cluster. Leave one of them out.')
    return Vcov(kind, None if kind == "classical" else clusters)


def warn_of_few_clusters(count: int | None) -> None:
    if count is not None and count < FEW_CLUSTERS:
        warn(f"With only {count} clusters, fewer than {FEW_CLUSTERS}, clustered errors are rough and often too small.")


def estimates(model: Model, purpose: str, vcov: Vcov | None = None) -> Estimates:
    """An unpenalised fit's estimates and their covariance. Without a `vcov`, that is of the default kind."""
    check_inferable(model, purpose)
    if not model.is_unpenalised:
        raise PenregError(
            f'{purpose} is for a fit with penalty="none": a penalty biases the estimates, so such intervals would '
            "not cover. For a coefficient's interval, use infer()."
        )
    if model.path.diverging:
        raise PenregError(
            "The data are separated, so some estimates are infinite and have no intervals. Drop or merge the terms "
            "that separate, or add a penalty and call infer() on the others."
        )
    if not (model.intercept or model.loss.cut_labels or len(model.mean) > len(model.path.aliased)):
        raise PenregError("The model has no coefficients.")
    if vcov is not None:
        return _estimated(model, vcov)
    if model.stored.estimates is None:
        if model.training is None:
            raise NeedsRows(
                f"{purpose} needs the covariance matrix, which this model file does not hold. Fit it again."
            )
        model.stored.estimates = _estimated(model, read_vcov(model, None, None))
    return model.stored.estimates


def _estimated(model: Model, vcov: Vcov) -> Estimates:
    try:
        return estimate(model.problem("Inference"), model.path, kept_columns(model), vcov)
    except Undetermined as error:
        raise PenregError(
            f"{model.layout.names[error.column]} is determined exactly by the strata and the other columns, so it "
            "has no effect of its own to estimate. Leave it out."
        ) from None


def on_own_scale(model: Model, root: Array) -> Array:
    """A covariance's root for the fit's own coefficients, with shape (responses, coefficients, any)."""
    from_contrasts = np.linalg.pinv(model.loss.need(Inferable, "Inference").contrasts()[1])
    by_contrast = root.reshape(from_contrasts.shape[1], -1, root.shape[1])
    return np.einsum("rc,cjk->rjk", from_contrasts, by_contrast)
