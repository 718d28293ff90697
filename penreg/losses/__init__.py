"""Losses. A new one is a file here and an entry in `FAMILIES`."""

from typing import Any

from penreg.errors import one_of
from penreg.losses.base import Loss
from penreg.losses.binomial import Binomial
from penreg.losses.cox import Cox
from penreg.losses.family import BinomialFamily, Family, from_statsmodels
from penreg.losses.gaussian import Gaussian, MultiGaussian
from penreg.losses.huber import Huber
from penreg.losses.margin import Hinge, Perceptron
from penreg.losses.multinomial import Multinomial
from penreg.losses.poisson import Poisson

_NAMED = (Gaussian, Binomial, Poisson, Multinomial, MultiGaussian, Cox, Hinge, Perceptron)
FAMILIES: dict[str, type[Loss]] = {loss.name: loss for loss in _NAMED}
SAVED: dict[str, type[Loss]] = FAMILIES | {loss.name: loss for loss in (Huber, Family, BinomialFamily)}


def make_loss(family: Any, cox_ties: str, as_glm: bool) -> Loss:
    """The loss for a `family` argument, not yet bound to a response."""
    one_of("cox_ties", cox_ties, ("efron", "breslow"))
    if not isinstance(family, str):
        return from_statsmodels(family)
    settings: dict[type[Loss], dict[str, Any]] = {
        Cox: {"ties": cox_ties},
        Gaussian: {"default_residual": "deviance" if as_glm else "response"},
    }
    remedy = "For any other, pass a statsmodels family, such as sm.families.Gamma(sm.families.links.Log())."
    kind = FAMILIES[one_of("family", family, FAMILIES, remedy)]
    return kind(**settings.get(kind, {}))
