"""A fit's one posterior, or the one reason why it has none; and the other kinds of standard error that it offers."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError, collected_warnings, number, one_of, warn
from penreg.losses.equations import CR2, WITH_LEVERAGE
from penreg.losses.protocols import Inferable, WorkingWeights
from penreg.model.fit_warnings import warn_if_unconverged
from penreg.model.model import Model
from penreg.model.stored import NeedsRows, stored
from penreg.path.models import Path
from penreg.posterior.absorbed import candidates
from penreg.posterior.bayesian import bayesian_posterior
from penreg.posterior.laplace import Laplace
from penreg.posterior.normal import Posterior, Undetermined, sampling_posterior
from penreg.posterior.reml import Smoothness
from penreg.posterior.runaway import Runaway
from penreg.posterior.sandwich import POWERS, Vcov
from penreg.resampling.request import FoldRequest
from penreg.resampling.splits import dense_codes

FEW_CLUSTERS = 20
MOST_JUDGED = 30  # columns of a penalised model, by whose errors an absorbed factor is chosen
LARGEST_SAVED = 2000  # coefficients, whose covariance takes 32 MB
SEPARATED = (
    "The data are separated, so the estimates are infinite and have no intervals. Drop or merge the terms that "
    'separate, or for a logistic or Poisson model use penalty="firth".'
)


@stored("rows", "to refuse standard errors after a choice of columns", when=lambda model: model.estimator.is_full_model)
def screened(model: Model) -> bool | None:
    """Whether a step looked at the response to leave columns out."""
    if not model.in_memory:
        return None
    return any(step.response_chose_columns(model.problem(), model.layout) for step in model.trained().spec.steps)


class Gate(NamedTuple):
    stops: Callable[[Model], bool]
    reason: str  # in which {} is the call


# What no method of inference can allow for. Double selection needs no more.
BEFORE_INFERENCE = (
    Gate(
        lambda model: bool(model.info.filled),
        "{} would treat the imputed values as observed, and so overstate the evidence. Impute the data several times, "
        "call infer() on each fit, and combine them with penreg.pool.",
    ),
    Gate(lambda model: model.info.limited, "{} does not hold for coefficients with limits. Refit without the limits."),
    Gate(
        lambda model: model.estimator.is_full_model and bool(screened(model)),
        "{} would ignore that the function given as exclude chose the columns by the response, and so overstate the "
        'evidence. With penalty="lasso", infer() allows for such a choice.',
    ),
)
BEFORE_POSTERIOR = (
    Gate(
        lambda model: not model.estimator.is_full_model,
        '{} needs penalty="none": a penalty biases the estimates, so such intervals would not cover. Use infer() for '
        'a coefficient, and bootstrap() or interval="prediction" for their spread.',
    ),
    *BEFORE_INFERENCE,
)


def check_gates(model: Model, purpose: str, gates: Sequence[Gate] = BEFORE_INFERENCE) -> Inferable:
    for gate in gates:
        if gate.stops(model):
            raise PenregError(gate.reason.format(purpose))
    return model.loss.need(Inferable, purpose)


def has_standard_errors(model: Model) -> bool:
    """Whether the usual theory holds for a fit. Its rows may still leave it no posterior, as under separation."""
    return isinstance(model.loss, Inferable) and not any(gate.stops(model) for gate in BEFORE_POSTERIOR)


def is_worth_saving(model: Model) -> bool:
    return has_standard_errors(model) and len(model.mean) * model.loss.n_responses <= LARGEST_SAVED


@dataclass(frozen=True)
class IntervalRequest:
    """The arguments that every call with limits takes."""

    level: float = 0.95
    vcov: str | None = None
    cluster: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "level", number("level", self.level, 0, 1, strict=True))

    @property
    def names_errors(self) -> bool:
        """Whether it asks for a kind of standard error, rather than taking the fit's own."""
        return self.vcov is not None or self.cluster is not None

    def refuse_errors(self, beside: str) -> None:
        if self.names_errors:
            raise PenregError(f"vcov and cluster have no effect {beside}. Leave them out.")

    def posterior(self, model: Model, purpose: str, warns: bool = True) -> Posterior:
        check_gates(model, purpose, BEFORE_POSTERIOR)
        found = _solved(model, self.read_vcov(model)) if self.names_errors else posterior(model)
        self.warn_of_few_clusters(found)
        if warns:
            warn_if_unconverged(model)
        return found

    def warn_of_few_clusters(self, found: Posterior) -> None:
        if self.vcov not in (None, CR2) and found.clusters is not None and found.clusters < FEW_CLUSTERS:
            warn(f"With only {found.clusters} clusters, vcov={self.vcov!r} makes intervals too narrow. Leave it out.")

    def posterior_or_reason(self, model: Model, purpose: str) -> Posterior | str:
        """For an answer that stands without its limits, unless the caller named their errors."""
        try:
            return self.posterior(model, purpose)
        except PenregError as reason:
            if self.names_errors:
                raise
            return str(reason)

    def read_vcov(self, model: Model) -> Vcov:
        loss, ways = model.problem("Inference").loss.need(Inferable, "Inference"), _ways(model, self.cluster)
        (offered, default, subject), kind = _kinds_on_offer(model, loss, ways), self.vcov
        if ways and "HC1" not in offered:
            raise PenregError(f"Clustered errors are not offered for {loss.title}. Use bootstrap(groups=).")
        if kind is not None:
            one_of("vcov", kind, (*WITH_LEVERAGE, "coxph"))
        if kind is not None and (kind not in offered or len(offered) == 1):
            remedy = "Leave vcov out." if len(offered) == 1 else f"Use {' or '.join(map(repr, offered))}."
            raise PenregError(f"vcov={kind!r} is not offered for {subject}. {remedy}")
        if kind == "classical" and self.cluster is not None:
            raise PenregError('vcov="classical" ignores cluster. Leave one of them out.')
        if kind is None and len(ways) == 2:
            return Vcov(default, ways, with_own_df=min(map(np.max, ways)) + 1 < FEW_CLUSTERS)
        if (kind := kind or default) != CR2 or ways:
            return Vcov(kind, () if kind == "classical" else ways)
        if not model.layout.absorbs:
            raise PenregError('vcov="CR2" needs clusters. Give cluster=, or for independent rows use "HC1" or "HC2".')
        return Vcov(kind, factors=tuple(each.label for each in model.layout.groupings))


def _ways(model: Model, cluster: Any) -> tuple[Array, ...]:
    """The codes of each way of clustering: the caller's, or else the formula's."""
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
    layout, kinds = model.layout, " and ".join(dict.fromkeys(place.term.kind for place in model.layout.special))
    is_mixed = bool(layout.groupings) and not layout.absorbs
    if model.estimator.is_full_model or is_mixed:
        offered: Sequence[str] = [each for each in loss.vcovs if not kinds or each not in POWERS]
        default, subject = "classical" if is_mixed else loss.default_vcov(), kinds or f"unpenalised {loss.title}"
    else:
        offered = loss.need(WorkingWeights, "infer() on a penalised fit").selection_vcovs
        default, subject = "HC3", "double selection"
    return offered, CR2 if ways or layout.absorbs else default, subject


@stored("path", "for standard errors and limits", when=is_worth_saving)
def posterior(model: Model) -> Posterior:
    """The posterior with the default errors, for a fit that `has_standard_errors`."""
    if model.training is None:
        lacks = "A standard error needs the covariance matrix, which this model file does not hold. Fit it again."
        raise NeedsRows(SEPARATED if model.path.diverging else lacks)
    return _solved(model, IntervalRequest().read_vcov(model))


def _solved(model: Model, vcov: Vcov) -> Posterior:
    problem, layout = model.problem("Inference"), model.layout
    has_columns = model.intercept or len(model.mean) > len(model.path.aliased)
    if not (has_columns or model.loss.cut_labels or layout.by_reml):
        raise PenregError("The model has no coefficients.")
    kept = kept_columns(model)
    if (runaway := runaway_of(model, kept)) is not None and runaway.diverging.all():
        raise PenregError(SEPARATED)
    if layout.by_reml:
        own_columns = [place.columns for place in layout.by_reml]
        return bayesian_posterior(problem, model.path, *reml_result(model, runaway), own_columns, vcov, runaway)
    try:
        return sampling_posterior(problem, model.path, kept, vcov, runaway, model.trained().method)
    except Undetermined as error:
        raise PenregError(
            f"{layout.names[error.column]} is determined exactly by the other columns, with any strata or absorbed "
            "effects, so it has no effect of its own to estimate. Leave it out."
        ) from None


def kept_columns(model: Model) -> Array:
    """The columns of an unpenalised fit that are neither aliased nor excluded."""
    factors = model.trained().method.settled(model.problem()).penalty.factors
    kept = np.setdiff1d(np.arange(len(model.mean)), model.path.aliased)
    return kept if factors is None else kept[np.isfinite(factors[kept])]


def runaway_of(model: Model, kept: Array) -> Runaway | None:
    """The directions in which an unpenalised fit on these columns runs off, if it is separated."""
    return Runaway.of(model.problem(), model.penalty, model.path, kept) if model.path.diverging else None


def reml_result(model: Model, runaway: Runaway | None = None) -> tuple[Smoothness, Laplace]:
    """REML's result, and the normal approximation there. A ridge holds a separated fit's runaways still."""
    smoothness, problem = model.trained().smoothness, model.problem()
    assert smoothness is not None
    if (runaway := runaway or runaway_of(model, kept_columns(model))) is not None:
        ridges, pivots = smoothness.ridges.copy(), runaway.pivots - problem.intercept  # REML's intercept is last
        ridges[0, pivots % len(smoothness.columns)] += problem.total
        return (held := replace(smoothness, ridges=ridges)), held.laplace(problem)
    return smoothness, model.trained().laplace


def check_plain(model: Model, purpose: str, remedy: str) -> None:
    """Refuse smooths and groups, for a call that needs a plain design matrix."""
    if model.layout.special:
        raise PenregError(f"{purpose} is not offered with smooths, random or absorbed effects. {remedy}")


def resampled_units(model: Model, path: Path, groups: Any, cv_folds: FoldRequest | None = None) -> Array | None:
    """Codes of the rows that resamples of the coefficients draw together. By default, an absorbed factor's are.

    It is the one on which errors are clustered, or would be for the columns of a penalised model's `path`.
    """
    problem = model.problem()
    if (units := model.resampled_units(groups, cv_folds)) is not None or groups is False or not model.layout.absorbs:
        return units
    assert problem.groups is not None
    vcov, label = Vcov(CR2, factors=tuple(each.label for each in model.layout.groupings)), ""
    with contextlib.suppress(PenregError), collected_warnings():
        if model.estimator.is_full_model:
            label = posterior(model).clustered_on
        elif len(columns := path.support[path.slopes.any(axis=(0, 1))][:MOST_JUDGED]):
            label = sampling_posterior(problem, path, columns, vcov).clustered_on
    choices = sorted(candidates(problem.groups, vcov), key=lambda each: each.factors != (label,))
    return choices[0].clusters if choices else None
