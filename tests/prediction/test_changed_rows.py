"""An average effect is what predict gives on the changed rows, and a slope is the one between any steps."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from penreg import fit_matrix, penglm, penlm
from tests.support import close, refuses, reloaded, warns

RANDOM, N = np.random.default_rng(1), 400
TABLE = pd.DataFrame(
    {
        "age": RANDOM.integers(55, 76, N),
        "z": RANDOM.normal(1, 1, N),
        "t": RANDOM.uniform(1, 4, N),
        "f": RANDOM.choice(list("abc"), N),
        "h": RANDOM.integers(2, size=N),
        "g": RANDOM.integers(8, size=N),
    }
)
ETA = 0.1 * (TABLE["age"] - 65) + (TABLE["age"] >= 65) + (TABLE["f"] == "b") * (1 + TABLE["z"]) + np.sin(TABLE["g"]) - 1
TABLE = TABLE.assign(
    y=ETA + RANDOM.normal(size=N),
    event=RANDOM.binomial(1, expit(ETA)),
    count=RANDOM.poisson(TABLE["t"] ** 0.8),
    time=RANDOM.exponential(np.exp(-ETA / 2)),
)


def estimates(found):
    return found.tidy()["estimate"].to_numpy()


def mean_of(fit, **changes):
    return fit.predict(TABLE.assign(**changes), type="response").mean()


def senior(age):
    return (age >= 65) * 1.0


STEPS = [
    "ifelse(age >= 65, 1, 0)",
    "I(age >= 65)",
    "I(age > 65)",
    "floor(age / 5)",
    "ceiling(age / 5)",
    "round(age / 2)",
    "I(age %/% 10)",
    "cut(age, c(55, 60, 70, 75), include.lowest = TRUE)",
    "factor(floor(age / 5))",
    "senior(age)",
    "offset(floor(age / 10))",
]


@pytest.mark.parametrize("step", STEPS)
def test_a_slope_is_that_between_the_steps(step):
    fit = penglm(f"event ~ age + {step}", TABLE, "binomial", "none")
    x, p, slope = fit.model_matrix(), fit.fitted(), fit.coef()["age"]
    gradient = slope * (p * (1 - p) * (1 - 2 * p)) @ x / N + (x.columns == "age") * (p * (1 - p)).mean()
    expected = [slope * (p * (1 - p)).mean(), np.sqrt(gradient @ fit.vcov() @ gradient)]
    close(fit.avg_slopes("age").tidy()[["estimate", "std_error"]].iloc[0], expected, 1e-4)


@pytest.mark.parametrize("step", ["I(age == 65)", "sign(age - 65)", "floor(age * t)"])
def test_steps_on_both_sides_of_a_row_or_just_beside_it(step):
    fit = penlm(f"y ~ age + {step}", TABLE, "none")
    close(estimates(fit.avg_slopes("age")), fit.coef()["age"], 1e-5)


def test_a_row_at_a_step_has_the_slope_of_its_own_side():
    for test, above in [("age >= 65", TABLE["age"] >= 65), ("age > 65", TABLE["age"] > 65)]:
        fit = penlm(f"y ~ age * I({test})", TABLE, "none")
        close(estimates(fit.avg_slopes("age")), fit.coef().iloc[[1, 3]] @ [1, above.mean()], 1e-6)
    kinked = penlm("y ~ pmax(age - 65, 0)", TABLE, "none")
    close(estimates(kinked.avg_slopes()), kinked.coef().iloc[1] * np.heaviside(TABLE["age"] - 65, 0.5).mean())
    for only in ("floor(age / 5)", "I(age >= 65)"):
        with refuses("only in steps"):
            penlm(f"y ~ {only}", TABLE, "none").avg_slopes()


@pytest.mark.parametrize(
    ("right", "offset"),
    [("log(t) + offset(log(t))", None), ("z + offset(log(t))", None), ("log(t)", "t"), ("z", "t"), ("t", TABLE["z"])],
)
def test_a_changed_column_changes_its_offset(right, offset):
    fit, t = penglm(f"count ~ {right}", TABLE, "poisson", "none", offset=offset), TABLE["t"]
    own = {"offset": offset} if isinstance(offset, pd.Series) else {}

    def at(t):
        return fit.predict(TABLE.assign(t=t), type="response", **own).mean()

    close(estimates(fit.avg_comparisons("t")), at(t + 1) - at(t))
    close(estimates(fit.avg_slopes("t")), (at(t + 1e-5) - at(t - 1e-5)) / 2e-5, 1e-6)
    close(estimates(fit.avg_predictions({"t": [1, 3]})), [at(1), at(3)])
    close(fit.effect("t", at={"t": 3}, ref=1)["fit"], np.log(at(3) / at(1)))


def test_the_offset_column_of_a_matrix_or_a_loaded_model(tmp_path):
    for fit in (
        fit_matrix(TABLE[["z", "t", "count"]], "count", "poisson", "none", offset="t"),
        reloaded(penglm("count ~ z", TABLE, "poisson", "none", offset="t"), tmp_path),
    ):
        close(estimates(fit.avg_comparisons("t", newdata=TABLE)), (np.e - 1) * mean_of(fit))
        close(fit.effect("t", at={"t": 3}, ref=1)["fit"], 2)


@pytest.mark.filterwarnings("ignore:The absorbed effects explain")
@pytest.mark.parametrize(
    "right", ["z + z:f | f", "z * f | f + g", "z | f", "z | f^h", "z + (1 | f)", "z + (z | f)", "z + (z || f)"]
)
def test_a_changed_column_changes_its_group(right):
    fit = penlm(f"y ~ {right}", TABLE, "none")
    means = np.array([mean_of(fit, f=level) for level in "abc"])
    close(estimates(fit.avg_predictions("f")), means)
    found = fit.avg_comparisons("f")
    close(estimates(found), means[1:] - means[0])
    is_absorbed = "(" not in right
    assert found.tidy()["std_error"].isna().all() == is_absorbed == ("has no interval" in str(found))


def test_numbers_that_are_groups_too(tmp_path):
    fit = penlm("y ~ g + (1 | g)", TABLE, "none")
    close(estimates(fit.avg_comparisons("g")), mean_of(fit, g=TABLE["g"] + 1) - mean_of(fit))
    close(estimates(fit.avg_slopes("g")), fit.coef()["g"])
    fit = penglm("event ~ z + (1 | g)", TABLE, "binomial", "none")
    expected = [mean_of(fit, g=level) for level in range(8)]
    close(estimates(fit.avg_predictions("g")), expected)
    close(estimates(reloaded(fit, tmp_path).avg_predictions("g", newdata=TABLE)), expected)
    with refuses("a level that the model lacks"):
        penlm("y ~ z:g | g", TABLE, "none").avg_comparisons("g")


@pytest.mark.parametrize("right", ["z + strata(f)", "z + z:f + strata(f)", "z * f + strata(f)", "z + strata(f, h)"])
def test_a_changed_column_changes_its_stratum(right):
    fit = penglm(f"Surv(time) ~ {right}", TABLE, "cox", "none")
    risks = np.array([fit.risk(TABLE.assign(f=level), times=0.5).to_numpy().mean() for level in "abc"])
    close(estimates(fit.avg_comparisons("f", times=0.5)), risks[1:] - risks[0])
    close(fit.predict(TABLE), fit.predict())


def test_a_ratio_of_means_that_are_not_positive_says_why():
    fit = penlm("y ~ z + f", TABLE, "none")
    with warns("not positive.*log scale"):
        found = fit.avg_comparisons("z", comparison="ratio", by="f")
    assert np.isnan(estimates(found)).tolist() == [True, False, True]


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_errors_follow_the_joint_covariance_with_the_random_effects(family, by_reml):
    """Henderson's matrix is written out here, so that the sign of the effects' part of a gradient counts."""
    is_linear = family == "gaussian"
    fit = penglm(f"{'y' if is_linear else 'event'} ~ z + (1 | g)", TABLE, family, "none")
    values = np.append(fit.coef(), fit.ranef()["estimate"])

    def design(table):
        return np.column_stack([np.ones(N), table["z"], np.eye(8)[table["g"]]])

    def mean_and_gradient(**changes):
        x = design(TABLE.assign(**changes))
        mean = x @ values if is_linear else expit(x @ values)
        return mean.mean(), (np.ones(N) if is_linear else mean * (1 - mean)) @ x / N

    x, p = design(TABLE), fit.fitted().to_numpy()
    # At the optimum, each group's score is its effect times the ridge.
    ridge = (TABLE["y" if is_linear else "event"] - p)[TABLE["g"] == 0].sum() / values[2]
    inverse = np.linalg.inv(x.T * (1 if is_linear else p * (1 - p)) @ x + np.diag([0, 0, *[ridge] * 8]))
    covariance = inverse * fit.vcov().iloc[1, 1] / inverse[1, 1]
    (low, of_low), (high, of_high) = mean_and_gradient(g=1), mean_and_gradient(g=2)
    for found, gradient in [
        (fit.avg_predictions({"g": 2}), of_high),
        (fit.avg_comparisons({"g": [1, 2]}), of_high - of_low),
        (fit.avg_predictions({"z": 2}, newdata=TABLE.assign(g=1), by="g"), mean_and_gradient(z=2, g=1)[1]),
        (fit.avg_comparisons({"g": [1, 2]}, comparison="ratio"), (of_high / high - of_low / low) * high / low),
    ]:
        close(found.tidy()["std_error"], np.sqrt(gradient @ covariance @ gradient), 1e-4)
