"""Problems that mix features at random, and their optimality conditions, written without the solvers' code.

To run many seeds: python -m tests.solvers.mixed FIRST LAST
"""

import sys
import warnings
from types import SimpleNamespace

import numpy as np
import scipy.sparse as sp
from scipy.special import digamma, expit

import penreg
from tests.support import model_arguments, score, simulate

FAMILIES = ["gaussian", "huber", "binomial", "poisson", "multinomial", "mgaussian", "cox", "negbin", "ordinal"]
PENALTIES = ["elasticnet", "elasticnet", "group", "sparsegroup", "mcp", "scad"]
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
    n, p = random.integers(15, 80), random.integers(2, 70)
    x, y = simulate(n, p, family, seed, random.choice([0, 0.5, 0.95]))
    by_term = "group" in penalty
    terms = np.unique(np.sort(random.integers(p // 2 + 1, size=p)), return_inverse=True)[1] if by_term else np.arange(p)
    factors = sometimes(random.uniform(0.2, 3, terms.max() + 1), np.ones(terms.max() + 1))
    if family in ("gaussian", "huber", "mgaussian") and len(factors) > 3:
        factors[1] = sometimes(0, factors[1])
    lower, upper = (-np.inf, np.inf)
    if not by_term and family != "mgaussian":
        lower, upper = sometimes((random.choice([0, -0.1]), 0.5), (lower, upper))
    own = {}
    if penalty == "sparsegroup":
        own, lower = {"asparse": random.choice([0, 0.05, 0.6, 1])}, sometimes(0, lower)
    elif penalty in ("mcp", "scad"):
        own = {"concavity": random.choice([2.5, 4, 15])}
    elif family == "multinomial" and np.isinf(lower):
        own = sometimes({"type_multinomial": "grouped"}, own)
    offset = 0.3 * random.standard_normal((n, 3 if family == "multinomial" else 2) if several else n)
    return SimpleNamespace(
        family=family, penalty=penalty, x=awkward(x, random), y=y, terms=terms, factors=factors, lower=lower,
        upper=upper, alpha=random.choice([1, 1, 0.5, 0.05, 0]), weights=sometimes(random.uniform(0.1, 3, n)),
        offset=sometimes(offset), intercept=sometimes(False, True),
        sparse=sometimes(True, False), own=own,
    )  # fmt: skip


def fit(case, nlambda=12):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Separation: this penalty|The counts show no overdispersion")
        return _fit(case, nlambda)


def _fit(case, nlambda):
    return penreg.fit_matrix(
        sp.csc_array(case.x) if case.sparse else case.x, case.y, penalty=case.penalty, alpha=case.alpha,
        terms=case.terms, weights=case.weights, offset=case.offset, penalty_factor=case.factors[case.terms],
        lower_limits=case.lower, upper_limits=case.upper, intercept=case.intercept, lambda_scale="mean",
        nlambda=nlambda, **model_arguments(case.family), **case.own,
    )  # fmt: skip


def group_distance(pull, b, threshold):
    length = np.linalg.norm(b)
    return np.linalg.norm(pull - threshold * b / length) if length else np.linalg.norm(pull) - threshold


def term_violation(case, z, root, residual, b, l1, l2, raw, width):
    """For one term: `z` holds its standardised columns, and `b` and `raw` its coefficients on both scales."""
    if case.penalty == "group":
        lengths = np.linalg.norm(z * root, axis=0)
        left, singular, _ = np.linalg.svd(z * root / lengths, full_matrices=False)
        basis = left[:, singular > 1e-7 * singular[0]]
        part = basis.T @ (z * root @ b)
        return group_distance(basis.T @ (residual / root) - l2 * part, part, l1 * np.sqrt(basis.shape[1]))
    pull = z.T @ residual - l2 * b
    if case.penalty == "sparsegroup":
        own, of_norm = l1 * case.own["asparse"], l1 * (1 - case.own["asparse"]) * np.sqrt(width)
        at_zero = np.sign(pull) * np.maximum(np.abs(pull) - own, 0)
        pull = np.where(b == 0, np.maximum(at_zero, case.lower), pull - own * np.sign(b))
        return group_distance(pull, b, of_norm)
    if "concavity" in case.own:
        gamma, flat = case.own["concavity"], case.penalty == "scad"
        l1 = np.clip((gamma * l1 - np.abs(b)) / (gamma - flat), 0, l1)
    elif case.family == "mgaussian" or case.own:
        return group_distance(pull, b, l1)
    up = np.where(raw < case.upper - 1e-12, pull - np.where(b >= 0, l1, -l1), 0)
    down = np.where(raw > case.lower + 1e-12, np.where(b > 0, l1, -l1) - pull, 0)
    return np.maximum(up, down).max()


def scores(case, eta, w, cuts, theta):
    """Each row's weighted score, and the violations of the loss's own parameters."""
    if case.family == "ordinal":
        ends = np.concatenate([[-np.inf], cuts, [np.inf]])
        a, b = ends[case.y + 1] - eta[:, 0], ends[case.y] - eta[:, 0]
        chance = np.where(b > 0, expit(-b) - expit(-a), expit(a) - expit(b))
        upper, lower = (w * expit(end) * expit(-end) / chance for end in (a, b))
        of_cuts = np.bincount(case.y, upper)[:-1] - np.bincount(case.y, lower)[1:]
        return (lower - upper)[:, None], [np.abs(of_cuts).max()]
    if case.family == "negbin":
        y, mean, (theta,) = case.y, np.exp(eta[:, 0]), theta
        slope = max(w @ ((y - mean) ** 2 - y) - 1e-5, 0)
        if np.isfinite(theta):
            slope = w @ (digamma(y + theta) - digamma(theta) - np.log1p(mean / theta) + (mean - y) / (mean + theta))
        return (w * (y - mean) / (1 + mean / theta))[:, None], [abs(slope)]
    return w[:, None] * score(case.family, case.y, eta, w, 1.0), []


def worst_violation(case, fitted):
    """Along the path, in units of what tol and rounding allow."""
    x, has_intercept = case.x, case.intercept and case.family not in ("cox", "ordinal")
    w = np.ones(len(x)) if case.weights is None else case.weights
    w = w / w.sum()
    constant, mean = np.ptp(x, axis=0) == 0, w @ x
    sd = np.where(constant, 1, np.sqrt(w @ (x - mean) ** 2))
    centred = case.intercept or case.family in ("cox", "ordinal")
    z = np.where(constant, 0, (x - mean) / sd) if centred else x / sd
    factors, worst = case.factors / case.factors.mean(), 0.0
    for lambda_ in fitted.lambdas[fitted.lambdas > 0]:
        table = fitted.coef(lambda_).to_numpy()
        leading, raw = np.split(table.reshape(len(table), -1), [-x.shape[1]])
        eta = (
            (leading[0] if has_intercept else 0)
            + x @ raw
            + (0 if case.offset is None else case.offset.reshape(len(x), -1))
        )
        residual, found = scores(case, eta, w, leading[:, 0], fitted.at(lambda_).theta)
        rounding = ROUNDING * (np.abs(x) @ np.abs(raw) + np.abs(case.y).max()).max() * np.abs(z).max()
        if has_intercept:
            found.append(np.abs(residual.sum(axis=0)).max())
        for term, factor in enumerate(factors):
            own = (case.terms == term) & z.any(axis=0)
            if own.any():
                l1, l2 = lambda_ * factor * case.alpha, lambda_ * factor * (1 - case.alpha)
                b = raw[own] * sd[own, None]
                width = np.sum(case.terms == term)
                found.append(term_violation(case, z[:, own], np.sqrt(w)[:, None], residual, b, l1, l2, raw[own], width))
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
