"""LARS, plain least angle regression, and forward stagewise."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np

from penreg.arrays import Array
from penreg.solvers.grid import Grid
from penreg.solvers.homotopy import measured, trace_knots
from penreg.solvers.method import Method
from penreg.solvers.path import Path
from penreg.solvers.problem import Data
from penreg.solvers.runs import Run
from penreg.solvers.sizes import from_knots
from penreg.solvers.space import Space

MOST_STEPS = 2_000_000


class Lars(Method):
    title = "LARS with the lasso modification"
    needs = ("squared", "one response", "lasso", "no limits", "no groups", "in memory")
    leaving: ClassVar[bool] = True

    def path(self, data: Data, lambdas: Array | None) -> Path:
        space, options = Space(data, self.options), self.options
        floor = space.largest_lambda * (options.lambda_min_ratio or 0) if lambdas is None else lambdas[-1]
        knots = trace_knots(space, floor * space.l1_unit, self.leaving)
        strengths = knots.strengths if lambdas is None else lambdas * space.l1_unit
        run = measured(space, knots.columns, knots.coefs if lambdas is None else knots.at(strengths), strengths)
        if not self.promises_tol:
            run.kkt[:] = np.nan
        lambdas, dfmax = (strengths / space.l1_unit, options.dfmax) if lambdas is None else (lambdas, None)
        path = space.to_path(lambdas, [run], actions=knots.actions, unfinished=not knots.finished)
        if dfmax is not None and (path.df > dfmax).any():
            return replace(path.take(np.arange(max(int((path.df > dfmax).argmax()), 1))), cut_short=True)
        return path

    def sized(self, data: Data, floor: float) -> Path:
        space = Space(data, self.options)
        path = from_knots(space, trace_knots(space, floor * space.l1_unit, self.leaving))
        return path if self.promises_tol else replace(path, kkt=path.kkt * np.nan)


class Lar(Lars):
    title = "least angle regression"
    leaving = False
    promises_tol = False
    on_penalised_path = False


class Stagewise(Method):
    """Each step moves the most correlated coefficient by `eps`.

    The model at a lambda is the first whose largest correlation with the residual is down to it.
    """

    title = "forward stagewise"
    controls = ("eps",)
    needs = (*Lars.needs, "all penalised")
    promises_tol = False
    on_penalised_path = False

    def path(self, data: Data, lambdas: Array | None) -> Path:
        space = Space(data, self.options, by_moments=True)
        grid, entered = Grid(space, lambdas), dict[int, Array]()
        steps = iter(range(MOST_STEPS))
        kept, runs = grid.collect(self._walk(space, grid, entered, steps))
        actions = tuple(j + 1 for j in entered)
        return space.to_path(kept, runs, actions=actions, unfinished=next(steps, None) is None)

    def _walk(self, space: Space, grid: Grid, entered: dict[int, Array], steps: Iterator[int]) -> Iterator[Run]:
        objective, everything = space.objective, np.arange(len(space.usable))
        size = space.tolerance.size
        eps = self.control.get("eps") or 1e-3 * space.tolerance.spread / size[space.usable].max(initial=1e-300)
        coef, score = np.zeros(len(size)), space.setting.start_score[0].copy()
        per_factor = space.usable / np.where(space.penalty.l1 > 0, space.penalty.l1, 1)
        for strength in grid.lambdas * space.l1_unit:
            spent = False
            for _ in steps:
                pull = np.abs(score) * per_factor
                j = int(pull.argmax())
                spent = abs(score[j]) <= eps * size[j] ** 2 / 2  # a step would no longer lower the loss
                if spent or pull[j] <= strength * (1 + 1e-12):
                    break
                if j not in entered:
                    entered[j] = objective.gram(everything[j : j + 1], everything)[0]
                move = eps if score[j] > 0 else -eps
                coef[j] += move
                score -= move * entered[j]
            columns = np.flatnonzero(np.abs(coef) > eps / 2)
            value = objective.value(objective.at(columns, coef[None, columns]))
            yield Run(columns, coef[None, None, columns], np.array([value]), np.full(1, np.nan))
            if spent and grid.automatic:
                return
