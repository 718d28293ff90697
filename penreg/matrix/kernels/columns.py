"""Products with standardised columns z_j = (x_j - centre_j) / scale_j, which are never stored.

Column j is `data[starts[j]:starts[j + 1]]`, on the rows `rows[...]`, or on every row if `rows` is empty.
"""

import numpy as np

from penreg.compiler import Index, Matrix, OutMatrix, OutVector, RowIndex, Vector, inlined, kernel

PURPOSE = "products with the columns"


@inlined
def _combine(
    data: Vector, starts: Index, rows: RowIndex, centre: Vector, scale: Vector,
    columns: Index, coef: Vector, out: OutVector,
) -> None:  # fmt: skip
    constant = 0.0
    for a in range(len(columns)):
        constant -= coef[a] * centre[columns[a]] / scale[columns[a]]
    for i in range(len(out)):
        out[i] = constant
    n, a = len(out), 0
    while not len(rows) and a + 4 <= len(columns) and starts[columns[a + 3]] < len(data):
        # Four dense columns at a time quarter the traffic to `out`.
        j, k, m, q = columns[a], columns[a + 1], columns[a + 2], columns[a + 3]
        f, g, h, e = (coef[a] / scale[j], coef[a + 1] / scale[k], coef[a + 2] / scale[m], coef[a + 3] / scale[q])
        a += 4
        if f != 0 or g != 0 or h != 0 or e != 0:
            w, x, y, z = data[j * n :], data[k * n :], data[m * n :], data[q * n :]
            for i in range(n):
                out[i] += f * w[i] + g * x[i] + h * y[i] + e * z[i]
    for rest in range(a, len(columns)):
        j = columns[rest]
        factor = coef[rest] / scale[j]
        if factor == 0:
            continue
        values, where = data[starts[j] : starts[j + 1]], rows[starts[j] : starts[j + 1]]
        if len(rows):
            for i in range(len(values)):
                out[where[i]] += factor * values[i]
        else:
            for i in range(len(values)):
                out[i] += factor * values[i]


@inlined
def _correlate(
    data: Vector, starts: Index, rows: RowIndex, centre: Vector, scale: Vector,
    columns: Index, residual: Vector, out: OutVector,
) -> None:  # fmt: skip
    """It runs backwards, since `combine` has left the last columns in cache."""
    n, total, a = len(residual), 0.0, len(columns)
    for i in range(n):
        total += residual[i]
    while a > 0:
        j = columns[a - 1]
        values = data[starts[j] : starts[j + 1]]
        s0 = s1 = s2 = s3 = 0.0
        if len(rows):
            at, last, one = np.uint64(starts[j]), np.uint64(starts[j + 1]), np.uint64(1)
            while at + one < last:  # as in `descent.py`, unsigned and in pairs
                s0 += data[at] * residual[rows[at]]
                s1 += data[at + one] * residual[rows[at + one]]
                at += one + one
            s0 += s1 + (data[at] * residual[rows[at]] if at < last else 0.0)
        elif a >= 4 and len(values):
            x, y, z = data[columns[a - 2] * n :], data[columns[a - 3] * n :], data[columns[a - 4] * n :]
            for i in range(n):
                s0 += values[i] * residual[i]
                s1 += x[i] * residual[i]
                s2 += y[i] * residual[i]
                s3 += z[i] * residual[i]
            out[a - 1], out[a - 2], out[a - 3], out[a - 4] = s0, s1, s2, s3
            a -= 4
            continue
        else:
            for i in range(len(values)):
                s0 += values[i] * residual[i]
        out[a - 1] = s0
        a -= 1
    for a in range(len(columns)):
        out[a] = (out[a] - centre[columns[a]] * total) / scale[columns[a]]


@kernel
def combine(
    data: Vector, starts: Index, rows: RowIndex, centre: Vector, scale: Vector,
    columns: Index, coef: Matrix, out: OutMatrix,
) -> None:  # fmt: skip
    """out = coef @ Z[:, columns]'. A row of `coef` may be longer than it needs to be."""
    for k in range(len(coef)):
        _combine(data, starts, rows, centre, scale, columns, coef[k], out[k])


@kernel
def correlate(
    data: Vector, starts: Index, rows: RowIndex, centre: Vector, scale: Vector,
    columns: Index, residual: Matrix, out: OutMatrix,
) -> None:  # fmt: skip
    """out = residual @ Z[:, columns]. A row of `out` may be longer than it needs to be."""
    for k in range(len(residual)):
        _correlate(data, starts, rows, centre, scale, columns, residual[k], out[k])


@kernel
def gather(
    data: Vector, starts: Index, centre: Vector, scale: Vector,
    columns: Index, first: int, row_factor: Vector, out: OutMatrix,
) -> None:  # fmt: skip
    """Dense columns of Z as rows of `out`, from row `first` on, each entry times its row's factor."""
    for a in range(len(columns)):
        j = columns[a]
        values, middle, inverse = data[starts[j] + first : starts[j + 1]], centre[j], 1 / scale[j]
        if len(values):
            for i in range(len(row_factor)):
                out[a, i] = (values[i] - middle) * inverse * row_factor[i]
        else:
            for i in range(len(row_factor)):
                out[a, i] = -middle * inverse * row_factor[i]
