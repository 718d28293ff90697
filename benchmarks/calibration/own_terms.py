"""Smooths, random effects, absorbed effects and two-way clusters."""

from functools import partial

import numpy as np

import penreg
from benchmarks.calibration.draws import World, covered, crossed, holds, table
from penreg.model.posterior import IntervalRequest
from penreg.prediction.smooth_parts import smooth_parts

GRID = np.linspace(0.02, 0.98, 25)


def curve(x):
    return 0.8 * np.sin(6 * x) * (1 - x / 2)


def panels_hold(fit, truths):
    """How much of each true curve, centred on the rows, lies within the band that `plot_smooths` draws."""
    parts = smooth_parts(fit._model, fit._model.path, False, IntervalRequest())[0]
    return [holds(*part.limits, f(part.grids[0]) - f(part.observed).mean()) for part, f in zip(parts, truths)]


def of_smooths(random, family, condition):
    """Bands on average over x, and the test of a smooth of noise. Cox's band is relative to the median."""
    world = World(random, family, condition, 1500 if condition == "rare" else 400)
    x, z, d = random.random(world.n), random.random(world.n), world.normal()
    size = {"strong": 3, "faint": 0.3}.get(condition, 1)
    fit = world.fit(
        "s(u) + s(z) + d",
        world.data(np.empty((world.n, 0)), size * curve(x) + 0.4 * d, u=x, z=z, d=d),
        "none",
        select=condition == "select",
    )
    if condition == "weights" and family != "cox":  # sampling weights, which only robust errors suit
        found = fit.infer(vcov="HC1")
        return {
            "smooth of noise [8% at most]": found.anova()["p_value"]["s(z)"] > 0.05,
            "infer": covered(fit.infer("d", vcov="HC1"), 0.4),
        }
    band, remark = fit.effect("u", at={"u": GRID, "d": 0}), " [8% at most]" * (condition == "faint")
    truth = size * curve(GRID) + (-size * curve(np.median(x)) if family == "cox" else world.baseline)
    return {
        "band" + remark: holds(band["lwr"], band["upr"], truth),
        "panel" + remark: panels_hold(fit, [lambda x: size * curve(x)])[0],
        "smooth of noise [8% at most]": fit.smooths()["p_value"]["s(z)"] > 0.05,
        "infer": covered(fit.infer("d"), 0.4),
    }


def of_four_smooths(random, family, condition):
    """Bands of a strong curve, of two faint ones and of a line."""
    world, x = World(random, family, "plain", 400), random.random((400, 4))
    curves = [lambda x: 2 * curve(x), lambda x: 0.35 * curve(x), lambda x: 1.5 * (x - 0.5) ** 2, lambda x: 0.5 * x]
    fit = world.fit("s(x0) + s(x1) + s(x2) + s(x3)", world.data(x, sum(f(own) for f, own in zip(curves, x.T))), "none")
    names = ["strong", *(f"{each} [8% at most]" for each in ("faint wave", "faint bowl", "line"))]
    return dict(zip(names, panels_hold(fit, curves)))


def of_random_effects(random, family, condition):
    """A term within groups, one between them, the effects themselves, and new values in old and new groups."""
    world, count = World(random, family, "plain", 600), 10 if condition == "few" else 60
    g, effects, between = (
        random.integers(count, size=600),
        0.6 * random.standard_normal(count),
        random.standard_normal(count),
    )
    x = world.normal(1)
    eta = 0.4 * x[:, 0] + 0.3 * between[g] + effects[g]
    if condition == "clusters":  # a random slope that the model lacks
        eta += 0.4 * random.standard_normal(count)[g] * x[:, 0]
    data = world.data(x, eta, b=between[g], g=g)
    fit = world.fit("x0 + b + (1 | g)" + " + cluster(g)" * (condition == "clusters"), data, "none")
    found = {"within": covered(fit.infer("x0"), 0.4), "between": covered(fit.infer("b"), 0.3)}
    if condition == "plain":
        own = fit.ranef()
        errors = np.abs(own["estimate"] - effects[own["level"].astype(int)])
        found["ranef"] = np.mean(errors <= 1.96 * own["std_error"])
    if family == "gaussian" and condition == "plain":
        for name, model in {"": fit, " after a lasso": fit.update(penalty="lasso", lambda_=0.02)}.items():
            for where, new, effect in [
                ("old", data, effects[g]),
                ("new", data.assign(g=-1), 0.6 * random.standard_normal(600)),
            ]:
                limits = model.predict(new, interval="prediction")
                found[f"prediction in {where} groups{name}"] = holds(
                    limits["lwr"], limits["upr"], eta - effects[g] + effect + world.normal()
                )
    return found


def of_absorbed_effects(random, family, condition):
    """Each group has five rows, or two. With "between", the confounder varies mostly between groups."""
    world = World(random, family, "plain" if condition == "pairs" else condition, 600)
    g, period = np.divmod(np.arange(600), {"pairs": 2}.get(condition, 30 if family == "binomial" else 5))
    world.ids = g if family == "binomial" else world.ids
    x, effects = world.normal(40), 0.5 * random.standard_normal(600)[g]
    t = 0.3 * x[:, :5] @ [1, 0.5, 0.3, 0.2, 0.1]
    d = t + effects + world.normal()
    if condition == "between":
        x[:, 0] += 30 * random.standard_normal(600)[g]
    data = world.data(x, 0.3 * d + t + effects, d=d, g=g, period=period)
    cluster, found = " + cluster(g)" if condition in ("clusters", "between") else "", {}
    arguments = {"weights": "w"} if condition == "weights" else {}
    for name, terms, penalty in [
        ("infer", "d + x0 + x1 + x2 + x3 + x4", "none"),
        ("double selection", ". - id - w", "lasso"),
    ]:
        fit = penreg.penglm(
            f"y ~ {terms}{cluster} | g + period" if family != "binomial" else f"y ~ {terms} | g",
            data,
            family,
            penalty,
            nlambda=1,
            **arguments,
        )
        found[name] = covered(fit.infer("d", vcov="HC1" if arguments and penalty == "none" else None), 0.3)
    return found


def two_ways(random, absorbed):
    firm, year = np.divmod(np.arange(1200), 30)

    def draw():
        shared = random.standard_normal((2, 40))
        return (
            shared[0, firm] * random.standard_normal(40)[year] if absorbed else shared[0, firm] + shared[1, year]
        ) + random.standard_normal(1200)

    x = draw()
    data = table(x[:, None], y=0.5 * x + draw(), firm=firm, year=year)
    fit = penreg.penlm("y ~ x0 + cluster(firm, year)" + " | firm + year" * absorbed, data, "none")
    return {"infer": covered(fit.infer("x0"), 0.5)}


SMOOTHS = {"gaussian": "plain weights clusters strong faint select", "binomial": "plain clusters strong rare"}
SMOOTHS |= {"poisson": "plain weights", "cox": "plain", "gamma": "plain", "negbin": "plain"}
RANDOM = {"gaussian": "plain clusters few", "binomial": "plain", "poisson": "plain"}
ABSORBED = {
    "gaussian": "plain pairs weights clusters between",
    "poisson": "plain clusters between",
    "binomial": "plain",
}
SCENARIOS = crossed("smooths", of_smooths, SMOOTHS) | crossed("random", of_random_effects, RANDOM)
SCENARIOS |= crossed("four smooths", of_four_smooths, {"gaussian": "plain", "binomial": "plain"})
SCENARIOS |= crossed("absorbed", of_absorbed_effects, ABSORBED)
SCENARIOS |= {f"two ways {name}": partial(two_ways, absorbed=name == "absorbed") for name in ("plain", "absorbed")}
