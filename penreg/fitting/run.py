"""Running a `Spec`."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.design.frame import FILL_THEM
from penreg.design.recipe import Layout
from penreg.design.tables import is_dask
from penreg.errors import PenregError, one_of, warn
from penreg.fitting.advice import advise_on_coding
from penreg.fitting.arguments import BY_COLUMN, read_lambdas, read_pair, read_penalty, read_settings
from penreg.fitting.matrices import from_matrix
from penreg.fitting.partitions import from_partitions
from penreg.fitting.sources import Source, from_table
from penreg.losses import read_loss
from penreg.losses.base import Loss
from penreg.losses.huber import Huber
from penreg.model.facts import Facts
from penreg.model.model import Model, Training
from penreg.model.spec import Spec
from penreg.model.steps import take_step
from penreg.model.trouble import say_trouble, unresolved_terms
from penreg.path.method import Method
from penreg.path.models import Path
from penreg.path.settings import Settings
from penreg.path.standardisation import Standardisation
from penreg.penalties.base import Penalty
from penreg.problem.data import Data
from penreg.problem.rows import Problem
from penreg.solvers.registry import read_solver
from penreg.steps.huber_threshold import default_threshold
from penreg.steps.screen import Screened


def run(spec: Spec) -> Model:
    # Copies, so that later edits to the caller's arrays cannot reach update() or validate().
    arguments = {
        name: value if name == "family" or callable(value) else copy.copy(value)
        for name, value in spec.arguments.items()
    }
    return reduce(take_step, spec.steps, _fit(replace(spec, arguments=arguments, steps=())))


def _fit(spec: Spec) -> Model:
    arguments = spec.arguments
    loss, lambdas = read_loss(arguments), read_lambdas(arguments["lambda_"])
    penalty = read_penalty(arguments, loss)
    source = _read_rows(spec, loss, penalty)
    data, layout = source.data, source.layout
    settings = read_settings(_known_names(spec, layout), layout, data.loss, penalty)
    advise_on_coding(layout, settings.penalty, arguments["contrasts"])
    if isinstance(loss, Huber) and loss.estimated and isinstance(data, Problem):
        huber = Huber(default_threshold(data, settings), estimated=True)
        data = data.with_loss(huber.bind(data.loss.y, data.loss.weights))
    if (pair := read_pair(arguments)) is not None:
        settings, lambdas = _from_pair(pair, data, settings)
    method = Method(settings, read_solver(arguments["solver"], arguments["control"], data, settings.penalty))
    if callable(arguments["exclude"]):
        method = Screened.around(method, exclude=arguments["exclude"])
    lambdas = _checked_lambdas(lambdas, method, loss)
    with unresolved_terms(layout):
        path = method.solve(data, lambdas)
    say_trouble([path], method)
    path = _as_reported(path, method, data.loss, automatic=lambdas is None)
    mean = data.mean if data.intercept or data.loss.cut_labels else np.zeros(data.p)
    sd = np.sqrt(np.where(data.variance > 0, data.variance, 1))
    training = Training(data, method, source.rows, source.spec, source.factors)
    facts = _facts(source, method, automatic=lambdas is None)
    return Model(layout, data.loss.unbound(), settings.penalty, path, facts, mean, sd, training)


def _read_rows(spec: Spec, loss: Loss, penalty: Penalty) -> Source:
    one_of("na_action", spec.arguments["na_action"], ("omit", "fail", "impute"))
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
    if (
        data.clusters is None
        and spec.source_rows is not None
        and len(np.unique(spec.source_rows)) < len(spec.source_rows)
    ):
        data.clusters = spec.source_rows[source.rows.used]  # so that copies of a row share a fold
    dropped = source.rows.given - data.n - source.weightless
    if dropped > data.n and spec.source_rows is None and spec.arguments["na_action"] == "omit":
        worst = max(source.gaps, key=lambda name: source.gaps[name])
        warn(
            f"Most rows, {dropped:,} of {source.rows.given:,}, are dropped for missing values, above all in {worst}. "
            f"Leave such terms out, or {FILL_THEM}."
        )
    return source


def _known_names(spec: Spec, layout: Layout) -> dict[str, Any]:
    """The arguments, less their entries for columns that only other rows would have."""
    arguments = dict(spec.arguments)
    for name in () if spec.source_rows is None else BY_COLUMN:
        if isinstance(arguments[name], dict):
            arguments[name] = {key: value for key, value in arguments[name].items() if layout.has_name(key)}
    if spec.source_rows is not None and isinstance(arguments["exclude"], list):
        arguments["exclude"] = [
            each for each in arguments["exclude"] if not isinstance(each, str) or layout.has_name(each)
        ]
    return arguments


def _from_pair(pair: tuple[float, float], data: Data, settings: Settings) -> tuple[Settings, Array]:
    """lambda1 and lambda2 as an alpha and a lambda on the fit's scale."""
    units = Standardisation(data, Settings(lambda_scale=settings.lambda_scale), by_moments=not data.in_memory)
    l1, l2 = (strength / data.total / units.loss_unit for strength in pair)
    penalty, lambda_ = settings.penalty.with_parts(l1, l2 / units.ridge_unit)
    return replace(settings, penalty=penalty), np.array([lambda_])


def _checked_lambdas(lambdas: Array | None, method: Method, loss: Loss) -> Array | None:
    if not method.penalty.has_lambda:
        if lambdas is not None and lambdas.any():
            raise PenregError('penalty="none" has no lambda. Leave lambda_ out.')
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
    if path.own is not None and (message := loss.trouble(path.own)):
        warn(message)
    if automatic and loss.quantile is not None and method.penalty.selects and path.lambdas[0] == 0:
        warn(
            "No column improves on the null model at any lambda, as can happen when many responses are tied at the "
            "quantile. The fit holds that one model. Try another tau."
        )
    solved = np.flatnonzero(~np.isnan(path.kkt))
    return path.take(solved) if path.separated and len(solved) else path


def _facts(source: Source, method: Method, automatic: bool) -> Facts:
    spec, data, settings = source.spec, source.data, method.settings
    offset = spec.arguments["offset"]
    return Facts(
        call=spec.text(),
        response=source.response,
        nobs=data.n,
        dropped=source.rows.given - data.n - source.weightless,
        gaps=source.gaps,
        weightless=source.weightless,
        weighted=spec.arguments["weights"] is not None,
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
    )
