"""Ridge without limits: one decomposition serves every lambda."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from penreg.arrays import Array, pieces
from penreg.solvers.grid import Grid
from penreg.solvers.objective import LARGEST_GRAM, GramObjective, RowObjective
from penreg.solvers.penalty import Penalty
from penreg.solvers.problem import Problem
from penreg.solvers.runs import Run
from penreg.solvers.space import Space
from penreg.solvers.storage import CHUNK, Dense
from penreg.solvers.working_set import Setting, follow


def decomposable(space: Space) -> bool:
    """Whether this is a ridge problem with one side short enough to decompose."""
    if space.options.alpha > 0 or space.options.limited or space.basis is not None:
        return False
    objective = space.objective
    if isinstance(objective, RowObjective):
        z = objective.z
        return min(z.n, z.p) <= (LARGEST_GRAM if z.dense else 1000)
    return isinstance(objective, GramObjective)


def _split(space: Space) -> tuple[Array, Array, Array]:
    """The unpenalised columns, the penalised ones, and the roots of the latter's factors."""
    penalised = space.penalty.l2 > 0
    columns = np.flatnonzero(space.usable & penalised)
    return np.flatnonzero(space.usable & ~penalised), columns, np.sqrt(space.penalty.l2[columns])


def _row_products(objective: RowObjective, columns: Array, roots: Array) -> Array:
    """A A', for A the weighted penalised columns, each divided by its root."""
    z, weights, total = objective.z, np.sqrt(objective.loss.share), np.zeros((objective.z.n,) * 2)
    equal = (roots == 1).all()
    for part in pieces(len(columns), max(512, CHUNK // z.n)):
        block = z.block(columns[part], weights)
        if not equal:
            block /= roots[part, None]
        total += block.T @ block
    return total


def _eigen(matrix: Array) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(matrix)
    kept = values > 8 * np.finfo(float).eps * max(len(values), 20) * values.max(initial=0)
    return values[kept], vectors[:, kept]


def _span(matrix: Array) -> Array:
    vectors, singular, _ = np.linalg.svd(matrix, full_matrices=False)
    return vectors[:, singular > 1e-10 * singular.max(initial=0)]


class Spectrum:
    """Least squares along the principal axes of the penalised columns, once the others are projected out.

    `squares` are the squared singular values, and `projections` the responses' coordinates along the left
    singular vectors. Those are `left`, which only a decomposition of the rows gives; `right` are the others.
    """

    def __init__(self, space: Space, by_rows: bool = False) -> None:
        self.space = space
        self.free, self.columns, self.roots = _split(space)
        self.left = self.right = self.free_span = np.empty((0, 0))
        self.wide = isinstance(space.objective, RowObjective) and space.data.n < len(self.columns)
        if not (by_rows or self.wide):
            self._from_gram()
            # Cross-products square the condition number, which matters only near collinearity.
            clear = len(self.squares) == len(self.columns) and self.squares[:1] > 1e-7 * self.squares[-1:]
            if clear or not (isinstance(space.data, Problem) and isinstance(space.data.x, Dense)):
                return
        self._from_rows()

    def _from_gram(self) -> None:
        objective, free, columns, setting = self.space.objective, self.free, self.columns, self.space.setting
        gram, self.free_rank = objective.gram(columns), 0
        if len(free):
            values, vectors = _eigen(objective.gram(free))
            cross = (vectors / np.sqrt(values)).T @ objective.gram(free, columns)
            gram, self.free_rank = gram - cross.T @ cross, len(values)
        self.squares, self.right = _eigen(gram / self.roots / self.roots[:, None])
        self.projections = (setting.start_score[:, columns] / self.roots) @ self.right / np.sqrt(self.squares)
        left_over = 2 * objective.value(objective.at(free, setting.start.take(free, axis=1)))
        self.unexplained = max(left_over - float((self.projections**2).sum()), 0.0)

    def _from_rows(self) -> None:
        assert isinstance(self.space.data, Problem)
        objective = self.rows = self.space.data.objective(self.space.scale)
        root = np.sqrt(objective.loss.share)
        span = self.free_span = _span(objective.z.block(self.free, root).T)
        self.free_rank = span.shape[1]
        target = (objective.loss.y - (0 if objective.offset is None else objective.offset)) * root
        self.target = target - target @ span @ span.T
        if self.wide:
            products = _row_products(objective, self.columns, self.roots)
            products -= span @ (span.T @ products)
            self.products = products - products @ span @ span.T
            self.squares, self.left = _eigen(self.products)
        else:
            block = objective.z.block(self.columns, root).T / self.roots
            left, singular, right = np.linalg.svd(block - span @ (span.T @ block), full_matrices=False)
            kept = singular > 1e-13 * singular.max(initial=0)
            self.squares, self.left, self.right = singular[kept] ** 2, left[:, kept], right[kept].T
        self.projections = self.target @ self.left
        self.unexplained = float(((self.target - self.projections @ self.left.T) ** 2).sum())

    def mean_square(self, l2s: Array) -> Array:
        left_over = l2s[:, None] / (self.squares + l2s[:, None])
        return self.unexplained + left_over**2 @ (self.projections**2).sum(axis=0)

    def edf(self, l2s: Array) -> Array:
        return self.free_rank + (self.squares / (self.squares + l2s[:, None])).sum(axis=1)

    def leave_one_out(self, l2s: Array) -> Array:
        """The weighted mean squared error of exact leave-one-out predictions."""
        left_over = l2s[:, None] / (self.squares + l2s[:, None])
        squared = self.left**2
        outside = 1 - squared.sum(axis=1) - (self.free_span**2).sum(axis=1)
        outside -= self.rows.loss.share * self.space.data.intercept
        spanned = outside < 1e-10  # where only the penalty keeps a row from being fitted exactly
        beyond = (self.target - self.projections @ self.left.T) * ~spanned
        errors = np.empty(len(l2s))
        for at, each in enumerate(left_over):
            residual = beyond + (self.projections * each) @ self.left.T
            with np.errstate(divide="ignore", invalid="ignore"):
                errors[at] = ((residual / (outside * ~spanned + squared @ each)) ** 2).sum()
        return np.nan_to_num(errors, nan=np.inf, posinf=np.inf)

    def solve(self, l2s: Array) -> Run:
        space, free, columns = self.space, self.free, self.columns
        shrunk = self.projections / (self.squares + l2s[:, None, None])
        flat = shrunk.reshape(len(l2s) * len(self.projections), -1)
        if self.wide:
            slopes = self.rows.z.correlate_all(flat @ self.left.T * np.sqrt(self.rows.loss.share))[:, :-1]
            if len(columns) < slopes.shape[1] or (self.roots != 1).any():
                slopes = slopes[:, columns] / self.roots**2
        else:
            slopes = flat * np.sqrt(self.squares) @ self.right.T / self.roots
        if len(free):
            gram = space.objective.gram
            moved = np.linalg.lstsq(gram(free), gram(free, columns) @ slopes.T, rcond=1e-12)[0].T
            held = np.tile(space.setting.start[:, free], (len(l2s), 1)) - moved
            order = np.argsort(np.concatenate([free, columns]))
            columns, slopes = np.union1d(free, columns), np.hstack([held, slopes]).take(order, axis=1)
        run = Run(columns, slopes.reshape(*shrunk.shape[:2], -1), self.mean_square(l2s) / 2, np.zeros(len(l2s)))
        if not (self.wide and not len(free) and self._bound_violation(run, flat @ self.left.T, l2s)):
            _measure(space, run, l2s)
        return run

    def _bound_violation(self, run: Run, dual: Array, l2s: Array) -> bool:
        """Set `kkt` to a bound that needs no pass over the matrix, and say whether that meets `tol`.

        A column's violation is its product with what the dual solution leaves unexplained. The bound is
        Cauchy and Schwarz's, with an allowance for the rounding of `products`.
        """
        tolerance, dual = self.space.tolerance, dual.reshape(len(l2s), len(self.target), -1)
        left_over = np.linalg.norm(self.target - dual @ self.products - l2s[:, None, None] * dual, axis=2)
        left_over += 4 * np.finfo(float).eps * self.squares[-1] * np.linalg.norm(dual, axis=2)
        widest = self.columns[[tolerance.size[self.columns].argmax()]]
        per_size = tolerance.yardstick(widest, l2s[:, None], tolerance.spread) / tolerance.size[widest]
        run.kkt[:] = (left_over / per_size).max(axis=1)
        return bool(run.kkt.max() <= tolerance.tol)


def _measure(space: Space, run: Run, l2s: Array) -> None:
    """Set the run's `kkt` from the true scores of its solutions."""
    objective, columns, tolerance = space.objective, run.columns, space.tolerance
    factors, size = space.penalty.l2[columns], tolerance.size[columns]
    for part in pieces(len(l2s), max(25, CHUNK // max(space.data.n, len(columns)))):
        coefs, strengths = run.coefs[part], l2s[part, None]
        violation = objective.scores(columns, coefs)
        violation = (
            violation[..., :-1] if len(columns) == space.data.p and not space.usable[-1] else violation[..., columns]
        )
        violation -= strengths[..., None] * factors * coefs
        np.abs(violation, out=violation)
        if np.ptp(size) < 1e-9 * size.max():  # then one yardstick serves every column
            violation, measured = violation.max(axis=2, keepdims=True), columns[:1]
        else:
            measured = columns
        magnitude = tolerance.spread
        if space.loss.quadratic:
            magnitude = np.sqrt(2 * run.values[part] + np.einsum("lkj,lkj,j->l", coefs, coefs, size**2))[:, None]
        run.kkt[part] = (violation.max(axis=1) / tolerance.yardstick(measured, strengths, magnitude)).max(axis=1)


def least_squares_runs(space: Space, grid: Grid) -> Iterator[Run]:
    spectrum, l2s = Spectrum(space), grid.lambdas * space.l2_unit
    yield spectrum.solve(l2s[: grid.length(spectrum.mean_square(l2s) / 2)])


def reduced_runs(space: Space, l2s: Array) -> Iterator[Run]:
    """Any smooth loss with more columns than rows: the solution lies in the span of the rows."""
    objective, setting = space.objective, space.setting
    assert isinstance(objective, RowObjective)
    free, columns, roots = _split(space)
    root = np.sqrt(objective.loss.share)
    squares, left = _eigen(_row_products(objective, columns, roots))
    rank, kept = len(squares), free[free < space.data.p]
    axes = Dense.of(np.vstack([(left * np.sqrt(squares)).T / root, objective.z.block(kept)]), root**2)
    z = axes.standardised(-axes.shift, np.ones(len(axes.shift)))
    places = np.concatenate([np.full(rank, columns[0]), kept, [space.data.p]])
    factors, start = space.penalty.factors.take(places, axis=1), setting.start.take(places, axis=1)
    factors[:2, :rank] = 1
    size = setting.tolerance.size[places]
    size[:rank] = (setting.tolerance.size[columns] / roots).min()
    # A column's violation mixes those of all the axes, so they need a margin.
    tolerance = replace(setting.tolerance, size=size, tol=setting.tolerance.tol / (4 * max(roots.max(), 1)))
    reduced = RowObjective(z, objective.loss, objective.offset, objective.level)
    everything = np.flatnonzero(space.usable)
    for run in follow(Setting(reduced, Penalty(factors), space.usable[places], tolerance, start, start), 0 * l2s, l2s):
        models, responses, _ = run.coefs.shape
        dual = run.coefs[..., :rank].reshape(-1, rank) / np.sqrt(squares) @ left.T * root
        coefs = objective.z.correlate_all(dual).reshape(models, responses, -1)
        coefs[..., columns] /= roots**2
        coefs[..., free] = run.coefs[..., rank:]
        run = replace(run, columns=everything, coefs=coefs.take(everything, axis=2))
        if l2s[models - 1] > 0:
            _measure(space, run, l2s[:models])
        l2s = l2s[models:]
        yield run
