"""What a report shows of real data."""

import html
import re

import numpy as np
import pytest
from matplotlib.figure import Figure

import penreg
from penreg import load_data, penglm, penlm


def report_of(model, folder, **arguments):
    """The page's text, with each picture as its description in brackets."""
    model.report(folder / "report.html", **arguments)
    page = re.sub(r'<img[^>]*alt="([^"]*)"[^>]*>', r"[\1]", (folder / "report.html").read_text())
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split()).partition("Technical details")[0]


@pytest.mark.parametrize("penalty", ["none", "ridge"])
def test_ratios_are_per_standard_deviation_where_a_unit_is_absurd_and_splines_have_none(penalty, tmp_path):
    births = load_data("birthwt").assign(tiny=lambda table: table["lwt"] / 1e5)
    fit = penglm("low ~ ns(age, 3) + tiny + smoke", births, "binomial", penalty)
    fit = fit if penalty == "none" else fit.at(0.01)
    text, sd = report_of(fit, tmp_path, include=[fit.infer()]), births["tiny"].std(ddof=0)
    ratio = np.exp(fit.infer("tiny").tidy()["estimate"][0] * sd)
    assert f"tiny, per SD of {sd:.6f} {ratio:.4f}" in text
    assert "[Effect of age]" in text and "read its curve" in text and "e+" not in text and "smokeTRUE, per" not in text
    if penalty == "none":
        assert "ns(age, 3)1" not in text
    else:
        assert f"{np.exp(fit.coef()['tiny'] * sd):.3f}, per SD" in text


def test_spectra_get_their_coefficients_in_order(tmp_path):
    fit = penlm("fat ~ . - water - protein", load_data("meats"), solver="pls").at(size=12)
    fit.save(tmp_path / "meats.penreg")
    for model in (fit, penreg.load(tmp_path / "meats.penreg")):
        text = report_of(model, tmp_path)
        assert "[Coefficients in order]" in text and "[Effect of" not in text
    players = penlm("Salary ~ . + I(Years^2)", load_data("hitters")).at(10)
    assert "[Effect of" in report_of(players, tmp_path)


def test_a_panel_shows_its_policy_and_names_what_was_unpenalised(tmp_path):
    free = {"state": 0, "factor(year)": 0, "law": 0}
    fit = penlm("log(violent) ~ afam + income + law + state + factor(year)", load_data("guns"), penalty_factor=free)
    fit.at(1e-4).save(tmp_path / "guns.penreg")
    for model in (fit.at(1e-4), penreg.load(tmp_path / "guns.penreg")):
        text = report_of(model, tmp_path, include=[fit.infer("law")])
        assert "Unpenalised, and so always in: law, state, factor(year)." in text
        assert re.findall(r"\[Effect of (\w+)", text)[0] == "law"
        assert "Effect of state" not in text and "Wyoming" not in text


def test_the_held_out_roc_curve_leads(tmp_path):
    fit = penglm("low ~ lwt + race + smoke", load_data("birthwt"), "binomial")
    text = report_of(fit.at(0.01), tmp_path, include=[fit.at(0.01).validate(), fit.stability(n=10)])
    assert re.findall(r"\[ROC curve of ([^]]*)", text) == ["held-out rows"] and "Confusion table" not in text
    assert text.index("Validation:") < text.index("Terms and their effects")
    assert "Stability" in text


def test_a_small_sample_is_calibrated_by_its_points_and_a_calm_curve():
    cars = load_data("cars")
    ax = penlm("CONSO ~ POIDS", cars, "none").validate().plot(ax=Figure().subplots())
    assert list(ax.lines[2].get_ydata()) == list(cars["CONSO"])
    fit = penglm("low ~ age + lwt + race + smoke + ht + ui", load_data("birthwt"), "binomial", "none")
    assert (np.diff(fit.validate().plot(ax=Figure().subplots()).lines[1].get_ydata()) > 0).all()


def test_a_report_describes_the_model_of_its_s_and_labels_results_of_others(tmp_path):
    fit = penglm("low ~ lwt", load_data("birthwt"), "binomial", lambda_=[0.07, 0.01])
    cv, other = fit.cv(s="lambda.min"), fit.update(penalty="none")
    included = [cv.validate(s="lambda.1se", nfolds=2), other.infer(), fit.cv_alpha([1], nfolds=3)]
    text = report_of(cv, tmp_path, include=included)
    assert "that with the best score (lambda.min)" in text
    assert "[ROC curve of the training rows]" in text
    assert text.count("(of another model of this fit)") == text.count("(of another fit)") == 1
    assert f"but of one with lambda = {cv.lambda_1se:.4g}" in text and 'but of penglm("low ~ lwt"' in text
    assert "[Errors for each alpha]" in text
    text = report_of(cv, tmp_path, s="lambda.1se", include=included[:1])
    assert "(lambda.1se)" in text and "(of another" not in text


def test_a_model_taken_from_a_cv_keeps_its_curve_and_leads_with_penalised_terms(tmp_path):
    cv = penlm("progression ~ bmi + ltg + bp + age", load_data("diabetes"), penalty_factor={"bmi": 0}).cv(3)
    text = report_of(cv.at(2.0), tmp_path)
    assert "[Cross-validation]" in text and "[Coefficient paths]" in text
    assert re.findall(r"\[Effect of (\w+)", text) == ["ltg", "bp", "bmi"]


def test_a_cox_report_has_held_out_curves_in_place_of_the_training_rows(tmp_path):
    fit = penglm("Surv(time, status) ~ age + sex + ph.ecog", load_data("lung"), "cox", lambda_=0.02)
    text = report_of(fit, tmp_path, include=[fit.validate(nfolds=3, times=[180, 365])])
    assert text.index("[Held-out curves by risk group]") < text.index("[Scores over time]") < text.index("[Effect of")
    assert "[Survival curves]" not in text


def test_a_long_table_is_cut_and_an_average_at_another_s_is_labelled(tmp_path):
    x = np.random.default_rng(0).standard_normal((300, 120))
    fit = penreg.fit_matrix(x, x @ np.arange(120), lambda_=[2, 1])
    text = report_of(fit.at(1), tmp_path, include=[fit.avg_slopes("V1", s=2), fit.avg_slopes("V1", s=1)])
    assert "These are the 30 largest" in text and text.count("(of another model of this fit)") == 1
