"""to_statsmodels() gives our own unpenalised model, in every family that statsmodels has."""

import numpy as np
import pytest

from penreg import penglm
from tests.inference.test_separation import DATA, R
from tests.support import close, refuses, warns

ROWS = DATA[1:].assign(shift=np.sin(np.arange(len(DATA) - 1)) / 5)


@pytest.mark.filterwarnings("ignore:The InversePower link")
@pytest.mark.parametrize("offset", ["", " + offset(shift / 10)"])
@pytest.mark.parametrize(
    ("response", "family"),
    [
        *(("I(time + 1)", family) for family in ("gaussian", "Gamma")),
        ("I(time / 20 + 1)", "inverse.gaussian"),
        *(("event", family) for family in ("binomial", "quasibinomial", "ordinal")),
        *(("count", family) for family in ("poisson", "quasipoisson", "negbin", "tweedie")),
        ("grade", "ordinal"),
        ("Surv(time, event)", "cox"),
    ],
)
def test_it_has_our_estimate_and_error(response, family, offset):
    fit = penglm(f"{response} ~ x{offset}", ROWS, family, "none")
    results, ours = fit.to_statsmodels(), fit.infer("x").tidy().iloc[0]
    at = list(results.model.exog_names).index("x")
    close([np.asarray(results.params)[at], np.asarray(results.bse)[at]], ours[["estimate", "std_error"]], 1e-4)


def test_an_ordinal_model_is_polr():
    fit = penglm("grade ~ x + f", ROWS, "ordinal", "none")
    results = fit.to_statsmodels()
    close([results.params["x"], results.bse["x"]], R["slopes"]["ordinal"], 1e-4)
    close(results.model.transform_threshold_params(results.params)[1:-1], fit.coef()[:2], 1e-6)
    with warns("ignore the selection"):
        empty = fit.update(penalty="lasso").to_statsmodels(10)
    close(empty.llf, np.log(ROWS["grade"].value_counts(normalize=True)) @ ROWS["grade"].value_counts())
    with refuses("takes no weights"):
        fit.update(weights="g").to_statsmodels()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_fit_that_statsmodels_cannot_repeat_keeps_its_summary():
    fit = penglm("I(time + 1) ~ x", ROWS, "inverse.gaussian", "none")
    close(fit.summary().coefficients["Std. Error"], fit.infer().tidy()["std_error"])
    with refuses("a log or logit link"):
        fit.to_statsmodels()
    logged = fit.update(link="log")
    close(logged.to_statsmodels().params, logged.coef(), 1e-4)
