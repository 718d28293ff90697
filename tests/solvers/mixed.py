"""Problems that mix features at random, and their optimality conditions, written without the solvers' code.

To run many seeds: python -m tests.solvers.mixed FIRST LAST
"""

import sys
import warnings
from types import SimpleNamespace

import numpy as np
import scipy.sparse as sp

import penreg
from tests.support import model_arguments, score, simulate

FAMILIES = ["gaussian", "huber", "binomial", "poisson", "multinomial", "mgaussian", "cox"]
PENALTIES = ["elasticnet", "elasticnet", "group"]
TOL = 1e-6
ROUNDING = 1e-12  # of the terms that make up a score


def awkward(x, random):
    """Duplicated, nearly duplicated, shifted, badly scaled, constant and mostly zero columns."""
    n, p = x.shape
    for _ in range(random.integers(4)):
        j, k = random.integers(p, size=2)
        x[:, j] = [
            x[:, k],
            x[:, k] + 10.0 ** -random.integers(2, 6) * x[:, k].std() * random.standard_normal(n),
            x[:, j] + 10.0 ** random.integers(2, 5) * x[:, j].std(),
            x[:, j] * 10.0 ** random.integers(-6, 7),
            np.full(n, 3.0),
            x[:, j] * (random.random(n) < 0.2),
        ][random.integers(6) if j else 3]
    return x


def make(seed):
    random = np.random.default_rng(seed)

    def sometimes(value, otherwise=None):
        return value if random.random() < 0.35 else otherwise

    family, penalty = random.choice(FAMILIES).item(), random.choice(PENALTIES).item()
    several = family in ("multinomial", "mgaussian")
    if several and penalty == "group":
        penalty = "elasticnet"
    n, p = random.integers(15, 80), random.integers(2, 70)
    x, y = simulate(n, p, family, seed, random.choice([0, 0.5, 0.95]))
    by_term = penalty == "group"
    terms = np.unique(np.sort(random.integers(p // 2 + 1, size=p)), return_inverse=True)[1] if by_term else np.arange(p)
    factors = sometimes(random.uniform(0.2, 3, terms.max() + 1), np.ones(terms.max() + 1))
    if family in ("gaussian", "huber", "mgaussian") and len(factors) > 3:
        factors[1] = sometimes(0, factors[1])
    lower, upper = (-np.inf, np.inf)
    if not by_term and family != "mgaussian":
        lower, upper = sometimes((random.choice([0, -0.1]), 0.5), (lower, upper))
    return SimpleNamespace(
        family=family, penalty=penalty, x=awkward(x, random), y=y, terms=terms, factors=factors, lower=lower,
        upper=upper, alpha=random.choice([1, 1, 0.5, 0.05, 0]), weights=sometimes(random.uniform(0.1, 3, n)),
        offset=None if several else sometimes(0.3 * random.standard_normal(n)), intercept=sometimes(False, True),
        sparse=sometimes(True, False), own={},
    )  # fmt: skip


def fit(case):
    return penreg.fit_matrix(
        sp.csc_array(case.x) if case.sparse else case.x, case.y, penalty=case.penalty, alpha=case.alpha,
        terms=case.terms, weights=case.weights, offset=case.offset, penalty_factor=case.factors[case.terms],
        lower_limits=case.lower, upper_limits=case.upper, intercept=case.intercept, lambda_scale="mean", nlambda=12,
        **model_arguments(case.family), **case.own,
    )  # fmt: skip


def group_distance(pull, b, threshold):
    length = np.linalg.norm(b)
    return np.linalg.norm(pull - threshold * b / length) if length else np.linalg.norm(pull) - threshold


def term_violation(case, z, root, residual, b, l1, l2, raw):
    """For one term: `z` holds its standardised columns, and `b` and `raw` its coefficients on both scales."""
    if case.penalty == "group":
        lengths = np.linalg.norm(z * root, axis=0)
        left, singular, _ = np.linalg.svd(z * root / lengths, full_matrices=False)
        basis = left[:, singular > 1e-7 * singular[0]]
        part = basis.T @ (z * root @ b)
        return group_distance(basis.T @ (residual / root) - l2 * part, part, l1 * np.sqrt(basis.shape[1]))
    pull = z.T @ residual - l2 * b
    if case.family == "mgaussian":
        return group_distance(pull, b, l1)
    up = np.where(raw < case.upper - 1e-12, pull - np.where(b >= 0, l1, -l1), 0)
    down = np.where(raw > case.lower + 1e-12, np.where(b > 0, l1, -l1) - pull, 0)
    return np.maximum(up, down).max()


def worst_violation(case, fitted):
    """Along the path, in units of what tol and rounding allow."""
    x, has_intercept = case.x, case.intercept and case.family != "cox"
    w = np.ones(len(x)) if case.weights is None else case.weights
    w = w / w.sum()
    constant, mean = np.ptp(x, axis=0) == 0, w @ x
    sd = np.where(constant, 1, np.sqrt(w @ (x - mean) ** 2))
    centred = case.intercept or case.family == "cox"
    z = np.where(constant, 0, (x - mean) / sd) if centred else x / sd
    factors, worst = case.factors / case.factors.mean(), 0.0
    for lambda_ in fitted.lambdas[fitted.lambdas > 0]:
        table = fitted.coef(lambda_).to_numpy().reshape(x.shape[1] + has_intercept, -1)
        intercept, raw = (table[0], table[1:]) if has_intercept else (0, table)
        eta = intercept + x @ raw + (0 if case.offset is None else case.offset[:, None])
        residual = w[:, None] * score(case.family, case.y, eta, w, 1.0)
        rounding = ROUNDING * (np.abs(x) @ np.abs(raw) + np.abs(case.y).max()).max() * np.abs(z).max()
        found = [np.abs(residual.sum(axis=0)).max()] if has_intercept else []
        for term, factor in enumerate(factors):
            own = (case.terms == term) & z.any(axis=0)
            if own.any():
                l1, l2 = lambda_ * factor * case.alpha, lambda_ * factor * (1 - case.alpha)
                b = raw[own] * sd[own, None]
                found.append(term_violation(case, z[:, own], np.sqrt(w)[:, None], residual, b, l1, l2, raw[own]))
        worst = max(worst, max(found, default=0) / (1.05 * TOL * lambda_ + rounding))
    return worst


if __name__ == "__main__":
    warnings.simplefilter("error")
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        case = make(seed)
        try:
            outcome = worst_violation(case, fit(case))
        except Exception as error:
            outcome = repr(error)[:170]
        if isinstance(outcome, str) or not outcome <= 1:
            print(seed, case.family, case.penalty, case.alpha, case.intercept, case.sparse, outcome, flush=True)
