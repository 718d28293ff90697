"""Solving with Z'WZ plus a ridge, for the dummies Z of some factors.

The largest factor's block is diagonal, or has a small block for each level, so it is eliminated. What is left has a row
for each of the other factors' levels. The inverse is then  local + loadings @ inverse(rest) @ loadings'.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from penreg.arrays import CHUNK, TINY, Array, pieces
from penreg.errors import ConvergenceWarning, warn
from penreg.factoring import Spanning, inverse_and_log_determinant
from penreg.problem.crossing import Crossing

if TYPE_CHECKING:
    from penreg.problem.groups import Groups

MOST_DECOMPOSED = 500  # other absorbed levels. With more, there are only conjugate gradients.
REDUNDANT = 1e-10  # what the others leave of a level's sum of squares, as a share, that is zero but for rounding
SOLVED, ROUGHLY_SOLVED = 1e-13, 1e-4  # the residual of conjugate gradients, beside the first
MOST_ITERATIONS = 20_000
LEVELS_PER_ITERATION = 8  # a factor costs about as much as one iteration for each so many levels
FILLED = 0.03  # the share of a sparse matrix's entries past which a dense product is quicker


class GroupInverse(NamedTuple):
    local: sp.csr_array
    loadings: sp.csr_array  # with a column for each level outside the largest factor
    rest: Array

    def variances(self, rows: Any) -> Array:
        """z' inverse z, for each row z of a sparse matrix."""
        out, images = np.asarray((rows @ self.local).multiply(rows).sum(axis=1), float).ravel(), rows @ self.loadings
        for part in pieces(len(out) if len(self.rest) else 0, 4 * CHUNK / (len(self.rest) + 1)):
            out[part] += np.asarray(images[part].multiply(images[part] @ self.rest).sum(axis=1)).ravel()
        return out

    def trace(self, first: slice, second: slice) -> float:
        """That of the inverse's block for two terms with the same levels."""
        of_others = np.vdot((self.loadings[second].T @ self.loadings[first]).toarray(), self.rest)
        return float(
            self.local.diagonal(second.start - first.start)[min(first.start, second.start) :][
                : first.stop - first.start
            ].sum()
            + of_others
        )

    def squares(self, spans: Sequence[slice]) -> Array:
        """For each pair of terms, the sum of the squared entries of the inverse's block."""
        out, local, loadings = np.zeros((len(spans), len(spans))), self.local, self.loadings
        products = (loadings[span].T @ loadings[span] for span in spans)
        grams = [(each.toarray() if each.nnz > FILLED * self.rest.size else each) @ self.rest for each in products]
        for j, k in itertools.combinations_with_replacement(range(len(spans)), 2):
            block = local[spans[j], spans[k]]
            mixed = np.vdot((loadings[spans[j]].T @ block @ loadings[spans[k]]).toarray(), self.rest)
            out[j, k] = out[k, j] = block.data @ block.data + 2 * mixed + np.vdot(grams[j], grams[k].T)
        return out


class Rest(NamedTuple):
    """What is left once the largest factor is eliminated."""

    inverse: Array
    log_determinant: float
    rank: int


class GroupSystem:
    def __init__(self, groups: Groups, weights: Array, coupling: Array | None = None, rough: bool = False) -> None:
        """A loss that couples rows takes `coupling` times its transpose from the matrix, which is then dense.

        The solutions of a `rough` system need only be good enough for one of Newton's steps.
        """
        self.groups, self.weights, self.coupling, self.rough = groups, weights, coupling, rough
        others = groups.crossing.others if coupling is None else list(range(len(groups.sizes)))
        first = [at for at in range(len(groups.sizes)) if at not in others]
        self._first_log_determinant, self._first_rank = 0.0, 0
        self._first, self._blocks = [groups.spans[at] for at in first], self._inverse_blocks(first)
        self._others = np.flatnonzero(np.repeat([at in others for at in range(len(groups.sizes))], groups.sizes))
        if others:
            crossing = groups.crossing if first else Crossing(groups.codes, groups.sizes, groups.factor_of, others)
            self.cross = crossing.products(weights, groups.slopes)
            self._transposed = self.cross.T
            of_others = (
                weights if slope is None else weights * slope**2 for slope in map(groups.slopes.__getitem__, others)
            )
            sums = [np.bincount(groups.codes[at], own, groups.sizes[at]) for at, own in zip(others, of_others)]
            self.diagonal = np.concatenate(sums) + groups.ridge[self._others]

    def _inverse_blocks(self, terms: Sequence[int]) -> Array:
        """One for each level of the largest factor."""
        if not terms:
            return np.empty((0, 0, 0))
        groups, count = self.groups, self.groups.sizes[terms[0]]
        slopes: list[Any] = [1.0 if groups.slopes[at] is None else groups.slopes[at] for at in terms]
        blocks = np.array(
            [[np.bincount(groups.codes[terms[0]], self.weights * a * b, count) for a in slopes] for b in slopes]
        ).T
        blocks += np.diag(groups.precision[terms])
        if len(terms) == 1:
            has_weight = blocks > TINY
            inverse = np.divide(1, blocks, out=np.zeros(blocks.shape), where=has_weight)
            self._first_log_determinant = float(np.log(blocks[has_weight]).sum())
            self._first_rank = int(has_weight.sum())
        else:
            inverse, self._first_log_determinant = np.linalg.inv(blocks), float(np.linalg.slogdet(blocks)[1].sum())
        return inverse

    # A sparse matrix takes longer to make than a small system does to solve, so these wait until they are needed.

    @cached_property
    def local(self) -> Any:
        places = np.arange(len(self._blocks))[:, None] + np.array([span.start for span in self._first], int)
        rows, columns = np.broadcast_arrays(places[:, :, None], places[:, None, :])
        return sp.csr_array((self._blocks.ravel(), (rows.ravel(), columns.ravel())), 2 * (sum(self.groups.sizes),))

    @cached_property
    def loadings(self) -> Any:
        size, count = sum(self.groups.sizes), len(self._others)
        chosen = sp.csr_array((np.ones(count), (self._others, np.arange(count))), (size, count))
        return sp.csr_array(chosen - self.local @ self.cross) if count else chosen

    @cached_property
    def rest(self) -> Rest:
        if not len(self._others):
            return Rest(np.empty((0, 0)), 0.0, 0)
        rest = (self._transposed @ self.loadings).toarray() + np.diag(self.groups.ridge[self._others])
        if self.coupling is not None:
            rest -= self.coupling @ self.coupling.T
        if not self.groups.are_absorbed:
            return Rest(*inverse_and_log_determinant(rest), len(rest))
        scale = np.sqrt(np.where(self.diagonal > 0, self.diagonal, 1))[:, None]
        found = Spanning.of(rest / scale / scale.T, REDUNDANT)
        basis, cancelling = found.basis, found.cancelling
        basis -= cancelling @ np.linalg.solve(cancelling.T @ cancelling, cancelling.T @ basis)  # the least solution
        basis, cancelling = basis / scale, cancelling / scale
        # The product of the unscaled matrix's non-zero eigenvalues.
        log_determinant = 2 * (np.log(scale).sum() - np.log(found.whitening.diagonal()).sum())
        log_determinant += np.linalg.slogdet(cancelling.T @ cancelling)[1]
        return Rest(basis @ basis.T, float(log_determinant), len(found.kept))

    @property
    def log_determinant(self) -> float:
        return self._first_log_determinant + self.rest.log_determinant

    @property
    def inverse(self) -> GroupInverse:
        return GroupInverse(self.local, self.loadings, self.rest.inverse)

    @cached_property
    def rank(self) -> int:
        """The rank of the absorbed dummies. Among many levels it is exact for two factors, and may be high for more."""
        from scipy.sparse.csgraph import connected_components

        is_linked = len(self.groups.sizes) == 2 and all(each is None for each in self.groups.slopes)
        if len(self._others) <= MOST_DECOMPOSED and not is_linked:
            return self._first_rank + self.rest.rank
        groups, present = self.groups, self.groups.sums(self.weights[None])[0] > 0
        largest, rank = int(np.argmax(groups.sizes)), int(present.sum())
        pattern = self.cross
        links = sp.csr_array((pattern.data, self._others[pattern.indices], pattern.indptr), 2 * (len(present),))
        for other in set(range(len(groups.sizes))) - {largest}:
            own = np.r_[groups.spans[largest], groups.spans[other]]
            own = own[present[own]]
            rank -= connected_components(links[own][:, own], directed=False)[0]
        return rank

    def solve(self, right: Array) -> Array:
        """The system's solution for each row of `right`."""
        solved = self._locally(right)
        if not len(self._others):
            return solved
        reduced = right.T[self._others] - self._transposed @ solved.T
        found = None
        if self.groups.are_absorbed and "rest" not in vars(self):
            found = self._iterate(reduced, (right * solved).sum(axis=1))
        return solved + self._loaded(self.rest.inverse @ reduced if found is None else found)

    def _locally(self, right: Array) -> Array:
        """Each row of `right` times `local`."""
        solved = np.zeros(right.shape)
        for (j, row), (k, column) in itertools.product(enumerate(self._first), repeat=2):
            solved[:, row] += self._blocks[:, j, k] * right[:, column]
        return solved

    def _loaded(self, values: Array) -> Array:
        """As rows, `loadings` times each column of `values`."""
        out = self._locally(-(self.cross @ values).T)
        out[:, self._others] = values.T
        return out

    def _iterate(self, reduced: Array, eliminated: Array) -> Array | None:
        """Conjugate gradients on each column, with the diagonal as preconditioner. None if a factor is quicker."""
        inverse = np.divide(1, self.diagonal, out=np.zeros(len(self.diagonal)), where=self.diagonal > 0)[:, None]
        found, left, search, previous = np.zeros(reduced.shape), reduced.copy(), np.zeros(reduced.shape), 1.0
        goal = (ROUGHLY_SOLVED if self.rough else SOLVED) ** 2 * ((inverse * reduced**2).sum(axis=0) + eliminated)
        is_small = len(inverse) <= MOST_DECOMPOSED
        for _ in range(len(inverse) // (LEVELS_PER_ITERATION * len(goal) or 1) if is_small else MOST_ITERATIONS):
            size = (inverse * left**2).sum(axis=0)
            if not (unsolved := size > goal).any():
                return found
            search = inverse * left + size / np.maximum(previous, TINY) * search
            image = self._transposed @ self._loaded(search).T
            curvature = (search * image).sum(axis=0)
            flat = curvature <= REDUNDANT**2 * (search**2 * self.diagonal[:, None]).sum(axis=0)
            goal[flat] = np.inf  # only rounding is left, along effects that cancel
            length = np.divide(size, curvature, out=np.zeros(len(size)), where=unsolved & ~flat)
            found, left, previous = found + length * search, left - length * image, size
        if is_small:
            return None
        warn(
            "The absorbed effects did not converge, since few rows link their levels. Absorb fewer factors.",
            ConvergenceWarning,
        )
        return found
