"""Some of a problem's columns as a dense, well-conditioned matrix, and the way back to their own scale."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.factoring import CLEARLY_INDEPENDENT
from penreg.losses.equations import cross_products
from penreg.losses.protocols import WorkingWeights
from penreg.problem.objective import ALIASED
from penreg.problem.rows import Problem
from penreg.solvers.unpenalised import independent

LARGEST_DENSE = 2**28  # values: 2 GB


def dense_columns(problem: Problem, columns: Array, centre: Array, scale: Array) -> Array:
    """The design's columns as a dense matrix, with a row for each observation, and any intercept's column first."""
    if problem.n * len(columns) > LARGEST_DENSE:
        raise PenregError(
            f"This needs a dense matrix, and {problem.n:,} rows by {len(columns):,} columns is too large."
        )
    z = problem.x.scaled(centre - problem.x.shift, scale)
    return z.block(np.append(np.full(int(problem.intercept), problem.p), columns).astype(np.int64)).T


def raw_columns(problem: Problem, columns: Array) -> Array:
    return dense_columns(problem, columns, np.zeros(problem.p), np.ones(problem.p))


def from_standard_units(problem: Problem, columns: Array) -> Array:
    """The matrix that takes any intercept or cut points, and then the slopes, to the data's own scale."""
    centre, scale = (each[columns] for each in problem.standard_units)
    first, cuts = int(problem.intercept), len(problem.loss.cut_labels)
    back = np.diag(np.append(np.ones(first + cuts), 1 / scale))
    back[:first, cuts + first :] = -centre / scale
    back[:cuts, cuts + first :] = centre / scale
    return back


@dataclass(frozen=True)
class Conditioned:
    """`back` turns coefficients of `x`, after any cut points, into those of the data."""

    kept: Array  # the columns that none to their left determine
    x: Array
    back: Array

    @classmethod
    def of(cls, problem: Problem, columns: Array, eta: Array | None = None) -> Conditioned:
        """Absorbed effects are taken out with the working weights at `eta`."""
        loss, first = problem.loss, int(problem.intercept)
        weights = loss.weights
        if problem.absorbs and eta is not None and problem.hides_rows and isinstance(loss, WorkingWeights):
            weights = loss.working_weights(eta)
        x = problem.partialled(dense_columns(problem, columns, *problem.standard_units), weights)
        rotation = np.eye(x.shape[1])
        if not _clearly_independent(x, loss.normalised_weights):
            x[:, np.sqrt(loss.normalised_weights @ x**2) < ALIASED] = 0
            triangle: Any = np.linalg.qr(x * np.sqrt(loss.normalised_weights)[:, None], mode="r")
            places = independent(triangle)
            rotation = np.linalg.inv(np.linalg.qr(triangle[:, places], mode="r"))
            columns, x = columns[places[first:] - first], x[:, places] @ rotation
        cuts, back = len(loss.cut_labels), from_standard_units(problem, columns)
        back[:, cuts:] = back[:, cuts:] @ rotation
        return cls(columns, x, back)


def _clearly_independent(x: Array, normalised_weights: Array) -> bool:
    try:
        return bool((np.linalg.cholesky(cross_products(x, normalised_weights)).diagonal() > CLEARLY_INDEPENDENT).all())
    except np.linalg.LinAlgError:
        return False
