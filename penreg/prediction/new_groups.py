"""What groups that the fit has not seen add to a prediction: a variance, over which a mean can be integrated."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.errors import warn
from penreg.model.model import Model
from penreg.path.models import Path
from penreg.posterior.estimand import Estimand
from penreg.posterior.mixed.marginal import normal_nodes
from penreg.posterior.normal import Posterior
from penreg.prediction.delta import Function, of_rows
from penreg.prediction.new_rows import NewRows

NODES = 31
MOST_OUTSIDE = 1e-3  # the share of new groups that may lie outside the link's domain
NUDGE = 1e-4  # in a variance, as a share of its mean


def variance_of_new_groups(model: Model, path: Path, rows: NewRows) -> Array:
    """What each row's unseen groups add to the variance of its linear predictor."""
    if rows.groups is None or path.effects is None:
        return np.zeros(len(rows.used))
    terms = model.layout.groupings
    places = model.layout.special[-len(terms) :]
    sd = np.array([term.sd_of_new_level(path.effects[0, place.levels]) for term, place in zip(terms, places)])
    return sd**2 @ _unseen_slopes(rows) ** 2


def _unseen_slopes(rows: NewRows) -> Array:
    assert rows.groups is not None
    return rows.groups.unseen * rows.groups.multipliers(range(len(rows.groups.sizes)))


def integrated(function: Function, sd: Array) -> Function:
    """A function's mean as its argument varies normally. A value of the other sign lies outside the link's domain."""

    def mean(eta: Array) -> Array:
        total: Any = 0.0
        mass: Any = 0.0
        central = function(eta)
        for node, weight in zip(*normal_nodes(NODES)):
            with np.errstate(all="ignore"):
                values = function(eta + node * sd)
            is_inside = np.isfinite(values) & (values * central >= 0)
            total, mass = total + weight * np.where(is_inside, values, 0), mass + weight * is_inside
        return np.asarray(total / np.where(mass > 1 - MOST_OUTSIDE, mass, np.nan))

    return mean


def mean_response(model: Model, path: Path, found: Posterior | None, rows: NewRows, combine: Any) -> Estimand:
    """Means of some rows' responses over the population of their unseen groups, with the errors of its variances."""
    loss, eta = model.loss, rows.linear_predictors(path)[0]
    if (
        loss.in_response_units
        or model.layout.absorbs
        or not (variance := variance_of_new_groups(model, path, rows)).any()
    ):
        return of_rows(model, found, rows, eta, loss.mean, combine)

    def at(variance: Array) -> Function:
        return integrated(loss.mean, np.eye(len(eta), 1) * np.sqrt(variance))

    estimand = of_rows(model, found, rows, eta, at(variance), combine)
    if np.isnan(estimand.value).any() and np.isfinite(loss.mean(eta)).all():
        warn(
            "Some averages are NaN: the random effects' distribution reaches past what the link allows, so the "
            'population has no mean. Refit with link="log".'
        )
    if found is None or (errors := found.variances) is None:
        return estimand
    nudge, (first, second) = NUDGE * variance.mean(), _unseen_slopes(rows)[errors.terms.T]
    by_row = (at(variance + nudge)(eta) - at(variance)(eta)) / nudge * first * second
    on_variances = (by_row @ combine).T * np.where(np.diff(errors.terms)[:, 0] == 0, 1, 2)
    return replace(
        estimand, gradient=estimand.gradient + on_variances @ errors.on_parameters, on_own=on_variances @ errors.on_own
    )
