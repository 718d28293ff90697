"""Intervals around predictions, and effect tables."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit

from penreg import fit_matrix, penglm, penlm
from tests.inference.test_unpenalised import BIRTHS, FITS, R
from tests.support import MODELS, close, fit_model, refuses, reloaded, simulate

NEW = BIRTHS.iloc[[0, 1, 99]]


def test_predict_lm(tmp_path):
    fit = penlm("bwt ~ ns(age, 3) + lwt + race + smoke", BIRTHS, "none", weights="w")
    for each in (fit, reloaded(fit, tmp_path)):
        close(each.predict(NEW, interval="confidence", level=0.9), R["confidence"])
        close(each.predict(NEW, interval="prediction"), R["prediction"])
        close(each.predict(NEW, type="terms"), R["terms"])
    close(fit.predict(interval="prediction").loc[NEW.index], R["prediction"])
    assert fit.predict(BIRTHS, interval="prediction").isna().sum().tolist() == [2, 2, 2]


@pytest.mark.parametrize("name", ["binomial", "probit", "poisson"])
def test_predict_glm(name):
    fit, link = FITS[name](), np.array(R[name]["link"])[:, None]
    expected = link + stats.norm.ppf(0.975) * np.outer(R[name]["link_error"], [0, -1, 1])
    close(fit.predict(NEW, interval="confidence"), expected, 1e-6)
    inverse = {"binomial": expit, "probit": stats.norm.cdf, "poisson": np.exp}[name]
    close(fit.predict(NEW, interval="confidence", type="response"), inverse(expected), 1e-6)


@pytest.mark.parametrize("arguments", [{}, {"loss": "huber", "huber_c": 1.0}])
def test_prediction_intervals_take_ranks_of_held_out_residuals(arguments, tmp_path):
    x, y = simulate(99, 5)
    fit = fit_matrix(x, y, weights=np.arange(99) % 2 + 1, **arguments)
    cv = fit.cv(5, seed=3)
    residuals = np.sort(y - cv.predict_held_out())
    expected = cv.predict(x[:2]).to_numpy()[:, None] + [0, residuals[4], residuals[-5]]  # k = 100 * 0.1 / 2
    for each in (
        cv,
        reloaded(cv, tmp_path),
        reloaded(cv, tmp_path).at(),
        reloaded(cv.at(), tmp_path),
        fit.cv(5, seed=3, repeats=1),
    ):
        close(each.predict(x[:2], interval="prediction", level=0.9), expected)
    close(*(each.predict(x, "min", interval="prediction") for each in (fit, reloaded(fit, tmp_path))))
    with refuses("at least 199 held-out rows"):
        cv.predict(x, interval="prediction", level=0.99)
    with refuses('penalty="none"'):
        cv.predict(x, interval="confidence")


def test_a_large_saved_model_keeps_the_usual_levels(tmp_path):
    x, y = simulate(30_000, 2)
    fit = fit_matrix(x, y, lambda_=0.1)
    for level in (0.5, 0.8, 0.999):
        close(*(each.predict(x[:1], interval="prediction", level=level) for each in (fit, reloaded(fit, tmp_path))))


def test_an_effect_is_a_prediction_at_typical_values(tmp_path):
    table = BIRTHS.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(BIRTHS["g"], "D"))
    fit = penlm(
        "bwt ~ ns(age, 3) * smoke + log(lwt) + race + factor(ftv > 0) + factor(ht) + day", table, "none", offset="w"
    )
    used = table.dropna()
    typical = {name: used[name].median() for name in ("age", "lwt", "ftv", "day", "w")} | {
        "ht": 0,
        "race": "white",
        "smoke": False,
    }
    for each in (fit, reloaded(fit, tmp_path)):
        for variable, by in [("age", "smoke"), ("race", "lwt"), ("day", None), ("ht", None)]:
            found = each.effect(variable, by=by, at={"ftv": 3})
            rows = found.iloc[:, :-3].assign(**{k: v for k, v in (typical | {"ftv": 3}).items() if k not in found})
            close(found.iloc[:, -3:], fit.predict(rows, interval="confidence"))
            assert each.plot_effect(variable, by=by).lines
    assert fit.effect("age", at={"age": [20, 30]})["age"].tolist() == [20, 30]
    for arguments, message in [
        ({"variable": "ns(age, 3)"}, "no column"),
        ({"variable": "age", "at": {"race": "x"}}, "levels are"),
    ]:
        with refuses(message):
            fit.effect(**arguments)


def test_cox_effects_are_relative_to_the_typical_row(pbc):
    fit = penglm("Surv(time, status == 2) ~ I(age + 2000) + sex + strata(edema)", pbc, "cox", "none")
    found, ratio = fit.effect("sex", type="response"), fit.infer("sex").tidy(exponentiate=True)
    close(found.iloc[:, 1:], [[1, 1, 1], ratio[["estimate", "conf_low", "conf_high"]].iloc[0]])


def test_two_classes_give_the_logistic_intervals(birthwt):
    both, logistic = (
        penglm("low ~ lwt + race", birthwt, family, "none").effect("lwt", type="response")
        for family in ("multinomial", "binomial")
    )
    close(logit(both[both["response"] == 1].iloc[:, -3:]), logit(logistic.iloc[:, -3:]), 1e-5, 1e-7)


@pytest.mark.parametrize("name", MODELS)
def test_every_family_has_effects(name, tmp_path):
    fit, data = fit_model(name)
    one = fit.at(fit.lambdas[-1])
    variable = next(
        each
        for each in ("lwt", "age", "POIDS", "Air.Flow", "Age", "mitoses")
        if each in data and (each in one.formula or "~ ." in one.formula)
    )
    pd.testing.assert_frame_equal(one.effect(variable), reloaded(one, tmp_path).effect(variable))
    close(
        one.plot_effect(variable).lines[0].get_xydata()[:, int(variable != "Age")][:2], one.effect(variable)["fit"][:2]
    )


def test_effects_of_a_matrix(tmp_path):
    x, y = simulate(40, 30)
    fit = fit_matrix(sparse := x * (x > 0), y, lambda_=0.1, offset=np.ones(40))
    found = reloaded(fit, tmp_path).effect("V1")
    rows = np.tile(np.median(sparse, axis=0), (100, 1))
    rows[:, 0] = found["V1"]
    close(found["fit"], fit.predict(rows, offset=np.ones(100)))
