"""The default threshold of Huber's loss."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from penreg.arrays import Array
from penreg.losses.huber import EFFICIENT, Huber
from penreg.model.model import Training
from penreg.model.spec import Step
from penreg.path.method import Method, unpenalised
from penreg.path.settings import Settings
from penreg.problem.rows import Problem
from penreg.resampling.cross_validation import held_out_predictions, refit
from penreg.resampling.plan import AtMost, CvPlan
from penreg.resampling.tuning import tune

NORMAL_MAD = 1.482602218505602
FEWEST_ROWS = 4  # to hold some out
LEAST_SCALE = 1e-6  # of the response's own, for a pilot that fits exactly

# The pilot only has to predict, so few folds, a coarse grid and a loose tolerance serve.
PILOT_PLAN = CvPlan(AtMost(5))
PILOT_LAMBDAS, PILOT_TOL, ROUNDS = 30, 1e-4, 2
FREE_PILOT_TOL = 1.0  # without a penalty, it is of kkt's floor, which leaves seven digits


class EstimateHuberThreshold(Step):
    def prepare(self, training: Training) -> Training:
        problem = training.data
        assert isinstance(problem, Problem)
        huber = Huber(default_threshold(problem, training.method.settings), estimated=True)
        return replace(training, data=problem.with_loss(huber.bind(problem.loss.y, problem.loss.weights)))

    def after_update(self) -> tuple[Step, ...]:
        return ()  # the new arguments say whether there is one


def _median(values: Array, weights: Array) -> float:
    if weights.min() == weights.max():
        return float(np.median(values))
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def robust_scale(values: Array, weights: Array) -> float:
    """The normalised MAD. Where most values are tied it is 0, and the untied values give the scale."""
    deviations = np.abs(values - _median(values, weights))
    mad = _median(deviations, weights)
    if mad == 0 and deviations.any():
        mad = _median(deviations[deviations > 0], weights[deviations > 0])
    return NORMAL_MAD * mad


def _held_out(problem: Problem, pilot: Method) -> Array:
    if pilot.penalty.has_lambda:
        return tune(problem, pilot, PILOT_PLAN).held_out
    folds = PILOT_PLAN.draw(problem).repeats[0]
    paths = [refit(problem, pilot, None, folds.train(fold)) for fold in range(len(folds))]
    return held_out_predictions(problem, paths, folds)[0][0]


def default_threshold(problem: Problem, settings: Settings) -> float:
    """1.345 times the scale of held-out residuals, from two rounds of a cross-validated pilot."""
    y, weights = problem.loss.y, problem.loss.weights
    first = scale = robust_scale(problem.response_less_offset()[0], weights) or 1.0
    if problem.n < FEWEST_ROWS:
        return EFFICIENT * scale
    nlambda = PILOT_LAMBDAS if settings.penalty.selects else None
    pilot = Method(replace(settings.with_default_grid(), nlambda=nlambda, tol=PILOT_TOL))
    if not settings.penalty.has_lambda:
        pilot = unpenalised(replace(settings, tol=FREE_PILOT_TOL))
    for _ in range(ROUNDS):
        trial = problem.with_loss(Huber(EFFICIENT * scale).bind(y, weights))
        residuals = y - _held_out(trial, pilot)
        scale = max(robust_scale(residuals[0], weights), LEAST_SCALE * first)
    return EFFICIENT * scale
