"""Exponentials of many rows. Without AVX-512, NumPy takes them one by one, and a kernel is five times as fast."""

import numpy as np

from penreg.arrays import Array
from penreg.compiled import kernels

MANY = 2**14  # numbers. A smaller fit is not kept waiting for the compiler.


def exp(x: Array, largest: float) -> Array:
    """exp(min(x, largest)). It may stop falling at 1e-304."""
    if x.size < MANY:
        return np.exp(np.minimum(x, largest))
    out = np.empty(x.shape)
    kernels("losses.score_kernels").exponentials(np.ravel(np.asarray(x, float)), float(largest), out.reshape(-1))
    return out


def softplus_excess(x: Array) -> Array:
    """log(1 + exp(x)) less max(x, 0). `log1p` and `logaddexp` are slower, and a sum has no use for their accuracy."""
    return np.log(1 + exp(-np.abs(x), 0))
