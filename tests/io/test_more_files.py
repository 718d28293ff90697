"""Files without a header, R's own dialect, typed cells, and other programs' formats."""

import datetime
import gzip
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from penreg import read_data
from penreg.io import unpack
from tests.support import close, refuses, warns

INPUTS = Path(__file__).parents[1] / "inputs"


@pytest.fixture
def read(tmp_path):
    def through_a_file(text, encoded="utf-8", **arguments):
        (tmp_path / "data.txt").write_bytes(text.encode(encoded))
        return read_data(tmp_path / "data.txt", **arguments)

    return through_a_file


@pytest.mark.parametrize("skip", [None, 0])
@pytest.mark.parametrize(("name", "shape"), [("text", (5, 5)), ("numbers", (4, 3))])
def test_no_header(name, shape, skip):
    with warns("header="):
        table = read_data(INPUTS / f"no-header-{name}.csv", skip=skip)
    assert (table.shape, table.columns[0], table["V1"].dtype.kind in "if") == (shape, "V1", True)
    pd.testing.assert_frame_equal(read_data(INPUTS / f"no-header-{name}.csv", header=False), table)


@pytest.mark.parametrize(
    "text",
    [
        "1,2,3\n4,5,6\n7,8,9\n",
        "1,2\n3,4\n5,6\n",
        "a,yes\nb,no\na,yes\n",
        "41,x\n35,y\n52,z\n",
        "1.5\n2.5\n3\n",
        "7,,,\n1,2,3,4\n5,6,7,8\n",
    ],
)
def test_other_files_without_a_header(read, text):
    with warns("looks like data"):
        assert len(read(text)) == 3


def test_names_that_are_numbers(read):
    assert list(read("country,2019,2020\nA,1500,3000\nB,5000,100\n")) == ["country", "2019", "2020"]
    assert list(read("0,1\n0.5,1.5\n-0.2,0.3\n")) == ["0", "1"]
    assert read("400.5,401\n400.5,401\n3,4\n", header=True).shape == (2, 2)
    for pandas_word in (None, 0, 2):
        with refuses("Ours is header="):
            read("a\n1\n", header=pandas_word)


def test_tabs_and_spaces():
    table = read_data(INPUTS / "tabs-and-spaces.data")
    assert table.shape == (3, 4) and table.iloc[1].tolist() == [22, 2, 980, "red coupe"]


@pytest.mark.parametrize("first", "°#%€")
def test_windows_text_may_start_with_anything(read, first):
    assert list(read(f"{first}C;été\n1;2\n", "cp1252")) == [f"{first}C", "été"]


@pytest.mark.parametrize("row_names", [("", ""), ('"1" ', '"2" ')])
@pytest.mark.parametrize("second", ["NA", "2021-05-06 07:08:09"])
def test_write_table(read, row_names, second):
    table = read(f'"a" "t" "n"\n{row_names[0]}"x\\" y" 2020-01-01 10:00:00 1\n{row_names[1]}"b c" {second} 2\n')
    assert table.iloc[0].tolist() == ['x" y', pd.Timestamp("2020-01-01 10:00"), 1]
    assert table["n"].tolist() == [1, 2]


def test_what_only_looks_like_write_table(read):
    assert read('folder,n\n"C:\\data\\",1\n"D:\\",2\n')["folder"].tolist() == ["C:\\data\\", "D:\\"]
    assert read("day time n\n2020-01-01 10:00:00 1\n2020-01-02 11:00:00 2\n").shape == (2, 3)


@pytest.mark.parametrize("code", ["-200", -200, ["-200.00"]])
def test_missing_codes_match_by_value(read, code):
    assert read("a;b\n-200,0;1\n2,5;-200\n", na_values=code).isna().to_numpy().tolist() == [[1, 0], [0, 1]]


def test_special_r_columns():
    table = read_data(INPUTS / "special-columns.rds")
    assert list(table) == ["i", "y", "z", "t", "m.a", "m.b"]
    close(table[["t", "m.a", "m.b"]].T, [[10, 20, 30, 40], [1, 2, 3, 4], [5, 3, 8, 1]])
    assert read_data(INPUTS / "integer64.rds")["big"].tolist() == [1, -2, 2**53 + 1, pd.NA]
    with refuses("several columns named 'a'"):
        read_data(INPUTS / "repeated.rds")


def test_a_sheets_typed_cells(tmp_path):
    from openpyxl import Workbook

    book, spans = Workbook(), [datetime.timedelta(hours=30), datetime.timedelta(minutes=90)]
    for row in [
        ("x", "mixed", "span", "clock"),
        (1.234, 1.125, spans[0], datetime.time(1, 30)),
        (2.501, "7", spans[1], None),
    ]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    table = read_data(tmp_path / "a.xlsx")
    assert table.iloc[:, :3].to_dict("list") == {"x": [1.234, 2.501], "mixed": [1.125, 7], "span": spans}
    assert table["clock"][0] == spans[1]


@pytest.mark.parametrize("suffix", [".csv.gz", ".csv.bz2", ".tsv.xz", ".csv.zip"])
def test_compressed_text(cars, tmp_path, suffix):
    cars.to_csv(tmp_path / f"cars{suffix}", index=False)
    pd.testing.assert_frame_equal(read_data(tmp_path / f"cars{suffix}"), cars)


def test_the_limit_applies_after_unpacking(tmp_path, monkeypatch):
    monkeypatch.setattr(unpack, "LARGEST", 10_000)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"a,b\n" + b"1,2\n" * 5000))
    with refuses("limit"):
        read_data(tmp_path / "a.csv.gz")
    with zipfile.ZipFile(tmp_path / "two.zip", "w") as archive:
        archive.writestr("a.csv", "a\n1"), archive.writestr("b.csv", "b\n1")
    with refuses("holds 2 files"):
        read_data(tmp_path / "two.zip")


@pytest.mark.parametrize("kind", ["dta", "sav"])
def test_value_labels_become_factors_in_the_order_of_their_codes(tmp_path, kind):
    table = pd.DataFrame({"dose": [3, 1, 2, np.nan], "age": [30.0, 99, 41, 50], "note": ["a", "", "b", "c"]})
    labels = {"dose": {1: "low", 2: "mid", 3: "high"}, "age": {99: "refused"}}
    getattr(pyreadstat, f"write_{kind}")(table, str(file := tmp_path / f"a.{kind}"), variable_value_labels=labels)
    with warns("Only some values of 'age'"):
        read_data(file)
    found = read_data(file, na_values=99)
    assert found["dose"].dtype == pd.CategoricalDtype(["low", "mid", "high"])
    assert list(found["dose"].cat.categories) == ["low", "mid", "high"] and found["dose"][0] == "high"
    assert found.isna().sum().tolist() == [1, 1, 1] and found["age"].dtype == float


def test_sas_transport_and_unsupported_formats(cars, tmp_path):
    pyreadstat.write_xport(cars[["POIDS", "CONSO"]], str(tmp_path / "a.xpt"))
    close(read_data(tmp_path / "a.xpt"), cars[["POIDS", "CONSO"]])
    cars.to_json(tmp_path / "a.json")
    with refuses(r"unsupported format, \.json"):
        read_data(tmp_path / "a.json")
