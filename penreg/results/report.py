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
from penreg.display.document import Block, as_html, figure
from penreg.display.page import page, picture
from penreg.errors import PenregError, counted, warn
from penreg.files import written
from penreg.model import sentences
from penreg.model.choice import CV_RULES, Choice, choose_one
from penreg.model.copies import selected_copy_lines
from penreg.model.cv import along_curve, default_cv
from penreg.model.model import CvResult, Model
from penreg.model.stored import NeedsRows, key_of
from penreg.model.strongest import strongest_terms, unpenalised_terms
from penreg.results import path_figures, summary
from penreg.results.report_diagnostics import diagnostics
from penreg.results.report_terms import terms_and_effects
from penreg.results.sections import Origin, Section, sections_of

MOST_LISTED = 30  # terms in a sentence
_BY_CV = {
    "lambda.min": "that with the best score",
    "lambda.1se": "the simplest whose error is within one standard error of the best",
}


def report(model: Model, own: CvResult | None, s: Any, path: Any, title: Any, include: Any) -> None:
    if (suffix := Path(path).suffix).lower() not in (".html", ".htm", ""):
        warn(f"A report is HTML, whatever its name, so it may not open as {suffix}. Name it .html, and convert that.")
    if not isinstance(title, str | None):
        raise PenregError(f"title must be text, not {title!r}.")
    cv = own or (default_cv(model) if len(model.path) > 1 else None)
    choice = choose_one(model, cv, s, "report()")
    terms = strongest_terms(model, choice.path)
    validations, included = sections_of(include, Origin.of(model, choice.path))
    asked = {label for section in included for label in section.terms}
    sections = [
        Section("Data", as_html("", [*sentences.row_lines(model), *model.loss.describe()])),
        Section("Model", as_html("", _in_words(model, cv, choice, terms))),
        *validations,
        Section("Terms and their effects", terms_and_effects(model, choice, terms, asked)),
        *included,
        Section("Fit to the training rows", diagnostics(model, choice, is_validated=bool(validations))),
        *_choice_of_lambda(model, cv or model.picked_by, choice),
        Section("Technical details", _details(model, cv, choice)),
    ]
    with written(path) as file:
        title = sentences.title(model) if title is None else title
        file.write(page(title, [(each.heading, each.html) for each in sections]).encode())


def _is_only_model(model: Model, choice: Choice) -> bool:
    return len(model.path) == 1 and key_of(choice.path) == key_of(model.path)


def _how_chosen(cv: CvResult | None, choice: Choice) -> str:
    rule, label = next(iter(choice.rules), None), choice.labels[0]
    if cv is not None and rule in CV_RULES:
        return (
            f"Of {len(cv.path):,} models, from simple to full, {cv.description} chose this one: {_BY_CV[rule]} "
            f"({rule})."
        )
    if rule is not None:
        return f"This model is that of the rule {rule}, which {summary.RULE_MEANINGS[rule]}."
    return f"This model is that of a given lambda, {figure(label)}."


def _in_words(model: Model, cv: CvResult | None, choice: Choice, terms: list[int]) -> list[Block]:
    labels, is_free = model.layout.term_labels, unpenalised_terms(model)
    lines: list[Block] = [f"{sentences.title(model)}: {model.info.response} on {counted(len(labels), 'term')}."]
    if not _is_only_model(model, choice):
        lines.append(_how_chosen(cv, choice))
    kept = sentences.listed([labels[term] for term in terms], MOST_LISTED)
    order = "those with the largest standardised slopes first" + (
        " and the unpenalised last" if is_free[terms].any() else ""
    )
    left_out = [labels[term] for term in np.setdiff1d(np.arange(len(labels)), terms)]
    if not terms:
        lines.append("It keeps none of them.")
    elif not left_out:
        lines.append(f"Its terms, {order}: {kept}.")
    else:
        lines.append(f"It keeps {len(terms):,}, {order}: {kept}.")
        named = f": {', '.join(left_out)}" if len(left_out) <= MOST_LISTED else ""
        lines.append(f"It leaves out {len(left_out):,}{named}.")
    lines += selected_copy_lines(model, choice.path)
    if model.info.unpenalised_terms and not model.estimator.is_full_model:
        lines.append(
            f"Unpenalised, and so always in: {sentences.listed([*model.info.unpenalised_terms], MOST_LISTED)}."
        )
    return [*lines, *model.info.notes, *sentences.convergence_lines(model)]


def _choice_of_lambda(model: Model, cv: CvResult | None, choice: Choice) -> list[Section]:
    """A model that `at` took from a cross-validation no longer has its path, but that cross-validation does."""
    if cv is None:
        return []
    html = as_html("", [sentences.cv_line(model, cv), summary.cv_table(model, cv)])
    if len(cv.path) > 1:
        model = model.derived(cv.path) if len(model.path) == 1 else along_curve(model, cv)
        html += picture("Cross-validation", partial(path_figures.plot_cv, model, cv, shown=choice.path))
        with contextlib.suppress(NeedsRows):  # a file holds the terms' sizes only along the fit's own grid
            html += picture("Coefficient paths", partial(path_figures.plot_path, model, cv, "lambda", None))
    return [Section("Cross-validation", html)]


def _details(model: Model, cv: CvResult | None, choice: Choice) -> str:
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "pandas", "numba", "formulaic"))
    seed = None if (folded := cv or model.picked_by) is None else folded.seed
    folds = "No seed was used for folds." if seed is None else f"Folds were drawn with seed {seed}."
    versions = f"penreg {__version__} on Python {platform.python_version()}, with {libraries}."
    asked = (None, None) if _is_only_model(model, choice) else (cv, choice.labels[0])
    as_r_prints = [*summary.result_blocks(model, *asked)[1], ""]
    return as_html("", [f"Call: {model.info.call}", *sentences.method_lines(model), "", *as_r_prints, folds, versions])
