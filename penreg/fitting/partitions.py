"""A Dask table as a problem whose rows are never collected."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design.evaluate import Context, Evaluator
from penreg.design.frame import ExpandedFormula, Frame, check_rows
from penreg.design.recipe import Recipe
from penreg.design.replay import replay
from penreg.design.rows_used import RowsUsed
from penreg.design.syntax import parse, walk
from penreg.design.tables import as_table, per_row
from penreg.design.values import Factor, Logical, Value, as_factor, take
from penreg.errors import PenregError
from penreg.fitting.sources import Source, bound_loss, expand_formula, frame_problem, row_arguments
from penreg.losses.base import Loss
from penreg.model.arguments import Arguments
from penreg.model.spec import Spec
from penreg.penalties.base import Penalty
from penreg.problem.dask_passes import Passes
from penreg.problem.data import WHOLE_GRAM
from penreg.problem.partitioned import Partitioned
from penreg.problem.rows import Problem

MANY_CLASSES = 20  # enough distinct responses to show that a column is no set of two classes


@dataclass(frozen=True, eq=False)
class _Reader:
    """What a worker needs to read one partition."""

    formula: ExpandedFormula
    context: Context
    arguments: Arguments
    loss: Loss
    scope: dict[str, Any]
    recipe: Recipe | None = None
    columns: list[str] = field(default_factory=list)  # those that the formula reads

    def _table(self, partition: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, Value], int]:
        """The rows of positive weight, their weights and offsets, and how many others there were."""
        table = as_table(partition)
        given, positive = row_arguments(self.arguments, table, table.index, len(table))
        chosen = table if positive is None else table.iloc[positive]
        return (chosen, {name: take(value, positive) for name, value in given.items()}, len(table) - len(chosen))

    def learn(self, partition: pd.DataFrame) -> tuple[Frame, pd.DataFrame, int]:
        table, given, weightless = self._table(partition)
        evaluator = Evaluator(table, self.context, "partition", self.scope)
        frame = self.formula.frame(evaluator, given)
        return frame, table[list(evaluator.columns.keys() & set(table))], weightless

    def survey(self, partition: pd.DataFrame) -> tuple[pd.DataFrame, int, int, int, dict[str, int], Counter[Any]]:
        """Two complete rows for each level of each factor, which fix the levels and show if they recur; and counts."""
        frame, table, weightless = self.learn(partition)
        witnesses = [np.arange(min(len(frame.rows), 1))]
        for value in [*frame.variables, frame.response]:
            if isinstance(value, Factor | Logical):
                codes = pd.Series(as_factor(value).codes)
                witnesses.append(np.flatnonzero(codes.groupby(codes).cumcount() < 2))
            elif value is frame.response and isinstance(value, np.ndarray):
                firsts = np.unique(value, return_index=True)[1]
                witnesses += [firsts[:MANY_CLASSES], firsts[-1:]]
        sample = table.iloc[frame.rows[np.unique(np.concatenate(witnesses))]]
        counts: Counter[Any] = Counter()
        for at, value in enumerate(frame.variables):
            if isinstance(value, Factor | Logical):
                factor = as_factor(value)
                counts.update(
                    {(at, level): int(count) for level, count in zip(factor.labels, np.bincount(factor.codes))}
                )
        return sample, len(partition), len(frame.rows), weightless, frame.gaps, counts

    def _read(self, partition: pd.DataFrame) -> tuple[pd.DataFrame, Frame, Loss | None]:
        assert self.recipe is not None
        table, given, _ = self._table(partition)
        frame = replay(self.recipe, table, given, ("response",)).complete()
        if not len(frame.rows) or frame.response is None:
            return table, frame, None
        loss = bound_loss(self.loss, frame.response, self.formula.response_label, given, frame.rows)
        return table, frame, loss

    def problem(self, partition: pd.DataFrame) -> Problem | None:
        _, frame, loss = self._read(partition)
        if loss is None or self.recipe is None or not loss.total:
            return None
        problem = frame_problem(self.recipe, frame, loss)
        return problem if loss.weights.all() else problem.rows(np.flatnonzero(loss.weights))

    def labels(self, partition: pd.DataFrame, name: str) -> Array | None:
        table, frame, loss = self._read(partition)
        column = per_row("foldid", name, table, None, len(table)).iloc[frame.rows]
        if column.isna().any():
            raise PenregError("foldid has missing values. Give every row one.")
        return None if loss is None else column.to_numpy()[loss.weights > 0]

    def hashes(self, partition: pd.DataFrame) -> Array | None:
        table, frame, loss = self._read(partition)
        hashes = pd.util.hash_pandas_object(table.iloc[frame.rows][self.columns], index=False)
        return None if loss is None else hashes.to_numpy()[loss.weights > 0]


@dataclass(frozen=True, eq=False)
class _Partitions:
    """What folds need of the table, for the rows used of each partition."""

    reader: _Reader
    partitions: list[Any]
    keep_their_order: bool

    def column(self, name: str) -> list[Any]:
        from dask import delayed

        return [delayed(self.reader.labels)(partition, name) for partition in self.partitions]

    def hashes(self) -> list[Any]:
        from dask import delayed

        return [delayed(self.reader.hashes)(partition) for partition in self.partitions]


def _end_to_end(samples: list[pd.DataFrame]) -> pd.DataFrame:
    """Where partitions disagree on a column's categories, those are sorted, so that no row's place matters."""
    union = pd.concat(samples, ignore_index=True)
    for name in samples[0].select_dtypes("category"):
        orders = {tuple(sample[name].cat.categories) for sample in samples}
        if len(orders) > 1:
            levels = sorted({level for order in orders for level in order})
            union[name] = pd.Categorical(union[name].astype(object), levels, samples[0][name].cat.ordered)
    return union


def _with_counts(recipe: Recipe, counts: Counter[Any]) -> Recipe:
    variables = [
        variable._replace(counts=variable.levels and [counts[at, level] for level in variable.levels])  # type: ignore[arg-type]
        for at, variable in enumerate(recipe.variables)
    ]
    return replace(recipe, variables=variables)


def _keeps_its_order(table: Any) -> bool:
    """After a shuffle, which merges and sorts also use, a partition's rows come in whatever order they arrive."""
    operations = {type(step).__name__ for step in table.expr.lower_completely().walk()}
    return not any("Shuffle" in name or "HashJoin" in name for name in operations)


def from_partitions(spec: Spec, loss: Loss, penalty: Penalty) -> Source:
    import dask

    arguments, table = spec.arguments, spec.data
    if not loss.streams:
        raise PenregError(
            f"A Dask table can be fitted for the gaussian, binomial and poisson families, not for {loss.title}."
        )
    if not all(isinstance(getattr(arguments, name), str | None) for name in ("weights", "offset")):
        raise PenregError("With a Dask table, give weights and offset as the names of columns.")
    if not penalty.streams and (not loss.quadratic or arguments.solver == "sgd"):
        raise PenregError(f'With a Dask table, penalty="{penalty.name}" needs the squared loss and the default solver.')
    formula, context = (expand_formula(spec, table, loss), Context(functions=dict(spec.functions)))
    if formula.cluster or arguments.na_action == "impute":
        raise PenregError(
            'cluster() and na_action="impute" need the rows in memory. Call .compute() on the table first.'
        )
    if formula.terms.smooths or formula.terms.random or formula.terms.absorbed:
        raise PenregError(
            "Smooths, random and absorbed effects need the rows in memory. Call .compute() on the table first."
        )
    if arguments.subset is not None:
        raise PenregError(
            "subset= needs the rows in memory. Pick a Dask table's rows first, as in data[data.year > 1990]."
        )
    mentioned = {node.value.split(".")[0] for node in walk(parse(formula.formula)) if node.kind in ("name", "call")}
    wanted = [name for name in (mentioned - set(table.columns)) | {"__name__"} if name in spec.variables]
    row_names = Arguments(weights=arguments.weights, offset=arguments.offset)
    reader = _Reader(formula, context, row_names, loss, {name: spec.variables[name] for name in wanted})

    partitions = table.to_delayed()
    surveys = dask.compute(*(dask.delayed(reader.survey)(partition) for partition in partitions))
    samples, given, complete, weightless, gaps, counts = zip(*surveys)
    missing: dict[str, int] = dict(sum(map(Counter, gaps), Counter()))
    check_rows(sum(complete), missing, arguments.na_action)
    union = _end_to_end([sample for sample in samples if len(sample)])
    evaluator = Evaluator(union, context, "learn", reader.scope)
    frame = formula.frame(evaluator, {})
    recipe = formula.recipe(frame, evaluator, n=sum(complete))
    recipe = _with_counts(recipe, sum(counts, Counter()))
    assert frame.response is not None
    loss = bound_loss(loss, frame.response, formula.response_label, {}, frame.rows).unbound()

    streaming = arguments.solver == "sgd"
    if not streaming and sum(recipe.widths) > WHOLE_GRAM:
        raise PenregError(
            f"From a Dask table, this solver takes up to {WHOLE_GRAM:,} columns, and the design has "
            f'{sum(recipe.widths):,}. Use solver="sgd".'
        )
    reader = replace(reader, loss=loss, recipe=recipe, scope={}, columns=sorted(union.columns))
    parts = [dask.delayed(reader.problem)(partition) for partition in partitions]
    data = Partitioned(Passes(parts), loss, recipe.intercept, with_moments=loss.quadratic and not streaming)
    rows = RowsUsed(sum(given), np.empty(0, int), partitions=_Partitions(reader, partitions, _keeps_its_order(table)))
    spec = replace(spec, scope=context.constants, functions=context.functions)
    return Source(recipe, data, rows, spec, formula.response_label, missing, sum(weightless) + sum(complete) - data.n)
