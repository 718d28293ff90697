"""Files as people save them. tests/reference/make_more.R writes the R files."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import penreg
from penreg import read_data
from tests.support import close, refuses, warns

HERE = Path(__file__).parent


@pytest.fixture
def read(tmp_path):
    def through_a_file(text, encoded="utf-8", **arguments):
        (tmp_path / "data.csv").write_bytes(text.encode(encoded))
        return read_data(tmp_path / "data.csv", **arguments)

    return through_a_file


@given(
    marks=st.sampled_from(
        [(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", "."), ("|", "."), (" ", "."), (",", ",")]
    ),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from(["", "Essai\n", "Essai du 3 mars, série 2\n\n"]),
    empty_rows=st.booleans(),
)
def test_any_dialect_gives_the_clean_table(tmp_path_factory, marks, encoding, newline, quoting, title, empty_rows):
    cars = penreg.load_data("cars").rename(columns={"MODELE": "MODÈLE"})
    cars.loc[3, "CONSO"] = np.nan
    lines = cars.to_csv(sep=marks[0], decimal=marks[1], quoting=quoting, index=False, na_rep="NA").splitlines()
    if empty_rows:
        lines = [*lines[:5], "", marks[0] * 4, *lines[5:], marks[0] * 4]
    file = tmp_path_factory.mktemp("dialect") / "cars.csv"
    file.write_text(title + "\n".join(lines), encoding, newline=newline)
    pd.testing.assert_frame_equal(read_data(file), cars)


@pytest.mark.parametrize("name", ["write_table.txt", "write_csv2.csv", "trial.rds", "two.RData"])
def test_files_from_r(name):
    table = read_data(HERE / name, name="trial" if name == "two.RData" else None)
    assert list(table.index) == ["r1", "r2", "r3", "r4"]
    assert list(table["note"].fillna("missing")) == ["café", "missing", "a b", "None"]
    assert list(table["ok"].astype("boolean").fillna(True)) == [True, True, False, True]
    close(table[["count", "y"]].astype(float).fillna(0), [[1, 1.5], [0, 2.25], [3, 0], [4, 4]])
    assert list(table["day"].dropna().dt.day) == [1, 2, 4]


def test_r_factors_keep_their_levels_and_order():
    table = read_data(HERE / "trial.rds")
    assert table["dose"].dtype == pd.CategoricalDtype(["low", "mid", "high"], ordered=True)
    assert list(table["site"].cat.categories) == ["b", "a", "unused"]
    with refuses("'trial', 'other'. Say which with name="):
        read_data(HERE / "two.RData")


def test_workbooks_and_parquet(birthwt, cars, tmp_path):
    with pd.ExcelWriter(file := tmp_path / "two.XLSX", engine="openpyxl") as book:
        birthwt.to_excel(book, sheet_name="births", index=False)
        cars.to_excel(book, sheet_name="cars", index=False, startrow=3, startcol=1)
        book.sheets["cars"]["A1"] = "Fuel trial"
    pd.testing.assert_frame_equal(read_data(file, sheet="cars"), cars)
    pd.testing.assert_frame_equal(read_data(file, sheet=0), birthwt)
    with refuses("'births', 'cars'. Say which with sheet="):
        read_data(file)
    assert read_data(HERE / "old.xls").to_dict("list") == {"POIDS": [650, 790, 730], "CONSO": [5.7, 5.8, 6.125]}
    cars.to_parquet(tmp_path / "cars.parquet")
    pd.testing.assert_frame_equal(read_data(tmp_path / "cars.parquet"), cars)


def test_numbers(read):
    assert read("a;b\n1 234,5;1\n−2;2\n")["a"].tolist() == [1234.5, -2]
    assert read('a,b\n"1,234",0.5\n"12,000",2\n')["a"].tolist() == [1234, 12000]
    assert read("a\n5,7\n5,8\n")["a"].tolist() == [5.7, 5.8]
    assert read("a,b\n1,?\n2,3\n", na_values="?")["b"].isna().tolist() == [True, False]
    with refuses("'a' holds '1.234'.*decimal="):
        read("a;b\n1.234;1\n2.500;2\n")
    assert read("a;b\n1.234;1\n2.500;2\n", decimal=",")["a"].tolist() == [1234, 2500]


def test_text_in_a_sheet_is_not_guessed_at(tmp_path):
    pd.DataFrame({"a": [1.234, 0.5], "b": ["2.523", "1.100"]}).to_excel(tmp_path / "a.xlsx", index=False)
    with refuses("'b' holds '2.523'"):
        read_data(tmp_path / "a.xlsx")
    assert read_data(tmp_path / "a.xlsx", decimal=",").to_dict("list") == {"a": [1.234, 0.5], "b": [2523, 1100]}


def test_both_forms_of_an_accent_are_one_level(read):
    assert read("g,y\ncaf\u00e9,1\ncafe\u0301,2\n")["g"].nunique() == 1


def test_totals_and_notes_are_dropped_aloud(read):
    with warns("'Total'"):
        assert read("name,a,b\nx,1,2\ny,3,4\nTotal,4,6\n")["a"].tolist() == [1, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows"),
        ("a,b,a\n1,2,3\n", "several columns named 'a'"),
        ("a,b,c\n1,2,3\n4,5,5,6\n7,8,9\n1,2,3\n", "Row 3 .* 4 fields"),
        ("a,b\n1,\0\0\0\2\n", "not text"),
    ],
)
def test_unreadable_text(read, text, message):
    with refuses(message):
        read(text)


@pytest.mark.parametrize("suffix", [".xlsx", ".rds", ".parquet"])
def test_missing_and_damaged_files(tmp_path, suffix):
    with refuses("no file"):
        read_data(file := tmp_path / f"data{suffix}")
    file.write_text("a,b\n1,2\n")
    with refuses("cannot be read"):
        read_data(file)


def test_bundled_data_and_scale(cars):
    with refuses("Did you mean 'cars'"):
        penreg.load_data("car")
    scaled = penreg.scale(cars)
    close(scaled["POIDS"], (cars["POIDS"] - cars["POIDS"].mean()) / np.std(cars["POIDS"], ddof=1))
    assert scaled["MODELE"].equals(cars["MODELE"])
    pd.testing.assert_frame_equal(cars, penreg.load_data("cars"))
