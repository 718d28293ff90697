"""A Dask table as a problem whose rows are never collected."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design.evaluate import Context, Evaluator
from penreg.design.frame import Frame, Specification, check_rows, replay
from penreg.design.recipe import Recipe
from penreg.design.syntax import parse, walk
from penreg.design.tables import as_table, per_row
from penreg.design.values import Factor, Logical, Value, as_factor, take
from penreg.errors import PenregError
from penreg.fitting.sources import Source, bound_loss, frame_problem, row_arguments, specify
from penreg.losses.base import Loss
from penreg.losses.classes import Classifier
from penreg.results.model import Call, Rows
from penreg.solvers.problem import Problem
from penreg.solvers.streamed import Partitioned, check_width

_MANY_CLASSES = 20


@dataclass(frozen=True, eq=False)
class _Reader:
    """What a worker needs to read one partition."""

    specification: Specification
    context: Context
    arguments: dict[str, Any]
    loss: Loss
    scope: dict[str, Any]
    recipe: Recipe | None = None

    def _table(self, partition: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, Value], int]:
        """The rows of positive weight, their weights and offsets, and how many others there were."""
        table = as_table(partition)
        given, positive = row_arguments(self.arguments, table, table.index, len(table))
        chosen = table if positive is None else table.iloc[positive]
        return (chosen, {name: take(value, positive) for name, value in given.items()}, len(table) - len(chosen))

    def learn(self, partition: pd.DataFrame) -> tuple[Frame, pd.DataFrame, int]:
        table, given, weightless = self._table(partition)
        evaluator = Evaluator(table, self.context, "partition", self.scope)
        frame = self.specification.frame(evaluator, given)
        return frame, table[list(evaluator.columns.keys() & set(table))], weightless

    def survey(self, partition: pd.DataFrame) -> tuple[pd.DataFrame, int, int, int, dict[str, int]]:
        """One complete row for each level of each factor, which is all that fixing the levels needs; and counts."""
        frame, table, weightless = self.learn(partition)
        witnesses = [np.arange(min(len(frame.rows), 1))]
        for value in [*frame.variables, frame.response]:
            if isinstance(value, Factor | Logical):
                witnesses.append(np.unique(as_factor(value).codes, return_index=True)[1])
            elif value is frame.response and isinstance(value, np.ndarray) and isinstance(self.loss, Classifier):
                witnesses.append(
                    np.unique(value, return_index=True)[1][np.r_[:_MANY_CLASSES, -1][: len(np.unique(value))]]
                )
        sample = table.iloc[frame.rows[np.unique(np.concatenate(witnesses))]]
        return sample, len(partition), len(frame.rows), weightless, frame.gaps

    def _read(self, partition: pd.DataFrame) -> tuple[pd.DataFrame, Frame, Loss | None]:
        assert self.recipe is not None
        table, given, _ = self._table(partition)
        frame = replay(self.recipe, table, given, ("response",))
        if not len(frame.rows) or frame.response is None:
            return table, frame, None
        loss = bound_loss(self.loss, frame.response, self.specification.response_label, given, frame.rows)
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


@dataclass(frozen=True, eq=False)
class _Column:
    reader: _Reader
    partitions: list[Any]

    def __call__(self, name: str) -> list[Any]:
        from dask import delayed

        return [delayed(self.reader.labels)(partition, name) for partition in self.partitions]


def from_partitions(call: Call, loss: Loss) -> Source:
    import dask

    arguments, table = call.arguments, call.data
    if not loss.streams:
        raise PenregError(
            f"A Dask table can be fitted for the gaussian, binomial and poisson families, not for {loss.title}."
        )
    if not all(isinstance(arguments[name], str | None) for name in ("weights", "offset")):
        raise PenregError("With a Dask table, give weights and offset as the names of columns.")
    if arguments["penalty"] == "group" and (not loss.quadratic or arguments["solver"] == "sgd"):
        raise PenregError('With a Dask table, penalty="group" needs the squared loss and the default solver.')
    specification, context = (specify(call, map(str, table.columns), loss), Context(functions=dict(call.functions)))
    mentioned = {
        node.value.split(".")[0] for node in walk(parse(specification.formula)) if node.kind in ("name", "call")
    }
    wanted = [name for name in (mentioned - set(table.columns)) | {"__name__"} if name in call.scope]
    row_names = {name: arguments[name] for name in ("weights", "offset")}
    reader = _Reader(specification, context, row_names, loss, {name: call.scope[name] for name in wanted})

    partitions = table.to_delayed()
    surveys = dask.compute(*(dask.delayed(reader.survey)(partition) for partition in partitions))
    samples, given, complete, weightless, gaps = zip(*surveys)
    missing: dict[str, int] = dict(sum(map(Counter, gaps), Counter()))
    check_rows(sum(complete), missing, arguments["na_action"])
    # Partitions may have different categories, and where they do, only the labels count.
    union = pd.concat([sample for sample in samples if len(sample)], ignore_index=True)
    frame = specification.frame(Evaluator(union, context, "learn", reader.scope), {})
    recipe = specification.recipe(frame, context, n=sum(complete))
    assert frame.response is not None
    loss = bound_loss(loss, frame.response, specification.response_label, {}, frame.rows).unbound()

    streaming = arguments["solver"] == "sgd"
    if not streaming:
        check_width(sum(recipe.widths))
    reader = replace(reader, loss=loss, recipe=recipe, scope={})
    parts = [dask.delayed(reader.problem)(partition) for partition in partitions]
    data = Partitioned(parts, loss, recipe.intercept, with_moments=loss.quadratic and not streaming)
    rows = Rows(sum(given), np.empty(0, int), column=_Column(reader, partitions))
    call = replace(call, scope=context.constants, functions=context.functions)
    return Source(
        recipe, data, rows, call, specification.response_label, missing, sum(weightless) + sum(complete) - data.n
    )
