"""From the arguments that describe folds to a plan."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design.rows_used import RowsUsed
from penreg.design.values import Factor, from_python, missing, numeric
from penreg.errors import PenregError, flag, warn, whole
from penreg.model.model import Model
from penreg.model.spec import Dependence
from penreg.problem.rows import Problem
from penreg.resampling.plan import CvPlan

FIXING = ("foldid", "rolling", "splits")  # each of these leaves nothing to draw


def read_folds(problem: Problem, rows: RowsUsed, given: Mapping[str, Any]) -> tuple[CvPlan, Array | None]:
    """The plan, and the labels of any given folds."""
    stated = [name for name in (*FIXING, "groups", "holdout") if given.get(name) is not None]
    repeats = whole("repeats", given["repeats"], 1)
    if repeats > 1:
        stated.append("repeats")
    splitter = hasattr(given["splits"], "get_n_splits")
    if splitter and "groups" in stated:
        stated.remove("groups")  # they are the splitter's
    if len(stated) > 1 and stated[0] in FIXING:
        raise PenregError(f"{stated[0]} fixes the folds, so leave out {' and '.join(stated[1:])}.")
    foldid, labels = (None, None) if given["foldid"] is None else rows.codes("foldid", given["foldid"])
    groups = None if given["groups"] is None else rows.groups("groups", given["groups"])
    pairs = None
    if splitter:
        pairs = _from_splitter(given["splits"], problem, problem.clusters if groups is None else groups)
    elif given["splits"] is not None:
        pairs = _from_positions(given["splits"], rows)
    rolling = None if given["rolling"] is None else _times(rows.values("rolling", given["rolling"]))
    stratify = flag("stratify", given.get("stratify", True))
    plan = CvPlan(
        given["nfolds"], foldid, groups, rolling, pairs, stratify, repeats, given.get("holdout"), given["seed"]
    )
    return plan, labels


def _times(column: Any) -> Array:
    value = from_python(column, "rolling")
    if missing(value).any():
        raise PenregError("rolling has missing values. Give every row a time.")
    if isinstance(value, Factor) and not value.ordered:
        raise PenregError("rolling holds text, which has no order in time. Give numbers, dates or an ordered factor.")
    times = value.codes if isinstance(value, Factor) else numeric(value)
    if times.ndim > 1:
        raise PenregError("rolling must be one column of times.")
    return times


def _from_splitter(splitter: Any, problem: Problem, groups: Array | None) -> list[tuple[Array, Array]]:
    classes = problem.loss.fold_classes()
    y = problem.loss.y[0] if classes is None else classes
    try:
        pairs = list(splitter.split(np.empty((problem.n, 1)), y, groups))
    except ValueError as error:
        raise PenregError(f"splits cannot split these rows: {error}") from error
    return _from_positions(pairs, RowsUsed(problem.n, np.arange(problem.n)))


def _from_positions(splits: Any, rows: RowsUsed) -> list[tuple[Array, Array]]:
    pairs = []
    for number, pair in enumerate(splits if pd.api.types.is_list_like(splits) else [splits], 1):
        if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
            raise PenregError("splits must be a scikit-learn splitter, or a list of (training, test) positions.")
        train, test = (rows.positions(side, "Each of splits must list its rows") for side in pair)
        if len(both := np.intersect1d(train, test)):
            raise PenregError(
                f"In split {number}, the training and test rows overlap, as at position {rows.used[both[0]]}. "
                "Keep them apart."
            )
        if len(train) < 2 or not len(test):
            raise PenregError(f"Split {number} needs at least two training rows and one test row that the fit used.")
        pairs.append((train, test))
    if not pairs:
        raise PenregError("splits is empty. Give at least one pair of training and test positions.")
    return pairs


def fold_dependence(given: Mapping[str, Any]) -> Dependence:
    """What the arguments of a cross-validation say of how the rows hang together."""
    given_folds = next((name for name in ("foldid", "splits") if given[name] is not None), None)
    return Dependence(groups=copy.copy(given["groups"]), rolling=copy.copy(given["rolling"]), given_folds=given_folds)


def outer_fold_arguments(dependence: Dependence, given: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of validate() or compare(). Without folds of their own, they follow the cross-validation's."""
    if any(given[name] is not None for name in ("foldid", "groups", "rolling")):
        return dict(given)
    if given["splits"] is not None:  # a splitter may need the groups
        return {**given, "groups": dependence.groups if hasattr(given["splits"], "get_n_splits") else None}
    if dependence.given_folds:
        warn(
            f"The cross-validation had {dependence.given_folds}=, which the outer folds do not inherit. If those folds "
            "kept rows together or in order, pass groups=, rolling= or the same folds here too."
        )
    if dependence.rolling is not None and given["repeats"] != 1:
        raise PenregError(
            "The outer folds inherit rolling= from the cross-validation, and it fixes them. Leave out repeats."
        )
    return {**given, "groups": dependence.groups, "rolling": dependence.rolling}


def resampled_groups(model: Model, dependence: Dependence, given: Any) -> Array | None:
    """The groups that a bootstrap draws whole: those given, or the cross-validation's, or the formula's clusters."""
    if given is None and dependence.rolling is not None:
        warn(
            "Resamples ignore the order in time that rolling= gave. To keep each period's rows together, pass groups=."
        )
    elif given is None and dependence.given_folds:
        warn(
            f"The cross-validation had {dependence.given_folds}=, which resamples do not inherit. If those folds kept "
            "rows together, pass groups=."
        )
    return model.groups("groups", dependence.groups if given is None else given)
