"""Effective degrees of freedom, GCV, leave-one-out, AIC and BIC, and the closed-form ridge rules."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError, warn
from penreg.solvers.method import Method
from penreg.solvers.objective import LARGEST_GRAM
from penreg.solvers.path import Path
from penreg.solvers.problem import Data, Problem
from penreg.solvers.ridge import Spectrum, decomposable
from penreg.solvers.space import Space

CURVES = ("gcv", "loo", "aic", "bic")
RULES = (*CURVES, "hkb", "lw")
_USE_CV = "Choose lambda with cv() instead."


class Criteria:
    """The criteria of one problem. Weights are scaled to mean 1 wherever a dispersion is estimated."""

    def __init__(self, data: Data, method: Method) -> None:
        self.data, self.method, self.loss = data, method, data.loss
        self.space = Space(data, method.options, by_moments=True)
        self.is_ridge = self.loss.quadratic and method.on_penalised_path and decomposable(self.space)
        self.is_ridge &= self.space.largest_lambda > 0
        self.columns = int(self.space.usable[:-1].sum())
        self.saturates = self.columns >= data.n - 1 and method.has_lambda

    @cached_property
    def spectrum(self) -> Spectrum:
        return Spectrum(self.space)

    @cached_property
    def _row_spectrum(self) -> Spectrum:
        return self.spectrum if self.spectrum.left.size else Spectrum(self.space, by_rows=True)

    def objection(self, name: str) -> str | None:
        """Why a rule is unsound or undefined here, if it is."""
        data, loss = self.data, self.loss
        if name in ("aic", "bic"):
            if not loss.has_likelihood:
                return f"{name.upper()} needs a likelihood, and the {loss.name} loss has none. {_USE_CV}"
            if self.saturates:
                return (
                    f"With {self.columns:,} columns and {data.n:,} rows, {name.upper()} runs off to a perfect "
                    f"fit. {_USE_CV}"
                )
            return None
        if name == "gcv":
            return None if loss.quadratic else f"GCV is for the squared loss. {_USE_CV}"
        if not self.is_ridge:
            return f"The rule {name!r} is for ridge with the squared loss and no limits. {_USE_CV}"
        if name == "loo":
            holds = isinstance(data, Problem) and (data.n * data.p <= 2**27 or data.x.values.size == data.n * data.p)
            return None if holds else f"Exact leave-one-out needs a dense design in memory. {_USE_CV}"
        penalised = len(self.spectrum.columns)
        if penalised < 3 or loss.n_responses > 1:
            return f"The rule {name!r} needs one response and at least 3 penalised columns. {_USE_CV}"
        if len(self.spectrum.squares) < penalised or data.n <= self.columns + data.intercept:
            return f"The rule {name!r} needs a least-squares fit, and these columns have no unique one. {_USE_CV}"
        return None

    def edf(self, path: Path) -> Array:
        """The trace of the hat matrix, less the intercept's share. For the lasso it is the count of non-zeros."""
        space, options = self.space, self.method.options
        if self.is_ridge:
            return self.spectrum.edf(path.lambdas * space.l2_unit) * self.loss.n_responses
        counted = options.alpha == 1 and not space.penalty.grouped
        if counted or not (self.method.on_penalised_path and self.method.has_lambda and self.loss.smooth):
            return self._count(path)
        columns, coefs = space.coordinates(path)
        return np.array([self._trace(columns, coef, each) for coef, each in zip(coefs, path.lambdas)])

    def _count(self, path: Path) -> Array:
        free, options = path.slopes != 0, self.method.options
        for limits in (options.lower, options.upper):
            if limits is not None:
                free &= ~np.isclose(path.slopes, limits[path.support], rtol=1e-12, atol=0)
        counts = free.sum(axis=1)
        if self.loss.symmetric:  # a column's coefficients are known only up to a constant
            counts = np.minimum(counts, self.loss.n_responses - 1)
        return counts.sum(axis=1).astype(float)

    def _trace(self, columns: Array, coef: Array, lambda_: float) -> float:
        space = self.space
        penalty, is_intercept = space.penalty.take(columns), columns == len(space.usable) - 1
        free = (penalty.magnitude(coef) > 0) & (coef > penalty.lower) & (coef < penalty.upper) | is_intercept
        response, places = np.nonzero(free)
        if len(places) > LARGEST_GRAM:
            raise PenregError(f"Degrees of freedom are computed for up to {LARGEST_GRAM:,} coefficients. {_USE_CV}")
        if not (~is_intercept[places]).any():
            return 0.0
        point = space.objective.at(columns, coef)
        hessian = space.objective.hessian(point, columns[places], response)
        used = free.any(axis=0)
        bend = space.penalty.take(columns[used]).hessian(
            coef[:, used], lambda_ * space.l1_unit, lambda_ * space.l2_unit
        )
        total = hessian + bend[np.ix_(*[free[:, used].ravel()] * 2)]
        total.flat[:: len(total) + 1] += 1e-11 * hessian.diagonal() + 1e-290
        return float(np.trace(np.linalg.solve(total, hessian))) - self._intercepts * bool(is_intercept.any())

    @property
    def _intercepts(self) -> int:
        return (self.loss.n_responses - self.loss.symmetric) * self.data.intercept

    def table(self, path: Path) -> dict[str, Array]:
        columns = self._from(self.edf(path), path.deviance)
        if not self.objection("loo"):
            columns["loo"] = self._row_spectrum.leave_one_out(path.lambdas * self.space.l2_unit)
        return {name: columns[name] for name in ("edf", "rss", *CURVES) if name in columns}

    def _from(self, edf: Array, deviance: Array) -> dict[str, Array]:
        n, k, columns = self.data.n, edf + self._intercepts, {"edf": edf}
        values, fit = n * self.loss.n_responses, deviance
        if self.loss.free_dispersion:
            rss = deviance * n / self.data.total
            fit = values * np.log(np.maximum(rss, 1e-30 * n * self.space.null_value + 1e-300) / values)
            if self.loss.quadratic:
                gcv = np.divide(values * rss, (values - k) ** 2, out=np.full(len(k), np.inf), where=k < values)
                columns |= {"rss": rss, "gcv": gcv}
        if not self.objection("aic"):
            columns |= {"aic": fit + 2 * k, "bic": fit + np.log(n) * k}
        return columns

    def choose(self, name: str, path: Path) -> int | float:
        """The position on the path that a rule picks or, for ridge, its lambda."""
        if reason := self.objection(name):
            raise PenregError(reason)
        if not self.is_ridge:
            if self.saturates:
                warn(f"With {self.columns:,} columns and {self.data.n:,} rows, GCV favours a perfect fit. {_USE_CV}")
            return int(self._from(self.edf(path), path.deviance)[name].argmin())
        strength = self._minimiser(name) if name in CURVES else self._closed_form(name)
        return strength / self.space.l2_unit

    def _closed_form(self, name: str) -> float:
        spectrum = self.spectrum
        variance = spectrum.unexplained / (self.data.n - self.columns - self.data.intercept)
        signal = spectrum.projections**2 / (spectrum.squares if name == "hkb" else 1)
        return float((len(spectrum.columns) - 2) * variance / signal.sum())

    def _minimiser(self, name: str) -> float:
        from scipy.optimize import minimize_scalar

        def curve(logs: Array) -> Array:
            strengths, spectrum = np.exp(logs), self.spectrum
            if name == "loo":
                return self._row_spectrum.leave_one_out(strengths)
            edf = spectrum.edf(strengths) * self.loss.n_responses
            return self._from(edf, spectrum.mean_square(strengths) * self.data.total)[name]

        squares = self.spectrum.squares
        logs = np.arange(np.log(squares.min() * 1e-8), np.log(squares.max() * 1e6), 0.2)
        best = int(curve(logs).argmin())
        around = logs[max(best - 1, 0)], logs[min(best + 1, len(logs) - 1)]
        found = minimize_scalar(lambda x: curve(np.array([x]))[0], bounds=around, options={"xatol": 1e-9})
        return float(np.exp(found.x))


def variance_inflation(data: Data) -> Array:
    """1 / (1 - R^2) for each column on all the others: infinite where they span it."""
    from penreg.solvers.space import Options
    from penreg.solvers.unpenalised import ALIASED, triangle

    space = Space(data, Options())
    columns, result = np.flatnonzero(space.usable[:-1]), np.full(data.p, np.inf)
    if len(columns):
        _, singular, right = np.linalg.svd(triangle(space, columns) / space.tolerance.size[columns])
        rank = int((singular > ALIASED * singular[0]).sum())
        spanned = (right[rank:] ** 2).sum(axis=0) > 1e-12
        result[columns] = np.where(spanned, np.inf, ((right[:rank] / singular[:rank, None]) ** 2).sum(axis=0))
    return result
