"""Double selection beside random effects.

The controls are chosen by least squares, on rows that the pilot's variances make independent. The mixed model is then
fitted on them.
"""

from __future__ import annotations

import numpy as np

from penreg.arrays import TINY, Array
from penreg.errors import ConvergenceWarning, warn
from penreg.inference.double_selection import Adjusted, DoubleSelection, Separated, room_in
from penreg.losses.gaussian import Gaussian
from penreg.matrix import store
from penreg.path.method import unpenalised
from penreg.posterior.bayesian import bayesian_posterior
from penreg.posterior.columns import raw_columns
from penreg.posterior.mixed.errors import are_spanned
from penreg.posterior.normal import Undetermined
from penreg.posterior.reml import Smoothness
from penreg.posterior.sandwich import Vcov
from penreg.posterior.tuned import as_path, integration_wanted, tuned
from penreg.problem.grouped import GroupedProblem
from penreg.problem.rows import Problem


class MixedSelection:
    def __init__(self, problem: GroupedProblem, factors: Array | None, vcov: Vcov, pilot: Smoothness) -> None:
        self.problem, self.vcov, self.blocks, groups = problem, vcov, pilot.blocks, problem.groups
        local = pilot.laplace(problem).local
        weights = np.maximum(local.loss.working_weights(local.eta), TINY)
        working = local.eta + local.loss.weights * local.loss.score(local.eta) / weights
        working -= 0 if local.objective.offset is None else local.objective.offset
        x = raw_columns(problem, np.arange(problem.p))[:, int(problem.intercept) :] - problem.centring * problem.mean
        # For each column, the fewest levels of a factor within which it is constant.
        self.levels = np.full(problem.p + 1 + problem.centring, problem.n)
        for factor in set(groups.factor_of):
            own = np.flatnonzero(are_spanned(x.T, groups, factor, np.empty((0, problem.n))))
            self.levels[own] = np.minimum(self.levels[own], groups.sizes[factor] - 1)
        x = problem.plain.partialled(np.column_stack([working[0], x]), weights).T
        white = groups.whitened(np.vstack([x, np.ones((int(problem.centring), problem.n))]), weights)
        loss = Gaussian().bind(white[:1], np.ones(white.shape[1]))
        factors = np.append(np.ones(problem.p) if factors is None else factors, np.zeros(int(problem.centring)))
        rows = Problem(store(white[1:], loss.normalised_weights), loss, None, intercept=False)
        self.selection = DoubleSelection(rows, factors, Vcov("classical"), room_in(problem))

    def _loadings(self, target: int) -> Array:
        """Between two columns that are constant within groups, chance gives the correlation of that many rows."""
        return np.sqrt(self.problem.n / np.maximum(self.levels, self.levels[target]))

    def adjusted(self, asked: Array, marginal: Array) -> Adjusted:
        if (found := self.selection.chosen(asked, marginal, self._loadings)) is None:
            return Adjusted(asked[:0], asked[:0])
        targets, columns = found.targets, np.append(found.controls[found.controls < self.problem.p], found.targets)
        problem, count = self.problem.columns(columns), len(columns)
        problem, fit = tuned(problem, np.arange(count), np.empty((0, count)), self.blocks, integration_wanted(problem))
        if len(lost := np.setdiff1d(np.arange(count - len(targets), count), fit.columns)):
            raise Undetermined(int(columns[lost[0]]))
        if (path := as_path(problem, unpenalised().settings, fit)).diverging:
            raise Separated
        if not fit.converged:
            warn(
                "The mixed model on the chosen controls did not converge. Simplify its random terms.",
                ConvergenceWarning,
            )
        posterior = bayesian_posterior(problem, path, fit, fit.laplace(problem), [], self.vcov, None)
        return Adjusted(targets, columns[posterior.kept[: -len(targets)]], posterior, problem.n - len(fit.columns))
