"""Dates as levels and as text, and long values in messages."""

import numpy as np
import pandas as pd
import pytest

from penreg import PenregError, load, penlm
from penreg.design.misread import look_alikes
from tests.support import close, refuses

DAYS = pd.DataFrame(
    {
        "day": pd.to_datetime(["2021-02-08", "2021-02-09", "2021-03-01"] * 4),
        "y": np.arange(12.0) % 3 * 2 + np.arange(12) // 3,
    }
)


@pytest.mark.parametrize(
    "spelling",
    [
        "%d %b %Y",
        "%B %d, %Y",
        "%d%b%Y",
        "%a, %d %b %Y 10:00:00 GMT",
        "%m/%d/%Y 9:30 PM",
        "%dth %B %y",
        "%d février %Y",
        "%d. März %Y",
        "%Y %b %d",
    ],
)
def test_dates_as_text_are_refused(spelling):
    with refuses("looks like a date"):
        penlm("y ~ day", DAYS.assign(day=DAYS["day"].dt.strftime(spelling)))


@pytest.mark.parametrize(
    "levels", [["Jan", "Feb", "Mar"], ["Jan 2021", "Feb 2021", "Mar 2021"], ["A 1 20", "B 2 20", "C"]]
)
def test_what_is_no_date(levels):
    assert len(penlm("y ~ g", DAYS.assign(g=levels * 4), "none").coef()) == 3


@pytest.mark.parametrize("maker", ["factor", "as.factor", "as.character", "C"])
def test_dates_are_their_own_labels(maker, tmp_path):
    fit = penlm(f"y ~ {maker}(day)", DAYS, "none")
    assert list(fit.coef().index[1:]) == [f"{maker}(day)2021-02-09", f"{maker}(day)2021-03-01"]
    fit.save(tmp_path / "m.penreg")
    close(load(tmp_path / "m.penreg").predict(DAYS[:3].assign(day=DAYS["day"].dt.date)), [1.5, 3.5, 5.5])


def test_dates_name_a_reference():
    fit = penlm('y ~ relevel(factor(day), ref = "2021-03-01")', DAYS, "none")
    close(fit.coef(), [5.5, -4, -2])


@pytest.mark.parametrize("term", ["factor(day)", "ordered(day)"])
@pytest.mark.parametrize("gaps", [0, 2])
def test_dates_as_levels_can_be_imputed_and_saved(term, gaps, tmp_path):
    table = DAYS.assign(day=DAYS["day"].mask(DAYS.index < gaps))
    fit = penlm(f"y ~ {term}", table, "none", na_action="impute")
    fit.save(tmp_path / "m.penreg")
    close(load(tmp_path / "m.penreg").predict(table), fit.predict())
    assert np.isfinite(fit.predict(DAYS.assign(day=DAYS["day"].mask(DAYS.index < 1)))).all()
    assert fit.effect("day")["day"].tolist() == ["2021-02-08", "2021-02-09", "2021-03-01"]
    assert "186" not in "".join(fit.coef().index)


def test_times_keep_their_clock_and_differences_are_numbers():
    table = DAYS.assign(day=DAYS["day"].dt.tz_localize("Europe/Paris"))
    fit = penlm("y ~ factor(day)", table, "none")
    assert fit.coef().index[1] == "factor(day)2021-02-09 00:00:00+01:00"
    close(fit.predict(table[:3].assign(day=table["day"].dt.tz_convert("UTC"))), [1.5, 3.5, 5.5])
    assert penlm("y ~ factor(day - min(day))", DAYS, "none").coef().index[2].endswith(")21")


@pytest.mark.parametrize("term", ["factor(day)", 'factor(day, labels = c("a", "b", "c"))'])
def test_a_model_whose_levels_are_counts_of_days_predicts_for_dates(term):
    fit = penlm(f"y ~ {term}", DAYS.assign(day=[18666, 18667, 18687] * 4), "none")
    close(fit.predict(DAYS[:3]), [1.5, 3.5, 5.5])


def test_quoted_values_are_cut_short():
    long = "word " * 500
    assert all(len(each) <= 60 for each in look_alikes([long, long.upper()]))
    fit = penlm("y ~ g", DAYS.assign(g=["a", long] * 6), "none")
    with pytest.raises(PenregError, match="training rows lacked") as caught:
        fit.predict({"g": ["other " * 500]})
    assert len(str(caught.value)) < 400
