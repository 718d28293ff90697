"""What inference, validation and imputation cost, beside cv(): python benchmarks/analysis.py"""

import time
import tracemalloc
import warnings

import cases
import numpy as np
import pandas as pd
from tabulate import tabulate

import penreg


def seconds(job, repeats=3):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        job()
        times.append(time.perf_counter() - started)
    return min(times)


def peak_megabytes(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def fit_of(case):
    x, y = cases.make(case)
    return lambda: penreg.fit_matrix(x, y, case.family)


def inference():
    savings = "nettfa ~ e401k + (ns(inc, 4) + ns(age, 3) + fsize + marr + male)^2"
    fits = {name: (fit_of(cases.CASES[name])(), "V1") for name in ("tall", "wide", "logit-wide", "poisson", "cox")}
    fits["savings"] = penreg.penlm(savings, penreg.load_data("savings")), "e401k"
    fits["200 by 1,000, all terms"] = fit_of(cases.Case(200, 1000, 0.5))(), None
    rows = []
    for name, (fit, term) in fits.items():
        own, folds = seconds(lambda fit=fit, term=term: fit.infer(term)), seconds(lambda fit=fit: fit.cv(seed=1))
        rows.append([name, f"{1000 * own:,.0f}", f"{own / folds:.2f}"])
    print(tabulate(rows, ["infer()", "ms", "As a multiple of cv()"], "pipe"), end="\n\n")
    for family in ("gaussian", "cox"):
        x, y = cases.make(cases.Case(100_000, 50, 0.5, family=family))
        fit = penreg.fit_matrix(x, y, family, lambda_=0.01)
        peak = peak_megabytes(lambda fit=fit: fit.infer("V1", cluster=np.arange(100_000) % 25))
        print(
            f"{family}, 100,000 by 50 in 25 clusters: infer() adds {peak:.0f} MB to a design of {x.nbytes / 2**20:.0f}"
        )


def validation():
    rows = []
    for name in ("small", "wide", "logit-wide", "cox"):
        job = fit_of(cases.CASES[name])
        cv = job().cv()
        own = seconds(cv.validate, 2)
        rows.append([name, f"{1000 * own:,.0f}", f"{own / seconds(lambda job=job: job().cv()):.1f}"])
    print("\n" + tabulate(rows, ["validate()", "ms", "As a multiple of the fit and its cv()"], "pipe"), end="\n\n")


def imputation():
    for n in (100_000, 1_000_000):
        random = np.random.default_rng(0)
        table = pd.DataFrame(np.where(random.random((n, 50)) < 0.05, np.nan, random.standard_normal((n, 50))))
        table = table.add_prefix("x").assign(y=random.standard_normal(n))

        def job(table=table):
            return penreg.penlm("y ~ .", table, na_action="impute")

        size = table.memory_usage().sum() / 2**20
        print(f"Imputing {n:,} by 50 ({size:.0f} MB): {seconds(job, 1):.1f} s, {peak_megabytes(job):,.0f} MB")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    inference()
    validation()
    imputation()
