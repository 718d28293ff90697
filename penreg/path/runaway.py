"""Which coefficients of a path are free to separate the rows."""

from __future__ import annotations

import numpy as np

from penreg.arrays import TINY, Array
from penreg.path.models import Path
from penreg.penalties.base import Penalty
from penreg.problem.data import Data
from penreg.problem.objective import LARGEST_GRAM
from penreg.problem.rows import Problem
from penreg.solvers.separation import Freedom, runaway_directions


def is_separated(data: Data, penalty: Penalty, path: Path) -> bool:
    """Whether the columns that some model of a path leaves unpenalised separate the rows."""
    if not isinstance(data, Problem) or not data.loss.can_separate or penalty.reduces_bias:
        return False
    factors, at_zero = np.ones(data.p) if penalty.factors is None else penalty.factors, path.lambdas[-1] == 0
    is_free = np.isfinite(factors) if at_zero else factors == 0
    if not is_free.any():
        return False
    is_free[list(path.aliased)] = False
    columns = np.flatnonzero(is_free & (data.standard_units[1] > TINY))
    columns = columns[: min(2 * data.n, LARGEST_GRAM)]  # in a wider design, these are enough to fit every row
    return directions_of(data, penalty, path.take([-1 if at_zero else 0]), columns) is not None


def directions_of(problem: Problem, penalty: Penalty, path: Path, columns: Array) -> Array | None:
    """The directions in which one model runs off on some unpenalised columns, or None.

    A ridge holds a smooth's coefficients. But where its curve separates the rows, REML takes that ridge to zero, so the
    fitted curve counts as one more free column.
    """
    unlimited = [
        np.ones(len(columns), bool) if each is None else np.isinf(each[columns])
        for each in (penalty.lower, penalty.upper)
    ]
    curves = []
    if penalty.fixed_ridge is not None:
        slopes, ridged = path.slopes_on(columns)[0, 0], np.flatnonzero(penalty.fixed_ridge[columns])
        unlimited[0][ridged] = unlimited[1][ridged] = False
        runs = np.split(ridged, np.flatnonzero(np.diff(ridged) > 1) + 1)  # a smooth's straight part ends its run
        curves = [(run, slopes[run]) for run in runs if slopes[run].any()]
    return runaway_directions(problem, Freedom(columns, np.array(unlimited), curves), path.predict(problem)[0])
