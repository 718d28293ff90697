"""Proximal Newton steps for any smooth loss, along a run of strengths.

A Hessian is kept, across strengths too, until the steps that it wastes would have paid for a new one.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from penreg.arrays import TINY, Array
from penreg.losses.gaps import gaps_at
from penreg.penalties.function import PenaltyFunction
from penreg.problem.objective import Objective, Point
from penreg.problem.partitioned import StreamedObjective
from penreg.solvers.newton.extrapolation import HISTORY, extrapolated
from penreg.solvers.newton.line_search import line_search
from penreg.solvers.optimality import NEAR_FLOOR, Optimality
from penreg.solvers.subproblems.base import STEP_GAIN, Expansion, Subproblem
from penreg.solvers.task import Run

NEARLY_SOLVED = 0.1  # a violation below which the loss is close to quadratic over a step
WILD = 1.0  # a violation that the last solution seldom has at the next strength
STRUGGLING = 15  # steps at one strength
PERFECT = 1e-6  # the residuals, as a share of the null model's
LONGEST_LEAP = 100  # the factor by which one step may raise the largest linear predictor
MOST_STALLS = 5  # steps in a row that move nothing
QUICK_STEPS = 2  # in which a new Hessian ends an unpenalised fit
ROUNDING = 1e-14  # a move this small beside the coefficients is none
FEW_COEFFICIENTS = 2000  # on tall data, one Hessian of them all costs less than several that grow
TALL = 2.5  # rows for each coefficient. With fewer, the curvature changes too fast for a Hessian to last.
LARGE_SHARE = 0.3  # of the coefficients. A Hessian of fewer costs little beside the whole one.
CHEAP_HESSIAN = 2e7  # multiplications that cost no more than the Python around them

# Signs that an unpenalised fit of a Dask table has no finite minimiser. With rows at hand, `separation.py` decides.
STILL_RUNNING = 0.05  # the last move, once the scores are already within tol
HUGE = 10  # a standardised coefficient
NEARLY_PERFECT = 1e-3  # the residuals, as a share of the null model's


class Iterate(NamedTuple):
    point: Point
    violations: Array
    kkt: float


class Solution(NamedTuple):
    point: Point
    kkt: float
    diverging: bool = False


@dataclass
class Progress:
    """At one strength."""

    best: float  # the least violation so far
    steps: int = 0
    stalls: int = 0
    left: float = 0.0  # the share of the violation that the last step left
    last_move: float = 0.0

    def record(self, before: Iterate, after: Iterate, track_moves: bool) -> None:
        self.steps += 1
        self.left = after.kkt / (before.kkt + TINY)
        stalled = False
        if track_moves or after.kkt > self.best / 2:
            coef = after.point.coef
            self.last_move = np.abs(coef - before.point.coef).max()
            stalled = self.last_move <= ROUNDING * np.abs(coef).max()
        self.stalls = self.stalls + 1 if stalled else 0
        self.best = min(self.best, after.kkt)


def _suits_whole_hessian(chosen: Array, rows: int) -> bool:
    if chosen.size > min(FEW_COEFFICIENTS, rows / TALL):
        return False
    return bool(rows * chosen.size**2 <= CHEAP_HESSIAN or chosen.mean() > LARGE_SHARE)


class Newton:
    most_steps = 100
    poor_gain = 0.5  # a step that leaves more of the violation than this calls for a new Hessian
    damping = 0.0

    def __init__(
        self, objective: Objective, penalty: PenaltyFunction, optimality: Optimality,
        make_subproblem: Callable[[Expansion], Subproblem],
    ) -> None:  # fmt: skip
        self.objective, self.whole_penalty, self.optimality = objective, penalty, optimality
        self.make_subproblem, self.loss = make_subproblem, objective.loss
        self.columns = np.empty(0, np.int64)
        self.subproblem: Subproblem | None = None
        self.history: list[tuple[float, Point]] = []  # recent strengths and solutions
        self.struggling = False
        self.fewest_steps, self.wasted_steps = math.inf, 0.0  # with the present Hessian

    def solve(self, columns: Array, start: Array, strengths: Array) -> Run:
        self.history = [entry for entry in self.history if entry[0] > strengths[0]][-HISTORY:]
        if columns is not self.columns:
            self._focus(columns)
        solutions: list[Solution] = []
        with np.errstate(over="ignore", invalid="ignore"):  # a step too far is caught by the line search
            while len(solutions) < len(strengths):
                last = solutions[-1].point.coef if solutions else start.take(columns, axis=1)
                solutions += self._solve_next(last, strengths[len(solutions) :])
        points, kkts, diverging = map(list, zip(*solutions))
        values = self.objective.values(points)
        coefs = np.array([point.coef for point in points])
        return Run(columns, coefs, values, np.array(kkts), points, diverging=any(diverging))

    def _solve_next(self, last: Array, strengths: Array) -> list[Solution]:
        """The first of the strengths, or more."""
        self.strength = float(strengths[0])
        found, progress = self._minimise(self._first_iterate(last))
        self.history.append((self.strength, found.point))
        return [Solution(found.point, found.kkt, self._may_run_off() and self._runs_off(found, progress))]

    def _focus(self, columns: Array) -> None:
        self.history = [(strength, self.objective.moved(point, columns)) for strength, point in self.history]
        self.columns, self.penalty, self.subproblem = columns, self.whole_penalty.take(columns), None
        self.near_floor = NEAR_FLOOR * self.optimality.spread * self.optimality.size[columns].max(initial=0)

    def _may_run_off(self) -> bool:
        return self.strength == 0 and self.loss.can_separate and isinstance(self.objective, StreamedObjective)

    def _fits_every_row(self, point: Point) -> bool:
        """Under complete separation the scores and their scale shrink together, so `tol` would never be met."""
        if self.strength > 0 or not self.loss.can_separate or point.eta is None:
            return False
        return self.objective.spread(point) < PERFECT * self.optimality.spread and bool(
            gaps_at(self.loss, point.eta).wide.all()
        )

    def _runs_off(self, solution: Iterate, progress: Progress) -> bool:
        """Whether an unpenalised fit still takes long steps, or has stalled on its way to a perfect fit."""
        coef = solution.point.coef
        if ((coef <= self.penalty.lower) | (coef >= self.penalty.upper)).all():  # one long step can reach every limit
            return False
        if progress.last_move > STILL_RUNNING:
            return True
        huge = np.abs(coef).max(initial=0) > HUGE
        perfect = self.objective.spread(solution.point) < NEARLY_PERFECT * self.optimality.spread
        return bool(solution.kkt > self.optimality.tol and (huge or perfect))

    # The start at a new strength.

    def _first_iterate(self, last: Array) -> Iterate:
        """The start at a new strength: a guess, unless that proves worse than the last solution."""
        point = self.objective.at(self.columns, self._guess(last))
        self._set_scale(point)
        guessed = self._measured(point)
        if guessed.kkt < WILD or point.coef is last:
            return guessed
        safe = self.objective.at(self.columns, last)
        if self._penalised_value(point) <= self._penalised_value(safe):
            return guessed
        self.subproblem = None  # its Hessian is to blame
        return self._measured(safe)

    def _penalised_value(self, point: Point) -> float:
        return self.objective.value(point) + self.penalty.value(point.coef, self.strength)

    def _guess(self, last: Array) -> Array:
        subproblem = self.subproblem
        if subproblem is not None and subproblem.is_the_loss and subproblem.is_exact:
            return last
        # Such paths are close to piecewise linear in the strength; others are smooth in its logarithm.
        linear = self.loss.in_response_units and self.penalty.coordinatewise
        if (ahead := extrapolated(self.history, self.strength, linear)) is None:
            return last
        if (
            self.loss.huber_threshold is not None and not self.loss.quadratic
        ):  # one Hessian does not hold for two strengths
            return self.penalty.confine(ahead.coef, last)
        if subproblem is not None and not subproblem.keeps_a_factor and not subproblem.is_the_loss:
            return self.penalty.confine(ahead.coef, last)
        if subproblem is None or self._is_stale(subproblem) or self._enters_outside(subproblem, ahead):
            subproblem = self._expand(self.history[-1][1], ahead)
        if not subproblem.steps_from_anywhere:
            return self.penalty.confine(ahead.coef, last)
        # The extrapolated scores belong to the extrapolated coefficients, so a step can be taken from there.
        accuracy = subproblem.accuracy_needed(self.optimality.tol, 0.0)
        slack = accuracy * self.optimality.scale(self.columns, self.strength)
        return subproblem.minimise(ahead, self.strength, slack, last)

    def _is_stale(self, subproblem: Subproblem) -> bool:
        return self.wasted_steps > subproblem.cost and not subproblem.is_the_loss

    def _enters_outside(self, subproblem: Subproblem, point: Point) -> bool:
        if subproblem.chosen.all():
            return False
        entering = self.penalty.dual_norm_within_limits(point.score) > self.strength * self.penalty.threshold
        return bool((entering & ~subproblem.chosen).any())

    # The steps at one strength.

    def _minimise(self, current: Iterate) -> tuple[Iterate, Progress]:
        tol, most_steps = self.optimality.tol, max(self.most_steps, self.loss.steps_needed)
        progress = Progress(current.kkt)
        while current.kkt > tol and progress.stalls <= MOST_STALLS and progress.steps < most_steps:
            if self._needs_new_hessian(current, progress):
                self._expand(current.point, current.point)
                self._set_scale(current.point)
                current = self._measured(current.point)
                progress.best = min(progress.best, current.kkt)
                if current.kkt <= tol and not progress.steps:
                    break
            following = self._safeguarded(current, self._proposal(current), progress)
            progress.record(current, following, track_moves=self._may_run_off())
            self.struggling |= progress.steps >= STRUGGLING
            current = following
            if progress.steps >= STRUGGLING and self._fits_every_row(current.point):
                break
        self.fewest_steps = min(self.fewest_steps, progress.steps)
        self.wasted_steps += progress.steps - self.fewest_steps
        return current, progress

    def _set_scale(self, point: Point) -> None:
        magnitude = self.objective.spread(point) if self.strength < self.near_floor else 0.0
        if self.subproblem is not None and self.strength < self.near_floor:
            magnitude = self.optimality.magnitude(self.columns, point.coef, magnitude, self.subproblem.curvature)
        self.kkt_scale = self.optimality.scale(self.columns, self.strength, magnitude)

    def _measured(self, point: Point) -> Iterate:
        return Iterate(point, *self.penalty.scaled_violation(point.coef, point.score, self.strength, self.kkt_scale))

    def _needs_new_hessian(self, current: Iterate, progress: Progress) -> bool:
        subproblem = self.subproblem
        if subproblem is None:
            return True
        if not subproblem.is_the_loss and (progress.left > self.poor_gain or not subproblem.keeps_a_factor):
            return True
        if self.strength == 0 and 0 < progress.left < 1 and not subproblem.is_the_loss:
            steps_left = math.log(self.optimality.tol / current.kkt) / math.log(progress.left)
            if steps_left > subproblem.cost + QUICK_STEPS:
                return True
        outside = np.vdot(current.violations, ~subproblem.chosen)
        return bool(outside > max(self.optimality.tol, STEP_GAIN * current.kkt))

    def _expand(self, point: Point, ahead: Point) -> Subproblem:
        """A new subproblem at `point`, in the coefficients that matter at `ahead`."""
        penalty = self.penalty
        chosen = (point.coef != 0) | (ahead.coef != 0)
        chosen |= (
            penalty.dual_norm_within_limits(ahead.score) >= penalty.nearly_entering * self.strength * penalty.threshold
        )
        if point.eta is not None and _suits_whole_hessian(chosen, point.eta.shape[1]):
            chosen[:] = True
        elif not chosen.any():  # there is no intercept, and nothing is near entering
            chosen[0, 0] = True
        expansion = Expansion(self.objective, penalty, point, chosen, self.damping, self.struggling)
        self.subproblem = self.make_subproblem(expansion)
        self.fewest_steps, self.wasted_steps = math.inf, 0.0
        return self.subproblem

    def _proposal(self, current: Iterate) -> Iterate:
        assert self.subproblem is not None
        slack = self.subproblem.accuracy_needed(self.optimality.tol, current.kkt) * self.kkt_scale
        coef = self.subproblem.minimise(current.point, self.strength, slack)
        if not np.isfinite(coef).all():  # the Hessian has vanished, as it can at a perfect fit
            return current
        proposal = self._measured(self.objective.at(self.columns, coef))
        if self.strength > 0 or not self.loss.can_separate or current.point.eta is None:
            return proposal
        # Along a separating direction any step looks good, even one so long that rounding swamps the other rows.
        reach, size = LONGEST_LEAP * (1 + np.abs(current.point.eta).max()), np.abs(proposal.point.eta).max()
        return self._part_way(current, proposal, reach / size if reach < size < np.inf else 1.0)

    def _safeguarded(self, current: Iterate, proposal: Iterate, progress: Progress) -> Iterate:
        """The proposal if it halves the violation; otherwise the best point on the way to it."""
        assert self.subproblem is not None
        if self.subproblem.is_the_loss:
            return proposal
        length = 1.0 if proposal.kkt <= progress.best / 2 else self._step_length(current, proposal)
        if length == 1 and current.kkt < NEARLY_SOLVED:
            self.subproblem.calibrate(current.point, proposal.point)
        return self._part_way(current, proposal, length)

    def _step_length(self, current: Iterate, proposal: Iterate) -> float:
        return line_search(self.objective, self.penalty, self.strength, current.point, proposal.point, rounds=3)

    def _part_way(self, current: Iterate, proposal: Iterate, length: float) -> Iterate:
        if length == 1:
            return proposal
        start, end = current.point.coef, proposal.point.coef
        return self._measured(self.objective.at(self.columns, start + length * (end - start)))
