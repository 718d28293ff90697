"""Peak memory and time of one analysis of a wide sparse design, given as a pandas table and as a SciPy matrix.

Run `python -m benchmarks.sparse_table`. Each form runs in a process of its own.
"""

import resource
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
import scipy.sparse as sp

import penreg

ROWS, TEST_ROWS, COLUMNS, DENSITY = 70_000, 10_000, 2_800, 0.004


def analyse(form):
    random = np.random.default_rng(0)
    x = sp.random_array((ROWS + TEST_ROWS, COLUMNS), density=DENSITY, format="csr", random_state=random)
    y = x @ (random.standard_normal(COLUMNS) * (random.random(COLUMNS) < 0.2)) + random.standard_normal(x.shape[0])
    names = [f"word{j}" for j in range(COLUMNS)]
    train, test, arguments = x[:ROWS], x[ROWS:], {"names": names}
    if form == "table":
        train, test = (pd.DataFrame.sparse.from_spmatrix(each, columns=names) for each in (train, test))
        arguments = {}
    start = time.perf_counter()
    cv = penreg.fit_matrix(train, y[:ROWS], **arguments).cv(n_jobs=1)
    cv.plot_coef()
    validation = cv.validate(test, y=y[ROWS:])
    with tempfile.TemporaryDirectory() as folder:
        cv.report(f"{folder}/report.html", include=[validation])
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    error, seconds = validation.table.loc["mse", "validated"], time.perf_counter() - start
    print(f"{form}: {megabytes:.0f} MB, {seconds:.1f} s, {len(cv.selected())} slopes, test error {error:.5f}")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        analyse(sys.argv[1])
    else:
        for form in ("matrix", "table"):
            subprocess.run([sys.executable, "-m", "benchmarks.sparse_table", form], check=True)
