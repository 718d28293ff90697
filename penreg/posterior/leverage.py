"""How much each row or cluster decides its own fit. Nothing here is as large as rows by rows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from penreg.arrays import TINY, Array, pieces
from penreg.losses.equations import Equations, cross_products

WHOLE = 1 - 1e-8  # a leverage above this is 1 but for rounding
ROWS_AT_ONCE = 2**14
NEGLIGIBLE = 1e-8  # a share of a coefficient's variance


def _whitened(equations: Equations, matrix: Array) -> tuple[Array, Array]:
    """The weighted columns in coordinates in which `matrix` is the identity, and its Cholesky factor."""
    factor = np.linalg.cholesky(matrix)
    whitened = equations.x @ np.linalg.inv(factor).T
    whitened *= np.sqrt(equations.working_weights)[:, None]
    return whitened, factor


def of_equal_size(clusters: Array, wanted: Array) -> Iterator[Array]:
    """The rows of the `wanted` clusters, in arrays of one size each, so that LAPACK takes many at a time."""
    if not wanted.any():
        return
    order, sizes = np.argsort(clusters, kind="stable"), np.bincount(clusters)
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes[wanted]):
        firsts = starts[wanted & (sizes == size)]
        for part in pieces(len(firsts), ROWS_AT_ONCE / size):
            yield order[firsts[part, None] + np.arange(size)]


def _inflation(leverage: Array, power: float) -> Array:
    """(1 - leverage) ** -power, as a pseudo-inverse: a residual that is 0 by construction stays 0."""
    return np.where(leverage < WHOLE, np.maximum(1 - leverage, TINY) ** -power, 0.0)


class LoneDirections(NamedTuple):
    """What one row or cluster alone determines. Its residuals are then zero, and so is a robust standard error."""

    root: Array  # times its transpose, the inverse information
    lone: Array  # likewise, the part of that which such rows or clusters make up

    def decide(self, combinations: Array) -> Array:
        """Which of some combinations of the coefficients would be undetermined without one row or cluster."""
        return rests_on_one(combinations @ self.lone, combinations @ self.root)


def rests_on_one(on_lone: Array, on_root: Array) -> Array:
    """Whether each estimate rests on one row or cluster, from its images on those directions and on the covariance."""
    if not on_lone.shape[-1]:
        return np.zeros(on_lone.shape[:-1], bool)
    return (on_lone**2).sum(axis=-1) > NEGLIGIBLE * (on_root**2).sum(axis=-1)


def lone_directions(equations: Equations, clusters: Array | None, held: Array | float = 0.0) -> LoneDirections:
    """`held` is added to the columns' weighted cross-products, where separation leaves them singular."""
    q, factor = _whitened(equations, cross_products(equations.x, equations.working_weights) + held)
    leverage = np.einsum("ij,ij->i", q, q)
    lone = [q[leverage > WHOLE]] if clusters is None else [q[:0]]
    if clusters is not None:
        for rows in of_equal_size(clusters, np.bincount(clusters, leverage) > WHOLE):
            block = q[rows]
            is_short = block.shape[1] < block.shape[2]
            values, vectors = np.linalg.eigh(block @ block.mT if is_short else block.mT @ block)
            lone.append((vectors.mT @ block if is_short else vectors.mT)[values > WHOLE])
    root = np.linalg.inv(factor).T
    return LoneDirections(root, root @ np.vstack(lone).T)


def inflated_scores(equations: Equations, clusters: Array | None, power: float) -> Array:
    """Scores corrected for leverage: a `power` of 1/2 gives HC2, and 1 gives HC3."""
    width = equations.x.shape[1]
    q, factor = _whitened(equations, equations.information[:width, :width])
    if equations.residuals is None:
        return _of_partial_likelihood(equations.scores(), q, factor, clusters, power)
    if clusters is None:
        return equations.scores(equations.residuals * _inflation(np.einsum("ij,ij->i", q, q), power))
    residuals, root = equations.residuals.T.copy(), np.sqrt(np.maximum(equations.working_weights, TINY))
    for rows in of_equal_size(clusters, np.bincount(clusters) > 0):
        left, singular, _ = np.linalg.svd(q[rows], full_matrices=False)
        # sandwich weights the hat matrix on its right. Where it has no inverse to take, only weighting it on the left
        # leaves alone the residuals that a fixed effect has already centred.
        side = np.where(singular[:, :1] ** 2 < WHOLE, root[rows], 1 / root[rows])[..., None]
        along = left.transpose(0, 2, 1) @ (residuals[rows] * side)
        residuals[rows] += left @ ((_inflation(singular**2, power) - 1)[..., None] * along) / side
    return equations.scores(residuals.T)


def _of_partial_likelihood(scores: Array, q: Array, factor: Array, clusters: Array | None, power: float) -> Array:
    """A Cox model's corrected scores. Its leverage is approximate, and can pass 1; such a row is left as it is."""

    def inflation(leverage: Array) -> Array:
        return np.maximum(_inflation(leverage, power), 1)

    if clusters is None:
        return scores * inflation(np.einsum("ij,ij->i", q, q))[:, None]
    white = scores @ np.linalg.inv(factor).T
    for rows in of_equal_size(clusters, np.bincount(clusters) > 0):
        _, singular, right = np.linalg.svd(q[rows], full_matrices=False)
        along = white[rows] @ right.transpose(0, 2, 1)
        white[rows] += (along * (inflation(singular**2) - 1)[:, None]) @ right
    return white @ factor.T
