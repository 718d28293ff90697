"""What summaries and plots need from the training rows."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from penreg.arrays import Array
from penreg.design.groupings import RandomCurve, RandomEffect
from penreg.design.smooths.term import Smooth
from penreg.errors import PenregError, counted
from penreg.losses.huber import Huber
from penreg.losses.protocols import Glm
from penreg.model.likelihood import deviance, edf
from penreg.model.model import MAXIMUM_LIKELIHOOD, Model
from penreg.model.posterior import has_standard_errors, kept_columns, posterior
from penreg.model.stored import stored
from penreg.path import term_norms as norms
from penreg.path.models import Path
from penreg.posterior.estimand import Estimates

MOST_OUTLIERS = 5  # that a sentence names


@stored("path", "for criteria()", when=lambda model: model.has_quick_edf)
def criteria(model: Model) -> dict[str, Annotated[Array, "steps"]]:
    return model.trained("criteria()").criteria.table(model.path)


@stored("path", "for plot_path() of a penalty on whole terms", when=lambda model: model.penalty.by_term)
def term_norms(model: Model) -> Annotated[Array, "terms steps"]:
    return norms.term_norms(model.trained("plot_path()").data, model.layout.term_of, model.path)


class Outliers(NamedTuple):
    """A sentence on the rows that a robust loss trusts least."""

    how_many: str
    which: str = ""  # reports and files leave this out, since others will read them


@stored("model", "for summaries")
def outliers(model: Model, path: Path) -> Outliers | None:
    if not (model.in_memory and isinstance(loss := model.problem().loss, Huber)):
        return None
    influence, labels = loss.row_influence(path.predict(model.problem())[0])[0], model.trained().rows.labels
    count = int((influence < 1).sum())
    worst = [f"{labels[i]} ({influence[i]:.2g})" for i in np.argsort(influence)[: min(count, MOST_OUTLIERS)]]
    which = f"; the most, with their weights: {', '.join(worst)}" if worst else ""
    return Outliers(f"{counted(count, 'row')} down-weighted", which)


@dataclass(frozen=True)
class Classical:
    """The facts that summary.lm or summary.glm prints."""

    as_glm: bool
    family: str
    kept: Annotated[Array, "columns: kept"]  # those that have an estimate
    values: Annotated[Array, "coefficients"]
    errors: Annotated[Array, "coefficients"]
    t_df: float
    quartiles: Annotated[Array, "5"]  # of the residuals
    weighted: bool
    dispersion: float
    df: int
    null_df: int
    deviance: float
    null_deviance: float
    aic: float
    iterations: int = 0  # of R's own algorithm, which only earlier files hold
    pearson_dispersion: float | None = None  # of a Poisson model

    @property
    def estimates(self) -> Estimates:
        return Estimates(self.values, self.errors, self.t_df)


@stored("path", "for summary()")
def classical(model: Model) -> Classical | None:
    """None for a fit that R would not make with lm or glm."""
    info, path = model.info, model.path
    is_plain = model.estimator is MAXIMUM_LIKELIHOOD and not (model.layout.special or info.clusters or info.has_lambda)
    if not (is_plain and model.in_memory and has_standard_errors(model) and isinstance(model.loss, Glm)):
        return None
    problem, kept = model.problem(), kept_columns(model)
    if not len(values := np.append(path.leading(problem.intercept, 0), path.slopes_on(kept))):
        return None
    errors, eta, df = np.full(len(values), np.nan), path.predict(problem)[0], problem.n - len(values)
    with contextlib.suppress(PenregError):  # R too prints a saturated or separated fit
        errors = posterior(model).coefficients.error
    free = problem.loss.need(Glm, "R's summary")
    loss, (own, of_null) = free.held_at(eta), deviance(model, path)
    pearson = loss.residuals(eta, "pearson")[0]
    return Classical(
        as_glm=info.as_glm or not loss.quadratic,
        family=loss.family_name,
        kept=kept,
        values=values,
        errors=errors,
        t_df=float(loss.t_df(df, None, robust=False)),
        quartiles=np.quantile(np.pad(pearson, (0, info.weightless)), np.linspace(0, 1, 5)),
        weighted=bool(np.ptp(loss.weights) > 0 or info.weightless),
        dispersion=loss.dispersion(eta, df),
        df=df,
        null_df=problem.n - int(problem.intercept),
        deviance=own,
        null_deviance=of_null,
        aic=free.minus_twice_log_likelihood(eta) + 2 * len(values),
        pearson_dispersion=float(pearson @ pearson) / df if loss.family_name.lower() == "poisson" and df else None,
    )


class Scatter(NamedTuple):
    df: float  # of the residuals
    pearson_dispersion: float


@stored("path", "for summary()")
def scatter_about_smooths(model: Model) -> Scatter | None:
    is_plain = model.estimator.is_full_model and model.layout.of_kind(Smooth) and not model.layout.groupings
    if not (is_plain and model.in_memory and isinstance(loss := model.problem().loss, Glm)):
        return None
    eta, df = model.path.predict(model.problem())[0], model.info.nobs - model.intercept - edf(model, model.path)
    return Scatter(df, float((loss.held_at(eta).residuals(eta, "pearson") ** 2).sum()) / df) if df > 0 else None


class VarianceShares(NamedTuple):
    intraclass: float
    marginal: float
    conditional: float


@stored("path", "for summary()")
def variance_shares(model: Model) -> VarianceShares | None:
    """Nakagawa and Schielzeth's (2013), extended to slopes by Johnson (2014). A logit's are on its latent scale."""
    terms, loss = model.layout.of_kind(RandomEffect), model.loss
    is_logit = loss.ratio == "Odds ratio" and bool(loss.classes) and loss.has_likelihood
    if not (terms and model.in_memory and model.estimator.is_full_model and (loss.quadratic or is_logit)):
        return None
    if model.layout.of_kind(RandomCurve):
        return None
    problem, noise = model.problem(), np.pi**2 / 3 if is_logit else posterior(model).noise
    assert problem.groups is not None
    fixed = float(np.var(problem.x.product(model.path.support, model.path.slopes[0]), ddof=1))
    random = float((problem.groups.multipliers(range(len(terms))) ** 2).mean(axis=1) @ [each.sd**2 for each in terms])
    return VarianceShares(random / (random + noise), *np.array([fixed, fixed + random]) / (fixed + random + noise))
