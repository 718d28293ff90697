"""Names for the array types, and the slicing of long axes."""

from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

CHUNK = 2**18  # numbers in a temporary that should stay in cache
LARGEST_EXPONENT = 700  # exp overflows a little above
TINY = 1e-290  # stands for zero in a divisor, with room left to square its inverse root


def pieces(length: int, step: float) -> Iterator[slice]:
    """Consecutive slices of about `step` items, which bound temporaries and let Ctrl-C through."""
    size = max(1, int(step))
    return (slice(start, min(start + size, length)) for start in range(0, length, size))
