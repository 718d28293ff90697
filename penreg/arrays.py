"""Names for the array types, and the slicing of long axes."""

from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]


def pieces(length: int, step: float) -> Iterator[slice]:
    """Consecutive slices of about `step` items, which bound temporaries and let Ctrl-C through."""
    size = max(1, int(step))
    return (slice(start, min(start + size, length)) for start in range(0, length, size))
