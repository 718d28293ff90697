"""Where features meet."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import penreg
from penreg import fit_matrix, penglm, penlm
from penreg.penalties import orthonormal
from tests.solvers import mixed
from tests.support import close, refuses, simulate

ROOT = Path(__file__).parents[2]


@settings(max_examples=150)
@given(st.integers(0, 3000))
@example(1800)  # a group step with no group near entering
@example(3697)  # a negative binomial whose theta moves with every step
@example(2332)  # an ordinal step so long that its cut points are no start for the next
def test_any_mix_of_features_meets_tol(seed):
    case = mixed.make(seed)
    assert mixed.worst_violation(case, mixed.fit(case)) <= 1


@pytest.mark.parametrize("seed", [10165, 10539, 21033, 21058])  # multinomial, and then ordinal
def test_a_step_with_no_intercept_and_no_group_near_entering(seed):
    case = mixed.make(seed)
    assert mixed.worst_violation(case, mixed.fit(case, nlambda=100)) <= 1


@pytest.mark.filterwarnings("ignore::penreg.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(3))
def test_a_saturated_weighted_cox_path_is_finite(seed):
    table = pd.read_csv(ROOT / "tests/inputs/cox-saturated.csv")
    table = table.sample(frac=1, random_state=seed) if seed else table
    factors = np.random.default_rng(0).uniform(0.5, 2, 55) if seed == 2 else 1
    fit = penglm("Surv(time, status) ~ . - w", table, "cox", weights="w", nlambda=20, penalty_factor=factors)
    assert np.isfinite(fit.coef().to_numpy()).all() and np.isfinite(fit.dev_ratio).all()


def test_kernels_stay_in_bounds_whatever_they_are_handed(tmp_path):
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    script = [sys.executable, ROOT / "tests/solvers/hostile_kernels.py"]
    done = subprocess.run(script, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (0, "in bounds"), done.stderr
    assert "IndexError" not in done.stderr  # a kernel that another calls can only print it


def years():
    random = np.random.default_rng(0)
    year = random.integers(1985, 2021, 300).astype(float)
    u = (year - 2002) / 10
    return pd.DataFrame({"year": year, "y": u**3 - 2 * u + 0.3 * random.standard_normal(300)})


def test_a_group_keeps_every_direction_that_r_would():
    raw, orthogonal = (penlm(f"y ~ poly(year, 3{how})", years(), "group") for how in (", raw = TRUE", ""))
    close(raw.dev_ratio, orthogonal.dev_ratio, 1e-5, 1e-8)
    close(raw.cv().cvm, orthogonal.cv().cvm, 1e-5)
    assert raw.dev_ratio[-1] > 0.8


def test_an_uncentred_group_keeps_its_small_direction():
    random = np.random.default_rng(0)
    x = random.standard_normal((100, 2)) + np.array([2e5, 0])
    fit = fit_matrix(x, 3 * x[:, 1], penalty="group", terms=[0, 0], intercept=False, lambda_=1e-6)
    close(fit.coef(), [0, 3], 1e-5, 1e-8)


def test_a_lost_direction_cannot_look_converged(monkeypatch):
    monkeypatch.setattr(orthonormal, "ALIASED", 1e-3)
    with pytest.warns(penreg.ConvergenceWarning):
        penlm("y ~ poly(year, 3, raw = TRUE)", years(), "group")


def test_a_dask_table_says_when_it_cannot_resolve_a_term():
    import dask.dataframe as dd

    with refuses(r"poly\(year.*Centre the variable"):
        penlm("y ~ poly(year, 3, raw = TRUE)", dd.from_pandas(years(), 2), "group")


def test_multinomial_degrees_of_freedom_are_the_hat_matrixs_trace():
    x, y = simulate(80, 3, "multinomial")
    fit = fit_matrix(x, y, "multinomial", "ridge", lambda_=0.1)
    z, p = np.column_stack([np.ones(80), (x - x.mean(0)) / x.std(0)]), fit.predict(x, type="response").to_numpy()
    hessian = sum(np.kron(np.diag(each) - np.outer(each, each), np.outer(row, row)) for each, row in zip(p, z)) / 80
    trace = np.trace(np.linalg.pinv(hessian + 0.1 * np.diag([0, 1, 1, 1] * 3), 1e-10) @ hessian)
    close(fit.criteria()["edf"], [trace - 2])
