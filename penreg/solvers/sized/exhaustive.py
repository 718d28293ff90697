"""Best subsets: the least residual sum of squares at each size, by branch and bound."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from penreg.arrays import TINY, Array
from penreg.compiled import kernels
from penreg.errors import PenregError
from penreg.solvers.sized.base import BySize, Reduced
from penreg.solvers.task import Run, Task
from penreg.solvers.unpenalised import independent

MOST_COLUMNS = 50  # the search can take twice as long for every few more
NODES_AT_ONCE = 20_000  # some tenths of a second at most, after which Ctrl-C gets through
JITTER = 1e-8  # a ridge on columns of length 1, so that a subset with aliased columns can still be factored
PERFECT = 1e-14  # a residual sum of squares this small beside the null model's is rounding


class Exhaustive(BySize):
    name = "exhaustive"
    title = "best subsets"

    def by_size(self, task: Task, floor: float, dfmax: int | None) -> Sequence[Run]:
        if (count := np.count_nonzero(task.usable & (task.penalty.factor > 0))) > MOST_COLUMNS:
            raise PenregError(
                f'solver="exhaustive" searches up to {MOST_COLUMNS} columns, and this model has {count:,}. Use '
                'solver="forward", or the lasso.'
            )
        problem = Reduced(task)
        lengths = np.linalg.norm(problem.design, axis=0) + TINY
        design, target = problem.design / lengths, problem.target
        largest = min(problem.largest_subset(dfmax), len(independent(design)))
        coefs, left = [], target
        for members in _best_subsets(design, target, largest):
            if left @ left <= PERFECT * 2 * task.null_value:
                break
            coefs.append(np.zeros(count))
            coefs[-1][members] = np.linalg.lstsq(design[:, members], target)[0]
            left = target - design @ coefs[-1]
        return [problem.run(np.reshape(coefs, (len(coefs), count)) / lengths)]


def _best_subsets(design: Array, target: Array, largest: int) -> list[Array]:
    """The columns of the best subset of each size from 1."""
    p, kernel = design.shape[1], kernels("solvers.kernels.subsets")
    triangles, orders = np.zeros((p + 1, p + 1, p + 1)), np.zeros((p + 1, p))
    jittered = np.vstack([np.column_stack([design, target]), JITTER * np.eye(p, p + 1), np.zeros(p + 1)])
    triangles[0], orders[0] = np.linalg.qr(jittered, mode="r"), np.arange(p)
    least, members = np.full(largest + 1, np.inf), np.zeros((largest + 1, p))
    state, work = np.zeros((kernel.STATES, p + 1), np.int64), (np.zeros((p + 1, p)), np.zeros(p + 1))
    state[kernel.WIDTH, 0], state[kernel.NEXT, 0], depth = p, kernel.UNVISITED, 0
    while largest and depth >= 0:
        depth = kernel.search(triangles, orders, state.ravel(), *work, least, members, depth, NODES_AT_ONCE)
    return [members[size, :size].astype(int) for size in range(1, largest + 1)]
