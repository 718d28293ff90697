"""Leaving out the columns that the caller's function picks from the rows."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design.recipe import Layout
from penreg.errors import PenregError
from penreg.model.model import Training
from penreg.model.spec import Step
from penreg.path.method import Method, TwoStage
from penreg.problem.data import Data
from penreg.problem.rows import Problem

SHUFFLES = 5  # a function that looks at the response would hardly pick the same columns after so many


@dataclass(frozen=True)
class Screen(Step):
    exclude: Callable[..., Any]

    def prepare(self, training: Training) -> Training:
        return replace(training, method=Screened.around(training.method, exclude=self._on(training.layout)))

    def _on(self, layout: Layout) -> Callable[[Any, Any, Any], Any]:
        """The function of (x, y, weights). One that needs `names` as well is given them."""
        parameters = list(inspect.signature(self.exclude).parameters.values())[3:4]
        if not any(each.name == "names" and each.default is each.empty for each in parameters):
            return self.exclude
        return partial(_with_names, self.exclude, layout.ordinary.names)

    def after_update(self) -> tuple[Step, ...]:
        return ()  # the new arguments say whether there is one

    def response_chose_columns(self, problem: Problem, layout: Layout) -> bool:
        """A function such as a filter of rare columns ignores the response, which shows when that is shuffled."""
        random, y, exclude = np.random.default_rng(0), problem.loss.plain_response(), self._on(layout)
        chosen = _excluded(exclude, problem, layout.n_ordinary, y)
        shuffled = (random.permutation(y) for _ in range(SHUFFLES))
        return any((_excluded(exclude, problem, layout.n_ordinary, each) != chosen).any() for each in shuffled)


def _with_names(exclude: Callable[..., Any], names: list[str], x: Any, y: Array, weights: Array) -> Any:
    """The user's function, given the columns' names. It may then answer with names too."""
    found, places = exclude(x, y, weights, names=list(names)), {name: at for at, name in enumerate(names)}
    return [places.get(each, each) for each in found] if pd.api.types.is_list_like(found) else places.get(found, found)


def _excluded(exclude: Callable[[Any, Any, Any], Any], whole: Problem, n_ordinary: int | None, y: Array) -> Array:
    """A mask of the columns that the caller's function leaves out. It sees only the ordinary ones."""
    problem = whole if n_ordinary in (None, whole.p) else whole.columns(np.arange(whole.p)[:n_ordinary])
    found = exclude(problem.x.original(), y.copy(), problem.loss.weights.copy())
    positions = np.atleast_1d([] if found is None else found)
    if positions.dtype == bool and positions.shape == (problem.p,):
        positions = np.flatnonzero(positions)
    are_whole = positions.ndim == 1 and (positions.dtype.kind in "iu" or not positions.size)
    if not are_whole or ((positions < 0) | (positions >= problem.p)).any():
        raise PenregError(
            f"The function given as exclude must return positions of columns, from 0 to {problem.p - 1:,}."
        )
    return np.isin(np.arange(whole.p), positions)


@dataclass(frozen=True)
class Screened(TwoStage):
    exclude: Callable[[Any, Any, Any], Any] = field(kw_only=True)

    def settled(self, data: Data) -> Method:
        if not isinstance(data, Problem):
            raise PenregError("A function as exclude needs the rows in memory. With a Dask table, list the terms.")
        excluded = _excluded(self.exclude, data, self.penalty.n_ordinary, data.loss.plain_response())
        factors = np.ones(data.p) if self.penalty.factors is None else self.penalty.factors
        return self.inner.with_penalty(factors=np.where(excluded, np.inf, factors))

    def describe(self) -> list[str]:
        return ["Columns were screened by the function given as exclude, afresh in every fold."]
