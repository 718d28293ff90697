"""How often intervals cover: python benchmarks/coverage.py [--runs 500] [DESIGN ...]

For `infer`, each design gives a table, a formula whose target is `d`, its other arguments, and d's true coefficients.
"""

if __name__ == "coverage":  # numba looks for the package of this name, and from this folder it would find this file
    raise ImportError("This script is not coverage.py, the package.")

import argparse
import functools
import warnings

import joblib
import numpy as np
import pandas as pd
from scipy import special
from tabulate import tabulate

import penreg


def controls(random, n, p, rho=0.0):
    x = random.standard_normal((n, p))
    for j in range(1, p):
        x[:, j] = rho * x[:, j - 1] + np.sqrt(1 - rho**2) * x[:, j]
    return x


def table(x, **columns):
    return pd.concat([pd.DataFrame(columns), pd.DataFrame(x).add_prefix("x")], axis=1)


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


def logistic(random):
    x, t, d = five_confounders(random)
    return (
        table(x, d=d, y=random.random(400) < special.expit(-1 + 0.6 * d + 0.7 * t)),
        "y ~ .",
        {"family": "binomial"},
        [0.6],
    )


def counts(random):
    x, t, d = five_confounders(random)
    y = random.poisson(np.exp(0.2 * d + 0.2 * t) * random.gamma(2, 0.5, 400))
    return table(x, d=d, y=y), "y ~ .", {"family": "poisson"}, [0.2]


def survival(random, log_hazard):
    event, censoring = random.exponential(np.exp(-log_hazard)), random.exponential(2, len(log_hazard))
    return {"time": np.minimum(event, censoring), "status": event < censoring}


def cox(random):
    x, t, d = five_confounders(random)
    return table(x, d=d, **survival(random, 0.4 * d + 0.5 * t)), "Surv(time, status) ~ .", {"family": "cox"}, [0.4]


def clusters(random):
    """50 clusters of 8, in which the target, the controls and the noise all share a part."""
    group = np.arange(400) // 8

    def shared(*shape):
        return (random.standard_normal((50, *shape))[group] + random.standard_normal((400, *shape))) / np.sqrt(2)

    x = shared(100)
    t = x[:, :5] @ [1, 0.5, 0.3, 0.2, 0.1]
    d = 0.6 * t + shared()
    return table(x, d=d, y=0.5 * d + t + shared(), id=group), "y ~ . + cluster(id)", {}, [0.5]


def factor(random):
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


def strata(random):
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


DESIGNS = [decaying, weak, dense, logistic, counts, cox, clusters, factor, real, weighted, strata, too_dense]


def covered(found, truth):
    low, high = found.tidy()[["conf_low", "conf_high"]].to_numpy().T
    return np.mean((low <= truth) & (truth <= high)), np.mean(high - low) / 2


def one_run(design, seed):
    """Double selection, and then the naive refit on the terms that the lasso keeps at lambda.1se."""
    data, formula, arguments, truth = design(np.random.default_rng(seed))
    with warnings.catch_warnings(action="ignore"):
        fit = penreg.penglm(formula, data, nlambda=25, lambda_min_ratio=0.02, **arguments)
        kept = " + ".join(["d", *fit.cv(5, n_jobs=1).selected(terms=True)])
        specials = "".join(f" + {each}" for each in formula.split(" + ")[1:])
        naive = fit.update(f". ~ {kept}{specials}", penalty="none")
        return (*covered(fit.infer("d"), truth), covered(naive.infer("d"), truth)[0])


def one_prediction_run(n, p, noise, seed):
    random = np.random.default_rng(seed)
    x = controls(random, n + 500, p, 0.5)
    y = x[:, :5] @ [1, -1, 0.5, 0.5, 0.3] + (
        random.standard_normal(n + 500) if noise == "normal" else random.lognormal(0, 1, n + 500)
    )
    with warnings.catch_warnings(action="ignore"):
        found = penreg.fit_matrix(x[:n], y[:n]).cv(n_jobs=1).predict(x[n:], interval="prediction", level=0.9)
    return np.mean((found["lwr"] <= y[n:]) & (y[n:] <= found["upr"]))


def mean_of(work, runs):
    return np.mean(joblib.Parallel(-1)(joblib.delayed(work)(seed) for seed in range(runs)), axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", help='by name, or "prediction"')
    parser.add_argument("--runs", type=int, default=500)
    given, rows = parser.parse_args(), []
    for design in DESIGNS:
        if design.__name__ in given.designs or not given.designs:
            share, half_width, naive = mean_of(functools.partial(one_run, design), given.runs)
            rows.append([design.__name__, f"{share:.1%}", f"{half_width:.3f}", f"{naive:.1%}"])
    print(tabulate(rows, ["Design", "Covered", "Mean half-width", "Naive refit covered"], "pipe"))
    if "prediction" in given.designs or not given.designs:
        cases = [(200, 20, "normal"), (200, 20, "skewed"), (100, 500, "normal"), (100, 500, "skewed")]
        rows = [[*case, f"{mean_of(functools.partial(one_prediction_run, *case), given.runs):.1%}"] for case in cases]
        print("\n" + tabulate(rows, ["Rows", "Columns", "Noise", "90% prediction intervals covered"], "pipe"))


if __name__ == "__main__":
    main()
