"""Coefficient paths, with names that do not overlap."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.display.axes import COMPONENTS, GREY, PALETTE, SIZE, clipped, counts_on_top, lambda_axis, mark, prepared

MOST_NAMES = 20
MOST_CURVES = 5000
LASTING = 0.25  # of a path. On wide data its end overfits, and may drop the column that matters most.
LONGEST_NAME = 28  # characters, which take a quarter of the figure
LABEL_GAP = 0.015  # of the axes' width
FONT = 8.5
INCH_PER_NAME = 0.21


def spread(wanted: Array, gap: float) -> Array:
    """The nearest positions in [0, 1] that keep their order and stand `gap` apart."""
    from scipy.optimize import isotonic_regression

    order, steps = np.argsort(wanted), gap * np.arange(len(wanted))
    placed = np.empty(len(wanted))
    placed[order] = np.clip(isotonic_regression(wanted[order] - steps).x, gap / 2, 1 - gap / 2 - steps[-1]) + steps
    return placed


def in_order_of_entry(curves: Array, comes_last: Array) -> Array:
    """Those that soon leave come late. Of those that enter together, as in a ridge path, the largest is first."""
    present = curves != 0
    entry = present.argmax(axis=1)
    size = np.abs(curves[np.arange(len(curves)), entry])
    lasts = present.sum(axis=1) >= LASTING * curves.shape[1]
    return np.lexsort([-size, entry, ~(present[:, -1] | lasts), comes_last, ~present.any(axis=1)])


def draw_path(
    ax: Any, x: Array, xlabel: str, curves: Array, ylabel: str, names: Sequence[str], counts: Array,
    marks: Mapping[str, float], ranked: Array, n_named: int | None,
) -> Any:  # fmt: skip
    """`curves` has a row for each name. The first `n_named` of `ranked` are named, or as many as suit."""
    from matplotlib.collections import LineCollection

    ax = prepared(ax, xlabel, ylabel, height=max(4.4, INCH_PER_NAME * (n_named or 0)), width=7.6)
    gap = 1.45 * FONT / (ax.bbox.height * 72 / ax.figure.dpi)
    if n_named is None:
        n_named = min(int(1 / gap), MOST_NAMES if len(curves) <= MOST_NAMES else len(PALETTE))
    named, rest = np.sort(ranked[:n_named]), ranked[n_named:MOST_CURVES]
    style = {"marker": "o"} if len(x) == 1 else {}
    lines = [
        ax.plot(
            x, curves[j], color=PALETTE[turn % len(PALETTE)], linewidth=1.5, label=names[j].replace("$", r"\$"), **style
        )[0]
        for turn, j in enumerate(named)
    ]
    if len(rest):
        segments = np.stack(np.broadcast_arrays(x, curves[rest]), axis=-1)
        ax.add_collection(LineCollection(list(segments), colors=GREY, linewidths=0.5, alpha=0.35, zorder=1))
    ax.update_datalim(np.column_stack([x, 0 * x]))
    if xlabel == "lambda":
        lambda_axis(ax, x)
    ax.autoscale_view()
    if len(named):
        bottom, top = ax.get_ylim()
        heights = spread((curves[named, -1] - bottom) / (top - bottom), min(gap, 1 / len(named)))
        for line, j, height in zip(lines, named, heights):
            where, colour, text = (1 + LABEL_GAP, height), line.get_color(), clipped(names[j], LONGEST_NAME)
            ax.text(*where, text, transform=ax.transAxes, color=colour, fontsize=FONT, va="center", parse_math=False)
            leader = {"arrowstyle": "-", "color": colour, "linewidth": 0.5, "linestyle": ":"}
            ax.annotate("", (x[-1], curves[j, -1]), where, textcoords="axes fraction", arrowprops=leader)
    if xlabel not in (SIZE, COMPONENTS):
        counts_on_top(ax, x, counts)
    mark(ax, marks)
    return ax
