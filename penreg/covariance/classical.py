"""R's inference for a fit without a penalty, on well-scaled, independent columns."""

from __future__ import annotations

import contextlib
import warnings
from dataclasses import dataclass

import numpy as np

from penreg.arrays import Array
from penreg.covariance.columns import dense_columns, from_standard_units
from penreg.covariance.runaway import Runaway
from penreg.errors import PenregError
from penreg.losses.protocols import Glm
from penreg.path.method import unpenalised
from penreg.path.models import Path
from penreg.problem.rows import Problem


@dataclass(frozen=True)
class Classical:
    """The facts that summary.lm or summary.glm prints."""

    as_glm: bool
    family: str
    kept: Array  # the columns that have an estimate
    columns: list[str]
    table: Array
    quartiles: Array  # of the residuals
    weighted: bool
    dispersion: float
    df: int
    null_df: int
    deviance: float
    null_deviance: float
    aic: float
    iterations: int  # 0 where they are unknown


def deviances_at_own_dispersion(problem: Problem, path: Path) -> tuple[float, float]:
    """A model's deviance and the null model's, both at the model's theta, as R has them."""
    eta = path.predict(problem)[0]
    loss = problem.loss.need(Glm, "A deviance").held_at(eta)
    null = unpenalised().path(problem.columns(np.empty(0, int)).with_loss(loss), None)
    return 2 * loss.total * loss.value(eta), null.null_deviance


def classical_summary(
    problem: Problem, path: Path, kept: Array, as_glm: bool, weightless: int, runaway: Runaway | None
) -> Classical:
    """`weightless` rows had weight 0."""
    from scipy import stats

    eta = path.predict(problem)[0]
    free = problem.loss.need(Glm, "R's summary")
    loss = free.held_at(eta)
    least_squares = loss.quadratic
    exog, back = dense_columns(problem, kept, *problem.standard_units), from_standard_units(problem, kept)
    rank = exog.shape[1]
    if rank == 0:
        raise PenregError("The model has no coefficients.")
    estimate = np.append(path.intercepts[0, : int(problem.intercept)], path.slopes_on(kept)[0, 0])
    root = back @ np.linalg.pinv(np.linalg.qr(exog * np.sqrt(loss.working_weights(eta))[:, None], mode="r"))
    iterations = 2 if least_squares else 0
    # The count is that of R's algorithm, whose undamped steps can fail where ours do not.
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(ValueError):
        if not least_squares:
            start = np.linalg.solve(back, estimate)[None]
            iterations = loss.statsmodels_fit(loss.y[0], exog, problem.offset, start).fit_history["iteration"]
    df = problem.n - rank
    known_dispersion = loss.known_dispersion
    pearson = loss.residuals(eta, "pearson")[0]
    dispersion = loss.dispersion(eta, df)
    with np.errstate(divide="ignore", invalid="ignore"):
        error = np.sqrt(dispersion) * np.linalg.norm(root, axis=1)
        if runaway is not None:
            error[runaway.diverging] = np.nan
        statistic = estimate / error
    letter, law = ("z", stats.norm) if known_dispersion else ("t", stats.t(df))
    residuals = np.append(pearson, np.zeros(weightless))
    deviance, null_deviance = float(path.deviance[0]), path.null_deviance
    if loss.n_nuisance:
        deviance, null_deviance = deviances_at_own_dispersion(problem, path)
    return Classical(
        as_glm=as_glm or not least_squares,
        family=loss.family_name,
        kept=kept,
        columns=["Estimate", "Std. Error", f"{letter} value", f"Pr(>|{letter}|)"],
        table=np.column_stack([estimate, error, statistic, 2 * law.sf(np.abs(statistic))]),
        quartiles=np.quantile(residuals, [0, 0.25, 0.5, 0.75, 1]),
        weighted=bool(np.ptp(loss.weights) > 0 or weightless),
        dispersion=dispersion,
        df=df,
        null_df=problem.n - int(problem.intercept),
        deviance=deviance,
        null_deviance=null_deviance,
        aic=free.minus_twice_log_likelihood(eta) + 2 * rank,
        iterations=iterations,
    )
