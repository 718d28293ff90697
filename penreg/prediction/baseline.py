"""A Cox model's baseline hazard, and its errors: survfit's, or robust ones where the coefficients' are robust."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from penreg.arrays import TINY, Array
from penreg.errors import PenregError
from penreg.losses.cox import ROUNDING, Cox
from penreg.model.model import Model
from penreg.model.posterior import IntervalRequest, is_worth_saving, posterior
from penreg.model.stored import NeedsRows, stored
from penreg.path.models import Path
from penreg.posterior.columns import raw_columns
from penreg.posterior.normal import Posterior

MOST_SAVED_ERRORS = 2**22  # event times by coefficients: 32 MB
CANCELLED = 1e-15  # a sum beside its terms, as when risks differ by ten orders. Its limits are then NaN.
_FOR_RATIOS = "For the ratios' intervals, use infer()."


def _is_cox(model: Model) -> bool:
    return isinstance(model.loss, Cox)


@stored("model", "for survival() and risk()", when=_is_cox, whole_grid=False)
def baseline(model: Model, path: Path) -> Annotated[Array, "3 times"]:
    problem = model.problem("The baseline hazard at this s")
    # glmnet's survfit has Efron's hazard, whatever the fit's ties.
    efron = None if model.estimator.is_full_model else True
    return problem.loss.need(Cox, "A baseline hazard").baseline(path.predict(problem)[0], efron)


def snapped(asked: Array, known: Array) -> Array:
    """Each time that was asked for, or the known time from which it differs only by rounding."""
    known = np.unique(known)
    nearest = known[np.searchsorted((known[1:] + known[:-1]) / 2, asked)]
    return np.where(np.abs(nearest - asked) <= ROUNDING * np.abs(nearest), nearest, asked)


def baseline_steps(hazards: Array, strata: Array, times: Array, pairwise: bool = False) -> Array:
    """For each time and row, or each pair of them, the last column of `hazards` in its stratum up to then, or -1."""
    stratum, time = hazards[:2]
    distinct, ranks = np.unique(time, return_inverse=True)
    asked = np.searchsorted(distinct, snapped(times, distinct), side="right") - 1
    width = len(distinct) + 1
    places = (
        np.searchsorted(stratum * width + ranks, strata * width + (asked if pairwise else asked[:, None]), side="right")
        - 1
    )
    return np.where(stratum[places] == strata, places, -1)


class BaselineErrors(NamedTuple):
    """What the error of the log cumulative baseline hazard needs, at each event time."""

    places: Annotated[Array, "int: events"]  # among the columns of `baseline`
    variances: Annotated[Array, "events"]  # given the coefficients
    means: Annotated[Array, "events kept"]  # how it falls as each of those rises


class _Hazard:
    """The cumulative hazard at each event time, as a share of its stratum's last, so that nothing overflows."""

    def __init__(self, model: Model) -> None:
        problem, hazards = model.problem(), baseline(model, model.path)
        self.model, self.loss, self.eta = model, problem.loss.need(Cox, "Limits"), model.path.predict(problem)[0]
        loss, self.kept = self.loss, posterior(model).kept
        self.x, self.sets = raw_columns(problem, self.kept) - problem.mean[self.kept], loss.risk_sets()
        sets, risks, firsts = self.sets, self.sets.at(self.eta[0]), self.sets.events[self.sets.firsts]
        self.strata = loss.strata[firsts]
        self.places = baseline_steps(hazards, self.strata, loss.y[0, firsts], pairwise=True)
        last = hazards[2, np.searchsorted(hazards[0], loss.strata, side="right") - 1]
        self.risk = np.exp(np.minimum(self.eta[0] + last, -np.log(TINY) / 4))
        self.jumps = jumps = np.exp(risks.log_jumps() - last[sets.events])
        sums = self.running(sets.by_time(np.column_stack([jumps, jumps[:, None] * risks.means(self.x)])))
        self.total = np.maximum(sums[:, 0], np.sqrt(TINY))
        self.means = sums[:, 1:] / self.total[:, None] + problem.mean[self.kept]
        self.variance = self.running(sets.by_time(jumps**2 / sets.mean_weight))

    def running(self, values: Array) -> Array:
        """Cumulative sums over the event times of each stratum."""
        return np.concatenate(
            [np.cumsum(own, axis=0) for own in np.split(values, np.flatnonzero(np.diff(self.strata)) + 1)]
        )

    def model_based(self) -> BaselineErrors:
        return BaselineErrors(self.places, self.variance / self.total**2, self.means)


class _Influences:
    """Each cluster's influence on a cumulative hazard: its events, less those that it was expected to have.

    At any time it is  level - slope * variance,  and both change only as one of its rows enters or leaves.
    """

    def __init__(self, hazard: _Hazard, clusters: Array) -> None:
        loss, sets, count = hazard.loss, hazard.sets, len(hazard.places)
        self.hazard, self.count, at_risk = hazard, int(clusters.max()) + 1, hazard.risk * hazard.loss.weights
        distinct, ranks = np.unique(np.append(loss.start_times, loss.y[0]), return_inverse=True)
        keys = ranks + (strata := np.tile(loss.strata, 2)) * len(distinct)
        after = np.searchsorted(keys[len(clusters) + sets.events[sets.firsts]], keys, side="right")
        so_far = np.where((after > 0) & (hazard.strata[after - 1] == strata), hazard.variance[after - 1], 0)
        slopes = np.append(at_risk, -at_risk)
        per_weight = hazard.jumps / sets.mean_weight
        of_event, spared = sets.by_time(
            np.column_stack([per_weight / sets.tied, per_weight * hazard.jumps * sets.fraction])
        )[sets.time_of].T
        own = loss.weights[sets.events] * of_event + at_risk[sets.events] * spared  # Efron spares tied rows some risk
        in_time = (after < count) & (hazard.strata[np.minimum(after, count - 1)] == strata)
        self.times = np.append(after[in_time], sets.time_of)
        self.owners = np.append(np.tile(clusters, 2)[in_time], clusters[sets.events])
        self.changes = np.hstack([np.array([slopes * so_far, slopes])[:, in_time], [own, 0 * own]])
        # The part that the coefficients' errors explain moves to their gradient.
        scores = loss.equations(hazard.x, hazard.eta).scores()
        scores = sp.csr_array((np.ones(len(clusters)), (clusters, np.arange(len(clusters))))) @ scores
        bread = IntervalRequest(vcov="classical").posterior(hazard.model, "Limits", warns=False).root
        axes, sizes, turn = np.linalg.svd(scores @ bread, full_matrices=False)
        is_real = sizes > ROUNDING * sizes.max(initial=0)
        self.axes, self.on_coefs = axes[:, is_real], np.linalg.solve(bread.T, turn[is_real].T / sizes[is_real]).T

    def _by_time(self, values: Array) -> Array:
        into = sp.csr_array(
            (np.ones(len(self.times)), (self.times, np.arange(len(self.times)))),
            (len(self.hazard.places), len(self.times)),
        )
        return self.hazard.running(into @ values)

    def _squares(self) -> Array:
        """Their sum of squares at each time, from running sums of how each change moves its own cluster's."""
        cells = self.owners * (int(self.hazard.strata.max()) + 1) + self.hazard.strata[self.times]
        order, before = np.lexsort((self.times, cells)), np.empty(self.changes.shape)
        sums, opens = (
            np.cumsum(self.changes[:, order], axis=1) - self.changes[:, order],
            np.diff(cells[order], prepend=-1) != 0,
        )
        before[:, order] = sums - sums[:, np.flatnonzero(opens)[np.cumsum(opens) - 1]]
        (a, b), (new_a, new_b), c = before, before + self.changes, self.hazard.variance
        totals = self._by_time(np.column_stack([new_a**2 - a**2, new_a * new_b - a * b, new_b**2 - b**2, b**2])).T
        squares = totals[0] - 2 * c * totals[1] + c**2 * totals[2]
        return np.where(squares >= CANCELLED * c**2 * totals[3], squares, np.nan)

    def errors(self) -> BaselineErrors:
        hazard, (levels, slopes) = (
            self.hazard,
            (self._by_time(each[:, None] * self.axes[self.owners]) for each in self.changes),
        )
        along = levels - hazard.variance[:, None] * slopes
        left = np.maximum(self._squares() - (along**2).sum(axis=1), 0) * self.count / (self.count - 1)
        return BaselineErrors(
            hazard.places, left / hazard.total**2, hazard.means - along @ self.on_coefs / hazard.total[:, None]
        )

    def of_combinations(self, weights: Any) -> Array:
        """Each cluster's part in what `errors` leaves of some sums of log hazards, with one time in each stratum."""
        hazard, times = self.hazard, np.unique(weights.nonzero()[1])
        until = np.full(int(hazard.strata.max()) + 1, -1)
        until[hazard.strata[times]] = times
        counts = self.times <= (ends := until[hazard.strata[self.times]])
        values = (self.changes[0] - hazard.variance[ends] * self.changes[1]) / hazard.total[ends]
        each = sp.csr_array((values[counts], (ends[counts], self.owners[counts])), (weights.shape[1], self.count))
        parts = (weights @ each).toarray()
        return np.asarray(parts - parts @ self.axes @ self.axes.T) * np.sqrt(self.count / (self.count - 1))


def _influences(model: Model, asked: IntervalRequest) -> _Influences | None:
    """None where survfit's errors serve, or are asked for by name."""
    if not (vcov := asked.read_vcov(model)).is_robust or asked.vcov == "coxph":
        return None
    if len(vcov.ways) > 1:
        raise PenregError(
            f"The baseline hazard has no error with two-way clusters. Give one as cluster=. {_FOR_RATIOS}"
        )
    return _Influences(_Hazard(model), vcov.ways[0] if vcov.ways else np.arange(model.info.nobs))


@stored("path", "for the limits of survival() and risk()", when=lambda model: _is_cox(model) and is_worth_saving(model))
def baseline_errors(model: Model) -> BaselineErrors:
    _check_limits(model)
    if model.training is None:
        raise NeedsRows(
            "Limits need the baseline hazard's errors, which this model file does not hold: it is of an earlier "
            f"release, or has over {MOST_SAVED_ERRORS:,} event times by coefficients. Fit the model again."
        )
    return _Hazard(model).model_based() if (found := _influences(model, IntervalRequest())) is None else found.errors()


def _check_limits(model: Model) -> None:
    model.loss.need(Cox, "Limits").check_likelihood('interval="confidence"', _FOR_RATIOS)
    if model.layout.groupings:
        raise PenregError(f'interval="confidence" is not offered with random effects. {_FOR_RATIOS}')


@dataclass(frozen=True)
class CurveErrors:
    """All that the limits of a Cox model's curves need."""

    model: Model
    asked: IntervalRequest
    posterior: Posterior

    @classmethod
    def of(cls, model: Model, asked: IntervalRequest, for_averages: bool = False) -> CurveErrors:
        _check_limits(model)
        found = cls(model, asked, asked.posterior(model, 'interval="confidence"'))
        if len(found.baseline.places) and for_averages and found._spans_strata:
            model.problem("The error of an average over strata, with clusters,")
        return found

    @cached_property
    def _influences(self) -> _Influences | None:
        return _influences(self.model, self.asked)

    @cached_property
    def baseline(self) -> BaselineErrors:
        if not self.asked.names_errors:
            return baseline_errors(self.model)
        return _Hazard(self.model).model_based() if self._influences is None else self._influences.errors()

    @property
    def _spans_strata(self) -> bool:
        return bool(self.posterior.clusters and np.ptp(baseline(self.model, self.model.path)[0]))

    def across_strata(self, on_own: Any) -> Any:
        """A gradient in the baseline's own errors at one time, on independent ones. A cluster can link two strata."""
        if not self._spans_strata or self._influences is None:
            return on_own
        return self._influences.of_combinations(on_own @ sp.diags_array((self.baseline.variances + TINY) ** -0.5))
