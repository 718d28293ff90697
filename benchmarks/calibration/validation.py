"""Standard errors of validation, and pure noise through each of its routes."""

import functools

import numpy as np
from matplotlib.figure import Figure

import penreg
from benchmarks.calibration.draws import World, crossed, table

LARGE, NEW = 100_000, 500  # rows that stand for the population, and rows that are validated
CONDITIONS = dict.fromkeys(["gaussian", "poisson"], "plain weights clusters")
CONDITIONS |= dict.fromkeys(["binomial", "cox"], "plain weights clusters strong rare") | {"ordinal": "plain"}
CONDITIONS |= {family: f"{CONDITIONS[family]} few" for family in ("gaussian", "binomial")}


def sample(random, family, condition, n):
    world = World(random, family, condition, n)
    x = world.normal(5)
    return world, world.data(x, (1.5 if condition == "strong" else 0.4) * x[:, 0] + 0.2 * x[:, 1])


def times_for(family):
    return [1.0] if family == "cox" else None


@functools.cache
def fixed_model(family, condition):
    """A model, and its true scores. A partial likelihood's deviance is that of samples of the same size."""
    random = np.random.default_rng(2**32)
    world, data = sample(random, family, condition, 300)
    fit = world.fit("x0 + x1 + x2", data, "none")
    truth = fit.validate(sample(random, family, condition, LARGE)[1], times=times_for(family)).table["validated"]
    if family == "cox":
        each = [fit.validate(sample(random, family, condition, size(condition))[1]).table for _ in range(200)]
        truth["deviance"] = np.mean([own.loc["deviance", "validated"] for own in each])
    return fit, truth


def size(condition):
    return {"rare": 4 * NEW, "few": 40}.get(condition, NEW)


def within_errors(found, truth, remark=""):
    table = found.table.dropna(subset="conf_low")
    return truth[table.index].between(table["conf_low"], table["conf_high"]).add_suffix(remark).to_dict()


def on_new_rows(random, family, condition):
    fit, truth = fixed_model(family, condition)
    return within_errors(
        fit.validate(sample(random, family, condition, size(condition))[1], times=times_for(family)), truth
    )


def on_own_rows(random, family, condition):
    """Against the scores that the fitted model has on a large sample."""
    world, data = sample(random, family, "plain", 200)
    fit, large = world.fit("x0 + x1 + x2 + x3", data, "none"), sample(random, family, "plain", LARGE // 10)[1]
    truth = fit.validate(large).table["validated"]
    if condition == "compare":
        smaller = fit.update(". ~ x0")
        found = penreg.compare([fit, smaller], n_jobs=1)
        row, gap = (
            found.table.loc[found.table["difference"].abs().idxmax()],
            abs(truth.iloc[0] - smaller.assess(large).iloc[0, 1]),
        )
        gap *= 1 if (row.name == "(1)") == (truth.iloc[0] > smaller.assess(large).iloc[0, 1]) else -1
        return {"difference [between folds]": row["conf_low"] <= gap <= row["conf_high"]}
    arguments = (
        {"method": "boot", "n": 50}
        if condition == "boot"
        else {"nfolds": 5, "repeats": 3}
        if condition == "repeats"
        else {}
    )
    return within_errors(fit.validate(**arguments, n_jobs=1), truth, " [between folds]" * (condition != "boot"))


def bins(random, family, condition):
    """The plot's intervals for groups of rows, around a model that is the truth."""
    fit = true_model(family, condition)
    ax = fit.validate(sample(random, family, condition, 1000)[1], times=times_for(family)).plot(ax=Figure().subplots())
    bars = np.array(ax.containers[0][2][0].get_segments())
    return {"groups": np.mean((bars[:, 0, 1] <= bars[:, 0, 0]) & (bars[:, 0, 0] <= bars[:, 1, 1]))}


@functools.cache
def true_model(family, condition):
    world, data = sample(np.random.default_rng(2**32), family, condition, LARGE // 5)
    return world.fit("x0 + x1", data, "none")


def best_five(x, y, weights):
    return np.argsort(-np.abs((y - y.mean()) @ x))[5:]


ROUTES = {
    "lambda": lambda fit: fit.cv(3),
    "size": lambda fit: fit.cv(3, by="size"),
    "criterion": lambda fit: fit.update(penalty="ridge").at("gcv"),
    "groups": lambda fit: fit.cv(3, groups="id"),
    "clusters": lambda fit: fit.update(". ~ . + cluster(id)").cv(3),
    "rolling": lambda fit: fit.cv(3, rolling="id"),
    "alpha": lambda fit: fit.cv_alpha([0, 1], nfolds=3).best,
    "gamma": lambda fit: fit.cv_gamma([0, 1], nfolds=3).best,
    "adaptive": lambda fit: fit.adaptive().cv(3),
    "screen": lambda fit: fit.update(penalty="none", exclude=best_five),
    "huber": lambda fit: fit.update(loss="huber").cv(3),
    "forward": lambda fit: fit.update(solver="forward", dfmax=5).at(size=5),
}


def noise(random, route):
    """The response is unrelated to 40 columns. On the routes that keep rows together, these come in fours."""
    subject = np.arange(80) // (4 if route in ("groups", "clusters", "rolling") else 1)
    values = random.standard_normal((80, 41))[subject] + 0.1 * random.standard_normal((80, 41))
    fit = penreg.penlm(
        "y ~ . - id", table(values[:, 1:], y=values[:, 0], id=subject), nlambda=10, lambda_min_ratio=0.05
    )
    model = ROUTES[route](fit)
    s = "lambda.min" if isinstance(model, penreg.CV) else None
    found = {"R-squared [0 or less is right]": model.validate(s=s, nfolds=4, n_jobs=1).table.loc["r2", "validated"]}
    boot = model.validate(s=s, method="boot", n=5, n_jobs=1)
    return found | {
        f"R-squared by bootstrap{' [said to flatter]' * ('flatters' in str(boot))}": boot.table.loc["r2", "validated"]
    }


SCENARIOS = crossed("new rows", on_new_rows, CONDITIONS)
SCENARIOS |= crossed("own rows", on_own_rows, {"gaussian": "cv repeats boot compare", "binomial": "cv boot"})
SCENARIOS |= crossed("plot", bins, dict.fromkeys(["gaussian", "binomial", "cox"], "plain weights clusters"))
for name in ROUTES:
    SCENARIOS[f"noise {name}"] = functools.partial(noise, route=name)
    SCENARIOS[f"noise {name}"].most_runs = 20
