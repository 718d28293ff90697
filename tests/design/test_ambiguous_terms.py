"""Formulas that would fit another model than the one meant are refused, and the advice gives that model."""

import json
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from penreg import PenregError, fit_matrix, load, penglm, penlm


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    person, period = np.repeat(np.arange(30), 5), np.tile(np.arange(-2, 3), 30)
    x, z, treat = rng.normal(size=150), rng.normal(size=150), person % 2
    y = np.sin(x) + 3 * treat + rng.normal(size=30)[person] * 0.3 + rng.normal(size=150) * 0.3
    columns = {"y": y, "x": x, "z": z, "person": person, "period": period, "treat": treat, "code": person % 3}
    return pd.DataFrame(columns).assign(
        g=np.array(["a", "b"])[treat], h=np.array(["u", "v", "w"])[person % 3], copy=[f"p{99 - i}" for i in person]
    )


def refusal(formula, table, *arguments, **keywords):
    with pytest.raises(PenregError) as caught:
        penlm(formula, table, *arguments, **keywords)
    return str(caught.value)


def least_squares(table, *blocks):
    x = np.column_stack(blocks).astype(float)
    return x @ np.linalg.lstsq(x, table.y, rcond=None)[0]


@pytest.mark.parametrize(
    ("right", "random", "absorbed"),
    [
        ("1 | person", "(1 | person)", "0 | person"),
        ("1 | person + h^period", "(1 | person) + (1 | h:period)", "0 | person + h^period"),
        ("1 | g/person", "(1 | g/person)", "0 | g:person"),
        ("x + 1 | person", "(1 | person)", "x | person"),
    ],
)
def test_a_bare_bar_after_one_offers_both_meanings(table, right, random, absorbed):
    assert re.findall(r"write (.*?)\.", refusal(f"y ~ {right}", table, "none")) == [random, absorbed]
    assert len(penlm(f"y ~ {random}", table, "none").ranef()) >= 30
    assert len(penlm(f"y ~ {absorbed}", table, "none").absorbed()) >= 30


@pytest.mark.parametrize("change", [". ~ . - x", ". ~ 1", ". ~ 0 | person"])
def test_update_writes_a_zero_before_the_bar(table, change):
    fit = penlm("y ~ x | person", table, "none").update(change)
    assert fit.formula == "y ~ 0 | person"
    np.testing.assert_allclose(fit.fitted(), table.groupby("person").y.transform("mean"))
    assert fit.update(". ~ . + z").formula == "y ~ z | person"


@pytest.mark.parametrize(
    "right",
    ["s(x, by = g)", "s(x, by = ordered(g))", "te(x, z, k = 3, by = g)", "s(x, by = g) + h", "s(x, by = g) + z:g",
     "s(x, by = h) + code", "s(x, by = g) + (1 | person)", "s(x, by = g) + (0 + z | g)", "s(x, by = g) + treat - 1"],
)  # fmt: skip
def test_curves_by_a_factor_need_its_heights(table, right):
    assert re.search(r"cannot differ in height. Add (g|h|ordered\(g\)) to", refusal(f"y ~ {right}", table, "none"))


@pytest.mark.parametrize(
    "others", ["g", "g - 1", "factor(g)", "ordered(g)", "treat", "g:h", "factor(person)", "(1 | g)", "(1 | treat)"]
)
def test_any_terms_that_span_the_levels_give_the_heights(table, others):
    residuals = penlm(f"y ~ s(x, by = g, k = 5) + {others}", table, "none").residuals()
    assert residuals.groupby(table.g).mean().abs().max() < 0.01


def test_strata_and_polynomials_give_the_heights(table):
    assert penglm("Surv(exp(y)) ~ s(z, by = g, k = 4) + strata(g)", table, "cox", "none").nobs == 150
    residuals = penlm("y ~ s(x, by = h, k = 4) + poly(code, 2)", table, "none").residuals()
    np.testing.assert_allclose(residuals.groupby(table.h).mean(), 0, atol=1e-6)


@pytest.mark.parametrize(
    "right",
    ["(1 | person/copy)", "(1 | person) + (1 | copy)", "(1 | person/g)", "(1 | person) + (1 | factor(person))",
     "(0 + x | person) + (0 + I(2 * x) | copy)", '(1 | person) + s(copy, bs = "re")'],
)  # fmt: skip
def test_two_random_terms_of_one_partition_are_refused(table, right):
    assert "in the same groups" in refusal(f"y ~ z + {right}", table, "none")


@pytest.mark.parametrize(
    "right", ["(1 | g/person)", "(1 | person) + (0 + x | copy)", "(1 | h) + (1 | I(person %/% 10))"]
)
def test_other_pairs_of_random_terms_are_fitted(table, right):
    assert len(penlm(f"y ~ z + {right}", table, "none").smooths()) == 2


@pytest.mark.parametrize("name", ["bare-bar", "no-heights", "copied-groups"])
def test_files_with_such_formulas_still_open(name, tmp_path):
    folder = Path(__file__).with_name("refused_now")
    answers, model = json.loads((folder / "answers.json").read_text()), load(folder / f"{name}.penreg")
    model.save(tmp_path / "again")
    for each in (model, load(tmp_path / "again")):
        assert each.formula in str(each.summary())
        np.testing.assert_allclose(each.predict(answers["rows"]), answers[name])
        np.testing.assert_allclose(each.predict(answers["rows"] | {"g": [0, 1, 2, 3]}), answers[name])


def test_too_many_curves_are_refused_before_their_columns_are_made():
    rng = np.random.default_rng(0)
    many = pd.DataFrame({"y": rng.normal(size=100_000), "x": rng.random(100_000), "g": np.arange(100_000) % 1000})
    tracemalloc.start()
    try:
        message = refusal('y ~ factor(g) + s(x, by = factor(g), bs = "cr")', many, "none")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "9,000 columns, and the limit is 5,000" in message
    assert peak < 200e6


@pytest.mark.filterwarnings("ignore:.*aliased:penreg.PenregWarning")
@pytest.mark.parametrize(
    ("call", "slope", "left_out"),
    [
        ("i(period)", None, [-2]),
        ("i(period, ref = -1)", None, [-1]),
        ("i(period, 0)", None, [0]),
        ("i(period, treat)", "treat", []),
        ("i(period, treat, ref = -1)", "treat", [-1]),
        ("i(period, treat, -1)", "treat", [-1]),
        ("i(period, var = treat, ref = c(-2, -1))", "treat", [-2, -1]),
        ("i(period, ref = c(-2, -1))", None, [-2, -1]),
    ],
)
def test_the_advice_for_fixests_i_gives_its_coefficients(table, call, slope, left_out):
    ours = re.search(r"Write (.*?)\.( |$)", refusal(f"y ~ {call}", table, "none"))[1]
    columns = [(table.period == level) * table.get(slope, 1) for level in range(-2, 3) if level not in left_out]
    expected = np.linalg.lstsq(np.column_stack([np.ones(150), *columns]), table.y, rcond=None)[0]
    np.testing.assert_allclose(penlm(f"y ~ {ours}", table, "none").coef().dropna(), expected, atol=1e-9)


def test_the_advice_for_varying_slopes_gives_them(table):
    dummies = pd.get_dummies(table.code).to_numpy()
    slopes = dummies * table[["z"]].to_numpy()
    assert "write factor(code):z before the bar, and only code after it" in refusal("y ~ x | code[z]", table)
    fit = penlm("y ~ x + factor(code):z | code", table, "none")
    np.testing.assert_allclose(fit.fitted(), least_squares(table, table.x, dummies, slopes))
    assert "factor(code):z before the bar, and nothing for it after" in refusal("y ~ x | g + code[[z]]", table)
    assert "factor(g):factor(h):z before the bar, and only g^h after" in refusal("y ~ x | g^h[z]", table)
    assert "Name columns directly" in refusal("y ~ x[1:10]", table)


@pytest.mark.parametrize(
    "right",
    ["sunab(code, period) | person", "x | treat ~ z", "x | person | treat ~ z", "x | person | (treat ~ z) | g",
     "x + [treat ~ z]", "x | person | 0 | g", "i(period, treat, keep = 0:2)"],
)  # fmt: skip
def test_what_is_not_offered_is_said_to_be(table, right):
    assert "not offered" in refusal(f"y ~ {right}", table, "none")


def test_a_tilde_in_text_or_a_name_is_no_instrument(table):
    assert penlm('y ~ `a~b` + is.na(ifelse(x > 0, "~", NA)) # ~', table.assign(**{"a~b": table.z}), "none").nobs == 150


def test_the_advice_for_groups_of_columns_gives_a_group_lasso(table):
    message = refusal("y ~ x + z + treat + code", table, "group", groups=[1, 1, 2, 2])
    assert "cbind(a, b) + cbind(c, d)" in message
    assert "terms=" in message
    bound = penlm("y ~ cbind(x, z) + cbind(treat, code)", table, "group", lambda_=0.45).coef()
    assert np.count_nonzero(bound) == 5  # the plain lasso drops z and code
    named = fit_matrix(table[["x", "z", "treat", "code"]], table.y, penalty="group", terms=[1, 1, 2, 2], lambda_=0.45)
    np.testing.assert_allclose(bound, named.coef(), atol=1e-6)


@pytest.mark.parametrize(
    ("given", "advice", "ours", "count"),
    [
        ('g="a"', "==", 'g == "a"', 75),
        ("(g='a') & period > 0", "==", "(g=='a') & period > 0", 30),
        ('g == "a" and period > 0', "& for and", 'g == "a" & period > 0', 30),
        ('g == "a" OR period > 0', "| for or", 'g == "a" | period > 0', 105),
        ('h in ["u", "v"]', "%in%", 'h %in% c("u", "v")', 100),
        ('h not in ["u", "v"]', "!(x %in%", '!(h %in% c("u", "v"))', 50),
    ],
)
def test_other_languages_conditions_get_ours(table, given, advice, ours, count):
    message = refusal("y ~ x", table, "none", subset=given)
    assert message.startswith("subset has")
    assert advice in message
    assert penlm("y ~ x", table, "none", subset=ours).nobs == count
