"""The size of each term's part of a fit."""

from __future__ import annotations

import numpy as np

from penreg.arrays import Array
from penreg.path.models import Path
from penreg.problem.data import Data


def term_norms(data: Data, term_of: Array, path: Path) -> Array:
    """||X_term b_term|| / sqrt(n), with a row for each term and a column for each model."""
    scale = np.sqrt(np.where(data.variance > 0, data.variance, 1))
    objective, norms = data.objective(scale), np.zeros((term_of.max(initial=-1) + 1, len(path)))
    coefs, terms = path.slopes * scale[path.support], term_of[path.support]
    for term in np.unique(terms):
        triangle = objective.triangle(path.support[terms == term])
        norms[term] = np.sqrt(((coefs[..., terms == term] @ triangle.T) ** 2).sum(axis=(1, 2)))
    return norms
