"""A loss's score in the form that compiled loops can call."""

from typing import Any, NamedTuple

import numpy as np

from penreg.arrays import Array
from penreg.compiled import kernels


class CompiledScore(NamedTuple):
    name: str  # of a kernel in `score_kernels`
    numbers: Array
    places: Array = np.empty((0, 0), np.int64)

    @property
    def kernel(self) -> Any:
        return getattr(kernels("losses.score_kernels"), self.name)

    def __call__(self, eta: Array) -> Array:
        out = np.empty(eta.shape)
        self.kernel(np.ascontiguousarray(eta), self.numbers, self.places, out)
        return out
