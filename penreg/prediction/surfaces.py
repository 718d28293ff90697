"""Predictions as two columns of the data vary, where there are rows to support them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.design.values import numeric
from penreg.errors import PenregError, warn
from penreg.model.model import Model
from penreg.model.posterior import IntervalRequest
from penreg.model.typical import observed
from penreg.path.models import Path
from penreg.prediction.effects import Effect, check_at, column_name, effect, own_values, profiles_with_groups

SURFACE_POINTS = 60  # along each side
TOO_FAR = 0.1  # from the nearest row, with each side scaled to a length of 1, as in plot.gam
NOT_BLANKED = "A model file holds no rows, so the surface is not left blank where it is far from them."


def grid_of(sides: Sequence[Array]) -> Array:
    """Every combination, with a row for each side. The last varies fastest."""
    return np.reshape(np.meshgrid(*sides, indexing="ij"), (len(sides), -1))


def too_far(sides: Sequence[Array], rows: Array) -> Array:
    """A mask of a grid, with an axis for each side. `rows` has the data's values of each."""
    from scipy.spatial import KDTree

    # A grid that is narrower than the data is only a closer look, and must not change what is far.
    lengths = np.array([max(np.ptp(side), np.ptp(own) if len(own) else 0) or 1 for side, own in zip(sides, rows)])
    distances = KDTree(rows.T / lengths).query(grid_of(sides).T / lengths, distance_upper_bound=2 * TOO_FAR)[0]
    return np.reshape(distances > TOO_FAR, [len(side) for side in sides])


def observed_pairs(model: Model, names: Sequence[str]) -> Array | None:
    """Two columns of the data, on those rows used that have both."""
    first, second = (observed(model, name) for name in names)
    if first is None or second is None:
        return None
    pairs = np.array([numeric(first), numeric(second)])
    return pairs[:, np.isfinite(pairs).all(axis=0)]


def surface(
    model: Model, path: Path, variables: Sequence[Any], by: str | None, at: Any, kind: str, ref: Any,
    asked: IntervalRequest,
) -> Effect:  # fmt: skip
    """The second variable takes the place of `by`."""
    profiles = profiles_with_groups(model, "effect()", [str(name) for name in variables])
    names = [column_name("variable", name, profiles) for name in variables]
    if len(names) != 2 or names[0] == names[1]:
        raise PenregError('A surface takes two different columns, as in ["x", "z"]. Hold any other with at=.')
    if by is not None or ref is not None:
        raise PenregError('A surface takes neither by nor ref. For the one at some level, pass at={"g": level}.')
    if factors := [name for name in names if not profiles[name].is_number]:
        raise PenregError(f"A surface needs two numbers, and {factors[0]} has levels. Pass by={factors[0]!r} instead.")
    fixed: Mapping[str, Any] = {str(name).strip("`"): value for name, value in check_at(at).items()}
    sides = [
        np.array(
            own_values("at", name, profiles[name], fixed[name])
            if name in fixed
            else profiles[name].grid(SURFACE_POINTS)
        )
        for name in names
    ]
    grid = {name: profiles[name].column(side.tolist()) for name, side in zip(names, sides)}
    found = effect(model, path, names[0], names[1], {**fixed, **grid}, kind, None, asked)
    if (rows := observed_pairs(model, names)) is None:
        warn(NOT_BLANKED)
        return found
    blank = np.where(too_far(sides, rows).T, np.nan, 0)
    return replace(found, fit=found.fit + blank, limits=None if found.limits is None else found.limits + blank)
