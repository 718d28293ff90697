"""Binomial fits with absorbed effects: clogit's, or bias-corrected."""

import json

import numpy as np
import pandas as pd
import pytest

import penreg
from penreg import penglm
from tests.support import REFERENCE, close, refuses, sentences, warns

R = json.loads((REFERENCE / "intervals.json").read_text())["logits"]
FORMULAS = {
    "pairs": "murder + robbery | pair",
    "states": "law + murder | state",
    "years": "law + murder | year + state",
    "long": "law + murder | era",
}


@pytest.fixture
def states(guns):
    rose = (guns["violent"] * 10) % 7 + 2 * (guns["law"] == "yes") > 4
    return guns.assign(rose=rose, pair=np.arange(len(guns)) // 2, era=guns["year"] // 6)


@pytest.mark.parametrize("name", FORMULAS)
def test_it_is_clogit(states, name):
    fit, rtol = penglm(f"rose ~ {FORMULAS[name]}", states, "binomial", "none"), 1e-3 if name == "long" else 1e-5
    close(fit.coef(), R[name]["coef"], rtol)
    close(fit.infer(vcov="classical").tidy()["std_error"], R[name]["se"], 10 * rtol)
    close([fit.logLik(), fit.AIC()], [R[name]["loglik"], R[name]["aic"]], rtol)
    assert "as in clogit" in sentences(fit.summary())


def test_its_tests_are_the_conditional_likelihoods(states):
    fit = penglm("rose ~ law + murder | state", states, "binomial", "none")
    smaller = fit.update(". ~ . - law")
    expected = 2 * (fit.logLik() - smaller.logLik())
    close([fit.drop1().loc["law", "statistic"], penreg.anova(smaller, fit)["statistic"].iloc[1]], [expected] * 2)
    with refuses("needs a likelihood"):
        fit.update(link="probit").drop1()


def panel(groups, size, trials=1, seed=0):
    random, g = np.random.default_rng(seed), np.arange(groups * size) // size
    effects = random.normal(size=groups)[g]
    x = random.normal(effects / 2)
    chance = 1 / (1 + np.exp(-x - effects))
    return pd.DataFrame({"g": g, "x": x, "y": random.binomial(trials, chance), "chance": chance})


def test_the_correction_is_near_the_conditional_fit():
    table = panel(400, 4, trials=3)
    corrected = penglm("cbind(y, 3 - y) ~ x | g", table, "binomial", "none")
    rows = pd.concat([table.assign(y=table["y"] > each) for each in range(3)])
    exact = penglm("y ~ x | g", rows, "binomial", "none")
    close(corrected.coef(), exact.coef(), 0.01)
    close(corrected.confint(), exact.confint(), 0.01)
    assert "corrected for the bias" in sentences(corrected.summary())


def test_short_groups_get_no_interval_from_the_correction():
    fit = penglm("y ~ x | g", panel(300, 3), "binomial", "none", link="probit")
    with refuses("average 3.0 rows"):
        fit.infer()
    assert "too biased for intervals" in sentences(fit.summary())


def test_an_average_counts_the_dropped_groups():
    table = panel(2000, 4).eval("half = g % 2")
    fit = penglm("y ~ x | g", table, "binomial", "none")
    assert fit.nobs < 0.8 * len(table)
    change = fit.predict(table.assign(x=table["x"] + 1), type="response") - fit.predict(table, type="response")
    close(fit.avg_comparisons("x", by="half").tidy()["estimate"], change.groupby(table["half"]).mean())
    close(fit.avg_predictions().tidy()["estimate"], table["y"].mean())
    close(fit.avg_slopes("x").tidy()["estimate"], (table["chance"] * (1 - table["chance"])).mean(), 0.3)


def test_double_selection_and_the_bootstrap_are_conditional_too():
    table = panel(300, 2)
    fit = penglm("y ~ x | g", table, "binomial", "none")
    with warns("biases this fit's slopes"):
        lasso = fit.update(penalty="lasso", nlambda=2)
    pd.testing.assert_frame_equal(lasso.infer().tidy(), fit.infer().tidy())
    close(fit.bootstrap(n=60).draws.median(), fit.coef(), 0.1)
    assert fit.update(". ~ . + cluster(g)").validate(method="boot", n=2).table["validated"].notna().any()


def test_a_weight_for_each_group_is_as_copies_of_it():
    table = panel(100, 3).eval("w = 1 + g % 2")
    copies = pd.concat([table, table.query("w == 2").eval("g = -g")])
    weighted, copied = (
        penglm("y ~ x | g", table, "binomial", "none", weights="w"),
        penglm("y ~ x | g", copies, "binomial", "none"),
    )
    close([*weighted.coef(), weighted.logLik()], [*copied.coef(), copied.logLik()], 1e-6)
    close(weighted.update(weights=100 * table["w"]).confint(), weighted.confint(), 1e-5)
    with warns("takes them as counts"):
        weighted.update(weights=1 + np.arange(300) % 2)


@pytest.mark.parametrize("trials", [1, 3])
def test_sampling_weights_of_trials_are_those_of_their_rows(trials):
    table = panel(40, 8, trials).assign(w=np.random.default_rng(1).lognormal(0, 0.5, 320))
    rows = table.loc[table.index.repeat(trials)]
    rows = rows.assign(y=np.tile(np.arange(trials), 320) < rows["y"])
    grouped = penglm(f"cbind(y, {trials} - y) ~ x | g", table, "binomial", "none", weights="w")
    close(grouped.coef(), penglm("y ~ x | g", rows, "binomial", "none", weights="w").coef(), 1e-6)
