"""The fits behind aggregated hold-out."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from penreg.arrays import Array
from penreg.path.method import Method, Where
from penreg.path.models import Path
from penreg.problem.rows import Problem
from penreg.resampling.cross_validation import is_heavy, refit
from penreg.resampling.new_groups import for_scoring
from penreg.resampling.parallel import run_all
from penreg.resampling.scoring import score_held_out

FEW_ROWS = 500  # a path by size on so few is mostly Python, which threads cannot share


def _hold_out(problem: Problem, method: Method, where: Where, train: Array) -> tuple[Path, Array]:
    path, loss = refit(problem, method, where, train), problem.loss
    scored, test = for_scoring(problem, path, train, np.setdiff1d(np.arange(problem.n), train))
    return path, score_held_out(problem, scored, loss.measures[loss.default_measure], train, test).mean


def hold_out_families(
    problem: Problem, method: Method, where: Where, trains: Sequence[Array], n_jobs: int | None
) -> list[tuple[Path, Array]]:
    """For each training set, the family fitted on it and each member's loss on the other rows."""
    work = partial(_hold_out, problem, method, where)
    return run_all(work, trains, len(trains), "splits", n_jobs, is_heavy(problem) and problem.n > FEW_ROWS)
