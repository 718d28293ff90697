"""Any statsmodels family and link, as a loss."""

import warnings
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError, number, one_of
from penreg.losses.base import DEVIANCE, Curvature, Loss, Measure, Response, saved_labels
from penreg.losses.binomial import Binomial
from penreg.losses.protocols import Glm

_EPS = float(np.finfo(float).eps)
DIFFERENCE = 1e-6  # a relative step that balances rounding against a central difference's error
NEAR_BOUNDARY = 1e-4  # of the linear predictors' size
LEAST_CURVATURE = 0.01  # as a share of Fisher's, so that Newton's steps stay bounded
_FAMILY_PARAMETERS = {"NegativeBinomial": "alpha", "Tweedie": "var_power"}
_LINK_PARAMETERS = {"NegativeBinomial": "alpha", "Power": "power"}
_FAMILIES = ("Binomial", "Gamma", "Gaussian", "InverseGaussian", "NegativeBinomial", "Poisson", "Tweedie")
R_LINKS = {"logit": "Logit", "probit": "Probit", "cauchit": "Cauchy", "cloglog": "CLogLog", "log": "Log"}
R_LINKS |= {"identity": "Identity", "sqrt": "Sqrt", "inverse": "InversePower", "1/mu^2": "InverseSquared"}
_LINKS = (
    *("Cauchy", "CLogLog", "Identity", "InversePower", "InverseSquared", "Log", "LogC", "Logit"),
    *("LogLog", "NegativeBinomial", "Power", "Probit", "Sqrt"),
)


def _described(thing: Any, known: tuple[str, ...], parameters: dict[str, str]) -> tuple[str, dict[str, float]]:
    kind = type(thing)
    name = {name.lower(): name for name in known}.get(kind.__name__.lower().replace("_", ""))
    if name is None or not kind.__module__.startswith("statsmodels."):
        raise PenregError(
            f"A model file cannot hold {kind.__name__}, which is code rather than data. Use pickle instead."
        )
    return name, {parameters[name]: float(getattr(thing, parameters[name]))} if name in parameters else {}


def _rebuilt(description: dict[str, Any]) -> Any:
    from statsmodels.genmod import families

    (name, parameters), (link_name, link_parameters) = description["family"], description["link"]
    if name not in _FAMILIES or link_name not in _LINKS:
        raise PenregError(f"{name}({link_name}) is not a family of statsmodels.")
    link = getattr(families.links, link_name)(**link_parameters)
    with warnings.catch_warnings(action="ignore"):
        return getattr(families, name)(link=link, check_link=False, **parameters)


def _deviance_settings(loss: "Family") -> Hashable:
    name = type(loss.family).__name__
    return name, getattr(loss.family, _FAMILY_PARAMETERS.get(name, ""), None)


class Family(Glm):
    measures: ClassVar[dict[str, Measure]] = Loss.measures | {
        "deviance": replace(DEVIANCE, settings=_deviance_settings)
    }
    name = "family"
    named_by: ClassVar[str | None] = None
    reml_dispersion: float | None = None  # a Gamma's, of a row of mean weight. The likelihood is then at it, as mgcv's.

    def __init__(self, family: Any, quasi: bool = False) -> None:
        from statsmodels.genmod import families

        self.family, self.quasi, self.has_likelihood = family, quasi, not quasi
        self.title = (
            f"{'quasi-' if quasi else ''}{type(family).__name__} regression ({type(family.link).__name__} link)"
        )
        counts = (families.Binomial, families.Poisson, families.NegativeBinomial)
        self.free_dispersion = not isinstance(self.family, counts)
        self.n_dispersions = 1 if self.free_dispersion else 0
        self.known_dispersion = isinstance(self.family, families.Binomial | families.Poisson) and not quasi
        self.ratio = {"log": "Ratio of means", "logit": "Odds ratio"}.get(type(family.link).__name__.lower())
        power = self.variance_power = 2 if isinstance(family, families.Gamma) else getattr(family, "var_power", None)
        self.signed = isinstance(self.family, families.Gaussian) or power == 0
        self.allows_zero = not self.free_dispersion or (power is not None and power < 2)
        if isinstance(family, families.Binomial):
            self.ends = (0, 1)
        elif self.allows_zero and not self.signed:
            self.ends = (0,)

    def settings(self) -> dict[str, Any]:
        family = _described(self.family, _FAMILIES, _FAMILY_PARAMETERS)
        return {
            "family": {"family": family, "link": _described(self.family.link, _LINKS, _LINK_PARAMETERS)},
            "quasi": self.quasi,
        }

    @classmethod
    def from_settings(cls, saved: Mapping[str, Any]) -> Self:
        return cls(_rebuilt(saved["family"]), saved.get("quasi") is True)

    def read(self, response: Response, weights: Array) -> Self:
        y = self._numbers(response)
        if not self.signed and (y < 0 if self.allows_zero else y <= 0).any():
            raise PenregError(
                f"The response {response.name!r} holds {y.min():g}, but {self.title} needs values "
                f"{'of 0 or more' if self.allows_zero else 'above 0'}. Choose another family."
            )
        return self.bind(y, weights)

    def mean(self, eta: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.family.link.inverse(eta)

    def _outside(self, mean: Array) -> Array:
        return ~np.isfinite(mean) if self.signed else ~(np.isfinite(mean) & (mean > 0))

    def boundary_advice(self, eta: Array) -> str | None:
        reach = NEAR_BOUNDARY * (np.abs(eta).mean() + np.ptp(eta))
        if not (self._outside(self.mean(eta - reach)) | self._outside(self.mean(eta + reach))).any():
            return None
        return (
            "Some fitted means lie on the edge of what the family allows, where this link has no regular optimum and "
            f"no valid standard errors. Use the {'logit' if self.classes else 'log'} link, which stays inside it."
        )

    def _slope(self, eta: Array) -> Array:
        return self.family.link.inverse_deriv(eta)

    def variance(self, mean: Array) -> Array:
        return self.family.variance(mean.ravel()).reshape(mean.shape)

    def start(self, offset: Array | None) -> Array:
        return self.family.link(self.y @ self.normalised_weights) - self.typical_offset(offset)

    def score(self, eta: Array) -> Array:
        mean = self.mean(eta)
        with np.errstate(all="ignore"):
            score = (self.y - mean) * self._slope(eta) / self.variance(mean)
        return np.where(self._outside(mean), np.nan, score)

    def _unit_deviance(self, mean: Array) -> Array:
        if self.variance_power == 2:  # statsmodels clips y / mean at 2e-16, which a Gamma of small shape goes below
            return 2 * (self.y / mean - 1 - np.log(self.y / mean))
        y = np.broadcast_to(self.y, mean.shape).ravel()
        return (self.family.resid_dev(y, mean.ravel()) ** 2).reshape(mean.shape)

    def row_deviance(self, eta: Array) -> Array:
        mean = self.mean(eta)
        with np.errstate(all="ignore"):
            return np.where(self._outside(mean), np.inf, self._unit_deviance(mean))[..., 0, :]

    def curvature(self, eta: Array, damping: float = 0.0) -> Curvature:
        return self._curvature(eta, LEAST_CURVATURE)

    def observed_curvature(self, eta: Array) -> Curvature:
        return self._curvature(eta, -np.inf)

    def _curvature(self, eta: Array, least: float) -> Curvature:
        """The observed information, by differences, and at `least` that share of Fisher's."""
        with np.errstate(all="ignore"):
            expected = self._slope(eta) ** 2 / self.variance(self.mean(eta))
            step = DIFFERENCE * (np.abs(eta) + np.abs(eta).mean() / 1000 + DIFFERENCE)
            observed = (self.score(eta - step) - self.score(eta + step)) / (2 * step)
            observed = np.where(np.isnan(observed), LEAST_CURVATURE * expected, observed)
            return Curvature(self.normalised_weights * np.fmax(observed, least * expected))

    def working_weights(self, eta: Array) -> Array:
        return self.weights * (self._slope(eta) ** 2 / self.variance(self.mean(eta)))[0]

    def glm_family(self) -> Any:
        return self.family

    @property
    def family_name(self) -> str:
        name = type(self.family).__name__
        return f"quasi{name.lower()}" if self.quasi else name

    def statsmodels_fit(self, response: Any, exog: Any, offset: Array | None, start: Array) -> Any:
        if not self.quasi:
            return super().statsmodels_fit(response, exog, offset, start)
        return Glm.statsmodels_fit(self, response, exog, offset, start).model.fit(scale="X2")

    def minus_twice_log_likelihood(self, eta: Array) -> float:
        from statsmodels.genmod import families

        if self.quasi or isinstance(self.family, families.Tweedie):
            return np.nan  # as in R: there is no density, or none in closed form
        y, mean, mean_deviance = self.y[0], self.mean(eta)[0], 2 * self.value(eta)
        if self.signed:
            scale = mean_deviance * self.total / len(y)
            return float(len(y) * (np.log(2 * np.pi * scale) + 1) + 2 - np.log(self.weights).sum())
        if self.free_dispersion:  # which counts as a parameter
            scale = self.reml_dispersion or mean_deviance
            return -2 * float(self.family.loglike_obs(y, mean, scale=scale) @ self.weights) + 2
        return -2 * float(self.family.loglike_obs(y, mean, scale=1.0) @ self.weights)


class Gamma(Family):
    """The Gamma family, with R's default link, the inverse."""

    name = "Gamma"
    named_by = "family"
    links = ("inverse", "log", "identity", "sqrt")

    @classmethod
    def from_arguments(cls, **own: Any) -> Self:
        return cls(_rebuilt({"family": ("Gamma", {}), "link": ("InversePower", {})}))


class InverseGaussian(Family):
    name = "inverse.gaussian"
    named_by = "family"
    links = ("1/mu^2", "inverse", "log", "identity", "sqrt")

    @classmethod
    def from_arguments(cls, **own: Any) -> Self:
        return cls(_rebuilt({"family": ("InverseGaussian", {}), "link": ("InverseSquared", {})}))


class Tweedie(Family):
    """Tweedie's family, whose variance is a power of the mean, between 1 and 2. It allows exact zeros."""

    name = "tweedie"
    named_by = "family"
    links = ("log", "identity", "inverse", "sqrt")
    own_arguments: ClassVar[Mapping[str, Any]] = {"var_power": 1.5}

    @classmethod
    def from_arguments(cls, *, var_power: Any) -> Self:  # type: ignore[override]
        power = {"var_power": number("var_power", var_power, 1, 2)}
        return cls(_rebuilt({"family": ("Tweedie", power), "link": ("Log", {})}))

    def describe(self) -> list[str]:
        return [f"The variance is proportional to the mean to the power {self.family.var_power:g}."]


class BinomialFamily(Family, Binomial):
    """A binomial family with any link: classes as for the logistic loss, mathematics as for a family."""

    name = "binomial family"
    measures = Binomial.measures
    streams = False
    row_score = compiled_score = None  # type: ignore[assignment]
    values = Loss.values  # the binomial's own is for the logit

    def __init__(self, family: Any, quasi: bool = False, classes: tuple[Any, ...] = ()) -> None:
        Family.__init__(self, family, quasi)
        self.classes = tuple(classes)
        if self.ratio == "Ratio of means":
            self.ratio = "Risk ratio"

    def settings(self) -> dict[str, Any]:
        return Family.settings(self) | Binomial.settings(self)

    @classmethod
    def from_settings(cls, saved: Mapping[str, Any]) -> Self:
        return cls(_rebuilt(saved["family"]), saved.get("quasi") is True, saved_labels(saved["classes"]))

    def read(self, response: Response, weights: Array) -> Self:
        return Binomial.read(self, response, weights)

    def curvature_bound(self) -> float | Array:
        return Loss.curvature_bound(self)

    def classify(self, eta: Array) -> Array:
        return (self.mean(eta)[..., 0, :] > 0.5).astype(int)

    def _outside(self, mean: Array) -> Array:
        return ~((mean >= 0) & (mean <= 1))

    def _slope(self, eta: Array) -> Array:
        # The variance is floored at eps. Floor this too, as R does, or a badly fitted row has no gradient.
        slope = super()._slope(eta)
        return np.copysign(np.fmax(np.abs(slope), _EPS), np.nan_to_num(slope))

    def variance(self, mean: Array) -> Array:
        return np.maximum(mean * (1 - mean), _EPS)

    def _unit_deviance(self, mean: Array) -> Array:
        mean = np.clip(mean, _EPS, 1 - _EPS)
        return 2 * (self.saturated - self.y * np.log(mean) - (1 - self.y) * np.log1p(-mean))

    def minus_twice_log_likelihood(self, eta: Array) -> float:
        return np.nan if self.quasi else Binomial.minus_twice_log_likelihood(self, eta)


def from_statsmodels(family: Any) -> Family:
    from statsmodels.genmod import families

    if isinstance(family, type) and issubclass(family, families.Family):
        family = family()
    if not isinstance(family, families.Family):
        raise PenregError(f'family must be a name such as "binomial", or a statsmodels family object, not {family!r}.')
    return BinomialFamily(family) if isinstance(family, families.Binomial) else Family(family)


def with_link(loss: Loss, link: Any) -> Loss:
    """The same family with the link of this name in R."""
    if not loss.links or loss.named_by is None:
        raise PenregError(
            f"link has no effect on {loss.title}. It is for the gaussian, binomial, poisson, Gamma, inverse.gaussian, "
            "tweedie and quasi families, given by name."
        )
    if one_of("link", link, loss.links) == loss.links[0]:
        return loss
    glm = loss.need(Glm, "link")
    family = _rebuilt(
        {"family": _described(glm.glm_family(), _FAMILIES, _FAMILY_PARAMETERS), "link": (R_LINKS[link], {})}
    )
    kind = type(loss) if isinstance(loss, Family) else type(from_statsmodels(family))
    return kind(family, quasi=not glm.has_likelihood)
