"""Every solver's answer, against optimality conditions computed here."""

import numpy as np
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st

import penreg
from penreg import fit_matrix, penglm, penlm
from penreg.losses.gaussian import Gaussian
from penreg.matrix import store
from penreg.problem.rows import Problem
from penreg.solvers.working_set import bounded_scores
from tests.support import CARS, close, model_arguments, refuses, simulate, violation, warns

FAMILIES = ["gaussian", "huber", "binomial", "poisson", "multinomial", "mgaussian", "cox"]
TOL = 1.05e-6


@pytest.mark.parametrize("family", FAMILIES)
@given(
    n=st.integers(12, 70),
    p=st.integers(1, 90),
    alpha=st.sampled_from([0, 0.02, 0.5, 1]),
    rho=st.sampled_from([0, 0.9]),
    extras=st.sets(st.sampled_from(["weights", "factors", "limits"])),
    seed=st.integers(0, 999),
)
def test_any_problem_meets_tol(family, n, p, alpha, rho, extras, seed):
    x, y = simulate(n, p, family, seed, rho)
    random = np.random.default_rng(seed)
    weights = random.uniform(0.2, 3, n) if "weights" in extras else None
    factors = random.uniform(0.3, 2, p) if "factors" in extras else np.ones(p)
    if "factors" in extras and p > 2 and family in ("gaussian", "huber", "mgaussian"):
        factors[1] = 0
    lower, upper = (-0.05, 0.3) if "limits" in extras and family != "mgaussian" else (-np.inf, np.inf)
    arguments = {"weights": weights, "penalty_factor": factors, "lower_limits": lower, "upper_limits": upper}
    fit = fit_matrix(x, y, alpha=alpha, nlambda=15, lambda_scale="mean", **arguments, **model_arguments(family))
    assert violation(fit, x, y, family, weights, factors, lower, upper) <= TOL


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("alpha", [1, 0.3])
def test_wide_problems_are_checked_against_every_column(family, alpha, monkeypatch):
    monkeypatch.setattr("penreg.solvers.working_set.FEWEST_BOUNDED", 0)
    x, y = simulate(50, 1500, family, seed=1)
    fit = fit_matrix(x, y, alpha=alpha, lambda_scale="mean", **model_arguments(family))
    assert violation(fit, x, y, family) <= TOL


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("alpha", [1, 0])
def test_sparse_gives_the_dense_answer(family, alpha):
    x, y = simulate(300, 260, family, seed=2, rho=0)
    x[:, 4:] *= np.random.default_rng(0).random((300, 256)) < 0.05
    arguments = {"alpha": alpha, "nlambda": 12, "lambda_min_ratio": 0.01, "lambda_scale": "mean"}
    dense, sparse = (fit_matrix(each, y, **arguments, **model_arguments(family)) for each in (x, sp.csr_array(x)))
    assert violation(sparse, x, y, family) <= TOL
    close(sparse.predict(sp.csc_matrix(x), list(dense.lambdas)), dense.predict(x, list(dense.lambdas)), 1e-4, 1e-4)


@pytest.mark.parametrize("family", ["binomial", "poisson", "huber"])
def test_tall_problems_in_one_pass(family):
    x, y = simulate(5000, 61, family)
    weights = 1.0 + np.arange(5000) % 3
    fit = fit_matrix(x, y, weights=weights, lambda_=[0.05, 0.001], lambda_scale="mean", **model_arguments(family))
    assert violation(fit, x, y, family, weights) <= 1.01e-6
    close(fit.update(offset=np.full(5000, 2.0)).coef().iloc[1:], fit.coef().iloc[1:], 1e-4, 1e-7)


def test_more_active_columns_than_rows():
    x, y = simulate(30, 3000)
    fit = fit_matrix(x, y, alpha=0.005, nlambda=20, lambda_scale="mean")
    assert fit.df.max() > 1000
    assert violation(fit, x, y) <= TOL


@pytest.mark.parametrize("c", [0.3, 0.01, 1e-4])
@pytest.mark.parametrize(("n", "p"), [(60, 200), (200, 15)])
def test_huber_with_few_residuals_in_the_quadratic_zone(n, p, c):
    x, y = simulate(n, p, "huber")
    assert violation(fit_matrix(x, y, loss="huber", huber_c=c, nlambda=40), x, y, "huber", c=c) <= TOL


@pytest.mark.parametrize("penalty", ["lasso", "ridge", "elasticnet"])
def test_huber_with_a_huge_c_is_least_squares(cars, penalty):
    robust = penlm(CARS, cars, penalty, loss="huber", huber_c=1e9)
    plain = penlm(CARS, cars, penalty, lambda_scale="mean")
    close(robust.lambdas, plain.lambdas)
    close(robust.coef(), plain.coef(), 1e-4, 1e-7)


def test_default_huber_c_follows_the_noise_not_the_outliers():
    x, y = simulate(300, 10)
    y[:10] += 500
    text = " ".join(str(fit_matrix(x, y, loss="huber").summary(0.01)).split())
    assert 1.1 < float(text.split("c = ")[1].split()[0]) < 1.7
    assert int(text.split("with their weights: ")[1].split()[0]) < 10


def test_default_huber_c_with_a_mad_of_zero():
    x, y = simulate(60, 3)
    y[:40] = 0
    assert fit_matrix(x, y, loss="huber").kkt.max() <= 1e-6


@pytest.mark.parametrize("solver", ["auto", "cd", "svd"])
def test_ridge_has_its_closed_form_on_each_scale(cars, solver):
    x, y = cars.iloc[:, 1:4].to_numpy(float), cars["CONSO"].to_numpy()
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    for scale, k in {"sum": 0.7, "mean": 0.7 * 27, "glmnet": 0.7 * 27 / y.std()}.items():
        fit = penlm(CARS, cars, "ridge", lambda_=0.7, lambda_scale=scale, solver=solver)
        close(fit.coef(standardized=True), [y.mean(), *np.linalg.solve(z.T @ z + k * np.eye(3), z.T @ y)])


def test_ridge_near_zero_on_nearly_collinear_columns():
    x, y = simulate(50, 3)
    x[:, 2] = x[:, 0] + 1e-7 * np.random.default_rng(1).standard_normal(50)
    expected = np.linalg.lstsq(np.column_stack([np.ones(50), x]), y)[0]
    close(fit_matrix(x, y, penalty="ridge", lambda_=0).coef(), expected, 1e-5)


@pytest.mark.parametrize("scale", ["glmnet", "mean", "sum"])
def test_lambda1_and_lambda2(cars, scale):
    data = penreg.scale(cars).assign(CONSO=cars["CONSO"])
    fit = penlm(CARS, data, lambda1=3, lambda2=5, standardize=False, lambda_scale=scale)
    b = fit.coef().iloc[1:]
    close(2 * data[b.index].T @ fit.residuals(), 3 * np.sign(b) + 2 * 5 * b)
    close(fit.update(alpha=fit.alpha, lambda_=fit.lambdas).coef(), fit.coef())


def test_dfmax_bounds_the_path(diabetes):
    whole, short = penlm("progression ~ .", diabetes), penlm("progression ~ .", diabetes, dfmax=4)
    close(short.lambdas, whole.lambdas[: (whole.df > 4).argmax()])


def test_an_unmet_tol_is_said(cars):
    with pytest.warns(penreg.ConvergenceWarning, match="tol=1e-30"):
        assert penlm(CARS, cars, tol=1e-30).kkt.max() > 1e-30


LINKS = sm.families.links


@pytest.mark.filterwarnings("ignore:The InversePower link")
@pytest.mark.parametrize(
    "family",
    [
        sm.families.Gamma(),
        sm.families.InverseGaussian(LINKS.Log()),
        sm.families.NegativeBinomial(alpha=0.5),
        sm.families.Tweedie(var_power=1.5),
        sm.families.Gaussian(LINKS.Log()),
        sm.families.Poisson(LINKS.Sqrt()),
    ],
)
@pytest.mark.filterwarnings("ignore:The Sqrt link")
def test_statsmodels_families_agree_with_its_own_score(cars, family):
    fit = penglm(CARS, cars, family, alpha=0.5)
    z = (cars.iloc[:, 1:4] - cars.iloc[:, 1:4].mean()) / cars.iloc[:, 1:4].std(ddof=0)
    model = sm.GLM(cars["CONSO"], sm.add_constant(z), family)
    for lambda_ in fit.lambdas[[10, 30]]:
        b = fit.coef(lambda_, standardized=True).to_numpy()
        pull = model.score(b, scale=1)[1:] / 27 - lambda_ / 2 * b[1:]
        assert (np.abs(pull - lambda_ / 2 * np.sign(b[1:])) - lambda_ / 2 * (b[1:] == 0)).max() <= TOL * lambda_


def group_violation(fit, x, residual, terms, lambda_, factors=None):
    b, worst = fit.coef(lambda_).to_numpy()[-x.shape[1] :], 0.0
    for term in np.unique(terms):
        block = x[:, terms == term] - x[:, terms == term].mean(axis=0)
        basis = np.linalg.svd(block, full_matrices=False)[0][:, : np.linalg.matrix_rank(block)]
        theta, weight = (basis.T @ block @ b[terms == term] / np.sqrt(len(x)), 1 if factors is None else factors[term])
        pull = basis.T @ residual / np.sqrt(len(x)) - lambda_ * (1 - fit.alpha) * weight * theta
        threshold, norm = lambda_ * fit.alpha * weight * np.sqrt(basis.shape[1]), np.linalg.norm(theta)
        worst = max(
            worst, np.linalg.norm(pull - threshold * theta / norm) if norm else np.linalg.norm(pull) - threshold
        )
    return worst / lambda_


@pytest.mark.parametrize("family", ["gaussian", "huber", "binomial", "poisson", "cox"])
@pytest.mark.parametrize(("n", "p", "alpha"), [(150, 24, 1), (40, 600, 1), (60, 30, 0.4)])
def test_group_penalty_meets_tol(family, n, p, alpha):
    x, y = simulate(n, p, family)
    x[:, 6] = x[:, 6 + p // 3]  # a term of less than full rank
    terms, factors = np.arange(p) % (p // 3), np.linspace(0.5, 1.5, p // 3)
    arguments = {"alpha": alpha, "penalty_factor": factors, "nlambda": 25, "lambda_scale": "mean"}
    fit = fit_matrix(x, y, penalty="group", terms=terms, **arguments, **model_arguments(family))
    for lambda_ in fit.lambdas[1::4]:
        residual = fit.residuals(lambda_, type=None if family == "cox" else "response").to_numpy()
        residual = np.clip(residual, -1, 1) if family == "huber" else residual
        assert group_violation(fit, x, residual, terms, lambda_, factors) <= TOL


def test_group_predictions_do_not_depend_on_the_coding(birthwt):
    def predictions(formula, **arguments):
        return penlm(formula, birthwt, "group", lambda_=[60, 20], tol=1e-9, **arguments).predict(s=[60, 20])

    expected = predictions("bwt ~ race + poly(age, 3) + ui")
    close(predictions("bwt ~ relevel(race, 'white') + poly(age, 3, raw = TRUE) + ui"), expected)
    close(predictions("bwt ~ race + bs(age, 3) + ui", contrasts="onehot"), expected)
    crossed = ["bwt ~ race * smoke", "bwt ~ relevel(race, 'white') * I(!smoke)"]
    close(*(predictions(formula, contrasts="sum") for formula in crossed))
    with warns('race.*:.*smoke.*contrasts="sum"'):
        assert np.abs(np.subtract(*map(predictions, crossed))).max(axis=None) > 1


def test_unsupported_combinations_give_the_reason(cars):
    with refuses("Limits"):
        penlm(CARS, cars, "group", lower_limits=0)
    with refuses('penalty="lasso"'):
        penlm(CARS, cars, "ridge", solver="lars")
    with refuses("Did you mean 'epochs'"):
        penlm(CARS, cars, solver="sgd", control={"epoch": 3})


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "cox"])
def test_very_small_lambdas_are_solved_as_a_share_of_themselves(family):
    x, y = simulate(200, 12, family, seed=3, rho=0.9)
    fit = fit_matrix(x, y, family, lambda_=np.geomspace(0.1, 2e-7, 25), lambda_scale="mean")
    assert violation(fit, x, y, family) <= 3 * TOL  # this check has rounding of its own


def test_screening_allows_for_what_its_axes_leave_out():
    random = np.random.default_rng(0)
    x, n = random.standard_normal((40, 3000)), 40
    share = np.full(n, 1 / n)
    objective = Problem(store(x.T, share), Gaussian().bind(np.zeros((1, n)), np.ones(n)), None, True).objective(
        x.std(0)
    )
    residuals = random.standard_normal((16, n)) * share  # unrelated, so that four axes say little of them
    scores = np.abs(residuals @ (x - x.mean(0)) / x.std(0)).max(axis=0)
    threshold = np.quantile(scores, 0.98)
    unsure = bounded_scores(objective, residuals, np.ones(16), np.full(3001, threshold), np.ones(3001))[0]
    assert set(np.flatnonzero(scores > threshold)) <= set(unsure)


@pytest.mark.parametrize(("family", "alpha"), [("gaussian", 1), ("binomial", 1), ("gaussian", 0.5)])
def test_copies_of_columns_in_a_wide_problem(family, alpha):
    x, y = simulate(50, 200, family, rho=0.1)
    x = (x > np.median(x, axis=0)).astype(float)
    copies = np.hstack([x, 1 - x, 3 * x + 1e3])
    fit = fit_matrix(copies, y, family, alpha=alpha, lambda_scale="mean")
    assert violation(fit, copies, y, family) <= 1.01e-6
    if alpha == 1:  # a lasso's fitted values do not depend on copies
        close(fit.dev_ratio, fit_matrix(x, y, family, lambda_=fit.lambdas, lambda_scale="mean").dev_ratio, 1e-5, 1e-9)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_tall_problem_that_outgrows_its_screen(family):
    x, y = simulate(280, 260, family, rho=0.1)
    fit = fit_matrix(x, y, family, lambda_min_ratio=0.02, nlambda=30, lambda_scale="mean")
    assert violation(fit, x, y, family) <= 1.01e-6
    assert fit.df[-1] > 130
