"""The strengths to solve at, and glmnet's rule for stopping early."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from penreg.arrays import Array
from penreg.losses.base import StopRule
from penreg.problem.data import Data
from penreg.solvers.optimality import FLOOR
from penreg.solvers.task import Run, Task

# glmnet's grid.
NLAMBDA = 100
RATIO, WIDE_RATIO = 1e-4, 0.01  # of the last lambda to the first

SAME_STRENGTH = 1e-9
STILL_CHANGING = 1e-4  # a last step that gains this share of the null deviance leaves more to gain
WIDEST_GAP = 0.4  # a strength below this share of the last is too far for a warm start
RUNG = 0.6  # the ratio of the strengths that bridge such a gap


def default_ratio(data: Data) -> float:
    return WIDE_RATIO if data.n < data.p else RATIO


def meets_stop_rule(rule: StopRule, explained: Array, can_pause: bool) -> Array:
    """For each model, whether glmnet would end the path there. A fit that `can_pause` ends only by saturating."""
    over = explained > rule.ceiling
    if not can_pause:
        late = explained[rule.lag :]
        wholes: dict[str, Array | float] = {"explained": late, "residual": 1 - late, "null": 1.0}
        over[rule.lag :] |= late - explained[: -rule.lag] < rule.gain * wholes[rule.share_of]
    return over


class Grid:
    """Falling strengths. Given ones are solved in full; automatic ones may stop once `fewest` are solved."""

    def __init__(self, task: Task, strengths: Array, fewest: int | None = None, dfmax: int | None = None) -> None:
        self.task, self.strengths, self.fewest, self.dfmax = task, strengths, fewest, dfmax
        self.automatic = fewest is not None
        self.cut_short = False  # it ended while the fit was still changing
        self.separated = False  # it ended where coefficients ran off to infinity

    def length(self, values: Array) -> int | None:
        """Where glmnet's rule stops a path whose losses so far are `values`."""
        task, fewest = self.task, self.fewest
        if fewest is None or len(values) < fewest or task.null_value == 0:
            return None
        over = meets_stop_rule(task.loss.stop_rule, 1 - values / task.null_value, self._can_pause())[fewest - 1 :]
        return fewest + int(over.argmax()) if over.any() else None

    def _can_pause(self) -> bool:
        """A limit of zero, a loss with corners or a concave penalty can hold the fit still for a while."""
        penalty = self.task.penalty
        return not (self.task.loss.smooth and penalty.is_convex) or (
            penalty.limited and not (penalty.lower.all() and penalty.upper.all())
        )

    def collect(self, runs: Iterable[Run]) -> list[Run]:
        """Draw runs until the path should stop."""
        kept: list[Run] = []
        values = np.empty(0)
        for run in runs:
            before, values = len(values), np.concatenate((values, run.values))
            end = self.length(values)
            if self.dfmax is not None:
                too_large = np.flatnonzero(self.task.count_slopes(run.columns, run.coefs) > self.dfmax)
                if len(too_large) and (end is None or before + too_large[0] < end):
                    end, self.cut_short = max(before + int(too_large[0]), 1), True
            if end is not None:
                return [*kept, run.take(slice(end - before))] if end > before else kept
            kept.append(run)
        if self.automatic and len(values) == len(self.strengths) > 1:
            self.cut_short = bool(values[-2] - values[-1] > STILL_CHANGING * self.task.null_value)
        return kept

    def ladder(self) -> Array:
        """The strengths, with others between wherever a gap is too wide for a warm start."""
        strengths, first = self.strengths, self.task.first_strength
        tops = np.minimum(np.concatenate(([first], strengths[:-1])), first)
        if not self.task.penalty.is_convex:
            return self._with_default_grid(tops)
        wide = strengths < WIDEST_GAP * tops
        if not wide.any():
            return strengths
        rungs = [strengths]
        for top, bottom in zip(tops[wide], np.maximum(strengths[wide], FLOOR * first)):
            if bottom < top:
                count = int(np.ceil(np.log(bottom / top) / np.log(RUNG)))
                rungs.append(top * (bottom / top) ** (np.arange(1, count) / count))
        return np.unique(np.concatenate(rungs))[::-1].copy()

    def _with_default_grid(self, tops: Array) -> Array:
        """Where the solution depends on the way to it, that way is the default grid's."""
        step, rungs = default_ratio(self.task.data) ** (1 / (NLAMBDA - 1)), [self.strengths]
        default = self.task.first_strength * step ** np.arange(np.log(FLOOR) / np.log(step))
        for top, bottom in zip(tops, self.strengths):
            if bottom < step * top * (1 - SAME_STRENGTH):
                rungs.append(default[(default <= top * (1 + SAME_STRENGTH)) & (default > bottom * (1 + SAME_STRENGTH))])
        return np.unique(np.concatenate(rungs))[::-1].copy()
