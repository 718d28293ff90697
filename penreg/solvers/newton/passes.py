"""How the compiled Newton loop reads the rows: for one strength at a time, or for several in step."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from penreg.arrays import CHUNK, Array, aligned_rows, pieces
from penreg.compiled import kernels
from penreg.matrix.storage import ScaledColumns

# Below any of these, passes take too little of the time to be worth compiling more kernels.
FEWEST_ROWS, FEWEST_COEFFICIENTS, FEWEST_PRODUCTS = 1000, 32, 2**18
SINGLE_ERROR = 2.0**-22  # of a pass in single precision, beside the terms that it sums: four roundings


class KernelPasses:
    """One strength at a time, always in double precision."""

    rows_at_once = 1  # of coefficients or residuals, in a product
    speed = 1.0  # for each strength, beside that of such a pass

    def __init__(self, z: ScaledColumns, columns: Array, responses: int) -> None:
        self.columns = columns
        self.design = self.rough_design = (*z.arrays, columns)
        self.strengths_at_once = max(self.rows_at_once // responses, 1)
        self.height = math.ceil(self.strengths_at_once * responses / self.rows_at_once) * self.rows_at_once
        self.by_row = np.empty((self.height, z.n))

    def products(self) -> tuple[Any, ...]:
        """The kernels of an exact pass, and then of a rough one."""
        columns = kernels("matrix.kernels.columns")
        return columns.combine, columns.correlate, columns.combine, columns.correlate

    def rounding(self, curvature: Array, kkt_scale: Array) -> Array:
        """A rough pass's error in the violations, for each unit that a column's coefficient moves."""
        return np.full(len(self.columns), np.inf)


class PassesInStep(KernelPasses):
    """Four linear predictors at a time. Rough passes read a copy of the working set in single precision."""

    rows_at_once = 4
    speed = 3.0

    def __init__(self, z: ScaledColumns, columns: Array, responses: int, size: Array) -> None:
        super().__init__(z, columns, responses)
        count, self.size = len(columns), size
        singles = aligned_rows(count, z.n, np.float32)
        for part in pieces(count, CHUNK / z.n):  # centred and of size 1, a column loses no further digits
            np.multiply(z.block(columns[part]), 1 / size[part, None], out=singles[part, : z.n], casting="same_kind")
        starts = np.arange(count + 1) * singles.shape[1]
        data = singles.ravel().view(float)
        self.rough_design = (data, starts, z.arrays[2], np.zeros(count), 1 / size, np.arange(count))
        self.by_row = aligned_rows(self.height, singles.shape[1], float)

    def products(self) -> tuple[Any, ...]:
        fours = kernels("matrix.kernels.fours")
        return fours.combine, fours.correlate, fours.rough_combine, fours.rough_correlate

    def rounding(self, curvature: Array, kkt_scale: Array) -> Array:
        """An error in eta reaches a score through the curvature. This allows it to lie wholly along any one column."""
        size = self.size
        return SINGLE_ERROR * (curvature / size**2).max() * (size / kkt_scale).max() * size


def passes_for(z: ScaledColumns, columns: Array, responses: int, size: Array) -> KernelPasses:
    """`size` is each column's root mean square."""
    coefficients = len(columns) * responses
    if z.dense and z.n >= FEWEST_ROWS and coefficients >= max(FEWEST_COEFFICIENTS, FEWEST_PRODUCTS / z.n):
        return PassesInStep(z, columns, responses, size)
    return KernelPasses(z, columns, responses)
