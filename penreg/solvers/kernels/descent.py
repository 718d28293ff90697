"""Coordinate descent on the residual, for more active columns than a factorisation can hold.

Columns are stored as in `matrix/kernels/columns.py`. Centring is implicit: the true residual is the stored one plus
`drift` times the curvature. Positions are unsigned, which spares each read a test for a negative index.
"""

import numpy as np

from penreg.compiler import Index, Matrix, OutMatrix, OutVector, RowIndex, Vector, helper, kernel

PURPOSE = "coordinate descent"

NEARLY_ENTERING = 0.95  # of its threshold; the caller checks the other columns
TINY = 1e-290  # stands for a curvature that is zero or negative
FACTS = 12
FIRST, LAST, PLACE, COEF, SUM, DIAGONAL, CENTRE, INVERSE, THRESHOLD, STEP, PER_SLACK, IMBALANCE = range(FACTS)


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
        out[1, a] = max((second - centre[j] * (2 * first - centre[j] * total)) / scale[j] ** 2, TINY)


@helper
def _sparse_product(data: Vector, rows: RowIndex, at: np.uint64, last: np.uint64, residual: Vector) -> float:
    """Two terms at a time, since the loop is too short to gain from vector instructions."""
    product, other, one = 0.0, 0.0, np.uint64(1)
    while at + one < last:
        product += data[at] * residual[rows[at]]
        other += data[at + one] * residual[rows[at + one]]
        at += one + one
    if at < last:
        product += data[at] * residual[rows[at]]
    return product + other


@kernel
def sweep(
    data: Vector, starts: Index, rows: RowIndex, centre: Vector, scale: Vector,
    columns: Index, curvature: Vector, uniform: bool, sums: Matrix, penalty: Matrix, strength: float,
    slack: Vector, limited: bool, relaxation: float, sweeps: int, table: OutMatrix,
    score: Vector, coef: OutVector, residual: OutVector,
) -> float:  # fmt: skip
    """Up to `sweeps` passes. Returns the last pass's worst violation, in units of `slack`.

    It visits the columns that are non-zero or, by their `score`, close to entering. What a visit needs
    is laid out beforehand in one row of `table`, so that it reads memory in order and never divides.
    """
    total = weight = drift = worst = 0.0
    for i in range(len(residual)):
        total += residual[i]
        weight += curvature[i]
    count = 0
    for a in range(min(len(columns), len(table))):
        j, row, second_derivative = columns[a], table[count], sums[1, a] + strength * penalty[1, a]
        if coef[a] != 0 or abs(score[a]) >= NEARLY_ENTERING * strength * penalty[0, a]:
            row[FIRST], row[LAST], row[PLACE], row[COEF] = starts[j], starts[j + 1], a, coef[a]
            row[SUM], row[DIAGONAL], row[CENTRE], row[INVERSE] = (sums[0, a], sums[1, a], centre[j], 1 / scale[j])
            row[THRESHOLD], row[STEP], row[PER_SLACK] = (
                strength * penalty[0, a],
                1 / second_derivative,
                second_derivative / slack[a],
            )
            row[IMBALANCE], count = sums[0, a] - centre[j] * weight, count + 1
    for _ in range(sweeps):
        worst = 0.0
        for visit in range(count):
            row = table[visit]
            first, last, a, old = np.uint64(row[FIRST]), np.uint64(row[LAST]), int(row[PLACE]), row[COEF]
            product = 0.0
            if len(rows):
                product = _sparse_product(data, rows, first, last, residual)
            else:
                for at in range(first, last):
                    product += data[at] * residual[at - first]
            target = (product + drift * row[SUM] - row[CENTRE] * total) * row[INVERSE] + row[DIAGONAL] * old
            best = (target - min(max(target, -row[THRESHOLD]), row[THRESHOLD])) * row[STEP]
            beyond = old + relaxation * (best - old)
            new = beyond if beyond * best > 0 else best
            if limited:
                best = min(max(best, penalty[2, a]), penalty[3, a])
                new = new if penalty[2, a] < new < penalty[3, a] else best
            worst = max(worst, abs(best - old) * row[PER_SLACK])
            if new == old:
                continue
            row[COEF], move = new, (new - old) * row[INVERSE]
            if len(rows) == 0:
                for at in range(first, last):
                    residual[at - first] -= move * curvature[at - first] * data[at]
            elif uniform:
                factor = move * curvature[0]
                for at in range(first, last):
                    residual[rows[at]] -= factor * data[at]
            else:
                for at in range(first, last):
                    residual[rows[at]] -= move * curvature[rows[at]] * data[at]
            drift += move * row[CENTRE]
            total -= move * row[IMBALANCE]
        if worst <= 1:
            break
    for row in table[:count]:
        coef[int(row[PLACE])] = row[COEF]
    for i in range(len(residual)):
        residual[i] += drift * curvature[i]
    return worst
