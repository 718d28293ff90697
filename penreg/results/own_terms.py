"""What a summary says of smooths, random effects and absorbed effects. Each gets one row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design.groupings import RandomEffect
from penreg.design.smooths.term import Smooth
from penreg.display.document import Block, Table, figure, p_value
from penreg.errors import PenregError, listing
from penreg.inference.own_terms import RandomTerm, smooths
from penreg.losses.classes import Binary
from penreg.model.choice import Choice
from penreg.model.model import Model
from penreg.model.posterior import posterior
from penreg.model.typical import input_names
from penreg.path.models import Path

NEAR_K = 0.9  # of a smooth's columns. With more degrees of freedom than this, its basis may be what limits it.


def ordinary_rows(model: Model, table: pd.DataFrame) -> pd.DataFrame:
    """A table of coefficients without those of smooths, which mean nothing one by one."""
    return table.iloc[: len(table) - len(model.mean) + model.layout.n_ordinary]


def own_term_blocks(model: Model, choice: Choice, headings: Sequence[str]) -> list[Block]:
    layout, path = model.layout, choice.path
    if not layout.by_reml:
        return []
    try:
        tables = [smooths(model, path.take([at])) for at in range(len(path))]
    except PenregError as reason:
        return ["", str(reason)]
    edf, count = np.array([table["edf"] for table in tables]).T, len(layout.of_kind(Smooth))
    headers = ["edf"] if len(path) == 1 else [f"edf at {each}" for each in headings]
    rows = [
        [label, *("NA" if np.isnan(each) else f"{each:.2f}" for each in own)]
        for label, own in zip(tables[0].index, edf)
    ]
    blocks: list[Block] = []
    if count:
        blocks += ["", _with_tests(model, Table(["", *headers], rows[:count], "Smooths:"), tables[0])]
    if layout.of_kind(RandomEffect):
        blocks += ["", _random_table(RandomTerm.all_of(model), rows[count:], headers)]
    return blocks + _notes(model, edf.max(axis=1))


def _random_table(terms: Sequence[RandomTerm], edf_rows: Sequence[Sequence[str]], headers: Sequence[str]) -> Table:
    """As lme4 prints it: a row for each column of a term, with its correlations with those above it."""
    rows, widest = [], max(1 if each.is_curve else len(each.parts) for each in terms) - 1
    for term, (label, *edf) in zip(terms, edf_rows):
        for at, part in enumerate(term.with_own_variance):
            name = label if len(term.parts) == 1 else f"{label} {part.column_name}"
            above = term.correlations[at, : 0 if term.is_curve else at]  # a random curve's follow from its basis
            correlations = ["NA" if np.isnan(each) else f"{each:.2f}" for each in above]
            cells = [figure(np.sqrt(term.covariance[at, at])), *correlations, *[""] * (widest - len(above))]
            rows.append([name, "", *cells, *[""] * len(edf)] if at else [name, f"{len(part.levels):,}", *cells, *edf])
    return Table(["", "Levels", "Std. Dev.", *["Corr."] * widest, *headers], rows, "Random effects:")


def _with_tests(model: Model, table: Table, found: pd.DataFrame) -> Table:
    if "p_value" not in found or found["p_value"].isna().all():
        return table
    name = "Chi-squared" if np.isinf(posterior(model).df) else "F"
    rows = [[*row, figure(test.statistic), p_value(test.p_value)] for row, test in zip(table.rows, found.itertuples())]
    return replace(table, headers=[*table.headers, name, "p"], rows=rows)


def _notes(model: Model, edf: Array) -> list[Block]:
    layout, lines = model.layout, list[Block]()
    curves = [(each, own) for each, own in zip(layout.of_kind(Smooth), edf) if len(each.ridges)]
    if limited := [each.label for each, own in curves if own > NEAR_K * each.width()]:
        lines.append(
            f"The edf of {listing(limited)} is close to the most that its k allows, so the curve may be too stiff. "
            "See k_check(), or refit with twice the k, and see whether the edf rises."
        )
    of_levels = [each for each in layout.by_reml if isinstance(each.term, Smooth) and each.term.by_level is not None]
    lineless = [each.term.label for each in of_levels if each.columns.stop - 1 in model.path.aliased]
    if 0 < len(lineless) < len(of_levels):
        lines.append(
            f"Other terms hold the straight part of {listing(lineless)}, so the other levels' slopes and tests are "
            "relative to it. To choose that level, make the factor ordered, with it first."
        )
    for smooth in {each.source: each for each in layout.of_kind(Smooth)}.values():
        clauses = smooth.basis.describe(input_names(model, smooth))
        lines += [f"In {smooth.source}, {clause}." for clause in clauses]
    for term in RandomTerm.all_of(model):
        label, deviations = term.parts[0].label, [each.sd for each in term.parts]
        if not any(deviations):
            lines.append(f"The variance of {label} is estimated as zero: its groups differ no more than by chance.")
        elif not (all(deviations) or term.is_curve):
            lines.append(
                f"The fit is singular: some combination of the effects of {label} has no variance, as when two are "
                "perfectly correlated. The data do not support so many. Drop a column from it, or write ||."
            )
    if layout.absorbs and isinstance(model.loss, Binary) and model.estimator.is_full_model:
        lines.append("Beside smooths, the absorbed effects are fitted as dummies are, with no correction for bias.")
    if not model.estimator.is_full_model:
        lines.append("These terms are always in. REML chose their strengths once, beside a pilot lasso's columns.")
    return ["", *lines] if lines else []


def within_explained(model: Model, path: Path) -> dict[str, Array]:
    """With absorbed effects, the share explained of what they leave."""
    if not model.layout.absorbs or not path.within_deviance:
        return {}
    name = model.loss.wording.explained
    return {f"Within {name if name.startswith('R-') else name.lower()}": 1 - path.deviance / path.within_deviance}
