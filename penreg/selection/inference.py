"""R's inference for a fit without a penalty, through statsmodels on well-scaled, independent columns."""

from __future__ import annotations

import warnings
from functools import partial
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.solvers.method import Exact
from penreg.solvers.path import Path
from penreg.solvers.problem import Problem
from penreg.solvers.space import Options
from penreg.solvers.storage import Dense

LARGEST_DENSE = 2**28


def dense_columns(problem: Problem, columns: Array, centre: Array, scale: Array) -> Array:
    """Some columns, dense, with a row for each observation and the intercept's column first."""
    if problem.n * len(columns) > LARGEST_DENSE:
        raise PenregError(
            f"statsmodels needs a dense matrix, and {problem.n:,} rows by {len(columns):,} columns is too large."
        )
    z = problem.x.standardised(centre - problem.x.shift, scale)
    return z.block(np.append(np.full(int(problem.intercept), problem.p), columns)).T


def infer(problem: Problem, path: Path, options: Options, as_glm: bool, weightless: int) -> dict[str, Any]:
    """The facts that summary.lm or summary.glm prints, as plain data. `weightless` rows had weight 0."""
    from scipy import stats
    from statsmodels.genmod import families

    loss, kept = problem.loss, np.setdiff1d(np.arange(problem.p), path.aliased)
    kept = kept if options.factors is None else kept[np.isfinite(options.factors[kept])]
    centre = problem.mean * problem.intercept
    scale = np.hypot(np.sqrt(problem.variance), problem.mean - centre) + 1e-300
    exog = dense_columns(problem, kept, centre, scale)
    rank, eta = exog.shape[1], problem.predict(path)[0]
    if rank == 0:
        raise PenregError("The model has no coefficients.")
    back = np.diag(1 / np.append(np.ones(int(problem.intercept)), scale[kept]))
    if problem.intercept:
        back[0, 1:] = -centre[kept] / scale[kept]
    estimate = np.append(path.intercepts[0, : int(problem.intercept)], path.slopes_on(kept)[0, 0])
    with warnings.catch_warnings(action="ignore"):  # separation and perfect fits are said elsewhere
        results = loss.unpenalised_model(loss.y[0], exog, problem.offset)
        if not loss.quadratic:
            iterations = results.fit_history["iteration"]
            # Its covariance lags one step behind its estimate, so take that step from ours.
            results = results.model.fit(np.linalg.solve(back, estimate), maxiter=1)
        covariance = back @ np.asarray(results.normalized_cov_params) @ back.T
    df = problem.n - rank
    known_dispersion = isinstance(loss.glm_family(), families.Binomial | families.Poisson)
    pearson = loss.residuals(eta, "pearson")[0]
    with np.errstate(divide="ignore", invalid="ignore"):
        dispersion = 1.0 if known_dispersion else float(pearson @ pearson / np.float64(df)) if df else np.nan
        error = np.sqrt(dispersion * covariance.diagonal())
        statistic = estimate / error
    letter, law = ("z", stats.norm) if known_dispersion else ("t", stats.t(df))
    residuals = np.append(pearson, np.zeros(weightless))
    return {
        "as_glm": as_glm or not loss.quadratic,
        "family": type(loss.glm_family()).__name__,
        "kept": kept.tolist(),
        "columns": ["Estimate", "Std. Error", f"{letter} value", f"Pr(>|{letter}|)"],
        "table": np.column_stack([estimate, error, statistic, 2 * law.sf(np.abs(statistic))]).tolist(),
        "quartiles": np.quantile(residuals, [0, 0.25, 0.5, 0.75, 1]).tolist(),
        "weighted": bool(np.ptp(loss.weights) > 0 or weightless),
        "dispersion": dispersion,
        "df": df,
        "null_df": problem.n - problem.intercept,
        "deviance": float(path.deviance[0]),
        "null_deviance": path.null_deviance,
        "aic": loss.minus_twice_log_likelihood(eta) + 2 * rank,
        "iterations": 2 if loss.quadratic else iterations,
    }


def profile_intervals(problem: Problem, facts: dict[str, Any], level: float) -> Array:
    """Where the deviance, with one coefficient held and the others refitted, rises by the chi-squared quantile."""
    from scipy.optimize import brentq
    from scipy.stats import norm

    exog = dense_columns(problem, np.array(facts["kept"], int), np.zeros(problem.p), np.ones(problem.p)).T
    eta = np.array(facts["table"])[None, :, 0] @ exog + (0 if problem.offset is None else problem.offset)
    root = np.sqrt(problem.loss.curvature(eta).diagonal[0])
    goal, limits = norm.ppf((1 + level) / 2), np.full((len(exog), 2), np.nan)
    for j, (estimate, error, *_) in enumerate(facts["table"]):
        rest, intercept = np.delete(exog, j, axis=0), problem.intercept and j > 0
        # Moving along the part of the column that the others cannot follow keeps each start near its answer.
        direction = exog[j] - np.linalg.lstsq((rest * root).T, exog[j] * root)[0] @ rest
        others = Problem(Dense.of(rest[int(intercept) :], problem.loss.share), problem.loss, eta, intercept)
        excess = partial(_rise, others, direction, facts, goal)
        for side, sign in enumerate((-1, 1)):
            far = (sign * goal * error * stretch for stretch in (1.1, 1.5, 3, 10, 100))
            if (beyond := next((move for move in far if excess(move) > 0), None)) is not None:
                limits[j, side] = estimate + brentq(excess, 0, beyond, xtol=1e-9 * min(error, abs(estimate) + 1))
    return limits


def _rise(others: Problem, direction: Array, facts: dict[str, Any], goal: float, move: float) -> float:
    assert others.offset is not None
    moved = Problem(others.x, others.loss, others.offset + move * direction, others.intercept)
    try:
        deviance = Exact(Options(factors=np.zeros(others.p), tol=1e-2)).path(moved, np.zeros(1)).deviance[0]
    except PenregError:  # outside the link's domain
        return goal
    return float(np.sqrt(max(deviance - facts["deviance"], 0) / facts["dispersion"])) - goal
