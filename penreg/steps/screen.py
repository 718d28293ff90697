"""Leaving out the columns that the caller's function picks from the rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.model.model import Training
from penreg.model.spec import Step
from penreg.path.method import Method, TwoStage
from penreg.problem.data import Data
from penreg.problem.rows import Problem

SHUFFLES = 5  # a function that looks at the response would hardly pick the same columns after so many


@dataclass(frozen=True)
class Screen(Step):
    exclude: Callable[[Any, Any, Any], Any]

    def prepare(self, training: Training) -> Training:
        return replace(training, method=Screened.around(training.method, exclude=self.exclude))

    def after_update(self) -> tuple[Step, ...]:
        return ()  # the new arguments say whether there is one

    def response_chose_columns(self, problem: Problem) -> bool:
        """A function such as a filter of rare columns ignores the response, which shows when that is shuffled."""
        random, y = np.random.default_rng(0), problem.loss.plain_response()
        chosen = _excluded(self.exclude, problem, y)
        return any((_excluded(self.exclude, problem, random.permutation(y)) != chosen).any() for _ in range(SHUFFLES))


def _excluded(exclude: Callable[[Any, Any, Any], Any], problem: Problem, y: Array) -> Array:
    """A mask of the columns that the caller's function leaves out."""
    found = exclude(problem.x.original(), y.copy(), problem.loss.weights.copy())
    positions = np.atleast_1d([] if found is None else found)
    if positions.dtype == bool and positions.shape == (problem.p,):
        return positions
    whole = positions.ndim == 1 and (positions.dtype.kind in "iu" or not positions.size)
    if not whole or ((positions < 0) | (positions >= problem.p)).any():
        raise PenregError(
            f"The function given as exclude must return positions of columns, from 0 to {problem.p - 1:,}."
        )
    return np.isin(np.arange(problem.p), positions)


@dataclass(frozen=True)
class Screened(TwoStage):
    exclude: Callable[[Any, Any, Any], Any] = field(kw_only=True)

    def settled(self, data: Data) -> Method:
        if not isinstance(data, Problem):
            raise PenregError("A function as exclude needs the rows in memory. With a Dask table, list the terms.")
        excluded = _excluded(self.exclude, data, data.loss.plain_response())
        factors = np.ones(data.p) if self.penalty.factors is None else self.penalty.factors
        return self.inner.with_penalty(factors=np.where(excluded, np.inf, factors))

    def describe(self) -> list[str]:
        return ["Columns were screened by the function given as exclude, afresh in every fold."]
