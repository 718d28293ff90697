"""The folds of a tall problem, solved together, against the same folds fitted one by one."""

import numpy as np
import pytest

from penreg import fit_matrix
from penreg.losses.binomial import Binomial
from penreg.losses.cox import Cox
from penreg.losses.multinomial import Multinomial
from penreg.losses.poisson import Poisson
from penreg.resampling import cross_validation
from tests.support import close, simulate

N, P = 1200, 26
FOLDS = np.arange(N) % 4
RANDOM = np.random.default_rng(0)
WEIGHTS, OFFSET = RANDOM.uniform(0.2, 3, N), RANDOM.normal(0, 0.3, N)
FACTORS = np.append([0, np.inf, 3], np.ones(P - 3))
CASES = {
    "weights and an offset": ("binomial", {"weights": WEIGHTS, "offset": OFFSET}),
    "limits and factors": ("poisson", {"lower_limits": -0.1, "upper_limits": 0.2, "penalty_factor": FACTORS}),
    "no intercept": ("binomial", {"intercept": False, "standardize": False, "alpha": 0.5}),
    "ridge": ("poisson", {"alpha": 0, "offset": OFFSET, "lambda_min_ratio": 1e-7}),
    "a link": ("binomial", {"link": "probit", "weights": WEIGHTS}),
    "classes": ("multinomial", {"weights": WEIGHTS, "penalty_factor": FACTORS}),
    "survival": ("cox", {"weights": WEIGHTS, "offset": OFFSET}),
}


@pytest.fixture(autouse=True)
def as_if_large_and_without_kernels(monkeypatch):
    monkeypatch.setattr("penreg.resampling.in_step.FEWEST_COLUMNS", 0)
    for loss in (Poisson, Binomial, Multinomial, Cox):
        monkeypatch.setattr(loss, "compiled_score", None)


@pytest.fixture
def in_step(monkeypatch):
    """What each attempt to solve folds together returned."""
    attempts, solve = [], cross_validation.paths_in_step
    monkeypatch.setattr(
        cross_validation, "paths_in_step", lambda *given: attempts.append(solve(*given)) or attempts[-1]
    )
    return attempts


def check_against_refits(x, y, **arguments):
    fit = fit_matrix(x, y, nlambda=20, **arguments)
    held_out = np.asarray(fit.cv(foldid=FOLDS).predict_held_out(fit.lambdas, type="link")).reshape(N, -1)
    for fold in range(4):
        train = fold != FOLDS
        own = {name: value[train] if name in ("weights", "offset") else value for name, value in arguments.items()}
        offset = {"offset": OFFSET[~train]} if "offset" in arguments else {}
        refit = fit_matrix(x[train], y[train], lambda_=fit.lambdas, **own)
        expected = np.asarray(refit.predict(x[~train], fit.lambdas, type="link", **offset)).reshape(N // 4, -1)
        difference = held_out[~train] - expected
        if arguments["family"] == "cox":
            difference -= difference.mean(axis=0)
        if arguments["family"] == "multinomial":  # only differences between classes have a meaning
            difference = np.diff(difference.reshape(-1, 3))
        close(difference, 0, atol=5e-4)


@pytest.mark.parametrize("case", CASES)
def test_each_fold_is_its_own_fit(case, in_step):
    family, arguments = CASES[case]
    x, y = simulate(N, P, family)
    if arguments.get("intercept", True):
        x[:, 3] += 1e5
        x[:, 4] *= 1e-4
        x[:, 5] = 7
    x[:, 6] = x[:, 7] + 0.05 * x[:, 6]
    check_against_refits(x, y, family=family, **arguments)
    assert in_step[0] is not None


def test_a_column_that_one_training_set_lacks(in_step):
    x, y = simulate(N, P, "poisson")
    x[:, 0] = np.isin(np.arange(N), [4, 8, 12])
    check_against_refits(x, y, family="poisson")
    assert in_step == [None]


def test_the_curve_is_that_of_tight_folds_for_any_n_jobs():
    x, y = simulate(N, P, "binomial")
    fit = fit_matrix(x, y, family="binomial", nlambda=20)
    curve = fit.cv(foldid=FOLDS, n_jobs=1).cvm
    close(fit.cv(foldid=FOLDS, n_jobs=2).cvm, curve, rtol=0)
    close(fit_matrix(x, y, family="binomial", lambda_=fit.lambdas, tol=1e-10).cv(foldid=FOLDS).cvm, curve, rtol=1e-5)
