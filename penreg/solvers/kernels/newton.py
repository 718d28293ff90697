"""The ordinary steps of `solvers/newton/loop.py`, along many strengths, with no Python.

Each step teaches the Hessian how the loss has changed, by the BFGS update. That follows the few directions, such as a
rare level's, whose curvature changes fast. It stops at the first strength that needs a new Hessian or a line search.
"""

import math
from typing import Annotated, Any, NamedTuple

from penreg.compiled import (
    Index,
    IndexMatrix,
    Matrix,
    OutIndex,
    OutMatrices,
    OutMatrix,
    OutVector,
    RowIndex,
    Vector,
    helper,
    kernel,
    type_of,
)  # fmt: skip
from penreg.losses import score_kernels
from penreg.matrix.kernels import columns
from penreg.penalties import elastic_net_kernels
from penreg.solvers.kernels import active_set

# Kernels of other files come as arguments, so that no copy of them is compiled into this one.
Combine = Annotated[Any, type_of(columns.combine)]
Correlate = Annotated[Any, type_of(columns.correlate)]
Score = Annotated[Any, type_of(score_kernels.binomial)]
Learn = Annotated[Any, type_of(active_set.learn)]
Violations = Annotated[Any, type_of(elastic_net_kernels.violations)]
SolveRun = Annotated[Any, type_of(active_set.solve_run)]

NEARLY_ENTERING = 0.9  # of its threshold. Other columns' scores wait until the rest are solved.
STIFFNESS, FEWEST_STEPS, WASTED_STEPS = range(3)  # the entries of `Quadratic.record`
LAST_COEF, LAST_SCORE, VIOLATION, MATRICES = range(4)  # of `Room.matrices`
FAR, NEW, KEPT = (
    0.0,
    1.0,
    2.0,
)  # of `Room.near`: its scores wait; they no longer do; they did not before the step
OVERSHOT = 2.0  # a step that meets so many times the curvature that it expected has gained nothing
ANCHOR, LINEAR, SLACK, FOUND, UNUSED, VECTORS = range(6)  # of `Room.vectors`


class Rows(NamedTuple):
    """The loss on a working set. It opens with a `ScaledColumns`' arrays."""

    data: Vector
    starts: Index
    rows: RowIndex
    centre: Vector
    scale: Vector
    columns: Index
    offset: Matrix
    normalised_weights: Vector
    numbers: Matrix  # this and the next are a `CompiledScore`'s
    places: IndexMatrix


class Quadratic(NamedTuple):
    """An `ActiveSet`, and then the state of its `Cholesky`."""

    hessian: OutMatrix
    responses: Index
    places: Index
    table: Matrix
    record: OutVector
    factor: OutMatrix
    active: OutIndex
    shift: OutVector
    state: OutIndex
    work: OutMatrix


class Stretch(NamedTuple):
    """A row for each strength. The first rows are solved already."""

    strengths: Vector
    kkt_scales: Matrix
    coefs: OutMatrices
    scores: OutMatrices
    etas: OutMatrices
    residuals: OutMatrices
    kkts: OutVector


class Rules(NamedTuple):
    """Newton's own numbers, which this file would otherwise repeat."""

    solved: int  # strengths, at the start
    known: int  # solutions from which the next is extrapolated
    tol: float
    inner_tol: float
    wild: float
    most_steps: int
    most_drift: float
    slow_gain: float  # a step that leaves more of the violation than this is worth learning from
    cost: float  # of a new Hessian, in steps


class Room(NamedTuple):
    matrices: OutMatrices  # in the shape of the coefficients
    vectors: OutMatrix  # with an entry for each of the quadratic's coefficients
    some_columns: OutIndex
    products: OutVector
    near: OutVector  # a mark for each column
    facts: OutMatrix  # one row of `solve_run`'s
    strength: OutVector  # the one that it is given


@helper
def _extrapolate(strengths: Vector, coefs: OutMatrices, scores: OutMatrices, at: int, known: int) -> None:
    for own in range(at - known, at):
        lagrange = 1.0
        for other in range(at - known, at):
            if other != own:
                lagrange *= math.log(strengths[at] / strengths[other]) / math.log(strengths[own] / strengths[other])
        for k in range(coefs.shape[1]):
            for j in range(coefs.shape[2]):
                coefs[at, k, j] += lagrange * coefs[own, k, j]
                scores[at, k, j] += lagrange * scores[own, k, j]


@helper
def _step(
    solve_run: SolveRun, quadratic: Quadratic, room: Room, strength: float, tol: float, kkt_scale: Vector,
    score: Matrix, start: Matrix, coef: OutMatrix,
) -> float:  # fmt: skip
    """Move `coef` to the minimiser, or to NaN if that takes too long. Returns the curvature expected along the move."""
    vectors, ease = room.vectors, 1 / quadratic.record[STIFFNESS]
    for a in range(len(quadratic.places)):
        k, j = quadratic.responses[a], quadratic.places[a]
        vectors[ANCHOR, a], vectors[FOUND, a] = coef[k, j], start[k, j]
        vectors[LINEAR, a], vectors[SLACK, a] = ease * score[k, j], ease * tol * kkt_scale[j]
    room.strength[0] = ease * strength
    solved = solve_run(
        quadratic.hessian, vectors[ANCHOR], vectors[LINEAR], quadratic.table, room.strength, vectors[SLACK:],
        vectors[FOUND], quadratic.factor, quadratic.active, quadratic.shift, quadratic.state, quadratic.work,
        vectors[UNUSED:], room.facts,
    )  # fmt: skip
    for k in range(len(coef)):
        for j in range(len(kkt_scale)):
            room.matrices[LAST_COEF, k, j], room.matrices[LAST_SCORE, k, j] = coef[k, j], score[k, j]
            coef[k, j] = 0.0
    curvature = -room.facts[0, 0]
    for a in range(len(quadratic.places)):
        coef[quadratic.responses[a], quadratic.places[a]] = vectors[FOUND, a] if solved else math.nan
        curvature += 2 * (vectors[FOUND, a] - vectors[ANCHOR, a]) * vectors[LINEAR, a]
    return curvature


@helper
def _set_residual(combine: Combine, score: Score, rows: Rows, coef: Matrix, eta: OutMatrix, out: OutMatrix) -> None:
    for k in range(len(coef)):
        combine(rows.data, rows.starts, rows.rows, rows.centre, rows.scale, rows.columns, coef[k], eta[k])
        for i in range(len(rows.normalised_weights)):
            eta[k, i] += rows.offset[k, i]
    score(eta, rows.numbers, rows.places, out)
    for k in range(len(coef)):
        for i in range(len(rows.normalised_weights)):
            out[k, i] *= rows.normalised_weights[i]


@helper
def _set_scores(correlate: Correlate, rows: Rows, room: Room, residual: Matrix, near: bool, out: OutMatrix) -> None:
    """Set the scores of the columns that are `near` entering, or else of the others."""
    count = 0
    for j in range(len(rows.columns)):
        if (room.near[j] != FAR) == near:
            room.some_columns[count], count = rows.columns[j], count + 1
    some = room.some_columns[:count]
    for k in range(len(out) if count else 0):
        correlate(rows.data, rows.starts, rows.rows, rows.centre, rows.scale, some, residual[k], room.products)
        count = 0
        for j in range(len(rows.columns)):
            if (room.near[j] != FAR) == near:
                out[k, j], count = room.products[count], count + 1


@helper
def _mark_near(room: Room, coef: Matrix, scores: Matrix, thresholds: Vector, strength: float, is_guess: bool) -> None:
    """A column is near for all responses or for none, so that the Hessian learns of them together."""
    for j in range(len(thresholds)):
        mark = FAR if is_guess or room.near[j] == FAR else KEPT
        for k in range(len(coef)):
            if mark == FAR and (coef[k, j] != 0 or abs(scores[k, j]) >= NEARLY_ENTERING * strength * thresholds[j]):
                mark = NEW
        room.near[j] = mark


@helper
def _secant(quadratic: Quadratic, room: Room, coef: Matrix, scores: Matrix) -> float:
    """Set the last step's move and the fall in its scores, as `learn` takes them. Returns the curvature that it met."""
    move, fall, met = room.vectors[FOUND], room.vectors[LINEAR], 0.0
    for a in range(len(quadratic.places)):
        k, j = quadratic.responses[a], quadratic.places[a]
        move[a] = coef[k, j] - room.matrices[LAST_COEF, k, j]
        fall[a] = (room.matrices[LAST_SCORE, k, j] - scores[k, j]) / quadratic.record[STIFFNESS]
        met += move[a] * fall[a]
        if room.near[j] != KEPT:
            fall[a] = math.nan
    return met


@helper
def _worst_within(quadratic: Quadratic, room: Room) -> float:
    """The worst violation among the coefficients that the quadratic has."""
    worst = 0.0
    for a in range(len(quadratic.places)):
        worst = max(worst, room.matrices[VIOLATION, quadratic.responses[a], quadratic.places[a]])
    return worst


@kernel
def follow(
    combine: Combine, correlate: Correlate, score: Score, violations: Violations, solve_run: SolveRun, learn: Learn,
    rows: Rows, table: Matrix, quadratic: Quadratic, stretch: Stretch, rules: Rules, room: Room,
) -> int:  # fmt: skip
    """Fill the rows of `stretch`, which start as zeros. Returns how many are then solved. `table` is the penalty's."""
    rows, quadratic, stretch = Rows(*rows), Quadratic(*quadratic), Stretch(*stretch)
    rules, room = Rules(*rules), Room(*room)
    record, matrices = quadratic.record, room.matrices
    for at in range(rules.solved, len(stretch.strengths)):
        if record[WASTED_STEPS] > rules.cost:
            return at
        _extrapolate(stretch.strengths, stretch.coefs, stretch.scores, at, min(at, rules.known))
        strength, kkt_scale = stretch.strengths[at], stretch.kkt_scales[at]
        coef, scores, residual = stretch.coefs[at], stretch.scores[at], stretch.residuals[at]
        start, kkt, steps = stretch.coefs[at - 1], math.inf, -1  # the first step only makes a guess
        while kkt > rules.tol:
            expected = _step(solve_run, quadratic, room, strength, rules.inner_tol, kkt_scale, scores, start, coef)
            if steps == rules.most_steps or not (steps < 0 or expected > 0):
                return at
            _mark_near(room, coef, scores, table[0], strength, steps < 0)
            _set_residual(combine, score, rows, coef, stretch.etas[at], residual)
            _set_scores(correlate, rows, room, residual, True, scores)
            before, kkt = kkt, violations(coef, scores, table, strength, kkt_scale, matrices[VIOLATION])
            if steps >= 0:
                ratio = _secant(quadratic, room, coef, scores) / expected
                if kkt > max(rules.tol, rules.slow_gain * before):
                    move, fall = room.vectors[FOUND], room.vectors[LINEAR]
                    learn(
                        quadratic.hessian,
                        move,
                        fall,
                        quadratic.factor,
                        quadratic.active,
                        quadratic.state,
                        quadratic.work,
                    )
                elif 1 / rules.most_drift < ratio < rules.most_drift:
                    record[STIFFNESS] *= ratio
                if kkt > rules.tol and not ratio < OVERSHOT:
                    for k in range(len(coef)):
                        for j in range(len(kkt_scale)):
                            coef[k, j], scores[k, j] = matrices[LAST_COEF, k, j], matrices[LAST_SCORE, k, j]
                    kkt = before
            if kkt <= rules.tol:
                _set_scores(correlate, rows, room, residual, False, scores)
                kkt = violations(coef, scores, table, strength, kkt_scale, matrices[VIOLATION])
                for j in range(len(kkt_scale)):
                    room.near[j] = NEW
            enters_outside = kkt != before and kkt > max(rules.tol, 2 * _worst_within(quadratic, room))
            if enters_outside or not kkt < rules.wild:
                return at
            start, steps = coef, steps + 1
        stretch.kkts[at] = kkt
        if steps < record[FEWEST_STEPS]:
            record[FEWEST_STEPS] = steps
        record[WASTED_STEPS] += steps - record[FEWEST_STEPS]
    return len(stretch.strengths)
