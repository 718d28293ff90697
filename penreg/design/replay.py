"""New rows, through a recipe's levels and knots."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from penreg.arrays import Array, order_by_name
from penreg.design.evaluate import Evaluator
from penreg.design.frame import Frame, Roles, evaluate_frame
from penreg.design.functions import LITERALS
from penreg.design.groupings import grouping_factor
from penreg.design.labels import with_known_labels
from penreg.design.matrix import group_design
from penreg.design.recipe import Recipe
from penreg.design.special_terms import crossed_in
from penreg.design.syntax import Node, parse
from penreg.design.terms import Variable
from penreg.design.values import Columns, Factor, Value, as_factor, check_not_numbers, entries, missing, take
from penreg.errors import PenregError, PenregWarning, counted, listing, warn
from penreg.problem.groups import Groups

UNSEEN = ("error", "average", "na")
MOST_LISTED = 200  # unseen levels of one variable


class UnseenWarning(PenregWarning):
    pass


@dataclass
class Replay:
    """A frame with a row for each that has its offset and whatever else was asked for.

    Gaps in its variables are plugged, and marked in `gaps`. A variable that was not needed is None.
    """

    frame: Frame
    gaps: dict[int, Array] = field(default_factory=dict)  # by variable
    groups: Groups | None = None

    def complete(self) -> Frame:
        if not self.gaps:
            return self.frame
        return self.frame.take(np.flatnonzero(~np.any(list(self.gaps.values()), axis=0)))


def replay(
    recipe: Recipe, table: pd.DataFrame, given: Mapping[str, Value], parts: Sequence[str] = (),
    needed: Collection[int] | None = None, unseen: str = "error", groupings: Collection[str] | None = None,
) -> Replay:  # fmt: skip
    """`parts` may list "response", "strata", "no offset" and "no groups". `needed` are positions among variables.

    If only some `groupings` are to be read, the rows' levels in the others count as unseen.
    """
    evaluator, groups = Evaluator(table, recipe.context, "replay"), None
    if recipe.groupings and "no groups" not in parts:
        groups, lost = _groups(recipe, evaluator, unseen, groupings)
        given = {**given, "groups": np.where(lost, np.nan, 0)}
    response = parse(recipe.response) if "response" in parts and recipe.response else None
    strata = parse(recipe.strata.label) if "strata" in parts and recipe.strata else None
    offsets = [] if "no offset" in parts else [parse(source) for source in recipe.offsets]
    frame = evaluate_frame(evaluator, Roles([], response, offsets, strata), given)
    if strata and recipe.strata and (respelt := _evaluator_for(evaluator, strata, recipe.strata)) is not evaluator:
        frame.strata = as_factor(take(respelt.variable(strata), frame.rows)).used()
    nodes = {
        at: parse(recipe.variables[at].label) for at in (range(len(recipe.variables)) if needed is None else needed)
    }
    evaluator.preload([node.value for node in nodes.values() if node.kind == "name"])
    rows = None if len(frame.rows) == len(table) else frame.rows
    values = {
        at: take(_evaluator_for(evaluator, node, recipe.variables[at]).predictor(node), rows)
        for at, node in nodes.items()
    }
    result = Replay(frame, {at: gaps for at, value in values.items() if (gaps := missing(value)).any()})
    result.groups = groups and groups.rows(frame.rows)
    incomplete = np.any([np.zeros(len(frame.rows), bool), *result.gaps.values()], axis=0)
    levels = _UnseenLevels(unseen, incomplete)
    frame.variables = [None] * len(recipe.variables)  # type: ignore[list-item]
    for at, value in sorted(values.items()):
        variable = recipe.variables[at]
        if variable.levels is None:
            frame.variables[at] = _numbers(variable, value, incomplete)
            continue
        frame.variables[at], lost = levels.conformed(variable, value)
        if lost.any():
            result.gaps[at] = lost
    if recipe.strata and frame.strata and "response" in parts and unseen != "error":  # a score can use any strata
        frame.strata = frame.strata.recoded(list(dict.fromkeys([*(recipe.strata.levels or ()), *frame.strata.labels])))
    elif recipe.strata and frame.strata:
        frame.strata = levels.known_strata(recipe.strata, frame.strata)
    levels.report()
    return result


def _evaluator_for(evaluator: Evaluator, node: Node, variable: Variable) -> Evaluator:
    return with_known_labels(evaluator, crossed_in(node), variable.levels, ", ") if variable.levels else evaluator


def _groups(recipe: Recipe, evaluator: Evaluator, unseen: str, read: Collection[str] | None) -> tuple[Groups, Array]:
    """The rows' random or absorbed effects, and a mask of the rows that can have no prediction."""
    lost, codes, slopes = np.zeros(evaluator.n, bool), [], dict[int, Value]()
    levels = _UnseenLevels(unseen, lost.copy())
    for at in sorted({at for each in recipe.groupings if each.slope for at in each.slope.variables}):
        variable, node = recipe.variables[at], parse(recipe.variables[at].label)
        value = _evaluator_for(evaluator, node, variable).predictor(node)
        if variable.levels is None:
            slopes[at], lost = _numbers(variable, value, missing(value)), lost | missing(value)
        else:
            slopes[at], unknown = levels.conformed(variable, value)
            lost |= unknown | missing(value)
    for each in recipe.groupings:
        if read is not None and each.label not in read:
            codes.append(np.full(evaluator.n, len(each.levels)))
            continue
        each.check_new_rows({*evaluator.table.columns, *recipe.context.constants, *LITERALS})
        nodes = [parse(source) for source in each.factors]
        factor = grouping_factor(with_known_labels(evaluator, nodes, each.levels, ":"), nodes)
        codes.append(each.codes(factor))
        if each.absorbs:  # whose unseen level has no effect of 0 to fall back on
            lost |= levels.conformed(Variable(each.label, each.levels, counts=()), factor)[1]
    levels.report()
    return group_design(recipe, codes, slopes), lost


def _numbers(variable: Variable, value: Value, incomplete: Array) -> Columns:
    label = variable.label
    if isinstance(value, Factor) and not missing(value).all():
        check_not_numbers(value)
        raise PenregError(f"{label} held numbers in the training rows, but here it holds categories.")
    numbers = np.atleast_2d(entries(value))
    if len(numbers) != len(variable.suffixes):
        raise PenregError(f"{label} had {len(variable.suffixes)} columns in training, not {len(numbers)}.")
    if isinstance(value, Columns):  # a version 1 file lists the named arguments of cbind last
        numbers = numbers[order_by_name(value.names, variable.suffixes)]
    if not np.isfinite(numbers).all():
        if count := np.isinf(numbers[:, ~incomplete]).any(axis=0).sum():
            raise PenregError(f"{label} is infinite in {count:,} of the rows. Drop those rows, or correct them.")
        numbers = np.where(np.isinf(numbers), np.nan, numbers)
        numbers = np.where(np.isnan(numbers) & missing(value), 0.0, numbers)
    return Columns(numbers, tuple(variable.suffixes))


class _UnseenLevels:
    """Collects every level that training lacked, so that one message can list them all."""

    def __init__(self, treatment: str, incomplete: Array) -> None:
        self.treatment, self.incomplete = treatment, incomplete
        self.found: list[str] = []
        self.known: list[str] = []
        self.rows = np.zeros(len(incomplete), bool)

    def _recoded(self, variable: Variable, value: Value) -> tuple[Factor, Array]:
        assert variable.levels is not None
        given = as_factor(value)
        recoded = given.recoded(variable.levels)
        unseen = missing(recoded) & ~missing(given)
        if (counting := unseen & ~self.incomplete).any():
            labels = [given.labels[code] for code in np.unique(given.codes[counting])]
            noun = "level" if len(labels) == 1 else "levels"
            self.found.append(f"{variable.label} has the {noun} {listing(labels, MOST_LISTED)}")
            self.known.append(listing(variable.levels))
            self.rows |= counting
        return recoded, unseen

    def conformed(self, variable: Variable, value: Value) -> tuple[Factor, Array]:
        """The factor, in which one code past the levels means their average; and the rows that have no value."""
        recoded, unseen = self._recoded(variable, value)
        codes, lost = np.maximum(recoded.codes, 0), missing(recoded)
        if self.treatment == "average" and unseen.any():
            if variable.counts is None:
                raise PenregError(
                    f'unseen="average" needs the frequencies of the levels of {variable.label}, which this model '
                    'file, of an earlier release, does not hold. Fit and save the model again, or use unseen="na".'
                )
            codes[unseen], lost = len(recoded.levels), lost & ~unseen
        return replace(recoded, codes=codes), lost

    def known_strata(self, variable: Variable, value: Factor) -> Factor:
        recoded, unseen = self._recoded(variable, value)
        if self.treatment == "average" and unseen.any():
            raise PenregError(
                f'{self.found[-1]}, and a new stratum has no baseline hazard to average. Use unseen="na".'
            )
        return recoded

    def report(self) -> None:
        if not self.found:
            return
        found, count = "; ".join(self.found), counted(int(self.rows.sum()), "row")
        if self.treatment == "error":
            known = f" The model knows {self.known[0]}." if len(self.found) == 1 else ""
            raise PenregError(
                f"{found}, which the training rows lacked.{known} For the {count} concerned, pass "
                'unseen="average" or unseen="na", or recode them.'
            )
        outcome = "the average over the known levels" if self.treatment == "average" else "no prediction"
        warn(f"{count} with a level that was not in the training rows got {outcome}: {found}.", UnseenWarning)
