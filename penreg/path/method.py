"""How to fit a path to a matrix: a value that folds and resamples run on their own rows."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from penreg.arrays import Array
from penreg.path import driver, sizes
from penreg.path.models import Path, join
from penreg.path.settings import Settings
from penreg.path.sizes import Sizes
from penreg.path.standardisation import Standardisation
from penreg.penalties.base import Penalty
from penreg.penalties.none import NoPenalty
from penreg.problem.data import Data
from penreg.solvers.exact import Exact
from penreg.solvers.solver import Solver
from penreg.solvers.unpenalised import Unpenalised

Where = Array | Sizes | None  # decreasing lambdas, sizes, or the method's own choice


@dataclass(frozen=True)
class Method:
    settings: Settings
    solver: Solver = field(default_factory=Exact)

    is_relaxed: ClassVar[bool] = False

    @property
    def penalty(self) -> Penalty:
        return self.settings.penalty

    @property
    def promises_tol(self) -> bool:
        return self.solver.promises_tol

    @property
    def on_penalised_path(self) -> bool:
        return self.solver.on_penalised_path

    @property
    def uses_moments(self) -> bool:
        return self.solver.uses_moments

    def solve(self, data: Data, where: Where = None) -> Path:
        if isinstance(where, Sizes):
            return sizes.pick_sizes(self.sized(data, where.floor), where.counts)
        return self.path(data, where)

    def path(self, data: Data, lambdas: Array | None) -> Path:
        if self.solver.by_size_alone:
            return sizes.pick_sizes(self.sized(data, 0.0), None)
        return driver.fit_path(data, self.settings, self.solver, lambdas)

    def beside(self, data: Data, grid: Array, lambdas: Array) -> Path:
        """Models off a `grid`. Where there are several stationary points, each continues from the model above it."""
        if self.penalty.is_convex:
            return self.path(data, lambdas)
        return join([self.path(data, np.append(grid[grid > each], each)).take([-1]) for each in lambdas])

    def sized(self, data: Data, floor: float) -> Path:
        """For each count of non-zero slopes that the path takes down to the lambda `floor`, its last model."""
        if (found := driver.fit_sizes(data, self.settings, self.solver, floor)) is not None:
            return found
        top = Standardisation(data, self.settings).first_lambda
        rounds = sizes.ROUNDS if self.promises_tol else 0  # a noisy path has no transitions to find
        return sizes.by_bisection(lambda lambdas: self.path(data, lambdas), top, floor, rounds)

    def settled(self, data: Data) -> Method:
        """The method with whatever it learns from the rows, such as adaptive weights, filled in."""
        return self

    def with_settings(self, **changes: Any) -> Self:
        return replace(self, settings=replace(self.settings, **changes))

    def with_penalty(self, **changes: Any) -> Self:
        return self.with_settings(penalty=replace(self.penalty, **changes))

    def describe(self) -> list[str]:
        """Sentences for the summary."""
        return []


@dataclass(frozen=True)
class TwoStage(Method):
    """A method that first learns something from the rows, and wraps another. A fold repeats both stages."""

    inner: Method = field(kw_only=True)

    @classmethod
    def around(cls, inner: Method, **own: Any) -> Self:
        return cls(inner.settings, inner.solver, inner=inner, **own)

    @property
    def uses_moments(self) -> bool:
        return False

    def path(self, data: Data, lambdas: Array | None) -> Path:
        return self.settled(data).path(data, lambdas)

    def sized(self, data: Data, floor: float) -> Path:
        return self.settled(data).sized(data, floor)

    def with_settings(self, **changes: Any) -> Self:
        return replace(super().with_settings(**changes), inner=self.inner.with_settings(**changes))


def unpenalised(settings: Settings | None = None) -> Method:
    """The fit with no penalty, which keeps any limits and exclusions of `settings`."""
    if settings is None:
        return Method(Settings(NoPenalty()), Unpenalised())
    old = settings.penalty
    penalty = replace(old.on_same_columns(NoPenalty()), factors=old.excluded_only())
    return Method(replace(settings, penalty=penalty, dfmax=None), Unpenalised())
