"""What the plots of smooths and surfaces show."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.design.dates import days_as_dates
from penreg.display import smooth_plots
from penreg.display.axes import GREY, clipped
from penreg.display.estimate_plots import Series, draw_effect_curves
from penreg.errors import PenregError, warn
from penreg.model.model import Model
from penreg.model.posterior import IntervalRequest
from penreg.model.typical import known_profiles
from penreg.path.models import Path
from penreg.prediction.effects import Effect
from penreg.prediction.smooth_parts import SmoothPart, smooth_parts
from penreg.prediction.surfaces import NOT_BLANKED, observed_pairs
from penreg.results.effect_figures import quantity_of

PADDING = 0.06  # of the shared scale, at each end, which leaves room for the rug
LONGEST_LABEL, SHORT_LABEL = 52, 18  # characters; and those beside which the edf still fits along a panel


def plot_smooths(model: Model, path: Path, with_residuals: bool, request: IntervalRequest, axes: Any) -> Array:
    parts, reason = smooth_parts(model, path, with_residuals, request)
    panels = smooth_plots.panels(axes, len(parts), any(len(part.names) > 1 for part in parts))
    if reason:
        warn(f"The curves have no bands. {reason}")
    if any(len(part.names) > 1 and part.observed is None for part in parts):
        warn(NOT_BLANKED)
    return np.array([draw_part(model, part, parts, ax) for part, ax in zip(parts, panels)], object)


def draw_part(model: Model, part: SmoothPart, parts: Sequence[SmoothPart], ax: Any) -> Any:
    """One of `parts`. Curves share a scale, and so do the slices of one surface."""
    label, edf = clipped(part.label, LONGEST_LABEL), "" if np.isnan(part.edf) else f"edf {part.edf:.1f}"
    label = (", " if len(label) <= SHORT_LABEL else "\n").join(filter(None, [label, edf]))
    grids, names = _as_held(model, part.names, part.grids), [clipped(name) for name in part.names]
    observed = None if part.observed is None else _as_held(model, part.names, part.observed)
    if len(grids) == 2:
        reach = np.abs(_spanned([each for each in parts if each.label == part.label])).max()
        ax = smooth_plots.draw_map(ax, grids, part.values, names, label, observed, reach)
        ax.set_title(part.held, fontsize=10, parse_math=False)
        return ax
    marks = None if observed is None else observed[0]
    if part.values.ndim == 2:
        ax = smooth_plots.draw_many_curves(ax, grids[0], part.values, names[0], label, marks)
    else:
        series = Series(part.values, *(() if part.limits is None else part.limits))
        ax = draw_effect_curves(ax, grids[0], {"": series}, names[0], label, marks)
    if marks is not None and part.residuals is not None:
        smooth_plots.draw_points(ax, marks, part.residuals)
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    # A coefficient that varies is in the units of its own number.
    low, high = _spanned([each for each in parts if len(each.names) == 1 and each.slope_of == part.slope_of])
    if low < high:
        ax.set_ylim(low - PADDING * (high - low), high + PADDING * (high - low))
    return ax


def _spanned(parts: Sequence[SmoothPart]) -> tuple[float, float]:
    drawn = [own.ravel() for part in parts for own in (part.values, part.limits, part.residuals) if own is not None]
    values = np.concatenate([[0.0], *drawn])
    return float(np.nanmin(values)), float(np.nanmax(values))


def _as_held(model: Model, names: Sequence[str], values: Sequence[Array] | Array) -> list[Array]:
    """Some variables' values, as dates where the data has those."""
    try:
        dates = {name for name, profile in known_profiles(model).items() if profile.kind == "date"}
    except PenregError:  # an earlier file holds no profiles
        dates = set()
    return [np.asarray(days_as_dates(own)) if name.strip("`") in dates else own for name, own in zip(names, values)]


def plot_surface(model: Model, found: Effect, kind: str, ax: Any) -> Any:
    assert found.by is not None
    if len(found.fit) > 1:
        raise PenregError("A map shows one response, and this model has several. Use by=, or the table of effect().")
    names, sides = [found.variable, found.by], [np.asarray(found.values), np.asarray(found.by_values)]
    if min(map(len, sides)) < 2:
        raise PenregError("A map needs two values or more of each variable. Give more in at=, or plot one variable.")
    first, second = map(np.argsort, sides)
    rows = observed_pairs(model, names)
    return smooth_plots.draw_map(
        ax, [sides[0][first], sides[1][second]], found.fit[0].T[np.ix_(first, second)], names,
        quantity_of(model, kind), None if rows is None else _as_held(model, names, rows),
    )  # fmt: skip
