"""The check loss with an elastic net, solved exactly by walking along its edges.

The objective is linear or quadratic between its corners: a residual at zero (a row on its *elbow*), or a coefficient at
zero. Each step goes downhill while the elbows stay at zero, as far as the best corner along that line. When no such
step is left, the elbows' multipliers say which row or column to set free. For the lasso this is the simplex method
with Barrodale and Roberts's long steps.

`factor` is the Cholesky factor of Z M Z' on the elbows' rows and the free columns, for a diagonal metric M.
"""

import math

from penreg.compiler import Matrix, OutIndex, OutMatrix, OutVector, Vector, helper, kernel

PURPOSE = "the solver for quantiles"

# Rows of `by_column`. SIGN is 0 for a coefficient that is held at zero.
COEF, SIGN, L1, L2, METRIC, SCORE, PULL, MOVE, COLUMN_ROWS = range(9)
# Rows of `by_row`. SIDE is the residual's sign, and 0 on an elbow. The last two are indexed as `elbows` is.
TARGET, SHARE, RESIDUAL, SIDE, IMAGE, MULTIPLIER, SPARE, ROW_ROWS = range(8)
ELBOWS, FREE, SINCE_FRESH = range(3)  # entries of `state`

BUDGET = 2e9  # multiplications before control returns to Python, for Ctrl-C
REFRESH = 150  # steps, after which the factor and the running sums are made again
PARALLEL = 1e-10  # a row whose residual moves this little, beside the largest move, runs along the edge
PIVOT_FLOOR = 1e-15
REFINEMENTS = 3
SETTLED = 1e-12  # a correction to the multipliers, beside the score, that needs no further one
SOLVED, PAUSED = 1, 0


@helper
def _tilt(by_row: Matrix, i: int, tau: float) -> float:
    """A row's weighted slope, which is 0 on an elbow."""
    side = by_row[SIDE, i]
    return 0.0 if side == 0 else by_row[SHARE, i] * (tau if side > 0 else tau - 1)


@helper
def _set_side(rows: Matrix, by_row: OutMatrix, score: OutVector, i: int, side: float, tau: float) -> None:
    before = _tilt(by_row, i, tau)
    by_row[SIDE, i] = side
    change = _tilt(by_row, i, tau) - before
    for j in range(len(score)):
        score[j] += change * rows[i, j]


@helper
def _forward(factor: Matrix, count: int, v: OutVector) -> None:
    for a in range(count):
        total = v[a]
        for b in range(a):
            total -= factor[a, b] * v[b]
        v[a] = total / factor[a, a]


@helper
def _backward(factor: Matrix, count: int, v: OutVector) -> None:
    for a in range(count - 1, -1, -1):
        value = v[a] = v[a] / factor[a, a]
        for b in range(a):
            v[b] -= factor[a, b] * value


@helper
def _products(rows: Matrix, elbows: OutIndex, count: int, vector: Vector, out: OutVector) -> None:
    """Each elbow's row times a vector that is 0 outside the free columns."""
    for a in range(count):
        row, total = rows[elbows[a]], 0.0
        for j in range(len(vector)):
            total += row[j] * vector[j]
        out[a] = total


@helper
def _append(rows: Matrix, by_column: OutMatrix, factor: OutMatrix, elbows: OutIndex, count: int) -> None:
    """Write the factor's row for `elbows[count]`."""
    scaled, own = by_column[MOVE], rows[elbows[count]]
    for j in range(len(scaled)):
        scaled[j] = own[j] * by_column[METRIC, j] * abs(by_column[SIGN, j])
    _products(rows, elbows, count + 1, scaled, factor[count])
    _forward(factor, count, factor[count])
    pivot = diagonal = factor[count, count]
    for a in range(count):
        pivot -= factor[count, a] ** 2
    factor[count, count] = math.sqrt(max(pivot, PIVOT_FLOOR * diagonal))


@helper
def _update(factor: OutMatrix, first: int, count: int, v: OutVector, sign: float) -> bool:
    """Add sign * v v' to the block from `first`. Says whether the factor kept enough digits."""
    for a in range(first, count):
        square = factor[a, a] ** 2 + sign * v[a] ** 2
        if not square > 1e-8 * factor[a, a] ** 2:
            return False
        root = math.sqrt(square)
        cosine, sine = factor[a, a] / root, v[a] / root
        factor[a, a] = root
        for b in range(a + 1, count):
            factor[b, a], v[b] = cosine * factor[b, a] + sign * sine * v[b], cosine * v[b] - sine * factor[b, a]
    return True


@helper
def _change_column(
    columns: Matrix, by_column: OutMatrix, factor: OutMatrix, elbows: OutIndex, state: OutIndex, v: OutVector, j: int,
    sign: float,
) -> None:  # fmt: skip
    """Set a column free with this sign, or with 0, hold it at zero."""
    by_column[SIGN, j], root = sign, math.sqrt(by_column[METRIC, j])
    for a in range(state[ELBOWS]):
        v[a] = columns[j, elbows[a]] * root
    state[FREE] += 1 if sign != 0 else -1
    if not _update(factor, 0, state[ELBOWS], v, 1.0 if sign != 0 else -1.0):
        state[SINCE_FRESH] = REFRESH


@helper
def _drop_elbow(factor: OutMatrix, elbows: OutIndex, state: OutIndex, v: OutVector, gone: int) -> None:
    state[ELBOWS] -= 1
    for a in range(gone, state[ELBOWS]):
        elbows[a], v[a] = elbows[a + 1], factor[a + 1, gone]
        for b in range(gone):
            factor[a, b] = factor[a + 1, b]
        for b in range(gone, a + 1):
            factor[a, b] = factor[a + 1, b + 1]
    if not _update(factor, gone, state[ELBOWS], v, 1.0):
        state[SINCE_FRESH] = REFRESH


@helper
def _combine(columns: Matrix, coef: Vector, out: OutVector) -> None:
    for i in range(len(out)):
        out[i] = 0.0
    for j in range(len(coef)):
        if coef[j] != 0:
            for i in range(len(out)):
                out[i] += coef[j] * columns[j, i]


@helper
def _refresh(
    columns: Matrix, rows: Matrix, tau: float, by_column: OutMatrix, by_row: OutMatrix, factor: OutMatrix,
    elbows: OutIndex, state: OutIndex,
) -> None:  # fmt: skip
    for a in range(state[ELBOWS]):
        _append(rows, by_column, factor, elbows, a)
    tilts = by_row[IMAGE]
    _combine(columns, by_column[COEF], tilts)
    for i in range(len(rows)):
        by_row[RESIDUAL, i], tilts[i] = by_row[TARGET, i] - tilts[i], _tilt(by_row, i, tau)
    for j in range(len(columns)):
        total = 0.0
        for i in range(len(rows)):
            total += columns[j, i] * tilts[i]
        by_column[SCORE, j] = total
    state[SINCE_FRESH] = 0


@helper
def _project(
    rows: Matrix, by_column: OutMatrix, by_row: OutMatrix, factor: Matrix, elbows: OutIndex, count: int
) -> None:
    """Set the elbows' multipliers, the score that they leave on each column, and the move along the edge."""
    net_score, move, multiplier, correction = by_column[PULL], by_column[MOVE], by_row[MULTIPLIER], by_row[SPARE]
    for j in range(len(net_score)):
        net_score[j] = (
            by_column[SCORE, j] - by_column[L1, j] * by_column[SIGN, j] - by_column[L2, j] * by_column[COEF, j]
        )
    for a in range(count):
        multiplier[a] = 0.0
    for turn in range(REFINEMENTS + 1):
        for j in range(len(net_score)):
            move[j] = net_score[j] * by_column[METRIC, j] * abs(by_column[SIGN, j])
        if turn == REFINEMENTS:
            return
        _products(rows, elbows, count, move, correction)
        _forward(factor, count, correction)
        _backward(factor, count, correction)
        size = whole = 0.0
        for a in range(count):
            size, whole = size + abs(correction[a]), whole + abs(multiplier[a])
        if size <= SETTLED * whole:
            return
        for a in range(count):
            multiplier[a] -= correction[a]
            for j in range(len(net_score)):
                net_score[j] -= correction[a] * rows[elbows[a], j]


@helper
def _sift(times: OutVector, owners: OutIndex, size: int, at: int) -> None:
    """Restore a heap whose earliest time is first."""
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and times[child + 1] < times[child]:
            child += 1
        if not times[child] < times[at]:
            return
        times[at], times[child], owners[at], owners[child] = times[child], times[at], owners[child], owners[at]
        at = child


@helper
def _corners(by_column: Matrix, by_row: Matrix, times: OutVector, owners: OutIndex) -> int:
    """A heap of the lengths at which a residual or a coefficient reaches zero. A column's owner is n + j."""
    n, size, largest = by_row.shape[1], 0, 0.0
    for i in range(n):
        largest = max(largest, abs(by_row[IMAGE, i]))
    for i in range(n):
        if by_row[SIDE, i] * by_row[IMAGE, i] > PARALLEL * largest:
            times[size], owners[size], size = max(by_row[RESIDUAL, i] / by_row[IMAGE, i], 0.0), i, size + 1
    for j in range(by_column.shape[1]):
        if by_column[L1, j] > 0 and -by_column[SIGN, j] * by_column[MOVE, j] > PARALLEL * largest:
            times[size], owners[size], size = max(-by_column[COEF, j] / by_column[MOVE, j], 0.0), n + j, size + 1
    for at in range(size // 2, -1, -1):
        _sift(times, owners, size, at)
    return size


@helper
def _line_search(
    rows: Matrix, tau: float, by_column: OutMatrix, by_row: OutMatrix, times: OutVector, owners: OutIndex
) -> tuple[float, int]:
    """The best length, and the corner there or -1. Whatever crosses zero on the way changes its side."""
    n, move, fall, curvature = len(rows), by_column[MOVE], 0.0, 0.0
    for j in range(len(move)):
        fall, curvature = fall + by_column[PULL, j] * move[j], curvature + by_column[L2, j] * move[j] ** 2
    size = _corners(by_column, by_row, times, owners)
    while size > 0 and fall > curvature * times[0]:
        length, owner = times[0], owners[0]
        if owner < n:
            fall -= by_row[SHARE, owner] * abs(by_row[IMAGE, owner])
        else:
            fall -= 2 * by_column[L1, owner - n] * abs(move[owner - n])
        size -= 1
        if fall <= curvature * length or (size == 0 and curvature == 0):
            return length, owner
        if owner < n:
            _set_side(rows, by_row, by_column[SCORE], owner, -by_row[SIDE, owner], tau)
        else:
            by_column[SIGN, owner - n] *= -1
        times[0], owners[0] = times[size], owners[size]
        _sift(times, owners, size, 0)
    return (fall / curvature if curvature > 0 else 0.0), -1


@helper
def _most_violated(
    tau: float, slack: float, by_column: Matrix, by_row: Matrix, elbows: OutIndex, count: int
) -> tuple[int, float]:
    """An elbow's place, or count + a held column, or -1; and the side to which it wants to go."""
    worst, found, side = slack, -1, 0.0
    for a in range(count):
        share, multiplier = by_row[SHARE, elbows[a]], by_row[MULTIPLIER, a]
        excess = max(multiplier - share * tau, share * (tau - 1) - multiplier)
        if excess > worst:
            worst, found, side = excess, a, math.copysign(1.0, multiplier)
    for j in range(by_column.shape[1]):
        excess = abs(by_column[PULL, j]) - by_column[L1, j]
        if by_column[SIGN, j] == 0 and excess > worst:
            worst, found, side = excess, count + j, math.copysign(1.0, by_column[PULL, j])
    return found, side


@helper
def _step(
    columns: Matrix, rows: Matrix, tau: float, by_column: OutMatrix, by_row: OutMatrix, factor: OutMatrix,
    elbows: OutIndex, state: OutIndex, times: OutVector, owners: OutIndex,
) -> bool:  # fmt: skip
    """Go along the edge. Says whether anything changed."""
    n = len(rows)
    _combine(columns, by_column[MOVE], by_row[IMAGE])
    length, corner = _line_search(rows, tau, by_column, by_row, times, owners)
    for j in range(len(columns)):
        by_column[COEF, j] += length * by_column[MOVE, j]
    for i in range(n):
        by_row[RESIDUAL, i] -= length * by_row[IMAGE, i]
    if corner >= n:
        by_column[COEF, corner - n] = 0.0
        _change_column(columns, by_column, factor, elbows, state, by_row[SPARE], corner - n, 0.0)
    elif corner >= 0 and state[ELBOWS] < len(elbows):
        _set_side(rows, by_row, by_column[SCORE], corner, 0.0, tau)
        elbows[state[ELBOWS]] = corner
        _append(rows, by_column, factor, elbows, state[ELBOWS])
        state[ELBOWS] += 1
    return corner >= 0 or length > 0


@kernel
def minimise(
    columns: Matrix, rows: Matrix, tau: float, slack: float, by_column: OutMatrix, by_row: OutMatrix,
    factor: OutMatrix, elbows: OutIndex, state: OutIndex, times: OutVector, owners: OutIndex,
) -> int:  # fmt: skip
    """Walk to the minimum from wherever the last call ended. `rows` is the transpose of `columns`."""
    for _ in range(int(BUDGET / (rows.size + len(elbows) ** 2)) + 10):
        if state[SINCE_FRESH] >= REFRESH:
            _refresh(columns, rows, tau, by_column, by_row, factor, elbows, state)
        count = state[ELBOWS]
        _project(rows, by_column, by_row, factor, elbows, count)
        unmet = 0.0
        for j in range(len(columns)):
            unmet = max(unmet, abs(by_column[PULL, j] * by_column[SIGN, j]))
        if count < state[FREE] and unmet > slack / 2:
            state[SINCE_FRESH] += 1
            if _step(columns, rows, tau, by_column, by_row, factor, elbows, state, times, owners):
                continue
        found, side = _most_violated(tau, slack, by_column, by_row, elbows, count)
        if found < 0:
            return SOLVED
        if found < count:
            _set_side(rows, by_row, by_column[SCORE], elbows[found], side, tau)
            _drop_elbow(factor, elbows, state, by_row[SPARE], found)
        else:
            _change_column(columns, by_column, factor, elbows, state, by_row[SPARE], found - count, side)
    return PAUSED
