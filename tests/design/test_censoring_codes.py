"""Which status is censoring, in Fine and Gray's model."""

import numpy as np
import pandas as pd
import pytest

from penreg import PenregError, penglm


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(1)
    x = rng.normal(size=200)
    times = rng.exponential([np.ones(200), np.exp(-x), np.ones(200)])
    return pd.DataFrame({"x": x, "time": times.min(axis=0), "status": times.argmin(axis=0)})


def fit_of(table, cause, status="status"):
    return penglm(f"Surv(time, {status}) ~ x", table, "finegray", "none", cause=cause)


def risks(fit):
    return np.asarray(fit.risk({"x": [0, 1]}, times=[0.5]))


def test_numbers_without_a_zero_are_refused(table):
    with pytest.raises(PenregError, match="holds 1, 2, 3 and no 0"):
        fit_of(table.assign(status=table.status + 1), 2)
    with pytest.raises(PenregError, match="0 for censoring"):
        fit_of(table, 1).assess(table.assign(status=table.status + 1))


def test_an_empty_level_says_that_nobody_is_censored(table):
    complete = table[table.status > 0]
    with pytest.raises(PenregError, match=r"factor\(status, levels = c\(0, 1, 2\)\)"):
        fit_of(complete, 1)
    # Without censoring, it is Cox's model with the competing events at risk to the end.
    late = complete.assign(time=complete.time.where(complete.status == 1, 99))
    expected = penglm("Surv(time, status == 1) ~ x", late, "cox", "none").coef()
    np.testing.assert_allclose(fit_of(complete, 1, "factor(status, levels = c(0, 1, 2))").coef(), expected, rtol=1e-5)


@pytest.mark.filterwarnings("ignore::penreg.PenregWarning")
def test_a_fold_may_lack_the_censored_rows(table):
    one_censored = table.drop(table.index[table.status == 0][1:])
    assert np.isfinite(fit_of(one_censored, 1).validate(nfolds=3, repeats=1, seed=0).table["validated"]["C"])


@pytest.mark.parametrize("word", ["censored", "Censor", "right-censored", "alive (cens.)", 0])
def test_a_level_that_names_censoring_is_censoring_in_any_place(table, word):
    status = pd.Categorical(table.status.map({0: word, 1: "relapse", 2: "death"}), ["death", word, "relapse"])
    np.testing.assert_allclose(risks(fit_of(table.assign(status=status), "relapse")), risks(fit_of(table, 1)))


@pytest.mark.parametrize("word", ["uncensored", "not censored", "census"])
def test_otherwise_the_first_level_is(table, word):
    status = pd.Categorical.from_codes(table.status, ["well", "relapse", word])
    np.testing.assert_allclose(risks(fit_of(table.assign(status=status), "relapse")), risks(fit_of(table, 1)))


def test_two_levels_of_censoring_are_refused(table):
    status = pd.Categorical.from_codes(table.status, ["censored early", "relapse", "censored late"])
    with pytest.raises(PenregError, match="several levels for censoring"):
        fit_of(table.assign(status=status), "relapse")
