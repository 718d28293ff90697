"""A problem in standardised coordinates: its penalty, its null model, and the way back to the data's scale."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.solvers.newton import Newton
from penreg.solvers.objective import Point
from penreg.solvers.orthonormal import orthonormal_basis, rotate
from penreg.solvers.path import Path
from penreg.solvers.penalty import GroupPenalty, Penalty
from penreg.solvers.problem import Data
from penreg.solvers.runs import Run, Tolerance
from penreg.solvers.working_set import Setting


@dataclass(frozen=True)
class Options:
    """The arguments that every method shares. Vectors have an entry for each column."""

    alpha: float = 1.0
    lambda_scale: str = "glmnet"
    standardize: bool = True
    tol: float = 1e-6
    factors: Array | None = None  # already rescaled; inf excludes
    lower: Array | None = None
    upper: Array | None = None
    terms: Array | None = None  # for the group penalty
    nlambda: int | None = None
    lambda_min_ratio: float | None = None
    dfmax: int | None = None

    @property
    def limited(self) -> bool:
        return self.lower is not None or self.upper is not None

    def columns(self, index: Array) -> Options:
        vectors = {name: getattr(self, name) for name in ("factors", "lower", "upper", "terms")}
        return replace(self, **{name: each[index] for name, each in vectors.items() if each is not None})


class Space:
    """Everything here is learned from the rows of `data` alone, so a fold inherits nothing."""

    def __init__(self, data: Data, options: Options, by_moments: bool = False) -> None:
        self.data, self.options, self.loss = data, options, data.loss
        p, sd = data.p, np.sqrt(data.variance)
        standardize = options.standardize or options.terms is not None
        self.scale = np.where(sd > 0, sd, 1.0) if standardize else np.ones(p)
        size = np.ones(p + 1)
        size[:p] = (sd if data.centring else np.hypot(sd, data.mean)) / self.scale
        usable = size > 0
        usable[p] = data.intercept and not self.loss.quadratic

        factors = np.empty((4, p + 1))
        factors.T[:], factors[:2, p] = (1, 1, -np.inf, np.inf), 0
        if options.factors is not None:
            usable[:p] &= np.isfinite(options.factors)
            factors[:2, :p] = np.where(usable[:p], options.factors, 1)
        for row, limits in ((2, options.lower), (3, options.upper)):
            if limits is not None:
                factors[row, :p] = limits * self.scale

        self.objective = (data.moments() if by_moments and data.suits_moments else data).objective(self.scale)
        self.penalty = Penalty(factors, options.limited)
        self.basis: Any = None
        if options.terms is not None:
            self.basis, group = orthonormal_basis(self.objective, options.terms, np.flatnonzero(usable[:p]))
            self.objective = rotate(self.objective, self.basis)
            factors = factors.take(self.basis.indices[self.basis.indptr[:-1]], axis=1)
            factors[0] *= np.sqrt(np.bincount(group)[group])
            self.penalty, size = GroupPenalty(factors, group), np.ones(len(group))
            usable = np.append(np.ones(len(group) - 1, bool), usable[p])
        elif self.loss.joint:
            self.penalty = GroupPenalty(factors, np.arange(p + 1))
        self.usable = usable
        self._fit_null(size)

    def _fit_null(self, size: Array) -> None:
        """Fit the intercept, and then the unpenalised columns."""
        objective, usable = self.objective, self.usable
        start = np.zeros((self.loss.n_responses, len(usable)))
        columns = np.flatnonzero(usable[-1:]) + len(usable) - 1
        if len(columns):
            start[:, -1] = objective.start()
        point = objective.at(columns, start.take(columns, axis=1))
        if not self.loss.quadratic and not np.isfinite(objective.value(point)):
            raise PenregError(
                f"The null model lies outside the range that {self.loss.title} allows. "
                "Keep the intercept, check the offset, or use a log link."
            )
        self.diverging = False
        if len(columns) and self.loss.smooth:
            point = self._refit(start, columns, Tolerance(1e-4, size, objective.spread(point)))
        self.null_value = objective.value(point)
        self.tolerance = Tolerance(self.options.tol, size, objective.spread(point))
        if self.options.factors is not None and self.loss.smooth:
            free = np.flatnonzero(usable & (self.penalty.l1 == 0))
            if len(free) > len(columns):
                point = self._refit(start, free, replace(self.tolerance, tol=1e-4))
        if not self.loss.smooth and len(columns):
            point.residual = objective.loss.null_score() * objective.loss.share  # type: ignore[attr-defined]
        score = objective.scores(point.columns, point.coef[None], [point])[0]
        self.setting = Setting(objective, self.penalty, usable, self.tolerance, start, score)

        # From a lambda on the user's scale to strengths on the mean scale.
        alpha, spread = self.options.alpha, self.tolerance.spread
        self.unit = 1 / self.data.total if self.options.lambda_scale == "sum" else 1.0
        self.scales_ridge = self.options.lambda_scale == "glmnet" and self.loss.scales_ridge and spread > 0
        self.l1_unit = self.unit * alpha
        self.l2_unit = self.unit * (1 - alpha) / (spread if self.scales_ridge else 1)

    def _refit(self, start: Array, columns: Array, tolerance: Tolerance) -> Point:
        zero = np.zeros(1)
        run = Newton(self.objective, self.penalty, tolerance).solve(columns, start, zero, zero)
        start[:, columns] = run.coefs[0]
        self.diverging = run.diverging
        return run.points[0]

    @cached_property
    def largest_lambda(self) -> float:
        """glmnet's first lambda: for an L1 penalty, the least at which every penalised slope is zero."""
        penalised = self.usable & (self.penalty.l1 > 0)
        pull = self.penalty.magnitude(self.setting.start_score).max(axis=0)[penalised]
        if not (pull > 1e-13 * self.tolerance.spread * self.tolerance.size[penalised]).any():
            return 0.0
        alpha = self.options.alpha
        largest = float((pull / self.penalty.l1[penalised]).max()) / max(alpha, 1e-3) / self.unit
        # Ridge gets the same models on every scale, whatever the response's units.
        unscaled = alpha == 0 and self.loss.in_response_units and not (self.scales_ridge or self.loss.joint)
        return largest / self.tolerance.spread if unscaled else largest

    def coordinates(self, path: Path) -> tuple[Array, Array]:
        """The columns and standardised coefficients of a path's models: the inverse of `to_path`."""
        centre = self.data.mean[path.support] * self.data.centring
        intercepts = path.intercepts + path.slopes @ centre - self.objective.level
        columns = np.append(path.support, self.data.p)
        coefs = np.concatenate([path.slopes * self.scale[path.support], intercepts[..., None]], axis=-1)
        if self.basis is not None:
            # A term's basis vectors are orthogonal to each other, so projecting on them inverts it.
            projected = coefs[:, 0] @ self.basis[columns] / (self.basis**2).sum(axis=0)
            columns = np.flatnonzero(self.penalty.whole(projected.any(axis=0)))
            coefs = projected[:, None, columns]
        return columns[self.usable[columns]], np.ascontiguousarray(coefs[..., self.usable[columns]])

    def to_path(self, lambdas: Array, runs: Sequence[Run], **extras: Any) -> Path:
        """Solutions on the data's scale. The runs' coefficients are used up."""
        columns, coefs = _merged(runs, len(self.usable))
        if self.basis is not None:
            part = self.basis[:, columns]
            columns = np.unique(part.indices).astype(np.int64)
            coefs = (coefs[:, 0] @ part[columns].T)[:, None]
        intercepts = np.zeros(coefs.shape[:2])
        if len(columns) and columns[-1] == self.data.p:
            intercepts, columns, coefs = coefs[..., -1], columns[:-1], coefs[..., :-1]
        if self.loss.symmetric:
            coefs = self._identified(coefs, columns)
        scale = self.scale[columns]
        slopes = np.divide(coefs, scale, out=coefs)
        for limits, keep in ((self.options.lower, np.maximum), (self.options.upper, np.minimum)):
            if limits is not None:  # scaling there and back may round past a limit
                keep(slopes, limits[columns], out=slopes)
        if self.data.intercept:
            intercepts = intercepts + self.objective.level - slopes @ self.data.mean[columns]
        if self.loss.symmetric:
            intercepts = intercepts - intercepts.mean(axis=1, keepdims=True)
        per_value = 2 * self.data.total
        deviance = per_value * np.concatenate([run.values for run in runs])
        kkt = np.concatenate([run.kkt for run in runs])
        diverging = self.diverging or any(run.diverging for run in runs)
        null = per_value * self.null_value
        return Path(lambdas, intercepts, columns, slopes, scale, deviance, null, kkt, diverging=diverging, **extras)

    def _identified(self, coefs: Array, columns: Array) -> Array:
        """Among equally good multinomial solutions, the one that glmnet gives."""
        penalty = self.penalty
        loose = np.isinf(penalty.lower[columns]) & np.isinf(penalty.upper[columns])
        if self.options.alpha == 1:
            return coefs - np.median(coefs, axis=1, keepdims=True) * loose
        return coefs - coefs.mean(axis=1, keepdims=True) * (loose & (penalty.l1[columns] == 0))


def _merged(runs: Sequence[Run], width: int) -> tuple[Array, Array]:
    """The columns that are ever non-zero, and every solution on them."""
    used = [run.coefs.any(axis=(0, 1)) for run in runs]
    if len(runs) == 1 and used[0].all():
        return runs[0].columns, runs[0].coefs
    mask = np.zeros(width, bool)
    for run, kept in zip(runs, used):
        mask[run.columns[kept]] = True
    places, first = np.cumsum(mask) - 1, 0
    coefs = np.zeros((sum(len(run.kkt) for run in runs), runs[0].coefs.shape[1], places[-1] + 1))
    for run, kept in zip(runs, used):
        coefs[first : first + len(run.kkt), :, places[run.columns[kept]]] = run.coefs[..., kept]
        first += len(run.kkt)
    return np.flatnonzero(mask), coefs
