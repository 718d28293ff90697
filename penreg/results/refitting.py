"""New models from an old one."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from penreg.design.algebra import expand
from penreg.design.evaluate import caller_scope
from penreg.design.recipe import Recipe
from penreg.design.syntax import DOT, Node, deparse, parse, parse_formula, substitute_dot
from penreg.errors import PenregError, number, one_of
from penreg.keywords import check_keywords
from penreg.results.choice import Choice, by_constraint, by_size, choose_one
from penreg.results.folds import Validation
from penreg.results.model import Call, Model, model_key, penalty_name, say_trouble
from penreg.results.predict import typed
from penreg.selection.cross_validation import held_out_predictions, refit
from penreg.selection.two_stage import PILOTS, Adaptive, Relaxed
from penreg.solvers.method import Method
from penreg.solvers.path import Path
from penreg.solvers.registry import check_needs


def one_model(model: Model, own: Validation | None, arguments: dict[str, Any]) -> Model:
    given = {name: value for name, value in arguments.items() if value is not None}
    if len(given) > 1:
        raise PenregError(f"at() takes one of s, size, edf and bound, not {' and '.join(given)} together.")
    name, value = next(iter(given.items()), ("s", None))
    if name == "s":
        choice = choose_one(model, own, value, "at()")
        path, value = choice.path, choice.labels[0]
    else:
        path = by_size(model, value) if name == "size" else by_constraint(model, name, value)
    step = {name: value}
    if name == "s" and (own is not None or value == "Estimate"):  # another call cannot repeat this choice
        step = {"s": float(path.lambdas[0])} if model.facts.has_lambda else {}
        step = step or ({} if path.sizes is None else {"size": int(path.sizes[0])})
    notes = model.facts.notes + (f"Picked by {name}={value!r}.",) * (value != "Estimate")
    path = replace(path, cut_short=False, sizes=None if model.facts.has_lambda else path.sizes)
    derived = model.derived(path, None, ("at", step), automatic=False, notes=notes)
    derived.memo.update({key: each for key, each in model.memo.items() if key.endswith(" " + model_key(path, 0))})
    if len(model.path) == 1 and "inference" in model.memo:
        derived.memo["inference"] = model.memo["inference"]
    return derived


def _refitted(model: Model, method: Method, step: Any, automatic: bool, **facts: Any) -> Model:
    path = method.path(model.trained("").data, None if automatic else model.path.lambdas)
    say_trouble([path], method)
    return model.derived(
        replace(path, cut_short=path.cut_short or (not automatic and model.path.cut_short)), method, step, **facts
    )


def _first_stage(model: Model, purpose: str) -> Method:
    model.problem(purpose)
    method = model.trained(purpose).method
    if not (model.facts.has_lambda and model.loss.smooth and model.facts.penalty != "none") or isinstance(
        method, Relaxed
    ):
        raise PenregError(f"{purpose} needs a penalised fit with a smooth loss, which is not yet relaxed.")
    return method


def relaxed(model: Model, gamma: float) -> Model:
    inner = _first_stage(model, "relax()")
    method = Relaxed(inner.options, inner=inner, gamma=number("gamma", gamma, 0, 1))
    return _refitted(model, method, ("relax", {"gamma": gamma}), False, notes=tuple(method.describe()))


def adaptive(model: Model, pilot: str, power: float) -> Model:
    inner = _first_stage(model, "adaptive()")
    if isinstance(inner, Adaptive):
        raise PenregError("This fit is adaptive already. Call adaptive() on the original one.")
    settings: dict[str, Any] = {"pilot": one_of("pilot", pilot, PILOTS), "power": number("power", power, strict=True)}
    method = Adaptive(inner.options, inner=inner, **settings)
    return _refitted(model, method, ("adaptive", settings), model.facts.automatic, notes=tuple(method.describe()))


def with_alphas(model: Model, alphas: Iterable[float]) -> list[Model]:
    training, facts = model.trained("cv_alpha()"), model.facts
    values = [number("Each of alphas", alpha, 0, 1) for alpha in (alphas if np.iterable(alphas) else [alphas])]
    if not values or facts.penalty == "none" or not facts.has_lambda:
        raise PenregError("cv_alpha() needs a penalised fit, and at least one alpha.")
    models, innermost = [], training.method
    while isinstance(innermost, Relaxed | Adaptive):
        innermost = innermost.inner
    for alpha in values:
        method = training.method.with_options(alpha=alpha)
        check_needs(type(innermost), training.call.arguments["solver"], training.data, method.options)
        penalty = "group" if facts.penalty == "group" else penalty_name(alpha)
        call = replace(training.call, arguments=training.call.arguments | {"alpha": alpha, "penalty": penalty})
        source = replace(model, training=replace(training, call=call))
        models.append(_refitted(source, method, None, facts.automatic, alpha=alpha, penalty=penalty, call=call.text()))
    return models


def _updated_formula(old: Recipe, formula: str) -> str:
    left, right = parse_formula(formula)
    assert old.response is not None
    response = substitute_dot(left or DOT, parse(old.response))
    terms = expand(response, substitute_dot(right, Node("group", None, (parse(old.right_side()),))), [])
    return f"{deparse(response)} ~ {terms.text()}"


def updated_call(model: Model, formula: str | None, changes: dict[str, Any]) -> Call:
    call, layout = model.trained("update()").call, model.layout
    source = "data" if isinstance(layout, Recipe) else "x"
    check_keywords("update", changes, [source, *call.arguments])
    if formula is not None and not isinstance(layout, Recipe):
        raise PenregError("This fit has no formula to update. Pass x= or y= instead.")
    text = _updated_formula(layout, formula) if formula is not None and isinstance(layout, Recipe) else call.formula
    data = changes.pop(source) if source in changes else call.data() if callable(call.data) else call.data
    # A new value displaces the old arguments that would contradict it.
    reset: dict[str, Any] = {}
    if "penalty" in changes or "lambda1" in changes or "lambda2" in changes:
        reset["alpha"] = None
    if changes.keys() & {"alpha", "lambda1", "lambda2"} and call.arguments["penalty"] != "group":
        reset["penalty"] = "auto"
    if changes.keys() & {"lambda_", "alpha", "penalty"}:
        reset |= {"lambda1": None, "lambda2": None}
    if changes.get("penalty") == "none" or changes.keys() & {"lambda1", "lambda2", "nlambda", "lambda_min_ratio"}:
        reset["lambda_"] = None
    if "solver" in changes:
        reset["control"] = None
    if changes.get("loss") == "squared":
        reset["huber_c"] = None
    arguments = call.arguments | reset | changes
    scope = caller_scope().new_child(dict(call.scope))
    return Call(call.run, call.name, text, data, arguments, scope, call.functions)


def held_out(model: Model, own: Validation, choice: Choice, kind: str) -> Any:
    problem, training = model.problem("predict_held_out()"), model.trained("")
    assert own.foldid is not None
    places = own.places(choice.path)

    def of_fold(path: Path, train: np.ndarray) -> Path:
        if min(places) >= 0:
            return path.take(places)
        lambdas, back = np.unique(-choice.path.lambdas, return_inverse=True)
        return refit(problem, training.method, -lambdas, np.flatnonzero(train)).take(back)

    total, count = 0.0, (own.foldid >= 0).sum(axis=0)
    for paths, folds in zip(own.curve.paths, own.foldid):
        chosen = [of_fold(path, folds != fold) for fold, path in enumerate(paths)]
        total = total + np.nan_to_num(held_out_predictions(problem, chosen, folds))
    used = np.flatnonzero(count)
    return typed(model, choice, np.asarray(total)[..., used] / count[used], kind, training.rows.labels, used)
