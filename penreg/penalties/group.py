"""The group lasso on orthonormalised terms: L1 is the sum of sqrt(rank / n) * ||X_term b_term||."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.losses.base import Loss
from penreg.penalties.base import DesignTerms, Penalty
from penreg.penalties.coordinates import Coordinates
from penreg.penalties.function import PenaltyFunction, weight_table
from penreg.penalties.orthonormal import orthonormal_coordinates
from penreg.problem.objective import Objective

WIDEST_TERM = 2000  # columns, which take a second or two to orthonormalise in every fold
SHORTEST = 1e-150  # stands for a norm of zero in a divisor


def refuse_limits(penalty: Penalty) -> None:
    if penalty.limited:
        raise PenregError("Limits cannot be combined with a penalty on whole groups of coefficients. Leave them out.")


@dataclass(frozen=True)
class GroupLasso(Penalty):
    name = "group"
    title = "Group-lasso"
    by_term = True
    orthonormalises = True
    has_edf = True
    needs_centred_contrasts = True

    def for_design(self, terms: DesignTerms, loss: Loss) -> Self:
        refuse_limits(self)
        if loss.n_responses > 1 or not loss.smooth:
            raise PenregError(
                f'penalty="group" needs a smooth loss with one response, not {loss.title}. Use the lasso.'
            )
        widths = np.bincount(terms.term_of)
        if widths.max(initial=0) > WIDEST_TERM:
            raise PenregError(
                f'{terms.term_labels[widths.argmax()]} has {widths.max():,} columns, and penalty="group" takes up to '
                f"{WIDEST_TERM:,} in a term. Merge levels, or use the lasso."
            )
        return replace(self, terms=terms.term_of)

    def describe(self, standardize: bool) -> str:
        return f"group (alpha = {self.alpha:.4g}), each term orthonormalised"

    def coordinates(self, columns: Coordinates, objective: Objective) -> Coordinates:
        assert self.terms is not None
        usable = np.flatnonzero(columns.usable[:-1])
        members = usable[np.argsort(self.terms[usable], kind="stable")]
        return orthonormal_coordinates(objective, columns, members, self.terms[members], columns.factor[members])

    def function(self, coordinates: Coordinates, l1_share: float) -> PenaltyFunction:
        assert coordinates.term is not None
        table = weight_table(coordinates.factor, l1_share, coordinates.lower, coordinates.upper)
        function = GroupFunction(table, coordinates.term)
        root_rank = np.sqrt(np.repeat(function.widths, function.widths))
        function.threshold *= root_rank
        function.factor *= root_rank
        return function


class GroupFunction(PenaltyFunction):
    """strength * sum(threshold * ||b|| + ridge * ||b||^2 / 2). A group is a run of columns, in every response."""

    coordinatewise = False
    nearly_entering = 0.8  # the norm of several noisy scores is seldom far below its threshold

    def __init__(self, table: Array, group: Array) -> None:
        super().__init__(table)
        self.group = group

    def take(self, columns: Array) -> Self:
        return type(self)(self.table.take(columns, axis=1), self.group[columns])

    @cached_property
    def edges(self) -> Array:
        """Where each group starts, and where the last one ends."""
        return np.flatnonzero(np.diff(self.group, prepend=-1, append=-1))

    @cached_property
    def widths(self) -> Array:
        return np.diff(self.edges)

    def sums(self, values: Array) -> Array:
        """Sums within groups and across responses."""
        return np.add.reduceat(values.sum(axis=-2), self.edges[:-1], axis=-1)

    def _sums_by_column(self, values: Array) -> Array:
        return np.repeat(self.sums(values), self.widths, axis=-1)[..., None, :]

    def whole_blocks(self, mask: Array) -> Array:
        return self._sums_by_column(mask[None])[0] > 0

    def magnitude(self, coef: Array) -> Array:
        return np.sqrt(self._sums_by_column(coef * coef))

    def value(self, coef: Array, strength: float) -> float:
        squares, firsts = self.sums(coef * coef), self.edges[:-1]
        return strength * float(self.threshold[firsts] @ np.sqrt(squares) + self.ridge[firsts] @ squares / 2)

    def gradient(self, coef: Array, strength: Any) -> Array:
        return coef * (strength * (self.threshold / np.maximum(self.magnitude(coef), SHORTEST) + self.ridge))

    def hessian(self, coef: Array, strength: float) -> Array:
        # A norm curves across its own direction, and not along it.
        responses, norms = len(coef), np.maximum(self.magnitude(coef), SHORTEST)
        across = np.tile((strength * self.threshold / norms)[0], responses)
        along, group = (coef / norms).ravel() * np.sqrt(across), np.tile(self.group, responses)
        within_groups = np.where(group[:, None] == group, np.outer(along, along), 0.0)
        return np.diag(across + np.tile(strength * self.ridge, responses)) - within_groups

    def violation(self, coef: Array, score: Array, strength: Any) -> Array:
        held = np.where(self._sums_by_column(coef != 0) == 0, strength * self.threshold, 0.0)
        distance = self.magnitude(score - self.gradient(coef, strength)) - held
        return np.broadcast_to(np.maximum(distance, 0), coef.shape)

    def prox(self, coef: Array, strength: float, step: float) -> Array:
        kept = 1 - step * strength * self.threshold / np.maximum(self.magnitude(coef), SHORTEST)
        return coef * np.maximum(kept, 0) / (1 + step * strength * self.ridge)

    def confine(self, coef: Array, reference: Array) -> Array:
        return np.where((self._sums_by_column(coef * reference) > 0) | (self.threshold == 0), coef, 0.0)
