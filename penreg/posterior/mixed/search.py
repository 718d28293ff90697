"""The least of minus twice a log-likelihood, by quasi-Newton steps, and its curvature there."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from penreg.arrays import Array
from penreg.posterior.mixed.spread import Spread

MOST_ROUNDS, MOST_STEPS, MOST_HALVINGS = 60, 1000, 20
SETTLED, NOISE = 1e-10, 1e-7  # the fall that a step expects; and one that the gradient's rounding can explain
CLOSE = 1e-3  # a fall that is too small to matter, and that the error of quadrature can hide
LONGEST_STEP = 0.7  # in a parameter of the spread. A step of 1 could land on the saddle at 0.
NUDGE = 1e-3  # in about standard errors, for a second derivative
FLAT = 1e-5  # a curvature, in the same units

Function = Callable[[Array], tuple[float, Array]]  # its value, which is NaN outside its domain, and its gradient
Criterion = Callable[[Spread, Array], tuple[float, Array]]  # of the spread's parameters, and then any others


class Least(NamedTuple):
    point: Array
    value: float
    fall: float  # that one more step would expect

    @property
    def converged(self) -> bool:
        return self.fall < CLOSE

    def violation(self, rows: int) -> float:
        """The score's size for each row, in its own standard deviations: what `kkt` is for other fits."""
        return float(np.sqrt(max(self.fall, 0) / (2 * rows)))


def descend(
    function: Function, start: Array, scale: Array, bounded: int = 0, is_near: Callable[[Array], bool] = bool
) -> Least:
    """BFGS, from an inverse Hessian of scale @ scale.T. It stops once the `bounded` first entries are not near."""
    point, (value, gradient), inverse = start, function(start), scale @ scale.T
    for _ in range(MOST_STEPS):
        step = -inverse @ gradient
        if not (fall := -float(gradient @ step)) > SETTLED:
            break
        step /= max(np.abs(step[:bounded]).max(initial=0) / LONGEST_STEP, 1)
        for _ in range(MOST_HALVINGS if fall > NOISE else 3):
            new_value, new_gradient = function(point + step)
            is_flatter = new_value < value + CLOSE and new_gradient @ inverse @ new_gradient < 0.9 * fall
            if new_value < value + gradient @ step / 1e4 or is_flatter:
                break
            step /= 3
        else:
            break
        rise = new_gradient - gradient
        point, value, gradient = point + step, new_value, new_gradient
        if (bend := rise @ step) > 0:
            image = inverse @ rise / bend
            inverse += np.outer(step, step) * (1 + rise @ image) / bend - np.outer(image, step) - np.outer(step, image)
        else:  # the function is concave here, so longer steps are safe
            inverse += 2 * np.outer(step, step) / max(-float(gradient @ step), SETTLED)
        if bounded and not is_near(point[:bounded]):
            break
    return Least(point, value, fall)


def scale_of(spread: Spread, of_others: Array) -> Array:
    from scipy.linalg import block_diag

    return np.asarray(block_diag(np.diag(spread.steps), of_others))


def search(criterion: Criterion, spread: Spread, others: Array, scale: Array) -> tuple[Spread, Least]:
    """The best spread, and the best of the `others`, whose `scale` is as in `descend`.

    Each round starts on the covariance's own axes, in units that suit it. Its order of terms then hides no way down.
    """
    count, last = len(spread.parameters), np.inf
    for _ in range(MOST_ROUNDS):
        start = np.append(spread.parameters, others)
        found = descend(partial(criterion, spread), start, scale_of(spread, scale), count, spread.is_near)
        is_near, spread, others = (
            spread.is_near(found.point[:count]),
            spread.moved(found.point[:count]),
            found.point[count:],
        )
        is_singular = any(len(block) > 1 and spread.vanished[block].any() for block in spread.blocks)
        if is_near and (last - found.value < CLOSE**2 or not is_singular):
            break
        last = found.value
    return spread, Least(others, found.value, found.fall if is_near else np.inf)


def root_of_covariance(hessian: Array) -> Array:
    """A covariance's root, from the Hessian of minus twice a log-likelihood. A flat direction is held still."""
    values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
    return vectors[:, values > FLAT] * np.sqrt(2 / values[values > FLAT])
