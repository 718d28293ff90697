"""R's polynomial and spline bases."""

from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.design.call_site import CallSite
from penreg.design.values import Columns, Value, numeric
from penreg.errors import PenregError, whole

MOST_BASIS_COLUMNS = 500


def _count(name: str, value: Any, low: int = 1) -> int:
    return whole(name, value if isinstance(value, int) else numeric(value).item(), low, MOST_BASIS_COLUMNS)


def is_true(value: Any) -> bool:
    return value if isinstance(value, bool) else bool(numeric(value).item())


def _known(x: Value) -> Array:
    values = numeric(x)
    if np.isinf(values).any():
        raise PenregError("it is given infinite values")
    return values[~np.isnan(values)]


def poly(call: CallSite, x: Value, degree: Any = 1, *, raw: Any = False) -> Columns:
    if not isinstance(degree, int) and numeric(degree).size > 1:
        raise PenregError("poly takes one variable here. Cross two of them, as in poly(a, 2) * poly(b, 2)")
    degree = _count("degree", degree)
    if is_true(raw):
        return Columns.numbered(numeric(x) ** np.arange(1, degree + 1)[:, None])

    def recurrence() -> dict[str, list[float]]:
        if len(np.unique(_known(x))) <= degree:
            raise PenregError("the degree must be less than the number of distinct values")
        state: dict[str, list[float]] = {"alpha": [], "norms2": []}
        _orthogonal(_known(x), degree, state)
        return state

    return Columns.numbered(_orthogonal(numeric(x), degree, call.learned("coefficients", recurrence)))


def _orthogonal(x: Array, degree: int, state: dict[str, list[float]]) -> Array:
    """p[k+1] = (x - alpha[k]) p[k] - (norms2[k] / norms2[k-1]) p[k-1], of unit length. It fills an empty state."""
    alpha, norms2 = state["alpha"], state["norms2"]
    learning, monic = not norms2, np.ones((degree + 1, len(x)))
    if learning:
        norms2.append(float(len(x)))
    for k in range(degree):
        if learning:
            alpha.append(float(x @ monic[k] ** 2 / norms2[k]))
        monic[k + 1] = (x - alpha[k]) * monic[k]
        if k > 0:
            monic[k + 1] -= norms2[k] / norms2[k - 1] * monic[k - 1]
        if learning:
            norms2.append(float(monic[k + 1] @ monic[k + 1]))
    return monic[1:] / np.sqrt(norms2[1:])[:, None]


def _splines(call: CallSite, x: Value, count: int, knots: Any, boundary: Any, degree: int) -> tuple[Any, Array]:
    """Every B-spline on the knots, as one function, and the two boundary knots."""
    from scipy.interpolate import BSpline

    def quantiles() -> Array:
        values = _known(x)
        inner = np.quantile(values[(values >= low) & (values <= high)], np.linspace(0, 1, count + 2)[1:-1])
        # R moves a knot that falls on the boundary an eighth of the way to its neighbour.
        for edge, nearest in ((low, np.min), (high, np.max)):
            if (inner == edge).all():
                raise PenregError("all its knots fall on one boundary. Give knots, or use factor()")
            inner[inner == edge] += (nearest(inner[inner != edge]) - edge) / 8
        return inner

    if boundary is None:
        low, high = call.learned("range", lambda: np.quantile(_known(x), [0, 1]))
    else:
        low, high = np.sort(numeric(boundary))
    inner = np.sort(numeric(knots)) if knots is not None else call.learned("knots", quantiles) if count > 0 else []
    if not (low < high and all(low <= knot <= high for knot in inner)):
        raise PenregError(f"its knots must lie within a range of values, here {low:g} to {high:g}")
    every = np.concatenate([[low] * (degree + 1), inner, [high] * (degree + 1)])
    return BSpline(every, np.eye(len(every) - degree - 1), degree), np.array([low, high])


def bs(
    call: CallSite, x: Value, df: Any = None, knots: Any = None, degree: Any = 3, intercept: Any = False,
    Boundary_knots: Any = None,
) -> Columns:  # fmt: skip
    degree, first = _count("degree", degree), 0 if is_true(intercept) else 1
    count = 0 if df is None else _count("df", df) - (degree + 1 - first)
    splines, _ = _splines(call, x, count, knots, Boundary_knots, degree)
    return Columns.numbered(splines(numeric(x)).T[first:])


def ns(
    call: CallSite, x: Value, df: Any = None, knots: Any = None, intercept: Any = False, Boundary_knots: Any = None
) -> Columns:
    """Cubic splines with no curvature at the boundary, and linear beyond it."""
    first, values = 0 if is_true(intercept) else 1, numeric(x)
    splines, edges = _splines(call, x, 0 if df is None else _count("df", df) - 2 + first, knots, Boundary_knots, 3)
    nearest = np.clip(values, *edges)
    basis = splines(nearest) + (values - nearest)[:, None] * splines(nearest, nu=1)
    rotation = np.linalg.qr(splines(edges, nu=2)[:, first:].T, mode="complete")[0]
    return Columns.numbered((basis[:, first:] @ rotation[:, 2:]).T)
