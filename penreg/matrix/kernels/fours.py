"""The two products of `columns.py` for a dense matrix, on a multiple of four rows of coefficients or residuals.

A product with one row waits for memory. Here four columns meet four rows, so each value read is used four times, and
the arithmetic sets the pace. BLAS is slower on so few rows, because it first copies the matrix.

The `rough` kernels work in single precision. So that all have one signature, their `data`, and each row that has a
value for each observation, hold singles in the memory of doubles.
"""

import numpy as np

from penreg.compiler import Index, Matrix, OutMatrix, RowIndex, Vector, helper, inlined, kernel

PURPOSE = "passes over many rows"

HEIGHT = 6000  # observations at a time, whose four sums stay in cache and lose few digits
Four = tuple[float, float, float, float]


@helper
def _count_stored(starts: Index, columns: Index) -> int:
    """The intercept's column comes last, and stores nothing."""
    count = len(columns)
    return count - 1 if count and starts[columns[-1]] == starts[columns[-1] + 1] else count


@helper
def _values(data: Vector, starts: Index, columns: Index, a: int) -> tuple[Vector, Vector, Vector, Vector]:
    """Four columns from the a-th on. Past the end, the last one stands in."""
    last = len(columns) - 1
    j, k, m, q = columns[a], columns[min(a + 1, last)], columns[min(a + 2, last)], columns[min(a + 3, last)]
    return data[starts[j] :], data[starts[k] :], data[starts[m] :], data[starts[q] :]


@helper
def _slope(data: Vector, scale: Vector, columns: Index, coef: Vector, a: int) -> float:
    return data.dtype.type(coef[a] / scale[columns[a]] if a < len(columns) else 0.0)


@helper
def _slopes(data: Vector, scale: Vector, columns: Index, coef: Vector, a: int) -> Four:
    first, second = _slope(data, scale, columns, coef, a), _slope(data, scale, columns, coef, a + 1)
    return first, second, _slope(data, scale, columns, coef, a + 2), _slope(data, scale, columns, coef, a + 3)


@helper
def _dot(left: Four, right: Four) -> float:
    return left[0] * right[0] + left[1] * right[1] + left[2] * right[2] + left[3] * right[3]


@helper
def _plus(sums: Four, factor: float, row: Four) -> Four:
    return sums[0] + factor * row[0], sums[1] + factor * row[1], sums[2] + factor * row[2], sums[3] + factor * row[3]


@inlined
def _combine(
    data: Vector, starts: Index, centre: Vector, scale: Vector, columns: Index, coef: Matrix, n: int, out: OutMatrix
) -> None:
    stored = columns[: _count_stored(starts, columns)]
    for k in range(len(coef)):
        constant = 0.0
        for a in range(len(columns)):
            constant -= coef[k, a] * centre[columns[a]] / scale[columns[a]]
        for i in range(n):
            out[k, i] = constant
    for top in range(0, n, HEIGHT):
        for a in range(0, len(stored), 4):
            w, x, y, z = _values(data[top:], starts, stored, a)
            for k in range(0, len(coef) - 3, 4):
                b0, b1 = _slopes(data, scale, stored, coef[k], a), _slopes(data, scale, stored, coef[k + 1], a)
                b2, b3 = _slopes(data, scale, stored, coef[k + 2], a), _slopes(data, scale, stored, coef[k + 3], a)
                eta0, eta1, eta2, eta3 = out[k, top:], out[k + 1, top:], out[k + 2, top:], out[k + 3, top:]
                for i in range(min(n - top, HEIGHT)):
                    row = w[i], x[i], y[i], z[i]
                    eta0[i] += _dot(b0, row)
                    eta1[i] += _dot(b1, row)
                    eta2[i] += _dot(b2, row)
                    eta3[i] += _dot(b3, row)


@inlined
def _correlate(
    data: Vector, starts: Index, centre: Vector, scale: Vector, columns: Index, residual: Matrix, n: int, out: OutMatrix
) -> None:
    """It runs backwards, since `_combine` has left the last values in cache."""
    stored, zero = columns[: _count_stored(starts, columns)], data.dtype.type(0)
    for k in range(len(residual)):
        total = 0.0
        for i in range(n):
            total += residual[k, i]
        for a in range(len(columns)):
            out[k, a] = -centre[columns[a]] * total / scale[columns[a]]
    for top in range((n - 1) // HEIGHT * HEIGHT, -1, -HEIGHT):
        for a in range((len(stored) - 1) // 4 * 4, -1, -4):
            w, x, y, z = _values(data[top:], starts, stored, a)
            for k in range(0, len(residual) - 3, 4):
                r0, r1, r2, r3 = residual[k, top:], residual[k + 1, top:], residual[k + 2, top:], residual[k + 3, top:]
                s0 = s1 = s2 = s3 = zero, zero, zero, zero
                for i in range(min(n - top, HEIGHT)):
                    row = w[i], x[i], y[i], z[i]
                    s0, s1 = _plus(s0, r0[i], row), _plus(s1, r1[i], row)
                    s2, s3 = _plus(s2, r2[i], row), _plus(s3, r3[i], row)
                for b in range(min(len(stored) - a, 4)):
                    inverse = 1 / scale[stored[a + b]]
                    out[k, a + b] += s0[b] * inverse
                    out[k + 1, a + b] += s1[b] * inverse
                    out[k + 2, a + b] += s2[b] * inverse
                    out[k + 3, a + b] += s3[b] * inverse


@kernel
def combine(
    data: Vector, starts: Index, rows: RowIndex, centre: Vector, scale: Vector,
    columns: Index, coef: Matrix, out: OutMatrix,
) -> None:  # fmt: skip
    _combine(data, starts, centre, scale, columns, coef, starts[1], out)


@kernel
def correlate(
    data: Vector, starts: Index, rows: RowIndex, centre: Vector, scale: Vector,
    columns: Index, residual: Matrix, out: OutMatrix,
) -> None:  # fmt: skip
    _correlate(data, starts, centre, scale, columns, residual, starts[1], out)


@kernel
def rough_combine(
    data: Vector, starts: Index, rows: RowIndex, centre: Vector, scale: Vector,
    columns: Index, coef: Matrix, out: OutMatrix,
) -> None:  # fmt: skip
    _combine(data.view(np.float32), starts, centre, scale, columns, coef, starts[1], out.view(np.float32))


@kernel
def rough_correlate(
    data: Vector, starts: Index, rows: RowIndex, centre: Vector, scale: Vector,
    columns: Index, residual: Matrix, out: OutMatrix,
) -> None:  # fmt: skip
    singles = residual.view(np.float32)
    _correlate(data.view(np.float32), starts, centre, scale, columns, singles, starts[1], out)
