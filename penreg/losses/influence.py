"""Each row's part in the error of a score that is no mean over rows. The parts sum to zero, and the sum of their
squares estimates the score's variance."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from penreg.arrays import TINY, Array, ranks_of
from penreg.compiled import kernels

if TYPE_CHECKING:
    from penreg.losses.cox import Cox


def auc_influence(events: Array, weights: Array, scores: Array) -> Array:
    """DeLong's placement values, centred. `events` is each row's share in the second class."""
    ranks, parts = ranks_of(scores), np.zeros(len(scores))
    cases, controls = weights * events, weights * (1 - events)
    for own, others, sign in ((cases, controls, 1), (controls, cases, -1)):
        count = np.count_nonzero(own)
        if count < 2:
            return np.full(len(scores), np.nan)
        at_rank = np.bincount(ranks, others / max(others.sum(), TINY))
        below = (np.cumsum(at_rank) - at_rank / 2)[ranks]
        parts += sign * own / own.sum() * (below - np.average(below, weights=own)) * np.sqrt(count / (count - 1))
    return parts


def concordance_influence(loss: Cox, scores: Array) -> Array:
    """The infinitesimal jackknife of R's `concordance`."""
    n, ranks, status = len(scores), ranks_of(scores), loss.y[1]
    times = np.unique(np.append(loss.start_times, loss.y[0]), return_inverse=True)[1] + np.tile(loss.strata, 2) * 2 * n
    # An event is compared with the rows that entered before its key and leave after it. Censoring follows events.
    enters, leaves = 2 * times[:n] + 1, 2 * times[n:] + (status == 0)

    def up_to(keys: Array, weights: Array, limits: Array) -> Array:
        """For each row, the weight with a key up to its limit: that which ranks below the row, and all of it."""
        sums = np.empty((2, n))
        arrays = keys, np.argsort(keys), weights, limits, np.argsort(limits), ranks, sums
        kernels("losses.cox_kernels").weight_up_to(*arrays)
        return sums

    outranked, at_risk = up_to(enters, loss.weights, leaves) - up_to(leaves, loss.weights, leaves)
    event_weights = loss.weights * status
    lower, earlier = up_to(leaves, event_weights, leaves - 1) - up_to(leaves, event_weights, enters)
    agreeing, pairs = status * outranked + earlier - lower, status * at_risk + earlier
    total = max(loss.weights @ pairs, TINY)
    return 2 * loss.weights * (agreeing - pairs * (loss.weights @ agreeing) / total) / total


def partial_deviance_influence(loss: Cox, eta: Array) -> Array:
    """Each row's influence on a Cox deviance per unit of weight: through its own event, and the others' risk sets."""
    risks = loss.risk_sets().at(eta)
    sets, gain = risks.sets, -risks.expected
    log_hazard = sets.by_time(risks.log_jumps() + np.log(sets.tied * (1 - sets.fraction)))[sets.time_of] / sets.tied
    own_term = eta[sets.events] + log_hazard
    gain[sets.events] += own_term + (sets.tied - 1) * np.log(sets.tied / np.maximum(sets.tied - 1, 1))
    return -2 * loss.normalised_weights * (gain - gain @ loss.normalised_weights)


def error_and_df(parts: Array, clusters: Array | None) -> tuple[float, float]:
    """A score's standard error, from each row's part, and its degrees of freedom, which are few if few parts matter.

    `clusters` are codes from 0, with none skipped.
    """
    totals, n = parts if clusters is None else np.bincount(clusters, parts), len(parts)
    if (count := len(totals)) < 2:
        return np.nan, np.nan
    shares = totals**2 / (totals @ totals + TINY)
    df = 2 / max(float(shares @ shares) - 1 / count, 2 / (count - 1))
    return float(np.sqrt(totals @ totals * count / (count - 1) * (n - 1) / n)), df
