"""The ordinary steps of `solvers/newton/loop.py`, along many strengths, with no Python.

A block of strengths goes in step, so that they share each pass over the rows. A block's first pass is exact. A later
one need only add what the steps have changed, which is so little that single precision can do it.

Each step teaches the Hessian how the loss has changed, by the BFGS update. That follows the few directions, such as a
rare level's, whose curvature changes fast. It stops at the first strength that needs a new Hessian or a line search.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from penreg.compiler import (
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
    inlined,
    kernel,
    type_of,
)  # fmt: skip
from penreg.losses import score_kernels
from penreg.matrix.kernels import columns
from penreg.penalties import elastic_net_kernels
from penreg.solvers.kernels import active_set

PURPOSE = "Newton's steps along a path"

# Kernels of other files come as arguments, so that no copy of them is compiled into this one.
Product = Annotated[Any, type_of(columns.combine)]
Score = Annotated[Any, type_of(score_kernels.binomial)]
Learn = Annotated[Any, type_of(active_set.learn)]
Violations = Annotated[Any, type_of(elastic_net_kernels.violations)]
SolveRun = Annotated[Any, type_of(active_set.solve_run)]

OVERSHOT = 2.0  # a step that meets so many times the curvature that it expected has gained nothing
FURTHEST = 0.6  # a block's lowest strength, as a share of the last solved. Guesses further on are often wild.
STIFFNESS, FEWEST_STEPS, WASTED_STEPS = range(3)  # the entries of `Quadratic.record`
ANCHOR, LINEAR, SLACK, FOUND, UNUSED, VECTORS = range(6)  # of `Room.vectors`


class Design(NamedTuple):
    """A `ScaledColumns`' arrays, and the working set."""

    data: Vector
    starts: Index
    rows: RowIndex
    centre: Vector
    scale: Vector
    columns: Index


class Rows(NamedTuple):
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


class LastSteps(NamedTuple):
    """The last step at each strength of the stretch."""

    coefs: OutMatrices  # this and the next are where it began
    scores: OutMatrices
    expected: OutVector  # the curvature along it
    errors: OutVector  # what rough passes may have added to the violations, since the last exact one


class Rules(NamedTuple):
    """Newton's own numbers, which this file would otherwise repeat."""

    solved: int  # strengths, at the start
    known: int  # solutions from which the next are extrapolated
    tol: float
    inner_tol: float
    wild: float
    most_steps: int
    most_drift: float
    slow_gain: float  # a step that leaves more of the violation than this is worth learning from
    cost: float  # of a new Hessian, in steps
    rounding: Vector  # a rough pass's error in the violations, for each unit that a column's coefficient moves
    rows_at_once: int  # the products take a multiple of so many


class Room(NamedTuple):
    live: OutIndex  # the block's unsolved strengths, by their rows of the stretch
    columns: OutIndex
    by_column: OutMatrix  # this and the next are the two sides of a product, with a row for each live response
    by_row: OutMatrix
    row_scores: OutMatrix
    violations: OutMatrix
    vectors: OutMatrix  # with an entry for each of the quadratic's coefficients
    facts: OutMatrix  # one row of `solve_run`'s
    strength: OutVector  # the one that it is given


@helper
def _copy(source: Matrix, out: OutMatrix) -> None:
    for k in range(len(source)):
        for j in range(source.shape[1]):
            out[k, j] = source[k, j]


# Taking a step.


@helper
def _begin_block(stretch: Stretch, known: int, first: int, most: int) -> int:
    """Extrapolate up to `most` strengths, from `first` on. Returns the row after the last of them."""
    strengths, coefs, scores, end = stretch.strengths, stretch.coefs, stretch.scores, first + 1
    while end < min(len(strengths), first + most) and strengths[end] > FURTHEST * strengths[first - 1]:
        end += 1
    for at in range(first, end):
        stretch.kkts[at] = math.inf
        for own in range(first - known, first):
            lagrange = 1.0
            for other in range(first - known, first):
                if other != own:
                    lagrange *= math.log(strengths[at] / strengths[other]) / math.log(strengths[own] / strengths[other])
            for k in range(coefs.shape[1]):
                for j in range(coefs.shape[2]):
                    coefs[at, k, j] += lagrange * coefs[own, k, j]
                    scores[at, k, j] += lagrange * scores[own, k, j]
    return end


@helper
def _step(
    solve_run: SolveRun, quadratic: Quadratic, stretch: Stretch, room: Room, tol: float, at: int, start: Matrix
) -> float:
    """Move to the minimiser, or to NaN if that takes too long. Returns the curvature expected along the move."""
    coef, score, kkt_scale = stretch.coefs[at], stretch.scores[at], stretch.kkt_scales[at]
    vectors, ease = room.vectors, 1 / quadratic.record[STIFFNESS]
    for a in range(len(quadratic.places)):
        k, j = quadratic.responses[a], quadratic.places[a]
        vectors[ANCHOR, a], vectors[FOUND, a] = coef[k, j], start[k, j]
        vectors[LINEAR, a], vectors[SLACK, a] = ease * score[k, j], ease * tol * kkt_scale[j]
    room.strength[0] = ease * stretch.strengths[at]
    solved = solve_run(
        quadratic.hessian, vectors[ANCHOR], vectors[LINEAR], quadratic.table, room.strength, vectors[SLACK:],
        vectors[FOUND], quadratic.factor, quadratic.active, quadratic.shift, quadratic.state, quadratic.work,
        vectors[UNUSED:], room.facts,
    )  # fmt: skip
    for k in range(len(coef)):
        for j in range(len(kkt_scale)):
            coef[k, j] = 0.0
    curvature = -room.facts[0, 0]
    for a in range(len(quadratic.places)):
        coef[quadratic.responses[a], quadratic.places[a]] = vectors[FOUND, a] if solved else math.nan
        curvature += 2 * (vectors[FOUND, a] - vectors[ANCHOR, a]) * vectors[LINEAR, a]
    return curvature / ease


# The pass over the rows, which finds where the steps have led.


@helper
def _can_be_rough(stretch: Stretch, steps: LastSteps, rules: Rules, live: Index) -> bool:
    """Whether single precision would do. It keeps the account of errors, which an exact pass clears."""
    will_do = True
    for at in live:
        squares = 0.0
        for k in range(stretch.coefs.shape[1]):
            for j in range(len(rules.rounding)):
                squares += (rules.rounding[j] * (stretch.coefs[at, k, j] - steps.coefs[at, k, j])) ** 2
        steps.errors[at] += math.sqrt(squares)
        will_do &= steps.errors[at] <= rules.inner_tol
    if not will_do:
        for at in live:
            steps.errors[at] = 0.0
    return will_do


@helper
def _load_coefs(columns: Index, stretch: Stretch, steps: LastSteps, room: Room, live: Index, is_rough: bool) -> int:
    """Lay out the coefficients, or for a rough pass their moves, on the columns that have any. Returns their count."""
    responses, count = stretch.coefs.shape[1], 0
    for j in range(len(columns)):
        is_used = False
        for lane, at in enumerate(live):
            for k in range(responses):
                value = stretch.coefs[at, k, j] - (steps.coefs[at, k, j] if is_rough else 0.0)
                room.by_column[lane * responses + k, count] = value
                is_used |= value != 0
        room.columns[count] = columns[j]
        if is_used:
            count += 1
    return count


@helper
def _exact_residuals(score: Score, rows: Rows, eta: OutMatrix, residual: OutMatrix, side: OutMatrix) -> None:
    """`side` holds the products with the coefficients, and is left with the residuals."""
    for k in range(len(eta)):
        for i in range(eta.shape[1]):
            eta[k, i] = rows.offset[k, i] + side[k, i]
    score(eta, rows.numbers, rows.places, residual)
    for k in range(len(eta)):
        for i in range(eta.shape[1]):
            side[k, i] = residual[k, i] = residual[k, i] * rows.normalised_weights[i]


@helper
def _rough_residuals(
    score: Score, rows: Rows, row_scores: OutMatrix, eta: OutMatrix, residual: OutMatrix, side: OutMatrix
) -> None:
    """`side` holds the change in eta, in single precision, and is left with that in the residuals."""
    change = side.view(np.float32)
    for k in range(len(eta)):
        for i in range(eta.shape[1]):
            eta[k, i] += change[k, i]
    score(eta, rows.numbers, rows.places, row_scores)
    for k in range(len(eta)):
        for i in range(eta.shape[1]):
            new = row_scores[k, i] * rows.normalised_weights[i]
            change[k, i], residual[k, i] = new - residual[k, i], new


@inlined
def _evaluate(
    combine: Product, correlate: Product, score: Score, design: Design, rows: Rows, stretch: Stretch, steps: LastSteps,
    rules: Rules, room: Room, live: Index, is_rough: bool,
) -> None:  # fmt: skip
    """Bring the live strengths' linear predictors, residuals and scores up to their coefficients."""
    data, starts, where, centre, scale, columns = design
    responses = len(rows.offset)
    height = math.ceil(len(live) * responses / rules.rows_at_once) * rules.rows_at_once
    by_column, by_row = room.by_column[:height], room.by_row[:height]
    count = _load_coefs(columns, stretch, steps, room, live, is_rough)
    combine(data, starts, where, centre, scale, room.columns[:count], by_column, by_row)
    for lane, at in enumerate(live):
        if is_rough:
            _rough_residuals(
                score, rows, room.row_scores, stretch.etas[at], stretch.residuals[at], by_row[lane * responses :]
            )
        else:
            _exact_residuals(score, rows, stretch.etas[at], stretch.residuals[at], by_row[lane * responses :])
    correlate(data, starts, where, centre, scale, columns, by_row, by_column)
    for lane, at in enumerate(live):
        for k in range(responses):
            scores, products = stretch.scores[at, k], by_column[lane * responses + k]
            for j in range(len(columns)):
                scores[j] = scores[j] + products[j] if is_rough else products[j]


# Judging a step.


@helper
def _secant(quadratic: Quadratic, stretch: Stretch, steps: LastSteps, room: Room, at: int) -> float:
    """Set the step's move and the fall in its scores, as `learn` takes them. Returns the curvature that it met."""
    move, fall, met = room.vectors[FOUND], room.vectors[LINEAR], 0.0
    for a in range(len(quadratic.places)):
        k, j = quadratic.responses[a], quadratic.places[a]
        move[a] = stretch.coefs[at, k, j] - steps.coefs[at, k, j]
        fall[a] = (steps.scores[at, k, j] - stretch.scores[at, k, j]) / quadratic.record[STIFFNESS]
        met += move[a] * fall[a]
    return met * quadratic.record[STIFFNESS]


@helper
def _worst_within(quadratic: Quadratic, violations: Matrix) -> float:
    """The worst violation among the coefficients that the quadratic has."""
    worst = 0.0
    for a in range(len(quadratic.places)):
        worst = max(worst, violations[quadratic.responses[a], quadratic.places[a]])
    return worst


@inlined
def _judge(
    violations: Violations, learn: Learn, table: Matrix, quadratic: Quadratic, stretch: Stretch, steps: LastSteps,
    rules: Rules, room: Room, at: int, is_guess: bool, teaches: bool,
) -> bool:  # fmt: skip
    """Keep the step or undo it, and perhaps learn from it. Says whether this Hessian can go on at that strength."""
    coef, scores, before = stretch.coefs[at], stretch.scores[at], stretch.kkts[at]
    found = violations(coef, scores, table, stretch.strengths[at], stretch.kkt_scales[at], room.violations)
    kkt = found + steps.errors[at]
    if not is_guess:
        ratio = _secant(quadratic, stretch, steps, room, at) / steps.expected[at]
        if teaches and kkt > max(rules.tol, rules.slow_gain * before):
            move, fall = room.vectors[FOUND], room.vectors[LINEAR]
            learn(quadratic.hessian, move, fall, quadratic.factor, quadratic.active, quadratic.state, quadratic.work)
        elif teaches and 1 / rules.most_drift < ratio < rules.most_drift:
            quadratic.record[STIFFNESS] *= ratio
        if kkt > rules.tol and not ratio < OVERSHOT:
            _copy(steps.coefs[at], coef)
            _copy(steps.scores[at], scores)
            steps.errors[at] = math.inf  # the rows' values are still those of the undone step
            return True
    stretch.kkts[at] = kkt
    enters_outside = found > max(rules.tol, 2 * _worst_within(quadratic, room.violations))
    return kkt < rules.wild and not enters_outside


@kernel
def follow(
    combine: Product, correlate: Product, rough_combine: Product, rough_correlate: Product,
    score: Score, violations: Violations, solve_run: SolveRun, learn: Learn,
    design: Design, rough_design: Design, rows: Rows, table: Matrix, quadratic: Quadratic, stretch: Stretch,
    steps: LastSteps, rules: Rules, room: Room,
) -> int:  # fmt: skip
    """Fill the rows of `stretch`, which start as zeros. Returns how many are then solved. `table` is the penalty's."""
    rows, quadratic, stretch = Rows(*rows), Quadratic(*quadratic), Stretch(*stretch)
    steps, rules, room = LastSteps(*steps), Rules(*rules), Room(*room)
    record, first = quadratic.record, rules.solved
    while first < len(stretch.strengths) and record[WASTED_STEPS] <= rules.cost:
        whole = _begin_block(stretch, min(first, rules.known), first, len(room.live))
        end, taken = whole, -1  # a failure ends the block there. The first step only makes a guess.
        while True:
            count, is_guess = 0, taken < 0
            for at in range(first, end):
                if stretch.kkts[at] <= rules.tol:
                    continue
                _copy(stretch.coefs[at], steps.coefs[at])
                _copy(stretch.scores[at], steps.scores[at])
                start = stretch.coefs[at - 1 if is_guess else at]
                steps.expected[at] = _step(solve_run, quadratic, stretch, room, rules.inner_tol, at, start)
                if taken == rules.most_steps or not (is_guess or steps.expected[at] > 0):
                    end = at
                    break
                room.live[count], count = at, count + 1
            if count == 0:
                break
            live = room.live[:count]
            is_rough = _can_be_rough(stretch, steps, rules, live)
            _evaluate(
                rough_combine if is_rough else combine, rough_correlate if is_rough else correlate, score,
                rough_design if is_rough else design, rows, stretch, steps, rules, room, live, is_rough,
            )  # fmt: skip
            for at in live:
                teaches = at == live[-1]  # the others' secants are much alike, and further from the next block
                if not _judge(violations, learn, table, quadratic, stretch, steps, rules, room, at, is_guess, teaches):
                    end = at
                    break
            taken += 1
        if end < whole:
            return end
        record[FEWEST_STEPS] = min(record[FEWEST_STEPS], taken)
        record[WASTED_STEPS] += (taken - record[FEWEST_STEPS]) * (end - first)
        first = end
    return first
