"""A penalty as the user asks for it. It knows no rows, so every fold can bind it to its own."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, Self, TypeVar

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.losses.base import Loss
from penreg.penalties.coordinates import Coordinates
from penreg.penalties.function import PenaltyFunction
from penreg.problem.objective import Objective

LEAST_ALPHA = 1e-3  # ridge has no largest lambda, so glmnet starts it where this alpha would start


P = TypeVar("P", bound="Penalty")


class Contradiction(PenregError):
    """An alpha that the penalty of this name cannot have."""


class DesignTerms(Protocol):
    """What a penalty may need to know of the design."""

    term_of: Array  # of each column
    term_labels: list[str]

    def terms_within(self, term: int) -> list[int]: ...

    def missing_margin(self, term: int) -> str | None: ...


@dataclass(frozen=True)
class Penalty:
    """lambda * (alpha * its own L1 part + (1 - alpha) / 2 * L2sq). Vectors have an entry for each column."""

    alpha: float = 1.0
    factors: Array | None = None  # already rescaled; inf excludes
    lower: Array | None = None
    upper: Array | None = None
    terms: Array | None = None  # each column's term, for a penalty `by_term`
    fixed_ridge: Array | None = None  # adds the sum of fixed_ridge * b^2 to the deviance, whatever lambda is
    n_ordinary: int | None = None  # the columns that lambda can act on, if not all. They come first.

    name: ClassVar[str]  # its key in `PENALTIES`
    title: ClassVar[str]
    own_arguments: ClassVar[Mapping[str, Any]] = {}  # with their defaults; any other penalty refuses them
    by_term: ClassVar[bool] = False  # factors, plots and pilots go by term, not by column
    orthonormalises: ClassVar[bool] = False  # so the scale of a column does not matter
    streams: ClassVar[bool] = False  # can be fitted from Dask partitions with any loss that can
    is_convex: ClassVar[bool] = True
    has_lambda: ClassVar[bool] = True
    reduces_bias: ClassVar[bool] = False  # it is Jeffreys's prior, so the fit is no maximum of the likelihood

    @classmethod
    def read(cls, name: str, alpha: float | None, loss: Loss, **own: Any) -> Self:
        """The penalty for some values of its `own_arguments`, before its design is known."""
        return cls(1.0 if alpha is None else alpha, **own)

    def for_design(self, terms: DesignTerms, loss: Loss) -> Self:
        """The penalty, with its factors and limits already set, checked against a model."""
        return self

    def need_smooth(self, loss: Loss) -> None:
        if not loss.smooth:
            raise PenregError(f'penalty="{self.name}" needs a smooth loss, not {loss.title}. Use the lasso.')

    def settings(self) -> dict[str, Any]:
        """What a model file holds besides its name and alpha, as plain JSON. The keys are part of the format."""
        return {name: getattr(self, name) for name in self.own_arguments}

    @classmethod
    def from_settings(cls, alpha: float, saved: Mapping[str, Any]) -> Self:
        return cls(alpha, **saved)

    def describe(self, standardize: bool) -> str:
        """Its part of a sentence in the summary."""
        return f"{self.name} (alpha = {self.alpha:.4g}), columns {'' if standardize else 'not '}standardised"

    @property
    def has_edf(self) -> bool:
        """Whether its function has a `hessian`, which gives degrees of freedom."""
        return False

    @property
    def has_norm(self) -> bool:
        """Whether its value follows from the coefficients alone, as `at(bound=)` needs."""
        return self.is_convex

    @property
    def needs_centred_contrasts(self) -> bool:
        """Whether its fit otherwise depends on the coding of an interaction."""
        return False

    @property
    def limited(self) -> bool:
        return self.lower is not None or self.upper is not None

    @property
    def selects(self) -> bool:
        """Whether it sets coefficients to zero."""
        return self.alpha > 0

    @property
    def is_lasso(self) -> bool:
        """Whether it is the plain L1 norm."""
        return False

    @property
    def counts_slopes(self) -> bool:
        """Whether its degrees of freedom are its count of non-zero coefficients."""
        return self.is_lasso

    @property
    def is_ridge(self) -> bool:
        return False

    def columns(self, index: Array) -> Self:
        """The same penalty on some of the columns."""
        vectors = {name: getattr(self, name) for name in ("factors", "lower", "upper", "terms", "fixed_ridge")}
        taken = {name: each[index] for name, each in vectors.items() if each is not None}
        return replace(self, n_ordinary=self.n_ordinary and int(np.count_nonzero(index < self.n_ordinary)), **taken)

    def on_same_columns(self, other: P) -> P:
        """Another penalty, with this one's factors, limits and fixed ridge."""
        return replace(
            other, **{name: getattr(self, name) for name in ("factors", "lower", "upper", "fixed_ridge", "n_ordinary")}
        )

    def convex(self) -> Penalty:
        """Itself, or the nearest penalty that has one minimiser, for a pilot."""
        return self

    def excluded_only(self) -> Array | None:
        """Factors that leave out the same columns, and treat the others alike."""
        return None if self.factors is None else np.where(np.isinf(self.factors), np.inf, 1.0)

    def coordinates(self, columns: Coordinates, objective: Objective) -> Coordinates:
        """The coordinates in which the solvers work, given the standardised columns."""
        return columns

    def function(self, coordinates: Coordinates, l1_share: float) -> PenaltyFunction:
        raise NotImplementedError

    def bind(self, coordinates: Coordinates, ridge_unit: float) -> tuple[PenaltyFunction, float]:
        """Its function, with the ridge part multiplied by `ridge_unit`, and the strength at a lambda of 1."""
        strength = self.alpha + (1 - self.alpha) * ridge_unit
        return self.function(coordinates, self.alpha / strength), strength

    def first_lambda(self, entry: float) -> float:
        """Where glmnet's grid starts, given the lambda at which the first block would enter with no ridge part."""
        return entry / max(self.alpha, LEAST_ALPHA)

    def with_parts(self, l1: float, l2: float) -> tuple[Self, float]:
        """The penalty and the lambda that give these multiples of its two parts."""
        if l1 + l2 == 0:
            return self, 0.0
        return replace(self, alpha=l1 / (l1 + l2)), l1 + l2

    def class_offsets(self, coefs: Array, unpenalised: Array) -> Array:
        """What to take from each column's multinomial coefficients, where any constant would fit as well."""
        return np.where(unpenalised, coefs.mean(axis=1, keepdims=True), 0.0)
