"""The simulations, against their closed forms."""

import numpy as np
import pandas as pd

from penreg.simulate import agghoo_study, bias_variance, confounded_blocks
from penreg.simulate.blocks import excess_risk
from tests.support import close, refuses, simulate


def test_confounded_blocks():
    data, beta = confounded_blocks(40_000, 8, r=2, s=3, seed=1)
    x = data[beta.index]
    expected = np.eye(8)
    expected[:6, :6] += 0.8 * (np.kron(np.eye(2), np.ones((3, 3))) - np.eye(6))
    close(x.cov(), expected, atol=0.03)
    close(beta, np.array([1, 0, 0, 1, 0, 0, 0, 0]) * 3 / np.sqrt(2))
    close((data["y"] - x @ beta).abs().median(), 0.3, 0.03)
    with refuses("need d of at least 12"):
        confounded_blocks(10, 8, r=4, s=3)


def test_excess_risk_is_the_paired_difference_of_huber_losses():
    data, beta = confounded_blocks(400_000, 7, r=2, s=3, seed=2)
    x, y, beta = data.to_numpy()[:, 1:], data["y"].to_numpy(), beta.to_numpy()
    slopes = np.array([beta + 0.2, 0 * beta, beta * 0.9])

    def huber(u):
        return np.where(np.abs(u) <= 2, u**2 / 2, 2 * (np.abs(u) - 1))

    sampled = (huber(y - 0.1 - slopes @ x.T) - huber(y - x @ beta)).mean(axis=1)
    close(excess_risk(np.full(3, 0.1), slopes, beta, 2, 3), sampled, 0.02)


def test_a_study_does_not_depend_on_its_workers():
    settings = {"r": [2, 3], "s": 2, "n": 30, "d": 12, "repetitions": 3, "n_splits": 2}
    study = agghoo_study(**settings, n_jobs=1)
    pd.testing.assert_frame_equal(study.table, agghoo_study(**settings, n_jobs=2).table)
    close(study.table["difference"], study.table["agghoo"] - study.table["cv"])
    assert (study.table["cv"] >= 1).all()


def test_ridge_bias_and_variance():
    x, beta = simulate(30, 3)[0], np.array([1.0, -1, 2])
    table = bias_variance(x, beta, 2, n=1500, lambda_=[30, 1], lambda_scale="sum").table
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    for row in table.itertuples():
        hat = 1 / 30 + z @ np.linalg.solve(z.T @ z + row.lambda_ * np.eye(3), z.T)
        close([row.variance, row.noise], [4 * (hat**2).sum() / 30, 4], 0.06)
        close(row.bias2, ((hat @ x @ beta - x @ beta) ** 2).mean(), 0.06, 0.01)
