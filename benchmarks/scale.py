"""Growth with rows and columns, a factor of many levels, and Parquet files larger than Dask's workers."""

import argparse
import tempfile
import time
from functools import partial

import numpy as np
import pandas as pd
from cases import Case, make
from meters import best_time, peak_memory, resident

import penreg

WORKER_MB = 600


def show(what, seconds, remark):
    print(f"{what:<52}{seconds:>9.2f} s  {remark}", flush=True)


def growth():
    for n, p in [(50_000, 200), (500_000, 200), (200, 20_000), (200, 200_000)]:
        x, y = make(Case(n, p, 0.5))
        job = partial(penreg.fit_matrix, x, y)
        seconds = best_time(job)[0]
        show(
            f"lasso, {n:,} by {p:,}", seconds, f"adds {peak_memory(job) / 2**20:,.0f} MB to {x.nbytes / 2**20:,.0f} MB"
        )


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
