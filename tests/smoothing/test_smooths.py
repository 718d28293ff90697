"""Smooths, against mgcv and against their optimality conditions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from penreg import compare, load_data, model_matrix, modelsummary, penglm, penlm
from penreg.model.posterior import posterior
from penreg.posterior.smooth_tests import tail
from tests.support import FAMILY_OBJECTS, cases, close, refuses, reloaded, with_weights

FAMILIES = {"Gamma": FAMILY_OBJECTS["Gamma(log)"], "probit": FAMILY_OBJECTS["Binomial(probit)"]}


def curves(n=300, p=0, seed=0):
    random = np.random.default_rng(seed)
    x, noise = random.random((2, n)), random.standard_normal((n, p))
    table = pd.DataFrame(noise).add_prefix("v").assign(x=x[0], z=x[1], g=np.array(list("abc"))[np.arange(n) % 3])
    truth = 2 * np.sin(6 * x[0]) + 8 * (x[1] - 0.5) ** 2 + noise[:, :5].sum(axis=1) / 2
    return table.assign(y=truth + random.standard_normal(n), w=1 + np.arange(n) % 4, id=np.arange(n) // 5)


@cases("smooths")
def test_fits_are_mgcvs(case, tmp_path, by_reml, known_strengths):
    table, family = with_weights(case["data"]), FAMILIES.get(case["family"], case["family"])
    arguments = {"weights": "w" if case["weights"] else None, "select": case["select"]}
    arguments |= {"cox_ties": "breslow"} if family == "cox" else {}
    fit, new, link = penglm(case["formula"], table, family, "none", **arguments), table.loc[case["rows"]], case["link"]
    if case["beyond"]:
        new = new.assign(**{case["beyond"]: case["values"]})
    loose, loaded = 1 if case["exact"] else 100, reloaded(fit, tmp_path)
    if family == "cox":
        close(np.diff(loaded.predict(new)), np.diff(link), atol=1e-4)
    else:
        limits = (fit if "|" in case["formula"] else loaded).predict(new, interval="confidence")  # groups need rows
        close(limits["fit"], link, atol=1e-4 * loose * np.std(link))
        half_widths = (limits["upr"] - limits["fit"]) / case["se"]
        close(half_widths, stats.t.isf(0.025, posterior(fit._model).df), 1e-4 * loose)
    found, is_smooth = loaded.smooths(), fit.smooths()["sd"].isna().to_numpy()
    assert list(found.index[is_smooth]) == case["labels"][: is_smooth.sum()]
    close(found["edf"], case["edf"], atol=1e-3 * loose)
    close(found["p_value"][is_smooth], np.array(case["p"])[is_smooth], 0.01, 1e-4)
    tests = loaded.infer().anova().iloc[-is_smooth.sum() :]
    close(tests[["df", "p_value"]].T, [np.array(case["rank"])[is_smooth], found["p_value"][is_smooth]], 1e-3 * loose)
    close(loaded.infer().tidy()["std_error"], case["errors"], 1e-4 * loose)
    if case["sandwich"]:
        close(fit.infer(vcov="HC1").tidy()["std_error"], case["sandwich"], 1e-4 * loose)
    if case["AIC"] != "NA":
        close(loaded.logLik(), case["logLik"], atol=1e-3 * loose)
        close(loaded.AIC(), case["AIC"], atol=0.5)  # the last part of mgcv's correction depends on its basis


@given(st.floats(0.01, 300), st.integers(1, 30), st.sampled_from([3, 50, np.inf]))
def test_the_tail_of_equal_weights_is_chi_squared_or_f(statistic, count, df):
    expected = stats.chi2.sf(statistic, count) if np.isinf(df) else stats.f.sf(statistic / count, count, df)
    close(tail(2 * statistic, np.full(count, 2.0), df), expected)


@settings(max_examples=8)
@given(st.floats(-1e4, 1e4), st.sampled_from([1e-4, 1, 1e5]), st.sampled_from(["tp", "cr"]))
def test_units_change_nothing(shift, unit, basis):
    table, formula = curves(120), f'y ~ s(x, bs = "{basis}") + g'
    moved = table.assign(x=unit * (table["x"] + shift), y=unit * table["y"] + shift, w=table["w"] * 7)
    fit, other = (penlm(formula, each, "none", weights="w") for each in (table, moved))
    close(other.smooths()[["edf", "statistic"]], fit.smooths()[["edf", "statistic"]], 1e-3)
    close((other.fitted() - shift) / unit, fit.fitted(), atol=1e-3)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
@pytest.mark.parametrize("penalty", ["lasso", "ridge", "group", "mcp"])
def test_paths_beside_smooths_are_optimal_and_do_everything(family, penalty, tmp_path):
    table = curves(150, 6).assign(
        event=lambda t: t["y"] > 0.5, time=lambda t: np.exp(-t["y"] / 2), o=lambda t: t["w"] / 9
    )
    table.loc[3, "x"] = np.nan
    response = {"gaussian": "y", "binomial": "event", "cox": "Surv(time, w > 1)"}[family]
    formula = f"{response} ~ v0 + v1 + v5 + g + s(x, k = 6) + (1 | id) + offset(o)"
    fit = penglm(formula, table, family, penalty, weights="w", nlambda=6, lambda_min_ratio=0.01)
    s = fit.lambdas[3]
    assert fit.kkt.max() <= 1e-6 and fit.nobs == 149 and fit.df.max() <= 5
    assert not any(name.startswith("s(") for name in fit.selected(s))
    close(fit.predict(table.dropna(), s), fit.predict(s=s), atol=1e-9)
    loaded = reloaded(fit.at(s), tmp_path)
    close(loaded.predict(table.dropna()), fit.predict(s=s), atol=1e-9)
    if penalty != "mcp":
        close(loaded.smooths()["edf"], fit.smooths(s)["edf"])
        assert 1 < fit.smooths(s).loc["s(x)", "edf"] < 5
    assert "s(x).1" not in str(loaded.summary()) + repr(loaded)
    if penalty == "lasso":
        assert fit.infer("v0").tidy().notna().all(axis=None)
    with refuses("is a smooth"):
        fit.infer("s(x)")


def test_the_lasso_conditions_hold_with_the_curves_held_fixed():
    table = curves(200, 30)
    fit = penlm("y ~ s(x) + s(z) + . - g - w - id", table)
    s, x = fit.lambdas[20], table.filter(like="v")
    scores = ((x - x.mean()) / x.std(ddof=0)).T @ fit.residuals(s) / 200
    close(scores[fit.selected(s)], s * np.sign(fit.coef(s)[fit.selected(s)]), 1e-5)
    assert scores.abs().max() <= s * (1 + 1e-5) and fit.df[0] == 0
    close(fit.criteria()["edf"][20], fit.df[20] + fit.smooths(s)["edf"].sum(), 1e-6)


def test_a_smooth_beside_the_lasso_predicts_better_than_either_alternative():
    train, test, others = curves(500, 500), curves(2000, 500, seed=1), ". - g - w - id"
    formulas = [f"y ~ s(x) + s(z) + {others}", f"y ~ {others}", f"y ~ ns(x, 10) + ns(z, 10) + {others} - x - z"]
    errors = [
        penlm(each, train, nlambda=25, lambda_min_ratio=0.03).cv(5).assess(test, "min")["mse"].iloc[0]
        for each in formulas
    ]
    assert errors[0] < min(errors[1:])


def test_validation_estimates_the_smoothness_afresh():
    table = curves(120).assign(fold=np.arange(120) % 4)
    table.loc[::17, "x"] = np.nan
    fit, expected = penlm("y ~ s(x) + g", table, "none", weights="w", na_action="impute"), pd.Series(0.0, table.index)
    for _, test in table.groupby("fold"):
        expected[test.index] = fit.update(data=table.drop(test.index)).predict(test)
    close(fit.validate(foldid="fold").predictions, expected)
    assert compare({"curve": fit, "line": fit.update(". ~ . - s(x) + x")}, nfolds=3).table["score"].idxmin() == "curve"


def test_a_straight_part_counts_once():
    table = curves()
    fit, both = penlm("y ~ s(x)", table, "none"), penlm("y ~ x + s(x)", table, "none")
    close(
        both.predict({"x": [-1, 0.5, 2]}, interval="confidence"),
        fit.predict({"x": [-1, 0.5, 2]}, interval="confidence"),
        1e-4,
    )
    close(both.smooths()["edf"], fit.smooths()["edf"] - 1, 1e-4)
    close(penlm("y ~ s(x)", table).fitted(), fit.fitted())


def test_terms_effects_tables_and_reports(tmp_path):
    table = curves()
    fit = penlm("y ~ s(x, by = g) + g + te(x, z, k = 3) + cluster(id)", table, "none")
    terms = fit.predict(table, type="terms")
    assert list(terms) == ["g", "s(x):ga", "s(x):gb", "s(x):gc", "te(x,z)"]
    close(terms.sum(axis=1) + terms.attrs["constant"], fit.predict())
    effect = fit.effect("x", by="g", at={"z": 0.5})
    close(effect[["fit", "lwr", "upr"]], fit.predict(effect.assign(z=0.5), interval="confidence"))
    assert list(fit.infer().tidy()["term"]) == ["(Intercept)", "gb", "gc"]
    assert list(fit.infer("te(x, z, k = 3)").anova().index) == ["te(x,z)"]
    fit.report(tmp_path / "report.html", include=[fit.infer()])
    for text in ((tmp_path / "report.html").read_text(), str(fit.summary()), str(modelsummary([fit]))):
        assert "te(x,z)" in text and "te(x,z).1" not in text
    assert model_matrix("~ s(x, k = 4)", table).shape == (300, 4)


def test_notes_and_other_meanings():
    table = curves()
    assert "twice the k" in str(penlm("y ~ s(x, k = 4)", table, "none").summary())
    assert "twice the k" not in str(penlm("y ~ s(x, k = 20)", table, "none").summary())
    assert list(penlm("y ~ s(x, by = ordered(g)) + ordered(g)", table, "none").smooths().index) == [
        "s(x):ordered(g)b",
        "s(x):ordered(g)c",
    ]
    s = np.sqrt  # noqa: F841
    assert list(penlm("y ~ s(x)", table, "none").coef().index) == ["(Intercept)", "s(x)"]


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("s(ftv)", "6 distinct values, fewer than k = 10"),
        ("s(race)", "needs numbers"),
        ("s(age):smoke", "interaction"),
        ("s(age, k = 5000)", "500"),
        ('s(age, bs = "cc", knots = 3)', "period"),
        ('s(age, bs = "zz")', "not available"),
        ("(1 | age) | race", "not offered beside random effects"),
        ("s(age) + s(age, k = 5)", "twice"),
    ],
)
def test_bad_smooths_are_named(birthwt, right, message):
    with refuses(message):
        penlm(f"bwt ~ {right}", birthwt)


def test_what_is_not_offered():
    fit = penglm("Surv(time, status) ~ s(age)", load_data("lung"), "cox", "none")
    for call in (fit.zph, fit.to_statsmodels, fit.drop1, fit.influence):
        with refuses("not offered with smooths"):
            call()
    with refuses("Smooths and random effects are offered for"):
        penglm("race ~ s(age)", load_data("birthwt"), "multinomial")
    with refuses("without smooths"):
        penlm("bwt ~ s(age) + lwt", load_data("birthwt"), solver="lars")
