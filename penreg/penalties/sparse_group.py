"""The sparse group lasso (Simon, Friedman, Hastie and Tibshirani, 2013), which selects terms, and columns in them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp

from penreg.arrays import Array
from penreg.errors import PenregError, number
from penreg.losses.base import Loss
from penreg.penalties.base import DesignTerms, Penalty
from penreg.penalties.coordinates import Basis, Coordinates
from penreg.penalties.function import PenaltyFunction, weight_table
from penreg.penalties.group import SHORTEST, GroupFunction
from penreg.problem.objective import Objective

MOST_STEPS = 100  # of Newton's method for a dual norm, which seldom takes ten
SETTLED = 1e-14


@dataclass(frozen=True)
class SparseGroupLasso(Penalty):
    """L1 is (1 - asparse) * sum(sqrt(columns) * ||b_term||) + asparse * sum(|b|)."""

    asparse: float = 0.05

    name = "sparsegroup"
    title = "Sparse-group-lasso"
    own_arguments: ClassVar[Mapping[str, Any]] = {"asparse": asparse}
    by_term = True
    has_edf = True

    @classmethod
    def read(cls, name: str, alpha: float | None, loss: Loss, **own: Any) -> Self:
        return super().read(name, alpha, loss, asparse=number("asparse", own["asparse"], 0, 1))

    def for_design(self, terms: DesignTerms, loss: Loss) -> Self:
        self.need_smooth(loss)
        for limits in (self.lower, self.upper):
            if limits is not None and limits[np.isfinite(limits)].any():
                raise PenregError('penalty="sparsegroup" takes only limits of 0. Use those, or the lasso.')
        return replace(self, terms=terms.term_of)

    @classmethod
    def from_settings(cls, alpha: float, saved: Mapping[str, Any]) -> Self:
        return cls(alpha, asparse=float(saved["asparse"]))

    def describe(self, standardize: bool) -> str:
        return super().describe(standardize).replace("(", f"(asparse = {self.asparse:g}, ", 1)

    def coordinates(self, columns: Coordinates, objective: Objective) -> Coordinates:
        """The usable columns, with each term's side by side."""
        assert self.terms is not None
        usable, count = np.flatnonzero(columns.usable[:-1]), len(columns.usable)
        order = np.append(usable[np.argsort(self.terms[usable], kind="stable")], count - 1)
        term = np.append(self.terms, self.terms.max(initial=0) + 1)[order]
        if np.array_equal(order, np.arange(count)):
            return replace(columns, term=term)
        picking = sp.eye_array(count, format="csc")[:, order]
        vectors = (each[order] for each in (columns.usable, columns.size, columns.factor, columns.lower, columns.upper))
        usable, size, factor, lower, upper = vectors
        return Coordinates(
            usable, size, factor, lower, upper, columns.limited, term, Basis(picking, picking, picking[:, :0])
        )

    def function(self, coordinates: Coordinates, l1_share: float) -> PenaltyFunction:
        assert self.terms is not None and coordinates.term is not None
        root_width = np.sqrt(np.append(np.bincount(self.terms, minlength=1), 1))[coordinates.term]
        table = weight_table(coordinates.factor, l1_share, coordinates.lower, coordinates.upper)
        shares = np.full(len(root_width), 1 - self.asparse), self.asparse / root_width
        function = SparseGroupFunction(np.vstack([table, *shares]), coordinates.term, coordinates.limited)
        function.threshold *= root_width
        function.factor *= root_width
        return function


def _soft(values: Array, threshold: Array) -> Array:
    return values - np.clip(values, -threshold, threshold)


class SparseGroupFunction(GroupFunction):
    """Two more rows of its table give the shares of `threshold` on a group's norm, and on each coefficient."""

    whole_groups = False

    @property
    def norm_threshold(self) -> Array:
        return self.threshold * self.table[5]

    @property
    def own_threshold(self) -> Array:
        return self.threshold * self.table[6]

    def value(self, coef: Array, strength: float) -> float:
        return super().value(coef, strength) + strength * float((self.own_threshold * np.abs(coef)).sum())

    def gradient(self, coef: Array, strength: Any) -> Array:
        return super().gradient(coef, strength) + strength * self.own_threshold * np.sign(coef)

    def is_free(self, coef: Array) -> Array:
        return np.where(self.own_threshold > 0, coef != 0, super().is_free(coef))

    def unmet(self, coef: Array, score: Array, strength: Any) -> Array:
        unmet = super().unmet(coef, score, strength)
        at_zero = self.within_limits(_soft(unmet, strength * self.own_threshold))
        return np.where(coef == 0, at_zero, unmet)

    def dual_norm(self, score: Array) -> Array:
        """The t at which the score, less t times each coefficient's share, has t times the norm's share for a norm."""
        size, (of_norm, of_own) = np.abs(score), self.table[5:]
        root = np.zeros((*score.shape[:-2], 1, score.shape[-1]))
        for _ in range(MOST_STEPS):  # the excess is convex and falling, so these steps rise to its root
            left = np.maximum(size - root * of_own, 0)
            norm = self.magnitude(left)
            fall = self._sums_by_column(left * of_own) / np.maximum(norm, SHORTEST) + of_norm
            step = (norm - root * of_norm) / np.maximum(fall, SHORTEST)
            root += step
            if not (step > SETTLED * root).any():
                break
        return root

    def prox(self, coef: Array, strength: float, step: float) -> Array:
        return super().prox(self.within_limits(_soft(coef, step * strength * self.own_threshold)), strength, step)

    def confine(self, coef: Array, reference: Array) -> Array:
        return PenaltyFunction.confine(self, coef, reference)
