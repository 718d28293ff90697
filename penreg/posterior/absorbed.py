"""What absorbed effects change in the covariance of the slopes. They take degrees of freedom, as dummies would."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from penreg.arrays import TINY, Array, centred_within
from penreg.errors import PenregError
from penreg.factoring import Spanning
from penreg.losses.equations import CR2, Equations, cross_products
from penreg.losses.protocols import Inferable, WorkingWeights
from penreg.posterior.clustered import SPANNED
from penreg.posterior.columns import Conditioned, raw_columns
from penreg.posterior.leverage import WHOLE, LoneDirections, lone_directions
from penreg.posterior.sandwich import Sandwich, Vcov, working_rows
from penreg.problem.group_system import GroupSystem
from penreg.problem.grouped import GroupedProblem
from penreg.problem.groups import Groups
from penreg.problem.rows import Problem
from penreg.resampling.splits import dense_codes, is_nested

FEWEST_CLUSTERS = 5  # levels of an absorbed factor, for errors to be clustered on it by default
# CR2 has the absorbed effects as columns up to this many rows times squared levels. Among many clusters, each has so
# little leverage on the effects that an approximation serves, and the limit is lower.
MOST_DUMMY_WORK, MANY_CLUSTERS, SHARE_IF_MANY = 3 * 10**9, 500, 0.03
NEARLY_WHOLE = 0.9  # what that approximation may make of a leverage of 1


@dataclass(frozen=True)
class Absorbed:
    """The absorbed effects of the rows that inform the slopes. By default there are none."""

    plain: Problem | None = None  # those rows, without the effects taken out
    groups: Groups | None = None
    rank: int = 0  # the count of effects that the rows determine

    def sandwich(
        self, vcov: Vcov, equations: Equations, loss: Inferable, columns: Conditioned, judged: slice = slice(None),
        held: Array | float = 0.0,
    ) -> Sandwich:  # fmt: skip
        """The covariance of columns from which the effects were taken out.

        If `vcov` leaves the clusters open, they are the factor that gives the `judged` columns the largest errors.
        """
        if (groups := self.groups) is None:
            return vcov.sandwich(equations, held=held)
        if isinstance(loss, WorkingWeights) and not loss.known_dispersion:
            spare_rows = len(equations.x) - equations.x.shape[1]
            equations = replace(equations, dispersion=equations.dispersion * spare_rows / (spare_rows - self.rank))
        if vcov.kind == CR2 and vcov.ways:
            return self._clustered(groups, vcov, equations, columns, held)
        if vcov.kind == CR2 and (choices := candidates(groups, vcov)):
            each = (self._clustered(groups, choice, equations, columns, held) for choice in choices)
            return max(each, key=lambda found: found.size(columns.back[judged]))
        # As in fixest, effects that are nested in a cluster cost its errors nothing.
        outside = _outside(groups, vcov.ways)
        counted = self.rank if len(outside) == len(groups.codes) else _rank(groups.terms(outside)) if outside else 1
        return (Vcov("HC1") if vcov.kind == CR2 else vcov).sandwich(
            replace(equations, extra_df=equations.extra_df + counted), held=held
        )

    def _clustered(
        self, groups: Groups, vcov: Vcov, equations: Equations, columns: Conditioned, held: Array | float
    ) -> Sandwich:
        """Nested effects leave CR2 as it is, unless the rows have weights (Pustejovsky and Tipton, 2018)."""
        assert self.plain is not None
        clusters, weights, width = vcov.ways[0], equations.working_weights, equations.x.shape[1]
        outside, everything = _outside(groups, vcov.ways), list(range(len(groups.codes)))
        nested, rows = [at for at in everything if at not in outside], working_rows(equations, clusters)
        if rows.weights is not None and _suit_dummies(groups, everything, clusters):
            outside, nested = everything, []
        if not outside:
            return vcov.sandwich(equations, rows, held)
        if _suit_dummies(groups, outside, clusters):
            dummies = groups.terms(outside).dummies
            others = _basis_of(
                _less(groups, nested, dummies[:, np.unique(dummies.indices)].toarray(), weights), weights
            )
            rows = rows._replace(others=others if rows.weights is not None else others * np.sqrt(weights)[:, None])
            x = np.hstack([equations.x, others])
        else:
            inflated = _with_cells_inflated(equations.x, weights, [groups.codes[at] for at in outside], clusters)
            rows = rows._replace(inflated=working_rows(replace(equations, x=inflated), clusters).x)
            x = _less(groups, nested, raw_columns(self.plain, columns.kept) @ columns.back, weights)
            x = x if nested else np.column_stack([x - weights @ x / weights.sum(), np.ones(len(x))])
        held = np.pad(held, (0, x.shape[1] - width)) if np.ndim(held) else held
        root, lone = lone_directions(replace(equations, x=x), clusters, held)
        if rows.inflated is not None and lone.size:
            rows = rows._replace(whole=NEARLY_WHOLE)
        return vcov.sandwich(equations, rows, alone=LoneDirections(root[:width], lone[:width]))


def candidates(groups: Groups, vcov: Vcov) -> list[Vcov]:
    """The absorbed factors that could be the clusters, from that with most levels, whatever the formula's order."""
    each = [Vcov(CR2, (dense_codes(codes),), (label,)) for codes, label in zip(groups.codes, vcov.factors)]
    enough = [own for own in each if (own.count or 0) >= FEWEST_CLUSTERS]
    return sorted(enough, key=lambda own: (-(own.count or 0), own.factors))


def _outside(groups: Groups, ways: Sequence[Array]) -> list[int]:
    return [at for at, codes in enumerate(groups.codes) if not any(is_nested(codes, way) for way in ways)]


def _suit_dummies(groups: Groups, terms: Sequence[int], clusters: Array) -> bool:
    most, levels = (
        MOST_DUMMY_WORK * (1 if clusters.max() < MANY_CLUSTERS else SHARE_IF_MANY),
        sum(groups.sizes[at] for at in terms),
    )
    return len(clusters) * levels * max(levels, 100) <= most


def _less(groups: Groups, terms: list[int], x: Array, weights: Array) -> Array:
    """Some columns, less their fit on some of the effects."""
    transposed = np.array(x.T, order="C")
    if terms:
        groups.terms(terms).partialled(transposed, weights)
    return transposed.T


def _basis_of(dummies: Array, weights: Array) -> Array:
    found = Spanning.of(cross_products(dummies, weights / weights.sum()), SPANNED)
    return dummies[:, found.kept] @ found.whitening


def _with_cells_inflated(x: Array, weights: Array, factors: Sequence[Array], clusters: Array) -> Array:
    """The columns, scaled to give back what each large factor takes from the residuals.

    A level's effect takes, from the mean residual of its rows in a cluster, those rows' share of its weight.
    """
    for codes in factors:
        cells = dense_codes(codes * (int(clusters.max()) + 1) + clusters)
        share = np.bincount(cells, weights)[cells] / (np.bincount(codes, weights)[codes] + TINY)
        gain = np.where(share < WHOLE, np.maximum(1 - share, TINY) ** -0.5 - 1, 0)
        x = x + gain[:, None] * (x - centred_within(x, cells, weights))
    return x


def informative_rows(problem: Problem, vcov: Vcov) -> tuple[Problem, Vcov, Absorbed]:
    """The problem without its singletons, which say nothing of the slopes."""
    if not (isinstance(problem, GroupedProblem) and problem.absorbs):
        return problem, vcov, Absorbed()
    kept, groups, plain = problem.groups.without_singletons(), problem.groups, problem.plain
    if not len(kept):
        raise PenregError("The absorbed effects fit every row, so the slopes have no standard errors. Absorb fewer.")
    rows = problem if problem.hides_rows else problem.within  # least squares has taken them out already
    if len(kept) < problem.n:
        rows, plain, vcov, groups = rows.rows(kept), plain.rows(kept), vcov.rows(kept), groups.rows(kept)
    if vcov.count == 1:
        raise PenregError("Apart from singletons, all rows are in one cluster. Drop cluster().")
    return rows, vcov, Absorbed(plain, groups, _rank(groups) if len(kept) < problem.n else problem.n_absorbed)


def _rank(groups: Groups) -> int:
    return GroupSystem(groups, np.ones(len(groups.codes[0]))).rank
