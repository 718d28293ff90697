"""An unpenalised binomial fit with absorbed effects, by the scores of `problem/incidental.py`."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from penreg.arrays import TINY, Array
from penreg.losses.classes import Binary
from penreg.losses.equations import cross_products
from penreg.losses.protocols import Glm
from penreg.path.driver import from_solution
from penreg.path.method import Method
from penreg.path.models import Path
from penreg.path.standardisation import usable_columns
from penreg.problem.data import Data
from penreg.problem.group_system import GroupSystem
from penreg.problem.grouped import GroupedProblem
from penreg.problem.incidental import Incidental, conditioning_factor
from penreg.solvers.unpenalised import Unpenalised, check_width, independent

MOST_STEPS = 100
LONGEST_STEP = 3.0  # in a typical row's linear predictor
SETTLED = 1e-8  # likewise


def without_incidental_bias(method: Method, data: Data) -> Method:
    is_plain = isinstance(method.solver, Unpenalised) and not method.penalty.limited
    if not (is_plain and isinstance(data, GroupedProblem) and data.absorbs and isinstance(data.loss, Binary)):
        return method
    return WithoutIncidentalBias(method.settings, method.solver, factor=conditioning_factor(data))


@dataclass(frozen=True)
class WithoutIncidentalBias(Method):
    factor: int | None = field(kw_only=True)  # the one conditioned on

    def likelihood(self, problem: GroupedProblem) -> Incidental:
        return Incidental(problem.loss.need(Glm, "Absorbed effects"), problem.groups, self.factor)

    def path(self, data: Data, lambdas: Array | None) -> Path:
        assert isinstance(data, GroupedProblem)
        if self.penalty.has_lambda:
            return super().path(data, lambdas)
        usable = usable_columns(data, self.penalty)
        check_width(len(columns := np.flatnonzero(usable)))
        scale = np.sqrt(np.where(usable, data.variance, 1))
        columns = columns[independent((objective := data.objective(scale)).triangle(columns))]
        try:
            with np.errstate(all="ignore"):
                coef, eta, violation = _solved(self.likelihood(data), objective.z.block(columns), data.null_predictor)
        except np.linalg.LinAlgError:
            violation = np.nan
        if not violation <= self.settings.tol:  # as under separation, which the plain fit then reports
            plain = super().path(data, lambdas)
            return replace(plain, unfinished=not plain.diverging)
        unknown, slopes = np.full(1, np.nan), (coef / scale[columns])[None, None]
        path = from_solution(
            data,
            self.settings,
            Path(unknown, np.zeros((1, 1)), columns, slopes, unknown, unknown, 0, unknown),
            violation,
        )
        left = eta - replace(path, effects=None).predict(data)[0]
        effects = data.groups.normalised(data.effects_in(left)[None], data.loss.weights)
        return replace(path, effects=effects).with_deviance(data)


def _solved(likelihood: Incidental, x: Array, eta: Array) -> tuple[Array, Array, float]:
    """The coefficients of the rows of `x`, the whole linear predictor, and the largest score, by Fisher's scoring."""
    loss, groups, coef, last, share = likelihood.loss, likelihood.groups, np.zeros(len(x)), np.inf, 1.0
    for _ in range(MOST_STEPS):
        residuals, weights, _ = likelihood.at(eta := likelihood.with_effects(eta))
        system, within = GroupSystem(groups, weights), x.copy()
        groups.partialled(within, weights, system)
        step = np.linalg.solve(cross_products(within.T, weights), score := within @ residuals)
        move = step @ within + groups.spread(system.solve(groups.sums(residuals[None])))[0]
        length = float(np.sqrt(move**2 @ loss.normalised_weights))
        if length < SETTLED:
            return coef, eta, float(np.abs(score).max(initial=0)) / loss.total
        if np.isnan(length):
            break
        share, last = share / 2 if length > last else min(1.2 * share, 1), length  # the curvature is only approximate
        fraction = share * min(1, LONGEST_STEP / (length + TINY))
        coef, eta = coef + fraction * step, eta + fraction * move
    return coef, eta, np.inf
