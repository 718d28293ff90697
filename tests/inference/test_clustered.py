"""CR2 against clubSandwich, and the clusters that absorbed effects get by default."""

import json

import numpy as np
import pandas as pd
import pytest

import penreg
from penreg import penglm, penlm
from tests.support import REFERENCE, close, refuses, sentences, warns

R = json.loads((REFERENCE / "intervals.json").read_text())["cr2"]
SHOWN = ["law", "income", "density"]
PLAIN = "law + income + density + era"
ABSORBED = "log(violent) ~ law + income + density + poly(afam, 2) + cluster(state) | state + year"


@pytest.fixture
def states(guns):
    return guns.assign(era=(guns["year"] // 6).astype("category"), small=np.arange(1, len(guns) + 1) // 3)


def thinned(guns):
    return guns[(guns["year"] * 7 + guns["state"].astype(str).str.len() * 3) % 5 > 1]


def check(fit, expected, rtol, joint="era", count=3, **errors):
    table, test = fit.infer(SHOWN[:count], **errors).tidy(), fit.infer(joint, **errors).anova().iloc[0]
    close(table["std_error"], expected["se"][:count], rtol)
    close(table["df"], expected["df"][:count], rtol)
    close(test[["statistic", "df_residual"]], np.take(expected["joint"], [0, 2]), 2 * rtol)
    close(np.log(test["p_value"]), np.log(expected["joint"][1]), 4 * rtol)


@pytest.mark.parametrize(
    ("name", "cluster", "weights"),
    [("plain", "state", None), ("weighted", "state", "population"), ("small", "small", None)],
)
def test_least_squares_is_clubsandwichs(states, name, cluster, weights):
    check(penlm(f"log(violent) ~ {PLAIN} + cluster({cluster})", states, "none", weights=weights), R[name], 1e-6)


@pytest.mark.parametrize(("name", "response"), [("logit", "murder > 7"), ("poisson", "round(murder)")])
def test_a_glm_is_near_clubsandwichs(states, name, response):
    fit = penglm(f"{response} ~ law + income + era", states, name.replace("logit", "binomial"), "none")
    check(fit, R[name], 0.02, count=2, cluster="state")


@pytest.mark.parametrize(("name", "weights"), [("dummies", None), ("weighted_dummies", "population")])
def test_absorbed_effects_give_the_errors_of_dummies(guns, name, weights):
    # With weights, clubSandwich inverts eigenvalues that are only rounding, which moves a few degrees of freedom.
    check(penlm(ABSORBED, thinned(guns), "none", weights=weights), R[name], 0.02 if weights else 1e-6, "poly(afam, 2)")


def test_large_absorbed_factors_and_many_clusters_are_approximated_well(states, monkeypatch):
    monkeypatch.setattr("penreg.posterior.absorbed.MOST_DUMMY_WORK", 0)
    table = penlm(ABSORBED, thinned(states), "none").infer(SHOWN).tidy()
    close(table["std_error"], R["dummies"]["se"], 0.01)
    close(table["df"][:2], R["dummies"]["df"][:2], 0.02)
    monkeypatch.setattr("penreg.posterior.clustered.MOST_SHARED", 8 * 8 * 100)
    monkeypatch.setattr("penreg.posterior.clustered.SLIGHT", 0.02)
    table = penlm(f"log(violent) ~ {PLAIN} + cluster(small)", states, "none").infer(SHOWN).tidy()
    close(table["std_error"], R["small"]["se"], 1e-6)
    close(table["df"], R["small"]["df"], 0.01)


def test_the_former_errors_are_there_by_name(guns, lung):
    fit = penlm("log(violent) ~ law + cluster(state)", guns, "none")
    assert fit.infer(vcov="HC1").tidy()["df"].tolist() == [50, 50]
    cox = penglm("Surv(time, status) ~ age + sex + cluster(inst)", lung.assign(inst=lung.index % 18), "cox", "none")
    with warns("only 18 clusters"):
        former = cox.infer(vcov="coxph").tidy()
    assert np.isinf(former["df"]).all() and (cox.infer().tidy()["std_error"] > former["std_error"]).all()
    with refuses("needs clusters"):
        penlm("log(violent) ~ law", guns, "none").infer(vcov="CR2")


@pytest.mark.parametrize("factors", ["state + year", "year + state"])
def test_absorbed_effects_cluster_on_the_factor_with_the_largest_errors(guns, factors):
    fit, named = (penlm(f"log(violent) ~ law{each} | {factors}", guns, "none") for each in ("", " + cluster(state)"))
    close(fit.confint(), named.confint())
    assert "clustered on state" in sentences(fit.summary())
    close(fit.summary().coefficients[["df", "Pr(>|t|)"]], fit.infer().tidy()[["df", "p_value"]])
    assert "of 51 groups" in str(fit.bootstrap(n=5))
    assert "classical" in str(fit.drop1())
    assert "robust (HC1)" in sentences(fit.infer(vcov="HC1"))
    lasso = penlm(f"log(violent) ~ law + income + density | {factors}", guns)
    assert "clustered on state" in sentences(lasso.infer("law"))


def test_small_absorbed_factors_get_robust_errors(birthwt):
    fit = penlm("bwt ~ lwt | race", birthwt, "none")
    close(fit.vcov(), fit.infer(vcov="HC1").vcov())


@pytest.mark.parametrize("most_work", [0, 10**9])
@pytest.mark.parametrize("cluster", ["", " + cluster(state)"])
def test_one_treated_cluster_has_no_interval(guns, most_work, cluster, monkeypatch):
    monkeypatch.setattr("penreg.posterior.absorbed.MOST_DUMMY_WORK", most_work)
    table = thinned(guns).eval("treated = state == 'Ohio' and year > 1988")
    fit = penlm(f"log(violent) ~ treated + income{cluster} | state + year", table, "none")
    with refuses("rests on one cluster"):
        fit.infer("treated")
    assert fit.infer("income").tidy().notna().all(axis=None)


def test_a_file_keeps_each_coefficients_degrees_of_freedom_and_no_sums(guns, tmp_path):
    fit = penlm("log(violent) ~ law + density + cluster(state)", guns, "none")
    fit.save(tmp_path / "model")
    loaded, rows = penreg.load(tmp_path / "model"), guns[::100]
    pd.testing.assert_frame_equal(loaded.infer().tidy(), fit.infer().tidy())
    pd.testing.assert_frame_equal(loaded.infer().anova(), fit.infer().anova())
    bound, exact = (each.avg_predictions(newdata=rows).tidy()["df"][0] for each in (loaded, fit))
    assert 1 < bound < exact
    close(*(each.avg_comparisons("law", newdata=rows).tidy()["df"] for each in (loaded, fit)))


@pytest.mark.parametrize("formula", ["x + s(z, k = 5)", "x + z + (1 | g)"])
def test_cr2_beside_own_terms_counts_few_treated_clusters(formula):
    random, g = np.random.default_rng(0), np.arange(400) // 10
    table = pd.DataFrame({"g": g, "x": g < 3, "z": random.random(400), "y": random.normal(random.normal(size=40)[g])})
    fit, plain = (penlm(f"y ~ {each} + cluster(g)", table, "none") for each in (formula, "x + z"))
    columns = ["std_error", "df"]
    close(fit.infer("x").tidy()[columns], plain.infer("x").tidy()[columns], 0.05)


def by_jackknife(fit, table, estimate):
    """The infinitesimal jackknife's error, by clusters."""
    parts = [
        (estimate(fit.update(weights=1 + 1e-4 * (table["id"] == each), tol=1e-9)) - estimate(fit)) / 1e-4
        for each in table["id"].unique()
    ]
    return np.sqrt(np.sum(np.square(parts), axis=0) * len(parts) / (len(parts) - 1))


@pytest.mark.parametrize("left", ["Surv(time, event)", "Surv(start, time, event)"])
def test_a_clustered_cox_curve_has_the_jackknifes_error(left):
    random, ids = np.random.default_rng(1), np.arange(240) // 6
    table = pd.DataFrame({"id": ids, "x": random.normal(size=240), "arm": np.arange(240) % 2})
    table["time"] = np.ceil(20 * random.exponential(np.exp(random.normal(size=40)[ids] - table["x"] / 2))) / 20
    table = table.assign(event=random.random(240) < 0.8, start=table["time"] * random.random(240) ** 4 - 0.01)
    fit = penglm(f"{left} ~ x + strata(arm) + cluster(id)", table, "cox", "none", tol=1e-9)
    new, times = {"x": [0.5, -1], "arm": [0, 1]}, [0.4, 1.5]

    def estimate(each):
        return np.append(np.log(each.survival(new, times=times).T), each.avg_predictions(times=1).tidy()["estimate"])

    expected, asked = by_jackknife(fit, table, estimate), {"vcov": "HC0"}
    limits = fit.survival(new, times=times, interval="confidence", **asked)
    close(np.log(limits["fit"] / limits["lwr"]) / 1.959964, expected[:-1], 0.01)
    close(fit.avg_predictions(times=1, **asked).tidy()["std_error"], expected[-1], 0.02)
