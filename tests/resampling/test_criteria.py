"""Criteria, rules and the constraint form, against their definitions."""

import numpy as np
import pytest

from penreg import fit_matrix, penlm
from tests.support import CARS, close, refuses, simulate

RULES = ["gcv", "loo", "aic", "bic", "hkb", "lw"]


@pytest.mark.parametrize("p", [4, 30])
def test_weighted_ridge_criteria_from_the_hat_matrix(p):
    x, y = simulate(20, p)
    w = np.linspace(0.5, 1.5, 20)
    z = x - np.average(x, 0, w)
    z = np.column_stack([np.ones(20), z / np.sqrt(np.average(z**2, 0, w))])
    hat = z @ np.linalg.solve(z.T * w @ z + 3 * np.diag(np.arange(p + 1) > 0), z.T * w)
    residual, k = y - hat @ y, hat.trace()
    row = fit_matrix(x, y, penalty="ridge", weights=7 * w, lambda_=21, lambda_scale="sum").criteria().iloc[0]
    rss, loo = w @ residual**2, np.average((residual / (1 - hat.diagonal())) ** 2, weights=w)
    close(row[["edf", "rss", "gcv", "loo"]], [k - 1, rss, 20 * rss / (20 - k) ** 2, loo])


@pytest.mark.parametrize("rule", RULES)
def test_rules_pick_one_model_on_every_scale(cars, rule):
    fit = penlm(CARS, cars, "ridge", weights="PUISSANCE")
    for scale in ("mean", "sum"):
        close(fit.update(lambda_scale=scale).coef(rule), fit.coef(rule), 1e-6)
    close(fit.update(weights=cars["PUISSANCE"] / 9).coef(rule), fit.coef(rule), 1e-6)
    if rule in RULES[:4]:
        near = fit.update(lambda_=fit[rule] * np.array([1.001, 1, 0.999])).criteria()[rule]
        assert near.argmin() == 1
        assert fit.plot_criterion(rule).lines[-1].get_xdata()[0] == fit[rule]


def test_lasso_and_elastic_net_criteria():
    x, y = simulate(60, 8)
    lasso = fit_matrix(x, y)
    rss = 60 * lasso.assess()["mse"]
    close(lasso.criteria()["aic"], 60 * np.log(rss / 60) + 2 * (lasso.df + 1))
    assert lasso["bic"] == lasso.lambdas[lasso.criteria()["bic"].argmin()]
    net = fit_matrix(x, y, alpha=0.5, lambda_=0.1, lambda_scale="mean", tol=1e-11)
    divergence = sum((net.update(y=y + 1e-5 * unit).fitted() - net.fitted()) @ unit for unit in np.eye(60)) / 1e-5
    close(net.criteria()["edf"], divergence - 1, 1e-4)


def test_unsound_rules_point_to_cv(cars):
    x, y = simulate(20, 30)
    ridge, lasso = fit_matrix(x, y, penalty="ridge"), fit_matrix(x, y)
    few = penlm("CONSO ~ POIDS + PUISSANCE", cars, "ridge")
    for fit, rule in [(ridge, "aic"), (lasso, "aic"), (lasso, "gcv"), (ridge, "hkb"), (lasso, "loo"), (few, "lw")]:
        with refuses(r"cv\(\)"):
            fit[rule]


@pytest.mark.parametrize("alpha", [0, 0.4, 1])
def test_the_constraint_form(cars, alpha):
    fit = penlm(CARS, cars, alpha=alpha)
    b = fit.at(bound=1.2).coef(standardized=True).iloc[1:]
    close(alpha * b.abs().sum() + (1 - alpha) * b @ b, 1.2, 1e-6)
    close(fit.at(bound=100).coef(), fit.update(penalty="none").coef(), 1e-6)
    close(fit.at(bound=0).coef().iloc[1:], np.zeros(3), atol=1e-12)
    close(fit.at(edf=2).criteria()["edf"], 2, 1e-6)
    with refuses("most is 3|0 to 3"):
        fit.at(edf=4)


def test_vif_of_exactly_collinear_columns(cars):
    found = penlm(CARS + " + I(2 * POIDS)", cars).vif()
    assert list(np.isinf(found)) == [False, False, True, True]
    close(found[:2], penlm(CARS, cars).vif()[:2])
