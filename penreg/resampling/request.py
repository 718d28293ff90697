"""The folds that a caller asks for, and the plan that they mean."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from penreg.arrays import Array
from penreg.design.rows_used import RowsUsed
from penreg.design.values import Factor, from_python, missing, numeric
from penreg.errors import PenregError, differs, flag, warn, whole
from penreg.resampling.plan import TEN_FOLDS, CvPlan, checked_pairs

FIXING = ("foldid", "rolling", "splits")  # each of these leaves nothing to draw


@dataclass(eq=False)
class FoldRequest:
    """The arguments of `Fit.cv` that describe folds. Those for each row are a column's name, or the caller's values."""

    nfolds: int = TEN_FOLDS
    foldid: Any = None
    rolling: Any = None
    splits: Any = None
    groups: Any = None
    holdout: float | None = None
    repeats: int = 1
    stratify: bool = True
    seed: int | None = 0

    def __post_init__(self) -> None:
        """validate() reads the values again later, when the caller may have changed theirs."""
        self.foldid, self.rolling, self.groups = map(copy.copy, (self.foldid, self.rolling, self.groups))
        self.splits = list(self.splits) if isinstance(self.splits, Iterator) else self.splits

    @property
    def stated(self) -> list[str]:
        """The arguments that are not at their defaults. A stated 10 differs from `TEN_FOLDS`, which may shrink."""
        others = [each.name for each in fields(self)[1:] if differs(getattr(self, each.name), each.default)]
        return others if self.nfolds is TEN_FOLDS else ["nfolds", *others]

    @property
    def says_how_to_split(self) -> bool:
        return not {*FIXING, "groups"}.isdisjoint(self.stated)

    @property
    def given_folds(self) -> str | None:
        """The argument that gave folds whose reason is not known."""
        return next((name for name in self.stated if name in ("foldid", "splits")), None)

    @property
    def splitter(self) -> Any:
        return self.splits if hasattr(self.splits, "get_n_splits") else None

    def plan(self, rows: RowsUsed) -> tuple[CvPlan, Array | None]:
        """The plan, and the labels of any given folds."""
        repeats = whole("repeats", self.repeats, 1)
        stated = [name for name in self.stated if name not in ("nfolds", "stratify", "seed")]
        if "groups" in stated and (self.splitter or self.groups is False):  # a splitter takes the groups itself
            stated.remove("groups")
        if len(stated) > 1 and stated[0] in FIXING:
            raise PenregError(f"{stated[0]} fixes the folds, so leave out {' and '.join(stated[1:])}.")
        foldid, labels = (None, None) if self.foldid is None else rows.codes("foldid", self.foldid)
        pairs = None if self.splitter or self.splits is None else checked_pairs(self.splits, rows)
        rolling = None if self.rolling is None else _times(rows.values("rolling", self.rolling))
        return CvPlan(
            self.nfolds, foldid, _groups(rows, self.groups), rolling, pairs, self.splitter,
            flag("stratify", self.stratify), repeats, self.holdout, self.seed,
        ), labels  # fmt: skip

    def around(self, inner: FoldRequest) -> FoldRequest:
        """Outer folds. Unless the caller says how to split, they follow the cross-validation that they repeat."""
        if any(each is not None for each in (self.foldid, self.groups, self.rolling)):
            return self
        if self.splits is not None:
            return replace(self, groups=inner.groups) if self.splitter else self
        if inner.given_folds and {"nfolds", "repeats", "holdout"}.isdisjoint(self.stated):
            if inner.splits is not None and not inner.splitter:
                raise PenregError(
                    "The cross-validation had pairs of positions as splits=, which cannot be split again inside each "
                    "training set. Give the outer folds here, as foldid=, groups=, rolling= or splits=."
                )
            return replace(self, foldid=inner.foldid, splits=inner.splits, groups=inner.groups)
        if inner.given_folds:
            warn(
                f"The cross-validation had {inner.given_folds}=, which outer folds drawn by nfolds, holdout or "
                "repeats do not inherit. If those folds kept rows together or in order, leave these out, or pass "
                "groups= or rolling=."
            )
        if inner.rolling is not None and (drawing := [name for name in self.stated if name in ("holdout", "repeats")]):
            raise PenregError(
                "The outer folds inherit rolling= from the cross-validation, and it fixes them. "
                f"Leave out {drawing[0]}."
            )
        return replace(self, groups=inner.groups, rolling=inner.rolling)

    def for_resamples(self, rows: RowsUsed, groups: Any) -> CvPlan:
        """A plan whose `units` resamples draw whole: the caller's `groups`, or else those of these folds."""
        if groups is None and self.rolling is not None:
            warn(
                "Resamples ignore the order in time that rolling= gave. To keep each period's rows together, pass "
                "groups=."
            )
        elif groups is None and self.given_folds and self.groups is None:
            warn(
                f"The cross-validation had {self.given_folds}=, which resamples do not inherit. If those folds kept "
                "rows together, pass groups=."
            )
        return CvPlan(groups=_groups(rows, self.groups if groups is None else groups))


def _groups(rows: RowsUsed, given: Any) -> Array | Literal[False] | None:
    return given if given is None or given is False else rows.groups("groups", given)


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
