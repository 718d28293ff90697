"""Thin plate regression splines (Wood, 2003), for one variable or two.

A full thin plate spline has a radial function at each distinct value. The basis keeps the k leading eigenvectors of the
matrix of those functions at those values, less the part that straight lines can make.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from penreg.arrays import CHUNK, TINY, Array, pieces
from penreg.design.smooths.basis import SHRINKAGE, Penalties, SmoothBasis, diagonalised, distinct_values
from penreg.errors import PenregError
from penreg.threads import one_blas_thread

MOST_KNOTS = 2000  # as in mgcv
SETTLED = 1e-7  # what is left of the last eigenvector's equation, beside its eigenvalue
ROUNDING = 1e-14  # the same, beside the largest eigenvalue
MOST_ROUNDS = 50
SPARE_VECTORS = 12  # at the least. Eigenvalues fall as the fourth power of their rank, so each round gains a digit.


class _Spectrum(NamedTuple):
    """The leading eigenvectors of the radial functions at the knots."""

    knots: Array
    values: Array
    vectors: Array
    lines: Array  # the products of the constant and of each variable with those vectors

    @classmethod
    def of(cls, x: Array, k: int) -> _Spectrum:
        distinct = distinct_values(x, k)
        knots = distinct[:, _knots_among(distinct)] - x.mean(axis=1)[:, None]
        lines = np.vstack([np.ones(knots.shape[1]), knots / np.maximum(x.std(axis=1), TINY)[:, None]])
        if np.linalg.matrix_rank(lines) < len(lines):
            raise PenregError("its two variables lie on one line. Smooth one of them")
        with one_blas_thread():  # these matrices are too thin to share
            values, vectors = _leading_on_a_line(knots[0], k) if len(x) == 1 else _leading_on_a_plane(knots, k)
        return cls(knots, values, vectors, lines @ vectors)

    @property
    def curved(self) -> Array:
        """The combinations of the vectors that are orthogonal to the lines, by Householder's reflections."""
        return np.linalg.qr(self.lines.T, mode="complete")[0][:, len(self.lines) :]

    def rising(self) -> _Spectrum:
        order = np.argsort(self.values)
        return _Spectrum(self.knots, self.values[order], self.vectors[:, order], self.lines[:, order])


@dataclass(frozen=True)
class ThinPlate(SmoothBasis):
    centre: Array
    spread: Array  # of each variable
    knots: Array  # less the centre, with a row for each variable
    loadings: Array  # of each function on the knots' radial functions
    roughness: Array  # each function's own penalty

    name = "tp"

    @classmethod
    def learn(cls, x: Array, k: int) -> Self:
        return cls._of(x, _Spectrum.of(x, k))

    @classmethod
    def beside_mgcvs(cls, x: Array, k: int) -> tuple[Self, Array]:
        """The basis, and a column for each of mgcv's curved functions, in its order, that makes it from ours."""
        found = _Spectrum.of(x, k).rising()  # mgcv's reflections work from the least eigenvalue upwards
        basis = cls._of(x, found)
        return basis, np.linalg.lstsq(basis.loadings.T, found.vectors @ found.curved[:, ::-1], rcond=None)[0]

    @classmethod
    def _of(cls, x: Array, found: _Spectrum) -> Self:
        curved, values = found.curved, found.values
        axes, roughness = diagonalised(curved.T @ (values[:, None] * curved), 0)
        loadings = (found.vectors @ curved @ axes).T / np.abs(values).max()
        return cls(x.mean(axis=1), x.std(axis=1), found.knots, loadings, roughness)

    @property
    def ranges(self) -> Array:
        return self.centre[:, None] + np.column_stack([self.knots.min(axis=1), self.knots.max(axis=1)])

    def functions(self, x: Array) -> Array:
        centred = x - self.centre[:, None]
        out = np.empty((len(self.loadings) + 1 + len(x), x.shape[1]))
        curved, out[len(self.loadings)], out[-len(x) :] = out[: len(self.loadings)], 1, centred / self.spread[:, None]
        if len(x) == 1:
            curved[:] = _sums_of_cubes(self.knots[0], self.loadings, centred[0])
        else:
            for part in pieces(x.shape[1], CHUNK / self.knots.shape[1]):
                curved[:, part] = self.loadings @ _radial(self.knots, centred[:, part])
        return out

    def penalties(self) -> Penalties:
        axes = np.eye(len(self.roughness) + 1 + len(self.knots))
        return Penalties(axes, np.pad(self.roughness, (0, 1 + len(self.knots)))[None], axes[len(self.roughness)])


@dataclass(frozen=True)
class ShrunkThinPlate(ThinPlate):
    """Its penalty falls lightly on straight lines too, so that the whole term can vanish."""

    of_lines: float = 0.0  # the penalty on the constant and on each standardised variable

    name = "ts"

    @classmethod
    def learn(cls, x: Array, k: int) -> Self:
        """The penalty's least eigenvalue depends on the basis. It is taken on mgcv's, at mean squares of 1."""
        basis, on_ours = cls.beside_mgcvs(x, k)
        parts = pieces(x.shape[1], CHUNK / k)
        squares = sum(((on_ours.T @ basis.functions(x[:, part])[: len(on_ours)]) ** 2).sum(axis=1) for part in parts)
        root = np.sqrt(basis.roughness)[:, None] * on_ours / np.sqrt(squares / x.shape[1])
        return replace(basis, of_lines=SHRINKAGE * float(np.linalg.svd(root, compute_uv=False)[-1]) ** 2)

    def penalties(self) -> Penalties:
        found = super().penalties()
        return found._replace(weights=np.where(found.weights > 0, found.weights, self.of_lines))


def _knots_among(points: Array) -> Array:
    """Which of the sorted distinct points are knots: one from each run of them.

    On a plane it is drawn at random, since every tenth point of a grid that is ten wide lies on one line.
    """
    count = points.shape[1]
    if len(points) == 1 or count <= MOST_KNOTS:
        return np.unique(np.linspace(0, count - 1, MOST_KNOTS).round().astype(int))
    edges = np.arange(MOST_KNOTS + 1) * count // MOST_KNOTS
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def _sums_of_cubes(knots: Array, loadings: Array, x: Array | None = None) -> Array:
    """loadings @ |knots - x|^3, by default at the knots. Between two knots it is a cubic, made of running sums."""
    places = slice(1, None) if x is None else np.searchsorted(knots, x, side="right")
    x, total = knots if x is None else x, 0
    running = np.zeros((len(loadings), len(knots) + 1))
    for factor in (1, -3 * knots, 3 * knots**2, -(knots**3)):
        np.cumsum(loadings * factor, axis=1, out=running[:, 1:])
        total = total * x + (2 * running - running[:, -1:])[:, places]
    return np.asarray(total)


def _leading_on_a_line(knots: Array, k: int) -> tuple[Array, Array]:
    """By subspace iteration, from the cosines that the eigenvectors resemble."""
    count = min(k + max(k, SPARE_VECTORS), len(knots))
    images = np.cos(np.pi * np.outer(np.arange(count), np.arange(len(knots)) + 0.5) / len(knots))
    for _ in range(MOST_ROUNDS):
        span = np.linalg.qr(images.T)[0].T
        images = _sums_of_cubes(knots, span)
        values, rotation = np.linalg.eigh(images @ span.T)
        order = np.argsort(-np.abs(values))
        values, rotation = values[order], rotation[:, order].T
        vectors, images = rotation[:k] @ span, rotation @ images
        unmet = np.linalg.norm(images[:k] - values[:k, None] * vectors, axis=1)
        if (unmet <= SETTLED * np.abs(values[:k]) + ROUNDING * abs(values[0])).all():
            break
    return values[:k], vectors.T


def _radial(knots: Array, x: Array) -> Array:
    """r^2 log(r), up to a factor."""
    squares = (knots[0, :, None] - x[0]) ** 2 + (knots[1, :, None] - x[1]) ** 2
    return squares * np.log(squares + TINY)


def _leading_on_a_plane(knots: Array, k: int) -> tuple[Array, Array]:
    from scipy.sparse.linalg import eigsh

    matrix = _radial(knots, knots)
    if 4 * k < len(matrix):  # with more, Lanczos's method gains nothing on a whole decomposition
        return eigsh(matrix, k, v0=np.random.default_rng(0).standard_normal(len(matrix)), tol=SETTLED)
    values, vectors = np.linalg.eigh(matrix)
    leading = np.argsort(-np.abs(values))[:k]
    return values[leading], vectors[:, leading]
