"""Growth with rows and columns, a huge factor, and files larger than Dask's workers: python -m benchmarks.scale"""

import argparse
import tempfile
import time
from functools import partial

import numpy as np
import pandas as pd

import penreg
from benchmarks.meters import best_time, peak_memory, resident

WORKER_MB, ROWS, COLUMNS = 600, 20_000, 20
GROWING = {  # each has a formula around the columns, and its arguments
    "lasso": ("y ~ {}", {}),
    "logistic lasso": ("y > 0 ~ {}", {"family": "binomial"}),
    "Cox lasso": ("Surv(exp(y), year > 2) ~ {}", {"family": "cox"}),
    "forward selection": ("y ~ {}", {"solver": "forward"}),
    "lm": ("y ~ {}", {"penalty": "none"}),
    "logit": ("y > 0 ~ {}", {"penalty": "none", "family": "binomial"}),
    "Huber": ("y ~ {}", {"penalty": "none", "loss": "huber"}),
    "clustered errors": ("y ~ {} + cluster(g)", {"penalty": "none"}),
    "absorbed Poisson": ("round(exp(y / 3)) ~ {} | g + year", {"penalty": "none", "family": "poisson"}),
    "random slopes": ("y ~ {} + (x0 | g)", {"penalty": "none"}),
    "smooths": ("y ~ {} + s(u) + s(v)", {"penalty": "none"}),
}


def show(what, seconds, remark):
    print(f"{what:<52}{seconds:>9.2f} s  {remark}", flush=True)


def growth():
    """Time and memory at ten times the rows, and at ten times the columns. Groups keep 20 rows each."""
    found = {name: [] for name in GROWING}
    for n, p in [(ROWS, COLUMNS), (10 * ROWS, COLUMNS), (ROWS, 10 * COLUMNS)]:
        random = np.random.default_rng(0)
        table, g = pd.DataFrame(random.standard_normal((n, p))).add_prefix("x"), random.integers(n // 20, size=n)
        y = table.iloc[:, :5].sum(axis=1) / 2 + random.standard_normal(n // 20)[g] + random.standard_normal(n)
        terms = " + ".join(table)
        table = table.assign(y=y, g=g, year=random.integers(10, size=n), u=random.random(n), v=random.random(n))
        for name, (formula, arguments) in GROWING.items():
            job = partial(_fit, formula.format(terms), table, arguments)
            found[name] += [best_time(job, 0.5)[0], peak_memory(job) / 2**20]
    print(f"{ROWS:,} rows by {COLUMNS}; then at ten times each, the factor on the time, and the memory")
    table = pd.DataFrame(found, ["seconds", "MB", "rows: time", "rows: MB", "columns: time", "columns: MB"]).T
    for name in ("rows: time", "columns: time"):
        table[name] /= table["seconds"]
    print(table.round(2).to_string())


def _fit(formula, table, arguments):
    fit = (penreg.penglm if "family" in arguments else penreg.penlm)(formula, table, **arguments)
    return fit.summary() if "penalty" in arguments else fit


def factor():
    random, n, levels = np.random.default_rng(0), 1_000_000, 20_000
    codes, x = random.integers(levels, size=n), random.standard_normal((n, 3))
    data = pd.DataFrame(x, columns=["a", "b", "c"]).assign(g=np.array([f"g{k}" for k in range(levels)])[codes])
    data["y"] = x.sum(axis=1) + random.standard_normal(levels)[codes] + random.standard_normal(n)
    started = time.perf_counter()
    peak_memory(lambda: penreg.penlm("y ~ .", data))
    peak = f"the whole process peaks at {resident('VmHWM') / 2**20:,.0f} MB"
    show("1,000,000 rows with a 20,000-level factor", time.perf_counter() - started, peak)


def partition(seed, rows=50_000):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.standard_normal((rows, 30))).add_prefix("x")
    table["g"] = pd.Categorical.from_codes(random.integers(6, size=rows), list("abcdef"))
    table["y"] = table["x0"] - table["x1"] + (table["g"] == "b") + random.logistic(size=rows)
    return table


def out_of_memory(partitions=320):
    import dask.dataframe as dd
    from distributed import Client

    cluster = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": f"{WORKER_MB}MB", "dashboard_address": None}
    with tempfile.TemporaryDirectory() as folder, Client(**cluster) as client:
        for seed in range(partitions):
            partition(seed).to_parquet(f"{folder}/{seed:04}.parquet", use_dictionary=["g"], compression=None)
        table, size = dd.read_parquet(folder), partitions * partition(0).memory_usage().sum()
        print(f"{len(table):,} rows, {size / 1e6:,.0f} MB; two workers of {WORKER_MB} MB")

        def timed(what, job):
            started, result = time.perf_counter(), job()
            peak = max(client.run(resident, "VmHWM").values())
            show(what, time.perf_counter() - started, f"a worker peaks at {peak / 1e6:,.0f} MB")
            return result

        fit = timed("Dask, lasso path", lambda: penreg.penlm("y ~ .", table))
        timed("Dask, its 10-fold cv()", fit.cv)
        tenth = table.partitions[: partitions // 10]
        logistic = partial(penreg.penglm, "I(y > 0) ~ .", tenth, "binomial", nlambda=20)
        fit = timed("Dask, logistic lasso on a tenth of the rows, 20 lambdas", logistic)
        timed("Dask, its 10-fold cv()", fit.cv)


if __name__ == "__main__":
    parts = {"factor": factor, "growth": growth, "dask": out_of_memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)}")
    for name in parser.parse_args().parts or parts:
        parts[name]()
