"""Absorbed levels whose responses all lie at one end of their range, as zero counts do. The fit drops their rows.

Such a level's effect is infinite, so a pull stands in its place: negative for the lower end, positive for the upper.
Dropping one level's rows can leave another perfect, whose pull is weaker. A level that merely lost its rows has 0.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from penreg.arrays import Array
from penreg.design.values import Factor
from penreg.losses.base import Loss
from penreg.problem.groups import fitted_perfectly

LINK_LIMITS = np.array([-np.inf, np.inf, 0.0, 1.0])  # a link reaches a mean of 0 or 1 at one of these


class PerfectRows(NamedTuple):
    """The rows that were dropped, which an average still counts."""

    rows: Array  # their positions in the table
    weights: Array
    responses: Array


def find(factors: Sequence[Factor], loss: Loss) -> tuple[Array, tuple[dict[str, float], ...]]:
    """The rows that are kept, and for each factor, the pull of each level that is not."""
    kept, pulls = np.arange(len(loss.weights)), [np.zeros(len(each.levels)) for each in factors]
    for turn in itertools.count(1):
        masks = [fitted_perfectly(loss, kept, each.codes[kept]) for each in factors]
        if not np.any(masks):
            break
        for factor, own, mask in zip(factors, pulls, masks):
            own[factor.codes[kept[mask]]] = np.where(loss.y[0, kept[mask]] == loss.ends[0], -1, 1) / turn
        kept = kept[~np.any(masks, axis=0)]
    lost = (np.setdiff1d(each.codes, each.codes[kept]) for each in factors)
    return kept, tuple({f.levels[at]: float(own[at]) for at in codes} for f, own, codes in zip(factors, pulls, lost))


def limits(loss: Loss, pulls: Array) -> Array:
    """The linear predictor of rows with these pulls, a row for each factor. It is NaN where none is the strongest."""
    with np.errstate(all="ignore"):
        means = loss.mean(LINK_LIMITS[None])[0]
    lower, upper = (LINK_LIMITS[np.nanargmin(np.abs(means - end))] for end in (loss.ends[0], loss.ends[-1]))
    strongest = pulls.max(axis=0, initial=0) + pulls.min(axis=0, initial=0)
    return np.select([strongest < 0, strongest > 0], [lower, upper], np.nan)
