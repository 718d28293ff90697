"""Few clusters, few treated ones, a panel's placebo law, absorbed binomial fits, and adjusted means."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

import penreg
from benchmarks.calibration.draws import World, covered, holds, table

FEW = "[very few]"


def placebo_law(random, factors, treated, penalty="none", weighted=False):
    """50 states by 20 years, with errors that persist. A law of no effect starts at a random year in some states."""
    state, year = np.divmod(np.arange(1000), 20)
    noise = random.standard_normal((50, 20))
    for at in range(1, 20):
        noise[:, at] = 0.8 * noise[:, at - 1] + 0.6 * noise[:, at]
    law = (state < treated) & (year >= random.integers(5, 15, 50)[state])
    data = table(random.standard_normal((1000, 5)), state=state, year=year, law=law, y=noise.ravel())
    weights = random.lognormal(0, 0.7, 50)[state] if weighted else None
    fit = penreg.penlm(f"y ~ . | {factors}", data, penalty, weights=weights)
    return {f"law {FEW * (treated < 5)}".strip(): covered(fit.infer("law"), 0)}


def few_clusters(random, family, count, treated):
    """Clusters of unequal sizes, of which some are `treated`. The joint test is of a factor between clusters."""
    ids = np.repeat(
        np.arange(count), (500 // count * np.linspace(0.4, 1.6, count)[random.permutation(count)]).astype(int)
    )
    world = World(random, family, "clusters", len(ids))
    world.ids = ids
    x = world.normal(1)
    data = world.data(x, 0.4 * x[:, 0], treated=ids < treated, f=np.array(list("abcd"))[ids % 3])
    found, few = world.fit("x0 + treated + f", data, "none").infer(), FEW * (treated < 6)
    rows, tests = found.tidy().set_index("term"), found.anova()["p_value"]
    return {
        f"slope {FEW * (count < 15)}".strip(): holds(*rows.loc[["x0"], ["conf_low", "conf_high"]].to_numpy().T, 0.4),
        f"treated {few}".strip(): tests["treated"] > 0.05 if tests.notna().all() else np.nan,
        f"joint test {FEW * (count < 15)}".strip(): tests["f"] > 0.05 if tests.notna().all() else np.nan,
    }


def few_both_ways(random, years):
    firm, year = np.divmod(np.arange(60 * years), years)

    def draw():
        return (
            random.standard_normal(60)[firm] + random.standard_normal(years)[year] + random.standard_normal(len(firm))
        )

    data = table((x := draw())[:, None], y=0.5 * x + draw(), firm=firm, year=year)
    return {f"infer {FEW}": covered(penreg.penlm("y ~ x0 + cluster(firm, year)", data, "none").infer("x0"), 0.5)}


def absorbed_binomial(random, size, link="logit", trials=1, periods=False, weighted=False):
    g, period = np.divmod(np.arange(2400), size)
    effects = random.standard_normal(2400)[g] + periods * random.standard_normal(size)[period] / 2
    x, slope = effects / 2 + random.standard_normal(2400), 1.0 if link == "logit" else 0.6
    y = random.binomial(trials, expit(x + effects) if link == "logit" else ndtr(slope * (x + effects)))
    data = pd.DataFrame({"x": x, "y": y, "g": g, "period": period})
    fit = penreg.penglm(
        f"cbind(y, {trials} - y) ~ x | g{' + period' * periods}", data, "binomial", "none", link=link,
        weights=random.lognormal(0, 0.5, 2400) if weighted else None,
    )  # fmt: skip
    return {"infer": covered(fit.infer(), slope)}


def adjusted_means(random, family, grouping):
    """Four arms of equal means. Every pair's interval must hold at once."""
    world, g = World(random, family, "clusters" if grouping == "cluster" else "plain", 300), np.arange(300) // 5
    x, effects = world.normal(1), 0.7 * random.standard_normal(60)[g] * (grouping == "random")
    data = world.data(x, 0.5 * x[:, 0] + effects, arm=np.array(list("abcd"))[g % 4])
    means = world.fit("arm + x0" + " + (1 | id)" * (grouping == "random"), data, "none").emmeans("arm")
    return {
        "means": covered(means, 0.5 * x.mean()),
        "all pairs": covered(means.pairs(), 0) == 1,
        "all against one": covered(means.pairs(ref="a"), 0) == 1,
    }


SCENARIOS = {
    f"placebo law, {factors}, {treated} treated": partial(placebo_law, factors=factors, treated=treated)
    for factors in ("state + year", "year + state")
    for treated in (25, 3)
}
SCENARIOS["placebo law, weighted"] = partial(placebo_law, factors="year + state", treated=25, weighted=True)
SCENARIOS["placebo law, lasso"] = partial(placebo_law, factors="year + state", treated=25, penalty="lasso")
SCENARIOS |= {
    f"few clusters {family}, {treated} of {count} treated": partial(
        few_clusters, family=family, count=count, treated=treated
    )
    for family in ("gaussian", "binomial", "poisson", "cox", "ordinal", "multinomial", "huber")
    for count, treated in ((50, 3), (12, 6))
}
SCENARIOS |= {f"few clusters both ways, {years} years": partial(few_both_ways, years=years) for years in (5, 10)}
BINOMIAL = {f"logit of {size}": {"size": size} for size in (2, 10, 200)}
BINOMIAL |= {"logit with periods": {"size": 4, "periods": True}, "logit weighted": {"size": 10, "weighted": True}}
BINOMIAL |= {"trials": {"size": 3, "trials": 3}, "probit of 6": {"size": 6, "link": "probit"}}
BINOMIAL |= {"probit with periods": {"size": 20, "link": "probit", "periods": True}}
SCENARIOS |= {f"absorbed binomial {name}": partial(absorbed_binomial, **own) for name, own in BINOMIAL.items()}
SCENARIOS |= {
    f"emmeans {family} {grouping}": partial(adjusted_means, family=family, grouping=grouping)
    for family, grouping in (("gaussian", "plain"), ("gaussian", "random"), ("binomial", "cluster"))
}
