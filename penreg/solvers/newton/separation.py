"""Signs, in the rows, that an unpenalised fit has no finite minimiser."""

from __future__ import annotations

import numpy as np

from penreg.arrays import Array
from penreg.problem.objective import Objective, Point

EXTREME = 10  # a linear predictor. Below it no row is near a perfect fit, and the curvature need not be formed.
NO_CURVATURE = 1e-12  # a row's, for each unit of its weight, beside the median row's
NO_SPREAD = 1e-13  # an eigenvalue of the columns' correlations, beside their count


def row_move(before: Point, after: Point) -> float:
    """The most that a linear predictor changes."""
    return 0.0 if before.eta is None or after.eta is None else float(np.abs(after.eta - before.eta).max())


def rests_on_perfect_rows(objective: Objective, point: Point) -> bool:
    """Whether some combination of the columns varies only in rows that are fitted perfectly."""
    loss, z = objective.loss, objective.z
    if z is None or point.eta is None or loss.strata is not None or np.ptp(point.eta) < EXTREME:
        return False
    weights = loss.normalised_weights
    curvature = loss.curvature(point.eta).diagonal / weights
    informative = curvature > NO_CURVATURE * np.median(curvature.max(axis=0))
    if informative.all():
        return False
    columns = np.union1d(point.columns, [z.p])  # with the constant, for which cut points may stand
    size = np.sqrt(z.gram(columns, weights).diagonal())
    size[size == 0] = 1

    def rank(rows: Array) -> int:
        values = np.linalg.eigvalsh(z.gram(columns, weights * rows) / size / size[:, None])
        return int(np.count_nonzero(values > NO_SPREAD * len(columns)))

    whole = rank(np.ones(z.n))
    return any(rank(rows) < whole for rows in informative if not rows.all())
