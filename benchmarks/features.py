"""Every public call beside its R peer, worst first: python -m benchmarks.features [PATTERN] [--rscript PATH ...]

Each call of `calls.py` is timed through a formula, on a small and a large sample of a real table, in CPU seconds on one
thread. Each peer runs in the first R that has its packages.
"""

import argparse
import io
import os
import re
import subprocess
import tempfile
import time
import warnings
from functools import cache
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from joblib import parallel_config
from threadpoolctl import threadpool_limits

import penreg
from benchmarks.against_r.rscripts import installed
from benchmarks.calls import CALLS, TABLES, read

NOTICED = 0.25  # seconds, under which no user minds a loss
MOST_SECONDS = 10  # after which a peer is stopped, in its favour


@cache
def sample(source, rows, seed, folder):
    table = read(source).sample(rows, random_state=seed).reset_index(drop=True)
    table.to_csv(csv := Path(folder, f"{source.partition('::')[2]}{rows}.csv"), index=False)
    return table, csv


def draw(axes):
    np.ravel(axes)[0].figure.savefig(io.BytesIO(), format="png")
    plt.close("all")


def our_seconds(code, names):
    """The setup is run each time, since a fit remembers its answers. The first run may compile, so there are two."""
    (setup, _, call), times, started = code.rpartition("; "), [], time.process_time()
    while len(times) < 2 or (len(times) < 5 and time.process_time() - started < 2):
        exec(setup, names)
        before = time.process_time()
        eval(call, names)
        times.append(time.process_time() - before)
    return min(times)


def their_seconds(call, formula, csv, rscripts):
    having = [each for each in rscripts if set(call.packages.split()) <= installed(each).keys()]
    if not (call.theirs and having):
        return np.nan
    setup, _, timed = call.theirs.replace("\n", ";").rpartition("; ")
    command = [having[0], Path(__file__).with_name("features.R"), csv, call.packages, formula, setup or "NULL", timed]
    single = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    try:
        done = subprocess.run(command, capture_output=True, text=True, env=single, timeout=2 * MOST_SECONDS)
    except subprocess.TimeoutExpired:
        return MOST_SECONDS
    if done.returncode:
        print(f"R failed: {' '.join(done.stderr.split())[-200:]}")
    return np.nan if done.returncode else float(done.stdout.split()[-1])


def measure(name, given, folder):
    call = CALLS[name]
    table = TABLES[call.table]
    for rows in table.sizes:
        data, csv = sample(table.source, rows, given.seed, folder)
        names = vars(penreg) | {"d": data, "f": table.formula, "csv": csv, "out": Path(folder, "out"), "draw": draw}
        ours, theirs = our_seconds(call.ours, names), their_seconds(call, table.formula, csv, given.rscript)
        print(f"{name}, {rows:,} rows: {ours:.3f} s, and R {theirs:.3f} s", flush=True)
        yield name, rows, ours, theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--rscript", nargs="*", default=["Rscript"])
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1), parallel_config(n_jobs=1):
        found = [row for name in CALLS if re.search(given.pattern, name) for row in measure(name, given, folder)]
    table = pd.DataFrame(found, columns=["call", "rows", "ours", "R"]).eval("ratio = R / ours").sort_values("ratio")
    ratios, is_noticed = table["ratio"].dropna(), table["ours"] > NOTICED
    print(table.round(3).to_string(index=False))
    print(
        f"{len(ratios)} pairs: a geometric mean of {np.exp(np.log(ratios).mean()):.2f} times R's speed, with "
        f"{(ratios < 1).sum()} losses, of which {(table['ratio'][is_noticed] < 1).sum()} take over {NOTICED} s."
    )


if __name__ == "__main__":
    main()
