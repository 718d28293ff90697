"""Firth's (1993) bias reduction: the maximum of the likelihood times Jeffreys's prior, which is always finite."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from penreg.arrays import TINY, Array
from penreg.errors import PenregError
from penreg.losses.equations import cross_products
from penreg.losses.protocols import Glm
from penreg.penalties.base import Penalty
from penreg.problem.data import Data
from penreg.solvers.grid import Grid
from penreg.solvers.solver import IN_MEMORY, NO_FIXED_RIDGE, NO_LIMITS, Need, Solver
from penreg.solvers.task import Run, Task
from penreg.solvers.unpenalised import aliased_columns, check_width, independent

MOST_STEPS, MOST_HALVINGS = 200, 30
SETTLED = 1e-16  # a step's squared length in standard errors
LONGEST_STEP = 5.0  # in any row's linear predictor
NUDGE = 1e-4  # in the linear predictor, for the derivatives of a row's weight
ROUNDING = 1e-13  # of the penalised deviance


class BiasReduced(Solver):
    name = "firth"
    title = "Firth's modified scores"
    has_lambda = False
    needs = (NO_LIMITS, IN_MEMORY, NO_FIXED_RIDGE, Need(lambda data, _: data.groups is None, "a formula without a bar"))

    def check(self, data: Data, penalty: Penalty) -> None:
        for need in self.needs:
            if not need.holds(data, penalty):
                raise PenregError(f'penalty="firth" needs {need.what}. Change that, or use penalty="ridge".')

    def runs(self, task: Task, grid: Grid) -> Iterable[Run]:
        objective, asked = task.rows, np.flatnonzero(task.usable[:-1])
        check_width(len(asked))
        kept = asked[independent(objective.triangle(asked))]
        columns = np.append(kept, [len(task.usable) - 1] * int(task.usable[-1])).astype(np.int64)
        # Jeffreys's prior is the same in any coordinates, and orthonormal ones keep the digits.
        x, triangle = np.linalg.qr(objective.z.block(columns).T)
        start = np.zeros(len(columns))
        if task.usable[-1]:
            start = triangle[:, -1] * objective.start()[0]
        fit = firth_fit(task.loss.need(Glm, "Firth's fit"), x, objective.offset, start)
        coef = np.linalg.solve(triangle, fit.coef)[None, None]
        run = Run(columns, coef, np.array([task.loss.value(fit.eta)]), np.zeros(1), unfinished=not fit.converged)
        run.aliased = aliased_columns(task, asked, kept)
        return [run]


class FirthFit(NamedTuple):
    coef: Array
    eta: Array
    penalised_deviance: float
    converged: bool


def firth_fit(loss: Glm, x: Array, offset: Array | None, start: Array, free: Array | None = None) -> FirthFit:
    """`x` has a row for each observation, and full rank. Only the combinations of coefficients in `free` move."""
    free = np.eye(len(start)) if free is None else free
    moving = x @ free

    def at(coef: Array) -> FirthFit:
        eta = (x @ coef)[None] if offset is None else x @ coef + offset
        sign, log_determinant = np.linalg.slogdet(cross_products(x, loss.working_weights(eta)))
        return FirthFit(coef, eta, 2 * loss.total * loss.value(eta) - log_determinant if sign > 0 else np.inf, False)

    fit = at(start)
    for _ in range(MOST_STEPS):
        score, curvature = _adjusted_scores(loss, x, fit.eta)
        step = np.linalg.solve(cross_products(moving, curvature), score @ moving)
        if score @ moving @ step < SETTLED * max(len(x), loss.total):
            return at(fit.coef + free @ step)._replace(converged=True)
        step *= min(1, LONGEST_STEP / np.abs(moving @ step).max())
        ceiling = fit.penalised_deviance + ROUNDING * (abs(fit.penalised_deviance) + loss.total)
        trials = (at(fit.coef + free @ step / 2**halvings) for halvings in range(MOST_HALVINGS))
        if (better := next((trial for trial in trials if trial.penalised_deviance <= ceiling), None)) is None:
            break
        fit = better
    return fit


def _adjusted_scores(loss: Glm, x: Array, eta: Array) -> tuple[Array, Array]:
    """Each row's score and curvature. The prior adds half its leverage times the derivatives of its log weight."""
    below, weights, above = (np.maximum(loss.working_weights(eta + move), TINY) for move in (-NUDGE, 0, NUDGE))
    leverage = (np.linalg.qr(x * np.sqrt(weights)[:, None])[0] ** 2).sum(axis=1)
    rise, fall = np.log(above / weights), np.log(below / weights)
    score = loss.weights * loss.score(eta)[0] + leverage * (rise - fall) / (4 * NUDGE)
    return score, weights + leverage * np.maximum(-(rise + fall) / (2 * NUDGE**2), 0)
