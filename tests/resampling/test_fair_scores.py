"""Held-out scores that must not depend on the fold, the origin of a column, or the order of rows."""

import dask
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest

import penreg
from penreg import fit_matrix, penglm, penlm
from tests.support import CARS, close, refuses, sentences, simulate, warns


@pytest.mark.parametrize(("formula", "area"), [("low ~ 1", 0.5), ("low ~ smoke", 0.59)])
def test_leave_one_out_auc_merges_its_folds(birthwt, formula, area):
    with warns("merged into 10"):
        cv = penglm(formula, birthwt, "binomial", "none").cv(nfolds=189, type_measure="auc")
    close(cv.cvm, [area], atol=0.01)


def test_cox_held_out_predictions_ignore_a_columns_origin(lung):
    fits = [penglm(f"Surv(time, status) ~ I(age + {shift}) + sex", lung, "cox", lambda_=0.01) for shift in (0, 2000)]
    close(*(fit.cv().predict_held_out() for fit in fits), 1e-5, 1e-7)
    with warns("merged"):
        close(*(fit.cv(nfolds=228, type_measure="C").cvm for fit in fits))


def test_cox_on_pbc_is_coxphs():
    pbc = penreg.load_data("pbc")
    stratified = penglm("Surv(time, status == 2) ~ protime + strata(stage)", pbc, "cox", "none")
    close(stratified.assess()["C"], [0.668], atol=5e-4)
    results = penglm("Surv(time, status == 2) ~ bili", pbc, "cox", "none").to_statsmodels()
    close([results.params[0], results.bse[0]], [0.14185, 0.01157], atol=5e-6)


def test_statsmodels_gives_rs_aic_for_counts(insurance):
    fit = penglm("cbind(Claims, Holders - Claims) ~ Age", insurance, "binomial", "none")
    assert f"AIC: {fit.to_statsmodels().aic:.2f}" in str(fit.summary())


def test_numpy_numbers_work_as_pythons(diabetes):
    fit = penlm("progression ~ .", diabetes)
    assert fit.at(size=fit.df[10]).df == fit.df[10]
    assert fit.at(edf=np.float64(3)).df == 3
    close(fit.at(np.float32(0.5)).coef(), fit.coef(0.5))
    assert "np." not in str(fit.at(bound=np.float64(20)))
    assert len(set(fit.cv(np.int64(3), seed=np.int32(1), repeats=np.uint8(1)).foldid)) == 3


def test_misleading_requests_are_said(birthwt, lung, tmp_path):
    with warns("100% of the held-out rows have a level, most often of race"):
        penlm("bwt ~ race + lwt", birthwt).cv(3, groups="race")
    with warns("past the last follow-up, 1022"):
        penglm("Surv(time, status) ~ age", lung, "cox", "none").survival(lung[:1], times=[2000])
    resampled = penlm("bwt ~ lwt", birthwt).bootstrap(s=10, n=5)
    assert "no confidence interval" in sentences(resampled) and "no confidence interval" in str(resampled.summary())
    with warns(r"\.docx"):
        penlm("bwt ~ lwt", birthwt).report(tmp_path / "a.docx")
    with refuses("10,000,000,000 fits"):
        penlm("bwt ~ lwt", birthwt).cv(repeats=10**9)


def test_joblibs_configuration_is_honoured(cars, monkeypatch):
    fit = fit_matrix(*simulate(400, 100, "binomial"), "binomial", nlambda=5, lambda_min_ratio=1e-3)
    with joblib.parallel_config(backend="multiprocessing", n_jobs=2):
        spread = penlm(CARS, cars).cv(3, type_measure="mae")
    close(spread.cvm, penlm(CARS, cars).cv(3, type_measure="mae").cvm)
    monkeypatch.setattr(joblib, "Parallel", None)
    with joblib.parallel_config(n_jobs=1):
        fit.cv(3)
    with pytest.raises(TypeError):
        fit.cv(3, n_jobs=2)


@pytest.mark.parametrize("hidden", [False, True])
@pytest.mark.filterwarnings("ignore:lambda.min is the last")
def test_a_table_whose_order_changes_cannot_leak(hidden):
    random = np.random.default_rng(0)
    noise = pd.DataFrame(random.standard_normal((300, 61))).add_prefix("x").rename(columns={"x0": "y"})
    if hidden:
        halves = (noise[:150], noise[150:])
        lazy = dd.from_delayed([dask.delayed(pd.DataFrame.sample)(each, frac=1) for each in halves], meta=noise[:0])
    else:
        keys = dd.from_pandas(pd.DataFrame({"id": range(300)}), 7)
        lazy = dd.from_pandas(noise.assign(id=range(300)), 8).merge(keys, on="id").drop(columns="id")
    with dask.config.set(num_workers=8):
        fit = penlm("y ~ .", lazy, lambda_=[0.3, 0.001])
        first, second = (fit.cv(3, type_measure="mae").cvm for _ in range(2))
    assert first[1] > 1.05 * first[0]
    close(first, second)


@pytest.mark.parametrize("levels", [["b", "c", "a"], [20, 100, 3]])
def test_unknown_dask_categories_are_sorted(levels):
    table = pd.DataFrame({"g": np.repeat(levels, 20), "y": np.arange(60.0) % 25})
    lazy = dd.from_pandas(table, 3).astype({"g": "category"})
    pd.testing.assert_series_equal(
        *(penlm("y ~ g", t, lambda_=0.3).coef() for t in (lazy, table.astype({"g": "category"})))
    )
