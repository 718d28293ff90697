"""New rows' labels match the training rows' by value, and labels of another type are refused."""

import datetime

import numpy as np
import pandas as pd
import pytest

from penreg import PenregError, load, penglm, penlm
from tests.support import close

CODES = np.tile(np.arange(1, 7), 20)
DAYS = pd.Series(pd.Timestamp("2021-01-01") + pd.to_timedelta(CODES, "D"))
SPELLINGS = {
    "whole": pd.Series(CODES),
    "float": pd.Series(CODES * 1.0),
    "nullable": pd.Series(CODES, dtype="Int64"),
    "padded": pd.Series([f"{code:03}" for code in CODES]),
    "padded levels": pd.Series([f"{code:03}" for code in CODES], dtype="category"),
    "decimals": pd.Series([f"{code}.0" for code in CODES]),
    "big": pd.Series(CODES * 10**5),
    "big levels": pd.Series(CODES * 1e5, dtype="category"),
    "stamp": DAYS,
    "date": DAYS.dt.date,
    "date levels": DAYS.dt.date.astype("category"),
    "written": DAYS.dt.strftime("%Y-%m-%d"),
    "utc": DAYS.dt.tz_localize("UTC"),
    "tokyo": DAYS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
    "new york": DAYS.dt.tz_localize("America/New_York"),
    "logical": pd.Series(CODES > 3),
    "dummy": pd.Series((CODES > 3) * 1),
    "word": pd.Series([f"g{code}" for code in CODES]),
}
RIGHT_SIDES = ["x + (1 | g)", "x + (1 | g:h)", "x | g", "x | h^g", "x + factor(g)", "x + strata(g)", "x + strata(h, g)"]


def table_with(spelling):
    rng = np.random.default_rng(0)
    x = rng.normal(size=len(CODES))
    y = np.exp(0.3 * (x + CODES + rng.normal(size=len(x))))
    return pd.DataFrame({"x": x, "y": y, "g": SPELLINGS[spelling], "h": np.repeat(["a", "b"], len(x) // 2)})


def fit_to(right, table):
    if "strata" in right:
        return penglm(f"Surv(y) ~ {right}", table, "cox", "none")
    return penlm(f"y ~ {right}", table, "none")


def answers(fit, table):
    return np.asarray(fit.survival(table, times=[2.0]) if "strata" in fit.formula else fit.predict(table))


@pytest.mark.parametrize("right", RIGHT_SIDES)
@pytest.mark.parametrize(
    ("trained", "others"),
    [
        ("padded", ["whole", "float", "nullable"]),
        ("whole", ["padded", "decimals", "padded levels"]),
        ("big levels", ["big"]),
        ("stamp", ["date", "written", "date levels"]),
        ("date", ["stamp"]),
        ("date levels", ["stamp"]),
        ("written", ["stamp", "date"]),
        ("utc", ["tokyo"]),
        ("logical", ["dummy"]),
    ],
)
def test_labels_match_by_value(right, trained, others, tmp_path):
    fit = fit_to(right, table_with(trained))
    fit.save(tmp_path / "model")
    expected = answers(fit, table_with(trained))
    for model in (fit, load(tmp_path / "model")):
        for other in others:
            np.testing.assert_allclose(answers(model, table_with(other)), expected, err_msg=other)


@pytest.mark.parametrize(
    "right", ["g", 'relevel(g, "002")', 'factor(g, levels = c("003", "001", "002", "004"))', "x:g"]
)
def test_numbers_match_a_categorical(right):
    fit = fit_to(right, table_with("padded levels"))
    np.testing.assert_allclose(fit.predict(table_with("whole")), fit.predict(table_with("padded")))


@pytest.mark.parametrize("right", RIGHT_SIDES)
@pytest.mark.parametrize(
    ("trained", "other"),
    [("word", "whole"), ("whole", "word"), ("whole", "date"), ("date", "whole"), ("date", "new york")],
)
def test_labels_of_another_type_are_refused(right, trained, other):
    with pytest.raises(PenregError, match=r"g was a factor .* same type"):
        answers(fit_to(right, table_with(trained)), table_with(other))


def test_a_number_with_two_spellings_is_refused():
    table = table_with("padded").replace({"g": {"002": "1"}})
    fit = fit_to("x + (1 | g)", table)
    with pytest.raises(PenregError, match="1 could mean any of the labels '001', '1'"):
        fit.predict({"x": [0], "g": [1]})
    np.testing.assert_allclose(fit.predict(table), fit.fitted())


@pytest.mark.parametrize(
    ("trained", "new"),
    [("padded", 7), ("padded", "01"), ("padded", "new"), ("whole", 7), ("whole", "007"), ("whole", None),
     ("word", np.nan), ("stamp", datetime.date(2030, 1, 1))],
)  # fmt: skip
def test_a_new_group_still_has_no_effect(trained, new):
    fit, row = fit_to("x + (1 | g)", table_with(trained)), {"x": [1], "g": [new]}
    assert fit.predict(row).item() == pytest.approx(fit.predict(row, random=False).item())


def test_a_comparison_with_text_refuses_numbers():
    with pytest.raises(PenregError, match="g held text in the training rows"):
        fit_to('x + I(g == "001")', table_with("padded")).predict(table_with("whole"))


@pytest.mark.filterwarnings("ignore::penreg.PenregWarning")
@pytest.mark.parametrize("trained", ["padded", "date", "new york"])
def test_effects_and_folds_match_their_own_labels(trained):
    table = table_with(trained)
    fit = fit_to("x + factor(g)", table)
    steps = np.diff(fit.effect("g")["fit"])
    np.testing.assert_allclose(steps.cumsum(), fit.coef().iloc[2:])
    assert np.isfinite(fit.validate(groups="g", nfolds=3, seed=0).predictions).all(axis=None)


def test_long_ids_are_not_rounded():
    ids = CODES + 2**60
    fit = fit_to("x + (1 | g)", table_with("whole").assign(g=[f"0{each}" for each in ids]))
    np.testing.assert_allclose(fit.predict(table_with("whole").assign(g=ids)), fit.fitted())


def test_filled_gaps_do_not_hinder_a_match():
    gaps = np.arange(len(CODES)) % 7 == 0
    padded, whole = (table_with(each).assign(g=SPELLINGS[each].mask(gaps)) for each in ("padded levels", "whole"))
    fit = penlm("y ~ x + g", padded, "none", na_action="impute")
    np.testing.assert_allclose(fit.predict(whole), fit.fitted())


@pytest.mark.parametrize(("trained", "other"), [("padded", "whole"), ("whole", "padded"), ("date", "stamp")])
def test_a_file_that_does_not_say_the_types_matches_too(trained, other):
    fit = fit_to("x + (1 | g)", table_with(trained))
    fit._model.layout.context.state.clear()
    np.testing.assert_allclose(fit.predict(table_with(other)), fit.fitted())


def test_a_number_for_the_codes_of_a_categorical_is_its_label():
    table = pd.DataFrame({"g": pd.Categorical([10, 20, 30] * 4), "y": np.arange(12.0) % 3 + np.arange(12) / 100})
    fit = penlm("y ~ as.numeric(g)", table, "none")
    close(fit.predict({"g": [10, 30]}), fit.fitted()[[0, 2]])


def test_labels_in_single_precision_are_the_same_labels():
    table = pd.DataFrame({"g": np.repeat([0.1, 0.2, 0.3], 4), "y": np.arange(12.0) ** 2})
    for terms in ("(1 | g)", "0 | g"):
        fit = penlm(f"y ~ {terms}", table, "none")
        close(fit.predict(table.astype({"g": np.float32})), fit.fitted())
