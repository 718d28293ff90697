"""Choosing each smooth's smoothness and each random effect's variance, by REML."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from penreg.arrays import Array
from penreg.design.recipe import Layout
from penreg.errors import ConvergenceWarning, PenregError, warn
from penreg.losses.family import Family
from penreg.losses.negative_binomial import NegativeBinomial
from penreg.model.model import Model, Training
from penreg.model.spec import Step
from penreg.path.method import Method
from penreg.penalties.elastic_net import ElasticNet
from penreg.problem.grouped import GroupedProblem
from penreg.problem.objective import LARGEST_GRAM
from penreg.problem.rows import Problem
from penreg.resampling.plan import AtMost, CvPlan
from penreg.resampling.tuning import tune
from penreg.smoothing.reml import Reml, Smoothness
from penreg.solvers.unpenalised import check_width

MOST_OTHER_LEVELS = 3000  # beside the largest factor's: their dense block takes about a second in each step of REML
MOST_COX_LEVELS = 1000  # a partial likelihood couples every level with every other
# The pilot only has to find the columns that matter, so few folds, a coarse grid and a loose tolerance serve.
PILOT_PLAN, PILOT_LAMBDAS, PILOT_TOL = CvPlan(AtMost(5)), 30, 1e-4
MOST_PILOT_SHARE = 0.25  # of the rows, as its count of columns
INFINITE = 1e6  # times the strength of a random term that has vanished, which then leaves its effects at rounding
# In log(theta). It is infinite past THETA_REACH above the log of the mean count, where the counts are all but Poisson.
THETA_GRID_START, THETA_GRID_STEP, LEAST_THETA, THETA_REACH, THETA_SETTLED = -1.0, 3.0, -8.0, 9.0, 1e-3


@dataclass(frozen=True)
class EstimateSmoothness(Step):
    select: bool

    def prepare(self, training: Training) -> Training:
        layout, problem = training.layout, training.data
        if layout is None or not layout.has_own_penalties:
            return training
        assert isinstance(problem, Problem)
        _check_size(problem, layout)
        penalties, method = _penalties(layout, self.select), training.method.settled(problem)
        factors = np.ones(problem.p) if method.penalty.factors is None else method.penalty.factors
        always_in = factors == 0 if method.penalty.has_lambda else np.isfinite(factors)
        if method.penalty.has_lambda:
            first = _estimated(replace(training, method=method), np.flatnonzero(always_in), penalties)
            always_in[_pilot_columns(first)] = True
        found = _estimated(training, np.flatnonzero(always_in), penalties)
        if found.smoothness is not None and not found.smoothness.converged:
            warn(
                "REML did not converge, so the smoothness and variances are not to be trusted. Drop any terms that fit "
                "some rows perfectly, alone or with the groups, or lower a smooth's k.",
                ConvergenceWarning,
            )
        return found

    def apply(self, model: Model) -> Model:
        """Beside random effects and without a penalty, REML's own coefficients replace the solver's.

        Effects that are hardly shrunk can stand in for the intercept, and for any column that is constant within
        groups. The gradient in those is then below the solver's tolerance, however wrong they are.
        """
        found, problem = model.trained().smoothness, model.trained().data
        if found is None or not isinstance(problem, GroupedProblem):
            return model
        if not model.is_unpenalised or model.info.limited or model.path.diverging:
            return model
        support, sizes = found.columns[found.columns < problem.p], problem.groups.sizes
        coefs, effects = np.split(found.parameters, [len(found.columns)])
        slopes = coefs[: len(support)] / found.scale[support]
        intercept = coefs[-1] - problem.mean[support] @ slopes if problem.intercept else 0.0
        path = replace(
            model.path,
            intercepts=np.atleast_2d(intercept + problem.objective(found.scale).level),
            support=support,
            slopes=slopes[None, None],
            scale=found.scale[support],
            effects=np.where(np.repeat(found.vanished[-len(sizes) :], sizes), 0, effects)[None],
        )
        return replace(model, path=path.with_deviance(problem))

    def after_update(self) -> tuple[Step, ...]:
        return ()  # the new formula says whether there is one


def _check_size(problem: Problem, layout: Layout) -> None:
    if (width := sum(smooth.width for smooth in layout.smooths)) > LARGEST_GRAM:
        raise PenregError(
            f"The smooths have {width:,} columns, and the limit is {LARGEST_GRAM:,}. Lower k, or merge the levels of "
            "by."
        )
    if not layout.groupings:
        return
    largest = max(layout.groupings, key=lambda each: len(each.levels))
    others = sum(len(each.levels) for each in layout.groupings if each.factors != largest.factors)
    if (
        problem.loss.strata is not None
        and (count := sum(len(each.levels) for each in layout.groupings)) > MOST_COX_LEVELS
    ):
        raise PenregError(
            f"A Cox model takes up to {MOST_COX_LEVELS:,} random levels, and this one has {count:,}. Use strata() or "
            "cluster() for the largest factor."
        )
    if others > MOST_OTHER_LEVELS:
        raise PenregError(
            f"Beside those of {largest.label}, the random effects have {others:,} levels, and the limit is "
            f"{MOST_OTHER_LEVELS:,}. Drop a factor, or absorb them all, as in y ~ x | a + b."
        )


def _penalties(layout: Layout, select: bool) -> Array:
    """A row for each penalty of each smooth, with its weight on each of the design's columns."""
    rows, width, first = [], len(layout.term_of), len(layout.ordinary.term_of)
    for smooth in layout.smooths:
        ridges, is_straight = smooth.ridges, ~smooth.ridges.any(axis=0)
        if select and len(ridges) and is_straight.any():
            ridges = np.vstack([ridges, is_straight])
        rows.append(np.pad(ridges, ((0, 0), (first, width - first - smooth.width))))
        first += smooth.width
    return np.vstack([np.empty((0, width)), *rows])


def _estimated(training: Training, columns: Array, penalties: Array) -> Training:
    """The training at REML's strengths, with `columns` in the model."""
    problem = training.data
    assert isinstance(problem, Problem)
    check_width(len(columns))
    try:
        if problem.loss.n_nuisance:
            problem = _with_theta(problem, columns, penalties)
        smoothness = Reml(problem, columns, penalties).solve()
    except np.linalg.LinAlgError:
        raise PenregError(
            "REML has no solution, since the unpenalised columns are nearly collinear, or fit some rows perfectly. "
            'Drop the terms that do, or use penalty="ridge".'
        ) from None
    if isinstance(loss := problem.loss, Family) and loss.variance_power == 2 and not training.method.penalty.has_lambda:
        loss = loss.bind(loss.y, loss.weights)
        loss.reml_dispersion = smoothness.dispersion * problem.n / problem.total
        problem = problem.with_loss(loss)
    if isinstance(problem, GroupedProblem):
        problem = GroupedProblem(problem.plain, replace(problem.groups, precision=_precisions(problem, smoothness)))
    method = training.method.with_penalty(fixed_ridge=smoothness.fixed_ridge)
    return replace(training, data=problem, method=method, smoothness=smoothness)


def _precisions(problem: GroupedProblem, smoothness: Smoothness) -> Array:
    precisions = smoothness.ridges[-len(problem.groups.sizes) :].max(axis=1)
    return np.where(smoothness.vanished[-len(precisions) :], INFINITE * precisions, precisions)


def _with_theta(problem: Problem, columns: Array, penalties: Array) -> Problem:
    """A negative binomial problem with theta held at REML's estimate.

    Each theta is judged at its own best strengths, since a wigglier curve or a larger variance can stand in for a small
    theta. That can also make two minima, so a grid comes first.
    """
    from scipy.optimize import minimize_scalar

    loss = problem.loss.need(NegativeBinomial, "")
    if loss.given_theta is not None and not loss.by_reml:
        return problem

    def held_at(log_theta: float) -> Problem:
        return problem.with_loss(NegativeBinomial(float(np.exp(log_theta)), by_reml=True).bind(loss.y, loss.weights))

    last: Smoothness | None = None

    def criterion(log_theta: float) -> float:
        nonlocal last
        held = held_at(log_theta)
        last = Reml(held, columns, penalties).solve(last)
        return last.criterion + held.loss.need(NegativeBinomial, "").saturated_deviance()

    top = THETA_REACH + np.log1p(loss.y.mean())
    grid = [LEAST_THETA, *np.arange(THETA_GRID_START, top - THETA_GRID_STEP, THETA_GRID_STEP), top + 1]
    at = int(np.argmin([criterion(each) for each in grid[1:-1]]))
    log_theta = minimize_scalar(criterion, bounds=(grid[at], grid[at + 2]), options={"xatol": THETA_SETTLED}).x
    return held_at(np.inf if log_theta > top else log_theta)


def _pilot_columns(training: Training) -> Array:
    """The ordinary columns of a cross-validated lasso, at lambda.1se."""
    problem, settings = training.data, training.method.settings
    assert isinstance(problem, Problem)
    most = min(
        int(MOST_PILOT_SHARE * min(problem.n, 2 * (problem.loss.count_events() or problem.n))), LARGEST_GRAM // 2
    )
    lasso = settings.penalty.on_same_columns(ElasticNet())
    pilot = Method(
        replace(
            settings.with_default_grid(),
            penalty=lasso,
            nlambda=PILOT_LAMBDAS,
            lambda_min_ratio=0.01,
            tol=PILOT_TOL,
            dfmax=most,
        )
    )
    return tune(problem, pilot, PILOT_PLAN, simplest=True).model.support
