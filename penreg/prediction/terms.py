"""A prediction taken apart: the design's columns, and each term's part of the linear predictor."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from penreg.errors import PenregError
from penreg.model.choice import Choice
from penreg.model.model import Model
from penreg.model.typical import column_centres
from penreg.posterior.columns import LARGEST_DENSE
from penreg.prediction.new_rows import Given, rows_of, used_columns


def model_matrix(model: Model, given: Given) -> pd.DataFrame:
    rows, names = rows_of(model, given, None, "model_matrix()", ("no offset", "no groups")), model.layout.names
    if len(rows.used) * len(names) > LARGEST_DENSE:
        raise PenregError(
            f"As a table, {len(rows.used):,} rows by {len(names):,} columns is too large. Pass fewer rows."
        )
    table = pd.DataFrame(rows.dense().T, rows.index, names, copy=False)
    if model.intercept:
        table.insert(0, "(Intercept)", 1.0, allow_duplicates=True)
    return table


def by_term(model: Model, choice: Choice, given: Given) -> pd.DataFrame:
    if len(choice.path) > 1:
        raise PenregError('type="terms" takes one s, not a list.')
    path, layout, centres = choice.path.take([0]), model.layout, column_centres(model)
    centres = np.where(
        np.arange(len(centres)) < model.layout.n_ordinary, centres, 0
    )  # a smooth is centred as mgcv's is
    rows = rows_of(model, replace(given, offset=None), used_columns(path), 'type="terms"', ("no offset",))
    slopes, term_of = path.slopes_on(rows.columns)[0], layout.term_of[rows.columns]
    parts = np.zeros((len(slopes), len(layout.term_labels), len(rows.used)))
    for term in np.unique(term_of):
        own = np.flatnonzero(term_of == term)
        parts[:, term] = slopes[:, own] @ rows.transposed[own] - (slopes[:, own] @ centres[rows.columns[own]])[:, None]
    for gap in rows.gaps:
        parts[np.ix_(np.arange(len(slopes)), np.unique(layout.term_of[gap.columns]), gap.rows)] = np.nan
    labels, names = model.loss.labels, [*layout.term_labels, *dict.fromkeys(each.label for each in layout.groupings)]
    if rows.groups is not None and path.effects is not None:
        effects = path.known_effects(rows.groups)[0]
        of_groups = [rows.groups.dummies[:, span] @ effects[span] for span in rows.groups.spans]
        if rows.limits is not None:
            of_groups = list(np.where(rows.groups.unseen & ~rows.limits.mask, rows.limits.data, of_groups))
        parts = np.concatenate([parts, [[sum(of_groups[at] for at in block) for block in layout.blocks]]], axis=1)
    columns = pd.MultiIndex.from_product([labels, names]) if labels else names
    values = np.full((len(rows.index), len(columns)), np.nan)
    values[rows.used] = parts.reshape(len(columns), len(rows.used)).T
    table = pd.DataFrame(values, rows.index, columns)
    constant = path.intercepts[0] + slopes @ centres[rows.columns]
    table.attrs["constant"] = constant.tolist() if labels else float(constant[0])
    return table
