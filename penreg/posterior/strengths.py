"""REML's criterion along one strength: its other minima, and how much it leaves that strength in doubt.

It often has one minimum at a nearly straight line and another at a curve. So can a variance, among groups of very
unequal sizes. Along one strength it has a closed form, which is exact for least squares, and otherwise holds the
working weights still.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from penreg.arrays import TINY, Array
from penreg.posterior.laplace import Laplace

SHIFTS = np.append(0, np.arange(1.5, 40, 0.25))  # of a log strength, to either side. Nearer, the search has been.
LEAST_DIP = 0.01  # of the criterion below a ridge that it has crossed. Less may be rounding.
MOST_LEVELS = 200  # of a random term that is scanned, at a cost that grows as their cube
PROMISING = 3.0  # a dip this far above the minimum may fall below it once the other strengths move too
RESOLVED = 1e-14  # an eigenvalue, beside the largest
GRID = np.arange(-40, 40, 0.2)  # of shifts in a log strength, over which a posterior is averaged


@dataclass(frozen=True)
class Scan:
    """One penalty's parameters, on the axes along which its strength shrinks each apart from the others."""

    laplace: Laplace
    ridge: Array  # on its `own` parameters
    others: Array  # the other penalties' there
    own: Array
    kept: Array  # the share of each axis that the penalty leaves
    axes: Array
    sizes: Array  # the fit along each

    @classmethod
    def of(cls, laplace: Laplace, ridges: Array, at: int, parameters: Array) -> Scan | None:
        ridge, others = ridges[at], np.delete(ridges, at, axis=0).sum(axis=0)
        if not len(own := np.flatnonzero(ridge)) or (own[0] >= laplace.p and len(own) > MOST_LEVELS):
            return None
        kept, axes = np.linalg.eigh(_shrinkage(laplace, ridge, others))
        kept = np.clip(kept, max(RESOLVED * kept[-1], TINY), 1 - RESOLVED)
        return cls(laplace, ridge[own], others[own], own, kept, axes, (np.sqrt(ridge) * parameters)[own] @ axes)

    def at(self, shifts: Array) -> tuple[Array, Array, Array]:
        """For shifts in the log strength: how far each axis shrinks, and the rises in the deviance and determinants."""
        factors = np.exp(shifts)[..., None]
        growth = self.kept + factors * (1 - self.kept)
        determinants = np.log(growth * self.laplace.ridge[self.own] / (self.others + factors * self.ridge))
        return (factors - 1) / growth, (factors - 1) / growth @ self.sizes**2, determinants.sum(axis=-1)

    def doubt(self, dispersion: float, power: float = 1.0) -> tuple[Array, Array]:
        """What the mean squared error gains, over a prior that is flat in a `power` of the term's standard deviation.

        The gain is  loadings @ middle @ loadings.T,  with a row of loadings for each of the posterior's parameters.
        """
        shrinkage, deviance, determinants = self.at(GRID)
        criterion = deviance / dispersion + determinants + power * GRID
        weights = np.exp((criterion.min() - criterion) / 2)
        weights, moves = weights / weights.sum(), shrinkage * self.sizes
        directions = np.zeros((len(self.own), len(self.laplace.ridge)))
        directions[:, self.own] = self.axes.T * np.sqrt(self.ridge)
        return self.laplace.solve(directions).T, moves.T * weights @ moves - dispersion * np.diag(weights @ shrinkage)


def other_dips(
    laplace: Laplace, ridges: Array, parameters: Array, of_deviance: Callable[[Array], Array]
) -> Iterator[Array]:
    """Steps in the log strengths to each promising dip. `of_deviance` turns a change of it into the criterion's."""
    shifts = np.array([SHIFTS, -SHIFTS])
    for at in range(len(ridges)):
        if (scan := Scan.of(laplace, ridges, at, parameters)) is None:
            continue
        _, deviance, determinants = scan.at(shifts)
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
