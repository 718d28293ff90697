"""Scores of survival at a fixed time, weighted by the inverse probability of not yet being censored."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from penreg.arrays import TINY, Array
from penreg.errors import PenregError
from penreg.losses.base import Loss
from penreg.losses.classes import roc_curve
from penreg.losses.cox import Cox
from penreg.losses.influence import auc_influence, error_and_df
from penreg.losses.kaplan_meier import KaplanMeier
from penreg.prediction.baseline import snapped
from penreg.prediction.survival import read_times
from penreg.resampling.splits import dense_codes
from penreg.validation.calibration import UNDEFINED, Estimate


@dataclass(frozen=True)
class Horizons:
    asked: Array
    times: Array  # the same, but for rounding, as the data have them
    uncensored: KaplanMeier  # from all the rows that are scored

    @classmethod
    def of(cls, loss: Loss, times: Any) -> Horizons | None:
        if times is None:
            return None
        loss = loss.need(Cox, "times")
        if loss.start_stop:
            raise PenregError(
                "With start and stop times, a row covers only part of a subject's follow-up, so a Brier score or an "
                "AUC at a fixed time has no meaning. Leave times out, and read the concordance."
            )
        asked, time = np.unique(read_times(times)), loss.y[0]
        known = snapped(asked, time)
        if not len(asked) or known[-1] > time.max():
            raise PenregError(f"times must not go past the last follow-up, {time.max():g}. Give earlier ones.")
        return cls(asked, known, _uncensored(loss))

    def incidence(self, loss: Loss, at: int) -> tuple[float, Array]:
        """Aalen and Johansen's estimate from these rows alone, by one of the times; and each row's part in its error.

        It is the mean of the outcomes, weighted for these rows' own censoring.
        """
        has_come, weights = (each[at] for each in replace(self, uncensored=_uncensored(loss)).outcomes(loss))
        terms = has_come * weights / loss.total
        parts = terms - terms.sum() * loss.normalised_weights + _through_censoring(loss, self.times[at], terms)
        return float(terms.sum()), parts

    def observed_expected(self, loss: Loss, risks: Array, clusters: Array | None) -> dict[str, Estimate]:
        """The observed risk by each time over the mean of the predicted `risks`, with its standard error."""
        found = {}
        for at, (asked, risk) in enumerate(zip(self.asked, risks)):
            known, name = np.flatnonzero(~np.isnan(risk)), f"observed_expected({asked:.10g})"
            found[name] = UNDEFINED
            if len(known) and risk[known].any():
                own = loss.rows(known)
                (observed, parts), expected = self.incidence(own, at), float(risk[known] @ own.normalised_weights)
                parts = (parts - observed / expected * own.normalised_weights * (risk[known] - expected)) / expected
                codes = None if clusters is None else dense_codes(clusters[known])
                found[name] = observed / expected, *error_and_df(parts, codes)
        return found

    def outcomes(self, loss: Loss) -> tuple[Array, Array]:
        """For each time and row: whether the event has come, and the row's weight, which is 0 if that is unknown.

        A row that is censored at the very time is known to be without it, as is one that met a competing event.
        """
        (time, status), horizon = loss.y[:2], self.times[:, None]
        is_known = (_ended(loss) == 1) | (time >= horizon)
        chance = self.uncensored.before(np.minimum(time, horizon))
        return (time <= horizon) & (status == 1), np.where(is_known, loss.weights / np.maximum(chance, TINY), 0)

    def scores(self, loss: Loss, risks: Array) -> dict[str, tuple[float, Array]]:
        """Each score, and each row's part in its error. `risks` are the chances of the event by each time, or NaN."""
        found = {}
        for asked, time, risk, has_come, weights in zip(self.asked, self.times, risks, *self.outcomes(loss)):
            known = ~np.isnan(risk)
            risk, weights = np.nan_to_num(risk), np.where(known, weights, 0)
            counted = np.where(known, loss.weights, 0)
            with np.errstate(invalid="ignore"):
                errors = weights * (has_come - risk) ** 2 / counted.sum()
                parts = errors - errors.sum() * counted / counted.sum()
            found[f"brier({asked:.10g})"] = float(errors.sum()), parts + _through_censoring(loss, time, errors)
            false, true = roc_curve(has_come, weights, risk)
            parts = auc_influence(has_come, weights, risk)
            found[f"auc({asked:.10g})"] = (
                float(np.trapezoid(true, false)),
                parts + _through_censoring(loss, time, parts),
            )
        return found


def _ended(loss: Loss) -> Array:
    """Whether each row ended by any cause, rather than by censoring."""
    return loss.y[1] + loss.need(Cox, "times").competing


def _uncensored(loss: Loss) -> KaplanMeier:
    return KaplanMeier.of(loss.y[0], 1 - _ended(loss), loss.weights, leaving_first=_ended(loss))


def _through_censoring(loss: Loss, horizon: float, terms: Array) -> Array:
    """Each row's part in the error of a sum of weighted `terms`, through its part in the curve that weights them."""
    time, status = loss.y[0], _ended(loss)
    distinct, at = np.unique(time, return_inverse=True)

    def later(values: Array) -> Array:
        return np.append(np.cumsum(np.bincount(at, values)[:0:-1])[::-1], 0)

    censored = np.bincount(at, loss.weights * (status == 0))
    at_risk = np.maximum(later(loss.weights) + censored, TINY)
    per_censoring = np.where(distinct < horizon, later(terms) / at_risk, 0)
    expected = np.append(0, np.cumsum(per_censoring * censored / at_risk))
    return loss.weights * np.where(status == 0, per_censoring[at] - expected[at + 1], -expected[at])
