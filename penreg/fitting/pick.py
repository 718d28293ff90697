"""Picking one model of a path: by a rule for lambda, or by its size."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.model.choice import ONLY_MODEL, by_constraint, choose_one
from penreg.model.cv import along_curve, follow_plan
from penreg.model.model import CvResult, Model
from penreg.model.sizes import by_size
from penreg.model.spec import Step
from penreg.model.stored import for_one_model
from penreg.path.models import Path
from penreg.resampling.plan import CvPlan


@dataclass(frozen=True)
class Pick(Step):
    arguments: Mapping[str, Any]  # those of at()
    plan: CvPlan | None = None  # the cross-validation behind the rule, if not the default one
    outcome: Mapping[str, Any] | None = None  # the lambda or size that such a cross-validation picked

    def apply(self, model: Model) -> Model:
        if len(model.path) == 1 and self.plan is not None and self.plan.by == "lambda":  # there is nothing to choose
            return one_model(model, None, {})
        if self.plan is None:
            return one_model(model, None, self.arguments)
        cv = follow_plan(model, self.plan)
        return one_model(along_curve(model, cv), cv, self.arguments)

    def on_rows(self, rows: Array) -> Step:
        return replace(self, plan=self.plan and self.plan.on_rows(rows))

    def after_update(self) -> tuple[Step, ...]:
        return (self if self.outcome is None else Pick(self.outcome),)


def chosen_model(model: Model, cv: CvResult | None, s: Any) -> Model:
    """The one model that `s` means."""
    return model if s is None and cv is None and len(model.path) == 1 else one_model(model, cv, {"s": s})


def one_model(model: Model, cv: CvResult | None, arguments: Mapping[str, Any]) -> Model:
    given = {name: np.asarray(value).item() if _is_numpy_number(value) else value for name, value in arguments.items()}
    given = {name: value for name, value in given.items() if value is not None}
    if len(given) > 1:
        raise PenregError(f"at() takes one of s, size, edf and bound, not {' and '.join(given)} together.")
    if cv is not None and not given:  # a replay must know the rule
        given = {"s": cv.rule}
    name, value = next(iter(given.items()), ("s", None))
    step = Pick(given)
    if name == "s":
        choice = choose_one(model, cv, value, "at()")
        path, value = choice.path, choice.labels[0]
        if cv is not None or value == ONLY_MODEL:
            step = Pick(given, None if cv is None else cv.plan, _outcome(model, path))
    else:
        path = by_size(model, value) if name == "size" else by_constraint(model, name, value)
    notes = model.info.notes
    if value != ONLY_MODEL:
        notes += (f"Picked by {name}={value!r}.",)
    path = replace(path, cut_short=False, sizes=None if model.info.has_lambda else path.sizes)
    derived = model.derived(path, automatic=False, notes=notes).with_step(step, None if cv is None else cv.request)
    kept = dict(model.stored) if len(model.path) == 1 else for_one_model(model.stored)
    if cv is not None:  # its folds now give the residuals for prediction intervals
        kept["held_out_residuals", ""] = cv.residuals
    return replace(derived, stored=kept, picked_by=cv or model.picked_by)


def _is_numpy_number(value: Any) -> bool:
    return isinstance(value, np.generic | np.ndarray) and value.ndim == 0


def _outcome(model: Model, path: Path) -> dict[str, Any]:
    if model.info.has_lambda:
        return {"s": float(path.lambdas[0])}
    return {} if path.sizes is None else {"size": int(path.sizes[0])}
