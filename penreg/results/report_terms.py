"""The report's section on the terms: their effects drawn, and their estimates."""

from __future__ import annotations

import contextlib
from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from penreg.display.axes import height_of_rows
from penreg.display.document import Block, Table, as_html, coefficient, figure
from penreg.display.estimate_plots import draw_in_order
from penreg.display.page import gallery, picture
from penreg.errors import PenregError, collected_warnings, listing
from penreg.inference.collinearity import columns_move_together
from penreg.inference.infer import find
from penreg.model import coefficients
from penreg.model.choice import Choice
from penreg.model.model import Model
from penreg.model.posterior import IntervalRequest, has_standard_errors
from penreg.model.ratios import NO_RATIO, per_step, ratio_steps
from penreg.model.typical import data_columns_of
from penreg.prediction.effects import Effect, effect
from penreg.prediction.smooth_parts import has_smooths, smooth_parts
from penreg.prediction.surfaces import NOT_BLANKED
from penreg.results import effect_figures
from penreg.results.coefficient_tables import largest_of_many, standardised_cells
from penreg.results.inference import Intervals
from penreg.results.own_terms import own_term_blocks
from penreg.results.report_diagnostics import PANEL
from penreg.results.smooth_figures import draw_part

MOST_EFFECTS, MOST_SMOOTHS = 6, 12  # plots
MOST_TERMS = 30  # that are searched for their variables, or listed under a plot of coefficients
MOST_LEVELS = 12  # An unpenalised factor with more is a fixed effect, whose levels a paper leaves out.
LEVELS_IN_PANEL = 6
INCH_PER_LEVEL = 0.2


def terms_and_effects(model: Model, choice: Choice, terms: list[int], asked: Collection[str]) -> str:
    """`terms` are those in the model, the strongest first. The ones that an included result `asked` about lead."""
    labels, fixed = model.layout.term_labels, _fixed_effects(model, terms, asked)
    shown = sorted((term for term in terms if term not in fixed), key=lambda term: labels[term] not in asked)
    if columns_move_together(model, choice.path):
        plots = _coefficients_in_order(model, choice)
        if len(terms) > MOST_TERMS:
            return plots + _smooths(model, choice) + as_html("", own_term_blocks(model, choice, [""]))
    else:
        plots = _effects(model, choice, [term for term in shown if term < len(model.layout.ordinary.term_labels)])
    plots += _smooths(model, choice)
    hidden = {labels[term] for term in fixed}
    blocks = _with_intervals(model, hidden) or _without_intervals(model, choice, hidden)
    if hidden:
        blocks.append(f"The levels of {listing(sorted(hidden))} are in the model, and are not shown.")
    return plots + as_html("", [*blocks, *own_term_blocks(model, choice, [""])])


def _fixed_effects(model: Model, terms: list[int], asked: Collection[str]) -> list[int]:
    layout, widths = model.layout, np.bincount(model.layout.term_of)
    found = [
        term
        for term in terms
        if widths[term] > MOST_LEVELS
        and layout.is_of_factors(term)
        and (model.estimator.is_full_model or layout.term_labels[term] in model.info.unpenalised_terms)
        and layout.term_labels[term] not in asked
    ]
    return found if len(found) < len(terms) else []


def _with_intervals(model: Model, hidden: Collection[str]) -> list[Block]:
    """The table of estimates, or nothing where the fit has no intervals."""
    if not has_standard_errors(model):
        return []
    with contextlib.suppress(PenregError):  # the technical details say why there are no intervals
        found = find(model, None, IntervalRequest(), None, strict=False)
        found = replace(found, coefficients=[row for row in found.coefficients if row.term not in hidden], notes=[])
        if found.ratio is not None:
            found = found.for_reading()
        table = [Intervals(found)._table(found.ratio is not None)] if found.coefficients else []
        return [*table, *found.notes, ""]
    return []


def _without_intervals(model: Model, choice: Choice, hidden: Collection[str]) -> list[Block]:
    table, layout = coefficients.coef(model, Choice(choice.path, choice.labels, True)), model.layout
    names, values = list(table.index), pd.DataFrame(table).to_numpy()
    leading = len(coefficients.leading_names(model))
    used = [
        at
        for at in np.flatnonzero(values[: leading + model.layout.n_ordinary].any(axis=1))
        if at < leading or layout.term_labels[layout.term_of[at - leading]] not in hidden
    ]
    if (largest := largest_of_many(model, choice.path)) is not None:
        used = list(np.append(np.arange(leading), leading + largest.columns))
    headers = ["", *(map(str, model.loss.labels) if model.loss.labels else ["Coefficient"])]
    rows, notes = [[names[at], *map(coefficient, values[at])] for at in used], []
    if model.loss.ratio is not None and not model.loss.labels:
        steps = ratio_steps(model, [(names[at], values[at, 0]) for at in used])
        headers.append(str(model.loss.ratio))
        for row, at in zip(rows, used):
            row.append("" if at < leading else _ratio(values[at, 0], steps.get(names[at], 1.0)))
        notes += [NO_RATIO] if np.isnan(list(steps.values())).any() else []
    if largest is not None:
        more, cells = standardised_cells(model, choice.path, largest.columns, [])
        headers, rows = headers + more, [row + own for row, own in zip(rows, [[""]] * leading + cells)]
        notes.append(largest.others)
    if not model.estimator.is_full_model:
        notes.append("Penalised coefficients are shrunk towards zero. They serve prediction, and have no p-values.")
    return [Table(headers, rows), *notes] if rows else []


def _ratio(slope: float, step: float) -> str:
    if np.isnan(step):
        return ""
    with np.errstate(over="ignore"):
        text = figure(np.exp(slope * step), 3)
    return text if step == 1 else per_step(text, step)


def _coefficients_in_order(model: Model, choice: Choice) -> str:
    columns = np.arange(model.layout.n_ordinary)
    slopes = choice.path.slopes_on(columns)[0] * model.sd[columns]
    curves = dict(zip(map(str, model.loss.labels or [""]), slopes))
    caption = (
        "These columns move together, so changing one alone would give rows that cannot occur. Their coefficients "
        "are drawn in order instead:"
    )
    draw = partial(draw_in_order, names=model.layout.names[: len(columns)], curves=curves)
    return as_html("", [caption]) + picture("Coefficients in order", draw, size=(7.4, 3.6))


def _effects(model: Model, choice: Choice, terms: list[int]) -> str:
    names = list(dict.fromkeys(name for term in terms[:MOST_TERMS] for name in data_columns_of(model, term)))
    kind, found, lines = "response" if model.loss.exactly_solvable else "link", [], []
    for name in names[:MOST_EFFECTS]:
        try:
            with collected_warnings() as caught:
                each = effect(model, choice.path, name, None, None, kind, None, IntervalRequest())
            lines += [message for message, _ in caught if message not in lines]
            if np.isfinite(each.fit).any():
                found.append(each)
        except PenregError as reason:
            lines.append(f"No effect plot for {name}. {reason}")
    if not found:
        return as_html("", lines[:1])
    every_value = np.concatenate([np.append(each.fit, [] if each.limits is None else each.limits) for each in found])
    pictures = []
    for each in sorted(found, key=_has_many_levels):
        size = (7.0, height_of_rows(len(each.values), INCH_PER_LEVEL)) if _has_many_levels(each) else PANEL
        draw = partial(effect_figures.plot_effect, model, each, kind, scale_for=every_value)
        pictures.append(picture(f"Effect of {each.variable}", draw, size=size))
    which = "each variable" if len(names) <= MOST_EFFECTS else f"{MOST_EFFECTS} leading variables"
    caption = f"The effect of {which}, on one scale, with the others at their median or commonest level:"
    return as_html("", [caption, *lines]) + gallery(pictures)


def _smooths(model: Model, choice: Choice) -> str:
    if not has_smooths(model):
        return ""
    try:
        with collected_warnings() as caught:
            parts = smooth_parts(model, choice.path, False, IntervalRequest())[0]
    except PenregError as reason:
        return as_html("", [f"No plot of the smooths. {reason}"])
    shown = parts[:MOST_SMOOTHS]
    caption = "Each smooth's part of the linear predictor"
    caption += ", with 95% bands on the curves:" if any(part.limits is not None for part in shown) else ":"
    lines = list(dict.fromkeys(message for message, _ in caught))
    if len(shown) < len(parts):
        lines.append(f"These are the first {len(shown)} of {len(parts):,} panels. plot_smooths() draws them all.")
    if any(len(part.names) > 1 and part.observed is None for part in shown):
        lines.append(NOT_BLANKED)
    pictures = [picture(f"Smooth {part.label}", partial(draw_part, model, part, shown), size=PANEL) for part in shown]
    return as_html("", [caption, *lines]) + gallery(pictures)


def _has_many_levels(found: Effect) -> bool:
    return not found.profile.is_number and len(found.values) > LEVELS_IN_PANEL
