"""An unpenalised fit's parameters, with their covariance."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from penreg.arrays import Array
from penreg.covariance.absorbed import informative_rows
from penreg.covariance.columns import Conditioned
from penreg.covariance.leverage import lone_directions, rests_on_one
from penreg.covariance.runaway import Runaway
from penreg.covariance.sandwich import Vcov
from penreg.errors import PenregError, warn
from penreg.losses.base import Loss
from penreg.losses.protocols import Inferable, Likelihood
from penreg.path.models import Path
from penreg.problem.group_system import GroupInverse
from penreg.problem.rows import Problem

NO_INFORMATION = (
    "The fit holds no information on some combination of its coefficients, so it has no standard errors. "
    "Drop the terms that fit some rows perfectly, or merge rare levels."
)


class RandomErrors(NamedTuple):
    """The rest of the covariance, where there are random effects too."""

    displacement: Array  # how far each parameter, as it rises, lowers each effect
    inverse: GroupInverse  # times the dispersion, the effects' covariance given the parameters
    dispersion: float


@dataclass(frozen=True)
class Estimates:
    """Coefficients and their covariance: for each contrast, the intercept or cut points, then the columns `kept`."""

    kept: Array
    values: Array
    root: Array  # times its transpose, the covariance
    unsupported: Array  # a mask of those with no error: they diverge, or it is robust and rests on one row or cluster
    df: float
    vcov: str
    clusters: int | None
    noise: float  # the variance of a new row of the mean weight
    concordance: float | None = None
    lone: Array | None = None  # like `root`, for the directions that one row or cluster alone determines
    random: RandomErrors | None = None
    saved_effect_errors: Array | None = None  # what a model file holds in place of `random`
    smooth_tests: Array | None = None  # for each smooth: the test's degrees of freedom, its statistic and its p-value
    runaway: Array | None = None  # like `root`, for the directions in which a separated fit runs off

    @property
    def diverging(self) -> Array:
        """A mask of the parameters that separation leaves without a finite estimate."""
        return self.diverges(self.with_lone)

    def diverges(self, images: Array) -> Array:
        """The same for some combinations of `with_lone`'s rows."""
        on_root, _, on_runaway = self._parts(images)
        return rests_on_one(on_runaway, on_root)

    def _parts(self, images: Array) -> list[Array]:
        widths = [self.root.shape[1], 0 if self.lone is None else self.lone.shape[1]]
        return np.split(images, np.cumsum(widths), axis=-1)

    def beside(self, runaway: Runaway) -> Estimates:
        """The estimates of a separated fit, from those with its runaway directions held still."""
        found = replace(self, runaway=runaway.comparable_to(self.root))
        return replace(found, unsupported=self.unsupported | found.diverging)

    @property
    def errors(self) -> Array:
        return np.where(self.unsupported, np.nan, np.linalg.norm(self.root, axis=1))

    @property
    def with_lone(self) -> Array:
        """`root`, `lone` and `runaway` side by side, to be combined as the parameters are, for `errors_of`."""
        others = [each for each in (self.lone, self.runaway) if each is not None]
        return np.hstack([self.root, *others]) if others else self.root

    @property
    def effect_errors(self) -> Array | None:
        """The standard error of each random effect."""
        if self.random is None:
            return self.saved_effect_errors
        each_effect = sp.eye_array(self.random.displacement.shape[1], format="csr")
        return self.errors_of(np.zeros(len(self.root)), each_effect)

    def errors_of(self, images: Array, on_effects: Any = None) -> Array:
        """Standard errors of some combinations. They are NaN, with a warning, where `unsupported` would be true.

        `on_effects` is a sparse matrix of their weights on any random effects.
        """
        given_parameters: Any = 0.0
        if self.saved_effect_errors is not None and on_effects is not None and on_effects.count_nonzero():
            raise NoGroupCovariance(
                "Limits for a known group need its rows, which a model file does not hold. Fit the model again, or "
                "ask about a new group, as predict(random=False) does. ranef() has each effect's own error."
            )
        (on_root, on_lone, _), diverging = self._parts(images), self.diverges(images)
        if self.random is not None and on_effects is not None:
            on_root = on_root - on_effects @ (self.random.displacement.T @ self.root)
            given_parameters = self.random.dispersion * np.maximum(self.random.inverse.variances(on_effects), 0)
        if diverging.any():
            warn("Some of these limits are NaN: the data are separated, and those estimates run off to infinity.")
        if (unsupported := rests_on_one(on_lone, on_root) & ~diverging).any():
            unit = "cluster" if self.clusters else "row"
            warn(
                f"Some of these limits are NaN: the estimate rests on one {unit}, as for a level that only one {unit} "
                "has, so a robust standard error would be too small. Merge such levels."
            )
        errors = np.hypot(np.linalg.norm(on_root, axis=-1), np.sqrt(given_parameters))
        return np.where(unsupported | diverging, np.nan, errors)


def estimate(problem: Problem, path: Path, columns: Array, vcov: Vcov, runaway: Runaway | None = None) -> Estimates:
    """Any `runaway` directions are held still, which leaves the errors of all that does not move with them."""
    problem, vcov, absorbed = informative_rows(problem, vcov)
    loss, eta = problem.loss.need(Inferable, "Inference"), path.predict(problem)
    conditioned = Conditioned.of(problem, columns, eta[0])
    if len(conditioned.kept) < len(columns):
        raise Undetermined(int(np.setdiff1d(columns, conditioned.kept)[0]))
    spare_rows = problem.n - conditioned.x.shape[1] - absorbed.rank
    if spare_rows < 1 and (vcov.is_robust or not (isinstance(loss, Likelihood) and loss.known_dispersion)):
        raise PenregError("The model has as many coefficients as rows, so it has no standard errors. Drop some terms.")
    equations = absorbed.counted_in(loss.equations(conditioned.x, eta[0]), loss)
    contrasts, cuts = loss.contrasts()[1], len(loss.cut_labels)
    unsupported = np.zeros(len(conditioned.back), bool)
    held: Any = 0.0
    if runaway is not None:
        information = runaway.holding(conditioned.back) * max(
            equations.information.diagonal().mean(), loss.weights.mean()
        )
        equations = replace(equations, information=equations.information + information)
        held = information[cuts:, cuts:] if len(contrasts) == 1 else 0.0
    try:
        covariance, lone = vcov.covariance(equations), None
        root = vcov.root(covariance, np.kron(np.eye(len(contrasts)), conditioned.back))
        if vcov.is_robust and conditioned.x.size:
            found = lone_directions(equations, vcov.clusters, held)
            unsupported[cuts:] = found.decide(conditioned.back[cuts:, cuts:])
            unit = (np.sqrt(np.abs(covariance.trace())) or 1) / np.linalg.norm(found.root)  # so that the two compare
            lone = np.kron(np.eye(len(contrasts)), unit * conditioned.back[:, cuts:] @ found.lone)
    except np.linalg.LinAlgError:
        raise PenregError(NO_INFORMATION) from None
    values = contrasts @ np.hstack([path.leading(problem.intercept, cuts)[0], path.slopes_on(columns)[0]])
    return Estimates(
        kept=columns,
        values=values.ravel(),
        root=root,
        unsupported=np.tile(unsupported, len(contrasts)),
        df=vcov.df(loss, spare_rows),
        vcov=vcov.label,
        clusters=vcov.count,
        noise=equations.dispersion * problem.n / problem.total,
        concordance=concordance(loss, eta),
        lone=lone,
    )


def concordance(loss: Loss, eta: Array) -> float | None:
    return float(loss.measures["C"].score(loss, eta)[0]) if "C" in loss.measures else None


class NoGroupCovariance(PenregError):
    """Asked of a loaded model, which lacks the covariance of its random effects."""


class Undetermined(PenregError):
    """A column that others, or the strata, determine exactly."""

    def __init__(self, column: int) -> None:
        super().__init__(column)
        self.column = column
