"""Double selection. A design gives a table, a formula whose target is `d`, its other arguments, and d's truth."""

from functools import partial

import numpy as np

import penreg
from benchmarks.calibration.draws import World, covered, crossed, table

USUAL = "plain weights clusters controls strong"
CONDITIONS = {"gaussian": USUAL, "probit": "plain strong", "gamma": "plain", "negbin": "plain"}
CONDITIONS |= dict.fromkeys(["binomial", "poisson", "cox"], f"{USUAL} rare")


def of_a_family(random, family, condition):
    """With "controls", the main confounder varies mostly between the levels of an unpenalised factor."""
    world = World(random, family, condition, 1000 if condition == "rare" else 500)
    x, site = world.normal(100), np.arange(world.n) % 10
    strength = 0.3 if family in ("poisson", "gamma", "negbin") else 0.6
    t = strength * (x[:, :10].sum(axis=1) if condition == "strong" else x[:, :5] @ [1, 0.5, 0.3, 0.2, 0.1])
    d, effect, terms, free = 0.4 * t + world.normal(), 1.0 if condition == "strong" else 0.4, ". - id - w", {}
    effect *= strength / 0.6
    if condition == "controls":
        x[:, 0] += 10 * site
        terms, free = ". - id - w - site + factor(site)", {"penalty_factor": {"factor(site)": 0}}
    data = world.data(x, effect * d + t, d=d, **({"site": site} if free else {}))
    found = world.fit(terms, data, "lasso", nlambda=1, **free).infer(["d", "x99"])
    return {
        "infer": found.tidy()["conf_low"][0] <= effect <= found.tidy()["conf_high"][0],
        "test of noise": found.anova()["p_value"]["x99"] > 0.05,
    }


def controls(random, n, p, rho=0.0):
    x = random.standard_normal((n, p))
    for j in range(1, p):
        x[:, j] = rho * x[:, j - 1] + np.sqrt(1 - rho**2) * x[:, j]
    return x


def linear(random, x, t, effect, confounding=1.0):
    d = t + random.standard_normal(len(t))
    return table(x, d=d, y=effect * d + confounding * t + random.standard_normal(len(t))), "y ~ .", {}, [effect]


def decaying(random):
    x = controls(random, 100, 200, 0.5)
    return linear(random, x, x @ np.arange(1.0, 201) ** -2 / 1.21, 0.5, 0.6)


def weak(random):
    x = controls(random, 300, 200)
    return linear(random, x, 0.17 * x[:, :10].sum(axis=1), 0.0)


def dense(random):
    x = controls(random, 300, 60, 0.3)
    return linear(random, x, 0.08 * x.sum(axis=1), 0.3)


def five_confounders(random, n=400, p=200):
    x = controls(random, n, p, 0.5)
    t = x[:, :5] @ [1, 0.5, 0.3, 0.2, 0.1]
    return x, t, 0.6 * t + random.standard_normal(n)


def survival(random, log_hazard):
    event, censoring = random.exponential(np.exp(-log_hazard)), random.exponential(2, len(log_hazard))
    return {"time": np.minimum(event, censoring), "status": event < censoring}


def three_levels(random):
    """A target of three levels, with noise that grows with the first control."""
    x, t, latent = five_confounders(random, 300, 150)
    d = np.digitize(latent, [-0.6, 0.6])
    y = np.array([0, 0.5, 1.0])[d] + t + np.exp(0.4 * x[:, 0]) * random.standard_normal(300)
    return table(x, d=np.array(list("abc"))[d], y=y), "y ~ .", {}, [0.5, 1.0]


def houses():
    design = penreg.model_matrix("Sale_Price ~ .", penreg.load_data("ames")).iloc[:, 1:]
    t = penreg.scale(design[["Gr_Liv_Area", "Year_Built", "Total_Bsmt_SF", "Garage_Cars", "Central_AirY"]])
    return design.to_numpy(), t.to_numpy() @ [0.5, 0.3, 0.2, 0.2, 0.1]


HOUSES = houses()


def real(random):
    """500 of the Ames houses, with their 140 skewed columns and rare levels, and a 0/1 target."""
    rows = random.choice(2930, 500, replace=False)
    x, t = (each[rows] for each in HOUSES)
    d = (t + random.standard_normal(500) > 0).astype(float)
    return table(x, d=d, y=0.5 * d + t + random.standard_t(5, 500)), "y ~ .", {}, [0.5]


def weighted(random):
    """Sampling weights, an offset, and columns far from zero."""
    x, t, d = five_confounders(random)
    exposure, weights = random.uniform(1, 3, 400), random.lognormal(0, 0.5, 400)
    y = random.poisson(exposure * np.exp(0.2 * d + 0.3 * t))
    return (
        table(x + 50, d=d + 10, y=y),
        "y ~ .",
        {"family": "poisson", "weights": weights, "offset": np.log(exposure)},
        [0.2],
    )


def stratified(random):
    """Cox, with four strata that differ in their hazard and in the target."""
    x, t, d = five_confounders(random)
    site = np.arange(400) % 4
    columns = survival(random, 0.4 * (d + site) + 0.5 * t - site)
    return (
        table(x + 50, d=d + site, site=site, **columns),
        "Surv(time, status) ~ . - site + strata(site)",
        {"family": "cox"},
        [0.4],
    )


def too_dense(random):
    """The assumption fails: all 400 controls confound, and there are 200 rows."""
    x = controls(random, 200, 400)
    return linear(random, x, 0.06 * x.sum(axis=1), 0.3)


def against(random):
    """Logistic, with a strong signal, and a target that runs against it."""
    x = controls(random, 500, 100)
    t = x[:, :10].sum(axis=1)
    d = -0.4 * t + random.standard_normal(500)
    return table(x, d=d, y=random.logistic(size=500) < d + t), "y ~ .", {"family": "binomial"}, [1.0]


GUNS = penreg.load_data("guns")
WITHIN = penreg.penlm("afam ~ state + factor(year)", GUNS, "none").residuals()


def panel(random):
    """The confounder is a real column that varies mostly between states."""
    z, noise = 0.7 * WITHIN / WITHIN.std(), random.standard_normal((2, len(GUNS)))
    formula = "y ~ d + afam + cauc + male + income + density + prisoners + state + factor(year)"
    return (
        GUNS.assign(d=z + noise[0], y=z + noise[1]),
        formula,
        {"penalty_factor": {"state": 0, "factor(year)": 0}},
        [0.0],
    )


def of_a_design(random, design):
    data, formula, arguments, truth = design(random)
    quantity = "infer [its stated assumption fails]" if design is too_dense else "infer"
    return {quantity: covered(penreg.penglm(formula, data, nlambda=1, **arguments).infer("d"), truth)}


def beside_own_terms(random, family, terms):
    """40 groups of 15. The target `d` varies within them and `b` between them, and each has its own confounders."""
    world, g = World(random, family, "plain", 600), np.arange(600) // 15
    x, u, between = world.normal(60), random.random(600), random.standard_normal((40, 21))[g]
    x[:, 40:], effects = between[:, 1:], 0.6 * random.standard_normal(40)[g] * ("|" in terms)
    t, of_groups, curve = (
        x[:, :5] @ [0.6, 0.3, 0.2, 0.1, 0.05],
        x[:, 40:43] @ [0.5, 0.25, 0.1],
        np.sin(6 * u) * ("s(" in terms),
    )
    d, b = 0.7 * t + curve + world.normal(), of_groups + between[:, 0]
    data = world.data(x, 0.3 * d + 0.3 * b + t + of_groups + curve + effects, d=d, b=b, u=u, g=g)
    found = world.fit(f". - id - w - g + {terms}", data, "lasso", nlambda=1).infer(["d", "b"]).tidy()
    return dict(zip(["within", "between"], found["conf_low"].le(0.3) & found["conf_high"].ge(0.3)))


DESIGNS = [decaying, weak, dense, three_levels, real, weighted, stratified, against, panel, too_dense]
SCENARIOS = crossed("selection", of_a_family, CONDITIONS)
SCENARIOS |= {f"selection design {design.__name__}": partial(of_a_design, design=design) for design in DESIGNS}
SCENARIOS |= {
    f"selection {family} beside {terms}": partial(beside_own_terms, family=family, terms=terms)
    for family in ("gaussian", "binomial")
    for terms in ("s(u)", "(1 | g)", "s(u) + (1 | g)")
}
