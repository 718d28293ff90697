"""Cases with smooths, random effects and absorbed effects: well-known models of real tables, and simulated ones."""

import re

import numpy as np
import pandas as pd

# For each kind: its families, and the right sides for a simulated table.
KINDS = {
    "gam": (
        ["gaussian", "binomial", "poisson", "Gamma", "negbin", "tweedie", "inverse.gaussian", "quasipoisson", "cox"],
        [
            "s(x) + f + b",
            "s(x) + s(z) + u",
            's(x, bs = "cr", k = 8) + s(t, fx = TRUE, k = 4) + b',
            "s(x, z, k = 15) + b",
            "te(x, z, k = 4) + f",
            "s(x, by = f, k = 6) + f",
            "s(x) + s(t, by = z, k = 5) + b",
            "s(x) + b + (1 | g)",
        ],
    ),
    "lmer": (
        ["gaussian"],
        [
            "x + f + (1 | g)",
            "z + b + (1 | g) + (1 | h)",
            "z + (1 | g) + (0 + z | g)",
            "x * b + (1 | h)",
            "z + (1 | f)",
            "z * b + (z | g)",
            "z + f + (z + b | g) + (1 | h)",
        ],
    ),
    "glmer": (
        ["binomial", "poisson"],
        ["x + f + (1 | g)", "z + b + (1 | g) + (1 | h)", "x * b + (1 | h)", "z + b + (z | g)", "z + (1 | h/f)"],
    ),
    "fixest": (
        ["gaussian", "poisson", "binomial"],
        [
            "x + f | g",
            "x + z + cluster(g) | g",
            "x * b | g + h",
            "z + log(t) + cluster(g) | g + h",
            "x + z + cluster(G) | h^f",
            "x + z + cluster(g, G) | g",
            "x + z + cluster(g) | h",
        ],
    ),
}
BY_REML = ["quasipoisson", "tweedie", "cox"]  # with random effects, only these families' fits are mgcv's
LOG_LINKS = ["Gamma", "inverse.gaussian"]
CAKE = "angle ~ {} + (1 | recipe:replicate)"
TICKS = "TICKS ~ factor(YEAR) + scale(HEIGHT) + (1 | BROOD) + (1 | INDEX) + (1 | LOCATION)"
PRODUC = "log(gsp) ~ log(pcap) + unemp + {} | state + year"
# The kind, the table, the family, the formula, and anything else that the case needs.
NAMED = {
    "birthwt": ("gam", "MASS::birthwt", "gaussian", "bwt ~ s(lwt) + smoke", {}),
    "low": ("gam", "MASS::birthwt", "binomial", "low ~ s(age) + s(lwt) + smoke", {}),
    "mcycle": ("gam", "MASS::mcycle", "gaussian", "accel ~ s(times, k = 20)", {}),
    "ozone": ("gam", "datasets::airquality", "Gamma", "Ozone ~ s(Temp) + s(Wind) + Solar.R", {}),
    "trees": ("gam", "datasets::trees", "Gamma", "Volume ~ s(Girth) + Height", {}),
    "quakes": ("gam", "datasets::quakes", "poisson", "stations ~ s(mag) + s(lat, long, k = 15)", {}),
    "epil": ("gam", "MASS::epil", "negbin", "y ~ s(base) + trt", {}),
    "veteran": ("gam", "survival::veteran", "cox", "time ~ s(karno) + s(age) + trt", {}),
    "prestige": ("gam", "carData::Prestige", "gaussian", "prestige ~ s(income) + s(women) + type", {"select": True}),
    "selected": ("gam", "simulated", "quasipoisson", "y ~ s(x) + s(t) + s(z) + b + (1 | g)", {"select": True}),
    "skewed": ("gam", "simulated", "Gamma", "y ~ s(x) + b", {}),
    "shared-curve": ("gam", "simulated", "gaussian", "y ~ s(x) + s(x, by = f) + f", {"shares_a_line": True}),
    "interaction": ("gam", "simulated", "gaussian", "y ~ s(x) + s(z) + ti(x, z)", {}),
    "p-spline": ("gam", "simulated", "gaussian", 'y ~ s(x, bs = "ps")', {}),
    "margins": ("gam", "simulated", "poisson", 'y ~ ti(x) + ti(t) + ti(x, t, bs = c("tp", "ps"), k = c(5, 4))', {}),
    "three-way": ("gam", "datasets::airquality", "Gamma", "Ozone ~ te(Temp, Wind, Solar.R, k = 3)", {}),
    "shrunk-cubic": ("gam", "MASS::mcycle", "gaussian", 'accel ~ s(times, bs = "cs", k = 15)', {}),
    "shrunk": ("gam", "simulated", "binomial", 'y ~ s(x, bs = "ts") + s(t, bs = "ts") + b', {}),
    "cyclic": ("gam", "simulated", "gaussian", 'y ~ s(x, bs = "cc") + z', {}),
    "curves": (
        "gam",
        "datasets::ChickWeight",
        "gaussian",
        'weight ~ s(Time, k = 5) + s(Time, Chick, bs = "fs", k = 4)',
        {},
    ),
    "power": ("gam", "simulated", "tw", "y ~ s(x) + z + b", {}),
    "dyestuff": ("lmer", "lme4::Dyestuff", "gaussian", "Yield ~ 1 + (1 | Batch)", {}),
    "singular": ("lmer", "lme4::Dyestuff2", "gaussian", "Yield ~ 1 + (1 | Batch)", {}),
    "sleep": ("lmer", "lme4::sleepstudy", "gaussian", "Reaction ~ Days + (1 | Subject) + (0 + Days | Subject)", {}),
    "correlated": ("lmer", "lme4::sleepstudy", "gaussian", "Reaction ~ Days + (Days | Subject)", {}),
    "apart": ("lmer", "lme4::sleepstudy", "gaussian", "Reaction ~ Days + (Days || Subject)", {}),
    "likelihood": ("lmer", "lme4::sleepstudy", "gaussian", "Reaction ~ Days + (Days | Subject)", {"REML": False}),
    "curved": ("lmer", "lme4::sleepstudy", "gaussian", "Reaction ~ poly(Days, 2) + (poly(Days, 2) | Subject)", {}),
    "growth": ("lmer", "nlme::Orthodont", "gaussian", "distance ~ age * Sex + (age | Subject)", {}),
    "machines": ("lmer", "nlme::Machines", "gaussian", "score ~ Machine + (0 + Machine | Worker)", {}),
    "oats": ("lmer", "nlme::Oats", "gaussian", "yield ~ Variety * factor(nitro) + (1 | Block/Variety)", {}),
    "casks": ("lmer", "lme4::Pastes", "gaussian", "strength ~ (1 | batch/cask)", {}),
    "cake": ("lmer", "lme4::cake", "gaussian", CAKE.format("recipe * ordered(temperature)"), {"REML": False}),
    "cake-linear": ("lmer", "lme4::cake", "gaussian", CAKE.format("recipe + temp"), {"REML": False}),
    "lecturers": ("lmer", "lme4::InstEval", "gaussian", "y ~ service + (1 | s) + (1 | d)", {}),
    "chicks": ("lmer", "datasets::ChickWeight", "gaussian", "weight ~ Time * factor(Diet) + (Time | Chick)", {}),
    "penicillin": ("lmer", "lme4::Penicillin", "gaussian", "diameter ~ 1 + (1 | plate) + (1 | sample)", {}),
    "pastes": ("lmer", "lme4::Pastes", "gaussian", "strength ~ 1 + (1 | batch) + (1 | sample)", {}),
    "orthodont": ("lmer", "nlme::Orthodont", "gaussian", "distance ~ age * Sex + (1 | Subject)", {}),
    "cbpp": ("glmer", "lme4::cbpp", "binomial", "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)", {}),
    "ticks": ("glmer", "lme4::grouseticks", "poisson", TICKS, {}),
    "aggression": ("glmer", "lme4::VerbAgg", "binomial", 'I(r2 == "Y") ~ Anger + btype + (1 | id) + (1 | item)', {}),
    "periods": ("glmer", "MASS::epil", "poisson", "y ~ lbase * trt + period + (period | subject)", {}),
    "seizures": ("glmer", "MASS::epil", "poisson", "y ~ lbase + trt + V4 + (1 | subject)", {}),
    "bacteria": ("glmer", "MASS::bacteria", "binomial", 'I(y == "y") ~ trt + week + (1 | ID)', {}),
    "grunfeld": ("fixest", "plm::Grunfeld", "gaussian", "inv ~ value + capital | firm + year", {}),
    "states": ("fixest", "plm::Produc", "gaussian", PRODUC.format("cluster(state)"), {}),
    "two-way": ("fixest", "plm::Produc", "gaussian", PRODUC.format("cluster(state, year)"), {}),
    "zeros": ("fixest", "MASS::epil", "poisson", "y ~ V4 + cluster(subject) | subject", {}),
    "gaps": ("fixest", "datasets::airquality", "gaussian", "Ozone ~ Temp + Solar.R | Month", {}),
    "visits": ("fixest", "MASS::bacteria", "binomial", 'I(y == "y") ~ week | ID', {}),
    "curve": (
        "margins",
        "MASS::birthwt",
        "binomial",
        "low ~ s(lwt) + smoke",
        {"variable": "lwt", "average": "slopes", "by": None},
    ),
    "exposure": (
        "margins",
        "simulated",
        "poisson",
        "y ~ log(t) + b + offset(log(t))",
        {"variable": "t", "average": "comparisons", "by": None},
    ),
}


def simulated(family, random, shape=3.0, n=240):
    """A curve in x, slopes of z and b, effects of the crossed groups g and h, and noise u with a few gaps."""
    g, h, f = random.integers(24, size=n), random.integers(8, size=n), random.integers(3, size=n)
    x, z, u, t = np.round([random.uniform(size=n), *random.normal(size=(2, n)), random.uniform(1, 4, n)], 4)
    b = random.integers(2, size=n)
    eta = np.sin(5 * x) + 0.3 * z + 0.4 * b + 0.2 * f + random.normal(0, 0.5, 24)[g] + random.normal(0, 0.3, 8)[h]
    mean = np.exp(eta)
    y = {
        "gaussian": lambda: random.normal(eta),
        "binomial": lambda: random.binomial(1, mean / (1 + mean)),
        "Gamma": lambda: random.gamma(shape, mean / shape),
        "inverse.gaussian": lambda: random.wald(mean, 10),
        "negbin": lambda: random.poisson(random.gamma(2, mean)),
        **dict.fromkeys(["tweedie", "tw"], lambda: random.gamma(random.poisson(mean**0.5), mean**0.5)),
        "cox": lambda: random.exponential(100 / mean).round() + 1,
    }.get(family, lambda: random.poisson(2 * mean))()
    table = pd.DataFrame({"y": y, "x": x, "z": z, "u": np.where(random.random(n) < 0.03, np.nan, u), "t": t, "b": b})
    table = table.assign(**{name: [f"{name}{code:02}" for code in codes] for name, codes in zip("fgh", (f, g, h))})
    return table.assign(status=random.binomial(1, 0.8, n)) if family == "cox" else table


def described(kind, family, formula, table):
    """The case with its formula in our words and in R's, and the table with its groups as text."""
    random_terms = re.findall(r"\((?:1|0 \+ (\w+)) \| (\w+)\)", formula)
    groups = [group for _, group in random_terms] + re.findall(r'(\w+), bs = "fs"', formula)
    table = table.assign(**{group: "L" + table[group].astype(str) for group in groups})
    theirs = re.sub(r"\(1 \| (\w+)\)", r's(\1, bs = "re")', formula)
    theirs = re.sub(r"\(0 \+ (\w+) \| (\w+)\)", r's(\1, \2, bs = "re")', theirs)
    clusters = re.search(r" \+ cluster\((.*?)\)", formula)
    case = {"family": family, "link": "log" if family in LOG_LINKS else None, "weighted": False}
    case["formula"] = re.sub(r"^(\w+)", r"Surv(\1, status)", formula) if family == "cox" else formula
    case["theirs"] = theirs.replace(clusters[0], "") if clusters else theirs
    case["clusters"] = clusters[1].split(", ") if clusters else []
    return case, table


def draw(kind, seed, random):
    families, sides = KINDS[kind]
    family, side = families[seed % len(families)], sides[seed % len(sides)]
    if kind == "gam" and "|" in side and family not in BY_REML:
        family = BY_REML[seed % len(BY_REML)]
    if family in ("poisson", "negbin") and random.random() < 0.4:
        side = f"offset(O) + {side}"
    is_conditional = kind == "fixest" and family == "binomial"  # clogit's exact likelihood takes no weights or clusters
    side = re.sub(r" \+ cluster\(.*?\)", "", side) if is_conditional else side
    case, table = described(kind, family, f"y ~ {side}", simulated(family, random))
    case |= {"data": "simulated", "weighted": family != "cox" and random.random() < 0.3 and not is_conditional}
    return case | {"select": kind == "gam" and random.random() < 0.15}, table
