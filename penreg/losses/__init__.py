"""Losses. A new one is a file here and a line in `LOSSES`."""

from collections.abc import Mapping
from typing import Any

from penreg.errors import PenregError, one_of
from penreg.keywords import one_of_ours
from penreg.losses.base import Loss
from penreg.losses.binomial import Binomial
from penreg.losses.cox import Cox
from penreg.losses.family import BinomialFamily, Family, Gamma, InverseGaussian, Tweedie, from_statsmodels, with_link
from penreg.losses.fine_gray import FineGray
from penreg.losses.gaussian import Gaussian, MultiGaussian
from penreg.losses.huber import Huber
from penreg.losses.margin import Hinge, Perceptron
from penreg.losses.multinomial import Multinomial
from penreg.losses.negative_binomial import NegativeBinomial
from penreg.losses.ordinal import Ordinal
from penreg.losses.poisson import Poisson
from penreg.losses.quantile import Quantile
from penreg.losses.quasi import QuasiBinomial, QuasiPoisson
from penreg.losses.tweedie import EstimatedTweedie

# By the name that users type and model files hold.
LOSSES: dict[str, type[Loss]] = {
    "gaussian": Gaussian,
    "binomial": Binomial,
    "poisson": Poisson,
    "multinomial": Multinomial,
    "mgaussian": MultiGaussian,
    "cox": Cox,
    "finegray": FineGray,
    "negbin": NegativeBinomial,
    "ordinal": Ordinal,
    "quasipoisson": QuasiPoisson,
    "quasibinomial": QuasiBinomial,
    "Gamma": Gamma,
    "inverse.gaussian": InverseGaussian,
    "tweedie": Tweedie,
    "tw": EstimatedTweedie,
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


def read_loss(family: Any, name: str, link: Any, given: Mapping[str, Any]) -> Loss:
    """The loss that `family=` and `loss=` ask for, not yet bound to a response. `given` may hold its own arguments."""
    if isinstance(family, str):
        one_of_ours("family", family, named_by("family"), "For another link, pass link=.")
    if one_of("loss", name, ["squared", *named_by("loss")]) != "squared":
        if family != "gaussian":
            raise PenregError(f'loss="{name}" goes with family="gaussian" only.')
        family = name
    owned = LOSSES[family].own_arguments if isinstance(family, str) else {}
    if isinstance(family, str):
        loss = LOSSES[family].from_arguments(**{each: given.get(each, default) for each, default in owned.items()})
    else:
        loss = from_statsmodels(family)
    for argument in given.keys() - owned.keys():
        if owner := next((other for other in LOSSES.values() if argument in other.own_arguments), None):
            raise PenregError(f'{argument} has no effect on {loss.title}. Add {owner.named_by}="{owner.name}".')
    return loss if link is None else with_link(loss, link)
