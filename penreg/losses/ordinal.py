"""Proportional odds: logit P(y <= k) = cut[k] - eta.

The cut points are profiled out, so to a solver this is a loss of eta alone that no constant changes, like Cox's.
A path carries them after eta.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from penreg.arrays import TINY, Array
from penreg.compiled import kernels
from penreg.errors import PenregError, listing, one_of
from penreg.losses.base import Curvature, Measure, Response
from penreg.losses.classes import TIED, SeveralClasses, class_codes, class_label
from penreg.losses.equations import WITHOUT_LEVERAGE, Equations, cross_products
from penreg.losses.exponentials import softplus_excess
from penreg.losses.multinomial import MOST_CLASSES, Multinomial
from penreg.losses.protocols import NuisanceParameters


def _softplus(x: Array) -> Array:
    return np.maximum(x, 0) + softplus_excess(x)


class _Profile(NamedTuple):
    eta: Array
    cuts: Array
    upper: Array  # each row's chance of a higher level than its own
    lower: Array  # and of a lower one
    hessian: Array  # of the cut points


class Ordinal(SeveralClasses, NuisanceParameters):
    """`y` marks each row's level, as for the multinomial loss."""

    name = "ordinal"
    offered_for = 'family="ordinal"'
    title = "ordinal logistic regression"
    measures: ClassVar[dict[str, Measure]] = Multinomial.measures
    separable = False
    has_intercept = False
    has_likelihood = True
    is_profiled = True
    default_residual = "response"
    vcovs = WITHOUT_LEVERAGE
    ratio = "Odds ratio"
    codes: Array
    last: _Profile | None  # a solver asks several things of one eta, and then of one nearby

    def __init__(self, classes: tuple[Any, ...] = ()) -> None:
        self.classes = tuple(classes)
        self.cut_labels = tuple(f"{class_label(low)}|{class_label(high)}" for low, high in pairwise(classes))
        self.n_nuisance = len(self.cut_labels)

    def read(self, response: Response, weights: Array) -> Self:
        name, levels = response.name, response.levels
        if len(response.values) > 1:
            raise PenregError(f"The response {name!r} must be one column of ordered levels.")
        if levels is None and (response.values % 1).any():
            raise PenregError(
                f"The response {name!r} must be an ordered factor or whole numbers. For a measurement, use penlm."
            )
        if levels is not None and not (response.ordered or self.classes or all(isinstance(e, int) for e in levels)):
            raise PenregError(
                f"The levels of the response {name!r} ({listing(levels, 5)}) are unordered. Give their order, as in "
                f'ordered({name}, levels = c("low", "mid", "high")), or use family="multinomial".'
            )
        codes, classes = class_codes(response, self.classes)
        if len(classes) > MOST_CLASSES:
            raise PenregError(
                f"The response {name!r} has {len(classes):,} levels, and the limit is {MOST_CLASSES}. Merge them "
                "with cut(), or use penlm."
            )
        return type(self)(classes).bind((np.arange(len(classes))[:, None] == codes).astype(float), weights)

    def bind(self, y: Array, weights: Array) -> Self:
        bound = super().bind(y, weights)
        bound.codes, bound.last = y.argmax(axis=0), None
        return bound

    def on_levels_present(self) -> Self:
        """The same rows, with no cut point for a level that none of them has."""
        present = np.flatnonzero(self.y.any(axis=1))
        return type(self)(tuple(self.classes[k] for k in present)).bind(self.y[present], self.weights)

    def check(self, name: str) -> None:
        if len(self.classes) < 2:
            raise PenregError(f"The response {name!r} has one level only. An ordinal model needs two or more.")

    @property
    def mean_labels(self) -> tuple[Any, ...]:
        return self.classes

    def start(self, offset: Array | None) -> Array:
        return np.zeros(1)  # the cut points stand for the intercept

    def _profile(self, eta: Array) -> _Profile:
        if (last := self.last) is not None and last.eta is eta:
            return last
        module, middle = kernels("losses.ordinal_kernels"), float(np.median(eta[0]))
        level_shares = np.bincount(self.codes, self.normalised_weights, len(self.classes))
        centred = eta[0] - middle
        odds = np.exp(np.clip(centred, -module.FURTHEST, module.FURTHEST))
        work, tails = np.zeros((module.WORK_ROWS, len(level_shares) + 1)), np.empty((2, len(odds)))
        for cuts in self._starts(centred, level_shares):
            if module.best_cuts(odds, self.codes, self.normalised_weights, level_shares, cuts, work, tails):
                break
        beside = work[module.BESIDE, 1:-2]
        hessian = np.diag(work[module.DIAGONAL, 1:-1]) + np.diag(beside, 1) + np.diag(beside, -1)
        self.last = profile = _Profile(eta, cuts + middle, tails[module.UPPER], tails[module.LOWER], hessian)
        return profile

    def _starts(self, centred: Array, level_shares: Array) -> Iterator[Array]:
        """The last cut points, the null model's, and last those that split eta as y, which take a sort."""
        if self.last is not None and np.isfinite(self.last.cuts).all():
            yield self.last.cuts - np.median(self.last.eta[0])
        below, above = np.cumsum(level_shares)[:-1], np.cumsum(level_shares[::-1])[-2::-1]
        yield np.log(below / above)
        quantiles = np.quantile(centred, np.minimum(below, 1), weights=self.normalised_weights, method="inverted_cdf")
        yield np.log(below / above) + quantiles

    def best_nuisance(self, eta: Array) -> Array:
        return self.bind(self.y, self.weights)._profile(eta).cuts

    def _log_probabilities(self, eta: Array) -> Array:
        """The log probability of every level, from eta with the cut points after it."""
        ends = eta[..., 1:, :] - eta[..., :1, :]
        with np.errstate(invalid="ignore"):  # a missing eta stays missing
            at_most, above = -np.logaddexp(0, -ends), -np.logaddexp(0, ends)
        middle = (
            at_most[..., 1:, :]
            + above[..., :-1, :]
            + np.log(-np.expm1(-np.maximum(np.diff(eta[..., 1:, :], axis=-2), TINY)))
        )
        return np.concatenate([at_most[..., :1, :], middle, above[..., -1:, :]], axis=-2)

    def mean(self, eta: Array) -> Array:
        return np.exp(self._log_probabilities(eta))

    def classify(self, eta: Array) -> Array:
        chances = self._log_probabilities(eta)
        return (chances >= chances.max(axis=-2, keepdims=True) - TIED).argmax(axis=-2)

    def row_deviance(self, eta: Array) -> Array:
        return -2 * (self.y * self._log_probabilities(eta)).sum(axis=-2)

    def value(self, eta: Array) -> float:
        cuts = self._profile(eta).cuts if len(eta) == 1 else eta[1:, 0]
        ends = np.concatenate([[-np.inf], cuts, [np.inf]])
        of_rows = _softplus(eta[0] - ends[self.codes + 1]) + _softplus(ends[self.codes] - eta[0])
        return float((of_rows - np.log(-np.expm1(-np.diff(ends)))[self.codes]) @ self.normalised_weights)

    def score(self, eta: Array) -> Array:
        found = self._profile(eta)
        return (found.lower - found.upper)[None]

    def _by_cut(self, at_upper: Array, at_lower: Array) -> Any:
        """A sparse matrix with a column for each cut point, from each row's values at the two around its level."""
        places = np.column_stack([self.codes, self.codes + 1]).ravel()
        values, starts = np.column_stack([at_lower, at_upper]).ravel(), np.arange(0, len(places) + 1, 2)
        return sp.csr_array((values, places, starts), (len(self.codes), len(self.classes) + 1))[:, 1:-1]

    def curvature(self, eta: Array, damping: float = 0.0) -> Curvature:
        found = self._profile(eta)
        upper, lower = (
            self.normalised_weights * found.upper * (1 - found.upper),
            self.normalised_weights * found.lower * (1 - found.lower),
        )

        def coupling(block: Array, response: Array, rows: slice) -> Array:
            values, vectors = np.linalg.eigh(found.hessian)
            return block @ (self._by_cut(upper, lower) @ (vectors / np.sqrt(np.maximum(values, TINY))))

        return Curvature((upper + lower)[None], coupling)

    def residuals(self, eta: Array, kind: str) -> Array:
        if one_of("type", kind, ("response", "pearson")) == "response":
            return self.y - self.mean(eta)
        return (self.y - self.mean(eta)) * np.sqrt(self.weights / np.maximum(self.mean(eta), TINY))

    def equations(self, x: Array, eta: Array) -> Equations:
        found = self._profile(eta[:1])
        upper, lower = self.weights * found.upper * (1 - found.upper), self.weights * found.lower * (1 - found.lower)
        mixed = -(self._by_cut(upper, lower).T @ x)
        information = np.block([[self.total * found.hessian, mixed], [mixed.T, cross_products(x, upper + lower)]])
        of_gap = (1 / np.expm1(np.concatenate([[np.inf], np.diff(found.cuts), [np.inf]])))[self.codes]
        of_cuts = self._by_cut(found.upper + of_gap, -found.lower - of_gap).toarray()
        scores = np.hstack([of_cuts, (found.lower - found.upper)[:, None] * x]) * self.weights[:, None]
        return Equations(x, upper + lower, information, own_scores=scores)

    def statsmodels_fit(self, response: Any, exog: Any, offset: Array | None, start: Array) -> Any:
        import pandas as pd
        from statsmodels.miscmodels.ordinal_model import OrderedModel

        if (self.weights != 1).any():
            raise PenregError("statsmodels' ordinal model takes no weights. Refit without weights, or use infer().")
        labels = [class_label(each) for each in self.classes]
        levels = pd.Series(
            pd.Categorical.from_codes(self.codes, pd.Index(labels), ordered=True), response.index, name=response.name
        )
        model = OrderedModel(levels, exog if exog.size else None, None if offset is None else offset[0], distr="logit")
        cuts, slopes = np.split(start[0], [self.n_nuisance])
        # Its parameters are the slopes, the first cut point, and the logarithms of the steps to the others.
        return model.fit(np.concatenate([slopes, cuts[:1], np.log(np.diff(cuts))]), method="bfgs", disp=False)

    def describe(self) -> list[str]:
        levels = (
            " < ".join(map(class_label, self.classes)) if len(self.classes) <= 8 else f"{len(self.classes)} in order"
        )
        return [f"Levels: {levels}. A positive coefficient favours the higher ones."]
