"""Models indexed by size: for each count of non-zero slopes, the last point of the path that has it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from penreg.arrays import Array
from penreg.path.models import Path, join
from penreg.solvers.stepwise.homotopy import last_of_each

FIRST_GRID = 100
DEEPEST = 1e-6  # of the first lambda, where the floor is 0
PARTS = 4  # into which each round cuts a gap
ROUNDS = 8  # which narrow the first grid's gaps to `NARROW`
NARROW = 1e-5


@dataclass(frozen=True)
class Sizes:
    """Models picked by their count of non-zero slopes, from a path that goes down to `floor`."""

    counts: Array | None  # None: every size that the path reaches
    floor: float


def by_bisection(solve: Callable[[Array], Path], top: float, floor: float, rounds: int) -> Path:
    """Narrow the gap after each size's last lambda, and every gap that skips a size."""
    if top <= floor:
        return solve(np.array([floor]))
    path = solve(np.unique(np.append(np.geomspace(top, floor or DEEPEST * top, FIRST_GRID), floor))[::-1])
    for _ in range(rounds):
        df, above, below = path.df, path.lambdas[:-1], path.lambdas[1:]
        open_gap = np.abs(np.diff(df)) > 1
        open_gap[np.setdiff1d(last_of_each(df), len(df) - 1)] = True
        open_gap &= (below < (1 - NARROW) * above) & (below > 0)
        if not open_gap.any():
            break
        between = np.geomspace(above[open_gap], below[open_gap], PARTS + 1, axis=1)[:, 1:-1]
        path = join([path, solve(between.ravel())])
        path = path.take(np.argsort(-path.lambdas))
    return path.take(last_of_each(path.df))


def pick_sizes(path: Path, counts: Array | None) -> Path:
    """From models of rising size, those asked for. A size that is missing gets the next smaller one."""
    df = path.df
    counts = np.arange(df[0], df[-1] + 1) if counts is None else counts
    return replace(path.take(np.maximum(np.searchsorted(df, counts, side="right") - 1, 0)), sizes=counts)
