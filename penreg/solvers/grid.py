"""glmnet's grid of lambdas, and its rule for stopping early."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from penreg.arrays import Array
from penreg.solvers.runs import Run
from penreg.solvers.space import Space

FEWEST = 5  # the rule never stops a path sooner
LONGEST_RIDGE = 250


class Grid:
    """Given lambdas, which are solved in full, or the automatic ones."""

    def __init__(self, space: Space, given: Array | None) -> None:
        self.space, self.automatic, self.cut_short = space, given is None, False
        self.lambdas = self._automatic() if given is None else given

    def _automatic(self) -> Array:
        options, data, largest = self.space.options, self.space.data, self.space.largest_lambda
        if largest == 0:
            return np.zeros(1)
        count = options.nlambda or 100
        ratio = options.lambda_min_ratio or (0.01 if data.n < data.p else 1e-4)
        extended = options.alpha == 0 and options.nlambda is None and options.lambda_min_ratio is None
        return largest * ratio ** (np.arange(LONGEST_RIDGE if extended else count) / max(count - 1, 1))

    def length(self, values: Array) -> int | None:
        """Where glmnet's rule stops a path whose losses so far are `values`."""
        space, rule = self.space, self.space.loss.stop_rule
        shortest = 100 if len(self.lambdas) == LONGEST_RIDGE and space.options.nlambda is None else FEWEST
        if not self.automatic or len(values) < shortest or space.null_value == 0:
            return None
        explained = 1 - values / space.null_value
        late = explained[shortest - 1 :]
        over = late > rule.ceiling
        # A zero limit or a non-smooth loss can hold the fit still for a while before it moves again.
        if space.loss.smooth and not (space.options.limited and (space.penalty.factors[2:] == 0).any()):
            gains = late - explained[shortest - 1 - rule.lag : -rule.lag]
            wholes = {"explained": late, "residual": 1 - late, "null": np.ones_like(late)}
            over |= gains < rule.gain * wholes[rule.share_of]
        return shortest + int(over.argmax()) if over.any() else None

    def collect(self, runs: Iterable[Run]) -> tuple[Array, list[Run]]:
        """Draw runs until the path should stop. Returns the lambdas kept, and their runs."""
        kept: list[Run] = []
        values, dfmax = np.empty(0), self.space.options.dfmax
        for run in runs:
            before, values = len(values), np.concatenate((values, run.values))
            end = self.length(values)
            if self.automatic and dfmax is not None:
                df = run.coefs[..., run.columns < len(self.space.usable) - 1].any(axis=1).sum(axis=1)
                if (df > dfmax).any() and before + (df > dfmax).argmax() < (end or np.inf):
                    end, self.cut_short = max(before + int((df > dfmax).argmax()), 1), True
            if end is not None:
                return self.lambdas[:end], [*kept, run.first(end - before)]
            kept.append(run)
        if self.automatic and len(values) > 1:
            self.cut_short = bool(values[-2] - values[-1] > 1e-4 * self.space.null_value)
        return self.lambdas[: len(values)], kept


def ladder(lambdas: Array, largest: float) -> Array:
    """The lambdas, with others between wherever a gap is too wide for a warm start."""
    tops = np.minimum(np.concatenate(([largest], lambdas[:-1])), largest)
    wide = lambdas < 0.4 * tops
    if not wide.any():
        return lambdas
    rungs = [lambdas]
    for top, bottom in zip(tops[wide], np.maximum(lambdas[wide], 1e-7 * largest)):
        count = int(np.ceil(np.log(bottom / top) / np.log(0.6))) if bottom < top else 0
        rungs.append(top * (bottom / top) ** (np.arange(1, count) / max(count, 1)))
    return np.unique(np.concatenate(rungs))[::-1]
