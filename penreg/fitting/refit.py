"""What the steps that fit a path again have in common."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from penreg.errors import PenregError
from penreg.model.fit_warnings import warn_of_fits
from penreg.model.model import Model
from penreg.path.method import Method


def refitted(model: Model, method: Method, automatic: bool, **info: Any) -> Model:
    """The model of the same rows by another method, on a grid of its own if `automatic`."""
    path = method.path(model.trained().data, None if automatic else model.path.lambdas)
    warn_of_fits([path], method)
    if not automatic and model.path.cut_short:
        path = replace(path, cut_short=True)
    return model.derived(path, method, **info)


def first_stage(model: Model, purpose: str) -> Method:
    """The penalised method that a second stage builds on."""
    model.problem(purpose)
    method = model.trained().method
    if not (model.info.has_lambda and model.loss.exactly_solvable and model.penalty.has_lambda):
        raise PenregError(f"{purpose} needs a penalised fit with a smooth loss.")
    if method.is_relaxed:
        raise PenregError(f"{purpose} needs a penalised fit which is not yet relaxed.")
    return method
