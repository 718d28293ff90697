"""Finding the lambda at which a model has a given size, such as a norm or degrees of freedom."""

from collections.abc import Callable

import numpy as np

from penreg.arrays import Array
from penreg.solvers.method import Method
from penreg.solvers.path import Path
from penreg.solvers.problem import Data
from penreg.solvers.space import Space


def penalty_norm(space: Space, path: Path) -> Array:
    """alpha L1 + (1 - alpha) L2sq of the standardised coefficients, with their penalty factors."""
    columns, coefs = space.coordinates(path)
    penalty, alpha = space.penalty.take(columns), space.options.alpha
    return np.array([penalty.value(coef, alpha, 2 * (1 - alpha)) if coef.size else 0.0 for coef in coefs])


def solve_for(data: Data, method: Method, size_of: Callable[[Path], Array], target: float) -> tuple[Path, bool]:
    """The model whose size, which falls with lambda, is `target`; or, with False, the largest there is."""
    from scipy.optimize import brentq

    def model(log_lambda: float) -> Path:
        return method.path(data, np.exp([log_lambda]))

    def excess(log_lambda: float) -> float:
        return float(size_of(model(log_lambda))[0]) - target

    top = Space(data, method.options).largest_lambda
    high = low = np.log(top) if top else -np.inf
    while top and excess(high) > 0 and high < np.log(top) + 100:
        low, high = high, high + 5
    while top and low > np.log(top) - 35:
        gap = excess(low)
        if gap >= 0:
            return model(low if gap == 0 or excess(high) > 0 else brentq(excess, low, high, xtol=1e-12)), True
        high, low = low, low - 2.5
    return method.path(data, np.zeros(1)), False
