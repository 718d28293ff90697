"""The bootstrap at a fixed lambda."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from penreg.arrays import Array
from penreg.path.method import Method, Where
from penreg.path.models import Path
from penreg.problem.grouped import GroupedProblem
from penreg.problem.rows import Problem
from penreg.resampling.cross_validation import is_heavy, training_set
from penreg.resampling.new_groups import drawn_whole, with_copies_apart
from penreg.resampling.parallel import run_all
from penreg.resampling.splits import resample, resample_seeds


def _draw(
    problem: Problem, method: Method, where: Where, groups: Array | None, random_sd: Sequence[float], seed: int
) -> Path:
    rows, whole = resample(problem.n, problem.loss.fold_classes(), groups, seed), drawn_whole(problem.groups, groups)
    drawn = with_copies_apart(training_set(problem, rows), rows, whole)
    # Every resample has the same levels of the other random terms, so it lacks their part of the sampling error.
    # Fresh effects, taken off the offset, act as if they had been added to the response.
    if drawn.groups is not None and any(sd := [0 if at in whole else each for at, each in enumerate(random_sd)]):
        effects = np.random.default_rng([seed, 1]).normal(0, np.repeat(sd, drawn.groups.sizes))
        offset = (0 if drawn.offset is None else drawn.offset) - drawn.groups.spread(effects[None])
        drawn = GroupedProblem(Problem(drawn.x, drawn.loss, offset, drawn.intercept, drawn.clusters), drawn.groups)
    return method.solve(drawn, where)


def bootstrap(
    problem: Problem, method: Method, where: Where, count: int, groups: Array | None, random_sd: Sequence[float],
    seed: int | None, n_jobs: int | None,
) -> list[Path]:  # fmt: skip
    """`random_sd` has each random term's standard deviation, or is empty to take all their levels as given."""
    work = partial(_draw, problem, method, where, groups, random_sd)
    return run_all(work, resample_seeds(seed, count), count, "resamples", n_jobs, is_heavy(problem))
