"""What a method fits: rows in memory, or the moments that stand for them under squared loss."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from penreg.arrays import Array, pieces
from penreg.losses.base import Loss
from penreg.solvers.objective import GramObjective, Objective, RowObjective
from penreg.solvers.path import Path
from penreg.solvers.storage import Dense, Storage

WHOLE_GRAM = 2500  # up to this many columns, one product forms every cross-product


class Data:
    """What every kind of problem knows. Means and variances are weighted, with divisor n."""

    loss: Loss
    intercept: bool
    n: int
    total: float  # sum of the weights
    mean: Array
    variance: Array

    @property
    def p(self) -> int:
        return len(self.variance)

    @property
    def centring(self) -> bool:
        return self.intercept or not self.loss.has_intercept

    @property
    def suits_moments(self) -> bool:
        return self.loss.quadratic and self.p <= min(WHOLE_GRAM, max(self.n, 100))

    def objective(self, scale: Array) -> Objective:
        """The loss on columns divided by `scale`."""
        raise NotImplementedError

    def moments(self) -> Moments:
        raise NotImplementedError


class Problem(Data):
    """A matrix, a loss bound to its response and weights, and an offset of shape (1, rows)."""

    def __init__(self, x: Storage, loss: Loss, offset: Array | None, intercept: bool) -> None:
        self.x, self.loss, self.offset, self.intercept = x, loss, offset, intercept
        self.n, self.total = len(loss.weights), loss.total
        self.mean, self.variance = x.shift + x.mean, x.variance

    def rows(self, index: Array) -> Problem:
        loss = self.loss.rows(index)
        offset = None if self.offset is None else self.offset[:, index]
        return Problem(self.x.rows(index, loss.share), loss, offset, self.intercept)

    def columns(self, index: Array) -> Problem:
        return Problem(self.x.columns(index), self.loss, self.offset, self.intercept)

    def with_loss(self, loss: Loss) -> Problem:
        return Problem(self.x, loss, self.offset, self.intercept)

    def predict(self, path: Path, rows: Array | slice = slice(None)) -> Array:
        """Linear predictors of shape (models, responses, rows)."""
        models, responses, _ = path.slopes.shape
        eta = self.x.product(path.support, path.slopes.reshape(models * responses, -1), rows)
        eta += path.intercepts.reshape(-1, 1)
        if self.offset is not None:
            eta += self.offset[:, rows]
        return eta.reshape(models, responses, -1)

    def _target(self) -> tuple[Array, Array]:
        """The response less the offset, centred exactly, and its mean."""
        y = self.loss.y if self.offset is None else self.loss.y - self.offset
        first = y[:, :1]
        y = y - first
        mean = y @ self.loss.share
        y -= mean[:, None]
        return y, first[:, 0] + mean

    @property
    def suits_moments(self) -> bool:
        return super().suits_moments and (self.p <= 100 or self.p**2 <= 8 * self.x.values.size)

    def objective(self, scale: Array) -> RowObjective:
        z = self.x.standardised(self.x.mean if self.centring else -self.x.shift, scale)
        loss, offset, level = self.loss, self.offset, np.zeros(self.loss.n_responses)
        if self.intercept and loss.quadratic:
            y, level = self._target()
            loss, offset = loss.bind(y, loss.weights), None
        elif self.intercept:
            loss, level[:] = loss.centred()
        return RowObjective(z, loss, offset, level)

    def moments(self) -> Moments:
        x, share, p = self.x, self.loss.share, self.p
        y, level = self._target()
        cross = np.empty((p + len(y), p + len(y)))
        if isinstance(x, Dense) and share.min() == share.max():
            matrix = sum(x.values[:, rows] @ x.values[:, rows].T for rows in pieces(self.n, 4e10 / (p * p + 1)))
            np.multiply(matrix, share[0], out=cross[:p, :p])
            cross[:p, :p] -= x.mean[:, None] * x.mean
        else:
            cross[:p, :p] = x.standardised(x.mean, np.ones(p)).gram(np.arange(p), share)
        weighted = y * share
        cross[:p, p:] = x.values @ weighted.T
        cross[p:, :p], cross[p:, p:] = cross[:p, p:].T, y @ weighted.T
        return Moments(self.outline, self.intercept, self.n, self.total, np.concatenate((self.mean, level)), cross)

    @cached_property
    def outline(self) -> Loss:
        """The loss without its rows."""
        return self.loss.unbound()


@dataclass
class Moments(Data):
    """Means and covariances of the columns and then the responses. Those of disjoint rows can be merged."""

    loss: Loss
    intercept: bool
    n: int
    total: float
    means: Array
    cross: Array

    def __post_init__(self) -> None:
        p = len(self.means) - self.loss.n_responses
        self.mean, self.variance = self.means[:p], np.maximum(self.cross.diagonal()[:p], 0)

    @property
    def suits_moments(self) -> bool:
        return True

    def moments(self) -> Moments:
        return self

    def __add__(self, other: Moments) -> Moments:
        """Chan's update. Nothing is ever subtracted, so a constant column keeps a variance of exactly 0."""
        total = self.total + other.total
        share, gap = other.total / total, other.means - self.means
        cross = (share * (1 - share) * gap)[:, None] * gap
        cross += (1 - share) * self.cross
        cross += share * other.cross
        return replace(self, n=self.n + other.n, total=total, means=self.means + share * gap, cross=cross)

    def objective(self, scale: Array) -> GramObjective:
        p = self.p
        cross = self.cross if self.intercept else self.cross + np.outer(self.means, self.means)
        matrix, linear = np.zeros((p + 1, p + 1)), np.zeros((len(cross) - p, p + 1))
        inverse = 1 / scale
        np.multiply(cross[:p, :p], inverse, out=matrix[:p, :p])
        matrix[:p, :p] *= inverse[:, None]
        linear[:, :p] = cross[p:, :p] * inverse
        return GramObjective(self.loss, matrix, linear, cross[p:, p:].trace(), self.means[p:] * self.intercept)

    def mean_squared_error(self, path: Path) -> Array:
        """Each model's weighted mean squared residual on these rows, summed over responses."""
        p, support, slopes = self.p, path.support, path.slopes
        bias = self.means[p:] - path.intercepts - slopes @ self.mean[support]
        flat = slopes.reshape(bias.size, -1)
        image = (flat @ self.cross.take(support, axis=0).take(support, axis=1)).reshape(slopes.shape)
        spread = self.cross[p:, p:].trace() + (slopes * (image - 2 * self.cross[p:, support])).sum(axis=(1, 2))
        return np.maximum(spread, 0) + (bias**2).sum(axis=1)


def without_each(parts: Sequence[Moments]) -> list[Moments]:
    """For each part, all the others merged."""
    if len(parts) == 2:
        return [parts[1], parts[0]]
    before, after = [parts[0]], [parts[-1]]
    for early, late in zip(parts[1:-1], parts[-2:0:-1]):
        before.append(before[-1] + early)
        after.append(after[-1] + late)
    return [after[-1], *(a + b for a, b in zip(before, after[-2::-1])), before[-1]]
