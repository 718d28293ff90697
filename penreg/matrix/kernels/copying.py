"""The one copy of a dense matrix that a fit makes."""

from penreg.compiled import Index, Matrix, OutMatrix, OutVector, Vector, helper, kernel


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
    source: Matrix, take: Index, normalised_weights: Vector, out: OutMatrix,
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
            weighted = normalised_weights[i] * column[i]
            first += weighted
            second += weighted * column[i]
        second -= first * first
        if second < first * first:
            second = 0.0
            for i in range(n):
                second += normalised_weights[i] * (column[i] - first) * (column[i] - first)
        shift[j], mean[j], variance[j] = offset, first, second
