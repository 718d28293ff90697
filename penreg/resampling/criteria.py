"""Effective degrees of freedom, GCV, leave-one-out, AIC, BIC, their kin and Cp, and the closed-form ridge rules."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from penreg.arrays import TINY, Array
from penreg.errors import PenregError, warn
from penreg.losses.base import Loss
from penreg.losses.binomial import Binomial
from penreg.losses.cox import Cox
from penreg.path.method import Method, unpenalised
from penreg.path.models import Path
from penreg.path.standardisation import Standardisation, usable_columns
from penreg.problem.data import Data
from penreg.problem.grouped import GroupedProblem
from penreg.problem.objective import LARGEST_GRAM
from penreg.problem.partitioned import Partitioned
from penreg.resampling.longer_grid import least_along
from penreg.solvers.least_squares.ridge import Spectrum, decomposable
from penreg.solvers.sized.pcr import PrincipalComponents
from penreg.solvers.sized.pls import PartialLeastSquares
from penreg.solvers.task import Task

FOR_WIDE_DATA = ("bic", "aicc", "ebic")
OF_LIKELIHOOD = ("aic", *FOR_WIDE_DATA)
CURVES = ("gcv", "loo", *OF_LIKELIHOOD)
RULES = (*CURVES, "hkb", "lw", "cp")
_USE_CV = "Choose lambda with cv() instead."

LARGEST_DENSE_COPY = 2**27  # values of a sparse design that leave-one-out may make dense
DAMPING = 1e-11  # of the Hessian's diagonal, so that aliased columns can be solved for
# Columns for each row at which BIC gives pure noise an R-squared of about 0.1: under PLS, and in a search for subsets.
MOST_FOR_PLS, MOST_SEARCHED = 0.1, 0.5
# Degrees of freedom for each row of wide data: the most that a criterion weighs, and the most that it may choose.
MOST_WEIGHED, MOST_CHOSEN = 0.5, 0.4
WHOLE = 1e-12  # of a weight: its distance from a whole number that is only rounding
PERFECT = 1e-30  # a residual sum of squares, beside the null model's, whose logarithm is still finite
# Ridge's criteria are flat outside this range, in multiples of the smallest and largest squared singular values.
WEAKEST, STRONGEST, SEARCH_STEP = 1e-8, 1e6, 0.2


class _Weights(NamedTuple):
    """What tells counts from sampling weights. Each field is a sum over rows, so partitions add up."""

    total: float  # of the caller's weights, without the trials of cbind(successes, failures)
    fractional: float  # rows with a weight that is no whole number
    shares: float  # rows whose response is a proportion or a rate, of which the weights are the trials or exposures

    @classmethod
    def of(cls, loss: Loss) -> _Weights:
        trials = loss.trials if isinstance(loss, Binomial) else None
        weights = loss.weights if trials is None else loss.weights / trials
        shares = 0 if trials is not None or isinstance(loss, Cox) else (loss.y % 1 > 0).sum()
        return cls(weights.sum(), (np.abs(weights - np.round(weights)) > WHOLE * weights).sum(), shares)


def _spelt(rule: str) -> str:
    return "AICc" if rule == "aicc" else rule.upper()


def _weights_of(problem: Data) -> _Weights:
    return _Weights.of(problem.loss)


class Criteria:
    """The criteria of one problem."""

    def __init__(self, data: Data, method: Method) -> None:
        self.data, self.method, self.loss = data, method, data.loss
        self.usable = usable_columns(data, method.penalty)
        self.columns = int(self.usable.sum())
        self._is_pcr = isinstance(method.solver, PrincipalComponents)
        can_fill = method.solver.has_lambda or (self._is_pcr and (method.settings.dfmax or data.n) > data.n / 2)
        self.saturates = self.columns + self._absorbed >= data.n - 1 and can_fill

    @cached_property
    def standardisation(self) -> Standardisation:
        return Standardisation(self.data, self.method.settings, by_moments=True)

    @property
    def task(self) -> Task:
        return self.standardisation.task

    @property
    def per_lambda(self) -> float:
        return self.standardisation.strength_per_lambda

    @cached_property
    def is_ridge(self) -> bool:
        return self.loss.quadratic and self.method.on_penalised_path and decomposable(self.task)

    @cached_property
    def spectrum(self) -> Spectrum:
        return Spectrum(self.task)

    @cached_property
    def _row_spectrum(self) -> Spectrum:
        return self.spectrum if self.spectrum.left.size else Spectrum(self.task, by_rows=True)

    @cached_property
    def _weighting(self) -> tuple[float, float]:
        """What the deviance is multiplied by, and the count of observations.

        Weights are scaled to mean 1, unless the dispersion is fixed and they are counts, trials or exposures.
        """
        data = self.data
        if self.loss.free_dispersion:
            return data.n / data.total, data.n
        if isinstance(data, Partitioned):
            found = _Weights(*np.sum([each for each in data.passes.each(_weights_of) if each], axis=0))
        else:
            found = _Weights.of(self.loss)
        if found.shares:
            return 1.0, data.n
        return (data.n / found.total, data.n) if found.fractional else (1.0, round(found.total))

    def warn_of_counts(self) -> None:
        """Whole sampling weights cannot be told from counts, and would let AIC and BIC keep every column."""
        if self.loss.has_likelihood and (count := self._weighting[1]) != self.data.n:
            warn(
                f"The weights are whole numbers, so AIC and BIC take them as counts: the {self.data.n:,} rows stand "
                f"for {count:,}. If they are sampling weights, divide them by their mean."
            )

    def objection(self, name: str) -> str | None:
        """Why a rule is unsound or undefined here, if it is."""
        data, loss = self.data, self.loss
        allows_for_search = name == "ebic" and not isinstance(self.method.solver, PartialLeastSquares)
        if name in (*OF_LIKELIHOOD, "gcv", "cp") and self.undercounted and not allows_for_search:
            return (
                f"With {self.columns:,} columns and {data.n:,} rows, the rule {name!r} would take noise for signal: "
                "each column or component that the response picks uses many degrees of freedom, not one. Choose the "
                "model with cv() instead."
            )
        if name in OF_LIKELIHOOD and not loss.has_likelihood:
            return f"{_spelt(name)} needs a likelihood, and the {loss.name} loss has none. {_USE_CV}"
        if name in (*OF_LIKELIHOOD, "gcv", "cp") and not (self._is_counted or self.method.penalty.has_edf):
            return self._without_edf
        selects = self.method.penalty.selects and not self._is_pcr
        if self.saturates and (name == "aic" or (name == "gcv" and loss.quadratic and selects)):
            others = "" if self.objection("bic") else ' The rules "bic", "ebic" and "aicc" also hold here.'
            return (
                f"With {self.columns:,} columns and {data.n:,} rows, {_spelt(name)} runs off to a perfect fit. "
                f"{_USE_CV}{others}"
            )
        if name in OF_LIKELIHOOD:
            return None
        if name == "cp":
            if not loss.quadratic or loss.n_responses > 1 or self.method.penalty.fixed_ridge is not None:
                return f"Cp is for least squares with one response, and no smooths or random effects. {_USE_CV}"
            if self.columns > LARGEST_GRAM or (
                self.columns >= self._spare_rows and np.isnan(self._full_model_variance)
            ):
                return (
                    "Cp takes its variance from the full model, which leaves no residual degrees of freedom here. "
                    f"{_USE_CV}"
                )
            return None
        if name == "gcv":
            return None if loss.quadratic else f"GCV is for the squared loss. {_USE_CV}"
        if not self.is_ridge or data.absorbs:
            return f"The rule {name!r} is for ridge with the squared loss, and no limits, smooths or groups. {_USE_CV}"
        if name == "loo":
            holds = data.in_memory and (data.n * data.p <= LARGEST_DENSE_COPY or data.dense)
            return None if holds else f"Exact leave-one-out needs a dense design in memory. {_USE_CV}"
        penalised = len(self.spectrum.columns)
        if penalised < 3 or loss.n_responses > 1:
            return f"The rule {name!r} needs one response and at least 3 penalised columns. {_USE_CV}"
        if len(self.spectrum.squares) < penalised or data.n <= self.columns + data.intercept:
            return f"The rule {name!r} needs a least-squares fit, and these columns have no unique one. {_USE_CV}"
        return None

    @property
    def undercounted(self) -> bool:
        """Whether the response picks among so many columns that a count is far short of the degrees of freedom."""
        share, solver = self.columns / (self.data.n - self._absorbed), self.method.solver
        if isinstance(solver, PartialLeastSquares):
            return share > MOST_FOR_PLS
        return share > MOST_SEARCHED and (self.method.is_relaxed or (solver.by_size_alone and not self._is_pcr))

    def edf(self, path: Path) -> Array:
        """The trace of the hat matrix, less the intercept's share. For the lasso it is the count of non-zeros."""
        return self._edf_beside_absorbed(path) + self._absorbed

    @cached_property
    def _absorbed(self) -> int:
        """The absorbed effects, less the one that stands for the intercept."""
        return self.data.n_absorbed - 1 if isinstance(self.data, GroupedProblem) and self.data.absorbs else 0

    @property
    def _is_counted(self) -> bool:
        """Whether a model's degrees of freedom are taken to be its size."""
        method = self.method
        shrinks = method.on_penalised_path and method.solver.has_lambda and self.loss.smooth
        return method.penalty.fixed_ridge is None and (method.penalty.counts_slopes or not shrinks)

    @property
    def _without_edf(self) -> str:
        return f'penalty="{self.method.penalty.name}" has no known degrees of freedom here. {_USE_CV}'

    def _edf_beside_absorbed(self, path: Path) -> Array:
        if self.is_ridge:
            return self.spectrum.edf(path.lambdas * self.per_lambda) * self.loss.n_responses
        if self._is_counted:
            return self._count(path)
        return np.array([of_columns.sum() + of_random.sum() for of_columns, of_random in self.edf_in_parts(path)])

    def edf_in_parts(self, path: Path) -> list[tuple[Array, Array]]:
        """For each model, the degrees of freedom of each column and of each random effect."""
        penalty = self.method.penalty
        if not penalty.has_edf:
            raise PenregError(self._without_edf)
        columns, coefs = self.standardisation.to_coordinates(path)
        lambdas = path.lambdas if self.method.on_penalised_path else np.zeros(len(path))
        return [self._trace(columns, coef, each) for coef, each in zip(coefs, lambdas)]

    @property
    def _spare_rows(self) -> int:
        return self.data.n - self._intercepts - self._absorbed

    @cached_property
    def _full_model_variance(self) -> float:
        spare_rows = self._spare_rows
        if self.columns >= 2 * spare_rows:  # aliasing could hardly bring them below the rows
            return np.nan
        full = unpenalised(self.method.settings).path(self.data, None)
        spare_rows -= int(full.df[0])
        return float(full.deviance[0]) / spare_rows + TINY if spare_rows > 0 else np.nan

    def cp(self, edf: Array, deviance: Array) -> Array:
        """Mallows's, as leaps has it."""
        if reason := self.objection("cp"):
            raise PenregError(reason)
        return deviance / self._full_model_variance - self.data.n + 2 * (edf + self._intercepts)

    def _curve(self, name: str, edf: Array, deviance: Array, log_subsets: Array | float = 0.0) -> Array:
        return self.cp(edf, deviance) if name == "cp" else self._from(edf, deviance, log_subsets)[name]

    def _log_subsets(self, path: Path) -> Array:
        """For each model, the log of the count of models of its size. A penalty on terms chooses among terms."""
        from scipy.special import gammaln

        penalty = self.method.penalty
        if path.components is not None or (not penalty.selects and path.sizes is None):
            return np.zeros(len(path))
        is_candidate = self.usable.copy()
        if penalty.factors is not None:
            is_candidate &= penalty.factors > 0
        units = np.arange(self.data.p) if penalty.terms is None else penalty.terms
        used = (path.support[slopes.any(axis=0) & is_candidate[path.support]] for slopes in path.slopes)
        sizes, total = np.array([len(np.unique(units[each])) for each in used]), len(np.unique(units[is_candidate]))
        return gammaln(total + 1) - gammaln(sizes + 1) - gammaln(total - sizes + 1)

    def _count(self, path: Path) -> Array:
        if path.components is not None:
            factors = self.method.penalty.factors
            return path.components + (0.0 if factors is None else float(np.count_nonzero(factors[path.support] == 0)))
        free, penalty = path.slopes != 0, self.method.penalty
        if not (penalty.has_lambda or penalty.limited) and path.sizes is None:  # a slope may be estimated as 0
            estimated = np.delete(self.usable, list(path.aliased))
            return np.full(len(path), float(estimated.sum() * self.loss.n_free_responses))
        for limits in (penalty.lower, penalty.upper):
            if limits is not None:
                free &= ~np.isclose(path.slopes, limits[path.support], rtol=1e-12, atol=0)
        return np.minimum(free.sum(axis=1), self.loss.n_free_responses).sum(axis=1).astype(float)

    def _trace(self, columns: Array, coef: Array, lambda_: float) -> tuple[Array, Array]:
        task = self.task
        penalty, is_intercept = task.penalty.take(columns), columns == len(task.usable) - 1
        free = penalty.is_free(coef) & (coef > penalty.lower) & (coef < penalty.upper) | is_intercept
        if self.loss.symmetric:  # an unpenalised column's coefficients are known only up to a constant
            free[-1, (penalty.factor == 0) & free.all(axis=0)] = False
        response, places = np.nonzero(free)
        if len(places) > LARGEST_GRAM:
            raise PenregError(f"Degrees of freedom are computed for up to {LARGEST_GRAM:,} coefficients. {_USE_CV}")
        if not (~is_intercept[places]).any() and self.data.groups is None:
            return np.zeros(self.data.p), np.empty(0)
        of_loss = self.standardisation.loss_objective
        point = of_loss.at(columns, coef)
        hessian = with_ridge = of_loss.hessian(point, columns[places], response)
        if task.objective is not of_loss:
            with_ridge = task.objective.hessian(task.objective.at(columns, coef), columns[places], response)
        used = penalty.whole_blocks(free.any(axis=0))
        curvature = task.penalty.take(columns[used]).hessian(coef[:, used], lambda_ * self.per_lambda)
        among_used = free[:, used].ravel()
        total = with_ridge + curvature[np.ix_(among_used, among_used)] + np.diag(DAMPING * hessian.diagonal() + TINY)
        each, owners = np.linalg.solve(total, hessian).diagonal(), columns[places]
        if (basis := self.standardisation.coordinates.basis) is not None:  # a coordinate lies within one term
            owners = np.asarray(abs(basis.vectors[:, owners]).argmax(axis=0))
        of_columns = np.bincount(owners, each, self.data.p + 1)[:-1]
        if self.data.groups is None:
            return of_columns, np.empty(0)
        return of_columns, of_loss.random_edf(point, columns[places], np.linalg.inv(total))

    @property
    def _intercepts(self) -> int:
        if not (self.data.intercept or self.data.absorbs):
            return 0
        return self.loss.n_free_responses

    def table(self, path: Path) -> dict[str, Array]:
        columns = self._from(self.edf(path), path.deviance, self._log_subsets(path))
        if not self.objection("loo"):
            columns["loo"] = self._row_spectrum.leave_one_out(path.lambdas * self.per_lambda)
        return {name: columns[name] for name in ("edf", "rss", *CURVES) if name in columns}

    def _from(self, edf: Array, deviance: Array, log_subsets: Array | float) -> dict[str, Array]:
        n, k, columns = self.data.n, edf + self._intercepts, {"edf": edf}
        scale, observations = self._weighting
        values, rss = n * self.loss.n_responses, deviance * scale
        fit = rss
        if self.loss.free_dispersion:
            fit = values * np.log(np.maximum(rss, PERFECT * n * self.task.null_value + TINY) / values)
            if self.loss.quadratic:
                gcv = np.divide(values * rss, (values - k) ** 2, out=np.full(len(k), np.inf), where=k < values)
                columns |= {"rss": rss} if self.objection("gcv") else {"rss": rss, "gcv": gcv}
        # Hurvich and Tsai's (1989) correction counts any dispersion as a parameter.
        count, size = (k + 1, values) if self.loss.free_dispersion else (k, observations)
        correction = np.divide(
            2 * count * (count + 1), size - count - 1, out=np.full(len(k), np.inf), where=count < size - 1
        )
        aic, bic = fit + 2 * k, fit + np.log(observations) * k
        found = {"aic": aic, "bic": bic, "aicc": aic + correction, "ebic": bic + 2 * log_subsets}
        too_large = self._share_of_wide_rows(edf) > MOST_WEIGHED
        return columns | {name: np.where(too_large, np.nan, found[name]) for name in found if not self.objection(name)}

    def _share_of_wide_rows(self, edf: Array) -> Array:
        """Degrees of freedom as a share of the most that the rows can bear; or 0 if the columns cannot use them up."""
        if not (self.saturates or self.undercounted):
            return np.zeros(len(edf))
        return (edf - self._absorbed) / ((self.data.n - self._absorbed) * self.loss.n_free_responses)

    def _least(self, name: str, edf: Array, values: Array) -> int:
        """Where a criterion is least. On wide data it falls again towards a perfect fit, which is no minimum."""
        best = int(np.where(np.isnan(values), np.inf, values).argmin())
        if name in FOR_WIDE_DATA and self._share_of_wide_rows(edf)[best] > MOST_CHOSEN:
            stricter = "" if name == "ebic" or self.is_ridge else ' Or try "ebic", which is stricter.'
            raise PenregError(
                f"With {self.columns:,} columns and {self.data.n:,} rows, {_spelt(name)} is least at {edf[best]:.0f} "
                f"degrees of freedom, too near a perfect fit for it to hold. {_USE_CV}{stricter}"
            )
        return best

    def choose(self, name: str, path: Path, is_automatic: bool) -> Path | float:
        """The model that a rule picks or, for ridge, its lambda."""
        if reason := self.objection(name):
            raise PenregError(reason)
        if not self.is_ridge:
            if self.saturates and name == "gcv" and not self._is_pcr:
                warn(f"With {self.columns:,} columns and {self.data.n:,} rows, GCV favours a perfect fit. {_USE_CV}")

            def best_of(models: Path) -> int:
                edf = self.edf(models)
                return self._least(name, edf, self._curve(name, edf, models.deviance, self._log_subsets(models)))

            return least_along(self.data, self.method, path, best_of) if is_automatic else path.take([best_of(path)])
        strength = self._minimiser(name) if name in (*CURVES, "cp") else self._closed_form(name)
        return strength / self.per_lambda

    def _closed_form(self, name: str) -> float:
        spectrum = self.spectrum
        variance = spectrum.unexplained / (self.data.n - self.columns - self.data.intercept)
        signal = spectrum.projections**2 / (spectrum.squares if name == "hkb" else 1)
        return float((len(spectrum.columns) - 2) * variance / signal.sum())

    def _minimiser(self, name: str) -> float:
        from scipy.optimize import minimize_scalar

        def edf(logs: Array) -> Array:
            return self.spectrum.edf(np.exp(logs)) * self.loss.n_responses + self._absorbed

        def curve(logs: Array) -> Array:
            strengths, spectrum = np.exp(logs), self.spectrum
            if name == "loo":
                return self._row_spectrum.leave_one_out(strengths)
            return self._curve(name, edf(logs), spectrum.mean_square(strengths) * self.data.total)

        squares = self.spectrum.squares
        logs = np.arange(np.log(squares.min() * WEAKEST), np.log(squares.max() * STRONGEST), SEARCH_STEP)
        best = self._least(name, edf(logs), curve(logs))
        around = logs[max(best - 1, 0)], logs[min(best + 1, len(logs) - 1)]
        found = minimize_scalar(lambda x: curve(np.array([x]))[0], bounds=around, options={"xatol": 1e-9})
        return float(np.exp(found.x))
