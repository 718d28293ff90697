"""What leads a summary or a plot of many coefficients."""

import numpy as np
import pytest

from penreg import fit_matrix, penglm, penlm
from tests.support import close, refuses

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((400, 150)) * RANDOM.lognormal(size=150)
Y = X / X.std(axis=0) @ np.r_[20, RANDOM.standard_normal(149)] + RANDOM.standard_normal(400)


@pytest.fixture(scope="module")
def fit():
    return fit_matrix(X, Y, penalty_factor={"V1": 0}, lambda_=[2, 1, 0.5, 0.1])


def strongest(fit):
    slopes = fit.coef(0.1)[2:] * X.std(axis=0)[1:]
    return slopes[slopes != 0].sort_values(key=np.abs, ascending=False)


def test_a_long_summary_lists_the_largest_and_counts_the_rest(fit):
    summary, slopes = fit.summary(0.1), strongest(fit)
    rows = [line.split() for line in str(summary).splitlines() if line.startswith("V")]
    assert [row[0] for row in rows] == list(slopes.index[:30])
    close([row[1:] for row in rows], np.c_[fit.coef(0.1)[slopes.index], slopes][:30], 1e-3)
    text = " ".join(str(summary).split())
    assert f"{len(slopes) - 30} smaller slopes, 1 unpenalised slope, {149 - len(slopes)} equal to zero" in text
    assert len(summary.coefficients) == 151


def test_plot_coef_draws_the_largest_penalised_slopes(fit, iris):
    ax, slopes = fit.plot_coef(0.1, top=5), strongest(fit)[:5]
    assert [label.get_text() for label in ax.get_yticklabels()] == list(slopes.index)
    close([bar.get_width() for bar in ax.patches], slopes)
    assert "no penalised column" in fit.plot_coef(1e3).get_xlabel()
    classes = penglm("Species ~ .", iris, "multinomial", lambda_=0.05).plot_coef(top=2)
    assert len(classes.patches) == 6 and len(classes.get_legend().get_texts()) == 3
    with refuses("top"):
        fit.plot_coef(0.1, top=0)


def test_plot_path_names_what_is_asked_for(fit, birthwt):
    def named(ax):
        return [text.get_text() for text in ax.texts if text.get_text()]

    assert "V1" not in named(fit.plot_path()) and len(named(fit.plot_path(label=30))) == 30
    assert named(fit.plot_path(label=["V9", "V1"])) == ["V1", "V9"] and named(fit.plot_path(label=0)) == []
    assert named(penlm("bwt ~ race + lwt", birthwt).plot_path(label="race")) == ["raceother", "racewhite"]
    assert named(penlm("bwt ~ race + lwt", birthwt, "group").plot_path(label="race")) == ["race"]
    with refuses("V1000"):
        fit.plot_path(label="V1000")


def test_a_summary_gives_ratios(birthwt, iris):
    lasso = penglm("low ~ lwt + smoke + ftv", birthwt, "binomial", lambda_=0.03)
    summary = lasso.summary(exponentiate=True)
    close(summary.coefficients.iloc[:, 0], np.exp(lasso.coef()))
    assert "Odds ratios:" in str(summary) and f"{np.exp(lasso.coef()['smokeTRUE']):.5g}" in str(summary)
    full = lasso.update(penalty="none")
    assert full.summary(exponentiate=True).coefficients.equals(full.infer().tidy(exponentiate=True))
    with refuses("log or logit"):
        penlm("bwt ~ lwt", birthwt).summary(exponentiate=True)
    with refuses("no reference class"):
        penglm("Species ~ .", iris, "multinomial", lambda_=0.05).summary(exponentiate=True)
