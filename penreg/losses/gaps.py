"""The gaps between linear predictors that a likelihood rewards. Separation is a way to widen some and narrow none.

For a logit, an event's gap is its eta, and a non-event's is minus its eta.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from penreg.arrays import Array
from penreg.losses.base import Loss
from penreg.losses.cox import Cox
from penreg.losses.ordinal import Ordinal

ZERO = -1  # the place that stands for a constant 0
NEARLY_PERFECT = 1e-3  # a residual. Separation leaves about 1e-10, so this is generous.
WIDE = -np.log(NEARLY_PERFECT)  # the same in log odds
WIDE_IN_RISK = 2.0  # one row counts for little in a large risk set, so a fit stops widening its gap sooner
ENDLESS = 1e15  # a linear predictor at which every link has reached its limit


class Gaps(NamedTuple):
    """Each is eta[high] - eta[low], with eta flattened, and any cut points as its last rows."""

    high: Array
    low: Array
    wide: Array  # a mask of those that the loss would let grow for ever, and that the fit has made large


def gaps_at(loss: Loss, eta: Array) -> Gaps:
    if isinstance(loss, Cox):
        return _in_risk_sets(loss, eta[0])
    if isinstance(loss, Ordinal):
        return _to_cut_points(loss, eta[:1])
    return _between_classes(loss, eta) if loss.symmetric else _to_ends(loss, eta)


def _to_ends(loss: Loss, eta: Array) -> Gaps:
    """A response has a gap that can grow only if the link takes an infinite eta to reach it, as a log does for 0."""
    y, rows = loss.y[0], np.arange(eta.shape[1])
    below, above = loss.mean(np.array([[-ENDLESS, ENDLESS]]))[0].round(9)
    rises, falls = y == above, (y == below) & (y != above)
    close = np.abs(y - loss.mean(eta)[0]) < NEARLY_PERFECT * max(y @ loss.normalised_weights, 1)
    return Gaps(np.where(falls, ZERO, rows), np.where(falls, rows, ZERO), (rises | falls) & close)


def _between_classes(loss: Loss, eta: Array) -> Gaps:
    n, (rows, others) = eta.shape[1], np.nonzero(loss.y.T == 0)
    high, low = loss.y.argmax(axis=0)[rows] * n + rows, others * n + rows
    return Gaps(high, low, loss.mean(eta).ravel()[low] < NEARLY_PERFECT)


def _to_cut_points(loss: Ordinal, eta: Array) -> Gaps:
    n, codes, cuts = eta.shape[1], loss.codes, loss.best_nuisance(eta)
    capped, floored = np.flatnonzero(codes < len(cuts)), np.flatnonzero(codes > 0)
    high = np.append((codes[capped] + 1) * n + capped, floored)
    low = np.append(capped, codes[floored] * n + floored)
    values = np.append(eta, np.repeat(cuts, n))
    return Gaps(high, low, values[high] - values[low] > WIDE)


def _in_risk_sets(loss: Cox, eta: Array) -> Gaps:
    """Each event against the rows at risk with it, less the pairs that a chain of other pairs implies."""
    n, events = len(eta), np.flatnonzero(loss.y[1])
    stop = np.where(loss.competing > 0, np.inf, loss.y[0])
    ranks = np.unique(np.append(loss.start_times, stop), return_inverse=True)[1] + np.tile(loss.strata, 2) * 2 * n
    times, firsts, time_of = np.unique(ranks[n + events], return_index=True, return_inverse=True)
    leaders = events[firsts]  # one event for each time
    first, end = np.searchsorted(times, ranks, side="right").reshape(2, n)  # a row is at risk at times[first:end]
    end[leaders] -= 1
    rows = np.flatnonzero(first < end)
    # A row meets the last of its times, and each earlier one at which the next time's leader was not yet at risk.
    breaks = np.flatnonzero(first[leaders[1:]] > np.arange(len(times) - 1))
    begin, finish = np.searchsorted(breaks, [first[rows], end[rows] - 1])
    counts = finish - begin
    met = breaks[np.arange(counts.sum()) + np.repeat(finish - np.cumsum(counts), counts)]
    tied = events != leaders[time_of]  # these must also keep up with their leader
    high = np.concatenate([leaders[end[rows] - 1], leaders[met], events[tied]])
    low = np.concatenate([rows, np.repeat(rows, counts), leaders[time_of[tied]]])
    return Gaps(high, low, eta[high] - eta[low] > WIDE_IN_RISK)
