"""Change a column in every row, predict, average, and carry the gradient. Only the averages are kept."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from penreg.arrays import TINY, Array
from penreg.design.imputation import filled
from penreg.design.inputs import as_matrix
from penreg.design.recipe import MatrixLayout, Recipe
from penreg.design.replay import UnseenWarning
from penreg.design.syntax import names_in
from penreg.design.tables import as_table
from penreg.design.values import from_column, missing, numeric
from penreg.errors import PenregError, collected_warnings, counted, listing, suggest, warn
from penreg.model.model import Model
from penreg.model.perfect_levels import PerfectRows
from penreg.path.models import Path
from penreg.posterior.columns import LARGEST_DENSE
from penreg.posterior.estimand import Estimand, Estimates
from penreg.posterior.normal import Posterior
from penreg.prediction.baseline import CurveErrors
from penreg.prediction.estimability import Drift, drift
from penreg.prediction.new_groups import mean_response
from penreg.prediction.new_rows import Given, NewRows, new_rows, used_columns
from penreg.prediction.survival import risks
from penreg.resampling.splits import is_nested


@dataclass(frozen=True)
class Mean:
    """Mean predictions, with shape (outputs, groups of rows)."""

    estimand: Estimand
    drift: Drift  # of each row, which cancels in a difference of linear predictors
    undetermined: Array  # like the drift: a mask of where it has passed through a curve, and can no longer cancel

    def __sub__(self, other: Mean) -> Mean:
        return Mean(self.estimand - other.estimand, self.drift - other.drift, self.undetermined | other.undetermined)

    def log(self) -> Mean:
        values = np.where(self.estimand.value > 0, self.estimand.value, np.nan)
        return Mean(
            self.estimand.through(np.log(values), 1 / values), self.drift, self.undetermined | self.drift.beyond
        )


class Population:
    """The rows over which predictions are averaged. A changed column changes its offsets, strata and groups too."""

    def __init__(
        self, model: Model, path: Path, newdata: Any, by: Sequence[str], found: Posterior | None, time: Any,
        limits: CurveErrors | None,
    ) -> None:  # fmt: skip
        self.model, self.path, self.found, self.time, self.limits = model, path, found, time, limits
        given, weights = self._rows(newdata)
        self.columns = used_columns(path) if found is None else np.union1d(used_columns(path), found.kept)
        at_hand = {*given.newdata.columns, *model.constants}
        self.by, self.read = (
            by,
            [each.label for each in model.layout.groupings if each.absorbs or each.data_columns <= at_hand],
        )
        self.own = new_rows(self.model, replace(given, groupings=self.read), self.columns, ("strata",)).complete()
        if not len(self.own.used):
            raise PenregError("newdata has no complete row to average over.")
        if dropped := len(self.own.index) - len(self.own.used):
            warn(f"{counted(dropped, 'row')} of newdata with missing values left out of the average.")
        self.table = given.newdata.iloc[self.own.used]
        self.offset = np.asarray(given.offset)[self.own.used] if model.info.offset is True else None
        self.drift = drift(self.model, given, self.own).take(self.own.used)
        weights = np.ones(len(self.table)) if weights is None else weights[self.own.used]
        self._weigh(weights, model.trained().perfect if newdata is None else None)

    def _weigh(self, weights: Array, perfect: PerfectRows | None) -> None:
        """Rows that the fit dropped as `perfect` count too, with their own responses."""
        table, others = self.table, perfect or PerfectRows(*np.empty((3, 0)))
        if perfect is not None:
            table = (rows := self.model.trained().rows).table.iloc[np.append(rows.used, perfect.rows)]
        codes, self.labels = _split(table, self.by)
        self.codes, totals = codes[: len(weights)], np.bincount(codes, np.append(weights, others.weights))
        self.of_dropped = np.bincount(codes[len(weights) :], others.weights * others.responses, len(totals)) / totals
        shares = weights / totals[self.codes], self.codes, np.arange(len(weights) + 1)
        self.averaging = sp.csr_array(shares, (len(weights), len(totals)))  # a column for each group of rows

    def _rows(self, newdata: Any) -> tuple[Given, Array | None]:
        model, offset, weights, layout = self.model, None, None, self.model.layout
        if newdata is None:
            problem, training = model.problem("An average without newdata"), model.trained()
            spec = training.spec.on_rows(training.rows.used, np.arange(problem.n))
            newdata = spec.data.assign(**spec.vectors) if spec.vectors else spec.data
            offset, weights = spec.arguments.offset, problem.loss.weights
        elif model.info.offset is True:
            raise PenregError("The new rows need their offsets. Fit with offset() in the formula, or a column's name.")
        if isinstance(layout, MatrixLayout):  # names tell the columns apart, whether or not the fit was given any
            self.model = replace(model, layout=replace(layout, given_names=layout.given_labels))
            newdata = _named(layout, newdata)
        return Given(as_table(newdata, "newdata"), offset), weights

    def numbers(self, name: str) -> Array:
        """A column, with its gaps filled if the model does that."""
        if name not in self.table:
            raise PenregError(f"newdata has no column {name!r}. Add it.")
        column, layout = from_column(self.table[name], name), self.model.layout
        if isinstance(layout, Recipe) and name in layout.context.fills:
            column = filled(column, layout.context.fills[name])
        return numeric(column)

    def known_groups(self, changed: Collection[str]) -> list[str]:
        """The terms whose effects are used, because the question names their levels. The others are integrated out."""
        terms, named = self.model.layout.groupings, {*changed, *self.by}
        if self.own.groups is None:
            return []
        is_by_groups = any(each.data_columns <= set(self.by) for each in terms)
        return [
            term.label
            for term, codes in zip(terms, self.own.groups.codes)
            if term.absorbs
            or term.data_columns <= named
            or (is_by_groups and term.label in self.read and is_nested(self.codes, codes))
        ]

    def _changed(self, changes: Mapping[str, Any], regroup: bool) -> tuple[Given, NewRows]:
        """The rows that still have a prediction after some changes. Unless they `regroup`, each stays in its groups."""
        own, given = (
            self.own,
            Given(
                self.table.assign(**changes), self.offset, "na", groupings=self.known_groups(changes) if regroup else ()
            ),
        )
        with collected_warnings() as caught:
            rows = new_rows(self.model, given, self.columns, ("strata",) if regroup else ()).complete()
        for message, category in caught:
            if category is not UnseenWarning:  # such rows are lost, and the caller sees that
                warn(message, category)
        if regroup:
            return given, rows if rows.strata is None else rows.without(np.flatnonzero(missing(rows.strata)))
        groups, known = rows.groups, self.known_groups(())
        if groups is not None and own.groups is not None:
            each = zip(self.model.layout.groupings, own.groups.rows(rows.used).codes, groups.codes)
            groups = replace(
                groups, codes=tuple(kept if term.label in known else unseen for term, kept, unseen in each)
            )
        limits = None if own.limits is None else own.limits[rows.used]
        strata = own.strata and replace(own.strata, codes=own.strata.codes[rows.used])
        return given, replace(rows, groups=groups, limits=limits, strata=strata)

    def linear_predictors(self, changes: Mapping[str, Any]) -> Array:
        """Those of the changed rows within their own groups, with NaN, unsaid, for a row that has none."""
        with collected_warnings():
            rows = replace(self._changed(changes, regroup=False)[1], limits=None)
        eta = np.full((self.model.loss.n_responses, len(self.table)), np.nan)
        eta[:, rows.used] = rows.linear_predictors(self.path)[0, : len(eta)]
        return eta

    def mean(self, changes: Mapping[str, Any], multipliers: Array | None = None) -> Mean:
        """The mean prediction with some columns changed.

        For a derivative, each row's is taken times its multiplier, and the rows stay in their groups and strata.
        """
        model, averaging = self.model, self.averaging
        regroup = multipliers is None and not grouping_columns(model).isdisjoint(changes)
        given, rows = self._changed(changes, regroup)
        if len(rows.used) < len(self.table):
            raise PenregError(
                f"Changing {listing(changes)} leaves some rows without a prediction, as outside a function's domain or "
                "at a level that the model lacks. Give two values in a dict, or other rows as newdata."
            )
        moved = drift(model, given, rows).anchored(self.drift)
        undetermined = moved.beyond & (not model.loss.in_response_units)
        if multipliers is not None:
            averaging, moved = sp.diags_array(multipliers) @ averaging, moved * multipliers
        found = None if regroup and model.layout.absorbs else self.found  # absorbed effects have no standard errors
        if self.time is not None:
            return Mean(risks(model, self.path, self.limits, rows, self.time, averaging), moved, undetermined)
        estimand = mean_response(model, self.path, found, rows, averaging)
        if multipliers is None and self._moves_dropped(changes):
            estimand = replace(estimand, value=estimand.value / (averaging.sum(axis=0) + TINY))
        elif multipliers is None:
            estimand = replace(estimand, value=estimand.value + self.of_dropped)
        return Mean(estimand, moved, undetermined)

    def _moves_dropped(self, changed: Collection[str]) -> bool:
        """Whether a change takes rows out of the levels that fit them perfectly. They are then left out."""
        each = zip(self.model.layout.groupings, self.model.info.perfect_levels)
        return any(any(levels.values()) and not term.data_columns.isdisjoint(changed) for term, levels in each)

    def estimates(self, mean: Mean) -> Estimates:
        """Flat, by group of rows and then output. They are NaN, with a warning, if the fit does not determine them."""
        rows, value = (
            mean.drift.report(mean.undetermined | mean.drift.beyond, "Averages over such rows are NaN."),
            mean.estimand.value,
        )
        own = Estimates(value, value * np.nan, np.inf) if self.found is None else self.found.estimates(mean.estimand)
        is_known = np.bincount(self.codes, rows, len(self.labels)) == 0
        value, error = (np.where(is_known, each, np.nan).T.ravel() for each in own[:2])
        return Estimates(value, error, np.broadcast_to(own.df, own.value.shape).T.ravel())


def grouping_columns(model: Model) -> set[str]:
    """The columns of the data that make its groups and strata."""
    layout = model.layout
    strata = names_in(layout.strata.label) if isinstance(layout, Recipe) and layout.strata else set()
    return strata.union(*(each.data_columns for each in layout.groupings))


def _named(layout: MatrixLayout, newdata: Any) -> pd.DataFrame:
    matrix, table = as_matrix(newdata, "newdata")
    if table is not None and layout.given_names is not None:
        return table
    matrix = table if table is not None else matrix
    if matrix.shape[1] != layout.width or np.prod(matrix.shape, dtype=float) > LARGEST_DENSE:
        raise PenregError(f"The rows need the model's {layout.width:,} columns, and {LARGEST_DENSE:,} values at most.")
    return pd.DataFrame(matrix.toarray() if sp.issparse(matrix) else np.asarray(matrix), columns=layout.given_labels)


def _split(table: pd.DataFrame, by: Sequence[str]) -> tuple[Array, pd.DataFrame]:
    """Each row's group, and each group's values."""
    for name in by:
        if name not in table.columns:
            raise PenregError(f"by names {name!r}, which is no column of the data. {suggest(name, table.columns)}")
        if table[name].isna().any():
            raise PenregError(f"by names {name!r}, which has missing values. Fill them in, or drop those rows.")
    if not by:
        return np.zeros(len(table), int), pd.DataFrame(index=range(1))
    codes = table.groupby([table[name] for name in by], observed=True).ngroup().to_numpy()
    return codes, table[list(by)].iloc[np.unique(codes, return_index=True)[1]].reset_index(drop=True)
