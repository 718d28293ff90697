"""Choosing alpha, or the blend of a relaxed fit, by cross-validation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError, number
from penreg.fitting.refit import first_stage, refitted
from penreg.fitting.relax import Relax, Shared
from penreg.model.cv import follow_plan
from penreg.model.model import CvResult, Model
from penreg.model.spec import Step
from penreg.resampling.plan import CvPlan


@dataclass(frozen=True)
class Search(Step):
    parameter: str  # "alpha" or "gamma"
    values: tuple[float, ...]
    plan: CvPlan | None = None  # this and the next are known once it has been made
    best: float | None = None

    @classmethod
    def over(cls, parameter: str, given: Any) -> Search:
        values = tuple(
            number(f"Each of {parameter}s", each, 0, 1) for each in (given if np.iterable(given) else [given])
        )
        if not values:
            raise PenregError(f"cv_{parameter}() needs at least one {parameter}.")
        return cls(parameter, values)

    def run(self, model: Model, cross_validated: Callable[[Model], CvResult]) -> tuple[list[CvResult], int, Model]:
        """Each value's curve, the position of the best, and its model, which records the whole search."""
        shared = Shared()
        models = [self._candidate(model, value, shared) for value in self.values]
        results, shared.ends = list(map(cross_validated, models)), None
        scores = [result.curve.cvm[result.curve.best] for result in results]
        best = int(np.argmax(scores) if results[0].curve.larger_is_better else np.argmin(scores))
        winner, made = models[best], replace(self, plan=results[best].plan, best=self.values[best])
        spec = replace(winner.trained().spec, steps=model.trained().spec.steps).then(made, results[best].request)
        return results, best, replace(winner, training=replace(winner.trained(), spec=spec))

    def _candidate(self, model: Model, value: float, shared: Shared) -> Model:
        if self.parameter == "gamma":
            first_stage(model, "cv_gamma()")
            return Relax(value).apply(model, shared)
        training = model.trained("cv_alpha()")
        if not (model.penalty.has_lambda and model.info.has_lambda):
            raise PenregError("cv_alpha() needs a penalised fit.")
        method = training.method.with_penalty(alpha=value)
        method.solver.check(training.data, method.penalty)
        arguments = training.spec.arguments
        if arguments.lambda1 is not None or arguments.lambda2 is not None:  # which stand for an alpha of their own
            arguments = replace(arguments, lambda1=None, lambda2=None, lambda_=model.path.lambdas)
        spec = replace(training.spec, arguments=replace(arguments, alpha=value, penalty=method.penalty.name))
        source = replace(model, training=replace(training, spec=spec))
        return refitted(source, method, model.info.automatic, call=spec.text())

    def apply(self, model: Model) -> Model:
        return self.run(model, partial(follow_plan, plan=self.plan or CvPlan()))[2]

    def on_rows(self, rows: Array) -> Step:
        return replace(self, plan=self.plan and self.plan.on_rows(rows))

    def after_update(self) -> tuple[Step, ...]:
        if self.parameter == "gamma" and self.best is not None:
            return (Relax(self.best),)
        return ()  # the arguments hold the alpha that won
