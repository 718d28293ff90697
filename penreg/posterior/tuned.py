"""A problem at its estimated strengths, variances and theta, by whichever likelihood suits it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.losses.negative_binomial import NegativeBinomial
from penreg.losses.tweedie import POWERS, EstimatedTweedie
from penreg.path.driver import from_solution
from penreg.path.models import Path
from penreg.path.settings import Settings
from penreg.posterior.mixed.fit import fit_mixed, integration_for
from penreg.posterior.mixed.marginal import THETA_REACH, has_marginal_likelihood
from penreg.posterior.mixed.spread import Blocks
from penreg.posterior.reml import Reml, Smoothness
from penreg.problem.data import Data
from penreg.problem.grouped import GroupedProblem
from penreg.problem.rows import Problem
from penreg.solvers.unpenalised import check_width

INFINITE = 1e6  # times the strength of a random term that has vanished, which then leaves its effects at rounding
# In log(theta). It is infinite past THETA_REACH above the log of the mean count, where the counts are all but Poisson.
THETA_GRID_START, THETA_GRID_STEP, LEAST_THETA, THETA_SETTLED = -1.0, 3.0, -8.0, 1e-3
POWER_SETTLED = 1e-3


def integration_wanted(problem: Problem, restricted: bool = True) -> str:
    """An unpenalised GLM integrates its random effects out. Least squares does unless it is `restricted`."""
    if not isinstance(problem, GroupedProblem) or not problem.groups.suit_lme4:
        return ""
    if problem.loss.quadratic and restricted:
        return ""
    return integration_for(problem) if has_marginal_likelihood(problem.loss) else ""


def tuned(
    problem: Problem, columns: Array, penalties: Array, blocks: Blocks, integration: str
) -> tuple[Problem, Smoothness]:
    """`penalties` has a row of weights for each of the smooths' penalties, on all the design's columns."""
    check_width(len(columns))
    try:
        if isinstance(problem.loss, NegativeBinomial):
            problem = _with_theta(
                problem, problem.loss, columns, penalties, is_start=bool(integration) and not len(penalties)
            )
        like = None
        if isinstance(problem.loss, EstimatedTweedie):
            problem, like = _with_power(problem, problem.loss, columns, penalties)
        if isinstance(problem, GroupedProblem) and (integration or len(blocks) < len(problem.groups.sizes)):
            problem, smoothness = fit_mixed(problem, columns, penalties, blocks, integration)
        else:
            smoothness = replace(like or Reml(problem, columns, penalties).solve(), blocks=blocks)
    except np.linalg.LinAlgError:
        raise PenregError(
            "REML has no solution, since the unpenalised columns are nearly collinear, or fit some rows perfectly. "
            'Drop the terms that do, or use penalty="ridge".'
        ) from None
    if isinstance(problem, GroupedProblem) and not problem.absorbs:
        precisions, vanished = smoothness.of_random_terms(problem.groups)
        precisions = np.where(vanished, INFINITE * precisions, precisions)
        problem = GroupedProblem(problem.plain, problem.groups.scaled(precisions))
    return problem, smoothness


def as_path(problem: Data, settings: Settings, found: Smoothness) -> Path:
    support = found.columns[found.columns < problem.p]
    slopes, level = found.parameters[: len(support)] / found.scale[support], problem.objective(found.scale).level
    intercept = found.parameters[len(support)] - problem.mean[support] @ slopes if problem.intercept else 0.0
    unknown = np.full(1, np.nan)
    known = Path(unknown, np.atleast_2d(intercept + level), support, slopes[None, None], unknown, unknown, 0, unknown)
    path = from_solution(problem, settings, known, found.violation)
    return path if found.violation is None else replace(path, unfinished=not found.converged)


def _with_power(
    problem: Problem, loss: EstimatedTweedie, columns: Array, penalties: Array
) -> tuple[Problem, Smoothness]:
    """A Tweedie problem at REML's power, and the result there. Each power is judged at its own best strengths."""
    from scipy.optimize import minimize_scalar

    tried: dict[float, Smoothness] = {}

    def criterion(power: float) -> float:
        nearest = tried[min(tried, key=lambda other: abs(other - power))] if tried else None
        at_power = problem.with_loss(loss.at_power(power))
        tried[power] = Reml(at_power, columns, penalties, None if nearest is None else nearest.is_separated).solve(
            nearest
        )
        return tried[power].criterion

    best = minimize_scalar(criterion, bounds=POWERS, options={"xatol": POWER_SETTLED}).x
    return problem.with_loss(loss.at_power(float(best))), tried[best]


def _with_theta(problem: Problem, loss: NegativeBinomial, columns: Array, penalties: Array, is_start: bool) -> Problem:
    """A negative binomial problem with theta held at REML's estimate.

    Each theta is judged at its own best strengths, since a wigglier curve or a larger variance can stand in for a small
    theta. That can also make two minima, so a grid comes first.
    """
    from scipy.optimize import minimize_scalar

    if loss.given_theta is not None and not loss.by_reml:
        return problem

    def held_at(log_theta: float) -> NegativeBinomial:
        return NegativeBinomial(float(np.exp(log_theta)), by_reml=True).bind(loss.y, loss.weights)

    if is_start:  # for a search by maximum likelihood
        return problem.with_loss(held_at(1.0))
    last: Smoothness | None = None

    def criterion(log_theta: float) -> float:
        nonlocal last
        held = held_at(log_theta)
        last = Reml(problem.with_loss(held), columns, penalties).solve(last)
        return last.criterion + held.saturated_deviance()

    top = THETA_REACH + np.log1p(loss.y.mean())
    grid = [LEAST_THETA, *np.arange(THETA_GRID_START, top - THETA_GRID_STEP, THETA_GRID_STEP), top + 1]
    at = int(np.argmin([criterion(each) for each in grid[1:-1]]))
    log_theta = minimize_scalar(criterion, bounds=(grid[at], grid[at + 2]), options={"xatol": THETA_SETTLED}).x
    return problem.with_loss(held_at(np.inf if log_theta > top else log_theta))
