"""A model's log-likelihood, AIC and BIC, as R gives them."""

from __future__ import annotations

import numpy as np

from penreg.covariance.bayesian import dispersion_of
from penreg.errors import PenregError
from penreg.losses.protocols import Likelihood
from penreg.model.diagnostics import effective_df, held_smoothness, kept_columns
from penreg.model.model import Model
from penreg.model.stored import LogLikelihood, key_of
from penreg.path.models import Path
from penreg.problem.group_system import GroupSystem
from penreg.problem.rows import Problem
from penreg.smoothing.degrees import corrected_df


def log_likelihood(model: Model, path: Path, purpose: str) -> LogLikelihood:
    """The log-likelihood of one model. A penalised one counts its effective degrees of freedom."""
    model.loss.need(Likelihood, purpose)
    known, key = model.stored.likelihoods, key_of(path)
    if key not in known:
        problem, smoothness = model.problem(f"{purpose} at this s"), model.trained().smoothness
        if model.is_unpenalised and not model.info.limited and smoothness is not None:
            smoothness = held_smoothness(model)[0]
            posterior = smoothness.posterior(problem)
            df = corrected_df(posterior, smoothness, dispersion_of(posterior))
        elif model.is_unpenalised and not model.info.limited:
            df = count_coefficients(problem, len(kept_columns(model)))
        elif path.components is not None and model.trained().criteria.undercounted:
            df = np.nan  # far more than its count of components
        else:
            df = count_coefficients(problem, 0, with_absorbed=False) + effective_df(model, path)[0]
        known[key] = at_fit(problem, path, df)
    return known[key]


def count_coefficients(problem: Problem, columns: int, with_absorbed: bool = True) -> int:
    """The count of coefficients for some independent columns, with the intercept or what stands for it."""
    loss, leading = problem.loss, int(problem.intercept or problem.absorbs)
    if with_absorbed and problem.absorbs and problem.groups is not None:
        leading = GroupSystem(problem.groups, loss.weights).rank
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
