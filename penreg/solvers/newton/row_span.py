"""Ridge for any smooth loss with more columns than rows: the solution lies in the span of the rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from penreg.arrays import Array
from penreg.matrix.dense import Dense
from penreg.penalties.elastic_net import ElasticNetFunction
from penreg.penalties.function import weight_table
from penreg.problem.row_objective import RowObjective
from penreg.solvers.least_squares.ridge import eigen, measure, row_products, split_columns
from penreg.solvers.task import Run, Task

MIXING = 4  # a column's violation mixes those of all the axes, so they need this margin


def runs(task: Task, strengths: Array, follow: Callable[[Task, Array], Iterator[Run]]) -> Iterator[Run]:
    """`follow` solves the same path on the principal axes of the penalised columns."""
    objective, usable = task.rows, np.flatnonzero(task.usable)
    free, columns, roots = split_columns(task)
    root = np.sqrt(objective.loss.normalised_weights)
    squares, left = eigen(row_products(objective, columns, roots))
    rank, done = len(squares), 0
    for run in follow(_on_axes(task, (left * np.sqrt(squares)).T / root), strengths):
        models, responses, _ = run.coefs.shape
        dual = run.coefs[..., :rank].reshape(-1, rank) / np.sqrt(squares) @ left.T * root
        coefs = objective.z.correlate_all(dual).reshape(models, responses, -1)
        coefs[..., columns] /= roots**2
        coefs[..., free] = run.coefs[..., rank:]
        run = replace(run, columns=usable, coefs=coefs.take(usable, axis=2))
        own = strengths[done : done + models]
        if own[-1] > 0:
            measure(task, run, own)
        done += models
        yield run


def _on_axes(task: Task, axes: Array) -> Task:
    """The task with these `axes` in place of the penalised columns, followed by the unpenalised ones."""
    objective, optimality, rank = task.rows, task.optimality, len(axes)
    free, columns, roots = split_columns(task)
    free = free[free < task.data.p]
    stored = Dense.of(np.vstack([axes, objective.z.block(free)]), objective.loss.normalised_weights)
    z = stored.scaled(-stored.shift, np.ones(len(stored.shift)))
    places = np.concatenate([np.full(rank, columns[0]), free, [task.data.p]])
    factor = np.where(np.arange(len(places)) < rank, 1.0, 0.0)
    size = optimality.size[places]
    size[:rank] = (optimality.size[columns] / roots).min()
    start = task.start.take(places, axis=1)
    return replace(
        task,
        objective=RowObjective(z, objective.loss, objective.offset, objective.level),
        penalty=ElasticNetFunction(weight_table(factor, 0, task.penalty.lower[places], task.penalty.upper[places])),
        usable=task.usable[places],
        optimality=replace(optimality, size=size, tol=optimality.tol / (MIXING * max(roots.max(), 1))),
        start=start,
        start_score=np.zeros_like(start),  # ridge screens nothing
    )
