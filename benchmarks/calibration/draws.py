"""Responses of each family with known coefficients, under the conditions that tend to break an interval."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import special, stats

import penreg

LINKS = sm.families.links
FAMILIES = {"probit": sm.families.Binomial(LINKS.Probit()), "gamma": sm.families.Gamma(LINKS.Log())}
CLUSTER_SIZE = 5


def table(x, **columns):
    return pd.concat([pd.DataFrame(columns), pd.DataFrame(x).add_prefix("x")], axis=1)


def holds(low, high, truth):
    return np.mean((np.asarray(low) <= truth) & (truth <= np.asarray(high)))


def covered(found, truth):
    return holds(*found.tidy()[["conf_low", "conf_high"]].to_numpy().T, truth)


@dataclass
class World:
    """`condition` is "plain", "weights", "clusters", "controls", "strong" or "rare"."""

    random: np.random.Generator
    family: str
    condition: str
    n: int

    def __post_init__(self):
        self.ids = np.arange(self.n) // CLUSTER_SIZE
        self.baseline = -3.0 if self.condition == "rare" else 0.0
        if self.family == "probit":
            self.baseline /= 1.7  # about the same share of events

    def normal(self, *shape):
        """Standard normal values. Under clusters, half of their variance is shared."""
        own = self.random.standard_normal((self.n, *shape))
        if self.condition != "clusters":
            return own
        return (own + self.random.standard_normal((self.n, *shape))[self.ids]) / np.sqrt(2)

    def response(self, eta):
        """Each row has its family's own distribution, so clusters leave the true coefficients as they are."""
        noise, eta = self.normal(), eta + self.baseline
        u = special.ndtr(noise)
        match self.family:
            case "gaussian" | "huber" | "quantile":
                return {"y": eta + noise}
            case "binomial":
                return {"y": u < special.expit(eta)}
            case "probit":
                return {"y": noise < eta}
            case "poisson":
                return {"y": stats.poisson.ppf(u, np.exp(eta))}
            case "negbin":
                return {"y": stats.nbinom.ppf(u, 2, 2 / (2 + np.exp(eta)))}
            case "quasipoisson":
                return {"y": 2 * stats.poisson.ppf(u, np.exp(eta) / 2)}
            case "gamma":
                return {"y": stats.gamma.ppf(u, 3, scale=np.exp(eta) / 3)}
            case "ordinal":
                return {"y": np.digitize(eta + special.logit(u), [-1, 0, 1.5])}
            case "multinomial":
                chances = special.softmax([0 * eta, eta, eta], axis=0)
                return {"y": (u > chances.cumsum(axis=0)).sum(axis=0)}
        event, censoring = -np.log(u) * np.exp(-eta), self.random.exponential(2, self.n)
        return {"time": np.minimum(event, censoring), "status": event < censoring}

    def data(self, x, eta, **columns):
        return table(x, **columns, **self.response(eta), id=self.ids, w=self.random.lognormal(0, 0.5, self.n))

    def fit(self, terms, data, penalty, **arguments):
        formula = f"{'Surv(time, status)' if self.family == 'cox' else 'y'} ~ {terms}"
        if self.condition == "clusters":
            formula += " + cluster(id)"
        if self.condition == "weights":
            arguments["weights"] = "w"
        if self.family in ("huber", "quantile"):
            threshold = {"huber_c": 1.3} if self.family == "huber" else {}
            return penreg.penlm(formula, data, penalty, loss=self.family, **threshold, **arguments)
        return penreg.penglm(formula, data, FAMILIES.get(self.family, self.family), penalty, **arguments)


def crossed(prefix, scenario, conditions_by_family):
    return {
        f"{prefix} {family} {condition}": partial(scenario, family=family, condition=condition)
        for family, conditions in conditions_by_family.items()
        for condition in conditions.split()
    }
