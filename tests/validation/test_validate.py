"""validate() and compare(), against the same loops written by hand."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from sklearn.metrics import roc_auc_score

from penreg import compare, fit_matrix, penglm, penlm
from penreg.validation.limits import widening
from tests.support import (
    MODELS,
    close,
    fit_model,
    reference,
    refuses,
    reloaded,
    sentences,
    simulate,
    untidy_births,
    warns,
)

BIRTHS = untidy_births().assign(fold=lambda t: np.arange(len(t)) % 3)
SHORT = {"nlambda": 10, "lambda_min_ratio": 1e-3}
pytestmark = pytest.mark.filterwarnings("ignore:.*lambda.min is the last")


@pytest.mark.filterwarnings("ignore:.*Separation")  # the relaxed fit of a gap that two rows share
@pytest.mark.parametrize("stage", [lambda fit: fit, lambda fit: fit.relax(0.5), lambda fit: fit.adaptive()])
def test_nested_validation_is_the_loop_by_hand(stage):
    def procedure(table):
        fit = penglm(
            "low ~ ns(age, 2) + lwt + race + smoke",
            table,
            "binomial",
            weights="w",
            offset=table["ui"] / 2,
            na_action="impute",
            **SHORT,
        )
        return stage(fit).cv(4, groups="g", seed=5)

    found, eta, areas = procedure(BIRTHS).validate(s="lambda.min", foldid="fold"), pd.Series(np.nan, BIRTHS.index), []
    for _, test in BIRTHS.groupby("fold"):
        eta[test.index] = procedure(BIRTHS.drop(test.index)).predict(test, "min", offset=test["ui"] / 2)
        areas.append(roc_auc_score(test["low"], eta[test.index], sample_weight=test["w"]))
    close(found.predictions, eta)
    close(found.table.loc["auc", "validated"], np.average(areas, weights=BIRTHS.groupby("fold")["w"].sum()))
    shift, arguments = BIRTHS["ui"] / 2, {"family": sm.families.Binomial(), "var_weights": BIRTHS["w"]}
    slope = sm.GLM(BIRTHS["low"], sm.add_constant(eta - shift), offset=shift, **arguments).fit()
    intercept = sm.GLM(BIRTHS["low"], np.ones(189), offset=eta, **arguments).fit()
    expected = []
    for each in (intercept, slope):  # the weights may be sampling weights, so the errors are HC1
        scores, bread = each.model.score_obs(each.params), each.cov_params().to_numpy()
        expected.append(
            [each.params.iloc[-1], np.sqrt((bread @ scores.T @ scores @ bread)[-1, -1] * 189 / each.df_resid)]
        )
    expected[1][1] *= np.sqrt(1 + 3 / 2)  # Nadeau and Bengio's factor
    close(found.table.iloc[-2:, 1:3], expected, 1e-4)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_at_a_fixed_lambda_it_is_cv(storage):
    x, y = simulate(60, 8)
    x[3, 2] = np.nan
    fit = fit_matrix(storage(x + 100), y, lambda_=0.1, weights=np.arange(60) % 4, penalty_factor=np.arange(8))
    found, cv = fit.validate(repeats=2), fit.cv(repeats=2)
    error, reach = cv.cvsd[0] * np.sqrt(1 + 10 / 9), np.array([-1, 1]) * 2.2621572  # t on 9
    close(found.table.loc["mse"], [fit.assess()["mse"][0], cv.cvm[0], error, *(cv.cvm[0] + reach * error)], 1e-6)
    close(found.predictions, cv.predict_held_out())
    close(found.table.loc["r2", "apparent"], fit.dev_ratio[0])
    close(fit.validate(repeats=2, n_jobs=2).table, found.table, 1e-12, 1e-12)


@pytest.mark.filterwarnings("ignore::penreg.PenregWarning")
@pytest.mark.parametrize("name", MODELS)
def test_every_family(name):
    fit, data = fit_model(name, **({} if "lambda_" in MODELS[name][2] else SHORT))
    cv, times = fit.cv(3), [200, 400] if "Surv" in fit.formula else None
    found = cv.validate(s="min", nfolds=3, times=times)
    assert set(cv.assess().columns[1:]) <= set(found.table.dropna().index)
    assert found.predictions.shape == cv.predict_held_out().shape
    on_same_rows = cv.validate(data, "min", times=times).table
    close(on_same_rows["validated"].fillna(0), on_same_rows["apparent"].fillna(0), 1e-6, 1e-9)
    assert cv.validate(method="boot", n=2, times=times).table.index.equals(found.table.index)
    if name not in ("hinge", "perceptron"):
        assert found.plot().lines


def test_the_bootstrap_is_rmss(birthwt):
    found = (
        penglm("low ~ age + lwt + race + smoke + ui", birthwt, "binomial", "none").validate(method="boot", n=150).table
    )
    expected = pd.DataFrame(reference("validation"))
    close(found.loc[expected.index, "apparent"], expected["apparent"], 1e-3)
    assert (
        abs(found.loc[expected.index, "validated"] - expected["validated"])
        < 3.5 * found["std_error"][expected.index] / 150**0.5
    ).all()


@pytest.mark.parametrize("slope", [0.4, 2.0])
def test_the_bootstraps_error_of_r_squared_is_the_normal_theorys(slope):
    x, noise = np.random.default_rng(0).standard_normal((2, 1000))
    found = fit_matrix(x[:, None], slope * x + noise, penalty="none").validate(method="boot", n=150).table.loc["r2"]
    r2 = found["validated"]
    close(found["std_error"], 2 * r2**0.5 * (1 - r2) / 1000**0.5, 0.15)


def test_the_bootstraps_errors_widen_with_the_optimism():
    assert widening("mse", 1.0, 1.2) == widening("calibration_slope", 1.2, 1.0) == 1.2
    assert widening("auc(5)", 0.75, 0.625) == widening("r2", 0.5, 0.25) == 1.5
    assert widening("mse", 1.0, 0.9) == widening("calibration_intercept", 0.0, 0.1) == 1
    assert widening("class", 0.0, 0.1) == widening("calibration_slope", 1.0, -0.1) == 3


def test_noise_is_seen_through_by_nesting_but_not_by_the_bootstrap():
    random, y = np.random.default_rng(0), np.arange(60) % 2
    cvs = [
        fit_matrix(random.standard_normal((60, 150)), y, "binomial", "ridge", lambda_=[10, 1]).cv(3) for _ in range(12)
    ]
    close(np.mean([cv.validate(nfolds=4).table.loc["auc", "validated"] for cv in cvs]), 0.5, atol=0.07)
    resampled = cvs[0].validate(method="boot", n=5)
    assert resampled.table.loc["auc", "validated"] > 0.7 and "flatters" in sentences(resampled)


def test_scores_at_a_time_are_weighted_for_censoring(pbc, tmp_path):
    train, test = pbc[::2], pbc[1::2]
    fit = penglm("Surv(time, status == 2) ~ log(bili) + age + strata(sex)", train, "cox", "none")
    time, event = test["time"].to_numpy(), (test["status"] == 2).to_numpy()

    def uncensored(before):
        at_risk = [np.sum((time > t) | ((time == t) & ~event)) for t in np.unique(time[time < before])]
        return np.prod([1 - np.sum((time == t) & ~event) / n for t, n in zip(np.unique(time), at_risk)])

    risk, case = 1 - fit.survival(test, times=[1826]).to_numpy()[0], event & (time <= 1826)
    weights = np.where(case, [1 / uncensored(t) for t in time], (time > 1826) / uncensored(1826.5))
    expected = [np.mean(weights * (case - risk) ** 2), roc_auc_score(case, risk, sample_weight=weights)]
    close(
        reloaded(fit, tmp_path).validate(test, times=[1826]).table.loc[["brier(1826)", "auc(1826)"], "validated"],
        expected,
    )
    with refuses("past the last follow-up"):
        fit.validate(times=[9999])


def test_cox_validation_ignores_a_columns_origin(heart):
    fits = [
        penglm(f"Surv(start, stop, event) ~ age + I(year + {k}) + cluster(id)", heart, "cox", "none") for k in (0, 1967)
    ]
    close(*(fit.validate(nfolds=4).table for fit in fits), 1e-6)
    close(fits[1].validate(nfolds=4).predictions, fits[0].cv(4).predict_held_out(), 1e-6, 1e-9)
    close(fits[0].validate(nfolds=4).table.loc["deviance", "validated"], fits[0].cv(4).cvm[0])
    with refuses("no meaning"):
        fits[0].validate(times=[100])
    with warns(r"cluster\(id\)"):
        fits[0].update(". ~ age").validate(nfolds=3)


def test_rare_levels_failures_and_warnings_are_counted():
    table = BIRTHS.assign(rare=np.where(BIRTHS.index == 0, "b", "a"))
    found = penlm("bwt ~ rare + race", table, lambda_=1, penalty_factor=[1, 0, 2]).validate(foldid="fold")
    assert "In 1 of the 3 outer folds, some rows had a new level" in sentences(found)

    def fussy(x):
        if len(x) == 126 and x.iloc[0] == table["age"][1]:
            raise ValueError("not these rows")
        return x

    with warns("1 of the 3 outer folds failed.*not these rows") as caught:
        found = penlm("bwt ~ fussy(age)", table, "none").validate(foldid="fold")
    assert len(caught) == 1 and found.predictions.isna().sum() == 63
    with warns("Separation"):
        separated = penglm("low ~ bwt", table, "binomial", "none")
    with warns("3 of the 3 outer folds warned: Separation") as caught:
        separated.validate(foldid="fold")
    assert len(caught) == 1


def test_compare_pairs_the_folds_of_the_shared_rows():
    small, large = (penlm(f"bwt ~ smoke{more}", BIRTHS, "none") for more in ("", " + lwt + ui"))
    table, shared = compare({"small": small, "large": large}, foldid="fold").table, BIRTHS.dropna()
    errors = [
        (shared["bwt"] - fit.update(data=shared).cv(foldid="fold").predict_held_out()) ** 2 for fit in (small, large)
    ]
    gaps, sizes = (errors[0] - errors[1]).groupby(shared["fold"]).mean(), shared.groupby("fold").size()
    gap = np.average(gaps, weights=sizes)
    close(table["score"], [each.mean() for each in errors])
    error = np.sqrt(np.average((gaps - gap) ** 2, weights=sizes) / 2 * (1 + 3 / 2))
    close(table.iloc[:, 2:], [[gap, error, 1, gap - 4.3026527 * error, gap + 4.3026527 * error], [0, 0, 3, 0, 0]], 1e-6)
    close(compare([small, large.update(data=shared[::-1])], foldid="fold").table, table)
    assert compare([small, large]).plot().lines


def test_what_does_not_compare(birthwt):
    fit = penlm("bwt ~ lwt", birthwt, "none")
    with refuses("different responses"):
        compare([fit, fit.update("log(.) ~ .")])
    with refuses("does not mean the same.*'mse', 'mae'"):
        compare([fit, fit.update(loss="huber")], type_measure="deviance")
    with refuses("say which with s"):
        compare([fit, fit.update(penalty="lasso")])


def test_intervals_on_new_rows_stay_in_range_and_need_some_events(birthwt):
    fit = penglm("low ~ lwt + smoke + ht", birthwt, "binomial", "none")
    table = fit.validate(birthwt[::3]).table
    assert table["validated"].between(table["conf_low"], table["conf_high"], "neither").all()
    auc, error, low, high = table.loc["auc"][1:]
    close(np.log(high / (1 - high) * low / (1 - low)), 2 * np.log(auc / (1 - auc)))
    assert 1.96 < np.log(high / (1 - high) * (1 - auc) / auc) * auc * (1 - auc) / error < 2.2
    few = fit.validate(birthwt[::8])
    assert few.table["std_error"].isna().all() and "no standard errors" in str(few)
