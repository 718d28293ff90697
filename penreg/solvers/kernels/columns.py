"""Products with standardised columns z_j = (x_j - centre_j) / scale_j, which are never stored.

Column j is `data[starts[j]:starts[j + 1]]`, on the rows `rows[...]`, or on every row if `rows` is empty.
"""

from penreg.compiled import Index, Matrix, OutMatrix, OutVector, RowIndex, Vector, helper, kernel


@helper
def _offset_of(column: Vector) -> float:
    """A typical value if it dwarfs the spread, else 0. Taking it away keeps cross-products accurate.

    It is the median of five values, so one outlier cannot move it, and a constant column becomes exactly 0.
    """
    n = len(column)
    a, b, c, d, e = column[0], column[n // 4], column[n // 2], column[3 * n // 4], column[n - 1]
    low, high = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
    middle = max(min(low, high), min(max(low, high), e))
    return middle if abs(middle) > 4 * abs(high - low) else 0.0


@kernel
def copy_columns(
    source: Matrix, take: Index, share: Vector, out: OutMatrix,
    shift: OutVector, mean: OutVector, variance: OutVector,
) -> None:  # fmt: skip
    """Copy the rows `take` (all, if empty) of each column less its shift, with weighted moments."""
    n = out.shape[1]
    for j in range(len(out)):
        column = out[j]
        if len(take):
            for i in range(n):
                column[i] = source[j, take[i]]
        else:
            for i in range(n):
                column[i] = source[j, i]
        offset = _offset_of(column)
        if offset != 0:
            for i in range(n):
                column[i] -= offset
        first = second = 0.0
        for i in range(n):
            weighted = share[i] * column[i]
            first += weighted
            second += weighted * column[i]
        second -= first * first
        if second < first * first:
            second = 0.0
            for i in range(n):
                second += share[i] * (column[i] - first) * (column[i] - first)
        shift[j], mean[j], variance[j] = offset, first, second


@kernel
def combine(
    data: Vector, starts: Index, rows: RowIndex, centre: Vector, scale: Vector,
    columns: Index, coef: Vector, out: OutVector,
) -> None:  # fmt: skip
    """out = Z[:, columns] @ coef."""
    constant = 0.0
    for a in range(len(columns)):
        constant -= coef[a] * centre[columns[a]] / scale[columns[a]]
    for i in range(len(out)):
        out[i] = constant
    waiting, waiting_factor = data[:0], 0.0
    for a in range(len(columns)):
        j = columns[a]
        if coef[a] == 0:
            continue
        values, factor = data[starts[j] : starts[j + 1]], coef[a] / scale[j]
        if len(rows):
            where = rows[starts[j] : starts[j + 1]]
            for i in range(len(values)):
                out[where[i] & 0x7FFFFFFF] += factor * values[i]
        elif len(waiting) and len(values):  # two at a time halves the traffic to `out`
            for i in range(len(values)):
                out[i] += factor * values[i] + waiting_factor * waiting[i]
            waiting = data[:0]
        elif len(values):
            waiting, waiting_factor = values, factor
    for i in range(len(waiting)):
        out[i] += waiting_factor * waiting[i]


@kernel
def correlate(
    data: Vector, starts: Index, rows: RowIndex, centre: Vector, scale: Vector,
    columns: Index, residual: Vector, out: OutVector,
) -> None:  # fmt: skip
    """out = Z[:, columns]' residual."""
    total = 0.0
    for i in range(len(residual)):
        total += residual[i]
    for a in range(len(columns) - 1, -1, -1):  # backwards: `combine` has just left the last ones in cache
        j = columns[a]
        values, product = data[starts[j] : starts[j + 1]], 0.0
        if len(rows):
            where = rows[starts[j] : starts[j + 1]]
            for i in range(len(values)):
                product += values[i] * residual[where[i] & 0x7FFFFFFF]
        else:
            for i in range(len(values)):
                product += values[i] * residual[i]
        out[a] = (product - centre[j] * total) / scale[j]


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
