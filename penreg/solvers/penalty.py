"""Penalties on standardised coefficients of shape (responses, columns).

The strengths `l1` and `l2` change along a path; the factors that multiply them belong to the columns.
A score is minus the gradient of the smooth part.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.solvers.storage import kernels


class Penalty:
    """The elastic net: sum of l1 f1 |b| + l2 f2 b^2 / 2, between limits."""

    grouped = False

    def __init__(self, factors: Array, limited: bool = False) -> None:
        self.factors = factors
        self.l1, self.l2, self.lower, self.upper = factors
        self.limited = limited

    def take(self, columns: Array) -> Penalty:
        return Penalty(self.factors.take(columns, axis=1), self.limited)

    def whole(self, mask: Array) -> Array:
        """A mask of columns, widened to those that must enter with them."""
        return mask

    def magnitude(self, coef: Array) -> Array:
        return np.abs(coef)

    def value(self, coef: Array, l1: float, l2: float) -> float:
        return float((l1 * self.l1 * np.abs(coef) + l2 / 2 * self.l2 * coef**2).sum())

    def change(self, coef: Array, move: Array, l1: float, l2: float) -> float:
        """What a move adds to the value, without the rounding of a difference of values."""
        squares = move * (2 * coef + move)
        lengths = np.maximum(self.magnitude(coef) + self.magnitude(coef + move), 1e-150)
        return float((squares * (l1 * self.l1 / lengths + l2 / 2 * self.l2)).sum())

    def gradient(self, coef: Array, l1: float, l2: float) -> Array:
        """The gradient in the non-zero coefficients."""
        return l1 * self.l1 * np.sign(coef) + l2 * self.l2 * coef

    def hessian(self, coef: Array, l1: float, l2: float) -> Array:
        """The Hessian in the flattened coefficients, where they are not zero."""
        return np.diag(np.tile(l2 * self.l2, len(coef)))

    def pull(self, score: Array) -> Array:
        """What each zero coefficient's L1 threshold must hold back."""
        if self.limited:
            return np.maximum(score * (self.upper > 0), -score * (self.lower < 0))
        return self.magnitude(score)

    def violation(self, coef: Array, score: Array, l1: Any, l2: Any) -> Array:
        """Each coefficient's distance to the subdifferential."""
        threshold = l1 * self.l1
        smooth = score - l2 * self.l2 * coef
        if not self.limited:
            return np.maximum(np.abs(smooth - threshold * np.sign(coef)) - threshold * (coef == 0), 0)
        up = (smooth - np.where(coef >= 0, threshold, -threshold)) * (coef < self.upper)
        down = (np.where(coef > 0, threshold, -threshold) - smooth) * (coef > self.lower)
        return np.maximum(np.maximum(up, down), 0)

    def relative_violation(
        self, coef: Array, score: Array, l1: float, l2: float, yardstick: Array
    ) -> tuple[Array, float]:
        """The same in units of `yardstick`, and the worst of them."""
        if self.grouped:
            out = self.violation(coef, score, l1, l2) / yardstick
            return out, float(out.max(initial=0))
        out = np.empty(coef.shape)
        return out, kernels("active_set").violations(coef, score, self.factors, l1, l2, yardstick, out)

    def prox(self, coef: Array, l1: float, l2: float) -> Array:
        threshold = l1 * self.l1
        shrunk = (coef - np.minimum(np.maximum(coef, -threshold), threshold)) / (1 + l2 * self.l2)
        return np.clip(shrunk, self.lower, self.upper) if self.limited else shrunk

    def confine(self, coef: Array, reference: Array) -> Array:
        """`coef` within the limits, and zero wherever it has left the sign of `reference`."""
        kept = coef * ((coef * reference > 0) | (self.l1 == 0))
        return np.clip(kept, self.lower, self.upper) if self.limited else kept


class GroupPenalty(Penalty):
    """Sum over groups of l1 f1 ||b|| + l2 f2 ||b||^2 / 2. A group is a run of columns, in every response."""

    grouped = True

    def __init__(self, factors: Array, group: Array) -> None:
        super().__init__(factors)
        self.group = group

    @cached_property
    def edges(self) -> Array:
        return np.flatnonzero(np.diff(self.group, prepend=-1, append=-1))

    @cached_property
    def widths(self) -> Array:
        return np.diff(self.edges)

    def take(self, columns: Array) -> GroupPenalty:
        return GroupPenalty(self.factors.take(columns, axis=1), self.group[columns])

    def total(self, values: Array) -> Array:
        """Sums within groups and across responses, repeated for each column."""
        sums = np.add.reduceat(values.sum(axis=-2, keepdims=True), self.edges[:-1], axis=-1)
        return np.repeat(sums, self.widths, axis=-1)

    def whole(self, mask: Array) -> Array:
        return self.total(mask[None])[0] > 0

    def magnitude(self, coef: Array) -> Array:
        return np.sqrt(self.total(coef * coef))

    def value(self, coef: Array, l1: float, l2: float) -> float:
        norms = self.magnitude(coef)[0]
        return float((l1 * self.l1 * norms + l2 / 2 * self.l2 * norms**2)[self.edges[:-1]].sum())

    def gradient(self, coef: Array, l1: float, l2: float) -> Array:
        return coef * (l1 * self.l1 / np.maximum(self.magnitude(coef), 1e-150) + l2 * self.l2)

    def hessian(self, coef: Array, l1: float, l2: float) -> Array:
        norms = np.maximum(self.magnitude(coef), 1e-150)
        across = np.tile((l1 * self.l1 / norms)[0], len(coef))
        along, group = (coef / norms).ravel() * np.sqrt(across), np.tile(self.group, len(coef))
        result = np.outer(along, -along)
        result *= group[:, None] == group
        result.flat[:: len(result) + 1] += across + np.tile(l2 * self.l2, len(coef))
        return result

    def violation(self, coef: Array, score: Array, l1: float, l2: float) -> Array:
        resting = self.total(coef != 0) == 0
        distance = self.magnitude(score - self.gradient(coef, l1, l2)) - l1 * self.l1 * resting
        return np.broadcast_to(np.maximum(distance, 0), coef.shape)

    def prox(self, coef: Array, l1: float, l2: float) -> Array:
        shrink = np.maximum(1 - l1 * self.l1 / np.maximum(self.magnitude(coef), 1e-150), 0)
        return coef * shrink / (1 + l2 * self.l2)

    def confine(self, coef: Array, reference: Array) -> Array:
        return coef * ((self.total(coef * reference) > 0) | (self.l1 == 0))
