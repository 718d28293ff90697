"""The steps that every path goes through, whatever its loss, penalty and solver."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from penreg.arrays import Array
from penreg.path.models import Path
from penreg.path.runaway import is_separated
from penreg.path.settings import Settings
from penreg.path.standardisation import Standardisation
from penreg.problem.data import Data
from penreg.problem.grouped import GroupedProblem
from penreg.problem.objective import ALIASED
from penreg.problem.rows import Problem
from penreg.solvers.grid import NLAMBDA, Grid, default_ratio
from penreg.solvers.solver import Solver
from penreg.solvers.task import Run
from penreg.solvers.unpenalised import confirmed

FEWEST = 5  # glmnet's rule never stops a path sooner
NEARLY_EXACT = 0.999  # an R-squared past which a deviance from cross-products starts to lose digits
DEVIANCE_TOL = 1e-7  # as a share of the deviance
LONGEST_RIDGE = 250  # its ridge grid often ends with the fit still changing, so ours goes on


def fit_path(data: Data, settings: Settings, solver: Solver, lambdas: Array | None) -> Path:
    """The models at given, decreasing lambdas; or else along the automatic grid."""
    standardisation = Standardisation(data, settings, solver.uses_moments)
    task, fewest, dfmax = standardisation.task, None, None
    if lambdas is None:
        own = solver.own_path(task, task.first_strength * (settings.lambda_min_ratio or 0))
        if own is not None:
            return _within_dfmax(_at_own_lambdas(standardisation, [own]), settings.dfmax)
        (lambdas, fewest), dfmax = _automatic_lambdas(standardisation), settings.dfmax
    grid = Grid(task, lambdas * standardisation.strength_per_lambda, fewest, dfmax)
    runs = grid.collect(_until_quota(standardisation, solver.runs(task, grid)))
    path = to_path(standardisation, lambdas[: sum(map(len, runs))], runs)
    return replace(path, cut_short=grid.cut_short, separated=grid.separated)


def _until_quota(standardisation: Standardisation, runs: Iterable[Run]) -> Iterator[Run]:
    quota, entered = standardisation.settings.quota, set[int]()
    for run in runs:
        yield run
        if quota is not None:
            columns = standardisation.on_columns([run])[0]
            terms = quota.term_of[columns[columns < len(quota.term_of)]]
            entered.update(terms[quota.eligible[terms]].tolist())
            if len(entered) >= quota.needed:
                return


def from_solution(data: Data, settings: Settings, known: Path, violation: float | None) -> Path:
    """The unpenalised model that REML has solved for already, with the certificates that any other fit gets."""
    penalty = replace(settings.penalty, factors=settings.penalty.excluded_only())  # so the null model is no second fit
    standardisation = Standardisation(data, replace(settings, penalty=penalty))
    columns, coefs = standardisation.to_coordinates(known)
    return to_path(standardisation, np.zeros(1), [confirmed(standardisation.task, columns, coefs[0], violation)])


def with_certain_deviance(path: Path, data: Data, settings: Settings) -> Path:
    """Solvers give the deviance as a by-product, which can lose its digits. The last model's residuals must agree."""
    if not isinstance(data, Problem) or path.effects is not None:  # groups' deviances come from residuals already
        return path
    if data.loss.quadratic and settings.penalty.fixed_ridge is None and path.dev_ratio[-1] < NEARLY_EXACT:
        return path  # nothing cancels, and a pass over the rows would add a sixth to a tall fit
    own = path.take([-1]).with_deviance(data).deviance[0]
    is_off = np.isfinite(own) and abs(path.deviance[-1] - own) > DEVIANCE_TOL * own
    return path.with_deviance(data) if is_off else path


def fit_sizes(data: Data, settings: Settings, solver: Solver, floor: float) -> Path | None:
    """The last model of each size down to the lambda `floor`, if the solver can find them without a search."""
    standardisation = Standardisation(data, settings)
    runs = solver.by_size(standardisation.task, floor * standardisation.strength_per_lambda, settings.dfmax)
    return None if runs is None else _at_own_lambdas(standardisation, runs)


def _automatic_lambdas(standardisation: Standardisation) -> tuple[Array, int]:
    """The grid, and how many of its lambdas must be solved before it may stop."""
    settings, data, first = standardisation.settings, standardisation.data, standardisation.first_lambda
    if first == 0 or not settings.penalty.has_lambda:
        return np.zeros(1), FEWEST
    count = settings.nlambda or NLAMBDA
    ratio = settings.lambda_min_ratio or default_ratio(data)
    length, fewest = count, FEWEST
    if not settings.penalty.selects and settings.nlambda is None and settings.lambda_min_ratio is None:
        length, fewest = LONGEST_RIDGE, NLAMBDA
    return first * ratio ** (np.arange(length) / max(count - 1, 1)), fewest


def _at_own_lambdas(standardisation: Standardisation, runs: Sequence[Run]) -> Path:
    strengths = np.concatenate([run.strengths for run in runs if run.strengths is not None])
    return to_path(standardisation, strengths / standardisation.strength_per_lambda, runs)


def _within_dfmax(path: Path, dfmax: int | None) -> Path:
    if dfmax is None or (path.df <= dfmax).all():
        return path
    return replace(path.take(np.arange(max(int((path.df > dfmax).argmax()), 1))), cut_short=True)


def _kkt_outside_basis(standardisation: Standardisation, lambdas: Array, columns: Array, coefs: Array) -> Array:
    """The solvers never see directions that a basis leaves out. If those are truly aliased, they have no score."""
    basis, optimality = standardisation.coordinates.basis, standardisation.task.optimality
    assert basis is not None
    scores = standardisation.column_objective.scores(columns, coefs)
    left_out = np.abs(scores.reshape(-1, scores.shape[-1]) @ basis.left_out).reshape(len(lambdas), -1).max(axis=1)
    widest = np.diff(basis.left_out.indptr).max()  # a term's largest singular value is at most the root of this
    excess = np.maximum(left_out - ALIASED * np.sqrt(widest) * optimality.spread, 0)
    return excess / optimality.scale(np.array([-1]), lambdas * standardisation.strength_per_lambda)


def to_path(standardisation: Standardisation, lambdas: Array, runs: Sequence[Run]) -> Path:
    columns, coefs = standardisation.on_columns(runs)
    kkt, basis = np.concatenate([run.kkt for run in runs]), standardisation.coordinates.basis
    if basis is not None and basis.left_out.shape[1]:
        kkt = np.maximum(kkt, _kkt_outside_basis(standardisation, lambdas, columns, coefs))
    intercepts, support, slopes = standardisation.to_data_scale(columns, coefs)
    deviance_per_value, ridge_values = 2 * standardisation.data.total, standardisation.task.objective.ridge_values
    path = Path(
        lambdas,
        intercepts,
        support,
        slopes,
        scale=standardisation.scale[support],
        deviance=deviance_per_value
        * np.concatenate([run.values - ridge_values(run.columns, run.coefs) for run in runs]),
        null_deviance=deviance_per_value * standardisation.task.null_value,
        kkt=kkt,
        n_ordinary=standardisation.penalty.n_ordinary,
        traces=tuple(trace / standardisation.loss_unit for run in runs for trace in run.traces),
        components=runs[-1].components,
        actions=runs[-1].actions,
        aliased=runs[-1].aliased,
        diverging=standardisation.diverging or any(run.diverging for run in runs),
        unfinished=any(run.unfinished for run in runs),
    )
    data = standardisation.data
    path = (_with_effects(path, data, runs) if isinstance(data, GroupedProblem) else path).with_best_nuisance(data)
    return replace(path, diverging=True) if is_separated(data, standardisation.penalty, path) else path


def _with_effects(path: Path, problem: GroupedProblem, runs: Sequence[Run]) -> Path:
    """The path with its groups' effects. Its deviance is that of the fitted values; the null model has no effects."""
    solved = [point.eta for run in runs for point in run.points]
    effects = problem.best_effects(path.each_prediction(problem), solved if len(solved) == len(path) else ())
    path = replace(path, effects=effects).with_deviance(problem)
    null = Problem(problem.x.columns(np.empty(0, int)), problem.loss, problem.offset, problem.centring)
    null_deviance = 2 * problem.total * Standardisation(null, Settings()).null_value
    return replace(path, null_deviance=null_deviance, within_deviance=path.null_deviance)
