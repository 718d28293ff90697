"""Running a call."""

from __future__ import annotations

import copy
from dataclasses import replace

import numpy as np

from penreg.arrays import Array
from penreg.design.recipe import Recipe
from penreg.design.tables import is_dask
from penreg.errors import PenregError, one_of, warn
from penreg.fitting.arguments import read_lambdas, read_loss, read_options, read_pair, read_penalty
from penreg.fitting.partitions import from_partitions
from penreg.fitting.sources import Source, from_matrix, from_table
from penreg.losses.huber import Huber
from penreg.results.model import Call, Facts, Model, Training, say_trouble
from penreg.selection.huber_scale import default_threshold
from penreg.solvers.problem import Data, Problem
from penreg.solvers.registry import make_method
from penreg.solvers.space import Options, Space
from penreg.solvers.streamed import Partitioned


def _check_data(source: Source) -> None:
    data, layout = source.data, source.layout
    if not np.isfinite(data.variance).all():
        name = layout.names[int(np.argmin(np.isfinite(data.variance)))]
        raise PenregError(f"{name} holds values so large that their squares overflow. Rescale it.")
    (data.extremes if isinstance(data, Partitioned) else data.loss).check(source.response)
    if data.loss.n_responses > 1 and getattr(data, "offset", None) is not None:
        raise PenregError(f"One offset cannot serve the several responses of {data.loss.title}. Leave it out.")


def _advise_on_coding(recipe: Recipe, penalty: str, contrasts: str) -> None:
    with_factor = [any(recipe.variables[part.variable].levels for part in term) for term in recipe.terms]
    if not recipe.intercept and penalty != "none" and contrasts != "onehot" and any(with_factor):
        warn(
            "This formula removes the intercept, so the penalty shrinks every level towards zero. To keep a column "
            'for every level and the intercept too, drop the "- 1" and pass contrasts="onehot".'
        )
    if penalty == "group":
        uncentred = ("treatment", "indicators") if contrasts == "onehot" else ("treatment",)
        crossed = [len(term) > 1 and any(part.coding in uncentred for part in term) for term in recipe.terms]
        if any(crossed):
            warn(
                f"{recipe.term_labels[crossed.index(True)]} has a factor in an interaction, so the group penalty's fit "
                'depends on how its levels are coded. With contrasts="sum" it does not.'
            )


def _from_pair(pair: tuple[float, float], data: Data, options: Options) -> tuple[Options, Array]:
    """lambda1 and lambda2 as an alpha and a lambda on the fit's scale."""
    space = Space(data, Options(0.5, options.lambda_scale), by_moments=isinstance(data, Partitioned))
    l1, l2 = (strength / data.total / (2 * unit) for strength, unit in zip(pair, (space.l1_unit, space.l2_unit)))
    return replace(options, alpha=l1 / (l1 + l2) if l1 + l2 else options.alpha), np.array([l1 + l2])


def run(call: Call) -> Model:
    arguments = {
        name: copy.copy(value) if name != "family" and value is not None else value
        for name, value in call.arguments.items()
    }
    call, as_glm = replace(call, arguments=arguments), call.name == "penglm"
    penalty, alpha = read_penalty(arguments)
    lambdas, loss = read_lambdas(arguments["lambda_"]), read_loss(arguments, as_glm)
    one_of("na_action", arguments["na_action"], ("omit", "fail"))
    source = (from_matrix if call.formula is None else from_partitions if is_dask(call.data) else from_table)(
        call, loss
    )
    _check_data(source)
    data, layout = source.data, source.layout
    options = read_options(arguments, layout, data.loss, penalty, alpha)
    if isinstance(layout, Recipe):
        _advise_on_coding(layout, penalty, arguments["contrasts"])
    if isinstance(loss, Huber) and loss.estimated and isinstance(data, Problem):
        huber = Huber(default_threshold(data, options, penalty != "none"), estimated=True)
        data = data.with_loss(huber.bind(data.loss.y, data.loss.weights))
    if (pair := read_pair(arguments)) is not None:
        options, lambdas = _from_pair(pair, data, options)
    method = make_method(arguments["solver"], arguments["control"], data, options, penalty != "none")

    if lambdas is not None and (lambdas.any() if penalty == "none" else not method.has_lambda):
        what = 'penalty="none"' if penalty == "none" else f'solver="{arguments["solver"]}"'
        raise PenregError(f"{what} has no lambda. Leave lambda_ out.")
    if lambdas is not None and options.dfmax is not None:
        warn("dfmax has no effect with lambda_, since given lambdas are solved in full.")
    if penalty == "none":
        lambdas = np.zeros(1)
    if lambdas is None and not loss.has_minimiser:
        raise PenregError(
            f"The penalised {loss.name} loss is least at zero, so it has no path. Give lambda_, and it runs as an "
            'algorithm for a fixed number of epochs; or use family="hinge".'
        )
    path = method.solve(data, lambdas)
    say_trouble([path], method)
    offset = arguments["offset"]
    facts = Facts(
        call=source.call.text(),
        response=source.response,
        nobs=data.n,
        dropped=source.rows.given - data.n - source.weightless,
        gaps=source.gaps,
        weightless=source.weightless,
        weighted=arguments["weights"] is not None,
        offset=offset if isinstance(offset, str) else offset is not None,
        penalty=penalty,
        alpha=options.alpha,
        lambda_scale=options.lambda_scale,
        standardize=options.standardize,
        automatic=lambdas is None,
        as_glm=as_glm,
        solver=method.title,
        tol=options.tol,
        has_lambda=method.has_lambda,
    )
    mean, sd = data.mean * data.intercept, np.sqrt(np.where(data.variance > 0, data.variance, 1))
    return Model(layout, data.loss.unbound(), path, facts, mean, sd, Training(data, method, source.rows, source.call))
