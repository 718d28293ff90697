"""Intervals and tests of fits with no penalty."""

import numpy as np

import penreg
from benchmarks.calibration.draws import World, covered, crossed, holds

USUAL = "plain weights clusters strong"
CONDITIONS = dict.fromkeys(["gaussian", "quasipoisson", "gamma", "ordinal", "multinomial"], USUAL)
CONDITIONS |= dict.fromkeys(["binomial", "poisson", "cox"], f"{USUAL} rare")
CONDITIONS |= {"negbin": USUAL, "probit": "plain clusters", "huber": "plain weights clusters", "quantile": "plain few"}


def of_the_fit(random, family, condition):
    world = World(random, family, condition, {"rare": 1000, "few": 80}.get(condition, 400))
    x, slope = world.normal(4), 1.5 if condition == "strong" else 0.4
    data = world.data(x, slope * x[:, 0] - 0.3 * x[:, 1], f=np.array(list("abc"))[np.digitize(x[:, 3], [-0.4, 0.4])])
    fit = world.fit("x0 + x1 + x2 + f", data, "none")
    sampling_weights = condition == "weights" and family not in ("cox", "huber")  # which classical errors do not suit
    vcov = "HC1" if sampling_weights else None
    tests = fit.infer(vcov=vcov).anova()["p_value"]
    found = {
        "infer": covered(fit.infer("x0", vcov=vcov), slope),
        "joint test": tests["f"] > 0.05,
    }
    if sampling_weights:
        return found
    effect = fit.effect("x0", at={"x0": [1.0], "x1": 0, "x2": 0})
    if family in ("cox", "ordinal", "multinomial"):
        if family == "cox":
            found["effect"] = holds(effect["lwr"], effect["upr"], slope * (1 - np.median(x[:, 0])))
        if family == "cox" and condition in ("plain", "strong", "rare"):
            found["zph"] = fit.zph().loc["GLOBAL", "p"] > 0.05
        return found
    found["effect"] = holds(effect["lwr"], effect["upr"], slope + world.baseline)
    limits = fit.predict(data[:20], interval="confidence")
    found["confidence"] = holds(limits["lwr"], limits["upr"], world.baseline + slope * x[:20, 0] - 0.3 * x[:20, 1])
    return found


def profiled(random, family, condition):
    world = World(random, family, condition, 400 if condition == "rare" else 100)
    x = world.normal(1)
    return {"confint": holds(*world.fit("x0", world.data(x, 0.7 * x[:, 0]), "none").confint().loc["x0"], 0.7)}


def new_values(random, family, condition):
    world = World(random, family, "plain", 700)
    x = world.normal(20)
    data = world.data(x, x[:, :3].sum(axis=1))
    arguments = {"penalty": "none"} if condition == "classical" else {"penalty": "lasso", "nlambda": 15}
    if condition == "skewed":
        data["y"] += random.lognormal(0, 1, 700)
    if condition == "screened":
        arguments = {"penalty": "none", "exclude": lambda x, y, _: np.argsort(-np.abs((y - y.mean()) @ x))[8:]}
    limits = world.fit(". - id - w", data[:200], **arguments).cv(n_jobs=1).predict(data[200:], interval="prediction")
    return {"prediction": holds(limits["lwr"], limits["upr"], data["y"][200:].to_numpy())}


def resampled(random):
    world = World(random, "gaussian", "clusters", 250)
    x = world.normal(1)
    draws = world.fit("x0", world.data(x, x[:, 0]), "none").bootstrap(n=200, n_jobs=1)
    return {"percentile interval": holds(*draws.summary().loc["x0", ["lower", "upper"]], 1)}


def imputed(random, family, condition):
    """A control is missing at random for a third of the rows, and is drawn from a model refitted to a resample."""
    world = World(random, family, condition, 200)
    x = world.normal(2)
    data, gaps, found = world.data(x, 0.5 * x.sum(axis=1)), random.random(200) < 1 / 3, []
    known = np.column_stack([np.ones(200), data["y"], x[:, 0]]).astype(float)
    for _ in range(5):
        rows = random.choice(np.flatnonzero(~gaps), np.count_nonzero(~gaps))
        slopes, squares = np.linalg.lstsq(known[rows], x[rows, 1])[:2]
        draws = known @ slopes + np.sqrt(squares / (len(rows) - 3)) * random.standard_normal(200)
        found.append(world.fit("x0 + x1", data.assign(x1=np.where(gaps, draws, x[:, 1])), "none").infer("x1"))
    return {"pool": covered(penreg.pool(found), 0.5)}


SCENARIOS = crossed("unpenalised", of_the_fit, CONDITIONS)
SCENARIOS |= crossed("profile", profiled, {"binomial": "plain rare", "negbin": "plain", "ordinal": "plain"})
SCENARIOS |= crossed("new values", new_values, {"gaussian": "classical lasso skewed screened"})
SCENARIOS |= crossed("imputed", imputed, {"gaussian": "plain", "binomial": "plain"}) | {"bootstrap": resampled}
