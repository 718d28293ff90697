"""Unseen levels, gaps, and columns that a model does not need."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import penreg
from penreg import fit_matrix, penglm, penlm
from tests.released import cases
from tests.released.test_released import HERE
from tests.support import MODELS, close, fit_model, refuses, reloaded, sentences, simulate, untidy_births, warns


@pytest.mark.parametrize("contrasts", ["treatment", "sum", "onehot"])
@pytest.mark.parametrize("family", ["binomial", "poisson", "multinomial"])
def test_an_unseen_level_gets_the_mean_of_the_known_ones(birthwt, contrasts, family, tmp_path):
    fit = penglm(
        "low ~ race * ns(age, 2) + factor(pmin(ftv, 2))", birthwt, family, "ridge", lambda_=0.1, contrasts=contrasts
    )
    rows, shares = birthwt[:3], birthwt["race"].value_counts(normalize=True)
    expected = sum(share * fit.predict(rows.assign(race=level)) for level, share in shares.items())
    with warns("3 rows with a level"):
        close(reloaded(fit, tmp_path).predict(rows.assign(race="new"), unseen="average"), expected)
    with warns("1 row with a level"):
        found = fit.predict(rows.assign(race=["black", "new", "white"]), unseen="na")
    assert pd.DataFrame(found).isna().all(axis=1).tolist() == [False, True, False]
    with refuses(r"""'a', 'b'; factor.* '-1'.*unseen="average\""""):
        fit.predict(rows.assign(race=["a", "b", "white"], ftv=-1))


def test_unseen_levels_in_a_sparse_design_and_from_dask(ames):
    fit = penlm("log(Sale_Price) ~ Neighborhood * Bldg_Type", ames, "ridge", lambda_=0.01)
    row, shares = ames[:1], ames["Bldg_Type"].value_counts(normalize=True)
    expected = sum(share * fit.predict(row.assign(Bldg_Type=level)) for level, share in shares.items())
    for each in (fit, fit.update(data=dd.from_pandas(ames, 3))):
        with warns("2,930 rows"):
            close(each.predict(ames.assign(Bldg_Type="Igloo"), unseen="average")[:1], expected, 1e-6)


def test_scores_and_curves_take_unseen_too(birthwt, lung):
    fit, rows = penglm("low ~ race + lwt", birthwt, "binomial", "none"), birthwt.replace({"race": {"black": "new"}})
    with warns("26 rows"):
        assert fit.confusion(rows, unseen="average").to_numpy().sum() == 189
    with warns("26 rows"), warns("left out"):
        close(fit.assess(rows, unseen="na"), fit.assess(birthwt[birthwt["race"] != "black"]))
    cox = penglm("Surv(time, status) ~ age + strata(sex)", lung, "cox", "none")
    with warns("1 row"):
        assert cox.survival({"age": [60, 60], "sex": ["male", "x"]}, times=[99], unseen="na").isna().iloc[
            0
        ].tolist() == [0, 1]


def test_only_the_selected_columns_are_needed(diabetes):
    fit = penlm("progression ~ .", diabetes.assign(g=np.where(diabetes.index % 2, "a", "b")))
    expected = fit.predict(diabetes.assign(g="a"), s=30)
    close(fit.predict(diabetes[["bmi", "ltg"]], s=30), expected)
    close(fit.predict(diabetes.assign(g="unseen", age=np.nan, sex="text"), s=30), expected)
    both = fit.predict(diabetes.assign(g="a", sex=np.nan), s=[30, 1])
    assert both.isna().sum().tolist() == [0, 442]
    with warns("1 row"):
        fit.assess(diabetes.assign(g="a", age=diabetes["age"].mask(diabetes.index == 0)), s=30)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_a_matrix_needs_only_its_selected_columns(storage):
    x, y = simulate(50, 6, "binomial")
    fit = fit_matrix(x, y, "binomial").at(size=1)
    used, new = int(fit.selected()[0][1:]) - 1, np.full((2, 6), np.nan)
    new[0, used] = x[0, used]
    found = fit.predict(storage(new), type="class")
    assert found[0] == fit.predict(x, type="class")[0] and pd.isna(found[1])


def by_hand(table, train):
    return table.assign(
        gap=table["chol"].isna(), gap2=table["platelet"].isna(),
        **{name: table[name].fillna(train[name].median()) for name in ("chol", "again", "platelet", "age")},
        stage=table["stage"].map("{:.0f}".format).replace("nan", "z"), sex=table["sex"].fillna("f"),
    )  # fmt: skip


def test_imputation_is_what_one_would_do_by_hand(pbc, tmp_path):
    table = pbc.assign(again=pbc["chol"] ** 2, time=pbc["time"].mask(pbc.index < 5), w=np.arange(418) % 3)
    right, arguments = (
        "ns(age, 2) + log(chol) * sex + again + platelet + factor(stage)",
        {"weights": "w", "lambda_": 0.01},
    )
    fit = penglm(f"Surv(time, status == 2) ~ {right}", table, "cox", na_action="impute", **arguments)
    train = table[table["time"].notna() & (table["w"] > 0)]
    plain = penglm(f"Surv(time, status == 2) ~ {right} + gap + gap2", by_hand(table, train), "cox", **arguments)
    close(fit.coef(), plain.coef(), 1e-6, 1e-9)
    assert [name for name in fit.coef().index if "na(" in name or "Miss" in name] == [
        "factor(stage)(Missing)", "is.na(chol)TRUE", "is.na(platelet)TRUE",
    ]  # fmt: skip
    new = table[:4].assign(age=[np.nan, 50, 60, 70], sex=["m", None, "f", "m"], chol=None, stage=[1, np.nan, 2, 3])
    close(reloaded(fit, tmp_path).predict(new), plain.predict(by_hand(new.astype({"chol": float}), train)), 1e-6)
    assert f"chol: {train['chol'].isna().sum()}" in sentences(fit).split("Filled in")[1]
    assert "is.na(platelet)TRUE" not in fit.update(". ~ . - platelet").coef().index


def test_imputing_logicals_labels_and_the_users_own_indicators():
    table = untidy_births().astype({"smoke": "boolean"})
    table.loc[:9, "smoke"], table.loc[20:29, "ui"] = pd.NA, np.nan
    fit = penlm(
        "bwt ~ smoke + factor(ui, labels = c('no', 'yes')) + lwt + is.na(lwt)", table, "none", na_action="impute"
    )
    assert fit.nobs == 189 and len(fit.coef()) == 7 and fit.coef().notna().all()
    assert fit.model_matrix(table).sum()[["smoke(Missing)", "is.na(lwt)TRUE"]].tolist() == [10, 2]
    assert penlm("bwt ~ I(lwt * smoke)", table, lambda_=1, na_action="impute").nobs == 189
    with refuses("'lwt' has no values at all"):
        penlm("bwt ~ .", table.assign(lwt=np.nan), na_action="impute")
    with refuses('na_action="impute"'):
        penlm("bwt ~ .", table.assign(lwt=np.nan))


def test_imputing_a_matrix(tmp_path):
    x, y = simulate(40, 3)
    x[:5, 1:] = np.nan
    fit = fit_matrix(x, y, lambda_=0.01, na_action="impute")
    filled = np.column_stack([np.where(np.isnan(x), np.nanmedian(x, axis=0), x), np.isnan(x[:, 1])])
    close(reloaded(fit, tmp_path).predict(x), fit_matrix(filled, y, lambda_=0.01).fitted())
    close(fit.update().coef(), fit.coef())


@pytest.mark.parametrize("name", MODELS)
def test_terms_add_up_and_the_design_is_the_fits_own(name):
    fit, data = fit_model(name, weights=np.arange(len(penreg.load_data(MODELS[name][0]))) % 3 + 1)
    one, data = fit.at(fit.lambdas[-1]), data.loc[fit.model_matrix().index]
    close(one.model_matrix(data), one.model_matrix())
    link, parts = (
        one.model_matrix().to_numpy() @ one.coef().loc[one.model_matrix().columns].to_numpy(),
        one.predict(data, type="terms"),
    )
    total = parts.T.groupby(level=0, sort=False).sum().T if parts.columns.nlevels > 1 else parts.sum(axis=1)
    close(total + parts.attrs["constant"], link, 1e-7, 1e-9)
    assert set(one.selected(terms=True)) <= set(parts.columns.get_level_values(-1))


def test_a_version_1_file_says_what_it_lacks(birthwt):
    old = cases.load(HERE / "v1" / "v1-gaussian.penreg")
    for request in (
        lambda: old.predict(birthwt.assign(race="new"), "min", unseen="average"),
        lambda: old.predict(birthwt, "min", interval="prediction"),
        lambda: old.effect("age"),
    ):
        with refuses("does not hold"):
            request()
