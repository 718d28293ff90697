"""Coordinate descent on a quadratic with MCP or SCAD, hastened by tangent and Newton steps.

`penalties.concave` defines the penalty. Every move is downhill from where the coefficients stand, so the result is
the stationary point that the path leads to.
"""

import math
from typing import Annotated, Any, NamedTuple

from penreg.compiler import Matrix, OutIndex, OutMatrix, OutVector, Vector, helper, kernel, type_of
from penreg.solvers.kernels import active_set

PURPOSE = "the solver for MCP and SCAD"

Lasso = Annotated[Any, type_of(active_set.solve_run)]

BUDGET = 1e9  # multiplications before control returns to Python, for Ctrl-C
MOST_SWEEPS = 20_000
FACTOR_COST = 0.05  # times its size cubed: a sixth in multiplications, some three times as fast as a sweep's
FEWEST_SWEEPS = 2  # between Newton steps, to settle each coefficient's piece
DAMPING = 1e-12  # of the diagonal, for aliased columns
TINY = 1e-290
ROUNDING = 1e-14  # of a coefficient, left by a step to zero
STUCK = 200  # sweeps, after which they only put back the coefficients that cut each Newton step short
MANY_ACTIVE = 40  # from which a tangent step, with its lasting factor, costs much less than a Newton step
TANGENT_SWEEPS, TANGENT_COST = 2, 4  # the sweeps between tangent steps, and what one costs in sweeps
LAST_RESORT = 40  # times its cost, spent on sweeps and tangents, before a Newton step on many coefficients


class ConcaveRoom(NamedTuple):
    """The state of a `Cholesky`, for the tangent steps, and then what else `ConcaveDescent` sets aside."""

    factor: OutMatrix
    active: OutIndex
    shift: OutVector
    state: OutIndex
    work: OutMatrix
    newton_factor: OutMatrix
    newton_active: OutIndex
    vectors: OutMatrix
    facts: OutMatrix
    since_newton: OutVector  # the work done, as one number that outlives a pause


TANGENT, ANCHOR, FOUND, SCORE, STEP, UNUSED, VECTORS = 0, 4, 5, 6, 7, 8, 9  # rows of `vectors`; a table takes four


@helper
def _slope(size: float, level: float, flat: float, concavity: float) -> float:
    return min(max((concavity * level - size) / (concavity - flat), 0.0), level)


@helper
def _minimiser(
    b: float, score: float, curvature: float, l2: float, level: float, flat: float, concavity: float
) -> float:
    """The best value of one coefficient. Where that is not a convex problem, the penalty's tangent at b stands in."""
    net_score, total, second_derivative = curvature * b + score, curvature + l2, 1 / (concavity - flat)
    size = abs(net_score)
    if not total > second_derivative:
        size = max(size - _slope(abs(b), level, flat, concavity), 0.0) / total
    elif size <= level * (1 + total * flat):
        size = max(size - level, 0.0) / total
    elif size <= total * concavity * level:
        size = (size - second_derivative * concavity * level) / (total - second_derivative)
    else:
        size /= total
    return math.copysign(size, net_score)


@helper
def _unmet(b: float, score: float, table: Matrix, j: int, strength: float, flat: float, concavity: float) -> float:
    """The distance to stationarity, with the sign of the move that would shrink it."""
    level, net_score = strength * table[0, j], score - strength * table[1, j] * b
    if b == 0:
        net_score = math.copysign(max(abs(net_score) - level, 0.0), net_score)
    else:
        net_score -= math.copysign(_slope(abs(b), level, flat, concavity), b)
    return 0.0 if (net_score > 0 and b >= table[3, j]) or (net_score < 0 and b <= table[2, j]) else net_score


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
) -> bool:  # fmt: skip
    """On the coefficients that are neither zero nor at a limit. If they are at no minimum, it follows a tangent.

    Says whether the step was cut short.
    """
    count = 0
    for j in range(len(coef)):
        if coef[j] != 0 and table[2, j] < coef[j] < table[3, j]:
            active[count], count = j, count + 1
    for second_derivative in (1 / (concavity - flat), 0.0):
        for a in range(count):
            j = active[a]
            level = strength * table[0, j]
            for other in range(a):
                factor[a, other] = gram[j, active[other]]
            factor[a, a] = (1 + DAMPING) * gram[j, j] + strength * table[1, j]
            if flat * level < abs(coef[j]) < concavity * level:
                factor[a, a] -= second_derivative
            step[a] = _unmet(coef[j], score[j], table, j, strength, flat, concavity)
        if _solve_in_place(factor, count, step):
            length = 1.0
            for a in range(count):
                j = active[a]
                level = strength * table[0, j]
                length = min(length, _share_of_step(coef[j], step[a], level, flat, concavity, table[2, j], table[3, j]))
            for a in range(count):
                j = active[a]
                target = coef[j] + length * step[a]
                target = target if abs(target) > ROUNDING * abs(coef[j]) else 0.0
                _move(gram, j, min(max(target, table[2, j]), table[3, j]), coef, score)
            return length < 1
    return False


@helper
def _tangent_step(
    lasso: Lasso, gram: Matrix, table: Matrix, strengths: Vector, flat: float, concavity: float, slacks: Matrix,
    coef: OutVector, score: OutVector, room: ConcaveRoom,
) -> None:  # fmt: skip
    """Minimise over the non-zero coefficients, with the penalty's tangent for the penalty. The tangent lies above it.

    That is a lasso at the one strength given, whose factor lasts from one call to the next.
    """
    strength = strengths[0]
    tangent, anchor, found = room.vectors[TANGENT:ANCHOR], room.vectors[ANCHOR], room.vectors[FOUND]
    for j in range(len(coef)):
        anchor[j] = found[j] = coef[j]
        tangent[0, j] = _slope(abs(coef[j]), strength * table[0, j], flat, concavity) / strength
        tangent[1, j] = table[1, j]
        tangent[2, j], tangent[3, j] = (table[2, j], table[3, j]) if coef[j] != 0 else (0.0, 0.0)
    lasso(
        gram, anchor, score, tangent, strengths, slacks, found, room.factor, room.active, room.shift, room.state,
        room.work, room.vectors[UNUSED:], room.facts,
    )  # fmt: skip
    for j in range(len(coef)):
        if found[j] != coef[j]:
            _move(gram, j, found[j], coef, score)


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
    lasso: Lasso, gram: Matrix, anchor: Vector, linear: Vector, table: Matrix, flat: float, concavity: float,
    strengths: Vector, slacks: Matrix, coef: OutVector, room: ConcaveRoom, coefs: OutMatrix, facts: OutMatrix,
) -> int:  # fmt: skip
    """As `active_set.solve_run`, which is `lasso`."""
    room = ConcaveRoom(*room)
    score, step, since_newton, spent = room.vectors[SCORE], room.vectors[STEP], room.since_newton, 0.0
    _refresh(gram, anchor, linear, coef, score)
    for at in range(len(strengths)):
        strength, since_tangent = strengths[at], 0
        for sweep in range(1, MOST_SWEEPS):
            moved = _sweep(gram, table, strength, flat, concavity, slacks[at], coef, score)
            if moved == 0:
                break
            count = 0
            for j in range(len(coef)):
                if coef[j] != 0:
                    count += 1
            work, patience, since_tangent = moved * len(coef), FACTOR_COST * count**3, since_tangent + moved
            if count > MANY_ACTIVE and strength > 0:
                patience *= LAST_RESORT
                if since_tangent > TANGENT_SWEEPS * count:
                    here = slice(at, at + 1)
                    _tangent_step(lasso, gram, table, strengths[here], flat, concavity, slacks[here], coef, score, room)
                    work, since_tangent = work + TANGENT_COST * count * len(coef), 0
            since_newton[0] += work
            if sweep % FEWEST_SWEEPS == 0 and since_newton[0] > patience:
                for _ in range(count if sweep > STUCK else 1):
                    factor, active = room.newton_factor, room.newton_active
                    if not _newton(gram, table, strength, flat, concavity, coef, score, factor, active, step):
                        break
                since_newton[0] = 0.0
            spent += work
            if spent > BUDGET and sweep >= FEWEST_SWEEPS:
                return at
        since_newton[0] = 0.0
        _refresh(gram, anchor, linear, coef, score)
        fall = worst = 0.0
        for j in range(len(coef)):
            coefs[at, j] = coef[j]
            fall += (coef[j] - anchor[j]) * (linear[j] + score[j])
            worst = max(worst, abs(_unmet(coef[j], score[j], table, j, strength, flat, concavity)) / slacks[at, j])
        facts[at, 0], facts[at, 1] = fall, math.inf if math.isnan(fall) else worst
    return len(strengths)
