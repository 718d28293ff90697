"""Classical and robust covariances, with the small-sample factors of R's sandwich package."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from penreg.arrays import Array
from penreg.errors import warn
from penreg.losses.equations import Equations
from penreg.losses.protocols import Inferable
from penreg.posterior.leverage import inflated_scores
from penreg.resampling.splits import dense_codes

POWERS = {"HC2": 0.5, "HC3": 1.0}
TWO_WAY = "two-way HC1"
ROUNDING = 1e-10  # a negative eigenvalue, beside the largest


@dataclass(frozen=True)
class Vcov:
    """`kind` is "classical", "HC0" to "HC3", or "coxph", which is the sandwich with no factor at all."""

    kind: str
    ways: tuple[Array, ...] = ()  # of clustering: codes from 0, with none skipped

    @property
    def clusters(self) -> Array | None:
        return self.ways[0] if self.ways else None

    @property
    def count(self) -> int | None:
        """The clusters of the way that has fewest."""
        return min((int(way.max()) + 1 for way in self.ways), default=None)

    @property
    def label(self) -> str:
        return TWO_WAY if len(self.ways) == 2 else self.kind

    @property
    def is_robust(self) -> bool:
        return self.kind != "classical"

    def rows(self, index: Array) -> Vcov:
        return replace(self, ways=tuple(dense_codes(way[index]) for way in self.ways))

    def df(self, loss: Inferable, spare_rows: float) -> float:
        return loss.t_df(spare_rows, self.count, self.is_robust)

    def root(self, covariance: Array, back: Array) -> Array:
        """A square matrix that, times its transpose, is the covariance of `back` times some coefficients.

        Combining its rows loses fewer digits than combining the covariance's.
        """
        values, vectors = np.linalg.eigh(covariance)
        if len(self.ways) == 2 and values[0] < -ROUNDING * values[-1]:
            warn(
                "The two-way clustered covariance had negative eigenvalues, which were set to zero, as sandwich does "
                "with fix = TRUE. That is a sign of too few clusters, so these errors are rough."
            )
            values, vectors = np.linalg.eigh(back @ covariance @ back.T)
            return vectors * np.sqrt(np.maximum(values, 0))
        return back @ (vectors * np.sqrt(np.maximum(values, 0)))

    def covariance(self, equations: Equations) -> Array:
        half_bread = np.linalg.inv(np.linalg.cholesky(equations.information))
        bread = half_bread.T @ half_bread
        if not self.is_robust:
            return equations.dispersion * bread if equations.own_classical is None else equations.own_classical
        if self.kind in POWERS:
            scores = inflated_scores(equations, self.clusters, POWERS[self.kind])
        else:
            scores = equations.scores()
        if len(self.ways) < 2:
            return bread @ self._meat(scores, self.clusters, equations) @ bread
        first, second = self.ways
        cells = dense_codes(first * (int(second.max()) + 1) + second)
        meats = [self._meat(scores, clusters, equations) for clusters in (first, second, cells)]
        return bread @ (meats[0] + meats[1] - meats[2]) @ bread

    def _meat(self, scores: Array, clusters: Array | None, equations: Equations) -> Array:
        n = len(scores)
        if clusters is not None:
            scores = np.array([np.bincount(clusters, column) for column in scores.T]).T
        units, factor = len(scores), 1.0
        if self.kind == "HC1":
            factor = units / (units - 1) * (n - 1) / (n - equations.spent)
        elif self.kind == "HC0" and clusters is not None:
            factor = units / (units - 1)
        elif self.kind in POWERS and equations.extra_df:  # leverages leave out the absorbed effects' share
            factor = 1 + equations.extra_df / (n - equations.spent)
        return factor * (scores.T @ scores)
