"""Panels of smooths: many curves at once, maps of surfaces, and the figure that holds them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.display.axes import BLUE, GREY, prepared
from penreg.display.estimate_plots import draw_rug, suit_ticks
from penreg.errors import PenregError

PANEL, LONE_PANEL, COLOUR_BAR = (3.4, 2.8), (5.6, 4.0), 0.7  # inches
MOST_PANELS = 60  # in one figure
MOST_POINTS = 5000  # beyond which they only merge
MOST_CURVES = 200
BANDS = 10  # of colour, at the most


def panels(axes: Any, count: int, has_maps: bool) -> list[Any]:
    """The caller's Axes in a flat list, or else a new figure's."""
    from matplotlib.axes import Axes

    if axes is not None:
        given = list(np.ravel(np.array(axes, object)))
        if len(given) < count or not all(isinstance(each, Axes) for each in given):
            raise PenregError(f"axes must hold a matplotlib Axes for each panel, and there are {count}.")
        return given[:count]
    if count > MOST_PANELS:
        raise PenregError(
            f"The smooths need {count:,} panels, and a figure holds up to {MOST_PANELS}. Pass axes=, which may come "
            "from several figures, or use plot_effect() with by=."
        )
    from matplotlib import pyplot

    across = count if count <= 3 else 2 if count == 4 else max(3, math.isqrt(count))
    down, (width, height) = math.ceil(count / across), LONE_PANEL if count == 1 else PANEL
    figure = pyplot.figure(figsize=((width + COLOUR_BAR * has_maps) * across, height * down), layout="constrained")
    return [figure.add_subplot(down, across, at + 1) for at in range(count)]


def _some(count: int, most: int) -> Array:
    return np.arange(count) if count <= most else np.random.default_rng(0).choice(count, most, replace=False)


def draw_points(ax: Any, x: Array, y: Array, colour: str = GREY) -> None:
    shown = _some(len(x), MOST_POINTS)
    size, alpha = (2.5, 0.6) if len(shown) <= 500 else (1.5, 0.35)
    ax.plot(x[shown], y[shown], "o", color=colour, markersize=size, alpha=alpha, markeredgewidth=0, zorder=1.5)


def draw_many_curves(ax: Any, x: Array, curves: Array, xlabel: str, ylabel: str, observed: Array | None) -> Any:
    ax, shown = prepared(ax, xlabel, ylabel), _some(len(curves), MOST_CURVES)
    ax.plot(x, curves[shown].T, color=BLUE, linewidth=0.8, alpha=float(np.clip(3 / np.sqrt(len(shown)), 0.2, 0.9)))
    suit_ticks(ax, "x", x)
    if len(shown) < len(curves):
        ax.set_title(f"{len(shown)} of {len(curves):,} levels, at random", fontsize=10)
    if observed is not None:
        draw_rug(ax, x, observed)
    return ax


def draw_map(
    ax: Any, sides: Sequence[Array], values: Array, names: Sequence[str], label: str, rows: Sequence[Array] | None,
    reach: float | None = None,
) -> Any:  # fmt: skip
    """`values` has an axis for each side. Given their `reach` to either side of zero, the colours part there."""
    from matplotlib.ticker import MaxNLocator

    ax = prepared(ax, names[0], names[1], 4.6, 6.2)
    if np.isfinite(values).any():
        ends = (np.nanmin(values), np.nanmax(values)) if reach is None else (-reach, reach)
        levels = MaxNLocator(BANDS, symmetric=reach is not None).tick_values(*ends)
        filled = ax.contourf(*sides, values.T, levels, cmap="viridis" if reach is None else "RdBu_r")
        if np.nanmin(values) < np.nanmax(values):
            lines = ax.contour(*sides, values.T, levels, colors="#30343b", linewidths=0.5)
            ax.clabel(lines, fontsize=7, fmt="%g")
        bar = ax.figure.colorbar(filled, ax=ax, fraction=0.06, pad=0.03)
        bar.set_label(label, parse_math=False)
        bar.outline.set_visible(False)
    if rows is not None:
        draw_points(ax, rows[0], rows[1], "#1d2229")
    ax.set(xlim=(sides[0].min(), sides[0].max()), ylim=(sides[1].min(), sides[1].max()))
    for which, side in zip("xy", sides):
        suit_ticks(ax, which, side)
    return ax
