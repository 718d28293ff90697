"""Finding the lambda at which a model has a given size, such as a norm or degrees of freedom."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from penreg.arrays import Array
from penreg.path.method import Method
from penreg.path.models import Path
from penreg.path.standardisation import Standardisation
from penreg.problem.data import Data

# The search for a bracket, in log(lambda) from the grid's first.
STEP_UP, HIGHEST = 5.0, 100.0  # ridge never reaches zero, so a small target may lie far above the grid
STEP_DOWN, LOWEST = 2.5, -35.0  # further down, the penalty is below rounding


def penalty_norm(standardisation: Standardisation, path: Path) -> Array:
    """alpha L1 + (1 - alpha) L2sq of the standardised coefficients, with their penalty factors."""
    columns, coefs = standardisation.to_coordinates(path)
    function, strength = standardisation.penalty.bind(standardisation.coordinates, ridge_unit=2)
    return np.array([function.take(columns).value(coef, strength) if coef.size else 0.0 for coef in coefs])


def solve_for(data: Data, method: Method, size_of: Callable[[Path], Array], target: float) -> tuple[Path, bool]:
    """The model whose size, which falls with lambda, is `target`; or, with False, the largest there is."""
    from scipy.optimize import brentq

    top = Standardisation(data, method.settings).first_lambda

    def model(position: float) -> Path:
        return method.path(data, top * np.exp([position]))

    def excess(position: float) -> float:
        return float(size_of(model(position))[0]) - target

    high = low = 0.0
    while top and excess(high) > 0 and high < HIGHEST:
        low, high = high, high + STEP_UP
    while top and low > LOWEST:
        gap = excess(low)
        if gap == 0 or (gap > 0 and excess(high) > 0):
            return model(low), True
        if gap > 0:
            return model(brentq(excess, low, high, xtol=1e-12)), True
        high, low = low, low - STEP_DOWN
    return method.path(data, np.zeros(1)), False
