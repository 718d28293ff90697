"""What a summary or a plot needs from the training rows."""

from __future__ import annotations

import contextlib
from dataclasses import replace

import numpy as np

from penreg.arrays import Array
from penreg.covariance.classical import Classical, classical_summary, deviances_at_own_dispersion
from penreg.covariance.runaway import Runaway
from penreg.errors import PenregError, counted
from penreg.losses.huber import Huber
from penreg.losses.protocols import Glm
from penreg.model.model import Model
from penreg.model.stored import key_of
from penreg.path.models import Path
from penreg.path.term_norms import term_norms
from penreg.smoothing.reml import Smoothness

MOST_OUTLIERS = 5  # that a sentence names


def effective_df(model: Model, path: Path) -> Array:
    """NaN where it cannot be had."""
    known, keys = model.stored.edf, [key_of(path, at) for at in range(len(path))]
    if model.is_unpenalised and model.layout.has_own_penalties and not model.info.limited and keys[0] not in known:
        known[keys[0]] = float(path.df[0] + edf_of_own_terms(model, path).sum())
    if any(key not in known for key in keys):
        with contextlib.suppress(PenregError):
            known.update(zip(keys, model.trained().criteria.edf(path).tolist()))
    return np.array([known.get(key, np.nan) for key in keys])


def edf_of_own_terms(model: Model, path: Path) -> Array:
    """For one model: the degrees of freedom of each smooth, and then of each random term."""
    known, key = model.stored.own_edf, key_of(path)
    if not model.penalty.has_edf:
        return np.full(len(model.layout.smooths) + len(model.layout.groupings), np.nan)
    if key not in known:
        training = model.trained("Each term's degrees of freedom at this s")
        if model.is_unpenalised and not model.info.limited and training.smoothness is not None:
            posterior = held_smoothness(model)[0].posterior(model.problem())
            of_columns = np.bincount(posterior.local.columns, posterior.edf[: posterior.p], len(model.mean))
            of_random = np.array([posterior.edf[posterior.p :][span].sum() for span in posterior.spans])
        else:
            of_columns, of_random = training.criteria.edf_in_parts(path)[0]
        known[key] = np.append([of_columns[own].sum() for own in model.layout.columns_of_smooths], of_random)
    return known[key]


def criteria(model: Model) -> dict[str, Array]:
    if model.stored.criteria is None:
        model.stored.criteria = model.trained("criteria()").criteria.table(model.path)
    return model.stored.criteria


def norms_of_terms(model: Model) -> Array:
    if model.stored.term_norms is None:
        model.stored.term_norms = term_norms(model.trained("plot_path()").data, model.layout.term_of, model.path)
    return model.stored.term_norms


def down_weighted(model: Model, path: Path) -> str | None:
    """A sentence on the rows that a robust loss trusts least, in the first model of `path`."""
    known, key = model.stored.outliers, key_of(path)
    if key not in known and isinstance(model.loss, Huber) and model.in_memory:
        problem, labels = model.problem(), model.trained().rows.labels
        influence = problem.loss.need(Huber, "").row_influence(path.take([0]).predict(problem)[0])[0]
        count = int((influence < 1).sum())
        worst = [f"{labels[i]} ({influence[i]:.2g})" for i in np.argsort(influence)[: min(count, MOST_OUTLIERS)]]
        detail = f"; the most, with their weights: {', '.join(worst)}" if worst else ""
        known[key] = f"{counted(count, 'row')} down-weighted{detail}."
    return known.get(key)


def without_row_labels(sentence: str) -> str:
    """The sentence of `down_weighted`, for a report or a file, which others will read."""
    return sentence.partition(";")[0].rstrip(".") + "."


def classical(model: Model) -> Classical | None:
    """What summary.lm or summary.glm prints, where that applies."""
    info = model.info
    applies = model.has_standard_errors and not info.has_lambda and not info.clusters
    applies = applies and not (model.layout.smooths or model.layout.groupings or model.penalty.reduces_bias)
    has_coefficients = model.intercept or len(model.mean)
    if (
        model.stored.classical is None
        and applies
        and has_coefficients
        and model.in_memory
        and isinstance(model.loss, Glm)
    ):
        problem, kept = model.problem(), kept_columns(model)
        model.stored.classical = classical_summary(
            problem, model.path, kept, info.as_glm, info.weightless, runaway(model, kept)
        )
    return model.stored.classical


def kept_columns(model: Model) -> Array:
    """The columns of an unpenalised fit that are neither aliased nor excluded."""
    factors = model.trained().method.settled(model.problem()).penalty.factors
    kept = np.setdiff1d(np.arange(len(model.mean)), model.path.aliased)
    return kept if factors is None else kept[np.isfinite(factors[kept])]


def deviances(model: Model, path: Path) -> tuple[float, float]:
    """One model's deviance, and the share that it explains. As in R, the null model has the fit's own dispersion."""
    stored, key = model.stored, key_of(path)
    if key not in stored.deviances and model.in_memory and model.loss.n_nuisance and model.loss.has_intercept:
        stored.deviances[key], null_deviance = deviances_at_own_dispersion(model.problem(), path)
        stored.explained[key] = 1 - stored.deviances[key] / null_deviance
    return stored.deviances.get(key, float(path.deviance[0])), stored.explained.get(key, float(path.dev_ratio[0]))


def runaway(model: Model, columns: Array) -> Runaway | None:
    """The directions in which an unpenalised fit on these columns runs off, if it is separated."""
    return Runaway.of(model.problem(), model.penalty, model.path, columns) if model.path.diverging else None


def held_smoothness(model: Model) -> tuple[Smoothness, Runaway | None]:
    """REML's result, with a ridge on just enough coefficients to give a separated fit a posterior."""
    smoothness, problem = model.trained().smoothness, model.problem()
    assert smoothness is not None
    if (found := runaway(model, smoothness.columns[smoothness.columns < problem.p])) is None:
        return smoothness, None
    ridges = smoothness.ridges.copy()
    ridges[0, (found.pivots - problem.intercept) % len(smoothness.columns)] += problem.total  # its intercept is last
    return replace(smoothness, ridges=ridges), found
