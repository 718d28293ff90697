"""Files that used to be read wrongly without a word."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from penreg import penlm, read_data
from tests.support import refuses, warns

INPUTS = Path(__file__).parents[1] / "inputs"
SURVEY = pd.DataFrame({"q": [3.0, 1, 2, 9, 1], "age": [30.0, 97, 41, 99, 50], "n": [97.0, 1, 2, 3, 4]})
LABELS = {"q": {1: "Low", 2: "Mid", 3: "High", 9: "DK"}, "age": {97: "Refused", 99: "DK"}}


def text_file(folder, text):
    (folder / "data.csv").write_text(text)
    return folder / "data.csv"


@pytest.mark.parametrize("rows", [5, 20_000])
@pytest.mark.parametrize("broken", ['2,3,"oops', '2,"3,oops'])
def test_a_quote_that_is_never_closed(tmp_path, broken, rows):
    with refuses("Line 3 .* never closed"):
        read_data(text_file(tmp_path, f"a,b,c\n1,2,x\n{broken}\n" + "4,5,yyyyy\n" * rows))


def test_two_stray_quotes_do_not_swallow_the_rows_between(tmp_path):
    with refuses("Line 3 .* never closed"):
        read_data(text_file(tmp_path, 'a,b,c\n1,2,x\n2,3,"y\n4,5,z\n5,6,z\n6,7,"w\n7,8,v\n'))
    assert read_data(text_file(tmp_path, 'a,b\n1,"one,\ntwo, too\nthree"\n2,x\n')).shape == (2, 2)


def test_haven_columns_are_read_as_the_sav_would_be():
    table = read_data(INPUTS / "haven-labelled.rds")
    assert list(table["q"].cat.categories) == ["White", "Black", "Other"]
    np.testing.assert_array_equal(table["inc"], [10, 20, np.nan, 40, np.nan, 60])
    assert table.attrs == {}


def test_less_common_columns_of_r():
    table = read_data(INPUTS / "kinds.rds")
    for name in ("ct", "lt"):
        assert table[name][:2].dt.strftime("%F %T").tolist() == ["2024-07-01 09:30:00", "2024-01-15 23:45:10"]
        assert pd.isna(table[name][2])
    assert table["na"].tolist() == ["a", "NA", "b"]
    np.testing.assert_array_equal(table["range"], [1, np.nan, 5])
    assert table["twice"].tolist() == ["No (1)", "Yes", "No (3)"]
    assert read_data(INPUTS / "workspace.RData")["x"].tolist() == [1, 2, 3]


@pytest.mark.parametrize("kind", ["csv", "xlsx", "parquet", "sav", "dta"])
def test_missing_values_by_column(tmp_path, kind):
    file = tmp_path / f"survey.{kind}"
    if kind in ("sav", "dta"):
        getattr(pyreadstat, f"write_{kind}")(SURVEY, str(file), variable_value_labels=LABELS)
    else:
        getattr(SURVEY, f"to_{kind}".replace("xlsx", "excel"))(file, index=False)
    table = read_data(file, na_values={"age": [97, 99]})
    np.testing.assert_array_equal(table["age"], [30, np.nan, 41, np.nan, 50])
    assert table["n"][0] == 97
    with refuses("na_values names 'ages'.*'age'"):
        read_data(file, na_values={"age": [97, 99], "ages": 1})


@pytest.mark.parametrize("absent", [["DK", "Refused"], {"q": 9, "age": ["DK", 97]}])
def test_missing_labels_leave_the_order_of_the_codes(tmp_path, absent):
    pyreadstat.write_sav(SURVEY, str(tmp_path / "s.sav"), variable_value_labels=LABELS)
    table = read_data(tmp_path / "s.sav", na_values=absent)
    assert list(table["q"].cat.categories) == ["Low", "Mid", "High"]
    assert table["age"].sum() == 121


def test_labels_in_another_encoding(tmp_path):
    file = tmp_path / "s.dta"
    pyreadstat.write_dta(SURVEY[["q"]], str(file), variable_value_labels={"q": LABELS["q"] | {1: "caf#"}})
    file.write_bytes(file.read_bytes().replace(b"caf#", b"caf\xe9"))
    with refuses("encoding="):
        read_data(file)
    assert read_data(file, encoding="windows-1252")["q"][1] == "café"


@pytest.mark.parametrize("version", [5, 8])
@pytest.mark.parametrize("lost", [1, 1000, 1120])
def test_a_truncated_transport_file(tmp_path, version, lost):
    file = tmp_path / "s.xpt"
    pyreadstat.write_xport(pd.concat([SURVEY] * 20), str(file), file_format_version=version)
    assert len(read_data(file)) == 100
    file.write_bytes(file.read_bytes()[:-lost])
    with refuses("cut short"):
        read_data(file)


@pytest.mark.parametrize(("writer", "name", "shown_as"), [("sav", "t.sav", "TIME8"), ("xport", "t.xpt", "TIME")])
def test_a_duration_of_over_a_day(tmp_path, writer, name, shown_as):
    seconds = pd.DataFrame({"t": [25 * 3600.0, 90, np.nan], "x": 1.0})
    getattr(pyreadstat, f"write_{writer}")(seconds, str(tmp_path / name), variable_format={"t": shown_as})
    np.testing.assert_array_equal(read_data(tmp_path / name)["t"].dt.total_seconds(), seconds["t"])


def test_codes_stay_codes(tmp_path):
    pd.DataFrame({"id": ["042", "42", "7"], "n": ["1", "2", "3"]}).to_excel(tmp_path / "c.xlsx", index=False)
    assert read_data(tmp_path / "c.xlsx").to_dict("list") == {"id": ["042", "42", "7"], "n": [1, 2, 3]}
    table = pd.DataFrame({"dose": pd.Categorical([10, 5, None, 20, 5]), "y": [1.0, 2, 3, 5, 3]})
    table.to_parquet(tmp_path / "c.parquet")
    assert list(penlm("y ~ dose", read_data(tmp_path / "c.parquet")).coef(0.1).index[1:]) == ["dose10", "dose20"]


@pytest.mark.parametrize(
    "title", ["Trial of the new engines\nMeasured in March 2024\n", "A b c d\nSecond line of the title\n\n"]
)
def test_two_title_lines_above_a_table_parted_by_spaces(tmp_path, title):
    table = "x y z\n" + "".join(f"{at} {at / 2} a\n" for at in range(8))
    pd.testing.assert_frame_equal(read_data(text_file(tmp_path, title + table)), read_data(text_file(tmp_path, table)))


def test_descriptions_under_the_header(tmp_path):
    file = text_file(
        tmp_path, 'Q1,Q2,Q3\nYour age?,Your income?,Town\n"{id:1}","{id:2}","{id:3}"\n' + "30,100,A\n41,250,B\n" * 4
    )
    with warns(r"Rows 2 and 3 .*skiprows=\[1, 2\]"):
        read_data(file)
    assert pd.read_csv(file, skiprows=[1, 2])["Q1"].sum() == 284
