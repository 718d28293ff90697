"""Ids and free text, which are no sets of categories."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from penreg import PenregError, penlm
from tests.support import refuses


def reviews(rows):
    texts = [f"I came on day {at} and " + "liked it well enough " * 30 for at in range(rows - 3)]
    return pd.DataFrame(
        {"review": [*texts, "Good", "good", "good"], "y": np.sin(np.arange(rows)), "x": np.arange(rows)}
    )


@pytest.mark.parametrize(
    "table",
    [
        reviews(200),
        reviews(30),
        reviews(200).assign(review=[f"P{at}" for at in range(200)]),
        pd.concat([reviews(100), reviews(300).assign(review="none given")]),
    ],
)
def test_free_text_and_ids_are_refused(table):
    with pytest.raises(PenregError, match=r"identifier or free text.*y ~ \. - review.*factor\(review\)") as caught:
        penlm("y ~ .", table)
    assert len(str(caught.value)) < 300
    assert list(penlm("y ~ . - review", table).coef(0).index) == ["(Intercept)", "x"]


def test_declared_and_recurring_levels_are_fitted():
    assert len(penlm("y ~ factor(review)", reviews(60)).coef(0.1)) == 59
    pairs = reviews(200).assign(review=[f"P{at // 2}" for at in range(200)])
    assert len(penlm("y ~ review", dd.from_pandas(pairs, npartitions=2), nlambda=2).lambdas) == 2
    with refuses("free text"):
        penlm("y ~ review", dd.from_pandas(reviews(200)[:190], npartitions=2))
