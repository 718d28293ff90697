"""What the plots share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from penreg.arrays import Array

BLUE, ORANGE, GREY = "#2a6fb0", "#d9722b", "#8a8f98"
RED = "#c8404f"
PALETTE = [BLUE, ORANGE, "#2f9160", RED, "#7d5bb5", "#8c6239", "#c957a8", "#1f99a8", "#8a8a1f", "#555b66"]
SIZE, COMPONENTS = "Non-zero coefficients", "Components"  # axes of whole numbers


def prepared(ax: Any, xlabel: str, ylabel: str, height: float = 4.4, width: float = 7) -> Any:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    ax.set_xlabel(xlabel, parse_math=False)
    ax.set_ylabel(ylabel, parse_math=False)
    if xlabel in (SIZE, COMPONENTS):
        ax.locator_params("x", integer=True)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def clipped(name: str, most: int = 40) -> str:
    return name if len(name) <= most else name[: most // 2] + "…" + name[1 - most // 2 :]


def lambda_axis(ax: Any, lambdas: Array) -> None:
    """Lambda falls to the right, so that every plot reads from the simplest model to the fullest."""
    if lambdas.min() > 0:
        ax.set_xscale("log")
    ax.xaxis.set_inverted(True)


def shares(ax: Any, x: Array) -> Array:
    """Positions along the x axis, from 0 at its left end to 1 at its right."""
    forward = ax.xaxis.get_transform().transform
    left, right = forward(np.array(ax.get_xlim()))
    return (forward(np.asarray(x, float)) - left) / (right - left)


def counts_on_top(ax: Any, x: Array, counts: Array) -> None:
    places, shown = shares(ax, x), [0]
    gap = 36 / (ax.bbox.width * 72 / ax.figure.dpi)
    for at in range(1, len(x)):
        if abs(places[at] - places[shown[-1]]) >= gap:
            shown.append(at)
    top = ax.secondary_xaxis("top")
    top.set_xticks(x[shown], [str(count) for count in counts[shown]])
    top.minorticks_off()
    top.set_xlabel(SIZE)


def mark(ax: Any, positions: Mapping[str, float]) -> None:
    """A vertical line for each chosen model, with its name beside it."""
    for turn, (name, position) in enumerate(positions.items()):
        ax.axvline(position, color=GREY, linestyle=["--", ":"][turn % 2], linewidth=1.2, label=name, zorder=1)
        ax.annotate(
            name, (position, 0.98), xycoords=("data", "axes fraction"), xytext=(3 - 5 * (turn % 2), 0), fontsize=8,
            textcoords="offset points", rotation=90, va="top", ha="right" if turn % 2 else "left", color=GREY,
        )  # fmt: skip


def legend(ax: Any, handles: Sequence[Any], labels: Sequence[str], **settings: Any) -> None:
    for text in ax.legend(handles, labels, frameon=False, fontsize=9, **settings).get_texts():
        text.set_parse_math(False)


def height_of_rows(count: int, each: float = 0.3) -> float:
    """In inches."""
    return max(2.6, 1.1 + each * count)


def named_rows(ax: Any, names: Sequence[str], xlabel: str, each: float) -> Any:
    ax = prepared(ax, xlabel, "", height=height_of_rows(len(names), each))
    ax.set_yticks(range(len(names)), [clipped(name) for name in names], parse_math=False)
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    return ax


def ratio_scale(ax: Any, which: str) -> None:
    """A log scale whose ticks read as plain numbers."""
    from matplotlib import ticker

    axis = getattr(ax, f"{which}axis")
    getattr(ax, f"set_{which}scale")("log")
    decades = np.ptp(np.log10(axis.get_view_interval()))
    if decades < 0.7:
        axis.set_major_locator(ticker.MaxNLocator(6))
    else:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if decades < 3 else (1,)))
    axis.set_major_formatter(ticker.FormatStrFormatter("%g"))
    axis.set_minor_locator(ticker.NullLocator())
