"""The table of laws has a row here for each kind of model, and a column in test_laws.py for each law.

With PENREG_LAWS=500, the rows are instead 500 combinations of family, penalty, terms and extras, drawn at random.
"""

import itertools
import os
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, xlogy

import penreg

GROUPS, SIZE = 24, 10
MARK = "zq"  # in every planted label, and in no word of ours
PLANTED = 7654321  # the start of every planted number


def simulated(signal=1.0, seed=0):
    """Groups differ, with or without a signal. The rows' labels and the columns `email`, `account` and `unit` are
    private: no prediction needs them."""
    random, n = np.random.default_rng(seed), GROUPS * SIZE
    x, z, u, w = random.standard_normal((4, n))
    g, f, off = np.arange(n) // SIZE, random.integers(3, size=n), random.uniform(-0.3, 0.3, n)
    eta = signal * (0.8 * x + np.sin(2 * z) + 0.5 * (f == 1) + off) + 0.7 * random.standard_normal(GROUPS)[g]
    latent, time = eta + random.logistic(size=n), random.exponential(np.exp(-eta / 2))
    columns = {
        "x": x, "z": z, "u": u, "w": w, "f": np.array(list("abc"))[f], "g": g, "t": np.arange(n) % SIZE, "off": off,
        "wt": random.uniform(0.5, 2, n),
        "number": eta + random.standard_normal(n),
        "other": eta + random.standard_normal(n),
        "event": (latent > 0).astype(int),
        "successes": random.binomial(5, expit(eta)),
        "count": random.poisson(np.exp(1 + eta / 2) * random.gamma(4, 1 / 4, n)),
        "positive": random.gamma(3, np.exp(eta / 3) / 3),
        "grade": np.digitize(latent, [-0.7, 0.9]),
        "time": np.minimum(time, 2),
        "cause": (time < 2) * random.choice([1, 1, 2], n),
        "email": [f"{MARK}{i}@example.org" for i in range(n)],
        "account": PLANTED * 1000 + np.arange(n),
        "unit": [f"{MARK}-unit-{each}" for each in g],
    }  # fmt: skip
    return pd.DataFrame(columns, [f"{MARK}-row-{i}" for i in range(n)])


def squares(table, mean):
    return (table["number"] - mean) ** 2


def of_shares(share, mean):
    return 2 * (xlogy(share, share / mean) + xlogy(1 - share, (1 - share) / (1 - mean)))


def of_events(table, mean):
    return of_shares(table["event"], mean)


def of_counts(table, mean):
    return 2 * (xlogy(table["count"], table["count"] / mean) - table["count"] + mean)


def of_grades(table, chances):
    return -2 * np.log(chances.to_numpy()[np.arange(len(table)), table["grade"]])


class Family(NamedTuple):
    response: str
    arguments: dict
    deviance: object = None  # of each row, from the table and the fitted means; else that of the deviance residuals


FAMILIES = {
    "gaussian": Family("number", {}, squares),
    "huber": Family(
        "number",
        {"loss": "huber", "huber_c": 1.0},
        lambda table, mean: np.where((size := abs(table["number"] - mean)) < 1, size**2, 2 * size - 1),
    ),
    "quantile": Family(
        "number",
        {"loss": "quantile", "tau": 0.3},
        lambda table, mean: 2 * (left := table["number"] - mean) * (0.3 - (left < 0)),
    ),
    "mgaussian": Family(
        "cbind(number, other)",
        {"family": "mgaussian"},
        lambda table, means: ((table[["number", "other"]] - means) ** 2).sum(axis=1),
    ),
    "binomial": Family("event", {"family": "binomial"}, of_events),
    "probit": Family("event", {"family": "binomial", "link": "probit"}, of_events),
    "trials": Family(
        "cbind(successes, 5 - successes)",
        {"family": "binomial"},
        lambda table, mean: 5 * of_shares(table["successes"] / 5, mean),
    ),
    "poisson": Family("count", {"family": "poisson"}, of_counts),
    "quasipoisson": Family("count", {"family": "quasipoisson"}, of_counts),
    "negbin": Family("count", {"family": "negbin"}),
    "Gamma": Family(
        "positive",
        {"family": "Gamma", "link": "log"},
        lambda table, mean: 2 * ((ratio := table["positive"] / mean) - 1 - np.log(ratio)),
    ),
    "inverse.gaussian": Family(
        "positive",
        {"family": "inverse.gaussian", "link": "log"},
        lambda table, mean: (table["positive"] - mean) ** 2 / (table["positive"] * mean**2),
    ),
    "tweedie": Family("count", {"family": "tweedie", "var_power": 1.3}),
    "tw": Family("count * positive", {"family": "tw"}),
    "multinomial": Family("grade", {"family": "multinomial"}, of_grades),
    "ordinal": Family("grade", {"family": "ordinal"}, of_grades),
    "cox": Family("Surv(time, cause > 0)", {"family": "cox"}),
    "finegray": Family("Surv(time, cause)", {"family": "finegray", "cause": 1}),
}

PENALTIES = {
    **{name: {"penalty": name} for name in ("none", "firth")},
    **{name: {"penalty": name, "nlambda": 8} for name in ("lasso", "ridge", "mcp", "scad", "group", "sparsegroup")},
    "elasticnet": {"alpha": 0.5, "nlambda": 8},
    **{name: {"solver": name} for name in ("lars", "forward", "backward", "exhaustive", "pcr", "pls")},
}

# What follows "x + f + u + w", and comes before any bar.
TERMS = {
    "plain": "+ z",
    "splines": "+ ns(z, 3) + x:f",
    "text": f"+ z + I(email %in% c('nobody', 'none') | z > 1) + I(account > {PLANTED}e3 * 2 | u > 1)",
    "strata": "+ z + strata(t < 5)",
    "smooth": "+ s(z, k = 6)",
    "by": "+ s(z, k = 5, by = f, bs = 'cr')",
    "tensor": "+ te(z, t, k = 3)",
    "interaction": "+ s(z, k = 5, bs = 'ps') + ti(z, t, wt, k = c(3, 4, 3), bs = c('tp', 'cc', 'cr'))",
    "shrunk": "+ s(z, k = 5, bs = 'cs') + s(t, k = 4, bs = 'ts')",
    "curves": "+ z + s(z, g, bs = 'fs', k = 4)",
    "random": "+ z + (1 | g)",
    "slopes": "+ z + (x || g)",
    "correlated": "+ z + (x | g)",
    "curved": "+ s(z, k = 6) + (0 + f | g)",
    "crossed": "+ z + (1 | g) + (1 | t)",
    "mixed": "+ s(z, k = 6) + (1 | g)",
    "absorbed": "+ z | g",
    "within": "+ s(z, k = 6) | g",
    "twoway": "+ z | g + t",
}
EXTRAS = ("weights", "offset", "cluster")


class Kind(NamedTuple):
    family: str
    penalty: str
    terms: str
    extras: tuple

    def __str__(self):
        return "-".join([*self[:3], *self.extras])

    @property
    def formula(self):
        before, bar, after = TERMS[self.terms].partition(" | ") if self.absorbs else (TERMS[self.terms], "", "")
        before += " + offset(off)" * ("offset" in self.extras) + " + cluster(unit)" * ("cluster" in self.extras)
        return f"{FAMILIES[self.family].response} ~ x + f + u + w {before}{bar}{after}"

    @property
    def absorbs(self):
        return self.terms in ("absorbed", "within", "twoway")

    @property
    def has_groups(self):
        return "| g" in TERMS[self.terms] or self.terms == "curves"

    @property
    def is_survival(self):
        return FAMILIES[self.family].response.startswith("Surv")

    def fit(self, table):
        arguments = FAMILIES[self.family].arguments | PENALTIES[self.penalty]
        arguments |= {"weights": "wt"} if "weights" in self.extras else {}
        return (penreg.penglm if "family" in arguments else penreg.penlm)(self.formula, table, **arguments)


ROWS = """
gaussian none plain
gaussian none splines weights offset cluster
gaussian none smooth
gaussian none by weights cluster
gaussian none random
gaussian none correlated weights offset
gaussian none curved
gaussian lasso correlated
gaussian none crossed weights offset
gaussian none absorbed cluster
gaussian none text
gaussian none interaction
gaussian none curves weights
gaussian lasso shrunk
gaussian lasso within weights
gaussian lasso plain
gaussian lasso smooth weights
gaussian lasso random offset
gaussian lasso twoway weights cluster
gaussian ridge plain weights offset
gaussian ridge tensor
gaussian ridge absorbed
gaussian elasticnet slopes cluster
gaussian mcp smooth
gaussian group mixed weights
gaussian sparsegroup splines
gaussian lars plain offset
gaussian forward plain weights
gaussian backward splines
gaussian exhaustive plain cluster
gaussian pcr plain
gaussian pls plain weights
huber none plain weights
huber lasso text cluster
quantile none plain
quantile lasso plain weights offset
mgaussian lasso plain weights
binomial none plain weights offset
binomial none smooth
binomial none random cluster
binomial none correlated
binomial none absorbed
binomial firth splines
binomial lasso mixed
binomial scad plain cluster
probit none smooth weights
trials none slopes offset
trials ridge smooth
poisson none plain offset cluster
poisson none mixed offset
poisson lasso absorbed weights offset
poisson none within offset
poisson firth plain offset
quasipoisson none twoway cluster
quasipoisson none correlated
quasipoisson lasso smooth
negbin none plain offset
negbin none random offset
negbin none smooth
negbin lasso plain weights
Gamma none smooth weights
Gamma none random
inverse.gaussian elasticnet plain offset
tweedie none smooth offset
tw none plain weights
multinomial none plain cluster
multinomial group splines weights
ordinal none plain weights offset
ordinal lasso plain
cox none strata weights cluster
cox none smooth
cox none random offset
cox lasso smooth
finegray none plain
finegray lasso plain weights
"""


def can_be_fitted(kind):
    try:
        kind.fit(simulated())
    except penreg.PenregError:
        return False
    except penreg.PenregWarning:
        pass
    return True


def every_combination():
    """Random curves come with least squares alone, since the laws cannot integrate over them."""
    extras = [(), EXTRAS, *((each,) for each in EXTRAS)]
    kinds = map(Kind._make, itertools.product(FAMILIES, PENALTIES, TERMS, extras))
    return (kind for kind in kinds if kind.terms != "curves" or kind.family == "gaussian")


KINDS = [Kind(*words[:3], tuple(words[3:])) for words in map(str.split, ROWS.strip().splitlines())]
if count := os.environ.get("PENREG_LAWS"):
    drawn = np.random.default_rng(int(count)).permutation(np.fromiter(every_combination(), object))
    KINDS = list(itertools.islice(filter(can_be_fitted, drawn), int(count)))
