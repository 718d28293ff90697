"""Mixed models with few groups, and with very small ones."""

from functools import partial

import numpy as np
from scipy.special import expit

from benchmarks.calibration.draws import World, covered, table
from benchmarks.calibration.own_terms import curve

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(60)


def of_few_groups(random, family, groups, size=20):
    """A treatment of half the groups, and the mean of a random slope that is correlated with the intercept."""
    world, g = World(random, family, "plain", groups * size), np.arange(groups * size) // size
    x, treated, (u, v) = world.normal(1), g % 2, random.standard_normal((2, groups))
    eta = 0.3 * x[:, 0] + 0.4 * treated + 0.7 * u[g]
    plain = world.fit("x0 + treated + (1 | g)", world.data(x, eta, treated=treated, g=g), "none")
    eta += (0.2 * u + 0.4 * v)[g] * x[:, 0]
    sloped = world.fit("x0 + treated + (x0 | g)", world.data(x, eta, treated=treated, g=g), "none")
    return {
        "between": covered(plain.infer("treated"), 0.4),
        "between, beside a slope": covered(sloped.infer("treated"), 0.4),
        "mean slope": covered(sloped.infer("x0"), 0.3),
    }


def of_pairs(random, with_smooth):
    """A logit on 500 pairs with a deviation of 2. The averages' truth is the population's, at the rows' own x."""
    world, g = World(random, "binomial", "plain", 1000), np.arange(1000) // 2
    x, u = world.normal(1), random.random(1000)
    eta = x[:, 0] - 0.7 + curve(u) * with_smooth
    data = table(x, u=u, g=g, **world.response(eta + 2 * random.standard_normal(500)[g]))
    fit = world.fit("x0 + (1 | g)" + " + s(u)" * with_smooth, data, "none")

    def mean(step):
        return (expit(eta[:, None] + step + 2 * NODES) @ WEIGHTS).mean() / WEIGHTS.sum()

    return {
        "slope": covered(fit.infer("x0"), 1),
        "average prediction": covered(fit.avg_predictions(), mean(0)),
        "average comparison": covered(fit.avg_comparisons("x0"), mean(1) - mean(0)),
    }


def of_population_mean(random, family, groups=30, size=20):
    world, g = World(random, family, "plain", groups * size), np.arange(groups * size) // size
    x = world.normal(1)
    fit = world.fit("x0 + (1 | g)", world.data(x, 0.4 * x[:, 0] + 0.8 * random.standard_normal(groups)[g], g=g), "none")
    mean = {"gaussian": np.asarray, "binomial": expit}.get(family, np.exp)(0.4 * x + 0.8 * NODES)
    return {"average prediction": covered(fit.avg_predictions(), (mean @ WEIGHTS).mean() / WEIGHTS.sum())}


GROUPS = {"gaussian": (6, 10), "binomial": (10, 20), "poisson": (10, 20)}
SCENARIOS = {
    f"mixed {family} {count} groups": partial(of_few_groups, family=family, groups=count)
    for family, counts in GROUPS.items()
    for count in counts
}
SCENARIOS |= {f"mixed pairs{' and a smooth' * each}": partial(of_pairs, with_smooth=each) for each in (False, True)}
SCENARIOS |= {
    f"mixed mean {family}": partial(of_population_mean, family=family) for family in (*GROUPS, "negbin", "gamma")
}
