"""The bootstrap, Agghoo, stability selection, and the two-stage fits."""

import numpy as np
import pandas as pd
import pytest

import penreg
from penreg import fit_matrix, penlm
from tests.support import CARS, close, more, refuses, sentences, simulate


def test_bootstrap_spread_is_the_sandwich_estimate():
    fit = fit_matrix(*simulate(500, 3), penalty="none")
    result = fit.bootstrap(n=600)
    table = result.summary()
    close(table["sd"], fit.to_statsmodels().HC0_se, 0.12)
    widening = (table["upper"] - table["lower"]) / np.ptp(np.quantile(result.draws, [0.025, 0.975], axis=0), axis=0)
    assert widening.between(1, 1.015).all()
    assert (table["nonzero"] == 1).all()


def test_bootstrap_boxes_stand_side_by_side(cars):
    ols, lasso = penlm(CARS, cars, "none").bootstrap(n=50), penlm(CARS, cars).bootstrap(0.3, n=50)
    assert len(ols.plot(lasso).patches) == 6
    assert lasso.summary()["nonzero"]["PUISSANCE"] == (lasso.draws["PUISSANCE"] != 0).mean() < 1


@pytest.mark.parametrize("arguments", [{}, {"loss": "huber", "huber_c": 1}, {"solver": "forward"}])
def test_agghoo_averages_the_hold_out_choices(arguments):
    x, y = simulate(50, 6, "huber")
    fit, trains = fit_matrix(x, y, **arguments), [np.arange(40), np.arange(10, 50), np.arange(0, 50, 2)]
    result, chosen = fit.agghoo(splits=trains), []
    floor = {} if "solver" in arguments else {"lambda_": fit.lambdas[-1]}
    for train in trains:
        test = np.setdiff1d(np.arange(50), train)
        path = fit_matrix(x[train], y[train], **arguments, **floor)
        models = [path.at(size=size) for size in range(7)]
        chosen.append(min(models, key=lambda model: model.assess(x[test], y=y[test]).iloc[0, 1]))
    assert list(result.members["size"]) == [model.df[0] for model in chosen]
    close(result.coef(), np.mean([model.coef() for model in chosen], axis=0), 1e-5, 1e-8)
    close(result.predict(x), np.mean([model.predict(x) for model in chosen], axis=0), 1e-5)
    close(result.summary().coefficients["Chosen"], np.mean([model.coef() != 0 for model in chosen], axis=0))


def test_relax_is_glmnets(diabetes):
    fit = penlm("progression ~ .", diabetes, lambda_=[20, 5, 1])
    for gamma, expected in zip([0, 0.25], more("relaxed")):
        close(fit.relax(gamma).coef(), expected, 1e-5)
    close(fit.relax(1).coef(), fit.coef())


def test_adaptive_weights_come_from_the_pilot(diabetes):
    fit = penlm("progression ~ .", diabetes)
    for pilot, s in [("none", None), ("ridge", "lambda.min")]:
        factors = fit.update(penalty=pilot).coef(s, standardized=True).iloc[1:].abs() ** -2
        expected = fit.update(penalty_factor=factors).coef(300 * factors.mean())
        close(fit.adaptive(pilot=pilot, power=2).coef(300), expected, 1e-5)


@pytest.mark.parametrize("step", ["relax", "adaptive"])
def test_each_fold_repeats_both_stages(diabetes, step):
    fit, folds = getattr(penlm("progression ~ .", diabetes), step)(), np.arange(442) % 3
    s = fit.lambdas[25]
    held_out = fit.cv(foldid=folds).predict_held_out(s)
    for fold in range(3):
        alone = getattr(penlm("progression ~ .", diabetes[folds != fold]), step)()
        close(held_out[folds == fold], alone.predict(diabetes[folds == fold], s), 1e-6)


def test_stability_keeps_its_bound_on_exchangeable_noise():
    found = [fit_matrix(*simulate(100, 54, seed=seed, rho=0)).stability(n=20, size=5) for seed in range(15)]
    false = [len(set(each.selected()) - {"V1", "V2", "V3", "V4"}) for each in found]
    assert np.mean(false) <= 5**2 / (0.5 * 54)
    assert all({"V1", "V2"} <= set(each.selected()) for each in found)
    assert "at most 0.926. That bound assumes exchangeable" in sentences(found[0].summary())


@pytest.mark.parametrize("penalty", ["lasso", "group"])
def test_stability_goes_by_term(birthwt, penalty):
    fit = penlm("bwt ~ poly(age, 2) + race + ui + ftv", birthwt, penalty, penalty_factor={"ftv": 0})
    frequency = fit.stability(n=20, size=2).frequency
    pd.testing.assert_index_equal(frequency.index, pd.Index(["poly(age, 2)", "race", "ui", "ftv"]))
    close([frequency["ftv"], frequency.sum()], [1, 3])


def test_bad_requests(cars):
    ridge = penlm(CARS, cars, "ridge")
    for request, message in [
        (ridge.agghoo, 'by="lambda"'),
        (ridge.stability, "penalty that selects"),
        (ridge.bootstrap, "say which with s"),
        (lambda: ridge.agghoo(by="lambda", splits=[[0, 99]]), "from 0 to 26"),
        (lambda: ridge.relax(2), "gamma"),
    ]:
        with refuses(message):
            request()


def test_the_bootstrap_keeps_each_class_its_size(birthwt):
    draws = penreg.penglm("low ~ lwt", birthwt, "binomial").bootstrap(s=10, n=20).draws
    close(draws["(Intercept)"], np.full(20, np.log(59 / 130)))
