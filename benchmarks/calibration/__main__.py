"""How often intervals cover: python -m benchmarks.calibration [--runs 500] [PATTERN]

A scenario takes a random generator, and says for each of its quantities whether a 95% interval covered the truth, or a
5% test kept a true null. A near miss is judged on 2,000 runs.
The exit status is 1 if a quantity lies outside 92% to 98%.
"""

import argparse
import re
import sys
import warnings

import joblib
import numpy as np
import pandas as pd
from tabulate import tabulate

from benchmarks.calibration import clusters, mixed, own_terms, questions, selection, unpenalised, validation

SCENARIOS = (
    unpenalised.SCENARIOS | selection.SCENARIOS | validation.SCENARIOS | own_terms.SCENARIOS | questions.SCENARIOS
)
SCENARIOS |= mixed.SCENARIOS | clusters.SCENARIOS
LOW, HIGH = 0.92, 0.98
NEAR, MORE_RUNS = (0.89, 0.995), 2000
RUNS_AT_ONCE = 25


def run(name, seeds):
    with warnings.catch_warnings(action="ignore"):
        return [SCENARIOS[name](np.random.default_rng(seed)) for seed in seeds]


def passes(quantity, share, bounds=(LOW, HIGH)):
    """A quantity's name may end with a remark in brackets that changes what it must meet."""
    remark = quantity.partition(" [")[2].rstrip("]")
    if remark == "0 or less is right":
        return share < 0.03
    if remark in ("8% at most", "very few", "between folds"):  # these may be cautious
        return round(share, 3) >= bounds[0]
    return remark in ("its stated assumption fails", "said to flatter") or bounds[0] <= round(share, 3) <= bounds[1]


def outcomes(parallel, name, seeds):
    batches = np.array_split(seeds, max(len(seeds) // RUNS_AT_ONCE, 2))
    return pd.DataFrame(
        [each for batch in parallel(joblib.delayed(run)(name, b) for b in batches) for each in batch], dtype=float
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the scenarios' names")
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--more-runs", type=int, default=MORE_RUNS, help="for a near miss")
    parser.add_argument("--jobs", type=int, default=-1)
    given, failures = parser.parse_args(), 0
    with joblib.Parallel(given.jobs) as parallel:
        for name in filter(re.compile(given.pattern).search, SCENARIOS):
            runs = min(given.runs, getattr(SCENARIOS[name], "most_runs", given.runs))
            found = outcomes(parallel, name, np.arange(runs))
            is_near = any(passes(*each, NEAR) and not passes(*each) for each in found.mean().items())
            if is_near and runs < given.more_runs:
                found = pd.concat([found, outcomes(parallel, name, np.arange(runs, given.more_runs))])
            rows = [
                [name, quantity, own.count(), own.mean(), "" if passes(quantity, own.mean()) else "FAILS"]
                for quantity, own in found.items()
            ]
            failures += sum(bool(row[-1]) for row in rows)
            print(tabulate(rows, tablefmt="tsv", floatfmt=".3f"), flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
