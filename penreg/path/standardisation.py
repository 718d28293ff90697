"""From a problem to the solvers' coordinates, and back. Each fold learns its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from penreg.arrays import Array
from penreg.path.models import Path
from penreg.path.null_model import fit_null_model
from penreg.path.settings import Settings
from penreg.penalties.base import Penalty
from penreg.penalties.coordinates import Coordinates
from penreg.penalties.orthonormal import NearlyCollinear
from penreg.problem.data import Data
from penreg.problem.ridged import RidgedObjective
from penreg.solvers.task import Run, Task

NO_SIGNAL = 1e-13  # a score this small beside its terms is rounding


def usable_columns(data: Data, penalty: Penalty) -> Array:
    """A mask of those that are not excluded, and not constant beside an intercept."""
    varies = (data.variance > 0) if data.centring else (data.variance > 0) | (data.mean != 0)
    return varies if penalty.factors is None else varies & np.isfinite(penalty.factors)


class Standardisation:
    def __init__(self, data: Data, settings: Settings, by_moments: bool = False) -> None:
        self.data, self.settings, self.penalty = data, settings, settings.penalty
        sd = np.sqrt(data.variance)
        self.scale = np.ones(data.p)
        if settings.standardize or self.penalty.orthonormalises:
            np.copyto(self.scale, sd, where=sd > 0)
        self.columns = self._columns(sd)
        try:
            self._choose_coordinates(data.moments() if by_moments and data.suits_moments else data)
        except NearlyCollinear:
            if not data.in_memory:
                raise
            self._choose_coordinates(data)
        basis = self.coordinates.basis
        objective = self.column_objective if basis is None else self.column_objective.rotated(basis.vectors)
        self.loss_objective = objective  # without any fixed ridge
        if self.penalty.fixed_ridge is not None:
            objective = RidgedObjective(objective, self._ridge_matrix(self.penalty.fixed_ridge))
        null = fit_null_model(objective, self.coordinates, settings.tol)
        self.diverging, self.null_value, spread = null.diverging, null.value, null.optimality.spread

        # The solvers' strength is lambda on the mean scale, with the L1 and ridge parts summing to 1.
        self.loss_unit = 1 / data.total if settings.lambda_scale == "sum" else 1.0
        self.ridge_unit = data.loss.glmnet_ridge_unit(spread) if settings.lambda_scale == "glmnet" else 1.0
        function, strength = self.penalty.bind(self.coordinates, self.ridge_unit)
        self.strength_per_lambda = self.loss_unit * strength
        self.first_lambda = self._first_lambda(function.dual_norm(null.score).max(axis=0), function.factor, spread)
        self.task = Task(
            data, self.scale, objective, function, self.coordinates.usable, null.optimality, null.coef, null.score,
            null.value, self.first_lambda * self.strength_per_lambda, self._counted(),
        )  # fmt: skip

    def _columns(self, sd: Array) -> Coordinates:
        data, penalty, p = self.data, self.penalty, self.data.p
        size, factor = np.ones(p + 1), np.ones(p + 1)
        size[:p] = (sd if data.centring else np.hypot(sd, data.mean)) / self.scale
        usable, factor[p] = np.append(usable_columns(data, penalty), data.solves_for_intercept), 0
        if penalty.factors is not None:
            factor[:p] = np.where(usable[:p], penalty.factors, 1)
        lower, upper = np.full(p + 1, -np.inf), np.full(p + 1, np.inf)
        if penalty.lower is not None:
            lower[:p] = penalty.lower * self.scale
        if penalty.upper is not None:
            upper[:p] = penalty.upper * self.scale
        return Coordinates(usable, size, factor, lower, upper, penalty.limited)

    def _ridge_matrix(self, fixed_ridge: Array) -> Any:
        """The fixed ridge in the solvers' coordinates, per unit of weight."""
        matrix = sp.diags_array(np.append(fixed_ridge / self.scale**2 / self.data.total, 0))
        basis = self.coordinates.basis
        return matrix if basis is None else basis.vectors.T @ matrix @ basis.vectors

    def _counted(self) -> int:
        """How many coordinates count towards a model's size. Those of smooths and the intercept come after them."""
        ordinary, basis = len(self.scale[: self.penalty.n_ordinary]), self.coordinates.basis
        return ordinary if basis is None else len(np.unique(basis.vectors[:ordinary].nonzero()[1]))

    def _choose_coordinates(self, source: Data) -> None:
        objective = source.objective(self.scale)
        self.coordinates = self.penalty.coordinates(self.columns, objective)
        self.column_objective = source.with_best_effects(objective)

    def _first_lambda(self, net_score: Array, factor: Array, spread: float) -> float:
        """glmnet's: for an L1 penalty, the least at which every penalised slope is zero."""
        penalised = self.coordinates.usable & (factor > 0)
        net_score, loss = net_score[penalised], self.data.loss
        if not (net_score > NO_SIGNAL * spread * self.coordinates.size[penalised]).any():
            return 0.0
        first = self.penalty.first_lambda(float((net_score / factor[penalised]).max())) / self.loss_unit
        if not self.penalty.selects and self.penalty.has_lambda and loss.in_response_units and loss.n_responses == 1:
            unit = spread if loss.smooth else self.null_value
            return first / (unit * self.ridge_unit)  # ridge gets the same models on every scale, in any units
        return first

    def to_coordinates(self, path: Path) -> tuple[Array, Array]:
        """The coordinates that a path's models use, and their values: the inverse of `to_path`."""
        intercepts = path.intercepts - self.task.objective.level
        if self.data.centring:
            intercepts = intercepts + path.slopes @ self.data.mean[path.support]
        columns = np.append(path.support, self.data.p)
        coefs = np.concatenate([path.slopes * self.scale[path.support], intercepts[..., None]], axis=-1)
        if (basis := self.coordinates.basis) is not None:
            rotated = coefs.reshape(-1, len(columns)) @ basis.inverse[columns]
            columns = np.flatnonzero(self.task.penalty.whole_blocks(rotated.any(axis=0)))
            coefs = rotated[:, columns].reshape(*coefs.shape[:2], len(columns))
        usable = self.task.usable[columns]
        return columns[usable], np.ascontiguousarray(coefs[..., usable])

    def on_columns(self, runs: Sequence[Run]) -> tuple[Array, Array]:
        """The standardised columns that the runs ever use, and every solution on them."""
        columns, coefs = _side_by_side(runs, len(self.task.usable))
        if (basis := self.coordinates.basis) is None:
            return columns, coefs
        vectors, (models, responses, _) = basis.vectors[:, columns], coefs.shape
        columns = np.unique(vectors.indices).astype(np.int64)
        flat = coefs.reshape(models * responses, -1) @ vectors[columns].T
        return columns, np.ascontiguousarray(flat).reshape(models, responses, len(columns))

    def to_data_scale(self, columns: Array, coefs: Array) -> tuple[Array, Array, Array]:
        """Intercepts, the other columns, and their slopes."""
        data, penalty = self.data, self.penalty
        intercepts = np.zeros(coefs.shape[:2])
        if len(columns) and columns[-1] == data.p:
            intercepts, columns, coefs = coefs[..., -1], columns[:-1], coefs[..., :-1]
        if data.loss.symmetric:  # among equally good solutions, the one that glmnet gives
            unlimited = np.isinf(self.columns.lower[columns]) & np.isinf(self.columns.upper[columns])
            if penalty.fixed_ridge is not None:  # which leaves no such choice
                unlimited &= penalty.fixed_ridge[columns] == 0
            coefs = coefs - np.where(unlimited, penalty.class_offsets(coefs, self.columns.factor[columns] == 0), 0)
        slopes = coefs / self.scale[columns]
        if penalty.lower is not None:  # scaling there and back may round past a limit
            np.maximum(slopes, penalty.lower[columns], out=slopes)
        if penalty.upper is not None:
            np.minimum(slopes, penalty.upper[columns], out=slopes)
        if data.intercept:
            intercepts = intercepts + self.task.objective.level - slopes @ data.mean[columns]
        if data.loss.symmetric:
            intercepts = intercepts - intercepts.mean(axis=1, keepdims=True)
        return intercepts, columns, slopes


def _side_by_side(runs: Sequence[Run], width: int) -> tuple[Array, Array]:
    used = [run.coefs.any(axis=(0, 1)) for run in runs]
    if len(runs) == 1 and used[0].all():
        return runs[0].columns, runs[0].coefs
    mask = np.zeros(width, bool)
    for run, kept in zip(runs, used):
        mask[run.columns[kept]] = True
    places, first = np.cumsum(mask) - 1, 0
    coefs = np.zeros((sum(map(len, runs)), runs[0].coefs.shape[1], places[-1] + 1))
    for run, kept in zip(runs, used):
        coefs[first : first + len(run), :, places[run.columns[kept]]] = run.coefs[..., kept]
        first += len(run)
    return np.flatnonzero(mask), coefs
