"""A long file is read in bulk, and must give just what reading it cell by cell gives."""

import warnings

import numpy as np
import pandas as pd
import pytest

import penreg
from penreg.io import read

N = 1200


def lines(sep=",", decimal=".", index=False):
    random = np.random.default_rng(0)
    table = pd.DataFrame({
        "x": random.normal(size=N), "count": random.integers(9, size=N), "mills": random.integers(1000, 9999, N) / 1000,
        "gaps": np.where(random.random(N) < 0.1, np.nan, 1.5), "day": pd.date_range("2020-01-01", periods=N),
        "flag": random.random(N) < 0.5, "text": random.choice(["a b", "c,d;e", 'say "f"', "NA", " é "], N),
    })  # fmt: skip
    return table.to_csv(sep=sep, decimal=decimal, index=index, lineterminator="\n").splitlines()


def with_cell(column, cell, row=900):
    found = lines("\t")
    cells = found[row].split("\t")
    cells[column] = cell
    return [*found[:row], "\t".join(cells), *found[row + 1 :]]


def inserted(line):
    return [*lines()[:900], line, *lines()[900:]]


REGULAR = {
    "plain": lines(),
    "french": lines(";", ","),
    "points": lines(";"),
    "row names": lines(index=True),
    "title": ["Trial of 2024", "", *lines()],
    "no header": lines()[1:],
    "blank line": inserted(""),
    **{
        cell: with_cell(1, cell) for cell in ("n/a", "12 345", "infinity", "oops", "2.5", "12345678901234567890", " 7 ")
    },
}
IRREGULAR = {
    "short row": inserted("1,2"),
    "long row": inserted("1,2,3,4,2020-01-01,True,a,b"),
    "short and long": [*inserted("1,2,3,4,2020-01-01,True,a,b")[:1000], "1,2,3,4,2020-01-01,True", *lines()[1000:]],
    "empty row": inserted(",,,,,,"),
    "header again": inserted(lines()[0]),
    "open quote": inserted('1,2,3,4,2020-01-01,True,"a'),
    "two lines": inserted('1,2,3,4,2020-01-01,True,"a\nb"'),
    "note": [*lines(), "Source: the registry"],
}


def outcome(file):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            return penreg.read_data(file), [str(each.message) for each in caught]
        except penreg.PenregError as error:
            return pd.DataFrame(), str(error)


@pytest.mark.parametrize("name", REGULAR | IRREGULAR)
def test_bulk_gives_what_cells_give(name, tmp_path, monkeypatch):
    (file := tmp_path / "long.csv").write_text("\r\n".join((REGULAR | IRREGULAR)[name]) + "\r\n", "utf-8", newline="")
    results, bulk_table = [], read.bulk_table
    monkeypatch.setattr(read, "bulk_table", lambda *given: results.append(bulk_table(*given)) or results[0])
    found, said = outcome(file)
    assert (results[0] is not None) == (name in REGULAR)
    monkeypatch.setattr(read, "bulk_table", lambda *_: None)
    expected, expected_said = outcome(file)
    pd.testing.assert_frame_equal(found, expected, rtol=1e-14, atol=0)
    assert said == expected_said
