"""Settings for the tests and for the docstrings' examples."""

import sys

import matplotlib
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

import penreg

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
threadpool_limits(1)  # the tests themselves run in parallel


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")


def _data_fixture(name):
    return pytest.fixture(lambda: penreg.load_data(name), name=name)


pbc, heart, ames, guns, contraception = map(_data_fixture, ["pbc", "heart", "ames", "guns", "contraception"])
cars, birthwt, diabetes, breast_cancer, insurance, iris, lung, stackloss = map(
    _data_fixture, ["cars", "birthwt", "diabetes", "breast_cancer", "insurance", "iris", "lung", "stackloss"]
)


@pytest.fixture
def known_strengths(monkeypatch):
    """Bands and the errors of random effects take the strengths as known, as mgcv's do."""
    for name in ("_of_smoothness", "_of_variances"):
        monkeypatch.setattr(f"penreg.posterior.bayesian.{name}", lambda *_: None)


@pytest.fixture
def by_reml(monkeypatch):
    """A GLM's random effects stay at REML's estimates, as they do for a lasso's pilot and for a smooth's strength."""
    for module in ("posterior.tuned", "model.likelihood"):
        monkeypatch.setattr(f"penreg.{module}.has_marginal_likelihood", lambda loss: False)
