"""Mixed models against lme4, lmerTest, glmmTMB and direct integration."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, logsumexp

import penreg
from penreg import load_data, modelsummary, penglm, penlm
from tests.support import cases, close, refuses, reloaded, sentences, warns, with_weights

SLEEP, BLUES = load_data("sleepstudy"), load_data("blues").dropna()
TEXTBOOK = "Reaction ~ Days + (Days | Subject)"


def pairs(groups=300, seed=0):
    random, g = np.random.default_rng(seed), np.arange(2 * groups) // 2
    x = random.standard_normal(len(g))
    return pd.DataFrame({"y": random.random(len(g)) < expit(x + 2 * random.standard_normal(groups)[g]), "x": x, "g": g})


@cases("lme4", having="REML")
def test_least_squares_is_lmers(case, tmp_path):
    table = with_weights(case["data"])
    fit = penlm(case["formula"], table, "none", weights="w" if case["weights"] else None, REML=case["REML"])
    loaded, expected = reloaded(fit, tmp_path), np.array(case["table"])
    found = loaded.infer()
    close(found.tidy()[["estimate", "std_error"]], expected[:, :2], 1e-4)
    close(found.tidy()["df"], expected[:, 2], 2e-3)
    close(found.anova(type=3)[["df", "df_residual", "statistic", "p_value"]], case["type3"], 1e-2, 1e-12)
    variances = pd.DataFrame(case["variances"])
    assert loaded.VarCorr().iloc[:, :3].fillna("").to_dict() == variances.iloc[:, :3].fillna("").to_dict()
    close(loaded.VarCorr()[["vcov", "sdcor"]], variances[["vcov", "sdcor"]], 1e-3, 1e-5)
    close(loaded.ranef().query(f"level == '{case['level']}'")["estimate"], case["effects"], 1e-3, 1e-6)
    close(loaded.predict(table.loc[fit.fitted().index[:6]]), case["fitted"], 1e-5)
    close([loaded.logLik(), loaded.AIC(), loaded.BIC()], [case["logLik"], case["AIC"], case["BIC"]], atol=1e-4)
    close(fit.drop1()["statistic"][1:], case["drop1"], atol=1e-3)
    if case["smaller"]:
        test = penreg.anova(fit.update(case["smaller"]), fit).iloc[1]
        close(test[["statistic", "df", "p_value"]], case["anova"], 1e-3)


@cases("lme4", having="link")
def test_glms_are_glmers_and_glmmtmbs(case, tmp_path):
    fit = reloaded(
        penglm(case["formula"], with_weights(case["data"]), case["family"], "none", link=case["link"]), tmp_path
    )
    (estimates, errors), found = np.transpose(case["table"]), fit.infer().tidy()
    close((found["estimate"] - estimates) / errors, 0, atol=2e-3)
    close(found["std_error"], errors, 3e-3)
    close(np.sort(fit.VarCorr().query("var2.isna() and grp != 'Residual'")["sdcor"]), case["sd"], 2e-3, 1e-4)
    close([fit.logLik(), fit.AIC()], [case["logLik"], case["AIC"]], atol=1e-3)


DENSITIES = {
    "poisson": lambda y, mean, _: stats.poisson.logpmf(y, mean),
    "negbin": lambda y, mean, theta: stats.nbinom.logpmf(y, theta, theta / (theta + mean)),
    "Gamma": lambda y, mean, dispersion: stats.gamma.logpdf(y, 1 / dispersion, scale=mean * dispersion),
    "inverse.gaussian": lambda y, mean, dispersion: stats.invgauss.logpdf(y, mean * dispersion, scale=1 / dispersion),
}


@pytest.mark.parametrize("family", DENSITIES)
def test_quadrature_is_direct_integration(family):
    """The likelihood is summed over a fine grid here. Its Hessian gives the errors, the population mean's too."""
    table = BLUES[:90].assign(y=lambda t: t["bdi"] + 1)
    fit, grid = penglm("y ~ month + (1 | patient)", table, family, "none", link="log"), np.linspace(-7, 7, 701)
    own = [] if family == "poisson" else [fit.theta[0] if family == "negbin" else fit.VarCorr()["vcov"].iloc[1]]
    best, (y, month) = (
        np.array([*fit.coef(), fit.VarCorr()["sdcor"][0], *np.log(own)]),
        table[["y", "month"]].to_numpy().T,
    )

    def log_likelihood(at):
        rows = DENSITIES[family](y, np.exp(at[0] + at[1] * month + at[2] * grid[:, None]), np.exp(at[-1]))
        by_group = rows @ pd.get_dummies(table["patient"]).to_numpy()
        return logsumexp(by_group + stats.norm.logpdf(grid)[:, None] + np.log(0.02), axis=0).sum()

    def slopes(function, at):
        return np.array([function(at + h) - function(at - h) for h in 1e-4 * np.eye(len(at))]) / 2e-4

    def mean(at):
        return np.exp(at[0] + at[1] * month + at[2] ** 2 / 2).mean()

    covariance = np.linalg.inv(-slopes(lambda at: slopes(log_likelihood, at), best))
    close(fit.logLik(), log_likelihood(best), atol=2e-3)
    close(covariance @ slopes(log_likelihood, best) / np.sqrt(covariance.diagonal()), 0, atol=0.01)
    close(fit.vcov(), covariance[:2, :2], 0.01)
    error = np.sqrt(slopes(mean, best) @ covariance @ slopes(mean, best))
    close(fit.avg_predictions().tidy()[["estimate", "std_error"]], [[mean(best), error]], 0.01)


def test_a_slope_on_pairs_is_not_shrunk_in_the_fit_or_in_its_resamples():
    fit = penglm("y ~ x + (1 | g)", pairs(), "binomial", "none")
    found, draws = fit.infer("x").tidy().iloc[0], fit.bootstrap(n=30).draws["x"]
    assert found["conf_low"] < 1 < found["conf_high"] and np.isinf(found["df"])
    close(draws.mean(), found["estimate"], atol=0.5 * found["std_error"])
    close(fit.infer("x", cluster="g").tidy()["std_error"], found["std_error"], 0.15)


def test_terms_of_the_groups_get_their_degrees_of_freedom():
    found = penglm("bdi ~ treatment * month + baseline + (month | patient)", BLUES, "poisson", "none").infer()
    assert found.tidy().set_index("term")["df"].to_dict() == pytest.approx(
        {"(Intercept)": 94, "treatmentTAU": 94, "baseline": 94, "month": 95, "treatmentTAU:month": 95}
    )
    few = penlm(TEXTBOOK, SLEEP[:60].assign(Days=lambda t: t["Days"] % 5), "none").infer()
    assert few.tidy()["df"].max() <= 5 and "at most the count of groups" in sentences(few)


@settings(max_examples=6)
@given(st.floats(-3000, 3000), st.sampled_from([1e-4, 1, 1e4]), st.sampled_from(["gaussian", "Gamma"]))
def test_correlated_effects_do_not_depend_on_origin_or_units(shift, unit, family):
    link = {} if family == "gaussian" else {"link": "log"}
    moved = SLEEP.assign(Days=unit * (SLEEP["Days"] + shift))
    fit, other = (penglm(TEXTBOOK, each, family, "none", **link) for each in (SLEEP, moved))
    close(other.fitted(), fit.fitted(), 1e-5)
    close(other.logLik(), fit.logLik(), atol=1e-5)
    close(*(each.infer("Days").tidy()[["statistic", "df"]] for each in (other, fit)), 2e-3)


def test_type_3_tests_do_not_depend_on_the_contrasts():
    formula = "bdi ~ treatment * drug * ordered(month) + baseline * treatment"
    tests = [penlm(formula, BLUES, "none", contrasts=each).infer().anova(type=3) for each in ("treatment", "sum")]
    close(*tests, 1e-7)
    by_sum = penlm(formula, BLUES, "none", contrasts="sum").infer().tidy().set_index("term")
    close(tests[0].loc["drug", "statistic"], by_sum.loc["drug1", "statistic"] ** 2)
    empty_cell = BLUES.query("not (treatment == 'TAU' and month == 8)")
    with refuses("empty cell"):
        penlm("bdi ~ treatment * factor(month)", empty_cell, "none").infer().anova(type=3)


def test_each_column_is_independent_after_two_bars():
    table = SLEEP.assign(
        stage=pd.cut(SLEEP["Days"], 3, labels=list("abc"), ordered=False), b=lambda t: 1.0 * (t["stage"] == "b")
    )
    table["c"] = 1.0 * (table["stage"] == "c")
    fit, by_hand = (penlm(f"Reaction ~ stage + ({each} || Subject)", table, "none") for each in ("stage", "b + c"))
    close(fit.VarCorr()["sdcor"], by_hand.VarCorr()["sdcor"], 1e-6)
    close(fit.update(". ~ . + Days").predict(table), by_hand.update(". ~ . + Days").fitted(), 1e-6)
    assert by_hand.update(". ~ . - (b + c || Subject) + (1 | Subject)").formula == "Reaction ~ stage + (1 | Subject)"


def test_new_groups_have_the_whole_covariance():
    fit, days = penlm(TEXTBOOK, SLEEP, "none"), np.array([0, 9])
    new, (intercept, slope, both, noise) = pd.DataFrame({"Days": days, "Subject": -1}), fit.VarCorr()["vcov"]
    x, limits = np.column_stack([np.ones(2), days]), fit.predict(new, interval="prediction")
    variance = intercept + 2 * both * days + slope * days**2 + noise + (x @ fit.vcov().to_numpy() * x).sum(axis=1)
    close(limits["upr"] - limits["fit"], stats.t.isf(0.025, 17) * np.sqrt(variance), 1e-4)
    close(fit.predict(SLEEP, type="terms").sum(axis=1) + fit.predict(type="terms").attrs["constant"], fit.fitted())
    # The errors of an effect are those of Henderson's matrix.
    z = pd.get_dummies(SLEEP["Subject"]).to_numpy()
    design = np.column_stack([np.ones(180), SLEEP["Days"], z, z * SLEEP[["Days"]].to_numpy()])
    prior = np.pad(np.kron(np.linalg.inv([[intercept, both], [both, slope]]), np.eye(18)), (2, 0))
    close(fit.ranef()["std_error"], np.sqrt(np.linalg.inv(design.T @ design / noise + prior).diagonal()[2:]), 1e-5)


def test_likelihoods_are_compared_by_one_approximation():
    simple = penglm("bdi ~ month + (1 | patient)", BLUES, "poisson", "none")
    larger, plain = simple.update(". ~ month + (month | patient)"), simple.update(". ~ month")
    tests = penreg.anova(plain, simple, larger)
    assert tests["df"].tolist()[1:] == [1, 2] and abs(tests["deviance_residual"].iloc[1] + 2 * simple.logLik()) > 0.1
    close(penreg.anova(plain, simple)["deviance_residual"], [-2 * plain.logLik(), -2 * simple.logLik()])
    assert f"{tests['deviance_residual'].iloc[1] + 6:,.1f}" in str(modelsummary([simple, larger]))
    assert f"{simple.AIC():,.1f}" in str(modelsummary([plain, simple]))


def test_a_summary_has_the_shares_of_variance_and_says_what_is_singular():
    assert "0.722. Nakagawa's R-squared: 0.279 marginal, 0.799" in sentences(penlm(TEXTBOOK, SLEEP, "none").summary())
    singular = penlm("Reaction ~ Days + (w | Subject)", with_weights("sleepstudy"), "none")
    assert "The fit is singular" in sentences(singular.summary())


def test_what_is_refused():
    table, fit = SLEEP.assign(twice=2 * SLEEP["Days"], row=np.arange(180)), penlm(TEXTBOOK, SLEEP, "none")
    for right, message in [
        ("(factor(Days) | Subject)", "180 effects for 180 rows"),
        ("(factor(row %% 30) | Subject)", "limit is 20"),
        ("(Days + twice | Subject)", "the others determine it"),
        ("(1 | Subject) + (Days | Subject)", r"Keep only \(Days \| Subject\)"),
        ("(s(Days) | Subject)", "cannot have a random slope"),
        ("(. | Subject)", "name each column"),
    ]:
        with refuses(message):
            penlm(f"Reaction ~ {right}", table, "none")
    for call, message in [
        (lambda: penlm(TEXTBOOK, SLEEP, REML=False), "REML=False is for"),
        (lambda: penreg.anova(fit.update(". ~ Days + (1 | Days)"), fit), "not nested"),
        (lambda: fit.update(". ~ s(Days, k = 4) + (1 | Subject)").drop1(), "smooths"),
        (lambda: fit.update(". ~ Days").VarCorr(), "with random effects"),
        (lambda: fit.infer().anova(type=2), "type must be 3"),
    ]:
        with refuses(message):
            call()


def test_a_lasso_does_not_count_a_strong_column_as_variance():
    """The effects can stand in for such a column, so folds of rows do not miss it."""
    table = SLEEP.assign(level=lambda t: t.groupby("Subject")["Reaction"].transform("median").round(-1))
    for formula in (TEXTBOOK, "Reaction ~ Days + level + (1 | Subject)"):
        close(*(penlm(formula, table, each).VarCorr()["vcov"] for each in ("lasso", "none")), 1e-3, 1e-2)


def test_a_huge_variance_is_integrated_and_an_infinite_one_refused():
    random, g, grid = np.random.default_rng(3), np.arange(360) // 6, np.linspace(-8, 8, 4001)
    x = random.standard_normal(360)
    table = pd.DataFrame({"y": random.random(360) < expit(x + 9 * random.standard_normal(60)[g]), "x": x, "g": g})
    fit = penglm("y ~ x + (1 | g)", table, "binomial", "none")
    eta = fit.predict(random=False).to_numpy() + fit.VarCorr()["sdcor"][0] * grid[:, None]
    by_group = -np.logaddexp(0, np.where(table["y"], -eta, eta)).reshape(len(grid), 60, 6).sum(axis=2)
    close(fit.logLik(), logsumexp(by_group + stats.norm.logpdf(grid)[:, None] + np.log(0.004), axis=0).sum(), atol=1e-3)
    assert fit.VarCorr()["sdcor"][0] > 6 and fit.infer().tidy()["std_error"].notna().all()
    with refuses("constant within every group"):
        fit.update(data=table.assign(y=g % 3 == 0))


def test_links_with_an_edge():
    fit = penglm("Reaction ~ Days + (1 | Subject)", SLEEP, "Gamma", "none")
    close(fit.update("I(100 * Reaction) ~ .").infer().tidy()["statistic"], fit.infer().tidy()["statistic"], 1e-3)
    with warns("population has no mean"):
        assert fit.update(family="inverse.gaussian").avg_predictions().tidy()["estimate"].isna().all()


def test_a_ratio_has_its_coefficients_interval():
    fit = penglm("bdi ~ treatment + (1 | patient) + (1 | month)", BLUES, "poisson", "none")
    columns = ["estimate", "conf_low", "conf_high", "df"]
    close(fit.avg_comparisons(comparison="ratio").tidy()[columns], fit.infer("treatment").tidy(True)[columns], 1e-5)


def test_clusters_limit_the_degrees_of_freedom():
    fit = penglm("bdi ~ treatment + month + (1 | patient)", BLUES, "poisson", "none")
    assert fit.infer(vcov="HC1", cluster=BLUES["patient"] % 25).tidy()["df"].tolist() == [24] * 3


def test_models_without_slopes_or_coefficients(tmp_path):
    fit = penglm("bdi ~ 0 + (1 | patient) + cluster(patient)", BLUES, "poisson", "none")
    assert reloaded(fit, tmp_path).infer().tidy().empty and "(1 | patient)" in str(fit.summary())
    for each in (fit, fit.update(". ~ 0")):
        each.report(tmp_path / "report.html")
    null = penlm("bdi ~ (1 | patient)", BLUES, "none")
    for call in (fit.infer().plot, lambda: penreg.pool([fit.infer()] * 2), null.bootstrap(n=3).plot):
        with refuses("no coefficient|has none"):
            call()
