"""Solving with Z'WZ plus a ridge, for the dummies Z of some factors.

The largest factor's block is diagonal, or has a small block for each level, so it is eliminated. What is left has a row
for each of the other factors' levels. The inverse is then  local + loadings @ inverse(rest) @ loadings'.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from penreg.arrays import CHUNK, TINY, Array, pieces
from penreg.errors import ConvergenceWarning, warn
from penreg.threads import one_blas_thread

if TYPE_CHECKING:
    from penreg.problem.groups import Groups

MOST_DECOMPOSED = 500  # other absorbed levels. With more, conjugate gradients are quicker than eigenvectors.
REDUNDANT = 1e-10  # an eigenvalue of their scaled cross-products that is zero but for rounding
SOLVED = 1e-13  # the residual of conjugate gradients, beside the first
MOST_ITERATIONS = 20_000
LEVELS_PER_ITERATION = 8  # eigenvectors cost about as much as one iteration for each so many levels
SMALL_MATRIX = 400  # rows, up to which waking SciPy's threads beside NumPy's costs more than its inverse saves
LARGE_MATRIX = 2000  # and up to which its inverse is quicker on one thread than on several that contend with those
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


class GroupSystem:
    def __init__(self, groups: Groups, weights: Array, coupling: Array | None = None, once: bool = False) -> None:
        """A loss that couples rows takes `coupling` times its transpose from the matrix, which is then dense.

        A system that is to be solved only `once` has no log-determinant or inverse, if its effects are absorbed.
        """
        self.groups, self.weights, size = groups, weights, sum(groups.sizes)
        largest = groups.factor_of[int(np.argmax(groups.sizes))]
        first = [at for at, factor in enumerate(groups.factor_of) if factor == largest and coupling is None]
        self.log_determinant, self.first_rank = 0.0, 0
        self._first, self._blocks = [groups.spans[at] for at in first], self._inverse_blocks(first)
        others = [np.arange(size)[span] for at, span in enumerate(groups.spans) if at not in first]
        self.inverse_of_rest = np.empty((0, 0))
        self.rest_rank: int | None = 0
        if others:
            self._eliminate(np.concatenate(others))
            if not (groups.are_absorbed and (once or len(self.diagonal) > MOST_DECOMPOSED)):
                self._decompose(coupling)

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
            self.log_determinant, self.first_rank = float(np.log(blocks[has_weight]).sum()), int(has_weight.sum())
        else:
            inverse, self.log_determinant = np.linalg.inv(blocks), float(np.linalg.slogdet(blocks)[1].sum())
        return inverse

    # A sparse matrix takes longer to make than a small system does to solve, so these wait until they are needed.

    @cached_property
    def local(self) -> Any:
        places = np.arange(len(self._blocks))[:, None] + np.array([span.start for span in self._first], int)
        rows, columns = np.broadcast_arrays(places[:, :, None], places[:, None, :])
        return sp.csr_array((self._blocks.ravel(), (rows.ravel(), columns.ravel())), 2 * (sum(self.groups.sizes),))

    @cached_property
    def loadings(self) -> Any:
        return sp.csr_array((sum(self.groups.sizes), 0))

    def _eliminate(self, others: Array) -> None:
        dummies, self._ridge, self.rest_rank = self.groups.dummies, self.groups.ridge[others], None
        self.cross = sp.csr_array(dummies.T @ dummies[:, others].multiply(self.weights[:, None]).tocsr())
        chosen = sp.eye_array(dummies.shape[1], format="csc")[:, others]
        self.loadings = sp.csr_array(chosen - self.local @ self.cross)
        self.diagonal = self.cross[others].diagonal() + self._ridge

    def _decompose(self, coupling: Array | None = None) -> None:
        rest, self.rest_rank = (self.cross.T @ self.loadings).toarray() + np.diag(self._ridge), 0
        if coupling is not None:
            rest -= coupling @ coupling.T
        if self.groups.are_absorbed:
            scale = np.sqrt(np.where(self.diagonal > 0, self.diagonal, 1))
            values, vectors = np.linalg.eigh(rest / scale / scale[:, None])
            vectors, is_kept = vectors / scale[:, None], values > REDUNDANT
            kept, cancelling, self.rest_rank = vectors[:, is_kept], vectors[:, ~is_kept], int(is_kept.sum())
            self.inverse_of_rest = kept / values[is_kept] @ kept.T
            # The product of the unscaled matrix's non-zero eigenvalues.
            self.log_determinant += float(np.log(values[is_kept]).sum() + 2 * np.log(scale).sum())
            self.log_determinant += float(np.linalg.slogdet(cancelling.T @ cancelling)[1])
        else:
            self.inverse_of_rest, log_determinant = inverse_and_log_determinant(rest)
            self.log_determinant += log_determinant

    @property
    def inverse(self) -> GroupInverse:
        return GroupInverse(self.local, self.loadings, self.inverse_of_rest)

    @property
    def rank(self) -> int:
        """The rank of the absorbed dummies. Among many levels it is exact for two factors, and may be high for more."""
        from scipy.sparse.csgraph import connected_components

        if self.rest_rank is not None:
            return self.first_rank + self.rest_rank
        groups, present = self.groups, self.groups.sums(self.weights[None])[0] > 0
        largest, rank = int(np.argmax(groups.sizes)), int(present.sum())
        for other in set(range(len(groups.sizes))) - {largest}:
            pairs = groups.codes[largest] + groups.spans[largest].start, groups.codes[other] + groups.spans[other].start
            links = sp.coo_array((np.ones(len(pairs[0])), pairs), 2 * (len(present),))
            rank -= len(np.unique(connected_components(links, directed=False)[1][pairs[0]]))
        return rank

    def solve(self, right: Array) -> Array:
        """The system's solution for each row of `right`."""
        solved = np.zeros(right.shape)
        for (j, row), (k, column) in itertools.product(enumerate(self._first), repeat=2):
            solved[:, row] += self._blocks[:, j, k] * right[:, column]
        if len(self._first) == len(self.groups.sizes):
            return solved
        reduced = self.loadings.T @ right.T
        found = self._iterate(reduced, right) if self.rest_rank is None else self.inverse_of_rest @ reduced
        return solved + (self.loadings @ found).T

    def _iterate(self, reduced: Array, right: Array) -> Array:
        """Conjugate gradients on each column, with the diagonal as preconditioner."""
        inverse = np.divide(1, self.diagonal, out=np.zeros(len(self.diagonal)), where=self.diagonal > 0)[:, None]
        found, left, search, previous = np.zeros(reduced.shape), reduced.copy(), np.zeros(reduced.shape), 1.0
        goal = SOLVED**2 * ((inverse * reduced**2).sum(axis=0) + (right.T * (self.local @ right.T)).sum(axis=0))
        is_small = len(inverse) <= MOST_DECOMPOSED
        for _ in range(len(inverse) // LEVELS_PER_ITERATION if is_small else MOST_ITERATIONS):
            size = (inverse * left**2).sum(axis=0)
            if not (unsolved := size > goal).any():
                return found
            search = inverse * left + size / np.maximum(previous, TINY) * search
            image = self.cross.T @ (self.loadings @ search)
            curvature = (search * image).sum(axis=0)
            flat = curvature <= REDUNDANT**2 * (search**2 * self.diagonal[:, None]).sum(axis=0)
            goal[flat] = np.inf  # only rounding is left, along effects that cancel
            length = np.divide(size, curvature, out=np.zeros(len(size)), where=unsolved & ~flat)
            found, left, previous = found + length * search, left - length * image, size
        if is_small:
            self._decompose()
            return self.inverse_of_rest @ reduced
        warn(
            "The absorbed effects did not converge, since few rows link their levels. Absorb fewer factors.",
            ConvergenceWarning,
        )
        return found


def inverse_and_log_determinant(matrix: Array) -> tuple[Array, float]:
    """The inverse and log-determinant of a positive definite matrix."""
    from scipy.linalg import lapack

    if len(matrix) <= SMALL_MATRIX:
        factor = np.linalg.cholesky(matrix)
        half = np.linalg.inv(factor)
        return half.T @ half, 2 * float(np.log(factor.diagonal()).sum())
    with one_blas_thread() if len(matrix) <= LARGE_MATRIX else contextlib.nullcontext():
        factor, failed = lapack.dpotrf(matrix, lower=True)
        if failed:
            raise np.linalg.LinAlgError("The matrix is not positive definite.")
        lower = lapack.dpotri(factor, lower=True)[0]
    inverse = np.ascontiguousarray(lower.T) + lower  # sparse products copy a matrix that is not by rows
    np.fill_diagonal(inverse, lower.diagonal())
    return inverse, 2 * float(np.log(factor.diagonal()).sum())
