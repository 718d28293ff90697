"""Every kind of model has limits, and every call with limits takes level, vcov and cluster."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy import stats
from scipy.special import expit, logit, softmax

from penreg import fit_matrix, load_data, penglm, penlm
from tests.support import close, refuses, reloaded

BIRTHS = load_data("birthwt").assign(clinic=lambda t: np.arange(len(t)) % 25)
NEW = pd.DataFrame({"age": [17, 35], "lwt": [100, 180]}, ["a", "b"])
Z90 = stats.norm.isf(0.05)


def limits_by_hand(chances, found):
    """The delta method on each class's log odds, by central differences in the coefficients."""
    values, covariance = found.tidy()["estimate"].to_numpy(), found.vcov().to_numpy()
    steps = np.diag(1e-4 * np.sqrt(covariance.diagonal()))
    gradient = np.array(
        [(logit(chances(values + h)) - logit(chances(values - h))).ravel() / (2 * h.sum()) for h in steps]
    )
    centre, half_width = logit(chances(values)).ravel(), Z90 * np.sqrt((gradient * (covariance @ gradient)).sum(axis=0))
    return expit([centre, centre - half_width, centre + half_width]).T


@pytest.mark.parametrize("errors", [{}, {"vcov": "HC1", "cluster": "clinic"}])
def test_classes_have_limits(errors, tmp_path):
    table, x = BIRTHS.assign(size=pd.cut(BIRTHS["bwt"], [0, 2500, 3200, 9000])), NEW.to_numpy()
    by_hand = {
        "multinomial": lambda b: softmax(np.c_[np.zeros(2), np.c_[np.ones(2), x] @ b.reshape(2, 3).T], axis=1),
        "ordinal": lambda b: np.diff(expit(b[:2] - (x @ b[2:])[:, None]), prepend=0, append=1),
    }
    for family, chances in by_hand.items():
        fit = penglm("size ~ age + lwt", table, family, "none")
        asked = fit if errors else reloaded(fit, tmp_path)
        found = asked.predict(NEW, type="response", interval="confidence", level=0.9, **errors)
        assert list(found) == ["row", "response", "fit", "lwr", "upr"] and list(found["row"]) == [*"aaabbb"]
        close(found.iloc[:, 2:], limits_by_hand(chances, fit.infer(**errors)), 1e-5)
        close(found["fit"], fit.predict(NEW, type="response").to_numpy().ravel())


def test_several_responses_have_the_limits_of_each_alone():
    found = penglm("cbind(bwt, lwt) ~ age", BIRTHS, "mgaussian", "none").predict(NEW, interval="confidence")
    for name in ("bwt", "lwt"):
        alone = penlm(f"{name} ~ age", BIRTHS, "none").predict(NEW, interval="confidence")
        close(found[found["response"] == name].iloc[:, 2:], alone)


def test_a_cox_prediction_is_bounded_relative_to_zero(lung):
    fit = penglm("Surv(time, status) ~ age + wt.loss", lung, "cox", "none")
    new = pd.DataFrame({"age": [50, 70], "wt.loss": [0, 20]})
    errors = np.sqrt(((new @ fit.vcov()) * new).sum(axis=1)).to_numpy()
    expected = fit.predict(new).to_numpy()[:, None] + Z90 * errors[:, None] * [0, -1, 1]
    close(fit.predict(new, interval="confidence", level=0.9), expected)
    close(fit.predict(new, type="response", interval="confidence", level=0.9), np.exp(expected))


def test_average_risks_have_survfits_errors(lung):
    """One row's error is that of its curve. Strata have independent baselines, which a model with no column shows."""
    fit, row = penglm("Surv(time, status) ~ age + sex", lung, "cox", "none"), lung[:1]
    curve = fit.survival(row, times=365, interval="confidence", level=0.9).iloc[0]
    error = curve["fit"] * np.log(curve["upr"] / curve["fit"]) / Z90
    close(fit.avg_predictions(newdata=row, times=365).tidy()[["estimate", "std_error"]], [[1 - curve["fit"], error]])
    fit = penglm("Surv(time, status) ~ age + strata(sex)", lung, "cox", "none")
    each = fit.avg_predictions("sex", times=365).tidy()["std_error"]
    close(fit.avg_comparisons("sex", times=365).tidy()["std_error"], np.hypot(*each), 0.01)
    clustered = fit.update(". ~ . + cluster(age)").avg_predictions(times=365)
    close(clustered.tidy()["std_error"], fit.avg_predictions(times=365).tidy()["std_error"], 0.2)


@pytest.mark.parametrize("errors", [{"vcov": "HC3"}, {"vcov": "HC1", "cluster": "clinic"}, {}])
def test_every_call_takes_the_errors_of_infer(errors):
    fit, asked = penlm("bwt ~ age", BIRTHS, "none"), errors | {"level": 0.8}
    expected = fit.infer(**asked).tidy()[["conf_low", "conf_high"]].to_numpy()
    close(fit.confint(**asked), expected)
    close(fit.predict({"age": [0]}, interval="confidence", **asked)[["lwr", "upr"]], expected[:1])
    close(fit.effect("age", at={"age": [0]}, **asked)[["lwr", "upr"]], expected[:1])
    close(fit.effect("age", at={"age": [21]}, ref=20, **asked)[["lwr", "upr"]], expected[1:])
    close(fit.avg_slopes(**asked).tidy()[["conf_low", "conf_high"]], expected[1:], 1e-6)
    logistic = penglm("low ~ age", BIRTHS, "binomial", "none")
    wald = logistic.infer(**asked).tidy()[["conf_low", "conf_high"]]
    assert np.allclose(logistic.confint(**asked), wald) == bool(errors)  # otherwise they are the profile's


def test_errors_that_would_go_unused_are_refused(lung):
    lasso = penlm("bwt ~ age + lwt", BIRTHS).at(1.0)
    for call, message in [
        (lambda: lasso.predict(NEW, vcov="HC1"), "no effect without interval"),
        (lambda: lasso.predict(NEW, interval="prediction", cluster="clinic"), "held-out residuals"),
        (lambda: lasso.effect("age", vcov="HC1"), 'needs penalty="none"'),
        (lambda: penlm("bwt ~ age | clinic", BIRTHS, "none").effect("age", vcov="HC1"), "absorbed"),
        (lambda: penglm("Surv(time, status) ~ age", lung, "cox", "none").risk(lung[:1], cluster="inst"), "no effect"),
    ]:
        with refuses(message):
            call()


def test_limits_do_not_depend_on_storage_or_on_pieces(monkeypatch):
    x, y = BIRTHS[["age", "ptl", "ftv"]].to_numpy(float), BIRTHS["race"]
    expected = fit_matrix(x, y, "multinomial", "none").predict(x, type="response", interval="confidence")
    monkeypatch.setattr("penreg.prediction.delta.AT_ONCE", 500)
    found = fit_matrix(sp.csr_array(x), y, "multinomial", "none").predict(
        sp.csr_array(x), type="response", interval="confidence"
    )
    close(found.iloc[:, 2:], expected.iloc[:, 2:], 1e-5)


def test_a_mixed_models_residual_deviation_is_that_of_weight_one():
    """As in lmer, four times the weights give twice the deviation."""
    lines = [str(penlm("bwt ~ age + (1 | race)", BIRTHS.assign(w=w), "none", weights="w").summary()) for w in (1, 4)]
    one, four = (
        float(text.split("Residual standard deviation: ")[1].split()[0].rstrip(".").replace(",", "")) for text in lines
    )
    close(four, 2 * one, 1e-3)


def test_limits_of_a_nearly_certain_class_and_of_no_rows():
    fit = penglm("race ~ lwt", BIRTHS, "multinomial", "none")
    far = fit.predict({"lwt": [4000]}, type="response", interval="confidence")
    assert far["fit"].max() > 1 - 1e-14 and far["lwr"].max() < 1 - far["upr"].nlargest(2).iloc[1] + 1e-3
    assert fit.predict(BIRTHS[:0], type="response", interval="confidence").empty


def test_a_smooth_does_not_make_risks_rough(lung):
    fit = penglm("Surv(time, status) ~ s(age)", lung, "cox", "none")
    assert fit.avg_predictions(times=365).tidy()["std_error"].notna().all()
