"""What the criteria make of weights, and where a count of columns cannot stand for the degrees of freedom."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from penreg import fit_matrix, load_data, modelsummary, penglm, penlm
from tests.support import close, refuses, reloaded, sentences, warns

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(RANDOM.normal(size=(300, 8)), columns=list("abcdefgh"))
RIGHT = " ~ " + " + ".join(TABLE)
TABLE = TABLE.assign(
    y=RANDOM.binomial(1, expit(TABLE["a"] - TABLE["b"])),
    hits=RANDOM.binomial(9, expit(TABLE["a"] / 4)),
    time=RANDOM.exponential(np.exp(-TABLE["a"])),
    w=RANDOM.uniform(0.5, 2, 300),
    count=RANDOM.integers(1, 6, 300),
)
TABLE["w"] /= TABLE["w"].mean()
LAMBDAS = [0.1, 0.05, 0.02, 0.005]


@pytest.mark.parametrize(
    ("left", "family"),
    [
        ("y", "binomial"),
        ("cbind(hits, 9 - hits)", "binomial"),
        ("hits", "poisson"),
        ("I(hits^2)", "negbin"),
        ("factor(hits %% 3)", "multinomial"),
        ("ordered(hits %/% 3)", "ordinal"),
        ("Surv(time, y)", "cox"),
    ],
)
def test_the_scale_of_sampling_weights_does_not_matter(left, family):
    plain, large = (penglm(left + RIGHT, TABLE, family, weights=k * TABLE["w"], lambda_=LAMBDAS) for k in (1, 3000))
    close(large.criteria()[["aic", "bic"]], plain.criteria()[["aic", "bic"]], 1e-5)
    assert large.selected("bic") == plain.selected("bic")


def test_partitions_scale_their_weights_together():
    table = TABLE.assign(w=np.where(TABLE.index < 150, 3000 * TABLE["w"], 2000))
    whole, split = (
        penglm("y" + RIGHT, each, "binomial", weights="w", lambda_=LAMBDAS)
        for each in (table, dd.from_pandas(table, 2))
    )
    close(split.criteria()["bic"], whole.criteria()["bic"], 1e-5)


def test_trials_and_exposures_are_not_scaled():
    table = TABLE.assign(trials=9, years=40 * TABLE["w"])
    for family, left, weights, counted in [
        ("binomial", "I(hits / 9)", "trials", "cbind(hits, 9 - hits)" + RIGHT),
        ("poisson", "I(hits / years)", "years", "hits" + RIGHT + " + offset(log(years))"),
    ]:
        as_shares = penglm(left + RIGHT, table, family, "none", weights=weights)
        as_counts = penglm(counted, table, family, "none")
        close(as_shares.criteria()["bic"], as_counts.criteria()["bic"])
        close(as_counts.criteria()["aic"], (as_counts.residuals() ** 2).sum() + 2 * 9)


def test_whole_weights_are_repeated_rows_and_are_said_to_be():
    fit = penglm("y" + RIGHT, TABLE, "binomial", weights="count", lambda_=LAMBDAS)
    repeated = penglm("y" + RIGHT, TABLE.loc[TABLE.index.repeat(TABLE["count"])], "binomial", lambda_=LAMBDAS)
    said = f"300 rows stand for {TABLE['count'].sum():,}.*divide them by their mean"
    close(fit.criteria()[["aic", "bic"]], repeated.criteria()[["aic", "bic"]], 1e-6)
    for _ in range(2):
        with warns(said):
            assert fit["bic"] == repeated["bic"]
    assert fit.update(weights=TABLE["count"] / TABLE["count"].mean()).selected("bic") == ["a", "b"]


NOISE = RANDOM.normal(size=(60, 151))


@pytest.mark.parametrize("rule", ["aic", "bic", "gcv", "cp"])
def test_rules_refuse_what_they_would_undercount(rule):
    x, y = NOISE[:, :40], NOISE[:, -1]
    fits = [fit_matrix(x, y, solver=name, dfmax=3) for name in ("pls", "forward", "backward", "exhaustive")]
    for fit in [*fits, fit_matrix(x, y, nlambda=5).relax(), fit_matrix(x[:, :10], y, solver="pls")]:
        with refuses(r"degrees of freedom.*cv\(\)"):
            fit.coef(rule)
        assert rule not in fit.criteria()
    assert len(fit_matrix(x[:, :20], y, solver="forward").coef(rule)) == 21
    assert len(fit_matrix(x[:, :5], y, solver="pls").coef(rule)) == 6
    assert len(fit_matrix(x, y, solver="pcr").coef(rule)) == 41


def test_components_on_wide_data_and_in_a_file(tmp_path):
    x, y = NOISE[:, :-1], NOISE[:, -1]
    with refuses("perfect fit"):
        fit_matrix(x, y, solver="pcr").coef("aic")
    assert not fit_matrix(x, y, solver="pcr").selected("bic")
    assert not fit_matrix(x, y, solver="pcr", dfmax=10).selected("bic")
    pls = fit_matrix(x[:, :40], y, solver="pls", dfmax=4)
    with refuses("degrees of freedom"):
        reloaded(pls, tmp_path).coef("bic")
    with refuses("this PLS fit"):
        pls.at(size=2).AIC()
    assert "AIC" not in str(modelsummary([pls.at(size=2)]))


@pytest.mark.parametrize("solver", ["exhaustive", "forward", "backward"])
def test_a_subset_counts_only_its_own_columns(solver):
    fit = penlm("bwt ~ age + lwt + smoke + ui + ftv", load_data("birthwt"), "none", solver=solver)
    close(fit.criteria()["edf"], fit.df)
    assert fit.selected("bic") == ["smokeTRUE", "ui"] and "Effective df 2 " in sentences(fit.at(size=2).summary())
