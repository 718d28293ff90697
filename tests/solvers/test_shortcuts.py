"""Each quicker way to a number gives what the plain way does."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import pinvh

from penreg import fit_matrix, model_matrix, penglm, penlm
from penreg.factoring import Spanning, sound_triangle
from penreg.losses.exponentials import MANY, exp
from penreg.problem.group_system import GroupSystem
from penreg.problem.groups import Groups
from penreg.solvers.subproblems.ridge_systems import CoupledRowSystem
from tests.support import FAMILY_OBJECTS, close


@pytest.mark.parametrize("seed", range(6))
def test_a_singular_system_of_groups_has_its_least_solution(seed):
    random, sizes = np.random.default_rng(seed), (30, 9, 4)[: 2 + seed % 2]
    part = random.integers(2, size=150)  # two parts that no level of the first two factors links
    codes = tuple(random.integers(size // 2, size=150) + part * (size // 2) * (size > 4) for size in sizes)
    groups = Groups(codes, (None,) * len(sizes), sizes, tuple(range(len(sizes))), np.zeros(len(sizes)))
    system, dummies = GroupSystem(groups, weights := random.random(150)), groups.dummies.toarray()
    whole, right = dummies.T * weights @ dummies, random.normal(size=(2, 150)) @ dummies
    iterated = system.solve(right)
    assert system.rank == np.linalg.matrix_rank(dummies) == system._first_rank + system.rest.rank
    close(system.solve(right) @ dummies.T, right @ pinvh(whole, rtol=1e-10) @ dummies.T, atol=1e-9)
    close(iterated, system.solve(right), atol=1e-8)


def test_cross_products_are_factored_only_while_they_keep_their_digits():
    x = np.random.default_rng(0).normal(size=(50, 4)) * [1, 1e6, 1e-6, 1]
    close(np.abs(sound_triangle(x.T @ x)), np.abs(np.linalg.qr(x, mode="r")))
    x[:, 3] = x[:, 0] + 1e-4 * x[:, 3]
    assert sound_triangle(x.T @ x) is None
    x = np.column_stack([x[:, 0], x[:, 3], x[:, 0] - 2 * x[:, 3]])
    found = Spanning.of(x.T @ x, 1e-12)
    close(x @ found.cancelling, 0, atol=1e-6)
    close((x @ found.basis).T @ (x @ found.basis), np.eye(2), atol=1e-6)


def test_many_exponentials_are_numpys():
    x = np.append(np.linspace(-690, 720, MANY), np.nan)[::-1]
    np.testing.assert_allclose(exp(x, 700), np.exp(np.minimum(x, 700)), 2e-13)


@pytest.mark.parametrize("family", ["binomial", "poisson", "multinomial", "negbin", "Binomial(probit)"])
@pytest.mark.parametrize("weighted", [False, True])
def test_every_deviance_on_a_path_is_that_of_its_residuals(family, weighted):
    random = np.random.default_rng(1)
    x, weights = random.normal(size=(1100, 3)), random.random(1100) if weighted else None
    y = np.minimum(random.poisson(np.exp(x[:, 0] + random.normal(size=1100))), 1 if "inomial" in family[:8] else 4)
    model = fit_matrix(x, y, FAMILY_OBJECTS.get(family, family), weights=weights, nlambda=5)._model
    close(model.path.deviance, model.path.with_deviance(model.problem()).deviance, 1e-11)


def test_a_multinomials_system_is_the_same_from_either_side(monkeypatch):
    random = np.random.default_rng(2)
    chances, active = random.dirichlet(np.ones(4), 12), np.arange(5)
    curvatures = chances[:, None] * np.eye(4) - chances[:, None] * chances[..., None]
    system, scores, found = CoupledRowSystem(random.normal(size=(7, 12)), curvatures), random.normal(size=(4, 7)), []
    for share in (0.8, 0):
        monkeypatch.setattr("penreg.solvers.subproblems.ridge_systems.FEWER", share)
        factor = system.factor(active, 1.0 + active)
        known = factor, active, np.zeros(7), np.ones(7), np.arange(7)
        found.append(np.append(system.solve(factor, scores[:, active]), system.curvature(*known, scores, np.arange(7))))
    close(*found, atol=1e-10)


def test_smooths_of_repeated_values_are_those_of_each_row(monkeypatch):
    table, found = pd.DataFrame(np.random.default_rng(3).integers(14, size=(2000, 2)), columns=["x", "z"]), []
    for sampled in (1500, 10**6):
        monkeypatch.setattr("penreg.design.smooths.basis.SAMPLED", sampled)
        fit = penlm("sin(x) + z^2 + cos(x * z) ~ s(x) + ti(x, z)", table, "none")
        found.append(fit.predict(table))
    close(*found, 1e-6)


def test_a_sparse_design_is_the_dense_one():
    random = np.random.default_rng(4)
    table = pd.DataFrame({"g": random.integers(90, size=2000), "x": random.poisson(1, 2000), "y": random.random(2000)})
    formula = "y ~ x + factor(g) + I(x > 1) + x:factor(g %% 3)"
    stored = penlm(formula, table, nlambda=2)._model.problem().x
    assert not stored.dense
    close(stored.original().toarray(), model_matrix(formula, table).iloc[:, 1:])


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_blends_that_share_their_fits_are_those_made_alone(birthwt, family):
    fit, folds = penglm("ftv ~ age + lwt + race + smoke", birthwt, family, nlambda=8), np.arange(189) % 3
    search = fit.cv_gamma([0, 0.5, 1], foldid=folds)
    alone = [fit.relax(gamma).cv(foldid=folds).cvm.min() for gamma in (0, 0.5, 1)]
    close(search.table["cvm"], alone)
    model = fit.relax(0.5)._model
    close(model.path.deviance, model.path.with_deviance(model.problem()).deviance)


@pytest.mark.parametrize("solver", ["forward", "lars", "lar"])
@pytest.mark.parametrize("rows", [7, 400])
def test_paths_by_steps_end_at_least_squares_on_nearly_collinear_columns(solver, rows):
    year = np.linspace(1967, 2005, rows)
    table, formula = pd.DataFrame({"year": year, "y": np.sin(year / 5)}), "y ~ year + I(year^2) + I(year^3) + I(-year)"
    fit, whole = penlm(formula, table, solver=solver), penlm(formula, table, "none")
    assert fit.df[-1] == whole.df[0] == 3
    close(fit.dev_ratio[-1], whole.dev_ratio[0], 1e-8)
