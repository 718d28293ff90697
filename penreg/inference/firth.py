"""Tests and intervals from Firth's penalised likelihood. As in logistf, its penalty is always the whole model's."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from penreg.arrays import TINY, Array
from penreg.inference.profile import limits_around
from penreg.losses.equations import cross_products
from penreg.losses.protocols import Glm
from penreg.model.model import FIRTH, Model
from penreg.model.posterior import IntervalRequest
from penreg.model.stored import stored
from penreg.posterior.columns import Conditioned
from penreg.posterior.estimand import Estimates, critical_value
from penreg.posterior.normal import Posterior
from penreg.solvers.firth import FirthFit, firth_fit

STRIDE = 3.0  # in any row's linear predictor, from one start to the next. Far away, the penalty is all rounding.


@stored("path", "for the tests and intervals of Firth's fit", when=lambda _: False)
def profiled_so_far(model: Model) -> dict[str, list[float]] | None:
    """By question, what `FirthProfile` has worked out. An earlier file has none."""
    return {} if model.in_memory else None


class FirthProfile:
    def __init__(self, model: Model, found: Posterior, known: dict[str, list[float]]) -> None:
        self.model, self.found, self.known = model, found, known

    @classmethod
    def of(cls, model: Model, found: Posterior, asked: IntervalRequest) -> FirthProfile | None:
        """None for any other fit, and where Wald's errors are named or clustered."""
        if model.estimator is not FIRTH or asked.names_errors or found.is_robust:
            return None
        return None if (known := profiled_so_far(model)) is None else cls(model, found, known)

    def _remembered(self, question: str, work_out: Callable[[], list[float]]) -> list[float]:
        if question not in self.known:
            self.known[question] = work_out()
        return self.known[question]

    @cached_property
    def _refits(self) -> _Refits:
        return _Refits(self.model, self.found)

    def ratio(self, gradient: Array) -> float:
        """The penalised likelihood ratio against some combinations of the parameters all being zero."""
        question = " ".join(f"{row},{column}:{gradient[row, column]:.9g}" for row, column in np.argwhere(gradient))
        return self._remembered(question, lambda: [self._refits.rise(gradient, -gradient @ self.found.values)])[0]

    def signed_root(self, at: int) -> float:
        return self.signed_root_of(np.eye(len(self.found.values))[at])

    def signed_root_of(self, gradient: Array) -> float:
        return float(np.sign(gradient @ self.found.values) * np.sqrt(self.ratio(gradient[None])))

    def limits(self, at: int, level: float) -> list[float]:
        gradient, goal = np.eye(len(self.found.values))[at], float(critical_value(level, np.inf))
        return self._remembered(f"{at} at {level!r}", partial(self.limits_of, gradient, goal))

    def limits_of(self, gradient: Array, goal: float) -> list[float]:
        """Where the root of the ratio reaches a `goal`, along one combination of the parameters."""

        def excess(move: float) -> float:
            return float(np.sqrt(self._refits.rise(gradient[None], np.array([move])))) - goal

        return limits_around(
            excess, float(gradient @ self.found.values), float(np.linalg.norm(gradient @ self.found.root)), goal
        )

    def tested(self, coefficients: Estimates, places: Array) -> Array:
        """The statistic and p-value of each of some estimates, of which those at `places` are the parameters."""
        roots = np.full(coefficients.value.shape, np.nan)
        roots[..., places] = [self.signed_root(at) for at in range(len(places))]
        return np.array([roots, Estimates(roots, np.ones(1), np.inf).p_value])


class _Refits:
    def __init__(self, model: Model, found: Posterior) -> None:
        problem = model.problem("This test or interval of Firth's fit")
        self.loss, self.eta = problem.loss.need(Glm, "Firth's fit"), model.path.predict(problem)[0]
        self.columns = Conditioned.of(problem, found.kept)
        self.best = self._fit(np.zeros(len(found.values))).penalised_deviance
        self.covariance = np.linalg.inv(cross_products(self.columns.x, self.loss.working_weights(self.eta)))

    def _fit(self, start: Array, free: Array | None = None) -> FirthFit:
        return firth_fit(self.loss, self.columns.x, self.eta, start, free)

    def rise(self, gradient: Array, moves: Array) -> float:
        """That in the least penalised deviance, with some combinations of the parameters moved and held there."""
        from scipy.linalg import null_space

        held = gradient @ self.columns.back
        size = np.linalg.norm(held, axis=1)
        held, moves = held / size[:, None], moves / size
        whole, free = (
            self.covariance @ held.T @ np.linalg.solve(held @ self.covariance @ held.T, moves),
            null_space(held),
        )
        strides = int(np.clip(np.abs(self.columns.x @ whole).max() / STRIDE, 1, 10))
        fit = self._fit(whole / strides, free)
        for _ in range(strides - 1):
            fit = self._fit(fit.coef + whole / strides, free)
        return float(np.clip(fit.penalised_deviance - self.best, 0, 1 / TINY))
