"""Expressions and column types that once gave another answer than R's, silently."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import penreg
from penreg import model_matrix, penglm, penlm
from tests.support import close, refuses


def column(expression, table):
    return model_matrix(f"~ {expression}", table).iloc[:, -1].tolist()


@pytest.mark.parametrize("response", ["cbind(dead = k, n - k)", "cbind(k, alive = n - k)", "cbind(b = k, a = n - k)"])
def test_named_arguments_keep_their_place(response):
    table = {"dose": [1, 2, 3, 4], "k": [1, 4, 6, 9], "n": [10] * 4}
    fits = [penglm(f"{each} ~ dose", table, "binomial", "none").coef() for each in (response, "cbind(k, n - k)")]
    close(*fits)
    assert fits[0]["dose"] > 0


def test_arguments_are_matched_as_in_r():
    table = {"x": [1.0, 4, 9, 16]}
    assert column("ifelse(yes = 1, x > 5, 2)", table) == [2, 2, 1, 1]
    assert column("pmin(cap = 5, x)", table) == [1, 4, 5, 5]
    assert column("I(x %in% c(a = 1, 9))", table) == [1, 0, 1, 0]
    assert column("poly(x = x, 2, raw = TRUE)", table) == [1, 16, 81, 256]


DAYS = pd.Series(pd.to_datetime(["2020-01-09", "2020-01-10", "2020-01-11"]))


@pytest.mark.parametrize(
    "days", [DAYS, DAYS.dt.date, DAYS.dt.tz_localize("Asia/Tokyo"), DAYS.astype(pd.ArrowDtype(pa.date32()))]
)
def test_text_beside_dates_is_a_date(days):
    table = pd.DataFrame({"day": days})
    assert column('I(day == "2020-01-10")', table) == [0, 1, 0]
    assert column('I("2020/01/10" < day)', table) == [0, 0, 1]
    assert column('I(day + 1 %in% 1 != "2020-01-10")', table) == [0, 1, 1]
    assert column('I(day %in% c("2020-01-09", "2020-01-11"))', table) == [1, 0, 1]
    with refuses("year first"):
        column('I(day > "10/01/2020")', table)


def test_a_date_beside_plain_numbers_is_refused():
    cutoff = datetime.date(2020, 1, 10)  # noqa: F841
    assert list(model_matrix("~ I(day > cutoff)", {"day": DAYS}).iloc[:, 1]) == [0, 0, 1]
    with refuses("year holds no dates"):
        column('I(year > "2020-01-10")', {"year": [2019, 2021]})


@pytest.mark.parametrize("kind", [list, lambda each: np.array(each, "datetime64[s]"), pl.Series])
def test_the_last_date(kind):
    assert column("day", {"day": kind([datetime.date(1970, 1, 2), datetime.date(9999, 12, 31)])}) == [1, 2932896]


def test_text_that_holds_numbers():
    table = {"l": [True, False]}
    assert column('as.numeric(ifelse(l, "10", "50"))', table) == [10, 50]
    assert column('as.integer(ifelse(l, "10.5", 7))', table) == [10, 7]
    assert column('as.numeric(factor(ifelse(l, "10", "50")))', table) == [1, 2]


def test_missing_values_can_be_members():
    assert column('I(g %in% c("u", NA))', {"g": ["u", None, "v"]}) == [1, 1, 0]
    assert column("I(x %in% c(1, NA))", {"x": [1, np.nan, 2]}) == [1, 1, 0]
    assert column("I(x %in% c(1, 3))", {"x": [1, np.nan, 2]}) == [1, 0, 0]


def test_round_is_rs():
    x = [0.15, 0.25, 0.35, 2.5, 0.45, 0.55, 0.65, 1.005, 2.675, -0.15, 1234.5]
    table = {"x": x, "digits": [1, 1, 1, 0, 1, 1, 1, 2, 2, 1, -1]}
    close(column("round(x, digits)", table), [0.1, 0.2, 0.3, 2, 0.4, 0.6, 0.7, 1, 2.67, -0.1, 1230], 1e-15)


@pytest.mark.parametrize("way", ["frame", "dict", "arrow", "parquet", "feather"])
def test_polars_levels_do_not_depend_on_the_rows_or_the_container(way, tmp_path):
    frame = pl.DataFrame(
        {
            "y": pl.Series(["yes", "no", "yes", "no", "no", "yes"], dtype=pl.Categorical),
            "c": pl.Series(list("zyxzyx"), dtype=pl.Categorical),
            "e": pl.Series(["mid", "high", "low"] * 2, dtype=pl.Enum(["low", "mid", "high"])),
        }
    )
    if way in ("parquet", "feather"):
        (frame.write_parquet if way == "parquet" else frame.write_ipc)(tmp_path / f"data.{way}")
        data = penreg.read_data(tmp_path / f"data.{way}")
    else:
        data = {"frame": frame, "dict": frame.to_dict(), "arrow": frame.to_arrow()}[way]
    fit = penglm("y ~ c + e", data, "binomial", lambda_=0.1)
    assert list(fit.coef().index[1:]) == ["cy", "cz", "emid", "ehigh"]
    assert "The event is 'yes'" in str(fit)
    assert "The event is 'yes'" in str(penreg.fit_matrix(np.arange(6.0), frame["y"], "binomial", lambda_=0.1))


def test_wide_integers_and_lazy_frames():
    frame = pl.DataFrame({"y": [1.0, 3, 2], "x": [1, 2, 4], "id": pl.Series([1, 2, 2**100], dtype=pl.Int128)})
    assert penlm("y ~ x", frame).nobs == 3
    with refuses(r"\.collect\(\)"):
        penlm("y ~ x", frame.lazy())


def test_bands_are_levels_and_few_values_are_advised_to_be():
    assert model_matrix("~ g", {"g": ["<=20", "20-50", ">50", ">50"]}).shape == (4, 3)
    with refuses(r"factor\(g\)\. Otherwise"):
        model_matrix("~ g", {"g": ["2", "3", "4", "5more"]})
    with refuses("looks like a number"):
        model_matrix("~ g", {"g": ["<5", *map(str, range(5, 40))]})


@pytest.mark.parametrize(
    ("right", "advice"),
    [
        *((f"{name}(age)", r"ns\(x, 4\)") for name in ("rcs", "pspline", "lo")),
        ("lag(age)", "shift"),
        ("age + frailty(race)", r"\(1 \| g\)"),
        ("foo(age)", "Define it"),
        ("sqrtt(age)", "Did you mean 'sqrt'"),
        (" * ".join(f"I(age + {k})" for k in range(20)), "1,048,575 terms"),
    ],
)
def test_another_packages_formula_gets_our_way(birthwt, right, advice):
    with refuses(advice):
        penlm(f"bwt ~ {right}", birthwt)


def test_later_edits_to_the_data_do_not_reach_the_fit(cars):
    fit = penlm("CONSO ~ POIDS", cars, "none")
    before = fit.coef()
    cars.loc[:, "CONSO"] = 1.0
    close(fit.update().coef(), before)
