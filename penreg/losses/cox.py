"""Cox's partial likelihood, with Efron's or Breslow's ties, strata, and optional start times."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from penreg.arrays import Array, centred_within, ranks_of
from penreg.compiled import kernels
from penreg.errors import PenregError, listing, one_of
from penreg.losses.base import Curvature, Measure, Response, StopRule, Wording
from penreg.losses.compiled_score import CompiledScore
from penreg.losses.equations import WITHOUT_LEVERAGE, Equations
from penreg.losses.influence import concordance_influence, partial_deviance_influence
from penreg.losses.protocols import WorkingWeights
from penreg.losses.risk_sets import RiskSets
from penreg.losses.running_sums import RunningSums, Ties
from penreg.losses.steps import Steps

TIES = ("efron", "breslow")
ROUNDING = float(np.sqrt(np.finfo(float).eps))  # R's tolerance, beside the mean time or 1
NEVER_ROUNDING = 1e-5  # beside a typical time. R's rule alone merges all times in tiny units, or below a huge one.


def without_rounding(times: Array) -> Array:
    """Times with those that differ only by rounding made equal, by the rule of R's `aeqSurv`."""
    distinct, places = np.unique(times, return_inverse=True)
    gaps, sizes = np.diff(distinct), np.abs(distinct)
    tied = gaps <= ROUNDING * max(sizes.mean(), 1)
    tied &= gaps <= NEVER_ROUNDING * np.maximum(sizes[1:], np.median(sizes))
    opens = np.append(True, ~tied)
    return distinct[opens][np.cumsum(opens) - 1][places.reshape(times.shape)]


def read_stop_times(response: Response) -> Array:
    """A row of any start times, and one of stop times."""
    if len(response.values) == 2 and (lowest := response.values[0].min(initial=0)) < 0:
        raise PenregError(f"{response.name!r} holds a negative time, {lowest:g}. Correct or drop it.")
    return without_rounding(response.values[:-1])


def _concordance(loss: Cox, eta: Array) -> Array:
    start = loss.start_times
    rows = (loss.weights, loss.y[1], *loss.tied, loss.y[0], start, np.lexsort((-start, loss.strata)))
    return np.array([kernels("losses.cox_kernels").concordance(ranks_of(scores[0]), *rows) for scores in eta])


def _deviance(loss: Cox, eta: Array) -> Array:
    return np.array([2 * loss.total * loss.value(each) for each in eta])


def _grouping(loss: Cox) -> Hashable:
    """Which rows share a stratum, whatever the strata are called."""
    _, firsts, codes = np.unique(loss.strata, return_index=True, return_inverse=True)
    return firsts[codes].tobytes()


class Cox(WorkingWeights):
    """`y` holds times and 0/1 statuses, and then any start times. It is also the protocol of survival models."""

    offered_for = 'family="cox" or "finegray"'
    remedy = ""
    own_arguments: ClassVar[Mapping[str, Any]] = {"cox_ties": TIES[0]}
    name = "cox"
    title = "Cox regression"
    measures: ClassVar[dict[str, Measure]] = {
        "deviance": Measure(
            "Partial likelihood deviance",
            _deviance,
            by_row=False,
            marginal=True,
            settings=lambda loss: (_grouping(loss), loss.ties),
            influence=lambda loss, eta: partial_deviance_influence(loss, eta[0]),
        ),
        "C": Measure(
            "Concordance",
            _concordance,
            by_row=False,
            larger_is_better=True,
            pairwise=True,
            settings=_grouping,
            influence=lambda loss, eta: concordance_influence(loss, eta[0]),
        ),
    }
    stop_rule = StopRule(gain=1e-3, lag=4, ceiling=0.99)
    separable = False
    has_intercept = False
    has_likelihood = True
    wording = Wording("Log hazard ratio to the typical row", "Hazard ratio to the typical row")
    can_separate = True
    default_residual = "martingale"
    ratio = "Hazard ratio"
    vcovs: ClassVar[tuple[str, ...]] = (*WITHOUT_LEVERAGE, "coxph")
    strata: Array = np.empty(0, int)
    tied: Ties
    sums: RunningSums | Steps
    on_one_scale: CompiledScore | None  # quicker than `sums`, but NaN where the risks differ by hundreds of orders
    saturated: float
    _sets: dict[bool, Steps]  # by whether ties are Efron's

    def __init__(self, ties: str = "efron", event: int | None = None, start_stop: bool = False) -> None:
        self.ties = one_of("cox_ties", ties, TIES)
        self.event = event  # the status that marked an event in the training rows: 1 or 2
        self.start_stop = start_stop
        if start_stop:
            self.splitting_advice = (
                "With start and stop times, one subject may have several rows, and these must stay in one fold. "
                "Add cluster(id) to the formula, or pass groups=."
            )

    @classmethod
    def from_arguments(cls, *, cox_ties: Any) -> Self:  # type: ignore[override]
        return cls(cox_ties)

    def settings(self) -> dict[str, Any]:
        return {"ties": self.ties, "event": self.event, "start_stop": self.start_stop}

    @classmethod
    def from_settings(cls, saved: Mapping[str, Any]) -> Self:
        if saved["event"] not in (1, 2) or not isinstance(saved.get("start_stop", False), bool):
            raise ValueError("its Cox settings are unknown")
        return cls(saved["ties"], saved["event"], saved.get("start_stop", False))

    def read(self, response: Response, weights: Array) -> Self:
        if len(response.values) not in (2, 3):
            raise PenregError(
                f'family="cox" needs a time and a status, as in Surv(time, status) ~ x, or a start, a stop and a '
                f"status, not {response.name!r}."
            )
        (*start, time), status = read_stop_times(response), response.values[-1]
        if start and (time <= start[0]).any():
            empty = np.flatnonzero(time <= start[0])
            raise PenregError(
                f"In {response.name!r}, each stop must come after its start, but row {response.row_label(empty[0])} "
                f"starts at {start[0][empty[0]]:g} and stops at {time[empty[0]]:g}. Correct or drop such rows, of "
                f"which there are {len(empty):,}."
            )
        event = self._event_code(status, response)
        y = np.array([time, status == event, *start])
        return type(self)(self.ties, event, bool(start)).bind(y, weights, response.strata)

    def _event_code(self, status: Array, response: Response) -> int:
        codes = set(np.unique(status).tolist())
        if response.states is not None or not (codes <= {0, 1} or codes <= {1, 2}):
            shown = response.states or [int(code) if code.is_integer() else code for code in sorted(codes)]
            event = f'"{shown[-1]}"' if isinstance(shown[-1], str) else shown[-1]
            remedy = f"Say which is the event, as in status == {event}."
            if len(shown) > 2:
                remedy = (
                    f"For the hazard ratios of one cause, write a condition such as status == {event}. For its risk, "
                    f'which that would overstate, use family="finegray" with cause={event}.'
                )
            raise PenregError(f"The status in {response.name!r} holds {listing(shown)}. {remedy}")
        if codes == {1} and self.event:  # which only the training rows can tell from censoring
            return self.event
        return 2 if 2 in codes else 1

    def bind(self, y: Array, weights: Array, strata: Array | None = None) -> Self:
        bound = super().bind(y, weights)
        bound.strata = np.zeros(len(weights), int) if strata is None else strata
        bound.tied = Ties.of(y[0], bound.strata)
        bound.saturated = bound._saturated() if len(weights) else 0.0
        bound._sets = {}
        bound._sum_risk_sets()
        return bound

    def _sum_risk_sets(self) -> None:
        if self.start_stop:
            self.sums, self.on_one_scale = self.risk_sets(), None
        else:
            self.sums = RunningSums(self.tied, self.y[1], self.weights, self.ties == "efron")
            self.on_one_scale = self.sums.compiled_score() if len(self.weights) else None

    @property
    def competing(self) -> Array:
        """Whether each row ended by another cause, which only Fine and Gray's model tells from censoring."""
        return np.zeros(len(self.weights))

    def _saturated(self) -> float:
        order, firsts = self.tied.order, self.tied.starts[:-1]
        counts = np.add.reduceat(self.y[1, order], firsts)
        tied_weight = np.add.reduceat((self.weights * self.y[1])[order], firsts)
        counts, tied_weight = counts[tied_weight > 0], tied_weight[tied_weight > 0]
        saturated = -float(tied_weight @ np.log(tied_weight))
        if self.ties == "efron" and counts.max(initial=0) > 1:
            from scipy.special import gammaln

            saturated -= float(tied_weight @ (gammaln(counts + 1) / counts - np.log(counts)))
        return saturated

    @property
    def start_times(self) -> Array:
        return self.y[2] if self.start_stop else np.full(len(self.weights), -np.inf)

    def risk_sets(self, efron: bool | None = None) -> Steps:
        efron = self.ties == "efron" if efron is None else efron
        if efron not in self._sets:
            self._sets[efron] = RiskSets(self.start_times, self.y[0], self.y[1], self.strata, self.weights, efron)
        return self._sets[efron]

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

    def relative_to(self, eta: Array, reference: Array) -> Array:
        return eta - reference

    def start(self, offset: Array | None) -> Array:
        return np.zeros(1)  # the baseline hazard stands for the intercept

    def row_deviance(self, eta: Array) -> Array:
        raise NotImplementedError("A partial likelihood is no sum over rows.")

    @property
    def compiled_score(self) -> CompiledScore | None:
        return self.on_one_scale

    def value(self, eta: Array) -> float:
        found, quick = np.nan, self.on_one_scale
        if quick is not None:
            found = kernels("losses.score_kernels").cox_log_likelihood(
                np.ascontiguousarray(eta), quick.numbers, quick.places
            )
        if np.isnan(found):
            found = self.sums.at(eta[0], want_value=True).value
        return (self.saturated - found) / self.total

    def minus_twice_log_likelihood(self, eta: Array) -> float:
        return 2 * (self.total * self.value(eta) - self.saturated)

    def nested_deviance(self, eta: Array) -> float:
        return self.minus_twice_log_likelihood(eta)

    @property
    def sample_size(self) -> float:
        return self.count_events()

    def score(self, eta: Array) -> Array:
        if self.on_one_scale is not None and not np.isnan((found := self.on_one_scale(eta))[0, 0]):
            return found
        return self.y[1:2] - self.sums.at(eta[0]).expected

    def curvature(self, eta: Array, damping: float = 0.0) -> Curvature:
        risks = self.sums.at(eta[0])
        return Curvature(
            (self.normalised_weights * risks.expected)[None], lambda block, *_: risks.coupling(block, self.total)
        )

    def residuals(self, eta: Array, kind: str) -> Array:
        martingale = np.array([self.score(each) for each in eta])
        if one_of("type", kind, ("martingale", "deviance", "schoenfeld")) == "martingale":
            return martingale
        log_expected = np.log(np.where(self.y[1] == 1, 1 - martingale, 1))
        return np.sign(martingale) * np.sqrt(np.maximum(-2 * (martingale + log_expected), 0))

    def baseline(self, eta: Array, efron: bool | None) -> Array:
        """Rows of stratum, time and the log of the cumulative hazard at eta = 0, by stratum and rising time.

        With None for `efron`, ties are handled as in the fit.
        """
        sets, (order, starts, _) = self.risk_sets(efron), self.tied
        jumps = np.full(len(order), -np.inf)
        jumps[sets.events] = sets.at(eta[0]).log_jumps()
        first, jumps = order[starts[:-1]], np.logaddexp.reduceat(jumps[order], starts[:-1])
        rising = np.lexsort((self.y[0, first], self.strata[first]))
        first, jumps = first[rising], jumps[rising]
        by_stratum = np.split(jumps, np.flatnonzero(np.diff(self.strata[first])) + 1)
        cumulative = np.concatenate([np.logaddexp.accumulate(part) for part in by_stratum])
        return np.array([self.strata[first], self.y[0, first], cumulative])

    def check_survival_curve(self) -> None:
        """Refuse one, if 1 less the risk of the event is not the chance of being alive."""

    def describe(self) -> list[str]:
        return [f"Tied times are handled by {self.ties.capitalize()}'s method."]

    def working_weights(self, eta: Array) -> Array:
        return self.weights * np.maximum(self.sums.at(eta[0]).expected, 0)

    def equations(self, x: Array, eta: Array) -> Equations:
        risks, working = self.risk_sets().at(eta[0]), self.working_weights(eta)
        x = centred_within(x, self.strata, working)
        means = risks.means(x)
        scores = risks.accumulated(means) - x * risks.expected[:, None]
        scores[risks.sets.events] += risks.schoenfeld(x, means)
        information = risks.information(x, means, np.ones(len(means)))
        scores, martingale = scores * self.weights[:, None], self.weights * self.y[1] - working
        return Equations(x, working, information, own_scores=scores, on_baseline=martingale)

    def default_vcov(self) -> str:
        return "coxph" if (self.weights % 1).any() else "classical"

    def statsmodels_fit(self, response: Any, exog: Any, offset: Array | None, start: Array) -> Any:
        from statsmodels.duration.hazard_regression import PHReg

        if (self.weights != 1).any():
            raise PenregError("statsmodels' Cox model takes no weights. Refit without weights, or use infer().")
        shift, entry = None if offset is None else offset[0], None
        if self.start_stop:  # it counts a row as at risk at its very start, and takes no negative time
            origin = min(self.y[2].min(), 0)
            response, entry = response - origin, np.nextafter(self.y[2] - origin, np.inf)
        model = PHReg(response, exog, self.y[1], entry, self.strata, shift, self.ties)
        return model.fit(start_params=start[0])  # from zero, its undamped steps can overflow
