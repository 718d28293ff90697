"""What a solver is given, and what it gives back."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from penreg.arrays import CHUNK, TINY, Array, pieces
from penreg.factoring import CLEARLY_INDEPENDENT, Spanning
from penreg.losses.base import Loss
from penreg.matrix.dense import DenseColumns
from penreg.penalties.function import PenaltyFunction
from penreg.problem.data import Data
from penreg.problem.objective import ALIASED, LARGEST_GRAM, Objective, Point
from penreg.problem.row_objective import RowObjective
from penreg.solvers.optimality import Optimality


@dataclass(frozen=True)
class Task:
    """A standardised problem, and its solution with every penalised coefficient at zero."""

    data: Data
    scale: Array  # of the data's columns
    objective: Objective
    penalty: PenaltyFunction
    usable: Array  # a mask of coordinates
    optimality: Optimality
    start: Array
    start_score: Array
    null_value: float  # the loss with the intercept alone
    first_strength: float  # where the automatic grid starts
    counted: int  # the leading coordinates, which count towards a model's size

    @property
    def loss(self) -> Loss:
        return self.objective.loss

    @property
    def rows(self) -> RowObjective:
        """The objective, for a solver that needs the rows in memory."""
        assert isinstance(self.objective, RowObjective)
        return self.objective

    @cached_property
    def shortened(self) -> Task:
        """The same least squares on as few rows as there are columns, for a solver that takes a step for each."""
        objective, p = self.rows, self.data.p
        if not self.loss.quadratic or self.data.n < 2 * p or p > LARGEST_GRAM:
            return self
        root = _root_of_cross_products(objective)
        root = objective.triangle(np.arange(p), with_target=True).T if root is None else root
        values = np.ascontiguousarray(root) * np.sqrt(rows := root.shape[1])
        loss, columns = (
            self.loss.bind(values[p:], np.ones(rows)),
            DenseColumns(values[:p], np.zeros(p), np.ones(p)),
        )
        return replace(self, objective=RowObjective(columns, loss, None, objective.level))

    def count_slopes(self, columns: Array, coefs: Array) -> Array:
        """How many ordinary columns each solution uses."""
        return coefs[..., columns < self.counted].any(axis=-2).sum(axis=-1)


def _root_of_cross_products(objective: RowObjective) -> Array | None:
    """Those of the columns and the response. None unless each is either clearly independent or exactly aliased."""
    gram = objective.gram_with_target(columns := np.arange(objective.z.p))
    scale = np.sqrt(np.maximum(gram.diagonal(), TINY))[:, None]
    found = Spanning.of(gram / scale / scale.T, CLEARLY_INDEPENDENT**2)
    if len(columns) not in found.kept:
        return None
    is_constant = np.delete(gram.diagonal(), found.kept) <= TINY
    cancelling = found.cancelling[:-1, ~is_constant] / scale[:-1]
    for part in pieces(cancelling.shape[1], 8 * CHUNK / objective.z.n):
        left = objective.z.combine(columns, cancelling.T[part]) ** 2 @ objective.loss.normalised_weights
        if left.max() > ALIASED**2:
            return None
    return np.asarray(found.root * scale)


@dataclass
class Run:
    """Solutions at consecutive strengths, on one set of columns."""

    columns: Array
    coefs: Array  # (strengths, responses, columns)
    values: Array  # of the loss
    kkt: Array
    points: list[Point] = field(default_factory=list)
    strengths: Array | None = None  # where the solver chose them itself
    components: Array | None = None  # where these, and not columns, make up a model's size
    traces: tuple[Array, ...] = ()
    actions: tuple[int, ...] = ()  # so far: j + 1 as column j enters, and its negative as it leaves
    aliased: tuple[int, ...] = ()
    diverging: bool = False
    unfinished: bool = False

    def __len__(self) -> int:
        return len(self.kkt)

    @classmethod
    def of_point(cls, point: Point, value: float, kkt: float) -> Run:
        return cls(point.columns, point.coef[None].copy(), np.array([value]), np.array([kkt]))

    def take(self, index: Array | slice) -> Run:
        """Some of the solutions. A run with traces has one solution, and is never cut."""
        strengths = None if self.strengths is None else self.strengths[index]
        chosen = {"coefs": self.coefs[index], "values": self.values[index], "kkt": self.kkt[index]}
        return replace(self, points=[], strengths=strengths, **chosen)  # type: ignore[arg-type]
