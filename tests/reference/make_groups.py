"""Write groups.json: hierarchical and sparse group fits from a general convex solver. Run it from the top folder."""

import json
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd

births = pd.read_csv("data/birthwt.csv")
n, y = len(births), births["low"].to_numpy(float)
mains = {"lwt": births[["lwt"]], "race": pd.get_dummies(births["race"], drop_first=True), "smoke": births[["smoke"]]}
mains = {name: block.to_numpy(float) for name, block in mains.items()}
pairs = {(a, b): mains[a] * mains[b] for a, b in [("lwt", "race"), ("lwt", "smoke"), ("race", "smoke")]}


def linear_predictor(parts, penalty, lambda_):
    eta = cp.Variable() + sum(parts)
    objective = cp.sum(cp.logistic(eta) - cp.multiply(y, eta)) / n + lambda_ * penalty
    cp.Problem(cp.Minimize(objective)).solve("CLARABEL", tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)
    return eta.value[:25].round(7).tolist()


def hierarchical(lambda_):
    spans = [*mains.values(), *(np.hstack([mains[a], mains[b], block]) for (a, b), block in pairs.items())]
    bases = [np.linalg.qr(span - span.mean(axis=0))[0] * np.sqrt(n) for span in spans]
    coefs = [cp.Variable(basis.shape[1]) for basis in bases]
    penalty = sum(np.sqrt(b.size) * cp.norm(b) for b in coefs)
    return linear_predictor([basis @ b for basis, b in zip(bases, coefs)], penalty, lambda_)


def sparse_group(lambda_, asparse=0.4):
    blocks = [(block - block.mean(axis=0)) / block.std(axis=0) for block in [*mains.values(), *pairs.values()]]
    coefs = [cp.Variable(block.shape[1]) for block in blocks]
    penalty = sum((1 - asparse) * np.sqrt(b.size) * cp.norm(b) + asparse * cp.norm1(b) for b in coefs)
    return linear_predictor([block @ b for block, b in zip(blocks, coefs)], penalty, lambda_)


s = [0.05, 0.02, 0.004]
found = {"s": s, "hierarchy": list(map(hierarchical, s)), "sparsegroup": list(map(sparse_group, s))}
Path("tests/reference/groups.json").write_text(json.dumps(found))
