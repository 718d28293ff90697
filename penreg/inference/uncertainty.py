"""Whether a model has standard errors, and of which kind."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.covariance.bayesian import bayesian_estimate
from penreg.covariance.estimates import Estimates, Undetermined, estimate
from penreg.covariance.runaway import Runaway
from penreg.covariance.sandwich import Vcov
from penreg.errors import PenregError, one_of, warn
from penreg.losses.equations import WITH_LEVERAGE, WITHOUT_LEVERAGE
from penreg.losses.protocols import Inferable, WorkingWeights
from penreg.model import diagnostics
from penreg.model.model import Model, NeedsRows
from penreg.resampling.splits import dense_codes

FEW_CLUSTERS = 20
SEPARATED = (
    "The data are separated, so the estimates are infinite and have no intervals. Drop or merge the terms that "
    'separate, or for a logistic or Poisson model use penalty="firth".'
)


def check_inferable(model: Model, purpose: str) -> None:
    if model.info.filled:
        raise PenregError(
            f"{purpose} would treat the imputed values as observed, and so overstate the evidence. Impute the data "
            "several times, call infer() on each fit, and combine them with penreg.pool."
        )
    if model.info.limited:
        raise PenregError(f"{purpose} does not hold for coefficients with limits. Refit without the limits.")
    model.loss.need(Inferable, purpose)
    if model.layout.has_own_penalties and not model.is_unpenalised:
        raise PenregError(
            f'Beside smooths or random effects, {purpose} needs penalty="none". For double selection, write each curve '
            "as ns(x, 4), and absorb the groups, as in y ~ x | g."
        )
    if model.is_unpenalised and model.is_screened:
        raise PenregError(
            f"{purpose} would ignore that the function given as exclude chose the columns by the response, and so "
            'overstate the evidence. With penalty="lasso", infer() allows for such a choice.'
        )


def read_vcov(model: Model, kind: str | None, cluster: Any) -> Vcov:
    loss, ways = model.problem("Inference").loss.need(Inferable, "Inference"), _ways_of_clustering(model, cluster)
    offered, default, subject = _kinds_on_offer(model, loss, ways)
    if ways and "HC1" not in offered:
        raise PenregError(f"Clustered errors are not offered for {loss.title}. Use bootstrap(groups=).")
    if kind is None:
        return Vcov(default, ways)
    if one_of("vcov", kind, WITH_LEVERAGE) not in offered or len(offered) == 1:
        remedy = "Leave vcov out." if len(offered) == 1 else f"Use {' or '.join(map(repr, offered))}."
        raise PenregError(f"vcov={kind!r} is not offered for {subject}. {remedy}")
    if kind == "classical" and cluster is not None:
        raise PenregError('vcov="classical" ignores cluster. Leave one of them out.')
    return Vcov(kind, () if kind == "classical" else ways)


def _ways_of_clustering(model: Model, cluster: Any) -> tuple[Array, ...]:
    problem, rows = model.problem(), model.trained().rows
    if cluster is None:
        given = [each for each in (problem.clusters, problem.second_clusters) if each is not None]
    elif isinstance(cluster, list | tuple) and len(cluster) not in (rows.given, problem.n):
        if len(cluster) not in (1, 2):
            raise PenregError(
                f"cluster must have a label for each of the {rows.given:,} rows, or name one column or two."
            )
        given = [rows.groups("cluster", each) for each in cluster]
    else:
        given = [rows.groups("cluster", cluster)]
    if any(each.min() == each.max() for each in given):
        raise PenregError("All rows are in a single cluster, so clustered errors cannot be had. Drop cluster().")
    return tuple(map(dense_codes, given))


def _kinds_on_offer(model: Model, loss: Inferable, ways: Sequence[Array]) -> tuple[Sequence[str], str, str]:
    """The kinds of standard error, the default one, and what to call the fit when refusing another."""
    if len(ways) == 2 and "HC1" in loss.vcovs:
        return ("classical", "HC1"), "HC1", "two-way clusters"
    if not model.is_unpenalised:
        return loss.need(WorkingWeights, "infer() on a penalised fit").selection_vcovs, "HC3", "double selection"
    default, layout = loss.default_vcov(bool(ways)), model.layout
    if layout.has_own_penalties:
        return WITHOUT_LEVERAGE, "classical" if layout.groupings and not ways else default, "smooths or random effects"
    if layout.absorbs:
        return WITHOUT_LEVERAGE, default, "absorbed effects"
    return loss.vcovs, default, f"unpenalised {loss.title}"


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
    has_columns = model.intercept or len(model.mean) > len(model.path.aliased)
    if not (has_columns or model.loss.cut_labels or model.layout.random_terms):
        raise PenregError("The model has no coefficients.")
    if vcov is not None:
        return _estimated(model, vcov)
    if model.stored.estimates is None:
        if model.path.diverging and not model.in_memory:
            raise PenregError(SEPARATED)
        if model.training is None:
            raise NeedsRows(
                f"{purpose} needs the covariance matrix, which this model file does not hold. Fit it again."
            )
        model.stored.estimates = _estimated(model, read_vcov(model, None, None))
    return model.stored.estimates


def _estimated(model: Model, vcov: Vcov) -> Estimates:
    problem, smoothness = model.problem("Inference"), None
    if model.trained().smoothness is not None:
        smoothness, runaway = diagnostics.held_smoothness(model)
    else:
        runaway = diagnostics.runaway(model, diagnostics.kept_columns(model))
    if runaway is not None and runaway.diverging.all():
        raise PenregError(SEPARATED)
    if smoothness is None:
        found = _without_own_terms(model, vcov, runaway)
    else:
        found = bayesian_estimate(problem, model.path, smoothness, model.layout.columns_of_smooths, vcov)
    if runaway is None:
        return found
    found = found.beside(runaway)
    if found.smooth_tests is not None:
        diverging = found.kept[found.diverging[int(model.intercept) :]]
        found.smooth_tests[[np.isin(own, diverging).any() for own in model.layout.columns_of_smooths], 1:] = np.nan
    return found


def _without_own_terms(model: Model, vcov: Vcov, runaway: Runaway | None) -> Estimates:
    try:
        return estimate(model.problem(), model.path, diagnostics.kept_columns(model), vcov, runaway)
    except Undetermined as error:
        raise PenregError(
            f"{model.layout.names[error.column]} is determined exactly by the other columns, with any strata or "
            "absorbed effects, so it has no effect of its own to estimate. Leave it out."
        ) from None


def on_own_scale(model: Model, root: Array) -> Array:
    """A covariance's root for the fit's own coefficients, with shape (responses, coefficients, any)."""
    from_contrasts = np.linalg.pinv(model.loss.need(Inferable, "Inference").contrasts()[1])
    by_contrast = root.reshape(from_contrasts.shape[1], len(root) // from_contrasts.shape[1], root.shape[1])
    return np.einsum("rc,cjk->rjk", from_contrasts, by_contrast)


def refuse_own_terms(model: Model, purpose: str, remedy: str) -> None:
    """Refuse smooths and groups, for a call that needs a plain design matrix."""
    if model.layout.smooths or model.layout.groupings:
        raise PenregError(f"{purpose} is not offered with smooths, random or absorbed effects. {remedy}")
