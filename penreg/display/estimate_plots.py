"""Plots of estimates with their intervals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from penreg.arrays import Array
from penreg.display.axes import BLUE, GREY, PALETTE, clipped, legend, named_rows, prepared, ratio_scale

FEW_VALUES = 12  # which get a dot each
NAMED_COLUMNS = 7  # along an axis
SHORT_LABELS = 0.1, 1e4  # Outside this range, numbers are long enough to collide along a panel's axis.
MOST_RUG = 1000  # marks, beyond which they only merge


class Series(NamedTuple):
    fit: Array
    lower: Array | None = None
    upper: Array | None = None


def draw_forest(
    ax: Any, names: Sequence[str], estimates: Array, lower: Array, upper: Array, xlabel: str, ratios: bool = False
) -> Any:
    ax, rows = named_rows(ax, names, xlabel, 0.3), np.arange(len(names))
    ax.hlines(rows, lower, upper, color=BLUE, linewidth=1.6)
    ax.plot(estimates, rows, "s", color=BLUE, markersize=5)
    ax.axvline(1 if ratios else 0, color=GREY, linewidth=0.8, zorder=0)
    if ratios:
        ratio_scale(ax, "x")
    return ax


def _with_legend(ax: Any, handles: Sequence[Any], series: Mapping[str, Series]) -> Any:
    if len(series) > 1:
        legend(ax, handles, [clipped(label) for label in series])
    return ax


def draw_effect_curves(
    ax: Any, x: Array, series: Mapping[str, Series], xlabel: str, ylabel: str, observed: Array | None
) -> Any:
    """More curves than there are colours get no names and no bands."""
    ax, handles, named = prepared(ax, xlabel, ylabel), [], len(series) <= len(PALETTE)
    for turn, (fit, lower, upper) in enumerate(series.values()):
        style = {"color": PALETTE[turn]} if named else {"color": BLUE, "alpha": 0.4, "linewidth": 0.8}
        handles += ax.plot(x, fit, marker="o" if len(x) <= FEW_VALUES else None, markersize=4, **style)
        if lower is not None and named:
            ax.fill_between(x, lower, upper, color=style["color"], alpha=0.15, linewidth=0)
    if not named:
        ax.set_title(f"{len(series):,} curves", fontsize=10)
    if len(x) <= FEW_VALUES and x.dtype.kind == "f" and (x == x.round()).all():
        ax.locator_params("x", integer=True)
    suit_ticks(ax, "x", x)
    if observed is not None:
        draw_rug(ax, x, observed)
    return _with_legend(ax, handles, series) if named else ax


def draw_rug(ax: Any, x: Array, observed: Array) -> None:
    """A mark for each of the rows that lie within the range of `x`."""
    marks = np.sort(observed)[
        np.unique(np.linspace(0, len(observed) - 1, min(len(observed), MOST_RUG)).round().astype(int))
    ]
    marks = marks[(marks >= x.min()) & (marks <= x.max())]
    ax.vlines(marks, 0, 0.03, transform=ax.get_xaxis_transform(), color=GREY, alpha=0.5, linewidth=0.6)


def suit_ticks(ax: Any, which: str, values: Array) -> None:
    """Fewer ticks where their labels are long."""
    from matplotlib import dates

    if values.dtype.kind == "M":
        axis, locator = getattr(ax, f"{which}axis"), dates.AutoDateLocator(minticks=3, maxticks=6)
        axis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    elif values.dtype.kind == "f" and not SHORT_LABELS[0] < np.abs(values).max() < SHORT_LABELS[1]:
        ax.locator_params(which, nbins=4)


def draw_effect_levels(
    ax: Any, levels: Sequence[str], series: Mapping[str, Series], name: str, label: str, counts: Sequence[int] | None
) -> Any:
    """Levels go down the side, with their counts of rows."""
    names = list(levels) if counts is None else [f"{clipped(each, 30)} ({n:,})" for each, n in zip(levels, counts)]
    ax, handles = named_rows(ax, names, label, 0.14 + 0.1 * len(series)), []
    ax.set_ylabel(name if counts is None else f"{name} (rows)", parse_math=False)
    for turn, (fit, lower, upper) in enumerate(series.values()):
        colour, rows = PALETTE[turn % len(PALETTE)], np.arange(len(levels)) + 0.6 * ((turn + 0.5) / len(series) - 0.5)
        handles += ax.plot(fit, rows, "o", color=colour, markersize=5)
        if lower is not None:
            ax.hlines(rows, lower, upper, color=colour, linewidth=1.4)
    ax.grid(axis="y", color="#eceef1", zorder=0)
    ax.set_axisbelow(True)
    return _with_legend(ax, handles, series)


def draw_profiles(
    ax: Any, x: Array, names: Sequence[str], series: Mapping[str, Series], xlabel: str, ylabel: str
) -> Any:
    """A line of means for each series, set a little apart so that their intervals show."""
    ax, handles, gap = prepared(ax, xlabel, ylabel), [], np.diff(np.sort(x)).min(initial=np.ptp(x) or 1)
    for turn, (fit, lower, upper) in enumerate(series.values()):
        colour, own = PALETTE[turn % len(PALETTE)], x + 0.3 * gap * ((turn + 0.5) / len(series) - 0.5)
        handles += ax.plot(own, fit, "o-", color=colour, markersize=5, linewidth=1)
        ax.vlines(own, lower, upper, color=colour, linewidth=1.4)
    step = len(x) // FEW_VALUES + 1
    ax.set_xticks(x[::step], [clipped(each, 60 // len(x[::step]) + 2) for each in names[::step]], parse_math=False)
    return _with_legend(ax, handles, series)


def draw_ranked(ax: Any, series: Mapping[str, Series], xlabel: str, ylabel: str) -> Any:
    """Too many groups to name, in the order given. Of thousands, an even sample shows the same shape."""
    ax, handles = prepared(ax, xlabel, ylabel), []
    for turn, (fit, lower, upper) in enumerate(series.values()):
        colour = PALETTE[turn % len(PALETTE)]
        shown = np.unique(np.linspace(0, len(fit) - 1, MOST_RUG).round().astype(int))
        handles += ax.plot(shown + 1, fit[shown], "o", color=colour, markersize=3)
        if lower is not None and upper is not None:
            ax.vlines(shown + 1, lower[shown], upper[shown], color=colour, alpha=0.4, linewidth=1)
    return _with_legend(ax, handles, series)


def draw_survival(
    ax: Any, times: Array, curves: Mapping[str, Series], as_risks: bool = False, colours: Sequence[str] = PALETTE
) -> Any:
    ax, handles = prepared(ax, "Time", "Cumulative incidence" if as_risks else "Survival probability"), []
    named, x, first = len(curves) <= len(PALETTE), np.append(min(times[0], 0), times), 0 if as_risks else 1
    for turn, (fit, lower, upper) in enumerate(curves.values()):
        style = {"color": colours[turn]} if named else {"color": BLUE, "alpha": 0.3, "linewidth": 0.8}
        handles += ax.step(x, np.append(first, fit), where="post", **style)
        if lower is not None and upper is not None:
            ends = np.append(first, lower), np.append(first, upper)
            ax.fill_between(x, *ends, step="post", color=style["color"], alpha=0.15, linewidth=0)
    ax.set(ylim=(0, None if as_risks else 1.02), xlim=(x[0], None))
    if named and len(curves) > 1:
        legend(ax, handles, [clipped(label, 50) for label in curves])
    return ax


def draw_in_order(ax: Any, names: Sequence[str], curves: Mapping[str, Array]) -> Any:
    """Coefficients against their columns' positions."""
    ax, x = prepared(ax, "Column", "Standardised coefficient"), np.arange(len(names))
    handles = [ax.plot(x, each, color=PALETTE[at % len(PALETTE)])[0] for at, each in enumerate(curves.values())]
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    ticks = np.unique(np.linspace(0, len(names) - 1, NAMED_COLUMNS).round().astype(int))
    ax.set_xticks(ticks, [clipped(names[at], 12) for at in ticks], parse_math=False)
    return _with_legend(ax, handles, {label: Series(each) for label, each in curves.items()})
