"""Which predictors lead a table or a plot: the penalised ones, by the size of their standardised slopes."""

from __future__ import annotations

import numpy as np

from penreg.arrays import Array
from penreg.model.model import Model
from penreg.path.models import Path


def unpenalised_terms(model: Model) -> Array:
    """A mask of the terms that are in the model whatever the data say, as controls are. A full model has none."""
    free = set() if model.estimator.is_full_model else set(model.info.unpenalised_terms)
    return np.array([label in free for label in model.layout.term_labels], bool)


def unpenalised_columns(model: Model) -> Array:
    """The same mask, of the columns."""
    free = unpenalised_terms(model)[model.layout.term_of]
    if model.penalty.factors is not None and not model.estimator.is_full_model:
        free |= model.penalty.factors == 0
    return free


def standardised_slopes(model: Model, path: Path, columns: Array) -> Array:
    """Shape (models, responses, columns)."""
    rising = np.sort(columns)
    return path.slopes_on(rising)[..., np.searchsorted(rising, columns)] * model.sd[columns]


def strongest_columns(model: Model, path: Path) -> Array:
    """The penalised ordinary columns that any model of the path uses, the strongest first."""
    columns = path.support[path.is_ordinary & ~unpenalised_columns(model)[path.support]]
    sizes = np.linalg.norm(standardised_slopes(model, path, columns), axis=1).max(axis=0)
    order = np.argsort(-sizes, kind="stable")
    return columns[order[sizes[order] > 0]]


def strongest_terms(model: Model, path: Path) -> list[int]:
    """One model's terms, by the sum of their squared standardised slopes. Unpenalised ones come last."""
    squares = (standardised_slopes(model, path, path.support)[0] ** 2).sum(axis=0)
    sizes = np.bincount(model.layout.term_of[path.support], squares, len(model.layout.term_labels))
    return [term for term in np.lexsort([-sizes, unpenalised_terms(model)]).tolist() if sizes[term] > 0]
