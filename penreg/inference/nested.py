"""R's anova and drop1: F tests and likelihood ratios between nested fits without a penalty."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from penreg.arrays import TINY, Array
from penreg.design.groupings import AbsorbedEffect, RandomCurve
from penreg.design.smooths.term import Smooth
from penreg.errors import PenregError
from penreg.losses.protocols import Likelihood
from penreg.model.fit_warnings import warn_if_unconverged, warn_of_fits
from penreg.model.likelihood import (
    LogLikelihood,
    at_fit,
    count_coefficients,
    integration_of,
    is_mixed,
    likelihood_by_laplace,
    log_likelihood,
    marginal_likelihood,
    without_effects,
)
from penreg.model.model import Model
from penreg.model.posterior import check_gates, check_plain, kept_columns
from penreg.path.incidental import WithoutIncidentalBias
from penreg.path.method import unpenalised
from penreg.path.models import Path
from penreg.posterior.columns import Conditioned
from penreg.posterior.mixed.fit import LAPLACE, QUADRATURE
from penreg.problem.rows import Problem

OUTSIDE_SPAN = 1e-6  # what is left of a column after regression on a larger model's, beside its size


class _Fitted(NamedTuple):
    coefficients: int
    spare_rows: float
    deviance: float
    dispersion: float  # NaN where it is known
    aic: float

    @classmethod
    def of(cls, problem: Problem, path: Path, columns: int) -> _Fitted:
        loss, eta = problem.loss.need(Likelihood, "A test"), path.predict(problem)
        count, dispersion = count_coefficients(problem, columns), np.nan
        if not loss.known_dispersion:
            if problem.n <= count:
                raise PenregError("The model has as many coefficients as rows, so it has no test. Drop some terms.")
            dispersion = loss.dispersion(eta, problem.n - count)
        return cls(
            count, loss.sample_size - count, loss.nested_deviance(eta[0]), dispersion, at_fit(problem, path, count).aic
        )


def _of_likelihood(found: LogLikelihood) -> _Fitted:
    """Beside random effects every test is a likelihood ratio, and the deviance is minus twice the log-likelihood."""
    return _Fitted(round(found.df), found.sample_size - round(found.df), -2 * found.value, np.nan, found.aic)


def _of_incidental(model: Model, problem: Problem, path: Path, columns: int) -> _Fitted:
    """A test by the likelihood that an absorbed logit maximises."""
    found, plain = without_effects(model, problem, path, columns), _Fitted.of(problem, path, columns)
    return plain._replace(deviance=-2 * found.value, aic=found.aic if model.info.conditioned_on else plain.aic)


def _test(first: _Fitted, second: _Fitted, largest: _Fitted) -> tuple[float, float, float, float]:
    """The degrees of freedom and the deviance from the first fit to the second, the statistic and its p-value."""
    from scipy.special import chdtrc, fdtrc

    df, deviance = second.coefficients - first.coefficients, first.deviance - second.deviance
    if df == 0:
        return df, deviance, np.nan, np.nan
    gain = max(deviance * np.sign(df), 0)
    if np.isnan(largest.dispersion):
        return df, deviance, gain, chdtrc(abs(df), gain)
    statistic = gain / abs(df) / (largest.dispersion + TINY)
    return df, deviance, statistic, fdtrc(abs(df), largest.spare_rows, statistic)


def check_maximum_likelihood(model: Model, purpose: str, groups_too: bool = True) -> None:
    if not groups_too:
        check_plain(model, purpose, 'Use residuals(), or plot_diagnostics() with which="residuals", "qq" or "scale".')
    if model.layout.of_kind(Smooth):
        raise PenregError(f"{purpose} is not offered with smooths. Test a term with infer().anova(), or compare AIC().")
    if model.penalty.reduces_bias:
        raise PenregError(f'{purpose} is not offered with penalty="firth". Use infer().anova() or confint().')
    if not model.estimator.is_full_model:
        raise PenregError(f'{purpose} needs penalty="none". After a penalty, use infer().anova() or compare().')
    check_gates(model, purpose)
    if model.layout.of_kind(RandomCurve):
        raise PenregError(f"{purpose} is not offered with random curves. Use infer().anova(), or compare their AIC().")
    if model.layout.by_reml and not is_mixed(model):
        raise PenregError(
            f"With random effects, {purpose} needs a marginal likelihood, which {model.loss.title} lacks here. Use "
            "infer().anova()."
        )
    warn_if_unconverged(model)


def _checked(model: Model, purpose: str, among: Sequence[Model]) -> _Fitted:
    check_maximum_likelihood(model, purpose)
    model.loss.need(Likelihood, purpose).check_likelihood(purpose, "Use infer().anova().")
    if model.info.clusters:
        raise PenregError(f"{purpose} assumes independent rows, and this fit has clusters. Use infer().anova().")
    if model.info.incidental:
        if not (model.loss.ratio == "Odds ratio" and model.loss.has_likelihood):
            raise PenregError(f"{purpose} needs a likelihood, which this bias correction lacks. Use infer().anova().")
        return _of_incidental(model, model.problem(purpose), model.path, len(kept_columns(model)))
    if model.info.integration == QUADRATURE and any(each.info.integration == LAPLACE for each in among):
        return _of_likelihood(likelihood_by_laplace(model))
    if any(map(is_mixed, among)):
        return _of_likelihood(log_likelihood(model, model.path, purpose))
    return _Fitted.of(model.problem(purpose), model.path, len(kept_columns(model)))


def anova(models: Sequence[Model]) -> pd.DataFrame:
    fits = [_checked(model, "anova()", models) for model in models]
    for at in range(1, len(fits)):
        smaller, larger = sorted([at - 1, at], key=lambda each: fits[each].coefficients)
        _check_nested(models[smaller], models[larger], f"Fits {smaller + 1} and {larger + 1}")
    largest = max(fits, key=lambda each: each.coefficients)
    tests = [(np.nan,) * 4, *(_test(*pair, largest) for pair in itertools.pairwise(fits))]
    rows = [(fit.spare_rows, fit.deviance, *test) for fit, test in zip(fits, tests)]
    labels = pd.Index([model.formula or f"({at})" for at, model in enumerate(models, 1)], name="model")
    columns = ["df_residual", "deviance_residual", "df", "deviance", "statistic", "p_value"]
    return _said_classical(pd.DataFrame(rows, labels, columns), models[0])


def _said_classical(table: pd.DataFrame, model: Model) -> pd.DataFrame:
    """With absorbed effects, infer() clusters its errors and these tests do not. A table shows this in its corner."""
    table.attrs["title"] = "Tests of nested models"
    return table.rename_axis(columns="(classical tests)") if model.layout.absorbs else table


def _settings(model: Model) -> tuple[list[str], Any]:
    """What sets a family apart beside its title: its own description, and a theta that was given."""
    return model.loss.describe(), model.trained().spec.arguments.own.get("theta")


def _check_nested(smaller: Model, larger: Model, which: str) -> None:
    small, large = smaller.problem(), larger.problem()
    if small.n != large.n or not np.array_equal(smaller.trained().rows.labels, larger.trained().rows.labels):
        raise PenregError(
            f"{which} are not on the same rows: they use {small.n:,} and {large.n:,}. Drop the rows with a missing "
            "value in either formula first, and any that absorbed effects fit perfectly, and fit both to that table."
        )
    first, second = small.loss, large.loss
    if first.title != second.title or _settings(smaller) != _settings(larger):
        raise PenregError(
            f"{which} differ in family, link or its settings, so they are not nested. Compare their AIC()."
        )
    if not (np.array_equal(first.y, second.y) and np.array_equal(first.weights, second.weights)):
        raise PenregError(f"{which} differ in their response or weights. Give them the same ones.")
    absorbed = [
        {frozenset(each.factors) for each in model.layout.of_kind(AbsorbedEffect)} for model in (smaller, larger)
    ]
    if absorbed[0] != absorbed[1] or not np.array_equal(np.asarray(first.strata), np.asarray(second.strata)):
        raise PenregError(f"{which} differ in their strata or absorbed effects. Give them the same ones.")
    offsets = [np.zeros((1, small.n)) if each.offset is None else each.offset for each in (small, large)]
    inner = [Conditioned.of(small, kept_columns(smaller)).x, (offsets[0] - offsets[1]).T]
    outer = Conditioned.of(large, kept_columns(larger)).x
    if large.centring and not large.intercept:
        outer = np.column_stack([outer, np.ones(large.n)])
    x = np.hstack(inner)
    within = large.partialled(x, second.weights)
    left = within - outer @ np.linalg.lstsq(outer, within)[0]
    if (np.linalg.norm(left, axis=0) > OUTSIDE_SPAN * np.linalg.norm(x, axis=0)).any() or not _holds_effects(
        large, small
    ):
        raise PenregError(f"{which} are not nested: neither holds all that the other does. Use AIC() or compare().")


def _without(model: Model, columns: Array, label: str) -> _Fitted:
    """The fit on the `columns` that are left without one term."""
    if is_mixed(model):
        return _of_likelihood(marginal_likelihood(model, integration_of(model), columns))
    others, method = model.problem().columns(columns), unpenalised()
    if isinstance(own := model.trained().method, WithoutIncidentalBias):
        method = replace(own, settings=method.settings)
    path = method.path(others, None)
    warn_of_fits([path], method, f" without {label}")
    return (partial(_of_incidental, model) if model.info.incidental else _Fitted.of)(
        others, path, others.p - len(path.aliased)
    )


def _holds_effects(larger: Problem, smaller: Problem) -> bool:
    """Whether one model's random effects can make any pattern that the other's can, which is tried on one at random."""
    if smaller.groups is None or smaller.absorbs:
        return True
    if larger.groups is None:
        return False
    from scipy.sparse.linalg import lsmr, norm

    pattern = smaller.groups.spread(np.random.default_rng(0).standard_normal(sum(smaller.groups.sizes)))
    dummies = larger.groups.dummies / np.maximum(norm(larger.groups.dummies, axis=0), TINY)
    left = lsmr(dummies, pattern, atol=1e-10, btol=1e-10, maxiter=2000)[3]
    return bool(left < 1e-3 * np.linalg.norm(pattern))


def drop1(model: Model) -> pd.DataFrame:
    whole, layout = _checked(model, "drop1()", [model]), model.layout
    usable, rows = (
        np.union1d(kept_columns(model), model.path.aliased).astype(int),
        {"<none>": (*[np.nan] * 4, whole.aic)},
    )
    for term, label in enumerate(layout.term_labels):
        if layout.terms_containing(term) == [term]:
            smaller = _without(model, usable[layout.term_of[usable] != term], label)
            rows[label] = (*_test(smaller, whole, whole), smaller.aic)
    columns = ["df", "deviance", "statistic", "p_value", "AIC"]
    return _said_classical(pd.DataFrame(rows.values(), pd.Index(list(rows), name="term"), columns), model)
