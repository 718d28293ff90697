"""A GLM's likelihood with its random effects integrated out, by Laplace's approximation or by adaptive quadrature."""

from __future__ import annotations

from functools import cache, partial
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.losses.base import Loss
from penreg.losses.negative_binomial import NegativeBinomial
from penreg.losses.protocols import Glm
from penreg.losses.tweedie import saturated_log_likelihood
from penreg.posterior.laplace import linear_predictor, slope_of_curvature
from penreg.posterior.mixed.spread import Spread
from penreg.problem.group_system import GroupSystem
from penreg.problem.groups import Groups
from penreg.problem.row_objective import RowObjective

NODES = 25
# Past this deviation, a group of like responses has a posterior with a cliff on one side and a long tail on the other.
# Gauss's nodes miss it, and the trapezoid rule in asinh does not.
WIDE, ASINH_GRID = 3.0, np.linspace(-4, 4, 81)
THETA_REACH = 9.0  # past this above the log of the mean count, log(theta) is as good as infinite
NUDGE = 1e-3  # in the family's own parameter


def has_marginal_likelihood(loss: Loss) -> bool:
    if not (isinstance(loss, Glm) and loss.has_likelihood):
        return False
    return loss.known_dispersion or loss.quadratic or loss.family_name in ("Gamma", "InverseGaussian", "Gaussian")


@cache
def normal_nodes(count: int) -> tuple[Array, Array]:
    """Gauss and Hermite's nodes and weights, for the mean over a standard normal variable."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, weights / weights.sum()


def _rule(is_wide: bool) -> tuple[Array, Array]:
    """Nodes, and the logarithms of their weights in an integral over the line, divided by the root of 2 pi."""
    if is_wide:
        return np.sinh(ASINH_GRID), np.log(np.cosh(ASINH_GRID) * np.diff(ASINH_GRID)[0] / np.sqrt(2 * np.pi))
    nodes, weights = normal_nodes(NODES)
    return nodes, np.log(weights) + nodes**2 / 2


class Marginal:
    """Minus twice the log-likelihood, plus a ridge on the coefficients.

    Its parameters are the spread's, the coefficients, and any of the family's own: the log of a dispersion, or the
    root of 1 / theta, of which Poisson's limit is an ordinary point.
    """

    def __init__(self, objective: RowObjective, columns: Array, ridge: Array, by_quadrature: bool, eta: Array) -> None:
        """`eta` is any linear predictor that the family allows."""
        self.objective, self.columns, self.ridge, self.by_quadrature = objective, columns, ridge, by_quadrature
        self.loss, self.any_eta = objective.loss.need(Glm, "A marginal likelihood"), eta
        self.has_theta = isinstance(self.loss, NegativeBinomial) and bool(self.loss.n_dispersions)
        self.least_overdispersion = np.exp(-THETA_REACH) / (1 + self.loss.y.mean()) if self.has_theta else 0.0
        self.nodes, self.log_masses = _rule(is_wide=False)
        self.effects: Any = None  # the last modes, in units of their deviations
        self.residuals = np.empty(0)  # what the rows then added to the coefficients' score
        self._last: tuple[Any, Any] = None, None

    def suit(self, spread: Spread) -> bool:
        """Take the rule of quadrature that this spread needs, and say whether that is another."""
        count, is_wide = (
            len(self.nodes),
            self.by_quadrature and bool(self.loss.ends) and abs(spread.root(spread.parameters)[0, 0]) > WIDE,
        )
        self.nodes, self.log_masses = _rule(is_wide)
        return len(self.nodes) != count

    def own_parameter(self, dispersion: float) -> Array:
        if isinstance(self.loss, NegativeBinomial) and self.has_theta:
            return np.sqrt([max(1 / (self.loss.given_theta or 1) - self.least_overdispersion, 0)])
        return np.log([] if self.loss.known_dispersion else [dispersion])

    def theta(self, own: Array) -> float:
        return (
            np.inf if own[0] ** 2 < self.least_overdispersion else float(1 / (own[0] ** 2 + self.least_overdispersion))
        )

    def _family(self, own: Array) -> tuple[Glm, float]:
        """The loss, with any dispersion in its weights; and minus twice the saturated model's log-likelihood."""
        loss, y = self.loss, self.loss.y
        if self.has_theta:
            loss = NegativeBinomial(1 / (own[0] ** 2 + self.least_overdispersion)).bind(y, loss.weights)
        if loss.known_dispersion:
            whole = loss.minus_twice_log_likelihood(self.any_eta) - 2 * loss.n_dispersions
            return loss, whole - 2 * loss.total * loss.value(self.any_eta)
        loss = loss.bind(y, loss.weights / np.exp(own[0]))
        if loss.variance_power == 2:
            return loss, 2 * float((np.log(y) - saturated_log_likelihood(loss.weights, 2)).sum())
        return loss, float(np.log(2 * np.pi * loss.variance(y) / loss.weights).sum())

    def __call__(self, spread: Spread, point: Array) -> tuple[float, Array]:
        parameters, coefs, own = np.split(point, np.cumsum([len(spread.parameters), len(self.columns)]))
        if self._last[0] != own.tolist():
            self._last = own.tolist(), [self._family(own + move) for move in (0, NUDGE, -NUDGE)[: 1 + 2 * len(own)]]
        (loss, saturated), *nudged = self._last[1]
        groups, fixed = spread.on(spread.root(parameters)), linear_predictor(self.objective, None, self.columns, coefs)
        start = np.zeros(sum(groups.sizes)) if self.effects is None else self.effects
        try:
            effects = groups.best_effects(loss, fixed, start)
            integrate = partial(_by_quadrature, self.nodes, self.log_masses) if self.by_quadrature else _by_laplace
            value, residuals, relative, of_nudged = integrate(spread, groups, loss, fixed, effects, [*dict(nudged)])
        except np.linalg.LinAlgError:
            return np.nan, point
        if np.isfinite(value):
            self.effects, self.residuals = effects, residuals
        of_coefs = 2 * (self.ridge * coefs - self.objective.z.correlate(self.columns, residuals)[0])
        of_own = -np.diff([each + constant for each, (_, constant) in zip(of_nudged, nudged)]) / (2 * NUDGE)
        gradient = np.concatenate([spread.gradient(parameters, relative), of_coefs, of_own])
        return value + saturated + float(self.ridge @ coefs**2), gradient


# Each way to integrate gives: the deviance so integrated; the rows' parts of the coefficients' score; the gradient that
# `Spread.gradient` takes; and for each of some `nudged` losses, a number whose change is that deviance's.
Integral = tuple[float, Array, Array, list[float]]


def _observed_weights(loss: Glm, eta: Array) -> Array:
    return loss.total * loss.observed_curvature(eta).diagonal[0]


def _by_laplace(spread: Spread, groups: Groups, loss: Glm, fixed: Array, effects: Array, nudged: list[Glm]) -> Integral:
    """The log-determinant moves with the rows' weights, and so with the modes. `pull` carries that back."""
    eta = fixed + groups.spread(effects)
    weights = _observed_weights(loss, eta)
    system = GroupSystem(groups, weights)
    variances = system.inverse.variances(groups.dummies)
    through_weights = loss.total * slope_of_curvature(loss.observed_curvature, eta) * variances
    pull = system.solve(groups.sums(through_weights))[0]
    by_row = through_weights - weights * groups.spread(pull)
    relative = 2 * spread.explained(system.inverse) + spread.products(effects, pull)
    relative += spread.products(groups.sums(by_row)[0] - 2 * effects, effects)

    def moved(other: Glm) -> float:
        of_modes = other.weights * other.score(eta)[0] @ groups.spread(pull)
        return float(2 * other.total * other.value(eta) + _observed_weights(other, eta) @ variances + of_modes)

    value = 2 * loss.total * loss.value(eta) + float(effects @ effects) + system.log_determinant
    return value, loss.weights * loss.score(eta) - by_row / 2, relative, list(map(moved, nudged))


def _by_quadrature(
    nodes: Array, log_masses: Array, _: Spread, groups: Groups, loss: Glm, fixed: Array, modes: Array, nudged: list[Glm]
) -> Integral:
    """For one random intercept, on nodes centred and scaled at each group's mode. A gradient is a mean over them."""
    codes, sd = groups.codes[0], groups.multipliers([0])[0, 0]

    def by_group(values: Array) -> Array:
        return np.bincount(codes, values, len(modes))

    def deviances(own: Glm, effects: Array) -> Array:
        each = by_group(own.weights * own.row_deviance(fixed + (sd * effects)[codes]))
        return np.nan_to_num(each, nan=np.inf, posinf=np.inf)  # a node may lie outside the link's domain

    width = 1 / np.sqrt(1 + sd**2 * np.maximum(by_group(_observed_weights(loss, fixed + (sd * modes)[codes])), 0))
    points = modes + nodes[:, None] * width
    logs = log_masses[:, None] - np.array([deviances(loss, each) + each**2 for each in points]) / 2
    chances = np.exp(logs - logs.max(axis=0))
    value = -2 * float((logs.max(axis=0) + np.log(chances.sum(axis=0) * width)).sum())
    chances /= chances.sum(axis=0)
    residuals, on_sd, of_nudged = np.zeros(fixed.shape), 0.0, np.zeros(len(nudged))
    for effects, chance in zip(points, chances):
        if chance.max() > np.finfo(float).eps:
            in_eta, possible = (sd * effects)[codes], chance > 0
            own = np.where(possible[codes], loss.score(fixed + in_eta), 0) * (loss.weights * chance[codes])
            residuals, on_sd = residuals + own, on_sd - 2 * float(own[0] @ in_eta)
            of_nudged += [deviances(other, effects)[possible] @ chance[possible] for other in nudged]
    return value, residuals, np.array([[on_sd]]), of_nudged.tolist()
