"""Risk groups, ROC curves at a time, each fold's scores, hold-out splits and new rows of a matrix."""

import json
import re

import numpy as np
import pytest
from scipy import stats

from penreg import fit_matrix, load_data, penglm, penlm
from tests.support import REFERENCE, close, refuses

R = json.loads((REFERENCE / "held_out.json").read_text())
FORMULA = "Surv(time, status) ~ age + sex + ph.ecog + wt.loss"
LUNG = load_data("lung")[["time", "status", "age", "sex", "ph.ecog", "wt.loss"]].dropna()
LUNG = LUNG.assign(w=1 + np.arange(1, len(LUNG) + 1) % 3 / 2, inst=np.arange(1, len(LUNG) + 1) % 23)


def validated(formula, table=LUNG, times=None, **arguments):
    fit = penglm(formula, table, "cox", "none", **arguments)
    return fit.validate(foldid=np.arange(1, len(table) + 1) % 5, times=times)


def chi_squared(ax):
    return float(re.search(r"chi-squared ([\d.]+) on 2 df", ax.get_title())[1])


def heights(ax, times):
    return [line.get_ydata()[np.searchsorted(line.get_xdata(), times, "right") - 1] for line in ax.lines]


def test_risk_groups_are_survfits_and_their_test_is_survdiffs():
    found = validated(FORMULA)
    close(found.predictions, R["score"], 0, 1e-6)
    ax = found.plot_survival()
    close(heights(ax, [0, 200, 400, 600]), R["survival"])
    close(chi_squared(ax), R["log_rank"], 5e-4)
    assert ax.get_title().count(f"adjusted p = {stats.chi2.sf(R['log_rank'] / 2, 2):.2g}\nAdjusted by halving") == 1
    assert [int(text.get_text()) for text in ax.texts if text.get_text().isdigit() and text.xy[0] <= 600] == R[
        "at_risk"
    ]
    assert len(found.plot_survival(5).lines) == 5


@pytest.mark.parametrize(
    ("case", "formula", "arguments", "name"),
    [
        ("stratified", FORMULA.replace("sex", "strata(sex)"), {}, "Stratified"),
        ("weighted", FORMULA, {"weights": "w"}, "Robust"),
        ("clustered", f"{FORMULA} + cluster(inst)", {}, "Robust"),
        (
            "start_stop",
            "Surv(start, stop, event) ~ age + year + surgery + cluster(id)",
            {"table": load_data("heart")},
            "Robust",
        ),
    ],
)
def test_the_log_rank_test_heeds_the_design(case, formula, arguments, name):
    ax = validated(formula, **arguments).plot_survival()
    close(chi_squared(ax), R[case], 5e-4)
    assert f"{name} log-rank" in ax.get_title()


def test_competing_risks_get_their_cumulative_incidence():
    mgus = load_data("mgus2")
    mgus["first"] = mgus["pstat"].where(mgus["pstat"] == 1, 2 * mgus["death"])
    ax = penglm("Surv(ptime, first) ~ age", mgus, "finegray", "none", cause=2).validate(mgus).plot_survival()
    close(heights(ax, [60, 120]), R["incidence"])
    close(chi_squared(ax), R["cause_specific"], 5e-4)
    assert ax.get_title().startswith("Aalen-Johansen curves of new rows") and "adjusted" not in ax.get_title()


def test_the_roc_curve_at_a_time_and_the_scores_over_time():
    found = validated(FORMULA, times=[180, 365])
    false, true = found.plot_roc(time=365).lines[0].get_data()
    close(np.trapezoid(true, false), R["auc"])
    assert [text.get_text()[:11] for text in found.plot_roc().get_legend().get_texts()] == [
        "By time 180",
        "By time 365",
    ]
    auc, brier = found.plot_scores().lines[:2]
    close(auc.get_ydata(), found.table.loc[["auc(180)", "auc(365)"], "validated"])
    close(brier.get_ydata(), found.table.loc[["brier(180)", "brier(365)"], "validated"])


def test_with_strata_the_roc_curve_ranks_by_risk():
    found = penglm("Surv(time, status) ~ age + strata(sex)", LUNG, "cox", "none").validate(LUNG, times=[365])
    false, true = found.plot_roc().lines[0].get_data()
    close(np.trapezoid(true, false), found.table.loc["auc(365)", "validated"])
    with refuses(r"validate\(times=\[100\]\)"):
        found.plot_roc(time=100)


def test_a_figure_that_cannot_be_drawn_says_why(cars):
    cox, linear = validated(FORMULA), penlm("CONSO ~ POIDS", cars, "none").validate()
    empty = penglm(FORMULA, LUNG, "cox", lambda_=10).validate(nfolds=3)
    for call, reason in [
        (cox.plot_roc, "time=365"),
        (cox.plot_scores, "times="),
        (lambda: cox.plot_roc(time=1), "with and without the event"),
        (lambda: cox.plot_survival(1), "groups"),
        (empty.plot_survival, "hardly vary"),
        (linear.plot_survival, "plot_survival"),
        (lambda: linear.plot_roc(time=3), "time="),
        (lambda: penlm("CONSO ~ POIDS", cars, "none").validate(cars).folds, "outer folds"),
    ]:
        with refuses(reason):
            call()


def test_each_folds_score_is_that_of_a_refit(diabetes):
    fit, folds = penlm("progression ~ bmi + ltg", diabetes, "none"), np.arange(len(diabetes)) % 3
    table = fit.validate(foldid=folds).folds
    by_hand = [fit.update(data=diabetes[folds != k]).assess(diabetes[folds == k])["mse"][0] for k in range(3)]
    close(table["mse"], by_hand)
    assert table[["repeat", "fold", "rows"]].to_numpy().tolist() == [[1, 1, 148], [1, 2, 147], [1, 3, 147]]


def test_hold_out_splits_take_nadeau_and_bengios_error(birthwt):
    fit = penglm("low ~ lwt + smoke", birthwt, "binomial", "none")
    many = fit.validate(holdout=0.3, repeats=6)
    held = many.folds["rows"][0]
    expected = many.folds["auc"].std() * np.sqrt(1 / 6 + held / (len(birthwt) - held))
    close(many.table.loc["auc", ["validated", "std_error"]], [many.folds["auc"].mean(), expected])

    one = fit.validate(holdout=0.3)
    test = birthwt.index.isin(one.predictions.dropna().index)
    by_hand = fit.update(data=birthwt[~test]).validate(birthwt[test]).table.loc[["auc", "brier"]]
    close(one.table.loc[["auc", "brier"], "validated"], by_hand["validated"])
    close(one.table.loc[["auc", "brier"], "std_error"], by_hand["std_error"] * np.sqrt(len(test) / (~test).sum()))
    with refuses("holdout has no effect"):
        fit.validate(birthwt, holdout=0.3)


def test_new_rows_of_a_matrix_are_taken_as_assess_takes_them():
    random = np.random.default_rng(0)
    x, offset, weights = random.standard_normal((120, 3)), random.random(120), random.random(120) + 0.5
    y = random.poisson(np.exp(x[:, 0] / 2 + offset))
    fit = fit_matrix(x[:60], y[:60], "poisson", lambda_=0.01, offset=offset[:60], weights=weights[:60])
    new = {"y": y[60:], "offset": offset[60:], "weights": weights[60:]}
    close(fit.validate(x[60:], **new).table["validated"][:3], fit.assess(x[60:], **new).iloc[0, 1:])
    with refuses("Pass y="):
        fit.validate(x[60:], **new | {"y": None})
    with refuses("for newdata"):
        fit.validate(y=y[:60])


def test_the_printed_table_does_not_repeat_brier(birthwt):
    found = penglm("low ~ lwt", birthwt, "binomial", "none").validate(nfolds=3)
    assert "Brier" in str(found) and "both classes" not in str(found)
    close(found.table.loc["mse", "validated"], 2 * found.table.loc["brier", "validated"])
