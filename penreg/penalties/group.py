"""The group lasso on orthonormalised terms: L1 is the sum of sqrt(rank / n) * ||X_term b_term||."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError, flag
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
    """The group lasso. With `hierarchy`, each term has a part in the span of itself and the terms `within` it."""

    hierarchy: bool = False
    within: Sequence[Sequence[int]] = ()

    name = "group"
    title = "Group-lasso"
    own_arguments: ClassVar[Mapping[str, Any]] = {"hierarchy": hierarchy}
    by_term = True
    orthonormalises = True

    @classmethod
    def read(cls, name: str, alpha: float | None, loss: Loss, **own: Any) -> Self:
        return super().read(name, alpha, loss, hierarchy=flag("hierarchy", own["hierarchy"]))

    def for_design(self, terms: DesignTerms, loss: Loss) -> Self:
        refuse_limits(self)
        self.need_smooth(loss)
        widths, within = np.bincount(terms.term_of), []
        for term in range(len(widths)) if self.hierarchy else ():
            if missing := terms.missing_margin(term):
                raise PenregError(
                    f"With hierarchy=True, {terms.term_labels[term]} needs {missing} in the formula too. Add it, or "
                    "cross the variables with *."
                )
            within.append(terms.terms_within(term))
        if within:
            widths = np.array([widths[inner].sum() for inner in within])
        if widths.max(initial=0) > WIDEST_TERM:
            raise PenregError(
                f'{terms.term_labels[widths.argmax()]} has {widths.max():,} columns, and penalty="group" takes up to '
                f"{WIDEST_TERM:,} in a term. Merge levels, or use the lasso."
            )
        return replace(self, terms=terms.term_of, within=within)

    @classmethod
    def from_settings(cls, alpha: float, saved: Mapping[str, Any]) -> Self:
        return cls(alpha, hierarchy=saved.get("hierarchy") is True)

    def describe(self, standardize: bool) -> str:
        how = "an interaction enters only with the terms within it" if self.hierarchy else "each term orthonormalised"
        return f"group (alpha = {self.alpha:.4g}), {how}"

    # A term's coefficients are a sum of parts, and do not say what each part is.
    @property
    def has_edf(self) -> bool:
        return not self.hierarchy

    has_norm = needs_centred_contrasts = has_edf

    def coordinates(self, columns: Coordinates, objective: Objective) -> Coordinates:
        assert self.terms is not None
        usable = np.flatnonzero(columns.usable[:-1])
        members = usable[np.argsort(self.terms[usable], kind="stable")]
        group, factor = self.terms[members], columns.factor[members]
        if self.hierarchy and len(members):
            members, group, factor = self._with_inner_terms(members, group, factor)
        if self.n_ordinary is not None:  # a smooth's columns stay apart, or a stiff one would drown the others' scores
            group = np.where(members >= self.n_ordinary, len(self.terms) + np.arange(len(members)), group)
        return orthonormal_coordinates(objective, columns, members, group, factor)

    def _with_inner_terms(self, members: Array, group: Array, factor: Array) -> tuple[Array, Array, Array]:
        terms, firsts = np.unique(group, return_index=True)
        own = dict(zip(terms.tolist(), np.split(members, firsts[1:])))
        spans = [np.concatenate([own[inner] for inner in self.within[term] if inner in own]) for term in terms]
        widths = list(map(len, spans))
        return np.concatenate(spans), np.repeat(terms, widths), np.repeat(factor[firsts], widths)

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
    whole_groups = True  # no coefficient has a penalty of its own
    nearly_entering = 0.8  # the norm of several noisy scores is seldom far below its threshold

    def __init__(self, table: Array, group: Array, limited: bool = False) -> None:
        super().__init__(table, limited)
        self.group = group

    def take(self, columns: Array) -> Self:
        return type(self)(self.table.take(columns, axis=1), self.group[columns], self.limited)

    @cached_property
    def edges(self) -> Array:
        """Where each group starts, and where the last one ends."""
        return np.flatnonzero(np.diff(self.group, prepend=-1, append=-1))

    @cached_property
    def widths(self) -> Array:
        return np.diff(self.edges)

    @property
    def norm_threshold(self) -> Array:
        return self.threshold

    @property
    def own_threshold(self) -> Array:
        return np.zeros(len(self.threshold))

    def dead_zone(self, strength: float) -> Array:
        """The two ends of the scores that leave one coefficient at zero within its group."""
        own = strength * self.own_threshold
        return np.array([np.where(self.lower == 0, -np.inf, -own), np.where(self.upper == 0, np.inf, own)])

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
        return strength * float(self.norm_threshold[firsts] @ np.sqrt(squares) + self.ridge[firsts] @ squares / 2)

    def gradient(self, coef: Array, strength: Any) -> Array:
        return coef * (strength * (self.norm_threshold / np.maximum(self.magnitude(coef), SHORTEST) + self.ridge))

    def hessian(self, coef: Array, strength: float) -> Array:
        # A norm curves across its own direction, and not along it.
        responses, norms = len(coef), np.maximum(self.magnitude(coef), SHORTEST)
        across = np.tile((strength * self.norm_threshold / norms)[0], responses)
        along, group = (coef / norms).ravel() * np.sqrt(across), np.tile(self.group, responses)
        within_groups = np.where(group[:, None] == group, np.outer(along, along), 0.0)
        return np.diag(across + np.tile(strength * self.ridge, responses)) - within_groups

    def unmet(self, coef: Array, score: Array, strength: Any) -> Array:
        return score - self.gradient(coef, strength)

    def group_violations(self, coef: Array, score: Array, strength: Any) -> Array:
        held = np.where(self.sums(np.abs(coef)) == 0, strength * self.norm_threshold[self.edges[:-1]], 0.0)
        return np.maximum(np.sqrt(self.sums(self.unmet(coef, score, strength) ** 2)) - held, 0)

    def violation(self, coef: Array, score: Array, strength: Any) -> Array:
        return np.broadcast_to(np.repeat(self.group_violations(coef, score, strength), self.widths), coef.shape)

    def prox(self, coef: Array, strength: float, step: float) -> Array:
        kept = 1 - step * strength * self.norm_threshold / np.maximum(self.magnitude(coef), SHORTEST)
        return coef * np.maximum(kept, 0) / (1 + step * strength * self.ridge)

    def confine(self, coef: Array, reference: Array) -> Array:
        return np.where((self._sums_by_column(coef * reference) > 0) | (self.threshold == 0), coef, 0.0)
