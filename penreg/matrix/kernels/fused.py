"""A loss's scores in one pass over a tall dense matrix, with no Python between the two products."""

from penreg.compiler import Index, Matrix, OutVector, RowScore, Vector, kernel

PURPOSE = "passes over many rows"

HEIGHT = 2048  # rows of a hundred columns that fit the second-level cache


@kernel
def evaluate(
    row_score: RowScore, parameter: float, values: Matrix, columns: Index, slopes: Vector, y: Vector,
    normalised_weights: Vector,
    eta: OutVector, residual: OutVector, out: OutVector,
) -> None:  # fmt: skip
    """eta += X slopes, residual = share * score(eta), and out += X' residual, for X the given columns.

    It takes `HEIGHT` rows at a time, which are still in cache for the second product. Columns come in fours.
    """
    for first in range(0, len(eta), HEIGHT):
        last = min(first + HEIGHT, len(eta))
        linear, own = eta[first:last], residual[first:last]
        for a in range(0, len(columns), 4):
            w, x = values[columns[a], first:last], values[columns[a + 1], first:last]
            u, v = values[columns[a + 2], first:last], values[columns[a + 3], first:last]
            f, g, h, e = slopes[a], slopes[a + 1], slopes[a + 2], slopes[a + 3]
            for i in range(len(linear)):
                linear[i] += f * w[i] + g * x[i] + h * u[i] + e * v[i]
        for i in range(first, last):
            residual[i] = normalised_weights[i] * row_score(eta[i], y[i], parameter)
        for a in range(0, len(columns), 4):
            w, x = values[columns[a], first:last], values[columns[a + 1], first:last]
            u, v = values[columns[a + 2], first:last], values[columns[a + 3], first:last]
            f = g = h = e = 0.0
            for i in range(len(own)):
                f += w[i] * own[i]
                g += x[i] * own[i]
                h += u[i] * own[i]
                e += v[i] * own[i]
            out[a] += f
            out[a + 1] += g
            out[a + 2] += h
            out[a + 3] += e
