"""The covariance of a fit with smooths or random effects: mgcv's Vp, or a sandwich in place of its frequentist part."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from penreg.arrays import TINY, Array
from penreg.covariance.estimates import Estimates, RandomErrors, concordance
from penreg.covariance.sandwich import Vcov
from penreg.errors import PenregError
from penreg.losses.protocols import WorkingWeights
from penreg.path.models import Path
from penreg.problem.rows import Problem
from penreg.resampling.splits import is_nested
from penreg.smoothing.degrees import reference_df
from penreg.smoothing.posterior import Posterior
from penreg.smoothing.reml import Smoothness
from penreg.smoothing.significance import smooth_test, variance_test

BAYESIAN = "Bayesian"
NUDGE = 1e-6  # of a mean, for the slope of the variance function
LEAST_SKEW = -0.9  # Fletcher's correction, as mgcv bounds it


def dispersion_of(posterior: Posterior) -> float:
    """Pearson's estimate, with Fletcher's (2012) correction for small means."""
    loss, eta = posterior.local.objective.loss, posterior.local.eta
    if loss.need(WorkingWeights, "").known_dispersion:
        return 1.0
    mean, pearson = loss.mean(eta), loss.residuals(eta, "pearson")[0]
    nudge = NUDGE * np.abs(mean) + TINY
    slope = (loss.variance(mean + nudge) - loss.variance(mean - nudge)) / (2 * nudge)
    skew = max(float(np.mean(slope * (loss.y - mean) / loss.variance(mean))), LEAST_SKEW)
    return float(pearson @ pearson / (len(pearson) - posterior.edf.sum()) / (1 + skew))


def bayesian_estimate(
    problem: Problem, path: Path, smoothness: Smoothness, smooths: Sequence[Array], vcov: Vcov
) -> Estimates:
    """`smooths` lists each one's columns of the design."""
    _check_nesting(problem, vcov)
    loss, posterior = problem.loss.need(WorkingWeights, "Inference"), smoothness.posterior(problem)
    dispersion, spare_rows = dispersion_of(posterior), problem.n - float(posterior.edf.sum())
    covariance = _sandwich(posterior, dispersion, vcov) if vcov.is_robust else dispersion * posterior.covariance
    kept, df = smoothness.columns[smoothness.columns < problem.p], vcov.df(loss, spare_rows)
    back, random = _to_data_scale(problem, kept, smoothness.scale[kept]), None
    if posterior.system is not None:
        random = RandomErrors(np.linalg.solve(back.T, posterior.on_effects), posterior.system.inverse, dispersion)
    unit = np.sqrt(posterior.covariance.diagonal())  # within and between groups, errors can differ by many digits
    return Estimates(
        kept=kept,
        values=np.append(path.leading(problem.intercept, 0)[0], path.slopes_on(kept)[0]),
        root=vcov.root(covariance / np.outer(unit, unit), back * unit),
        unsupported=np.zeros(len(back), bool),
        df=df,
        vcov=vcov.label if vcov.is_robust else BAYESIAN,
        clusters=vcov.count,
        noise=dispersion * problem.n / problem.total,
        concordance=concordance(loss, posterior.local.eta[None]),
        random=random,
        smooth_tests=_tests(posterior, covariance, dispersion, smooths, df),
    )


def _check_nesting(problem: Problem, vcov: Vcov) -> None:
    if problem.groups is None or not vcov.is_robust:
        return
    if not vcov.ways or not all(is_nested(codes, way) for codes in problem.groups.codes for way in vcov.ways):
        raise PenregError(
            "With random effects, robust errors need clusters in which the groups nest, since the rows of a group are "
            'not independent. Cluster by the outermost grouping, or use vcov="classical".'
        )


def _sandwich(posterior: Posterior, dispersion: float, vcov: Vcov) -> Array:
    """Summed over a cluster, the scores given the random effects are those of the marginal model."""
    local, ridge, bread = posterior.local, posterior.ridge[: posterior.p], posterior.covariance
    loss = local.objective.loss.need(WorkingWeights, "")
    equations = replace(
        loss.equations(local.objective.z.block(local.columns).T, local.eta),
        information=posterior.information + np.diag(ridge),
        extra_df=float(posterior.edf[: posterior.p].sum()) - posterior.p,
    )
    return vcov.covariance(equations) + dispersion * (bread * ridge) @ bread


def _to_data_scale(problem: Problem, kept: Array, scale: Array) -> Array:
    """The map from standardised coefficients with the intercept last, to the data's with the intercept first."""
    if not problem.intercept:
        return np.diag(1 / scale)
    return np.vstack([np.append(-problem.mean[kept] / scale, 1), np.eye(len(kept), len(kept) + 1) / scale[:, None]])


def _tests(posterior: Posterior, covariance: Array, dispersion: float, smooths: Sequence[Array], df: float) -> Array:
    local, parts = posterior.local, np.zeros((len(smooths), len(posterior.ridge)), bool)
    for part, columns in zip(parts, smooths):
        part[: posterior.p] = np.isin(local.columns, columns)
    tests = np.full((len(smooths), 3), np.nan)
    for at, rank in enumerate(reference_df(posterior, parts)):
        own = np.flatnonzero(parts[at])
        block = np.ix_(own, own)
        if len(own) and posterior.ridge[own].all():
            inverse = posterior.covariance[own]
            sampling = covariance[block] - dispersion * (inverse * posterior.ridge[: posterior.p]) @ inverse.T
            # mgcv weights the statistic by a precision to which the random effects add their covariance.
            precision = local.hessian + local.cross / posterior.ridge[posterior.p :] @ local.cross.T
            weighting = np.linalg.inv(precision + np.diag(posterior.ridge[: posterior.p]))[block]
            tests[at] = variance_test(local.parameters[own], dispersion * weighting, sampling, df)
        elif len(own):
            tests[at] = smooth_test(local.parameters[own], covariance[block], local.hessian[block], rank, df)
    return tests
