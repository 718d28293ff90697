"""A penalty on single coefficients under squared loss, on the working set's Gram matrix, in one compiled loop."""

from __future__ import annotations

import numpy as np

from penreg.arrays import Array
from penreg.solvers.optimality import MARGIN
from penreg.solvers.subproblems.cholesky import Cholesky
from penreg.solvers.subproblems.concave import ConcaveDescent
from penreg.solvers.task import Run, Task


class LeastSquares:
    def __init__(self, task: Task, inner: Cholesky | ConcaveDescent) -> None:
        self.task, self.inner = task, inner
        objective, nothing = task.objective, np.empty(0, np.int64)
        if task.start.any():
            origin = objective.at(nothing, np.empty((1, 0)))
            self.linear = objective.scores(nothing, origin.coef[None], [origin])[0, 0]
            self.squares = 2 * objective.value(origin)
        else:
            self.linear, self.squares = task.start_score[0], 2 * task.null_value
        self.columns, self.gram = nothing, np.empty((0, 0))

    def _gram_of(self, columns: Array) -> Array:
        old, objective = self.columns, self.task.objective
        if not len(old) or objective.z is None:
            return objective.gram(columns)
        places = np.minimum(np.searchsorted(old, columns), len(old) - 1)
        new = np.flatnonzero(old[places] != columns)
        if 2 * len(new) > len(columns):  # by symmetry, the whole matrix then costs less than its new rows
            return objective.gram(columns)
        gram = self.gram.take(places, axis=0).take(places, axis=1)
        gram[new] = products = objective.gram(columns[new], columns)
        gram[:, new] = products.T
        return gram

    def _focus(self, columns: Array) -> None:
        self.gram = self._gram_of(columns)
        self.inner = self.inner.moved(self.columns, columns)
        self.columns, self.penalty = columns, self.task.penalty.take(columns)

    def solve(self, columns: Array, start: Array, strengths: Array) -> Run:
        if columns is not self.columns:
            self._focus(columns)
        optimality, linear = self.task.optimality, self.linear[columns]
        slacks, origin = optimality.slack(columns, strengths[:, None]), np.zeros(len(columns))
        found = self.inner.minimise(self.gram, origin, linear, self.penalty.table, strengths, slacks, start[0, columns])
        mean_square = np.maximum(self.squares - found.falls, 0)
        kkt = MARGIN * optimality.tol * found.violations
        if not kkt.max() <= optimality.tol:  # large terms that cancel raise the floor
            magnitude = optimality.magnitude(columns, found.coefs[:, None], np.sqrt(mean_square))
            violation = self.penalty.violation(found.coefs, linear - found.coefs @ self.gram, strengths[:, None])
            kkt = (violation / optimality.scale(columns, strengths[:, None], magnitude[:, None])).max(axis=1)
        return Run(columns, found.coefs[:, None], mean_square / 2, kkt)
