"""The design of a version 4 file: a formula's recipe, or a matrix's columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from penreg.design.evaluate import Context
from penreg.design.functions import FUNCTIONS
from penreg.design.groupings import Grouping
from penreg.design.imputation import Fill
from penreg.design.recipe import MatrixLayout, Part, Recipe, Variable
from penreg.design.smooths.term import BASES, Smooth
from penreg.design.syntax import parse, walk
from penreg.errors import PenregError, listing
from penreg.modelfile.record import Record

FACTOR_CODINGS = ("indicators", "treatment", "sum", "polynomial")


def read_matrix(saved: Record) -> MatrixLayout:
    width, names, terms = (
        saved.whole("width"),
        saved.optional("names", saved.texts),
        saved.optional("terms", saved.texts),
    )
    if any(each is not None and len(each) != width for each in (names, terms)):
        raise ValueError("its names do not match its columns")
    medians = saved.array("medians", width) if saved.has("medians") else None
    marked = saved.list_of("marked", int) if saved.has("marked") else []
    return MatrixLayout(width, names, terms, saved.flag("intercept"), medians, marked)


def read_recipe(saved: Record, functions: Mapping[str, Any]) -> Recipe:
    variables = [_variable(each) for each in saved.records("variables")]
    strata = _variable(saved.record("strata")) if saved.has("strata") else None
    formula, response, offsets = saved.text("formula"), saved.text("response"), saved.texts("offsets")
    cluster, added = saved.optional("cluster", saved.text), saved.optional("added", saved.texts) or []
    sources = [response, *offsets, *(each.label for each in [*variables, strata] if each)]
    smooths = [_smooth(each, variables) for each in saved.records("smooths")]
    groupings = [_grouping(each, variables) for each in saved.records("groupings")]
    sources += [factor for each in groupings for factor in each.factors]
    context = Context(
        {(each.text("call"), each.text("what")): _learned(each) for each in saved.records("learned")},
        saved.pairs("constants", list),
        _own_functions(sources, saved.texts("functions"), functions),
        {each.text("column"): _fill(each) for each in saved.records("fills")},
    )
    terms = [[_part(variables, *part) for part in term] for term in saved.list_of("terms", list)]
    return Recipe(
        formula,
        response,
        variables,
        terms,
        saved.flag("intercept"),
        offsets,
        strata,
        context,
        cluster,
        added,
        smooths,
        groupings,
    )


def _variable(saved: Record) -> Variable:
    levels = saved.optional("levels", saved.texts)
    counts = saved.list_of("counts", int) if saved.has("counts") else None
    if counts is not None and len(counts) != len(levels or ()):
        raise ValueError("a factor's frequencies do not match its levels")
    return Variable(saved.text("label"), levels, saved.flag("ordered"), saved.texts("suffixes"), counts)


def _smooth(saved: Record, variables: Sequence[Variable]) -> Smooth:
    arrays, inputs = saved.record("arrays"), tuple(saved.list_of("inputs", int))
    basis = BASES[saved.text("basis")](**{name: arrays.get(name, np.ndarray) for name in arrays.fields})
    combinations = saved.array("combinations", len(basis.functions(np.zeros((len(inputs), 1)))), None)
    by, by_level = saved.optional("by", saved.whole), saved.optional("by_level", saved.whole)
    by_levels = () if by is None else variables[by].levels or ()
    if any(variables[at].levels is not None for at in inputs) or by_level not in (range(len(by_levels)) or [None]):
        raise ValueError("a smooth does not match its variables")
    ridges = saved.array("ridges", None, combinations.shape[1])
    return Smooth(saved.text("label"), saved.text("source"), inputs, by, by_level, basis, combinations, ridges)


def _grouping(saved: Record, variables: Sequence[Variable]) -> Grouping:
    slope, factors = saved.optional("slope", saved.whole), tuple(saved.texts("factors"))
    if not factors or (slope is not None and variables[slope].levels is not None):
        raise ValueError("a grouping does not match its variables")
    return Grouping(saved.text("label"), factors, slope, saved.texts("levels"), saved.flag("absorbed"))


def _fill(saved: Record) -> Fill:
    as_level = saved.flag("as_level")
    return Fill(saved.get("value", int, float, bool, *([str] if as_level else [])), as_level)


def _part(variables: Sequence[Variable], position: int, coding: str) -> Part:
    codings = ("numbers",) if variables[position].levels is None else FACTOR_CODINGS
    if position < 0 or coding not in codings:
        raise ValueError("a term does not match its variables")
    return Part(position, coding)


def _learned(saved: Record) -> Any:
    what = saved.text("what")
    if what == "levels":
        return saved.list_of("value", str, int, float, bool)
    if what in ("reference", "kind"):
        return saved.get("value", str, int, float, bool)
    if what == "coefficients":
        alpha, norms2 = (saved.record("value").list_of(key, float) for key in ("alpha", "norms2"))
        if len(norms2) != len(alpha) + 1:
            raise ValueError("a polynomial's coefficients are cut short")
        return {"alpha": alpha, "norms2": norms2}
    value = saved.get("value", list, float, int)
    if np.asarray(value).dtype.kind not in "if":
        raise ValueError(f"the {what} of {saved.text('call')} are not numbers")
    return value


def _own_functions(sources: Sequence[str], saved: Sequence[str], given: Mapping[str, Any]) -> dict[str, Any]:
    trees = (parse(source) for source in sources if "(" in source)
    called = {node.value for tree in trees for node in walk(tree) if node.kind == "call"}
    own = sorted(name for name in called if name in saved or name not in FUNCTIONS)
    if absent := [name for name in own if not callable(given.get(name))]:
        raise PenregError(
            f"The saved formula calls {listing(absent)}, which penreg does not define. A model file holds no "
            f"code: if you trust it, pass your own, as in penreg.load(path, functions={{{absent[0]!r}: ...}})."
        )
    return {name: given[name] for name in own}
