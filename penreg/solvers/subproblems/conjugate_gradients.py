"""Conjugate gradients, with the diagonal as preconditioner."""

from collections.abc import Callable

import numpy as np

from penreg.arrays import Array

MOST_STEPS = 200  # its caller only needs a direction, and checks the result
FLAT = 1e-13  # curvature below this share of the diagonal's is rounding


def conjugate_gradients(times: Callable[[Array], Array], net_score: Array, diagonal: Array, slack: Array) -> Array:
    """Solve A step = score, until what is left of it is within `slack`."""
    step, left, search, previous = np.zeros_like(net_score), net_score.copy(), np.zeros_like(net_score), 1.0
    for _ in range(MOST_STEPS):
        if (np.abs(left) <= slack).all():
            break
        solved = left / diagonal
        size = float(np.vdot(left, solved))
        search = solved + size / previous * search
        image = times(search)
        curvature = float(np.vdot(search, image))
        if not curvature > FLAT * np.vdot(search, search * diagonal):
            break
        step += size / curvature * search
        left -= size / curvature * image
        previous = size
    return step
