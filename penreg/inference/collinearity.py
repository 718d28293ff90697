"""Variance inflation factors."""

from __future__ import annotations

import numpy as np

from penreg.arrays import Array
from penreg.path.settings import Settings
from penreg.path.standardisation import Standardisation
from penreg.problem.data import Data
from penreg.problem.objective import ALIASED

IN_NULL_SPACE = 1e-12  # a column's squared part in it, above which that is more than rounding


def variance_inflation(data: Data) -> Array:
    """1 / (1 - R^2) for each column on all the others: infinite where they span it."""
    task = Standardisation(data, Settings()).task
    columns, result = np.flatnonzero(task.usable[:-1]), np.full(data.p, np.inf)
    if len(columns):
        _, singular, right = np.linalg.svd(task.objective.triangle(columns) / task.optimality.size[columns])
        rank = int((singular > ALIASED * singular[0]).sum())
        spanned = (right[rank:] ** 2).sum(axis=0) > IN_NULL_SPACE
        result[columns] = np.where(spanned, np.inf, ((right[:rank] / singular[:rank, None]) ** 2).sum(axis=0))
    return result
