"""Quantile, negative binomial, ordinal and quasi models, and offsets for several responses."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.stats import nbinom

import penreg
from tests.support import close, reference, refuses, reloaded, sentences, simulate, warns

R = reference("responses")


@pytest.fixture(scope="module")
def births():
    table = penreg.load_data("birthwt")
    row = np.arange(1, len(table) + 1)
    size = pd.cut(table["bwt"], [0, 2000, 2750, 3500, np.inf], labels=["tiny", "low", "mid", "high"])
    return table.assign(w=1 + row % 3, o=row % 5 / 10, size=size)


def assert_table(fit, expected, rtol):
    for table, estimate, error in [
        (fit.summary().coefficients, "Estimate", "Std. Error"),
        (fit.infer().tidy().set_index("term"), "estimate", "std_error"),
    ]:
        close(table.loc[expected["terms"], estimate], expected["estimate"], rtol)
        close(table.loc[expected["terms"], error], expected["std_error"], rtol)


def linear_programme(x, y, w, tau, lambda_):
    (n, p), price = x.shape, lambda_ * np.sqrt(w @ (x - w @ x) ** 2)
    rows = sp.hstack([np.ones((n, 1)), x, -x, sp.eye(n), -sp.eye(n)])
    bounds = [(None, None)] + [(0, None)] * (2 * p + 2 * n)
    return linprog(np.r_[0, price, price, tau * w, (1 - tau) * w], A_eq=rows, b_eq=y, bounds=bounds).fun


def check_objective(x, y, w, tau, lambda_, coef):
    residual, sd = y - coef[0] - x @ coef[1:], np.sqrt(w @ (x - w @ x) ** 2)
    return w @ np.maximum(tau * residual, (tau - 1) * residual) + lambda_ * sd @ np.abs(coef[1:])


@pytest.mark.filterwarnings("ignore:No column improves")
@given(st.integers(0, 10_000), st.sampled_from([0.1, 0.5, 0.75]), st.booleans(), st.booleans(), st.booleans())
def test_quantile_lasso_reaches_the_linear_programmes_optimum(seed, tau, tied, dummies, sparse):
    random = np.random.default_rng(seed)
    n, p = random.integers(10, 50), random.integers(2, 60)
    x = random.standard_normal((n, p))
    if dummies:
        x = (x > 0.5).astype(float)
    y, w, offset = 2 * x[:, 0] + random.standard_cauchy(n), random.integers(1, 3, n), random.integers(3, size=n)
    y, w = y.round() if tied else y, w / w.sum()
    stored = sp.csc_array(x) if sparse else x + 1000
    fit = penreg.fit_matrix(stored, y + offset, loss="quantile", tau=tau, weights=w, offset=offset, nlambda=9)
    x, first = x if sparse else x + 1000, fit.lambdas[0]
    assert fit.kkt.max() <= 1e-6
    for lambda_ in [first, fit.lambdas[-1], first / 3]:
        found = check_objective(x, y, w, tau, lambda_, fit.coef(lambda_).to_numpy())
        close(found, linear_programme(x - w @ x, y, w, tau, lambda_), 1e-6, 1e-9)
    null = fit.coef(first).to_numpy()
    assert not null[1:].any()
    if first > 0:
        assert linear_programme(x - w @ x, y, w, tau, 0.99 * first) < check_objective(x, y, w, tau, 0, null) - 1e-12


@pytest.mark.parametrize("alpha", [0, 0.5])
def test_quantile_elastic_net_cannot_be_improved_nearby(alpha):
    x, y = simulate(40, 6, "huber")
    x, w = (x - x.mean(axis=0)) / x.std(axis=0), np.full(40, 1 / 40)
    fit = penreg.fit_matrix(x, y, loss="quantile", penalty="elasticnet", alpha=alpha, lambda_=0.1, lambda_scale="mean")

    def objective(coef):
        return check_objective(x, y, w, 0.5, 0.1 * alpha, coef) + 0.05 * (1 - alpha) * coef[1:] @ coef[1:]

    best, moves = fit.coef().to_numpy(), 1e-4 * np.random.default_rng(0).standard_normal((3000, 7))
    assert fit.kkt.max() <= 1e-6
    assert min(objective(best + move) for move in moves) > objective(best)


def test_a_first_lambda_of_zero_gives_one_model_and_a_warning():
    with warns("No column improves"):
        fit = penreg.fit_matrix(np.arange(21.0)[:, None], np.arange(21) == 10, loss="quantile")
    close(fit.lambdas, [0])


@pytest.mark.parametrize("expected", R["quantile"], ids=lambda case: case["tau"])
def test_unpenalised_quantiles_are_rqs(expected):
    data = penreg.load_data("diabetes")
    fit = penreg.penlm("progression ~ age + bmi + bp", data, loss="quantile", tau=expected["tau"], penalty="none")
    named = fit.infer(vcov="classical").tidy()
    close(named[["estimate", "std_error"]].T, [expected["estimate"], expected["std_error"]], 1e-6)
    assert (fit.infer().tidy()["std_error"] / named["std_error"]).between(0.7, 1.2).all()


def test_agghoo_of_quantiles_leaves_the_right_share_below():
    x, y = simulate(300, 8, "huber")
    model = penreg.fit_matrix(x, y, loss="quantile", tau=0.8, nlambda=20).agghoo()
    close(np.mean(y < model.predict(x)), 0.8, 0, 0.04)


def test_negative_binomial_is_glm_nb(births, tmp_path):
    fit = penreg.penglm("ftv ~ age + race + ptl + offset(o)", births, "negbin", "none", weights="w")
    assert_table(fit, R["negbin"], 1e-5)
    close(reloaded(fit, tmp_path).theta, [R["negbin"]["theta"]], 1e-6)
    close(fit.confint(), R["negbin"]["confint"], 0, 1e-3)
    assert f"AIC: {R['negbin']['aic']:.5g}" in sentences(fit.summary())


def test_each_fold_has_its_own_theta():
    x, y = simulate(120, 5, "negbin")
    folds, expected = np.arange(120) % 3, []
    for fold in range(3):
        test = folds == fold
        fit = penreg.fit_matrix(x[~test], y[~test], "negbin", lambda_=0.05)
        mean, (theta,) = fit.predict(x[test], type="response"), fit.theta
        expected.append(-2 * nbinom.logpmf(y[test], theta, theta / (theta + mean)).mean())
    close(penreg.fit_matrix(x, y, "negbin", lambda_=[0.1, 0.05]).cv(foldid=folds).cvm[1], np.mean(expected), 1e-5)


def test_without_overdispersion_the_fit_is_poissons():
    x, _ = simulate(100, 3)
    y = np.random.default_rng(0).binomial(6, 0.3 + 0.3 * (x[:, 0] > x[:, 0].mean()))
    with warns("no overdispersion"):
        fit = penreg.fit_matrix(x, y, "negbin", lambda_=[0.1, 0.01])
    assert np.isinf(fit.theta).all()
    close(fit.coef(), penreg.fit_matrix(x, y, "poisson", lambda_=[0.1, 0.01]).coef(), 1e-5)


def test_ordinal_is_polr(births):
    fit = penreg.penglm("size ~ age + race + smoke + offset(o)", births, "ordinal", "none", weights="w")
    assert list(fit.coef().index[:3]) == ["tiny|low", "low|mid", "mid|high"]
    assert_table(fit, R["ordinal"], 1e-3)  # polr's Hessian is numerical
    close(fit.confint()[-4:], R["ordinal"]["confint"], 0, 1e-3)
    close(fit.predict(births[:3], type="response"), R["ordinal"]["fitted"], 1e-5)


def test_two_ordered_levels_give_the_logistic_fit(births):
    ordinal, logistic = (penreg.penglm("low ~ lwt + race + smoke", births, name) for name in ("ordinal", "binomial"))
    close(ordinal.lambdas[0], logistic.lambdas[0])
    close(ordinal.coef(0.02) * [-1, 1, 1, 1, 1], logistic.coef(0.02), 1e-5)


def test_tail_probabilities_keep_their_digits(births):
    fit = penreg.penglm("size ~ lwt", births, "ordinal", "none")
    cuts, slope = fit.coef().to_numpy()[:3], fit.coef()["lwt"]
    found = fit.predict(pd.DataFrame({"lwt": [-200 / slope]}), type="response").to_numpy()[0]
    close(found[1:], -np.diff(np.exp(-200 - np.append(cuts, np.inf))), 1e-8)


def test_a_rare_level_stays_in_every_training_set():
    x, y = simulate(80, 4, "ordinal")
    y[[5, 50]] = 3
    for seed in range(8):
        assert np.isfinite(penreg.fit_matrix(x, y, "ordinal", nlambda=5).cv(nfolds=3, seed=seed).cvm).all()


@pytest.mark.parametrize(("family", "response"), [("quasipoisson", "ftv"), ("quasibinomial", "low"), ("Gamma", "bwt")])
def test_rs_other_family_names(births, family, response):
    fit = penreg.penglm(f"{response} ~ age + race", births, family, "none", weights="w")
    assert_table(fit, R[family], 1e-5)
    close(fit.summary().coefficients["Pr(>|t|)"], R[family]["p_value"], 1e-4)


@pytest.mark.parametrize("family", ["multinomial", "mgaussian"])
def test_offsets_for_several_responses_are_glmnets(births, family):
    x = births[["age", "lwt", "smoke", "ptl", "ftv"]]
    offset = np.column_stack([births["o"], -births["o"], np.arange(1, len(x) + 1) % 2 / 3])
    y = (
        births["race"]
        if family == "multinomial"
        else births.assign(a=births["bwt"] / 1000, b=births.ui, c=births.ht)[list("abc")]
    )
    fit = penreg.fit_matrix(x, y, family, offset=offset)
    for response, slopes in R[f"{family}_offset"].items():
        close(fit.coef(R["s"]).xs(response, axis=1, level=1)[1:], slopes, 1e-3, 1e-5)
    close(fit.predict(x, 0.03, type="link", offset=offset), fit.predict(s=0.03, type="link"))


@pytest.mark.parametrize(
    ("y", "arguments", "message"),
    [
        (np.arange(300), {"loss": "quantile", "tau": 1}, "tau"),
        (np.arange(300), {"tau": 0.3}, "tau"),
        (np.arange(300) - 1, {"family": "negbin"}, "negative"),
        (np.arange(300), {"family": "negbin", "theta": 0}, "theta"),
        (np.ones(300), {"family": "ordinal"}, "one|1 "),
        (np.arange(300), {"family": "ordinal"}, "200"),
        (np.array(["low", "mid", "high"] * 100), {"family": "ordinal"}, "order"),
    ],
)
def test_bad_responses_and_arguments_are_named(y, arguments, message):
    with refuses(message):
        penreg.fit_matrix(simulate(300, 2)[0], y, **arguments)
