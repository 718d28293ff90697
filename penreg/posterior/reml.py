"""REML (Wood, 2011): the strengths of some ridges that maximise the likelihood with the coefficients integrated out.

It knows nothing of bases. With S the sum of the ridges, H the Hessian and D the penalised deviance at its least, it
minimises  D + log|H + S| - log|S|  in the strengths' logarithms, by Newton's method. Where the dispersion is estimated,
it is profiled out, and for least squares D becomes (rows - unpenalised coefficients) log(D).
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from penreg.arrays import TINY, Array
from penreg.errors import PenregError
from penreg.losses.base import Curvature
from penreg.losses.protocols import WorkingWeights
from penreg.path.method import unpenalised
from penreg.posterior.laplace import (
    CANCELLED,
    NUDGE,
    CurvatureOf,
    Laplace,
    LocalFit,
    linear_predictor,
    slope_of_curvature,
)
from penreg.posterior.reml_dispersion import Dispersion, Profiled
from penreg.posterior.strengths import other_dips
from penreg.problem.grouped import GroupedProblem, first_effects
from penreg.problem.groups import Groups
from penreg.problem.objective import Objective
from penreg.problem.row_objective import RowObjective
from penreg.problem.rows import Problem
from penreg.solvers.unpenalised import independent

# A search starts with this share of a term's columns as its degrees of freedom. The first is about mgcv's. The second
# is for a small GLM, whose weights move with the curve so much that a scan for other minima can miss one.
FIRST_SHARE, SECOND_SHARE = 0.4, 0.65
SEARCHED_TWICE = 200_000  # values in the design
LONGEST_STEP, SHORT_STEP = 5.0, 1.5  # in a log strength. Over a short step the Hessian changes about linearly.
SETTLED = 1e-5  # a gradient, which is in degrees of freedom
LEVELLING_OFF = 0.01  # a gradient below which a term that takes full steps towards infinity is on its way there
VANISHED = 10 * SETTLED  # degrees of freedom
HOLDING = 1e-5  # a ridge that keeps separated coefficients finite while the strengths are sought
LEAST_CURVATURE = 1e-7
MOST_STEPS, MOST_HALVINGS = 200, 20
INNER_SETTLED = 1e-14  # the fall in the penalised deviance that a Newton step expects, as a share of it
ROUNDING = 1e-11  # of the criterion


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
    axes: Array | None = None  # a column for each random term, which combines the formula's slopes into its own
    blocks: Sequence[Sequence[int]] = ()  # the random terms that are the axes of one term of the formula
    integration: str = ""  # how the effects were integrated out, if by maximum likelihood
    violation: float | None = None  # the largest score, where that is not the penalised deviance's
    is_separated: bool = False  # by the unpenalised columns

    def of_random_terms(self, groups: Groups) -> tuple[Array, Array]:
        """Each random term's precision, and whether it has vanished."""
        rows = groups.variance_places - groups.variance_places.max() - 1  # theirs are the last
        return self.ridges.max(axis=1, initial=TINY)[rows], self.vanished[rows]

    def standard_deviations(self, groups: Groups) -> list[float]:
        precisions, vanished = self.of_random_terms(groups)
        return np.where(vanished, 0, np.sqrt(self.dispersion / precisions)).tolist()

    @property
    def fixed_ridge(self) -> Array:
        """The ridge for each column of the design, on the data's scale."""
        ridge = np.zeros(len(self.scale) + 1)
        ridge[self.columns] = self.ridges[:, : len(self.columns)].sum(axis=0)
        return ridge[:-1] * self.scale**2

    def laplace(self, problem: Problem) -> Laplace:
        """The posterior with the expected curvature, as mgcv's covariance has it."""
        rows = problem
        if isinstance(problem, GroupedProblem) and problem.absorbs:
            rows = problem.profiled_at(self.columns, self.parameters / self.scale[self.columns])
        objective = rows.objective(self.scale)
        loss = objective.loss.need(WorkingWeights, "REML")

        def expected(eta: Array) -> Curvature:
            own = loss.curvature(eta)
            return Curvature(loss.working_weights(eta)[None] / loss.total) if own.coupling is None else own

        local = LocalFit.at(objective, rows.groups, self.columns, self.parameters, expected)
        return Laplace(local, self.ridges.sum(axis=0), problem.n_absorbed)


@dataclass(frozen=True)
class RemlTrial:
    logs: Array
    laplace: Laplace
    parameters: Array
    deviance: float  # penalised
    profiled: Profiled
    criterion: float


@dataclass(frozen=True)
class _Minimum:
    trial: RemlTrial
    hessian: Array
    converged: bool


class Reml:
    def __init__(self, problem: Problem, columns: Array, penalties: Array, is_separated: bool | None = None) -> None:
        """`penalties` has a row of weights for each, on the squared coefficients of all the design's columns.

        Whether the unpenalised columns separate the rows is found by a fit, unless it is given.
        """
        self.scale = np.sqrt(np.where(problem.variance > 0, problem.variance, 1))
        # Least squares takes absorbed effects out of its rows. A GLM has them as parameters with no penalty.
        self.objective, self.groups = problem.objective(self.scale), problem.groups if problem.hides_rows else None
        self.loss = self.objective.loss.need(WorkingWeights, "REML")
        self.columns = _identified(self.objective, problem, columns, penalties.sum(axis=0) > 0)
        self.penalties = _with_random_terms(
            np.pad(penalties / self.scale**2, ((0, 0), (0, 1)))[:, self.columns], self.groups
        )
        self.penalised = self.penalties.sum(axis=0) > 0
        self.n_kept = len(self.columns) if problem.absorbs else len(self.penalised)  # parameters in the result
        is_free = ~self.penalised & (np.arange(len(self.penalised)) < self.n_kept)
        if (unpenalised := int(np.count_nonzero(is_free)) + problem.n_absorbed) >= problem.n:
            raise PenregError(
                f"The model has {unpenalised:,} unpenalised coefficients for {problem.n:,} rows, which "
                'leaves none for REML. Drop terms, or use penalty="lasso".'
            )
        if is_separated is None:
            is_separated = _is_separated(problem, self.columns, self.penalised)
        self.holding = HOLDING * is_free * is_separated
        self.dispersion = Dispersion(self.loss, unpenalised)
        parameters = np.zeros(self.penalties.shape[1])
        if problem.intercept:
            parameters[len(self.columns) - 1] = self.objective.start()[0]
        if problem.absorbs and self.groups is not None:
            eta = linear_predictor(self.objective, self.groups, self.columns, parameters)
            parameters[self.n_kept :] = self.groups.best_effects(
                self.loss, eta, first_effects(self.groups, self.loss, eta)
            )
        self.curvature: CurvatureOf = self.loss.observed_curvature
        self.local = self._local(parameters)
        self.least_deviance = max(ROUNDING**2 * self.local.deviance, TINY)

    def _local(self, parameters: Array, kind: CurvatureOf | None = None) -> LocalFit:
        return LocalFit.at(self.objective, self.groups, self.columns, parameters, kind or self.curvature)

    def solve(self, like: Smoothness | None = None) -> Smoothness:
        """The result at the lowest minimum found. The search may start from that of a `like` problem."""
        start, local = self._first_logs(FIRST_SHARE), self.local
        if like is not None:
            logs = np.log((like.ridges.max(axis=1) + TINY) / (self.penalties.max(axis=1) + TINY))
            start = np.minimum(logs, start + LONGEST_STEP)  # off any plateau
            local = self._local(like.parameters) if len(like.parameters) == len(local.parameters) else local
        with np.errstate(over="ignore", invalid="ignore"):  # a step too far is taken back
            try:
                best = self._search(start, local)
            except np.linalg.LinAlgError:  # the solvers' curvature is positive in every row, so it is never singular
                self.curvature = self.loss.curvature
                best = self._search(start, self._local(local.parameters))
            starts = self._other_starts(best.trial)
            is_small_glm = not self.loss.quadratic and self.objective.z.n * len(self.columns) <= SEARCHED_TWICE
            if like is None and is_small_glm and self.penalised[: len(self.columns)].any():
                starts.append(self._first_logs(SECOND_SHARE))
            while starts:
                with contextlib.suppress(np.linalg.LinAlgError):
                    other = self._search(starts.pop(), best.trial.laplace.local)
                    if other.converged and other.trial.criterion < best.trial.criterion - LEVELLING_OFF:
                        best, starts = other, starts + self._other_starts(other.trial)
        trial = best.trial
        if not best.converged:
            self.check_noise(trial)
        ridges = np.exp(trial.logs)[:, None] * self.penalties
        return Smoothness(
            self.columns,
            self.scale,
            ridges[:, : self.n_kept],
            trial.parameters[: self.n_kept],
            (ridges > 0) @ trial.laplace.edf < VANISHED,
            best.hessian / 2,
            trial.criterion,
            trial.profiled.dispersion,
            best.converged,
            is_separated=bool(self.holding.any()),
        )

    def check_noise(self, trial: RemlTrial) -> None:
        if self.groups is not None and not self.groups.are_absorbed and trial.deviance <= self.least_deviance:
            raise PenregError(
                "The terms fit the response exactly, as when it is constant within groups, so there is no noise to "
                "estimate. Keep one row for each group, and drop its random effect."
            )

    def _other_starts(self, trial: RemlTrial) -> list[Array]:
        def of_deviance(change: Array) -> Array:
            if self.loss.known_dispersion:
                return change
            return trial.deviance / trial.profiled.dispersion * np.log(np.maximum(1 + change / trial.deviance, TINY))

        ridges = np.exp(trial.logs)[:, None] * self.penalties
        return [trial.logs + step for step in other_dips(trial.laplace, ridges, trial.parameters, of_deviance)]

    def _search(self, start: Array, local: LocalFit) -> _Minimum:
        """Newton's method, downhill from some log strengths."""
        trial, last = self._trial(start, local), None
        if not len(start):
            return _Minimum(trial, np.empty((0, 0)), True)
        for _ in range(MOST_STEPS):
            gradient, hessian = self.derivatives(trial)
            moving = (np.abs(gradient) > SETTLED / 100) | (gradient * (trial.logs - start) > 0)
            if not (np.abs(gradient) > SETTLED).any():
                break
            step, curvature = np.zeros(len(start)), hessian
            if last is not None and not self.loss.quadratic:
                curvature = _with_secant(hessian, trial.logs - last[0], gradient - last[1], last[2])
            last = trial.logs, gradient, hessian
            step[moving] = _newton_step(gradient[moving], curvature[np.ix_(moving, moving)])
            if (better := self._line_search(trial, trial.logs + step)) is None:
                break
            trial = better
        return _Minimum(trial, hessian, trial.laplace.is_resolved and bool((np.abs(gradient) < LEVELLING_OFF).all()))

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

    def _trial(self, logs: Array, local: LocalFit) -> RemlTrial:
        """The penalised fit at some strengths, by Newton's steps from a local fit."""
        ridge = np.exp(logs) @ self.penalties + self.holding
        for _ in range(MOST_STEPS):
            try:
                laplace = Laplace(local, ridge)
            except np.linalg.LinAlgError:  # far from the fit, the observed Hessian need not be positive
                laplace = Laplace(self._local(local.parameters, self.loss.curvature), ridge)
            score = local.score - ridge * local.parameters
            step, before = laplace.solve(score[None])[0], local.deviance + ridge @ local.parameters**2
            deviance = before - score @ step
            if self.loss.quadratic and deviance > CANCELLED * before:
                break
            if (
                score @ step <= INNER_SETTLED * before + self.least_deviance
                or (better := self._descended(local, ridge, step, before)) is None
            ):
                break
            local = self._local(better)
        deviance = max(deviance, self.least_deviance)
        profiled = self.dispersion.at(deviance)
        criterion = profiled.criterion + laplace.log_determinant - np.log(ridge[self.penalised]).sum()
        return RemlTrial(logs, laplace, local.parameters + step, deviance, profiled, float(criterion))

    def _descended(self, local: LocalFit, ridge: Array, step: Array, before: float) -> Array | None:
        for halvings in range(MOST_HALVINGS):
            trial = local.parameters + step / 2**halvings
            eta = linear_predictor(self.objective, self.groups, self.columns, trial)
            if 2 * self.loss.total * self.loss.value(eta) + ridge @ trial**2 <= before * (1 + ROUNDING):
                return trial
        return None

    def _line_search(self, trial: RemlTrial, target: Array) -> RemlTrial | None:
        for halvings in range(MOST_HALVINGS):
            with contextlib.suppress(np.linalg.LinAlgError):  # too weak a ridge on columns that are nearly aliased
                new = self._trial(trial.logs + (target - trial.logs) / 2**halvings, trial.laplace.local)
                if new.criterion < trial.criterion + (ROUNDING * abs(trial.criterion) if halvings == 0 else 0):
                    return new
        return None

    def derivatives(self, trial: RemlTrial) -> tuple[Array, Array]:
        """The exact gradient. The Hessian leaves out most of how a GLM's weights move."""
        laplace, dispersion = trial.laplace, trial.profiled.dispersion
        ridges = np.exp(trial.logs)[:, None] * self.penalties
        shares, gradients = ridges / np.maximum(laplace.ridge, TINY), ridges * trial.parameters
        moves, sizes = -laplace.solve(gradients), gradients @ trial.parameters / dispersion
        gradient = sizes + (ridges * laplace.variances - shares).sum(axis=1)
        hessian = np.diag(gradient) + 2 * gradients @ moves.T / dispersion - laplace.traces(ridges) + shares @ shares.T
        hessian -= np.outer(sizes, sizes) / trial.profiled.curvature
        if self.loss.quadratic:
            return gradient, hessian
        through_weights = self._through_weights(laplace, moves)
        if laplace.local.curvature.diagonal.min() < 0 and np.abs(through_weights).max() > self.penalised.sum():
            raise np.linalg.LinAlgError("The search is heading for a singular Hessian, where Laplace's method fails.")
        # That part grows with a weak penalty, and fades again as the penalty comes to dominate its columns.
        dominance = (ridges * moves**2).sum(axis=1) / np.maximum(-(gradients * moves).sum(axis=1), TINY)
        return gradient + through_weights, hessian + np.diag(through_weights * (1 - 2 * dominance))

    def _through_weights(self, laplace: Laplace, moves: Array) -> Array:
        """The derivative of log|H + S| through H, along each of some moves in the parameters."""
        local, loss = laplace.local, self.loss
        if local.curvature.coupling is not None:
            in_eta = [
                linear_predictor(self.objective, self.groups, self.columns, local.parameters + move) - local.eta
                for move in moves
            ]
            lengths = NUDGE / (np.abs(in_eta).max(axis=(1, 2)) + NUDGE)
            ends = [
                [
                    Laplace(self._local(local.parameters + side * length * move), laplace.ridge).log_determinant
                    for side in (1, -1)
                ]
                for length, move in zip(lengths, moves)
            ]
            return -np.diff(ends)[:, 0] / (2 * lengths)
        by_row = loss.total * slope_of_curvature(self.curvature, local.eta) * laplace.row_variances()
        by_parameter = self.objective.z.correlate(self.columns, by_row)[0]
        return moves @ (by_parameter if self.groups is None else np.append(by_parameter, self.groups.sums(by_row)))


def _with_secant(hessian: Array, step: Array, rise: Array, last_hessian: Array) -> Array:
    """The Hessian, with what it missed of the gradient's `rise` over the last step, by Davidon's update.

    With few events it can be out by more than a factor of two, and Newton's steps would then swing to and fro.
    """
    along = np.abs(hessian.diagonal()) * step
    if np.abs(step).max() > SHORT_STEP or along @ step <= 0:
        return hessian
    along, missed = along / (along @ step), rise - (hessian + last_hessian) @ step / 2
    return hessian + np.outer(missed, along) + np.outer(along, missed) - missed @ step * np.outer(along, along)


def _newton_step(gradient: Array, hessian: Array) -> Array:
    values, vectors = np.linalg.eigh(hessian)
    step = -vectors @ (gradient @ vectors / np.maximum(np.abs(values), LEAST_CURVATURE))
    # As a term goes straight the criterion levels off exponentially, and Newton's steps would all be of length 1.
    step[(step > 0.9) & (gradient < 0) & (gradient > -LEVELLING_OFF)] = LONGEST_STEP
    return step * min(1, LONGEST_STEP / np.abs(step).max())


def _is_separated(problem: Problem, columns: Array, penalised: Array) -> bool:
    """Whether the unpenalised columns separate the rows. Along that direction, log|H + S| would be only rounding."""
    free = columns[~penalised[: len(columns)] & (columns < problem.p)]
    if not (problem.loss.can_separate and len(free)):
        return False
    plain = problem.plain if isinstance(problem, GroupedProblem) and not problem.absorbs else problem
    return unpenalised().path(plain.columns(free), None).diverging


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
    if groups.are_absorbed:
        return np.pad(penalties, ((0, 0), (0, sum(groups.sizes))))
    places = groups.variance_places
    of_terms = np.repeat(np.eye(places.max() + 1)[:, places], groups.sizes, axis=1)
    return np.block(
        [
            [penalties, np.zeros((len(penalties), of_terms.shape[1]))],
            [np.zeros((len(of_terms), penalties.shape[1])), of_terms],
        ]
    )
