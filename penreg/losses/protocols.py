"""What only some losses have. A loss inherits those that it offers, and callers ask with `Loss.need`."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.losses.base import Capability, Curvature
from penreg.losses.equations import WITH_LEVERAGE, Equations, cross_products


class Inferable(Capability):
    """A loss whose unpenalised fit has standard errors."""

    offered_for = "a model with a likelihood or estimating equations"
    remedy = 'For two classes, use family="binomial".'
    vcovs: ClassVar[tuple[str, ...]] = WITH_LEVERAGE
    classical_errors = "classical"  # their name
    is_profiled = False  # R's confint would profile its likelihood

    @abstractmethod
    def equations(self, x: Array, eta: Array) -> Equations:
        """The estimating equations at a fit. `x` has a row for each observation, and any intercept's column."""

    def default_vcov(self) -> str:
        """The kind of standard error for independent rows."""
        return "classical"

    def t_df(self, spare_rows: float, clusters: int | None, robust: bool) -> float:
        """Degrees of freedom for tests and intervals. They are infinite where R uses the normal distribution."""
        return np.inf

    def f_df(self, t_df: float) -> float | None:
        """The denominator's degrees of freedom for a joint test, or None where R's is chi-squared."""
        return None

    def contrasts(self) -> tuple[tuple[Any, ...], Array]:
        """The responses that inference reports, and the matrix that makes them from the fit's own."""
        return self.labels, np.eye(self.n_responses)

    def from_contrasts(self) -> Array:
        """The matrix that gives back the fit's own responses from those that inference reports."""
        return np.linalg.pinv(self.contrasts()[1])

    def held_at(self, eta: Array) -> Self:
        """The loss with any dispersion of its own held at a fit's."""
        return self

    def statsmodels_fit(self, response: Any, exog: Any, offset: Array | None, start: Array) -> Any:
        """statsmodels' results. `response` is `y[0]` with the rows' labels, and `start` is our own estimate."""
        raise PenregError(f"statsmodels has no model like ours for {self.title}. Use infer().")


class Likelihood(Inferable):
    """A loss whose unpenalised fit maximises a likelihood, or a quasi-likelihood."""

    offered_for = "least squares with one response, GLMs, and multinomial, ordinal and survival models"
    remedy = "Compare models with compare() or cv()."
    known_dispersion = True  # otherwise it is estimated
    n_dispersions = 0  # the parameters of spread that R counts in its AIC

    @abstractmethod
    def minus_twice_log_likelihood(self, eta: Array) -> float:
        """R's `family$aic`: the AIC without the coefficients' share, but with that of `n_dispersions`."""

    def dispersion(self, eta: Array, spare_rows: float) -> float:
        """Pearson's estimate, or 1 where the family fixes it. With no rows to spare, it is NaN."""
        if self.known_dispersion:
            return 1.0
        return float((self.residuals(eta, "pearson") ** 2).sum()) / spare_rows if spare_rows > 0 else np.nan

    def nested_deviance(self, eta: Array) -> float:
        """The deviance that R's anova compares between models."""
        return 2 * self.total * self.value(eta)

    @property
    def sample_size(self) -> float:
        """What R's BIC takes for it."""
        return len(self.weights)


class WorkingWeights(Likelihood):
    """A loss of one linear predictor, which weighted least squares approximates near a fit."""

    offered_for = "least squares, GLMs with one response and Cox models"
    remedy = 'Refit with penalty="none".'
    selection_vcovs: ClassVar[tuple[str, ...]] = WITH_LEVERAGE  # the kinds of standard error after double selection
    variance_power: float | None = None  # of the mean, for the Gamma and Tweedie families

    @abstractmethod
    def working_weights(self, eta: Array) -> Array:
        """Each row's weight times its expected curvature, as R's glm has it."""

    def observed_curvature(self, eta: Array) -> Curvature:
        """The exact Hessian. Where a loss is not convex some rows' are negative, which `curvature` hides."""
        return self.curvature(eta)


class Glm(WorkingWeights):
    """A family of R's glm, with a link and a variance function."""

    offered_for = "least squares and GLMs with one response"
    remedy = ""
    has_likelihood = True
    is_profiled = True
    plotted_residuals = "pearson", "deviance"

    @abstractmethod
    def variance(self, mean: Array) -> Array: ...

    def working_weights(self, eta: Array) -> Array:
        """This holds if `curvature` is the expected one, as under a canonical link or in Fisher's scoring."""
        return self.total * self.curvature(eta).diagonal[0]

    def glm_family(self) -> Any:
        """The same family in statsmodels."""
        raise PenregError(f"statsmodels has no model like ours for {self.title}. Use infer().")

    @property
    def family_name(self) -> str:
        """The family, as R's summary.glm prints it."""
        return self.name

    def equations(self, x: Array, eta: Array) -> Equations:
        working, dispersion = self.working_weights(eta), self.dispersion(eta, max(len(x) - x.shape[1], 1))
        residuals, information = self.weights * self.score(eta), cross_products(x, working)
        return Equations(x, working, information, residuals, dispersion=dispersion, in_response_units=self.quadratic)

    def t_df(self, spare_rows: float, clusters: int | None, robust: bool) -> float:
        return np.inf if self.known_dispersion or robust else spare_rows

    def statsmodels_fit(self, response: Any, exog: Any, offset: Array | None, start: Array) -> Any:
        import statsmodels.api as sm

        shift = None if offset is None else offset[0]
        return sm.GLM(response, exog, self.glm_family(), offset=shift, var_weights=self.weights).fit()


class CanonicalGlm(Glm):
    """A GLM with its canonical link, under which the score is the raw residual and the curvature is as expected."""

    def score(self, eta: Array) -> Array:
        return self.y - self.mean(eta)


class NuisanceParameters(Capability):
    """A loss with `n_nuisance` parameters beside the coefficients. A path carries them after eta."""

    offered_for = "a model with nuisance parameters"

    @abstractmethod
    def best_nuisance(self, eta: Array) -> Array:
        """The nuisance parameters that suit this eta best."""

    def describe_nuisance(self, nuisance: Array) -> list[str]:
        """Sentences on some models' nuisance parameters, unless they are listed with the coefficients."""
        return []

    def nuisance_warning(self, nuisance: Array) -> str | None:
        """A warning about the nuisance parameters of a whole path, if they call for one."""
        return None
