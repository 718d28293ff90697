"""What solvers and resampling ask of a loss.

Linear predictors `eta` have the shape (responses, rows). Functions that score them also accept
further leading axes, one entry for each lambda.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError, one_of
from penreg.losses.compiled_score import CompiledScore


@dataclass(frozen=True)
class Response:
    """The left side of a model, before a loss has read it."""

    name: str
    values: Array  # (columns, rows): numbers, or positions in `levels`
    levels: tuple[Any, ...] | None = None
    columns: tuple[str, ...] = ()
    survival: bool = False
    strata: Array | None = None
    ordered: bool = False  # the order of its levels or states was declared
    row_label: Callable[[Any], Any] = int  # names a row in an error, by its position here
    states: tuple[Any, ...] | None = None  # the levels of a survival status that is a factor, or text


@dataclass(frozen=True)
class Measure:
    """A way to score predictions: row by row, or on a set of rows as a whole."""

    label: str
    score: Callable[[Any, Array], Array]
    by_row: bool = True
    larger_is_better: bool = False
    marginal: bool = False  # a fold scores what it adds to the training rows' total
    pairwise: bool = False  # it compares pairs of rows, so it is NaN on rows that hold no such pair
    influence: Callable[[Any, Array], Array] | None = None  # each row's part of its error, if not `by_row`
    note: str = ""  # follows the label in a table that shows all the measures
    across_families: Measure | None = None  # the form in which other families share it, if that differs
    settings: Callable[[Any], Hashable] | None = None  # those of a loss that its scores depend on

    @property
    def full_label(self) -> str:
        return self.label + self.note

    def meaning(self, loss: Loss) -> Hashable:
        """Two losses' scores compare if this is equal."""
        return self, None if self.settings is None else self.settings(loss)


@dataclass(frozen=True)
class Wording:
    """What displays call a loss's quantities. `{}` stands for the response's name."""

    link: str = "Linear predictor"
    mean: str = "Expected {}"
    explained: str = "Deviance explained"
    deviance: str = "Deviance"
    violation: str = "KKT violation"
    fitted: str = "Linear predictor"  # on the axis of a residual plot


@dataclass(frozen=True)
class Curvature:
    """The Hessian in coefficients: Z' diag(diagonal) Z within each response, less A A'.

    `coupling(block, response, rows)` gives A from some columns (as the rows of `block`) and the response of
    each. A separable loss may be asked for a slice of the observations at a time, and any other for a sparse block.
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
PER_ROW = " per row"
DEVIANCE = Measure("Deviance", lambda loss, eta: loss.row_deviance(eta), note=PER_ROW, settings=lambda loss: loss.title)


def saved_labels(labels: Any) -> tuple[Any, ...]:
    """Classes or names of responses, from a model file."""
    if not isinstance(labels, list) or len(labels) < 2 or not all(isinstance(e, str | int | float) for e in labels):
        raise ValueError("its classes or responses are not a list of labels")
    return tuple(labels)


class Loss(ABC):
    """A loss, bound to a response by `read`. Its value is half the deviance per unit of weight.

    The abstract methods are all that a path needs. Every default here holds for any loss, or refuses. What only some
    losses have is in `protocols.py`, and is reached through `need`.
    """

    name: ClassVar[str]  # its key in `LOSSES`
    title: str
    named_by: ClassVar[str | None] = "family"  # the argument that asks for it by name
    own_arguments: ClassVar[Mapping[str, Any]] = {}  # with their defaults; any other loss refuses them
    measures: ClassVar[dict[str, Measure]] = {"deviance": DEVIANCE, "mse": MSE, "mae": MAE}  # the default first
    links: tuple[str, ...] = ()  # R's names for those that `link=` may ask for, with its own first
    splitting_advice: str | None = None  # a warning for folds that go by row, if rows are likely to belong together
    default_residual = "deviance"
    plotted_residuals = "deviance", "deviance"  # against the fit, and standardised, as in R's plot.lm
    stop_rule = StopRule(share_of="null")
    wording: Wording = Wording()
    ratio: str | None = None  # what exp(coefficient) is called, where it means something
    vcovs: ClassVar[tuple[str, ...]] = ()  # the kinds of standard error, for a loss that is `Inferable`

    # Its shape, from which `solvers.choose` picks an algorithm.
    smooth = True  # has a continuous gradient
    separable = True  # is a sum over rows
    quadratic = False
    quantile: float | None = None  # the one that it estimates, if it is the check loss
    huber_threshold: float | None = None  # up to this size of residual, it is half the residual's square
    row_score: ClassVar[Any] = None  # (eta, y, row_parameter) -> the score of one row, for compiled loops
    row_parameter = 0.0
    streams = False  # can be fitted from Dask partitions
    steps_needed = 0  # Newton steps at one lambda, if it can need more than a solver would allow
    has_minimiser = True

    # The model that it stands for.
    has_intercept = True
    has_likelihood = False
    free_dispersion = False
    in_response_units = False  # eta has the response's units
    selects_jointly = False  # a column enters for all responses at once
    symmetric = False  # a constant added to every response's eta changes nothing
    n_nuisance = 0  # for a loss with `NuisanceParameters`
    cut_labels: tuple[str, ...] = ()  # cut points stand where an intercept would
    ends: tuple[float, ...] = ()  # responses that only an infinite eta fits
    classes: tuple[Any, ...] = ()
    labels: tuple[str, ...] = ()  # names along the response axis, where there are several

    y: Array
    weights: Array
    normalised_weights: Array  # which sum to 1
    total: float  # of the weights
    strata: Array | None = None  # codes of rows that share a baseline, which takes up any constant

    # The mathematics.

    @abstractmethod
    def mean(self, eta: Array) -> Array:
        """The inverse link."""

    @abstractmethod
    def start(self, offset: Array | None) -> Array:
        """A first guess at the intercepts."""

    @abstractmethod
    def row_deviance(self, eta: Array) -> Array:
        """Each row's deviance, before weighting."""

    @abstractmethod
    def score(self, eta: Array) -> Array:
        """Minus the derivative of the loss in each row's eta, before weighting."""

    @abstractmethod
    def curvature(self, eta: Array, damping: float = 0.0) -> Curvature:
        """The weighted Hessian. A loss whose curvature jumps blends in `damping` times a bound on it."""

    def value(self, eta: Array) -> float:
        return float(self.row_deviance(eta) @ self.normalised_weights) / 2

    def values(self, etas: Array, residuals: Array) -> Array:
        """`value` for each of several linear predictors. Their scores times the shares of weight may save work."""
        if not self.separable or self.n_nuisance:
            return np.array([self.value(eta) for eta in etas])
        return self.row_deviance(etas) @ self.normalised_weights / 2

    @property
    def compiled_score(self) -> CompiledScore | None:
        """`score` as a kernel, if there is one. Without it, Newton's steps run in NumPy."""
        return None

    @property
    def exactly_solvable(self) -> bool:
        """Whether the exact solvers can minimise it. Otherwise it is left to stochastic descent."""
        return self.smooth or self.quantile is not None

    @property
    def can_separate(self) -> bool:
        """Whether coefficients can run off to infinity. `gaps.py` says how."""
        return bool(self.ends)

    def curvature_bound(self) -> float | Array:
        """The most curvature that a row is likely to meet, which sets SGD's first step."""
        each = self.curvature(np.broadcast_to(self.start(None)[:, None], self.y.shape)).diagonal[0]
        return np.maximum(each / self.normalised_weights, each.sum())

    def variance(self, mean: Array) -> Array:
        raise PenregError(f"Pearson residuals need a variance function, and {self.title} has none. Use another type.")

    def residuals(self, eta: Array, kind: str) -> Array:
        mean = self.mean(eta)
        raw = self.y - mean
        if one_of("type", kind, ("deviance", "response", "pearson")) == "response":
            return raw
        if kind == "pearson":
            return raw * np.sqrt(self.weights / self.variance(mean))
        return np.sign(raw) * np.sqrt(self.weights * np.maximum(self.row_deviance(eta), 0))[..., None, :]

    def relative_to(self, eta: Array, reference: Array) -> Array:
        """Linear predictors that compare between fits. Only where no baseline is fitted do they need a `reference`."""
        return eta

    def typical_offset(self, offset: Array | None) -> Array:
        """The constant offset that would give about the same `start`."""
        return np.zeros(1) if offset is None else offset @ self.normalised_weights

    def centred(self) -> tuple[Self, float]:
        """The loss with a constant taken from its response, for the intercept to carry; and that constant."""
        return self, 0.0

    def glmnet_ridge_unit(self, spread: float) -> float:
        """What glmnet multiplies the ridge penalty by, given the null model's root mean square residual."""
        return 1.0

    # Its arguments.

    @classmethod
    def from_arguments(cls, **own: Any) -> Loss:
        """The loss for some values of its `own_arguments`, not yet bound to a response."""
        return cls(**own)

    def settings(self) -> dict[str, Any]:
        """What a model file holds of this loss, as plain JSON. The keys are part of the format."""
        return {name: getattr(self, name) for name in self.own_arguments}

    @classmethod
    def from_settings(cls, saved: Mapping[str, Any]) -> Self:
        return cls(**saved)

    def describe(self) -> list[str]:
        """Sentences for the summary."""
        return []

    def boundary_advice(self, eta: Array) -> str | None:
        """What to do about a fit that stopped at the edge of the means that its link allows, if it did."""
        return None

    def check_likelihood(self, purpose: str, remedy: str) -> None:
        """Refuse what rests on a true likelihood, if this loss only has the form of one."""

    def need(self, protocol: type[P], purpose: str) -> P:
        """The loss as one of the protocols. This is the one place that refuses a loss for lacking one."""
        if not isinstance(self, protocol):
            raise PenregError(f"{purpose} is for {protocol.offered_for}, not {self.title}. {protocol.remedy}".strip())
        return self

    # Its rows.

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
        bound.normalised_weights = weights / (bound.total or 1)
        return bound

    def rows(self, index: Array | slice) -> Self:
        return self.bind(np.ascontiguousarray(self.y[:, index]), self.weights[index])

    def unbound(self) -> Self:
        """The same loss without its rows."""
        return self.rows(np.empty(0, int))

    def check(self, name: str) -> None:
        """Refuse a response that leaves nothing to fit."""
        if (self.y == self.y[:, :1]).all():
            raise PenregError(f"The response {name!r} is constant, so there is nothing to explain.")

    def check_resample(self) -> None:
        """Refuse a resample on which the loss has no minimiser."""

    def count_events(self) -> int | None:
        """The count of events, where a row either has the event or not."""
        return None

    def fold_classes(self) -> Array | None:
        """Codes that folds and resamples should spread evenly."""
        return None

    def plain_response(self) -> Array:
        """The response as a user's function would expect it: a vector, or a column for each."""
        return self.y[0].copy() if len(self.y) == 1 else self.y.T.copy()

    @property
    def n_responses(self) -> int:
        return len(self.labels) or 1

    @property
    def n_free_responses(self) -> int:
        """The linear predictors that the data determine. In a symmetric loss, one is redundant."""
        return self.n_responses - 1 if self.symmetric else self.n_responses

    @property
    def mean_labels(self) -> tuple[Any, ...]:
        """Names along the response axis of `mean`."""
        return self.labels

    @property
    def default_measure(self) -> str:
        return next(iter(self.measures))


class Capability(Loss):
    """A protocol, with the words that refuse a loss which lacks it."""

    offered_for: ClassVar[str]
    remedy: ClassVar[str] = ""


P = TypeVar("P", bound=Capability)
