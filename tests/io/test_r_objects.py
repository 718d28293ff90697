"""Matrices, vectors and labelled columns in R's files, which tests/inputs/make_objects.R writes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from penreg import fit_matrix, read_data
from tests.support import close, refuses, warns

INPUTS = Path(__file__).parents[1] / "inputs"
WORKSPACE = INPUTS / "matrices.RData"
PLAIN = pd.DataFrame({"u": [1.0, 0, 0, 2], "v": [0, np.nan, 0, 5]}, list("abcd"))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("by_column", PLAIN),
        ("by_row", PLAIN),
        ("triplets", [[0, 3], [0, 0], [4, 0]]),
        ("symmetric", [[2, 0, 1], [0, 3, 0], [1, 0, 0]]),
        ("triangular", [[1, 7], [0, 1]]),
        ("pattern", [[0, 1, 0], [1, 0, 0]]),
        ("logical", [[1, 0, 0], [0, 1, 0], [0, 0, 0]]),
        ("diagonal", [[1, 0], [0, 1]]),
    ],
)
def test_sparse_matrices_stay_sparse(name, expected):
    table = read_data(WORKSPACE, name=name)
    assert set(table.dtypes) == {pd.SparseDtype(float, 0.0)}
    np.testing.assert_array_equal(table.to_numpy(), expected)


def test_dense_matrices_and_vectors():
    pd.testing.assert_frame_equal(read_data(INPUTS / "matrix.rds"), PLAIN)
    pd.testing.assert_frame_equal(read_data(WORKSPACE, name="plain"), PLAIN)
    assert read_data(INPUTS / "list.RData", name="x").to_dict("list") == {"a": [1, 0], "b": [1, 1]}
    assert read_data(WORKSPACE, name="dense").to_dict("list") == {"V1": [0.5, 1, 1.5], "V2": [2, 2.5, 3]}
    assert read_data(WORKSPACE, name="whole").fillna(-1).to_dict("list") == {"V1": [1, 1], "n": [3, -1]}
    assert read_data(WORKSPACE, name="words").fillna("?").to_dict("list") == {"V1": ["a", "b"], "V2": ["c", "?"]}
    assert list(read_data(WORKSPACE, name="arm")["arm"].cat.categories) == ["b", "a"]
    assert read_data(WORKSPACE, name="weight")["weight"].tolist() == [1, 2]


def test_no_matrix_is_skipped_unsaid():
    with warns("'people' was read .* also holds 'by_column', 'by_row'.*name="):
        assert list(read_data(WORKSPACE)) == ["y"]
    with refuses("Did you mean 'by_row'"):
        read_data(WORKSPACE, name="by_rows")


def test_a_sparse_table_can_be_fitted():
    x, y = (read_data(INPUTS / "list.rds", name=name) for name in "xy")
    pd.testing.assert_frame_equal(x.sparse.to_dense(), PLAIN)
    close(*(fit_matrix(each, y["y"].to_numpy()).coef(0.1) for each in (x, PLAIN)))
    masked = read_data(INPUTS / "list.rds", name="x", na_values=[0, 5])
    np.testing.assert_array_equal(masked.to_numpy(), PLAIN.replace([0, 5], np.nan))


def test_partly_labelled_columns_stay_numbers():
    with warns(r"Only some values of 'hours' have.*Don't know.*na_values=\{'hours': \[code\]\}"):
        assert read_data(INPUTS / "partly-labelled.rds")["age"].tolist() == [79, 89, 30]
    assert read_data(INPUTS / "partly-labelled.rds", na_values={"hours": [98]})["hours"].sum() == 75
