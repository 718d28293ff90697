"""The adaptive lasso."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError, number, one_of
from penreg.fitting.refit import first_stage, refitted
from penreg.model.model import Model
from penreg.model.spec import Step
from penreg.path.method import Method, TwoStage, unpenalised
from penreg.path.models import Path
from penreg.path.term_norms import term_norms
from penreg.problem.data import Data
from penreg.problem.rows import Problem
from penreg.resampling.plan import CvPlan
from penreg.resampling.tuning import tune

PILOTS = ("ridge", "lasso", "none")


@dataclass(frozen=True)
class Adapt(Step):
    pilot: str
    power: float

    def apply(self, model: Model) -> Model:
        inner = first_stage(model, "adaptive()")
        if isinstance(inner, Adaptive):
            raise PenregError("This fit is adaptive already. Call adaptive() on the original one.")
        pilot, power = one_of("pilot", self.pilot, PILOTS), number("power", self.power, strict=True)
        method = Adaptive.around(inner, pilot=pilot, power=power)
        return refitted(model, method, model.info.automatic, notes=tuple(method.describe())).with_step(self)


@dataclass(frozen=True)
class Adaptive(TwoStage):
    """Each penalty factor is divided by the size of its standardised pilot coefficient, to a power.

    The factors are not rescaled afterwards: their sum is ruled by the smallest pilot coefficient, and
    would give lambda another meaning in every fold.
    """

    pilot: str = field(kw_only=True)
    power: float = field(kw_only=True)

    def settled(self, data: Data) -> Method:
        assert isinstance(data, Problem)
        inner = self.inner.settled(data)
        sizes = self._sizes(data, self._pilot_model(data, inner))
        factors = np.ones(data.p) if inner.penalty.factors is None else inner.penalty.factors
        with np.errstate(divide="ignore", invalid="ignore"):
            return inner.with_penalty(factors=np.where(factors == 0, 0, factors / sizes**self.power))

    def _pilot_model(self, problem: Problem, inner: Method) -> Path:
        if self.pilot != "none":
            method = Method(inner.settings.with_default_grid()).with_settings(penalty=inner.penalty.convex())
            return tune(problem, method.with_penalty(alpha=0.0 if self.pilot == "ridge" else 1.0), CvPlan()).model
        if problem.p + problem.intercept >= problem.n:
            raise PenregError('An unpenalised pilot needs more rows than columns. Use pilot="ridge".')
        return unpenalised(inner.settings).path(problem, None)

    def _sizes(self, problem: Problem, pilot: Path) -> Array:
        if (terms := self.penalty.terms) is not None:
            return term_norms(problem, terms, pilot)[terms, 0]
        sizes = np.zeros(problem.p)
        sizes[pilot.support] = np.linalg.norm(pilot.slopes[0] * pilot.scale, axis=0)
        return sizes

    def describe(self) -> list[str]:
        pilot = "the unpenalised fit" if self.pilot == "none" else f"a {self.pilot} fit at its lambda.min"
        own = f"Adaptive: each penalty is divided by |coefficient|^{self.power:g} from {pilot}."
        return [*self.inner.describe(), own]
