"""The benchmark's problems, and the accuracy measure that every solver is held to."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, softmax

HUBER_C = 1.0
SMALLEST_GAP = 1e-6  # between survival times. Far closer ones would count as tied, which `score` does not allow for.
FORMULAS = {  # by the table that each is fitted to
    "simulated": "y ~ (a + b + c)^2 + (a + b) * (x1 + x2 + x3) + x4 + x5",
    "ames": "y ~ . + (Gr_Liv_Area + Lot_Area + Total_Bsmt_SF + Year_Built + Garage_Cars + Neighborhood)^2",
    "savings": "y ~ (inc + I(inc^2) + age + I(age^2) + fsize + marr + male + pira)^2",
}


@dataclass(frozen=True)
class Case:
    n: int
    p: int
    rho: float  # AR(1) correlation of neighbouring columns
    alpha: float = 1.0
    family: str = "gaussian"
    density: float = 1.0
    group: int = 1  # columns in each term of a group lasso
    table: str = ""  # the job starts from this table, and its formula


CASES = {
    "small": Case(100, 20, 0.5),
    "tall": Case(50_000, 200, 0.5),
    "square": Case(2_000, 1_000, 0.9),
    "wide": Case(200, 20_000, 0.5),
    "enet-wide": Case(200, 20_000, 0.5, alpha=0.5),
    "ridge-wide": Case(200, 20_000, 0.5, alpha=0.0),
    "sparse": Case(10_000, 20_000, 0.0, density=0.002),
    "logit-tall": Case(20_000, 100, 0.5, family="binomial"),
    "logit-wide": Case(200, 10_000, 0.5, family="binomial"),
    "poisson": Case(5_000, 200, 0.5, family="poisson"),
    "multinomial": Case(2_000, 100, 0.5, family="multinomial"),
    "cox": Case(2_000, 200, 0.5, family="cox"),
    "huber": Case(500, 2_000, 0.5, family="huber"),
    "formula": Case(20_000, 5, 0.5, table="simulated"),
    "ames": Case(2_930, 0, 0, table="ames"),
    "savings": Case(9_275, 0, 0, family="binomial", table="savings"),
    "group": Case(1_000, 500, 0.5, group=5),
    "group-wide": Case(200, 5_000, 0.5, group=5),
}


def make(case: Case, seed: int = 0):
    """Return (x, y): 20 true coefficients (or p / 2 if fewer), signal-to-noise ratio 3."""
    rng = np.random.default_rng(seed)
    if case.density < 1:
        x = sp.random(case.n, case.p, case.density, "csc", rng=rng, data_rvs=rng.standard_normal)
    else:
        x = np.asfortranarray(rng.standard_normal((case.n, case.p)))
        for j in range(1, case.p):
            x[:, j] = case.rho * x[:, j - 1] + np.sqrt(1 - case.rho**2) * x[:, j]

    def draw_signal():
        k = min(20, case.p // 2)
        beta = np.zeros(case.p)
        beta[rng.choice(case.p, k, replace=False)] = rng.choice([-1.0, 1.0], k) * rng.uniform(0.5, 2, k)
        signal = x @ beta
        return signal * (np.sqrt(3) / signal.std())

    signal = draw_signal()
    if case.group > 1:  # peers then minimise the same objective, with no standardising of their own
        for first in range(0, case.p, case.group):
            block = x[:, first : first + case.group]
            block[:] = np.linalg.qr(block - block.mean(axis=0))[0] * np.sqrt(case.n)
    if case.family == "binomial":
        return x, (rng.random(case.n) < expit(signal)).astype(float)
    if case.family == "poisson":
        return x, rng.poisson(np.exp(signal / 3)).astype(float)
    if case.family == "multinomial":
        scores = np.column_stack([signal, draw_signal(), draw_signal(), draw_signal()])
        return x, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1).astype(float)
    if case.family == "cox":
        event, censoring = rng.exponential(np.exp(-signal / 2)), rng.exponential(3, case.n)
        times = np.minimum(event, censoring)
        return x, np.column_stack([times + SMALLEST_GAP * times.argsort().argsort(), event < censoring])
    if case.family == "huber":
        return x, signal + 0.3 * rng.standard_cauchy(case.n)
    y = signal + rng.standard_normal(case.n)
    return x, (y - y.mean()) / y.std()


def make_table(case: Case, seed: int = 0):
    """The simulated one has five numbers, and factors of 12, 8 and 5 levels."""
    import pandas as pd

    from penreg import load_data

    if case.table == "ames":
        table = load_data("ames")
        price = np.log(table.pop("Sale_Price"))
        return table.assign(y=(price - price.mean()) / price.std(ddof=0))
    if case.table == "savings":
        return load_data("savings").rename(columns={"e401k": "y"})
    x, y = make(case, seed)
    rng, table = np.random.default_rng(seed + 1), pd.DataFrame(x, columns=["x1", "x2", "x3", "x4", "x5"])
    for name, levels in {"a": 12, "b": 8, "c": 5}.items():
        codes = rng.integers(levels, size=case.n)
        table[name] = pd.Categorical.from_codes(codes, list("abcdefghijkl"[:levels]))
        y = y + 0.3 * rng.standard_normal(levels)[codes] * (1 + x[:, 0])
    return table.assign(y=(y - y.mean()) / y.std())


def column_mean(x) -> np.ndarray:
    return np.asarray(x.mean(axis=0)).ravel()


def column_sd(x) -> np.ndarray:
    if not sp.issparse(x):
        return x.std(axis=0)
    return np.sqrt(column_mean(x.multiply(x)) - column_mean(x) ** 2)


def score(family: str, y, eta):
    """Minus each row's derivative of the loss. `eta` is rows by lambdas by responses."""
    if family == "multinomial":
        return np.eye(eta.shape[2])[y.astype(int), None] - softmax(eta, axis=2)
    if family == "cox":  # without tied times
        order = np.argsort(y[:, 0])
        risk, status = np.exp(eta[order]), y[order, 1, None, None]
        hazard = np.cumsum(status / np.cumsum(risk[::-1], axis=0)[::-1], axis=0)
        return (status - risk * hazard)[np.argsort(order)]
    residual = y[:, None, None] - {"binomial": expit, "poisson": np.exp}.get(family, np.asarray)(eta)
    return np.clip(residual, -HUBER_C, HUBER_C) if family == "huber" else residual


def kkt_error(case: Case, x, y, lambdas, intercepts, coefs) -> float:
    """Largest violation of the optimality conditions along the path, as a share of its lambda.

    `coefs` is p by lambdas by responses, on the scale of x. The penalty applies to standardised columns.
    This suits the well-scaled cases above; docs/methods.md has the general measure.
    """
    sd, n, shape = column_sd(x), len(y), coefs.shape[1:]
    keep = sd > 0
    residual = score(case.family, y, (x @ coefs.reshape(len(coefs), -1)).reshape(n, *shape) + intercepts)
    intercept_error = residual.mean(axis=0)
    gradient = (x.T @ (residual - intercept_error).reshape(n, -1))[keep] / n / sd[keep, None]
    b = (coefs[keep] * sd[keep, None, None]).reshape(-1, case.group, *shape)
    gradient = gradient.reshape(b.shape) - lambdas[:, None] * (1 - case.alpha) * b
    l1, norms = lambdas[:, None] * case.alpha * np.sqrt(case.group), np.linalg.norm(b, axis=1, keepdims=True)
    error = np.linalg.norm(gradient - l1 * b / np.maximum(norms, 1e-150), axis=1) - l1 * (norms[:, 0] == 0)
    return float((np.maximum(error.max(axis=0), np.abs(intercept_error)) / lambdas[:, None]).max())
