"""Average comparisons, slopes and predictions, against the analytic delta method and marginaleffects."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit

from penreg import fit_matrix, penglm, penlm
from tests.support import REFERENCE, close, refuses, reloaded, warns, with_weights

BIRTHS = with_weights("birthwt").assign(g=np.arange(189) % 25)


def numbers(found):
    return found.tidy()[["estimate", "std_error"]].to_numpy()


def test_they_are_those_of_marginaleffects():
    expected = json.loads((REFERENCE / "averages.json").read_text())
    fit = penglm("low ~ lwt * race + age", BIRTHS.assign(lwt=BIRTHS["lwt"] / 100), "binomial", "none")
    close(numbers(fit.avg_comparisons({"lwt": [1, 1.5]})), expected["comparison"], 1e-5)
    close(numbers(fit.avg_comparisons("race")), expected["levels"], 1e-5)
    close(numbers(fit.avg_comparisons({"lwt": [1, 1.5]}, comparison="ratio")), expected["ratio"], 1e-5)
    close(numbers(fit.avg_slopes("lwt", by="race")), expected["slope"], 2e-3)  # their derivatives are rough
    close(numbers(fit.avg_predictions(by="race")), expected["predictions"], 1e-5)


@settings(max_examples=12)
@given(st.sampled_from([1e-8, 1, 1e8]), st.sampled_from([0, -130, 1e5]))
def test_slopes_are_analytic_on_any_scale(unit, shift):
    table = BIRTHS.assign(x=unit * (BIRTHS["lwt"] + shift), age=BIRTHS["age"].mask(BIRTHS.index == 3))
    fit = penglm("low ~ x * smoke + log(age) + offset(ui / 2) + cluster(g)", table, "binomial", "none", weights="w")
    plain = fit.update(data=table.assign(x=BIRTHS["lwt"]))
    rows, x, coef, p = (
        table.drop(3),
        plain.model_matrix().to_numpy(),
        plain.coef().to_numpy(),
        plain.fitted().to_numpy(),
    )
    for name, in_design, scale in [
        ("x", np.outer(np.ones(188), [0, 1, 0, 0, 0]) + np.outer(rows["smoke"], [0, 0, 0, 0, 1]), unit),
        ("age", np.outer(1 / rows["age"], [0, 0, 0, 1, 0]), 1),
    ]:
        share = (rows["w"] / rows["w"].sum()).to_numpy() * p * (1 - p)
        gradient = share @ in_design + (share * (1 - 2 * p) * (in_design @ coef)) @ x
        expected = [share @ in_design @ coef, np.sqrt(gradient @ plain.vcov() @ gradient)]
        close(numbers(fit.avg_slopes(name))[0] * scale, expected, 1e-5)


def test_comparisons_through_a_spline_and_an_offset():
    fit = penglm("ftv ~ ns(age, 3) + race + offset(log(age))", BIRTHS, "poisson", "none", weights="w")
    designs = [fit.model_matrix(BIRTHS.assign(age=BIRTHS["age"] + step)).to_numpy() for step in (0, 1)]
    shares = BIRTHS["w"] / BIRTHS["w"].sum()
    means = [shares * (BIRTHS["age"] + step) * np.exp(x @ fit.coef()) for step, x in enumerate(designs)]
    covariance = fit.infer(vcov="HC3").vcov()
    gradient = means[1] @ designs[1] - means[0] @ designs[0]
    expected = [means[1].sum() - means[0].sum(), np.sqrt(gradient @ covariance @ gradient)]
    close(numbers(fit.avg_comparisons("age", vcov="HC3"))[0], expected, 1e-6)
    gradient = means[1] @ designs[1] / means[1].sum() - means[0] @ designs[0] / means[0].sum()
    log_ratio, error = np.log(means[1].sum() / means[0].sum()), np.sqrt(gradient @ covariance @ gradient)
    found = fit.avg_comparisons("age", comparison="ratio", vcov="HC3", level=0.9).tidy()
    close(
        found[["statistic", "conf_high"]].iloc[0],
        [log_ratio / error, np.exp(log_ratio + stats.norm.isf(0.05) * error)],
        1e-6,
    )


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_each_class_has_its_own_average(family):
    fit = penglm("ordered(pmin(ftv, 2)) ~ lwt + smoke", BIRTHS, family, "none")
    values = fit.infer().tidy()["estimate"].to_numpy()

    def difference(values):
        def chances(smoke):
            x = np.column_stack([np.ones(189), BIRTHS["lwt"], np.full(189, smoke)])
            if family == "ordinal":
                return np.diff(expit(values[:2] - (x[:, 1:] @ values[2:])[:, None]), prepend=0, append=1).mean(axis=0)
            odds = np.exp(x @ np.append(np.zeros(3), values).reshape(3, 3).T)
            return (odds / odds.sum(axis=1, keepdims=True)).mean(axis=0)

        return chances(1) - chances(0)

    gradient = (
        np.array([difference(values + step) - difference(values - step) for step in 1e-7 * np.eye(len(values))]) / 2e-7
    )
    expected = [difference(values), np.sqrt(np.diag(gradient.T @ fit.vcov().to_numpy() @ gradient))]
    close(numbers(fit.avg_comparisons("smoke")).T, expected, 1e-5)
    assert fit.avg_comparisons("smoke", by="race").tidy()["response"].tolist() == [0, 1, 2] * 3


def test_smooths_and_groups(contraception, guns, tmp_path):
    fit = penglm("use ~ s(age) + urban + (1 | district)", contraception, "binomial", "none")
    one = contraception[:1]
    limits, found = fit.predict(one, interval="confidence").iloc[0], fit.avg_predictions("district", newdata=one)
    of_file = reloaded(fit, tmp_path).avg_predictions("district", newdata=one)
    close(numbers(of_file)[0, 0], numbers(found)[0, 0])
    assert np.isnan(numbers(of_file)[0, 1]) and "model file does not hold" in str(of_file)
    p = expit(limits["fit"])
    close(numbers(found)[0], [p, p * (1 - p) * (limits["upr"] - limits["fit"]) / stats.norm.isf(0.025)], 1e-6)
    of_population = reloaded(fit, tmp_path).avg_comparisons("urban", newdata=contraception.drop(columns="district"))
    close(numbers(of_population), numbers(fit.avg_comparisons("urban")))
    panel = penlm("violent ~ law + male + cluster(state) | state + year", guns, "none")
    close(panel.avg_slopes().tidy().iloc[:, 2:], panel.infer().tidy().iloc[:, 1:], 1e-6)
    assert np.isnan(numbers(panel.avg_predictions("law"))[:, 1]).all() and "do not cancel" in str(
        panel.avg_predictions()
    )


def test_differences_from_a_reference(lung):
    fit = penglm("low ~ lwt * smoke + race", BIRTHS, "binomial", "none")
    found = fit.effect("lwt", by="smoke", at={"lwt": [100, 101]}, ref=100, type="response")
    close(found.iloc[0, 2:], 1)
    close(found.iloc[1, 2:], fit.infer("lwt").tidy(exponentiate=True)[["estimate", "conf_low", "conf_high"]].iloc[0])
    cox = penglm("Surv(time, status) ~ age + sex", lung, "cox", "none")
    close(cox.effect("sex", ref="male", type="response")["fit"], [np.exp(-cox.coef()["sexmale"]), 1])
    probit = fit.update(". ~ smoke", link="probit")
    close(
        probit.effect("smoke", ref=False, type="response").iloc[1, 1:],
        probit.avg_comparisons().tidy()[["estimate", "conf_low", "conf_high"]].iloc[0],
        1e-6,
    )


def test_where_there_are_no_intervals(lung):
    cv = fit_matrix(BIRTHS[["lwt", "age"]].to_numpy(), BIRTHS["bwt"].to_numpy()).cv()
    close(numbers(cv.avg_slopes("V1", "min"))[0, 0], cv.coef("min")["V1"])
    assert "no intervals" in str(cv.avg_slopes("V1"))
    cox = penglm("Surv(time, status) ~ age + strata(sex)", lung, "cox", "none")
    expected = 1 - cox.survival(lung.assign(age=70), times=365).mean(axis=1)
    close(numbers(cox.avg_predictions({"age": 70}, times=365))[:, 0], expected)
    with refuses("times=365"):
        cox.avg_slopes()


@pytest.mark.filterwarnings("ignore:.*is undefined in")
def test_what_cannot_be_averaged():
    table = BIRTHS[(BIRTHS["race"] != "black") | ~BIRTHS["smoke"]]
    fit = penlm("bwt ~ race * smoke + I(age > 20) + sqrt(250 - lwt)", table, "none")
    with warns("do not determine"):
        assert np.isnan(numbers(fit.avg_comparisons("smoke"))[0, 0])
    for call, message in [
        (lambda: fit.avg_slopes("age"), "steps"),
        (lambda: fit.avg_comparisons({"lwt": [100, 300]}), "domain"),
        (lambda: fit.avg_comparisons({"age": [1, 2, 3]}), "two values"),
        (lambda: fit.avg_comparisons("ag"), "Did you mean 'age'"),
        (lambda: fit.avg_predictions(by="rac"), "Did you mean 'race'"),
    ]:
        with refuses(message):
            call()
    with warns("1 row of newdata"):
        fit.avg_predictions(newdata=pd.concat([table[:2], table[:1].assign(age=np.nan)]))
