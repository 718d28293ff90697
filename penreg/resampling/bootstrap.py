"""The bootstrap at a fixed lambda."""

from __future__ import annotations

from functools import partial

from penreg.arrays import Array
from penreg.path.method import Method, Where
from penreg.path.models import Path
from penreg.problem.rows import Problem
from penreg.resampling.cross_validation import is_heavy, training_set
from penreg.resampling.new_groups import drawn_whole, with_copies_apart
from penreg.resampling.parallel import run_all
from penreg.resampling.splits import resample, resample_seeds


def _draw(problem: Problem, method: Method, where: Where, groups: Array | None, seed: int) -> Path:
    rows = resample(problem.n, problem.loss.fold_classes(), groups, seed)
    drawn = with_copies_apart(training_set(problem, rows), rows, drawn_whole(problem.groups, groups))
    return method.solve(drawn, where)


def bootstrap(
    problem: Problem, method: Method, where: Where, count: int, groups: Array | None, seed: int | None,
    n_jobs: int | None,
) -> list[Path]:  # fmt: skip
    work = partial(_draw, problem, method, where, groups)
    return run_all(work, resample_seeds(seed, count), count, "resamples", n_jobs, is_heavy(problem))
