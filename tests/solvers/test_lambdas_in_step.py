"""Several lambdas at once, with passes in single precision, against optimality conditions in double precision."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from penreg import fit_matrix, penglm
from penreg.compiled import kernels
from penreg.matrix.dense import DenseColumns
from penreg.solvers.newton import compiled, passes
from penreg.solvers.newton.loop import Newton
from tests.solvers import mixed
from tests.support import close, reloaded, simulate, violation

FAMILIES = ["binomial", "poisson", "multinomial", "cox"]


@pytest.fixture
def in_step(monkeypatch):
    """Small problems go in step too. The list gets the count of strengths that each such call of the kernel solves."""
    for limit in ("FEWEST_ROWS", "FEWEST_COEFFICIENTS", "FEWEST_PRODUCTS"):
        monkeypatch.setattr(passes, limit, 0)
    counts, in_kernel = [], compiled.CompiledNewton._in_kernel

    def counted(newton, strengths):
        solutions = in_kernel(newton, strengths)
        if isinstance(newton.passes, passes.PassesInStep):
            counts.append(len(solutions))
        return solutions

    monkeypatch.setattr(compiled.CompiledNewton, "_in_kernel", counted)
    return counts


@given(st.sampled_from([1, 7, 64, 6003]), st.integers(1, 9), st.sampled_from([4, 8]), st.integers(0, 1000))
def test_products_in_fours_are_matrix_products(n, count, height, seed):
    random, fours = np.random.default_rng(seed), kernels("matrix.kernels.fours")
    z = DenseColumns(random.normal(size=(8, n)), random.normal(size=8), random.uniform(0.5, 2, 8))
    columns, size = np.sort(random.choice(9, count, replace=False)), random.uniform(0.5, 2, count)
    matrix = np.vstack([(z.values - z.centre[:8, None]) / z.scale[:8, None], np.ones(n)])[columns]
    coef, residual = random.normal(size=(height, count)), random.normal(size=(height, n))
    eta, products = np.full((height, n), np.nan), np.full((height, count), np.nan)
    fours.combine(*z.arrays, columns, coef, eta)
    fours.correlate(*z.arrays, columns, residual, products)
    close(eta, coef @ matrix, 0, 1e-12)
    close(products, residual @ matrix.T, 0, 1e-11)

    shared = passes.PassesInStep(z, columns, height, size)
    fours.rough_combine(*shared.rough_design, coef, shared.by_row)
    singles = shared.by_row.view(np.float32)[:, :n]
    close(singles, coef @ matrix, 0, 1e-5)
    singles[:] = residual
    fours.rough_correlate(*shared.rough_design, shared.by_row, products)
    close(products, residual @ matrix.T, 0, 1e-5 * np.sqrt(n))


def awkward(x, case, random):
    if case == "nearly collinear":  # large moves cancel, which single precision cannot follow
        x[:, 1::2] = x[:, ::2] + 1e-3 * x[:, 1::2]
    elif case == "dummies":  # whose rounding errors do not average out
        x = (x > np.quantile(x, random.uniform(0.5, 0.97), axis=0)) * 0.1
    elif case == "units":
        x = x * 10.0 ** random.integers(-60, 60, x.shape[1])
    return x


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("case", ["plain", "nearly collinear", "dummies", "units"])
def test_kkt_is_never_less_than_the_truth(family, case, in_step):
    random = np.random.default_rng(1)
    x, y = simulate(403, 14, family)
    x, weights = awkward(x, case, random), random.uniform(0.2, 3, len(x))
    fit = fit_matrix(x, y, family, weights=weights, lambda_scale="mean")
    assert sum(in_step) > len(fit.lambdas) / 2
    assert fit.kkt.max() <= 1e-6
    for lambda_, kkt in zip(fit.lambdas[5::3], fit.kkt[5::3]):
        assert violation(fit.at(lambda_), x, y, family, weights) <= kkt + 1e-9


def test_mixes_of_features_meet_tol(in_step):
    cases = (mixed.make(seed) for seed in range(1000))
    chosen = [case for case in cases if case.family in FAMILIES and case.penalty == "elasticnet" and not case.sparse]
    for case in chosen[:25]:
        assert mixed.worst_violation(case, mixed.fit(case, nlambda=60)) <= 1
    assert sum(in_step) > 100


def test_a_table_with_gaps_clusters_and_an_offset_is_validated_and_saved(monkeypatch, tmp_path):
    x, y = simulate(7001, 40, "poisson")
    table = pd.DataFrame(x).add_prefix("x").assign(y=y, w=1 + np.arange(7001) % 3, g=np.arange(7001) % 50)
    table.loc[[5, 90], "x3"], table["x4"], table["exposure"] = np.nan, table["x4"] + 1e6, np.sin(np.arange(7001))
    formula = "y ~ . - exposure - g - w + offset(exposure / 5) + cluster(g)"

    def fitted():
        fit = penglm(formula, table, "poisson", weights="w", nlambda=40)
        return fit, fit.cv(nfolds=3, seed=1)

    fit, cv = fitted()
    monkeypatch.setattr(passes, "FEWEST_ROWS", np.inf)
    one_by_one, its_cv = fitted()
    close(reloaded(fit, tmp_path).coef().tail(40), one_by_one.coef().tail(40), 1e-4, 1e-6)
    assert "2 dropped" in str(fit.summary())
    close(cv.cvm, its_cv.cvm, 1e-5)
    assert not np.array_equal(fit.kkt, one_by_one.kkt)


def test_a_design_too_large_for_the_kernel_still_keeps_its_hessians(monkeypatch):
    hessians, expand = [], Newton._expand
    monkeypatch.setattr(compiled, "LARGEST_PASS", 0)
    monkeypatch.setattr(Newton, "_expand", lambda *given: hessians.append(1) or expand(*given))
    x, y = simulate(2000, 30, "binomial")
    fit = fit_matrix(x, y, "binomial")
    assert violation(fit, x, y, "binomial") <= 1.01e-6
    assert len(hessians) < len(fit.lambdas) / 3
