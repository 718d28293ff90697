"""Rows for which an unpenalised fit with aliased columns has no prediction of its own, such as an empty cell.

R gives them a number, which depends on which of the aliased columns it happened to drop.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError, collected_warnings, counted, listing, warn
from penreg.model.diagnostics import kept_columns
from penreg.model.model import Model
from penreg.prediction.new_rows import Given, new_rows

OFF_SPAN = 1e-4  # of an aliased column's spread: well above what R's tolerance for aliasing leaves in one row
ROUNDING = 1e-9  # of the terms that cancel


def aliasing(model: Model) -> Array | None:
    """For each aliased column, the combination of a constant and the columns that is zero on the training rows."""
    aliased = np.array(model.path.aliased, int)
    if model.stored.aliasing is None and model.is_unpenalised and len(aliased) and model.in_memory:
        problem, kept = model.problem(), kept_columns(model)
        if problem.absorbs:  # its effects carry whatever they explain
            return None
        if (ridge := model.penalty.fixed_ridge) is not None:
            kept = kept[ridge[kept] == 0]
        triangle = problem.objective(model.sd).triangle(np.append(kept, aliased))
        slopes = np.linalg.lstsq(triangle[:, : len(kept)], triangle[:, len(kept) :])[0].T
        combinations = np.zeros((len(aliased), problem.p))
        combinations[:, kept], combinations[np.arange(len(aliased)), aliased] = -slopes, 1
        combinations /= model.sd
        constant = -combinations @ problem.mean if problem.centring else np.zeros(len(aliased))
        model.stored.aliasing = np.column_stack([constant, combinations])
    return model.stored.aliasing


def not_estimable(model: Model, given: Given, outcome: str, relative: bool = False) -> Array | None:
    """A mask of such new rows, if there are any, with a warning. If `relative`, each is taken less the last."""
    if given.newdata is None or (combinations := aliasing(model)) is None:
        return None
    try:
        with collected_warnings():  # the prediction itself gives them
            rows = new_rows(model, replace(given, offset=None), None, ("no offset", "no groups"))
    except PenregError:  # a prediction does not need the aliased columns
        return None
    x = np.vstack([np.ones(len(rows.used)), rows.dense()])
    excess, terms = combinations @ x, np.abs(combinations) @ np.abs(x)
    if relative:
        excess -= excess[:, -1:]
    beyond = np.abs(excess) > OFF_SPAN + ROUNDING * terms
    if not beyond.any():
        return None
    mask = np.zeros(len(rows.index), bool)
    mask[rows.used] = beyond.any(axis=0)
    names = [model.layout.names[j] for j in np.array(model.path.aliased)[beyond.any(axis=1)]]
    warn(
        f"The training rows do not determine the prediction for {counted(int(mask.sum()), 'row')}, as in an empty cell "
        f"of an interaction: {listing(names, 3)} is aliased there, but not here. {outcome} Merge the levels, or drop "
        "the term."
    )
    return mask
