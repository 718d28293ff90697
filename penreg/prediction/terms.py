"""A prediction taken apart: the design's columns, and each term's part of the linear predictor."""

from __future__ import annotations

import numpy as np
import pandas as pd

from penreg.covariance.columns import LARGEST_DENSE
from penreg.errors import PenregError
from penreg.model.choice import Choice
from penreg.model.model import Model
from penreg.model.typical import column_centres
from penreg.prediction.new_rows import Given, rows_of, used_columns


def model_matrix(model: Model, given: Given) -> pd.DataFrame:
    rows, names = rows_of(model, given, None, "model_matrix()", ("no offset",)), model.layout.names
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
    path, layout, centres = choice.path.take([0]), model.layout, column_centres(model, 'type="terms"')
    rows = rows_of(model, Given(given.newdata, unseen=given.unseen), used_columns(path), 'type="terms"', ("no offset",))
    slopes, term_of = path.slopes_on(rows.columns)[0], layout.term_of[rows.columns]
    parts = np.zeros((len(slopes), len(layout.term_labels), len(rows.used)))
    for term in np.unique(term_of):
        own = np.flatnonzero(term_of == term)
        parts[:, term] = slopes[:, own] @ rows.transposed[own] - (slopes[:, own] @ centres[rows.columns[own]])[:, None]
    for gap in rows.gaps:
        parts[np.ix_(np.arange(len(slopes)), np.unique(layout.term_of[gap.columns]), gap.rows)] = np.nan
    labels = model.loss.labels
    columns = pd.MultiIndex.from_product([labels, layout.term_labels]) if labels else layout.term_labels
    table = pd.DataFrame(parts.reshape(len(columns), len(rows.used)).T, rows.index, columns)
    constant = path.intercepts[0] + slopes @ centres[rows.columns]
    table.attrs["constant"] = constant.tolist() if labels else float(constant[0])
    return table
