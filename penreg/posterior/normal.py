"""A fit's posterior: the normal approximation from which every error and interval comes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from penreg.arrays import TINY, UNSAVED, Array
from penreg.errors import PenregError, warn
from penreg.losses.base import Loss
from penreg.losses.equations import CR2
from penreg.losses.protocols import Inferable, Likelihood
from penreg.path.incidental import WithoutIncidentalBias
from penreg.path.method import Method
from penreg.path.models import Path
from penreg.posterior.absorbed import informative_rows
from penreg.posterior.clustered import ClusterDf
from penreg.posterior.columns import Conditioned
from penreg.posterior.estimand import Estimand, Estimates, hotelling_test, wald_test
from penreg.posterior.leverage import rests_on_one
from penreg.posterior.runaway import Runaway
from penreg.posterior.sandwich import Sandwich, Vcov
from penreg.problem.group_system import GroupInverse
from penreg.problem.incidental import SHORTEST, Incidental
from penreg.problem.rows import Problem

BAYESIAN, MODEL_BASED = "Bayesian", "model-based"  # the default errors with smooths, and with random effects alone
NEGLIGIBLE = 1e-6  # a parameter's share of an error, where it cancels but for rounding
CANCELLED = 1e-12  # likewise, its share of a gradient
MOST_DF_WORK = 10**10  # products. More estimates at once get the degrees of freedom that a loaded model would give.
NO_INFORMATION = (
    "The fit holds no information on some combination of its coefficients, so it has no standard errors. "
    "Drop the terms that fit some rows perfectly, or merge rare levels."
)


class RandomErrors(NamedTuple):
    """The rest of the covariance, where there are random effects too."""

    displacement: Annotated[Array, "parameters effects"]  # how far each parameter, as it rises, lowers each effect
    inverse: GroupInverse  # times the dispersion, the effects' covariance given the parameters
    to_columns: Any = None  # a sparse matrix, from the effects on a term's own axes to those on its formula's columns


class SmoothingErrors(NamedTuple):
    """What the doubt in each smooth's strength adds to whatever involves its curve. Tests leave it out."""

    axes: Annotated[Array, "parameters axes"]
    gains: Annotated[Array, "axes strengths"]  # in the variance along each axis, of which one strength owns each
    is_curved: Annotated[Array, "bool: parameters strengths"]

    def variances(self, gradient: Any) -> Array:
        is_involved = abs(gradient) @ self.is_curved > CANCELLED * abs(gradient).sum(axis=1)[:, None]
        return np.maximum(((gradient @ self.axes) ** 2 @ self.gains * is_involved).sum(axis=1), 0)


class VarianceErrors(NamedTuple):
    """The errors of a GLM's variances and covariances of random effects."""

    terms: Annotated[Array, "int: entries 2"]  # the two of each
    on_parameters: Annotated[Array, "entries parameters"]  # how each moves with the errors of those
    on_own: Annotated[Array, "entries own"]  # and with independent ones of variance 1


@dataclass(frozen=True)
class Posterior:
    """The parameters are, for each contrast of responses, the intercept or cut points and then the columns `kept`.

    Without smooths or random effects the prior is flat, and the covariance is that of sampling.
    """

    kept: Annotated[Array, "columns: kept"]
    values: Annotated[Array, "parameters"]
    root: Annotated[Array, "parameters parameters"]  # times its transpose, the covariance
    unsupported: Annotated[
        Array, "bool: parameters"
    ]  # they diverge, or a robust error would rest on one row or cluster
    df: float
    vcov: str
    clusters: int | None
    dispersion: float  # the variance of a row of weight 1
    noise: float  # that of a row of the mean weight, as a new row is taken to be
    concordance: float | None = None
    lone: Annotated[Array, "parameters lone"] | None = None  # like `root`, for what one row or cluster alone determines
    runaway: Annotated[Array, "parameters runaway"] | None = None  # like `root`, for where a separated fit runs off
    random: RandomErrors | None = None
    saved_effect_errors: Annotated[Array, "effects"] | None = None  # what a model file holds in place of `random`
    # For each term with a penalty of its own: its test's degrees of freedom, statistic and p-value.
    tests: Annotated[Array, "reml_terms 3"] | None = None
    # For Satterthwaite's degrees of freedom: how the covariance, on the columns of `root`, moves with each independent
    # error in the variances.
    sensitivities: Annotated[Array, "errors parameters parameters"] | None = None
    most_df: Annotated[Array, "parameters"] | None = None  # a limit for whatever involves each parameter
    variances: VarianceErrors | None = None
    cluster_df: Annotated[ClusterDf | None, UNSAVED] = None  # it holds sums by cluster
    df_bound: Annotated[Array, "2 parameters scores"] | None = None  # what a model file holds in its place
    clustered_on: str = ""  # the absorbed factor that stands in for cluster()
    smoothing: SmoothingErrors | None = None
    is_inflated: bool = False  # by Kenward and Roger's correction
    extra_effect_variances: Annotated[Array | None, UNSAVED] = None  # from the uncertainty of their own variance

    @property
    def has_own_df(self) -> bool:
        """Whether each estimate has degrees of freedom of its own."""
        return self.sensitivities is not None or self.most_df is not None

    @property
    def bound_on_df(self) -> Array | None:
        return self.df_bound if self.cluster_df is None else self.cluster_df.bound

    def df_of(self, gradient: Any) -> Array:
        df = np.full(gradient.shape[0], float(self.df))
        if self.cluster_df is not None and len(df) * self.cluster_df.work <= MOST_DF_WORK:
            return np.nan_to_num(self.cluster_df.of(_dense(gradient)[:, None]), nan=self.df)
        if self.sensitivities is not None:
            images = gradient @ self.root
            spread = sum(np.einsum("ij,ij->i", images @ each, images) ** 2 for each in self.sensitivities)
            np.divide(2 * (images**2).sum(axis=1) ** 2, spread, out=df, where=np.asarray(spread) > 0)
        if self.most_df is not None:
            shares = np.abs(_dense(gradient)) * np.linalg.norm(self.root, axis=1)
            is_involved = shares > NEGLIGIBLE * shares.sum(axis=1, keepdims=True)
            df = np.minimum(df, np.where(is_involved, self.most_df, np.inf).min(axis=1, initial=np.inf))
            if (bound := self.bound_on_df) is not None:
                whole, spread = (((gradient @ each) ** 2).sum(axis=1) for each in bound)
                df = np.where(is_involved.sum(axis=1) > 1, np.maximum(whole / (spread + TINY), 1), df)
        return df

    def joint_test(self, gradient: Any, as_f: bool) -> tuple[float, float, float]:
        """That some combinations of the parameters are all zero: the statistic, its p-value and its residual df."""
        values, root, count = gradient @ self.values, gradient @ self.root, gradient.shape[0]
        if not count or self.unsupported[abs(gradient).sum(axis=0) > 0].any():
            return np.nan, np.nan, self.df if as_f else np.inf
        if self.vcov == CR2:
            own = self.cluster_df
            return hotelling_test(values, root, own.of(_dense(gradient)[None])[0] if own else self._joint_df(gradient))
        df = self._joint_df(gradient) if self.has_own_df else self.df if as_f else None
        return *wald_test(values, root, df), np.inf if df is None else df

    def _joint_df(self, gradient: Any) -> float:
        """The denominator's degrees of freedom for a joint test, as lmerTest's (Fai and Cornelius, 1996)."""
        each = self.df_of(np.linalg.svd(gradient @ self.root, full_matrices=False)[0].T @ gradient)
        if np.allclose(each, each[0]) or self.sensitivities is None:
            return float(each.min())
        mean = np.mean(each / (each - 2)) if each.min() > 2 else np.inf
        return float(2 + 2 / (mean - 1))

    @property
    def is_robust(self) -> bool:
        return self.vcov not in ("classical", BAYESIAN, MODEL_BASED)

    @property
    def diverging(self) -> Array:
        """A mask of the parameters that separation leaves without a finite estimate."""
        return self.diverges(self.with_lone)

    def diverges(self, images: Array) -> Array:
        """Which of some combinations of `with_lone`'s rows separation leaves without a finite estimate."""
        on_root, _, on_runaway = self._parts(images)
        return rests_on_one(on_runaway, on_root)

    def _parts(self, images: Array) -> list[Array]:
        widths = [self.root.shape[1], 0 if self.lone is None else self.lone.shape[1]]
        return np.split(images, np.cumsum(widths), axis=-1)

    def beside(self, runaway: Runaway | None) -> Posterior:
        """The posterior of a separated fit, from that with its runaway directions held still."""
        if runaway is None:
            return self
        found = replace(self, runaway=runaway.comparable_to(self.root))
        return replace(found, unsupported=self.unsupported | found.diverging)

    @property
    def coefficients(self) -> Estimates:
        errors = np.where(self.unsupported, np.nan, np.linalg.norm(self.root, axis=1))
        if (self.vcov == CR2 or self.cluster_df is not None) and self.most_df is not None:
            return Estimates(self.values, errors, self.most_df)
        return Estimates(self.values, errors, self.df_of(sp.eye_array(len(errors), format="csr")))

    def with_clusters(self, found: Sandwich, back: Array) -> Posterior:
        """With any degrees of freedom of a sandwich, whose coefficients `back` takes to the parameters."""
        if found.df is None:
            return self
        own = found.df.after(back)
        each = np.nan_to_num(own.of(np.eye(len(back))[:, None]), nan=self.df)
        return replace(self, cluster_df=own, most_df=each, clustered_on="".join(found.vcov.factors))

    @cached_property
    def with_lone(self) -> Array:
        """`root`, `lone` and `runaway` side by side, to be combined as the parameters are."""
        others = [each for each in (self.lone, self.runaway) if each is not None]
        return np.hstack([self.root, *others]) if others else self.root

    @property
    def effect_errors(self) -> Array | None:
        """The standard error of each random effect."""
        if self.random is None:
            return self.saved_effect_errors
        count = self.random.displacement.shape[1]
        none = sp.csr_array((count, len(self.values)))
        each = sp.eye_array(count, format="csr") if self.random.to_columns is None else self.random.to_columns
        errors = self.estimates(Estimand(np.zeros(count), none, each)).error
        extra = self.extra_effect_variances
        return errors if extra is None else np.sqrt(errors**2 + each.power(2) @ extra)

    def estimates(self, estimand: Estimand) -> Estimates:
        """The delta method. An error is NaN, with a warning, where a coefficient's would be `unsupported`."""
        value, on_effects, variance = estimand.value, estimand.on_effects, np.zeros(estimand.value.size)
        if estimand.gradient is None:
            return Estimates(value, np.full(value.shape, np.nan), self.df)
        if self.saved_effect_errors is not None and on_effects is not None and on_effects.count_nonzero():
            raise NoGroupCovariance(
                "Limits for a known group need its rows, which a model file does not hold. Fit the model again, or "
                "ask about a new group, as predict(random=False) does. ranef() has each effect's own error."
            )
        images = estimand.gradient @ self.with_lone
        (on_root, on_lone, _), diverging = self._parts(images), self.diverges(images)
        df = self.df_of(estimand.gradient)
        if self.random is not None and on_effects is not None:
            df[abs(on_effects).sum(axis=1) > 0] = self.df  # a known group's own rows inform its prediction
            on_root = on_root - on_effects @ (self.random.displacement.T @ self.root)
            variance += self.dispersion * np.maximum(self.random.inverse.variances(on_effects), 0)
        if estimand.on_own is not None:
            variance += (estimand.on_own * estimand.on_own).sum(axis=1)
        if self.smoothing is not None:
            variance += self.smoothing.variances(estimand.gradient)
        if self.vcov == CR2:  # Welch's sum of the parameters' part and the rest
            rest = variance / (variance + (on_root**2).sum(axis=1) + TINY)
            df = 1 / ((1 - rest) ** 2 / df + rest**2 / self.df).clip(1 / self.df) if rest.any() else df
        if diverging.any():
            warn("Some of these limits are NaN: the data are separated, and those estimates run off to infinity.")
        if (unsupported := rests_on_one(on_lone, on_root) & ~diverging).any():
            unit = "cluster" if self.clusters else "row"
            warn(
                f"Some of these limits are NaN: the estimate rests on one {unit}, as for a level that only one {unit} "
                "has, so a robust standard error would be too small. Merge such levels."
            )
        errors = np.hypot(np.linalg.norm(on_root, axis=-1), np.sqrt(variance))
        return Estimates(
            value, np.where(unsupported | diverging, np.nan, errors).reshape(value.shape), df.reshape(value.shape)
        )


def _dense(gradient: Any) -> Array:
    return np.asarray(gradient.toarray() if sp.issparse(gradient) else gradient)


def sampling_posterior(
    problem: Problem, path: Path, columns: Array, vcov: Vcov, runaway: Runaway | None = None,
    method: Method | None = None,
) -> Posterior:  # fmt: skip
    """Any `runaway` directions are held still, which leaves the errors of all that does not move with them."""
    problem, vcov, absorbed = informative_rows(problem, vcov)
    loss, eta = problem.loss.need(Inferable, "Inference"), path.predict(problem)
    conditioned = Conditioned.of(problem, columns, eta[0])
    if len(conditioned.kept) < len(columns):
        raise Undetermined(int(np.setdiff1d(columns, conditioned.kept)[0]))
    spare_rows = problem.n - conditioned.x.shape[1] - absorbed.rank
    if spare_rows < 1 and (vcov.is_robust or not (isinstance(loss, Likelihood) and loss.known_dispersion)):
        raise PenregError("The model has as many coefficients as rows, so it has no standard errors. Drop some terms.")
    is_corrected = isinstance(method, WithoutIncidentalBias) and runaway is None
    equations = (_incidental(method, problem) if is_corrected else loss).equations(conditioned.x, eta[0])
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
        sandwich, lone = absorbed.sandwich(vcov, equations, loss, conditioned, held=held), None
    except np.linalg.LinAlgError:
        raise PenregError(NO_INFORMATION) from None
    vcov, back = sandwich.vcov, np.kron(np.eye(len(contrasts)), conditioned.back)
    if (alone := sandwich.alone) is not None:
        unsupported[cuts:] = alone.decide(conditioned.back[cuts:, cuts:])
        lone = np.kron(np.eye(len(contrasts)), conditioned.back[:, cuts:] @ sandwich.lone)
    values = contrasts @ np.hstack([path.leading(problem.intercept, cuts)[0], path.slopes_on(columns)[0]])
    found = Posterior(
        kept=columns,
        values=values.ravel(),
        root=vcov.root(sandwich.covariance, back),
        unsupported=np.tile(unsupported, len(contrasts)),
        df=vcov.df(loss, spare_rows),
        vcov=vcov.label,
        clusters=vcov.count,
        dispersion=sandwich.dispersion,
        noise=sandwich.dispersion * problem.n / problem.total,
        concordance=concordance(loss, eta),
        lone=lone,
    )
    return found.with_clusters(sandwich, back).beside(runaway)


def _incidental(method: Any, problem: Problem) -> Incidental:
    found: Incidental = method.likelihood(problem)
    if found.factor is None and found.mean_size < SHORTEST:
        raise PenregError(
            f"The absorbed groups average {found.mean_size:.1f} rows. With under {SHORTEST}, the correction leaves the "
            "slopes too biased for intervals. A logit of 0/1 rows has them, with at most one large factor; "
            "so do random effects, as in (1 | g)."
        )
    return found


def concordance(loss: Loss, eta: Array) -> float | None:
    return float(loss.measures["C"].score(loss, eta)[0]) if "C" in loss.measures else None


class NoGroupCovariance(PenregError):
    """Asked of a loaded model, which lacks the covariance of its random effects."""


class Undetermined(PenregError):
    """A column that others, or the strata, determine exactly."""

    def __init__(self, column: int) -> None:
        super().__init__(column)
        self.column = column
