"""Cox models, with and without start times, against coxph and glmnet."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

from penreg import fit_matrix, load_data, penglm
from penreg.losses.base import Response
from penreg.losses.cox import Cox
from tests.support import close, reference, refuses, reloaded, sentences, simulate, warns

R = reference("inference")
PBC = load_data("pbc").assign(
    w=lambda t: 1 + t["id"] % 4 / 2, g=lambda t: t["id"] % 30, months=lambda t: -(-t["time"] // 90)
)
HEART = load_data("heart").assign(w=lambda t: 1 + t["id"] % 3)
RIGHT = "Surv(months, status == 2) ~ ns(age, 2) + log(bili) + chol + strata(sex)"
COUNTING = "Surv(start, stop, event) ~ age + year + transplant + strata(surgery)"
CALLS = {
    "plain": (RIGHT, PBC, None),
    "weighted": (RIGHT, PBC, "w"),
    "clustered": (RIGHT + " + cluster(g)", PBC, None),
    "heart": (COUNTING, HEART, None),
    "heart_clustered": (COUNTING + " + offset(age / 100) + cluster(id)", HEART, "w"),
}


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("name", CALLS)
def test_coxph(name, ties, tmp_path):
    (formula, table, weights), expected = CALLS[name], R[ties][name]
    fit = penglm(formula, table, "cox", "none", weights=weights, cox_ties=ties)
    found = fit.infer(vcov="coxph" if "cluster" in formula else None).tidy()
    close(found[["estimate", "std_error"]].T, [expected["estimate"], expected["error"]], 1e-6)
    close(fit.assess()["C"], [expected["concordance"]])
    close(fit.residuals()[:20], expected["martingale"], 1e-6, 1e-8)
    close(fit.residuals(type="schoenfeld"), expected["schoenfeld"], 1e-5, 1e-6)
    close(fit.zph(), expected["zph"], 1e-5)
    shown = sentences(reloaded(fit, tmp_path).summary())
    assert f"test: {expected['gain']:.4g} on" in shown and f"Concordance: {expected['concordance']:.3f}" in shown
    assert "Events: " in shown and "Hazard ratio" in shown
    close(np.exp(fit.confint()), fit.infer().tidy(exponentiate=True)[["conf_low", "conf_high"]])


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("storage", [np.asarray, sp.csc_array])
def test_glmnet_on_start_and_stop_times(ties, storage):
    x = storage(HEART[["age", "year", "surgery", "transplant"]].to_numpy())
    fit = fit_matrix(x, HEART[["start", "stop", "event"]], "cox", cox_ties=ties, lambda_=[0.05, 0.01])
    close(fit.coef(), R[ties]["glmnet"], 1e-4, 1e-6)


def test_curves_and_terms_are_survivals(tmp_path):
    fit = penglm("Surv(start, stop, event) ~ age + transplant", HEART, "cox", "none")
    close(reloaded(fit, tmp_path).survival(HEART[:2], times=[10, 100, 1000]), R["heart_survival"], 1e-6)
    close(fit.plot_survival(HEART[:2]).lines[1].get_ydata()[1:], fit.survival(HEART[:2]).iloc[:, 1])
    close(fit.to_statsmodels().params, fit.coef(), 1e-6)
    close(
        penglm("Surv(time, status == 2) ~ age + sex", PBC, "cox", "none").predict(PBC[:3], type="terms"),
        R["cox_terms"],
        1e-6,
    )


@given(seed=st.integers(0, 99), ties=st.sampled_from(["efron", "breslow"]))
def test_cutting_time_into_pieces_changes_nothing(seed, ties):
    (x, y), random = simulate(60, 3, "cox", seed), np.random.default_rng(seed)
    whole = pd.DataFrame(x, columns=list("abc")).assign(start=0, stop=np.ceil(5 * y[:, 0]), event=y[:, 1], id=range(60))
    whole = whole.assign(
        w=random.uniform(1, 2, 60), g=random.integers(2, size=60), cut=whole["stop"] * random.uniform(0.1, 0.9, 60)
    )
    pieces = pd.concat([whole.assign(stop=whole["cut"], event=0), whole.assign(start=whole["cut"])])
    right = "a + I(b + 1000) + offset(c / 9) + strata(g) + cluster(id)"
    fits = [
        penglm(f"{left} ~ {right}", table, "cox", "none", weights="w", cox_ties=ties)
        for left, table in (("Surv(stop, event)", whole), ("Surv(start, stop, event)", pieces))
    ]
    close(*(fit.infer().tidy()[["estimate", "std_error"]] for fit in fits), 1e-6)
    close(*(fit.assess()[["deviance", "C"]] for fit in fits), 1e-6)


@pytest.mark.parametrize("span", [400, 3000])
def test_rows_that_leave_take_no_digits_with_them(span):
    random = np.random.default_rng(0)
    start = np.sort(random.uniform(0, 50, 200))
    stop, status = start + random.uniform(1, 5, 200), random.integers(2, size=200).astype(float)
    eta = span * start / 50 + random.standard_normal(200)
    loss = Cox().read(Response("y", np.array([start, stop, status])), np.ones(200))
    at_risk = np.where((start < stop[status == 1, None]) & (stop[status == 1, None] <= stop), eta, -np.inf)
    close(200 * loss.value(eta[None]), (logsumexp(at_risk, axis=1) - eta[status == 1]).sum(), 1e-11)
    close(loss.score(eta[None])[0], status - softmax(at_risk, axis=1).sum(axis=0), 1e-9, 1e-12)


@pytest.mark.parametrize("penalty", ["lasso", "ridge", "group"])
def test_subjects_stay_in_one_fold(penalty):
    fit = penglm(COUNTING + " + cluster(id)", HEART, "cox", penalty, nlambda=8)
    assert fit.kkt.max() <= 1e-6
    assert (HEART.assign(fold=fit.cv(type_measure="C").foldid).groupby("id")["fold"].nunique() == 1).all()
    assert "103 clusters" in sentences(fit.infer("transplant"))
    with warns(r"cluster\(id\)"):
        fit.update(". ~ . - cluster(id)").cv()


def test_bad_times():
    with refuses("row p7 starts at"):
        penglm(COUNTING, HEART.assign(stop=HEART["stop"].mask(HEART.index >= 7, 0)).rename("p{}".format)[2:], "cox")
    with refuses("status == 2"):
        penglm("Surv(time, status) ~ age", PBC, "cox")
    with refuses('penalty="none"'):
        penglm(RIGHT, PBC, "cox").zph()
