"""Fit, then choose lambda: the first stage of other methods."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from penreg.arrays import Array
from penreg.path.method import Method
from penreg.path.models import Path
from penreg.problem.rows import Problem
from penreg.resampling.cross_validation import cross_validate, held_out_predictions
from penreg.resampling.longer_grid import carried_on
from penreg.resampling.plan import CvPlan


class Tuned(NamedTuple):
    model: Path
    held_out: Array  # each row's linear predictors there


def tune(problem: Problem, method: Method, plan: CvPlan, simplest: bool = False) -> Tuned:
    """At lambda.min; or if the `simplest` model is wanted, at lambda.1se."""
    folds, measure = plan.draw(problem).repeats, problem.loss.measures[problem.loss.default_measure]
    cross_validated = partial(cross_validate, problem, method, repeats=folds, measure=measure)
    path, curve = carried_on(problem, method, method.path(problem, None), cross_validated)
    at = curve.within_one_se if simplest else curve.best
    eta, _ = held_out_predictions(problem, [each.take([at]) for each in curve.paths[0]], folds[0])
    return Tuned(path.take([at]), eta[0])
