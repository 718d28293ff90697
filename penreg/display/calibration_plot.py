"""Observed against predicted values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.display.axes import GREY, PALETTE, clipped, legend, prepared

SPIKES, SPIKE_HEIGHT = 80, 0.07  # of the histogram along the bottom, as a share of the axes
MARGIN = 0.03


def draw_calibration(
    ax: Any,
    curves: Mapping[str, tuple[Array, Array, Array, Array | None]],
    quantity: str,
    is_share: bool,
    caption: Sequence[str],
) -> Any:
    """Each curve holds every prediction; the bins' predictions, observed values and limits; a smooth curve; and,
    if the rows are few enough to draw in place of the bins, every observed value.
    """
    ax = prepared(ax, f"Predicted {quantity}", f"Observed {quantity}", height=5.6, width=5.8)
    drawn = [(smooth, bins if rows is None else np.array([x, rows])) for x, bins, smooth, rows in curves.values()]
    values = np.concatenate([part.ravel() for parts in drawn for part in parts])
    low, high = (0.0, min(values.max() * 1.05, 1.0)) if is_share else (values.min(), values.max())
    span = high - low or 1.0
    handles, labels = [ax.plot([low, high], [low, high], color=GREY, linestyle="--", linewidth=1)[0]], ["Ideal"]
    for turn, (label, (predicted, (x, observed, lower, upper), smooth, rows)) in enumerate(curves.items()):
        colour = PALETTE[turn % len(PALETTE)]
        (line,) = ax.plot(*smooth, color=colour, linewidth=1.8)
        if rows is None:
            spread, name = np.maximum([observed - lower, upper - observed], 0), "Groups, with 95% intervals"
            marks = ax.errorbar(x, observed, spread, fmt="o", color=colour, markersize=4.5, elinewidth=1, alpha=0.85)
        else:
            (marks,), name = ax.plot(predicted, rows, "o", color=colour, markersize=4, alpha=0.6), "Rows"
        handles += [line, marks] if len(curves) == 1 else [line]
        labels += ["Smooth", name] if len(curves) == 1 else [clipped(label)]
        counts, edges = np.histogram(predicted, SPIKES, (low, low + span))
        heights = SPIKE_HEIGHT * counts / max(counts.max(), 1)
        centres = (edges[1:] + edges[:-1]) / 2
        ax.vlines(centres, 0, heights, transform=ax.get_xaxis_transform(), color=colour, alpha=0.5, linewidth=1.5)
    ax.set(
        xlim=(low - MARGIN * span, high + MARGIN * span),
        ylim=(low - (SPIKE_HEIGHT + MARGIN) * span, high + MARGIN * span),
    )
    legend(ax, handles, labels, loc="upper left")
    ax.text(
        0.98, 0.12, "\n".join(caption), transform=ax.transAxes, ha="right", va="bottom", fontsize=9, parse_math=False
    )
    return ax
