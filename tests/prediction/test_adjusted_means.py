"""emmeans() and its pairs, against R's emmeans."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import studentized_range

import penreg
from penreg import penglm, penlm
from penreg.posterior.tukey import tukey_critical_values, tukey_p_values
from tests.support import REFERENCE, close, refuses, sentences, warns

R = json.loads((REFERENCE / "intervals.json").read_text())
BIRTHS, BLUES = penreg.load_data("birthwt"), penreg.load_data("blues")
MIXED = "bdi ~ baseline + treatment * factor(month) + (month | patient)"
CASES = {
    "plain": lambda: penlm("bwt ~ race * smoke + log(lwt) + ui", BIRTHS, "none", weights="age").emmeans("race"),
    "logged": lambda: penlm("log(bwt) ~ race * smoke + lwt", BIRTHS, "none").emmeans(
        "race", by="smoke", type="response"
    ),
    "logit": lambda: penglm("low ~ race + smoke + lwt", BIRTHS, "binomial", "none").emmeans(
        "race", type="response", at={"lwt": 150}
    ),
    "offset": lambda: penglm("ftv ~ race + smoke + offset(log(age))", BIRTHS, "poisson", "none").emmeans(
        "race", type="response"
    ),
    "mixed": lambda: penlm(MIXED, BLUES, "none").emmeans("treatment", by="month"),
    "cox": lambda: penglm("Surv(bwt, 1 - low) ~ race + lwt", BIRTHS, "cox", "none").emmeans("race"),
    "ordinal": lambda: penglm("pmin(ftv, 2) ~ race + age", BIRTHS, "ordinal", "none").emmeans("race"),
}
COLUMNS = ["estimate", "std_error", "df", "conf_low", "conf_high", "statistic"]


@pytest.mark.parametrize("name", CASES)
def test_means_and_pairs_are_emmeanss(name):
    means, expected, rtol = CASES[name](), R["means"][name], 1e-3 if name in ("mixed", "ordinal") else 1e-4
    close(means.tidy()[[*COLUMNS, "p_value"]], np.array(expected["means"], float), rtol, 1e-7)
    close(means.pairs().tidy()[[*COLUMNS, "p_adjusted"]], np.array(expected["pairs"], float), rtol, 1e-7)
    assert means.plot() and means.pairs().plot() and "<table" in means._repr_html_()


@pytest.mark.parametrize("count", [2, 3, 12, 100])
def test_the_studentised_range_is_scipys(count):
    df, t = np.array([1, 2.5, 10, 300, np.inf]), np.array([30, 0.3, 4, 2.5, 5])
    close(tukey_p_values(t, count, df), studentized_range.sf(t * 2**0.5, count, df), 1e-6, 1e-11)
    close(studentized_range.sf(tukey_critical_values(0.9, count, df) * 2**0.5, count, df), 0.1, 1e-6)


def test_a_reference_gets_holm_and_bonferroni():
    fit = penlm("bwt ~ relevel(race, 'white') + lwt", BIRTHS, "none")
    found = fit.emmeans("race").pairs(ref="white").tidy()
    own = fit.infer("relevel(race, 'white')", level=0.975).tidy()
    close(found[[*COLUMNS, "p_value"]], own[[*COLUMNS, "p_value"]])
    close(found["p_adjusted"].min(), 2 * own["p_value"].min())
    with refuses("not among the means"):
        fit.emmeans("race").pairs(ref="green")


def test_many_other_factors_make_no_grid():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.choice(list("abcd"), (500, 30))).add_prefix("f").assign(y=random.normal(size=500))
    fit = penlm("y ~ .", table, "none", contrasts="sum")
    close(fit.emmeans("f0").tidy()["estimate"][:3], fit.coef().iloc[0] + fit.coef().iloc[1:4])


def test_an_empty_cell_takes_only_its_own_means():
    table = BIRTHS.query("not (race == 'black' and smoke)")
    with warns("do not determine"):
        pairs = penlm("bwt ~ race * smoke", table, "none").emmeans("race").pairs().tidy()
    assert pairs["estimate"].isna().tolist() == [True, True, False]
    close(pairs["p_adjusted"][2], pairs["p_value"][2])


@pytest.mark.filterwarnings("ignore:Some of these limits")
def test_absorbed_effects_give_the_means_of_dummies(guns):
    absorbed, dummies = (penlm(f"violent ~ law + income {each}", guns, "none") for each in ("| state", "+ state"))
    found, expected = (each.emmeans("law", cluster="state") for each in (absorbed, dummies))
    close(found.tidy()["estimate"], expected.tidy()["estimate"])
    close(found.pairs().tidy()[COLUMNS], expected.pairs().tidy()[COLUMNS], 1e-6)
    with refuses("random or absorbed"):
        absorbed.emmeans("state")


def test_a_lasso_gives_estimates_and_a_file_the_same_means(tmp_path):
    means = penlm("bwt ~ race + smoke + lwt", BIRTHS).emmeans("race", s=10)
    assert means.pairs().tidy()["std_error"].isna().all() and "no intervals" in sentences(means)
    fit = penglm("ftv ~ race + lwt", BIRTHS.assign(t=np.log(BIRTHS["age"])), "poisson", "none", offset="t")
    fit.save(tmp_path / "model")
    pd.testing.assert_frame_equal(penreg.load(tmp_path / "model").emmeans("race").tidy(), fit.emmeans("race").tidy())
    at_one = fit.emmeans("race", at={"t": 0}).tidy()["estimate"]
    close(fit.emmeans("race").tidy()["estimate"] - at_one, np.log(BIRTHS["age"]).mean())


def test_few_correlated_groups_get_kenward_and_rogers_errors():
    table = penreg.load_data("sleepstudy")[:100].assign(arm=lambda own: (np.arange(100) // 10 + 1) % 2)
    found = penlm("Reaction ~ Days + arm + (Days | Subject)", table, "none").infer()
    close(found.tidy()["std_error"], R["inflated"], 0.005)
    assert "Kenward and Roger" in sentences(found)


@pytest.mark.parametrize(
    ("left", "back"),
    [("log(bwt + 100)", lambda x: np.exp(x) - 100), ("log10(bwt)", lambda x: 10**x), ("sqrt(bwt)", np.square)],
)
def test_a_transformed_response_is_undone(left, back):
    fit, columns = penlm(f"{left} ~ race + lwt", BIRTHS, "none"), ["estimate", "conf_low", "conf_high"]
    close(fit.emmeans("race", type="response").tidy()[columns], back(fit.emmeans("race").tidy()[columns]))
    assert f"{left}, difference" in sentences(fit.emmeans("race", type="response").pairs())
