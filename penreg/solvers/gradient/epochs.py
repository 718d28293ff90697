"""What the solvers that work by epochs, and keep a trace, have in common."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError, number, whole
from penreg.problem.objective import Point
from penreg.solvers.grid import Grid
from penreg.solvers.task import Run, Task

RATE_AND_EPOCHS: dict[str, Any] = {"rate": partial(number, strict=True), "epochs": partial(whole, low=1)}


class Descent:
    """Carries a descent from one strength to the next."""

    def __init__(self, task: Task, control: Mapping[str, Any]) -> None:
        self.task, self.objective, self.control = task, task.objective, control
        self.columns = np.flatnonzero(task.usable)
        self.penalty = task.penalty.take(self.columns)
        self.point = self.at(task.start.take(self.columns, axis=1))
        self.strength, self.unfinished = 0.0, False

    def at(self, coef: Array) -> Point:
        return self.objective.at(self.columns, coef)

    def total(self, point: Point) -> float:
        return self.objective.value(point) + self.penalty.value(point.coef, self.strength)

    def kkt(self, point: Point) -> float:
        if not self.task.loss.smooth:
            return np.nan
        violation = self.penalty.violation(point.coef, point.score, self.strength)
        return float((violation / self.task.optimality.scale(self.columns, self.strength)).max(initial=0))

    def diverged(self) -> PenregError:
        return PenregError(
            f"The descent diverged: the objective grew with rate={self.control['rate']:g}. "
            "Give a smaller rate in control, or leave it out to have one chosen."
        )

    def descend(self) -> list[float]:
        """Move `point` towards the minimiser. Returns the objective at the start and after each epoch."""
        raise NotImplementedError

    def runs(self, grid: Grid) -> Iterator[Run]:
        for strength in grid.strengths:
            self.strength = strength
            with np.errstate(over="ignore", invalid="ignore"):  # divergence is detected, and said
                trace = np.array(self.descend())
            run = Run.of_point(self.point, self.objective.value(self.point), self.kkt(self.point))
            run.traces, run.unfinished = (trace,), self.unfinished
            yield run
