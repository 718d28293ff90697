"""The HTML report. It opens with what a co-author needs, and ends with what only the analyst does."""

from __future__ import annotations

import platform
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from penreg._version import __version__
from penreg.display.document import Block, as_html
from penreg.display.page import page, picture
from penreg.errors import PenregError, counted, warn
from penreg.files import written
from penreg.model import sentences
from penreg.model.choice import CV_RULES, Choice, choose
from penreg.model.cv import default_cv
from penreg.model.model import CvResult, Model
from penreg.results import path_figures, summary
from penreg.results.report_diagnostics import diagnostics
from penreg.results.report_terms import terms_and_effects
from penreg.results.sections import Section, sections_of

MOST_LISTED = 30  # terms in a sentence


def report(model: Model, own: CvResult | None, path: Any, title: Any, include: Any) -> None:
    if (suffix := Path(path).suffix).lower() not in (".html", ".htm", ""):
        warn(f"A report is HTML, whatever its name, so it may not open as {suffix}. Name it .html, and convert that.")
    if not isinstance(title, str | None):
        raise PenregError(f"title must be text, not {title!r}.")
    included = sections_of(include)
    cv = own or (default_cv(model) if len(model.path) > 1 else None)
    choice = choose(model, cv, None)
    terms = _terms_by_size(model, choice)
    asked = {label for section in included for label in section.terms}
    sections = [
        Section("Data", as_html("", [*sentences.row_lines(model), *model.loss.describe()])),
        Section("Model", as_html("", _in_words(model, cv, terms))),
        Section("Terms and their effects", terms_and_effects(model, choice, terms, asked)),
        *included,
        Section("Fit to the training rows", diagnostics(model, choice)),
        *_choice_of_lambda(model, cv),
        Section("Technical details", _details(model, cv)),
    ]
    with written(path) as file:
        title = sentences.title(model) if title is None else title
        file.write(page(title, [(each.heading, each.html) for each in sections]).encode())


def _terms_by_size(model: Model, choice: Choice) -> list[int]:
    """Those in the model, by the sum of their squared standardised coefficients."""
    path = choice.path
    squares = ((path.slopes[0] * model.sd[path.support]) ** 2).sum(axis=0)
    sizes = np.bincount(model.layout.term_of[path.support], squares)
    return [term for term in np.argsort(-sizes, kind="stable").tolist() if sizes[term] > 0]


def _in_words(model: Model, cv: CvResult | None, terms: list[int]) -> list[Block]:
    labels = model.layout.term_labels
    lines: list[Block] = [f"{sentences.title(model)}: {model.info.response} on {counted(len(labels), 'term')}."]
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
    if model.info.unpenalised_terms and not model.estimator.is_full_model:
        lines.append(
            f"Unpenalised, and so always in: {sentences.listed([*model.info.unpenalised_terms], MOST_LISTED)}."
        )
    return [*lines, *model.info.notes, *sentences.convergence_lines(model)]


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
