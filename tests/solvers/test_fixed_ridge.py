"""A ridge for each column that lambda does not scale, beside any penalty."""

from dataclasses import replace

import numpy as np
import pytest

import penreg
from penreg import fit_matrix
from penreg.fitting.refit import refitted
from penreg.solvers.registry import SOLVERS
from tests.support import close, model_arguments, refuses, score, simulate

LAMBDAS = [0.2, 0.05, 0.01]
RIDGE = np.array([0, 30.0, 5, 0, 200, 1])
TERMS = list("aabbcc")


def with_ridge(fit, ridge=RIDGE):
    return penreg.Fit(refitted(fit._model, fit._model.training.method.with_penalty(fixed_ridge=ridge), False))


@pytest.mark.parametrize(
    "arguments",
    [{}, {"alpha": 0.4}, {"penalty": "ridge"}, {"penalty": "mcp"}, {"penalty": "sparsegroup"}, {"solver": "gd"}],
)
def test_least_squares_equals_augmented_rows(arguments):
    x, y = simulate(50, 6)
    weights = np.linspace(0.5, 2, 50)
    shared = {
        "intercept": False,
        "standardize": False,
        "lambda_scale": "sum",
        "lambda_": [9, 1],
        "terms": TERMS,
        "tol": 1e-8,
    }
    if arguments.get("penalty") == "mcp":  # whose concavity is per unit of weight, which the extra rows change
        arguments = arguments | {"concavity": 1e9}
    fit = with_ridge(fit_matrix(x, y, weights=weights, **shared, **arguments))
    rows = np.vstack([x, np.diag(np.sqrt(RIDGE))]), np.append(y, np.zeros(6))
    close(
        fit.coef(), fit_matrix(*rows, weights=np.append(weights, np.ones(6)), **shared, **arguments).coef(), 1e-5, 1e-7
    )
    close(1 - fit.dev_ratio, weights @ (y[:, None] - x @ fit.coef().to_numpy()) ** 2 / (weights @ y**2))


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "multinomial", "cox", "huber"])
@pytest.mark.parametrize("width", [6, 400])
def test_the_optimality_conditions_hold(family, width):
    x, y = simulate(80, width, family)
    ridge, w = np.resize(RIDGE, width), np.linspace(0.5, 2, 80)
    fit = with_ridge(
        fit_matrix(x, y, lambda_=LAMBDAS, lambda_scale="mean", weights=w, **model_arguments(family)), ridge
    )
    assert fit.kkt.max() <= 1e-6
    sd = np.sqrt(np.cov(x.T, aweights=w, ddof=0).diagonal())[:, None]
    for lambda_ in LAMBDAS:
        table = fit.coef(lambda_).to_numpy().reshape(width + (family != "cox"), -1)
        intercept, b = (0, table) if family == "cox" else (table[0], table[1:])
        residual = w[:, None] * score(family, y, intercept + x @ b, w, 1.0)
        net = ((x - np.average(x, 0, w)).T @ residual - ridge[:, None] * b) / w.sum() / sd / lambda_
        close(net[b != 0], np.sign(b[b != 0]), 1e-5)
        assert np.abs(net).max() < 1 + 1e-5


def test_a_group_penalty_keeps_its_own_norm():
    x, y = simulate(80, 6, "binomial")
    fit = with_ridge(fit_matrix(x, y, "binomial", "group", terms=TERMS, lambda_=[0.01]))
    b, centred = fit.coef().to_numpy()[1:], x - x.mean(axis=0)
    net = (centred.T @ fit.residuals(type="response") - RIDGE * b) / 80
    for own in np.arange(6).reshape(3, 2):
        part = centred[:, own] @ b[own]
        close(net[own], 0.01 * np.sqrt(2 / 80) * centred[:, own].T @ part / np.linalg.norm(part), 1e-4)


def test_degrees_of_freedom_and_folds_include_it():
    x, y = simulate(40, 6)
    fit, fold = with_ridge(fit_matrix(x, y, lambda_=[0.0])), np.arange(40) % 4

    def solve(rows):
        centred = x[rows] - x[rows].mean(axis=0)
        return np.linalg.solve(centred.T @ centred + np.diag(RIDGE), centred.T), centred

    close(fit.criteria()["edf"], [np.trace(np.matmul(*solve(fold >= 0)))])
    held_out = fit.cv(foldid=fold).predict_held_out(0.0)
    for k in range(4):
        train = fold != k
        close(
            held_out[~train], y[train].mean() + (x[~train] - x[train].mean(axis=0)) @ solve(train)[0] @ y[train], 1e-6
        )


@pytest.mark.parametrize("solver", ["svd", "lars", "lar", "stagewise", "forward", "sgd"])
def test_other_solvers_say_that_they_cannot(solver):
    training = fit_matrix(*simulate(30, 6), penalty="ridge" if solver == "svd" else "lasso", nlambda=2)._model.training
    with refuses(f'solver="{solver}" needs a formula without smooths'):
        SOLVERS[solver]().check(training.data, replace(training.method.penalty, fixed_ridge=RIDGE))
