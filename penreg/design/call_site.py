"""What one call in a formula learns from the training rows and replays on new ones."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from penreg.errors import PenregError


@dataclass(frozen=True)
class CallSite:
    """The first argument of a built-in function that needs to know of its call."""

    label: str
    arguments: tuple[str, ...]  # their labels
    keywords: tuple[str, ...]  # their names, or "" for none
    state: dict[tuple[str, str], Any]  # for the whole formula
    mode: str  # "learn", "replay", or "partition" for a part of the training rows

    def knows(self, what: str) -> bool:
        return (self.label, what) in self.state

    def learned(self, what: str, compute: Callable[[], Any]) -> Any:
        """`what` is a key of the model file."""
        key = self.label, what
        if key not in self.state:
            if self.mode == "partition":
                raise PenregError(
                    f"its {what} would need all rows at once, which a Dask table does not allow. Give the "
                    "values yourself (knots and Boundary.knots, center and scale, breaks), or use raw = TRUE"
                )
            if self.mode == "replay":
                raise PenregError(f"the model does not hold its {what}")
            value = compute()
            self.state[key] = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        return self.state[key]
