"""A family that the package has never seen gets smooths, random effects and tables with no other edit."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import digamma, expit, logit, polygamma

from penreg import modelsummary, penglm
from penreg.losses import LOSSES
from penreg.losses.base import Curvature
from penreg.losses.protocols import Glm
from tests.support import close, reloaded


class Beta(Glm):
    name, title, precision = "beta", "beta regression", 20.0

    def mean(self, eta):
        return expit(eta)

    def variance(self, mean):
        return mean * (1 - mean) / (1 + self.precision)

    def start(self, offset):
        return logit(self.y @ self.normalised_weights)

    def shapes(self, eta):
        return self.precision * expit(eta), self.precision * expit(-eta)

    def row_deviance(self, eta):
        return 2 * (self.log_density(logit(self.y)) - self.log_density(eta))[..., 0, :]

    def log_density(self, eta):
        return stats.beta.logpdf(self.y, *self.shapes(eta))

    def minus_twice_log_likelihood(self, eta):
        return float(-2 * self.log_density(eta)[0] @ self.weights)

    def score(self, eta):
        a, b = self.shapes(eta)
        return a * b / self.precision * (logit(self.y) - digamma(a) + digamma(b))

    def curvature(self, eta, damping=0.0):
        a, b = self.shapes(eta)
        return Curvature(self.normalised_weights * (a * b / self.precision) ** 2 * (polygamma(1, a) + polygamma(1, b)))


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(LOSSES, "beta", Beta)


def shares():
    random, g = np.random.default_rng(0), np.arange(400) // 10
    x, z = np.round(random.random(400), 3), np.round(random.standard_normal(400), 3)
    mean = expit(np.sin(6 * x) + 0.3 * z + 0.5 * random.standard_normal(40)[g])
    return pd.DataFrame({"y": np.round(random.beta(20 * mean, 20 * (1 - mean)), 5), "x": x, "z": z, "g": g})


def test_beta_regression_is_mgcvs(tmp_path):
    """The figures are those of gam(y ~ z + s(x) + s(g, bs = "re"), betar(theta = 20), method = "REML").

    Our variance is that of maximum likelihood, and so a little smaller.
    """
    fit = penglm("y ~ z + s(x) + (1 | g)", shares(), "beta", "none")
    close(fit.infer("z").tidy()[["estimate", "std_error"]], [[0.253994, 0.025003]], 0.02)
    close(fit.smooths()["edf"], [6.585881, 32.702848], 0.02)
    plain = penglm("y ~ z", shares(), "beta", "none")
    table = str(modelsummary([plain, reloaded(fit, tmp_path)]))
    assert f"{fit.coef()['z']:.4f}" in table and "s(x)" in table and "(1 | g)" in table
    assert "Dispersion parameter for beta family" in str(plain.summary())
    assert fit.avg_slopes("z").tidy()["conf_low"][0] > 0
    assert penglm("y ~ z + s(x) + (1 | g)", shares(), "beta", nlambda=5).kkt.max() <= 1e-6
