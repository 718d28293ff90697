"""Every member works for every family, or refuses with the reason; and R's classical output."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn import metrics

from penreg import penglm, penlm
from tests.support import (
    CARS,
    FAMILY_OBJECTS,
    MODELS,
    close,
    data_set,
    fit_model,
    more,
    refuses,
    sentences,
    short_model,
    warns,
)

CLASSICAL = {
    "binomial": ("birthwt", "low ~ lwt + race + smoke", "binomial"),
    "grouped": ("insurance", "cbind(Claims, Holders - Claims) ~ Age", "binomial"),
    "poisson": ("insurance", "Claims ~ Age + offset(log(Holders))", "poisson"),
    "gamma": ("birthwt", "bwt ~ lwt + smoke", FAMILY_OBJECTS["Gamma(log)"]),
}


@pytest.mark.parametrize("name", [*CLASSICAL, "lm"])
def test_intervals_and_residuals_are_rs(birthwt, name):
    if name == "lm":
        fit = penlm("bwt ~ lwt + race", birthwt, "none", weights="age")
    else:
        fit = penglm(CLASSICAL[name][1], data_set(CLASSICAL[name][0]), CLASSICAL[name][2], "none")
    expected = more(name)
    assert list(fit.confint(0.9)) == ["5 %", "95 %"]
    close(fit.confint(0.9), expected["confint"], 1e-9 if name == "lm" else 2e-3)  # R interpolates its profile
    close(fit.residuals()[:8], expected["default"], 1e-6)
    for kind, values in expected["residuals"].items():
        close(fit.residuals(type=kind)[:8], values, 1e-6)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_survival_is_glmnets_survfit(lung, ties):
    fit = penglm("Surv(time, status) ~ age + sex + ph.ecog", lung, "cox", cox_ties=ties)
    close(fit.survival(lung[:3], 0.03, times=[11, 180, 365, 700]), more("survival")[ties], 1e-5)


def test_stratified_cox_is_coxph(lung):
    fit, expected = fit_model("cox", penalty="none")[0], more("strata")
    close(fit.coef(), expected["coef"], 1e-6)
    close(fit.residuals()[:8], expected["martingale"], 1e-6)
    close(fit.residuals(type="deviance")[:8], expected["deviance"], 1e-6)
    close(fit.survival(lung.iloc[[0, 6]], times=[180, 365]), expected["survival"], 1e-6)
    for status in (lung["status"] - lung["status"].min(), lung["status"] == lung["status"].max()):
        close(fit.update(data=lung.assign(status=status)).coef(), fit.coef())


@pytest.mark.parametrize("name", MODELS)
def test_every_member(name, tmp_path):
    fit, data = short_model(name)
    cv, s = fit.cv(3), fit.lambdas[-1]
    pd.testing.assert_frame_equal(fit.assess(data.loc[fit.predict(s=s).index], s), fit.assess(s=s))
    close(cv.predict(data).dropna(), fit.predict(s=cv.lambda_1se), 1e-9, 1e-12)
    assert cv.predict_held_out().shape == cv.predict().shape
    assert len(fit.cv_alpha([0.5, 1], nfolds=3).table) == 2
    assert fit.bootstrap(s, n=4).draws.shape == (4, fit.coef(s).size)
    assert fit.agghoo(2, by="lambda").predict(data).shape == cv.predict(data).shape
    assert set(fit.tidy()["term"]) <= set(fit.coef().index)
    assert all(fit.plot_path(xvar).lines for xvar in ("lambda", "norm", "dev", "df"))
    cv.report(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text("utf-8").count("<img") >= 3
    if name not in ("hinge", "perceptron"):
        assert fit.relax().dev_ratio[len(fit.lambdas) // 4] >= fit.dev_ratio[len(fit.lambdas) // 4] - 1e-12
        assert fit.adaptive().kkt.max() <= 1e-6
    if name not in ("hinge", "perceptron", "mcp", "scad", "hierarchy"):
        assert np.isfinite(fit.criteria()["edf"]).all()


@pytest.mark.parametrize("name", ["binomial", "poisson", "multinomial", "cox", "gamma", "huber", "mgaussian"])
def test_shared_arguments(name):
    plain, data = fit_model(name, huber_c=2) if name == "huber" else fit_model(name)
    w, s = np.arange(len(data)) % 3, plain.lambdas[len(plain.lambdas) // 2]
    settings = {"cox_ties": "breslow"} if name == "cox" else {}
    repeated = plain.update(data=data.loc[data.index.repeat(w)], **settings)
    close(plain.update(weights=w, **settings).coef(s), repeated.coef(s), 1e-5, 1e-8)
    close(plain.update(lambda_scale="sum").coef(s * plain.nobs), plain.coef(s), 1e-5, 1e-8)
    last = plain.coef().index[-1]
    assert not plain.update(penalty_factor={last: np.inf}).coef().loc[last].any()
    assert plain.update(penalty_factor={last: 0}).coef().loc[last].any()
    assert plain.update(dfmax=1).df.max() <= 1


def test_a_binomial_response_may_take_any_form(birthwt):
    expected = penglm("low ~ lwt + age", birthwt, "binomial", lambda_=0.01)
    low = birthwt["low"] == 1
    for response, event in [
        (low, True),
        (low.map({False: "no", True: "yes"}), "yes"),
        (pd.Categorical(np.where(low, "a", "z"), ["z", "a"]), "a"),
        (low + 1, 2),
    ]:
        fit = expected.update(data=birthwt.assign(low=response))
        close(fit.coef(), expected.coef())
        assert f"The event is {event!r}" in str(fit.summary())
        assert list(fit.predict(type="class") == event) == list(expected.fitted() > 0.5)


def test_classification_measures_are_scikit_learns(breast_cancer):
    train, test = breast_cancer[:400], breast_cancer[400:].dropna()
    fit, truth = penglm("class ~ .", train, "binomial", lambda_=0.05), test["class"]
    chance, scores = fit.predict(test, type="response"), fit.assess(test).iloc[0]
    close(scores["auc"], metrics.roc_auc_score(truth, chance))
    close(scores["deviance"], 2 * metrics.log_loss(truth, chance))
    close(scores["brier"], metrics.brier_score_loss(truth == "malignant", chance))
    close(fit.confusion(test).T, metrics.confusion_matrix(truth, fit.predict(test, type="class")))
    close(np.trapezoid(*fit.plot_roc(test).lines[0].get_data()[::-1]), scores["auc"])
    with warns("2 rows of newdata with missing values"):
        fit.assess(breast_cancer[400:])


@pytest.mark.parametrize("solver", ["auto", "sgd"])
def test_the_breast_cancer_search(breast_cancer, solver):
    fit = penglm("class ~ .", breast_cancer, "binomial", lambda_=[0.01, 0.1, 0.5, 1, 2], solver=solver)
    best = fit.cv_alpha([0.15, 0.35, 0.5, 0.65, 0.85, 0.95], nfolds=5, type_measure="class").best
    assert best.lambda_min == 0.01
    close([1 - best.cvm.min(), 1 - best.cvm[0]], [0.967, 0.65], atol=0.006)
    assert "683 used; 16 dropped" in str(best.summary())


def test_glm_criteria_use_the_deviance():
    fit = fit_model("binomial")[0]
    deviance = fit.assess()["deviance"] * 189
    close(fit.criteria()["bic"], deviance + np.log(189) * (fit.df + 1))
    assert fit["aic"] == fit.lambdas[(deviance + 2 * fit.df).argmin()]


def test_requests_that_do_not_suit_the_family(cars):
    linear, hinge = penlm(CARS, cars, lambda_=0.1), fit_model("hinge", lambda_=0.1)[0]
    for request, message in [
        (linear.confusion, "for classifiers"),
        (lambda: linear.survival(cars), 'family="cox"'),
        (lambda: linear.cv(type_measure="auc"), "'mse', 'mae'"),
        (lambda: hinge.predict(type="response"), "no probabilities"),
        (hinge.relax, "smooth loss"),
        (lambda: hinge["aic"], "needs a likelihood"),
        (linear.trace, "keep a trace"),
    ]:
        with refuses(message):
            request()


def test_the_huber_summary_names_c_and_the_outliers(stackloss):
    fit = penlm("stack.loss ~ .", stackloss, "none", loss="huber", huber_c=2)
    worst = fit.residuals().abs().idxmax()
    assert "c = 2 (as given)" in sentences(fit.summary())
    assert f"with their weights: {worst} ({2 / abs(fit.residuals()[worst]):.2g})" in sentences(fit.summary())
    assert fit.cv().type_measure == "huber"


def test_to_statsmodels(diabetes):
    fit = penlm("progression ~ .", diabetes)
    with warns("ignore the selection"):
        results = fit.to_statsmodels(30)
    close(results.bse, sm.OLS(diabetes["progression"], sm.add_constant(diabetes[["bmi", "ltg"]])).fit().bse)
    assert list(results.params.index) == ["(Intercept)", "bmi", "ltg"]


@pytest.mark.parametrize("name", ["binomial", "poisson", "cox", "gamma", "huber"])
def test_statsmodels_agrees_with_the_unpenalised_fit(name):
    fit = fit_model(name, penalty="none")[0]
    close(fit.to_statsmodels().params, fit.coef(), 1e-5)
