"""Rows whose prediction the training rows do not determine, as in an empty cell or across unconnected groups.

Such a fit has directions in which its coefficients can move without changing any fitted value. A row that does change
along one gets a number from R, which depends on which of the aliased columns R happened to drop.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import numpy as np

from penreg.arrays import UNSAVED, Array
from penreg.errors import PenregError, collected_warnings, counted, listing, warn
from penreg.model.model import Model
from penreg.model.posterior import is_worth_saving, kept_columns
from penreg.model.stored import stored
from penreg.prediction.new_rows import Given, NewRows, new_rows
from penreg.problem.group_system import GroupSystem
from penreg.problem.grouped import GroupedProblem
from penreg.problem.groups import Groups
from penreg.problem.rows import Problem

OFF_SPAN = 1e-4  # of an aliased column's spread: well above what R's tolerance for aliasing leaves in one row
ROUNDING = 1e-9  # of the terms that cancel
PROBE = 1e3  # the size of random effects, such that a gap between unconnected parts is almost surely over OFF_SPAN
_EMPTY_CELL = "as in an empty cell of an interaction. Merge the levels, or drop the term."
_WITHIN_GROUPS = "since the absorbed effects or strata take it up. Drop it, or make those effects random."


def _as_groups(strata: Array, count: int) -> Groups:
    """Each stratum's baseline takes up a constant, as an absorbed effect does."""
    return Groups((strata,), (None,), (count + 1,), (0,), np.zeros(1))


def _absorbing(problem: Problem) -> Groups | None:
    if (strata := problem.loss.strata) is not None and strata.any():
        return _as_groups(strata, int(strata.max()) + 1)
    return problem.groups if problem.absorbs else None


def _effects_fitting(values: Array, groups: Groups, weights: Array) -> Array:
    return GroupSystem(groups, weights).solve(groups.sums(values * weights))


class Aliasing(NamedTuple):
    # For each aliased column, the combination of a constant and the columns that is zero on the training rows.
    combinations: Annotated[Array, "aliased constant_and_columns"]
    # A constant that differs between absorbed levels or strata is NaN there. It is each group's own value of some
    # column, so no model file holds it.
    by_level: Annotated[Array | None, UNSAVED] = None


@stored("path", "to tell which new rows are undetermined", when=is_worth_saving)
def aliasing(model: Model) -> Aliasing | None:
    aliased = np.array(model.path.aliased, int)
    if not (model.estimator.is_full_model and len(aliased) and model.in_memory):
        return None
    problem, kept = model.problem(), kept_columns(model)
    if (ridge := model.penalty.fixed_ridge) is not None:
        kept = kept[ridge[kept] == 0]
    columns, groups, weights = np.append(kept, aliased), _absorbing(problem), problem.loss.weights
    variance = (problem.plain if isinstance(problem, GroupedProblem) else problem).variance
    sd = np.sqrt(np.where(variance > 0, variance, 1))
    if groups is None:
        design = problem.objective(sd).triangle(columns)
    else:
        x = problem.x.scaled(problem.x.mean, sd).block(columns)
        groups.partialled(within := x.copy(), weights)
        design = (within * np.sqrt(weights)).T
    slopes = np.linalg.lstsq(design[:, : len(kept)], design[:, len(kept) :])[0].T
    combinations = np.zeros((len(aliased), problem.p))
    combinations[:, columns] = np.hstack([-slopes, np.eye(len(aliased))]) / sd[columns]
    constant = -combinations @ problem.mean if problem.centring else np.zeros(len(aliased))
    by_level = None
    if groups is not None:
        left = x[len(kept) :] - slopes @ x[: len(kept)]
        by_level = _effects_fitting(constant[:, None] - left, groups, weights)
        varies = np.abs(left).max(axis=1) > OFF_SPAN
        by_level, constant[varies] = groups.normalised(by_level[varies], weights), np.nan
    return Aliasing(np.column_stack([constant, combinations]), by_level)


@stored("rows", "to tell which new rows are undetermined")
def unconnected(model: Model) -> Annotated[Array, "1 effects"] | None:
    """A change in the absorbed effects that cancels on every training row, or None if they are connected.

    It is what a fit on the dummies leaves of random effects, so it has a part in every such direction.
    """
    if not (model.layout.absorbs and len(model.layout.groupings) > 1 and model.in_memory):
        return None
    groups, weights = model.problem().groups, model.problem().loss.weights
    assert groups is not None
    drawn = PROBE * np.random.default_rng(0).standard_normal((1, sum(groups.sizes)))
    left = groups.normalised(drawn - _effects_fitting(groups.spread(drawn), groups, weights), weights)
    return left if np.abs(left).max() > OFF_SPAN else None


@dataclass(frozen=True)
class Drift:
    """How far each row's linear predictor moves along each undetermined direction, with shape (directions, rows)."""

    values: Array
    slack: Array  # what rounding can explain
    by_level: Array  # a mask of the directions that also move absorbed effects or strata
    causes: list[str]

    @property
    def beyond(self) -> Array:
        return np.abs(self.values) > OFF_SPAN + self.slack

    def take(self, rows: Array) -> Drift:
        return replace(self, values=self.values[:, rows], slack=self.slack[:, rows])

    def __sub__(self, other: Drift) -> Drift:
        return replace(self, values=self.values - other.values, slack=self.slack + other.slack)

    def __mul__(self, factor: Array | float) -> Drift:
        return replace(self, values=self.values * factor)

    def anchored(self, origin: Drift) -> Drift:
        """The drift if `origin`'s rows are taken to suit their groups, which matters where those are unread."""
        return replace(self, values=self.values - origin.values * self.by_level[:, None])

    def report(self, beyond: Array, outcome: str) -> Array:
        """A mask of the rows that are `beyond` in some direction, with a warning if there are any."""
        if (mask := np.asarray(beyond.any(axis=0))).any():
            rows, cause = counted(int(mask.sum()), "row"), self.causes[int(beyond.any(axis=1).argmax())]
            warn(f"The training rows do not determine the prediction for {rows}: {cause} {outcome}")
        return mask


def _levels_of(model: Model, rows: NewRows) -> Groups | None:
    if (found := aliasing(model)) is None or (by_level := found.by_level) is None:
        return None
    if rows.strata is not None:
        return _as_groups(rows.strata.codes, by_level.shape[1] - 1)
    return rows.groups if model.layout.absorbs else None


def _of_columns(model: Model, given: Given, rows: NewRows) -> Drift | None:
    if (found := aliasing(model)) is None:
        return None
    try:
        with collected_warnings():  # the prediction itself gives them
            whole = new_rows(model, replace(given, offset=None), None, ("no offset", "no groups"))
    except PenregError:  # a prediction does not need the aliased columns
        return None
    combinations, constants = found
    x, by_level = np.full((combinations.shape[1], len(rows.index)), np.nan), np.isnan(combinations[:, 0])
    x[0], x[1:, whole.used], combinations = 1, whole.dense(), np.nan_to_num(combinations)
    values = combinations @ x
    if (levels := _levels_of(model, rows)) is not None and constants is not None:
        values[np.ix_(by_level, rows.used)] += levels.spread(constants)
    if rows.limits is not None:  # a row at its limit stays there, whatever the coefficients
        values[:, rows.used[~rows.limits.mask]] = np.nan
    return Drift(values, ROUNDING * np.abs(combinations) @ np.abs(x), by_level, _causes(model, by_level))


def _causes(model: Model, by_level: Array) -> list[str]:
    return [
        f"{model.layout.names[j]!r} is aliased there, but not here, {_WITHIN_GROUPS if within else _EMPTY_CELL}"
        for j, within in zip(model.path.aliased, by_level)
    ]


def drift_of_columns(model: Model, rows: NewRows) -> Drift:
    """That of rows of the design itself, which are taken to suit their groups on average."""
    found, width = aliasing(model), len(model.mean)
    combinations = np.zeros((0, width + 1)) if found is None else found.combinations
    x, by_level = np.vstack([np.ones(len(rows.used)), rows.on_all_columns(width)]), np.isnan(combinations[:, 0])
    values = (combinations := np.nan_to_num(combinations)) @ x
    values[by_level] -= values[by_level].mean(axis=1, keepdims=True)
    return Drift(values, ROUNDING * np.abs(combinations) @ np.abs(x), by_level, _causes(model, by_level))


def drift(model: Model, given: Given, rows: NewRows) -> Drift:
    """The drift of the `given` rows, which have the groups and strata of `rows`."""
    nothing = np.zeros((0, len(rows.index)))
    found = _of_columns(model, given, rows) or Drift(nothing, nothing, np.zeros(0, bool), [])
    if rows.groups is None or (change := unconnected(model)) is None:
        return found
    across = np.zeros((1, len(rows.index)))
    across[:, rows.used] = rows.groups.spread(change) * (True if rows.limits is None else rows.limits.mask)
    cause = (
        f"the levels of {listing(each.label for each in model.layout.groupings)} fall into parts that no training row "
        "connects, and these mix two of them. Stay within a part, or make the effects random."
    )
    values, slack = np.vstack([found.values, across]), np.vstack([found.slack, 0 * across])
    return Drift(values, slack, np.append(found.by_level, False), [*found.causes, cause])


def not_estimable(model: Model, given: Given, rows: NewRows, outcome: str) -> Array:
    """A mask of such rows among those of a prediction, with a warning if there are any."""
    if given.newdata is None:
        return np.zeros(len(rows.index), bool)
    found = drift(model, given, rows)
    can_tell = ~found.by_level | (_levels_of(model, rows) is not None)
    beyond = np.zeros(found.values.shape, bool)
    beyond[:, rows.used] = found.take(rows.used).beyond & can_tell[:, None]
    return found.report(beyond, outcome)
