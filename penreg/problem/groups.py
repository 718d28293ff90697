"""Random or absorbed effects: a block of dummies that is never formed densely. Its ridge is zero if it is absorbed."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from penreg.arrays import CHUNK, Array, pieces
from penreg.losses.base import Curvature, Loss
from penreg.problem.crossing import Crossing
from penreg.problem.group_system import GroupSystem

MOST_STEPS, MOST_HALVINGS = 100, 30
SETTLED = 1e-7  # a Newton step in the linear predictor, whose square is the error that it leaves
LONGEST_STEP = 5.0  # likewise; a level with hardly any weight would otherwise be thrown far off
LEAST_CURVATURE = 1e-12  # beside a typical row's. Under separation, a level that is fitted perfectly has none.
# Effects that run off together never stop moving. So a fall in the deviance of this much a row, on that scale, is none.
NO_GAIN, MOST_COUNTED = 1e-11, 10_000
ROUNDING = 1e-12  # of the penalised deviance


class Settled(NamedTuple):
    effects: Array
    predictor: Array  # the whole linear one
    # Weighted, as the last step expects them. That is 0 for a row whose effects run off, as it would be in the limit.
    residuals: Array | None = None


@dataclass(frozen=True)
class Groups:
    """Each field has an entry for each term. Effects are one vector, with each term's levels in turn."""

    codes: tuple[Array, ...]
    slopes: tuple[Array | None, ...]  # what a row's effect is multiplied by
    sizes: tuple[int, ...]  # counts of levels
    factor_of: tuple[int, ...]  # the first term with the same codes
    precision: Array  # the ridge, on the scale of the deviance
    variance_of: tuple[int, ...] = ()  # with random curves, the first term that has the same variance

    @property
    def suit_lme4(self) -> bool:
        """Random effects are fitted and tested as lme4's are, unless some are curves. Those are as mgcv's."""
        return not (self.are_absorbed or self.variance_of)

    @property
    def variance_places(self) -> Array:
        """The position of each term's variance, among the distinct ones."""
        return np.unique(self.variance_of or range(len(self.sizes)), return_inverse=True)[1]

    @property
    def are_absorbed(self) -> bool:
        return not self.precision.any()

    @cached_property
    def spans(self) -> list[slice]:
        return [slice(*pair) for pair in itertools.pairwise(np.cumsum([0, *self.sizes]).tolist())]

    @property
    def ridge(self) -> Array:
        return np.repeat(self.precision, self.sizes)

    def rows(self, index: Array | slice) -> Groups:
        slopes = tuple(None if each is None else each[index] for each in self.slopes)
        return replace(self, codes=tuple(each[index] for each in self.codes), slopes=slopes)

    def scaled(self, precision: Array, slopes: tuple[Array | None, ...] | None = None) -> Groups:
        """The same levels under another ridge, and perhaps with other slopes."""
        found = replace(self, precision=precision, slopes=slopes or self.slopes)
        vars(found)["crossing"] = self.crossing
        return found

    @cached_property
    def crossing(self) -> Crossing:
        """How the terms meet those outside the largest factor."""
        largest = self.factor_of[int(np.argmax(self.sizes))]
        others = [at for at, factor in enumerate(self.factor_of) if factor != largest]
        return Crossing(self.codes, self.sizes, self.factor_of, others)

    def terms(self, chosen: list[int]) -> Groups:
        """Some of the terms, which must be absorbed ones."""
        codes, sizes = tuple(self.codes[at] for at in chosen), tuple(self.sizes[at] for at in chosen)
        return Groups(codes, (None,) * len(chosen), sizes, tuple(range(len(chosen))), self.precision[chosen])

    @property
    def unseen(self) -> Array:
        """For each term and row, whether its level is the last, which stands for those that training lacked."""
        return np.array([codes == size - 1 for codes, size in zip(self.codes, self.sizes)])

    def multipliers(self, terms: Sequence[int]) -> Array:
        """The slopes of some terms, with ones for an intercept's."""
        return np.array([np.ones(len(self.codes[at])) if self.slopes[at] is None else self.slopes[at] for at in terms])

    def spread(self, effects: Array) -> Array:
        """Each row's part of the linear predictor. The last axis goes from levels to rows."""
        total: Any = 0
        for codes, slope, span in zip(self.codes, self.slopes, self.spans):
            own = effects[..., span].take(codes, axis=-1)
            total += own if slope is None else own * slope
        return total

    def sums(self, values: Array) -> Array:
        """The dummies' products with each row of `values`: the transpose of `spread`."""
        out = np.empty((len(values), sum(self.sizes)))
        for codes, slope, span, size in zip(self.codes, self.slopes, self.spans, self.sizes):
            for row, own in zip(out, values):
                row[span] = np.bincount(codes, own if slope is None else own * slope, size)
        return out

    @cached_property
    def dummies(self) -> Any:
        """The levels' dummies as a sparse matrix, with a row for each observation."""
        n = len(self.codes[0])
        places = np.column_stack([codes + span.start for codes, span in zip(self.codes, self.spans)])
        values = self.multipliers(range(len(self.codes))).T
        return sp.csr_array((values.ravel(), places.ravel(), len(self.codes) * np.arange(n + 1)), (n, sum(self.sizes)))

    def system(self, loss: Loss, curvature: Curvature, floor: Array | float = 0.0, rough: bool = False) -> GroupSystem:
        """The Hessian of half the penalised deviance in the effects, with `floor` added to each row's weight."""
        weights = loss.total * curvature.diagonal[0] + floor
        if curvature.coupling is None:
            return GroupSystem(self, weights, rough=rough)
        return GroupSystem(self, weights, np.sqrt(loss.total) * coupled(curvature, self.dummies.T))

    def partialled(self, x: Array, weights: Array, system: GroupSystem | None = None) -> None:
        """Take from each row of `x`, in place, its weighted least-squares fit on the dummies."""
        system = system or GroupSystem(self, weights)
        for part in pieces(len(x), 16 * CHUNK / len(weights)):
            x[part] -= self.spread(system.solve(self.sums(x[part] * weights)))

    def whitened(self, x: Array, weights: Array) -> Array:
        """The rows of `x`, with entries that are independent under the marginal model: one more for each effect."""
        on_effects = GroupSystem(self, weights).solve(self.sums(x * weights))
        return np.hstack([(x - self.spread(on_effects)) * np.sqrt(weights), on_effects * np.sqrt(self.ridge)])

    def best_effects(self, loss: Loss, eta: Array, start: Array, system: GroupSystem | None = None) -> Array:
        """The effects that suit the rest of a linear predictor best. Under squared loss one `system` always serves."""
        return self.settled(loss, eta, start, system).effects

    def settled(self, loss: Loss, eta: Array, start: Array, system: GroupSystem | None = None) -> Settled:
        effects, ridge, reach, typical = start, self.ridge, LONGEST_STEP, 0.0
        if self.are_absorbed and loss.ends:  # an effect may run off, and its curvature vanish beside this rough figure
            typical = min(float(loss.y[0] @ loss.weights), loss.total) / len(loss.weights)
        no_gain = NO_GAIN * min(len(loss.weights), MOST_COUNTED) * typical

        def penalised(predictor: Array, trial: Array) -> float:
            return loss.total * loss.value(predictor) + float(ridge @ trial**2) / 2

        whole, value = eta + self.spread(effects), None
        for _ in range(MOST_STEPS):
            residuals = loss.weights * loss.score(whole)
            score = self.sums(residuals) - ridge * effects
            if not np.isfinite(score).all():
                break
            if loss.quadratic:
                step = (system or self.system(loss, loss.curvature(whole))).solve(score)[0]
                return Settled(effects + step, whole + self.spread(step))
            own = self.system(loss, curvature := loss.curvature(whole), LEAST_CURVATURE * typical, rough=True)
            step = own.solve(score)[0]
            longest = np.abs(move := self.spread(step)).max()
            if longest < SETTLED or abs(score[0] @ step) < no_gain:
                left = residuals - own.weights * move if curvature.coupling is None else None
                return Settled(effects + step, whole + move, left)
            if longest > reach and typical:  # damping by the residuals reins in one level without halting the others
                floor = LEAST_CURVATURE * typical + np.abs(residuals[0]) / reach
                step = self.system(loss, curvature, floor, rough=True).solve(score)[0]
                longest = np.abs(move := self.spread(step)).max()
            before = penalised(whole, effects) if value is None else value
            for share in min(1, reach / longest) * 0.5 ** np.arange(MOST_HALVINGS):
                trial, predictor = effects + share * step, whole + share * move
                if (value := penalised(predictor, trial)) <= before + ROUNDING * (abs(before) + loss.total):
                    break
            else:
                break
            effects, whole, reach = trial, predictor, max(LONGEST_STEP, 2 * share * longest)
        return Settled(effects, whole)

    def normalised(self, effects: Array, weights: Array) -> Array:
        """Absorbed effects with the first level of each later term at 0, and any level without rows at the mean."""
        if not self.are_absorbed:
            return effects
        effects, totals = effects.copy(), self.sums(weights[None])[0]
        for span in self.spans[1:]:
            first = effects[:, span][:, [np.flatnonzero(totals[span])[0]]]
            effects[:, span] -= first
            effects[:, self.spans[0]] += first
        for span in self.spans:
            mean = effects[:, span] @ totals[span] / totals[span].sum()
            effects[:, span] = np.where(totals[span] > 0, effects[:, span], mean[:, None])
        return effects

    def without_singletons(self) -> Array:
        return without_levels(self.codes, lambda _, codes: np.bincount(codes)[codes] == 1)

    def without_perfect_fits(self, loss: Loss) -> Array:
        """A level whose responses all lie at one end of their range, as zero counts do, has an infinite effect."""
        return without_levels(self.codes, partial(fitted_perfectly, loss))


def without_levels(factors: Sequence[Array], hopeless: Callable[[Array, Array], Array]) -> Array:
    """The rows left once no factor has a level that is `hopeless`, which is asked of some rows and their codes."""
    kept = np.arange(len(factors[0]))
    while len(kept) and (dropped := np.any([hopeless(kept, codes[kept]) for codes in factors], axis=0)).any():
        kept = kept[~dropped]
    return kept


def fitted_perfectly(loss: Loss, rows: Array, codes: Array) -> Array:
    at_one_end = [np.bincount(codes, loss.y[0, rows] != end)[codes] == 0 for end in loss.ends]
    return np.any([np.zeros(len(rows), bool), *at_one_end], axis=0)


def coupled(curvature: Curvature, block: Any) -> Array:
    assert curvature.coupling is not None
    block = block if sp.issparse(block) else np.ascontiguousarray(block)
    return curvature.coupling(block, np.zeros(block.shape[0], int), slice(None))
