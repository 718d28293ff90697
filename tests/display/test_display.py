"""Summaries, plots and reports: users' text stays text, and names stay legible."""

import html
import itertools
import re

import numpy as np
import pytest

import penreg
from penreg import fit_matrix, penlm
from tests.support import CARS, close, sentences, simulate

NAMES = ["<b>x</b>", "a|b", "$x_1$"]


@pytest.fixture
def marked_up(cars):
    return fit_matrix(cars.iloc[:, 1:4].set_axis(NAMES, axis=1), cars["CONSO"], alpha=0.5)


def test_names_stay_text_in_documents(marked_up, tmp_path):
    summary = marked_up.summary()
    marked_up.report(tmp_path / "report.html")
    assert all(name in str(summary) for name in NAMES)
    for page in (summary._repr_html_(), (tmp_path / "report.html").read_text("utf-8")):
        assert set(NAMES) <= {html.unescape(cell) for cell in re.findall("<td[^>]*>([^<]*)</td>", page)}
    assert all(name in summary.to_markdown() for name in [r"\<b\>x\</b\>", r"a\|b", r"\$x\_1\$"])
    assert all(name in summary.to_latex() for name in [r"\textless{}b\textgreater{}x", r"a\textbar{}b", r"\$x\_1\$"])


def test_names_stay_text_in_plots(marked_up):
    for plot in (marked_up.plot_path, marked_up.bootstrap(0.1, n=5).plot, marked_up.stability(n=4).plot):
        ax = plot()
        ax.figure.canvas.draw()
        shown = [text for text in [*ax.texts, *ax.get_yticklabels()] if text.get_text() in NAMES]
        assert len(shown) == 3
        assert not any(text.get_parse_math() for text in shown)


@pytest.mark.parametrize(("n", "p"), [(50, 18), (80, 1000)])
def test_path_labels_do_not_overlap(n, p):
    ax = fit_matrix(*simulate(n, p), alpha=0.5).plot_path()
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in ax.texts if text.get_text()]
    assert len(boxes) >= 10
    assert all(box.x0 > ax.bbox.x1 for box in boxes)
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(ax.figure.bbox.contains(box.x1, box.y1) for box in boxes)


def test_plots_show_the_fits_own_numbers(cars):
    cv = penlm(CARS, cars).cv()
    for ax in (cv.plot(), cv.plot_path()):
        marks = {line.get_label(): line.get_xdata()[0] for line in ax.lines}
        assert (marks["lambda.min"], marks["lambda.1se"]) == (cv.lambda_min, cv.lambda_1se)
        top = ax.child_axes[0]
        counts = dict(zip(cv.lambdas, map(str, cv.nzero)))
        assert [label.get_text() for label in top.get_xticklabels()] == [counts[x] for x in top.get_xticks()]
    close(cv.plot_path().lines[2].get_ydata(), cv.fit.coef(standardized=True).loc["POIDS"])
    close(np.ptp(np.array(cv.plot().collections[0].get_segments())[:, :, 1], axis=1), 2 * cv.cvsd)


def test_the_summary(cars):
    fit = penlm(CARS, cars)
    text = sentences(fit.summary())
    assert f'Call: penlm("{CARS}", data) Rows: 27 used' in text
    assert "10-fold cross-validation (mse, seed 0)" in text
    assert "PUISSANCE . " in sentences(fit.summary(1.5))
    assert "Pr(" not in text
    close(fit.summary().coefficients, fit.coef(["min", "1se"]))
    assert list(fit.at(0.1).summary().coefficients) == ["Estimate"]


def test_no_repr_is_longer_than_a_screen_or_computes():
    fit = fit_matrix(*simulate(60, 400), alpha=0.1)
    repr(fit), fit._repr_html_()
    assert not fit._model.stored
    small = fit.at(fit.lambdas[-1])
    results = [fit, small, small.summary(), fit.cv(3), small.bootstrap(n=3), fit.agghoo(2, by="lambda")]
    assert max(repr(result).count("\n") for result in [*results, fit.stability(n=4)]) < 45
    assert str(small.summary()).count("\n") > 45


def test_a_report_is_self_contained(cars, tmp_path):
    penlm(CARS, cars).cv(5, seed=7).report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    opening = ["Data", "Model", "Terms and their effects", "Fit to the training rows"]
    assert re.findall("<h2>(.*?)</h2>", page) == [*opening, "Cross-validation", "Technical details"]
    assert "seed 7" in page
    assert f"penreg {penreg.__version__}" in page
    assert all(source.startswith("data:") for source in re.findall('(?:src|href)="(.*?)"', page))


def test_a_path_plot_names_what_enters_first():
    fit = penlm("log(Sale_Price) ~ .", penreg.load_data("ames"))
    named = {line.get_label() for line in fit.plot_path().lines}
    assert {"Gr_Liv_Area", *fit.selected(fit.lambdas[10])} <= named


def test_a_report_takes_a_title_and_sections(tmp_path):
    formula, pbc = "Surv(time, status == 2) ~ age + log(bili) + chol", penreg.load_data("pbc")
    cv = penreg.penglm(formula, pbc, "cox", na_action="impute", nlambda=10).cv(3)
    plain = penreg.penglm(formula, pbc, "cox", "none")
    parts = [cv.validate(nfolds=3, times=[1826]), plain.infer(), penreg.modelsummary({"<i>": plain})]
    cv.report(tmp_path / "report.html", title="Survival <b>& risk", include=parts)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<h1>Survival &lt;b&gt;&amp; risk</h1>" in page
    assert "<i>" not in page
    assert page.index("Events: 161") < page.index("chol: 134") < page.index("Validation") < page.index("Solver")
    pictures = re.findall('alt="(.*?)"', page)
    assert {"Effect of bili", "Calibration plot", "Forest plot", "Held-out curves by risk group"} <= set(pictures)
    assert "Normal Q-Q plot" not in pictures
    with pytest.raises(penreg.PenregError, match="not a CV"):
        cv.report(tmp_path / "report.html", include=[cv])
