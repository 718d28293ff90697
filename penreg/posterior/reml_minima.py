"""Where REML's criterion may have other minima than the one that a search has found.

It often has one at a nearly straight line and another at a curve. So can a variance, among groups of very
unequal sizes. Along one strength it has a closed form, which is exact for least squares, and otherwise holds the
working weights still.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from penreg.arrays import TINY, Array
from penreg.posterior.laplace import Laplace

SHIFTS = np.append(0, np.arange(1.5, 40, 0.25))  # of a log strength, to either side. Nearer, the search has been.
LEAST_DIP = 0.01  # of the criterion below a ridge that it has crossed. Less may be rounding.
MOST_LEVELS = 200  # of a random term that is scanned, at a cost that grows as their cube
PROMISING = 3.0  # a dip this far above the minimum may fall below it once the other strengths move too
RESOLVED = 1e-14  # an eigenvalue, beside the largest


def other_dips(
    laplace: Laplace, ridges: Array, parameters: Array, of_deviance: Callable[[Array], Array]
) -> Iterator[Array]:
    """Steps in the log strengths to each promising dip. `of_deviance` turns a change of it into the criterion's."""
    shifts = np.array([SHIFTS, -SHIFTS])
    factors = np.exp(shifts)[..., None]
    for at, ridge in enumerate(ridges):
        own, others = np.flatnonzero(ridge), np.delete(ridges, at, axis=0).sum(axis=0)
        if not len(own) or (own[0] >= laplace.p and len(own) > MOST_LEVELS):
            continue
        kept, axes = np.linalg.eigh(_shrinkage(laplace, ridge, others))
        kept = np.clip(kept, max(RESOLVED * kept[-1], TINY), 1 - RESOLVED)
        growth = kept + factors * (1 - kept)
        deviance = (factors - 1) / growth @ ((np.sqrt(ridge) * parameters)[own] @ axes) ** 2
        determinants = np.log(growth * laplace.ridge[own] / (others[own] + factors * ridge[own])).sum(axis=-1)
        for side, change in zip(shifts, of_deviance(deviance) + determinants):
            dips = np.flatnonzero(change < np.minimum(np.maximum.accumulate(change) - LEAST_DIP, PROMISING))
            if len(dips):
                yield np.eye(len(ridges))[at] * side[dips[np.argmax(change[dips] < change[dips].min() + LEAST_DIP)]]


def _shrinkage(laplace: Laplace, ridge: Array, others: Array) -> Array:
    """I - R V R on a ridge's own parameters, for its root R. Its eigenvalues are the shares of them that it keeps."""
    own = np.flatnonzero(ridge)
    if own[0] >= laplace.p:
        return np.eye(len(own)) - ridge[own] * laplace.solve(1.0 * (own[:, None] == np.arange(len(ridge))))[:, own]
    # A product, since a smooth that has gone straight keeps so little that the difference would be all rounding.
    root, without = np.sqrt(ridge[own]), laplace.information + np.diag(others[: laplace.p])
    return root[:, None] * (laplace.covariance[own] @ without[:, own]) / root
