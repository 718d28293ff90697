"""The covariance of a fit with smooths or random effects: mgcv's Vp, or a sandwich in place of its frequentist part."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from penreg.arrays import TINY, Array
from penreg.errors import PenregError
from penreg.losses.equations import CR2, Equations
from penreg.losses.protocols import Inferable
from penreg.losses.tweedie import EstimatedTweedie
from penreg.path.models import Path
from penreg.posterior.absorbed import informative_rows
from penreg.posterior.clustered import WorkingRows
from penreg.posterior.columns import Conditioned
from penreg.posterior.degrees import reference_df
from penreg.posterior.laplace import Laplace
from penreg.posterior.mixed.errors import MarginalErrors, kenward_roger, marginal_errors, most_df, sensitivities
from penreg.posterior.mixed.fit import LAPLACE, QUADRATURE
from penreg.posterior.normal import (
    BAYESIAN,
    MODEL_BASED,
    Posterior,
    RandomErrors,
    SmoothingErrors,
    VarianceErrors,
    concordance,
)
from penreg.posterior.reml import Smoothness
from penreg.posterior.runaway import Runaway
from penreg.posterior.sandwich import Sandwich, Vcov
from penreg.posterior.smooth_tests import smooth_test, variance_test
from penreg.posterior.strengths import Scan
from penreg.problem.grouped import GroupedProblem
from penreg.problem.rows import Problem
from penreg.resampling.splits import is_nested

NUDGE = 1e-6  # of a mean, for the slope of the variance function
MUCH_SHRUNK = 0.6  # a random term's degrees of freedom per level, below which its variance's error tells on its effects
PRIOR_POWER = 0.75  # of a curve's deviation. At 1 bands cover 98% beside a smooth of noise; at 0.5, faint ones 92%.
LEAST_SKEW = -0.9  # Fletcher's correction, as mgcv bounds it


def dispersion_of(laplace: Laplace) -> float:
    """Pearson's estimate, with Fletcher's (2012) correction for small means."""
    loss, eta = laplace.local.loss, laplace.local.eta
    if loss.known_dispersion:
        return 1.0
    if isinstance(loss, EstimatedTweedie):
        return loss.dispersion(eta, laplace.spare_rows)
    mean, pearson = loss.mean(eta), loss.residuals(eta, "pearson")[0]
    nudge = NUDGE * np.abs(mean) + TINY
    slope = (loss.variance(mean + nudge) - loss.variance(mean - nudge)) / (2 * nudge)
    skew = max(float(np.mean(slope * (loss.y - mean) / loss.variance(mean))), LEAST_SKEW)
    return float(pearson @ pearson / laplace.spare_rows / (1 + skew))


def bayesian_posterior(
    problem: Problem, path: Path, smoothness: Smoothness, laplace: Laplace, own_columns: Sequence[slice], vcov: Vcov,
    runaway: Runaway | None,
) -> Posterior:  # fmt: skip
    """`own_columns` has those of each term with a penalty of its own. A random term has none, and so no test."""
    _check_nesting(problem, vcov)
    loss = laplace.local.loss
    dispersion = smoothness.dispersion if smoothness.integration else dispersion_of(laplace)
    covariance, marginal = dispersion * laplace.covariance, None
    if isinstance(problem, GroupedProblem) and smoothness.integration in (LAPLACE, QUADRATURE):
        covariance = (marginal := marginal_errors(problem, smoothness, laplace)).covariance
    sandwich, inflation = None, None
    if vcov.is_robust and laplace.p:
        if problem.absorbs:
            sandwich = _absorbed_sandwich(problem, smoothness, laplace, dispersion, vcov)
        else:
            sandwich = _sandwich(laplace, dispersion, vcov, marginal)
        covariance, vcov = sandwich.covariance, sandwich.vcov
    elif laplace.system is not None and (inflation := kenward_roger(laplace, smoothness)) is not None:
        covariance = covariance + dispersion * inflation
    kept, df = smoothness.columns[smoothness.columns < problem.p], vcov.df(loss, laplace.spare_rows)
    back, random = _to_data_scale(problem, kept, smoothness.scale[kept]), None
    if laplace.system is not None:
        random = RandomErrors(
            np.linalg.solve(back.T, laplace.on_effects), laplace.system.inverse, _to_columns(laplace, smoothness)
        )
    unit = np.sqrt(laplace.covariance.diagonal())  # within and between groups, errors can differ by many digits
    found = Posterior(
        kept=kept,
        values=np.append(path.leading(problem.intercept, 0)[0], path.slopes_on(kept)[0]),
        root=vcov.root(covariance / np.outer(unit, unit), back * unit),
        unsupported=np.zeros(len(back), bool),
        df=df,
        vcov=vcov.label
        if vcov.is_robust
        else BAYESIAN
        if any(own.stop > own.start for own in own_columns)
        else MODEL_BASED,
        clusters=vcov.count,
        dispersion=dispersion,
        noise=dispersion * problem.n / problem.total,
        concordance=concordance(loss, laplace.local.eta[None]),
        random=random,
        smoothing=None if runaway else _of_smoothness(problem, laplace, smoothness, dispersion, back),
        is_inflated=inflation is not None,
        extra_effect_variances=None if runaway else _of_variances(laplace, smoothness, dispersion),
    )
    if sandwich is not None and sandwich.alone is not None:
        found = replace(found, unsupported=sandwich.alone.decide(back), lone=back @ sandwich.lone)
        found = found.with_clusters(sandwich, back)
    found = found.beside(runaway)
    if isinstance(problem, GroupedProblem) and not problem.absorbs and vcov.kind != CR2:
        most = np.roll(most_df(laplace, smoothness), int(problem.intercept))  # REML's intercept is last
        most = most if vcov.count is None else np.minimum(most, vcov.count - 1)
        found = replace(found, most_df=most if np.isfinite(most).any() or not loss.quadratic else None)
        if loss.quadratic and problem.groups.suit_lme4 and not vcov.is_robust and len(back):
            moves = sensitivities(problem, smoothness, root := np.linalg.solve(back, found.root))
            if inflation is not None:  # the degrees of freedom stay those of the plain covariance
                plain = np.linalg.solve(root, np.linalg.solve(root, dispersion * laplace.covariance).T)
                widening = np.linalg.inv(np.linalg.cholesky(plain))
                moves = widening @ moves @ widening.T
            found = replace(found, sensitivities=moves)
    if marginal is not None:
        on_parameters = np.linalg.solve(back.T, marginal.on_coefficients.T).T
        found = replace(found, variances=VarianceErrors(marginal.entries, on_parameters, marginal.on_own))
    tests, diverging = _tests(laplace, covariance, dispersion, own_columns, df), np.zeros(problem.p, bool)
    diverging[kept] = found.diverging[int(problem.intercept) :]
    tests[[diverging[own].any() for own in own_columns], 1:] = np.nan
    return replace(found, tests=tests)


def _to_columns(laplace: Laplace, smoothness: Smoothness) -> Any:
    if (axes := smoothness.axes) is None:
        return None
    sizes = [span.stop - span.start for span in laplace.spans]
    blocks = (sp.kron(axes[np.ix_(block, block)], sp.eye_array(sizes[block[0]])) for block in smoothness.blocks)
    return sp.csr_array(sp.block_diag(list(blocks)))


def _check_nesting(problem: Problem, vcov: Vcov) -> None:
    if problem.groups is None or problem.absorbs or not vcov.is_robust:
        return
    if not vcov.ways or not all(is_nested(codes, way) for codes in problem.groups.codes for way in vcov.ways):
        raise PenregError(
            "With random effects, robust errors need clusters in which the groups nest, since the rows of a group are "
            'not independent. Cluster by the outermost grouping, or use vcov="classical".'
        )


def _equations(laplace: Laplace, rows: Array | None = None) -> Equations:
    """The penalised estimating equations, on all rows or on those that inform the coefficients."""
    local, ridge = laplace.local, laplace.ridge[: laplace.p]
    loss, x, eta = local.loss, local.objective.z.block(local.columns).T, local.eta
    return replace(
        loss.equations(x, eta) if rows is None else loss.rows(rows).equations(x[rows], eta[:, rows]),
        information=laplace.information + np.diag(ridge),
        extra_df=float(laplace.edf[: laplace.p].sum()) - laplace.p,
        ridge=ridge if ridge.any() else None,
    )


def _absorbed_sandwich(
    problem: Problem, smoothness: Smoothness, laplace: Laplace, dispersion: float, vcov: Vcov
) -> Sandwich:
    assert problem.groups is not None
    rows, vcov, absorbed = informative_rows(problem, vcov)
    equations, ridge, bread = (
        _equations(laplace, problem.groups.without_singletons()),
        laplace.ridge,
        laplace.covariance,
    )
    columns = Conditioned(
        x=equations.x, kept=smoothness.columns, back=np.diag(1 / smoothness.scale[smoothness.columns])
    )
    found = absorbed.sandwich(vcov, equations, rows.loss.need(Inferable, "Inference"), columns, held=np.diag(ridge))
    return found._replace(covariance=found.covariance + dispersion * (bread * ridge) @ bread)


def _sandwich(laplace: Laplace, dispersion: float, vcov: Vcov, marginal: MarginalErrors | None) -> Sandwich:
    """Summed over a cluster, the scores given the random effects are those of the marginal model."""
    equations, ridge, bread = _equations(laplace), laplace.ridge[: laplace.p], laplace.covariance
    of_priors = dispersion * (bread * ridge) @ bread
    if marginal is not None:
        equations = replace(equations, information=marginal.information, residuals=marginal.residuals)
        bread = np.linalg.inv(marginal.information)
        of_priors = (bread * ridge) @ bread / dispersion + marginal.covariance - bread
    rows = _marginal_rows(laplace, equations, vcov.ways[0]) if vcov.kind == CR2 else None
    found = vcov.sandwich(equations, rows, np.diag(ridge))
    return found._replace(covariance=found.covariance + of_priors)


def _marginal_rows(laplace: Laplace, equations: Equations, clusters: Array) -> WorkingRows | None:
    """Independent rows with the marginal model's information and scores: the data's, and one for each effect."""
    if (groups := laplace.local.groups) is None or equations.residuals is None:
        return None
    weights, owners = np.maximum(equations.working_weights, TINY), np.zeros(sum(groups.sizes), int)
    residuals = np.append(equations.residuals, groups.sums(equations.residuals)) / np.sqrt(
        np.append(weights, groups.ridge)
    )
    for codes, span in zip(groups.codes, groups.spans):
        owners[span][codes] = clusters
    x = groups.whitened(equations.x.T, weights).T
    return WorkingRows(x, residuals, np.append(clusters, owners), ridge=equations.ridge)


def _of_smoothness(
    problem: Problem, laplace: Laplace, smoothness: Smoothness, dispersion: float, back: Array
) -> SmoothingErrors | None:
    from scipy.linalg import block_diag

    is_curved, axes, gains = smoothness.ridges[:, : laplace.p] > 0, [], []
    for at in (curves := np.flatnonzero(is_curved.any(axis=1))).tolist():
        scan = Scan.of(laplace, smoothness.ridges, at, laplace.mode)
        assert scan is not None
        loadings, middle = scan.doubt(dispersion, PRIOR_POWER)
        values, vectors = np.linalg.eigh(middle)
        axes.append(back @ loadings[: laplace.p] @ vectors)
        gains.append(values[:, None])
    is_curved = np.roll(is_curved[curves].T, int(problem.intercept), axis=0)  # REML's intercept is last
    return SmoothingErrors(np.hstack(axes), block_diag(*gains), is_curved) if axes else None


def _of_variances(laplace: Laplace, smoothness: Smoothness, dispersion: float) -> Array | None:
    """What the error in its variance adds to that of each effect, where an uncorrelated term is much shrunk."""
    extra = np.zeros(len(laplace.ridge))
    for term, span in enumerate(laplace.spans):
        at = int(np.argmax(smoothness.ridges[:, laplace.p + span.start]))
        is_shrunk = [term] in smoothness.blocks and laplace.edf[laplace.p :][span][:-1].mean() < MUCH_SHRUNK
        if is_shrunk and (scan := Scan.of(laplace, smoothness.ridges, at, laplace.mode)) is not None:
            loadings, middle = scan.doubt(dispersion)
            extra[scan.own] = np.maximum((loadings[scan.own] @ middle * loadings[scan.own]).sum(axis=1), 0)
    return extra[laplace.p :] if extra.any() else None


def _to_data_scale(problem: Problem, kept: Array, scale: Array) -> Array:
    """The map from standardised coefficients with the intercept last, to the data's with the intercept first."""
    if not problem.intercept:
        return np.diag(1 / scale)
    return np.vstack([np.append(-problem.mean[kept] / scale, 1), np.eye(len(kept), len(kept) + 1) / scale[:, None]])


def _tests(laplace: Laplace, covariance: Array, dispersion: float, smooths: Sequence[slice], df: float) -> Array:
    local, parts = laplace.local, np.zeros((len(smooths), len(laplace.ridge)), bool)
    for part, columns in zip(parts, smooths):
        part[: laplace.p] = (columns.start <= local.columns) & (local.columns < columns.stop)
    tests = np.full((len(smooths), 3), np.nan)
    for at, rank in enumerate(reference_df(laplace, parts)):
        own = np.flatnonzero(parts[at])
        block = np.ix_(own, own)
        # As in mgcv, a smooth keeps the usual test where other terms took its straight part.
        if len(own) == smooths[at].stop - smooths[at].start > 0 and laplace.ridge[own].all():
            inverse = laplace.covariance[own]
            sampling = covariance[block] - dispersion * (inverse * laplace.ridge[: laplace.p]) @ inverse.T
            # mgcv weights the statistic by a precision to which the random effects add their covariance.
            precision = local.hessian + local.cross / laplace.ridge[laplace.p :] @ local.cross.T
            weighting = np.linalg.inv(precision + np.diag(laplace.ridge[: laplace.p]))[block]
            tests[at] = variance_test(local.parameters[own], dispersion * weighting, sampling, df)
        elif len(own):
            tests[at] = smooth_test(local.parameters[own], covariance[block], local.hessian[block], rank, df)
    return tests
