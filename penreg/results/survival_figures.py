"""What the plots of a survival model's risk groups and scores show."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.display.axes import PALETTE, RED, prepared
from penreg.display.document import figure, p_value
from penreg.display.estimate_plots import Series, draw_survival
from penreg.display.survival_plots import add_numbers_at_risk, draw_scores
from penreg.errors import PenregError, counted, whole
from penreg.losses.classes import roc_curve
from penreg.losses.cox import Cox
from penreg.losses.fine_gray import FineGray
from penreg.validation.censoring import Horizons
from penreg.validation.methods import HeldOut
from penreg.validation.risk_groups import count_at_risk, log_rank, observed_risk, risk_groups

_NAMES = {1: ["All"], 2: ["Low risk", "High risk"], 3: ["Lowest risk", "Middle risk", "Highest risk"]}


def _names(count: int) -> list[str]:
    return _NAMES.get(count) or ["Lowest risk", *(f"Group {at}" for at in range(2, count)), "Highest risk"]


def whose_curves(loss: Cox) -> str:
    return "Aalen-Johansen" if isinstance(loss, FineGray) else "Kaplan-Meier"


def plot_groups(loss: Cox, groups: Array, ax: Any) -> Any:
    """Kaplan and Meier's curve for each group; under competing risks, Aalen and Johansen's."""
    members = [np.flatnonzero(groups == code) for code in range(groups.max() + 1)]
    times, names, as_risks, curves = np.unique(loss.y[0]), _names(len(members)), isinstance(loss, FineGray), {}
    for name, rows in zip(names, members):
        risk = observed_risk(loss, rows, times)
        label = f"{name} ({counted(len(rows), 'row')}, {counted(int(loss.y[1, rows].sum()), 'event')})"
        curves[label] = Series(risk if as_risks else 1 - risk)
    colours = [*[each for each in PALETTE if each != RED][: len(names) - 1], RED] if len(names) > 1 else PALETTE
    ax = draw_survival(prepared(ax, "", "", height=4.4 + 0.17 * len(names)), times, curves, as_risks, colours)
    add_numbers_at_risk(
        ax, dict(zip(names, colours)), lambda ticks: np.array([count_at_risk(loss, rows, ticks) for rows in members])
    )
    return ax


def plot_held_out_groups(found: HeldOut, count: Any, rows: str, is_pooled: bool, ax: Any) -> Any:
    loss = found.loss.need(Cox, "plot_survival()")
    groups = risk_groups(found.eta[0], whole("groups", count, 2, len(PALETTE)))
    if not groups.any():
        raise PenregError(
            "The predictions hardly vary, so they give no groups. The model is empty, or nearly so: try a smaller s."
        )
    test, name = log_rank(loss, groups, found.clusters), "log-rank test"
    name = f"stratified {name}" if np.ptp(loss.strata) else name
    name = f"robust {name}" if test.is_robust else name
    name += " of the cause's hazard" if isinstance(loss, FineGray) else ""
    how = "\nAdjusted by halving the statistic, since each fold trains on the others" if is_pooled else ""
    p = p_value(test.p_value(is_pooled))
    p = f"{'adjusted ' * is_pooled}p {p.replace('<', '< ') if '<' in p else f'= {p}'}"
    result = f"chi-squared {figure(test.statistic)} on {test.df} df, {p}"
    ax = plot_groups(loss, groups, ax)
    heading = f"{whose_curves(loss)} curves of {rows.lower()}, by predicted risk"
    ax.set_title(f"{heading}\n{name.capitalize()}: {result}{how}", fontsize=10)
    return ax


def roc_curves_at(found: HeldOut, validated: Horizons | None, time: Any) -> dict[str, tuple[Array, Array]]:
    """Those with the event by a time against those without, weighted for censoring; by a label with the area."""
    loss = found.loss.need(Cox, "plot_roc(time=)")
    if (horizons := validated if time is None else Horizons.of(loss, time)) is None:
        raise PenregError("A survival model's ROC curve is for a fixed time. Pass one, as in plot_roc(time=365).")
    curves = {}
    for asked, has_come, weights in zip(horizons.asked, *horizons.outcomes(loss)):
        score = _risks_at(found, validated, asked) if np.ptp(loss.strata) else found.eta[0]
        false, true = roc_curve(has_come, np.where(np.isnan(score), 0, weights), np.nan_to_num(score))
        if np.isnan(false + true).any():
            raise PenregError(
                f"A ROC curve needs rows both with and without the event by time {asked:g}. Give another."
            )
        curves[f"By time {asked:g} (AUC {np.trapezoid(true, false):.3f})"] = false, true
    return curves


def _risks_at(found: HeldOut, validated: Horizons | None, time: float) -> Array:
    if validated is None or found.risks is None or time not in validated.asked:
        raise PenregError(
            "With strata, rows are ranked by their risks, which are known only at the times that were validated. "
            f"Call validate(times=[{time:g}])."
        )
    return found.risks[validated.asked.tolist().index(time)]


def plot_scores(table: pd.DataFrame, horizons: Horizons | None, rows: str, ax: Any) -> Any:
    if horizons is None:
        raise PenregError(
            "plot_scores() needs scores at fixed times. Pass them, as in validate(times=[180, 365, 730])."
        )
    limits = table[["validated", "conf_low", "conf_high"]]
    scores = {
        label: limits[table.index.str.startswith(f"{name}(")].to_numpy().T
        for name, label in (("auc", "AUC (higher is better)"), ("brier", "Brier score (lower is better)"))
    }
    return draw_scores(ax, horizons.asked, scores, rows)
