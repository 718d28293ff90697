"""Which members apply to a fit, so that tab completion offers none that could only fail."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from penreg.design.groupings import RandomEffect
from penreg.losses.classes import Classifier
from penreg.losses.cox import Cox
from penreg.losses.fine_gray import FineGray
from penreg.losses.protocols import Glm, Inferable, Likelihood
from penreg.model.model import Model
from penreg.model.posterior import has_standard_errors
from penreg.prediction.smooth_parts import has_smooths


def _has_penalised_path(model: Model) -> bool:
    return model.info.has_lambda and model.penalty.has_lambda


# Some members, and what a model must have for them. A member must meet every row that names it, and most are in none.
NEEDS: dict[str, Callable[[Model], object]] = {
    "smooths": lambda model: model.layout.by_reml,
    "plot_smooths k_check": has_smooths,
    "ranef VarCorr": lambda model: model.layout.of_kind(RandomEffect),
    "absorbed": lambda model: model.layout.absorbs,
    "confusion plot_roc": lambda model: isinstance(model.loss, Classifier),
    "survival plot_survival risk plot_risk zph": lambda model: isinstance(model.loss, Cox),
    "survival plot_survival zph": lambda model: not isinstance(model.loss, FineGray),
    "theta": lambda model: model.path.nuisance is not None and model.loss.name == "negbin",
    "var_power": lambda model: model.loss.name in ("tweedie", "tw"),
    "trace plot_trace": lambda model: model.path.traces,
    "infer": lambda model: isinstance(model.loss, Inferable) and (model.in_memory or has_standard_errors(model)),
    "logLik AIC BIC": lambda model: isinstance(model.loss, Likelihood),
    "confint vcov": has_standard_errors,
    "drop1 influence zph": lambda model: model.estimator.is_full_model,
    "influence": lambda model: isinstance(model.loss, Glm),
    "cv_alpha cv_gamma adaptive relax": _has_penalised_path,
    "stability": lambda model: model.penalty.selects and model.path.components is None,
    "influence zph to_statsmodels": lambda model: not model.layout.special,
    "update vif cv_alpha": lambda model: model.training is not None,
    "adaptive agghoo bootstrap cv_gamma predict_held_out relax stability": lambda model: model.in_memory,
    "drop1 influence k_check plot_diagnostics residuals to_statsmodels": lambda model: model.in_memory,
}


def applicable(model: Model, members: Iterable[str]) -> list[str]:
    unmet = {name for names, is_met in NEEDS.items() if not is_met(model) for name in names.split()}
    return [name for name in members if name not in unmet]
