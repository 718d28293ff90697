"""What a user waits for at the prompt."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from meters import best_time
from sklearn.linear_model import SGDRegressor

import penreg

CARS = "CONSO ~ CYLINDREE + PUISSANCE + POIDS"
FIRST_FIT = f"import penreg; penreg.penlm('{CARS}', penreg.load_data('cars'))"
OTHER_FAMILIES = {
    "binomial": ("low ~ lwt + race + smoke", "birthwt"),
    "cox": ("Surv(time, status) ~ age + sex", "lung"),
}


def show(what, seconds, remark=""):
    print(f"{what:<62}{1000 * seconds:>10,.1f} ms  {remark}", flush=True)


def process(code, **environment):
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-P", "-c", code], env=os.environ | environment, capture_output=True, text=True, check=True
    )
    return time.perf_counter() - started, "compiled" if "compiling" in done.stderr else "no compiling"


def starting():
    pairs = [(process("import penreg")[0], process("import pandas, formulaic, numba")[0]) for _ in range(7)]
    ours, theirs = np.min(pairs, axis=0)
    show("import penreg", ours, f"{ours / theirs:.2f} times pandas, formulaic and numba")
    with tempfile.TemporaryDirectory() as folder:
        package = Path(penreg.__file__).parent
        shutil.copytree(package, f"{folder}/penreg", ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copytree(Path(__file__).parents[1] / "data", f"{folder}/data")
        for each in list(Path(folder, "penreg").glob("**/")):  # a file in the cache's way stops even root
            (each / "__pycache__").touch()
        unwritable = {"PYTHONPATH": folder, "XDG_CACHE_HOME": f"{folder}/cache"}
        show("first lasso fit after installing, whole process", *process(FIRST_FIT, **unwritable))
        show("the next process, with the package's folder unwritable", *process(FIRST_FIT, **unwritable))
        for family, (formula, data) in OTHER_FAMILIES.items():
            code = f"import penreg; penreg.penglm('{formula}', penreg.load_data('{data}'), '{family}')"
            fresh = unwritable | {"XDG_CACHE_HOME": f"{folder}/{family}"}
            show(f"first {family} fit after installing, whole process", *process(code, **fresh))


def fitting():
    cars = penreg.load_data("cars")
    for penalty in ("ridge", "lasso"):
        fit = penreg.penlm(CARS, cars, penalty)
        show(f"cars, {penalty} path through a formula", best_time(lambda p=penalty: penreg.penlm(CARS, cars, p))[0])
        show(f"cars, {penalty}, 1,000 bootstrap resamples", best_time(lambda f=fit: f.bootstrap(0.1))[0])
    for p in (2_000, 20_000, 200_000):
        wide = pd.DataFrame(np.random.default_rng(0).random((200, p + 1))).add_prefix("x")
        show(f"model_matrix of y ~ . on 200 by {p:,}", best_time(lambda d=wide: penreg.model_matrix("x0 ~ .", d))[0])
    data = penreg.simulate.confounded_blocks(100, 1000, r=30, s=5)[0]
    agghoo = best_time(lambda: penreg.penlm("y ~ .", data, loss="huber", huber_c=2).agghoo())[0]
    show("Huber lasso and Agghoo, 100 by 1,000, 10 splits", agghoo)


def epochs():
    random = np.random.default_rng(0)
    x = random.standard_normal((1_000_000, 50))
    y = x[:, :5].sum(axis=1) + random.standard_normal(len(x))
    jobs = {
        "penreg": lambda k: penreg.fit_matrix(x, y, alpha=0.5, lambda_=0.01, solver="sgd", control={"epochs": k}),
        "SGDRegressor": lambda k: SGDRegressor(penalty="elasticnet", alpha=0.01, max_iter=k, tol=None).fit(x, y),
    }
    for name, job in jobs.items():
        one, eleven = (best_time(lambda k=k, job=job: job(k))[0] for k in (1, 11))
        show(f"one SGD epoch on 1,000,000 by 50, {name}", (eleven - one) / 10, f"a fit of one takes {one:.2f} s")


if __name__ == "__main__":
    starting()
    fitting()
    epochs()
