"""Running a `Spec`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.design.frame import FILL_THEM
from penreg.design.groupings import RandomEffect
from penreg.design.recipe import Layout, Recipe
from penreg.design.smooths.term import Smooth
from penreg.design.tables import is_dask
from penreg.errors import PenregError, flag, one_of, warn
from penreg.fitting.advice import advise_on_absorbed_classes, advise_on_coding, check_censoring, check_groupings
from penreg.fitting.arguments import BY_COLUMN, read_lambdas, read_pair, read_penalty, read_settings
from penreg.fitting.huber_threshold import EstimateHuberThreshold
from penreg.fitting.matrices import from_matrix
from penreg.fitting.partitions import from_partitions
from penreg.fitting.screen import Screen
from penreg.fitting.smoothness import EstimateSmoothness, solved_by_reml
from penreg.fitting.sources import Source, from_table
from penreg.losses import read_loss
from penreg.losses.base import Loss
from penreg.losses.protocols import NuisanceParameters
from penreg.model.arguments import Arguments
from penreg.model.fit_warnings import unresolved_terms, warn_of_fits
from penreg.model.model import FitInfo, Model, Training
from penreg.model.spec import Spec, Step
from penreg.path.driver import with_certain_deviance
from penreg.path.incidental import WithoutIncidentalBias, without_incidental_bias
from penreg.path.method import Method
from penreg.path.models import Path
from penreg.path.settings import Settings
from penreg.path.standardisation import Standardisation
from penreg.penalties.base import Penalty
from penreg.posterior.mixed.marginal import has_marginal_likelihood
from penreg.problem.rows import Problem
from penreg.resampling.new_groups import with_copies_apart
from penreg.solvers.registry import read_solver


def with_arguments(spec: Spec, arguments: Arguments) -> Spec:
    """The procedure that some arguments ask for: the choices that they leave to the data, and then any later steps."""
    opening: list[Step] = []
    if arguments.loss == "huber" and "huber_c" not in arguments.own:
        opening.append(EstimateHuberThreshold())
    if callable(arguments.exclude):
        opening.append(Screen(arguments.exclude))
    if spec.formula is not None or arguments.family == "tw":  # it acts only on smooths, random effects and that power
        opening.append(EstimateSmoothness(flag("select", arguments.select), flag("REML", arguments.REML)))
    return replace(spec, arguments=arguments, steps=(*opening, *spec.steps))


def run(spec: Spec) -> Model:
    """Fit the path, and replay each step."""
    model = _fit(spec)
    if not spec.steps:
        return model
    for step in spec.steps:
        model = step.apply(model)
    training = model.trained()
    return replace(model, training=replace(training, spec=replace(training.spec, steps=spec.steps)))


def _fit(spec: Spec) -> Model:
    arguments = spec.arguments
    loss, lambdas = (
        read_loss(arguments.family, arguments.loss, arguments.link, arguments.own),
        read_lambdas(arguments.lambda_),
    )
    if spec.entry == "penglm" and loss.name == "gaussian":  # with weights, lm gives plain residuals and glm does not
        loss.default_residual = "deviance"
    penalty = read_penalty(arguments, loss)
    source = _read_rows(spec, loss, penalty)
    layout = source.layout
    settings = read_settings(_known_names(spec, layout), layout, source.data.loss, penalty)
    advise_on_coding(layout, settings.penalty, arguments.contrasts)
    if arguments.select and not layout.of_kind(Smooth):
        raise PenregError("select=True has no effect without a smooth. Write a term as s(x), or leave it out.")
    is_unpenalised = not (settings.penalty.has_lambda or settings.penalty.limited)
    if not arguments.REML and not (layout.of_kind(RandomEffect) and is_unpenalised and has_marginal_likelihood(loss)):
        raise PenregError(
            'REML=False is for a fit with random effects, a likelihood, no limits and penalty="none". Leave it out.'
        )
    check_groupings(layout, source.data, in_refit=spec.source_rows is not None)
    method = Method(settings, read_solver(arguments.solver, arguments.control, source.data, settings.penalty))
    if spec.source_rows is None:
        advise_on_absorbed_classes(layout, source.data, settings.penalty)
    method = without_incidental_bias(method, source.data)
    training = Training(
        source.data, method, source.rows, source.spec, layout, source.factors, perfect=source.perfect_rows
    )
    for step in spec.steps:
        training = step.prepare(training)
    if (pair := read_pair(arguments)) is not None:
        training, lambdas = _from_pair(pair, training)
    data, method = training.data, training.method
    lambdas = _checked_lambdas(lambdas, method, loss)
    with unresolved_terms(layout):
        path = with_certain_deviance(solved_by_reml(training) or method.solve(data, lambdas), data, method.settings)
    warn_of_fits([path], method, problem=data)
    path = _as_reported(path, method, data.loss, automatic=lambdas is None)
    mean = data.mean if data.intercept or data.loss.cut_labels else np.zeros(data.p)
    sd = np.sqrt(np.where(data.variance > 0, data.variance, 1))
    info = _info(source, training, automatic=lambdas is None)
    return Model(training.layout, data.loss.unbound(), method.penalty, path, info, mean, sd, training)


def _read_rows(spec: Spec, loss: Loss, penalty: Penalty) -> Source:
    one_of("na_action", spec.arguments.na_action, ("omit", "fail", "impute"))
    if spec.formula is None:
        source = from_matrix(spec, loss)
    elif is_dask(spec.data):
        source = from_partitions(spec, loss, penalty)
    else:
        source = from_table(spec, loss)
    data = source.data
    if not np.isfinite(data.variance).all():
        name = source.layout.names[int(np.argmin(np.isfinite(data.variance)))]
        raise PenregError(f"{name} holds values so large that their squares overflow. Rescale it.")
    data.check_response(source.response)
    if spec.source_rows is not None and len(np.unique(spec.source_rows)) < len(spec.source_rows):
        source = _as_resample(source, spec.source_rows[source.rows.used])
    if spec.source_rows is None:  # a fold may miss the few censored rows
        check_censoring(data.loss, source.response)
    dropped = source.dropped
    if dropped > data.n and spec.source_rows is None and spec.arguments.na_action == "omit":
        worst = max(source.gaps, key=lambda name: source.gaps[name])
        warn(
            f"Most rows, {dropped:,} of {source.rows.given:,}, are dropped for missing values, above all in {worst}. "
            f"Leave such terms out, or {FILL_THEM}."
        )
    return source


def _as_resample(source: Source, originals: Array) -> Source:
    """Rows that a bootstrap drew. Copies of a row share a fold, and each copy of a group has its own effect."""
    data, layout, spec = source.data, source.layout, source.spec
    assert isinstance(data, Problem)
    if data.clusters is None:
        data.clusters = originals if spec.random_factor is None else spec.random_factor[source.rows.used]
    if (apart := with_copies_apart(data, originals, spec.drawn_whole)) is data:
        return source
    assert isinstance(layout, Recipe) and apart.groups is not None
    groupings = list(layout.groupings)
    for at in spec.drawn_whole:
        groupings[at] = replace(groupings[at], levels=[f"copy {each}" for each in range(apart.groups.sizes[at] - 1)])
    return replace(source, data=apart, layout=layout.with_groupings(groupings))


def _known_names(spec: Spec, layout: Layout) -> Arguments:
    """The arguments, less their entries for columns that only other rows would have."""
    arguments, known = spec.arguments, dict[str, Any]()
    if spec.source_rows is None:
        return arguments
    for name in BY_COLUMN:
        if isinstance(given := getattr(arguments, name), dict):
            known[name] = {key: value for key, value in given.items() if layout.has_name(key)}
    if isinstance(arguments.exclude, list):
        known["exclude"] = [each for each in arguments.exclude if not isinstance(each, str) or layout.has_name(each)]
    return replace(arguments, **known)


def _from_pair(pair: tuple[float, float], training: Training) -> tuple[Training, Array]:
    """lambda1 and lambda2 as an alpha and a lambda on the fit's scale."""
    data, settings = training.data, training.method.settings
    units = Standardisation(data, Settings(lambda_scale=settings.lambda_scale), by_moments=not data.in_memory)
    l1, l2 = (strength / data.total / units.loss_unit for strength in pair)
    penalty, lambda_ = settings.penalty.with_parts(l1, l2 / units.ridge_unit)
    return replace(training, method=training.method.with_settings(penalty=penalty)), np.array([lambda_])


def _checked_lambdas(lambdas: Array | None, method: Method, loss: Loss) -> Array | None:
    if not method.penalty.has_lambda:
        if lambdas is not None and lambdas.any():
            raise PenregError(
                'penalty="none" has no lambda, nor has a formula with no column for it. Leave lambda_ out.'
            )
        return np.zeros(1)
    if lambdas is not None and not method.solver.has_lambda:
        raise PenregError(f'solver="{method.solver.name}" has no lambda. Leave lambda_ out.')
    if lambdas is not None and method.settings.dfmax is not None:
        warn("dfmax has no effect with lambda_, since given lambdas are solved in full.")
    if lambdas is None and not loss.has_minimiser:
        raise PenregError(
            f"The penalised {loss.name} loss is least at zero, so it has no path. Give lambda_, and it runs as an "
            'algorithm for a fixed number of epochs; or use family="hinge".'
        )
    return lambdas


def _as_reported(path: Path, method: Method, loss: Loss, automatic: bool) -> Path:
    own = path.nuisance
    if own is not None and isinstance(loss, NuisanceParameters) and (message := loss.nuisance_warning(own)):
        warn(message)
    if automatic and loss.quantile is not None and method.penalty.selects and path.lambdas[0] == 0:
        warn(
            "No column improves on the null model at any lambda, as can happen when many responses are tied at the "
            "quantile. The fit holds that one model. Try another tau."
        )
    solved = np.flatnonzero(~np.isnan(path.kkt))
    return path.take(solved) if path.separated and len(solved) else path


def _info(source: Source, training: Training, automatic: bool) -> FitInfo:
    spec, data, method, settings = source.spec, training.data, training.method, training.method.settings
    offset, factor = spec.arguments.offset, method.factor if isinstance(method, WithoutIncidentalBias) else None
    return FitInfo(
        call=spec.text(),
        response=source.response,
        nobs=data.n,
        dropped=source.dropped,
        gaps=source.gaps,
        weightless=source.weightless,
        weighted=spec.arguments.weights is not None,
        offset=offset if isinstance(offset, str) else offset is not None,
        lambda_scale=settings.lambda_scale,
        standardize=settings.standardize,
        automatic=automatic,
        as_glm=spec.entry == "penglm",
        solver=method.solver.title,
        tol=settings.tol,
        has_lambda=method.solver.has_lambda,
        filled=source.filled,
        events=data.loss.count_events(),
        clusters=None if data.clusters is None else len(np.unique(data.clusters)),
        notes=tuple(method.describe()),
        limited=settings.penalty.limited,
        weights_column=spec.arguments.weights if isinstance(spec.arguments.weights, str) else None,
        promises_tol=method.promises_tol,
        incidental=isinstance(method, WithoutIncidentalBias),
        conditioned_on="" if factor is None else source.layout.groupings[factor].label,
        perfect=source.perfect,
        perfect_groups=sum(map(len, source.perfect_levels)),
        perfect_levels=source.perfect_levels,
        outside_subset=source.outside_subset,
        unpenalised_terms=_unpenalised_terms(source.layout.ordinary, settings.penalty.factors),
        integration="" if training.smoothness is None else training.smoothness.integration,
        dispersion=None
        if training.smoothness is None or not data.loss.free_dispersion
        else training.smoothness.dispersion,
    )


def _unpenalised_terms(layout: Layout, factors: Array | None) -> tuple[str, ...]:
    if factors is None:
        return ()
    penalised = np.bincount(layout.term_of, factors[: len(layout.term_of)] > 0)
    return tuple(layout.term_labels[term] for term in np.flatnonzero(penalised == 0))
