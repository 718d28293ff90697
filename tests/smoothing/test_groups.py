"""Random and absorbed effects, against lme4, pyfixest, and the same models with dummies."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from penreg import modelsummary, penglm, penlm
from tests.support import cases, close, refuses, reloaded, warns, with_weights

pytestmark = pytest.mark.filterwarnings("ignore:.*(lambda.min is the last|average .* rows)")


def panel(n=400, groups=30, seed=0):
    """Unbalanced, with a column far from zero."""
    random = np.random.default_rng(seed)
    g, t = random.integers(groups, size=n), random.integers(4, size=n)
    effect, x = random.standard_normal(groups)[g], random.standard_normal((n, 4))
    x[:, 0] += effect
    eta = 0.5 * x[:, 0] - 0.3 * x[:, 1] + effect / 2 + t / 4
    responses = {
        "y": eta + random.standard_normal(n),
        "count": random.poisson(np.exp(eta)),
        "event": random.logistic(size=n) < eta,
    }
    others = {"g": g, "t": t, "w": random.integers(1, 4, n), "o": random.random(n) / 2}
    return pd.DataFrame(x + np.array([0, 1000, 0, 0]), columns=list("abcd")).assign(**responses, **others)


@cases("mixed")
def test_least_squares_is_lmers(case, tmp_path):
    fit = penlm(case["formula"], with_weights(case["data"]), "none", weights="w" if case["weights"] else None)
    loaded = reloaded(fit, tmp_path)
    close(loaded.infer().tidy()[["estimate", "std_error"]].T, [case["coef"], case["errors"]], 1e-4)
    close(np.sort(loaded.smooths()["sd"]), case["sd"], 1e-4)
    terms = [f"({'1' if x == '(Intercept)' else f'0 + {x}'} | {g})" for x, g in zip(case["slopes"], case["groups"])]
    effects = loaded.ranef().set_index(["term", "level"])
    close(effects.loc[list(zip(terms, case["levels"])), "estimate"], case["effects"], 1e-3, 1e-6)
    close(effects["std_error"], fit.ranef()["std_error"])


def test_errors_with_random_effects_are_those_of_the_whole_posterior(known_strengths):
    table = panel()
    fit = penlm("y ~ a + b + (a || g) + (1 | t) + offset(o)", table, "none", weights="w")
    by_g, by_t = (pd.get_dummies(table[name]).to_numpy(float) for name in "gt")
    x = np.hstack([fit.model_matrix(), by_g, by_g * table[["a"]].to_numpy(), by_t])
    edf, sd = fit.smooths()[["edf", "sd"]].to_numpy().T
    df, is_real = 400 - 3 - edf.sum(), np.repeat([True, *(sd > 0)], [3, 30, 30, 4])
    variance = table["w"] @ fit.residuals() ** 2 / df
    x, ridge = x[:, is_real], np.repeat([0, *(1 / sd[sd > 0] ** 2)], np.array([3, 30, 30, 4])[[True, *(sd > 0)]])
    covariance = np.linalg.inv(x.T * table["w"].to_numpy() @ x / variance + np.diag(ridge))
    close(fit.ranef()["std_error"][is_real[3:]], np.sqrt(covariance.diagonal())[3:], 1e-3)
    limits = fit.predict(table, interval="confidence")
    close(limits["upr"] - limits["fit"], stats.t.isf(0.025, df) * np.sqrt((x @ covariance * x).sum(axis=1)), 1e-3)


def test_clustered_errors_are_the_marginal_models_sandwich():
    table = panel().assign(site=lambda t: t["g"] // 1)
    fit = penlm("y ~ a + (1 | g)", table, "none")
    x, same = fit.model_matrix().to_numpy(), (table["g"].to_numpy()[:, None] == table["g"].to_numpy()).astype(float)
    variance = (fit.residuals() ** 2).sum() / (398 - fit.smooths()["edf"].iloc[0])
    weighted = np.linalg.solve(variance * np.eye(400) + fit.smooths()["sd"].iloc[0] ** 2 * same, x)
    scores, bread = (
        weighted * (table["y"] - fit.predict(random=False)).to_numpy()[:, None],
        np.linalg.inv(x.T @ weighted),
    )
    close(
        fit.infer(vcov="HC1", cluster="site").vcov(),
        bread @ scores.T @ same @ scores @ bread * 30 / 29 * 399 / 398,
        1e-4,
    )
    for arguments in ({"vcov": "HC1"}, {"cluster": "t"}):
        with refuses("groups nest"):
            fit.infer(**arguments)


@pytest.mark.parametrize("penalty", ["none", "lasso"])
def test_new_groups_have_no_effect_and_wider_intervals(penalty):
    table = panel()
    fit = penlm("y ~ a + b + c + (1 | g)", table, penalty, lambda_=None if penalty == "none" else 0.01)
    new = table.iloc[[0, 0, 0]].assign(g=[table["g"][0], 999, np.nan])
    population, effects = fit.predict(new.drop(columns="g"), random=False), fit.ranef().set_index("level")["estimate"]
    close(fit.predict(new), population + np.array([effects[str(table["g"][0])], 0, 0]))
    widths = fit.predict(new, interval="prediction").eval("upr - lwr").to_numpy()
    assert widths[0] < widths[1] == widths[2]
    close(fit.effect("g")["fit"] - fit.effect("a", at={"a": table["a"].median()})["fit"][0], effects, atol=1e-9)
    assert np.all(np.diff(fit.plot_effect("g").lines[0].get_xdata()) >= 0)
    with refuses("random=False"):
        fit.predict(new.drop(columns="g"))


def test_edges_of_random_effects(birthwt):
    table = panel().assign(row=np.arange(400), one="x")
    table["flat"] = table["y"] - table.groupby("t")["y"].transform("mean")
    fit = penlm("flat ~ 1 + (1 | t)", table, "none")
    assert fit.smooths().iloc[0, :2].tolist() == [0, 0] and not fit.ranef()["estimate"].any()
    assert "estimated as zero" in str(fit.summary()) and "Satterthwaite" in " ".join(str(fit.infer()).split())
    for right, message in [
        ("(1 | row)", "every row"),
        ("(1 | one)", "single level"),
        ("a | row", "every row"),
    ]:
        with refuses(message):
            penlm(f"y ~ {right}", table, "none")
    wide = pd.DataFrame({"y": np.sin(np.arange(20_000)), "a": np.arange(20_000) % 5000, "b": np.arange(20_000) // 5})
    with refuses("limit is 3,000"):
        penlm("y ~ (1 | a) + (1 | b)", wide)


@settings(max_examples=9)
@given(st.integers(0, 1000), st.sampled_from([("y", "gaussian"), ("count", "poisson")]))
def test_absorbed_effects_are_dummies(seed, model):
    table, (response, family) = panel(seed=seed, groups=20), model
    table.loc[5, "a"] = np.nan
    fit = penglm(f"{response} ~ a + b + offset(o) | g + t", table, family, "none", weights="w")
    kept = table.loc[fit.fitted().index]
    dummies = penglm(f"{response} ~ a + b + offset(o) + factor(g) + factor(t) - 1", kept, family, "none", weights="w")
    for vcov in ("classical", "HC0", "HC1"):
        ours, theirs = (each.infer(["a", "b"], vcov=vcov).tidy().iloc[:, 1:] for each in (fit, dummies))
        close(ours, theirs, 1e-4, 1e-12)
    close(fit.predict(kept), dummies.predict(), atol=1e-5)
    close(fit.absorbed()["estimate"], np.insert(dummies.coef().to_numpy()[2:], -3, 0), 1e-4, 1e-2)
    close([fit.logLik(), fit.AIC(), fit.BIC()], [dummies.logLik(), dummies.AIC(), dummies.BIC()])


@cases("absorbed")
@pytest.mark.filterwarnings("ignore:.*negative eigenvalues")
def test_clustered_errors_are_pyfixests(case, tmp_path):
    table = with_weights("guns").assign(region=lambda t: pd.factorize(t["state"])[0] // 2)
    table = table[(np.arange(len(table)) % 7 != 0) & ((table["state"] != "Ohio") | (table["year"] == 1990))]
    formula = case["formula"].replace("|", f"+ cluster({', '.join(case['clusters'])}) |")
    fit = penglm(formula, table, case["family"], "none", weights="w" if case["weights"] else None)
    found = fit.infer(vcov="HC1").tidy()
    close(reloaded(fit, tmp_path).confint(), fit.confint())
    close(found[["estimate", "std_error", "p_value"]].T, [case["coef"], case["errors"], case["p"]], 1e-4)
    close(
        fit.update(case["formula"]).infer(vcov="HC1", cluster=case["clusters"]).tidy()["std_error"], found["std_error"]
    )


def test_two_way_clusters_are_the_sum_of_three_sandwiches():
    table = panel(groups=25).assign(h=np.arange(400) % 20, cell=lambda t: t["g"] * 20 + t["h"])
    fit = penglm("count ~ a + c", table, "poisson", "none")
    first, second, both = (fit.infer(vcov="HC1", cluster=name).vcov() for name in ("g", "h", "cell"))
    close(fit.infer(cluster=["g", "h"]).vcov(), first + second - both)
    with refuses("two-way"):
        fit.infer(cluster=["g", "h"], vcov="HC3")
    with warns("negative eigenvalues"):
        assert np.linalg.eigvalsh(fit.update(". ~ . + factor(h)").infer(cluster=["g", "h"]).vcov())[0] > -1e-12


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
def test_a_path_with_absorbed_effects_is_that_with_free_dummies(response, family, tmp_path):
    table = panel()
    fit = penglm(f"{response} ~ a + b + c + d | g + t", table, family, weights="w", nlambda=8)
    table, s = table.loc[fit.fitted(fit.lambdas[0]).index], fit.lambdas[2]
    x = pd.concat(
        {name: penlm(f"{name} ~ factor(g) + factor(t)", table, "none", weights="w").residuals() for name in "abcd"},
        axis=1,
    )
    share = table["w"] / table["w"].sum()
    residuals = share * fit.residuals(s, type="response")
    scores = x.T @ residuals / np.sqrt(share @ x**2)
    close(scores[fit.selected(s)], s * np.sign(fit.coef(s)[fit.selected(s)]), 1e-5)
    close(residuals.groupby(table["g"]).sum(), 0, atol=1e-8)
    assert scores.abs().max() <= s * (1 + 1e-5)
    close(fit.criteria()["edf"], fit.df + table["g"].nunique() + 2)
    close(reloaded(fit, tmp_path).predict(table, "min"), fit.predict(s="min"), atol=1e-9)


def test_double_selection_beside_absorbed_effects_keeps_the_confounder():
    table = panel(1200, 600).assign(d=lambda t: t["d"] + t["a"], a=lambda t: t["a"] + 100 * t["g"])
    found = penlm("y ~ d + a + b + c + cluster(g) | g", table).infer("d")
    full = penlm("y ~ d + a + b + cluster(g) | g", table, "none").infer("d").tidy()
    assert {"a", "b"} <= set(found.controls("d"))
    close(found.tidy()[["estimate", "std_error"]], full[["estimate", "std_error"]], 0.03, 0.003)
    close(penlm("y ~ d + a + b + c | g", table).infer("d").tidy()["std_error"], full["std_error"], 0.15)


def test_edges_of_absorbed_effects():
    table = panel().assign(between=lambda t: t["g"] ** 2)
    with warns("explain 'between' wholly"):
        assert np.isnan(penlm("y ~ a + between | g", table, "none").coef()["between"])
    with refuses("explain the response wholly"):
        penlm("between ~ a | g", table, "none")
    zeros = penglm("count ~ a | g", table.assign(count=table["count"].where(table["g"] > 1, 0)), "poisson", "none")
    assert f"{(table['g'] < 2).sum()} dropped, in 2 groups" in str(zeros.summary())
    fit, new = penlm("y ~ a | g + t", table, "none"), table[:1].assign(g=99)
    assert fit.update(". ~ . + b").formula == "y ~ a + b | g + t" and fit.update(". ~ . | g^t").formula == "y ~ a | g^t"
    with refuses("training rows lacked"):
        fit.predict(new)
    with warns("average"):
        close(
            fit.predict(new, unseen="average"),
            fit.predict(table[:1].iloc[[0] * 400].assign(g=table["g"].to_numpy())).mean(),
        )
    with warns("no prediction"):
        assert fit.predict(new, unseen="na").isna().all()
    with refuses("absorbed"):
        fit.predict(table, interval="confidence")
    close(
        fit.effect("a", ref=0, at={"a": 1})[["fit", "lwr", "upr"]],
        fit.infer().tidy()[["estimate", "conf_low", "conf_high"]],
    )
    assert "Within R-squared" in str(modelsummary([fit])) and "lwr" not in fit.effect("a")
