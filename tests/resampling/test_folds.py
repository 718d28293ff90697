"""Clusters, rolling folds and given splits."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

from penreg import fit_matrix, penglm, penlm
from tests.support import close, refuses, reloaded, simulate, untidy_births

BIRTHS = untidy_births()


def test_cluster_is_the_default_of_all_that_splits(tmp_path):
    plain = penlm("bwt ~ lwt + smoke + age", BIRTHS, weights="w", nlambda=8)
    fit = penlm("bwt ~ . + cluster(g)", BIRTHS[["bwt", "lwt", "smoke", "age", "g"]], weights=BIRTHS["w"], nlambda=8)
    close(fit.cv().cvm, plain.cv(groups="g").cvm)
    close(fit.bootstrap(10, n=5).draws, plain.bootstrap(10, n=5, groups="g").draws)
    close(fit.stability(n=6).frequency, plain.stability(n=6, groups="g").frequency)
    close(
        reloaded(fit, tmp_path).predict(BIRTHS.drop(columns="g")[:2], fit.lambdas[3]),
        plain.predict(BIRTHS[:2], fit.lambdas[3]),
    )


def test_whole_groups_are_resampled():
    table = {"y": np.repeat([0.0, 1.0], [3, 7]), "g": np.repeat([0, 1], [3, 7])}
    draws = penlm("y ~ 1", table, "none").bootstrap(n=30, groups="g").draws
    assert set(draws.to_numpy().ravel().round(9)) == {0, 0.7, 1}


def test_the_users_own_cluster_keeps_its_meaning():
    def cluster(x):
        return x > 12

    assert "cluster(g)TRUE" in penlm("bwt ~ cluster(g)", BIRTHS, "none").update(". ~ . + age").coef().index


@given(
    times=st.lists(st.integers(0, 15), min_size=12, max_size=40).filter(
        lambda t: max(t) > np.sort(t)[(len(t) - 1) // 2]
    ),
    nfolds=st.integers(2, 6),
)
def test_rolling_folds_train_on_the_past(times, nfolds):
    times, (x, y) = np.array(times), simulate(len(times), 2)
    cv = fit_matrix(x, y, lambda_=0.1).cv(nfolds, rolling=times)
    folds = cv.foldid
    assert 2 * np.sum(folds == 0) >= len(times) and folds.max() <= nfolds
    for fold in range(1, folds.max() + 1):
        past, now = folds < fold, folds == fold
        assert times[past].max() < times[now].min()
        close(cv.predict_held_out()[now], fit_matrix(x[past], y[past], lambda_=0.1).predict(x[now]))


def test_splits_are_positions_in_the_data():
    fit, pairs = (
        penlm("bwt ~ lwt", BIRTHS, lambda_=1),
        [(np.arange(100), np.arange(100, 150)), (range(60, 189), range(55))],
    )
    scores = [fit.update(data=BIRTHS.iloc[train]).assess(BIRTHS.iloc[test].dropna())["mse"][0] for train, test in pairs]
    close(fit.cv(splits=pairs).cvm, [np.average(scores, weights=[50, 53])])
    assert fit.cv(splits=TimeSeriesSplit(3)).foldid.max() == 3
    assert (
        BIRTHS.dropna().assign(f=fit.cv(splits=GroupKFold(4), groups="g").foldid).groupby("g")["f"].nunique() == 1
    ).all()
    for bad, message in [
        ([([0, 1, 5], [5, 6])], "overlap"),
        ([([0, 1], [189])], "from 0 to 188"),
        ([[1, 2, 3]], "list of"),
    ]:
        with refuses(message):
            fit.cv(splits=bad)
    with refuses("leave out repeats"):
        fit.cv(rolling="age", repeats=2)


@pytest.mark.parametrize("stratify", [True, False])
def test_stratify(birthwt, stratify):
    folds = penglm("low ~ lwt", birthwt, "binomial", lambda_=0.1).cv(stratify=stratify).foldid
    assert (np.ptp(np.bincount(folds, birthwt["low"])[1:]) <= 1) == stratify
