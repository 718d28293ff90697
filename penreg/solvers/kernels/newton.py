"""The ordinary steps of `solvers/newton.py`, along many strengths, with one Hessian and no Python.

It stops at the first strength that needs anything more, such as a new Hessian or a line search. Coefficients and scores
are flat here: response by response, then column by column.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from penreg.compiled import (
    Index,
    IndexMatrix,
    Matrix,
    OutIndex,
    OutMatrix,
    OutVector,
    RowIndex,
    Vector,
    allocating_helper,
    allocating_kernel,
    helper,
    kernels,
    type_of,
)  # fmt: skip

# Kernels of other files come as arguments, so that no copy of them is compiled into this one.
Combine = Annotated[Any, type_of(kernels("matrix.kernels.columns").combine)]
Correlate = Annotated[Any, type_of(kernels("matrix.kernels.columns").correlate)]
Score = Annotated[Any, type_of(kernels("losses.score_kernels").binomial)]
Violations = Annotated[Any, type_of(kernels("penalties.elastic_net_kernels").violations)]
SolveRun = Annotated[Any, type_of(kernels("solvers.kernels.active_set").solve_run)]

NEARLY_ENTERING = 0.9  # of its threshold. Other columns' scores wait until the rest are solved.
STIFFNESS, FEWEST_STEPS, WASTED_STEPS = range(3)  # the entries of `Quadratic.record`


class Rows(NamedTuple):
    """The loss on a working set. It opens with a `ScaledColumns`' arrays."""

    data: Vector
    starts: Index
    rows: RowIndex
    centre: Vector
    scale: Vector
    columns: Index
    offset: Matrix
    share: Vector
    numbers: Matrix  # this and the next are a `CompiledScore`'s
    places: IndexMatrix


class Quadratic(NamedTuple):
    """An `ActiveSet`, and then the state of its `Cholesky`."""

    hessian: Matrix
    flat: Index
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
    coefs: OutMatrix
    scores: OutMatrix
    etas: OutMatrix
    residuals: OutMatrix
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


@helper
def _extrapolate(stretch: Stretch, at: int, known: int) -> None:
    strengths, coefs, scores = stretch.strengths, stretch.coefs, stretch.scores
    for own in range(at - known, at):
        lagrange = 1.0
        for other in range(at - known, at):
            if other != own:
                lagrange *= math.log(strengths[at] / strengths[other]) / math.log(strengths[own] / strengths[other])
        for j in range(coefs.shape[1]):
            coefs[at, j] += lagrange * coefs[own, j]
            scores[at, j] += lagrange * scores[own, j]


@allocating_helper
def _step(
    solve_run: SolveRun, quadratic: Quadratic, strength: float, slack: Vector, score: Vector, start: Vector,
    coef: OutVector,
) -> float:  # fmt: skip
    """Move `coef` to the minimiser, or to NaN if that takes too long. Returns the bend expected along the move."""
    flat, ease = quadratic.flat, 1 / quadratic.record[STIFFNESS]
    room, slacks, facts = np.empty((4, len(flat))), np.empty((1, len(flat))), np.empty((2, 2))
    anchor, linear, found = room[0], room[1], room[2]
    for a in range(len(flat)):
        anchor[a], linear[a], found[a] = coef[flat[a]], ease * score[flat[a]], start[flat[a]]
        slacks[0, a] = ease * slack[flat[a] % len(slack)]
    facts[1, 0] = ease * strength
    solved = solve_run(
        quadratic.hessian, anchor, linear, quadratic.table, facts[1, :1], slacks, found, quadratic.factor,
        quadratic.active, quadratic.shift, quadratic.state, quadratic.work, room[3:], facts[:1],
    )  # fmt: skip
    bend = -facts[0, 0]
    for j in range(len(coef)):
        coef[j] = 0.0
    for a in range(len(flat)):
        coef[flat[a]] = found[a] if solved else math.nan
        bend += 2 * (found[a] - anchor[a]) * linear[a]
    return bend


@helper
def _set_residual(
    combine: Combine, score: Score, rows: Rows, coef: Matrix, eta: OutMatrix, residual: OutMatrix
) -> None:
    for k in range(len(coef)):
        combine(rows.data, rows.starts, rows.rows, rows.centre, rows.scale, rows.columns, coef[k], eta[k])
        for i in range(eta.shape[1]):
            eta[k, i] += rows.offset[k, i]
    score(eta, rows.numbers, rows.places, residual)
    for k in range(len(coef)):
        for i in range(eta.shape[1]):
            residual[k, i] *= rows.share[i]


@allocating_helper
def _set_scores(
    correlate: Correlate, rows: Rows, residual: Matrix, near: Matrix, wanted: bool, score: OutMatrix
) -> None:
    """Those of the coefficients that are `near` entering, or else of the others."""
    columns, products = np.empty(len(rows.columns), np.int64), np.empty(len(rows.columns))
    for k in range(len(score)):
        count = 0
        for a in range(len(columns)):
            if near[k, a] == wanted:
                columns[count], count = rows.columns[a], count + 1
        correlate(rows.data, rows.starts, rows.rows, rows.centre, rows.scale, columns[:count], residual[k], products)
        count = 0
        for a in range(len(columns)):
            if near[k, a] == wanted:
                score[k, a], count = products[count], count + 1


@allocating_kernel
def follow(
    combine: Combine, correlate: Correlate, score: Score, violations: Violations, solve_run: SolveRun,
    rows: Rows, table: Matrix, quadratic: Quadratic, stretch: Stretch, rules: Rules,
) -> int:  # fmt: skip
    """Fill the rows of `stretch`, which start as zeros. Returns how many are then solved. `table` is the penalty's."""
    rows, quadratic, stretch, rules = Rows(*rows), Quadratic(*quadratic), Stretch(*stretch), Rules(*rules)
    shape, record = (len(rows.offset), len(rows.columns)), quadratic.record
    last_coef, last_score, unused = np.empty(shape), np.empty(shape), np.empty(shape)
    near, slack = np.empty(shape, np.bool_), np.empty(shape[1])
    for at in range(rules.known, len(stretch.strengths)):
        if record[WASTED_STEPS] > rules.cost:
            return at
        _extrapolate(stretch, at, rules.known)
        strength, kkt_scale = stretch.strengths[at], stretch.kkt_scales[at]
        coef, scores = stretch.coefs[at].reshape(shape), stretch.scores[at].reshape(shape)
        eta, residual = stretch.etas[at].reshape(rows.offset.shape), stretch.residuals[at].reshape(rows.offset.shape)
        for a in range(len(slack)):
            slack[a] = rules.inner_tol * kkt_scale[a]
        start, kkt, steps = stretch.coefs[at - 1], rules.wild / rules.poor_gain, 0
        while kkt > rules.tol:
            for k in range(shape[0]):
                for a in range(shape[1]):
                    last_coef[k, a], last_score[k, a] = coef[k, a], scores[k, a]
            expected = _step(solve_run, quadratic, strength, slack, stretch.scores[at], start, stretch.coefs[at])
            for k in range(shape[0]):
                for a in range(shape[1]):
                    near[k, a] = coef[k, a] != 0 or abs(scores[k, a]) >= NEARLY_ENTERING * strength * table[0, a]
            _set_residual(combine, score, rows, coef, eta, residual)
            _set_scores(correlate, rows, residual, near, True, scores)
            before, kkt = kkt, violations(coef, scores, table, strength, kkt_scale, unused)
            if kkt <= rules.tol:
                _set_scores(correlate, rows, residual, near, False, scores)
                kkt = violations(coef, scores, table, strength, kkt_scale, unused)
            if not kkt <= max(rules.poor_gain * before, rules.tol):
                return at
            bend = 0.0
            for k in range(shape[0]):
                for a in range(shape[1]):
                    bend += (coef[k, a] - last_coef[k, a]) * (last_score[k, a] - scores[k, a])
            if before < rules.nearly_solved and 0 < expected / rules.most_drift < bend < expected * rules.most_drift:
                record[STIFFNESS] = bend / expected
            start, steps = stretch.coefs[at], steps + 1
        stretch.kkts[at] = kkt
        record[FEWEST_STEPS] = min(record[FEWEST_STEPS], steps - 1)  # Newton does not count the guess as a step
        record[WASTED_STEPS] += steps - 1 - record[FEWEST_STEPS]
    return len(stretch.strengths)
