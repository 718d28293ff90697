"""Tables of coefficients that have no standard errors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from penreg.arrays import Array
from penreg.display.document import Block, Table, coefficient, figure
from penreg.errors import counted
from penreg.model.choice import ONLY_MODEL
from penreg.model.coefficients import coefficient_array, leading_names, row_names
from penreg.model.model import Model
from penreg.model.strongest import standardised_slopes, strongest_columns
from penreg.path.models import Path
from penreg.posterior.estimand import as_ratio

LIST_ZEROS = 30  # with more coefficients than this, those that are zero throughout are only counted
MANY_SLOPES, LARGEST = 100, 30  # Of more non-zero slopes than the first, a table lists only the second.


class Largest(NamedTuple):
    columns: Array
    others: str  # a sentence that counts the rest


def largest_of_many(model: Model, path: Path) -> Largest | None:
    """The columns to list, if the models have too many to list all. A full model's are all listed, as in R."""
    used = int((path.slopes.any(axis=(0, 1)) & path.is_ordinary).sum())
    if used <= MANY_SLOPES or model.estimator.is_full_model or not len(ranked := strongest_columns(model, path)):
        return None
    counts = {"smaller slope": len(ranked[LARGEST:]), "unpenalised slope": used - len(ranked)}
    hidden = [counted(count, noun) for noun, count in counts.items() if count]
    if zeros := model.layout.n_ordinary - used:
        hidden.append(f"{zeros:,} equal to zero")
    others = (
        f"These are the {len(ranked[:LARGEST])} largest of the penalised slopes, when standardised: multiplied by "
        f"their columns' standard deviations. Not shown: {', '.join(hidden)}. coef() gives them all."
    )
    return Largest(ranked[:LARGEST], others)


def coefficient_blocks(model: Model, path: Path, headings: Sequence[str], as_ratios: bool = False) -> list[Block]:
    """A column for each model, under its heading. With several responses, each model gets a table of its own."""
    if not model.loss.labels:
        return _table(model, path, headings, f"{model.loss.ratio}s:" if as_ratios else "Coefficients:", as_ratios)
    blocks: list[Block] = []
    for at, heading in enumerate(headings):
        caption = f"Coefficients at {heading}:" if heading != ONLY_MODEL else "Coefficients:"
        blocks += [*_table(model, path.take([at]), list(map(str, model.loss.labels)), caption, False), ""]
    return blocks[:-1]


def _table(model: Model, path: Path, headers: Sequence[str], caption: str, as_ratios: bool) -> list[Block]:
    names, first = row_names(model), len(leading_names(model))
    values = coefficient_array(model, path).reshape(len(headers), len(names)).T[: first + model.layout.n_ordinary]
    if not len(values):
        return []
    largest, notes = largest_of_many(model, path), []
    if largest is None:
        shown = np.flatnonzero((values != 0).any(axis=1) | (len(values) <= LIST_ZEROS))
        if zeros := len(values) - len(shown):
            notes.append(f"{counted(zeros, 'other coefficient')} equal to zero.")
    else:
        shown, notes = np.append(np.arange(first), first + largest.columns), [largest.others]
    cuts = len(model.loss.cut_labels)
    rows = [[names[at], *map(_ratio if as_ratios and at >= cuts else coefficient, values[at])] for at in shown]
    if largest is not None:
        more, cells = standardised_cells(model, path, largest.columns, headers)
        headers = [*headers, *more]
        rows = [row + own for row, own in zip(rows, [[""] * len(more)] * first + cells)]
    if as_ratios and cuts:
        notes.append("Cut points stay on the logit scale.")
    return [Table(["", *headers], rows, caption), *notes]


def _ratio(slope: float) -> str:
    return coefficient(float(as_ratio(np.array(slope)))) if slope else "."


def standardised_cells(
    model: Model, path: Path, columns: Array, headers: Sequence[str]
) -> tuple[list[str], list[list[str]]]:
    """More headers for a table of the largest slopes, and each column's cells under them."""
    slopes = standardised_slopes(model, path, columns)
    if model.loss.labels:
        return ["Standardised norm"], [[figure(each)] for each in np.linalg.norm(slopes[0], axis=0)]
    more = ["Standardised slope"] if len(path) == 1 else [f"Std. slope, {each}" for each in headers]
    return more, [[figure(each) if each else "." for each in own] for own in slopes[:, 0].T]
