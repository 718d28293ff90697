"""REML with correlated effects; and for least squares, maximum likelihood and Satterthwaite's degrees of freedom."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from penreg.arrays import TINY, Array
from penreg.posterior.mixed.search import NUDGE, root_of_covariance, search
from penreg.posterior.mixed.spread import LEAST, Blocks, Spread
from penreg.posterior.reml import Reml, RemlTrial, Smoothness
from penreg.problem.grouped import GroupedProblem

FIRST_STEPS, LEAST_START = 3, 0.3  # of Fellner and Schall's update, for a start; and the least deviation that it gives
STEP = 1e-4  # in a parameter, for the criterion's gradient outside least squares


class MixedReml(Reml):
    """Its parameters are the spread's, and then any log strengths of smooths that are not `held`."""

    def __init__(self, problem: GroupedProblem, columns: Array, penalties: Array, blocks: Blocks) -> None:
        super().__init__(problem, columns, penalties)
        self.base, self.blocks, self.held = self.local, blocks, np.zeros(len(penalties))
        self.own_groups, self.restricted = problem.groups, True

    def spread(self, variances: Array | None = None) -> Spread:
        return Spread.of(self.own_groups, self.blocks, self.loss.working_weights(self.base.eta), variances)

    def trial(self, spread: Spread, point: Array | None = None) -> RemlTrial:
        """The penalised fit. Its effects are in units of their own deviations."""
        point = spread.parameters if point is None else point
        parameters, logs = np.split(point, [len(spread.parameters)])
        root, base, p = spread.root(parameters), self.base, len(self.columns)
        self.groups = spread.on(root)
        if self.loss.quadratic:  # the cross-products only turn
            score = np.append(base.score[:p], spread.turned(base.score[p:], root))
            local = replace(base, groups=self.groups, score=score, cross=spread.turned(base.cross, root))
        else:
            local = self._local(self.local.parameters)
        found = self._trial(np.append(logs if len(logs) else self.held, np.zeros(len(root))), local)
        if np.isfinite(found.criterion):
            self.local = found.laplace.local
        return found

    def first_spread(self, with_smooths: bool) -> Spread:
        """A start. `with_smooths`, it is REML's result for independent effects, whose strengths are then held."""
        spread, count = self.spread(), len(self.held)
        if with_smooths and count:
            self.groups = spread.on(spread.axes)
            self.local = self._local(self.base.parameters)
            logs = np.log(self.solve().ridges.max(axis=1) / self.penalties.max(axis=1))
            self.held, self.local = logs[:count], self.base
            return replace(spread, sd=np.maximum(np.exp(-logs[count:] / 2), LEAST_START))
        for _ in range(FIRST_STEPS):
            trial = self.trial(spread)
            squares, explained = (each.diagonal() for each in self._moments(spread, trial))
            spread = replace(
                spread, sd=np.maximum(spread.sd * np.sqrt(squares / np.maximum(explained, LEAST)), LEAST_START)
            )
            self.local = self.base
        return spread

    def dispersion_at(self, trial: RemlTrial) -> float:
        return trial.profiled.dispersion if self.restricted else trial.deviance / len(self.loss.weights)

    def _moments(self, spread: Spread, trial: RemlTrial) -> tuple[Array, Array]:
        """The effects' cross-products, and what those are expected to be. At the best spread the two agree."""
        laplace, effects = trial.laplace, trial.parameters[len(self.columns) :]
        assert laplace.system is not None
        explained = spread.explained(laplace.system.inverse)
        if self.restricted:
            explained -= spread.products(laplace.covariance @ laplace.on_effects, laplace.on_effects)
        return spread.products(effects, effects) / self.dispersion_at(trial), explained

    def value(self, trial: RemlTrial) -> float:
        assert trial.laplace.system is not None
        if self.restricted:
            return trial.criterion
        return float(len(self.loss.weights) * np.log(trial.deviance) + trial.laplace.system.log_determinant)

    def _gradient(self, spread: Spread, point: Array, trial: RemlTrial) -> Array:
        if not self.loss.quadratic:
            ends = [[self.trial(spread, point + move).criterion for move in (h, -h)] for h in STEP * np.eye(len(point))]
            return -np.diff(ends)[:, 0] / (2 * STEP)
        (squares, explained), count, laplace = self._moments(spread, trial), len(spread.parameters), trial.laplace
        p = len(self.columns)
        ridges = np.exp(point[count:, None]) * self.penalties[: len(point) - count, :p]
        of_coefs = trial.parameters[:p] ** 2 / self.dispersion_at(trial) + laplace.covariance.diagonal()
        of_smooths = (ridges * of_coefs - ridges / np.maximum(laplace.ridge[:p], TINY)).sum(axis=1)
        return np.append(spread.gradient(point[:count], 2 * (explained - squares)), of_smooths)

    def __call__(self, spread: Spread, point: Array) -> tuple[float, Array]:
        try:
            trial = self.trial(spread, point)
            return self.value(trial), self._gradient(spread, point, trial)
        except np.linalg.LinAlgError:
            return np.nan, point

    def best(self, spread: Spread, restricted: bool) -> tuple[Spread, RemlTrial, bool]:
        """The result, and whether it converged. Maximum likelihood holds the smooths' strengths."""
        self.restricted, logs = restricted, self.held if restricted else np.empty(0)
        with np.errstate(over="ignore", invalid="ignore"):  # a step too far is taken back
            spread, found = search(self, spread, logs, np.eye(len(logs)))
        self.held, self.local = found.point if restricted else self.held, self.base
        trial = self.trial(spread)
        self.check_noise(trial)
        return spread, trial, found.converged and trial.laplace.is_resolved

    def minus_twice_log_likelihood(self, trial: RemlTrial) -> float:
        """That of least squares, with the effects integrated out and without the smooths' penalties."""
        p, weights = len(self.columns), self.loss.weights
        deviance = trial.deviance - trial.laplace.ridge[:p] @ trial.parameters[:p] ** 2
        of_noise = len(weights) * (1 + np.log(2 * np.pi * deviance / len(weights) / trial.deviance))
        return float(self.value(trial) + of_noise - np.log(weights).sum())

    def sensitivities(self, restricted: bool) -> Array:
        """How the coefficients' covariance moves with each independent error in the variances, the noise's last."""
        self.restricted, spread = restricted, self.spread(1 / self.own_groups.precision)

        def derivatives(move: Array) -> Array:
            trial = self.trial(spread, spread.parameters + move)
            gradient = spread.steps * self._gradient(spread, spread.parameters + move, trial)
            return np.append(gradient, self.dispersion_at(trial) * trial.laplace.covariance)

        ends = np.array([[derivatives(move), derivatives(-move)] for move in NUDGE * np.diag(spread.steps)])
        hessian, jacobian = np.split((ends[:, 0] - ends[:, 1]) / (2 * NUDGE), [len(ends)], axis=1)
        rows = self.dispersion.spare_rows if restricted else len(self.loss.weights)
        of_noise = ends[0].mean(axis=0)[len(ends) :] * np.sqrt(2 / rows)
        return np.vstack([root_of_covariance(hessian).T @ jacobian, of_noise]).reshape(-1, *2 * (len(self.columns),))

    def result(
        self, spread: Spread, parameters: Array, dispersion: float, criterion: float, converged: bool
    ) -> Smoothness:
        """Independent terms on the spread's axes. `parameters` are as a trial's."""
        p, count = len(self.columns), len(self.held)
        units = spread.axes[np.abs(spread.axes).argmax(axis=0), np.arange(len(spread.sd))]
        sd = np.maximum(spread.sd, LEAST) * units
        return Smoothness(
            self.columns,
            self.scale,
            np.append(np.exp(self.held), 1 / sd**2)[:, None] * self.penalties,
            np.append(parameters[:p], parameters[p:] * np.repeat(sd, spread.groups.sizes)),
            np.append(np.zeros(count, bool), spread.vanished),
            np.eye(len(self.penalties)),
            criterion,
            dispersion,
            converged,
            spread.axes / units,
        )
