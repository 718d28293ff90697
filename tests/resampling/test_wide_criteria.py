"""BIC, AICc and EBIC against their definitions, above all with more columns than rows."""

import math

import numpy as np
import pytest

import penreg
from penreg import fit_matrix, penglm, penlm
from tests.support import close, refuses

N, P = 300, 400
X = np.random.default_rng(0).standard_normal((N, P))
Y = X[:, :10].sum(axis=1) + 2 * np.random.default_rng(1).standard_normal(N)


def by_definition(fit, x, y):
    coef, n = fit.coef().to_numpy(), len(y)
    size, fitted = (coef[1:] != 0).sum(axis=0), n * np.log(((y[:, None] - coef[0] - x @ coef[1:]) ** 2).mean(axis=0))
    bic = fitted + np.log(n) * (size + 1)
    ebic = bic + 2 * np.array([math.log(math.comb(x.shape[1], each)) for each in size])
    with np.errstate(divide="ignore"):
        return size, {"bic": bic, "ebic": ebic, "aicc": fitted + 2 * (size + 2) * n / (n - size - 3) - 2}


@pytest.mark.parametrize("penalty", ["lasso", "mcp", "scad"])
def test_wide_data_get_the_interior_minimum(penalty):
    fit = fit_matrix(X, Y, penalty=penalty, nlambda=40, lambda_min_ratio=0.015)
    (size, expected), table = by_definition(fit, X, Y), fit.criteria()
    small = size <= N / 2
    assert not small.all() and not {"aic", "gcv"} & set(table)
    for rule, values in expected.items():
        close(table[rule][small], values[small])
        assert table[rule][~small].isna().all()
        if size[best := values[small].argmin()] <= 0.4 * N:
            assert fit[rule] == fit.lambdas[best]
        else:
            with refuses("too near a perfect fit"):
                fit[rule]
    chosen = fit.selected("ebic" if penalty == "mcp" else "bic")
    assert {f"V{j + 1}" for j in range(10)} <= set(chosen) and len(chosen) < 40


def test_rules_that_run_off_are_refused_and_not_offered(tmp_path):
    fit = fit_matrix(X[:60, :100], Y[:60])
    for rule in ("aic", "gcv"):
        with refuses("runs off to a perfect fit"):
            fit[rule]
    fit.save(tmp_path / "wide.penreg")
    for model in (fit, penreg.load(tmp_path / "wide.penreg")):
        with refuses('with s: "lambda.min", "lambda.1se", "bic", "aicc", "ebic", or a lambda'):
            model.predict(X[:, :100])
    with refuses("too near a perfect fit"):
        fit_matrix(X[:60, :100], X[:60, :25].sum(axis=1), lambda_min_ratio=1e-3)["bic"]


def test_ebic_allows_for_a_search_that_bic_does_not():
    fit = fit_matrix(X[:100], 2 * X[:100, :3].sum(axis=1) + X[100:200, 0], solver="forward", dfmax=20)
    assert fit.selected("ebic") == ["V1", "V2", "V3"]
    with refuses("noise for signal"):
        fit.selected("bic")


def test_ebic_counts_the_subsets_of_penalised_terms(birthwt):
    table = penglm("low ~ race + lwt + smoke + age", birthwt, "binomial", "group", penalty_factor={"age": 0}).criteria()
    close(np.unique(np.exp((table["ebic"] - table["bic"]) / 2).round(6)), [1, 3])
    k = table["edf"] + 1
    close(table["aicc"] - table["aic"], 2 * k * (k + 1) / (len(birthwt) - k - 1))


def test_ridge_has_no_subsets_to_count(diabetes):
    fit = penlm("progression ~ .", diabetes, "ridge")
    assert fit["ebic"] == fit["bic"] > fit["aicc"] > fit["aic"]
