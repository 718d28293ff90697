"""Degrees of freedom beyond the trace of the hat matrix F, as mgcv has them."""

from __future__ import annotations

import numpy as np

from penreg.arrays import Array
from penreg.posterior.laplace import Laplace
from penreg.posterior.reml import Smoothness

PRIOR_PRECISION = 0.1  # of a log strength, as in mgcv: where a term has gone straight the criterion is flat
NUDGE = 1e-4  # in every log strength, for a trace of three products


def reference_df(laplace: Laplace, parts: Array) -> Array:
    """tr(2F - FF) within each of some masks of the parameters. It is a test's rank."""
    return parts.sum(axis=1) - laplace.traces(np.vstack([parts * laplace.ridge, laplace.ridge]))[-1, :-1]


def corrected_df(laplace: Laplace, smoothness: Smoothness, dispersion: float) -> float:
    """mgcv's edf2, which allows for the strengths having been estimated (Wood, Pya and Safken, 2016).

    Its second-order part depends on which root of the covariance is taken. Ours is the symmetric one.
    """
    ridges, edf = smoothness.ridges, float(laplace.edf.sum())
    if not len(ridges):
        return edf
    values, vectors = np.linalg.eigh(smoothness.hessian)
    values, vectors = values[values > 0], vectors[:, values > 0]
    gradients = ridges * smoothness.parameters
    moves = laplace.solve(gradients)
    in_information = moves @ gradients.T - (moves * laplace.ridge) @ moves.T
    first = np.vdot(vectors / values @ vectors.T, in_information) / dispersion
    traces, stronger = laplace.traces(ridges), Laplace(laplace.local, laplace.ridge * (1 + NUDGE))
    of_roots = (traces + (stronger.traces(ridges) - traces) / (2 * NUDGE)) / 4
    second = np.vdot(vectors / (values + PRIOR_PRECISION) @ vectors.T, of_roots)
    return float(min(edf + first + second, reference_df(laplace, np.ones((1, ridges.shape[1])))[0]))
