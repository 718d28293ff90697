"""Which likelihood a mixed model maximises, and its result there."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.losses.negative_binomial import NegativeBinomial
from penreg.posterior.mixed.marginal import Marginal
from penreg.posterior.mixed.restricted import MixedReml
from penreg.posterior.mixed.search import descend, search
from penreg.posterior.mixed.spread import Blocks, Spread
from penreg.posterior.reml import Smoothness
from penreg.problem.grouped import GroupedProblem
from penreg.problem.rows import Problem

# How maximum likelihood integrates over the effects. REML is the empty string.
EXACTLY, LAPLACE, QUADRATURE = "exactly", "by Laplace's approximation", "by adaptive quadrature"


def integration_for(problem: GroupedProblem) -> str:
    if problem.loss.quadratic:
        return EXACTLY
    return QUADRATURE if len(slopes := problem.groups.slopes) == 1 and slopes[0] is None else LAPLACE


def fit_mixed(
    problem: GroupedProblem, columns: Array, penalties: Array, blocks: Blocks, integration: str, held: bool = False
) -> tuple[Problem, Smoothness]:
    """The problem on the result's axes and at any theta, and that result. `held` penalties keep their strengths.

    Under maximum likelihood, the result's criterion is minus twice the log-likelihood.
    """
    reml = MixedReml(problem, columns, penalties, blocks)
    spread, plain = reml.first_spread(with_smooths=not held), problem.plain
    if integration in (LAPLACE, QUADRATURE):
        plain, found = _by_marginal_likelihood(plain, reml, spread, integration == QUADRATURE)
    else:
        if integration and len(penalties) and not held and len(blocks) < len(spread.sd):
            spread = reml.best(spread, restricted=True)[0]  # for the smooths' strengths
        spread, trial, converged = reml.best(spread, restricted=not integration)
        criterion = reml.minus_twice_log_likelihood(trial) if integration else trial.criterion
        found = reml.result(spread, trial.parameters, reml.dispersion_at(trial), criterion, converged)
        if not problem.loss.quadratic:
            found = replace(found, hessian=reml.derivatives(trial)[1] / 2)
    assert found.axes is not None
    return GroupedProblem(plain, spread.on(found.axes)), replace(found, blocks=blocks, integration=integration)


def _by_marginal_likelihood(
    plain: Problem, reml: MixedReml, spread: Spread, by_quadrature: bool
) -> tuple[Problem, Smoothness]:
    trial, p = reml.trial(spread), len(reml.columns)
    first, laplace = trial.profiled.dispersion, trial.laplace
    marginal = Marginal(reml.objective, reml.columns, laplace.ridge[:p] / first, by_quadrature, laplace.local.eta)
    own, spread = marginal.own_parameter(first), replace(spread, axes=spread.axes * np.sqrt(first))
    start = np.append(trial.parameters[:p], np.maximum(own, 0.1) if marginal.has_theta else own)
    scale = scale_of_others(laplace.covariance * first, own, plain.n)
    with np.errstate(all="ignore"):  # a step too far is taken back
        spread, found = search(marginal, spread, start, scale)
        if marginal.suit(spread):
            spread, found = search(marginal, spread, found.point, scale)
        (coefs, own), marginal.effects = np.split(found.point, [p]), None
        value = marginal(spread, np.append(spread.parameters, found.point))[0]
    if not np.isfinite(value):
        raise PenregError(
            "Some fitted means lie at the edge of what the link allows, so the random effects cannot be integrated "
            "out. Use a link without such an edge, as the logit is for two classes and the log for positive numbers."
        )
    dispersion = 1.0 if reml.loss.known_dispersion else float(np.exp(own[0]))
    if marginal.has_theta:
        plain = plain.with_loss(
            NegativeBinomial(marginal.theta(own), by_reml=True).bind(plain.loss.y, plain.loss.weights)
        )
    reml.held = reml.held + np.log(dispersion / first)
    relative = replace(spread, axes=spread.axes / np.sqrt(dispersion))
    parameters, criterion = np.append(coefs, marginal.effects * np.sqrt(dispersion)), value - marginal.ridge @ coefs**2
    result = reml.result(relative, parameters, dispersion, float(criterion), found.converged)
    return plain, replace(result, violation=found.violation(plain.n))


def scale_of_others(covariance: Array, own: Array, rows: int) -> Array:
    """`descend`'s scale for the coefficients, given about their covariance, and for the family's `own` parameter."""
    from scipy.linalg import block_diag

    return np.asarray(block_diag(np.linalg.cholesky(covariance / 2), np.eye(len(own)) / np.sqrt(rows)))


def at_given_variances(problem: GroupedProblem, columns: Array, ridge: Array, like: Smoothness) -> Smoothness:
    """The coefficients of most marginal likelihood on a resample, with the rest held as `like` has it."""
    reml = MixedReml(problem, columns, ridge[None], [[at] for at in range(len(problem.groups.sizes))])
    spread, p = reml.spread(1 / problem.groups.precision), len(reml.columns)
    trial, spread = reml.trial(spread), replace(spread, axes=spread.axes * np.sqrt(like.dispersion))
    ridge, by_quadrature = trial.laplace.ridge[:p] / like.dispersion, like.integration == QUADRATURE
    marginal = Marginal(reml.objective, reml.columns, ridge, by_quadrature, trial.laplace.local.eta)
    own = marginal.own_parameter(like.dispersion)
    marginal.suit(spread)

    def of_coefs(coefs: Array) -> tuple[float, Array]:
        value, gradient = marginal(spread, np.concatenate([spread.parameters, coefs, own]))
        return value, gradient[len(spread.parameters) :][:p]

    with np.errstate(all="ignore"):
        found = descend(
            of_coefs, trial.parameters[:p], np.linalg.cholesky(trial.laplace.covariance * like.dispersion / 2)
        )
    like = replace(like, violation=found.violation(problem.n), converged=found.converged)
    return replace(like, columns=reml.columns, scale=reml.scale, parameters=found.point)
