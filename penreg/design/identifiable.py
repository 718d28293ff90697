"""Checks that a formula's terms say something that the rows can estimate."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np

from penreg.arrays import Array
from penreg.design.frame import Frame
from penreg.design.groupings import RandomCurve, RandomEffect, combined_codes
from penreg.design.matrix import design_matrix
from penreg.design.recipe import Recipe
from penreg.design.smooths.term import Smooth
from penreg.design.values import entries
from penreg.errors import PenregError


def check_terms(recipe: Recipe, frame: Frame) -> None:
    for by, source in {each.by: each.source for each in recipe.of_kind(Smooth) if each.by_level is not None}.items():
        assert by is not None
        if not _has_heights(recipe, frame, entries(frame.variables[by])):
            raise PenregError(
                f"The curves of {source} are centred, so they cannot differ in height. Add "
                f"{recipe.variables[by].label} to the formula as a term too."
            )
    terms = recipe.of_kind(RandomEffect)
    slopes = [
        np.ones(len(frame.rows)) if each.slope is None else each.slope.values(recipe.variables, frame.variables)
        for each in terms
    ]
    for block in recipe.blocks if terms else ():
        if not isinstance(terms[block[0]], RandomCurve) and _are_dependent([slopes[at] for at in block]):
            raise PenregError(
                f"In {terms[block[0]].label}, a column is zero or the others determine it, so its variance cannot be "
                "estimated. Leave it out."
            )
    for j, k in itertools.combinations(range(len(terms)), 2):
        one, other, codes = terms[j], terms[k], (frame.groups[j].codes, frame.groups[k].codes)
        if isinstance(one, RandomCurve) or isinstance(other, RandomCurve):  # as in mgcv, their constants may overlap
            continue
        if len(one.levels) == len(other.levels) and _is_constant(*codes) and _are_dependent([slopes[j], slopes[k]]):
            raise PenregError(
                f"{one.label} and {other.label} put the rows in the same groups, so their variances cannot be told "
                f"apart. Keep only {(other if other.slope and other.slope.intercept else one).label}."
            )


def _has_heights(recipe: Recipe, frame: Frame, by: Array) -> bool:
    """Whether the other terms give each level of a factor a height of its own."""
    random = (
        group.codes
        for each, group in zip(recipe.groupings, frame.groups)
        if each.slope is None or each.slope.intercept or isinstance(each, RandomCurve)
    )
    if recipe.absorbs and any(_is_constant(by, group.codes) for group in frame.groups):
        return True
    if any(_is_constant(by, codes) and _is_constant(codes, by) for codes in random):
        return True
    if frame.strata and _is_constant(by, frame.strata.codes):
        return True
    terms = [term.variables for term in recipe.ordinary.terms]
    cells = (_cells(frame, each) for term, each in enumerate(terms) if recipe.is_of_factors(term))
    if any(_is_constant(by, codes) for codes in cells):
        return True
    # Otherwise, columns that vary only between the levels may span them, as a 0/1 number does two levels.
    between = {at for at, value in enumerate(frame.variables) if _is_constant(entries(value), by)}
    firsts = np.unique(by, return_index=True)[1]
    on_levels = recipe.with_terms([term for term, each in enumerate(terms) if each <= between])
    columns = design_matrix(on_levels, frame.take(firsts), allow_sparse=False)
    columns = np.vstack([columns, np.full(len(firsts), recipe.intercept or recipe.absorbs)])
    sizes = np.linalg.norm(columns, axis=1, keepdims=True)
    return bool(np.linalg.matrix_rank(columns / np.where(sizes > 0, sizes, 1)) == len(firsts))


def _cells(frame: Frame, factors: Iterable[int]) -> Array:
    return reduce(combined_codes, (entries(frame.variables[at]) for at in factors))


def _is_constant(values: Array, within: Array) -> bool:
    """Whether rows with the same code `within` have the same values."""
    some_row = np.zeros(within.max() + 1, int)
    some_row[within] = np.arange(len(within))
    return bool(np.allclose(values, values[..., some_row[within]], rtol=1e-12, atol=0))


def _are_dependent(columns: Sequence[Array]) -> bool:
    sizes = np.linalg.norm(columns, axis=1, keepdims=True)
    return not sizes.all() or np.linalg.matrix_rank((columns / sizes).T, 1e-10) < len(columns)
