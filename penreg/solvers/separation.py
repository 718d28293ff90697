"""Separation: a direction in the free coefficients that widens some of a loss's gaps, and narrows none.

The loss then falls for ever along it (Albert and Anderson, 1984). The fit only saves work: a gap that it has left
narrow cannot be one that grows, so the search is among the directions that leave those alone. Mostly there is none.

A direction has, for each response, any intercept or cut points and then the slopes, in the problem's standard units.
The first class of a multinomial model is held at zero.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from penreg.arrays import CHUNK, Array
from penreg.losses.gaps import ZERO, Gaps, gaps_at
from penreg.problem.objective import GRAM_ROUNDING
from penreg.problem.rows import Problem

UNMOVED = 1e-9  # a gap's change along a direction of length 1 that is only rounding
MOVED = 1e-7  # and one that is certainly more
SPARE_GAPS = 200  # beside twice the directions: a first sample, which mostly rules them all out
MOST_VALUES, MOST_WORK = 2**25, 1e10  # for the exact search among the wide gaps

Changes = Callable[[Array], Array]  # for some gaps, a row of their derivatives in the parameters


class Freedom(NamedTuple):
    """The columns whose coefficients no penalty holds back."""

    columns: Array
    unlimited: Array  # two rows: whether each may fall for ever, and whether it may rise
    curves: Sequence[tuple[Array, Array]] = ()  # places among the columns that may move together, and their slopes


def runaway_directions(problem: Problem, free: Freedom, eta: Array) -> Array | None:
    """Orthonormal columns that span the directions in which a fit runs off, or None if it is finite."""
    if not len(free.columns) or not (gaps := gaps_at(problem.loss, eta)).wide.any():
        return None
    changes, of_effects = _changes(problem, free.columns, gaps)
    basis, limits = _allowed(problem, free)
    basis = _leaving_alone(changes, np.flatnonzero(~gaps.wide), basis)
    wide, width = np.flatnonzero(gaps.wide), basis.shape[1] + of_effects.shape[1]
    if not width:
        return None
    if len(wide) * width > min(
        MOST_VALUES, MOST_WORK / width
    ):  # these move only rows that are fitted all but perfectly
        idle = basis.T @ _leaving_alone(changes, wide, basis)
        return None if idle.shape[1] == width else basis @ _null_space(idle.T)
    moves = np.hstack([changes(wide) @ basis, of_effects[wide].toarray()])
    moves = moves[np.linalg.norm(moves, axis=1) > MOVED]
    moves /= np.linalg.norm(moves, axis=1, keepdims=True)
    growing = _can_grow(moves, np.pad(limits @ basis, ((0, 0), (0, of_effects.shape[1]))))
    if not growing.any():
        return None
    left, singular, _ = np.linalg.svd(_null_space(moves[~growing])[: basis.shape[1]], full_matrices=False)
    return basis @ left[:, singular > MOVED]


def _allowed(problem: Problem, free: Freedom) -> tuple[Array, Array]:
    """Orthonormal directions in which the coefficients may move, and the limits, as rows that must not fall."""
    loss, (falls, rises) = problem.loss, free.unlimited
    first = int(problem.intercept) + len(loss.cut_labels)
    each, alone = np.eye(first + len(falls)), np.append(np.ones(first, bool), falls | rises)
    scale, curves = problem.standard_units[1][free.columns], np.zeros((len(each), len(free.curves)))
    for curve, (places, slopes) in zip(curves.T, free.curves):
        curve[first + places] = slopes * scale[places] / np.linalg.norm(slopes * scale[places])
    basis = np.hstack([each[:, alone], curves])
    if loss.symmetric:  # a constant added to every class meets any one limit
        return np.kron(np.eye(loss.n_free_responses), basis), np.empty((0, loss.n_free_responses * len(each)))
    return basis, np.vstack([each[first:][rises & ~falls], -each[first:][falls & ~rises]])


def _changes(problem: Problem, columns: Array, gaps: Gaps) -> tuple[Changes, Any]:
    """How the gaps change with the parameters; and, sparsely, with the absorbed levels that have only wide gaps."""
    loss, groups = problem.loss, problem.groups
    x = problem.x if len(columns) == problem.p else problem.x.columns(columns)
    centre, scale = (each[columns] for each in problem.standard_units)
    with_intercept = np.roll(np.arange(len(columns) + problem.intercept), int(problem.intercept))

    def on_rows(rows: Array) -> Array:
        part = x.rows(rows, np.full(len(rows), 1 / len(rows)))
        return part.scaled(centre - part.shift, scale).block(with_intercept).T

    def at(places: Array) -> Array:
        predictor, rows = np.divmod(places, problem.n)
        values = on_rows(rows)
        if loss.symmetric:
            return np.hstack([values * (predictor == k)[:, None] for k in range(1, loss.n_responses)])
        cuts = predictor[:, None] == 1 + np.arange(len(loss.cut_labels))
        return np.hstack([cuts, values * (predictor == 0)[:, None]])

    if (
        groups is not None and groups.are_absorbed
    ):  # the effects follow the slopes, so as to keep narrow gaps as they are
        narrow, sign = 1.0 - gaps.wide, np.where(gaps.high == ZERO, -1.0, 1.0)[:, None]
        within = sign * problem.partialled(on_rows(np.arange(problem.n)), narrow)
        unheld = (groups.sums(narrow[None]) == 0) & (groups.sums(1 - narrow[None]) > 0)
        return within.__getitem__, groups.dummies[:, unheld[0]].multiply(sign).tocsr()

    def changes(which: Array) -> Array:
        high, low = gaps.high[which], gaps.low[which]
        if ((high == ZERO) | (low == ZERO)).all():
            return np.where(high == ZERO, -1.0, 1.0)[:, None] * at(np.maximum(high, low))
        return at(high) - at(low)

    return changes, sp.csr_array((len(gaps.wide), 0))


def _leaving_alone(changes: Changes, which: Array, basis: Array) -> Array:
    """The directions within a basis that change none of some gaps. Each batch of them is spread over all the rows."""
    batches = -(-len(which) // (2 * basis.shape[1] + SPARE_GAPS))
    done = 0
    while done < batches and basis.shape[1]:
        count = 1 + min(3 * done, 16 * CHUNK * batches // (len(which) * len(basis)))
        batch = np.concatenate([which[start::batches] for start in range(done, min(done + count, batches))])
        basis, done = basis @ _null_space(changes(batch) @ basis), done + count
    return basis


def _null_space(matrix: Array) -> Array:
    """Cross-products lose half the digits, so what they take for zero is looked at again on its own scale."""
    if not matrix.shape[1]:
        return np.empty((0, 0))
    gram, floor = matrix.T @ matrix, UNMOVED**2 * max(len(matrix), 1)
    rounding = GRAM_ROUNDING * gram.trace()
    with contextlib.suppress(np.linalg.LinAlgError):  # the usual answer, at a tenth of the cost
        np.linalg.cholesky(gram - max(floor, rounding) * np.eye(len(gram)))
        return np.empty((len(gram), 0))
    values, vectors = np.linalg.eigh(gram)
    if values[-1] <= floor:
        return np.eye(len(values))
    vectors = vectors[:, values <= max(floor, rounding)]
    return vectors @ _null_space(matrix @ vectors)


def _can_grow(moves: Array, limits: Array) -> Array:
    """A mask of the rows that some direction makes positive, while it makes no row or limit negative.

    The shortest sum of the rows, with weights of 1 or more, is such a direction, or else zero (Stiemke's lemma). Rows
    that it makes positive can outgrow any other direction, so they are set aside, and the search repeats.
    """
    from scipy.optimize import nnls

    growing = np.zeros(len(moves), bool)
    while len(rest := moves[~growing]):
        rows = np.vstack([rest, limits])
        # A slight cost on the weights keeps huge ones from making something of the rows' rounding.
        costed = np.vstack([rows.T, np.full(len(rows), 10 * UNMOVED)])
        extra = nnls(costed, np.append(-rest.sum(axis=0), 0), maxiter=100 * len(costed))[0]
        found = rest @ (rest.sum(axis=0) + extra @ rows) > UNMOVED * (len(rest) + extra.sum())
        if not found.any():
            break
        growing[~growing] = found
    return growing
