"""REML where it is hard: several minima, skewed families, little noise and few events."""

import json

import numpy as np
import pandas as pd
import pytest

from penreg import load_data, penglm, penlm
from penreg.posterior.reml import Reml
from tests.support import REFERENCE, cases, close, refuses, warns

BY_NAME = {case["name"]: case for case in json.loads((REFERENCE / "reml.json").read_text("utf-8"))}


def fit_case(case, **changes):
    table = pd.DataFrame(case["data"]).assign(**changes)
    return penglm(case["formula"], table, penalty="none", weights="w", **case["args"])


@cases("reml")
def test_fits_are_mgcvs(case, by_reml):
    fit = fit_case(case)
    close(fit.predict(type="link")[:20], case["link"], atol=1e-3)
    close(fit.smooths()["edf"], case["edf"], 1e-3)
    close(fit.infer().tidy()["std_error"][0], case["error"], 1e-3)
    if case["sd"]:
        close(fit.smooths()["sd"].iloc[-1], case["sd"], 1e-3)
    if case["theta"]:
        close(fit._model.loss.given_theta, case["theta"], 2e-3)


def test_tweedies_weights_have_no_unit():
    case, weights = BY_NAME["Tweedie 1.5"], 1 + np.arange(150) % 3
    close(fit_case(case, w=weights / 7).fitted(), fit_case(case, w=3000 * weights).fitted(), 1e-3)


def test_a_variance_is_at_the_lower_of_two_minima():
    case = BY_NAME["unequal groups"]
    fit = penlm("y ~ (1 | g)", pd.DataFrame(case["table"]), "none")
    edf, sd = fit.smooths().iloc[0, :2]
    close(sd / np.sqrt((fit.residuals() ** 2).sum() / (fit.nobs - 1 - edf)), case["ratio"], atol=0.002)


@pytest.mark.parametrize("variables", ["x, z", "z, x"])
def test_knots_cover_a_grid(variables):
    x, z = (each.ravel() for each in np.meshgrid(np.linspace(0, 1, 2000), np.linspace(0, 1, 5)))
    truth = np.sin(4 * x) * np.cos(4 * z)
    table = pd.DataFrame({"x": x, "z": z, "y": truth + 0.2 * np.random.default_rng(0).standard_normal(len(x))})
    assert np.std(penlm(f"y ~ s({variables}, k = 40)", table, "none").fitted() - truth) < 0.03


def quiet_groups(noise):
    """Twenty groups of unequal sizes, with a column z that is constant within them."""
    random = np.random.default_rng(0)
    g = np.repeat(np.arange(20), 5 + np.arange(20))
    (x, error), (z, effect) = random.standard_normal((2, len(g))), random.standard_normal((2, 20))
    return pd.DataFrame({"g": g, "x": x, "z": z[g], "y": 3 + x + z[g] + effect[g] + noise * error})


@pytest.mark.parametrize("noise", [1e-5, 1e-6, 1e-8])
def test_with_little_noise_the_groups_are_a_regression_of_their_own(noise):
    table = quiet_groups(noise)
    fit = penlm("y ~ z + x + (1 | g)", table, "none")
    between = penlm("y ~ z", table.assign(y=table["y"] - table["x"]).groupby("g").mean(), "none")
    close(fit.smooths()["sd"], np.sqrt((between.residuals() ** 2).sum() / 18), 1e-4)
    close(*(each.infer().tidy()[["estimate", "std_error"]][:2] for each in (fit, between)), 1e-4)
    close(fit.ranef()["estimate"], between.residuals(), atol=1e-4)
    more, within = (penlm(f"y ~ x + poly(x^2, 5) {bar}", table, "none") for bar in ("+ (1 | g)", "| g"))
    close(more.residuals(), within.residuals(), atol=noise / 1000)
    close(*(each.infer("x", vcov="classical").tidy()["std_error"] for each in (more, within)), 1e-4)


def test_no_noise_is_refused_and_too_little_is_said():
    table = quiet_groups(0).assign(h=lambda t: t.index % 7)
    with refuses("fit the response exactly"):
        penlm("y ~ x + (1 | g)", table, "none")
    with warns("did not converge"):
        penlm("y + sin(h) ~ x + (1 | g) + (1 | h)", table.assign(y=quiet_groups(1e-9)["y"]), "none")


def test_cox_curves_by_a_factor_settle_in_few_steps(monkeypatch):
    steps, derivatives = [], Reml.derivatives
    monkeypatch.setattr(Reml, "derivatives", lambda *given: steps.append(1) or derivatives(*given))
    table = load_data("lung").assign(f=lambda t: pd.Categorical(t["sex"]))
    fit = penglm("Surv(time, status) ~ s(wt.loss, by = f) + f", table, "cox", "none", cox_ties="breslow")
    close(fit.smooths()["edf"], BY_NAME["Cox"]["by"], 0.01)
    assert len(steps) < 40


def test_a_singular_observed_hessian_does_not_trap_the_search(by_reml):
    """A skewed Gamma with the identity link is far from convex. Laplace's criterion falls without limit at a fold."""
    random = np.random.default_rng(1)
    x, g = random.random(100), np.arange(100) % 10
    mean = np.exp(np.sin(6 * x) + random.standard_normal(10)[g] / 2)
    table = pd.DataFrame({"x": x, "g": g, "y": random.gamma(0.7, mean / 0.7)})
    with warns("variances did not converge"):
        fit = penglm("y ~ s(x) + (1 | g)", table, "Gamma", "none", link="identity")
    assert fit.smooths()["edf"].iloc[0] > 3 and 0.1 < fit.smooths()["sd"].iloc[1] < 1


def test_a_paths_smoothness_is_estimated_beside_the_columns_that_matter():
    """Left out, their share of the response would pass for noise, and hide the curve and the groups."""
    random = np.random.default_rng(0)
    v, x, g = random.standard_normal((200, 12)), random.random(200), np.arange(200) % 20
    y = 5 * v[:, :3].sum(axis=1) + np.sin(9 * x) + random.standard_normal(20)[g] + random.standard_normal(200) / 2
    table = pd.DataFrame(v).add_prefix("v").assign(x=x, g=g, y=y)
    path, oracle = penlm("y ~ . + s(x) + (1 | g)", table), penlm("y ~ v0 + v1 + v2 + s(x) + (1 | g)", table, "none")
    found = path.smooths(path.lambdas[-1])
    close(found["edf"], oracle.smooths()["edf"], 0.05)
    close(found["sd"].iloc[-1], oracle.smooths()["sd"].iloc[-1], 0.05)


def test_random_effects_alone_have_errors(known_strengths):
    table = load_data("lung").assign(g=lambda t: t["ph.ecog"].fillna(0).astype(int))
    fit = penglm("Surv(time, status) ~ (1 | g)", table, "cox", "none", cox_ties="breslow")
    close(fit.ranef()["std_error"], [0.2705, 0.26366, 0.2699, 0.41767], 1e-3)  # mgcv's cox.ph
    assert "(1 | g)" in str(fit.summary()) and fit.effect("g")["lwr"].notna().all()
