"""What absorbed effects change in the covariance of the slopes. They take degrees of freedom, as dummies would."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from penreg.errors import PenregError
from penreg.losses.equations import Equations
from penreg.losses.protocols import Inferable, WorkingWeights
from penreg.posterior.sandwich import Vcov
from penreg.problem.group_system import GroupSystem
from penreg.problem.grouped import GroupedProblem
from penreg.problem.groups import Groups
from penreg.problem.rows import Problem
from penreg.resampling.splits import is_nested


class Absorbed(NamedTuple):
    """Counts of effects that the rows determine."""

    rank: int = 0
    outside_clusters: int = 0  # as in fixest, those nested in a cluster cost its errors nothing

    def counted_in(self, equations: Equations, loss: Inferable) -> Equations:
        """The equations of columns from which the effects were taken out, with those counted."""
        if not self.rank:
            return equations
        if isinstance(loss, WorkingWeights) and not loss.known_dispersion:
            spare_rows = len(equations.x) - equations.x.shape[1]
            equations = replace(equations, dispersion=equations.dispersion * spare_rows / (spare_rows - self.rank))
        return replace(equations, extra_df=self.outside_clusters)


def informative_rows(problem: Problem, vcov: Vcov) -> tuple[Problem, Vcov, Absorbed]:
    """The problem without its singletons, which say nothing of the slopes."""
    if not problem.absorbs or problem.groups is None:
        return problem, vcov, Absorbed()
    kept = problem.groups.without_singletons()
    if not len(kept):
        raise PenregError("The absorbed effects fit every row, so the slopes have no standard errors. Absorb fewer.")
    groups = problem.groups
    if isinstance(problem, GroupedProblem) and not problem.hides_rows:  # least squares has taken them out already
        problem = problem.within
    if len(kept) < problem.n:
        problem, vcov, groups = problem.rows(kept), vcov.rows(kept), groups.rows(kept)
    if vcov.count == 1:
        raise PenregError("Apart from singletons, all rows are in one cluster. Drop cluster().")
    outside = [at for at, codes in enumerate(groups.codes) if not any(is_nested(codes, way) for way in vcov.ways)]
    rank = _rank(groups)
    if len(outside) == len(groups.codes):
        return problem, vcov, Absorbed(rank, rank)
    return problem, vcov, Absorbed(rank, _rank(groups.terms(outside)) if outside else 1)


def _rank(groups: Groups) -> int:
    return GroupSystem(groups, np.ones(len(groups.codes[0]))).rank
