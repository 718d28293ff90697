"""The grid that carries on, and the rule that a cross-validation uses by default."""

import numpy as np
import pytest

import penreg
from penreg import fit_matrix, load_data, penlm
from penreg.sklearn import PenregRegressor
from tests.support import close, refuses, warns

MEATS, FAT = load_data("meats"), "fat ~ . - water - protein"


@pytest.fixture(scope="module")
def fit():
    return penlm(FAT, MEATS)


def test_the_curve_is_followed_to_its_minimum(fit):
    cv = fit.cv()
    assert len(fit.lambdas) == 100 < cv.cvm.argmin() < len(cv.lambdas) - 1 and cv.cvm.min() < 5.5
    assert list(cv.fit.lambdas) == list(cv.lambdas) and cv.fit.kkt.max() <= 1e-6
    close(np.diff(np.log(cv.lambdas)), np.log(1e-4) / 99)
    given = penlm(FAT, MEATS, lambda_=cv.lambdas).cv()
    close(cv.cvm, given.cvm)
    close(fit.coef("lambda.min"), given.coef("lambda.min"), 1e-6)
    assert fit.lambda_1se == cv.lambda_1se == cv.fit.lambda_1se < fit.lambdas[-1]


def test_what_the_user_gave_is_a_limit(fit):
    assert len(fit.update(lambda_=fit.lambdas).cv().lambdas) == 100
    with warns("lambda_min_ratio"):
        assert len(fit.update(lambda_min_ratio=1e-4).cv().lambdas) == 100
    with warns("dfmax"):
        assert fit.update(dfmax=8).cv().nzero.max() <= 8
    assert fit.update(dfmax=25).cv().nzero.max() <= 25


def test_a_curve_that_has_turned_or_is_flat_keeps_its_grid(diabetes):
    x = np.random.default_rng(0).standard_normal((500, 4))
    turned, flat, saturated = (
        penlm("progression ~ .", diabetes),
        fit_matrix(x[:, :3], x.sum(axis=1)),
        fit_matrix(x, x[:, 0]),
    )
    for each in (turned, flat, saturated):
        assert each.cv().fit is each
    assert flat.lambda_min == flat.lambdas[-1] and saturated.lambda_min == saturated.lambdas[-1]


def test_a_wide_path_goes_on_until_it_saturates():
    random = np.random.default_rng(1)
    x = random.standard_normal((60, 1)) + 0.2 * random.standard_normal((60, 80))
    fit = fit_matrix(x, x[:, :3].sum(axis=1) + 3 * (x[:, 3] - x[:, 4]))
    explained = fit.cv().fit.dev_ratio
    assert fit.dev_ratio[-1] < explained[-2] <= 0.999 < explained[-1]


def test_every_procedure_carries_it_on(fit):
    assert (fit.cv_alpha([0, 0.5, 1]).table["cvm"] < 5.8).all()
    assert fit.relax().cv().cvm.min() < 6
    chosen = PenregRegressor(s="lambda.min").fit(MEATS.drop(columns=["fat", "water", "protein"]), MEATS["fat"])
    assert chosen.model_.lambdas[0] < fit.lambdas[-1] / 5
    folds = np.arange(len(MEATS)) % 3
    refits = [penlm(FAT, MEATS[folds != k]).cv() for k in range(3)]
    assert any(len(each.lambdas) > 100 for each in refits)
    by_hand = [each.assess(MEATS[folds == k], "lambda.min")["mse"].iloc[0] for k, each in enumerate(refits)]
    close(fit.cv(s="lambda.min").validate(foldid=folds).folds["mse"], by_hand)


def test_an_adaptive_fits_pilot_is_at_the_curves_minimum(fit):
    pilot = fit.coef("lambda.min")[1:]
    adaptive = fit.adaptive(pilot="lasso")
    first = adaptive.selected(adaptive.lambdas[1])
    centred = MEATS[pilot.index] - MEATS[pilot.index].mean()
    assert first == [(centred.T @ MEATS["fat"] * pilot).abs().idxmax()]
    assert set(adaptive.selected(adaptive.lambdas[-1])) <= set(fit.selected("lambda.min"))


def test_a_file_holds_the_longer_path(fit, tmp_path):
    for model in (fit, fit.cv(s="min")):
        model.save(tmp_path / "meats.penreg")
        loaded = penreg.load(tmp_path / "meats.penreg")
        close(loaded.predict(MEATS, fit.lambda_min), fit.predict(MEATS, "lambda.min"))
        assert str(loaded.summary()) == str(model.summary())
    close(loaded.coef(), fit.coef("lambda.min"))


def test_a_cv_uses_its_own_rule(diabetes):
    fit = penlm("progression ~ .", diabetes)
    cv = fit.cv(s="lambda.min")
    assert cv.selected() == fit.selected("lambda.min") != fit.cv().selected() == cv.selected("lambda.1se")
    assert cv.at().lambdas[0] == fit.cv_alpha([1], s="lambda.min").best.at().lambdas[0] == fit.lambda_min
    assert "it uses lambda.min" in str(cv)
    with refuses(r"at\(s\)"):
        fit.cv(s="bic")


def test_a_criterion_is_followed_to_its_minimum(fit):
    longer = fit.cv().fit
    assert fit["bic"] < fit.lambdas[-1]
    close(fit["bic"], longer.lambdas[longer.criteria()["bic"].argmin()])
    assert fit.update(lambda_=fit.lambdas)["bic"] == fit.lambdas[-1]


def test_mcp_converges_on_spectra():
    assert penlm(FAT, MEATS, "mcp").cv().fit.kkt.max() <= 1e-6


def test_a_path_names_the_curves_that_stay(fit):
    named = {text.get_text() for text in fit.plot_path().texts} - {""}
    is_in = fit.coef().to_numpy() != 0
    assert named and named <= set(fit.coef().index[is_in[:, -1] | (is_in.mean(axis=1) >= 0.25)])
