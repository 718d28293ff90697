"""R's model frame: each variable of a formula on the complete rows, and the recipe learned from them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array, order_by_name
from penreg.design.algebra import Term, Terms, expand
from penreg.design.evaluate import Context, Evaluator
from penreg.design.misread import look_alikes
from penreg.design.recipe import Part, Recipe, Variable
from penreg.design.syntax import Node, deparse, parse, parse_formula
from penreg.design.values import (
    Columns,
    Factor,
    Logical,
    Value,
    as_factor,
    check_not_numbers,
    entries,
    missing,
    numeric,
    take,
)
from penreg.errors import PenregError, listing, warn


@dataclass
class Frame:
    variables: list[Value]
    response: Value | None
    offset: Array | None
    strata: Factor | None
    rows: Array  # positions in the table
    gaps: dict[str, int] = field(default_factory=dict)  # missing values, by variable
    vectors: dict[str, Any] = field(default_factory=dict)


def complete_rows(labelled: Iterable[tuple[str, Value]], n: int) -> tuple[Array | None, dict[str, int]]:
    """The rows without a missing value (None for all), and each variable's count of them."""
    incomplete, gaps, suspects = np.zeros(n, bool), {}, []
    for label, value in labelled:
        if isinstance(value, Factor) or not np.isfinite(entries(value)).all():
            absent = missing(value)
            incomplete |= absent
            suspects.append((label, value))
            if count := int(absent.sum()):
                gaps[label] = count
    for label, value in suspects:
        if count := np.isinf(entries(value)[..., ~incomplete]).sum():
            raise PenregError(
                f"{label} is infinite in {count:,} of the rows. Drop those rows, or transform it otherwise, "
                "as with log1p where there are zeros."
            )
    return (np.flatnonzero(~incomplete) if gaps else None), gaps


def check_rows(count: int, gaps: Mapping[str, int], na_action: str) -> None:
    worst = ", ".join(f"{label} ({gaps[label]:,})" for label in sorted(gaps, key=lambda g: -gaps[g])[:5])
    if gaps and na_action == "fail":
        raise PenregError(f'Values are missing in {worst}. Fill them in, or use na_action="omit".')
    if count == 0 and gaps:
        raise PenregError(f"No row is complete. Most values are missing in {worst}. Leave those terms out.")
    if count == 0:
        raise PenregError("The data has no rows.")


def evaluate_frame(
    evaluator: Evaluator, variables: Sequence[Node], response: Node | None, offsets: Sequence[Node],
    strata: Node | None, given: Mapping[str, Value],
) -> Frame:  # fmt: skip
    """Evaluate on every row, as R does, and then drop rows in which these or the `given` values are missing."""
    evaluator.preload([node.value for node in variables if node.kind == "name"])
    nodes = [*variables, *offsets, *(node for node in (response, strata) if node)]
    values = {node: evaluator.variable(node) for node in nodes}
    labelled = ((node.value if node.kind == "name" else deparse(node), value) for node, value in values.items())
    kept, gaps = complete_rows([*labelled, *given.items()], evaluator.n)
    shifts = [numeric(values[node]) for node in offsets] + ([numeric(given["offset"])] if "offset" in given else [])
    rows = np.arange(evaluator.n) if evaluator.rows is None else evaluator.rows
    return Frame(
        [take(values[node], kept) for node in variables],
        take(values[response], kept) if response else None,
        numeric(take(np.sum(shifts, axis=0), kept)) if shifts else None,
        as_factor(take(values[strata], kept)).used() if strata else None,
        rows if kept is None else rows[kept],
        gaps,
        evaluator.vectors,
    )


class ExpandedFormula:
    """A formula, expanded for the columns of some table."""

    def __init__(self, formula: str, columns: Sequence[str], contrasts: str) -> None:
        self.response, right = parse_formula(formula)
        self.formula, self.contrasts = " ".join(formula.split("\n")).strip(), contrasts
        if "#" in formula:
            self.formula = deparse(parse(formula))
        self.response_label = deparse(self.response) if self.response else ""
        self.terms: Terms = expand(self.response, right, columns)
        parts = tuple(part for node in self.terms.strata for part in node.parts)
        self.strata = Node("call", "strata", parts, ("",) * len(parts)) if parts else None

    def frame(self, evaluator: Evaluator, given: Mapping[str, Value]) -> Frame:
        terms = self.terms
        return evaluate_frame(evaluator, terms.variables, self.response, terms.offsets, self.strata, given)

    def recipe(self, frame: Frame, context: Context, drop_levels: bool = True, n: int | None = None) -> Recipe:
        """Fix levels and codings from a frame, whose factors are recoded to match."""
        variables = []
        for at, node in enumerate(self.terms.variables):
            variable, frame.variables[at] = _describe(deparse(node), frame.variables[at], drop_levels)
            variables.append(variable)
            if variable.levels and len(variable.levels) == (n or len(frame.rows)) > 3:
                warn(
                    f"{variable.label} has a level for every row, so it can only memorise them. "
                    f"Leave it out, as in y ~ . - {variable.label}."
                )
        return Recipe(
            self.formula,
            self.response and deparse(self.response),
            variables,
            _coded(self.terms.terms, variables, self.terms.intercept, self.contrasts),
            self.terms.intercept,
            [deparse(node) for node in self.terms.offsets],
            Variable(deparse(self.strata), frame.strata.labels) if self.strata and frame.strata else None,
            context,
        )


def _describe(label: str, value: Value, drop_levels: bool) -> tuple[Variable, Value]:
    if isinstance(value, np.ndarray):
        return Variable(label), value
    if isinstance(value, Columns):
        return Variable(label, suffixes=value.names if len(value.names) > 1 else ("",)), value
    factor = as_factor(value)
    if isinstance(value, Factor) and (drop_levels or value.text):
        factor = factor.used()
    check_not_numbers(factor)
    if len(factor.levels) < 2:
        raise PenregError(f"{label} has only the level {listing(factor.labels)} in the rows used. Leave it out.")
    if factor.text and (pair := look_alikes(factor.labels)):
        warn(
            f"{label} has the levels {pair[0]!r} and {pair[1]!r}, which look like one level typed two ways. "
            f"Correct them, or write factor({label}) if they are distinct."
        )
    return Variable(label, factor.labels, factor.ordered), factor


def _coded(terms: list[Term], variables: list[Variable], intercept: bool, contrasts: str) -> list[list[Part]]:
    """R's rule: a factor gets contrasts where an earlier term holds the rest of its term, else indicators."""
    holders: dict[int, set[int]] = {}
    coded, needs_constant = [], not intercept
    for at, term in enumerate(terms):
        parts = []
        for v in term:
            coding = "numbers"
            if variables[v].levels is not None:
                rest = [holders.get(other, set()) for other in term if other != v]
                spanned = not rest or bool(set.intersection(*rest))
                coding = "polynomial" if variables[v].ordered else contrasts
                if contrasts == "onehot" or needs_constant or not spanned:
                    coding, needs_constant = "indicators", False
            parts.append(Part(v, coding))
        for v in term:
            holders.setdefault(v, set()).add(at)
        coded.append(parts)
    return coded


def replay(recipe: Recipe, table: pd.DataFrame, given: Mapping[str, Value], parts: Sequence[str] = ()) -> Frame:
    """The frame of new rows, with the training levels. `parts` may ask for "response" and "strata" too."""
    strata = recipe.strata if "strata" in parts else None
    frame = evaluate_frame(
        Evaluator(table, recipe.context, "replay"),
        [parse(variable.label) for variable in recipe.variables],
        parse(recipe.response) if "response" in parts and recipe.response else None,
        [parse(source) for source in recipe.offsets],
        parse(strata.label) if strata else None,
        given,
    )
    frame.variables = [_conformed(*pair) for pair in zip(recipe.variables, frame.variables)]
    if strata and frame.strata:
        frame.strata = as_factor(_conformed(strata, frame.strata))
    return frame


def _conformed(variable: Variable, value: Value) -> Value:
    label, empty = variable.label, not entries(value).size
    if variable.levels is None:
        if isinstance(value, Factor) and not empty:
            check_not_numbers(value)
            raise PenregError(f"{label} held numbers in the training rows, but here it holds categories.")
        numbers = np.atleast_2d(entries(value))
        if len(numbers) != len(variable.suffixes):
            raise PenregError(f"{label} had {len(variable.suffixes)} columns in training, not {len(numbers)}.")
        if isinstance(value, Columns):  # a version 1 file lists the named arguments of cbind last
            numbers = numbers[order_by_name(value.names, variable.suffixes)]
        return Columns(numbers, tuple(variable.suffixes))
    if not (isinstance(value, Factor | Logical) or empty):
        raise PenregError(
            f"{label} was a factor in the training rows, but here it holds numbers. "
            f"Give it the same levels: {listing(variable.levels)}."
        )
    found = as_factor(value)
    recoded = found.recoded(variable.levels)
    if len(unseen := np.unique(found.codes[recoded.codes < 0])):
        labels = found.labels
        raise PenregError(
            f"{label} has the level {listing(labels[code] for code in unseen)}, which was not in the training "
            f"rows. The model knows {listing(variable.levels)}: drop or recode the others."
        )
    return recoded
