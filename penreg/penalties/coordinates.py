"""The coordinates in which the solvers work: the standardised columns, or combinations of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from penreg.arrays import Array


@dataclass(frozen=True)
class Basis:
    """Sparse matrices with a row for each standardised column, and the intercept's last."""

    vectors: Any  # a column for each coordinate: coefficients = vectors @ coordinates
    inverse: Any  # coordinates = inverse' @ coefficients; None if several give the same coefficients
    left_out: Any  # a column for each combination of columns that counts as zero


@dataclass(frozen=True)
class Coordinates:
    """Each vector has an entry for each coordinate, and the intercept's is last."""

    usable: Array  # False for constant and excluded ones
    size: Array  # root mean square
    factor: Array
    lower: Array
    upper: Array
    limited: bool = False
    term: Array | None = None  # rising, for a penalty on whole terms
    basis: Basis | None = None
