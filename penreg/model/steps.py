"""New models from an old one, on the same rows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from penreg.errors import PenregError, number, one_of
from penreg.model.answers import CvResult
from penreg.model.choice import ONLY_MODEL, by_constraint, choose_one
from penreg.model.cv import follow_plan
from penreg.model.model import Model
from penreg.model.sizes import by_size
from penreg.model.spec import Step
from penreg.model.trouble import say_trouble
from penreg.path.method import Method
from penreg.path.models import Path
from penreg.steps.adaptive import PILOTS, Adaptive
from penreg.steps.relax import Relaxed


def take_step(model: Model, step: Step) -> Model:
    if step.name == "relax":
        return relaxed(model, **step.arguments)
    if step.name == "adaptive":
        return adaptive(model, **step.arguments)
    return one_model(model, None if step.plan is None else follow_plan(model, step.plan), step.arguments)


def one_model(model: Model, cv: CvResult | None, arguments: Mapping[str, Any]) -> Model:
    given = {name: np.asarray(value).item() if _is_numpy_number(value) else value for name, value in arguments.items()}
    given = {name: value for name, value in given.items() if value is not None}
    if len(given) > 1:
        raise PenregError(f"at() takes one of s, size, edf and bound, not {' and '.join(given)} together.")
    name, value = next(iter(given.items()), ("s", None))
    step = Step("at", given)
    if name == "s":
        choice = choose_one(model, cv, value, "at()")
        path, value = choice.path, choice.labels[0]
        if cv is not None or value == ONLY_MODEL:
            step = Step("at", given, None if cv is None else cv.plan, _outcome(model, path))
    else:
        path = by_size(model, value) if name == "size" else by_constraint(model, name, value)
    notes = model.facts.notes
    if value != ONLY_MODEL:
        notes += (f"Picked by {name}={value!r}.",)
    path = replace(path, cut_short=False, sizes=None if model.facts.has_lambda else path.sizes)
    derived = model.derived(path, None, step, automatic=False, notes=notes)
    return replace(derived, answers=model.answers.of_one_model(len(model.path) == 1, cv))


def _is_numpy_number(value: Any) -> bool:
    return isinstance(value, np.generic | np.ndarray) and value.ndim == 0


def _outcome(model: Model, path: Path) -> dict[str, Any]:
    if model.facts.has_lambda:
        return {"s": float(path.lambdas[0])}
    return {} if path.sizes is None else {"size": int(path.sizes[0])}


def _refitted(model: Model, method: Method, step: Step | None, automatic: bool, **facts: Any) -> Model:
    path = method.path(model.trained().data, None if automatic else model.path.lambdas)
    say_trouble([path], method)
    if not automatic and model.path.cut_short:
        path = replace(path, cut_short=True)
    return model.derived(path, method, step, **facts)


def _first_stage(model: Model, purpose: str) -> Method:
    model.problem(purpose)
    method = model.trained().method
    if not (model.facts.has_lambda and model.loss.has_unpenalised_fit and model.penalty.has_lambda):
        raise PenregError(f"{purpose} needs a penalised fit with a smooth loss.")
    if isinstance(method, Relaxed):
        raise PenregError(f"{purpose} needs a penalised fit which is not yet relaxed.")
    return method


def relaxed(model: Model, gamma: float) -> Model:
    method = Relaxed.around(_first_stage(model, "relax()"), gamma=number("gamma", gamma, 0, 1))
    return _refitted(model, method, Step("relax", {"gamma": gamma}), False, notes=tuple(method.describe()))


def adaptive(model: Model, pilot: str, power: float) -> Model:
    inner = _first_stage(model, "adaptive()")
    if isinstance(inner, Adaptive):
        raise PenregError("This fit is adaptive already. Call adaptive() on the original one.")
    arguments = {"pilot": one_of("pilot", pilot, PILOTS), "power": number("power", power, strict=True)}
    method = Adaptive.around(inner, **arguments)
    return _refitted(model, method, Step("adaptive", arguments), model.facts.automatic, notes=tuple(method.describe()))


def shares(argument: str, given: Iterable[float]) -> list[float]:
    return [number(f"Each of {argument}", each, 0, 1) for each in (given if np.iterable(given) else [given])]


def with_alphas(model: Model, alphas: Iterable[float]) -> list[Model]:
    training, values = model.trained("cv_alpha()"), shares("alphas", alphas)
    if not values or not model.penalty.has_lambda or not model.facts.has_lambda:
        raise PenregError("cv_alpha() needs a penalised fit, and at least one alpha.")
    models = []
    for alpha in values:
        method = training.method.with_penalty(alpha=alpha)
        method.solver.check(training.data, method.penalty)
        spec = replace(
            training.spec, arguments=training.spec.arguments | {"alpha": alpha, "penalty": method.penalty.name}
        )
        source = replace(model, training=replace(training, spec=spec))
        models.append(_refitted(source, method, None, model.facts.automatic, call=spec.text()))
    return models


def with_gammas(model: Model, gammas: Iterable[float]) -> list[Model]:
    if not (values := shares("gammas", gammas)):
        raise PenregError("cv_gamma() needs at least one gamma.")
    _first_stage(model, "cv_gamma()")
    return [relaxed(model, gamma) for gamma in values]
