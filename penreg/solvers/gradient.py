"""Methods that work by epochs and keep a trace, and the batch one among them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.solvers.grid import Grid
from penreg.solvers.method import Method
from penreg.solvers.objective import Point
from penreg.solvers.path import Path
from penreg.solvers.problem import Data
from penreg.solvers.runs import Run
from penreg.solvers.space import Space


class Stepper:
    """Carries a descent from one lambda to the next."""

    def __init__(self, space: Space, method: Method) -> None:
        self.space, self.objective, self.control = space, space.objective, method.control
        self.columns = np.flatnonzero(space.usable)
        self.penalty = space.penalty.take(self.columns)
        self.point = self.at(space.setting.start.take(self.columns, axis=1))
        self.unfinished = False

    def at(self, coef: Array) -> Point:
        return self.objective.at(self.columns, coef)

    def total(self, point: Point, l1: float, l2: float) -> float:
        return self.objective.value(point) + self.penalty.value(point.coef, l1, l2)

    def kkt(self, point: Point, l1: float, l2: float) -> float:
        if not self.space.loss.smooth:
            return np.nan
        tolerance = self.space.tolerance
        violation = self.penalty.violation(point.coef, point.score, l1, l2)
        return float((violation / tolerance.yardstick(self.columns, l1 + l2, tolerance.spread)).max(initial=0))

    def diverged(self) -> PenregError:
        return PenregError(
            f"The descent diverged: the objective grew with rate={self.control['rate']:g}. "
            "Give a smaller rate in control, or leave it out to have one chosen."
        )

    def descend(self, l1: float, l2: float) -> list[float]:
        """Move `point` towards the minimiser. Returns the objective at the start and after each epoch."""
        raise NotImplementedError


class ByEpochs(Method):
    def stepper(self, space: Space) -> Stepper:
        raise NotImplementedError

    def path(self, data: Data, lambdas: Array | None) -> Path:
        space = Space(data, self.options, self.uses_moments)
        grid, stepper, traces = Grid(space, lambdas), self.stepper(space), []

        def runs() -> Iterator[Run]:
            for l1, l2 in zip(grid.lambdas * space.l1_unit, grid.lambdas * space.l2_unit):
                with np.errstate(over="ignore", invalid="ignore"):  # divergence is detected, and said
                    traces.append(np.array(stepper.descend(l1, l2)) / space.unit)
                point = stepper.point
                value, kkt = space.objective.value(point), stepper.kkt(point, l1, l2)
                yield Run(point.columns, point.coef[None].copy(), np.array([value]), np.array([kkt]))

        kept, solved = grid.collect(runs())
        facts = {"cut_short": grid.cut_short, "unfinished": stepper.unfinished}
        return space.to_path(kept, solved, traces=tuple(traces[: len(kept)]), **facts)


class GradientDescent(ByEpochs):
    title = "batch proximal gradient descent"
    controls = ("rate", "epochs")
    needs = ("smooth", "in memory")
    uses_moments = True

    def stepper(self, space: Space) -> Stepper:
        return _Batch(space, self)


class _Batch(Stepper):
    """With a given rate, plain proximal gradient. Otherwise FISTA with backtracking and restarts."""

    rate = 1.0

    def descend(self, l1: float, l2: float) -> list[float]:
        fixed, point, momentum = self.control.get("rate"), self.point, 1.0
        trace, ahead = [self.total(point, l1, l2)], point
        for _ in range(self.control.get("epochs", 100_000)):
            if self.kkt(point, l1, l2) <= self.space.options.tol:
                break
            new = self._step(ahead, fixed, l1, l2) if fixed else self._backtrack(ahead, l1, l2)
            value = self.total(new, l1, l2)
            if fixed and not value <= 2 * trace[0] + 2 * self.space.null_value:
                raise self.diverged()
            overshot = value > trace[-1] * (1 + 1e-14) or np.vdot(ahead.coef - new.coef, new.coef - point.coef) > 0
            if overshot and ahead is not point:
                new, momentum = self._backtrack(point, l1, l2), 1.0
                value = self.total(new, l1, l2)
            following = (1 + (1 + 4 * momentum**2) ** 0.5) / 2
            push = 0.0 if fixed else (momentum - 1) / following
            ahead = self.at(new.coef + push * (new.coef - point.coef)) if push else new
            if not np.isfinite(ahead.score).all():
                ahead = new
            point, momentum = new, following
            trace.append(value)
        if fixed and trace[-1] > trace[0] * (1 + 1e-9):
            raise self.diverged()
        self.point = point
        return trace

    def _step(self, start: Point, rate: float, l1: float, l2: float) -> Point:
        return self.at(self.penalty.prox(start.coef + rate * start.score, rate * l1, rate * l2))

    def _backtrack(self, start: Point, l1: float, l2: float) -> Point:
        self.rate *= 1.05
        while True:
            new = self._step(start, self.rate, l1, l2)
            move = new.coef - start.coef
            # The test is on scores, which stay accurate where values no longer differ.
            if np.vdot(move, start.score - new.score) * self.rate <= np.vdot(move, move) or self.rate < 1e-300:
                return new
            self.rate /= 2
