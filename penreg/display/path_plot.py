"""Coefficient paths, with names that do not overlap."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.display.axes import GREY, PALETTE, clipped, counts_on_top, lambda_axis, mark, prepared

MOST_NAMES = 20
FONT = 8.5


def spread(wanted: Array, gap: float) -> Array:
    """The nearest positions in [0, 1] that keep their order and stand `gap` apart."""
    from scipy.optimize import isotonic_regression

    order, steps = np.argsort(wanted), gap * np.arange(len(wanted))
    placed = np.empty(len(wanted))
    placed[order] = np.clip(isotonic_regression(wanted[order] - steps).x, gap / 2, 1 - gap / 2 - steps[-1]) + steps
    return placed


def draw_path(
    ax: Any, x: Array, xlabel: str, curves: Array, ylabel: str, names: Sequence[str], counts: Array,
    marks: Mapping[str, float],
) -> Any:  # fmt: skip
    """`curves` has a row for each name. The largest, at the first mark if any, are named; the others stay grey."""
    from matplotlib.collections import LineCollection

    ax = prepared(ax, xlabel, ylabel)
    width, height = ax.bbox.size * 72 / ax.figure.dpi
    gap = 1.45 * FONT / height
    at_marks = [-np.abs(curves[:, np.abs(x - position).argmin()]) for position in marks.values()]
    ranked = np.lexsort([-np.abs(curves).max(axis=1), *at_marks[:1]])
    room = min(int(1 / gap), MOST_NAMES if len(curves) <= MOST_NAMES else 12)
    named, rest = np.sort(ranked[:room]), ranked[room:5000]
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
    texts = [clipped(names[j]) for j in named]
    if texts:
        scale = ax.xaxis.get_transform()
        left, right = scale.transform(np.array(ax.get_xlim()))
        margin = min((max(map(len, texts)) * 0.68 * FONT + 14) / width, 0.5)
        ax.set_xlim(scale.inverted().transform(np.array([left, right + (right - left) * margin / (1 - margin)])))
        bottom, top = ax.get_ylim()
        heights = spread((curves[named, -1] - bottom) / (top - bottom), gap)
        for text, line, j, at in zip(texts, lines, named, heights):
            where, colour = (1 - margin + 6 / width, at), line.get_color()
            ax.text(*where, text, transform=ax.transAxes, color=colour, fontsize=FONT, va="center", parse_math=False)
            leader = {"arrowstyle": "-", "color": colour, "linewidth": 0.5, "linestyle": ":"}
            ax.annotate("", (x[-1], curves[j, -1]), where, textcoords="axes fraction", arrowprops=leader)
        if len(x) > 1 and x.min() < x.max():  # the margin is for names, and holds no models
            ticks, slack = ax.get_xticks(), 0.02 * np.ptp(x) * (ax.get_xscale() == "linear")
            inside = ticks[(ticks >= x.min() - slack) & (ticks <= x.max() + slack)]
            if len(inside) > 1:
                ax.set_xticks(inside)
                ax.minorticks_off()
    counts_on_top(ax, x, counts)
    mark(ax, marks)
    return ax
