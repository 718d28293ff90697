"""The bootstrap, aggregated hold-out and stability selection."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from penreg.arrays import Array
from penreg.losses.base import Measure
from penreg.selection.cross_validation import is_heavy, refit
from penreg.selection.parallel import run_all
from penreg.selection.scoring import score_held_out
from penreg.selection.splits import generator, random_folds
from penreg.solvers.method import At, Method
from penreg.solvers.path import Path
from penreg.solvers.problem import Problem


def _draw(problem: Problem, method: Method, at: At, strata: list[Array], seed: int) -> Path:
    random = np.random.default_rng(seed)
    return refit(problem, method, at, np.concatenate([s[random.integers(len(s), size=len(s))] for s in strata]))


def bootstrap(problem: Problem, method: Method, at: At, count: int, seed: int | None, n_jobs: int | None) -> list[Path]:
    """Refits on rows drawn with replacement, within classes where the loss has them."""
    codes = problem.loss.strata()
    strata = [np.arange(problem.n)] if codes is None else [np.flatnonzero(codes == c) for c in np.unique(codes)]
    seeds = generator(seed).integers(2**62, size=count).tolist()
    return run_all(partial(_draw, problem, method, at, strata), seeds, count, "resamples", n_jobs, is_heavy(problem))


def _hold_out(problem: Problem, method: Method, at: At, measure: Measure, train: Array) -> tuple[Path, Array]:
    path = refit(problem, method, at, train)
    test = np.setdiff1d(np.arange(problem.n), train)
    return path, score_held_out(problem, path, measure, train, test).mean


def hold_out_families(
    problem: Problem, method: Method, at: At, trains: Sequence[Array], n_jobs: int | None
) -> list[tuple[Path, Array]]:
    """For each training set, the family fitted on it and each member's loss on the other rows."""
    work = partial(_hold_out, problem, method, at, next(iter(problem.loss.measures.values())))
    return run_all(work, trains, len(trains), "splits", n_jobs, is_heavy(problem) and problem.n > 500)


def _first_terms(
    problem: Problem, method: Method, term_of: Array, eligible: Array, size: int, rows: Array
) -> tuple[Array, Path]:
    """The first `size` terms to enter the path on some rows. Those that enter together go by coefficient."""
    part = problem.rows(rows)
    part.loss.check_resample()
    widths = np.bincount(term_of)
    room = 2 * int(np.sort(widths)[-size:].sum() + widths[~eligible].sum()) + 5
    for dfmax in (room, None):
        path = method.with_options(dfmax=dfmax, nlambda=None, lambda_min_ratio=None).path(part, None)
        squares = np.zeros((len(eligible), len(path)))
        np.add.at(squares, term_of[path.support], ((path.slopes * path.scale) ** 2).sum(axis=1).T)
        entered = np.flatnonzero(squares.any(axis=1) & eligible)
        if len(entered) >= size or room >= part.p:
            break
    step = (squares[entered] > 0).argmax(axis=1)
    return entered[np.lexsort((-squares[entered, step], step))[:size]], path.take([np.nan_to_num(path.kkt).argmax()])


def stability(
    problem: Problem, method: Method, term_of: Array, eligible: Array, size: int, count: int, seed: int | None,
    n_jobs: int | None,
) -> tuple[Array, Sequence[Path]]:  # fmt: skip
    """How often each term is selected, over `count` half-samples in complementary pairs; and their worst fits."""
    random, strata = generator(seed), problem.loss.strata()
    pairs = (random_folds(problem.n, 2, strata, random) for _ in range(count // 2))
    halves = (np.flatnonzero(folds == side) for folds in pairs for side in (0, 1))
    work = partial(_first_terms, problem, method, term_of, eligible, size)
    chosen, worst = zip(*run_all(work, halves, count, "half-samples", n_jobs, is_heavy(problem)))
    return np.bincount(np.concatenate(chosen), minlength=len(eligible)) / count, worst
