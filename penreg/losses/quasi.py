"""R's quasi families: the Poisson and logistic fits, with a dispersion that is estimated."""

from __future__ import annotations

from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.losses.binomial import Binomial
from penreg.losses.poisson import Poisson
from penreg.losses.protocols import Glm


class _Quasi(Glm):
    known_dispersion = False
    has_likelihood = False

    def minus_twice_log_likelihood(self, eta: Array) -> float:
        return np.nan

    def statsmodels_fit(self, response: Any, exog: Any, offset: Array | None, start: Array) -> Any:
        results = Glm.statsmodels_fit(self, response, exog, offset, start)
        return results.model.fit(scale="X2")


class QuasiPoisson(_Quasi, Poisson):
    name, title = "quasipoisson", "quasi-Poisson regression"


class QuasiBinomial(_Quasi, Binomial):
    name, title = "quasibinomial", "quasi-binomial regression"
