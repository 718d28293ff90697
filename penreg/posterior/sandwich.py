"""Classical and robust covariances, with the small-sample corrections of R's sandwich and clubSandwich."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from penreg.arrays import TINY, Array
from penreg.errors import warn
from penreg.losses.equations import CR2, Equations
from penreg.losses.protocols import Inferable
from penreg.posterior.clustered import ClusterDf, WorkingRows, adjusted_scores
from penreg.posterior.leverage import LoneDirections, inflated_scores, lone_directions
from penreg.resampling.splits import dense_codes

POWERS = {"HC2": 0.5, "HC3": 1.0}
TWO_WAY = "two-way HC1"
SLIGHT = 1e-5  # times a score, it makes a row that adds nothing to the information
ROUNDING = 1e-10  # a negative eigenvalue, beside the largest


@dataclass(frozen=True)
class Vcov:
    """`kind` is "classical", "HC0" to "HC3", "CR2", or "coxph", which is the sandwich with no factor at all."""

    kind: str
    ways: tuple[Array, ...] = ()  # of clustering: codes from 0, with none skipped
    factors: tuple[str, ...] = ()  # the labels of the absorbed factors that CR2 is to choose its clusters among
    with_own_df: bool = (
        False  # for two ways: each estimate has CR2's degrees of freedom for the way with fewer clusters
    )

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
        if (self.kind == CR2 or self.with_own_df) and self.count is not None:
            return self.count - 1
        return loss.t_df(spare_rows, self.count, self.is_robust)

    def root(self, covariance: Array, back: Array) -> Array:
        """A square matrix that, times its transpose, is the covariance of `back` times some coefficients.

        Combining its rows loses fewer digits than combining the covariance's.
        """
        values, vectors = np.linalg.eigh(covariance)
        if len(self.ways) == 2 and values[0] < -ROUNDING * values[-1]:
            warn(
                "The two-way clustered covariance had negative eigenvalues, which were set to zero, as sandwich does "
                "with fix = TRUE. That is a sign of too few clusters: cluster one way, by the coarser factor."
            )
            values, vectors = np.linalg.eigh(back @ covariance @ back.T)
            return vectors * np.sqrt(np.maximum(values, 0))
        return back @ (vectors * np.sqrt(np.maximum(values, 0)))

    def sandwich(
        self, equations: Equations, rows: WorkingRows | None = None, held: Array | float = 0.0,
        alone: LoneDirections | None = None,
    ) -> Sandwich:  # fmt: skip
        """`rows` and `alone` stand in for the equations' own. `held` is as in `lone_directions`."""
        half_bread = np.linalg.inv(np.linalg.cholesky(equations.information))
        bread = half_bread.T @ half_bread
        if self.is_robust and equations.x.size:
            alone = alone or lone_directions(equations, self.clusters, held)
        if self.kind != CR2 and not self.with_own_df:
            return Sandwich(self, self._covariance(equations, bread), equations.dispersion, alone)
        scores, df = adjusted_scores(rows or working_rows(equations, min(self.ways, key=np.max)), bread)
        covariance = bread @ (scores.T @ scores) @ bread if self.kind == CR2 else self._covariance(equations, bread)
        return Sandwich(self, covariance, equations.dispersion, alone, df)

    def _covariance(self, equations: Equations, bread: Array) -> Array:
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
            scores = _by_cluster(scores, clusters)
        units, factor = len(scores), 1.0
        if self.kind == "HC1":
            factor = units / (units - 1) * (n - 1) / (n - equations.spent)
        elif self.kind == "HC0" and clusters is not None:
            factor = units / (units - 1)
        elif self.kind in POWERS and equations.extra_df:  # leverages leave out the absorbed effects' share
            factor = 1 + equations.extra_df / (n - equations.spent)
        return factor * (scores.T @ scores)


class Sandwich(NamedTuple):
    vcov: Vcov
    covariance: Array
    dispersion: float
    alone: LoneDirections | None  # if it is robust
    df: ClusterDf | None = None

    @property
    def lone(self) -> Array:
        """The directions that one row or cluster alone determines, made about as long as the errors."""
        assert self.alone is not None
        return self.alone.lone * (np.sqrt(np.abs(self.covariance.trace())) or 1) / np.linalg.norm(self.alone.root)

    def size(self, combinations: Array) -> float:
        """The mean clustered error of some combinations, beside what independent rows would give.

        For a combination that rests on one cluster, that compares what the other clusters say of it.
        """
        assert self.df is not None
        expected = self.df.after(combinations).expected_variances()
        variances = ((combinations @ self.covariance) * combinations).sum(axis=1)
        whole = ((combinations @ self.df.on_scores) ** 2).sum(axis=1) * self.df.expected.trace()
        is_known = expected > ROUNDING * whole
        return float(np.sqrt(np.maximum(variances[is_known], 0) / expected[is_known]).sum() / len(combinations))


def _by_cluster(scores: Array, clusters: Array) -> Array:
    return np.array([np.bincount(clusters, column) for column in scores.T]).T


def working_rows(equations: Equations, clusters: Array) -> WorkingRows:
    """A GLM's are its working-weighted rows. So are a survival model's, with one more for each cluster's score.

    With several linear predictors they are the rows' scores, whose cross-products estimate the information.
    """
    x, weights, residuals = equations.x, np.maximum(equations.working_weights, TINY), equations.residuals
    if len(equations.information) > x.shape[1]:
        return WorkingRows(equations.scores(), np.ones(len(x)), clusters)
    if residuals is None:
        sums = SLIGHT * _by_cluster(np.c_[equations.scores(), equations.on_baseline], clusters)
        rows = np.vstack([np.column_stack([x, np.ones(len(x))]) * np.sqrt(weights)[:, None], sums])
        residuals, clusters = np.repeat([0, 1 / SLIGHT], [len(x), len(sums)]), np.append(clusters, np.arange(len(sums)))
        return WorkingRows(rows[:, :-1], residuals, clusters, ridge=equations.ridge, others=rows[:, -1:])
    if equations.in_response_units and np.ptp(weights):
        return WorkingRows(x, residuals[0] / weights, clusters, weights, equations.ridge)
    return WorkingRows(x * np.sqrt(weights)[:, None], residuals[0] / np.sqrt(weights), clusters, ridge=equations.ridge)
