"""What estimating the variances does to a mixed model's errors and degrees of freedom."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from penreg.arrays import TINY, Array
from penreg.losses.family import Family
from penreg.posterior.laplace import Laplace
from penreg.posterior.mixed.fit import QUADRATURE, scale_of_others
from penreg.posterior.mixed.marginal import Marginal
from penreg.posterior.mixed.restricted import MixedReml
from penreg.posterior.mixed.search import NUDGE, root_of_covariance, scale_of
from penreg.posterior.mixed.spread import Spread
from penreg.posterior.reml import Smoothness
from penreg.problem.grouped import GroupedProblem
from penreg.problem.groups import Groups

FEW_GROUPS = 10  # with fewer, Satterthwaite's degrees of freedom are too many for correlated effects
FEW_FOR_CORRELATION = 15  # groups. With fewer, errors that take a correlation as known cover under 92%.
WIDE = 0.05  # like NUDGE
IN_SPAN = 1e-10  # the share of a column's sum of squares that is left within groups


class MarginalErrors(NamedTuple):
    covariance: Array  # of the standardised coefficients
    information: Array  # on those, were the variances known
    residuals: Array  # each row's part of their score
    entries: Array  # a row for each variance or covariance of the effects, with its two terms
    on_coefficients: Array  # how each of those moves with the coefficients' errors
    on_own: Array  # and with independent ones


def marginal_errors(problem: GroupedProblem, found: Smoothness, laplace: Laplace) -> MarginalErrors:
    """From the Hessian in all the parameters, as in glmmTMB."""
    local, p, dispersion = laplace.local, laplace.p, found.dispersion
    marginal = Marginal(
        local.objective, local.columns, laplace.ridge[:p] / dispersion, found.integration == QUADRATURE, local.eta
    )
    weights, own = local.loss.working_weights(local.eta) / dispersion, marginal.own_parameter(dispersion)
    spread = Spread.of(problem.groups, found.blocks, weights, dispersion / problem.groups.precision)
    count, point = len(spread.parameters), np.concatenate([spread.parameters, found.parameters[:p], own])
    scale = scale_of(spread, scale_of_others(dispersion * laplace.covariance, own, problem.n))
    marginal.suit(spread)
    with np.errstate(all="ignore"):
        gradient, residuals = marginal(spread, point)[1], marginal.residuals
        # A Family's curvature is by differences too, so a short step would show their noise.
        if isinstance(local.loss, Family):
            rises = [marginal(spread, point + move)[1] - marginal(spread, point - move)[1] for move in WIDE * scale.T]
            hessian = np.array(rises) @ scale / (2 * WIDE)
        else:
            hessian = (
                np.array([marginal(spread, point + move)[1] - gradient for move in NUDGE * scale.T]) @ scale / NUDGE
            )
    of_spread, of_coefs, _ = np.split(scale @ root_of_covariance(hessian), [count, count + p])

    def covariances(move: Array) -> Array:
        root = spread.root(spread.parameters + move)
        return (root @ root.T)[spread.entries]

    of_entries = (
        np.array([covariances(move) - covariances(-move) for move in NUDGE * np.eye(count)]).T / (2 * NUDGE) @ of_spread
    )
    on_coefficients = np.linalg.lstsq(of_coefs.T, of_entries.T)[0].T
    on_own = np.transpose(np.linalg.qr((of_entries - on_coefficients @ of_coefs).T, mode="r"))
    own_part = slice(count, count + p)
    back = np.linalg.inv(scale[own_part, own_part])
    information = back.T @ (hessian + hessian.T)[own_part, own_part] @ back / 4
    return MarginalErrors(
        of_coefs @ of_coefs.T, information, residuals, np.transpose(spread.entries), on_coefficients, on_own
    )


def sensitivities(problem: GroupedProblem, found: Smoothness, root: Array) -> Array:
    """What Satterthwaite's degrees of freedom need, on the columns of the standardised coefficients' `root`."""
    reml = MixedReml(problem, found.columns[found.columns < problem.p], found.fixed_ridge[None], found.blocks)
    inverse = np.linalg.inv(root)
    return inverse @ reml.sensitivities(restricted=not found.integration) @ inverse.T


def kenward_roger(laplace: Laplace, found: Smoothness) -> Array | None:
    """What estimating correlations on few groups adds to the coefficients' covariance, per unit of dispersion.

    It is Kenward and Roger's (1997) inflation, term by term, for the working model.
    """
    local, groups, system = laplace.local, laplace.local.groups, laplace.system
    assert groups is not None and system is not None
    few = [block for block in found.blocks if len(block) > 1 and groups.sizes[block[0]] <= FEW_FOR_CORRELATION]
    if not few or local.curvature.coupling is not None:
        return None
    gain, covariance = np.zeros(laplace.covariance.shape), laplace.covariance
    for block in few:
        own = np.r_[tuple(groups.spans[at] for at in block)]
        ridge, dummies, one = laplace.ridge[laplace.p + own], groups.dummies, np.eye(len(block))
        # The products of the term's dummies with the columns, and with what those leave of themselves, under V^-1.
        cross = laplace.on_effects[:, own] * ridge
        inner = system.solve((dummies[:, own].T * system.weights @ dummies).toarray())[:, own] * ridge
        inner = ((inner + inner.T) / 2 - cross.T @ covariance @ cross).reshape(2 * (len(block), len(own) // len(block)))
        pairs = itertools.combinations_with_replacement(one, 2)
        entries = np.array([np.outer(first, second) + np.outer(second, first) for first, second in pairs])
        traces = np.einsum("agbh,chdg->abcd", inner, inner, optimize=True)
        information = np.einsum("kda,lbc,abcd->kl", entries, entries, traces, optimize=True) / 2
        unit = np.sqrt(information.diagonal()) + TINY
        errors = np.linalg.pinv(information / unit / unit[:, None], IN_SPAN, hermitian=True) / unit / unit[:, None]
        middle = np.einsum("kl,kab,lcd,bgch->agdh", errors, entries, entries, inner, optimize=True)
        gain += 2 * covariance @ cross @ middle.reshape(len(own), -1) @ cross.T @ covariance
    return gain


def most_df(laplace: Laplace, found: Smoothness) -> Array:
    """For each standardised coefficient that the groups alone inform: their count, less such coefficients'.

    Those are the columns that are constant within groups, and apart from them those that have a random slope.
    """
    local, most = laplace.local, np.full(laplace.p, np.inf)
    groups, edf = local.groups, laplace.edf[: laplace.p]
    assert groups is not None
    for factor in set(groups.factor_of):
        terms, levels = [at for at, own in enumerate(groups.factor_of) if own == factor], groups.sizes[factor] - 1
        is_correlated = any(len(block) > 1 and block[0] in terms for block in found.blocks)
        if local.loss.quadratic and groups.suit_lme4 and not (is_correlated and levels < FEW_GROUPS):
            continue
        x, slopes = local.objective.z.block(local.columns), groups.multipliers(terms)
        left, singular, _ = np.linalg.svd((slopes - slopes.mean(axis=1, keepdims=True)).T, full_matrices=False)
        varying = left.T[singular**2 > IN_SPAN * (slopes**2).sum(axis=1).min()]
        is_constant = are_spanned(x, groups, factor, varying[:0])
        most[is_constant] = np.minimum(most[is_constant], levels - edf[is_constant].sum())
        if len(varying):
            has_slope = are_spanned(x, groups, factor, varying) & ~is_constant
            most[has_slope] = np.minimum(
                most[has_slope], levels - np.ceil(edf[has_slope].sum().round(6) / len(varying))
            )
    return np.maximum(most.round(6), 1)


def are_spanned(x: Array, groups: Groups, factor: int, slopes: Array) -> Array:
    """Which rows of `x` are, within each level of a factor, a constant plus multiples of some slopes."""
    codes, basis = groups.codes[factor], [np.ones(x.shape[1])]

    def less_fit(values: Array) -> Array:
        for each in basis:
            sums, squares = (np.bincount(codes, each * other) for other in (values, each))
            values = (
                values
                - each
                * np.divide(sums, squares, out=np.zeros(len(sums)), where=squares > IN_SPAN * squares.mean())[codes]
            )
        return values

    for slope in slopes:
        if (within := less_fit(slope)) @ within > IN_SPAN * slope @ slope:
            basis.append(within)
    return np.array([(own := less_fit(each)) @ own <= IN_SPAN * each @ each for each in x], bool)
