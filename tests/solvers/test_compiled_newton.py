"""The compiled Newton loop and its scores, against the NumPy loop and the losses' own formulas."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax

from penreg import fit_matrix
from penreg.losses.compiled_score import CompiledScore
from penreg.losses.cox import Cox
from penreg.solvers.newton import compiled as compiled_newton
from tests.support import close, simulate

N, P = 150, 12
RANDOM = np.random.default_rng(0)
ARGUMENTS = {
    "plain": {},
    "weights": {"weights": RANDOM.integers(0, 4, N), "alpha": 0.5},
    "limits": {"lower_limits": -0.1, "upper_limits": 0.3, "penalty_factor": np.append([0, np.inf], np.ones(P - 2))},
    "unscaled": {"standardize": False, "alpha": 0},
}


@pytest.mark.parametrize("family", ["binomial", "poisson", "multinomial", "cox"])
@pytest.mark.parametrize("case", ARGUMENTS)
def test_both_loops_find_the_same_path(family, case, monkeypatch):
    x, y = simulate(N, P, family)
    x[:, 2] += 1e4
    x = sp.csc_array(x * (x > -0.5)) if case == "weights" else x
    offset = np.random.default_rng(1).normal(0, 0.3, (N, 3) if family == "multinomial" else N)
    counts, in_kernel = [], compiled_newton.CompiledNewton._in_kernel

    def counted(*given):
        counts.append(len(solutions := in_kernel(*given)))
        return solutions

    monkeypatch.setattr(compiled_newton.CompiledNewton, "_in_kernel", counted)
    compiled = fit_matrix(x, y, family, offset=offset, tol=1e-9, **ARGUMENTS[case])
    assert sum(counts) > len(compiled.lambdas) / 2
    monkeypatch.setattr(compiled_newton.CompiledNewton, "_in_kernel", lambda *_: [])
    reference = compiled.update()
    close(compiled.dev_ratio, reference.dev_ratio, 1e-7, 1e-10)
    close(compiled.coef().tail(P), reference.coef().tail(P), 1e-4, 1e-6)


def test_scores_are_exact_over_the_whole_range():
    eta = np.concatenate([np.linspace(-690, 290, 5001), np.linspace(-2, 2, 1001)])[None]
    zeros = np.zeros_like(eta)
    close(-CompiledScore("poisson", zeros)(eta), np.exp(eta), 1e-13, 0)
    close(-CompiledScore("binomial", zeros)(eta), expit(eta), 1e-13, 0)
    three = np.vstack([eta, -eta / 3, zeros])
    close(-CompiledScore("multinomial", 0 * three)(three), softmax(three, axis=0), 1e-13, 1e-300)
    extreme = np.array([[-np.inf, np.inf, np.nan]])
    np.testing.assert_allclose(CompiledScore("binomial", np.ones((1, 3)))(extreme), [[1, 0, np.nan]])


@given(st.integers(0, 1000), st.sampled_from(["efron", "breslow"]), st.sampled_from([1, 40, 1000]))
def test_cox_sums_are_those_of_the_tree_of_risk_sets(seed, ties, spread):
    random = np.random.default_rng(seed)
    y, eta = np.array([random.integers(1, 9, 30), random.random(30) < 0.7], float), spread * random.normal(size=(1, 30))
    loss = Cox(ties).bind(y, random.uniform(0.1, 3, 30), random.integers(3, size=30))
    tree = loss.risk_sets().at(eta[0])
    close(loss.score(eta)[0], y[1] - tree.expected, 1e-9, 1e-11)
    close(loss.value(eta), (loss.saturated - tree.value) / loss.total, 1e-10)
