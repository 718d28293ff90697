"""Scores of survival at a fixed time, weighted by the inverse probability of not yet being censored."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from penreg.arrays import TINY, Array
from penreg.errors import PenregError
from penreg.losses.base import Loss
from penreg.losses.classes import roc_curve
from penreg.losses.cox import Cox
from penreg.losses.kaplan_meier import KaplanMeier
from penreg.prediction.survival import read_times


@dataclass(frozen=True)
class Horizons:
    times: Array
    uncensored: KaplanMeier  # from all the rows that are scored

    @classmethod
    def of(cls, loss: Loss, times: Any) -> Horizons | None:
        if times is None:
            return None
        if not isinstance(loss, Cox):
            raise PenregError(f'times is for family="cox", not {loss.title}. Leave it out.')
        if loss.start_stop:
            raise PenregError(
                "With start and stop times, a row covers only part of a subject's follow-up, so a Brier score or an "
                "AUC at a fixed time has no meaning. Leave times out, and read the concordance."
            )
        asked, (time, status) = np.unique(read_times(times)), loss.y
        if not len(asked) or asked[-1] > time.max():
            raise PenregError(f"times must not go past the last follow-up, {time.max():g}. Give earlier ones.")
        return cls(asked, KaplanMeier.of(time, 1 - status, loss.weights, leaving_first=status))

    def outcomes(self, loss: Loss) -> tuple[Array, Array]:
        """For each time and row: whether the event has come, and the row's weight, which is 0 if that is unknown."""
        (time, status), horizon = loss.y, self.times[:, None]
        has_come = (time <= horizon) & (status == 1)
        chance = np.where(has_come, self.uncensored.before(time), self.uncensored.at(horizon))
        return has_come, np.where(has_come | (time > horizon), loss.weights / np.maximum(chance, TINY), 0)

    def scores(self, loss: Loss, risks: Array) -> dict[str, float]:
        """`risks` has each row's predicted chance of the event by each time, or NaN."""
        found = {}
        for time, risk, has_come, weights in zip(self.times, risks, *self.outcomes(loss)):
            known = ~np.isnan(risk)
            risk, has_come, weights = risk[known], has_come[known], weights[known]
            brier = area = np.nan
            if known.any():
                false, true = roc_curve(has_come, weights, risk)
                brier = weights @ (has_come - risk) ** 2 / loss.weights[known].sum()
                area = float(np.trapezoid(true, false))
            found[f"brier({time:.10g})"], found[f"auc({time:.10g})"] = float(brier), float(area)
        return found
