"""What each special code path wins: python -m benchmarks.engines

Each job is timed as it is, and again with that path switched off, so that the general code does its work.
"""

import math
import warnings
from unittest.mock import patch

import numpy as np

import penreg
from benchmarks.cases import CASES, Case, make
from benchmarks.meters import best_time
from penreg.losses.cox import Cox
from penreg.losses.running_sums import RunningSums
from penreg.resampling import cross_validation
from penreg.solvers import choose
from penreg.solvers.newton import passes
from penreg.solvers.newton.loop import Newton

WIDE_RIDGE = Case(200, 10_000, 0.5, alpha=0.0, family="binomial")


def path(case, link=None):
    x, y = make(case)
    return lambda: penreg.fit_matrix(x, y, case.family, link=link, alpha=case.alpha)


def folds(case, link=None):
    fit, seeds = path(case, link)(), iter(range(1, 10**6))
    return lambda: fit.cv(seed=next(seeds))


def cox_in_days():
    x, y = make(Case(20_000, 20, 0.5, family="cox"))
    y[:, 0] = np.ceil(365 * y[:, 0])
    return lambda: penreg.fit_matrix(x, y, "cox")


def by_the_tree(loss):
    loss.sums, loss.on_one_scale = loss.risk_sets(), None


def without_kernel(job):
    def run():
        with patch.object(RunningSums, "compiled_score", return_value=None):
            job()

    return run


ENGINES = {
    "Compiled Newton, on logit-wide": (
        lambda: path(CASES["logit-wide"]),
        patch.object(choose, "CompiledNewton", Newton),
    ),
    "Compiled Newton, on 300 by 20 logistic": (
        lambda: path(Case(300, 20, 0.5, family="binomial")),
        patch.object(choose, "CompiledNewton", Newton),
    ),
    "Lambdas in step, on poisson": (
        lambda: path(CASES["poisson"]),
        patch.object(passes, "FEWEST_ROWS", math.inf),
    ),
    "Lambdas in step, on 40,000 by 250 logistic": (
        lambda: path(Case(40_000, 250, 0.5, family="binomial")),
        patch.object(passes, "FEWEST_ROWS", math.inf),
    ),
    "Ridge on the rows' span, on 200 by 10,000 logistic": (
        lambda: path(WIDE_RIDGE),
        patch.object(choose.ridge, "decomposable", return_value=False),
    ),
    "Folds from moments, on tall": (
        lambda: folds(CASES["tall"]),
        patch.object(cross_validation, "_suits_moments", return_value=False),
    ),
    "Folds in step, on 20,000 by 200 with the cloglog link": (
        lambda: folds(Case(20_000, 200, 0.5, family="binomial"), "cloglog"),
        patch.object(cross_validation, "suits_steps", return_value=False),
    ),
    "Cox's compiled score, on cox": (
        lambda: path(CASES["cox"]),
        patch.object(RunningSums, "compiled_score", return_value=None),
    ),
    "Running sums against the tree, on 20,000 by 20 Cox with tied days": (
        lambda: without_kernel(cox_in_days()),
        patch.object(Cox, "_sum_risk_sets", by_the_tree),
    ),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, (prepare, switched_off) in ENGINES.items():
        job = prepare()
        with_it = best_time(job)[0]
        with switched_off:
            without = best_time(job)[0]
        print(f"{name}: {with_it:.3f} s against {without:.3f} s, {without / with_it:.1f} times as fast", flush=True)
