"""Plots of how well a survival model ranks rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.display.axes import GREY, PALETTE, legend, prepared

FONT, LINE = 8.5, 12  # points
BELOW_AXIS = 46  # points, which clear its ticks and its label


def add_numbers_at_risk(ax: Any, colours: Mapping[str, str], counts_at: Callable[[Array], Array]) -> None:
    """A table under the axes. `counts_at` gives a row for each named colour, with a column for each of some times."""
    left, right = ax.get_xlim()
    ticks = np.array([tick for tick in ax.get_xticks() if left <= tick <= right])

    def write(text: str, place: tuple[float, float], line: int, shift: float = 0, **style: Any) -> None:
        offset = shift, -BELOW_AXIS - LINE * line
        ax.annotate(text, place, offset, ("data", "axes fraction"), "offset points", fontsize=FONT, **style)

    write("Number at risk", (left, 0), 0, -18, ha="left")
    for turn, (name, counts) in enumerate(zip(colours, counts_at(ticks))):
        write(name, (left, 0), turn + 1, -22, ha="right", color=colours[name])
        for tick, count in zip(ticks, counts):
            write(f"{count:,}", (tick, 0), turn + 1, ha="center", color=colours[name])


def draw_scores(ax: Any, times: Array, scores: Mapping[str, Array], rows: str) -> Any:
    """Each score has rows of its values and their limits."""
    ax, handles = prepared(ax, "Time", "Score and 95% interval"), []
    for colour, (value, lower, upper) in zip(PALETTE, scores.values()):
        handles += ax.plot(times, value, "o-", color=colour, markersize=4)
        ax.vlines(times, lower, upper, color=colour, linewidth=1.2)
    ax.axhline(0.5, color=GREY, linestyle=":", linewidth=1)
    ax.set_ylim(0, 1.02)
    ax.set_title(rows, fontsize=10)
    legend(ax, handles, list(scores), loc="lower left", bbox_to_anchor=(0, 0.3))
    return ax
