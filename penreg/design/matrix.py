"""From a frame to its design matrix, transposed: dense, or sparse where factors make it mostly zero."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from penreg.arrays import Array
from penreg.design.frame import Frame
from penreg.design.recipe import Part, Recipe, suffixes
from penreg.design.values import Value, entries, numeric
from penreg.errors import PenregError
from penreg.problem.groups import Groups

MOST_COLUMNS = 2_000_000
MOST_VALUES = 10**9  # 8 GB
MOST_POLYNOMIAL_LEVELS = 95  # R's limit too

# A design is sparse if it is this large, and mostly zero. Smaller ones are quicker dense.
FEWEST_SPARSE_COLUMNS, FEWEST_SPARSE_VALUES, MOST_FILLED = 50, 10**5, 0.15
_FIRST_LEVEL = {"indicators": 0, "treatment": 1}  # that gets a column


def _contrasts(recipe: Recipe, part: Part) -> Any:
    """A factor's sparse coding matrix, with a row for each level."""
    variable = recipe.variables[part.variable]
    count = len(variable.levels or ())
    if part.coding in _FIRST_LEVEL:
        return sp.eye_array(count, format="csr")[:, _FIRST_LEVEL[part.coding] :]
    from formulaic.transforms.contrasts import PolyContrasts, SumContrasts

    if part.coding == "polynomial" and count > MOST_POLYNOMIAL_LEVELS:
        raise PenregError(
            f"{variable.label} is ordered and has {count:,} levels, but polynomial contrasts can be computed "
            f"for {MOST_POLYNOMIAL_LEVELS}. Write factor({variable.label}, ordered = FALSE)."
        )
    kind = SumContrasts() if part.coding == "sum" else PolyContrasts()
    return sp.csr_array(kind.get_coding_matrix(list(range(count)), sparse=True))


def _coding(recipe: Recipe, part: Part, codes: Array) -> Any:
    """The same, with a last row for an unseen level if a code asks for one: the others' mean, by frequency."""
    contrasts, counts = _contrasts(recipe, part), recipe.variables[part.variable].counts
    if codes.max(initial=0) < contrasts.shape[0]:
        return contrasts
    assert counts is not None
    return sp.vstack([contrasts, sp.csr_array(np.array([counts]) / sum(counts) @ contrasts)], "csr")


def _dense_part(recipe: Recipe, part: Part, value: Value) -> Array:
    if part.coding == "numbers":
        return np.atleast_2d(entries(value))
    codes, count = entries(value), len(recipe.variables[part.variable].levels or ())
    if part.coding in _FIRST_LEVEL and codes.max(initial=0) < count:
        return np.arange(_FIRST_LEVEL[part.coding], count)[:, None] == codes
    return _coding(recipe, part, codes)[codes].toarray().T


def _sparse_part(recipe: Recipe, part: Part, value: Value) -> Any:
    if part.coding == "numbers":
        return sp.csr_array(np.atleast_2d(entries(value)).T)
    return _coding(recipe, part, entries(value))[entries(value)]


def _row_products(fast: Any, slow: Any) -> Any:
    """Every product of a column of `fast` and one of `slow`, with `fast` changing fastest."""
    owner = np.repeat(np.arange(slow.shape[0]), np.diff(slow.indptr))
    repeated = fast[owner]
    counts = np.diff(repeated.indptr)
    columns = repeated.indices + np.repeat(slow.indices.astype(np.int64) * fast.shape[1], counts)
    parts = (repeated.data * np.repeat(slow.data, counts), columns, repeated.indptr[slow.indptr])
    return sp.csr_array(parts, (fast.shape[0], fast.shape[1] * slow.shape[1]))


def _filled(recipe: Recipe, part: Part) -> int:
    """About how many of a part's columns are not zero in a row."""
    sparse = {"indicators": 1, "treatment": 1, "sum": 2}
    width = len(suffixes(recipe.variables[part.variable], part.coding))
    return min(width, sparse.get(part.coding, width))


def _smooth_blocks(recipe: Recipe, frame: Frame) -> Iterator[Array]:
    for smooth in recipe.smooths:
        yield smooth.columns(frame.variables, None if smooth.by is None else recipe.variables[smooth.by].counts)


def group_design(recipe: Recipe, codes: Sequence[Array], variables: Sequence[Value] | Mapping[int, Value]) -> Groups:
    """The random or absorbed effects on some rows. Each term has one more level, which stands for the unseen."""
    slopes = [None if each.slope is None else numeric(variables[each.slope]) for each in recipe.groupings]
    same_levels = [[other.factors for other in recipe.groupings].index(each.factors) for each in recipe.groupings]
    precision = np.zeros(len(codes)) if recipe.absorbs else np.ones(len(codes))
    return Groups(
        tuple(codes),
        tuple(slopes),
        tuple(len(each.levels) + 1 for each in recipe.groupings),
        tuple(same_levels),
        precision,
    )


def design_matrix(recipe: Recipe, frame: Frame, allow_sparse: bool = True) -> Any:
    n, widths = len(frame.rows), recipe.widths
    sizes, sparse = widths, False
    if (
        allow_sparse
        and sum(widths) >= max(FEWEST_SPARSE_COLUMNS, 2 * len(widths))
        and n * sum(widths) > FEWEST_SPARSE_VALUES
    ):
        filled = [math.prod(_filled(recipe, part) for part in term) for term in recipe.terms]
        filled += widths[len(recipe.terms) :]
        if sparse := sum(filled) <= MOST_FILLED * sum(widths):
            sizes = filled
    for amounts, each, limit, what in ((widths, 1, MOST_COLUMNS, "columns"), (sizes, n, MOST_VALUES, "values")):
        if sum(amounts) * each > limit:
            largest = amounts.index(max(amounts))
            terms = f"{len(widths):,} terms of {recipe.formula[:80]!r}"
            raise PenregError(
                f"The design would hold {sum(amounts) * each:,} {what}, and the limit is {limit:,}. The largest "
                f"of the {terms} is {recipe.term_labels[largest]}, with {widths[largest]:,} columns. "
                "Drop terms or merge levels, or for many rows pass a Dask table."
            )
    if sparse:
        blocks = []
        for term in recipe.terms:
            block, *others = (_sparse_part(recipe, part, frame.variables[part.variable]) for part in term)
            for other in others:
                block = _row_products(block, other)
            blocks.append(block.T.tocsr())
        return sp.vstack([*blocks, *map(sp.csr_array, _smooth_blocks(recipe, frame))], format="csr")
    out, first = np.empty((sum(widths), n)), 0
    for term, width in zip(recipe.terms, widths):
        block = _dense_part(recipe, term[0], frame.variables[term[0].variable])
        for part in term[1:]:
            other = _dense_part(recipe, part, frame.variables[part.variable])
            block = (other[:, None, :] * block).reshape(len(other) * len(block), n)
        out[first : first + width] = block
        first += width
    for block in _smooth_blocks(recipe, frame):
        out[first : first + len(block)] = block
        first += len(block)
    return out
