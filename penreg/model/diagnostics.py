"""What a summary or a plot needs from the training rows."""

from __future__ import annotations

import contextlib

import numpy as np

from penreg.arrays import Array
from penreg.covariance.classical import Classical, classical_summary
from penreg.errors import PenregError, counted
from penreg.model.answers import key_of
from penreg.model.model import Model
from penreg.path.models import Path
from penreg.path.term_norms import term_norms

MOST_OUTLIERS = 5  # that a sentence names


def effective_df(model: Model, path: Path) -> Array:
    """NaN where it cannot be had."""
    known, keys = model.answers.edf, [key_of(path, at) for at in range(len(path))]
    if any(key not in known for key in keys):
        with contextlib.suppress(PenregError):
            known.update(zip(keys, model.trained().criteria.edf(path).tolist()))
    return np.array([known.get(key, np.nan) for key in keys])


def criteria(model: Model) -> dict[str, Array]:
    if model.answers.criteria is None:
        model.answers.criteria = model.trained("criteria()").criteria.table(model.path)
    return model.answers.criteria


def norms_of_terms(model: Model) -> Array:
    if model.answers.term_norms is None:
        model.answers.term_norms = term_norms(model.trained("plot_path()").data, model.layout.term_of, model.path)
    return model.answers.term_norms


def down_weighted(model: Model, path: Path) -> str | None:
    """A sentence on the rows that a robust loss trusts least, in the first model of `path`."""
    known, key = model.answers.outliers, key_of(path)
    if key not in known and model.loss.down_weights and model.in_memory:
        problem, labels = model.problem(), model.trained().rows.labels
        influence = problem.loss.row_influence(path.take([0]).predict(problem)[0])[0]
        count = int((influence < 1).sum())
        worst = [f"{labels[i]} ({influence[i]:.2g})" for i in np.argsort(influence)[: min(count, MOST_OUTLIERS)]]
        detail = f"; the most, with their weights: {', '.join(worst)}" if worst else ""
        known[key] = f"{counted(count, 'row')} down-weighted{detail}."
    return known.get(key)


def classical(model: Model) -> Classical | None:
    """What summary.lm or summary.glm prints, where that applies."""
    facts = model.facts
    applies = (
        model.is_unpenalised and not facts.has_lambda and not facts.limited and not facts.filled and not facts.clusters
    )
    has_coefficients = model.intercept or len(model.mean)
    if model.answers.classical is None and applies and has_coefficients and model.in_memory:
        if model.loss.glm_family() is None:
            return None
        problem, kept = model.problem(), kept_columns(model)
        model.answers.classical = classical_summary(problem, model.path, kept, facts.as_glm, facts.weightless)
    return model.answers.classical


def kept_columns(model: Model) -> Array:
    """Those of an unpenalised fit that are neither aliased nor excluded."""
    factors = model.trained().method.settled(model.problem()).penalty.factors
    kept = np.setdiff1d(np.arange(len(model.mean)), model.path.aliased)
    return kept if factors is None else kept[np.isfinite(factors[kept])]
