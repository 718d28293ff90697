"""What the plots of predictions show."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design.dates import days_as_dates
from penreg.design.tables import as_table, is_table
from penreg.design.values import as_factor, label, numeric
from penreg.display import estimate_plots
from penreg.display.axes import GREY, ratio_scale
from penreg.display.document import figure
from penreg.display.estimate_plots import Series
from penreg.model.model import Model
from penreg.model.typical import observed
from penreg.prediction.effects import Effect
from penreg.prediction.survival import Curves

MOST_NAMED_GROUPS = 30
MOST_SIDE_BY_SIDE = 6  # values of a number as `by`. With more, each level of the variable gets a curve along it.
MOST_IN_LEGEND = 3  # columns that tell new rows apart


def value_text(value: Any) -> str:
    if isinstance(value, np.datetime64 | pd.Timestamp):
        return str(pd.Timestamp(value).date())
    value = value.item() if isinstance(value, np.generic) else value
    return figure(value) if isinstance(value, float) else label(value)


def quantity_of(model: Model, kind: str) -> str:
    """What an axis of predictions is called."""
    wording = model.loss.wording
    return (wording.link if kind == "link" else wording.mean).replace("{}", model.info.response, 1)


def plot_effect(model: Model, effect: Effect, kind: str, ax: Any, scale_for: Array | None = None) -> Any:
    """The axis of predictions also spans the values `scale_for`."""
    series = {}
    for at, turn in np.ndindex(effect.fit.shape[:2]):
        words = [value_text(effect.responses[at])] if effect.responses else []
        if effect.by is not None:
            words.append(f"{effect.by} = {value_text(effect.by_values[turn])}")
        limits = () if effect.limits is None else effect.limits[:, at, turn]
        series[", ".join(words)] = Series(effect.fit[at, turn], *limits)
    column, profile, quantity = observed(model, effect.variable), effect.profile, quantity_of(model, kind)
    if effect.reference is not None:
        quantity = (
            f"{model.loss.ratio if effect.is_ratio else 'Difference'} against {effect.variable} = "
            f"{value_text(effect.reference)}"
        )
    along_x = profile.is_number or (effect.of_groups and len(effect.values) > MOST_NAMED_GROUPS)
    by_values = np.asarray(effect.by_values)
    if not (along_x or effect.responses) and by_values.dtype.kind in "if" and by_values.size > MOST_SIDE_BY_SIDE:
        along_x, (names, fit) = True, (list(map(value_text, effect.values)), effect.fit[0])
        limits = np.empty((0, *fit.shape)) if effect.limits is None else effect.limits[:, 0]
        shown = [
            at for at, name in enumerate(names) if effect.reference is None or name != value_text(effect.reference)
        ]
        series = {f"{effect.variable} = {names[at]}": Series(fit[:, at], *limits[..., at]) for at in shown}
        if len(series) == 1:  # it has no legend
            quantity = quantity.replace(" against ", f" of {next(iter(series))}\nagainst ", 1)
        ax = estimate_plots.draw_effect_curves(ax, by_values.astype(float), series, str(effect.by), quantity, None)
    elif effect.of_groups and not profile.is_number:
        order = np.argsort(effect.fit[0, 0])
        series = {name: Series(*(part[order] for part in each if part is not None)) for name, each in series.items()}
        if along_x:
            ax = estimate_plots.draw_ranked(
                ax, series, f"{effect.variable}, in order ({len(order):,} groups)", quantity
            )
        else:
            levels = [value_text(effect.values[at]) for at in order]
            ax = estimate_plots.draw_effect_levels(ax, levels, series, effect.variable, quantity, None)
    elif profile.is_number:
        marks = None if column is None else numeric(column)[np.isfinite(numeric(column))]
        if marks is not None and profile.kind == "date":
            marks = days_as_dates(marks)
        ax = estimate_plots.draw_effect_curves(ax, np.asarray(effect.values), series, effect.variable, quantity, marks)
    else:
        levels, counts = [value_text(level) for level in effect.values], None
        if column is not None:
            codes = as_factor(column).recoded(list(np.asarray(effect.values).tolist())).codes
            counts = np.bincount(codes[codes >= 0], minlength=len(levels)).tolist()
        ax = estimate_plots.draw_effect_levels(ax, levels, series, effect.variable, quantity, counts)
    if scale_for is not None:
        ends = np.tile([[np.nanmin(scale_for)], [np.nanmax(scale_for)]], 2)
        ax.update_datalim(ends, updatex=not along_x, updatey=along_x)
        ax.autoscale_view()
    if effect.reference is not None:
        (ax.axhline if along_x else ax.axvline)(1 if effect.is_ratio else 0, color=GREY, linewidth=0.8, zorder=0)
    if effect.is_ratio:
        ratio_scale(ax, "y" if along_x else "x")
    return ax


def plot_curves(curves: Curves, newdata: Any, ax: Any) -> Any:
    """Curves are named by the few columns in which their rows differ, or else by the rows' labels."""
    names = [str(name) for name in curves.rows]
    if is_table(newdata):
        table = as_table(newdata)
        differing = [name for name in table if table[name].astype(str).nunique() > 1]
        if 0 < len(differing) <= MOST_IN_LEGEND:
            names = [
                ", ".join(f"{name} = {value_text(row[name])}" for name in differing)
                for _, row in table[differing].astype(object).iterrows()
            ]
    if len(set(names)) < len(names):
        names = [f"{at}: {name}" for at, name in enumerate(names, 1)]
    series = {name: Series(*curves.values[..., at]) for at, name in enumerate(names)}
    return estimate_plots.draw_survival(ax, curves.times, series, curves.as_risks)
