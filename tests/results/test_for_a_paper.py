"""What a reader copies from a mixed model, a GAM or a wide lasso."""

import json

import numpy as np
import pandas as pd
import pytest

from penreg import anova, load_data, modelsummary, penglm, penlm
from penreg.validation.curves import local_lines
from tests.support import REFERENCE, close, refuses, reloaded

IN_R = json.loads((REFERENCE / "readers.json").read_text())
BLUES = load_data("blues").dropna()


def words(shown):
    return " ".join(str(shown).split())


@pytest.fixture(scope="module")
def trial():
    return penlm("bdi ~ baseline + month * treatment + (month | patient)", BLUES, "none")


def test_slopes_of_adjusted_means_are_emtrends(trial, tmp_path):
    fit = trial.update(". ~ . + I(month^2) + drug")
    slopes = fit.emmeans("treatment", slope="month")
    close(slopes.tidy()[["estimate", "std_error", "df"]].T, list(IN_R["slopes"].values()), 2e-3)
    difference = np.ravel(list(IN_R["difference"].values())) * [-1, 1, 1]  # emmeans takes the later from the earlier
    close(slopes.pairs().tidy().loc[0, ["estimate", "std_error", "p_value"]], difference, 2e-3)
    assert "Adjusted slopes" in str(slopes.summary()) and "slope in month" in str(slopes.summary())
    close(reloaded(fit, tmp_path).emmeans("treatment", slope="month").tidy()["std_error"], slopes.tidy()["std_error"])
    for wrong in ({"slope": "drug"}, {"slope": "month", "by": "month"}, {"slope": "month", "type": "response"}):
        with refuses("slope must name a column of numbers"):
            fit.emmeans("treatment", **wrong)


@pytest.mark.parametrize(
    ("formula", "family"), [("bdi ~ month * treatment | drug", "gaussian"), ("bdi > 9 ~ month * treatment", "binomial")]
)
def test_a_straight_slope_is_its_coefficient(formula, family):
    fit = penglm(formula, BLUES, family, "none")
    found, table = fit.emmeans("treatment", slope="month", at={"month": 3}), fit.infer().tidy().set_index("term")
    close(found.tidy().loc[0, ["estimate", "std_error"]], table.loc["month", ["estimate", "std_error"]])
    close(found.pairs().tidy()["estimate"], table["estimate"].iloc[-1])


def test_inflation_beside_random_effects_is_cars(trial):
    close(trial.vif(), IN_R["vif"], 1e-3)


def test_a_mixed_models_table_has_its_variances(trial):
    table, spread = words(modelsummary([trial])), trial.VarCorr()["sdcor"]
    assert f"SD patient: month {spread[1]:.4g}" in table and f"SD Residual {spread[3]:.4g}" in table
    assert "Levels of patient 97" in table and "R-squared, marginal" in table and "maximum likelihood" in table


def test_apparent_scores_are_for_the_same_task_as_validated_ones(trial):
    errors = BLUES["bdi"] - trial.predict(BLUES, random=False)
    close(trial.validate(nfolds=3).table.loc["mse", "apparent"], (errors**2).mean())


def test_fits_on_other_rows_are_counted_in_their_order(trial):
    larger = penlm("bdi ~ baseline + month", BLUES[:200], "none")
    with refuses("Fits 2 and 1 are not on the same rows: they use 280 and 200"):
        anova(larger, penlm("bdi ~ month", BLUES, "none"))


def test_a_report_takes_a_table_of_tests(trial, tmp_path):
    trial.report(file := tmp_path / "trial.html", include=[trial.infer().anova(type=3), pd.DataFrame({"<b>": ["<i>"]})])
    page = file.read_text("utf-8")
    assert "Type III tests" in page and "&lt;b&gt;" in page and "&lt;i&gt;" in page


def test_a_gams_summary_has_mgcvs_scatter(birthwt, tmp_path):
    fit = penlm("bwt ~ smoke + s(lwt)", birthwt, "none")
    line = f"deviation: {IN_R['sigma']:.4g}, on {IN_R['df']:.1f} degrees of freedom. Adjusted R-squared: "
    assert f"{line}{IN_R['adjusted']:.3f}" in words(fit.summary()) == words(reloaded(fit, tmp_path).summary())
    assert "less the intercept" in str(fit.summary()) and "---" not in fit.summary().to_latex()
    counts = penglm("ftv ~ smoke + s(age)", birthwt, "poisson", "none")
    assert f"Pearson dispersion: {IN_R['pearson']:.2f}." in str(counts.summary())


def test_a_difference_of_curves_is_drawn_as_one(birthwt):
    fit, at = penlm("bwt ~ smoke + s(lwt, by = smoke)", birthwt.astype({"smoke": str}), "none"), np.arange(90, 200, 10)
    asked = {"by": "lwt", "ref": "False", "at": {"lwt": at}}
    table, ax = fit.effect("smoke", **asked), fit.plot_effect("smoke", **asked)
    close(ax.lines[0].get_xydata(), np.column_stack([at, table.loc[table["smoke"] == "True", "fit"]]))


def test_a_negative_binomials_score_says_what_it_is(birthwt):
    fit = penglm("ftv ~ age", birthwt, "negbin", "none")
    assert "log-likelihood" in str(fit.assess())
    close(fit.assess()["deviance"], -2 * fit.logLik() / len(birthwt))


@pytest.fixture(scope="module")
def copied():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(30, 60))).add_prefix("x")
    return penlm("y ~ .", table.assign(y=3 * table["x0"] + random.normal(size=30), twin=32 - 1.8 * table["x0"]))


def test_identical_columns_are_named_wherever_one_is_picked(copied, tmp_path):
    copied.report(file := tmp_path / "wide.html")
    for shown in (
        copied.summary(),
        reloaded(copied, tmp_path).summary(),
        copied.stability(n=4).summary(),
        file.read_text(),
    ):
        assert "has 1 identical column (" in words(shown)
    assert "identical" not in str(copied.update(". ~ . - twin").summary())
    assert "identical" not in str(copied.update(penalty="ridge").summary())


def test_stability_counts_the_terms_that_did_enter(copied):
    found = copied.stability(n=4, size=40)
    reached = found.frequency.sum()
    assert reached < 20 and f"on average {reached:.3g}, and up to 40" in words(found.summary())
    assert f"at most {reached**2 / (0.5 * 61):.3g}" in words(found.summary())


def test_a_trend_is_drawn_only_where_there_are_rows():
    x = np.repeat([0.0, 1, 5, 6], [70, 11, 9, 3])
    assert set(local_lines(x, np.sin(np.arange(93)), np.ones(93))[0]) <= set(x)
