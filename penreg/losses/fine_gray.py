"""Fine and Gray's (1999) model of one cause's cumulative incidence.

A subject who meets a competing event at time T stays at risk at each later time t, with the weight G(t-) / G(T-), for
the Kaplan-Meier curve G of censoring. That is a time's part times a subject's part, so a second running sum gives every
risk set, and the rows of survival::finegray, whose number is quadratic, are never made.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp

from penreg.arrays import TINY, Array
from penreg.errors import PenregError, listing
from penreg.losses.base import Measure, Response, Wording, saved_labels
from penreg.losses.cox import Cox, read_stop_times
from penreg.losses.equations import CR2
from penreg.losses.influence import concordance_influence
from penreg.losses.kaplan_meier import KaplanMeier
from penreg.losses.protocols import Inferable
from penreg.losses.running_sums import RunningSums
from penreg.losses.steps import ONE_SCALE, Risks, Steps

_CENSORED = re.compile(r"(?<![a-z])(?<!not.)(?<!non.)(?<!un.)cens(?!us)|^0$", re.IGNORECASE)


class LingeringSets(Steps):
    def __init__(self, y: Array, weights: Array, efron: bool) -> None:
        time, status, competing = y
        super().__init__(time, status, weights, efron)
        censoring = KaplanMeier.of(time, 1 - status - competing, weights, leaving_first=status + competing)
        self.uncensored, self.uncensored_at_events = censoring.before(time), censoring.before(self.keys)[:, None]
        self.lingering = competing / np.maximum(self.uncensored, TINY)  # the subject's part
        self.reached = np.searchsorted(self.keys, time, side="right")  # how many event times each row lives through

    def at(self, eta: Array, want_value: bool = False) -> LingeringRisks:
        return LingeringRisks(self, eta)


class LingeringRisks(Risks):
    sets: LingeringSets

    def __init__(self, sets: LingeringSets, eta: Array) -> None:
        eta = np.maximum(eta, eta.max() - ONE_SCALE)  # only a step too far, or separation, reaches this floor
        self.risk = np.exp(eta - eta.max())
        super().__init__(sets, eta, np.full(len(sets.events), eta.max()))

    def _over_rows(self, x: Array) -> Array:
        sets, own, n = self.sets, self.sets.weights * self.risk, len(x)
        entries = np.column_stack([own, own * sets.lingering]).ravel()
        places = np.column_stack([sets.reached, sets.reached + sets.count + 1]).ravel()
        by_last_time = sp.csc_array((entries, places, 2 * np.arange(n + 1)), (2 * sets.count + 2, n)) @ x
        free_of_events, lingering = np.split(by_last_time, 2)
        return np.cumsum(free_of_events[:0:-1], axis=0)[::-1] + sets.uncensored_at_events * np.cumsum(
            lingering[:-1], axis=0
        )

    def _over_times(self, values: Array) -> Array:
        sets, none = self.sets, np.zeros((1, values.shape[1]))
        up_to = np.vstack([none, np.cumsum(values, axis=0)])
        after = np.vstack([np.cumsum((values * sets.uncensored_at_events)[::-1], axis=0)[::-1], none])
        return self.risk[:, None] * (up_to[sets.reached] + sets.lingering[:, None] * after[sets.reached])


def _as_wolbers(loss: FineGray) -> Cox:
    """The rows for the concordance of Wolbers and others (2009), in which a competing event outlives everyone."""
    time = np.where(loss.competing == 1, loss.y[0].max() + 1, loss.y[0])
    return Cox(loss.ties).bind(np.array([time, loss.y[1]]), loss.weights)


_CONCORDANCE = replace(
    Cox.measures["C"],
    score=lambda loss, eta: Cox.measures["C"].score(_as_wolbers(loss), eta),
    influence=lambda loss, eta: concordance_influence(_as_wolbers(loss), eta[0]),
)


class FineGray(Cox):
    """`y` holds times, whether the cause came, and whether another did."""

    name = "finegray"
    title = "Fine-Gray regression"
    own_arguments: ClassVar[Mapping[str, Any]] = {**Cox.own_arguments, "cause": None}
    measures: ClassVar[dict[str, Measure]] = Cox.measures | {"C": _CONCORDANCE}
    wording = Wording(
        *(f"{each} ratio to the typical row" for each in ("Log subdistribution hazard", "Subdistribution hazard"))
    )
    ratio = "Subdistribution hazard ratio"
    vcovs = ("HC0", "HC1", CR2, "coxph")
    selection_vcovs = ("HC0", "HC1", "HC2", "HC3", CR2)
    lacks_zero = False  # whether the status that it read was numbers, none of them 0

    def __init__(self, ties: str, cause: Any, censoring: Any = None, others: Sequence[Any] = ()) -> None:
        super().__init__(ties)
        self.cause, self.censoring, self.others = cause, censoring, tuple(others)

    @classmethod
    def from_arguments(cls, *, cox_ties: Any, cause: Any) -> Self:  # type: ignore[override]
        return cls(cox_ties, cause)

    def check_likelihood(self, purpose: str, remedy: str) -> None:
        raise PenregError(
            f"{purpose} is not offered for Fine and Gray's model, whose weighted risk sets give no true likelihood. "
            f"{remedy}"
        )

    def check_survival_curve(self) -> None:
        raise PenregError("Fine and Gray's model has no survival curve, since other causes end lives too. Use risk().")

    def settings(self) -> dict[str, Any]:
        return {"ties": self.ties, "cause": self.cause, "censoring": self.censoring, "others": list(self.others)}

    @classmethod
    def from_settings(cls, saved: Mapping[str, Any]) -> Self:
        cause, censoring, *others = saved_labels([saved["cause"], saved["censoring"], *saved["others"]])
        return cls(saved["ties"], cause, censoring, others)

    def read(self, response: Response, weights: Array) -> Self:
        if len(response.values) != 2 or response.strata is not None:
            raise PenregError(
                'family="finegray" needs a time and a status, as in Surv(time, status) ~ x, and takes no start times '
                'or strata. For those, fit one cause\'s hazard with family="cox".'
            )
        time, (states, codes) = read_stop_times(response)[0], _states(response)
        cause, censoring, others = self.cause, self.censoring, self.others
        present = [states[code] for code in np.unique(codes)]
        if censoring is None:
            censoring = 0 if response.states is None else _censoring_level(response)
            cause = _named_cause(self.cause, [each for each in present if each != censoring], response.name)
            others = tuple(each for each in present if each not in (cause, censoring))
        elif censoring not in states and not set(present) <= {cause, *others}:
            raise PenregError(
                f"The status in {response.name!r} must be coded as the fit's was, with {cause!r} as the cause and "
                f"{censoring!r} for censoring."
            )
        is_cause, is_censored = (np.array([each == state for each in states])[codes] for state in (cause, censoring))
        y = np.array([time, is_cause, ~(is_cause | is_censored)], float)
        loss = type(self)(self.ties, cause, censoring, others)
        loss.lacks_zero = response.states is None and 0 not in states
        return loss.bind(y, weights)

    def _sum_risk_sets(self) -> None:
        self.sums, self.on_one_scale = self.risk_sets(), None
        if len(self.weights):
            sets, order = self.sums, self.tied.order
            plain = RunningSums(self.tied, self.y[1], self.weights, self.ties == "efron").compiled_score()
            self.on_one_scale = plain._replace(
                numbers=np.vstack([plain.numbers, sets.uncensored[order], sets.lingering[order]])
            )

    def risk_sets(self, efron: bool | None = None) -> LingeringSets:
        """Always with the fit's own ties, as for coxph on the rows of finegray."""
        return LingeringSets(self.y, self.weights, self.ties == "efron")

    @property
    def competing(self) -> Array:
        return self.y[2]

    def plain_response(self) -> Array:
        return np.column_stack([self.y[0], self.y[1] + 2 * self.competing])

    def default_vcov(self) -> str:
        return "coxph"

    def describe(self) -> list[str]:
        rivals = f"it competes with {listing(self.others)}" if self.others else "no other cause occurs"
        return [f"The cause is {self.cause!r}; {rivals}; and {self.censoring!r} marks censoring.", *super().describe()]

    def statsmodels_fit(self, response: Any, exog: Any, offset: Array | None, start: Array) -> Any:
        return Inferable.statsmodels_fit(self, response, exog, offset, start)


def _states(response: Response) -> tuple[Sequence[Any], Array]:
    """The status's values, and each row's position among them."""
    status = response.values[1]
    if response.states is not None:
        return response.states, status.astype(int)
    if (status < 0).any() or (status % 1).any():
        raise PenregError(
            f"The status in {response.name!r} must hold whole numbers, with 0 for censoring; or be a factor whose "
            "first level is censoring."
        )
    states = np.unique(status)
    return states.astype(int).tolist(), np.searchsorted(states, status)


def _censoring_level(response: Response) -> Any:
    """The level whose name says that it is censoring, or else a factor's first. Plain text has no order of its own."""
    states = response.states or ()
    found = [each for each in states if _CENSORED.search(str(each))]
    if len(found) > 1:
        raise PenregError(
            f"The status in {response.name!r} has several levels for censoring: {listing(found)}. Merge them, or "
            "rename any that is an event."
        )
    if not found and not response.ordered:
        raise PenregError(
            f"The status in {response.name!r} is text, which does not say which of {listing(states)} is censoring. "
            'Make it a factor with that level first, as in factor(status, levels = c("alive", "relapse", "dead")).'
        )
    return (found or states)[0]


def _named_cause(given: Any, causes: Sequence[Any], name: str) -> Any:
    for cause in causes:
        if np.ndim(given) == 0 and (given == cause or str(given) == str(cause)):
            return cause
    what = 'family="finegray" needs cause=' if given is None else f"cause={given!r} is not among the events"
    raise PenregError(f"{what}. The causes in {name!r} are {listing(causes) or 'none'}.")
