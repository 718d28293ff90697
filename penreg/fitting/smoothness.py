"""Choosing each smooth's smoothness and each random effect's variance, by REML."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from penreg.arrays import CHUNK, Array, pieces
from penreg.design.groupings import RandomEffect
from penreg.design.recipe import Layout, Recipe
from penreg.errors import ConvergenceWarning, PenregError, warn
from penreg.losses.cox import Cox
from penreg.losses.family import Family
from penreg.losses.negative_binomial import NegativeBinomial
from penreg.model.model import Training
from penreg.model.spec import Step
from penreg.path.driver import from_solution
from penreg.path.method import Method
from penreg.path.models import Path
from penreg.path.settings import Settings
from penreg.penalties.elastic_net import ElasticNet
from penreg.posterior.mixed.fit import LAPLACE, QUADRATURE, at_given_variances, fit_mixed, integration_for
from penreg.posterior.mixed.marginal import THETA_REACH, has_marginal_likelihood
from penreg.posterior.reml import Reml, Smoothness
from penreg.problem.data import Data
from penreg.problem.grouped import GroupedProblem
from penreg.problem.objective import ALIASED, LARGEST_GRAM
from penreg.problem.rows import Problem
from penreg.resampling.plan import AtMost, CvPlan
from penreg.resampling.tuning import tune
from penreg.solvers.unpenalised import check_width

MOST_OTHER_LEVELS = 3000  # beside the largest factor's: their dense block takes about a second in each step of REML
MOST_COX_LEVELS = 1000  # a partial likelihood couples every level with every other
# The pilot only has to find the columns that matter, so few folds, a coarse grid and a loose tolerance serve.
PILOT_PLAN, PILOT_LAMBDAS, PILOT_TOL = CvPlan(AtMost(5)), 30, 1e-4
MOST_PILOT_SHARE = 0.25  # of the rows, as its count of columns
MOST_LEFT = 0.25  # of a column's information beside the effects and the pilot's columns, if those are to hide it
INFINITE = 1e6  # times the strength of a random term that has vanished, which then leaves its effects at rounding
# In log(theta). It is infinite past THETA_REACH above the log of the mean count, where the counts are all but Poisson.
THETA_GRID_START, THETA_GRID_STEP, LEAST_THETA, THETA_SETTLED = -1.0, 3.0, -8.0, 1e-3


@dataclass(frozen=True)
class EstimateSmoothness(Step):
    select: bool
    restricted: bool = True  # least squares' variances are REML's

    def prepare(self, training: Training) -> Training:
        layout, problem = training.layout, training.data
        if not layout.by_reml:
            return training
        assert isinstance(problem, Problem)
        _check_size(problem, layout)
        penalties, method = _penalties(layout, self.select), training.method.settled(problem)
        factors = np.ones(problem.p) if method.penalty.factors is None else method.penalty.factors
        always_in = factors == 0 if method.penalty.has_lambda else np.isfinite(factors)
        if method.penalty.has_lambda:
            first = _estimated(replace(training, method=method), np.flatnonzero(always_in), penalties)
            always_in[_pilot_columns(first)] = True
        found = _estimated(training, np.flatnonzero(always_in), penalties, self._integration(problem, method))
        while method.penalty.has_lambda and len(
            hidden := _hidden_columns(found, np.flatnonzero(~always_in & np.isfinite(factors)))
        ):
            always_in[hidden] = True
            found = _estimated(training, np.flatnonzero(always_in), penalties)
        if found.smoothness is not None and not found.smoothness.converged:
            warn(
                "The search for the smoothness and variances did not converge, so they are not to be trusted. Drop any "
                "terms that fit some rows perfectly, alone or with the groups, simplify the random terms, or lower a "
                "smooth's k.",
                ConvergenceWarning,
            )
        return found

    def _integration(self, problem: Problem, method: Method) -> str:
        """An unpenalised GLM integrates its random effects out. Least squares does if it is asked to."""
        if not isinstance(problem, GroupedProblem) or method.penalty.has_lambda or method.penalty.limited:
            return ""
        is_asked = not (problem.loss.quadratic and self.restricted)
        return integration_for(problem) if is_asked and has_marginal_likelihood(problem.loss) else ""

    def after_update(self) -> tuple[Step, ...]:
        return ()  # the new formula says whether there is one


def solved_by_reml(training: Training) -> Path | None:
    """The fit itself, where there is no other penalty and so REML's own coefficients are the answer."""
    found, problem, method = training.smoothness, training.data, training.method
    if found is None or method.penalty.has_lambda or method.penalty.limited:
        return None
    return _as_path(problem, method.settled(problem).settings, found)


@dataclass(frozen=True)
class ByMarginalLikelihood(Method):
    """A GLM's coefficients are not those of its effects' mode, so a resample must integrate the effects out too."""

    like: Smoothness = field(kw_only=True)

    @property
    def promises_tol(self) -> bool:
        return self.penalty.has_lambda  # otherwise the search says whether it converged

    def path(self, data: Data, lambdas: Array | None) -> Path:
        penalty = self.penalty
        if penalty.has_lambda or penalty.fixed_ridge is None or not isinstance(data, GroupedProblem):
            return super().path(data, lambdas)
        columns = np.flatnonzero(np.ones(data.p) if penalty.factors is None else np.isfinite(penalty.factors))
        return _as_path(data, self.settings, at_given_variances(data, columns, penalty.fixed_ridge, self.like))


def _as_path(problem: Data, settings: Settings, found: Smoothness) -> Path:
    support = found.columns[found.columns < problem.p]
    slopes, level = found.parameters[: len(support)] / found.scale[support], problem.objective(found.scale).level
    intercept = found.parameters[len(support)] - problem.mean[support] @ slopes if problem.intercept else 0.0
    unknown = np.full(1, np.nan)
    known = Path(unknown, np.atleast_2d(intercept + level), support, slopes[None, None], unknown, unknown, 0, unknown)
    path = from_solution(problem, settings, known, found.violation)
    return path if found.violation is None else replace(path, unfinished=not found.converged)


def _check_size(problem: Problem, layout: Layout) -> None:
    if not layout.groupings:
        return
    largest = max(layout.groupings, key=lambda each: len(each.levels))
    others = sum(len(each.levels) for each in layout.groupings if each.factors != largest.factors)
    if (
        isinstance(problem.loss, Cox)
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
    own = [(place.columns, weights) for place in layout.by_reml for weights in place.term.penalties(select)]
    rows = np.zeros((len(own), len(layout.term_of)))
    for row, (columns, weights) in zip(rows, own):
        row[columns] = weights
    return rows


def _estimated(training: Training, columns: Array, penalties: Array, integration: str = "") -> Training:
    """The training at REML's strengths, with `columns` in the model."""
    problem, layout = training.data, training.layout
    assert isinstance(problem, Problem)
    check_width(len(columns))
    try:
        if isinstance(problem.loss, NegativeBinomial):
            problem = _with_theta(
                problem, problem.loss, columns, penalties, is_start=bool(integration) and not len(penalties)
            )
        if isinstance(problem, GroupedProblem) and (integration or len(layout.blocks) < len(layout.groupings)):
            problem, smoothness = fit_mixed(problem, columns, penalties, layout.blocks, integration)
        else:
            smoothness = replace(Reml(problem, columns, penalties).solve(), blocks=layout.blocks)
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
        assert isinstance(layout, Recipe)
        spreads = zip(layout.of_kind(RandomEffect), smoothness.standard_deviations(len(layout.groupings)))
        terms = [replace(term, sd=sd) for term, sd in spreads]
        axes = np.eye(len(terms)) if smoothness.axes is None else smoothness.axes
        for block in layout.blocks:
            for at, weights in zip(block, axes[np.ix_(block, block)].T):
                terms[at] = terms[at].along(weights)
        layout = layout.with_groupings(terms)
    method = training.method.with_penalty(fixed_ridge=smoothness.fixed_ridge)
    if integration in (LAPLACE, QUADRATURE) and type(method) is Method:
        method = ByMarginalLikelihood(method.settings, method.solver, like=smoothness)
    return replace(training, data=problem, method=method, layout=layout, smoothness=smoothness)


def _precisions(problem: GroupedProblem, smoothness: Smoothness) -> Array:
    precisions = smoothness.ridges[-len(problem.groups.sizes) :].max(axis=1)
    return np.where(smoothness.vanished[-len(precisions) :], INFINITE * precisions, precisions)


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


def _hidden_columns(training: Training, candidates: Array) -> Array:
    """The columns that the pilot missed because random effects stood in for them, and whose score shows it.

    Such a column is constant within groups, or has a random slope. Left out, its whole effect would count as variance.
    """
    problem, found = training.data, training.smoothness
    if found is None or not isinstance(problem, GroupedProblem):
        return candidates[:0]
    laplace, candidates = found.laplace(problem), candidates[problem.variance[candidates] > 0]
    local, statistics = laplace.local, np.full(len(candidates), np.nan)
    weights, residuals = (
        local.loss.total * local.curvature.diagonal[0],
        local.loss.weights * local.loss.score(local.eta)[0],
    )
    assert laplace.system is not None
    for part in pieces(len(candidates), 16 * CHUNK / problem.n):
        x = local.objective.z.block(candidates[part])
        whole, cross = x**2 @ weights, problem.groups.sums(x * weights)
        left = whole - (cross * laplace.system.solve(cross)).sum(axis=1)
        shared = local.objective.z.correlate(local.columns, x * weights) - cross @ laplace.on_effects.T
        own = left - (shared @ laplace.covariance * shared).sum(axis=1)
        is_hidden = (own < MOST_LEFT * whole) & (own > ALIASED * left)
        np.divide((x @ residuals) ** 2, found.dispersion * own, out=statistics[part], where=is_hidden)
    threshold = 2 + 2 * np.log(max(np.isfinite(statistics).sum(), 1))  # AIC's for one column, and rising as noise would
    return candidates[[np.nanargmax(statistics)]] if (statistics > threshold).any() else candidates[:0]
