"""The covariance of the random effects, and the parameters in which it is sought.

At a given covariance, a term of several correlated columns is as many independent terms on rotated columns. So nothing
outside this package knows of correlations. The parameters are the entries of each term's Cholesky factor, with free
signs, so a singular fit is an ordinary point.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from penreg.arrays import Array
from penreg.problem.group_system import GroupInverse
from penreg.problem.groups import Groups

LEAST = 1e-6  # on a factor's diagonal, which is divided by
VANISHED = 1e-4  # degrees of freedom
NEAR = 0.3, 2.5  # a factor's diagonal entries, between which the parameters' units still suit them

Blocks = Sequence[Sequence[int]]  # the positions, among the groups' terms, of those that are correlated


@dataclass(frozen=True)
class Spread:
    groups: Groups
    blocks: Blocks
    axes: Array  # each column combines a block's slopes, so that a typical level's effect on it has an error of 1
    sd: Array  # of the effects along each axis, falling within a block

    @classmethod
    def of(cls, groups: Groups, blocks: Blocks, weights: Array, variances: Array | None = None) -> Spread:
        """`weights` is each row's information. Without the terms' `variances`, each deviation is 1."""
        axes = np.zeros(2 * (len(groups.sizes),))
        for block in blocks:
            columns = groups.multipliers(block) * np.sqrt(np.maximum(weights, 0) / (groups.sizes[block[0]] - 1))
            axes[np.ix_(block, block)] = np.linalg.inv(np.linalg.qr(columns.T, mode="r"))
        spread = cls(groups, blocks, axes, np.ones(len(axes)))
        return spread if variances is None else spread._at(np.linalg.inv(axes) * np.sqrt(variances))

    def _at(self, root: Array) -> Spread:
        """The covariance root @ root.T, on its own principal axes."""
        turn, sd = np.zeros(root.shape), np.zeros(len(root))
        for block in self.blocks:
            turn[np.ix_(block, block)], sd[block], _ = np.linalg.svd(root[np.ix_(block, block)])
        return replace(self, axes=self.axes @ turn, sd=sd)

    @cached_property
    def entries(self) -> tuple[Array, Array]:
        """The row and the column of each parameter in the Cholesky factor."""
        rows, columns = zip(*((j, k) for block in self.blocks for j in block for k in block if k <= j))
        return np.array(rows), np.array(columns)

    @property
    def _units(self) -> Array:
        return np.maximum(self.sd, 1)[self.entries[0]]

    @property
    def parameters(self) -> Array:
        return np.diag(self.sd)[self.entries] / self._units

    @property
    def steps(self) -> Array:
        """For each parameter, about the move that changes minus twice the log-likelihood by a half."""
        share = np.maximum(self.sd**2 / (1 + self.sd**2), 0.25)
        return 1 / np.sqrt(3 * np.array(self.groups.sizes) * share**2)[self.entries[0]]

    @property
    def vanished(self) -> Array:
        return self.sd**2 * self.groups.sizes < VANISHED

    def factor(self, parameters: Array) -> Array:
        factor = np.zeros(self.axes.shape)
        factor[self.entries] = parameters * self._units
        np.fill_diagonal(factor, np.where(np.abs(factor.diagonal()) < LEAST, LEAST, factor.diagonal()))
        return factor

    def moved(self, parameters: Array) -> Spread:
        return self._at(self.factor(parameters))

    def is_near(self, parameters: Array) -> bool:
        is_diagonal = self.entries[0] == self.entries[1]
        too_small = is_diagonal & (np.abs(parameters) < NEAR[0]) & (self._units > 1)
        return not (too_small.any() or np.abs(parameters).max() > NEAR[1])

    def root(self, parameters: Array) -> Array:
        """Times its transpose, the covariance of the effects on the groups' own slopes."""
        return self.axes @ self.factor(parameters)

    def on(self, combinations: Array) -> Groups:
        """The groups with a slope for each column of `combinations`, and a precision of 1."""
        groups, slopes = self.groups, list(self.groups.slopes)
        for block in self.blocks:
            if len(block) > 1 or combinations[block[0], block[0]] != 1:
                for at, slope in zip(block, combinations[np.ix_(block, block)].T @ groups.multipliers(block)):
                    slopes[at] = slope
        return groups.scaled(np.ones(len(slopes)), tuple(slopes))

    def turned(self, by_level: Array, combinations: Array) -> Array:
        """Some sums by level, as `Groups.sums` gives, for the groups `on` those combinations."""
        out, spans = np.empty(by_level.shape), self.groups.spans
        for block in self.blocks:
            for k in block:
                out[..., spans[k]] = sum(combinations[j, k] * by_level[..., spans[j]] for j in block)
        return out

    def products(self, first: Array, second: Array) -> Array:
        """For each two terms of a block, the product of one's entries in `first` with the other's in `second`."""
        out, spans = np.zeros(self.axes.shape), self.groups.spans
        for block in self.blocks:
            left, right = (np.array([each[..., spans[at]].ravel() for at in block]) for each in (first, second))
            out[np.ix_(block, block)] = left @ right.T
        return out

    def explained(self, inverse: GroupInverse) -> Array:
        """Likewise summed: the effects' prior covariance of 1, less that which is left given the rows."""
        out, spans = np.diag(np.array(self.groups.sizes, float)), self.groups.spans
        for j, k in zip(*self.entries):
            out[j, k] -= inverse.trace(spans[j], spans[k])
            out[k, j] = out[j, k]
        return out

    def gradient(self, parameters: Array, relative: Array) -> Array:
        """In the parameters, from the gradient in M at the identity, where the factor is replaced by factor @ M."""
        return np.linalg.solve(self.factor(parameters).T, relative)[self.entries] * self._units
