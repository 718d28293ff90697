"""Backward elimination: from the full model, drop the column whose loss raises the residual sum of squares least."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from penreg.errors import PenregError
from penreg.solvers.sized.base import BySize, Reduced
from penreg.solvers.task import Run, Task
from penreg.solvers.unpenalised import check_width, independent


class Backward(BySize):
    name = "backward"
    title = "backward elimination"

    def by_size(self, task: Task, floor: float, dfmax: int | None) -> Sequence[Run]:
        check_width(int(task.usable.sum()))
        problem = Reduced(task)
        kept = independent(problem.design)
        if len(kept) == problem.most < len(problem.free):
            raise PenregError(
                f'solver="backward" starts from the full model, and {task.data.n:,} rows are too few for '
                f'{len(problem.free):,} columns. Use solver="forward", or the lasso.'
            )
        basis, triangle = np.linalg.qr(problem.design[:, kept])
        # The coefficients are `solving` times `target`. Dropping a column projects its row out of the others.
        solving, target = np.linalg.inv(triangle), problem.target @ basis
        coefs = np.zeros((len(kept), len(problem.free)))
        for size in range(len(kept), 0, -1):
            coefs[size - 1, kept] = coef = solving @ target
            variances = np.einsum("ij,ij->i", solving, solving)
            worst = int(np.argmin(coef**2 / variances))
            row, solving, kept = solving[worst], np.delete(solving, worst, axis=0), np.delete(kept, worst)
            solving -= np.outer(solving @ row / variances[worst], row)
        return [problem.run(coefs[: problem.largest_subset(dfmax)])]
