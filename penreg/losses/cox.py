"""Cox's partial likelihood for right-censored times, with Efron's or Breslow's ties and strata."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from penreg.arrays import Array, ranks_of
from penreg.errors import PenregError, listing, one_of
from penreg.losses.base import Curvature, Loss, Measure, Response, StopRule

TIES = ("efron", "breslow")


def _ties(time: Array, stratum: Array) -> tuple[Array, Array, Array]:
    order = np.lexsort((-time, stratum))
    opens_stratum = np.diff(stratum[order], prepend=-1) != 0
    starts = np.flatnonzero(opens_stratum | (np.diff(time[order], prepend=np.inf) != 0))
    return order, np.append(starts, len(time)), opens_stratum[starts].astype(np.int64)


def _concordance(loss: "Cox", eta: Array) -> Array:
    from penreg.losses.cox_kernels import concordance

    ranks = (ranks_of(scores[0]) for scores in eta)
    return np.array([concordance(rank, loss.weights, loss.y[1], *loss.layout) for rank in ranks])


def _deviance(loss: "Cox", eta: Array) -> Array:
    return np.array([2 * loss.total * loss.value(each) for each in eta])


class Cox(Loss):
    """`y` holds times and 0/1 statuses."""

    name = "cox"
    title = "Cox regression"
    measures: ClassVar[dict[str, Measure]] = {
        "deviance": Measure("Partial likelihood deviance", _deviance, by_row=False, marginal=True),
        "C": Measure("Concordance", _concordance, by_row=False, larger_is_better=True, pairwise=True),
    }
    stop_rule = StopRule(gain=1e-3, lag=4, ceiling=0.99)
    separable = False
    has_intercept = False
    can_separate = True
    default_residual = "martingale"
    strata: Array
    layout: tuple[Array, Array, Array]
    saturated: float

    def __init__(self, ties: str = "efron", event: int | None = None) -> None:
        self.ties = one_of("cox_ties", ties, TIES)
        self.event = event  # the status that marked an event in the training rows: 1 or 2

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        return cls(arguments["cox_ties"])

    def settings(self) -> dict[str, Any]:
        return {"ties": self.ties, "event": self.event}

    @classmethod
    def from_settings(cls, saved: Mapping[str, Any]) -> Self:
        return cls(saved["ties"], saved["event"])

    def read(self, response: Response, weights: Array) -> Self:
        if len(response.values) != 2:
            raise PenregError(
                f'family="cox" needs a time and a status, as in Surv(time, status) ~ x, not {response.name!r}.'
            )
        time, status = response.values
        if (time < 0).any():
            raise PenregError(f"{response.name!r} holds a negative time, {time.min():g}. Correct or drop it.")
        codes = set(np.unique(status).tolist())
        if not (codes <= {0, 1} or codes <= {1, 2}):
            raise PenregError(
                f"The status in {response.name!r} holds {listing(sorted(codes))}. "
                "Code it as 0/1, 1/2 or logical, with the larger value for an event."
            )
        event = 2 if 2 in codes else 1
        if codes == {1} and self.event:  # which only the training rows can tell from censoring
            event = self.event
        return type(self)(self.ties, event).bind(np.array([time, status == event]), weights, response.strata)

    def bind(self, y: Array, weights: Array, strata: Array | None = None) -> Self:
        bound = super().bind(y, weights)
        bound.strata = np.zeros(len(weights), int) if strata is None else strata
        order, ties, _ = bound.layout = _ties(y[0], bound.strata)
        if not len(order):
            return bound
        counts = np.add.reduceat(y[1, order], ties[:-1])
        tied_weight = np.add.reduceat((weights * y[1])[order], ties[:-1])[counts > 0]
        bound.saturated = -float(tied_weight @ np.log(tied_weight))
        if self.ties == "efron" and counts.max() > 1:
            from scipy.special import gammaln

            counts = counts[counts > 0]
            bound.saturated -= float(tied_weight @ (gammaln(counts + 1) / counts - np.log(counts)))
        return bound

    def rows(self, index: Array | slice) -> Self:
        return self.bind(np.ascontiguousarray(self.y[:, index]), self.weights[index], self.strata[index])

    def check(self, name: str) -> None:
        if not self.y[1].any():
            raise PenregError(f"{name!r} holds no events, so a Cox model has nothing to fit.")

    def check_resample(self) -> None:
        if not self.y[1].any():
            raise PenregError("A training set holds no events. Resampling needs events in two or more folds.")

    def count_events(self) -> int:
        return int(self.y[1].sum())

    def fold_classes(self) -> Array:
        return self.y[1].astype(int)

    def mean(self, eta: Array) -> Array:
        return np.exp(eta)

    def _sums(self, eta: Array, want_value: bool = False, efron: bool = False) -> tuple[float, Array, Array, Array]:
        from penreg.losses.cox_kernels import risk_sums

        table = np.empty((len(self.layout[2]), 6))
        risk, expected = np.empty((2, eta.shape[-1]))
        efron |= self.ties == "efron"
        scores = np.ascontiguousarray(eta[0])
        value = risk_sums(scores, self.weights, self.y[1], *self.layout, efron, want_value, table, risk, expected)
        return value, table, risk, expected

    def value(self, eta: Array) -> float:
        return (self.saturated - self._sums(eta, want_value=True)[0]) / self.total

    def score(self, eta: Array) -> Array:
        return self.y[1:] - self._sums(eta)[3]

    def curvature(self, eta: Array, damping: float = 0.0) -> Curvature:
        from penreg.losses.cox_kernels import EVENT_TERM, RISK_TERM, risk_means

        _, table, risk, expected = self._sums(eta)
        table[:, RISK_TERM:] /= np.sqrt(self.total)

        def coupling(block: Array, response: Array, rows: slice) -> Array:
            out = np.zeros((np.count_nonzero(table[:, [RISK_TERM, EVENT_TERM]]), len(block)))
            risk_means(block, self.weights, self.y[1], *self.layout, table, risk, out)
            return out.T

        return Curvature((self.share * expected)[None], coupling)

    def residuals(self, eta: Array, kind: str) -> Array:
        martingale = np.array([self.score(each) for each in eta])
        if one_of("type", kind, ("martingale", "deviance")) == "martingale":
            return martingale
        status = self.y[1]
        log_expected = np.log(np.where(status == 1, 1 - martingale, 1))
        return np.sign(martingale) * np.sqrt(np.maximum(-2 * (martingale + log_expected), 0))

    def baseline(self, eta: Array) -> Array:
        """Rows of stratum, time and the log of the cumulative hazard at eta = 0, by rising time.

        As in glmnet's survfit, the hazard is Efron's whichever way the fit handles ties.
        """
        from penreg.losses.cox_kernels import HAZARD, PEAK

        order, ties, _ = self.layout
        table = self._sums(eta, efron=True)[1][::-1]
        first = order[ties[:-1]][::-1]
        with np.errstate(divide="ignore"):
            jumps = np.log(table[:, HAZARD]) - table[:, PEAK]
        by_stratum = np.split(jumps, np.flatnonzero(np.diff(self.strata[first])) + 1)
        cumulative = np.concatenate([np.logaddexp.accumulate(part) for part in by_stratum])
        return np.array([self.strata[first], self.y[0, first], cumulative])

    def describe(self) -> list[str]:
        return [f"Tied times are handled by {self.ties.capitalize()}'s method."]

    def statsmodels_fit(self, response: Any, exog: Any, offset: Array | None, start: Array) -> Any:
        from statsmodels.duration.hazard_regression import PHReg

        if (self.weights != 1).any():
            raise PenregError("statsmodels' Cox model takes no weights. Refit without weights.")
        shift = None if offset is None else offset[0]
        model = PHReg(response, exog, self.y[1], strata=self.strata, offset=shift, ties=self.ties)
        return model.fit(start_params=start[0])  # from zero, its undamped steps can overflow
