"""A penalty as the solvers see it: a function of coefficients of shape (responses, columns), at a strength.

The strength is lambda on the "mean" scale. A score is minus the gradient of the loss.
"""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from penreg.arrays import Array


def weight_table(factor: Array, l1_share: float, lower: Array, upper: Array) -> Array:
    """The rows of a `PenaltyFunction`'s table, for penalty factors that are shared between L1 and ridge parts."""
    return np.array([l1_share * factor, (1 - l1_share) * factor, lower, upper, factor])


class PenaltyFunction:
    """A subclass gives `value`, `gradient` and `prox`. Near zero it must grow as strength * threshold * |b|."""

    is_convex = True
    coordinatewise = True  # each coefficient enters alone
    nearly_entering = 0.5  # a zero coefficient joins a Hessian when its score reaches this share of its threshold
    plain_ridge = False  # it is a sum of squares of the columns' own coefficients, without limits

    def __init__(self, table: Array, limited: bool = False) -> None:
        self.table, self.limited = table, limited
        # The first two are for a strength of 1. `factor` is what `threshold` would be without a ridge part.
        self.threshold, self.ridge, self.lower, self.upper, self.factor = table[:5]

    def take(self, columns: Array) -> Self:
        """The same penalty on some whole blocks of its columns."""
        return type(self)(self.table.take(columns, axis=1), self.limited)

    def value(self, coef: Array, strength: float) -> float:
        raise NotImplementedError

    def gradient(self, coef: Array, strength: Any) -> Array:
        """The gradient where a coefficient is not zero, and 0 where it is."""
        raise NotImplementedError

    def prox(self, coef: Array, strength: float, step: float) -> Array:
        """The b, within the limits, that minimises step * value(b) + ||b - coef||^2 / 2."""
        raise NotImplementedError

    def hessian(self, coef: Array, strength: float) -> Array:
        """The Hessian in the flattened coefficients, for a penalty that `has_edf`."""
        raise NotImplementedError

    def whole_blocks(self, mask: Array) -> Array:
        """A mask of columns, widened to those that must enter with them."""
        return mask

    def magnitude(self, coef: Array) -> Array:
        """The size of the block that each coefficient belongs to."""
        return np.abs(coef)

    def is_free(self, coef: Array) -> Array:
        """Which coefficients would move if the data did, limits apart."""
        return np.broadcast_to(self.magnitude(coef) > 0, coef.shape)

    def dual_norm(self, score: Array) -> Array:
        """Without limits, a block stays zero while this is at most strength * threshold."""
        return self.magnitude(score)

    def dual_norm_within_limits(self, score: Array) -> Array:
        """The same, with only the directions that the limits leave open."""
        if not self.limited:
            return self.dual_norm(score)
        blocked = np.where(score > 0, self.upper == 0, self.lower == 0)
        return self.dual_norm(np.where(blocked, 0.0, score))

    def violation(self, coef: Array, score: Array, strength: Any) -> Array:
        """Each coefficient's distance to the subdifferential."""
        unmet = score - self.gradient(coef, strength)
        held = np.where(coef == 0, strength * self.threshold, 0.0)
        if self.limited:
            blocked = np.where(unmet > 0, coef >= self.upper, coef <= self.lower)
            unmet[blocked] = 0
        return np.maximum(np.abs(unmet) - held, 0)

    def scaled_violation(self, coef: Array, score: Array, strength: float, scale: Array) -> tuple[Array, float]:
        """The same in units of `scale`, and the worst of them, which is infinite if a score is NaN."""
        violation = self.violation(coef, score, strength) / scale
        worst = float(violation.max(initial=0))
        return violation, np.inf if np.isnan(worst) else worst

    def within_limits(self, coef: Array) -> Array:
        return np.clip(coef, self.lower, self.upper) if self.limited else coef

    def confine(self, coef: Array, reference: Array) -> Array:
        """`coef` within the limits, and zero wherever it has crossed a corner on its way from `reference`."""
        return self.within_limits(np.where((coef * reference > 0) | (self.threshold == 0), coef, 0.0))
