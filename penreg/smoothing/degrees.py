"""Degrees of freedom beyond the trace of the hat matrix F, as mgcv has them."""

from __future__ import annotations

import numpy as np

from penreg.arrays import Array
from penreg.smoothing.posterior import Posterior
from penreg.smoothing.reml import Smoothness

PRIOR_PRECISION = 0.1  # of a log strength, as in mgcv: where a term has gone straight the criterion is flat
NUDGE = 1e-4  # in every log strength, for a trace of three products


def reference_df(posterior: Posterior, parts: Array) -> Array:
    """tr(2F - FF) within each of some masks of the parameters. It is a test's rank."""
    return parts.sum(axis=1) - posterior.traces(np.vstack([parts * posterior.ridge, posterior.ridge]))[-1, :-1]


def corrected_df(posterior: Posterior, smoothness: Smoothness, dispersion: float) -> float:
    """mgcv's edf2, which allows for the strengths having been estimated (Wood, Pya and Safken, 2016).

    Its second-order part depends on which root of the covariance is taken. Ours is the symmetric one.
    """
    ridges, edf = smoothness.ridges, float(posterior.edf.sum())
    if not len(ridges):
        return edf
    values, vectors = np.linalg.eigh(smoothness.hessian)
    values, vectors = values[values > 0], vectors[:, values > 0]
    gradients = ridges * smoothness.parameters
    moves = posterior.solve(gradients)
    in_information = moves @ gradients.T - (moves * posterior.ridge) @ moves.T
    first = np.vdot(vectors / values @ vectors.T, in_information) / dispersion
    traces, stronger = posterior.traces(ridges), Posterior(posterior.local, posterior.ridge * (1 + NUDGE))
    of_roots = (traces + (stronger.traces(ridges) - traces) / (2 * NUDGE)) / 4
    second = np.vdot(vectors / (values + PRIOR_PRECISION) @ vectors.T, of_roots)
    return float(min(edf + first + second, reference_df(posterior, np.ones((1, ridges.shape[1])))[0]))
