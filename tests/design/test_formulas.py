"""R's formulas beyond the reference cases: its traps, the caller's scope, replay on new rows, and limits."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from penreg import fit_matrix, model_matrix, penlm
from penreg.design.syntax import deparse, parse
from tests.support import CARS, close, more, refuses, warns


@pytest.mark.parametrize("case", more("designs"), ids=lambda case: case["formula"])
@pytest.mark.filterwarnings("ignore:.*is the same on every row")
def test_contrasts_and_expressions_are_rs(birthwt, case):
    band = pd.Categorical.from_codes(np.arange(189) % 3, ["low", "mid", "high"], ordered=True)
    matrix = model_matrix(case["formula"], birthwt.assign(band=band), case["contrasts"])
    assert list(matrix) == case["columns"]
    close(matrix.iloc[[0, 49, 188]], case["values"], 1e-9, 1e-10)


def test_onehot_keeps_every_level_and_the_intercept(birthwt):
    matrix = model_matrix("bwt ~ race", birthwt, "onehot")
    assert list(matrix) == ["(Intercept)", "raceblack", "raceother", "racewhite"]
    close(matrix.iloc[:, 1:], pd.get_dummies(birthwt["race"]))


def test_text_sorts_as_in_an_english_locale():
    levels = ["__b", "10", "9", "a", "A", "b", "B", "e", "é", "f", "Zoo"]
    found = model_matrix("~ 0 + factor(g)", {"g": 2 * levels[::-1]})
    assert [name.removeprefix("factor(g)") for name in found] == levels


def test_awkward_names():
    names = ["class", "yield", "lambda", "C", "I", "scale", "é.1", "a b", "2x", "__import__('os').abort()"]
    data = pd.DataFrame(np.random.default_rng(0).random((6, 10)), columns=names)
    matrix = model_matrix("class ~ . + scale(scale) + I(I^2) + log(`a b`)", data)
    assert list(matrix)[1:9] == [*names[1:7], "`a b`", "`2x`"]
    close(matrix.iloc[:, 1:10], data.iloc[:, 1:])
    close(matrix[["I(I^2)", "log(`a b`)"]].T, [data["I"] ** 2, np.log(data["a b"])])
    close(matrix["scale(scale)"], (data["scale"] - data["scale"].mean()) / data["scale"].std())
    close(penlm("class ~ .", data, lambda_=0.01).predict(data), penlm("class ~ .", data).predict(s=0.01), 1e-5)


def test_python_spellings(birthwt):
    python = model_matrix("bwt ~ I(age**2) + np.log(lwt) + C(ftv) + I(smoke == True)", birthwt)
    close(python, model_matrix("bwt ~ I(age^2) + log(lwt) + factor(ftv) + I(smoke == TRUE)", birthwt))


def test_every_kind_of_table_and_column(birthwt):
    formula, expected = "bwt ~ age * race + smoke", model_matrix("bwt ~ age * race + smoke", birthwt)
    for data in (
        birthwt.convert_dtypes(),
        birthwt.convert_dtypes(dtype_backend="pyarrow"),
        birthwt.astype(object),
        birthwt.astype({"race": "category"}),
        birthwt.to_dict("list"),
        pl.from_pandas(birthwt),
        pa.Table.from_pandas(birthwt),
    ):
        pd.testing.assert_frame_equal(model_matrix(formula, data), expected)
        close(penlm(formula, data).predict(data, 10), penlm(formula, birthwt).predict(s=10))


def test_a_polars_enum_is_a_factor_in_its_own_order(birthwt):
    data = pl.from_pandas(birthwt).with_columns(pl.col("race").cast(pl.Enum(["white", "other", "black"])))
    assert list(model_matrix("bwt ~ race", data)) == ["(Intercept)", "raceother", "raceblack"]


def test_the_callers_scope(cars):
    def tonnes(kilograms, per):
        return kilograms / per

    degree, per, extra = 2, 1000, np.arange(27.0)  # noqa: F841
    fit = penlm("CONSO ~ tonnes(POIDS, per = per) + poly(PUISSANCE, degree)", cars, "none")
    expected = penlm("CONSO ~ I(POIDS / 1000) + poly(PUISSANCE, 2)", cars, "none")
    per = 1  # noqa: F841
    close(fit.coef(), expected.coef())
    close(fit.predict(cars[:1]), expected.fitted()[:1])
    outside = penlm("CONSO ~ extra", cars, "none")
    close(outside.coef()["extra"], np.polyfit(np.arange(27), cars["CONSO"], 1)[0])
    with refuses("newdata has no column 'extra'"):
        outside.predict(cars)


@pytest.mark.parametrize(
    "terms",
    ["poly(age, 3) * race", "ns(lwt, 4) + bs(age, 5)", "scale(lwt):smoke", "cut(age, 3)",
     "factor(ftv) + I(age - mean(age))",
     "relevel(factor(race), 'white')", "as.numeric(factor(race))", "ordered(ptl)", "factor(ui, labels = c('n', 'y'))"],
)  # fmt: skip
def test_predict_replays_the_training_recipe(birthwt, terms):
    fit = penlm(f"bwt ~ {terms}", birthwt, "ridge", lambda_=10)
    for rows in ([0], [188], [5, 130]):
        close(fit.predict(birthwt.iloc[rows]), fit.fitted().iloc[rows])
    assert len(fit.predict(birthwt[:0])) == 0
    assert fit.predict(birthwt[:1].assign(age=None, lwt=np.nan, race=None, ptl=None, ui=np.nan)).isna().all()


def test_new_rows_that_do_not_suit_the_model(birthwt):
    fit = penlm("bwt ~ race + age", birthwt, lambda_=1)
    for change, message in [
        ({"race": "green"}, "race has the level 'green'"),
        ({"race": 1}, "race was a factor"),
        ({"age": "old"}, "age held numbers"),
    ]:
        with refuses(message):
            fit.predict(birthwt.assign(**change))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text.str.replace(".", ","), "decimal comma"),
        (lambda text: text, "looks like a number"),
        (lambda text: text + " l", "looks like a number"),
        (lambda text: text.mask(text.index == 3, "?"), r"but also '\?'"),
        (lambda text: text.mask(text.index >= 0, "01/02/2024").mask(text.index > 9, "03/02/2024"), "like a date"),
    ],
)
def test_numbers_held_as_text_never_become_a_factor(cars, spoil, message):
    data = cars.assign(CONSO=spoil(cars["CONSO"].astype(str)))
    for formula in ("POIDS ~ CONSO", "CONSO ~ POIDS"):
        with refuses(message):
            penlm(formula, data)


def test_doubtful_values_are_said(birthwt):
    for spelling in ("White", "white ", "white.", "\uff57hite"):
        with warns("one level typed two ways"):
            penlm("bwt ~ race", birthwt.assign(race=birthwt["race"].mask(birthwt.index == 0, spelling)))
    with warns(r"sqrt\(age - 16\) is undefined in 6"):
        assert penlm("bwt ~ sqrt(age - 16)", birthwt).nobs == 183


def test_update(cars):
    fit = penlm(CARS, cars, "ridge")
    close(fit.update(". ~ . - POIDS").coef(), penlm("CONSO ~ CYLINDREE + PUISSANCE", cars, "ridge").coef())
    assert fit.update("log(.) ~ .:POIDS").formula == "log(CONSO) ~ POIDS + CYLINDREE:POIDS + PUISSANCE:POIDS"
    close(fit.update(data=cars[:20]).coef(), penlm(CARS, cars[:20], "ridge").coef())
    close(fit.update(alpha=0.3).coef(), penlm(CARS, cars, alpha=0.3).coef())
    with refuses("Ours is alpha="):
        fit.update(l1_ratio=0.3)


def test_long_formulas():
    data = pd.DataFrame(np.random.default_rng(0).random((5, 5001))).add_prefix("x")
    close(model_matrix("x0 ~ " + " + ".join(data.columns[1:]), data).iloc[:, 1:], data.iloc[:, 1:])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("bwt ~ age +", "ends where a name"),
        ("bwt ~ age lwt", "where an operator"),
        ("bwt ~ d$age", "Name columns directly"),
        ("age + lwt", 'has no "~"'),
        ("bwt ~ lgo(age)", r"lgo\(\), which is not a known function"),
        ("bwt ~ log(race)", r"In log\(race\).*text"),
        ("bwt ~ " + "(" * 500 + "age" + ")" * 500, "nested more than 100"),
        ("bwt ~ ns(age, 1e6)", "df must be"),
    ],
    ids=range(8),
)
def test_bad_formulas(birthwt, formula, message):
    with refuses(message):
        penlm(formula, birthwt)


def test_designs_past_the_limits_are_refused_by_term():
    n = 150_000
    with refuses("'id' has 150,000 levels"):
        penlm("y ~ id", {"y": np.arange(n), "id": [f"id{i}" for i in range(n)]})
    wide = pd.DataFrame(np.ones((3, 501))).add_prefix("x")
    with refuses(r"\.\^3 expands to 20,833,750 terms"):
        penlm("x0 ~ .^3", wide)
    with refuses(r"factor\(a\):factor\(b\)"):
        penlm("y ~ factor(a):factor(b)", {"y": np.arange(n), "a": np.arange(n) % 5000, "b": np.arange(n) // 30})


def test_a_sparse_design_gives_the_dense_answer():
    random, n = np.random.default_rng(0), 1500
    data = pd.DataFrame({"g": random.integers(120, size=n), "x": random.random(n) + 50, "h": random.random(n) > 0.5})
    data["y"] = data["g"] % 3 + data["x"] + random.standard_normal(n)
    formula = "y ~ factor(g) * h + x"
    fit, dense = penlm(formula, data, alpha=0.5, lambda_=[0.1, 0.02]), model_matrix(formula, data).iloc[:, 1:]
    assert fit._model.training.data.x.values.nnz < 5 * n
    expected = fit_matrix(dense, data["y"], alpha=0.5, lambda_=[0.1, 0.02])
    close(fit.coef(), expected.coef(), 1e-5, 1e-6)
    close(fit.predict(data, 0.02), expected.predict(dense, 0.02), 1e-6)
    close(fit.cv(3).cvm, expected.cv(3).cvm, 1e-6)


_ATOMS = st.sampled_from(["a", "b.c", "`d e`", "2", "1e-05", "TRUE", '"x\\"y"'])
_OPERATORS = st.sampled_from([" + ", "-", "*", "/", "^", ":", " %in% ", "<", "==", "&", "|"])


@given(
    st.recursive(
        _ATOMS,
        lambda inner: (
            st.builds("{}{}{}".format, inner, _OPERATORS, inner)
            | st.builds(str.format, st.sampled_from(["({})", "-{}", "!{}", "f({}, k = 1)"]), inner)
        ),
    )
)
def test_a_label_parses_back_to_its_expression(source):
    assert parse(deparse(parse(source))) == parse(source)
