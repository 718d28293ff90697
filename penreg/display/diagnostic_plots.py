"""Plots of residuals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.display.axes import BLUE, GREY, ORANGE, clipped, prepared

MOST_POINTS = 20_000  # beyond which they only merge
NAMED = 3  # the most extreme rows, as in R
COOKS_LEVELS = (0.5, 1.0)


def _points(ax: Any, x: Array, y: Array, extremity: Array, labels: Sequence[Any] | None) -> None:
    order = np.argsort(-np.nan_to_num(extremity))
    shown = np.append(order[: MOST_POINTS // 2], order[MOST_POINTS // 2 :: len(x) // (MOST_POINTS // 2) + 1])
    ax.scatter(x[shown], y[shown], s=14, color=BLUE, alpha=0.7 if len(x) < 500 else 0.25, linewidths=0)
    for at in order[:NAMED]:
        if labels is not None and np.isfinite(y[at]):
            side = -1 if x[at] > (x.min() + x.max()) / 2 else 1
            ax.annotate(
                clipped(str(labels[at]), 20), (x[at], y[at]), (4 * side, 0), textcoords="offset points", fontsize=8,
                ha="left" if side > 0 else "right", va="center", parse_math=False,
            )  # fmt: skip


def draw_scatter(
    ax: Any,
    x: Array,
    y: Array,
    xlabel: str,
    ylabel: str,
    trend: Array | None = None,
    labels: Sequence[Any] | None = None,
) -> Any:
    ax = prepared(ax, xlabel, ylabel)
    _points(ax, x, y, np.abs(y), labels)
    if y.min() < 0:
        ax.axhline(0, color=GREY, linewidth=0.8)
    if trend is not None:
        ax.plot(*trend, color=ORANGE, linewidth=1.4)
    return ax


def draw_quantiles(ax: Any, residuals: Array, ylabel: str, labels: Sequence[Any] | None = None) -> Any:
    from scipy.special import ndtri

    ax, ranks = prepared(ax, "Normal quantile", ylabel), np.argsort(np.argsort(residuals))
    _points(ax, ndtri((ranks + 0.5) / len(ranks)), residuals, np.abs(residuals), labels)
    ax.axline(*zip(ndtri([0.25, 0.75]), np.quantile(residuals, [0.25, 0.75])), color=GREY, linewidth=0.8)
    return ax


def draw_leverage(ax: Any, hat: Array, residuals: Array, cooks: Array, labels: Sequence[Any]) -> Any:
    """With the contours of Cook's distance, where they fall within the plot."""
    ax = prepared(ax, "Leverage", "Standardised Pearson residual")
    _points(ax, hat, residuals, cooks, labels)
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.set(xlim=(0, ax.get_xlim()[1]), ylim=ax.get_ylim())
    grid = np.linspace(0, min(ax.get_xlim()[1], 0.999), 200)[1:]
    for level, style in zip(COOKS_LEVELS, ("--", ":")):
        bound = np.sqrt(level * hat.sum() * (1 - grid) / grid)
        if bound[-1] < np.abs(ax.get_ylim()).max():
            ax.plot(grid, bound, grid, -bound, color=GREY, linestyle=style)[0].set_label(f"Cook's distance {level:g}")
            ax.legend(frameon=False, fontsize=9)
    return ax


def residual_label(kind: str) -> str:
    return "Residual" if kind == "response" else f"{kind.capitalize()} residual"
