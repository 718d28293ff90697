"""Subsets against leaps and brute force, and components against the pls package."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from penreg import compare, fit_matrix, load_data, penlm
from tests.support import cases, close, refuses, reloaded, simulate, with_weights


@cases("subsets")
def test_subsets_are_those_of_leaps(case):
    arguments = {"weights": "w" if case["weights"] else None, "penalty_factor": dict.fromkeys(case["forced"], 0)}
    table = with_weights("hitters")
    fit = penlm("Salary ~ . - w", table, solver=case["solver"], **arguments)
    weights = table["w"] if case["weights"] else 1
    for members, rss in zip(case["members"], case["rss"]):
        assert set(fit.at(size=len(members)).selected()) == set(members)
        close((weights * fit.at(size=len(members)).residuals() ** 2).sum(), rss)
    assert len(fit.selected("cp")) == case["cp"]


@settings(max_examples=15)
@given(
    st.integers(0, 1000),
    st.sampled_from([6, 9, 40]),
    st.sampled_from([0, 0.95]),
    st.booleans(),
    st.sampled_from([None, 3]),
)
def test_no_subset_beats_the_best(seed, n, rho, aliased, dfmax):
    x, y = simulate(n, 8, seed=seed, rho=rho)
    if aliased:
        x[:, 7] = x[:, 0] - x[:, 1]
    offset = np.arange(n) / n
    fit, x, y = fit_matrix(x + 1000, y, solver="exhaustive", offset=offset, dfmax=dfmax), x - x.mean(axis=0), y - offset
    assert fit.df.tolist() == list(range(min(n - 1, 8 - aliased, dfmax or 8) + 1))
    for size, explained in zip(fit.df[1:], fit.dev_ratio[1:]):
        each = (
            np.linalg.lstsq(x[:, own], y)[0] @ x[:, own].T for own in map(list, itertools.combinations(range(8), size))
        )
        close(explained, max(fitted.var() for fitted in each) / y.var(), 1e-6)


@cases("components")
def test_components_are_those_of_pls(case, tmp_path):
    table = load_data("meats")[: case["rows"]]
    fit = penlm("fat ~ . - water - protein", table, solver=case["solver"], standardize=case["scale"])
    cv = fit.cv(foldid=np.arange(case["rows"]) % 5)
    close(reloaded(fit, tmp_path).at(size=12).coef()[1:], case["coef"], atol=1e-7 * np.abs(case["coef"]).max())
    close(cv.cvm[1:21], case["cv"], 1e-6)
    close(fit.update(dfmax=12).at(size=12).coef(), fit.at(size=12).coef(), 1e-6)
    assert cv.size_min == cv.cvm.argmin() and fit.df[-1] >= min(len(table.drop_duplicates()) - 1, 100)


@pytest.mark.parametrize("solver", ["forward", "backward", "exhaustive", "pcr", "pls"])
def test_each_path_by_size_does_everything(solver, tmp_path):
    table = with_weights("birthwt").assign(g=np.arange(189) % 30)
    table.loc[4, "lwt"] = np.nan
    formula = "bwt ~ I(age + 1e6) + lwt + race + smoke + offset(100 * ui) + cluster(g)"
    fit = penlm(formula, table, solver=solver, weights="w", penalty_factor={"smoke": 0})
    close(fit.at(size=fit.df[-1]).coef(), penlm(formula, table, "none", weights="w").coef(), 1e-6)
    repeated = fit.update(data=table.loc[table.index.repeat(table["w"])], weights=None)
    close(repeated.at(size=3).coef(), fit.at(size=3).coef(), 1e-6)
    cv = fit.cv(4)
    text = str(reloaded(cv, tmp_path).summary(["lambda.min", "cp"]))
    assert f"Size {cv.size_min} (lambda.min)" in text and "NA" not in text + str(cv)
    assert list(fit.summary().coefficients) == ["lambda.min", "lambda.1se"] and "Std. Error" not in str(
        fit.at(size=3).summary()
    )
    assert not (cv.plot().get_xticks() % 1).any() and not (cv.plot_path().get_xticks() % 1).any()
    assert np.isfinite(compare([cv, fit.at(size=2)], nfolds=3).table["score"]).all()
    cv.report(tmp_path / "report.html", include=[cv.validate(nfolds=3)])


def test_cp_of_a_penalised_path_and_refusals(diabetes):
    fit = penlm("progression ~ .", diabetes)
    table, variance = fit.criteria(), (fit.residuals(0) ** 2).sum() / 431
    assert fit["cp"] == fit.lambdas[(table["rss"] / variance + 2 * table["edf"]).argmin()]
    x, y = simulate(30, 51)
    for arguments, message in [
        ({"solver": "exhaustive"}, '"forward", or the lasso'),
        ({"solver": "backward"}, "too few"),
    ]:
        with refuses(message):
            fit_matrix(x, y, **arguments)
    with refuses("no residual degrees"):
        fit_matrix(x, y)["cp"]


@pytest.mark.parametrize("solver", ["forward", "backward", "exhaustive"])
def test_dfmax_counts_the_forced_columns(solver):
    x, y = simulate(60, 8)
    whole = fit_matrix(x, y, solver=solver, penalty_factor=np.arange(8) < 6)
    short = whole.update(dfmax=4)
    assert short.df.tolist() == [2, 3, 4]
    close(short.at(size=4).coef(), whole.at(size=4).coef(), atol=1e-10)
