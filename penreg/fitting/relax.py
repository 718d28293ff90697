"""The relaxed lasso."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from penreg.arrays import Array
from penreg.errors import number
from penreg.factoring import CLEARLY_INDEPENDENT
from penreg.fitting.refit import first_stage, refitted
from penreg.model.model import Model
from penreg.model.spec import Step
from penreg.path.method import TwoStage, unpenalised
from penreg.path.models import Path, join
from penreg.problem.data import Data
from penreg.problem.objective import LARGEST_GRAM
from penreg.problem.rows import Problem


class Shared:
    """The two ends of the blend on each training set, while several gammas are tried on the same folds."""

    def __init__(self) -> None:
        self.ends: dict[tuple[bytes, ...], tuple[Path, Path]] | None = {}

    def key(self, problem: Problem, lambdas: Array | None) -> tuple[bytes, ...]:
        """Sets of one table's rows differ in their sums under irregular weights, if they differ at all."""
        codes = () if problem.groups is None else problem.groups.codes
        parts = problem.x.values, problem.loss.y, problem.loss.weights, problem.offset, problem.loss.strata, *codes
        irregular = np.sin(np.arange(problem.n))
        sums = (np.asarray(each @ irregular).tobytes() for each in parts if each is not None)
        return b"" if lambdas is None else lambdas.tobytes(), *sums


@dataclass(frozen=True)
class Relax(Step):
    gamma: float

    def apply(self, model: Model, shared: Shared | None = None) -> Model:
        method = Relaxed.around(first_stage(model, "relax()"), gamma=number("gamma", self.gamma, 0, 1), shared=shared)
        return refitted(model, method, False, notes=tuple(method.describe())).with_step(self)


@dataclass(frozen=True)
class Relaxed(TwoStage):
    """gamma times the penalised fit, plus 1 - gamma times the unpenalised fit on its non-zero columns."""

    gamma: float = field(kw_only=True)
    shared: Shared | None = field(default=None, kw_only=True, compare=False)

    is_relaxed = True

    @property
    def promises_tol(self) -> bool:
        return False

    @property
    def on_penalised_path(self) -> bool:
        return False

    def path(self, data: Data, lambdas: Array | None) -> Path:
        assert isinstance(data, Problem)
        if self.shared is None or (ends := self.shared.ends) is None:
            return self._blend(data, self.inner.path(data, lambdas))
        if (key := self.shared.key(data, lambdas)) not in ends:
            ends[key] = (path := self.inner.path(data, lambdas)), self._refits(data, path)
        return self._blend(data, *ends[key])

    def sized(self, data: Data, floor: float) -> Path:
        return self._blend(data, self.inner.sized(data, floor))

    def _is_projection(self, problem: Problem) -> bool:
        is_free = not self.penalty.limited and self.penalty.fixed_ridge is None
        return problem.loss.quadratic and problem.groups is None and is_free

    def _refits(self, problem: Problem, path: Path) -> Path:
        is_plain = self._is_projection(problem) and len(path.support) <= LARGEST_GRAM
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
        free = replace(join(refits), n_ordinary=path.n_ordinary)
        return free.with_deviance(problem) if self._is_projection(problem) else free

    def _refit(self, problem: Problem, active: Array) -> Path:
        method = unpenalised(replace(self.settings, penalty=self.penalty.columns(active)))
        refit = method.path(problem.columns(active), None)
        return replace(refit, support=active[refit.support])

    def _blend(self, data: Data, path: Path, free: Path | None = None) -> Path:
        assert isinstance(data, Problem)
        free, gamma = path if self.gamma == 1 else self._refits(data, path) if free is None else free, self.gamma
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
        if self._is_projection(data):  # the refit's residuals are orthogonal to the way back to the penalised fit
            return replace(blend, deviance=free.deviance + gamma**2 * (path.deviance - free.deviance))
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
