"""Validation repeats every choice, keeps rows together, and has standard errors that an outside authority confirms."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import RepeatedKFold, ShuffleSplit

from penreg import compare, fit_matrix, load_data, penglm, penlm
from tests.support import close, reference, refuses, reloaded, sentences, warns

R = reference("paper_numbers")
SHORT = {"nlambda": 12}


@pytest.fixture
def subjects():
    """40 subjects of 6 like rows, whose response is unrelated to the columns."""
    random, subject = np.random.default_rng(0), np.arange(240) // 6
    values = random.standard_normal((40, 61))[subject] + 0.1 * random.standard_normal((240, 61))
    return pd.DataFrame(values[:, 1:]).add_prefix("x").assign(y=values[:, 0], id=subject)


def test_outer_folds_inherit_groups(subjects):
    fit = penlm("y ~ . - id", subjects, "ridge", **SHORT)
    cv = fit.cv(3, groups="id")
    table = cv.validate(s="lambda.min", nfolds=4).table
    assert table.loc["r2", "validated"] < 0.1
    pd.testing.assert_frame_equal(table, cv.validate(s="lambda.min", nfolds=4, groups="id").table)
    pd.testing.assert_frame_equal(table, cv.at("lambda.min").validate(nfolds=4).table)
    assert "grouped 4-fold" in sentences(compare([fit.at(1), cv], nfolds=4))
    assert "grouped" in sentences(cv.at().update(". ~ . - x1").validate(nfolds=2))
    assert "given folds" in sentences(cv.validate(foldid=np.arange(240) % 2))


def test_outer_folds_inherit_the_order_in_time(subjects):
    cv = penlm("y ~ x0 + x1", subjects, **SHORT).cv(3, rolling="id")
    found = cv.validate(nfolds=3)
    assert found.predictions[:120].isna().all() and found.predictions[120:].notna().all()
    assert "rolling" in sentences(compare([cv, cv.fit.at(0.1)], nfolds=2))
    with refuses("inherit rolling="):
        cv.validate(repeats=2)
    for resample in (lambda: cv.bootstrap(n=2), lambda: cv.validate(method="boot", n=2)):
        with warns("ignore the order in time"):
            resample()


def test_folds_that_are_drawn_afresh_are_said_not_to_inherit_given_ones(subjects):
    cv = penlm("y ~ x0 + x1", subjects, **SHORT).cv(foldid=subjects["id"] % 3)
    for call in (lambda: cv.validate(nfolds=2), lambda: compare([cv], nfolds=2), lambda: cv.bootstrap(n=2)):
        with warns("had foldid=.* not inherit"):
            call()


def test_resamples_draw_whole_groups_or_clusters(subjects):
    fit = penlm("y ~ x0 + x1 + x2 + x3 + x4 + x5", subjects, lambda_=[0.1, 0.001])
    cv, clustered = fit.cv(3, groups="id"), fit.update(". ~ . + cluster(id)")
    pd.testing.assert_frame_equal(cv.bootstrap(0.001, n=3).draws, fit.bootstrap(0.001, n=3, groups="id").draws)

    def optimism(model, **arguments):
        r2 = model.validate(s=0.001, method="boot", n=15, **arguments).table.loc["r2"]
        return r2["apparent"] - r2["validated"]

    close([optimism(cv), optimism(clustered)], 2 * [optimism(fit, groups="id")])
    assert optimism(clustered) > 3 * optimism(fit)


@pytest.mark.parametrize(
    "search", [lambda fit: fit.cv_alpha([0, 0.5, 1], nfolds=3), lambda fit: fit.cv_gamma([0, 1], nfolds=3)]
)
def test_a_search_is_repeated_in_each_fold(diabetes, search):
    table, fold = diabetes[:90], np.arange(90) % 3

    def procedure(rows):
        return search(penlm("progression ~ .", rows, **SHORT)).best

    by_hand = pd.concat(procedure(table[fold != k]).predict(table[fold == k], "lambda.min") for k in range(3))
    close(procedure(table).validate(s="lambda.min", foldid=fold).predictions, by_hand.sort_index(), 1e-6)


def test_update_keeps_what_a_search_chose(diabetes):
    fit = penlm("progression ~ .", diabetes, **SHORT)
    for best in (fit.cv_alpha([0.3], nfolds=3).best.fit, fit.cv_gamma([0.2], nfolds=3).best.fit):
        close(best.update().coef(1.0), best.coef(1.0), 1e-6)


def test_new_rows_keep_their_weights_and_clusters(insurance, tmp_path):
    table = insurance.assign(rate=insurance["Claims"] / insurance["Holders"])
    fit = penglm("rate ~ District + Age", table, "binomial", "none", weights="Holders")
    found = fit.validate(table).table
    close(found["validated"], found["apparent"], 1e-7, 1e-9)
    close(reloaded(fit, tmp_path).validate(table).table["std_error"], found["std_error"])
    with warns("no column 'Holders'.*unweighted"):
        fit.validate(table.drop(columns="Holders"))
    with warns("not a column"):
        fit.update(weights=table["Holders"].to_numpy()).validate(table)


@pytest.mark.parametrize(
    ("name", "formula", "family"),
    [
        ("birthwt", "bwt ~ lwt", "gaussian"),
        ("birthwt", "low ~ lwt", "binomial"),
        ("lung", "Surv(time, status) ~ age", "cox"),
    ],
)
def test_copies_of_a_row_are_no_new_evidence(name, formula, family):
    table = load_data(name).assign(id=lambda rows: np.arange(len(rows)))
    fit, times = penglm(f"{formula} + cluster(id)", table, family, "none"), [300] if family == "cox" else None
    once, copied = (fit.validate(rows, times=times).table["std_error"] for rows in (table, pd.concat([table] * 16)))
    close(copied.drop("deviance"), once.drop("deviance"), 0.03)
    with warns("no column 'id'"):
        fit.validate(table.drop(columns="id"))


def test_errors_advise_only_what_validate_takes(cars):
    with refuses("Pass offset="):
        penlm("CONSO ~ POIDS", cars, offset=np.ones(27)).validate(cars, 0.1)
    with refuses("Pass y="):
        fit_matrix(cars[["POIDS"]].to_numpy(), cars["CONSO"]).validate(cars[["POIDS"]].to_numpy(), 0.1)


@given(st.integers(0, 10**6))
def test_the_error_of_the_auc_is_delongs_in_any_order(seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"x": random.integers(6, size=60), "y": random.permutation(np.arange(60) < 22)})
    fit = penglm("y ~ x", {"x": [0, 1, 2, 3], "y": [0, 1, 0, 1]}, "binomial", "none")
    wins = (np.sign(table["x"][table["y"]].to_numpy()[:, None] - table["x"][~table["y"]].to_numpy()) + 1) / 2
    delong = np.sqrt(wins.mean(axis=1).var(ddof=1) / 22 + wins.mean(axis=0).var(ddof=1) / 38)
    close(fit.validate(table.astype(int)).table.loc["auc", "std_error"], delong)


def test_the_error_of_c_is_that_of_concordance(lung, heart):
    lung = lung.assign(w=1 + np.arange(1, 229) % 3)
    fit = penglm("Surv(time, status) ~ age + strata(sex)", lung[:100], "cox", "none")
    found = fit.validate(lung[100:], times=[200])
    close(found.table.loc["C", "std_error"], R["C_error"])
    close(fit.validate(lung[100:].sample(frac=1, random_state=0), times=[200]).table, found.table)
    assert f"128 new rows, with {(lung['status'][100:] == 2).sum()} events" in sentences(found)
    assert "different scales" in sentences(found)
    close(fit.update(weights="w").validate(lung[100:]).table.loc["C", "std_error"], R["C_error_weighted"])
    moving = penglm("Surv(start, stop, event) ~ age + surgery", heart, "cox", "none")
    close(moving.validate(heart).table.loc["C", "std_error"], R["C_error_start_stop"])


def test_errors_on_new_rows_are_near_a_bootstraps(diabetes, lung):
    weak = penlm("progression ~ age", diabetes[:200], "none")
    cox = penglm("Surv(time, status) ~ age + sex", lung, "cox", "none")
    for fit, rows, times in ((weak, diabetes[200:], None), (cox, lung, [400])):
        draws = [fit.validate(rows.sample(frac=1, replace=True, random_state=k), times=times).table for k in range(100)]
        spread = pd.concat([each["validated"] for each in draws], axis=1).std(axis=1).drop("deviance")
        close(fit.validate(rows, times=times).table["std_error"].drop("deviance"), spread, 0.25)
    assert weak.validate().table.loc["r2", "std_error"] < 0.04


def test_survivors_censored_at_the_very_time_count(lung):
    years, start = lung["time"] / 365, np.linspace(40, 70, 228)
    table = lung.assign(t=(start + np.minimum(years, 1.3)) - start, dead=(lung["status"] == 2) & (years < 1.3))
    found = penglm("Surv(t, dead) ~ age + sex", table, "cox", "none").validate(table, times=[1.2999, 1.3]).table
    close(found.loc[["brier(1.3)", "auc(1.3)"]], found.loc[["brier(1.2999)", "auc(1.2999)"]])


def test_rows_in_a_new_stratum_are_counted(lung):
    table = lung.assign(site=np.where(np.arange(228) < 110, np.arange(228) % 2, 2))
    fit = penglm("Surv(time, status) ~ age + strata(site)", table[:110], "cox", "none")
    with warns("118 of the 122 rows are in a stratum"):
        fit.validate(table[106:], times=[300])
    with warns("118 of the 118 rows"):
        found = fit.validate(table[110:], times=[300]).table
    assert found.loc[["brier(300)", "auc(300)"], ["validated", "std_error"]].isna().all(axis=None)


@pytest.mark.parametrize("absent", [0, 1, 2])
def test_ordinal_rows_that_lack_a_level(birthwt, absent):
    table = birthwt.assign(visits=np.minimum(birthwt["ftv"], 2))
    fit, rows = penglm("visits ~ age + lwt", table, "ordinal", "none"), table[table["visits"] != absent]
    refit = penglm("visits ~ eta", rows.assign(eta=fit.predict(rows)), "ordinal", "none").infer("eta").tidy()
    slope = fit.validate(rows).table.loc["calibration_slope", ["validated", "std_error"]]
    close(slope, refit.loc[0, ["estimate", "std_error"]], 1e-5)


def test_rows_that_are_held_out_often_count_once(diabetes):
    fit, splitter = penlm("progression ~ .", diabetes, **SHORT), RepeatedKFold(n_splits=5, n_repeats=4, random_state=0)
    foldid = np.zeros((442, 4), int)
    for at, (_, test) in enumerate(splitter.split(diabetes)):
        foldid[test, at // 5] = at % 5
    close(fit.cv(splits=splitter).cvsd, fit.cv(foldid=foldid).cvsd, 1e-5)
    one = fit.at(1.0)
    close(
        one.validate(splits=splitter).table["std_error"][:4], one.validate(foldid=foldid).table["std_error"][:4], 0.01
    )
    close(compare([one], splits=splitter).table["std_error"], compare([one], foldid=foldid).table["std_error"])
    of_a_mean = (one.residuals() ** 2).std() / np.sqrt(442)
    close(one.cv(splits=ShuffleSplit(60, test_size=0.2, random_state=0)).cvsd, of_a_mean, 0.2)


def test_scores_need_only_the_columns_in_use(diabetes):
    for fit in (penlm("progression ~ .", diabetes), fit_matrix(diabetes, "progression")):
        few = diabetes[["progression", "bmi", "ltg"]]
        close(fit.assess(few, 30), fit.assess(diabetes, 30))
        close(fit.validate(few, 30).table, fit.validate(diabetes, 30).table)
        with refuses("no column"):
            fit.assess(few, [30, 1])
        with warns("1 row of newdata with missing values"):
            fit.assess(few.assign(age=diabetes["age"].mask(diabetes.index == 0)), 30)


def test_new_rows_without_the_fits_clusters_get_no_errors(subjects):
    fit = penlm("y ~ x0 + cluster(id)", subjects, "none")
    with warns("no standard errors: the fit has cluster.id., but newdata has no column 'id'"):
        table = fit.validate(subjects.drop(columns="id")).table
    close(table["validated"], fit.validate(subjects).table["validated"])
    assert table[["std_error", "conf_low", "conf_high"]].isna().all(axis=None)
