"""From the arguments that describe folds to a plan."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any, Literal

from penreg.arrays import Array
from penreg.design.rows_used import RowsUsed
from penreg.design.values import Factor, from_python, missing, numeric
from penreg.errors import PenregError, flag, warn, whole
from penreg.model.model import Model
from penreg.model.spec import Dependence
from penreg.resampling.plan import TEN_FOLDS, CvPlan, checked_pairs

FIXING = ("foldid", "rolling", "splits")  # each of these leaves nothing to draw
PAIRS = "pairs"  # stands for splits that were given as positions


def read_folds(rows: RowsUsed, given: Mapping[str, Any]) -> tuple[CvPlan, Array | None]:
    """The plan, and the labels of any given folds."""
    stated = [name for name in (*FIXING, "groups", "holdout") if given.get(name) is not None]
    repeats = whole("repeats", given["repeats"], 1)
    if repeats > 1:
        stated.append("repeats")
    splitter = given["splits"] if _is_splitter(given["splits"]) else None
    if "groups" in stated and (splitter or given["groups"] is False):  # a splitter takes the groups itself
        stated.remove("groups")
    if len(stated) > 1 and stated[0] in FIXING:
        raise PenregError(f"{stated[0]} fixes the folds, so leave out {' and '.join(stated[1:])}.")
    foldid, labels = (None, None) if given["foldid"] is None else rows.codes("foldid", given["foldid"])
    groups = read_groups(rows, given["groups"])
    pairs = None if splitter or given["splits"] is None else checked_pairs(given["splits"], rows)
    rolling = None if given["rolling"] is None else _times(rows.values("rolling", given["rolling"]))
    stratify = flag("stratify", given.get("stratify", True))
    plan = CvPlan(
        given["nfolds"], foldid, groups, rolling, pairs, splitter, stratify, repeats, given.get("holdout"),
        given["seed"],
    )  # fmt: skip
    return plan, labels


def read_groups(rows: RowsUsed, given: Any) -> Array | Literal[False] | None:
    return given if given is None or given is False else rows.groups("groups", given)


def _is_splitter(splits: Any) -> bool:
    return hasattr(splits, "get_n_splits")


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


def fold_dependence(given: Mapping[str, Any]) -> Dependence:
    """What the arguments of a cross-validation say of how the rows hang together."""
    splits = given["splits"] if _is_splitter(given["splits"]) or given["splits"] is None else PAIRS
    return Dependence(splits=splits, **{name: copy.copy(given[name]) for name in ("groups", "rolling", "foldid")})


def outer_fold_arguments(dependence: Dependence, given: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of validate() or compare(). Without folds of their own, they follow the cross-validation's."""
    if any(given[name] is not None for name in ("foldid", "groups", "rolling")):
        return dict(given)
    if given["splits"] is not None:  # a splitter may need the groups
        return {**given, "groups": dependence.groups if _is_splitter(given["splits"]) else None}
    if dependence.given_folds and given["nfolds"] is TEN_FOLDS and given["repeats"] == 1:
        if isinstance(dependence.splits, str):
            raise PenregError(
                "The cross-validation had pairs of positions as splits=, which cannot be split again inside each "
                "training set. Give the outer folds here, as foldid=, groups=, rolling= or splits=."
            )
        return {**given, "foldid": dependence.foldid, "splits": dependence.splits, "groups": dependence.groups}
    if dependence.given_folds:
        warn(
            f"The cross-validation had {dependence.given_folds}=, which outer folds drawn by nfolds or repeats do not "
            "inherit. If those folds kept rows together or in order, leave both out, or pass groups= or rolling=."
        )
    if dependence.rolling is not None and given["repeats"] != 1:
        raise PenregError(
            "The outer folds inherit rolling= from the cross-validation, and it fixes them. Leave out repeats."
        )
    return {**given, "groups": dependence.groups, "rolling": dependence.rolling}


def resampled_groups(model: Model, dependence: Dependence, given: Any) -> Array | None:
    """The groups that resamples draw whole: those given, or the cross-validation's, or else the formula's."""
    if given is None and dependence.rolling is not None:
        warn(
            "Resamples ignore the order in time that rolling= gave. To keep each period's rows together, pass groups=."
        )
    elif given is None and dependence.given_folds and dependence.groups is None:
        warn(
            f"The cross-validation had {dependence.given_folds}=, which resamples do not inherit. If those folds kept "
            "rows together, pass groups=."
        )
    training = model.trained()
    groups = read_groups(training.rows, dependence.groups if given is None else given)
    return CvPlan(groups=groups).units(model.problem(), training.random_factor)
