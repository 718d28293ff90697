"""An orthonormal basis for each group of columns, so that ||X_g b_g||^2 / n is the coordinates' sum of squares."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.penalties.coordinates import Basis, Coordinates
from penreg.problem.objective import ALIASED, GRAM_ROUNDING, Objective

# Cross-products square the condition number. Down to this ratio of singular values, they keep nine digits.
CLEAR = 3e-4


class NearlyCollinear(PenregError):
    """Cross-products are all there is, and they cannot resolve a term."""

    def __init__(self, column: int) -> None:
        super().__init__(column)
        self.column = column


def _singular_values(objective: Objective, groups: Array, size: Array) -> tuple[Array, Array]:
    """For groups of one width, with columns of unit length: singular values, and right vectors as columns."""
    lengths = size[groups]
    squares, vectors = np.linalg.eigh(objective.grams(groups) / lengths[:, :, None] / lengths[:, None, :])
    shares = squares / squares[:, -1:]
    values = np.sqrt(np.where(shares > GRAM_ROUNDING, squares, 0.0))
    for at in np.flatnonzero(shares[:, 0] < CLEAR**2):
        doubtful = shares[at] < CLEAR**2
        if objective.z is not None:
            values[at, doubtful], vectors[at][:, doubtful] = _from_rows(
                objective, groups[at], lengths[at], vectors[at][:, doubtful]
            )
        elif (shares[at, doubtful] > GRAM_ROUNDING).any():
            raise NearlyCollinear(int(groups[at, 0]))
    return values, vectors


def _from_rows(objective: Objective, columns: Array, lengths: Array, directions: Array) -> tuple[Array, Array]:
    """The same within a few short directions, from their values on the rows, which lose no digits."""
    assert objective.z is not None
    images = objective.z.combine(columns, np.ascontiguousarray(directions.T / lengths))
    triangle = np.linalg.qr((images * np.sqrt(objective.loss.normalised_weights)).T, mode="r")
    _, found, rotation = np.linalg.svd(triangle)
    values = np.zeros(len(rotation))
    values[: len(found)] = found
    return values, directions @ rotation.T


def orthonormal_coordinates(
    objective: Objective, columns: Coordinates, members: Array, group: Array, factor: Array
) -> Coordinates:
    """Coordinates for groups of columns. Each has as many as its rank, by R's rule.

    `members` lists the columns of each group in turn. `group` and `factor` have an entry for each member.
    """
    _, firsts, widths = np.unique(group, return_index=True, return_counts=True)
    intercept, count = len(columns.size) - 1, len(members)
    directions = [(np.ones(1), np.array([intercept]), np.array([count]))]  # as values, rows and columns
    singular, kept = np.ones(count + 1), np.ones(count + 1, bool)
    for width in np.unique(widths):
        places = firsts[widths == width, None] + np.arange(width)
        values, vectors = _singular_values(objective, members[places], columns.size)
        singular[places], kept[places] = values, values > ALIASED * values.max(axis=1, keepdims=True)
        rows, coordinates = np.broadcast_arrays(members[places][:, :, None], places[:, None, :])
        directions.append((vectors.ravel(), rows.ravel(), coordinates.ravel()))
    entries, rows, coordinates = map(np.concatenate, zip(*directions))
    lengths = columns.size[rows]
    singular[~kept] = 1

    def matrix(values: Array, chosen: Array) -> Any:
        return sp.csc_array((values, (rows, coordinates)), (intercept + 1, count + 1))[:, np.flatnonzero(chosen)]

    scaled = entries / lengths / singular[coordinates]
    inverse = matrix(entries * lengths * singular[coordinates], kept)
    unlimited = np.full(kept.sum(), np.inf)
    return Coordinates(
        usable=np.append(np.ones(count, bool), columns.usable[-1])[kept],
        size=np.ones(kept.sum()),
        factor=np.append(factor, 0.0)[kept],
        lower=-unlimited,
        upper=unlimited,
        term=np.append(group, group.max(initial=0) + 1)[kept],
        basis=Basis(matrix(scaled, kept), inverse, matrix(scaled, ~kept)),
    )
