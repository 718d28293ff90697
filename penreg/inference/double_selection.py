"""Estimates of some columns' coefficients in the full model, adjusted for controls that three lassos choose.

docs/inference.md gives the method and its evidence.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from penreg.arrays import TINY, Array
from penreg.errors import PenregError
from penreg.inference.scaled_lasso import ScaledLasso
from penreg.losses.equations import Equations
from penreg.losses.gaussian import Gaussian
from penreg.losses.protocols import Glm, WorkingWeights
from penreg.matrix import store
from penreg.model.fit_warnings import warn_of_fits
from penreg.path.incidental import WithoutIncidentalBias, without_incidental_bias
from penreg.path.method import Method, unpenalised
from penreg.path.settings import Settings
from penreg.path.standardisation import Standardisation
from penreg.penalties.elastic_net import ElasticNet
from penreg.posterior.absorbed import informative_rows
from penreg.posterior.columns import Conditioned, raw_columns
from penreg.posterior.normal import NO_INFORMATION, Posterior, Undetermined, sampling_posterior
from penreg.posterior.sandwich import Vcov
from penreg.problem.objective import Point
from penreg.problem.rows import Problem
from penreg.solvers.firth import firth_fit

# Multiples of sqrt(log(p) / n). The usual ones, above 1.5, miss controls that are each weak.
FOR_RESPONSE, FOR_TARGET = 1.2, 0.75
TYPICAL_COLUMNS = 20  # from which the effect of clusters on a score is judged
MOST_OF_ROWS = 0.8  # with more columns than this share of the rows, leverages are too near 1 to correct for
LARGEST_RANK_CHECK = 1000  # columns, whose cross-products take a fraction of a second to decompose
SPANNED = 1e-11  # an eigenvalue of the columns' correlations that is zero but for rounding
NO_WEIGHT = 1e-12  # of the largest working weight


class TooManyControls(PenregError):
    pass


class Separated(PenregError):
    pass


class Adjusted(NamedTuple):
    targets: Array  # those that have an estimate
    controls: Array
    posterior: Posterior | None = None  # whose last parameters are the targets'
    spare_rows: int = 0


class Chosen(NamedTuple):
    targets: Array
    controls: Array
    fit: Point  # the lasso with the targets
    eta: Array
    selects: bool  # otherwise that is the unpenalised fit already


def room_in(problem: Problem, absorbed: int = 0) -> float:
    """The most columns that its rows and events can bear."""
    return min(MOST_OF_ROWS * (problem.n - absorbed), problem.loss.count_events() or np.inf)


def _standardised(problem: Problem, factors: Array) -> Standardisation:
    return Standardisation(problem, Settings(ElasticNet(factors=factors), "mean"), by_moments=True)


class DoubleSelection:
    def __init__(self, problem: Problem, factors: Array | None, vcov: Vcov, room: float | None = None) -> None:
        """Of the penalty `factors`, only 0 and infinity count."""
        given = np.ones(problem.p) if factors is None else factors
        self.factors = np.where((given == 0) | np.isinf(given), given, 1.0)
        problem, self.vcov, self.absorbed = informative_rows(problem, vcov)
        self.problem, self.standardisation = problem, _standardised(problem, self.factors)
        task, self.loss = self.standardisation.task, problem.loss.need(WorkingWeights, "Double selection")
        self.room = room or room_in(problem, self.absorbed.rank)
        free = np.append(self.factors == 0, True)
        self.lasso = ScaledLasso(task.objective, task.usable, free, task.optimality.size, self.room / 2)
        self.unweighted = self.standardisation
        if problem.is_stratified:
            self.unweighted = _standardised(self._weighted(problem.loss.weights), self.factors)
        first = self._rescaled(self.lasso)
        # Every term starts from one fit, so its answer does not depend on which others are asked for.
        start = first.solve(self._level(FOR_RESPONSE, 1), task.start[0])
        self.start = _spread_out(start, problem.p)
        self.response_factor = self._cluster_factor(self._linear_predictor(start)) if self._heeds_clusters else 1.0
        self.null_space = self._null_space()

    @property
    def _heeds_clusters(self) -> bool:
        """A lasso that ignored them would keep many more controls. That biases any estimate but least squares'."""
        return self.vcov.clusters is not None and not self.problem.loss.quadratic

    def _cluster_factor(self, eta: Array, target: int | None = None) -> float:
        """How much clusters widen a typical control's score, in the lasso of the response or of a target."""
        penalised = np.flatnonzero((self.lasso.usable & ~self.lasso.free)[:-1])
        if not (self._heeds_clusters and len(penalised)):
            return 1.0
        columns = np.append(penalised[:: len(penalised) // TYPICAL_COLUMNS + 1], target or 0)
        weights = self.loss.working_weights(eta)
        x = self.problem.partialled(raw_columns(self.problem, columns), weights).T
        x -= (x @ weights / weights.sum())[:, None]
        residuals = self.problem.loss.weights * self.loss.score(eta)[0] if target is None else weights * x[-1]
        clusters = self.vcov.ways[0]
        ratios = [np.sum(np.bincount(clusters, each) ** 2) / (each @ each + TINY) for each in x[:-1] * residuals]
        return float(np.sqrt(max(np.median(ratios), 1)))

    def _level(self, multiple: float, targets: int) -> float:
        others = int(self.lasso.usable[:-1].sum()) - targets
        return multiple * float(np.sqrt(np.log(max(others, 2)) / self.problem.n))

    def _rescaled(self, lasso: ScaledLasso) -> ScaledLasso:
        """The lasso with each control penalised by what the unpenalised ones, and any strata, leave of it."""
        left = _left_after(self.unweighted, lasso.free & lasso.usable)
        return lasso.with_sizes(left * np.append(self.unweighted.scale / self.standardisation.scale, 1))

    def _null_space(self) -> Array:
        """Combinations of columns that are zero. A lasso need not choose all the columns of one."""
        columns = np.flatnonzero(self.lasso.usable[:-1])
        if not 0 < len(columns) < min(self.problem.n - 1, LARGEST_RANK_CHECK):
            return np.zeros((self.problem.p, 0))
        size = self.lasso.size[columns]
        values, vectors = np.linalg.eigh(self.lasso.objective.gram(columns) / size / size[:, None])
        null_space = np.zeros((self.problem.p, np.count_nonzero(values < SPANNED)))
        null_space[columns] = vectors[:, values < SPANNED]
        return null_space

    def adjusted(self, asked: Array, marginal: Array) -> Adjusted:
        """`marginal` columns, such as an interaction's main effects, are always controls."""
        return (
            Adjusted(asked[:0], asked[:0])
            if (found := self.chosen(asked, marginal)) is None
            else self._estimated(*found)
        )

    def chosen(self, asked: Array, marginal: Array, loadings: Callable[[int], Array] | None = None) -> Chosen | None:
        """None if no target has an estimate. `loadings` gives, for a target, factors on the controls' penalties."""
        if not len(targets := self._estimable(asked, marginal)):
            return None
        usable, free = self.lasso.usable.copy(), self.lasso.free.copy()
        usable[asked], free[marginal] = False, True
        of_controls = self._rescaled(replace(self.lasso, usable=usable, free=free))
        with_targets = replace(of_controls, usable=_marked(of_controls.usable, targets), free=_marked(free, targets))
        self._check_separation(with_targets)
        level = self._level(FOR_RESPONSE, len(targets)) * self.response_factor
        fits = [of_controls.solve(level, self.start), with_targets.solve(level, self.start)]
        eta = self._linear_predictor(fits[1])
        fits += self._explain(targets, of_controls, eta, loadings)
        chosen = free & usable
        for fit in fits:
            chosen[fit.columns[fit.coef[0] != 0]] = True
        chosen[targets] = False
        if len(controls := np.flatnonzero(chosen[:-1])) + len(targets) > self.room:
            raise TooManyControls(len(controls), int(self.room))
        return Chosen(targets, controls, fits[1], eta, bool((of_controls.usable & ~free).any()))

    def _estimable(self, asked: Array, marginal: Array) -> Array:
        """The columns that their own terms do not span, as they do an empty cell of an interaction."""
        targets, marginal = asked[self.lasso.usable[asked]], marginal[self.lasso.usable[marginal]]
        own = np.append(marginal, targets)
        kept = Conditioned.of(self.problem, own).kept if len(own) > 1 else own
        estimable = targets[np.isin(targets, kept)]
        if self.null_space.size and len(targets):
            loadings = np.linalg.svd(self.null_space[targets], compute_uv=False)
            if np.count_nonzero(loadings > np.sqrt(SPANNED)) > len(targets) - len(estimable):
                raise Undetermined(int(targets[np.abs(self.null_space[targets]).max(axis=1).argmax()]))
        return estimable

    def _check_separation(self, lasso: ScaledLasso) -> None:
        free = np.flatnonzero((lasso.free & lasso.usable)[:-1])
        if self.problem.loss.can_separate and unpenalised().path(self.problem.columns(free), None).diverging:
            raise Separated

    def _linear_predictor(self, fit: Point) -> Array:
        problem, (intercept, columns, slopes) = self.problem, self._on_data_scale(fit)
        eta = problem.x.product(columns, slopes[None]) + intercept
        return problem.with_effects(eta if problem.offset is None else eta + problem.offset)

    def _on_data_scale(self, fit: Point) -> tuple[float, Array, Array]:
        intercepts, columns, slopes = self.standardisation.to_data_scale(fit.columns, fit.coef[None].copy())
        return float(intercepts[0, 0]), columns, slopes[0, 0]

    def _explain(
        self, targets: Array, of_controls: ScaledLasso, eta: Array, loadings: Callable[[int], Array] | None
    ) -> list[Point]:
        """Each target's lasso on the controls, by least squares weighted with the fit's curvature."""
        if not self.problem.loss.quadratic:
            weighted = _standardised(self._weighted(self.loss.working_weights(eta)), self.factors)
            task, usable = weighted.task, of_controls.usable & weighted.task.usable
            of_controls = replace(of_controls, objective=task.objective, usable=usable, size=task.optimality.size)
            of_controls = of_controls.with_sizes(_left_after(weighted, of_controls.free & usable))
        level, nothing = self._level(FOR_TARGET, len(targets)), np.zeros(self.problem.p + 1)
        lassos = (replace(of_controls, objective=of_controls.objective.explaining(column)) for column in targets)
        if loadings is not None:
            lassos = (replace(lasso, size=lasso.size * loadings(column)) for lasso, column in zip(lassos, targets))
        return [
            lasso.solve(level * self._cluster_factor(eta, column), nothing) for lasso, column in zip(lassos, targets)
        ]

    def _weighted(self, weights: Array) -> Problem:
        """The columns, for least squares with these weights."""
        problem = self.problem
        rows = np.flatnonzero(weights > NO_WEIGHT * weights.max())
        loss = Gaussian().bind(np.zeros((1, len(rows))), weights[rows])
        if problem.is_stratified:
            matrix = store(problem.partialled(self._all_columns, weights)[rows].T, loss.normalised_weights)
        else:
            matrix = problem.x.rows(rows, loss.normalised_weights)
        return Problem(matrix, loss, None, problem.centring)

    @cached_property
    def _all_columns(self) -> Array:
        return raw_columns(self.problem, np.arange(self.problem.p))

    def _estimated(self, targets: Array, controls: Array, fit: Point, eta: Array, selects: bool) -> Adjusted:
        problem, count = self.problem, len(targets)
        conditioned = Conditioned.of(problem, np.append(controls, targets), eta)
        if len(lost := targets[~np.isin(targets, conditioned.kept)]):
            raise Undetermined(int(lost[0]))
        if isinstance(method := without_incidental_bias(unpenalised(), problem), WithoutIncidentalBias):
            return self._without_bias(method, targets, conditioned.kept)
        to_targets, refits = conditioned.back[-count:], problem.loss.classes and selects
        try:
            step, equations = (self._firth_refit if refits else self._one_step)(conditioned.x, eta)
            sandwich = self.absorbed.sandwich(self.vcov, equations, self.loss, conditioned, slice(-count, None))
        except np.linalg.LinAlgError:
            raise PenregError(NO_INFORMATION) from None
        vcov, covariance = sandwich.vcov, to_targets @ sandwich.covariance @ to_targets.T
        errors = np.sqrt(np.abs(covariance.diagonal()) + TINY)  # the targets may be on very different scales
        spare_rows = problem.n - conditioned.x.shape[1] - self.absorbed.rank
        found = Posterior(
            kept=targets,
            values=_spread_out(fit, problem.p)[targets] / self.standardisation.scale[targets] + to_targets @ step,
            root=vcov.root(covariance / errors / errors[:, None], np.diag(errors)),
            unsupported=np.zeros(count, bool) if sandwich.alone is None else sandwich.alone.decide(to_targets),
            df=vcov.df(self.loss, spare_rows),
            vcov=vcov.label,
            clusters=vcov.count,
            dispersion=np.nan,
            noise=np.nan,
        )
        return Adjusted(targets, conditioned.kept[:-count], found.with_clusters(sandwich, to_targets), spare_rows)

    def _without_bias(self, method: Method, targets: Array, columns: Array) -> Adjusted:
        """An absorbed binomial model's own fit on the controls and then the targets."""
        path = method.path(problem := self.problem.columns(columns), None)
        if path.diverging:
            raise Separated
        warn_of_fits([path], method, " on the chosen controls")
        found = sampling_posterior(problem, path, np.arange(len(columns)), self.vcov, method=method)
        return Adjusted(targets, columns[: -len(targets)], found, problem.n - len(columns) - self.absorbed.rank)

    def _firth_refit(self, x: Array, eta: Array) -> tuple[Array, Equations]:
        """Firth's logistic fit. Under a strong signal one step falls short, and a plain refit overshoots."""
        loss = self.loss.need(Glm, "Firth's refit")
        counted = loss
        if not (loss.y % 1).any():  # the weights are then no counts of trials, so their scale must not matter
            counted = loss.bind(loss.y, loss.weights / loss.weights.mean())
        refit = firth_fit(counted, x, eta, np.zeros(x.shape[1]))
        if not refit.converged:
            raise PenregError(NO_INFORMATION)
        return refit.coef, loss.equations(x, refit.eta)

    def _one_step(self, x: Array, eta: Array) -> tuple[Array, Equations]:
        """One Newton step from the lasso. A full refit would be biased away from zero."""
        equations = self.loss.equations(x, eta)
        step = np.linalg.solve(equations.information, equations.total_score())
        return step, self._after(equations, step)

    def _after(self, equations: Equations, step: Array) -> Equations:
        """The equations with their scores moved along the step, to first order, so that they sum to zero."""
        move, working = equations.x @ step, equations.working_weights
        if equations.residuals is None:
            return replace(equations, own_scores=equations.scores() - (working * move)[:, None] * equations.x)
        residuals, dispersion = equations.residuals - working * move, 1.0
        if not self.loss.known_dispersion:
            dispersion = float(residuals[0] ** 2 @ (1 / working)) / (len(move) - len(step))
        return replace(equations, residuals=residuals, dispersion=dispersion)


def _left_after(standardisation: Standardisation, free: Array) -> Array:
    """Each column's root mean square, after least squares on the `free` ones."""
    task, columns = standardisation.task, np.flatnonzero(free[:-1])
    size = task.optimality.size
    if not len(columns):
        return size
    products = task.objective.gram(columns, np.arange(len(size) - 1))
    explained = (products * (np.linalg.pinv(products[:, columns], SPANNED, hermitian=True) @ products)).sum(axis=0)
    return np.sqrt(np.maximum(size**2 - np.append(explained, 0), 0))


def _marked(mask: Array, columns: Array) -> Array:
    mask = mask.copy()
    mask[columns] = True
    return mask


def _spread_out(fit: Point, p: int) -> Array:
    coef = np.zeros(p + 1)
    coef[fit.columns] = fit.coef[0]
    return coef
