"""Average effects, nested tests, Firth's intervals, competing risks and the limits of survival curves."""

import functools

import numpy as np
from scipy.special import expit, ndtr, softmax

import penreg
from benchmarks.calibration.draws import World, covered, crossed, holds, table


def of_averages(random, family, condition):
    """The truth is that of the rows at hand, as the delta method takes them."""
    world = World(random, family, condition, 1000 if condition == "rare" else 400)
    x, slope = world.normal(2), 1.5 if condition == "strong" else 0.4
    data = world.data(x, slope * x[:, 0] + 0.3 * x[:, 1])
    fit, eta = world.fit("x0 * x1", data, "none"), world.baseline + slope * x[:, 0] + 0.3 * x[:, 1]
    weights, vcov = (data["w"], "HC1") if condition == "weights" else (None, None)

    def mean(step):
        return np.average(
            {"binomial": expit, "gaussian": np.asarray}.get(family, np.exp)(eta + slope * step), weights=weights
        )

    found = {
        "comparison": covered(fit.avg_comparisons("x0", vcov=vcov), mean(1) - mean(0)),
        "slope": covered(fit.avg_slopes("x0", vcov=vcov), (mean(1e-4) - mean(-1e-4)) / 2e-4),
        "prediction": covered(fit.avg_predictions(vcov=vcov), mean(0)),
    }
    if family != "gaussian":
        found["ratio"] = covered(fit.avg_comparisons("x0", comparison="ratio", vcov=vcov), mean(1) / mean(0))
    if condition not in ("weights", "clusters"):
        found["drop1"] = fit.drop1()["p_value"]["x0:x1"] > 0.05
    return found


def of_firth(random, family, condition):
    world = World(random, family, condition, 200 if condition == "rare" else 60)
    x, slope = world.normal(3), 2.0 if condition == "strong" else 0.7
    fit = world.fit("x0 + x1 + x2", world.data(x, slope * x[:, 0]), "firth")
    found = fit.infer(["x0", "x2"]).tidy()
    return {"infer": holds(*found.loc[0, ["conf_low", "conf_high"]], slope), "test": found["p_value"][1] > 0.05}


def of_curves(random, family, condition):
    world = World(random, family, condition, 1000 if condition == "rare" else 300)
    x, slope, times = world.normal(2), 1.5 if condition == "strong" else 0.5, np.array([0.3, 1.0])
    fit = world.fit("x0 + x1", world.data(x, slope * x[:, 0]), "none")
    found = fit.survival({"x0": [0.5], "x1": [1.0]}, times=times, interval="confidence")
    return {"limits": holds(found["lwr"], found["upr"], np.exp(-times * np.exp(world.baseline + slope / 2)))}


def errors_for(condition):
    """The arguments that ask for robust errors, for a fit whose formula has no cluster()."""
    return {"clusters": {"cluster": "id"}, "weights": {"vcov": "HC1"}}.get(condition, {})


def of_predictions(random, family, condition):
    """Limits at two rows, one near the data's edge, by each call that gives them."""
    world = World(random, family, condition, 1000 if condition == "rare" else 400)
    x, slope = world.normal(2), 1.5 if condition == "strong" else 0.5
    data, weights = world.data(x, slope * x[:, 0]), "w" if condition == "weights" else None
    fit = penreg.penglm(
        f"{'Surv(time, status)' if family == 'cox' else 'y'} ~ x0 + x1", data, family, "none", weights=weights
    )
    new, errors = {"x0": np.array([0.5, -2.0]), "x1": [1.0, 0.0]}, errors_for(condition)
    if family == "cox" and weights:
        errors = {}  # coxph's own are robust there
    eta = world.baseline + slope * new["x0"]
    truth = {
        "gaussian": eta,
        "binomial": expit(eta),
        "cox": np.exp(slope * new["x0"]),
        "ordinal": np.diff(expit(np.array([-1, 0, 1.5]) - eta[:, None]), prepend=0, append=1).ravel(),
        "multinomial": softmax([0 * eta, eta, eta], axis=0).T.ravel(),
    }[family]
    limits = fit.predict(new, type="response", interval="confidence", **errors)
    found = {"predict": holds(limits["lwr"], limits["upr"], truth)}
    if family != "multinomial":
        change = fit.effect("x0", at={"x0": [1]}, ref=0, **errors)
        found["effect"] = holds(change["lwr"], change["upr"], slope)
        found["confint"] = holds(*fit.confint(**errors).loc["x0"], slope)
    return found


def of_average_risks(random, family, condition):
    world = World(random, family, condition, 1000 if condition == "rare" else 300)
    x, slope, arm = world.normal(2), 1.5 if condition == "strong" else 0.5, np.arange(world.n) % 2
    data = world.data(x, slope * x[:, 0] + 0.4 * arm, arm=arm)
    terms = "x0 + x1 + " + ("strata(arm)" if condition in ("strata", "clusters") else "arm")
    fit, asked = (
        penreg.penglm(f"Surv(time, status) ~ {terms}", data, "cox", "none"),
        {"times": 1, **errors_for(condition)},
    )

    def risk(step, arms):
        return 1 - np.exp(-np.exp(world.baseline + slope * (x[:, 0] + step) + 0.4 * arms)).mean()

    return {
        "prediction": covered(fit.avg_predictions(**asked), risk(0, arm)),
        "comparison": covered(fit.avg_comparisons("arm", **asked), risk(0, 1) - risk(0, 0)),
        "ratio": covered(fit.avg_comparisons("arm", comparison="ratio", **asked), risk(0, 1) / risk(0, 0)),
        "slope": covered(fit.avg_slopes("x0", **asked), (risk(1e-4, arm) - risk(-1e-4, arm)) / 2e-4),
    }


def competing(random, condition, n, p):
    """Fine and Gray's own design, in which the first cause follows their model."""
    world = World(random, "cox", condition, n)
    x, most = world.normal(p), 0.05 if condition == "rare" else 0.4
    t = x[:, 1:4] @ [0.5, 0.3, 0.2]
    x[:, 0] += t
    ratio, u = np.exp(0.4 * x[:, 0] + t), ndtr(world.normal())
    left = 1 - (1 - (1 - u) ** (1 / ratio)) / most
    time = np.where(left > 0, -np.log(np.maximum(left, 1e-300)), random.exponential(1, n))
    censoring = random.exponential(3, n)
    status = np.where(time < censoring, np.where(left > 0, 1, 2), 0)
    data = table(x, time=np.minimum(time, censoring), status=status, id=world.ids, w=random.lognormal(0, 0.5, n))
    right = ". - w" + (" + cluster(id)" if condition == "clusters" else " - id")
    weights = "w" if condition == "weights" else None
    return data, functools.partial(
        penreg.penglm, f"Surv(time, status) ~ {right}", data, "finegray", cause=1, weights=weights
    )


def of_fine_gray(random, family, condition):
    n = 1500 if condition == "rare" else 500
    plain = competing(random, condition, n, 5)[1](penalty="none").infer("x0")
    return {
        "infer": covered(plain, 0.4),
        "double selection": covered(competing(random, condition, n, 60)[1](nlambda=1).infer("x0"), 0.4),
    }


@functools.cache
def fixed_fine_gray(condition):
    random = np.random.default_rng(2**32)
    fit = competing(random, condition, 300, 4)[1](penalty="none")
    return fit, fit.validate(competing(random, condition, 100_000, 4)[0], times=[1]).table["validated"]


def of_competing_scores(random, family, condition):
    fit, truth = fixed_fine_gray(condition)
    found = fit.validate(competing(random, condition, 500, 4)[0], times=[1]).table.drop("deviance")
    return truth[found.index].between(found["conf_low"], found["conf_high"]).to_dict()


USUAL = "plain weights clusters"
SCENARIOS = crossed(
    "averages", of_averages, {"gaussian": "plain", "binomial": f"{USUAL} strong rare", "poisson": USUAL}
)
SCENARIOS |= crossed("firth", of_firth, {"binomial": "plain strong rare", "poisson": "plain"})
SCENARIOS |= crossed("curves", of_curves, {"cox": f"{USUAL} strong rare"})
SCENARIOS |= crossed(
    "predictions", of_predictions, dict.fromkeys(("multinomial", "ordinal", "cox"), f"{USUAL} strong rare")
)
SCENARIOS |= crossed("predictions", of_predictions, dict.fromkeys(("gaussian", "binomial"), "weights clusters"))
SCENARIOS |= crossed("average risks", of_average_risks, {"cox": "plain strata clusters strong rare"})
SCENARIOS |= crossed("competing", of_fine_gray, {"finegray": f"{USUAL} rare"})
SCENARIOS |= crossed("competing scores", of_competing_scores, {"finegray": USUAL})
