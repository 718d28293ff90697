"""Coordinate descent on the residual, for more active columns than a factorisation can hold.

Columns are stored as in `columns.py`. Centring is implicit: the true residual is the stored one plus
`drift` times the curvature.
"""

import numpy as np

from penreg.compiled import Index, Matrix, OutMatrix, OutVector, RowIndex, Vector, kernel


@kernel
def column_sums(
    data: Vector, starts: Index, rows: RowIndex, centre: Vector, scale: Vector,
    columns: Index, curvature: Vector, out: OutMatrix,
) -> None:  # fmt: skip
    """For each column: the curvature-weighted sum of x, and the diagonal of the Hessian."""
    total = 0.0
    for i in range(len(curvature)):
        total += curvature[i]
    for a in range(len(columns)):
        j = columns[a]
        first = second = 0.0
        for at in range(starts[j], starts[j + 1]):
            weighted = data[at] * curvature[rows[at] if len(rows) else at - starts[j]]
            first += weighted
            second += weighted * data[at]
        out[0, a] = first
        out[1, a] = max((second - centre[j] * (2 * first - centre[j] * total)) / scale[j] ** 2, 1e-290)


@kernel
def sweep(
    data: Vector, starts: Index, rows: RowIndex, centre: Vector, scale: Vector,
    columns: Index, curvature: Vector, uniform: bool, sums: Matrix, factors: Matrix, l1: float, l2: float,
    slack: Vector, relaxation: float, sweeps: int, coef: OutVector, residual: OutVector,
) -> float:  # fmt: skip
    """Up to `sweeps` passes. Returns the last pass's worst violation, in units of `slack`.

    The first pass visits every column. Later ones visit those that are non-zero or close to entering.
    """
    total = weight = drift = worst = 0.0
    for i in range(len(residual)):
        total += residual[i]
        weight += curvature[i]
    visit, count = np.arange(len(columns)), len(columns)
    for _ in range(sweeps):
        worst, kept = 0.0, 0
        for place in range(count):
            a = visit[place]
            j = columns[a]
            values, product = data[starts[j] : starts[j + 1]], drift * sums[0, a]
            where = rows[starts[j] : starts[j + 1]]
            if len(rows):
                for i in range(len(values)):
                    product += values[i] * residual[where[i] & 0x7FFFFFFF]
            else:
                for i in range(len(values)):
                    product += values[i] * residual[i]
            inverse, old, bend = 1 / scale[j], coef[a], sums[1, a] + l2 * factors[1, a]
            target, threshold = (product - centre[j] * total) * inverse + sums[1, a] * old, l1 * factors[0, a]
            if old == 0 and abs(target) < 0.98 * threshold:
                continue
            visit[kept], kept = a, kept + 1
            new = (target - min(max(target, -threshold), threshold)) / bend
            new = min(max(new, factors[2, a]), factors[3, a])
            worst = max(worst, abs(new - old) * bend / slack[a])
            beyond = old + relaxation * (new - old)
            if beyond * new > 0 and factors[2, a] < beyond < factors[3, a]:
                new = beyond
            if new == old:
                continue
            coef[a], move = new, (new - old) * inverse
            if len(rows) == 0:
                for i in range(len(values)):
                    residual[i] -= move * curvature[i] * values[i]
            elif uniform:
                factor = move * curvature[0]
                for i in range(len(values)):
                    residual[where[i] & 0x7FFFFFFF] -= factor * values[i]
            else:
                for i in range(len(values)):
                    row = where[i] & 0x7FFFFFFF
                    residual[row] -= move * curvature[row] * values[i]
            drift += move * centre[j]
            total -= move * (sums[0, a] - centre[j] * weight)
        count = kept
        if worst <= 1:
            break
    for i in range(len(residual)):
        residual[i] += drift * curvature[i]
    return worst
