"""95% intervals for validated scores."""

from __future__ import annotations

import numpy as np

from penreg.arrays import Array
from penreg.posterior.estimand import Estimates, as_ratio

LEVEL = 0.95
BETWEEN_FOLDS = "Standard errors between folds are Nadeau and Bengio's, which allow for the shared training rows."
SHARES = ("auc", "C", "class", "brier")
MOST_WIDENING = 3.0  # for a fit that appears perfect


def widening(name: str, apparent: float, validated: float) -> float:
    """Resamples come from a world in which a fit is as good as it appears, so their scores vary too little by this."""
    kind = name.partition("(")[0]
    if kind in ("calibration_intercept", "observed_expected"):
        return 1.0
    greater, less = (apparent, validated) if kind == "calibration_slope" else (validated, apparent)
    if kind in ("r2", "auc", "C"):
        greater, less = 1 - greater, 1 - less
    return max(1.0, greater / less) if MOST_WIDENING * less > max(greater, 0) else MOST_WIDENING


def limits(name: str, found: Estimates, on_own_scale: bool) -> Array:
    """The interval of the score of this name, within its range.

    A score of single rows is skewed. Its interval is then made `on_own_scale`, on which its range has no ends.
    """
    from scipy.special import expit, logit

    kind, (value, error, df) = name.partition("(")[0], found
    if kind.startswith("calibration"):
        return found.limits(LEVEL)
    if kind == "r2":
        return 1 - limits("mse", Estimates(1 - value, error, df), on_own_scale)[::-1]
    highest = 1 if kind in SHARES else np.inf
    if not on_own_scale:
        return np.clip(found.limits(LEVEL), 0, highest)
    if not 0 < value < highest:
        return np.full(2, np.nan)
    if kind in SHARES:
        return Estimates(logit(value), error / (value * (1 - value)), df).limits(LEVEL, expit)
    return Estimates(np.log(value), error / value, df).limits(LEVEL, as_ratio)
