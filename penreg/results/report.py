"""The HTML report. It opens with what a co-author needs, and ends with what only the analyst does."""

from __future__ import annotations

import contextlib
import platform
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from penreg._version import __version__
from penreg.display.axes import height_of_rows
from penreg.display.document import Block, Table, as_html, coefficient, figure
from penreg.display.page import gallery, page, picture
from penreg.errors import PenregError, collected_warnings, counted, warn
from penreg.files import written
from penreg.inference.infer import find
from penreg.model import coefficients, sentences
from penreg.model.choice import CV_RULES, Choice, choose
from penreg.model.cv import default_cv
from penreg.model.model import Model
from penreg.model.stored import CvResult
from penreg.model.typical import data_columns_of
from penreg.prediction.effects import LEVEL, Effect, effect
from penreg.results import effect_figures, path_figures, summary
from penreg.results.inference import Intervals
from penreg.results.report_diagnostics import PANEL, diagnostics
from penreg.results.sections import Section, sections_of

MOST_EFFECTS = 6  # plots
MOST_LISTED = 30  # terms in a sentence
LEVELS_IN_PANEL = 6
INCH_PER_LEVEL = 0.2


def report(model: Model, own: CvResult | None, path: Any, title: Any, include: Any) -> None:
    if (suffix := Path(path).suffix).lower() not in (".html", ".htm", ""):
        warn(f"A report is HTML, whatever its name, so it may not open as {suffix}. Name it .html, and convert that.")
    if not isinstance(title, str | None):
        raise PenregError(f"title must be text, not {title!r}.")
    included = sections_of(include)
    cv = own or (default_cv(model) if len(model.path) > 1 else None)
    choice = choose(model, cv, None)
    terms = _terms_by_size(model, choice)
    sections = [
        Section("Data", as_html("", [*sentences.row_lines(model), *model.loss.describe()])),
        Section("Model", as_html("", _in_words(model, cv, terms))),
        Section("Terms and their effects", _effects(model, choice, terms) + _estimates(model, choice)),
        *included,
        Section("Fit to the training rows", diagnostics(model, choice)),
        *_choice_of_lambda(model, cv),
        Section("Technical details", _details(model, cv)),
    ]
    with written(path) as file:
        file.write(page(sentences.title(model) if title is None else title, sections).encode())


def _terms_by_size(model: Model, choice: Choice) -> list[int]:
    """Those in the model, by the sum of their squared standardised coefficients."""
    path = choice.path
    squares = ((path.slopes[0] * model.sd[path.support]) ** 2).sum(axis=0)
    sizes = np.bincount(model.layout.term_of[path.support], squares)
    return [term for term in np.argsort(-sizes, kind="stable").tolist() if sizes[term] > 0]


def _in_words(model: Model, cv: CvResult | None, terms: list[int]) -> list[Block]:
    labels = model.layout.term_labels
    lines: list[Block] = [f"{sentences.title(model)} of {model.info.response} on {counted(len(labels), 'term')}."]
    if len(model.path) > 1 and cv is not None:
        lines.append(
            f"Of {len(cv.path):,} models, from simple to full, {cv.description} chose this one: the simplest whose "
            "error is within one standard error of the best (lambda.1se)."
        )
    kept = sentences.listed([labels[term] for term in terms], MOST_LISTED)
    left_out = [labels[term] for term in np.setdiff1d(np.arange(len(labels)), terms)]
    if not terms:
        lines.append("It keeps none of them.")
    elif not left_out:
        lines.append(f"Its terms, the strongest first: {kept}.")
    else:
        lines.append(f"It keeps {len(terms):,}, the strongest first: {kept}.")
        lines.append(f"It leaves out {len(left_out):,}: {sentences.listed(left_out, MOST_LISTED)}.")
    return [*lines, *model.info.notes, *sentences.convergence_lines(model)]


def _estimates(model: Model, choice: Choice) -> str:
    if model.has_standard_errors:
        with contextlib.suppress(PenregError):  # the technical details say why there are no intervals
            table = Intervals(find(model, None, None, None, LEVEL, None, strict=False))._table(
                model.loss.ratio is not None
            )
            return as_html("", [table])
    table = coefficients.coef(model, Choice(choice.path, choice.labels, True))
    names, values = list(table.index), table.to_numpy().reshape(len(table), -1)
    leading, headers = len(coefficients.leading_names(model)), list(map(str, model.loss.labels)) or ["Coefficient"]
    with_ratios = model.loss.ratio is not None and not model.loss.labels
    rows = []
    for at in np.flatnonzero(values.any(axis=1)):
        rows.append([names[at], *map(coefficient, values[at])])
        if with_ratios:
            with np.errstate(over="ignore"):
                rows[-1].append("" if at < leading else figure(np.exp(values[at, 0]), 3))
    if with_ratios:
        headers.append(str(model.loss.ratio))
    caution = "Penalised coefficients are shrunk towards zero. They serve prediction, and have no p-values."
    return as_html("", [Table(["", *headers], rows), "" if model.is_unpenalised else caution] if rows else [])


def _effects(model: Model, choice: Choice, terms: list[int]) -> str:
    names = list(dict.fromkeys(name for term in terms[:MOST_LISTED] for name in data_columns_of(model, term)))
    kind, found, lines = "response" if model.loss.exactly_solvable else "link", [], []
    for name in names[:MOST_EFFECTS]:
        try:
            with collected_warnings() as caught:
                each = effect(model, choice.path, name, None, None, kind)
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
    which = "each variable" if len(names) <= MOST_EFFECTS else f"each of the {MOST_EFFECTS} strongest variables"
    caption = f"The effect of {which}, on one scale, with the others at their median or commonest level:"
    return as_html("", [caption, *lines]) + gallery(pictures)


def _has_many_levels(found: Effect) -> bool:
    return not found.profile.is_number and len(found.values) > LEVELS_IN_PANEL


def _choice_of_lambda(model: Model, cv: CvResult | None) -> list[Section]:
    if cv is None:
        return []
    html = as_html("", [sentences.cv_line(model, cv), summary.cv_table(model, cv)])
    if len(model.path) > 1:
        html += picture("Cross-validation", partial(path_figures.plot_cv, model, cv))
        html += picture("Coefficient paths", partial(path_figures.plot_path, model, cv, "lambda"))
        html += as_html("", summary.result_blocks(model, cv, list(CV_RULES))[1])
    return [Section("Cross-validation", html)]


def _details(model: Model, cv: CvResult | None) -> str:
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "pandas", "numba", "formulaic"))
    seed = None if cv is None else cv.seed
    folds = "No seed was used for folds." if seed is None else f"Folds were drawn with seed {seed}."
    versions = f"penreg {__version__} on Python {platform.python_version()}, with {libraries}."
    as_r_prints = [*summary.result_blocks(model, None, None)[1], ""] if len(model.path) == 1 else []
    return as_html("", [f"Call: {model.info.call}", *sentences.method_lines(model), "", *as_r_prints, folds, versions])
