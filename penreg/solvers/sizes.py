"""Models indexed by size: for each count of non-zero slopes, the last point of the path that has it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from penreg.arrays import Array
from penreg.solvers.homotopy import Knots, measured, trace_knots
from penreg.solvers.objective import RowObjective
from penreg.solvers.path import Path, join
from penreg.solvers.space import Space


def _last_of_each(counts: Array) -> Array:
    return len(counts) - 1 - np.unique(counts[::-1], return_index=True)[1]


def from_knots(space: Space, knots: Knots) -> Path:
    # A stretch that ends with a column leaving has no last point of its own size, so take one just short.
    points = np.empty((2 * len(knots.coefs) - 1, len(knots.columns) + 1))
    points[::2] = np.column_stack([knots.strengths, knots.coefs])
    points[1::2] = 1e-6 * points[:-1:2] + (1 - 1e-6) * points[2::2]
    points = points[_last_of_each((points[:, 1:] != 0) @ (knots.columns < space.data.p).astype(int))]
    run = measured(space, knots.columns, points[:, 1:], points[:, 0])
    return space.to_path(points[:, 0] / space.l1_unit, [run])


def by_homotopy(space: Space, floor: float) -> Path | None:
    """The exact answer for a lasso with a piecewise linear path, or None where that fails."""
    options, objective = space.options, space.objective
    if options.alpha < 1 or options.limited or space.loss.zone is None or not isinstance(objective, RowObjective):
        return None
    if space.data.n > 2000 and np.isfinite(space.loss.zone):  # every row brings events of its own
        return None
    knots = trace_knots(space, floor * space.l1_unit)
    path = from_knots(space, knots)
    return path if knots.finished and path.kkt.max() <= options.tol else None


def by_bisection(solve: Callable[[Array], Path], top: float, floor: float, rounds: int) -> Path:
    """Narrow the gap after each size's last lambda, and every gap that skips a size."""
    if top <= floor:
        return solve(np.array([floor]))
    lowest = floor or 1e-6 * top
    path = solve(np.unique(np.append(np.geomspace(top, lowest, 100), floor))[::-1])
    for _ in range(rounds):
        df, lambdas = path.df, path.lambdas
        open_gap = np.abs(np.diff(df)) > 1
        open_gap[np.setdiff1d(_last_of_each(df), len(df) - 1)] = True
        open_gap &= (lambdas[1:] < (1 - 1e-5) * lambdas[:-1]) & (lambdas[1:] > 0)
        if not open_gap.any():
            break
        between = np.geomspace(lambdas[:-1][open_gap], lambdas[1:][open_gap], 5, axis=1)[:, 1:-1]
        path = join([path, solve(between.ravel())])
        path = path.take(np.argsort(-path.lambdas))
    return path.take(_last_of_each(path.df))


def pick_sizes(path: Path, counts: Array | None) -> Path:
    """From models of rising size, those asked for. A size that is missing gets the next smaller one."""
    df = path.df
    counts = np.arange(df[0], df[-1] + 1) if counts is None else counts
    return replace(path.take(np.maximum(np.searchsorted(df, counts, side="right") - 1, 0)), sizes=counts)
