"""Choosing each smooth's smoothness and each random effect's variance, by REML."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from penreg.arrays import CHUNK, Array, pieces
from penreg.design.groupings import RandomCurve, RandomEffect
from penreg.design.recipe import Layout, Recipe
from penreg.errors import ConvergenceWarning, PenregError, warn
from penreg.losses.cox import Cox
from penreg.losses.family import Family
from penreg.losses.tweedie import EstimatedTweedie
from penreg.model.model import Training
from penreg.model.spec import Step
from penreg.path.incidental import WithoutIncidentalBias
from penreg.path.method import Method
from penreg.path.models import Path
from penreg.penalties.elastic_net import ElasticNet
from penreg.posterior.mixed.fit import LAPLACE, QUADRATURE, at_given_variances
from penreg.posterior.reml import Smoothness
from penreg.posterior.tuned import as_path, integration_wanted, tuned
from penreg.problem.data import Data
from penreg.problem.group_system import MOST_DECOMPOSED
from penreg.problem.grouped import GroupedProblem
from penreg.problem.objective import ALIASED, LARGEST_GRAM
from penreg.problem.rows import Problem
from penreg.resampling.plan import AtMost, CvPlan
from penreg.resampling.tuning import tune
from penreg.solvers.sized.base import BySize

MOST_OTHER_LEVELS = 3000  # beside the largest factor's: their dense block takes about a second in each step of REML
FEWEST_TRIALS = 20  # in a binomial model's average absorbed group, below which its bias passes about 5%
MOST_COX_LEVELS = 1000  # a partial likelihood couples every level with every other
# The pilot only has to find the columns that matter, so few folds, a coarse grid and a loose tolerance serve.
PILOT_PLAN, PILOT_LAMBDAS, PILOT_TOL = CvPlan(AtMost(5)), 30, 1e-4
MOST_PILOT_SHARE = 0.25  # of the rows, as its count of columns
MOST_LEFT = 0.25  # of a column's information beside the effects and the pilot's columns, if those are to hide it


@dataclass(frozen=True)
class EstimateSmoothness(Step):
    select: bool
    restricted: bool = True  # least squares' variances are REML's

    def prepare(self, training: Training) -> Training:
        layout, problem = training.layout, training.data
        if isinstance(problem.loss, EstimatedTweedie):
            _check_power(training)
        elif not layout.by_reml:
            return training
        assert isinstance(problem, Problem)
        _check_size(problem, layout)
        _check_curves(layout, self.restricted)
        training = _with_plain_effects(training)
        penalties, method = _penalties(layout, self.select), training.method.settled(problem)
        factors = np.ones(problem.p) if method.penalty.factors is None else method.penalty.factors
        always_in = factors == 0 if method.penalty.has_lambda else np.isfinite(factors)
        if method.penalty.has_lambda:
            first = _estimated(replace(training, method=method), np.flatnonzero(always_in), penalties)
            always_in[_pilot_columns(first)] = True
        is_plain = not (method.penalty.has_lambda or method.penalty.limited)
        integration = integration_wanted(problem, self.restricted) if is_plain else ""
        found = _estimated(training, np.flatnonzero(always_in), penalties, integration)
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
        return found if layout.by_reml else replace(training, data=found.data)

    def after_update(self) -> tuple[Step, ...]:
        return ()  # the new formula says whether there is one


def solved_by_reml(training: Training) -> Path | None:
    """The fit itself, where there is no other penalty and so REML's own coefficients are the answer."""
    found, problem, method = training.smoothness, training.data, training.method
    if found is None or method.penalty.has_lambda or method.penalty.limited:
        return None
    return as_path(problem, method.settled(problem).settings, found)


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
        return as_path(data, self.settings, at_given_variances(data, columns, penalty.fixed_ridge, self.like))


def _check_power(training: Training) -> None:
    problem = training.data
    if not isinstance(problem, Problem):
        raise PenregError('family="tw" needs the rows in memory. Fit a sample, and pass its var_power to "tweedie".')
    if training.method.settled(problem).penalty.has_lambda or isinstance(training.method.solver, BySize):
        raise PenregError(
            'family="tw" estimates its power only with penalty="none". For a path, pass that fit\'s var_power to '
            'family="tweedie".'
        )


def _check_curves(layout: Layout, restricted: bool) -> None:
    if not (curves := layout.of_kind(RandomCurve)):
        return
    if not restricted:
        raise PenregError(f"{curves[0].source} is fitted by REML alone. Leave REML=False out.")
    if correlated := [block for block in _correlated(layout) if len(block) > 1]:
        label = layout.groupings[correlated[0][0]].label
        raise PenregError(
            f"Correlated effects are not offered beside {curves[0].source}. Write {label.replace(' | ', ' || ')}."
        )


def _correlated(layout: Layout) -> list[list[int]]:
    """The layout's blocks, with each column of a random curve apart."""
    found = []
    for block in layout.blocks:
        found += [[at] for at in block] if isinstance(layout.groupings[block[0]], RandomCurve) else [block]
    return found


def _with_plain_effects(training: Training) -> Training:
    """Beside smooths, a binomial model's absorbed effects are estimated as dummies are, with no correction."""
    method, problem = training.method, training.data
    if not isinstance(method, WithoutIncidentalBias):
        return training
    assert problem.groups is not None
    if (trials := problem.loss.total / (max(problem.groups.sizes) - 1)) < FEWEST_TRIALS:
        warn(
            f"The absorbed groups average {trials:.1f} trials, so the curves and slopes are too steep, by very roughly "
            "one part in that many. Beside smooths, nothing corrects that. Write each smooth as ns(x, 4), or make the "
            "effects random."
        )
    return replace(training, method=Method(method.settings, method.solver))


def _check_size(problem: Problem, layout: Layout) -> None:
    if not layout.groupings or (problem.absorbs and problem.loss.quadratic):
        return
    largest = max(layout.groupings, key=lambda each: len(each.levels))
    others = sum(len(each.levels) for each in layout.groupings if each.factors != largest.factors)
    if problem.absorbs and sum(each.n_effects for each in layout.groupings if each is not largest) > MOST_DECOMPOSED:
        raise PenregError(
            f"Beside those of {largest.label}, the absorbed effects have {others:,} levels, and for REML in a GLM "
            f"there must be under {MOST_DECOMPOSED:,}. Absorb fewer, or write each smooth as ns(x, 4)."
        )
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
    problem, smoothness = tuned(problem, columns, penalties, _correlated(layout), integration)
    loss = problem.loss
    has_density = isinstance(loss, EstimatedTweedie) or (isinstance(loss, Family) and loss.variance_power == 2)
    if isinstance(loss, Family) and has_density and not training.method.penalty.has_lambda:
        loss = loss.bind(loss.y, loss.weights)
        loss.reml_dispersion = smoothness.dispersion * problem.n / problem.total
        problem = problem.with_loss(loss)
    if isinstance(problem, GroupedProblem) and not problem.absorbs:
        assert isinstance(layout, Recipe)
        spreads = zip(layout.of_kind(RandomEffect), smoothness.standard_deviations(problem.groups))
        terms = [replace(term, sd=sd) for term, sd in spreads]
        axes = np.eye(len(terms)) if smoothness.axes is None else smoothness.axes
        for block in _correlated(layout):
            for at, weights in zip(block, axes[np.ix_(block, block)].T):
                terms[at] = terms[at].along(weights)
        layout = layout.with_groupings(terms)
    method = training.method.with_penalty(fixed_ridge=smoothness.fixed_ridge)
    if integration in (LAPLACE, QUADRATURE) and type(method) is Method:
        method = ByMarginalLikelihood(method.settings, method.solver, like=smoothness)
    return replace(training, data=problem, method=method, layout=layout, smoothness=smoothness)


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
    if found is None or not isinstance(problem, GroupedProblem) or problem.absorbs:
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
