"""A pandas table of sparse columns gives what its SciPy matrix does, and stays sparse."""

import tracemalloc

import numpy as np
import pandas as pd
import scipy.sparse as sp

from penreg import fit_matrix
from tests.support import close, refuses


def words(n, p, density):
    random = np.random.default_rng(0)
    x = sp.csr_array(sp.random(n, p, density, random_state=0))
    names = [f"word{j}" for j in range(p)]
    table = pd.DataFrame.sparse.from_spmatrix(x, columns=names).fillna(0)
    return x, table, 5 * (x @ (np.arange(p) < 4)) + random.standard_normal(n)


def test_a_table_gives_its_matrixs_answers():
    x, table, y = words(200, 12, 0.2)
    named = fit_matrix(x, y, names=table.columns).cv(3)
    beside = table.assign(y=y)
    fit = fit_matrix(beside, "y").cv(3)
    assert fit.selected() == named.selected() and fit.selected()[:4] == ["word0", "word1", "word2", "word3"]
    close(fit.predict(table[table.columns[::-1]]), named.predict(x))
    close(named.predict(table), fit.predict(x))
    close(fit.validate(nfolds=2).folds, named.validate(nfolds=2).folds)
    close(fit.validate(beside).table["validated"], named.validate(x, y=y).table["validated"], atol=1e-9)
    close(named.fit.update(x=table).coef(0.1), fit.fit.update(alpha=1).coef(0.1))


def test_dense_columns_logicals_and_gaps_may_stand_beside_sparse_ones():
    _, table, y = words(100, 6, 0.3)
    age = np.where(np.arange(100) == 7, np.nan, np.arange(100.0))
    flags = pd.arrays.SparseArray(np.arange(100) % 9 == 0)
    mixed = table.assign(age=age, flag=flags, ones=pd.arrays.SparseArray(1 + (y > 2), fill_value=1))
    dense = pd.DataFrame({name: np.asarray(column, float) for name, column in mixed.items()})
    for na_action in ("omit", "impute"):
        fits = [fit_matrix(each, y, lambda_=0.02, na_action=na_action) for each in (mixed, dense)]
        close(fits[0].coef(), fits[1].coef(), atol=1e-6)
        np.testing.assert_allclose(fits[0].predict(mixed), fits[1].predict(dense), atol=1e-6)


def test_it_is_never_made_dense():
    _, table, y = words(20_000, 400, 0.005)
    fit_matrix(table[:500], y[:500], lambda_=0.05)  # which loads the solver
    tracemalloc.start()
    fit_matrix(table, y, lambda_=0.05).validate(table, y=y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * table.size / 4


def test_bad_names_and_hidden_gaps_are_refused():
    x, table, y = words(50, 3, 0.2)
    for given, names, reason in [
        (x, ["a", "b"], "each of the 3"),
        (x, "abc", "each of the 3"),
        (x, ["a", "b", "a"], "several columns named"),
        (table, ["a", "b", "c"], "have names already"),
        (pd.DataFrame(np.where(x.toarray() == 0, np.nan, 1)).astype("Sparse[float]"), None, r"fillna\(0\)"),
    ]:
        with refuses(reason):
            fit_matrix(given, y, names=names)
