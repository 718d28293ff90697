"""The ordinary steps of `solvers/newton.py`, along many strengths, with one Hessian and no Python.

It stops at the first strength that needs anything more, such as a new Hessian or a line search.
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
Violations = Annotated[Any, type_of(elastic_net_kernels.violations)]
SolveRun = Annotated[Any, type_of(active_set.solve_run)]

NEARLY_ENTERING = 0.9  # of its threshold. Other columns' scores wait until the rest are solved.
STIFFNESS, FEWEST_STEPS, WASTED_STEPS = range(3)  # the entries of `Quadratic.record`
LAST_COEF, LAST_SCORE, NEAR, VIOLATION, MATRICES = range(5)  # of `Room.matrices`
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

    hessian: Matrix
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

    known: int  # solutions from which the next is extrapolated
    tol: float
    inner_tol: float
    wild: float
    poor_gain: float
    nearly_solved: float
    most_drift: float
    cost: float  # of a new Hessian, in steps


class Room(NamedTuple):
    matrices: OutMatrices  # in the shape of the coefficients
    vectors: OutMatrix  # with an entry for each of the quadratic's coefficients
    some_columns: OutIndex
    products: OutVector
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
def _set_scores(correlate: Correlate, rows: Rows, room: Room, residual: Matrix, near: int, out: OutMatrix) -> None:
    """Those of the coefficients that are `near` entering, or else of the others."""
    for k in range(len(out)):
        count = 0
        for j in range(len(rows.columns)):
            if room.matrices[NEAR, k, j] == near:
                room.some_columns[count], count = rows.columns[j], count + 1
        some = room.some_columns[:count]
        correlate(rows.data, rows.starts, rows.rows, rows.centre, rows.scale, some, residual[k], room.products)
        count = 0
        for j in range(len(rows.columns)):
            if room.matrices[NEAR, k, j] == near:
                out[k, j], count = room.products[count], count + 1


@kernel
def follow(
    combine: Combine, correlate: Correlate, score: Score, violations: Violations, solve_run: SolveRun,
    rows: Rows, table: Matrix, quadratic: Quadratic, stretch: Stretch, rules: Rules, room: Room,
) -> int:  # fmt: skip
    """Fill the rows of `stretch`, which start as zeros. Returns how many are then solved. `table` is the penalty's."""
    rows, quadratic, stretch = Rows(*rows), Quadratic(*quadratic), Stretch(*stretch)
    rules, room = Rules(*rules), Room(*room)
    record, matrices = quadratic.record, room.matrices
    for at in range(rules.known, len(stretch.strengths)):
        if record[WASTED_STEPS] > rules.cost:
            return at
        _extrapolate(stretch.strengths, stretch.coefs, stretch.scores, at, rules.known)
        strength, kkt_scale = stretch.strengths[at], stretch.kkt_scales[at]
        coef, scores, residual = stretch.coefs[at], stretch.scores[at], stretch.residuals[at]
        start, kkt = stretch.coefs[at - 1], rules.wild / rules.poor_gain
        steps = -1.0  # the first only makes a guess
        while kkt > rules.tol or steps < 0:
            expected = _step(solve_run, quadratic, room, strength, rules.inner_tol, kkt_scale, scores, start, coef)
            for k in range(len(coef)):
                for j in range(len(kkt_scale)):
                    matrices[NEAR, k, j] = (
                        coef[k, j] != 0 or abs(scores[k, j]) >= NEARLY_ENTERING * strength * table[0, j]
                    )
            _set_residual(combine, score, rows, coef, stretch.etas[at], residual)
            before = kkt
            for near in (1, 0):
                _set_scores(correlate, rows, room, residual, near, scores)
                kkt = violations(coef, scores, table, strength, kkt_scale, matrices[VIOLATION])
                if kkt > rules.tol:
                    break
            if kkt > rules.tol and kkt > rules.poor_gain * before:
                return at
            curvature = 0.0
            for k in range(len(coef)):
                for j in range(len(kkt_scale)):
                    curvature += (coef[k, j] - matrices[LAST_COEF, k, j]) * (matrices[LAST_SCORE, k, j] - scores[k, j])
            if (
                before < rules.nearly_solved
                and 0 < expected / rules.most_drift < curvature < expected * rules.most_drift
            ):
                record[STIFFNESS] = curvature / expected
            start, steps = coef, steps + 1
        stretch.kkts[at] = kkt
        if steps < record[FEWEST_STEPS]:
            record[FEWEST_STEPS] = steps
        record[WASTED_STEPS] += steps - record[FEWEST_STEPS]
    return len(stretch.strengths)
