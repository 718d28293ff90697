"""Newton's method on all the training sets of a tall problem at once.

Two matrix products give every fold's linear predictor and scores. A Hessian is formed once on each test set, and a
fold's is the sum of the others'. A fold that these steps do not settle finishes that strength by its own `Newton`.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from penreg.arrays import Array
from penreg.matrix.some_rows import SomeRowsColumns
from penreg.problem.objective import Point
from penreg.problem.row_objective import RowObjective
from penreg.solvers.choose import newton_for
from penreg.solvers.newton.extrapolation import HISTORY, extrapolated
from penreg.solvers.newton.loop import NEARLY_SOLVED
from penreg.solvers.subproblems.active_set import ActiveSet
from penreg.solvers.subproblems.base import Expansion
from penreg.solvers.task import Run, Task

MOST_PASSES = 12  # at one strength
POOR_GAIN = 0.3  # a step that leaves more of the violation than this calls for new Hessians
COEFFICIENTS_PER_PASS = 30  # new Hessians and their factors cost about one pass for each so many


class _Fold:
    def __init__(self, task: Task, strengths: Array) -> None:
        assert isinstance(task.rows.z, SomeRowsColumns)
        self.task, self.objective, self.z, self.strengths = task, task.rows, task.rows.z, strengths
        self.columns = np.flatnonzero(task.usable)
        self.penalty = task.penalty.take(self.columns)
        self.point = self.objective.at(self.columns, task.start.take(self.columns, axis=1))
        self.trial, self.kkt = self.point.coef, np.inf
        self.history: list[tuple[float, Point]] = []
        self.values: list[float] = []
        self.kkts: list[float] = []

    def on_stored_columns(self) -> Array:
        """The trial's coefficients for the matrix as it is stored, with the intercept last."""
        coef = np.zeros((len(self.trial), self.z.p + 1))
        coef[:, self.columns] = self.trial / self.z.scale[self.columns]
        coef[:, -1] = -coef @ self.z.centre
        return coef

    def standardised(self, products: Array) -> Array:
        """Products with the stored columns and the intercept's, along the last axis, as those with its own."""
        own = (products - products[..., -1:] * np.append(self.z.centre[:-1], 0)) / self.z.scale
        return own.take(self.columns, axis=-1)

    def take_hessian(self, stored: Array) -> None:
        """`stored` has the shape (responses, columns, responses, columns)."""
        hessian = self.standardised(self.standardised(stored).transpose(2, 3, 0, 1))
        chosen = np.ones(self.trial.shape, bool)
        expansion = Expansion(self.objective, self.penalty, self.point, chosen)
        self.subproblem = ActiveSet(expansion, hessian.reshape(chosen.size, chosen.size))

    def begin(self) -> None:
        self.strength = float(self.strengths[len(self.history)])
        self.scale = self.task.optimality.scale(self.columns, self.strength)
        self.slack = self.task.optimality.slack(self.columns, self.strength)
        self.last, self.kkt = self.point.coef, np.inf
        self.step(extrapolated(self.history[-HISTORY:], self.strength) or self.point)

    def step(self, point: Point) -> None:
        self.trial = self.subproblem.minimise(point, self.strength, self.slack, self.point.coef)

    def arrive(self, point: Point) -> float:
        """Take the trial if it is better. Returns the share of the violation that is left."""
        before, kkt = self.kkt, self.penalty.scaled_violation(point.coef, point.score, self.strength, self.scale)[1]
        if not kkt < before:
            return np.inf
        if before < NEARLY_SOLVED:
            self.subproblem.calibrate(self.point, point)
        self.point, self.kkt = point, kkt
        return kkt / before

    @property
    def is_solved(self) -> bool:
        return self.kkt <= self.task.optimality.tol

    def finish(self) -> None:
        if not self.is_solved:
            start = np.zeros(self.task.start.shape)
            start[:, self.columns] = self.last
            newton = newton_for(self.objective, self.task.penalty, self.task.optimality)
            run = newton.solve(self.columns, start, np.array([self.strength]))
            self.point, self.kkt = run.points[0], float(run.kkt[0])
        self.trial = self.point.coef
        self.history.append((self.strength, Point(self.columns, self.point.coef, self.point.score)))
        self.values.append(self.objective.value(self.point))
        self.kkts.append(self.kkt)

    def run(self) -> Run:
        coefs = np.array([point.coef for _, point in self.history])
        return Run(self.columns, coefs, np.array(self.values), np.array(self.kkts))


class FoldsInStep:
    def __init__(self, tasks: Sequence[Task], strengths: Sequence[Array], tests: Sequence[RowObjective]) -> None:
        """`tests` hold each fold's own rows, on the columns as the whole matrix stores them."""
        self.folds, self.tests = list(map(_Fold, tasks, strengths)), tests
        self.values = self.folds[0].z.values
        self.residuals = np.zeros((len(tasks), tasks[0].loss.n_responses, self.values.shape[1]))
        self.cost = 1 + self.folds[0].trial.size / COEFFICIENTS_PER_PASS
        self.fewest_passes, self.wasted_passes = np.inf, 0.0  # with the present Hessians

    def solve(self) -> list[Run]:
        with np.errstate(over="ignore", invalid="ignore"):  # a step too far is not taken
            self._renew_hessians()
            for _ in self.folds[0].strengths:
                if self.wasted_passes > self.cost:
                    self._renew_hessians()
                passes = self._solve_next_strength()
                self.fewest_passes = min(self.fewest_passes, passes)
                self.wasted_passes += passes - self.fewest_passes
        return [fold.run() for fold in self.folds]

    def _solve_next_strength(self) -> float:
        """Returns the mean count of passes for a fold."""
        for fold in self.folds:
            fold.begin()
        working, evaluations, renewed = self.folds, 0, False
        for _ in range(MOST_PASSES):
            evaluations += len(working)
            left = {fold: fold.arrive(point) for fold, point in zip(working, self._evaluate(working))}
            working = [fold for fold in working if not fold.is_solved and left[fold] < 1]
            if not working:
                break
            if not renewed and min(left[fold] for fold in working) > POOR_GAIN:
                self._renew_hessians()
                renewed = True
            for fold in working:
                fold.step(fold.point)
        for fold in self.folds:
            fold.finish()
        return evaluations / len(self.folds)

    def _evaluate(self, folds: Sequence[_Fold]) -> list[Point]:
        coefs, residuals = np.array([fold.on_stored_columns() for fold in folds]), self.residuals[: len(folds)]
        shape, (p, n) = coefs.shape[:2], self.values.shape
        etas = (coefs[..., :-1].reshape(-1, p) @ self.values).reshape(*shape, n)
        residuals[:], own_etas = 0, []
        for fold, coef, on_all_rows, residual in zip(folds, coefs, etas, residuals):
            eta = on_all_rows.take(fold.z.index, axis=1)
            eta += coef[:, -1:] if fold.objective.offset is None else coef[:, -1:] + fold.objective.offset
            for row, own in zip(residual, fold.objective.residual(eta)):
                row[fold.z.index] = own
            own_etas.append(eta)
        products = (residuals.reshape(-1, n) @ self.values.T).reshape(*shape, p)
        products = np.concatenate([products, residuals.sum(axis=2, keepdims=True)], axis=2)
        return [
            Point(fold.columns, fold.trial, fold.standardised(own), eta)
            for fold, own, eta in zip(folds, products, own_etas)
        ]

    def _renew_hessians(self) -> None:
        coef = np.mean([fold.on_stored_columns() for fold in self.folds], axis=0)
        (response, columns), parts = np.indices(coef.shape).reshape(2, -1), []
        for test in self.tests:
            point = test.at(np.arange(coef.shape[1]), coef)
            parts.append(test.loss.total * test.hessian(point, columns, response).reshape(2 * coef.shape))
        total = sum(parts)
        for fold, own in zip(self.folds, parts):
            fold.take_hessian((total - own) / fold.task.loss.total)
        self.fewest_passes, self.wasted_passes = np.inf, 0.0
