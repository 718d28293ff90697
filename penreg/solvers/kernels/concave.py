"""Coordinate descent on a quadratic with MCP or SCAD, finished by Newton steps once the coefficients settle.

`penalties.concave` defines the penalty. Every move is downhill from where the coefficients stand, so the result is
the stationary point that the path leads to.
"""

import math

from penreg.compiled import Matrix, OutIndex, OutMatrix, OutVector, Vector, helper, kernel

BUDGET = 1e9  # multiplications before control returns to Python, for Ctrl-C
MOST_SWEEPS = 20_000
FACTOR_COST = 0.05  # times its size cubed: a sixth in multiplications, some three times as fast as a sweep's
FEWEST_SWEEPS = 2  # between Newton steps, to settle each coefficient's piece
DAMPING = 1e-12  # of the diagonal, for aliased columns
TINY = 1e-290


@helper
def _slope(size: float, level: float, flat: float, concavity: float) -> float:
    return min(max((concavity * level - size) / (concavity - flat), 0.0), level)


@helper
def _minimiser(
    b: float, score: float, curvature: float, l2: float, level: float, flat: float, concavity: float
) -> float:
    """Of one coefficient. Where its own problem is not convex, the penalty's tangent at b stands in for it."""
    pull, total, bend = curvature * b + score, curvature + l2, 1 / (concavity - flat)
    size = abs(pull)
    if not total > bend:
        size = max(size - _slope(abs(b), level, flat, concavity), 0.0) / total
    elif size <= level * (1 + total * flat):
        size = max(size - level, 0.0) / total
    elif size <= total * concavity * level:
        size = (size - bend * concavity * level) / (total - bend)
    else:
        size /= total
    return math.copysign(size, pull)


@helper
def _unmet(b: float, score: float, table: Matrix, j: int, strength: float, flat: float, concavity: float) -> float:
    """The distance to stationarity, with the sign of the move that would shrink it."""
    level, pull = strength * table[0, j], score - strength * table[1, j] * b
    if b == 0:
        pull = math.copysign(max(abs(pull) - level, 0.0), pull)
    else:
        pull -= math.copysign(_slope(abs(b), level, flat, concavity), b)
    return 0.0 if (pull > 0 and b >= table[3, j]) or (pull < 0 and b <= table[2, j]) else pull


@helper
def _move(gram: Matrix, j: int, target: float, coef: OutVector, score: OutVector) -> None:
    change, coef[j] = target - coef[j], target
    for i in range(len(coef)):
        score[i] -= change * gram[j, i]


@helper
def _solve_in_place(factor: OutMatrix, count: int, step: OutVector) -> bool:
    """Cholesky's method on the lower triangle. Says whether the matrix was positive definite."""
    for i in range(count):
        for j in range(i + 1):
            total = factor[i, j]
            for k in range(j):
                total -= factor[i, k] * factor[j, k]
            if j < i:
                factor[i, j] = total / factor[j, j]
            elif total > TINY:
                factor[i, i] = math.sqrt(total)
            else:
                return False
        total = step[i]
        for k in range(i):
            total -= factor[i, k] * step[k]
        step[i] = total / factor[i, i]
    for i in range(count - 1, -1, -1):
        step[i] /= factor[i, i]
        for k in range(i):
            step[k] -= factor[i, k] * step[i]
    return True


@helper
def _share_of_step(
    b: float, step: float, level: float, flat: float, concavity: float, lower: float, upper: float
) -> float:
    """How far a coefficient can go before zero, a limit, or a piece that curves upwards more than its own."""
    low, high = lower, upper
    if level > 0:
        near, far = 0.0, math.inf
        if flat * level < abs(b) < concavity * level:
            near, far = flat * level, concavity * level
        low, high = (max(low, near), min(high, far)) if b > 0 else (max(low, -far), min(high, -near))
    return ((high if step > 0 else low) - b) / step if step != 0 else math.inf


@helper
def _newton(
    gram: Matrix, table: Matrix, strength: float, flat: float, concavity: float, coef: OutVector, score: OutVector,
    factor: OutMatrix, active: OutIndex, step: OutVector,
) -> None:  # fmt: skip
    """On the coefficients that are neither zero nor at a limit. If they are at no minimum, it follows a tangent."""
    count = 0
    for j in range(len(coef)):
        if coef[j] != 0 and table[2, j] < coef[j] < table[3, j]:
            active[count], count = j, count + 1
    for bend in (1 / (concavity - flat), 0.0):
        for a in range(count):
            j = active[a]
            level = strength * table[0, j]
            for other in range(a):
                factor[a, other] = gram[j, active[other]]
            factor[a, a] = (1 + DAMPING) * gram[j, j] + strength * table[1, j]
            if flat * level < abs(coef[j]) < concavity * level:
                factor[a, a] -= bend
            step[a] = _unmet(coef[j], score[j], table, j, strength, flat, concavity)
        if _solve_in_place(factor, count, step):
            length = 1.0
            for a in range(count):
                j = active[a]
                level = strength * table[0, j]
                length = min(length, _share_of_step(coef[j], step[a], level, flat, concavity, table[2, j], table[3, j]))
            for a in range(count):
                j = active[a]
                _move(gram, j, min(max(coef[j] + length * step[a], table[2, j]), table[3, j]), coef, score)
            return


@helper
def _sweep(
    gram: Matrix, table: Matrix, strength: float, flat: float, concavity: float, slack: Vector, coef: OutVector,
    score: OutVector,
) -> int:  # fmt: skip
    """Returns how many coefficients moved."""
    moved = 0
    for j in range(len(coef)):
        if abs(_unmet(coef[j], score[j], table, j, strength, flat, concavity)) > slack[j] and gram[j, j] > TINY:
            level, l2 = strength * table[0, j], strength * table[1, j]
            target = min(
                max(_minimiser(coef[j], score[j], gram[j, j], l2, level, flat, concavity), table[2, j]), table[3, j]
            )
            if target != coef[j]:
                _move(gram, j, target, coef, score)
                moved += 1
    return moved


@helper
def _refresh(gram: Matrix, anchor: Vector, linear: Vector, coef: Vector, score: OutVector) -> None:
    for i in range(len(coef)):
        score[i] = linear[i]
    for j in range(len(coef)):
        move = coef[j] - anchor[j]
        if move != 0:
            for i in range(len(coef)):
                score[i] -= move * gram[j, i]


@kernel
def solve_run(
    gram: Matrix, anchor: Vector, linear: Vector, table: Matrix, flat: float, concavity: float, strengths: Vector,
    slacks: Matrix, coef: OutVector, factor: OutMatrix, active: OutIndex, work: OutMatrix, coefs: OutMatrix,
    facts: OutMatrix,
) -> int:  # fmt: skip
    """As `active_set.solve_run`."""
    score, spent = work[0], 0.0
    _refresh(gram, anchor, linear, coef, score)
    for at in range(len(strengths)):
        strength, since_newton, sweeps_since = strengths[at], 0.0, 0
        for _ in range(MOST_SWEEPS):
            moved = _sweep(gram, table, strength, flat, concavity, slacks[at], coef, score)
            if moved == 0:
                break
            count = 0.0
            for j in range(len(coef)):
                if coef[j] != 0:
                    count += 1
            since_newton, sweeps_since = since_newton + moved * len(coef), sweeps_since + 1
            if sweeps_since >= FEWEST_SWEEPS and since_newton > FACTOR_COST * count**3:
                _newton(gram, table, strength, flat, concavity, coef, score, factor, active, work[1])
                spent, since_newton, sweeps_since = spent + 2 * since_newton, 0.0, 0
                if spent > BUDGET:
                    return at
        _refresh(gram, anchor, linear, coef, score)
        fall = worst = 0.0
        for j in range(len(coef)):
            coefs[at, j] = coef[j]
            fall += (coef[j] - anchor[j]) * (linear[j] + score[j])
            worst = max(worst, abs(_unmet(coef[j], score[j], table, j, strength, flat, concavity)) / slacks[at, j])
        facts[at, 0], facts[at, 1] = fall, math.inf if math.isnan(fall) else worst
    return len(strengths)
