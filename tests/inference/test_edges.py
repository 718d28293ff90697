"""Edges at which R has a rule, or at which a standard error means nothing."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

import penreg
from penreg import fit_matrix, load_data, modelsummary, penglm, penlm, pool
from tests.support import close, reference, refuses, reloaded, sentences, warns

R = reference("paper_numbers")


def test_times_that_differ_by_rounding_are_tied():
    table = pd.read_csv(Path(__file__).parents[1] / "inputs/near-ties.csv")
    for response in ("Surv(exit - entry, e)", "Surv((entry + 0.1) - entry, exit - entry + 0.1, e)"):
        fit = penglm(f"{response} ~ x", table, "cox", "none")
        close(fit.coef(), [R["near_ties"]["coef"]], 1e-6)
        close(fit.zph()["chisq"].iloc[0], R["near_ties"]["zph"], 1e-5)
        close(fit.assess()["C"], [R["near_ties"]["C"]])
    fit = fit.update("Surv(exit - entry, e) ~ x")
    close(fit.survival({"x": [0]}, times=[0.3, 0.5]).iloc[:, 0], R["near_ties"]["survival"], 1e-6)
    close(fit.update("Surv((exit - entry) * 1e-9, e) ~ x").coef(), fit.coef(), 1e-6)


def test_a_slope_for_each_stratum(lung, tmp_path):
    fit = penglm("Surv(time, status) ~ (age + factor(ph.ecog > 0)) * strata(sex)", lung, "cox", "none")
    close(fit.coef(), R["by_stratum"], 1e-6)
    close(fit.update(". ~ .").coef(), fit.coef())
    close(reloaded(fit, tmp_path).survival(lung[:9], times=[300]), fit.survival(lung[:9], times=[300]))


def test_a_screen_by_the_response_has_no_standard_errors(tmp_path):
    random = np.random.default_rng(0)
    x, y = random.standard_normal((2100, 200)), random.standard_normal(2100)

    def all_but_the_best(x, y, weights):
        return np.argsort(-np.abs((y - y.mean()) @ x))[5:]

    fit = fit_matrix(x[:60], y[:60], penalty="none", exclude=all_but_the_best)
    for model in (fit, reloaded(fit, tmp_path)):
        for call in (model.infer, model.confint, lambda model=model: model.predict(x, interval="confidence")):
            with refuses("chose the columns by the response"):
                call()
        assert "Std. Error" not in str(model.summary()) + str(modelsummary([model]))
        limits = model.predict(x[100:], interval="prediction")
        assert limits["lwr"].le(y[100:]).mul(limits["upr"].ge(y[100:])).mean() > 0.92
    blind = fit.update(exclude=lambda x, y, weights: np.argsort(x.var(axis=0))[5:])
    assert blind.infer().tidy()["std_error"].notna().sum() == 6


def test_an_empty_cell_has_no_limits(birthwt, tmp_path):
    for race, smoke in (("white", True), ("black", False)):  # a cell with a column of its own, and the baseline
        table = birthwt[(birthwt["race"] != race) | (birthwt["smoke"] != smoke)]
        cells = birthwt[["race", "smoke"]].drop_duplicates().assign(lwt=1e6)
        empty = ((cells["race"] == race) & (cells["smoke"] == smoke)).to_numpy()
        fit = penlm("bwt ~ race * smoke + I(lwt + 1e6)", table, "none")
        for model in (fit, reloaded(fit, tmp_path)):
            with warns("do not determine the prediction for 1 row"):
                found = model.predict(cells, interval="confidence")
            assert found["fit"].notna().all() and (found["lwr"].isna() == empty).all()
            with warns("do not determine"):
                model.predict(cells)
            with warns("do not determine"):
                effect = model.effect("race", by="smoke").set_index(["race", "smoke"])
            assert list(effect.index[effect.isna().all(axis=1)]) == [(race, smoke)]
            assert model.predict(table, interval="confidence").notna().all(axis=None)


def test_a_level_that_rests_on_one_cluster_has_no_limits(birthwt, tmp_path):
    table = birthwt.assign(g=np.where(birthwt["race"] == "black", -1, np.arange(189) % 25))
    for formula, family in (("bwt", "gaussian"), ("low", "binomial")):
        fit = penglm(f"{formula} ~ race + cluster(g)", table, family, "none")
        for model in (fit, reloaded(fit, tmp_path)):
            with warns("rests on one cluster"):
                found = model.predict({"race": ["black", "other", "white"]}, interval="confidence")
            with warns("rests on one cluster"):
                effect = model.effect("race")
            assert found["lwr"].isna().tolist() == effect["upr"].isna().tolist() == [True, False, False]


def test_one_huge_count_leaves_theta_finite():
    fit = penglm("y ~ x + lone", R["lone_count"]["data"], "negbin", "none")
    close(fit.theta, [R["lone_count"]["theta"]], 1e-5)
    close(fit.infer().tidy()["std_error"], R["lone_count"]["errors"], 1e-5)


def test_the_negative_binomial_as_glm_nb(birthwt, tmp_path):
    fit = penglm("ftv ~ age + smoke", birthwt, "negbin", "none", weights=1 + np.arange(1, 190) % 3)
    close(fit.residuals(type="pearson"), R["negbin"]["pearson"], 1e-5)
    for model in (fit, reloaded(fit, tmp_path)):
        assert f"Deviance explained {R['negbin']['explained']:.3f}" in sentences(modelsummary([model]))


def test_a_given_theta_is_kept_on_loading(birthwt, tmp_path):
    fit = penglm("ftv ~ age + smoke", birthwt, "negbin", theta=0.7, nlambda=5)
    loaded = reloaded(fit, tmp_path)
    assert "Theta is 0.7, as given" in str(loaded.summary())
    close(
        loaded.validate(birthwt, "lambda.min").table["validated"],
        fit.validate(birthwt, "lambda.min").table["validated"],
    )


def test_robust_errors_of_an_ordinal_fit(birthwt):
    found = penglm("pmin(ftv, 2) ~ age + smoke", birthwt, "ordinal", "none").infer(vcov="HC0").tidy()
    close(np.roll(found["std_error"], 2), R["ordinal_robust"], 1e-3)


def test_hc3_corrects_a_cox_models_errors_for_leverage(lung):
    """Its first-order purpose is to equal the jackknife."""
    table = lung[:50]
    fit = penglm("Surv(time, status) ~ age + sex", table, "cox", penalty_factor={"sex": 0})
    plain, corrected = (fit.infer("age", vcov=kind).tidy()["std_error"][0] for kind in ("HC0", "HC3"))
    full = fit.update(penalty="none")
    moves = np.array([full.update(data=table.drop(row)).coef()["age"] for row in table.index]) - full.coef()["age"]
    jackknife = np.sqrt(moves @ moves)
    assert abs(corrected - jackknife) < abs(plain - jackknife) / 2


def test_an_optimum_on_the_boundary_is_said_everywhere(tmp_path):
    x = np.linspace(0, 1, 60)
    table = {"x": x, "y": (np.random.default_rng(0).random(60) < np.clip(2 * x - 0.6, 0, 1)).astype(int)}
    family = sm.families.Binomial(sm.families.links.Identity())
    with pytest.warns(penreg.ConvergenceWarning, match="edge of what the family allows.*logit link"):
        fit = penglm("y ~ x", table, family, "none")
    with pytest.warns(penreg.ConvergenceWarning, match="did not converge"):
        found = fit.infer()
    fit.report(tmp_path / "r.html")
    for shown in (fit, fit.summary(), found, reloaded(fit, tmp_path).summary(), (tmp_path / "r.html").read_text()):
        assert "did not converge" in sentences(shown)


def test_pooling_has_the_degrees_of_freedom_of_mice(birthwt, lung):
    def pooled(formula, table, column, family):
        copies = [
            table.assign(**{column: np.r_[table[column][20 * m : 20 * m + 20], table[column][20:]]}) for m in (1, 2, 3)
        ]
        return [penglm(formula, each, family, "none").infer() for each in copies]

    logistic = pooled("low ~ lwt + smoke", birthwt[100:], "lwt", "binomial")
    close(pool(logistic).tidy()["p_value"], R["pooled"]["logistic"], 1e-3)
    close(
        pool(pooled("Surv(time, status) ~ age + sex", lung[:80], "age", "cox")).tidy()["p_value"],
        R["pooled"]["cox"],
        1e-3,
    )
    with refuses("Inference 4 is of ui"):
        pool([*logistic, penglm("ui ~ lwt + smoke", birthwt, "binomial", "none").infer()])


@pytest.mark.parametrize("term", ["grade", "ordered(code)", "factor(code, ordered = TRUE)"])
def test_gaps_in_an_ordered_factor_get_the_commonest_level(term, tmp_path):
    code = np.tile([0.0, 1, 1, 2, 3, np.nan], 20)
    table = pd.DataFrame({"code": code, "grade": pd.Categorical(code, ordered=True), "y": np.nan_to_num(code, nan=1.5)})
    fit = penlm(f"y ~ {term}", table, na_action="impute", lambda_=1e-3)
    assert [name[-2:] for name in fit.coef().index[1:4]] == [".L", ".Q", ".C"]
    assert fit.coef().index[4].startswith("is.na(") and len(fit.coef()) == 5
    close(reloaded(fit, tmp_path).predict(table[:6]), table["y"][:6], atol=0.01)


def test_ridge_on_collinear_spectra_converges():
    table = load_data("meats")[:172]
    cv = penlm("fat ~ . - water - protein", table, "ridge").cv()
    assert cv.cvm.min() < 10


def test_any_spelling_finds_a_term(birthwt):
    fit = penlm("bwt ~ ns(age, 3) + race * smoke", birthwt, penalty_factor={"ns(age,3)": 0})
    assert list(fit.infer(["ns( age,3)", "smoke:race"]).anova().index) == ["ns(age, 3)", "race:smoke"]
    assert "ns(age, 3) Yes" in sentences(modelsummary([fit.at(1)], omit="ns(age,3)"))
    assert "ns(age, 3)1" in fit.infer("race").controls(" race")


def test_levels_and_advice(birthwt):
    assert "livch3+" in penlm("age ~ livch", load_data("contraception"), "none").coef()
    with refuses(r"factor\(`2020`\)"):
        penlm("y ~ .", {"y": [1, 2, 4], "2020": ["1", "2", "x"]})
    for condition in ("race == 1", '"White" != race', "race %in% c(1, 2)"):
        with warns("has no level .* Its levels are 'black', 'other', 'white'"):
            penlm(f"bwt ~ lwt + I({condition})", birthwt)


def test_double_selection_beside_unpenalised_fixed_effects():
    guns = load_data("guns")
    z = penlm("afam ~ state + factor(year)", guns, "none").residuals()
    noise, free = np.random.default_rng(0).standard_normal((2, len(z))), {"state": 0, "factor(year)": 0}
    table = guns.assign(d=0.7 * z / z.std() + noise[0], y=0.7 * z / z.std() + noise[1])
    found = penlm(
        "y ~ d + afam + income + density + male + state + factor(year)", table, penalty_factor=free, nlambda=2
    ).infer("d")
    assert "afam" in found.controls("d")
    assert abs(found.tidy()["estimate"][0]) < 0.08


def test_logistic_double_selection_is_not_shrunk_by_a_strong_signal():
    found = []
    for seed in range(50):
        random = np.random.default_rng(seed)
        x = random.standard_normal((500, 100))
        t = 0.6 * x[:, :10].sum(axis=1)
        d = 0.4 * t + random.standard_normal(500)
        fit = fit_matrix(np.column_stack([d, x]), random.random(500) < expit(d + t), "binomial", nlambda=1)
        found.append(fit.infer("V1").tidy().iloc[0])
    found = pd.DataFrame(found)
    assert 0.95 < found["estimate"].mean() < 1.15  # maximum likelihood itself overshoots a little at this size
    assert ((found["conf_low"] < 1) & (found["conf_high"] > 1)).sum() >= 44


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("n", [400, 20_000])
def test_a_level_of_one_row_is_separation_however_many_rows_there_are(link, n):
    random = np.random.default_rng(0)
    x = random.standard_normal(n)
    data = pd.DataFrame({"x": x, "y": random.logistic(size=n) < x, "rare": np.arange(n) == 0})
    for outcome in (False, True):
        data.loc[0, "y"] = outcome
        with pytest.warns(penreg.PenregWarning, match="Separation"):
            penglm("y ~ x + rare", data, "binomial", "none", link=link)
    # A row of each outcome, or a far outlier, leaves a finite estimate.
    data.loc[1, ["y", "rare"]] = False, True
    data.loc[2, ["y", "x"]] = False, -500.0
    assert np.isfinite(penglm("y ~ x + rare", data, "binomial", "none", link=link).infer().tidy()["std_error"]).all()


@pytest.mark.parametrize("family", ["ordinal", "multinomial", "poisson"])
def test_a_lone_row_in_a_rare_lowest_level_is_separation(family):
    random = np.random.default_rng(1)
    x = random.standard_normal(300)
    data = pd.DataFrame({"x": x, "y": 1 + np.digitize(x + random.logistic(size=300), [-1, 1]), "rare": 0})
    data.loc[0, "y"] = 0
    data.loc[1, ["x", "y", "rare"]] = 3.0, 0, 1
    with pytest.warns(penreg.PenregWarning, match="Separation"):
        penglm("y ~ x + rare", data, family, "none")


def test_a_cox_column_that_the_strata_take_up_is_aliased(lung):
    data = lung.assign(older=lung["age"] + 5 * (lung["sex"] == "male"))
    fit = penglm("Surv(time, status) ~ age + older + strata(sex)", data, "cox", "none")
    plain = penglm("Surv(time, status) ~ age + strata(sex)", data, "cox", "none")
    assert np.isnan(fit.coef()["older"])
    close(fit.coef()["age"], plain.coef()["age"], 1e-6)
    close(fit.AIC(), plain.AIC(), 1e-8)
