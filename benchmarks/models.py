"""The other penalties and families, beside their peers and our own plain path: python benchmarks/models.py [PART ...]

skglm, and R with quantreg and glmnet, are timed where they are installed.
"""

import importlib.util
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from cases import CASES, Case, make
from meters import best_time

import penreg

QUANTILE_SECONDS = 120  # after which a peer's remaining lambdas are left out, in its favour
R_QUANTILE = f"""
x <- cbind(1, scale(x) * sqrt(nrow(x) / (nrow(x) - 1))); started <- Sys.time()
for (each in lambdas) {{
  quantreg::rq.fit.lasso(x, y[, 1], lambda = c(0, rep(2 * nrow(x) * each, ncol(x) - 1)))
  if ((seconds <- as.numeric(Sys.time() - started, units = "secs")) > {QUANTILE_SECONDS}) break
}}
cat(seconds)
"""
R_COX = """
y <- survival::Surv(y[, 1], y[, 2], y[, 3])
cat(min(replicate(3, system.time(glmnet::glmnet(x, y, family = "cox", cox.ties = "efron"))[["elapsed"]])))
"""


def seconds(*arguments, **keywords):
    return best_time(lambda: penreg.fit_matrix(*arguments, **keywords))[0]


def megabytes(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def show(name, ours, **others):
    beside = ", ".join(f"{peer} {1000 * theirs:,.0f} ms ({theirs / ours:.2f} x)" for peer, theirs in others.items())
    print(f"{name}: {1000 * ours:,.0f} ms; {beside}", flush=True)


def in_r(script, **arrays):
    if shutil.which("Rscript") is None:
        return np.nan
    with tempfile.TemporaryDirectory() as folder:
        for name, values in arrays.items():
            values.T.tofile(Path(folder, name))
            script = f'{name} <- matrix(readBin("{name}", "double", {values.size}), {len(values)})\n{script}'
        Path(folder, "job.R").write_text(script)
        return float(subprocess.run(["Rscript", "job.R"], cwd=folder, capture_output=True, text=True).stdout or "nan")


def standardised(x):
    return np.asfortranarray((x - x.mean(axis=0)) / x.std(axis=0))


def skglm_path(x, y, lambdas, name):
    if importlib.util.find_spec("skglm") is None:
        return np.nan
    from skglm import datafits, penalties, solvers

    penalty = penalties.MCPenalty(1.0, 3.0) if name == "mcp" else penalties.SCAD(1.0, 3.7)
    solver = solvers.AndersonCD(fit_intercept=False, tol=1e-6)

    def job():
        z, coef, fitted = standardised(x), np.zeros(x.shape[1]), np.zeros(len(x))
        for penalty.alpha in lambdas:
            solver.solve(z, y, datafits.Quadratic(), penalty, coef, fitted)

    job()  # to compile
    return best_time(job)[0]


def concave():
    for case in ("tall", "square", "wide"):
        x, y = make(CASES[case])
        for name in ("mcp", "scad"):
            lambdas = penreg.fit_matrix(x, y, penalty=name).lambdas
            show(
                f"{name}, {case}",
                seconds(x, y, penalty=name),
                lasso=seconds(x, y),
                skglm=skglm_path(x, y, lambdas, name),
            )


def hierarchy():
    x, y = make(Case(1000, 50, 0.5))
    table = pd.DataFrame(x).add_prefix("x").assign(y=y + 0.3 * x[:, 0] * x[:, 1])
    jobs = [lambda on=on: penreg.penlm("y ~ .^2", table, penalty="group", hierarchy=on) for on in (True, False)]
    show("hierarchy, 1,275 terms", best_time(jobs[0])[0], group=best_time(jobs[1])[0])
    print("  peak MB: {:.0f}, against {:.0f}".format(*map(megabytes, jobs)))


def sklearn_quantiles(x, y, lambdas):
    from sklearn.linear_model import QuantileRegressor

    z, started = standardised(x), time.perf_counter()
    for lambda_ in lambdas:
        QuantileRegressor(alpha=lambda_).fit(z, y)
        if time.perf_counter() - started > QUANTILE_SECONDS:
            break
    return time.perf_counter() - started


def quantile():
    for n, p in [(500, 100), (100, 1000)]:
        x, y = make(Case(n, p, 0.5, family="huber"))
        lambdas = penreg.fit_matrix(x, y, loss="quantile").lambdas
        peers = {"sklearn": sklearn_quantiles(x, y, lambdas), "quantreg": in_r(R_QUANTILE, x=x, y=y, lambdas=lambdas)}
        show(f"quantile, {n} by {p}", seconds(x, y, loss="quantile"), **peers)
    x, y = make(Case(100_000, 50, 0.5, family="huber"))
    peak = megabytes(lambda: penreg.fit_matrix(x, y, loss="quantile"))
    print(f"quantile, 100,000 by 50 ({x.nbytes / 2**20:.0f} MB): {seconds(x, y, loss='quantile'):.1f} s, {peak:.0f} MB")


def families():
    random = np.random.default_rng(1)
    x, y = make(CASES["poisson"])
    y = random.poisson(np.maximum(y, 0.3) * random.gamma(3, 1 / 3, len(y)))
    show("negbin", seconds(x, y, "negbin"), poisson=seconds(x, y, "poisson"))
    for case in ("logit-tall", "logit-wide"):
        x, y = make(replace(CASES[case], family="gaussian"))
        levels = np.digitize(y + 0.5 * random.logistic(size=len(y)), [-1.1, -0.3, 0.3, 1.1])
        show(f"ordinal, {case}", seconds(x, levels, "ordinal"), logistic=seconds(x, levels > 2, "binomial"))


def start_stop():
    x, y = make(Case(20_000, 50, 0.5, family="cox"))
    y = np.column_stack([y[:, 0] * np.random.default_rng(1).uniform(0, 0.8, len(y)), y])
    show("Cox with start and stop times, 20,000 by 50", seconds(x, y, "cox"), glmnet=in_r(R_COX, x=x, y=y))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (concave, hierarchy, quantile, families, start_stop)}
    for name in sys.argv[1:] or parts:
        parts[name]()
