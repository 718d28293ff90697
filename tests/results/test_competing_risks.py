"""Fine and Gray's model against coxph on finegray's rows, and the limits of Cox curves against survfit's."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from penreg import fit_matrix, load_data, penglm
from tests.support import cases, close, refuses, reloaded, with_weights

MGUS = load_data("mgus2").assign(
    time=lambda t: t["ptime"].where(t["pstat"] == 1, t["futime"]),
    code=lambda t: np.where(t["pstat"] == 1, 1, 2 * t["death"]),
    status=lambda t: pd.Categorical.from_codes(t["code"], ["censored", "pcm", "death"]),
)
FORMULA = "Surv(time, status) ~ age + sex + mspike"


@cases("competing")
def test_fits_are_coxphs_on_finegrays_rows(case, tmp_path):
    fit = penglm(FORMULA, MGUS, "finegray", "none", cause=case["cause"], cox_ties=case["ties"])
    loaded, new = reloaded(fit, tmp_path), {"age": [60, 80], "sex": ["F", "M"], "mspike": [0.5, 2]}
    close(loaded.infer().tidy()[["estimate", "std_error"]].T, [case["coef"], case["errors"]], 1e-6)
    close(loaded.risk(new, times=[1, 60, 240]), case["risk"], 1e-6)
    close(loaded.logLik(), case["logLik"])
    used = MGUS.dropna(subset="mspike")
    ratio = loaded.validate(used.astype({"status": str}), times=[120]).table["validated"].iloc[-1]
    close(ratio * fit.risk(used, times=120).mean(axis=1), case["incidence"])


def scores_by_definition(y, weights, eta):
    """Breslow's, from the whole matrix of who is at risk when."""
    time, status = y.T
    uncensored = np.ones(len(time))
    for moment in np.unique(time[status == 0]):
        leaving = weights[(time == moment) & (status == 0)].sum()
        uncensored[time > moment] *= 1 - leaving / (leaving + weights[time > moment].sum())
    at_risk = (
        np.where(time >= time[:, None], 1, (status == 2) * uncensored[:, None] / uncensored) * weights * np.exp(eta)
    )
    return weights * (status == 1) - (weights * (status == 1) / at_risk.sum(axis=1)) @ at_risk


@settings(max_examples=10)
@given(st.integers(0, 1000), st.sampled_from([3, 60]))
def test_paths_are_optimal_and_weights_repeat_rows(seed, p):
    random = np.random.default_rng(seed)
    x, weights, offset = random.standard_normal((70, p)) + 50, random.integers(1, 4, 70), random.random(70)
    y = np.column_stack([np.ceil(random.exponential(np.exp(50 - x[:, 0])) * 8), np.arange(70) % 3])
    arguments = {"family": "finegray", "cause": 1, "cox_ties": "breslow", "nlambda": 12, "lambda_min_ratio": 0.1}
    fit, rows = fit_matrix(x, y, weights=weights, offset=offset, **arguments), np.repeat(np.arange(70), weights)
    s, centred = fit.lambdas[-1], x - np.average(x, 0, weights)
    scores = scores_by_definition(y, weights, centred @ fit.coef(s) + offset) @ centred / weights.sum()
    scores, signs = scores / np.sqrt(np.average(centred**2, 0, weights)), np.sign(fit.coef(s).to_numpy())
    close(scores[signs != 0], s * signs[signs != 0], 1e-5)
    assert fit.kkt.max() <= 1e-6 and np.abs(scores).max() <= s * (1 + 1e-5)
    close(fit_matrix(x[rows], y[rows], offset=offset[rows], **arguments).coef(s), fit.coef(s), 1e-3, 1e-5)


@pytest.mark.parametrize("penalty", ["lasso", "ridge", "group", "mcp"])
def test_every_penalty_does_everything(penalty, tmp_path):
    table = MGUS[::3].assign(site=lambda t: t["id"] % 40)
    fit = penglm(
        f"{FORMULA} + cluster(site)", table, "finegray", penalty, cause="death", nlambda=12, lambda_min_ratio=1e-5
    )
    cv = fit.cv(3, type_measure="C")
    assert fit.kkt.max() <= 1e-6 and cv.cvm.max() > 0.6
    close(cv.infer("age").tidy()["estimate"], fit.update(penalty="none").coef()["age"], 0.05)
    close(reloaded(cv, tmp_path).risk(table[:3], times=60), cv.risk(table[:3], times=60))
    if penalty == "lasso":
        cv.report(tmp_path / "report.html", include=[cv.validate(nfolds=3, times=[60])])
        assert "Held-out curves by risk group" in (tmp_path / "report.html").read_text()


def test_without_censoring_the_scores_are_plain():
    table = MGUS.dropna(subset="mspike").query("code > 0")
    fit = penglm("Surv(time, factor(code, levels = 0:2)) ~ age + mspike", table, "finegray", "none", cause=1)
    risk, came = fit.risk(table, times=100).iloc[0], (table["time"] <= 100) & (table["code"] == 1)
    found = fit.validate(table, times=[100]).table["validated"][["brier(100)", "auc(100)", "observed_expected(100)"]]
    close(found, [((came - risk) ** 2).mean(), roc_auc_score(came, risk), came.mean() / risk.mean()])


def test_what_is_refused():
    for arguments, message in [
        ({"family": "cox"}, 'status == "death".*"finegray"'),
        ({"family": "finegray"}, "needs cause.*'pcm', 'death'"),
        ({"family": "finegray", "cause": "censored"}, "'pcm', 'death'"),
    ]:
        with refuses(message):
            penglm(FORMULA, MGUS, **arguments)
    with refuses('status == 2.*"finegray"'):
        penglm("Surv(time, code) ~ age", MGUS, "cox")
    fit = penglm(FORMULA, MGUS.astype({"status": str}), "finegray", "none", cause="pcm")
    for call, message in [
        (lambda: fit.survival(MGUS[:1]), r"risk\(\)"),
        (lambda: fit.risk(MGUS[:1], interval="confidence"), "not offered"),
        (lambda: fit.update(". ~ . + strata(sex)"), "strata"),
        (lambda: fit.update(data=MGUS.assign(status=np.array(["well", "pcm", "dead"])[MGUS["code"]])), "which of"),
        (fit.drop1, "true likelihood"),
    ]:
        with refuses(message):
            call()


@cases("limits")
@pytest.mark.filterwarnings("ignore:These limits are survfit", "ignore:.*few rows are at risk")
def test_limits_are_survfits(case, tmp_path):
    table = with_weights(case["data"])
    weights = case["weights"] and table["w"] / case["weights"]
    fit = penglm(case["formula"], table, "cox", "none", weights=weights, cox_ties=case["ties"])
    arguments = {"times": case["times"], "interval": "confidence", "level": 0.9}
    default = fit.survival(table.iloc[[0, 6]], **arguments)
    loaded = reloaded(fit, tmp_path).survival(table.iloc[[0, 6]], **arguments).dropna()
    arguments |= {"vcov": "coxph"} if "robust" in str(fit.infer()) or "cluster" in case["formula"] else {}
    found = fit.survival(table.iloc[[0, 6]], **arguments)
    assert list(found) == ["row", "time", "fit", "lwr", "upr"] and set(found["row"]) == {0, 6}
    close(found.iloc[:, 2:], case["limits"], 1e-6)
    # A file pools the risk sets' means, which would give away rows.
    assert len(loaded) >= len(found) / 2
    close(loaded, default.loc[loaded.index], 0.02 if "vcov" in arguments else 0, 2e-3)
    shifted = table.assign(age=table["age"] + 1e5)
    close(
        1 - fit.update(data=shifted).risk(shifted.iloc[[0, 6]], **arguments)[["fit", "upr", "lwr"]],
        case["limits"],
        1e-5,
    )
    assert len(fit.plot_survival(table[:2], interval="confidence").collections) == 2
