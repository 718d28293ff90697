"""The default threshold of Huber's loss."""

from dataclasses import replace

import numpy as np

from penreg.arrays import Array
from penreg.losses.huber import Huber
from penreg.selection.cross_validation import cross_validate, held_out_predictions
from penreg.selection.splits import generator, random_folds
from penreg.solvers.method import Exact
from penreg.solvers.problem import Problem
from penreg.solvers.space import Options

EFFICIENT = 1.345  # 95% efficiency under normal errors
NORMAL_MAD = 1.482602218505602


def _median(values: Array, weights: Array) -> float:
    if weights.min() == weights.max():
        return float(np.median(values))
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def robust_scale(values: Array, weights: Array) -> float:
    """The normalised MAD. Where most values are tied it is 0, and the untied values give the scale."""
    deviations = np.abs(values - _median(values, weights))
    mad = _median(deviations, weights)
    if mad <= 1e-9 * deviations.max() and deviations.any():
        untied = deviations > (0 if mad == 0 else np.inf)
        mad = _median(deviations[untied], weights[untied]) if untied.any() else mad
    return NORMAL_MAD * mad


def default_threshold(problem: Problem, options: Options, penalised: bool) -> float:
    """1.345 times the scale of held-out residuals, from two rounds of a cross-validated pilot."""
    loss, weights = problem.loss, problem.loss.weights
    first = scale = robust_scale((loss.y - (0 if problem.offset is None else problem.offset))[0], weights) or 1.0
    if problem.n < 4:
        return EFFICIENT * scale
    folds = random_folds(problem.n, min(5, problem.n), None, generator(0))
    # The pilot only has to predict, so a coarse grid and tolerance serve.
    pilot = Exact(replace(options, nlambda=30 if options.alpha else None, lambda_min_ratio=None, dfmax=None, tol=1e-4))
    for _ in range(2):
        trial = problem.with_loss(Huber(EFFICIENT * scale).bind(loss.y, weights))
        lambdas = pilot.path(trial, None).lambdas if penalised else np.zeros(1)
        curve = cross_validate(trial, pilot, lambdas, folds[None], Huber.measures["huber"])
        eta = held_out_predictions(trial, [path.take([curve.best]) for path in curve.paths[0]], folds)
        scale = max(robust_scale((loss.y - eta[0])[0], weights), 1e-6 * first)
    return EFFICIENT * scale
