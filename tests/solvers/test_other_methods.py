"""LARS, stagewise, forward selection, models by size, and the gradient methods."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import hadamard
from scipy.optimize import linprog

from penreg import fit_matrix, load_data, penglm, penlm
from tests.support import CARS, close, model_arguments, refuses, simulate, violation, warns


@given(n=st.integers(8, 40), p=st.integers(1, 60), seed=st.integers(0, 99), duplicate=st.booleans())
def test_lars_knots_are_lasso_solutions(n, p, seed, duplicate):
    x, y = simulate(n, p, seed=seed)
    x = np.column_stack([x, x[:, 0]]) if duplicate else x
    fit = fit_matrix(x, y, solver="lars")
    assert fit.df.max() <= min(n - 1, p)
    between = (fit.lambdas[1:] + fit.lambdas[:-1]) / 2
    assert violation(fit.update(lambda_=[*fit.lambdas[:-1], *between]), x, y) < 1e-6


def test_lars_with_ties():
    x = hadamard(8)[:, 1:5].astype(float)
    fit = fit_matrix(x, x @ [2, -2, 1, 1], solver="lars")
    close(fit.lambdas, [2, 1, 0], atol=1e-12)
    close(fit.coef(0.5), [0, 1.5, -1.5, 0.5, 0.5], atol=1e-12)
    with warns("skips size 1"):
        assert fit.at(size=1).df[0] == 0


def test_stagewise_approaches_the_lasso_where_the_path_is_monotone(cars):
    fit = penlm(CARS, cars, solver="stagewise", control={"eps": 1e-4})
    close(fit.coef(0.3, standardized=True), penlm(CARS, cars).coef(0.3, standardized=True), atol=2e-3)
    steps = fit.coef(0.3, standardized=True).iloc[1:] / 1e-4
    close(steps, steps.round(), atol=1e-6)
    assert np.isnan(fit.kkt).all()
    assert "Order of entry: POIDS, CYLINDREE" in str(fit.summary(0.3))


@pytest.mark.parametrize("solver", ["lars", "lar", "stagewise", "gd"])
def test_other_solvers_cross_validate(cars, solver):
    fit = penlm(CARS, cars, solver=solver, nlambda=20)
    close(fit.cv(3).cvm, penlm(CARS, cars, lambda_=fit.lambdas).cv(3).cvm, 0.05)
    assert len(fit.plot_path().lines) == 3


@pytest.mark.parametrize(
    ("family", "alpha", "c"),
    [("gaussian", 1, 1), ("huber", 1, 1), ("huber", 1, 0.02), ("binomial", 1, 1), ("gaussian", 0.6, 1)],
)
def test_each_size_is_the_last_point_of_the_path_that_has_it(family, alpha, c):
    x, y = simulate(30, 60, family, seed=3)
    fit = fit_matrix(x, y, alpha=alpha, lambda_scale="mean", **model_arguments(family, c))
    fine = fit.update(lambda_=np.geomspace(fit.lambdas[0], fit.lambdas[-1], 1500)[1:])
    for size in range(1, fit.df.max() + 1):
        one = fit.at(size=size)
        assert one.df[0] == size
        assert violation(one, x, y, family, c=c) < 2e-6
        assert (
            fit.lambdas[-1] * (1 - 1e-9)
            <= one.lambdas[0]
            <= fine.lambdas[fine.df == size].min(initial=np.inf) * (1 + 1e-4)
        )


def _loss(x, y, columns, family):
    fit = fit_matrix(x[:, sorted(columns)], y, penalty="none", **model_arguments(family))
    return fit.assess()["deviance"].iloc[0]


@pytest.mark.parametrize("family", ["gaussian", "huber"])
def test_forward_adds_the_best_column_each_time(family):
    x, y = simulate(40, 6, family, rho=0.8)
    fit, chosen = fit_matrix(x, y, solver="forward", **model_arguments(family)), set()
    for size in range(1, 7):
        chosen.add(min(set(range(6)) - chosen, key=lambda j: _loss(x, y, chosen | {j}, family)))
        assert fit.at(size=size).selected() == [f"V{j + 1}" for j in sorted(chosen)]
        close(fit.at(size=size).assess()["deviance"], _loss(x, y, chosen, family))
    cv = fit.cv(5)
    assert list(cv.nzero) == list(range(7))
    assert len(cv.selected("lambda.min")) == cv.size_min
    with refuses("at\\(size=k\\)"):
        fit.coef(0.1)


def test_backward_steps_drop_a_proxy():
    random = np.random.default_rng(0)
    x = random.standard_normal((80, 5))
    x[:, 2] = x[:, 0] + x[:, 1] + 0.4 * x[:, 2]
    y = x[:, 0] + x[:, 1] + 0.05 * random.standard_normal(80)
    assert min(itertools.combinations(range(5), 2), key=lambda pair: _loss(x, y, pair, "gaussian")) == (0, 1)
    assert "V3" in fit_matrix(x, y, solver="forward").at(size=2).selected()
    assert fit_matrix(x, y, solver="forward", control={"backward": True}).at(size=2).selected() == ["V1", "V2"]


@pytest.mark.parametrize("family", ["gaussian", "huber", "binomial", "poisson", "multinomial", "mgaussian", "cox"])
def test_gradient_descent_reaches_the_solution(family):
    x, y = simulate(60, 6, family)
    fit = fit_matrix(x, y, alpha=0.8, lambda_=[0.1, 0.01], solver="gd", lambda_scale="mean", **model_arguments(family))
    assert violation(fit, x, y, family) <= 1.05e-6
    assert (np.diff(fit.trace(0.1)) <= 1e-12).all()


BUNDLED = {
    "cars": (CARS, "gaussian"),
    "diabetes": ("progression ~ .", "gaussian"),
    "birthwt": ("bwt ~ . - low", "gaussian"),
    "stackloss": ("stack.loss ~ .", "gaussian"),
    "lung": ("time ~ .", "gaussian"),
    "breast_cancer": ("class ~ .", "binomial"),
    "insurance": ("Claims ~ District + Group + Age + offset(log(Holders))", "poisson"),
    "iris": ("Species ~ .", "multinomial"),
}


@pytest.mark.parametrize("name", BUNDLED)
@pytest.mark.parametrize("share", [0.3, 0.03, 1e-3])
def test_sgd_closes_the_gap_and_finds_the_zeros(name, share):
    formula, family = BUNDLED[name]
    path = penglm(formula, load_data(name), family)
    lambda_ = share * path.lambdas[0]
    exact, sgd = path.update(lambda_=lambda_), path.update(lambda_=lambda_, solver="sgd")
    null = path.assess(s=path.lambdas[0])["deviance"].iloc[0] / 2

    def objective(fit):
        return null * (1 - fit.dev_ratio[0]) + lambda_ * fit.coef(standardized=True).iloc[1:].abs().sum(axis=None)

    assert objective(sgd) - objective(exact) <= 0.01 * (null - objective(exact))
    assert sgd.selected() == exact.selected()
    close(sgd.trace().iloc[-1], objective(sgd), 1e-3)


def test_sgd_settings(diabetes):
    def coef(**control):
        return penlm("progression ~ .", diabetes, lambda_=2, solver="sgd", control=control).coef(standardized=True)

    assert coef(epochs=2, seed=1).equals(coef(epochs=2, seed=1))
    assert not coef(epochs=2, seed=1).equals(coef(epochs=2, seed=2))
    assert coef(epochs=2, seed=1, shuffle=False).equals(coef(epochs=2, seed=2, shuffle=False))
    exact = penlm("progression ~ .", diabetes, lambda_=2).coef(standardized=True)
    close(coef(batch_size=16), exact, atol=0.05)
    close(coef(variance_reduction=False), exact, atol=2.5)


@pytest.mark.parametrize("terms", [None, np.arange(150) // 3], ids=["lasso", "group"])
def test_sgd_on_a_matrix_that_stays_sparse(terms):
    x, y = simulate(2000, 150, "binomial")
    arguments = {"family": "binomial", "penalty": "auto" if terms is None else "group", "terms": terms, "lambda_": 0.02}
    x = sp.csr_array(x * (x > 3))
    close(fit_matrix(x, y, solver="sgd", **arguments).coef(), fit_matrix(x, y, **arguments).coef(), atol=1e-3)


def test_sgd_on_sparse_rows_and_groups():
    x, y = simulate(200, 9)
    arguments = {"penalty": "group", "terms": np.arange(9) // 3, "lambda_": 0.05}
    close(
        fit_matrix(sp.csr_array(x), y, solver="sgd", **arguments).coef(),
        fit_matrix(x, y, **arguments).coef(),
        atol=2e-3,
    )


@pytest.mark.parametrize("solver", ["gd", "sgd"])
def test_a_diverging_rate_is_an_error(cars, solver):
    with refuses("diverged.*rate=5"):
        penlm(CARS, cars, lambda_=0.1, solver=solver, control={"rate": 5})


def test_hinge_is_close_to_its_linear_programme(breast_cancer):
    data = breast_cancer.dropna()
    x, sign = data.iloc[:, :-1].to_numpy(float), np.where(data["class"] == "malignant", 1, -1)
    z, (n, p) = (x - x.mean(axis=0)) / x.std(axis=0) * sign[:, None], x.shape
    cost, margins = (np.r_[0, np.full(2 * p, 0.02), np.full(n, 1 / n)], np.column_stack([sign, z, -z, np.eye(n)]))
    best = linprog(cost, -margins, -np.ones(n), bounds=[(None, None)] + [(0, None)] * (2 * p + n)).fun
    fit = penglm("class ~ .", data, "hinge", lambda_=0.02)
    reached = np.maximum(1 - sign * fit.predict(), 0).mean() + 0.02 * fit.coef(standardized=True).iloc[1:].abs().sum()
    assert best <= reached <= 1.01 * best
    a = np.where(sign > 0, 1, (sign > 0).sum() / (sign < 0).sum())
    path = penglm("class ~ .", data, "hinge", nlambda=5)
    close(path.lambdas[0], np.abs(a @ z).max() / n)
    assert path.df[0] == 0
    with refuses("no probabilities"):
        fit.predict(type="response")


def test_perceptron_is_an_algorithm(breast_cancer):
    with refuses("Give lambda_"):
        penglm("class ~ .", breast_cancer, "perceptron")
    fit = penglm("class ~ .", breast_cancer, "perceptron", lambda_=1e-4, control={"epochs": 7})
    assert len(fit.trace()) == 8
    assert fit.assess()["class"].iloc[0] < 0.08
