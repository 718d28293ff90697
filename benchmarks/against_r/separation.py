"""A proof, by linear programming on R's design, of which coefficients have no finite estimate."""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import null_space, orth
from scipy.optimize import linprog


def constraints(kind, x, y, strata):
    """Two matrices. The likelihood never falls along a direction d if `rising @ d >= 0` and `level @ d == 0`."""
    nothing = x[:0]
    if kind == "binomial":
        return x * (2 * y - 1)[:, None], nothing
    if kind in ("poisson", "quasipoisson", "negbin"):
        return -x[y == 0], x[y > 0]
    if kind == "polr":  # the cut points come first, and stand for the intercept
        cuts, level = np.eye(int(y.max()) - 1), y.astype(int) - 1
        below, above = level < len(cuts), level > 0
        rising = np.block([[cuts[level[below]], -x[below, 1:]], [-cuts[level[above] - 1], x[above, 1:]]])
        return rising, rising[:0]
    if kind == "coxph":  # each event against each row at risk
        stop, start = y[:, -2], y[:, 0] if y.shape[1] == 3 else -np.inf
        at_risk = (stop >= stop[:, None]) & (start < stop[:, None]) & (strata == strata[:, None])
        events, others = np.nonzero(at_risk & (y[:, -1:] == 1))
        return x[events] - x[others], nothing
    return nothing, x


def diverging(kind, x, y, strata=None):
    """Which coefficients, and which rows' linear predictors, only the rows that are fitted perfectly determine."""
    x = x / np.maximum(np.abs(x).max(axis=0), 1e-300)
    rising, level = constraints(kind, x, y, strata)
    rising = np.unique(rising, axis=0)
    n, p = rising.shape
    # Each row scores up to 1 if the direction separates it, so the optimum separates all that can be.
    found = linprog(
        np.r_[np.zeros(p), -np.ones(n)],
        A_ub=sp.hstack([-rising, sp.eye_array(n)]),
        b_ub=np.zeros(n),
        A_eq=sp.hstack([level, sp.csr_array((len(level), n))]),
        b_eq=np.zeros(len(level)),
        bounds=[(None, None)] * p + [(0, 1)] * n,
    )
    if not found.success or not (separated := found.x[p:] > 0.5).any():
        return np.zeros(p, bool), np.zeros(len(x), bool)
    rest = np.vstack([rising[~separated], level, np.zeros((1, p))])
    free = null_space(orth(rest.T, 1e-9).T) if rest.any() else np.eye(p)
    moved = x @ free if kind != "polr" else x[:, 1:] @ free[p + 1 - x.shape[1] :]
    return np.abs(free).max(axis=1) > 1e-7, np.abs(moved).max(axis=1) > 1e-7
