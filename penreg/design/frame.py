"""R's model frame: each variable of a formula on the complete rows, and the recipe learned from them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design import imputation
from penreg.design.algebra import Terms, expand
from penreg.design.evaluate import Evaluator
from penreg.design.groupings import (
    AbsorbedEffect,
    Grouping,
    RandomCurve,
    RandomEffect,
    combined_codes,
    grouping_factor,
    refuse_arithmetic,
    without_factor,
    without_unused,
)
from penreg.design.labels import kind_of, labelled_column
from penreg.design.misread import look_alikes, refuse_free_text
from penreg.design.ordinary import Ordinary, Part
from penreg.design.recipe import Recipe
from penreg.design.smooths.term import Smooth, learn_random_curve, learn_smooths
from penreg.design.special_terms import SMOOTHERS, GroupingCall, cluster_ways, crossed_in
from penreg.design.syntax import Node, column_node, deparse, parse, parse_formula, walk
from penreg.design.terms import Variable
from penreg.design.values import (
    Columns,
    Factor,
    Value,
    as_factor,
    check_not_numbers,
    entries,
    missing,
    numeric,
    take,
)
from penreg.errors import PenregError, listing, warn
from penreg.problem.objective import LARGEST_GRAM

FILL_THEM = 'keep rows that lack only a predictor with na_action="impute"'


@dataclass
class Frame:
    variables: list[Value]
    response: Value | None
    offset: Array | None
    strata: Factor | None
    rows: Array  # positions in the table
    gaps: dict[str, int] = field(default_factory=dict)  # missing values, by variable
    clusters: Array | None = None  # codes, with a row for each way
    groups: Sequence[Factor] = ()  # of each random or absorbed term

    def take(self, rows: Array) -> Frame:
        def taken(value: Any) -> Any:
            return None if value is None else take(value, rows)

        response, offset, strata, positions, clusters = map(
            taken, (self.response, self.offset, self.strata, self.rows, self.clusters)
        )
        variables, groups = list(map(taken, self.variables)), list(map(taken, self.groups))
        return Frame(variables, response, offset, strata, positions, self.gaps, clusters, groups)


class Roles(NamedTuple):
    variables: Sequence[Node]
    response: Node | None
    offsets: Sequence[Node]
    strata: Node | None
    cluster: Node | None = None
    groupings: Sequence[GroupingCall] = ()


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
        raise PenregError(f'Values are missing in {worst}. Use na_action="omit" or "impute".')
    if count == 0 and gaps:
        raise PenregError(
            f"No row is complete. Most values are missing in {worst}. Leave those terms out, or {FILL_THEM}."
        )
    if count == 0:
        raise PenregError("The data has no rows.")


def cluster_codes(evaluator: Evaluator, call: Node) -> Array:
    """A row for each way, with NaN where missing. A column may have more labels than a factor can."""

    def codes_of(node: Node) -> Array:
        if node.kind == "name" and node.value in evaluator.table.columns:
            return entries(take(pd.factorize(evaluator.table[node.value], sort=True)[0], evaluator.rows))
        return as_factor(evaluator.variable(node)).codes

    ways = np.array([reduce(combined_codes, map(codes_of, way)) for way in cluster_ways(call)])
    return np.where(ways < 0, np.nan, ways)


def evaluate_frame(evaluator: Evaluator, roles: Roles, given: Mapping[str, Value]) -> Frame:
    """Evaluate on every row, as R does, and then drop rows in which these or the `given` values are missing."""
    evaluator.preload([node.value for node in roles.variables if node.kind == "name"])
    predictors = [evaluator.predictor(node) for node in roles.variables]
    others = {node: evaluator.variable(node) for node in (*roles.offsets, roles.response, roles.strata) if node}
    if roles.cluster:
        others[roles.cluster] = cluster_codes(evaluator, roles.cluster)
    values = [*zip(roles.variables, predictors), *others.items()]
    labelled = ((node.value if node.kind == "name" else deparse(node), value) for node, value in values)
    groups = [grouping_factor(evaluator, each.factors) for each in roles.groupings]
    of_groups = [(":".join(map(deparse, each.factors)), group) for each, group in zip(roles.groupings, groups)]
    kept, gaps = complete_rows([*labelled, *of_groups, *given.items()], evaluator.n)
    shifts = [others[node] for node in roles.offsets] + ([given["offset"]] if "offset" in given else [])
    frame = Frame(
        predictors,
        others[roles.response] if roles.response else None,
        added_offsets([numeric(each) for each in shifts]),
        as_factor(others[roles.strata]) if roles.strata else None,
        np.arange(evaluator.n) if evaluator.rows is None else evaluator.rows,
        gaps,
        entries(others[roles.cluster]) if roles.cluster else None,
        groups,
    )
    frame = frame if kept is None else frame.take(kept)
    frame.strata = frame.strata and frame.strata.used()
    return frame


def added_offsets(offsets: Sequence[Array]) -> Array | None:
    if len({each.shape for each in offsets}) > 1:
        raise PenregError("The offsets have different numbers of columns. Give each a column for each response.")
    return np.sum(offsets, axis=0) if offsets else None


class ExpandedFormula:
    """A formula, expanded for the columns of some table."""

    def __init__(self, formula: str, table: Any, contrasts: str, is_own_function: Callable[[str], bool]) -> None:
        self.response, right = parse_formula(formula)
        self.formula, self.contrasts = " ".join(formula.split("\n")).strip(), contrasts
        if "#" in formula:
            self.formula = deparse(parse(formula))
        dtypes = dict(zip(map(str, table.columns), table.dtypes))
        own = [name for name in ("cluster", *SMOOTHERS) if is_own_function(name)]
        self.response_label = deparse(self.response) if self.response else ""
        self.terms: Terms = expand(
            self.response,
            right,
            list(map(str, table.columns)),
            own,
            lambda name: name in dtypes and dtypes[name].kind in "iuf",
        )
        parts = tuple(part for node in self.terms.strata for part in node.parts)
        self.strata = Node("call", "strata", parts, ("",) * len(parts)) if parts else None
        if len(self.terms.clusters) > 1:
            raise PenregError(
                "A formula takes one cluster(). Of nested groups, give the outermost; for crossed ones, write "
                "cluster(a, b)."
            )
        self.cluster = self.terms.clusters[0] if self.terms.clusters else None
        self.added: list[Node] = []

    def _roles(self, variables: Sequence[Node]) -> Roles:
        return Roles(
            variables,
            self.response,
            self.terms.offsets,
            self.strata,
            self.cluster,
            self.terms.groupings,
        )

    def frame(self, evaluator: Evaluator, given: Mapping[str, Value]) -> Frame:
        self._check_groups(evaluator)
        return evaluate_frame(evaluator, self._roles(self.terms.variables), given)

    def _check_groups(self, evaluator: Evaluator) -> None:
        for way in cluster_ways(self.cluster) if self.cluster else ():
            for node in (each for variable in way for each in walk(variable)):
                refuse_arithmetic(evaluator, node, "cluster({0}:{1}), or cluster({0} + {1}) for two-way clusters")
        for node in self.strata.parts if self.strata else ():
            refuse_arithmetic(evaluator, without_factor(node), "strata({0}, {1})")
        for node in (each for call in self.terms.groupings for each in call.factors):
            refuse_arithmetic(evaluator, without_factor(node), "{0}:{1}")

    def learn_fills(self, evaluator: Evaluator, given: Mapping[str, Value]) -> dict[str, Array]:
        """Set what fills each predictor's gaps, and add their indicators. Returns where in the table they are."""
        frame = evaluate_frame(evaluator, self._roles([]), given)
        check_rows(len(frame.rows), frame.gaps, "impute")
        positions = np.arange(evaluator.n) if evaluator.rows is None else evaluator.rows
        kept = None if len(frame.rows) == evaluator.n else np.searchsorted(positions, frame.rows)
        usage, gaps, indicators = imputation.uses(self.terms.variables), {}, dict[bytes, Node]()
        evaluator.preload(list(usage))
        for name, how in usage.items():
            if (column := evaluator.column(name)) is None or isinstance(column, Columns):
                continue
            column = take(column, kept)
            fill = evaluator.context.fills[name] = imputation.learn_fill(name, column, how)
            if (absent := missing(column)).any():
                gaps[name] = frame.rows[absent]
                if fill.value != imputation.MISSING_LEVEL:
                    indicator, pattern = (
                        Node("call", "is.na", (column_node(name),), ("",)),
                        np.packbits(absent).tobytes(),
                    )
                    if pattern not in indicators or indicator in self.terms.variables:
                        indicators[pattern] = indicator
        self.added = [node for node in indicators.values() if node not in self.terms.variables]
        self.terms = self.terms.with_main_effects(self.added)
        return gaps

    def recipe(
        self,
        frame: Frame,
        evaluator: Evaluator,
        drop_levels: bool = True,
        n: int | None = None,
        allow_one_level: bool = False,
    ) -> Recipe:
        """Fix levels and codings from a frame, whose factors are recoded to match."""
        variables = []
        for at, node in enumerate(self.terms.variables):
            variable, frame.variables[at] = _describe(deparse(node), frame.variables[at], drop_levels, allow_one_level)
            variables.append(variable)
            if variable.levels and len(variable.levels) == (n or len(frame.rows)) > 3:
                warn(
                    f"{variable.label} has a level for every row, so it can only memorise them. "
                    f"Leave it out, as in y ~ . - {variable.label}."
                )
        frame.groups = list(map(without_unused, frame.groups))
        factors = [node for node, variable in zip(self.terms.variables, variables) if variable.levels]
        factors += [*self.terms.strata, *(node for each in self.terms.groupings for node in each.factors)]
        held_as_factors = [name for name, value in evaluator.columns.items() if isinstance(value, Factor)]
        labelled = (labelled_column(part) for node in factors for part in crossed_in(node))
        for name in dict.fromkeys([*held_as_factors, *labelled]):
            if name is not None and name in evaluator.table.columns:
                evaluator.context.state[name, "kind"] = kind_of(evaluator.table[name])
        ordinary = (Ordinary.of(parts, variables) for parts in _coded(self.terms, variables, self.contrasts))
        return Recipe(
            self.formula,
            self.response and deparse(self.response),
            variables,
            [*ordinary, *self._smooths(frame, evaluator), *self._groupings(frame, variables, evaluator)],
            self.terms.intercept and not self.terms.absorbed,
            [deparse(node) for node in self.terms.offsets],
            Variable(deparse(self.strata), frame.strata.labels) if self.strata and frame.strata else None,
            evaluator.context,
            self.cluster and deparse(self.cluster),
            [deparse(node) for node in self.added],
        )

    def _smooths(self, frame: Frame, evaluator: Evaluator) -> list[Smooth]:
        smooths: dict[str, Smooth] = {}
        for call in self.terms.smooths:
            for smooth in learn_smooths(call, frame.variables, evaluator.constant):
                if smooths.setdefault(smooth.label, smooth) is not smooth:
                    raise PenregError(f"The formula has {smooth.label} twice. Keep one of them.")
        if (width := sum(smooth.width() for smooth in smooths.values())) > LARGEST_GRAM:
            raise PenregError(
                f"The smooths have {width:,} columns, and the limit is {LARGEST_GRAM:,}. Lower k, or merge the levels "
                "of by."
            )
        return list(smooths.values())

    def _groupings(self, frame: Frame, variables: list[Variable], evaluator: Evaluator) -> list[Grouping]:
        """A random term gives one for each of its columns, and the frame's factors are repeated to match."""
        found: list[tuple[Grouping, Factor]] = []
        for call, group in zip(self.terms.groupings, frame.groups):
            own = replace(self.terms, terms=list(call.products), intercept=call.intercept)
            coded = _coded(own, variables, "treatment" if self.contrasts == "onehot" else self.contrasts)
            terms, factors = [Ordinary.of(parts, variables) for parts in coded], tuple(map(deparse, call.factors))
            if self.terms.absorbed:
                found.append((AbsorbedEffect(call.label, factors, None, group.levels), group))
            elif call.curve is not None:
                smooth, axes = learn_random_curve(call.curve, frame.variables, evaluator.constant)
                if any(each.label == smooth.label for each, _ in found):
                    raise PenregError(f"The formula has {smooth.label} twice. Keep one of them.")
                found += [
                    (each, group)
                    for each in RandomCurve.all_of(smooth, axes, factors, group.levels, call.curve.names[0])
                ]
            else:
                whole = RandomEffect(call.label, factors, None, group.levels)
                found += [
                    (each, group) for each in whole.by_column(terms, call.intercept, call.is_independent, variables)
                ]
        frame.groups = [group for _, group in found]
        return [term for term, _ in found]


def _describe(label: str, value: Value, drop_levels: bool, allow_one_level: bool) -> tuple[Variable, Value]:
    if isinstance(value, np.ndarray):
        return Variable(label), value
    if isinstance(value, Columns):
        return Variable(label, suffixes=value.names if len(value.names) > 1 else ("",)), value
    factor = as_factor(value)
    if isinstance(value, Factor) and (drop_levels or value.text):
        factor = factor.used()
    check_not_numbers(factor)
    if factor.text and not allow_one_level:  # a fold's levels are rarer than the data's
        refuse_free_text(factor.text, factor.labels, np.bincount(factor.codes))
    if len(factor.levels) < 2 and allow_one_level:  # in a fold, it is merely a constant column
        factor = factor.recoded([*factor.levels, "(no other)"])
    if len(factor.levels) < 2:
        raise PenregError(f"{label} has only the level {listing(factor.labels)} in the rows used. Leave it out.")
    if factor.text and (pair := look_alikes(factor.labels)):
        warn(
            f"{label} has the levels {pair[0]!r} and {pair[1]!r}, which look like one level typed two ways. "
            f"Correct them, or write factor({label}) if they are distinct."
        )
    counts = np.bincount(factor.codes, minlength=len(factor.levels)).tolist()
    return Variable(label, factor.labels, factor.ordered, counts=counts), factor


def _coded(terms: Terms, variables: list[Variable], contrasts: str) -> list[list[Part]]:
    """R's rule: a factor gets contrasts where an earlier term holds the rest of its term, else indicators."""
    holders = {v: {-1} for v, node in enumerate(terms.variables) if node in terms.strata}  # as if they came first
    coded, needs_constant = [], not terms.intercept
    for at, term in enumerate(terms.terms):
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
