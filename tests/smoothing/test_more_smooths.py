"""Tensors, the other bases, random curves, Tweedie's power and absorbed effects beside smooths, against mgcv."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from penreg import fit_matrix, penglm, penlm
from penreg.model.posterior import IntervalRequest
from penreg.prediction.smooth_parts import smooth_parts
from tests.support import close, reference, refuses, reloaded, warns

MGCV = reference("more_smooths")
TABLE = pd.DataFrame(MGCV["table"])


@pytest.mark.parametrize("case", MGCV["cases"], ids=lambda case: f"{case['family']}: {case['formula']}")
def test_fits_tests_and_checks_are_mgcvs(case, tmp_path):
    arguments = {"weights": "w" if case["weights"] else None, "link": "log" if case["family"] == "Gamma" else None}
    fit, new = penglm(case["formula"], TABLE, case["family"], "none", **arguments), TABLE.iloc[MGCV["rows"]]
    new = new.assign(x=[-0.1, 1.1, *new["x"][2:]])
    close(reloaded(fit, tmp_path).predict(new), case["link"], atol=case["tolerance"] * np.std(case["link"]))
    found, checks, expected = fit.smooths(), fit.k_check(), np.array(case["k_check"])
    assert list(found.index) == list(checks.index) == case["labels"]
    close(found["edf"], case["edf"], atol=0.02)
    close(fit.logLik(), case["logLik"], atol=0.05)
    close(fit.AIC(), case["AIC"], atol=2)  # the last part of mgcv's correction depends on its basis
    classical = fit.infer(vcov="classical")
    close(classical.tidy().set_index("term")["std_error"]["u"], case["error_of_u"], 1e-3)
    tested = [label for label in case["labels"] if not label.endswith((",g)", ",h)"))]
    close(classical.anova()["p_value"][tested], case["p"][: len(tested)], 0.02, 1e-4)
    close(checks[["k", "edf", "k_index"]], expected[:, :3], atol=0.02)
    close(checks["p_value"], expected[:, 3], atol=0.1)  # both are from random shuffles
    if case["power"]:
        close(fit.var_power, case["power"], atol=1e-3)
    if curve := case["curve"]:
        part = smooth_parts(fit._model, fit._model.path, True, IntervalRequest())[0][0]
        close(np.interp(curve["x"], part.grids[0], part.values), curve["fit"], atol=0.005)
        if not case["weights"] and case["family"] in ("gaussian", "poisson", "binomial"):
            close(part.residuals[:10], curve["residuals"], atol=0.03)
        if "|" not in case["formula"]:  # whose errors are clustered
            half_width = np.interp(curve["x"], part.grids[0], part.limits[1] - part.values)
            assert (half_width / 1.96 / curve["se"] > 0.99).all()
            assert half_width.mean() / 1.98 / np.mean(curve["se"]) > 1.03  # it allows for the smoothness


def test_a_power_is_estimated_without_smooths_and_from_a_matrix(tmp_path):
    fit = penglm("amount ~ x + u", TABLE, "tw", "none")
    close([reloaded(fit, tmp_path).var_power, *fit.coef()], [MGCV["plain"]["power"], *MGCV["plain"]["coef"]], 1e-3)
    close(fit_matrix(TABLE[["x", "u"]], TABLE["amount"], "tw", "none").var_power, fit.var_power)
    assert f"power {fit.var_power:.3f}, which REML estimated" in str(fit.summary())
    assert penglm("amount ~ x", TABLE, "tweedie", "none", var_power=1.2).var_power == 1.2
    assert penlm("y ~ x", TABLE, "none").var_power is None
    with refuses('only with penalty="none"'):
        penglm("amount ~ x + u", TABLE, "tw")


@pytest.mark.parametrize("response, family", [("y", "gaussian"), ("count", "poisson")])
def test_absorbed_effects_equal_dummies_beside_a_lasso_and_with_singletons(response, family):
    table = TABLE.assign(g=["alone", *TABLE["g"][1:]], count=TABLE["count"] + 1)
    absorbed = penglm(f"{response} ~ s(x, by = h, k = 4) + u | g + h", table, family, "none")
    dummies = penglm(f"{response} ~ s(x, by = h, k = 4) + u + g + h", table, family, "none")
    close(absorbed.fitted(), dummies.fitted(), atol=1e-3)
    close(absorbed.AIC(), dummies.AIC(), atol=1e-2)
    assert "clustered on" in str(absorbed.summary())
    path = penglm(
        f"{response} ~ s(x) + u + v | g",
        table.assign(v=np.arange(300) % 7),
        family,
        lambda_=[10],
        penalty_factor={"u": 0},
    )
    close(path.fitted(), penglm(f"{response} ~ s(x) + u + g", table, family, "none").fitted(), atol=1e-3)


def test_short_binomial_groups_beside_a_smooth_are_warned_of():
    with warns("groups average .* trials"):
        fit = penglm("event ~ s(x) + u | id", TABLE.assign(id=np.arange(300) // 6), "binomial", "none")
    assert "no correction for bias" in " ".join(str(fit.summary()).split())


def test_a_summary_keeps_the_fraction_of_its_degrees_of_freedom():
    fit = penlm("y ~ s(x) + u | g", TABLE, "none")
    close(fit.summary().coefficients["df"], fit.infer().tidy()["df"])


def test_random_curves_are_a_mixed_model_with_three_variances():
    fit = penlm('y ~ u + s(g, z, bs = "fs", k = 5)', TABLE, "none")
    variances, term = fit.VarCorr(), fit._model.layout.groupings[0]
    assert list(variances["var1"][:3]) == ["(Intercept)", "z", "(Curve)"] and len(variances) == 5
    columns, same = term.smooth.at(TABLE["z"].to_numpy()[None]), np.equal.outer(*2 * [TABLE["g"].to_numpy()])
    close((columns[:2] ** 2).mean(axis=1), 1)
    covariance = np.diag(variances["vcov"].to_numpy()[[0, 1, 2, 2, 2]])
    covariance[0, 1] = covariance[1, 0] = variances["vcov"][3]
    of_curves = same * (columns.T @ covariance @ columns)
    precision, x = np.linalg.inv(of_curves + variances["vcov"][4] * np.eye(300)), fit.model_matrix().to_numpy()
    coef = np.linalg.solve(x.T @ precision @ x, x.T @ precision @ TABLE["y"])
    close(fit.coef(), coef, 1e-5)
    close(fit.fitted(), x @ coef + of_curves @ precision @ (TABLE["y"] - x @ coef), atol=1e-5)
    close(fit.predict(TABLE.assign(g="new")), x @ coef, atol=1e-5)
    close(penlm('y ~ u + s(I(7 * z), g, bs = "fs", k = 5)', TABLE, "none").fitted(), fit.fitted(), atol=1e-5)
    assert fit.infer().tidy()["df"][0] == 14  # the intercept rests on the groups


def test_random_curves_group_the_folds():
    cv = penlm('y ~ u + x + s(z, g, bs = "fs", k = 4)', TABLE, nlambda=5).cv(nfolds=3)
    assert (pd.Series(np.ravel(cv.foldid)).groupby(TABLE["g"]).nunique() == 1).all()


def test_too_many_random_curves_are_refused():
    table = pd.DataFrame({"y": np.arange(24_000) % 7, "x": np.arange(24_000) % 101, "g": np.arange(24_000) // 2})
    with refuses("12,000 levels, and with k = 30 the limit is 11,111"):
        penlm('y ~ s(x, g, bs = "fs", k = 30)', table, "none")


def test_a_period_that_was_not_given_is_stated():
    fit = penlm('y ~ s(t, bs = "cc")', TABLE, "none")
    low, high = TABLE["t"].agg(["min", "max"])
    assert f"range of t, so {low:g} and {high:g} are one point" in " ".join(str(fit.summary()).split())
    close(np.diff(fit.predict({"t": [low, high]})), 0, atol=1e-10)


def test_a_shrinkage_basis_lets_a_useless_term_vanish():
    useless = TABLE.assign(y=np.tile([1.0, -1.0], 150), x=np.repeat(stats.norm.ppf(np.linspace(0.01, 0.99, 150)), 2))
    for basis, edf in {"cs": 0, "ts": 0, "cr": 1}.items():
        close(penlm(f'y ~ s(x, bs = "{basis}")', useless, "none").smooths()["edf"], edf, atol=1e-3)


def test_a_function_named_ti_keeps_its_meaning():
    def ti(x):
        return 2 * x

    close(penlm("y ~ ti(x)", TABLE, "none").coef().iloc[1], penlm("y ~ x", TABLE, "none").coef().iloc[1] / 2)


@pytest.mark.parametrize(
    "side, message",
    [
        ("te(x, z, t, u)", "up to three"),
        ("te(x, z, t, k = 8)", "512 functions, and the limit is 500"),
        ("ti(x, z, k = c(4, 4, 4))", "k has 3 values"),
        ('te(x, z, t, bs = "cs")', "select=True"),
        ('s(x, z, bs = "ps")', "takes one variable"),
        ('s(x, bs = "ds")', 'Use bs = "tp"'),
        ('s(x, g, bs = "sz")', 'bs = "fs"'),
        ("ti(x, z, mc = c(0, 1))", "add each main effect"),
        ("ti(x, z):u", "a smooth in an interaction"),
        ('s(x, bs = "fs")', "a number, a factor and k"),
        ('s(x, g, bs = "fs") + (u | h)', r"Write \(u \|\| h\)"),
        ('s(x, g, bs = "fs") | h', "not offered beside random effects"),
    ],
)
def test_what_is_not_offered_names_the_nearest_thing(side, message):
    with refuses(message):
        penlm(f"y ~ {side}", TABLE, "none")


def test_the_level_that_gives_up_its_straight_part_is_named():
    summary = " ".join(str(penlm("y ~ s(x) + s(x, by = f) + f", TABLE, "none").summary()).split())
    assert "hold the straight part of 's(x):fc'," in summary
