"""The kinds of cross-validation, each against refits done by hand."""

import numpy as np
import pytest

from penreg import fit_matrix, penglm, penlm
from tests.support import CARS, close, refuses, simulate

LAMBDAS = [1, 0.3, 0.03]


def held_out_errors(data, test, **arguments):
    fit = penlm(CARS, data[~test], lambda_=LAMBDAS, **arguments)
    return fit.predict(data[test], LAMBDAS).sub(data["CONSO"][test], axis=0).to_numpy()


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_leave_one_out_goes_by_rows(cars, penalty):
    cv = penlm(CARS, cars, penalty, lambda_=LAMBDAS).cv(27)
    errors = np.vstack([held_out_errors(cars, cars.index == row, penalty=penalty) for row in range(27)])
    close(cv.cvm, (errors**2).mean(axis=0))
    close(cv.cvsd, (errors**2).std(axis=0, ddof=1) / np.sqrt(27))
    close(cv.predict_held_out(LAMBDAS).sub(cars["CONSO"], axis=0), errors)


def test_hold_out(cars):
    cv = penlm(CARS, cars, lambda_=LAMBDAS).cv(holdout=0.3, seed=2)
    test = cv.foldid == 1
    squares = held_out_errors(cars, test) ** 2
    assert test.sum() == 8
    close([cv.cvm, cv.cvsd], [squares.mean(axis=0), squares.std(axis=0, ddof=1) / np.sqrt(8)])
    assert list(cv.predict_held_out().notna()) == list(test)


def test_repeats_are_averaged(cars):
    fit = penlm(CARS, cars, lambda_=LAMBDAS)
    cv = fit.cv(4, repeats=3)
    each = [fit.cv(foldid=folds) for folds in cv.foldid.T]
    assert len({tuple(folds) for folds in cv.foldid.T}) == 3
    close([cv.cvm, cv.cvsd], np.mean([[one.cvm, one.cvsd] for one in each], axis=0))
    close(fit.cv(foldid=cv.foldid).cvm, cv.cvm)


def test_groups_stay_together(cars):
    data = cars.assign(maker=np.arange(27) // 3)
    fit = penlm(CARS, data)
    for cv in (fit.cv(4, groups="maker"), fit.cv(groups="maker", holdout=0.3)):
        assert (data.assign(fold=cv.foldid).groupby("maker")["fold"].nunique() == 1).all()
    with refuses("more than the 9 groups"):
        fit.cv(10, groups="maker")


def test_folds_are_stratified(birthwt, lung):
    for fit, strata in [
        (penglm("low ~ lwt", birthwt, "binomial"), birthwt["low"]),
        (penglm("Surv(time, status) ~ age", lung, "cox"), lung["status"]),
    ]:
        folds = fit.cv().foldid
        assert all(np.ptp(np.bincount(folds[strata == each])[1:]) <= 1 for each in strata.unique())


def test_a_cv_answers_with_its_own_choice(diabetes):
    fit = penlm("progression ~ .", diabetes)
    cv = fit.cv(3, type_measure="mae", seed=5)
    best = cv.cvm.argmin()
    assert cv["min"] == cv.lambdas[best]
    assert cv.lambda_1se == cv.lambdas[cv.cvm <= cv.cvm[best] + cv.cvsd[best]].max() != fit.lambda_1se
    close(cv.coef(), fit.coef(cv.lambda_1se))
    close(cv.at().lambdas, [cv.lambda_1se])
    assert fit.lambda_min == fit.cv().lambda_min == fit.cv(10, n_jobs=1).lambda_min


@pytest.mark.parametrize("solver", ["auto", "forward"])
def test_by_size(cars, solver):
    fit, folds = penlm(CARS, cars, solver=solver), np.arange(27) % 3
    cv = fit.cv(foldid=folds, by="size")
    assert list(cv.nzero) == [0, 1, 2, 3]
    assert len(cv.selected("min")) == cv.size_min >= cv.size_1se
    errors = [
        fit.update(data=cars[folds != fold]).at(size=1).assess(cars[folds == fold])["mse"].item() for fold in range(3)
    ]
    close(cv.cvm[1], np.mean(errors), 1e-5)


def test_cv_alpha_shares_its_folds(diabetes):
    fit = penlm("progression ~ .", diabetes)
    search = fit.cv_alpha([0, 0.5, 1], nfolds=4, seed=3)
    for row in search.table.itertuples():
        alone = fit.update(alpha=row.alpha).cv(foldid=search.best.foldid)
        close([row.lambda_min, row.lambda_1se, row.cvm], [alone.lambda_min, alone.lambda_1se, alone.cvm.min()])
    assert search.best.cvm.min() == search.table["cvm"].min()
    assert len(search.plot().lines) == 3


def test_the_seed_alone_decides():
    fit, state = fit_matrix(*simulate(60, 8)), np.random.get_state()[1].copy()  # noqa: NPY002
    for result in (
        lambda **how: fit.cv(5, type_measure="mae", **how).cvm,
        lambda **how: fit.bootstrap(0.1, n=20, **how).draws,
        lambda **how: fit.agghoo(4, **how).coef(),
        lambda **how: fit.stability(n=20, size=3, **how).frequency,
    ):
        close(result(seed=1, n_jobs=2), result(seed=1, n_jobs=1), 1e-12)
        assert not np.allclose(result(seed=1), result(seed=2))
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002
