"""The fit with no penalty, which drops aliased columns from left to right as R does."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from penreg.arrays import Array, pieces
from penreg.errors import PenregError
from penreg.solvers.method import Exact
from penreg.solvers.objective import LARGEST_GRAM, RowObjective
from penreg.solvers.path import Path
from penreg.solvers.problem import Data
from penreg.solvers.runs import Run
from penreg.solvers.space import Space

ALIASED = 1e-7  # R's tolerance for what is left of a column, as a share of its length


def triangle(space: Space, columns: Array, with_response: bool = False) -> Array:
    """A short matrix with the same cross-products as the weighted columns (and responses)."""
    objective = space.objective
    if len(columns) > LARGEST_GRAM:
        raise PenregError(
            f"Without a penalty a model may have {LARGEST_GRAM:,} columns, and this one has {len(columns):,}. "
            'Use penalty="ridge" or "lasso".'
        )
    if not isinstance(objective, RowObjective):
        values, vectors = np.linalg.eigh(objective.gram(columns))
        return (vectors * np.sqrt(values * (values > 1e-13 * values.max(initial=0)))).T
    z, root = objective.z, np.sqrt(objective.loss.share)
    target = objective.loss.y - (0 if objective.offset is None else objective.offset)
    result: Any = np.empty((0, len(columns) + len(target) * with_response))
    for rows in pieces(z.n, max(2 * len(columns), 2**21 // (len(columns) + 1))):
        block = z.block(columns, root, rows)
        block = np.vstack([block, target[:, rows] * root[rows]]) if with_response else block
        result = np.linalg.qr(np.vstack([result, block.T]), mode="r")
    return result


def independent(matrix: Array) -> Array:
    """The columns that those to their left do not span."""
    basis, kept = np.empty((min(matrix.shape), len(matrix))), list[int]()
    for j, column in enumerate(matrix.T):
        rest, known = column.copy(), basis[: len(kept)]
        for _ in range(2):
            rest -= known @ rest @ known
        if len(kept) < len(basis) and (length := np.linalg.norm(rest)) > ALIASED * np.linalg.norm(column):
            basis[len(kept)] = rest / length
            kept.append(j)
    return np.array(kept, np.int64)


class Unpenalised(Exact):
    title = "no penalty"
    has_lambda = False

    def path(self, data: Data, lambdas: Array | None) -> Path:
        options, zero = self.options, np.zeros(1)
        space = Space(data, options)
        columns = np.flatnonzero(space.usable[:-1])
        by_qr = data.loss.quadratic and isinstance(space.objective, RowObjective) and not options.limited
        short = triangle(space, columns, with_response=by_qr)
        kept = np.arange(len(columns)) if options.limited else independent(short[:, : len(columns)])
        factors = np.full(data.p, np.inf)
        factors[columns[kept]] = 0
        aliased = np.isinf(factors) & (True if options.factors is None else np.isfinite(options.factors))
        if by_qr:
            coef = np.linalg.lstsq(short[:, kept], short[:, len(columns) :], rcond=1e-15)[0].T.copy()
            point = space.objective.at(columns[kept], coef)
            size = space.tolerance.size[point.columns]
            magnitude = np.hypot(space.objective.spread(point), np.linalg.norm(coef * size))
            kkt = (np.abs(point.score) / space.tolerance.yardstick(point.columns, 0.0, magnitude)).max(initial=0)
            run = Run(point.columns, coef[None], np.array([space.objective.value(point)]), np.array([kkt]))
            path = space.to_path(zero, [run])
        else:
            path = Exact(replace(options, factors=factors, alpha=0.5)).path(data, zero)
        return replace(path, aliased=tuple(np.flatnonzero(aliased).tolist()))
