"""What a basis offers, and how its penalties become ridges on centred columns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError, counted


class Penalties(NamedTuple):
    """Combinations of a basis's functions in which each of its penalties is a weighted sum of squares."""

    axes: Array  # a column for each combination
    weights: Array  # a row for each penalty. A combination with none but zeros is not penalised.
    constant: Array  # the combination of the functions that is 1 everywhere


class SmoothBasis(ABC):
    """A frozen dataclass of arrays, whose fields' names are keys of the model file."""

    name: ClassVar[str]

    @abstractmethod
    def functions(self, x: Array) -> Array:
        """A row for each function, from a row for each variable."""

    @abstractmethod
    def penalties(self) -> Penalties: ...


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
    if means is not None:
        axes, free_count = axes - np.outer(penalties.constant, means @ axes), free_count - 1
    free = np.linalg.svd(axes[:, ~is_penalised], full_matrices=False)[0][:, :free_count]
    penalised = axes[:, is_penalised] - free @ (free.T @ axes[:, is_penalised])
    weights = np.pad(penalties.weights[:, is_penalised], ((0, 0), (0, free_count)))
    return np.hstack([penalised, free]), weights


def distinct_values(x: Array, k: int) -> Array:
    """The distinct columns of `x`, in order. There must be one for each function."""
    distinct = np.unique(x[0])[None] if len(x) == 1 else np.unique(x, axis=1)
    if (count := distinct.shape[1]) < k:
        remedy = (
            f"Give k = {count} or less, or use a plain term" if count > 2 * len(x) else "Use a plain term or a factor"
        )
        raise PenregError(f"it has {counted(count, 'distinct value')}, fewer than k = {k}. {remedy}")
    return distinct
