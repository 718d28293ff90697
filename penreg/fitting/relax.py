"""The relaxed lasso."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from penreg.arrays import Array
from penreg.errors import number
from penreg.fitting.refit import first_stage, refitted
from penreg.model.model import Model
from penreg.model.spec import Step
from penreg.path.method import TwoStage, unpenalised
from penreg.path.models import Path, join
from penreg.problem.data import Data
from penreg.problem.rows import Problem


@dataclass(frozen=True)
class Relax(Step):
    gamma: float

    def apply(self, model: Model) -> Model:
        method = Relaxed.around(first_stage(model, "relax()"), gamma=number("gamma", self.gamma, 0, 1))
        return refitted(model, method, False, notes=tuple(method.describe())).with_step(self)


@dataclass(frozen=True)
class Relaxed(TwoStage):
    """gamma times the penalised fit, plus 1 - gamma times the unpenalised fit on its non-zero columns."""

    gamma: float = field(kw_only=True)

    is_relaxed = True

    @property
    def promises_tol(self) -> bool:
        return False

    @property
    def on_penalised_path(self) -> bool:
        return False

    def path(self, data: Data, lambdas: Array | None) -> Path:
        return self._blend(data, self.inner.path(data, lambdas))

    def sized(self, data: Data, floor: float) -> Path:
        return self._blend(data, self.inner.sized(data, floor))

    def _refits(self, problem: Problem, path: Path) -> Path:
        known: dict[bytes, Path] = {}
        refits = []
        for at, slopes in enumerate(path.slopes):
            active = path.support[slopes.any(axis=0)]
            if len(active) + problem.intercept >= problem.n:  # nothing but the penalty pins such a model down
                refits.append(path.take([at]))
                continue
            if active.tobytes() not in known:
                method = unpenalised(replace(self.settings, penalty=self.penalty.columns(active)))
                refit = method.path(problem.columns(active), None)
                known[active.tobytes()] = replace(refit, support=active[refit.support], n_ordinary=path.n_ordinary)
            refits.append(known[active.tobytes()])
        return join(refits)

    def _blend(self, data: Data, path: Path) -> Path:
        assert isinstance(data, Problem)
        free, gamma = self._refits(data, path), self.gamma
        blend = replace(
            path,
            intercepts=gamma * path.intercepts + (1 - gamma) * free.intercepts,
            slopes=gamma * path.slopes + (1 - gamma) * free.slopes_on(path.support),
            kkt=path.kkt if gamma == 1 else np.full(len(path), np.nan),
            traces=(),
            diverging=path.diverging or (gamma < 1 and free.diverging),
            unfinished=path.unfinished or (self.inner.promises_tol and path.kkt.max() > self.settings.tol),
        )
        if path.effects is not None and free.effects is not None:
            blend = replace(blend, effects=gamma * path.effects + (1 - gamma) * free.effects)
        return blend.with_best_nuisance(data).with_deviance(data)

    def describe(self) -> list[str]:
        blend = f"{self.gamma:g} of the penalised fit and {1 - self.gamma:g} of the unpenalised fit on its columns"
        return [*self.inner.describe(), f"Relaxed with gamma = {self.gamma:g}: {blend}."]
