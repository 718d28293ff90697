"""Active-set Newton steps on b'Gb/2 - c'b + sum(l1 |b| + l2 b^2/2), with lower <= b <= upper.

`factor` is the lower Cholesky factor of G + diag(shift) on the coordinates `active[:state[0]]`. It gains
a row when a coordinate enters, is repaired by Givens rotations when one leaves, and outlives the call.
"""

import math

from penreg.compiler import Matrix, OutIndex, OutMatrix, OutVector, Vector, helper, inlined, kernel

PURPOSE = "the lasso's solver"

BUDGET = 1e9  # multiplications before control returns to Python, for Ctrl-C
DEPENDENT = 1e-10  # a pivot this small beside its diagonal marks a column in the active ones' span
PIVOT_FLOOR = 1e-14
REFACTOR_BELOW = 64  # with fewer active, a new factor costs less than correcting a stale one
MOST_DRIFT = 2.0  # the ratio by which a ridge term may move before the factor is made again
MOST_CORRECTIONS = 30
MOST_IDLE = 4  # turns that change no coordinate's side only chase rounding
FEWEST_ENTERING, ACTIVE_PER_ENTERING = 8, 4  # more would enter in one turn only to leave again
MOST_SURPRISE = 5.0  # the ratio by which one secant may change the curvature along its step
TINY = 1e-290  # stands for a curvature that is zero, negative or NaN

# Rows of `work`. Those that share a number are never in use together.
SIDE, PULL, STEP, WISH, REACH, BOUND, COSINE, SINE, L1, L2, SCORE = range(11)
LEFT, SOLVED, SEARCH, IMAGE = WISH, REACH, BOUND, COSINE
WORK_ROWS = 11


@helper
def _positive(curvature: float) -> float:
    return curvature if curvature > TINY else TINY


@helper
def _forward(factor: Matrix, count: int, v: OutVector) -> None:
    for i in range(0, count - 3, 4):  # four rows share each load of v
        s0 = s1 = s2 = s3 = 0.0
        for j in range(i):
            s0 += factor[i, j] * v[j]
            s1 += factor[i + 1, j] * v[j]
            s2 += factor[i + 2, j] * v[j]
            s3 += factor[i + 3, j] * v[j]
        a = (v[i] - s0) / factor[i, i]
        b = (v[i + 1] - s1 - factor[i + 1, i] * a) / factor[i + 1, i + 1]
        c = (v[i + 2] - s2 - factor[i + 2, i] * a - factor[i + 2, i + 1] * b) / factor[i + 2, i + 2]
        s3 += factor[i + 3, i] * a + factor[i + 3, i + 1] * b + factor[i + 3, i + 2] * c
        v[i], v[i + 1], v[i + 2], v[i + 3] = a, b, c, (v[i + 3] - s3) / factor[i + 3, i + 3]
    for i in range(count - count % 4, count):
        s0 = 0.0
        for j in range(i):
            s0 += factor[i, j] * v[j]
        v[i] = (v[i] - s0) / factor[i, i]


@helper
def _solve(factor: Matrix, count: int, v: OutVector) -> None:
    _forward(factor, count, v)
    for i in range(count - 1, 0, -2):
        a = v[i] / factor[i, i]
        b = (v[i - 1] - factor[i, i - 1] * a) / factor[i - 1, i - 1]
        v[i], v[i - 1] = a, b
        for j in range(i - 1):
            v[j] -= factor[i, j] * a + factor[i - 1, j] * b
    if count % 2:
        v[0] /= factor[0, 0]


@helper
def _append(gram: Matrix, factor: OutMatrix, active: OutIndex, count: int, j: int, shift: float) -> bool:
    """Write row `count` of the factor for coordinate j. Say whether j is independent of the others."""
    row = factor[count]
    for a in range(count):
        row[a] = gram[j, active[a]]
    _forward(factor, count, row)
    pivot = diagonal = _positive(gram[j, j] + shift)
    for a in range(count):
        pivot -= row[a] * row[a]
    row[count] = math.sqrt(max(abs(pivot), PIVOT_FLOOR * diagonal))
    active[count] = j
    return pivot > DEPENDENT * diagonal


@helper
def _remove(factor: OutMatrix, active: OutIndex, count: int, gone: int, work: OutMatrix) -> None:
    cosine, sine = work[COSINE], work[SINE]
    for i in range(gone, count - 1):
        active[i] = active[i + 1]
        for j in range(gone):
            factor[i, j] = factor[i + 1, j]
        carried = factor[i + 1, gone]
        for j in range(gone, i):
            following = factor[i + 1, j + 1]
            factor[i, j] = cosine[j] * carried + sine[j] * following
            carried = cosine[j] * following - sine[j] * carried
        last = factor[i + 1, i + 1]
        factor[i, i] = length = math.sqrt(carried * carried + last * last)
        cosine[i], sine[i] = carried / length, last / length


@helper
def _direction(
    factor: Matrix, active: OutIndex, count: int, l2: Vector, shift: Vector, slack: Vector, work: OutMatrix
) -> None:
    """The Newton step for `work[PULL]`, into `work[STEP]`.

    Where l2 has moved since the factor was made, this runs conjugate gradients with the factor as
    preconditioner. The two matrices differ by a diagonal, so no product with G is needed.
    """
    net_score, step, left = work[PULL], work[STEP], work[LEFT]
    solved, search, image = work[SOLVED], work[SEARCH], work[IMAGE]
    stale = False
    for a in range(count):
        step[a] = search[a] = image[a] = 0.0
        left[a] = net_score[active[a]]
        stale |= l2[active[a]] != shift[active[a]]
    previous = 1.0
    for _ in range(MOST_CORRECTIONS):
        for a in range(count):
            solved[a] = left[a]
        _solve(factor, count, solved)
        size = second_derivative = 0.0
        for a in range(count):
            size += left[a] * solved[a]
        if not size > 0:
            return
        for a in range(count):
            search[a] = solved[a] + size / previous * search[a]
            image[a] = left[a] + size / previous * image[a]
            second_derivative += search[a] * (image[a] + (l2[active[a]] - shift[active[a]]) * search[a])
        length = size / second_derivative if stale else 1.0
        previous, unmet = size, False
        for a in range(count):
            step[a] += length * search[a]
            left[a] -= length * (image[a] + (l2[active[a]] - shift[active[a]]) * search[a])
            unmet |= abs(left[a]) > slack[active[a]] / 2
        if not (stale and unmet):
            return


@helper
def _violation(b: float, net_score: float, l1: float, lower: float, upper: float) -> float:
    """Distance to the subdifferential, with the sign of the move that would shrink it."""
    up = net_score - (l1 if b >= 0 else -l1)
    down = net_score - (l1 if b > 0 else -l1)
    if up > 0 and b < upper:
        return up
    return down if down < 0 and b > lower else 0.0


@helper
def _refresh(gram: Matrix, anchor: Vector, linear: Vector, coef: Vector, score: OutVector) -> None:
    for i in range(len(coef)):
        score[i] = linear[i]
    held, waiting = 0.0, 0  # two rows at a time halve the traffic to `score`
    for j in range(len(coef)):
        move = coef[j] - anchor[j]
        if held == 0 and j + 1 < len(coef):
            held, waiting = move, j
        elif move != 0 or j + 1 == len(coef):
            for i in range(len(coef)):
                score[i] -= held * gram[waiting, i] + move * gram[j, i]
            held = 0.0


@helper
def _match_factor(
    gram: Matrix, lower: Vector, upper: Vector, coef: Vector, factor: OutMatrix, active: OutIndex, count: int,
    shift: OutVector, work: OutMatrix,
) -> int:  # fmt: skip
    """Make the factor that of the coordinates which are neither zero nor at a limit. Returns their count."""
    side, l1, l2 = work[SIDE], work[L1], work[L2]  # side: 0 off the factor, else +1 or -1
    for a in range(count):
        was, now = shift[active[a]], l2[active[a]]
        if was != now and (count < REFACTOR_BELOW or not was / MOST_DRIFT <= now <= was * MOST_DRIFT):
            count = 0
            break
    for j in range(len(coef)):
        side[j] = 0.0
    for a in range(count - 1, -1, -1):
        j = active[a]
        if lower[j] < coef[j] < upper[j] and (coef[j] != 0 or l1[j] == 0):
            side[j] = math.copysign(1.0, coef[j])
        else:
            _remove(factor, active, count, a, work)
            count -= 1
    for j in range(len(coef)):
        if side[j] == 0 and coef[j] != 0 and lower[j] < coef[j] < upper[j] and count < len(active):
            _append(gram, factor, active, count, j, l2[j])
            side[j], shift[j], count = math.copysign(1.0, coef[j]), l2[j], count + 1
    return count


@helper
def _survey(
    gram: Matrix, lower: Vector, upper: Vector, slack: Vector, coef: Vector, work: OutMatrix
) -> tuple[bool, int]:
    """Set each score, and each wish to enter. Says whether the active ones are settled, and how many others wait."""
    side, net_score, wish, l1, l2, score = work[SIDE], work[PULL], work[WISH], work[L1], work[L2], work[SCORE]
    settled, waiting = True, 0
    for j in range(len(coef)):
        net_score[j], wish[j] = score[j] - l2[j] * coef[j], 0.0
        if side[j] != 0:
            net_score[j] -= l1[j] * side[j]
            settled &= abs(net_score[j]) <= slack[j]
        else:
            net_score[j] = _violation(coef[j], net_score[j], l1[j], lower[j], upper[j])
            if abs(net_score[j]) > slack[j]:
                wish[j], waiting = abs(net_score[j]) / math.sqrt(_positive(gram[j, j] + l2[j])), waiting + 1
    return settled, waiting


@helper
def _admit(
    gram: Matrix, coef: Vector, most: int, factor: OutMatrix, active: OutIndex, count: int, shift: OutVector,
    work: OutMatrix,
) -> int:  # fmt: skip
    """Let in up to `most` of the coordinates that most wish to enter. Returns the new count."""
    side, net_score, wish, l2 = work[SIDE], work[PULL], work[WISH], work[L2]
    before = count
    for _ in range(most):
        j, keenest = len(coef), 0.0
        for other in range(len(coef)):
            if wish[other] > keenest:
                j, keenest = other, wish[other]
        if j == len(coef) or count == len(active):
            break
        wish[j] = 0.0
        independent = _append(gram, factor, active, count, j, l2[j])
        # A dependent column enters alone, so that its step can only push another one out.
        if independent or count == before:
            side[j] = math.copysign(1.0, coef[j] if coef[j] != 0 else net_score[j])
            shift[j], count = l2[j], count + 1
            if not independent:
                break
    return count


@helper
def _advance(
    lower: Vector, upper: Vector, coef: OutVector, factor: OutMatrix, active: OutIndex, count: int, work: OutMatrix
) -> tuple[float, int]:
    """Take the step as far as the first zero or limit, whose coordinate leaves. Returns its share, and the count."""
    side, net_score, step, reach, bound, l1 = work[SIDE], work[PULL], work[STEP], work[REACH], work[BOUND], work[L1]
    length = 1.0
    for a in range(count):
        j = active[a]
        if l1[j] > 0 and step[a] * side[j] < 0:
            bound[a] = 0.0
        else:
            bound[a] = upper[j] if step[a] > 0 else lower[j]
        reach[a] = max((bound[a] - coef[j]) / step[a], 0.0) if step[a] != 0 else math.inf
        if reach[a] < length:
            length = reach[a]
    for a in range(count - 1, -1, -1):
        j = active[a]
        coef[j] += length * step[a]
        net_score[j] *= 1 - length
        if reach[a] <= length:
            coef[j], side[j] = bound[a], 0.0
            _remove(factor, active, count, a, work)
            count -= 1
    return length, count


@inlined
def _minimise(
    gram: Matrix, anchor: Vector, linear: Vector, lower: Vector, upper: Vector, slack: Vector, coef: OutVector,
    factor: OutMatrix, active: OutIndex, shift: OutVector, state: OutIndex, work: OutMatrix,
) -> float:  # fmt: skip
    """Move `coef` until no violation exceeds `slack`. Returns the work done, negated if over the budget."""
    count = _match_factor(gram, lower, upper, coef, factor, active, state[0], shift, work)
    spent, idle = 1.0, 0
    for turn in range(50 + 10 * len(coef)):  # a bound that only a cycle would reach
        settled, waiting = _survey(gram, lower, upper, slack, coef, work)
        if (settled and waiting == 0) or idle > MOST_IDLE:
            break
        if spent > BUDGET:
            spent = -spent
            break
        before, idle = count, idle + 1
        if settled or turn > 0:  # at first, the active ones catch up with the new strength
            most = min(waiting, FEWEST_ENTERING + count // ACTIVE_PER_ENTERING)
            count = _admit(gram, coef, most, factor, active, count, shift, work)
            spent += most * count * count / 2
        length = 0.0
        while length < 1 and count > 0:
            _direction(factor, active, count, work[L2], shift, slack, work)
            spent += count * count
            length, remaining = _advance(lower, upper, coef, factor, active, count, work)
            if remaining < count and length > 0:
                idle = 0
            count = remaining
        if count > before:
            idle = 0
        _refresh(gram, anchor, linear, coef, work[SCORE])
        spent += count * len(coef)
    state[0] = count
    return spent


@kernel
def solve_run(
    gram: Matrix, anchor: Vector, linear: Vector, table: Matrix, strengths: Vector, slacks: Matrix,
    coef: OutVector, factor: OutMatrix, active: OutIndex, shift: OutVector, state: OutIndex, work: OutMatrix,
    coefs: OutMatrix, facts: OutMatrix,
) -> int:  # fmt: skip
    """Minimise at each strength in turn, from `coef`. Returns how many the budget allowed.

    `linear` is the score at `anchor`, and `table` a penalty's. A row of `facts` gets twice the fall in the
    smooth part, and the worst violation in units of its slack.
    """
    l1, l2, score, lower, upper = work[L1], work[L2], work[SCORE], table[2], table[3]
    _refresh(gram, anchor, linear, coef, score)
    spent = 0.0
    for at in range(len(strengths)):
        for j in range(len(coef)):
            l1[j], l2[j] = strengths[at] * table[0, j], strengths[at] * table[1, j]
        cost = _minimise(gram, anchor, linear, lower, upper, slacks[at], coef, factor, active, shift, state, work)
        if cost < 0:
            return at
        fall = worst = 0.0
        for j in range(len(coef)):
            coefs[at, j] = coef[j]
            fall += (coef[j] - anchor[j]) * (linear[j] + score[j])
            violation = _violation(coef[j], score[j] - l2[j] * coef[j], l1[j], lower[j], upper[j])
            worst = max(worst, abs(violation) / slacks[at, j])
        facts[at, 0], facts[at, 1] = fall, math.inf if math.isnan(fall) else worst
        spent += cost
        if spent > BUDGET:
            return at + 1
    return len(strengths)


@helper
def _rank_two(factor: OutMatrix, count: int, work: OutMatrix) -> bool:
    """Add work[L1] times its transpose to the factored matrix, and take away work[L2]'s. Says whether that leaves it
    positive definite. Each change multiplies the factor by a triangle of rank one (Gill and others, 1974)."""
    added, removed, p, q = work[L1], work[L2], work[PULL], work[STEP]
    first_diagonal, first_below, second_diagonal, second_below = work[WISH], work[REACH], work[BOUND], work[SINE]
    for a in range(count):
        p[a], q[a] = added[a], removed[a]
    _forward(factor, count, p)
    _forward(factor, count, q)
    up, down, carried = 1.0, -1.0, 0.0
    for a in range(count):
        first_diagonal[a] = math.sqrt(1 + up * p[a] * p[a])
        first_below[a], up = up * p[a] / first_diagonal[a], up / first_diagonal[a] ** 2
        q[a] = (q[a] - p[a] * carried) / first_diagonal[a]
        carried += first_below[a] * q[a]
        if not 1 + down * q[a] * q[a] > DEPENDENT:
            return False
        second_diagonal[a] = math.sqrt(1 + down * q[a] * q[a])
        second_below[a], down = down * q[a] / second_diagonal[a], down / second_diagonal[a] ** 2
    for i in range(count):
        u, v, row = added[i], removed[i], factor[i]
        for j in range(i + 1):
            u -= p[j] * row[j]
            entry = first_diagonal[j] * row[j] + first_below[j] * u
            v -= q[j] * entry
            row[j] = second_diagonal[j] * entry + second_below[j] * v
    return True


@kernel
def learn(
    gram: OutMatrix, move: Vector, fall: OutVector, factor: OutMatrix, active: OutIndex, state: OutIndex,
    work: OutMatrix,
) -> None:  # fmt: skip
    """The BFGS update of `gram` and its factor, from the `fall` in the scores over a `move`."""
    image, expected, found = work[SCORE], 0.0, 0.0
    for i in range(len(move)):
        image[i] = 0.0
    for j in range(len(move)):
        if move[j] != 0:
            for i in range(len(move)):
                image[i] += move[j] * gram[j, i]
    for i in range(len(move)):
        expected, found = expected + move[i] * image[i], found + move[i] * fall[i]
    if not (0 < expected < math.inf and 0 < found < math.inf):
        return
    believed = min(max(found, expected / MOST_SURPRISE), expected * MOST_SURPRISE)
    trust = 1.0 if believed == found else (believed - expected) / (found - expected)  # Powell's damping
    for i in range(len(move)):
        fall[i] = (image[i] + trust * (fall[i] - image[i])) / math.sqrt(believed)
        image[i] /= math.sqrt(expected)
    for j in range(len(move)):
        for i in range(len(move)):
            gram[j, i] += fall[j] * fall[i] - image[j] * image[i]
    for a in range(state[0]):
        work[L1, a], work[L2, a] = fall[active[a]], image[active[a]]
    if not _rank_two(factor, state[0], work):
        state[0] = 0  # so the next solve makes it afresh
