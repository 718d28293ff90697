"""Hands the kernels NaN, zero and negative curvatures. Run it with NUMBA_BOUNDSCHECK=1, so a stray index raises."""

import itertools
import warnings

import numpy as np
import scipy.sparse as sp

from penreg import fit_matrix
from penreg.compiled import kernels
from penreg.losses.cox import Cox
from penreg.matrix import store
from penreg.penalties.concave import ConcaveFunction
from penreg.penalties.function import weight_table
from penreg.solvers.newton import passes
from penreg.solvers.subproblems.cholesky import Cholesky
from penreg.solvers.subproblems.concave import ConcaveDescent

P, N = 7, 5


def spoilt(values, bad, random):
    values = np.array(values, float)
    values.flat[random.integers(values.size, size=random.integers(1, 4))] = bad
    return values


def main():
    random, descent = np.random.default_rng(0), kernels("solvers.kernels.descent")
    for bad, _ in itertools.product([np.nan, 0.0, -9e-16, -1.0, np.inf], range(60)):
        x = random.standard_normal((N, P))
        gram, score = x.T @ x / N, random.standard_normal(P)
        np.fill_diagonal(gram, spoilt(gram.diagonal(), bad, random))
        if random.random() < 0.3:
            gram, score = spoilt(gram, bad, random), spoilt(score, bad, random)
        table = weight_table(
            np.ones(P), random.choice([1, 0.5]), np.full(P, -np.inf), np.full(P, random.choice([1, np.inf]))
        )
        Cholesky(P).minimise(
            gram, np.zeros(P), score, table, np.array([0.5, 1e-3, 0]), np.full((3, P), 1e-9), np.zeros(P)
        )

        edges, each = np.array([0, 3, 4, P]), np.full(3, 0.1)
        coef, bounds = np.zeros((1, P)), spoilt(np.ones(3), bad, random)
        kernels("solvers.kernels.blocks").sweep(
            gram, edges, bounds, each, each, np.zeros((2, P)), each / 1e6, 1.3, 5, coef, score[None].copy(), coef.copy()
        )

        concave = ConcaveDescent(ConcaveFunction(table, False, 1.0, 3.7), Cholesky(P))
        concave.minimise(gram, np.zeros(P), score, table, np.array([0.5]), np.full((1, P), 1e-9), np.zeros(P))

        matrix = store(x.T, np.full(N, 1 / N))
        arrays = matrix.scaled(matrix.mean, np.ones(P)).packed(np.arange(P))
        curvature, sums = spoilt(np.ones(N), bad, random), np.empty((2, P))
        descent.column_sums(*arrays, curvature, sums)
        visits, slack = np.empty((P, descent.FACTS)), np.full(P, 1e-9)
        descent.sweep(
            *arrays, curvature, False, sums, table, 0.1, slack, True, 1.2, 5, visits, score, np.zeros(P), x[:, 0].copy()
        )

        cox = Cox().bind(np.array([[1.0, 1, 2, 2, 3], [1, 1, 1, 1, 0]]), np.ones(N))
        eta = spoilt(700 * x[:, 0], bad, random)[None]
        cox.curvature(eta).coupling(x.T.copy(), np.zeros(P, int), slice(None))
        cox.score(eta), cox.value(eta)
        cox.measures["C"].score(cox, eta[None])
    x = random.standard_normal((40, P))
    with warnings.catch_warnings(action="ignore"):  # each is separated, so steps go too far
        fit_matrix(x, x[:, :3].argmax(axis=1), family="multinomial", lambda_min_ratio=1e-9)
        fit_matrix(sp.csc_array(x * (x > 0)), x[:, 0] > 0, family="binomial", lambda_=np.geomspace(1, 1e-9, 50))
        passes.FEWEST_ROWS = passes.FEWEST_COEFFICIENTS = passes.FEWEST_PRODUCTS = 0
        fit_matrix(x[:37], x[:37, 0] > 0, family="binomial", lambda_min_ratio=1e-5)
        fit_matrix(x[:37], x[:37, :5].argmax(axis=1), family="multinomial")
    print("in bounds")


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        main()
