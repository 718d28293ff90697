"""Names for the array types, and the slicing of long axes."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# A model file checks an array that is annotated with the names of its axes, as in Annotated[Array, "models support"].
# "int:" or "bool:" before them gives its type, and "columns:" marks rising positions in the design.
UNSAVED = "unsaved"  # annotates a field that a model file leaves out

CACHE_LINE = 64  # bytes
CHUNK = 2**18  # numbers in a temporary that should stay in cache
LARGEST_EXPONENT = 700  # exp overflows a little above
SAME = 1e-13  # linear predictors this close, beside the largest, differ only by rounding
TINY = 1e-290  # stands for zero in a divisor, with room left to square its inverse root


def pieces(length: int, step: float) -> Iterator[slice]:
    """Consecutive slices of about `step` items, which bound temporaries and let Ctrl-C through."""
    size = max(1, int(step))
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


def aligned_rows(count: int, length: int, dtype: Any) -> Array:
    """Zeros, with each row lengthened so that it starts a cache line. Vector loads are slower across two lines."""
    per_line = CACHE_LINE // np.dtype(dtype).itemsize
    length += -length % per_line
    memory = np.zeros(count * length + per_line, dtype)
    first = -memory.ctypes.data % CACHE_LINE // memory.itemsize
    return memory[first : first + count * length].reshape(count, length)


def order_by_name(found: Sequence[str], wanted: Sequence[str]) -> list[int] | slice:
    """What puts columns in the order `wanted`, if they have just those names."""
    if len(set(found)) == len(found) and sorted(found) == sorted(wanted):
        return [found.index(name) for name in wanted]
    return slice(None)


def steps_in(ordered: Array) -> Array:
    """Where a sorted array moves on to another value. Identical rows need not get identical sums from BLAS."""
    return np.abs(np.diff(ordered)) > SAME * np.abs(ordered[np.isfinite(ordered)]).max(initial=0)


def ranks_of(scores: Array) -> Array:
    order, ranks = np.argsort(scores), np.zeros(len(scores), np.int64)
    ranks[order[1:]] = np.cumsum(steps_in(scores[order]))
    return ranks


def centred_within(x: Array, codes: Array, weights: Array) -> Array:
    """The columns of `x`, less their weighted means among the rows of each code."""
    totals = np.array([np.bincount(codes, weights * column) for column in x.T]).reshape(-1, codes.max() + 1).T
    return x - (totals / np.maximum(np.bincount(codes, weights), TINY)[:, None])[codes]
