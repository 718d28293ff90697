"""From a frame to its design matrix, transposed: dense, or sparse where factors make it mostly zero."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from penreg.arrays import Array
from penreg.design.frame import Frame
from penreg.design.groupings import RandomCurve
from penreg.design.recipe import Recipe
from penreg.design.values import Value
from penreg.errors import PenregError
from penreg.problem.groups import Groups

MOST_COLUMNS = 2_000_000
MOST_VALUES = 10**9  # 8 GB

# A design is sparse if it is this large, and mostly zero. Smaller ones are quicker dense.
FEWEST_SPARSE_COLUMNS, FEWEST_SPARSE_VALUES, MOST_FILLED = 50, 10**5, 0.15


def group_design(recipe: Recipe, codes: Sequence[Array], variables: Sequence[Value] | Mapping[int, Value]) -> Groups:
    """The random or absorbed effects on some rows. Each term has one more level, which stands for the unseen."""
    slopes = [
        None if each.slope is None else each.slope.values(recipe.variables, variables) for each in recipe.groupings
    ]
    same_levels = [[other.factors for other in recipe.groupings].index(each.factors) for each in recipe.groupings]
    precision = np.zeros(len(codes)) if recipe.absorbs else np.ones(len(codes))
    variances = [
        (each.label, each.column_name) if isinstance(each, RandomCurve) else at
        for at, each in enumerate(recipe.groupings)
    ]
    return Groups(
        tuple(codes),
        tuple(slopes),
        tuple(each.n_effects for each in recipe.groupings),
        tuple(same_levels),
        precision,
        tuple(map(variances.index, variances)) if recipe.of_kind(RandomCurve) else (),
    )


def design_matrix(recipe: Recipe, frame: Frame, allow_sparse: bool = True) -> Any:
    n, terms, widths = len(frame.rows), recipe.terms[: len(recipe.widths)], recipe.widths
    sizes, sparse = widths, False
    if (
        allow_sparse
        and sum(widths) >= max(FEWEST_SPARSE_COLUMNS, 2 * len(widths))
        and n * sum(widths) > FEWEST_SPARSE_VALUES
    ):
        filled = [term.filled(recipe.variables) for term in terms]
        if sparse := sum(filled) <= MOST_FILLED * sum(widths):
            sizes = filled
    for amounts, each, limit, what in ((widths, 1, MOST_COLUMNS, "columns"), (sizes, n, MOST_VALUES, "values")):
        if sum(amounts) * each > limit:
            largest = amounts.index(max(amounts))
            among = f"{len(widths):,} terms of {recipe.formula[:80]!r}"
            raise PenregError(
                f"The design would hold {sum(amounts) * each:,} {what}, and the limit is {limit:,}. The largest "
                f"of the {among} is {recipe.term_labels[largest]}, with {widths[largest]:,} columns. "
                "Drop terms or merge levels, or for many rows pass a Dask table."
            )
    if sparse:
        by_term = (term.nonzeros(recipe.variables, frame.variables) for term in terms)
        values, rows, counts = map(np.concatenate, zip(*by_term))
        return sp.csr_array((values, rows, np.append(0, np.cumsum(counts)).astype(np.int32)), (len(counts), n), float)
    out, first = np.empty((sum(widths), n)), 0
    for term, width in zip(terms, widths):
        out[first : first + width] = term.columns(recipe.variables, frame.variables)
        first += width
    return out
