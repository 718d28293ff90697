"""The other plots. Each takes an Axes, or None for a new figure, and returns it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.display.axes import (
    BLUE,
    GREY,
    ORANGE,
    PALETTE,
    counts_on_top,
    lambda_axis,
    legend,
    mark,
    named_rows,
    prepared,
)

TRAINING_ROWS = "Training rows, which flatter the model"


def draw_validation(
    ax: Any, x: Array, xlabel: str, cvm: Array, cvsd: Array, ylabel: str, counts: Array, marks: Mapping[str, float]
) -> Any:
    ax = prepared(ax, xlabel, ylabel)
    shown = np.isfinite(cvm + cvsd)
    ax.errorbar(
        x[shown], cvm[shown], cvsd[shown], fmt="o", markersize=3, color=ORANGE, ecolor="#b9bdc4", elinewidth=0.8
    )
    if xlabel == "lambda":
        lambda_axis(ax, x)
        counts_on_top(ax, x, counts)
    mark(ax, marks)
    return ax


def draw_curves(
    ax: Any, curves: Mapping[str, tuple[Array, Array]], xlabel: str, ylabel: str,
    marks: Mapping[str, float] | None = None, dot_at: Sequence[int] = (),
) -> Any:  # fmt: skip
    """Named lines. `dot_at` gives a point on each to single out."""
    ax = prepared(ax, xlabel, ylabel)
    lines = []
    for turn, (x, y) in enumerate(curves.values()):
        single = {"marker": "o", "markevery": [dot_at[turn] if dot_at else 0]} if dot_at or len(x) == 1 else {}
        lines += ax.plot(x, y, color=PALETTE[turn % len(PALETTE)], **single)
    if xlabel == "lambda":
        lambda_axis(ax, np.concatenate([x for x, _ in curves.values()]))
    if len(lines) > 1:
        legend(ax, lines, list(curves))
    mark(ax, marks or {})
    return ax


def draw_roc(ax: Any, curves: Mapping[str, tuple[Array, Array]], rows: str) -> Any:
    ax = draw_curves(ax, curves, "False positive rate", "True positive rate")
    legend(ax, ax.lines[-len(curves) :], list(curves), loc="lower right")
    ax.set_title(rows, fontsize=10)
    ax.axline((0, 0), slope=1, color=GREY, linestyle=":", linewidth=1)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    return ax


def draw_boxes(ax: Any, names: Sequence[str], samples: Mapping[str, Array], xlabel: str) -> Any:
    """For each name, one box from each sample, side by side. A sample has a column for each name."""
    ax = named_rows(ax, names, xlabel, 0.18 + 0.16 * len(samples))
    step, handles = 0.8 / len(samples), []
    for turn, sample in enumerate(samples.values()):
        colour = PALETTE[turn % len(PALETTE)]
        drawn = ax.boxplot(
            [column[~np.isnan(column)] for column in sample.T], orientation="horizontal", manage_ticks=False,
            positions=np.arange(len(names)) - 0.4 + step * (turn + 0.5), widths=0.8 * step, patch_artist=True,
            boxprops={"facecolor": colour + "66", "edgecolor": colour}, medianprops={"color": colour, "linewidth": 2},
            whiskerprops={"color": colour}, capprops={"color": colour},
            flierprops={"marker": ".", "markersize": 2, "markeredgecolor": colour},
        )  # fmt: skip
        handles += drawn["boxes"][:1]
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    legend(ax, handles, list(samples), loc="lower left", bbox_to_anchor=(0, 1), ncols=min(len(samples), 3))
    return ax


def draw_bars(ax: Any, names: Sequence[str], series: Mapping[str, Array], xlabel: str) -> Any:
    """For each name, a bar from each series. A lone series is coloured by sign."""
    ax, step, handles = named_rows(ax, names, xlabel, 0.16 + 0.08 * len(series)), 0.75 / len(series), []
    for turn, values in enumerate(series.values()):
        colours = PALETTE[turn % len(PALETTE)] if len(series) > 1 else np.where(values > 0, BLUE, ORANGE).tolist()
        handles.append(
            ax.barh(np.arange(len(names)) + step * (turn + 0.5) - 0.375, values, step, color=colours or None)
        )
    ax.axvline(0, color=GREY, linewidth=0.8)
    if len(series) > 1 and len(names):
        legend(ax, handles, list(series), loc="lower left", bbox_to_anchor=(0, 1), ncols=min(len(series), 4))
    return ax


def draw_frequencies(ax: Any, names: Sequence[str], shares: Array, xlabel: str, cutoff: float | None = None) -> Any:
    ax = named_rows(ax, names, xlabel, 0.24)
    ax.barh(range(len(names)), shares, 0.7, color=[BLUE if share >= (cutoff or 0) else GREY for share in shares])
    ax.set_xlim(0, 1)
    if cutoff is not None:
        ax.axvline(cutoff, color=ORANGE, linestyle="--", linewidth=1.2)
    return ax


def draw_intervals(ax: Any, series: Mapping[str, tuple[Array, Array, Array]], xlabel: str, ylabel: str) -> Any:
    """Lines of estimates with error bars, around a line at zero."""
    ax = prepared(ax, xlabel, ylabel)
    bars = [
        ax.errorbar(x, y, error, marker="o", markersize=4, capsize=2, color=PALETTE[turn % len(PALETTE)])
        for turn, (x, y, error) in enumerate(series.values())
    ]
    ax.axhline(0, color=GREY, linewidth=0.8)
    legend(ax, bars, list(series))
    return ax
