"""CR2: clustered scores without the bias that a fit leaves in its residuals, and their degrees of freedom.

The method is Bell and McCaffrey's (2002), with Pustejovsky and Tipton's (2018) joint tests. Were the rows independent,
the residuals would have the covariance  I - U S U',  for a few columns U. Each cluster's are multiplied by the inverse
root of their own block of it. Nothing here is as large as a cluster's rows by its rows, unless those are few.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from penreg.arrays import CHUNK, TINY, Array, pieces
from penreg.factoring import Spanning
from penreg.posterior.leverage import WHOLE, of_equal_size

SPANNED = 1e-12  # an eigenvalue of the columns' correlations that is zero but for rounding
# Two clusters' residuals are correlated through the fit. That is counted for as many clusters, from those of most
# leverage, as these many numbers allow. The rest are so many that it would hardly move a quantile of t.
MOST_LEADING, MOST_SHARED, WIDEST_PRODUCT = 5000, 2**23, 3000
SLIGHT, SERIES = 1e-3, (3 / 8, 1 / 2)  # below this leverage, two terms give the inverse root to nine digits


class WorkingRows(NamedTuple):
    """A least-squares fit that stands for any other: the scores are `x` times the weighted `residuals`."""

    x: Array
    residuals: Array
    clusters: Array
    weights: Array | None = None  # of rows that are taken to have one variance whatever their weight
    ridge: Array | None = None  # on each column's coefficient
    others: Array | None = None  # further columns of the model, whose scores are not wanted
    inflated: Array | None = None  # `x` as it acts within a cluster, where the model has effects that are no columns
    whole: float = WHOLE  # the leverage from which a residual is zero by construction


@dataclass(frozen=True)
class ClusterDf:
    """What the degrees of freedom of any estimate need. Each array's last axis is that of the scores."""

    own: Sequence[Array]  # for clusters of each size, a root of each one's expected part of the variance
    shared: Array  # for the clusters of most leverage, how their adjusted columns lie along U
    middle: Array  # S
    expected: Array  # the sum of those parts
    on_scores: Array  # how each parameter moves with the scores

    def after(self, mapping: Array) -> ClusterDf:
        """The same for parameters that are some combinations of these."""
        return replace(self, on_scores=mapping @ self.on_scores)

    @property
    def work(self) -> int:
        """The products that one estimate takes."""
        return self.shared.size + sum(each.size for each in self.own)

    def expected_variances(self) -> Array:
        """Each parameter's clustered variance, as it would be on average for independent rows of variance 1."""
        return ((self.on_scores @ self.expected) * self.on_scores).sum(axis=1)

    def of(self, gradients: Array) -> Array:
        """Hotelling's degrees of freedom for each of some tests. With one row each, they are Satterthwaite's.

        `gradients` has the shape (tests, rows, parameters). A test of which the clusters say nothing gets NaN.
        """
        tests, q, _ = gradients.shape
        directions = np.nan_to_num(gradients) @ self.on_scores
        directions /= np.linalg.norm(directions, axis=-1, keepdims=True) + TINY
        values, vectors = np.linalg.eigh(directions @ self.expected @ directions.mT)
        is_known = values[:, 0] > SPANNED * np.maximum(values[:, -1], SPANNED * self.expected.trace())
        white, df = (vectors.mT @ directions)[is_known] / np.sqrt(values[is_known, :, None]), np.full(tests, np.nan)
        parts = pieces(len(white), 16 * CHUNK * white.shape[-1] / (q * self.work))
        spreads = [self._within(white[part]) + self._between(white[part]) for part in parts]
        df[is_known] = q * (q + 1) / np.concatenate([[], *spreads])
        return df

    @cached_property
    def bound(self) -> Array:
        """Two maps of a gradient. The ratio of their images' squared lengths is at most its degrees of freedom.

        This is Cauchy and Schwarz's inequality for each cluster. The maps are sums over clusters, so they may be saved.
        """
        values, vectors = np.linalg.eigh(self.expected)
        white = vectors * np.where(values > SPANNED * values.sum(), np.abs(values + TINY) ** -0.5, 0)
        shared = _times(self.shared, white)
        turned, total = self.middle @ shared, np.zeros(white.shape)
        for roots in (_times(each, white) for each in self.own):
            total += np.tensordot(roots, roots @ roots.mT @ roots, ((0, 1), (0, 1)))
        total += np.tensordot(turned, np.tensordot(shared, shared, ((0, 2), (0, 2))) @ turned, ((0, 1), (0, 1)))
        itself = shared.mT @ turned
        spreads, axes = np.linalg.eigh(total - np.tensordot(itself, itself, ((0, 1), (0, 1))))
        images = self.on_scores @ self.expected @ white
        return np.array([images, images @ axes * np.sqrt(np.abs(spreads))])

    def _within(self, white: Array) -> Array:
        total = np.zeros(len(white))
        for roots in self.own:
            images = _images(roots, white)
            squared_traces = np.einsum("tgrq,tgrq->tg", images, images) ** 2
            if 1 in images.shape[2:]:
                total += 2 * squared_traces.sum(axis=1)
            else:
                products = images.mT @ images if images.shape[3] < images.shape[2] else images @ images.mT
                total += squared_traces.sum(axis=1) + (products**2).sum(axis=(1, 2, 3))
        return total

    def _between(self, white: Array) -> Array:
        """Over pairs of clusters, the squared trace of their covariance plus the trace of its square."""
        (tests, q, _), k = white.shape, len(self.middle)
        shared = self.shared if k * q <= WIDEST_PRODUCT else self.shared[: max(WIDEST_PRODUCT // q, 1)]
        left, right, count = _images(shared, white), _images(shared, white, self.middle), len(shared)
        if count <= k:
            pairs = left.mT.reshape(tests, -1, k) @ right.mT.reshape(tests, -1, k).mT
            pairs = pairs.reshape(tests, count, q, count, q) * (1 - np.eye(count))[:, None, :, None]
            return np.einsum("tgahb,tgbha->t", pairs, pairs) + (np.einsum("tgaha->tgh", pairs) ** 2).sum(axis=(1, 2))
        flat = [each.reshape(tests, count, k * q) for each in (left, right)]
        first, second = ((each.mT @ each).reshape(tests, k, q, k, q) for each in flat)
        itself = np.einsum("tgka,tgkb->tgab", left, right)
        of_itself = np.einsum("tgab,tgba->t", itself, itself) + (np.einsum("tgaa->tg", itself) ** 2).sum(axis=1)
        return np.einsum("tiajb,tiajb->t", first, second + second.swapaxes(2, 4)) - of_itself


def _images(blocks: Array, directions: Array, before: Array | None = None) -> Array:
    """Each cluster's block times each test's directions, with the shape (tests, clusters, rows, directions)."""
    (count, height, width), (tests, q, _) = blocks.shape, directions.shape
    images = (directions.reshape(-1, width) @ blocks.reshape(-1, width).T).reshape(tests, q, count, height)
    return np.moveaxis(images if before is None else (images.reshape(-1, height) @ before).reshape(images.shape), 1, -1)


def adjusted_scores(rows: WorkingRows, bread: Array) -> tuple[Array, ClusterDf]:
    """A row of scores for each cluster, and the degrees of freedom of the parameters `bread` times those."""
    u, middle, to_scores = _residual_columns(rows)
    k, width, count = len(middle), len(bread), int(rows.clusters.max()) + 1
    sizes = np.bincount(rows.clusters, np.einsum("ij,ij->i", u, u))
    place, kept = np.argsort(np.argsort(-sizes)), min(count, MOST_LEADING, max(MOST_SHARED // (k * width), 1))
    is_slight = (place >= kept) & (kept < count and sizes * np.linalg.norm(middle, 2) < SLIGHT)
    scores, shared, own = np.empty((count, width)), np.empty((kept, k, width)), []
    for by_series in (False, True):
        for index in of_equal_size(rows.clusters, is_slight == by_series):
            members, (block, residuals) = rows.clusters[index[:, 0]], _shortened(u, rows.residuals, index)
            turned, targets = _times(block, middle), _times(block, to_scores)
            if by_series:
                adjusted = residuals * SERIES[0]
                for term in (*SERIES[1:], 1):
                    adjusted = term * residuals + turned @ (block.mT @ adjusted)
                scores[members] = (adjusted.mT @ targets)[:, 0]
                own.append(targets)
                continue
            leverages, axes = np.linalg.eigh(turned @ block.mT)
            targets = (leverages < rows.whole)[..., None] * (axes.mT @ targets)
            inflated = axes @ (targets / np.sqrt(np.maximum(1 - leverages, 1 - WHOLE))[..., None])
            scores[members], is_kept = (residuals.mT @ inflated)[:, 0], place[members] < kept
            shared[place[members[is_kept]]] = block[is_kept].mT @ inflated[is_kept]
            own.append(targets)
    flat = (each.reshape(-1, width) for each in own)
    return scores, ClusterDf(own, shared, middle, np.sum([each.T @ each for each in flat], axis=0), bread)


def _times(blocks: Array, matrix: Array) -> Array:
    return (blocks.reshape(-1, len(matrix)) @ matrix).reshape(*blocks.shape[:2], -1)


def _residual_columns(rows: WorkingRows) -> tuple[Array, Array, Array]:
    """U and S, and the combinations of U that are the weighted columns of `x`."""
    x, width = rows.x if rows.others is None else np.hstack([rows.x, rows.others]), rows.x.shape[1]
    unit = 1.0 if rows.weights is None else rows.weights.mean()
    weighted = x if rows.weights is None else x * (rows.weights / unit)[:, None]
    ridge = np.zeros(x.shape[1]) if rows.ridge is None else np.pad(rows.ridge / unit, (0, x.shape[1] - width))
    gram = x.T @ weighted + np.diag(ridge)
    scale = np.sqrt(gram.diagonal() + TINY)
    found = Spanning.of(gram / scale / scale[:, None], SPANNED)
    basis, back, one = found.basis / scale[:, None], (found.root * scale[:, None])[:width].T, np.eye(len(found.kept))
    if rows.inflated is not None:
        x, weighted = rows.inflated, rows.inflated * (1 if rows.weights is None else rows.weights[:, None] / unit)
    if rows.weights is None:
        return x @ basis, one + basis.T * ridge @ basis, back
    u = np.hstack([x @ basis, weighted := weighted @ basis])
    return u, np.block([[-weighted.T @ weighted, one], [one, 0 * one]]), np.vstack([0 * back, unit * back])


def _shortened(u: Array, residuals: Array, index: Array) -> tuple[Array, Array]:
    """Some clusters' rows of U and of the residuals, or fewer rows with the same cross-products."""
    block, residuals = u[index], residuals[index][..., None]
    if index.shape[1] <= u.shape[1] + 1:
        return block, residuals
    unit = (np.linalg.norm(residuals, axis=1, keepdims=True) + TINY) / (np.abs(block[:, 0]).max() or 1)
    cross = block.mT @ (residuals := residuals / unit)
    values, vectors = np.linalg.eigh(np.block([[block.mT @ block, cross], [cross.mT, residuals.mT @ residuals]]))
    short = np.sqrt(np.maximum(values, 0))[..., None] * vectors.mT
    return short[..., :-1], short[..., -1:] * unit
