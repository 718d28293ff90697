"""A binomial model's scores, without the bias that comes of estimating an effect for each group.

That bias is about one over a group's count of rows. A logit of 0/1 rows can condition on each group's count of events,
which is exact. Otherwise each row's score gains a term for its leverage on its own effects (Fernández-Val, 2009). For
the logit that is the conditional likelihood's saddlepoint approximation, so long groups take it too.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from penreg.arrays import CHUNK, TINY, Array, pieces
from penreg.losses.binomial import Binomial
from penreg.losses.equations import Equations
from penreg.losses.protocols import Glm
from penreg.problem.group_system import GroupSystem
from penreg.problem.grouped import GroupedProblem
from penreg.problem.groups import Groups

SMALL_FACTOR = 100  # levels, up to which a factor beside the one conditioned on is fitted as columns would be
MOST_EXACT = 40  # of a group's rarer outcome. With more, the approximation is within 1e-4 of a slope.
SHORTEST = 5  # rows in the mean group, below which the correction leaves too much bias for an interval
NUDGE = 1e-3  # in the linear predictor


def is_logit(loss: Glm) -> bool:
    return loss.ratio == "Odds ratio"


def sampling_weights(loss: Glm, groups: Groups) -> Array | None:
    """The weight of each row's trials. None for counts: those of proportions, or whole ones that vary in a group."""
    trials = loss.need(Binomial, "Absorbed effects").trials
    if trials is None and (loss.y % 1).any():
        return None
    weights = loss.weights if trials is None else loss.weights / np.maximum(trials, TINY)
    return weights if (weights % 1).any() or _are_by_group(weights, groups) else None


def _are_by_group(weights: Array, groups: Groups) -> bool:
    codes, of_level = groups.codes[int(np.argmax(groups.sizes))], np.empty(max(groups.sizes))
    of_level[codes] = weights
    return bool((of_level[codes] == weights).all())


def conditioning_factor(problem: GroupedProblem) -> int | None:
    """The position of the absorbed factor that a fit can condition on, if any."""
    loss, groups = problem.loss.need(Glm, "Conditioning"), problem.groups
    weights = sampling_weights(loss, groups)
    is_single = weights is not None and (weights == loss.weights).all() and not (loss.y % 1).any()
    is_plain = is_logit(loss) and loss.known_dispersion and is_single and _are_by_group(loss.weights, groups)
    has_one_large = max(sorted(groups.sizes)[:-1], default=0) <= SMALL_FACTOR + 1
    return int(np.argmax(groups.sizes)) if is_plain and has_one_large else None


class Scores(NamedTuple):
    residuals: Array  # times the columns, their scores
    weights: Array  # of the least-squares fit that has about the same curvature
    value: float  # minus twice the log-likelihood. Only a logit has one.


@dataclass(frozen=True)
class Incidental:
    loss: Glm
    groups: Groups
    factor: int | None  # the one conditioned on

    @cached_property
    def profiled(self) -> Groups:
        """The effects that are no parameters of the likelihood."""
        return self.groups if self.factor is None else self.groups.terms([self.factor])

    @property
    def mean_size(self) -> float:
        """The observations in a mean level of the largest factor."""
        return float(self._counts.sum()) / np.count_nonzero(
            np.bincount(self.groups.codes[int(np.argmax(self.groups.sizes))])
        )

    @cached_property
    def _sampling_weights(self) -> Array:
        weights = sampling_weights(self.loss, self.groups)
        return np.ones(len(self.loss.weights)) if weights is None else weights

    @cached_property
    def _counts(self) -> Array:
        """The observations in each row."""
        return self.loss.weights / self._sampling_weights

    def with_effects(self, eta: Array) -> Array:
        effects = self.profiled.best_effects(self.loss, eta, np.zeros(sum(self.profiled.sizes)))
        return eta + self.profiled.spread(effects)

    def at(self, eta: Array) -> Scores:
        """`eta` has the `profiled` effects that suit it best."""
        loss, groups = self.loss, self.profiled
        weights, mean = np.maximum(loss.working_weights(eta), TINY), loss.mean(eta)[0]
        totals = [np.bincount(codes, weights) for codes in groups.codes]
        # Sampling weights are no counts, so an effect's variance is a sandwich.
        variances = [
            np.bincount(codes, weights * self._sampling_weights) / (own + TINY) / (own + TINY)
            for codes, own in zip(groups.codes, totals)
        ]
        dispersion = loss.dispersion(eta, max(len(mean) - sum(groups.sizes) + len(groups.sizes), 1))
        leverage = dispersion * weights * sum(own[codes] for codes, own in zip(groups.codes, variances))
        correction = leverage * (1 - 2 * mean if is_logit(loss) else _skew(loss, eta)) / 2
        correction -= weights * groups.spread(GroupSystem(groups, weights).solve(groups.sums(correction[None])))[0]
        residuals = loss.weights * loss.score(eta)[0] + correction
        by_row = loss.weights * loss.row_deviance(eta)
        by_level = [-own * each * np.log(2 * np.pi / np.maximum(each, TINY)) for own, each in zip(totals, variances)]
        for rows, events in self._short_groups:
            flips = events != loss.y[0, rows].sum(axis=1)  # the rarer outcome is counted
            chances, total = _given_total(np.where(flips[:, None], 1 - mean[rows], mean[rows]), events)
            chances = np.where(flips[:, None], 1 - chances, chances)
            residuals[rows] = loss.weights[rows] * (loss.y[0, rows] - chances)
            weights[rows] = np.maximum(loss.weights[rows] * chances * (1 - chances), TINY)
            by_level[0][groups.codes[0][rows[:, 0]]] = 2 * loss.weights[rows[:, 0]] * np.log(total + TINY)
        value = by_row.sum() + sum(each.sum() for each in by_level) if is_logit(loss) else np.nan
        return Scores(residuals, weights * self._gain, float(value))

    @cached_property
    def _gain(self) -> Array:
        """Hájek's factor: a group's total takes one of its rows' worth of information, where its effect takes two."""
        codes = self.profiled.codes[int(np.argmax(self.profiled.sizes))]
        counts = np.bincount(codes, self._counts)[codes]
        return np.maximum(counts, 2) / np.maximum(counts - 1, 1)

    @cached_property
    def _short_groups(self) -> list[tuple[Array, Array]]:
        """In batches of one size: the rows of each group that is conditioned on exactly, and its rarer count."""
        if self.factor is None:
            return []
        codes, found = self.groups.codes[self.factor], []
        order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
        events = np.bincount(codes, self.loss.y[0]).astype(int)
        rarer, starts = np.minimum(events, sizes - events), np.cumsum(sizes) - sizes
        for size in np.unique(sizes[(rarer <= MOST_EXACT) & (sizes > 0)]):
            own = np.flatnonzero((rarer <= MOST_EXACT) & (sizes == size))
            for part in pieces(len(own), 4 * CHUNK / (size * (rarer[own].max() + 1))):
                found.append((order[starts[own[part], None] + np.arange(size)], rarer[own[part]]))
        return found

    def equations(self, x: Array, eta: Array) -> Equations:
        """The information is the slope of the scores, along columns from which the effects are taken out."""
        scores, x = self.at(eta), np.array(x.T, order="C")
        self.groups.partialled(x, scores.weights)
        lengths = NUDGE / (np.abs(x).max(axis=1, initial=0) + TINY)
        rises = [self.at(eta - move).residuals - self.at(eta + move).residuals for move in x * lengths[:, None]]
        information = np.reshape(rises, x.shape) @ x.T / (2 * lengths[:, None])
        own = self.loss.equations(x.T, eta)
        return replace(
            own,
            working_weights=scores.weights,
            information=(information + information.T) / 2,
            residuals=scores.residuals[None],
        )


def _skew(loss: Glm, eta: Array) -> Array:
    """The mean's second derivative over its first."""
    below, at, above = (loss.mean(eta + move)[0] for move in (-NUDGE, 0, NUDGE))
    rise = above - below
    return np.divide(2 * (above - 2 * at + below), NUDGE * rise, out=np.zeros(len(rise)), where=np.abs(rise) > 1e-10)


def _given_total(chances: Array, events: Array) -> tuple[Array, Array]:
    """Each row's chance of an event given its group's count of them, and the chance of that count."""
    count, size = chances.shape
    before, after = np.zeros((size + 1, events.max() + 2, count)), np.zeros((events.max() + 2, count))
    before[0, 0], after[events, np.arange(count)] = 1, 1
    for row, chance in enumerate(chances.T):  # the chance of each count so far
        before[row + 1] = before[row] * (1 - chance)
        before[row + 1, 1:] += before[row, :-1] * chance
    given = np.empty((size, count))
    for row, chance in reversed(list(enumerate(chances.T))):  # and of reaching the total from each count
        with_event = after[1:] * chance
        given[row] = (before[row, :-1] * with_event).sum(axis=0)
        after *= 1 - chance
        after[:-1] += with_event
    return (given / (after[0] + TINY)).T, after[0]
