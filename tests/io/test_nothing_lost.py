"""Rows, codes and dates that must come out of a file as they went in."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from penreg import read_data
from tests.support import warns

ROWS = "name,a,b\nAin,1,2.5\nAube,3,4.1\nCher,7,0.3\n"


@pytest.fixture
def read(tmp_path):
    def through_a_file(text, **arguments):
        (tmp_path / "data.csv").write_text(text)
        return read_data(tmp_path / "data.csv", **arguments)

    return through_a_file


@pytest.mark.parametrize(
    "last", ["Somme,2,3.3", "Average,4,1.0", "Total,5,5", "Somme,,", "P17,,", "P17", "Val d'Oise,,"]
)
def test_a_last_row_of_data_is_kept(read, last):
    assert read(f"{ROWS}{last}\n")["name"].tolist() == ["Ain", "Aube", "Cher", last.split(",")[0]]


@pytest.mark.parametrize("separator", [",", ";"])
@pytest.mark.parametrize(
    "footer",
    [
        "Total,11,6.9",
        "Average,3.67,2.3",
        "Total (n = 3),11,2.3",
        "Sum,,6.9\nMean,3.7,2.30\nSource: the census,,",
        "* provisional",
        "-----",
        "\nExported today,,",
    ],
)
def test_totals_and_notes_are_dropped(read, footer, separator):
    text = f"{ROWS}Somme,0,\n{footer}\n" if footer.startswith("Total,") else f"{ROWS}{footer}\n"
    with warns("is left out"):
        table = read(text.replace(",", ";").replace(".", ",") if separator == ";" else text)
    assert table["a"].tolist() == [1, 3, 7, 0][: 3 + ("Somme" in text)]


def test_a_total_under_another_name_or_none(read):
    rows = f"{ROWS}Eure,2,1\nGard,4,2\n"
    for name in ("", "Gesamt"):
        with warns("is left out"):
            assert len(read(f"{rows}{name},17,9.9\n")) == 5
    assert len(read(f"{rows}Nord,17,9.1\n")) == 6


@pytest.mark.parametrize("last", ["Total,11,0.63", "Total,12,8.5"])
def test_a_doubtful_total_is_kept_aloud(read, last):
    with warns("so it is kept"):
        assert len(read(f"{ROWS}{last}\n")) == 4


def test_a_lone_cell_under_numbers(read):
    assert read("id,a,b\n1,2,3\n2,5,6\n2b,,\n")["id"].tolist() == ["1", "2", "2b"]
    with warns("is left out"):
        assert read("id,a,b\n1,2,3\n2,5,6\nConfidential,,\n")["id"].tolist() == [1, 2]


@pytest.mark.parametrize("kind", ["dta", "sav"])
def test_labels_make_a_factor_only_if_they_cover_the_values(tmp_path, kind):
    table = pd.DataFrame({"age": [79.0, 89, 30], "sex": [1.0, 2, np.nan], "pay": [-9.0, 1200, 900]})
    labels = {"age": {89: "89 or older"}, "sex": {1: "m", 2: "f"}, "pay": {-9: "-9. Refused"}}
    getattr(pyreadstat, f"write_{kind}")(table, str(file := tmp_path / f"a.{kind}"), variable_value_labels=labels)
    with warns(r"Only some values of 'pay' have.*In 'pay', -9 is '.*Refused'.*na_values=\{'pay': "):
        assert read_data(file)["pay"].tolist() == [-9, 1200, 900]
    found = read_data(file, na_values={"pay": [-9]})
    assert found["age"].tolist() == [79, 89, 30] and found["pay"].mean() == 1050
    assert list(found["sex"].cat.categories) == ["m", "f"]


def test_a_sheets_text_cells_stay_distinct(tmp_path):
    table = {"text": ["25.1", "25.10", "3.5"], "mixed": [25.1, "25.10", 3], "exponent": ["1E2", "100", "7"]}
    pd.DataFrame(table | {"price": ["2.50", "3.10", 4]}).to_excel(tmp_path / "a.xlsx", index=False)
    found = read_data(tmp_path / "a.xlsx").to_dict("list")
    assert found == {name: list(map(str, cells)) for name, cells in table.items()} | {"price": [2.5, 3.1, 4]}


@pytest.mark.parametrize(("digits", "last"), [(20, "5"), (17, "NA")])
def test_long_ids_stay_distinct(read, digits, last):
    ids = [str(9 * 10 ** (digits - 1) + at) for at in (1, 2)]
    assert read(f"id,x\n{ids[0]},1\n{ids[1]},2\n{last},3\n")["id"][:2].tolist() == ids


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["2021/01/03", "2021/12/31"], "2021-01-03"),
        (["2021/1/3 9:05", "NA"], "2021-01-03 09:05"),
        (["2021.01.03", "2021.02.03"], "2021-01-03"),
        (["2021-01-03T10:00:00Z", "2021-01-04T10:00:00Z"], "2021-01-03 10:00Z"),
        (["2021-01-03 10:00:00+01:00", "2021-07-03 10:00:00+02:00"], "2021-01-03 09:00Z"),
    ],
)
def test_dates_written_year_first(read, cells, first):
    assert read("day,x\n" + "".join(f"{cell},1\n" for cell in cells))["day"][0] == pd.Timestamp(first)


@pytest.mark.filterwarnings("error::FutureWarning")
def test_missing_values_beside_dates_and_durations(tmp_path):
    days = pd.to_datetime(["1900-01-01 00:00", "2021-01-03 10:30"])
    pd.DataFrame({"day": days, "span": days - days[0], "x": [9, 1]}).to_parquet(tmp_path / "a.parquet")
    assert read_data(tmp_path / "a.parquet", na_values=["", 9, "1900-01-01"]).count().tolist() == [1, 2, 1]


def test_a_row_of_spreads_goes_with_true_means(tmp_path):
    rows = "name,x,y\na,1,10\nb,2,20\nc,6,60\n"
    (file := tmp_path / "table.csv").write_text(rows + "Mean,3,30\nSD,2.6,26.5\n")
    with warns("left out"):
        assert read_data(file)["name"].tolist() == ["a", "b", "c"]
    file.write_text(rows + "Max,4,12\nSD,2.6,26.5\n")
    assert read_data(file)["name"].tolist() == ["a", "b", "c", "Max", "SD"]
