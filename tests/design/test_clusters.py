"""Two columns inside cluster(), strata() or a grouping are combined or refused, and never added as numbers."""

import numpy as np
import pandas as pd
import pytest

from penreg import PenregError, load, penglm, penlm


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(0)
    state, year = np.repeat(np.arange(1, 25), 66), np.tile(np.repeat(np.arange(1, 23), 3), 24)
    x, noise = (rng.normal(size=25)[state] + rng.normal(size=23)[year] + rng.normal(size=len(year)) for _ in "xy")
    times = rng.exponential(size=len(x))
    return pd.DataFrame({"y": x + noise, "x": x, "state": state, "year": year, "t": times})


def sandwich(table, *columns):
    """The slope's clustered variance, without a small-sample factor."""
    x = np.column_stack([np.ones(len(table)), table.x])
    weights = np.linalg.pinv(x)
    influence = weights[1] * (table.y - x @ weights @ table.y)
    return (influence.groupby([table[each] for each in columns]).sum() ** 2).sum()


def error_of_x(formula, table, **arguments):
    return penlm(formula, table, "none").infer("x", vcov="HC1", **arguments).tidy()["std_error"].item()


@pytest.mark.parametrize("inside", ["state:year", "state^year", "(year:state)", "factor(state):factor(year)"])
def test_a_colon_or_a_power_is_the_combination(panel, inside):
    n, cells = len(panel), 24 * 22
    expected = np.sqrt(sandwich(panel, "state", "year") * cells / (cells - 1) * (n - 1) / (n - 2))
    assert error_of_x(f"y ~ x + cluster({inside})", panel) == pytest.approx(expected)


def test_a_sum_is_two_way(panel):
    found = error_of_x("y ~ x + cluster(state + year)", panel)
    assert found == error_of_x("y ~ x + cluster(state, year)", panel)
    variance = sandwich(panel, "state") + sandwich(panel, "year") - sandwich(panel, "state", "year")
    assert found == pytest.approx(np.sqrt(variance), rel=0.03)  # the small-sample factor


def test_text_gaps_dots_and_files(panel, tmp_path):
    table = panel.drop(columns="t").assign(state="s" + panel.state.astype(str), year=panel.year.mask(panel.index < 5))
    fit = penlm("y ~ . + cluster(state^year)", table, "none")
    assert list(fit.coef().index) == ["(Intercept)", "x"]
    assert fit.nobs == len(panel) - 5
    fit.save(tmp_path / "model")
    assert "in 527 clusters" in str(load(tmp_path / "model").validate(table.dropna()))


@pytest.mark.parametrize(
    "inside", ["state * year", "state - year", "state/year", "state %% year", "100 * state + year + 1",
               "I(state + year)", "factor(state + year)", "state, round(year * state)"],
)  # fmt: skip
def test_other_arithmetic_on_two_columns_is_refused(panel, inside):
    with pytest.raises(PenregError, match=r"is arithmetic.*cluster\(\w+:\w+\)"):
        penlm(f"y ~ x + cluster({inside})", panel, "none")


def test_three_ways_are_refused(panel):
    with pytest.raises(PenregError, match="one variable or two"):
        penlm("y ~ x + cluster(state + year + t)", panel, "none")


def test_arithmetic_on_one_column_stays(panel):
    one = 1  # noqa: F841
    expected = error_of_x("y ~ x + cluster(state)", panel)
    for inside in ("state + 1", "state^2", "state %/% one"):
        fit = penlm(f"y ~ x + cluster({inside})", panel, "none")
        assert fit.infer("x", vcov="HC1").tidy()["std_error"].item() == pytest.approx(expected)


@pytest.mark.parametrize("inside", ["state + year", "state * year", "state^year", "state:year"])
def test_strata_refuse_arithmetic(panel, inside):
    with pytest.raises(PenregError, match=r"write strata\(state, year\)"):
        penglm(f"Surv(t) ~ x + strata({inside})", panel, "cox", "none")


@pytest.mark.parametrize("right", ["x + (1 | factor(state + year))", "x | factor(state * year)"])
def test_groupings_refuse_arithmetic(panel, right):
    with pytest.raises(PenregError, match="write state:year"):
        penlm(f"y ~ {right}", panel, "none")


def test_arithmetic_that_is_plainly_meant_still_groups(panel):
    assert len(penlm("y ~ x + (1 | I(year - state))", panel, "none").ranef()) == 45
    assert penglm("Surv(t) ~ x + strata(year - state > 0)", panel, "cox", "none").nobs == len(panel)


def test_arguments_say_how_to_give_two_columns(panel):
    fit = penlm("y ~ x", panel, "none")
    for given in ("state + year", "state:year", "~state", panel[["state", "year"]]):
        with pytest.raises(PenregError, match=r'cluster=\["a", "b"\].*ngroup'):
            fit.infer(cluster=given)
        with pytest.raises(PenregError, match=r"groups=data.groupby"):
            fit.validate(groups=given)
    cells = panel.groupby(["state", "year"]).ngroup()
    assert error_of_x("y ~ x", panel, cluster=cells) == error_of_x("y ~ x + cluster(state:year)", panel)
    assert error_of_x("y ~ x", panel, cluster=["state", "year"]) == error_of_x("y ~ x + cluster(state + year)", panel)
