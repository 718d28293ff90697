"""anova, drop1, likelihoods, influence, links and Firth's fit, against R and other implementations."""

import json

import numpy as np
import pandas as pd
import pytest

import penreg
from penreg import anova, modelsummary, penglm, penlm, pool
from tests.support import REFERENCE, cases, close, refuses, reloaded, warns, with_weights


@cases("questions")
def test_answers_are_rs(case, tmp_path):
    own = {"var_power": 1.4} if case["family"] == "tweedie" else {}
    fit = penglm(
        case["formula"], with_weights(case["data"]), case["family"], "none", weights="w", link=case["link"], **own
    )
    smaller, loaded, dropped = fit.update(f". ~ . - {case['last']}"), reloaded(fit, tmp_path), fit.drop1().iloc[-1]
    table = anova(smaller, fit)
    close(table["p_value"].iloc[1], case["p"], 1e-4)
    close(dropped[:4], table.iloc[1, 2:], 1e-6)
    close(anova(fit, smaller).iloc[1, 2:], table.iloc[1, 2:] * [-1, -1, 1, 1])
    if case["likelihood"]:
        close([loaded.logLik(), loaded.AIC(), loaded.BIC(), dropped["AIC"]], case["likelihood"])
    else:
        assert np.isnan([loaded.logLik(), loaded.AIC(), dropped["AIC"]]).all()
    if case["table"]:
        close(loaded.summary().coefficients.iloc[:, :2], case["table"], 1e-4)
        close(np.sqrt(np.diag(loaded.vcov())), np.array(case["table"])[:, 1], 1e-4)
        close(fit.influence()[:8], case["influence"], 1e-4)
        close(loaded.predict(with_weights(case["data"]), type="response"), fit.fitted())


def test_fits_that_do_not_compare_are_refused(birthwt):
    fit = penlm("bwt ~ lwt + race", birthwt, "none")
    others = {
        "not nested": fit.update(". ~ age + race + smoke"),
        "same rows": fit.update(data=birthwt[1:]),
        "response or weights": fit.update("log(bwt) ~ lwt"),
        "family, link": penglm("bwt ~ lwt", birthwt, "Gamma", "none"),
        r"infer\(\).anova": fit.update(". ~ . + cluster(age)"),
        'penalty="none"': fit.update(penalty="lasso"),
        "two or more": "race",
    }
    for message, other in others.items():
        with refuses(message):
            anova(fit, other)
    shifted = fit.update(". ~ I(lwt + 1e6) + race + offset(5 * lwt) + poly(age, 2)")
    close(anova(fit, shifted)["p_value"].iloc[1], shifted.infer().anova()["p_value"].iloc[-1], 1e-5)
    absorbed = penlm("bwt ~ lwt + smoke | race", birthwt, "none")
    close(absorbed.drop1().iloc[1:], fit.update(". ~ . + smoke").drop1().loc[["lwt", "smoke"]])


def test_a_penalised_likelihood_counts_its_edf(diabetes):
    fit = penlm("progression ~ .", diabetes, "ridge", nlambda=5)
    s, edf = fit.lambdas[3], fit.criteria()["edf"][3]
    log_likelihood = -221 * (np.log(2 * np.pi * (fit.residuals(s) ** 2).mean()) + 1)
    close([fit.logLik(s), fit.AIC(s)], [log_likelihood, 2 * (edf + 2 - log_likelihood)])
    with refuses("one s"):
        fit.AIC([1, 2])
    with refuses(r"AIC\(\)"):
        fit.update(penalty="none")["aic"]
    for call, message in [
        (lambda: fit.update(penalty="enet"), '"elasticnet"'),
        (lambda: fit.predict(s=s, interval=None), "interval"),
        (lambda: penglm("bmi ~ age", diabetes, cox_ties="breslow"), "cox_ties has no effect"),
    ]:
        with refuses(message):
            call()


def test_pooled_tests_are_d1(birthwt):
    row = np.arange(1, 190)
    sets = [
        birthwt.assign(bwt=np.where(row % 4 == 0, 3000 + 700 * np.sin(k * row), birthwt["bwt"])) for k in range(1, 6)
    ]
    found = pool([penlm("bwt ~ lwt + race", each, "none").infer() for each in sets]).anova()
    close(found.loc["race", ["statistic", "p_value"]], json.loads((REFERENCE / "d1.json").read_text()))


def test_firth_adds_a_half_to_each_cell():
    table = pd.DataFrame({"x": [0, 1], "yes": [0, 7], "no": [9, 0]})
    fit = penglm("cbind(yes, no) ~ x", table, "binomial", "firth")
    close(fit.coef(), np.log([0.5 / 9.5, 7.5 * 9.5 / 0.25]))
    close(penglm("yes ~ x + offset(log(no + 2))", table, "poisson", "firth").fitted(), [0.5, 7.5])
    with warns('penalty="firth"'):
        fit.update(penalty="none")


def test_firth_is_firthmodels(birthwt, tmp_path):
    expected, table = json.loads((REFERENCE / "averages.json").read_text()), birthwt.assign(twice=2 * birthwt["ht"])
    fit = penglm("low ~ I(lwt / 100) + age + ht + I(bwt < 1500) + twice", table, "binomial", "firth")
    close(np.roll(fit.coef()[:5], -1), expected["firth"], 1e-6)
    close(np.roll(fit.confint()[:5], -1, axis=0), expected["firth_limits"], 1e-5)
    close(fit.update(data=table.assign(age=table["age"] + 1e6)).confint()[1:5], fit.confint()[1:5], 1e-5)
    close(fit.update(weights=np.full(189, 2)).coef()[:5], fit.update(data=pd.concat([table, table])).coef()[:5])
    close(
        reloaded(fit, tmp_path).avg_slopes("age", newdata=table).tidy().iloc[:, 2:],
        fit.avg_slopes("age").tidy().iloc[:, 2:],
    )
    assert "Firth" in str(modelsummary([fit])) and fit.validate(nfolds=3).table["validated"].notna().all()
    for call in (fit.drop1, fit.influence, lambda: fit.update(link="probit"), lambda: fit.update(". ~ s(age)")):
        with refuses("firth"):
            call()


@pytest.mark.parametrize("which", ["residuals", "qq", "scale", "leverage"])
def test_diagnostic_plots_name_the_extreme_row(birthwt, which):
    table = birthwt.assign(bwt=birthwt["bwt"].mask(birthwt.index == 77, 20_000))
    fit = penlm("bwt ~ lwt + race", table, "none")
    assert fit.plot_diagnostics(which=which).texts[0].get_text() == "77"
    if which == "leverage":
        with refuses('penalty="none"'):
            fit.update(penalty="lasso").plot_diagnostics(1, which=which)
    else:
        assert fit.update(penalty="lasso").plot_diagnostics(1, which=which).texts[0].get_text() == "77"


def test_a_subset_is_the_smaller_table(birthwt):
    table = birthwt.assign(age=birthwt["age"].mask(birthwt.index == 5))
    weights, kept = np.arange(1.0, 190), table["age"] > 20
    expected = penlm("bwt ~ ns(lwt, 3) + s(age, k = 4)", table[kept], "none", weights=weights[kept])
    for subset in ("age > 20", kept.to_numpy()):
        fit = expected.update(data=table, weights=weights, subset=subset)
        close(fit.coef(), expected.coef())
        close(fit.validate(foldid=np.arange(189) % 3).table, expected.validate(foldid=(np.arange(189) % 3)[kept]).table)
        close(fit.avg_slopes("lwt").tidy().iloc[:, 2:], expected.avg_slopes("lwt").tidy().iloc[:, 2:])
    assert f"{(~kept).sum()} outside the subset" in str(fit.summary())
    with refuses("true or false"):
        fit.update(subset="age")


def test_thresholds_names_and_held_out_curves(birthwt):
    fit = penglm("low ~ lwt + race", birthwt, "binomial", "none")
    close(fit.confusion(threshold=0.3), pd.crosstab(fit.fitted() > 0.3, birthwt["low"]))
    assert "Training" in fit.plot_roc().get_title() and "Held-out" in fit.validate().plot_roc().get_title()
    screened = fit.update(penalty="lasso", exclude=lambda x, y, weights, names: [names.index("lwt"), "raceother"])
    assert screened.selected(0) == ["racewhite"]


def test_a_table_for_a_paper(guns):
    fits = [penlm(f"log(violent) ~ {right}", guns, "none") for right in ("law + income", "income + law | state + year")]
    table = modelsummary(fits, stars=True, coef_map={"income": "Income ($)", "lawyes": "Shall-carry"})
    assert list(table.coefficients.index) == ["Income ($)", "Shall-carry"] and "e-0" not in str(table)
    latex = table.to_latex()
    assert r"Income (\$) & 0.00009173" in latex and "$-$0.4" in latex and "$^{***}$" in latex
    assert r"state fixed effects &  & Yes \\" in latex and f"{fits[1].AIC():,.1f}" in str(table)
    assert "(0.04)" in str(modelsummary(fits, fmt=2))
    with refuses("Did you mean 'lawyes'"):
        modelsummary(fits, coef_map={"lawye": "Law"})


def test_rs_habits_get_our_word(birthwt):
    fit = penlm("bwt ~ lwt", birthwt, "none")
    for name, ours in {
        "se_fit": "interval=",
        "hatvalues": "influence",
        "confusionMatrix": "confusion",
        "aic": "AIC",
    }.items():
        with pytest.raises(AttributeError, match=ours):
            getattr(fit, name)
    with pytest.raises(AttributeError, match="penglm"):
        _ = penreg.gam
    for arguments, ours in [
        ({"ties": "efron"}, "cox_ties"),
        ({"method": "REML"}, "REML=False"),
        ({"family": "nb"}, 'Ours is family="negbin"'),
        ({"family": "cox", "link": "log"}, "link has no effect"),
    ]:
        with refuses(ours):
            penglm("ftv ~ lwt", birthwt, **arguments)


def test_a_poisson_summary_gives_its_dispersion(guns, birthwt):
    fit = penglm("prisoners ~ law", guns, "poisson", "none")
    dispersion = (fit.residuals(type="pearson") ** 2).sum() / (len(guns) - 2)
    assert f"Pearson dispersion: {dispersion:.2f}." in str(fit.summary()) and "quasipoisson" in str(fit.summary())
    assert "quasipoisson" not in str(penglm("ui ~ age", birthwt, "poisson", "none").summary())
