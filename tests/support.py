"""R's reference values, and optimality conditions written out independently of the solvers."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, softmax

import penreg

REFERENCE = Path(__file__).parent / "reference"
CARS = "CONSO ~ CYLINDREE + PUISSANCE + POIDS"
FAMILY_OBJECTS = {
    "Gamma(log)": sm.families.Gamma(sm.families.links.Log()),
    "Binomial(probit)": sm.families.Binomial(sm.families.links.Probit()),
}


def cases(*names, having="data"):
    found = [case for name in names for case in json.loads((REFERENCE / f"{name}.json").read_text("utf-8"))]
    found = [case for case in found if having in case]
    return pytest.mark.parametrize("case", found, ids=[c.get("name") or c["formula"] for c in found])


def data_set(name):
    return pd.read_csv(REFERENCE / "wide.csv") if name == "wide" else penreg.load_data(name)


def fit_case(case, **changes):
    arguments = case["args"] | changes
    if "family" not in arguments:
        return penreg.penlm(case["formula"], data_set(case["data"]), **arguments)
    arguments["family"] = FAMILY_OBJECTS.get(arguments["family"], arguments["family"])
    return penreg.penglm(case["formula"], data_set(case["data"]), **arguments)


def close(actual, expected, rtol=1e-7, atol=0.0):
    np.testing.assert_allclose(np.asarray(actual, float), np.asarray(expected, float), rtol, atol, equal_nan=False)


def refuses(pattern):
    return pytest.raises(penreg.PenregError, match=pattern)


def warns(pattern):
    return pytest.warns(penreg.PenregWarning, match=pattern)


def members(saved):
    """The JSON and the arrays in a model file's bytes."""
    with zipfile.ZipFile(io.BytesIO(saved)) as archive:
        arrays = [np.load(io.BytesIO(archive.read(name))) for name in archive.namelist() if name.endswith(".npy")]
        return archive.read("model.json").decode(), arrays


def simulate(n, p, family="gaussian", seed=0, rho=0.5):
    random = np.random.default_rng(seed)
    x = np.sqrt(1 - rho) * random.standard_normal((n, p)) + np.sqrt(rho) * random.standard_normal((n, 1))
    eta = x[:, :4] @ np.array([1.0, -1.0, 0.5, -0.5])[:p]
    y = {
        "gaussian": eta + random.standard_normal(n),
        "huber": eta + 0.3 * random.standard_cauchy(n),
        "binomial": np.append([0, 1], (random.random(n) < expit(eta))[2:]),
        "poisson": np.append(1, random.poisson(np.exp(eta / 2))[1:]),
        "multinomial": np.append([0, 1, 2], np.digitize(eta + random.standard_normal(n), [-0.7, 0.7])[3:]),
        "mgaussian": np.column_stack([eta, x[:, 0]]) + random.standard_normal((n, 2)),
        "cox": np.column_stack([random.exponential(np.exp(-eta)), np.append(1, random.random(n - 1) < 0.7)]),
    }[{"negbin": "poisson", "ordinal": "multinomial"}.get(family, family)]
    if family == "negbin":
        y = y * np.append(1, random.integers(3, size=n - 1))
    return x * random.uniform(0.5, 3, p) + random.uniform(-2, 2, p), y


def model_arguments(family, c=1.0):
    return {"loss": "huber", "huber_c": c} if family == "huber" else {"family": family}


def score(family, y, eta, w, c):
    """Minus each row's derivative of the loss, as a matrix with a column for each response."""
    if family == "cox":  # without ties
        risk = w * np.exp(eta[:, 0] - eta.max())
        at_risk = y[:, :1] <= y[:, 0]
        return (y[:, 1] - risk / w * ((w * y[:, 1] / (at_risk @ risk)) @ at_risk))[:, None]
    if family == "multinomial":
        return np.eye(eta.shape[1])[y] - softmax(eta, axis=1)
    mean = {"binomial": expit, "poisson": np.exp}.get(family, lambda each: each)(eta)
    residual = y.reshape(len(y), -1) - mean
    return np.clip(residual, -c, c) if family == "huber" else residual


def violation(fit, x, y, family="gaussian", weights=None, factors=1.0, lower=-np.inf, upper=np.inf, c=1.0):
    """The worst distance to the subdifferential along a path on the mean scale, as a share of lambda."""
    w = np.ones(len(x)) if weights is None else weights
    w = w / w.sum()
    centred = x - w @ x
    sd = np.sqrt(w @ centred**2)[:, None]
    factors = (np.ones(x.shape[1]) * factors)[:, None]
    factors, worst = factors / factors.mean(), 0.0
    for lambda_ in fit.lambdas:
        table = fit.coef(lambda_).to_numpy().reshape(x.shape[1] + (family != "cox"), -1)
        intercept, b = (0, table) if family == "cox" else (table[0], table[1:])
        residual = w[:, None] * score(family, y, intercept + x @ b, w, c)
        pull = centred.T @ residual / sd - lambda_ * (1 - fit.alpha) * factors * b * sd
        threshold = lambda_ * fit.alpha * factors
        if family == "mgaussian":
            norms = np.linalg.norm(b, axis=1, keepdims=True)
            distance = np.linalg.norm(pull - threshold * b / np.maximum(norms, 1e-300), axis=1, keepdims=True)
            distance -= threshold * (norms == 0)
        else:
            up = (pull - np.where(b >= 0, threshold, -threshold)) * (b < upper - 1e-12)
            down = (np.where(b > 0, threshold, -threshold) - pull) * (b > lower + 1e-12)
            distance = np.maximum(up, down)
        worst = max(worst, distance.max() / lambda_, np.abs(residual.sum(axis=0)).max() / lambda_)
    return worst


def more(name):
    return json.loads((REFERENCE / "more.json").read_text("utf-8"))[name]


def sentences(shown):
    """A displayed result as one line, whatever its wrapping."""
    return " ".join(str(shown).split())


# For each family: a data set, a formula and the other arguments of a small fit.
MODELS = {
    "gaussian": ("birthwt", "bwt ~ poly(age, 2) + log(lwt) + race * smoke", {}),
    "ridge": ("cars", CARS, {"penalty": "ridge"}),
    "group": ("birthwt", "bwt ~ ns(age, 2) + race + smoke", {"penalty": "group"}),
    "huber": ("stackloss", "stack.loss ~ .", {"loss": "huber"}),
    "binomial": ("birthwt", "low ~ lwt + race + smoke", {"family": "binomial"}),
    "poisson": ("insurance", "Claims ~ District + Age + offset(log(Holders))", {"family": "poisson"}),
    "multinomial": ("birthwt", "race ~ age + lwt + smoke", {"family": "multinomial"}),
    "mgaussian": ("cars", "cbind(CONSO, PUISSANCE) ~ CYLINDREE + POIDS", {"family": "mgaussian"}),
    "cox": ("lung", "Surv(time, status) ~ age + ph.ecog + strata(sex)", {"family": "cox"}),
    "gamma": ("birthwt", "bwt ~ lwt + race + smoke", {"family": FAMILY_OBJECTS["Gamma(log)"]}),
    "probit": ("birthwt", "low ~ lwt + race + smoke", {"family": FAMILY_OBJECTS["Binomial(probit)"]}),
    "mcp": ("birthwt", "bwt ~ age + lwt + race + smoke", {"penalty": "mcp"}),
    "scad": ("birthwt", "low ~ lwt + race + smoke", {"family": "binomial", "penalty": "scad"}),
    "sparsegroup": ("lung", "Surv(time, status) ~ ns(age, 2) + sex", {"family": "cox", "penalty": "sparsegroup"}),
    "hierarchy": ("birthwt", "bwt ~ (lwt + race + smoke)^2", {"penalty": "group", "hierarchy": True}),
    "grouped": ("birthwt", "race ~ age + lwt + smoke", {"family": "multinomial", "type_multinomial": "grouped"}),
    "quantile": ("birthwt", "bwt ~ lwt + race + smoke", {"loss": "quantile", "tau": 0.3}),
    "negbin": ("birthwt", "ftv ~ age + race + smoke", {"family": "negbin"}),
    "ordinal": ("birthwt", "pmin(ftv, 2) ~ age + race + smoke", {"family": "ordinal"}),
    "quasipoisson": ("insurance", "Claims ~ District + Age + offset(log(Holders))", {"family": "quasipoisson"}),
    "hinge": ("breast_cancer", "class ~ .", {"family": "hinge", "lambda_": [0.3, 0.1, 0.01]}),
    "perceptron": ("breast_cancer", "class ~ .", {"family": "perceptron", "lambda_": [0.01, 0.001]}),
}


def fit_model(name, **changes):
    data, formula, arguments = MODELS[name]
    return fit_case({"data": data, "formula": formula, "args": arguments}, **changes), data_set(data)


def short_model(name):
    own_grid = name == "ridge" or "lambda_" in MODELS[name][2]
    return fit_model(name) if own_grid else fit_model(name, nlambda=25)


def reference(file):
    return json.loads((REFERENCE / f"{file}.json").read_text("utf-8"))


def untidy_births():
    """As in the R scripts: with weights, clusters, an aliased column and two gaps."""
    table = penreg.load_data("birthwt")
    row = np.arange(1, len(table) + 1)
    table["lwt"] = table["lwt"].mask(np.isin(row, [3, 50]))
    return table.assign(w=1 + row % 4 / 2, twice=2 * table["lwt"], g=row % 25)


def reloaded(model, folder):
    model.save(folder / "model")
    return penreg.load(folder / "model")


def with_weights(name):
    """A bundled table, with the column `w` of the reference scripts."""
    table = penreg.load_data(name)
    return table.assign(w=1 + np.arange(1, len(table) + 1) % 3)
