"""Partial least squares: each component is the combination of columns that covaries most with the residuals."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from penreg.arrays import Array
from penreg.solvers.sized.base import BySize, Reduced
from penreg.solvers.task import Run, Task

PASSES_PER_QR = 8  # with under one component for so many columns, passes over the rows cost less than shortening them
NO_COVARIANCE, NO_SCORE = 1e-14, 1e-10  # beside the first component's


class PartialLeastSquares(BySize):
    name = "pls"
    title = "partial least squares"

    def by_size(self, task: Task, floor: float, dfmax: int | None) -> Sequence[Run]:
        problem = Reduced(task, shorten=dfmax is None or PASSES_PER_QR * dfmax > task.data.p)
        count = problem.most if dfmax is None else min(problem.most, dfmax)
        return [problem.run(np.cumsum(_increments(problem.design, problem.target, count), axis=0), components=True)]


def _increments(design: Array, target: Array, count: int) -> Array:
    """What each component adds to the coefficients. Once least squares is reached, the rest add nothing."""
    weights, directions = np.zeros((2, count, design.shape[1]))
    scores, along, residual = np.zeros((count, len(design))), np.zeros(count), target.copy()
    first_covariance, first_length = np.linalg.norm(target @ design), 0.0
    for at in range(count):
        weight = _orthogonal(residual @ design, weights[:at])[0]
        if np.linalg.norm(weight) <= NO_COVARIANCE * first_covariance:
            break
        weights[at] = weight / np.linalg.norm(weight)
        score, on_earlier = _orthogonal(design @ weights[at], scores[:at])
        length = float(np.linalg.norm(score))
        first_length = first_length or length
        if length <= NO_SCORE * first_length:
            break
        scores[at], directions[at] = score / length, (weights[at] - on_earlier @ directions[:at]) / length
        along[at] = scores[at] @ residual
        residual -= along[at] * scores[at]
    return along[:, None] * directions


def _orthogonal(vector: Array, basis: Array) -> tuple[Array, Array]:
    """A vector less its part along some orthonormal rows, and that part's coordinates. Twice is enough."""
    first = basis @ vector
    vector = vector - first @ basis
    second = basis @ vector
    return vector - second @ basis, first + second
