"""MCP, SCAD, the sparse group lasso, hierarchy, the grouped multinomial, exclude= and cv_gamma."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import penreg
from tests.support import CARS, close, reference, refuses, reloaded, sentences, simulate, warns

PAIRS = "low ~ (lwt + race + smoke)^2"


@pytest.fixture(scope="module")
def births():
    return penreg.load_data("birthwt")


@pytest.mark.parametrize("case", reference("concave"), ids=lambda case: f"{case['data']}-{case['penalty']}")
def test_concave_paths_are_ncvregs(case):
    data, expected = penreg.load_data(case["data"]), pd.DataFrame(case["coef"]).T
    fit = penreg.penlm(case["formula"], data, penalty=case["penalty"])
    close(fit.lambdas[0], case["first_lambda"])
    assert fit.kkt.max() <= 1e-6
    close(fit.coef(case["s"]), expected, 1e-5, 1e-6)
    close(fit.update(lambda_=case["s"]).coef(), expected, 1e-5, 1e-6)


@pytest.mark.parametrize("penalty", ["mcp", "scad"])
def test_any_lambda_continues_from_the_path_above_it(penalty):
    x, y = simulate(40, 120, seed=3, rho=0.8)  # with many stationary points
    fit = penreg.fit_matrix(x, y, penalty=penalty)
    for lambda_ in fit.lambdas[[20, 35, 50]]:
        close(fit.coef(lambda_ * (1 - 1e-7)), fit.coef(lambda_), 1e-3, 1e-4)
        close(penreg.fit_matrix(x, y, penalty=penalty, lambda_=lambda_).coef(), fit.coef(lambda_), 1e-3, 1e-4)


def test_mcp_on_orthogonal_columns_is_firm_thresholding():
    random = np.random.default_rng(0)
    raw = random.standard_normal((50, 6))
    x = np.linalg.qr(raw - raw.mean(axis=0))[0] * np.sqrt(50)
    slopes = np.array([0.1, -0.6, 0.9, 1.4, -1.6, 4])
    found = penreg.fit_matrix(x, x @ slopes, penalty="mcp", lambda_=0.5).coef().to_numpy()[1:]
    close(found, [0, -0.15, 0.6, 1.35, -1.6, 4], 1e-6)


@pytest.mark.parametrize(("penalty", "flat", "concavity"), [("mcp", 0, 3), ("scad", 1, 3.7)])
def test_a_concave_path_of_many_correlated_columns_is_stationary(penalty, flat, concavity):
    random = np.random.default_rng(0)
    x = random.standard_normal((200, 120)).cumsum(axis=1)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    y = x @ random.standard_normal(120) + random.standard_normal(200)
    fit = penreg.fit_matrix(x, y, penalty=penalty, lambda_=np.geomspace(1, 1e-4, 30), upper_limits=3)
    assert fit.df.max() > 80
    for each in fit.lambdas:
        b = fit.coef(each).to_numpy()[1:]
        slope = np.clip((concavity * each - abs(b)) / (concavity - flat), 0, each)
        score = x.T @ (y - x @ b) / 200
        unmet = np.where(b == 0, np.maximum(abs(score) - each, 0), score - slope * np.sign(b))
        assert abs(np.where(b < 3 - 1e-12, unmet, np.minimum(unmet, 0))).max() < 2e-6 * each


def test_a_separated_concave_path_stops_and_says_so():
    x, _ = simulate(60, 5)
    with warns("Separation"):
        fit = penreg.fit_matrix(x, x[:, 0] > np.median(x[:, 0]), "binomial", "mcp")
    assert fit.kkt.max() <= 1e-6
    assert len(fit.lambdas) < 100


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("hierarchy", {"penalty": "group", "hierarchy": True}),
        ("sparsegroup", {"penalty": "sparsegroup", "asparse": 0.4}),
    ],
)
def test_group_penalties_match_a_convex_solver(births, name, arguments):
    expected = reference("groups")
    fit = penreg.penglm(PAIRS, births, "binomial", **arguments)
    assert fit.kkt.max() <= 1e-6
    close(fit.predict(births[:25], expected["s"], type="link").T, expected[name], 0, 2e-4)


def test_an_interaction_enters_only_with_its_terms(births):
    fit = penreg.penlm("bwt ~ (age + lwt + race + smoke + ui)^3", births, penalty="group", hierarchy=True)
    chosen = [set(fit.selected(lambda_, terms=True)) for lambda_ in fit.lambdas]
    assert any(term.count(":") == 2 for term in chosen[-1])
    for terms in chosen:
        for parts in (term.split(":") for term in terms if ":" in term):
            assert {":".join(parts[:k] + parts[k + 1 :]) for k in range(len(parts))} <= terms


def test_hierarchical_predictions_do_not_depend_on_coding(births):
    recoded = births.assign(
        race=pd.Categorical(births["race"], ["white", "other", "black"], True), lwt=births["lwt"] + 900
    )
    one, other = (penreg.penglm(PAIRS, data, "binomial", "group", hierarchy=True) for data in (births, recoded))
    close(one.predict(s=[0.03, 0.005]), other.predict(s=[0.03, 0.005]), 0, 1e-5)


def test_grouped_multinomial_is_glmnets(births):
    expected, weights = reference("responses"), 1 + np.arange(1, len(births) + 1) % 3
    formula = "race ~ age + lwt + smoke + ptl + ftv"
    fit = penreg.penglm(formula, births, "multinomial", weights=weights, type_multinomial="grouped")
    for level, slopes in expected["grouped"].items():
        close(fit.coef(expected["s"]).xs(level, axis=1, level=1)[1:], slopes, 1e-4, 1e-6)
    close(
        penreg.penglm(formula, births, "multinomial", "group", weights=weights).coef(0.03), fit.coef(0.03), 1e-4, 1e-6
    )


def test_excluded_terms_stay_at_zero(births, tmp_path):
    fit = penreg.penlm("bwt ~ lwt + race + smoke", births, exclude=["race"])
    expected = penreg.penlm("bwt ~ lwt + smoke", births).coef(20)
    close(fit.coef(20)[expected.index], expected, 1e-6)
    assert reloaded(fit, tmp_path).selected(fit.lambdas[-1]) == ["lwt", "smokeTRUE"]


def least_correlated(x, y, weights):
    x = x.toarray() if sp.issparse(x) else np.asarray(x)
    return np.argsort(np.abs(np.corrcoef(x.T, y)[-1, :-1]))[:-10]


@pytest.mark.parametrize("storage", [np.asarray, sp.csc_array])
def test_screening_does_not_flatter_cross_validation_on_noise(storage):
    random = np.random.default_rng(0)
    x, y = random.standard_normal((60, 600)), random.standard_normal(60)
    honest = penreg.fit_matrix(storage(x), y, exclude=least_correlated).cv()
    leaky = penreg.fit_matrix(storage(x), y, exclude=least_correlated(x, y, None)).cv()
    assert honest.cvm.min() > 0.95 * y.var()
    assert leaky.cvm.min() < 0.7 * y.var()


def test_every_resample_screens_its_own_rows():
    x, y = simulate(40, 15)
    seen = []

    def screen(x, y, weights):
        seen.append(float(np.average(y, weights=weights)))
        return [0]

    fit = penreg.fit_matrix(x, y, exclude=screen, lambda_=0.1)
    for job in (lambda: fit.bootstrap(n=4), lambda: fit.stability(n=4), lambda: fit.validate(nfolds=4)):
        seen.clear()
        job()
        assert len(set(seen)) >= 4


def test_cv_gamma_is_the_cross_validation_of_each_blend(births):
    fit = penreg.penlm("bwt ~ .", births.drop(columns="low"), nlambda=20)
    search = fit.cv_gamma((0, 0.5, 1), seed=2)
    assert search.table.columns[0] == "gamma"
    close(search.table["cvm"], [fit.relax(gamma).cv(seed=2).cvm.min() for gamma in (0, 0.5, 1)], 1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"penalty": "mcp", "concavity": 1}, "concavity"),
        ({"penalty": "scad", "concavity": 2}, "concavity"),
        ({"penalty": "mcp", "gamma": 3}, "concavity"),
        ({"penalty": "sparsegroup", "asparse": 1.5}, "asparse"),
        ({"concavity": 3}, "concavity.*mcp"),
        ({"penalty": "group", "asparse": 0.5}, "asparse.*sparsegroup"),
        ({"hierarchy": True}, "hierarchy.*group"),
        ({"type_multinomial": "grouped"}, "type_multinomial"),
        ({"exclude": ["POID"]}, "POID"),
        ({"exclude": lambda x, y, weights: [7]}, "exclude"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with refuses(message):
        penreg.penglm(CARS, penreg.load_data("cars"), "gaussian", **arguments)


def test_hierarchy_names_a_missing_term(births):
    with refuses("lwt:smoke needs smoke"):
        penreg.penlm("bwt ~ lwt + lwt:smoke", births, penalty="group", hierarchy=True)


def test_criteria_refuse_where_the_degrees_of_freedom_are_unknown(births):
    fit = penreg.penlm("bwt ~ lwt * smoke", births, "group", hierarchy=True)
    with refuses("cv"):
        fit.coef("aic")
    assert "lambda.1se" in sentences(fit.summary())
