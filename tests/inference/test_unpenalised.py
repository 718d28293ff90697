"""infer() without a penalty, against sandwich, drop1 and nnet."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import penreg
from penreg import modelsummary, penglm, penlm, pool
from tests.support import FAMILY_OBJECTS, close, reference, refuses, reloaded, sentences, untidy_births, warns

R, BIRTHS = reference("inference"), untidy_births()
FITS = {
    "lm": lambda: penlm("bwt ~ lwt + twice + race * smoke", BIRTHS, "none", weights="w"),
    "binomial": lambda: penglm("low ~ lwt + race + smoke", BIRTHS, "binomial", "none", weights="w"),
    "probit": lambda: penglm("low ~ lwt + race + smoke", BIRTHS, FAMILY_OBJECTS["Binomial(probit)"], "none"),
    "poisson": lambda: penglm("ftv ~ lwt + race + offset(log(age))", BIRTHS, "poisson", "none"),
    "gamma": lambda: penglm("bwt ~ lwt + race + smoke", BIRTHS, FAMILY_OBJECTS["Gamma(log)"], "none", weights="w"),
}


def errors(found):
    return found.tidy()["std_error"].dropna()


@pytest.mark.parametrize("name", FITS)
def test_errors_are_sandwichs(name, tmp_path):
    fit, expected = FITS[name](), R[name]
    for each in (fit, reloaded(fit, tmp_path)):
        close(each.infer().tidy()["estimate"].dropna(), expected["estimate"], 1e-6)
        close(errors(each.infer()), expected["classical"], 1e-6)
    for kind in expected["robust"]:
        close(errors(fit.infer(vcov=kind)), expected["robust"][kind], 1e-6)
        close(errors(fit.infer(vcov=kind, cluster="g")), expected["clustered"][kind], 1e-6)
    by_formula = fit.update(". ~ . + cluster(g)")
    close(errors(by_formula.infer(vcov="HC1")), expected["clustered"]["HC1"], 1e-6)
    close(by_formula.summary().coefficients["Std. Error"].dropna(), errors(fit.infer(cluster="g")))
    close(by_formula.confint().dropna(), by_formula.infer().tidy()[["conf_low", "conf_high"]].dropna())


def test_clustered_least_squares_uses_t_on_the_clusters():
    row = FITS["lm"]().infer("smoke", vcov="HC1", cluster=BIRTHS["g"], level=0.9).tidy().iloc[0]
    close(row["conf_high"] - row["estimate"], stats.t.ppf(0.95, 24) * row["std_error"])
    close(row["p_value"], 2 * stats.t.sf(abs(row["statistic"]), 24))


def test_terms_are_tested_as_by_drop1_and_with_their_interactions():
    table = penlm("bwt ~ ns(age, 3) + lwt + race + smoke", BIRTHS, "none", weights="w").infer().anova()
    close(table[["df", "statistic", "p_value"]].T, list(R["drop1"].values()))
    close(
        table["p_adjusted"].sort_values(), np.maximum.accumulate(np.sort(table["p_value"]) * [4, 3, 2, 1]).clip(max=1)
    )
    for contrasts in ("treatment", "sum"):
        found = FITS["lm"]().update(contrasts=contrasts).infer(["race", "twice"])
        close(found.anova().loc["race", ["df", "statistic"]], [4, R["joint"]])
    assert "baseline" in sentences(found) and "No estimate for 'twice'" in sentences(found)


def test_rows_of_weight_zero_are_dropped_first():
    weights = BIRTHS["w"].where(BIRTHS["g"] != 3, 0)
    fits = (
        penlm("bwt ~ lwt", BIRTHS, "none", weights=weights),
        penlm("bwt ~ lwt", BIRTHS[weights > 0], "none", weights="w"),
    )
    close(*(fit.infer(cluster="g").vcov() for fit in fits))


def test_badly_scaled_columns_keep_their_digits():
    table = pd.DataFrame({"year": np.arange(1985.0, 2021), "y": np.sin(np.arange(36.0))})
    raw, plain = (penlm(f"y ~ poly(year, 3{how})", table, "none") for how in (", raw = TRUE", ""))
    close(*(fit.infer(vcov="HC3").anova()["statistic"] for fit in (raw, plain)), 1e-4)
    close(*(fit.predict(table, interval="confidence") for fit in (raw, plain)), 1e-5, 1e-7)


def test_multinomial_contrasts_are_nnets():
    fit = penglm("race ~ age + smoke", BIRTHS, "multinomial", "none", weights="w")
    table = fit.infer().tidy()
    close(table[["estimate", "std_error"]].T, list(R["multinomial"].values()), 1e-4)
    assert list(table["response"]) == ["other"] * 3 + ["white"] * 3
    close(fit.confint(), table[["conf_low", "conf_high"]])
    shown, covariance = fit.summary().coefficients, fit.infer("age").vcov().to_numpy()
    close(shown["Estimate"], fit.coef())
    close(shown["Std. Error"].loc["age", "black"], np.sqrt(covariance.sum()) / 3)
    assert fit.infer().anova()["df"].tolist() == [2, 2]


def test_huber_errors_are_the_sandwich(stackloss):
    fit = penlm("stack.loss ~ .", stackloss, "none", loss="huber", huber_c=3)
    x, residuals = fit.model_matrix().to_numpy(), fit.residuals().to_numpy()
    half = (x * residuals.clip(-3, 3)[:, None]) @ np.linalg.inv(x.T @ (x * (abs(residuals) <= 3)[:, None]))
    close(fit.infer().vcov(), half.T @ half)
    close(fit.summary().coefficients["Std. Error"], np.linalg.norm(half, axis=0))
    with refuses("HC3.*not offered"):
        fit.infer(vcov="HC3")


@pytest.mark.parametrize("kind", ["classical", "HC1", "HC3"])
def test_several_responses_are_each_their_own_regression(cars, kind):
    both = penglm("cbind(CONSO, PUISSANCE) ~ POIDS", cars, "mgaussian", "none").infer(vcov=kind)
    close(errors(both)[2:], errors(penlm("PUISSANCE ~ POIDS", cars, "none").infer(vcov=kind)))


def test_fixed_effects_and_singletons_among_the_controls_do_no_harm():
    table = BIRTHS.dropna().assign(lone=lambda t: np.arange(len(t)) == 5)
    fit, without = penlm("bwt ~ lwt + lone", table, "none"), penlm("bwt ~ lwt", table[~table["lone"]], "none")
    close(errors(fit.infer("lwt", vcov="HC3")), errors(without.infer("lwt", vcov="HC3")))
    with refuses("loneTRUE.*rests on one row"):
        fit.infer(vcov="HC3")
    within = penlm("bwt ~ lwt + factor(g)", table, "none", weights="w")
    jackknife = [within.update(data=table[table["g"] != g]).coef()["lwt"] - within.coef()["lwt"] for g in range(25)]
    close(errors(within.infer("lwt", vcov="HC3", cluster="g")), [np.linalg.norm(jackknife)])
    assert "rests on one row or cluster" in str(within.update(". ~ . + cluster(g)").summary())


def test_bad_requests(birthwt):
    fit = FITS["lm"]()
    for request, message in [
        (lambda: fit.infer("smok"), "Did you mean 'smoke'"),
        (lambda: fit.infer(cluster=np.ones(189)), "at least two distinct"),
        (lambda: fit.infer(cluster=BIRTHS["g"].mask(BIRTHS["g"] == 1)), "cluster has missing values"),
        (lambda: fit.infer().tidy(exponentiate=True), "log or logit link"),
        (lambda: fit.update(lower_limits=0).infer(), "limits"),
        (lambda: fit.update(na_action="impute").confint(), "penreg.pool"),
        (lambda: fit.update(penalty="lasso").confint(), r"infer\(\)"),
        (lambda: penglm("race ~ age", birthwt, "multinomial").infer(), 'penalty="none"'),
    ]:
        with refuses(message):
            request()
    with warns("only 3 clusters"):
        fit.infer("lwt", vcov="HC1", cluster="race")
    with warns("Separation"):
        separated = penglm("low ~ bwt", birthwt, "binomial", "none")
    with refuses("separated"):
        separated.infer()
    assert list(fit.update(na_action="impute").summary().coefficients) == ["Estimate"]


def test_pool_follows_rubin_and_barnard():
    random = np.random.default_rng(0)
    tables = [BIRTHS.assign(lwt=BIRTHS["lwt"].fillna(random.normal(130, 30))) for _ in range(4)]
    each = [penlm("bwt ~ lwt", table, "none").infer("lwt") for table in tables]
    q, se = pd.concat([one.tidy() for one in each])[["estimate", "std_error"]].to_numpy().T
    total = np.mean(se**2) + 1.25 * q.var(ddof=1)
    share = 1.25 * q.var(ddof=1) / total
    old, observed = 3 / share**2, 188 / 190 * 187 * (1 - share)
    high = q.mean() + stats.t.ppf(0.975, old * observed / (old + observed)) * np.sqrt(total)
    close(pool(each).tidy()[["estimate", "std_error", "conf_high"]], [[q.mean(), np.sqrt(total), high]])
    assert "4 imputed" in sentences(pool(each)) and pool(each).plot().lines
    with refuses("do not both have"):
        pool([each[0], FITS["lm"]().infer("smoke")])


def test_a_table_of_models():
    logistic = FITS["binomial"]()
    lasso = logistic.update(penalty="lasso")
    models = {"a_1 & <b>": logistic, "Lasso": lasso.cv(), "Double": lasso.infer("smoke")}
    table = modelsummary(models, "lambda.min", exponentiate=True, omit=["race"])
    close(
        table.coefficients.loc["smokeTRUE"][:2], np.exp([logistic.coef()["smokeTRUE"], lasso.coef("min")["smokeTRUE"]])
    )
    assert "race Yes Yes Yes" in sentences(table) and "racewhite" not in str(table)
    assert r"a\_1 \&" in table.summary().to_latex() and "<b>a" not in table._repr_html_()
    with refuses("say which with s"):
        modelsummary([lasso])
    with refuses("no term"):
        penreg.modelsummary([logistic], omit="rase")
