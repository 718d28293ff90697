"""The penalised deviance near one point, as a normal distribution of the coefficients and then the random effects.

Coefficients are those of standardised columns, and everything is on the scale of half the deviance.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from penreg.arrays import CHUNK, TINY, Array, pieces
from penreg.factoring import inverse_and_log_determinant
from penreg.losses.base import Curvature
from penreg.losses.protocols import WorkingWeights
from penreg.matrix.dense import SHORTEST_BLOCK
from penreg.problem.group_system import GroupSystem
from penreg.problem.grouped import cross_with_groups
from penreg.problem.groups import Groups, coupled
from penreg.problem.row_objective import RowObjective

CANCELLED = 1e-6  # a difference this small beside its terms has lost too many digits
ALL_ROUNDING = 1e14  # a variance inflation that leaves under two digits
NUDGE = 1e-3  # in the linear predictor, for the derivative of the curvature

CurvatureOf = Callable[[Array], Curvature]  # a linear predictor


@dataclass(frozen=True)
class LocalFit:
    """The loss alone, to second order around some parameters."""

    objective: RowObjective
    groups: Groups | None
    columns: Array
    parameters: Array
    eta: Array
    deviance: float
    score: Array
    curvature: Curvature
    hessian: Array  # of the coefficients
    cross: Array  # between them and the effects

    @property
    def loss(self) -> WorkingWeights:
        return self.objective.loss.need(WorkingWeights, "REML")

    @classmethod
    def at(
        cls, objective: RowObjective, groups: Groups | None, columns: Array, parameters: Array, kind: CurvatureOf
    ) -> LocalFit:
        """The local fit with some `kind` of curvature, such as the observed or the expected."""
        loss, z, eta = objective.loss, objective.z, linear_predictor(objective, groups, columns, parameters)
        residual, curvature = loss.weights * loss.score(eta), kind(eta)
        weights = curvature.diagonal[0]
        hessian = loss.total * z.gram(columns, np.maximum(weights, 0))
        if weights.min() < 0:  # gram takes the weights' roots
            hessian -= loss.total * z.gram(columns, np.maximum(-weights, 0))
        if curvature.coupling is not None:
            images = coupled(curvature, z.block(columns))
            hessian -= loss.total * images @ images.T
        score, cross = z.correlate(columns, residual)[0], np.empty((len(columns), 0))
        if groups is not None:
            score, cross = (
                np.append(score, groups.sums(residual)),
                cross_with_groups(objective, groups, columns, curvature),
            )
        return cls(
            objective,
            groups,
            columns,
            parameters,
            eta,
            2 * loss.total * loss.value(eta),
            score,
            curvature,
            hessian,
            cross,
        )


def linear_predictor(objective: RowObjective, groups: Groups | None, columns: Array, parameters: Array) -> Array:
    eta = objective.z.combine(columns, parameters[None, : len(columns)])
    if groups is not None:
        eta += groups.spread(parameters[len(columns) :])
    return eta if objective.offset is None else eta + objective.offset


def slope_of_curvature(curvature: CurvatureOf, eta: Array) -> Array:
    """The derivative of each row's curvature in its own linear predictor."""
    nudge = NUDGE * np.minimum(np.abs(eta) + np.abs(eta).mean() / 100, 1) + TINY
    return (curvature(eta + nudge).diagonal - curvature(eta - nudge).diagonal) / (2 * nudge)


class Laplace:
    """The inverse of a local fit's Hessian plus a ridge, with the effects eliminated first."""

    def __init__(self, local: LocalFit, ridge: Array, n_absorbed: int = 0) -> None:
        """`n_absorbed` effects were taken out of the local fit's rows."""
        self.local, self.ridge, self.p, self.n_absorbed = local, ridge, len(local.columns), n_absorbed
        self.system: GroupSystem | None = None
        self.on_effects = local.cross  # how far each coefficient displaces the effects
        self.spans: list[slice] = []
        if (groups := local.groups) is not None:
            self.spans = groups.spans
            with_ridge = groups.scaled(ridge[[self.p + span.start for span in self.spans]])
            self.system = with_ridge.system(local.objective.loss, local.curvature)
            self.on_effects = self.system.solve(local.cross)
        self.information = self._information()
        self.covariance, self.log_determinant = inverse_and_log_determinant(self.information + np.diag(ridge[: self.p]))
        if self.system is not None:
            self.log_determinant += self.system.log_determinant
            # An absorbed level without rows has a variance of 0.
            if local.curvature.diagonal.min() < 0 and self.variances.min() < 0:
                raise np.linalg.LinAlgError("The effects' Hessian is not positive definite.")

    def _information(self) -> Array:
        """The Hessian of the coefficients once the effects are eliminated, without their own ridge."""
        local, ridge = self.local, self.ridge[self.p :]
        taken_up = local.cross @ self.on_effects.T
        if (
            local.curvature.coupling is not None
            or not ridge.any()
            or (self.on_effects**2 @ ridge >= CANCELLED * taken_up.diagonal()).all()
        ):
            return local.hessian - taken_up
        # Effects that are hardly shrunk take up nearly all of a column such as the intercept's, so sum what is left.
        weights = local.objective.loss.total * local.curvature.diagonal[0]
        within = sum(block * weights[rows] @ block.T for rows, block in self._less_effects())
        return within + self.on_effects * ridge @ self.on_effects.T

    def _less_effects(self) -> Iterator[tuple[slice, Array]]:
        """Some rows at a time, and their columns less the part that the effects take up."""
        z, groups = self.local.objective.z, self.local.groups
        for rows in pieces(z.n, max(SHORTEST_BLOCK, CHUNK // (self.p + 1))):
            block = z.block(self.local.columns, rows=rows)
            if groups is not None:
                block -= groups.rows(rows).spread(self.on_effects)
            yield rows, block

    def solve(self, right: Array) -> Array:
        """The penalised Hessian's inverse times each row of `right`."""
        of_effects = right[:, self.p :]
        coefs = (right[:, : self.p] - of_effects @ self.on_effects.T) @ self.covariance
        if self.system is None:
            return coefs
        return np.hstack([coefs, self.system.solve(of_effects) - coefs @ self.on_effects])

    @cached_property
    def mode(self) -> Array:
        """The parameters at the top of this normal distribution. Those of maximum likelihood lie a little off it."""
        parameters = self.local.parameters
        return parameters + self.solve((self.local.score - self.ridge * parameters)[None])[0]

    @cached_property
    def variances(self) -> Array:
        """The inverse's diagonal."""
        if self.system is None:
            return self.covariance.diagonal()
        own = self.system.inverse.variances(sp.eye_array(self.on_effects.shape[1], format="csr"))
        return np.append(
            self.covariance.diagonal(), own + ((self.covariance @ self.on_effects) * self.on_effects).sum(axis=0)
        )

    @property
    def is_resolved(self) -> bool:
        """False where rounding hides how two factors share their effects, as when the noise is 1e-7 of their spread."""
        if self.system is None or not len(rest := self.system.rest.inverse):
            return True
        return bool((rest.diagonal() * self.system.diagonal).max() < ALL_ROUNDING)

    @property
    def edf(self) -> Array:
        """Each parameter's effective degrees of freedom."""
        return 1 - self.ridge * self.variances

    @property
    def spare_rows(self) -> float:
        """The residual degrees of freedom."""
        return self.local.objective.z.n - float(self.edf.sum()) - self.n_absorbed

    def traces(self, ridges: Array) -> Array:
        """tr(V A V B) for the inverse V and each pair of ridges, which are constant within each random term."""
        of_coefs, covariance = ridges[:, : self.p], self.covariance
        traces = of_coefs @ covariance**2 @ of_coefs.T
        if self.system is None:
            return traces
        of_terms = ridges[:, [self.p + span.start for span in self.spans]]
        images = [covariance @ (self.on_effects[:, span] @ self.on_effects[:, span].T) for span in self.spans]
        mixed = of_coefs @ np.array([(image * covariance).sum(axis=1) for image in images]).T @ of_terms.T
        between = self.system.inverse.squares(self.spans)
        for j, span in enumerate(self.spans):
            own = np.zeros(self.on_effects.shape)
            own[:, span] = self.on_effects[:, span]
            through_effects = (covariance @ self.system.solve(own) * self.on_effects).sum(axis=0)
            between[j] += [
                2 * through_effects[other].sum() + np.vdot(images[j], image.T)
                for other, image in zip(self.spans, images)
            ]
        return traces + mixed + mixed.T + of_terms @ between @ of_terms.T

    def row_variances(self) -> Array:
        """The variance of each row's linear predictor."""
        z, groups = self.local.objective.z, self.local.groups
        out = np.zeros(z.n) if groups is None or self.system is None else self.system.inverse.variances(groups.dummies)
        for rows, block in self._less_effects():
            out[rows] += np.einsum("ji,ji->i", self.covariance @ block, block)
        return out
