"""What a basis offers, and how its penalties become ridges on centred columns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from penreg.arrays import CHUNK, Array, pieces
from penreg.errors import PenregError, counted

SHRINKAGE = 0.1  # mgcv's penalty on the straight part of "cs" and "ts", beside the least of those on a curve
SAMPLED, MOSTLY_DISTINCT = 1500, 0.8  # rows, and the share of them past which finding repeats saves nothing
ROUNDING = 1e-14  # a penalty's share of a column's weight


class Penalties(NamedTuple):
    """Combinations of a basis's functions in which each of its penalties is a weighted sum of squares."""

    axes: Array  # a column for each combination
    weights: Array  # a row for each penalty. A combination with none but zeros is not penalised.
    constant: Array  # the combination of the functions that is 1 everywhere


class SmoothBasis(ABC):
    """A frozen dataclass of arrays, whose fields' names are keys of the model file."""

    name: ClassVar[str]
    least_k: ClassVar[int] = 3
    holds_values: ClassVar[bool] = False  # each coefficient is the curve's value at a knot

    @property
    @abstractmethod
    def ranges(self) -> Array:
        """A row for each variable, with the ends of what the basis was made to cover."""

    @abstractmethod
    def functions(self, x: Array) -> Array:
        """A row for each function, from a row for each variable."""

    @abstractmethod
    def penalties(self) -> Penalties: ...

    def describe(self, names: Sequence[str]) -> list[str]:
        """What a summary must say of it, as clauses. `names` are its variables'."""
        return []

    def means(self, x: Array) -> Array:
        """Each function's mean over the rows."""
        x, places = without_repeats(x)
        counts = np.ones(x.shape[1]) if places is None else np.bincount(places)
        parts = pieces(x.shape[1], CHUNK / len(self.functions(x[:, :1])))
        return np.sum([self.functions(x[:, part]) @ counts[part] for part in parts], axis=0) / counts.sum()


def without_repeats(x: Array) -> tuple[Array, Array | None]:
    """The distinct columns of `x` and each one's place among them; or `x` itself, if few are repeated."""
    sample = x[:, :: x.shape[1] // SAMPLED + 1]
    if x.shape[1] < SAMPLED or len(np.unique(sample[0])) > MOSTLY_DISTINCT * sample.shape[1]:
        return x, None
    places = pd.factorize(x[0], use_na_sentinel=False)[0]
    for row in x[1:]:
        codes, found = pd.factorize(row, use_na_sentinel=False)
        places = pd.factorize(places * len(found) + codes)[0]
    if places.max() > MOSTLY_DISTINCT * len(places):
        return x, None
    distinct = np.empty((len(x), places.max() + 1))
    distinct[:, places] = x
    return distinct, places


def straight_beyond(splines: Any, x: Array, low: float, high: float) -> Array:
    """A row for each of some SciPy splines, which goes on along its tangent outside a range."""
    nearest = np.clip(x, low, high)
    values, outside = splines(nearest), np.flatnonzero(nearest != x)
    values[outside] += (x - nearest)[outside, None] * splines(nearest[outside], 1)
    return values.T


def summing_to_zero(means: Array) -> Array:
    """Orthonormal columns that span the combinations whose mean is zero."""
    return np.linalg.qr(means[:, None], mode="complete")[0][:, 1:]


def diagonalised(penalty: Array, unpenalised: int) -> tuple[Array, Array]:
    """A penalty matrix's eigenvectors and eigenvalues, the first `unpenalised` of which are exactly zero."""
    values, vectors = np.linalg.eigh(penalty)
    values = np.maximum(values, np.finfo(float).eps * values[-1])
    values[:unpenalised] = 0
    return vectors, values / values[-1]


def as_ridges(penalties: Penalties, means: Array | None) -> tuple[Array, Array]:
    """The combinations that make a term's columns, with the unpenalised ones last, and each penalty's weights on them.

    Given the functions' `means`, the columns are centred, and one fewer. As in mgcv, the penalised combinations are
    orthogonal to the others, which settles what select=True takes for a smooth's straight part.
    """
    axes, is_penalised = penalties.axes, penalties.weights.any(axis=0)
    free_count = int(np.count_nonzero(~is_penalised))
    if means is not None and not free_count:
        return _centred_by_constraint(penalties, means)
    if means is not None:
        axes, free_count = axes - np.outer(penalties.constant, means @ axes), free_count - 1
    free = np.linalg.svd(axes[:, ~is_penalised], full_matrices=False)[0][:, :free_count]
    penalised = axes[:, is_penalised] - free @ (free.T @ axes[:, is_penalised])
    weights = np.pad(penalties.weights[:, is_penalised], ((0, 0), (0, free_count)))
    return np.hstack([penalised, free]), weights


def _centred_by_constraint(penalties: Penalties, means: Array) -> tuple[Array, Array]:
    """Where the constant is penalised too, taking it away would change the penalty. So the axes are found afresh."""
    if len(penalties.weights) > 2:  # any two penalties share some axes, and three need not
        raise PenregError('a te() of three variables takes no "cs" or "ts". Use "cr", and pass select=True')
    unit = 1 / np.sqrt(penalties.weights.sum(axis=0))
    axes, shares = penalties.axes * unit, penalties.weights * unit**2
    space = summing_to_zero(means @ axes)
    if len(shares) == 1:  # these axes keep the rough functions apart from the smooth ones
        turn = np.linalg.svd(penalties.axes * unit @ space, full_matrices=False)[2].T
    else:
        turn = np.linalg.eigh(space.T * shares[0] @ space)[1]
    weights = shares @ (space @ turn) ** 2
    return axes @ space @ turn, np.where(weights > ROUNDING, weights, 0)


def distinct_values(x: Array, k: int) -> Array:
    """The distinct columns of `x`, in order. There must be one for each function."""
    distinct = np.unique(x[0])[None] if len(x) == 1 else np.unique(x, axis=1)
    if (count := distinct.shape[1]) < k:
        remedy = (
            f"Give k = {count} or less, or use a plain term" if count > 2 * len(x) else "Use a plain term or a factor"
        )
        raise PenregError(f"it has {counted(count, 'distinct value')}, fewer than k = {k}. {remedy}")
    return distinct
