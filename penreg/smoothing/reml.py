"""REML (Wood, 2011): the strengths of some ridges that maximise the likelihood with the coefficients integrated out.

It knows nothing of bases. With S the sum of the ridges, H the Hessian and D the penalised deviance at its least, it
minimises  D + log|H + S| - log|S|  in the strengths' logarithms, by Newton's method. Where the dispersion is estimated,
it is profiled out, and D becomes (rows - unpenalised coefficients) log(D).
"""

from __future__ import annotations

import contextlib
from dataclasses import dataclass

import numpy as np

from penreg.arrays import TINY, Array
from penreg.errors import PenregError
from penreg.losses.protocols import WorkingWeights
from penreg.problem.groups import Groups
from penreg.problem.objective import Objective
from penreg.problem.row_objective import RowObjective
from penreg.problem.rows import Problem
from penreg.smoothing.posterior import LocalFit, Posterior, linear_predictor
from penreg.solvers.unpenalised import independent

# The criterion can have a minimum at a straight line and another at a curve, mostly on few rows, where a second search
# is cheap. Each starts with this share of a term's columns as its degrees of freedom. The first is about mgcv's.
FIRST_SHARE, SECOND_SHARE = 0.4, 0.65
SEARCHED_TWICE = 200_000  # values in the design
REACH = 25.0  # how far a log strength may move from its start, which leaves a term under 1e-9 degrees of freedom
LONGEST_STEP = 5.0  # in a log strength
SETTLED = 1e-5  # a gradient, which is in degrees of freedom
LEVELLING_OFF = 0.01  # a gradient below which a term that takes full steps towards infinity is on its way there
VANISHED = 10 * SETTLED  # degrees of freedom
LEAST_CURVATURE = 1e-7
MOST_STEPS, MOST_HALVINGS = 200, 20
INNER_SETTLED = 1e-14  # the fall in the penalised deviance that a Newton step expects, as a share of it
ROUNDING = 1e-11  # of the criterion
CANCELLED = 1e-6  # a residual sum of squares this small beside its anchor's has lost too many digits
NUDGE = 1e-3  # in the linear predictor, for the derivative of the curvature


@dataclass(frozen=True)
class Smoothness:
    """Each smooth's penalties come first, and then the random terms."""

    columns: Array  # of the design, with the intercept's
    scale: Array  # of the design's columns
    ridges: Array  # a row for each penalty at its strength, on the standardised coefficients and then the effects
    parameters: Array
    vanished: Array  # which penalties leave their columns no degrees of freedom
    hessian: Array  # of half the criterion, in the log strengths
    criterion: float
    dispersion: float
    converged: bool

    def standard_deviations(self, count: int) -> tuple[float, ...]:
        """The standard deviations of the last `count` terms, which are the random ones."""
        sd = np.where(self.vanished, 0, np.sqrt(self.dispersion / self.ridges.max(axis=1, initial=TINY)))
        return tuple(sd[len(sd) - count :].tolist())

    @property
    def fixed_ridge(self) -> Array:
        """The ridge for each column of the design, on the data's scale."""
        ridge = np.zeros(len(self.scale) + 1)
        ridge[self.columns] = self.ridges[:, : len(self.columns)].sum(axis=0)
        return ridge[:-1] * self.scale**2

    def posterior(self, problem: Problem) -> Posterior:
        """The posterior with the expected curvature, as mgcv's covariance has it."""
        local = LocalFit.at(problem.objective(self.scale), problem.groups, self.columns, self.parameters, expected=True)
        return Posterior(local, self.ridges.sum(axis=0))


@dataclass(frozen=True)
class _Trial:
    logs: Array
    posterior: Posterior
    parameters: Array
    deviance: float  # penalised
    criterion: float


class Reml:
    def __init__(self, problem: Problem, columns: Array, penalties: Array) -> None:
        """`penalties` has a row of weights for each, on the squared coefficients of all the design's columns."""
        self.scale = np.sqrt(np.where(problem.variance > 0, problem.variance, 1))
        self.objective, self.groups = problem.objective(self.scale), problem.groups
        self.loss = self.objective.loss.need(WorkingWeights, "REML")
        self.columns = _identified(self.objective, problem, columns, penalties.sum(axis=0) > 0)
        self.penalties = _with_random_terms(
            np.pad(penalties / self.scale**2, ((0, 0), (0, 1)))[:, self.columns], self.groups
        )
        self.penalised = self.penalties.sum(axis=0) > 0
        self.spare_rows = problem.n - np.count_nonzero(~self.penalised)
        if self.spare_rows < 1:
            raise PenregError(
                f"The model has {problem.n - self.spare_rows:,} unpenalised coefficients for {problem.n:,} rows, which "
                'leaves none for REML. Drop terms, or use penalty="lasso".'
            )
        parameters = np.zeros(self.penalties.shape[1])
        if problem.intercept:
            parameters[len(self.columns) - 1] = self.objective.start()[0]
        self.local = self._local(parameters)

    def _local(self, parameters: Array) -> LocalFit:
        return LocalFit.at(self.objective, self.groups, self.columns, parameters)

    def solve(self, start: Array | None = None) -> tuple[Smoothness, Array]:
        """The result, and its log strengths, from which a like problem can `start`."""
        found = self._search(start)
        has_smooths = self.penalised[: len(self.columns)].any()
        if start is None and has_smooths and self.objective.z.n * len(self.columns) <= SEARCHED_TWICE:
            with contextlib.suppress(np.linalg.LinAlgError):
                other = self._search(self._first_logs(SECOND_SHARE))
                if other[0].converged and other[0].criterion < found[0].criterion - LEVELLING_OFF:
                    return other
        return found

    def _search(self, start: Array | None) -> tuple[Smoothness, Array]:
        first = self._first_logs(FIRST_SHARE)
        with np.errstate(over="ignore", invalid="ignore"):  # a step too far is taken back
            trial, converged = self._trial(first if start is None else start, self.local), False
            for _ in range(MOST_STEPS):
                gradient, hessian = self._derivatives(trial)
                moving = (np.abs(gradient) > SETTLED / 100) & (np.abs(trial.logs - first) < REACH) | (
                    gradient * (trial.logs - first) > 0
                )
                if converged := not (np.abs(gradient[moving]) > SETTLED).any():
                    break
                step = np.zeros(len(first))
                step[moving] = _newton_step(gradient[moving], hessian[np.ix_(moving, moving)])
                if (
                    better := self._line_search(trial, np.clip(trial.logs + step, first - REACH, first + REACH))
                ) is None:
                    converged = np.abs(gradient[moving]).max() < LEVELLING_OFF
                    break
                trial = better
        ridges = np.exp(trial.logs)[:, None] * self.penalties
        found = Smoothness(
            self.columns,
            self.scale,
            ridges,
            trial.parameters,
            (ridges > 0) @ trial.posterior.edf < VANISHED,
            hessian / 2,
            trial.criterion,
            self._dispersion(trial.deviance),
            bool(converged),
        )
        return found, trial.logs

    def criterion_at(self, logs: Array, start: Array) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            return self._trial(logs, self._local(start)).criterion

    def _first_logs(self, share: float) -> Array:
        information = self.local.hessian.diagonal()
        if self.groups is not None:
            weights = self.loss.total * self.local.curvature.diagonal[0]
            information = np.append(information, self.groups.dummies.power(2).T @ weights)
        logs = []
        for weights in self.penalties:
            own = (weights > 0) & (information > 0)
            logs.append(np.quantile(np.log(information[own] / weights[own]), 1 - share) if own.any() else 0.0)
        return np.array(logs)

    def _dispersion(self, penalised_deviance: float) -> float:
        return 1.0 if self.loss.known_dispersion else penalised_deviance / self.spare_rows

    def _trial(self, logs: Array, local: LocalFit) -> _Trial:
        """The penalised fit at some strengths, by Newton's steps from a local fit."""
        ridge = np.exp(logs) @ self.penalties
        for _ in range(MOST_STEPS):
            posterior, score = Posterior(local, ridge), local.score - ridge * local.parameters
            step, before = posterior.solve(score[None])[0], local.deviance + ridge @ local.parameters**2
            deviance = before - score @ step
            if self.loss.quadratic and deviance > CANCELLED * before:
                break
            if (
                score @ step <= INNER_SETTLED * before + ROUNDING**2 * self.local.deviance
                or (better := self._descended(local, ridge, step, before)) is None
            ):
                break
            local = self._local(better)
        deviance = max(deviance, ROUNDING**2 * self.local.deviance, TINY)
        fit = deviance if self.loss.known_dispersion else self.spare_rows * np.log(deviance)
        criterion = fit + posterior.log_determinant - np.log(ridge[self.penalised]).sum()
        return _Trial(logs, posterior, local.parameters + step, deviance, float(criterion))

    def _descended(self, local: LocalFit, ridge: Array, step: Array, before: float) -> Array | None:
        for halvings in range(MOST_HALVINGS):
            trial = local.parameters + step / 2**halvings
            eta = linear_predictor(self.objective, self.groups, self.columns, trial)
            if 2 * self.loss.total * self.loss.value(eta) + ridge @ trial**2 <= before * (1 + ROUNDING):
                return trial
        return None

    def _line_search(self, trial: _Trial, target: Array) -> _Trial | None:
        for halvings in range(MOST_HALVINGS):
            with contextlib.suppress(np.linalg.LinAlgError):  # too weak a ridge on columns that are nearly aliased
                new = self._trial(trial.logs + (target - trial.logs) / 2**halvings, trial.posterior.local)
                if new.criterion < trial.criterion + (ROUNDING * abs(trial.criterion) if halvings == 0 else 0):
                    return new
        return None

    def _derivatives(self, trial: _Trial) -> tuple[Array, Array]:
        """The exact gradient. The Hessian leaves out how a GLM's weights move, which slows only the last digits."""
        posterior, dispersion = trial.posterior, self._dispersion(trial.deviance)
        ridges = np.exp(trial.logs)[:, None] * self.penalties
        shares, gradients = ridges / np.maximum(posterior.ridge, TINY), ridges * trial.parameters
        moves, sizes = -posterior.solve(gradients), gradients @ trial.parameters / dispersion
        gradient = sizes + (ridges * posterior.variances - shares).sum(axis=1)
        hessian = (
            np.diag(gradient) + 2 * gradients @ moves.T / dispersion - posterior.traces(ridges) + shares @ shares.T
        )
        if not self.loss.known_dispersion:
            hessian -= np.outer(sizes, sizes) / self.spare_rows
        if self.loss.quadratic:
            return gradient, hessian
        through_weights = self._through_weights(posterior, moves)
        return gradient + through_weights, hessian + np.diag(through_weights)

    def _through_weights(self, posterior: Posterior, moves: Array) -> Array:
        """The derivative of log|H + S| through H, along each of some moves in the parameters."""
        local, loss = posterior.local, self.loss
        if local.curvature.coupling is not None:
            in_eta = [
                linear_predictor(self.objective, self.groups, self.columns, local.parameters + move) - local.eta
                for move in moves
            ]
            lengths = NUDGE / (np.abs(in_eta).max(axis=(1, 2)) + NUDGE)
            ends = [
                [
                    Posterior(self._local(local.parameters + side * length * move), posterior.ridge).log_determinant
                    for side in (1, -1)
                ]
                for length, move in zip(lengths, moves)
            ]
            return -np.diff(ends)[:, 0] / (2 * lengths)
        nudge = NUDGE * np.minimum(np.abs(local.eta) + np.abs(local.eta).mean() / 100, 1) + TINY
        rise = (loss.curvature(local.eta + nudge).diagonal - loss.curvature(local.eta - nudge).diagonal) / (2 * nudge)
        by_row = loss.total * rise * posterior.row_variances()
        by_parameter = self.objective.z.correlate(self.columns, by_row)[0]
        return moves @ (by_parameter if self.groups is None else np.append(by_parameter, self.groups.sums(by_row)))


def _newton_step(gradient: Array, hessian: Array) -> Array:
    values, vectors = np.linalg.eigh(hessian)
    step = -vectors @ (gradient @ vectors / np.maximum(np.abs(values), LEAST_CURVATURE))
    # As a term goes straight the criterion levels off exponentially, and Newton's steps would all be of length 1.
    step[(step > 0.9) & (gradient < 0) & (gradient > -LEVELLING_OFF)] = LONGEST_STEP
    return step * min(1, LONGEST_STEP / np.abs(step).max())


def _identified(objective: RowObjective, problem: Problem, columns: Array, is_penalised: Array) -> Array:
    """The columns less the unpenalised ones that others span, and then the intercept's."""
    size = np.sqrt(problem.variance if problem.centring else problem.variance + problem.mean**2)
    free = columns[~is_penalised[columns] & (size[columns] > 0)]
    if len(free):
        free = free[independent(Objective.triangle(objective, free))]
    return np.sort([*free, *columns[is_penalised[columns]], *[problem.p] * problem.intercept]).astype(np.int64)


def _with_random_terms(penalties: Array, groups: Groups | None) -> Array:
    if groups is None:
        return penalties
    of_terms = np.repeat(np.eye(len(groups.sizes)), groups.sizes, axis=1)
    return np.block(
        [
            [penalties, np.zeros((len(penalties), of_terms.shape[1]))],
            [np.zeros((len(of_terms), penalties.shape[1])), of_terms],
        ]
    )
