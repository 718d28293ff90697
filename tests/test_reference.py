"""R's answers, from tests/reference."""

import numpy as np
import pandas as pd
import pytest

import penreg
from tests.support import FAMILY_OBJECTS, cases, close, data_set, fit_case


def assert_coefficients(found, expected, rtol, share_of_largest):
    expected = pd.DataFrame(expected).T
    assert list(found.index) == list(expected.index)
    for ours, theirs in zip(found.to_numpy().T, expected.to_numpy().T):
        close(ours, theirs, rtol, share_of_largest * np.abs(theirs).max())


@cases("gaussian", "families")
def test_path_is_glmnets(case):
    fit, grid = fit_case(case), case["grid"]
    shared = min(len(grid), len(fit.lambdas))
    close(fit.lambdas[:shared], grid[:shared], 1e-6)
    assert len(fit.lambdas) >= len(grid) if fit.alpha == 0 else abs(len(fit.lambdas) - len(grid)) <= 3
    assert fit.nobs == case["nobs"]
    assert fit.kkt.max() <= 1e-6
    close(fit.update(lambda_=case["s"]).dev_ratio, case["dev_ratio"], 1e-4, 1e-7)
    found = fit.coef(case["s"])
    if found.columns.nlevels == 1:
        assert_coefficients(found, case["coef"], 1e-4, 1e-5)
    else:
        for response, expected in case["coef"].items():
            assert_coefficients(found.xs(response, axis=1, level=1), expected, 1e-4, 1e-5)


@cases("gaussian", "families", having="cv")
def test_cross_validation_is_cv_glmnets(case):
    fit = fit_case(case, lambda_=case["cv_lambda"])
    for measure, expected in case["cv"].items():
        cv = fit.cv(foldid=np.arange(len(data_set(case["data"]))) % case["nfolds"], type_measure=measure)
        close(cv.cvm, expected["cvm"], 1e-4)
        close(cv.cvsd, expected["cvsd"], 1e-4)
        close([cv.lambda_min, cv.lambda_1se], [expected["lambda_min"], expected["lambda_1se"]])


@cases("convex")
def test_huber_and_group_fits_match_a_convex_solver(case):
    fit = fit_case(case)
    assert fit.kkt.max() <= 1e-6
    assert_coefficients(fit.coef(case["s"]), case["coef"], 1e-3, 1e-4)


@cases("unpenalised")
def test_unpenalised_summary_is_rs(case):
    family, data = FAMILY_OBJECTS.get(case["family"], case["family"]), data_set(case["data"])
    arguments = {"penalty": "none", "weights": case["weights"]}
    if family == "gaussian":
        fit = penreg.penlm(case["formula"], data, **arguments)
    else:
        fit = penreg.penglm(case["formula"], data, family, **arguments)
    expected, summary = pd.DataFrame(case["coefficients"]), fit.summary()
    pd.testing.assert_frame_equal(summary.coefficients.dropna(), expected, rtol=1e-6, atol=0)
    printed = str(summary).splitlines()
    assert [line for line in map(str.rstrip, case["printed"]) if line not in printed and "Fisher" not in line] == []
    as_glm = penreg.penglm(case["formula"], data, family, **arguments)
    assert f"AIC: {case['aic']:.5g}" in str(as_glm.summary())


@pytest.mark.filterwarnings("ignore:.*dropped for missing")
@cases("formulas")
def test_model_matrix_is_rs(case):
    matrix = penreg.model_matrix(case["formula"], data_set(case["data"]))
    assert list(matrix) == case["columns"]
    assert len(matrix) == case["nobs"]
    close(matrix.iloc[case["rows"]], case["values"], 1e-9, 1e-9)


@cases("classical")
def test_ridge_toolbox_is_rs(case):
    expected = case["ridge"]
    fit = penreg.penlm(case["formula"], data_set(case["data"]), "ridge", lambda_=expected["lambda"], lambda_scale="sum")
    pd.testing.assert_series_equal(fit.vif(), pd.Series(case["vif"], name="vif"), rtol=1e-8)
    assert_coefficients(fit.coef(expected["lambda"]), expected["coef"], 1e-8, 0)
    close([fit["hkb"], fit["lw"]], [expected["hkb"], expected["lw"]], 1e-8)
    table = pd.DataFrame(expected["criteria"][::-1])
    pd.testing.assert_frame_equal(fit.criteria()[table.columns], table, rtol=1e-8)


@pytest.mark.parametrize("solver", ["lars", "lar"])
@cases("classical")
def test_lars_is_rs(case, solver):
    data, expected = penreg.scale(data_set(case["data"])), case[solver]
    fit = penreg.penlm(case["formula"], data, solver=solver, standardize=False, lambda_scale="sum")
    close(fit.lambdas, [*expected["knots"], 0], 1e-8)
    close(fit.coef().iloc[1:].T, expected["coef"], 1e-8, 1e-12)
    names = fit.coef().index
    order = ", ".join(("drop " if j < 0 else "") + names[abs(j)] for j in expected["actions"])
    assert f"Order of entry: {order}" in " ".join(str(fit.summary(0)).split())
