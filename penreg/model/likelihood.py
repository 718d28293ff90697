"""A model's degrees of freedom, deviance and likelihood, as R gives them."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np

from penreg.arrays import Array
from penreg.design.groupings import RandomCurve, RandomEffect
from penreg.design.smooths.term import Smooth
from penreg.errors import ConvergenceWarning, PenregError, warn
from penreg.losses.protocols import Glm, Likelihood
from penreg.model.model import MARGINAL, REML, Model
from penreg.model.posterior import kept_columns, reml_result
from penreg.model.stored import stored
from penreg.path.incidental import WithoutIncidentalBias
from penreg.path.method import unpenalised
from penreg.path.models import Path
from penreg.posterior.bayesian import dispersion_of
from penreg.posterior.degrees import corrected_df
from penreg.posterior.mixed.fit import EXACTLY, LAPLACE, QUADRATURE, fit_mixed
from penreg.posterior.mixed.marginal import has_marginal_likelihood
from penreg.problem.group_system import GroupSystem
from penreg.problem.grouped import GroupedProblem
from penreg.problem.rows import Problem


class LogLikelihood(NamedTuple):
    value: float
    df: float
    sample_size: float

    @property
    def aic(self) -> float:
        return 2 * (self.df - self.value)

    @property
    def bic(self) -> float:
        return float(np.log(self.sample_size)) * self.df - 2 * self.value


def _is_remls_own(model: Model) -> bool:
    return model.estimator in (REML, MARGINAL) and not model.info.limited


@stored("model", "for summaries")
def edf(model: Model, path: Path) -> float:
    """The effective degrees of freedom, without the intercept's."""
    if _is_remls_own(model):
        return float(path.df[0] + edf_by_term(model, path).sum())
    return float(model.trained().criteria.edf(path)[0])


def edf_if_known(model: Model, path: Path) -> float:
    try:
        return edf(model, path)
    except PenregError:
        return np.nan


@stored("model", "for smooths() and summaries", when=lambda model: bool(model.layout.by_reml))
def edf_by_term(model: Model, path: Path) -> Annotated[Array, "reml_terms"]:
    """The degrees of freedom of each term with a penalty of its own. They are NaN beside a penalty such as MCP."""
    places = model.layout.by_reml
    if not model.penalty.has_edf:
        return np.full(len(places), np.nan)
    training = model.trained("Each term's degrees of freedom at this s")
    if _is_remls_own(model):
        laplace = reml_result(model)[1]
        of_columns = np.bincount(laplace.local.columns, laplace.edf[: laplace.p], len(model.mean))
        of_levels = laplace.edf[laplace.p :]
    else:
        of_columns, of_levels = training.criteria.edf_in_parts(path)[0]
    return np.array([of_columns[place.columns].sum() + of_levels[place.levels].sum() for place in places])


class Deviance(NamedTuple):
    value: float
    of_null: float

    @property
    def explained(self) -> float:
        return 1 - self.value / self.of_null if self.of_null else np.nan


@stored("model", "for summaries")
def deviance_at_own_theta(model: Model, path: Path) -> Deviance | None:
    """As in R, the null model has the fit's theta. The path's own deviance is that which compares between thetas."""
    if not (model.in_memory and model.loss.n_nuisance and isinstance(loss := model.problem().loss, Glm)):
        return None
    held = loss.held_at(eta := path.predict(model.problem())[0])
    null = unpenalised().path(model.problem().columns(np.empty(0, int)).with_loss(held), None)
    return Deviance(2 * held.total * held.value(eta), null.null_deviance)


def deviance(model: Model, path: Path) -> Deviance:
    return deviance_at_own_theta(model, path) or Deviance(float(path.deviance[0]), path.null_deviance)


@stored("model", "for logLik(), AIC() and BIC()")
def log_likelihood(model: Model, path: Path, purpose: str = "A likelihood") -> LogLikelihood:
    """A penalised model counts its effective degrees of freedom."""
    model.loss.need(Likelihood, purpose)
    problem = model.problem(f"{purpose} at this s")
    if is_mixed(model):
        return marginal_likelihood(model, integration_of(model))
    if model.info.conditioned_on:
        return without_effects(model, problem, path, len(kept_columns(model)))
    if _is_remls_own(model):
        smoothness, laplace = reml_result(model)
        df = corrected_df(laplace, smoothness, dispersion_of(laplace)) + laplace.n_absorbed
    elif model.estimator.is_full_model and not model.info.limited:
        df = count_coefficients(problem, len(kept_columns(model)))
    elif path.components is not None and model.trained().criteria.undercounted:
        df = np.nan  # PLS spends far more than its count of components
    else:
        df = count_coefficients(problem, 0, with_absorbed=False) + edf_if_known(model, path)
    return at_fit(problem, path, df)


def without_effects(model: Model, problem: Problem, path: Path, columns: int) -> LogLikelihood:
    """A logit's conditional likelihood, or its approximation. Only the effects that are left count as parameters."""
    method, eta = model.trained().method, path.predict(problem)[0]
    assert isinstance(method, WithoutIncidentalBias) and isinstance(problem, GroupedProblem)
    found = method.likelihood(problem)
    df = count_coefficients(problem, columns) - GroupSystem(found.profiled, problem.loss.weights).rank
    return LogLikelihood(-found.at(eta).value / 2, df, problem.loss.count_events() or problem.n)  # as clogit's BIC


def is_mixed(model: Model) -> bool:
    """Whether its likelihood is the one with its random effects integrated out."""
    layout = model.layout
    suits_lme4 = bool(layout.of_kind(RandomEffect)) and not layout.of_kind(RandomCurve)
    return suits_lme4 and _is_remls_own(model) and has_marginal_likelihood(model.loss)


def integration_of(model: Model) -> str:
    return model.info.integration or EXACTLY


@stored("path", "for modelsummary() beside other mixed models", when=lambda model: model.info.integration == QUADRATURE)
def likelihood_by_laplace(model: Model) -> LogLikelihood:
    return marginal_likelihood(model, LAPLACE)


def marginal_likelihood(model: Model, integration: str, columns: Array | None = None) -> LogLikelihood:
    """Its maximum, on some `columns` or on all. Smooths keep their strengths, and count their degrees of freedom."""
    problem, found = model.problem("A marginal likelihood"), model.trained().smoothness
    assert found is not None and isinstance(problem, GroupedProblem)
    if columns is not None or integration != found.integration:
        columns, ridge = kept_columns(model) if columns is None else columns, found.fixed_ridge
        _, found = fit_mixed(problem, columns, ridge[None], found.blocks, integration, held=True)
        if not found.converged:
            warn(
                "A refit by maximum likelihood did not converge, so its likelihood may be too low.", ConvergenceWarning
            )
    df = float(len(found.columns) + sum(len(block) * (len(block) + 1) // 2 for block in found.blocks))
    if model.layout.of_kind(Smooth):
        laplace = reml_result(model)[1]
        df += float(laplace.edf[: laplace.p].sum()) - laplace.p
    return LogLikelihood(-found.criterion / 2, df + problem.loss.need(Likelihood, "AIC").n_dispersions, problem.n)


def count_coefficients(problem: Problem, columns: int, with_absorbed: bool = True) -> int:
    """The count of coefficients for some independent columns, with the intercept or what stands for it."""
    loss, leading = problem.loss, int(problem.intercept or problem.absorbs)
    if with_absorbed and problem.absorbs:
        leading = problem.n_absorbed
    return (leading + columns) * loss.n_free_responses + len(loss.cut_labels)


def at_fit(problem: Problem, path: Path, coefficients: float) -> LogLikelihood:
    loss = problem.loss.need(Likelihood, "A likelihood")
    value = loss.n_dispersions - loss.minus_twice_log_likelihood(path.predict(problem)[0]) / 2
    return LogLikelihood(float(value), float(coefficients + loss.n_dispersions), float(loss.sample_size))


def with_parameters(model: Model, path: Path, purpose: str) -> LogLikelihood:
    """The same, for a criterion that needs its count of parameters."""
    found = log_likelihood(model, path, purpose)
    if np.isnan(found.df):
        kind = f'penalty="{model.penalty.name}"' if path.components is None else "PLS"
        raise PenregError(
            f"{purpose} needs degrees of freedom, which are not known for this {kind} fit. "
            "Compare models with compare() or cv()."
        )
    return found
