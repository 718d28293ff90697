"""Ridge under squared loss: one decomposition serves every strength."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from penreg.arrays import CHUNK, Array, pieces
from penreg.matrix.dense import SHORTEST_BLOCK
from penreg.problem.moments import GramObjective
from penreg.problem.objective import LARGEST_GRAM
from penreg.problem.row_objective import RowObjective
from penreg.problem.rows import Problem
from penreg.solvers.grid import Grid
from penreg.solvers.task import Run, Task

EPS = float(np.finfo(float).eps)
LARGEST_SPARSE = 1000  # with more rows and columns, iterating on a sparse matrix beats a dense decomposition
WELL_CONDITIONED = 1e-7  # a ratio of eigenvalues down to which cross-products keep nine digits
NO_DIRECTION = 1e-13  # a singular value this small beside the largest is rounding
FAINT = 1e-12  # of the largest eigenvalue: a weaker ridge cannot steady the axes that were lost
FREE_RANK = 1e-10  # the same among unpenalised columns, which have no ridge to steady them
FITTED_EXACTLY = 1e-10  # one minus a row's leverage
SAME_SIZE = 1e-9
SHORTEST_CHUNK = 25  # strengths that share one pass over the matrix


def decomposable(task: Task) -> bool:
    """Whether this is a ridge problem with something to fit, and one side short enough to decompose."""
    if not task.penalty.plain_ridge or task.first_strength == 0:
        return False
    z = task.objective.z
    if z is None:
        return isinstance(task.objective, GramObjective)
    return min(z.n, z.p) <= (LARGEST_GRAM if z.dense else LARGEST_SPARSE)


def split_columns(task: Task) -> tuple[Array, Array, Array]:
    """The unpenalised columns, the penalised ones, and the roots of the latter's factors."""
    penalised = task.penalty.ridge > 0
    columns = np.flatnonzero(task.usable & penalised)
    return np.flatnonzero(task.usable & ~penalised), columns, np.sqrt(task.penalty.ridge[columns])


def row_products(objective: RowObjective, columns: Array, roots: Array) -> Array:
    """A A', for A the weighted penalised columns, each divided by its root."""
    z, weights = objective.z, np.sqrt(objective.loss.normalised_weights)
    total, equal = np.zeros((z.n, z.n)), (roots == 1).all()
    for part in pieces(len(columns), max(SHORTEST_BLOCK, CHUNK // z.n)):
        block = z.block(columns[part], weights)
        if not equal:
            block /= roots[part, None]
        total += block.T @ block
    return total


def _clear_of_rounding(values: Array) -> Array:
    return values > 8 * EPS * max(len(values), 20) * values.max(initial=0)


def eigen(matrix: Array) -> tuple[Array, Array]:
    """The eigenvalues that stand clear of rounding, which grows with the matrix, and their vectors."""
    values, vectors = np.linalg.eigh(matrix)
    kept = _clear_of_rounding(values)
    return values[kept], vectors[:, kept]


def _span(matrix: Array) -> Array:
    vectors, singular, _ = np.linalg.svd(matrix / np.linalg.norm(matrix, axis=0), full_matrices=False)
    return vectors[:, singular > FREE_RANK * singular.max(initial=0)]


class Spectrum:
    """Least squares along the principal axes of the penalised columns, once the others are projected out.

    `squares` are the squared singular values, and `projections` the responses' coordinates along the left
    singular vectors. Those are `left`, which only a decomposition of the rows gives; `right` are the others.
    """

    def __init__(self, task: Task, by_rows: bool = False) -> None:
        self.task = task
        self.free, self.columns, self.roots = split_columns(task)
        self.left = self.right = self.free_span = np.empty((0, 0))
        self.faint: tuple[Array, Array] | None = None  # eigenvalues near rounding, and their vectors
        self.wide = task.objective.z is not None and task.data.n < len(self.columns)
        if not (by_rows or self.wide):
            self._from_gram()
            if self._well_conditioned() or not task.data.dense:
                return
        self._from_rows()

    def _well_conditioned(self) -> bool:
        return len(self.squares) == len(self.columns) and self.squares[0] > WELL_CONDITIONED * self.squares[-1]

    def _from_gram(self) -> None:
        task, objective, free, columns = self.task, self.task.objective, self.free, self.columns
        gram, self.free_rank = objective.gram(columns), 0
        if len(free):
            size = task.optimality.size[free]
            values, vectors = eigen(objective.gram(free) / size / size[:, None])
            cross = (vectors / np.sqrt(values) / size[:, None]).T @ objective.gram(free, columns)
            gram, self.free_rank = gram - cross.T @ cross, len(values)
        values, vectors = np.linalg.eigh(gram / self.roots / self.roots[:, None])
        clear = _clear_of_rounding(values)
        self.squares, self.right = values[clear], vectors[:, clear]
        self.faint = None if clear.all() else (values[~clear], vectors[:, ~clear])
        self.projections = (task.start_score[:, columns] / self.roots) @ self.right / np.sqrt(self.squares)
        left_over = 2 * objective.value(objective.at(free, task.start.take(free, axis=1)))
        self.unexplained = max(left_over - float((self.projections**2).sum()), 0.0)

    def _from_rows(self) -> None:
        assert isinstance(self.task.data, Problem)
        rows = self.rows = self.task.data.objective(self.task.scale)
        root = np.sqrt(rows.loss.normalised_weights)
        self.faint = None
        span = self.free_span = _span(rows.z.block(self.free, root).T)
        self.free_rank = span.shape[1]
        target = rows.target() * root
        self.target = target - target @ span @ span.T
        if self.wide:
            products = row_products(rows, self.columns, self.roots)
            products -= span @ (span.T @ products)
            self.products = products - products @ span @ span.T
            self.squares, self.left = eigen(self.products)
        else:
            block = rows.z.block(self.columns, root).T / self.roots
            left, singular, right = np.linalg.svd(block - span @ (span.T @ block), full_matrices=False)
            kept = singular > NO_DIRECTION * singular.max(initial=0)
            self.squares, self.left, self.right = singular[kept] ** 2, left[:, kept], right[kept].T
        self.projections = self.target @ self.left
        self.unexplained = float(((self.target - self.projections @ self.left.T) ** 2).sum())

    def _left_over(self, strengths: Array) -> Array:
        """The share of the response along each axis that the fit leaves in the residual."""
        return strengths[:, None] / (self.squares + strengths[:, None])

    def mean_square(self, strengths: Array) -> Array:
        return self.unexplained + self._left_over(strengths) ** 2 @ (self.projections**2).sum(axis=0)

    def edf(self, strengths: Array) -> Array:
        return self.free_rank + (self.squares / (self.squares + strengths[:, None])).sum(axis=1)

    def leave_one_out(self, strengths: Array) -> Array:
        """The weighted mean squared error of exact leave-one-out predictions."""
        squared = self.left**2
        outside = 1 - squared.sum(axis=1) - (self.free_span**2).sum(axis=1)  # one minus least squares' leverage
        if self.task.data.intercept:
            outside -= self.rows.loss.normalised_weights
        beyond = self.target - self.projections @ self.left.T  # and its residual
        spanned = outside < FITTED_EXACTLY
        outside[spanned] = beyond[:, spanned] = 0
        errors = np.empty(len(strengths))
        for at, left_over in enumerate(self._left_over(strengths)):
            residual = beyond + (self.projections * left_over) @ self.left.T
            with np.errstate(divide="ignore", invalid="ignore"):
                errors[at] = ((residual / (outside + squared @ left_over)) ** 2).sum()
        return np.nan_to_num(errors, nan=np.inf, posinf=np.inf)

    def solve(self, strengths: Array) -> Run:
        count, responses = len(strengths), len(self.projections)
        shrunk = (self.projections / (self.squares + strengths[:, None, None])).reshape(count * responses, -1)
        columns, slopes = self.columns, self._penalised_slopes(shrunk)
        if self.faint is not None:
            slopes += self._faint_slopes(*self.faint, strengths).reshape(slopes.shape)
        if len(self.free):
            columns, slopes = self._with_free_columns(slopes, count)
        run = Run(columns, slopes.reshape(count, responses, -1), self.mean_square(strengths) / 2, np.zeros(count))
        if self.wide and not len(self.free):
            run.kkt = self._kkt_bound((shrunk @ self.left.T).reshape(count, responses, -1), strengths)
            if run.kkt.max() <= self.task.optimality.tol:
                return run
        measure(self.task, run, strengths)
        return run

    def _penalised_slopes(self, shrunk: Array) -> Array:
        if not self.wide:
            return shrunk * np.sqrt(self.squares) @ self.right.T / self.roots
        slopes = self.rows.z.correlate_all(shrunk @ self.left.T * np.sqrt(self.rows.loss.normalised_weights))[:, :-1]
        if len(self.columns) == slopes.shape[1] and (self.roots == 1).all():
            return slopes
        return slopes[:, self.columns] / self.roots**2

    def _faint_slopes(self, values: Array, vectors: Array, strengths: Array) -> Array:
        """Axes that are too short to count towards the rank still have a score, which the ridge turns into slopes."""
        scores = (self.task.start_score[:, self.columns] / self.roots) @ vectors
        steady = strengths > FAINT * self.squares.max(initial=0)
        return scores / (values + np.where(steady, strengths, np.inf)[:, None, None]) @ vectors.T / self.roots

    def _with_free_columns(self, slopes: Array, count: int) -> tuple[Array, Array]:
        free, gram, size = self.free, self.task.objective.gram, self.task.optimality.size[self.free]
        values, vectors = eigen(gram(free) / size / size[:, None])
        vectors /= size[:, None]
        displaced = slopes @ gram(self.columns, free) @ vectors / values @ vectors.T
        free_slopes = np.tile(self.task.start[:, free], (count, 1)) - displaced
        columns = np.concatenate([free, self.columns])
        order = np.argsort(columns)
        return columns[order], np.hstack([free_slopes, slopes]).take(order, axis=1)

    def _kkt_bound(self, dual: Array, strengths: Array) -> Array:
        """A bound that needs no pass over the matrix.

        A column's violation is its product with what the dual solution leaves unexplained. The bound is
        Cauchy and Schwarz's, with an allowance for the rounding of `products`.
        """
        optimality = self.task.optimality
        unexplained = np.linalg.norm(self.target - dual @ self.products - strengths[:, None, None] * dual, axis=2)
        unexplained += 4 * EPS * self.squares[-1] * np.linalg.norm(dual, axis=2)
        widest = self.columns[[optimality.size[self.columns].argmax()]]
        return (unexplained * optimality.size[widest] / optimality.scale(widest, strengths[:, None])).max(axis=1)


def measure(task: Task, run: Run, strengths: Array) -> None:
    """Set a ridge run's `kkt` from the true scores of its solutions."""
    columns, optimality = run.columns, task.optimality
    ridge, size = task.penalty.ridge[columns], optimality.size[columns]
    every_slope = len(columns) == task.data.p and not task.usable[-1]
    for part in pieces(len(strengths), max(SHORTEST_CHUNK, CHUNK // max(task.data.n, len(columns)))):
        coefs, strength = run.coefs[part], strengths[part, None]
        scores = task.objective.scores(columns, coefs)
        violation = scores[..., :-1] if every_slope else scores[..., columns]
        violation -= strength[..., None] * ridge * coefs
        violation = np.abs(violation, out=violation).max(axis=1)
        measured = columns
        if np.ptp(size) < SAME_SIZE * size.max():  # then one scale serves every column
            violation, measured = violation.max(axis=1, keepdims=True), columns[:1]
        magnitude = None
        if task.loss.quadratic:
            spread = np.sqrt(2 * run.values[part] / coefs.shape[1])
            magnitude = optimality.magnitude(columns, coefs, spread)[:, None]
        run.kkt[part] = (violation / optimality.scale(measured, strength, magnitude)).max(axis=1)


def runs(task: Task, grid: Grid) -> Iterator[Run]:
    spectrum = Spectrum(task)
    yield spectrum.solve(grid.strengths[: grid.length(spectrum.mean_square(grid.strengths) / 2)])
