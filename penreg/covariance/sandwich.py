"""Classical and robust covariances, with the small-sample factors of R's sandwich package."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from penreg.arrays import Array
from penreg.covariance.leverage import inflated_scores
from penreg.losses.equations import Equations
from penreg.losses.protocols import Inferable

POWERS = {"HC2": 0.5, "HC3": 1.0}


@dataclass(frozen=True)
class Vcov:
    """`kind` is "classical", "HC0" to "HC3", or "coxph", which is the sandwich with no factor at all."""

    kind: str
    clusters: Array | None = None  # codes from 0, with none skipped

    @property
    def count(self) -> int | None:
        return None if self.clusters is None else int(self.clusters.max()) + 1

    @property
    def is_robust(self) -> bool:
        return self.kind != "classical"

    def df(self, loss: Inferable, spare_rows: int) -> float:
        return loss.t_df(spare_rows, self.count, self.is_robust)

    def root(self, equations: Equations) -> Array:
        """A square matrix that, times its transpose, is the covariance. Combining its rows loses fewer digits."""
        values, vectors = np.linalg.eigh(self.covariance(equations))
        return vectors * np.sqrt(np.maximum(values, 0))

    def covariance(self, equations: Equations) -> Array:
        half_bread = np.linalg.inv(np.linalg.cholesky(equations.information))
        bread = half_bread.T @ half_bread
        if not self.is_robust:
            return equations.dispersion * bread if equations.own_classical is None else equations.own_classical
        if self.kind in POWERS:
            scores = inflated_scores(equations, self.clusters, POWERS[self.kind])
        else:
            scores = equations.scores()
        n = len(scores)
        if self.clusters is not None:
            scores = sp.csr_array((np.ones(n), (self.clusters, np.arange(n)))) @ scores
        return self._factor(n, equations.spent) * bread @ (scores.T @ scores) @ bread

    def _factor(self, n: int, parameters: int) -> float:
        units = self.count or n
        if self.kind == "HC1":
            return units / (units - 1) * (n - 1) / (n - parameters)
        return units / (units - 1) if self.kind == "HC0" and self.count else 1.0
