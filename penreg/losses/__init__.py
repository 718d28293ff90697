"""Losses. A new one is a file here and a line in `LOSSES`."""

from collections.abc import Mapping
from typing import Any

from penreg.errors import PenregError, differs, one_of
from penreg.losses.base import Loss
from penreg.losses.binomial import Binomial
from penreg.losses.cox import TIES, Cox
from penreg.losses.family import BinomialFamily, Family, Gamma, from_statsmodels
from penreg.losses.gaussian import Gaussian, MultiGaussian
from penreg.losses.huber import Huber
from penreg.losses.margin import Hinge, Perceptron
from penreg.losses.multinomial import Multinomial
from penreg.losses.negative_binomial import NegativeBinomial
from penreg.losses.ordinal import Ordinal
from penreg.losses.poisson import Poisson
from penreg.losses.quantile import Quantile
from penreg.losses.quasi import QuasiBinomial, QuasiPoisson

# By the name that users type and model files hold.
LOSSES: dict[str, type[Loss]] = {
    "gaussian": Gaussian,
    "binomial": Binomial,
    "poisson": Poisson,
    "multinomial": Multinomial,
    "mgaussian": MultiGaussian,
    "cox": Cox,
    "negbin": NegativeBinomial,
    "ordinal": Ordinal,
    "quasipoisson": QuasiPoisson,
    "quasibinomial": QuasiBinomial,
    "Gamma": Gamma,
    "hinge": Hinge,
    "perceptron": Perceptron,
    "huber": Huber,
    "quantile": Quantile,
    "family": Family,
    "binomial family": BinomialFamily,
}


def named_by(argument: str) -> list[str]:
    """The losses that `family=` or `loss=` names."""
    return [name for name, loss in LOSSES.items() if loss.named_by == argument]


def read_loss(arguments: Mapping[str, Any]) -> Loss:
    """The loss that a call asks for, not yet bound to a response."""
    one_of("cox_ties", arguments.get("cox_ties", "efron"), TIES)
    family = arguments.get("family", "gaussian")
    if isinstance(family, str):
        remedy = "For any other, pass a statsmodels family, such as sm.families.Gamma(sm.families.links.Log())."
        one_of("family", family, named_by("family"), remedy)
    name = one_of("loss", arguments.get("loss", "squared"), ["squared", *named_by("loss")])
    if name != "squared" and family != "gaussian":
        raise PenregError(f'loss="{name}" goes with family="gaussian" only.')
    if name != "squared":
        loss = LOSSES[name].from_arguments(arguments)
    elif isinstance(family, str):
        loss = LOSSES[family].from_arguments(arguments)
    else:
        loss = from_statsmodels(family)
    for other in LOSSES.values():
        for argument, default in other.own_arguments.items():
            if argument not in loss.own_arguments and differs(arguments.get(argument, default), default):
                raise PenregError(f'{argument} has no effect on {loss.title}. Add {other.named_by}="{other.name}".')
    return loss
