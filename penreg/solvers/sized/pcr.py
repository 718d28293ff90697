"""Principal components regression: least squares on the leading singular vectors of the design."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from penreg.solvers.sized.base import BySize, Reduced
from penreg.solvers.task import Run, Task

NO_VARIANCE = 1e-12  # a singular value, beside the largest


class PrincipalComponents(BySize):
    name = "pcr"
    title = "principal components"

    def by_size(self, task: Task, floor: float, dfmax: int | None) -> Sequence[Run]:
        problem = Reduced(task)
        axes, singular, scores = np.linalg.svd(problem.design.T, full_matrices=False)
        rank = np.count_nonzero(singular > NO_VARIANCE * singular.max(initial=0))
        count = min(int(rank), problem.most, problem.most if dfmax is None else dfmax)
        along = scores[:count] @ problem.target / singular[:count]
        return [problem.run(np.cumsum(along[:, None] * axes.T[:count], axis=0), components=True)]
