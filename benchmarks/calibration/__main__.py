"""How often intervals cover: python -m benchmarks.calibration [--runs 500] [PATTERN]

A scenario takes a random generator, and says for each of its quantities whether a 95% interval covered the truth, or a
5% test kept a true null. The exit status is 1 if one lies outside 92% to 98% and its output does not call it rough.
"""

import argparse
import re
import sys
import warnings

import joblib
import numpy as np
import pandas as pd
from tabulate import tabulate

from benchmarks.calibration import mixed, own_terms, questions, selection, unpenalised, validation

SCENARIOS = (
    unpenalised.SCENARIOS | selection.SCENARIOS | validation.SCENARIOS | own_terms.SCENARIOS | questions.SCENARIOS
)
SCENARIOS |= mixed.SCENARIOS
LOW, HIGH = 0.92, 0.98
RUNS_AT_ONCE = 25


def run(name, seeds):
    with warnings.catch_warnings(action="ignore"):
        return [SCENARIOS[name](np.random.default_rng(seed)) for seed in seeds]


def verdict(quantity, share):
    """A quantity's name may end with a remark in brackets, such as [rough], which exempts it."""
    if quantity.endswith("[0 or less is right]"):
        return "" if share < 0.03 else "FAILS"
    if quantity.endswith("[8% at most]"):
        return "" if share >= LOW else "FAILS"
    return "" if LOW <= round(share, 3) <= HIGH or quantity.endswith("]") else "FAILS"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the scenarios' names")
    parser.add_argument("--runs", type=int, default=500)
    given, failures = parser.parse_args(), 0
    with joblib.Parallel(-1) as parallel:
        for name in filter(re.compile(given.pattern).search, SCENARIOS):
            runs = min(given.runs, getattr(SCENARIOS[name], "most_runs", given.runs))
            batches = np.array_split(np.arange(runs), max(runs // RUNS_AT_ONCE, 2))
            found = pd.DataFrame(
                [each for batch in parallel(joblib.delayed(run)(name, b) for b in batches) for each in batch]
            )
            rows = [
                [name, quantity, own.count(), own.mean(), verdict(quantity, own.mean())]
                for quantity, own in found.astype(float).items()
            ]
            failures += sum(bool(row[-1]) for row in rows)
            print(tabulate(rows, tablefmt="tsv", floatfmt=".3f"), flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
