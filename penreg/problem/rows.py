"""A problem whose rows are in memory."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from penreg.arrays import TINY, Array, centred_within
from penreg.errors import PenregError
from penreg.losses.base import Loss
from penreg.matrix.storage import Storage
from penreg.problem.data import FEW_COLUMNS, WHOLE_GRAM, Data
from penreg.problem.moments import Moments
from penreg.problem.row_objective import GRAM_TO_DATA, RowObjective


class Problem(Data):
    """A matrix, a loss bound to its response and weights, and an offset of shape (1, rows)."""

    in_memory = True

    def __init__(
        self,
        x: Storage,
        loss: Loss,
        offset: Array | None,
        intercept: bool,
        clusters: Array | None = None,
        second_clusters: Array | None = None,
    ) -> None:
        self.x, self.loss, self.offset, self.intercept = x, loss, offset, intercept and loss.has_intercept
        self.clusters, self.second_clusters = clusters, second_clusters
        self.n, self.total = len(loss.weights), loss.total
        self.mean, self.variance = x.shift + x.mean, x.variance
        self.dense = x.dense

    def rows(self, index: Array) -> Problem:
        loss = self.loss.rows(index)
        offset = None if self.offset is None else self.offset[:, index]
        clusters = (None if each is None else each[index] for each in (self.clusters, self.second_clusters))
        return Problem(self.x.rows(index, loss.normalised_weights), loss, offset, self.intercept, *clusters)

    def columns(self, index: Array) -> Problem:
        return Problem(
            self.x.columns(index), self.loss, self.offset, self.intercept, self.clusters, self.second_clusters
        )

    def with_loss(self, loss: Loss) -> Problem:
        return Problem(self.x, loss, self.offset, self.intercept, self.clusters, self.second_clusters)

    def check_response(self, name: str) -> None:
        super().check_response(name)
        if self.offset is not None and len(self.offset) != self.loss.n_responses:
            raise PenregError(
                f"The offset needs a column for each response, and {self.loss.title} here has "
                f"{self.loss.n_responses}, not {len(self.offset)}."
            )

    def fittable(self) -> Problem:
        """The problem without any rows that leave it no finite fit."""
        return self

    @property
    def is_stratified(self) -> bool:
        """Whether strata or absorbed effects take up part of each column."""
        return self.absorbs or (self.loss.strata is not None and bool(np.ptp(self.loss.strata)))

    @property
    def standard_units(self) -> tuple[Array, Array]:
        """The centre and scale that give each column a root mean square of 1."""
        centre = self.mean if self.centring else np.zeros(self.p)
        return centre, np.hypot(np.sqrt(self.variance), self.mean - centre) + TINY

    def partialled(self, x: Array, weights: Array) -> Array:
        """Some columns, less whatever of them the model takes up without a coefficient: each stratum's mean."""
        return x if self.loss.strata is None else centred_within(x, self.loss.strata, weights)

    def with_effects(self, eta: Array) -> Array:
        """A linear predictor, plus any random or absorbed effects that suit it best."""
        return eta

    def response_less_offset(self) -> Array:
        return self.loss.y if self.offset is None else self.loss.y - self.offset

    def centred_response(self) -> tuple[Array, Array]:
        """The response less the offset, centred exactly, and its mean."""
        y = self.response_less_offset()
        first = y[:, :1]
        y = y - first
        mean = y @ self.loss.normalised_weights
        y -= mean[:, None]
        return y, first[:, 0] + mean

    @property
    def suits_moments(self) -> bool:
        if not self.loss.quadratic:
            return False
        if self.p <= FEW_COLUMNS:
            return True
        return self.p <= min(WHOLE_GRAM, self.n) and self.p**2 <= GRAM_TO_DATA * self.x.values.size

    def objective(self, scale: Array) -> RowObjective:
        z = self.x.scaled(self.x.mean if self.centring else -self.x.shift, scale)
        loss, offset, level = self.loss, self.offset, np.zeros(self.loss.n_responses)
        if self.intercept and loss.quadratic:
            y, level = self.centred_response()
            loss, offset = loss.bind(y, loss.weights), None
        elif self.intercept:
            loss, level[:] = loss.centred()
        return RowObjective(z, loss, offset, level)

    def moments(self) -> Moments:
        normalised_weights, p = self.loss.normalised_weights, self.p
        y, level = self.centred_response()
        weighted = y * normalised_weights
        cross = np.empty((p + len(y), p + len(y)))
        cross[:p, :p] = self.x.covariance(normalised_weights)
        cross[:p, p:] = self.x.values @ weighted.T
        cross[p:, :p] = cross[:p, p:].T
        cross[p:, p:] = y @ weighted.T
        means = np.concatenate((self.mean, level))
        return Moments(self._loss_without_rows, self.intercept, self.n, self.total, means, cross)

    @cached_property
    def _loss_without_rows(self) -> Loss:
        return self.loss.unbound()
