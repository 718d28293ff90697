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
from penreg.problem.objective import LARGEST_GRAM
from penreg.problem.rows import Problem

CLEARLY_INDEPENDENT = 1e-3  # what is left of each column, for cross-products to keep ten digits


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
        is_plain = problem.loss.quadratic and problem.groups is None and len(path.support) <= LARGEST_GRAM
        is_plain = is_plain and not self.penalty.limited and self.penalty.fixed_ridge is None
        least_squares = _LeastSquares(problem, path) if is_plain else None
        known: dict[bytes, Path] = {}
        refits = []
        for at, is_active in enumerate(np.count_nonzero(path.slopes, axis=1) > 0):
            active = path.support[is_active]
            if len(active) + problem.intercept >= problem.n:  # nothing but the penalty pins such a model down
                refits.append(path.take([at]))
                continue
            if (key := active.tobytes()) not in known:
                refit = None if least_squares is None else least_squares.on(is_active)
                known[key] = self._refit(problem, active) if refit is None else refit
            refits.append(known[key])
        return replace(join(refits), n_ordinary=path.n_ordinary)

    def _refit(self, problem: Problem, active: Array) -> Path:
        method = unpenalised(replace(self.settings, penalty=self.penalty.columns(active)))
        refit = method.path(problem.columns(active), None)
        return replace(refit, support=active[refit.support])

    def _blend(self, data: Data, path: Path) -> Path:
        assert isinstance(data, Problem)
        free, gamma = path if self.gamma == 1 else self._refits(data, path), self.gamma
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


class _LeastSquares:
    """Refits on any of a path's columns, from one matrix of their cross-products."""

    def __init__(self, problem: Problem, path: Path) -> None:
        self.problem, self.like, (self.centre, scale) = (
            problem,
            replace(path.take([0]), support=path.support, slopes=path.slopes[:1], scale=path.scale),
            problem.standard_units,
        )
        self.objective, self.scale = problem.objective(scale), scale[path.support]
        self.gram = self.objective.gram(path.support)
        self.scores = self.objective.at(path.support, np.zeros(path.slopes.shape[1:])).score

    def on(self, is_active: Array) -> Path | None:
        """None if these columns are so nearly collinear that they need a QR decomposition."""
        from scipy.linalg.lapack import dpotrf, dpotrs

        factor, failed = dpotrf(self.gram[is_active][:, is_active])
        if failed or not is_active.any() or factor.diagonal().min() < CLEARLY_INDEPENDENT:
            return None
        slopes = np.zeros(self.like.slopes.shape)
        slopes[0][:, is_active] = dpotrs(factor, self.scores[:, is_active].T)[0].T / self.scale[is_active]
        intercepts = (self.objective.level - slopes @ self.centre[self.like.support]) * self.problem.intercept
        return replace(self.like, intercepts=intercepts, slopes=slopes)
