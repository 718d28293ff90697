"""Whether a smooth's basis is large enough (Wood, 2017, section 5.9).

If it is too small, the pattern that it misses makes the residuals of neighbouring rows alike.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from penreg.arrays import CHUNK, TINY, Array, pieces
from penreg.design.smooths.tensor import Tensor
from penreg.model.model import Model
from penreg.model.typical import observed_variables
from penreg.path.models import Path
from penreg.prediction.smooth_parts import FittedSmooth, fitted_smooths

MOST_ROWS = 5000  # as in mgcv. Of more, a sample serves.
SHUFFLES = 999
NEIGHBOURS = 3  # of a row, on a surface
NUDGE = 1e-3  # of a variable's range, for a surface's slope


def k_check(model: Model, path: Path) -> pd.DataFrame:
    smooths, problem = fitted_smooths(model, path, "k_check()"), model.problem("k_check()")
    random, n = np.random.default_rng(0), problem.n
    rows = np.arange(n) if n <= MOST_ROWS else random.choice(n, MOST_ROWS, replace=False)
    residuals = problem.loss.residuals(path.predict(problem), "deviance").ravel()[rows]
    shuffled = np.array([random.permutation(residuals) for _ in range(SHUFFLES)])
    in_turn = np.arange(len(rows) - 1), np.arange(1, len(rows))
    of_any_line, table = _roughness(shuffled, *in_turn), []
    for each in smooths:
        x = observed_variables(model, each.smooth.inputs)
        assert x is not None
        if len(x) == 1:
            own, by_chance = _roughness(residuals[None, np.argsort(x[0, rows], kind="stable")], *in_turn), of_any_line
        else:
            pairs = _neighbours(_in_like_units(each, x[:, rows]))
            own, by_chance = _roughness(residuals[None], *pairs), _roughness(shuffled, *pairs)
        p_value = (1 + np.count_nonzero(by_chance <= own)) / (1 + SHUFFLES)
        table.append((each.coefficients.size, each.edf, own[0] / (np.mean(residuals**2) + TINY), p_value))
    labels = pd.Index([each.smooth.label for each in smooths], name="term")
    return pd.DataFrame(table, labels, ["k", "edf", "k_index", "p_value"])


def _roughness(residuals: Array, first: Array, second: Array) -> Array:
    """For each set of residuals, their variance as the differences within some pairs of rows estimate it."""
    parts = (residuals[part] for part in pieces(len(residuals), CHUNK / len(first)))
    return np.concatenate([np.mean((own.take(first, 1) - own.take(second, 1)) ** 2, axis=1) / 2 for own in parts])


def _in_like_units(fitted: FittedSmooth, x: Array) -> Array:
    """A tensor's variables have units of their own. As in mgcv, each range becomes as long as its mean slope."""
    smooth = fitted.smooth
    if not isinstance(smooth.basis, Tensor):
        return x
    lengths, values = np.ptp(x, axis=1), fitted.coefficients @ smooth.at(x)
    rises = [
        np.abs(fitted.coefficients @ smooth.at(x + step[:, None]) - values).mean() for step in np.diag(NUDGE * lengths)
    ]
    return (x - x.min(axis=1, keepdims=True)) * (np.array(rises) / (NUDGE * lengths**2 + TINY))[:, None]


def _neighbours(x: Array) -> tuple[Array, Array]:
    """Each row paired with those nearest to it."""
    from scipy.spatial import KDTree

    rows, count = np.arange(x.shape[1]), min(NEIGHBOURS, x.shape[1] - 1)
    nearest = np.asarray(KDTree(x.T).query(x.T, count + 1)[1])
    itself_last = np.argsort(nearest == rows[:, None], axis=1, kind="stable")  # among ties, it need not come first
    return np.repeat(rows, count), np.take_along_axis(nearest, itself_last[:, :count], axis=1).ravel()
