"""What the training rows determine has a number, and what they do not is said."""

import numpy as np
import pandas as pd
import pytest

from penreg import penglm, penlm
from tests.support import close, reloaded, warns

RANDOM = np.random.default_rng(2)
WORKER = np.repeat(np.arange(40), 6)
JOBS = pd.DataFrame(
    {
        "worker": WORKER,
        "firm": 3 * (WORKER >= 20) + np.arange(240) % 3,  # workers under 20 never meet firms 3 to 5
        "year": RANDOM.integers(4, size=240),
        "born": RANDOM.normal(1e6, 1e5, 40)[WORKER],
        "a": RANDOM.choice(list("pqr"), 240),
        "b": RANDOM.choice(list("uv"), 240),
        "x": RANDOM.normal(size=240),
        "y": RANDOM.normal(size=240),
    }
)
MOVES = pd.DataFrame({"worker": [0, 0, 30, 30], "firm": [1, 4, 4, 1], "year": 0, "x": 0.0})
GAPPED = JOBS[(JOBS["a"] != "r") | (JOBS["b"] != "v")]


@pytest.mark.parametrize("absorbed", ["worker + firm", "firm + worker", "year + worker + firm"])
@pytest.mark.parametrize("penalty", ["none", "lasso"])
def test_a_prediction_across_unconnected_parts(absorbed, penalty, tmp_path):
    fit = penlm(f"y ~ x | {absorbed}", JOBS, penalty, lambda_=None if penalty == "none" else 0.01)
    for each in (fit, reloaded(fit, tmp_path)):
        close(each.predict(JOBS), fit.predict())
        with warns("for 2 rows.*no training row connects"):
            found = each.predict(MOVES, interval="prediction")
        assert found["lwr"].isna().tolist() == [False, True, False, True]
        with warns("no training row connects"):
            assert each.predict(MOVES).notna().all()


def test_contrasts_within_a_part_are_those_of_dummies():
    fit, dummies = (
        penlm("y ~ x | worker + firm", JOBS, "none"),
        penlm("y ~ x + factor(worker) + factor(firm)", JOBS, "none"),
    )
    for each in (fit, dummies):
        with warns("do not determine"):
            found = each.avg_comparisons("firm").tidy()["estimate"]
        close(found[:2], dummies.coef()[["factor(firm)1", "factor(firm)2"]])
        assert found[2:].isna().all()
        close(each.effect("firm", at={"firm": [2]}, ref=0)["fit"], found[1])
        close(each.avg_slopes("x", newdata=MOVES).tidy()["estimate"], dummies.coef()["x"])
    linked = JOBS.assign(firm=JOBS["firm"].mask(JOBS.index == 0, 5))
    close(fit.update(data=linked).predict(MOVES), dummies.update(data=linked).predict(MOVES))


@pytest.mark.parametrize("absorbed", ["", "| worker"])
def test_an_empty_cell_spoils_only_the_contrasts_that_need_it(absorbed, tmp_path):
    fit = penlm(f"y ~ a * b + x {absorbed}", GAPPED, "none")
    coef, empty = fit.coef(), {"a": "r", "b": "v"}
    for each in (fit, reloaded(fit, tmp_path)):
        with warns("empty cell"):
            found = each.avg_comparisons("a", by="b", newdata=GAPPED).tidy()
        close(found["estimate"][:3], [coef["aq"], coef["aq"] + coef["aq:bv"], coef["ar"]])
        assert found[["estimate", "std_error"]].isna().to_numpy().tolist() == [[False] * 2] * 3 + [[True] * 2]
        close(each.avg_comparisons("x", newdata=JOBS).tidy()["estimate"], coef["x"])
        close(each.effect("x", at=empty | {"x": 1}, ref=0)["fit"], coef["x"])
        with warns("empty cell"):
            assert each.effect("x", at=empty)["fit"].isna().all()
        with warns("for 1 row.*empty cell"):
            each.predict(JOBS[:1].assign(**empty))


def test_an_empty_cell_does_not_cancel_in_probabilities():
    fit = penglm("I(y > 0) ~ a * b + x", GAPPED, "binomial", "none")
    with warns("empty cell"):
        assert fit.avg_slopes("x", newdata=JOBS, by="b").tidy()["estimate"].isna().tolist() == [False, True]
    close(fit.effect("x", at={"a": "r", "b": "v", "x": 1}, ref=0, type="response")["fit"], np.exp(fit.coef()["x"]))


def test_an_aliased_column_has_no_average_effect(tmp_path):
    with warns("explain 'born' wholly"):
        fit = penlm("y ~ x + born | worker", JOBS, "none")
    for each in (fit, reloaded(fit, tmp_path)):
        close(each.predict(JOBS), fit.predict())
        assert each.effect("x")["fit"].notna().all()
        for average in (each.avg_slopes, each.avg_comparisons):
            with warns("absorbed effects or strata take it up"):
                assert average(newdata=JOBS).tidy()["estimate"].isna().tolist() == [False, True]
    with warns("for 1 row"):
        fit.predict(JOBS[:1].assign(born=0))
    copied = penlm("y ~ x + born + copy", JOBS.assign(copy=2 * JOBS["born"]), "none")
    for average in (copied.avg_slopes, copied.avg_comparisons):
        with warns("do not determine"):
            assert average().tidy()["estimate"].isna().tolist() == [False, True, True]
