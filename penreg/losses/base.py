"""What solvers and resampling ask of a loss.

Linear predictors `eta` have the shape (responses, rows). Functions that score them also accept
further leading axes, one entry for each lambda.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError, one_of
from penreg.losses.compiled_score import CompiledScore
from penreg.losses.equations import WITH_LEVERAGE, Equations, cross_products


@dataclass(frozen=True)
class Response:
    """The left side of a model, before a loss has read it."""

    name: str
    values: Array  # (columns, rows): numbers, or positions in `levels`
    levels: tuple[Any, ...] | None = None
    columns: tuple[str, ...] = ()
    survival: bool = False
    strata: Array | None = None
    ordered: bool = False
    row_label: Callable[[Any], Any] = int  # names a row in an error, by its position here


@dataclass(frozen=True)
class Measure:
    """A way to score predictions: row by row, or on a set of rows as a whole."""

    label: str
    score: Callable[[Any, Array], Array]
    by_row: bool = True
    larger_is_better: bool = False
    marginal: bool = False  # a fold scores what it adds to the training rows' total
    pairwise: bool = False  # it compares pairs of rows, so it is NaN on rows that hold no such pair


@dataclass(frozen=True)
class Curvature:
    """The Hessian in coefficients: Z' diag(diagonal) Z within each response, less A A'.

    `coupling(block, response, rows)` gives A from some columns (as the rows of `block`) and the response of
    each. A separable loss may be asked for a slice of the observations at a time.
    """

    diagonal: Array
    coupling: Callable[[Array, Array, slice], Array] | None = None


@dataclass(frozen=True)
class StopRule:
    """glmnet ends a path once `lag` steps gain less deviance than `gain`, or at `ceiling`."""

    gain: float = 1e-5
    share_of: str = "explained"  # `gain` is a share of the "explained", "residual" or "null" deviance
    lag: int = 1
    ceiling: float = 0.999


MSE = Measure("Mean squared error", lambda loss, eta: ((loss.y - loss.mean(eta)) ** 2).sum(axis=-2))
MAE = Measure("Mean absolute error", lambda loss, eta: np.abs(loss.y - loss.mean(eta)).sum(axis=-2))
DEVIANCE = Measure("Deviance", lambda loss, eta: loss.row_deviance(eta))


def saved_labels(labels: Any) -> tuple[Any, ...]:
    """Classes or names of responses, from a model file."""
    if not isinstance(labels, list) or len(labels) < 2 or not all(isinstance(e, str | int | float) for e in labels):
        raise ValueError("its classes or responses are not a list of labels")
    return tuple(labels)


class Loss:
    """A loss, bound to a response by `read`. Its value is half the deviance per unit of weight."""

    name: ClassVar[str]  # its key in `LOSSES`
    title: str
    named_by: ClassVar[str | None] = "family"  # the argument that asks for it by name
    own_arguments: ClassVar[Mapping[str, Any]] = {}  # with their defaults; any other loss refuses them
    measures: ClassVar[dict[str, Measure]] = {"deviance": DEVIANCE, "mse": MSE, "mae": MAE}  # the default first
    default_residual = "deviance"
    stop_rule = StopRule(share_of="null")

    # Its shape, from which `solvers.choose` picks an algorithm.
    smooth = True  # has a continuous gradient
    separable = True  # is a sum over rows
    quadratic = False
    quantile: float | None = None  # the one that it estimates, if it is the check loss
    zone: float | None = None  # half-width of the range in which it is half a squared residual
    row_score: ClassVar[Any] = None  # (eta, y, row_parameter) -> the score of one row, for compiled loops
    row_parameter = 0.0
    streams = False  # can be fitted from Dask partitions
    steps_needed = 0  # Newton steps at one lambda, if it can need more than a solver would allow

    # The model that it stands for.
    has_intercept = True
    has_mean = True
    has_minimiser = True
    has_likelihood = True
    has_unpenalised_fit = True  # a minimiser that the exact solvers can find
    down_weights = False
    free_dispersion = False
    in_response_units = False  # eta has the response's units
    selects_jointly = False  # a column enters for all responses at once
    is_relative = False  # a constant added to every row's eta changes nothing, so only differences count
    symmetric = False  # a constant added to every response's eta changes nothing
    needs_every_class = False  # so a class that lies in one fold is never held out
    can_separate = False  # coefficients can run off to infinity

    # Its inference.
    vcovs: ClassVar[tuple[str, ...]] = WITH_LEVERAGE
    ratio: str | None = None  # what exp(coefficient) is called, where it means something
    has_statsmodels_fit = True
    classical_errors = "classical"  # their name
    known_dispersion = True  # otherwise it is estimated, and tests use t

    count_own = 0  # parameters of its own, which it estimates for each eta and carries after it
    cut_labels: tuple[str, ...] = ()  # cut points stand where an intercept would
    classes: tuple[Any, ...] = ()
    labels: tuple[str, ...] = ()  # names along the response axis, where there are several
    y: Array
    weights: Array
    share: Array  # weights that sum to 1
    total: float

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """The loss that a call asks for, not yet bound to a response."""
        return cls()

    def settings(self) -> dict[str, Any]:
        """What a model file holds of this loss, as plain JSON. The keys are part of the format."""
        return {}

    @classmethod
    def from_settings(cls, saved: Mapping[str, Any]) -> Self:
        return cls()

    def read(self, response: Response, weights: Array) -> Self:
        """Check a response and bind to it. Classes learned from an earlier response are kept."""
        return self.bind(self._numbers(response), weights)

    def _numbers(self, response: Response) -> Array:
        if response.levels is not None:
            family = "binomial" if len(response.levels) <= 2 else "multinomial"
            if all(isinstance(level, bool) for level in response.levels):
                return np.array(response.levels, float)[response.values]
            raise PenregError(
                f'The response {response.name!r} holds categories, not numbers. Use penglm(..., family="{family}").'
            )
        if len(response.values) > 1:
            family = "cox" if response.survival else "mgaussian"
            raise PenregError(
                f"The response {response.name!r} has {len(response.values)} columns, but this family "
                f'takes one. Use penglm(..., family="{family}").'
            )
        return response.values

    def bind(self, y: Array, weights: Array) -> Self:
        """The same loss on other rows."""
        bound = object.__new__(type(self))  # copy.copy would take a tenth of a small fold's time
        bound.__dict__.update(self.__dict__)
        bound.y, bound.weights = y, weights
        bound.total = float(weights.sum())
        bound.share = weights / (bound.total or 1)
        return bound

    def rows(self, index: Array | slice) -> Self:
        return self.bind(np.ascontiguousarray(self.y[:, index]), self.weights[index])

    def unbound(self) -> Self:
        """The same loss without its rows."""
        return self.rows(np.empty(0, int))

    @property
    def compiled_score(self) -> CompiledScore | None:
        """`score` as a kernel, if there is one. Without it, Newton's steps run in NumPy."""
        return None

    @property
    def n_responses(self) -> int:
        return len(self.labels) or 1

    @property
    def mean_labels(self) -> tuple[Any, ...]:
        """Names along the response axis of `mean`."""
        return self.labels

    @property
    def default_measure(self) -> str:
        return next(iter(self.measures))

    def label_of(self, measure: str) -> str:
        """For a table that shows all the measures."""
        return self.measures[measure].label

    def compared_by(self, measure: str) -> Measure:
        """The form of a measure that other families can share."""
        return self.measures[measure]

    def definition(self, measure: str) -> Hashable:
        """Two losses' scores compare if this is equal."""
        own = self.compared_by(measure)
        return (own, self.title) if own is DEVIANCE else own

    def check(self, name: str) -> None:
        """Refuse a response that leaves nothing to fit."""
        if (self.y == self.y[:, :1]).all():
            raise PenregError(f"The response {name!r} is constant, so there is nothing to explain.")

    def check_resample(self) -> None:
        """Refuse a resample on which the loss has no minimiser."""

    def advice_on_splitting(self) -> str | None:
        """A warning for folds that go by row, if rows are likely to belong together."""
        return None

    def count_events(self) -> int | None:
        """For a summary, where a row either has the event or not."""
        return None

    def fold_classes(self) -> Array | None:
        """Codes that folds and resamples should spread evenly."""
        return None

    def glmnet_ridge_unit(self, spread: float) -> float:
        """What glmnet multiplies the ridge penalty by, given the null model's root mean square residual."""
        return 1.0

    def centred(self) -> tuple[Self, float]:
        """The loss with a constant taken from its response, for the intercept to carry."""
        return self, 0.0

    def mean(self, eta: Array) -> Array:
        return eta

    def start(self, offset: Array | None) -> Array:
        """A first guess at the intercepts."""
        return self.y @ self.share - self.typical_offset(offset)

    def typical_offset(self, offset: Array | None) -> Array:
        """The constant offset that would give the same `start`."""
        return np.zeros(1) if offset is None else offset @ self.share

    def score(self, eta: Array) -> Array:
        """Minus the derivative of the loss in each row's eta, before weighting."""
        return self.y - self.mean(eta)

    def null_score(self, eta: Array) -> Array:
        """The score at the intercept-only fit. Where that lies on a corner, the one that sums to zero."""
        return self.score(eta)

    def row_deviance(self, eta: Array) -> Array:
        raise NotImplementedError

    def value(self, eta: Array) -> float:
        return float(self.row_deviance(eta) @ self.share) / 2

    def curvature(self, eta: Array, damping: float = 0.0) -> Curvature:
        """The weighted Hessian. A loss whose curvature jumps blends in `damping` times a bound on it."""
        raise NotImplementedError

    def curvature_bound(self) -> float | Array:
        """The most curvature that a row meets on the way to a fit, which sets SGD's step."""
        return 1.0

    def variance(self, mean: Array) -> Array:
        return np.ones_like(mean)

    def residuals(self, eta: Array, kind: str) -> Array:
        mean = self.mean(eta)
        raw = self.y - mean
        if one_of("type", kind, ("deviance", "response", "pearson")) == "response":
            return raw
        if kind == "pearson":
            return raw * np.sqrt(self.weights / self.variance(mean))
        return np.sign(raw) * np.sqrt(self.weights * np.maximum(self.row_deviance(eta), 0))[..., None, :]

    def row_influence(self, eta: Array) -> Array:
        """The factor by which a loss that `down_weights` does so for each row."""
        raise NotImplementedError

    def describe(self) -> list[str]:
        """Sentences for the summary."""
        return []

    def working_weights(self, eta: Array) -> Array:
        """Each row's weight times its expected curvature, which is what R's glm uses."""
        return self.total * self.curvature(eta).diagonal[0]

    @property
    def is_profiled(self) -> bool:
        """Whether R's confint would profile its likelihood."""
        return self.glm_family() is not None

    @property
    def allows_double_selection(self) -> bool:
        return self.has_likelihood and self.n_responses == 1 and not self.cut_labels

    def own_parameters(self, eta: Array) -> Array:
        """The `count_own` values that suit this eta best."""
        raise NotImplementedError

    def describe_own(self, own: Array) -> list[str]:
        """Sentences on those of some models, unless they are listed with the coefficients."""
        return []

    def trouble(self, own: Array) -> str | None:
        """A warning about those of a whole path."""
        return None

    def plain_response(self) -> Array:
        """As a function of the caller's would expect it."""
        return self.y[0].copy() if len(self.y) == 1 else self.y.T.copy()

    @property
    def family_name(self) -> str:
        """As R's summary.glm prints it."""
        return type(self.glm_family()).__name__

    def held_at(self, eta: Array) -> Self:
        """The loss with any dispersion of its own held at a fit's."""
        return self

    def count_strata(self) -> int:
        return 1

    def absorbed(self, x: Array, weights: Array) -> Array:
        """Columns, less whatever of them the loss itself takes up, as Cox's does each stratum's mean."""
        return x

    def equations(self, x: Array, eta: Array) -> Equations:
        """`x` has a row for each observation, and includes any intercept's column."""
        working, dispersion = self.working_weights(eta), 1.0
        if not self.known_dispersion:
            pearson, spare_rows = self.residuals(eta, "pearson")[0], len(x) - x.shape[1]
            dispersion = float(pearson @ pearson) / spare_rows
        residuals = self.weights * self.score(eta)
        return Equations(x, working, cross_products(x, working), residuals, dispersion=dispersion)

    def contrasts(self) -> tuple[tuple[Any, ...], Array]:
        """The responses that inference reports, and the matrix that makes them from the fit's own."""
        return self.labels, np.eye(self.n_responses)

    def default_vcov(self, clustered: bool) -> str:
        return "HC1" if clustered else "classical"

    def glm_family(self) -> Any:
        """The statsmodels family behind R's summary.lm or summary.glm, if there is one."""
        return None

    def statsmodels_fit(self, response: Any, exog: Any, offset: Array | None, start: Array) -> Any:
        """statsmodels' results. `response` is `y[0]` with the rows' labels, and `start` is our own estimate."""
        import statsmodels.api as sm

        if (family := self.glm_family()) is None:
            raise PenregError(f"statsmodels has no model for the {self.name} family.")
        shift = None if offset is None else offset[0]
        return sm.GLM(response, exog, family, offset=shift, var_weights=self.weights).fit()

    def minus_twice_log_likelihood(self, eta: Array) -> float:
        """R's `family$aic`: the AIC without the coefficients' share."""
        raise NotImplementedError
