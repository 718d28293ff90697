"""New rows, as those columns of the model's design that are needed."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from penreg.arrays import Array
from penreg.design import inputs
from penreg.design.evaluate import Context, Evaluator
from penreg.design.frame import cluster_codes, complete_rows
from penreg.design.matrix import design_matrix
from penreg.design.recipe import MatrixLayout, Recipe
from penreg.design.replay import UNSEEN, replay
from penreg.design.syntax import names_in, parse
from penreg.design.tables import as_table, is_table
from penreg.design.values import Factor, Value, numeric, take
from penreg.errors import PenregError, counted, listing, one_of, warn
from penreg.model import perfect_levels
from penreg.model.model import Model
from penreg.path.models import Path
from penreg.problem.groups import Groups


@dataclass(frozen=True)
class Given:
    """Rows as the caller gives them. Without `newdata`, they are the training rows."""

    newdata: Any = None
    offset: Any = None
    unseen: str = "error"
    y: Any = None
    weights: Any = None
    cluster: str | None = None  # a call of cluster(), to evaluate on them
    groupings: Collection[str] | None = None  # the labels of those that the rows take part in, if not all

    def __post_init__(self) -> None:
        one_of("unseen", self.unseen, UNSEEN)
        if self.newdata is None and not (self.y is None and self.weights is None and self.offset is None):
            raise PenregError("offset=, y= and weights= are for newdata. The training rows keep their own.")


class Gap(NamedTuple):
    """Columns of the design that some rows lack."""

    columns: Array
    rows: Array


@dataclass(frozen=True)
class NewRows:
    columns: Array  # of the design, rising
    transposed: Any  # those columns on the rows `used`, with gaps plugged
    gaps: Sequence[Gap]
    used: Array
    index: pd.Index
    offset: Array | None
    response: Value | None = None
    strata: Factor | None = None
    weights: Array | None = None
    clusters: Array | None = None
    groups: Groups | None = None
    limits: Any = None  # a masked array: the linear predictors of rows in levels that the fit dropped as perfect

    def linear_predictors(self, path: Path) -> Array:
        """NaN where a model uses a column that a row lacks."""
        models, responses, _ = path.slopes.shape
        flat = path.slopes_on(self.columns).reshape(models * responses, len(self.columns))
        eta = (flat @ self.transposed + path.intercepts.reshape(-1, 1)).reshape(models, responses, len(self.used))
        if self.offset is not None:
            eta += self.offset
        if self.groups is not None and path.effects is not None:
            eta += self.groups.spread(path.known_effects(self.groups))[:, None]
        if self.limits is not None:
            eta = np.where(self.limits.mask, eta, self.limits.data)
        for gap in self.gaps:
            needing = np.flatnonzero(path.slopes[..., np.isin(path.support, gap.columns)].any(axis=(1, 2)))
            eta[np.ix_(needing, np.arange(responses), gap.rows)] = np.nan
        return path.with_nuisance(eta)

    def dense(self) -> Array:
        """The design, with a row for each column, and NaN in the gaps."""
        values = np.array(self.transposed.toarray() if sp.issparse(self.transposed) else self.transposed, float)
        for gap in self.gaps:
            values[np.ix_(np.searchsorted(self.columns, gap.columns), gap.rows)] = np.nan
        return values

    def on_all_columns(self, width: int) -> Any:
        """`transposed`, with zeros for the design's other columns."""
        if len(self.columns) == width:
            return self.transposed
        return sp.eye_array(width, format="csc")[:, self.columns] @ self.transposed

    def on_effects(self) -> Any:
        """Each row's weights on the random effects, as a sparse matrix. An unseen group's effect is 0, and certain."""
        if self.groups is None or self.groups.are_absorbed:
            return None
        is_seen = np.ones(sum(self.groups.sizes))
        is_seen[np.cumsum(self.groups.sizes) - 1] = 0
        return self.groups.dummies @ sp.diags_array(is_seen)

    def complete(self) -> NewRows:
        return self.without(np.concatenate([gap.rows for gap in self.gaps])) if self.gaps else self

    def without(self, lost: Array) -> NewRows:
        """The other rows, which must have no gaps."""
        kept = np.setdiff1d(np.arange(len(self.used)), lost)
        parts: list[Any] = [self.offset, self.response, self.strata, self.weights, self.clusters]
        taken: list[Any] = [None if part is None else take(part, kept) for part in parts]
        rows = NewRows(self.columns, self.transposed[:, kept], (), self.used[kept], self.index, *taken)
        limits = None if self.limits is None else self.limits[kept]
        return replace(rows, groups=self.groups and self.groups.rows(kept), limits=limits)


def used_columns(path: Path) -> Array:
    return path.support[path.slopes.any(axis=(0, 1))]


def columns_at_hand(model: Model, newdata: Any) -> Array:
    """The columns of the design that can be made from those of `newdata`."""
    layout = model.layout
    if not is_table(newdata) or (isinstance(layout, MatrixLayout) and layout.given_names is None):
        return np.arange(len(model.mean))
    known = {*as_table(newdata, "newdata").columns, *model.constants}
    if isinstance(layout, MatrixLayout):
        return np.flatnonzero([layout.given_labels[j] in known for j in (*range(layout.width), *layout.marked)])
    lacking = {at for at, variable in enumerate(layout.variables) if not names_in(variable.label) <= known}
    terms = [term for term in range(len(layout.term_labels)) if not layout.variables_of(term) & lacking]
    return np.flatnonzero(np.isin(layout.term_of, terms))


def new_rows(model: Model, given: Given, columns: Array | None, parts: tuple[str, ...] = ()) -> NewRows:
    """At least the `columns` asked for, or else all. `parts` is as in `replay`."""
    layout = model.layout
    columns = np.arange(len(model.mean)) if columns is None else columns
    if isinstance(layout, Recipe):
        return _of_table(model, layout, given, columns, parts)
    return _of_matrix(model, layout, given, columns, parts)


def _per_row(model: Model, given: Given, parts: tuple[str, ...], table: Any, n: int) -> dict[str, Value]:
    info, offset, index = model.info, given.offset, None if table is None else table.index
    if offset is not None and info.offset is False:
        raise PenregError(
            "The model was not fitted with offset=, so it takes none. An offset() in the formula is read from newdata."
        )
    if offset is None and info.offset is not False and "no offset" not in parts:
        if info.offset is True:
            raise PenregError("The model was fitted with an offset, so it needs one for the new rows. Pass offset=.")
        offset = info.offset
    numbers = {"offset": offset, "weights": given.weights}
    values: dict[str, Value] = {
        name: inputs.row_numbers(name, each, table, index, n) for name, each in numbers.items() if each is not None
    }
    if given.cluster is not None:
        context = model.layout.context if isinstance(model.layout, Recipe) else Context()
        values[given.cluster] = cluster_codes(Evaluator(table, context, "replay"), parse(given.cluster))[0]
    if "offset" in values and len(np.atleast_2d(numeric(values["offset"]))) != model.loss.n_responses:
        raise PenregError(f"offset needs a column for each of the model's {model.loss.n_responses} responses.")
    if "response" in parts and (given.y is not None or not isinstance(model.layout, Recipe)):
        if given.y is None and (table is None or info.response not in table.columns):
            raise PenregError("Scoring new rows needs their response. Pass y=.")
        values["y"] = inputs.row_response(info.response if given.y is None else given.y, model.loss, table, index, n)
    return values


def _with_arguments(rows: NewRows, values: dict[str, Value], cluster: str | None) -> NewRows:
    response = take(values["y"], rows.used) if "y" in values else rows.response
    weights = numeric(values["weights"])[rows.used] if "weights" in values else None
    clusters = None if cluster is None else numeric(values[cluster])[rows.used]
    return replace(rows, response=response, weights=weights, clusters=clusters)


def _of_table(model: Model, recipe: Recipe, given: Given, columns: Array, parts: tuple[str, ...]) -> NewRows:
    table = as_table(given.newdata, "newdata")
    values, terms = _per_row(model, given, parts, table, len(table)), np.unique(recipe.term_of[columns])
    # A score has no use for an infinite prediction, so there "average" covers the dropped levels too.
    dropped = () if "response" in parts and given.unseen == "average" else model.info.perfect_levels
    if "y" in values:
        parts = tuple(part for part in parts if part != "response")
    needed = {variable for term in terms for variable in recipe.variables_of(term)}
    found = replay(_knowing(recipe, dropped), table, values, parts, needed, given.unseen, given.groupings)
    frame, columns = found.frame, np.flatnonzero(np.isin(recipe.term_of, terms))
    gaps = [
        Gap(columns[np.isin(recipe.term_of[columns], recipe.terms_with(variable))], np.flatnonzero(rows))
        for variable, rows in found.gaps.items()
    ]
    transposed = design_matrix(
        recipe if len(terms) == len(recipe.term_labels) else recipe.with_terms(terms.tolist()), frame
    )
    rows = NewRows(columns, transposed, gaps, frame.rows, table.index, frame.offset, frame.response, frame.strata)
    rows = replace(rows, groups=found.groups)
    return _with_arguments(_at_limits(model, rows) if dropped else rows, values, given.cluster)


def _knowing(recipe: Recipe, dropped: Sequence[Collection[str]]) -> Recipe:
    """The recipe with each absorbed factor's `dropped` levels after its own."""
    groupings = [replace(each, levels=(*each.levels, *more)) for each, more in zip(recipe.groupings, dropped)]
    return recipe.with_groupings(groupings) if dropped else recipe


def _at_limits(model: Model, rows: NewRows) -> NewRows:
    """Rows that were read `_knowing` the dropped levels. Those have no effect, and give their rows a limit instead."""
    if rows.groups is None:
        return rows
    counts, codes = np.array([[len(each.levels)] for each in model.layout.groupings]), np.array(rows.groups.codes)
    of_levels = (
        np.r_[np.full(n, np.nan), list(own.values()), np.nan] for n, own in zip(counts, model.info.perfect_levels)
    )
    pulls = np.array([own[at] for own, at in zip(of_levels, codes)])
    limits = np.ma.array(perfect_levels.limits(model.loss, np.nan_to_num(pulls)), mask=np.isnan(pulls).all(axis=0))
    if count := int(np.isnan(limits.compressed()).sum()):
        warn(
            f"{counted(count, 'row')} got no prediction: the fit dropped a level of theirs with the groups that it "
            "fits perfectly, and nothing decides their limit. Absorb fewer effects, or make them random."
        )
    groups = replace(rows.groups, codes=tuple(np.minimum(codes, counts)), sizes=tuple((counts[:, 0] + 1).tolist()))
    return replace(rows, groups=groups, limits=limits)


def _matrix_block(layout: MatrixLayout, newdata: Any, columns: Array) -> tuple[Any, pd.DataFrame | None]:
    """The design's `columns`, with a row for each new row; and the table that they came from, if any."""
    matrix, table = inputs.as_matrix(newdata, "newdata")
    source_of = np.append(np.arange(layout.width), layout.marked).astype(int)
    sources = source_of[columns]
    block: Any
    if table is not None and layout.given_names is not None:
        names = [layout.given_names[j] for j in sources]
        if absent := [name for name in names if name not in table.columns]:
            raise PenregError(f"newdata has no column {listing(absent)}, which the model needs. Add it.")
        block = inputs.table_numbers(table[names])
        block = block.tocsr() if sp.issparse(block) else block
    else:
        if table is not None:
            matrix = inputs.table_numbers(table)
        elif np.ndim(newdata) == 1 and layout.width > 1:
            matrix = matrix.T
        if matrix.shape[1] != layout.width:
            raise PenregError(f"newdata has {matrix.shape[1]:,} columns, but the model was fitted on {layout.width:,}.")
        block = matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()
        if len(columns) < layout.width or layout.marked:
            block = block[:, sources]
    if layout.medians is not None:
        block = np.asarray(block.toarray() if sp.issparse(block) else block, float)
        block = np.where(
            columns < layout.width, np.where(np.isnan(block), layout.medians[sources], block), np.isnan(block)
        )
    return block, table


def _of_matrix(model: Model, layout: MatrixLayout, given: Given, columns: Array, parts: tuple[str, ...]) -> NewRows:
    block, table = _matrix_block(layout, given.newdata, columns)
    n = block.shape[0]
    values = _per_row(model, given, parts, table, n)
    kept = complete_rows(values.items(), n)[0]
    used = np.arange(n) if kept is None else kept
    block = inputs.matrix_rows(block, used)
    rows, places = inputs.gaps_in(block, lambda: [layout.names[j] for j in columns])
    gaps = [Gap(columns[[at]], rows[places == at]) for at in np.unique(places)]
    if gaps and sp.issparse(block):
        block = sp.csr_array((np.nan_to_num(block.data), block.indices, block.indptr), block.shape)
    elif gaps:
        block = np.nan_to_num(block)
    offset = numeric(values["offset"])[..., used] if "offset" in values else None
    index = pd.RangeIndex(n) if table is None else table.index
    return _with_arguments(NewRows(columns, block.T, gaps, used, index, offset), values, given.cluster)


def training_rows(model: Model, given: Given, columns: Array | None, purpose: str) -> NewRows:
    problem = model.problem(purpose)
    columns = np.arange(problem.p) if columns is None else columns
    transposed = problem.x.columns(columns).original().T
    rows = NewRows(columns, transposed, (), np.arange(problem.n), model.trained().rows.labels, problem.offset)
    if (groups := problem.groups) is not None and given.groupings is not None:
        terms = zip(model.layout.groupings, groups.codes)
        codes = (own if each.label in given.groupings else np.full(problem.n, len(each.levels)) for each, own in terms)
        groups = replace(groups, codes=tuple(codes))
    return replace(rows, groups=groups)


def rows_of(model: Model, given: Given, columns: Array | None, purpose: str, parts: tuple[str, ...] = ()) -> NewRows:
    if given.newdata is None:
        return training_rows(model, given, columns, f"{purpose} without newdata")
    return new_rows(model, given, columns, parts)
