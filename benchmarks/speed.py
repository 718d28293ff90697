"""Time a path and a 10-fold cross-validation beside glmnet, gglasso, adelie and scikit-learn."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from cases import CASES, FORMULAS, Case, kkt_error, make, make_table
from contender import ABSENT, UNSUITED

import penreg

HERE = Path(__file__).parent
IN_R = ("glmnet", "gglasso")
PEERS = (*IN_R, "adelie", "adelie-tight", "sklearn")
# Where these are set, they hold OpenBLAS to an older processor.
ENVIRONMENT = {k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}


def sweep():
    """Shapes from very wide to very tall, at two correlations, to show up any cliff."""
    shapes = [(100, 10_000), (300, 3_000), (700, 1_400), (950, 1_000), (1_050, 1_000), (3_000, 300), (20_000, 50)]
    return {
        f"{family[:5]} {n}x{p} {rho}": Case(n, p, rho, family=family)
        for family in ("gaussian", "binomial")
        for rho in (0.0, 0.9)
        for n, p in shapes
    }


def write_problem(case, seed, folder):
    if case.table:
        table = make_table(case)
        for name in table.select_dtypes("category"):  # so that R takes the levels in the same order
            table[name] = "level" + table[name].cat.codes.astype(str).str.zfill(3)
        table.to_csv(folder / "table.csv", index=False)
        x, y = penreg.model_matrix(FORMULAS[case.table], table).to_numpy()[:, 1:], table["y"].to_numpy(float)
    else:
        x, y = make(case, seed)
    (folder / "case.json").write_text(json.dumps(asdict(case)))
    fields = asdict(case) | {"formula": FORMULAS.get(case.table, "")}
    (folder / "case.dcf").write_text("".join(f"{name}: {value}\n" for name, value in fields.items()))
    np.save(folder / "y.npy", y)
    y.T.tofile(folder / "y.bin")
    if sp.issparse(x):
        sp.save_npz(folder / "x.npz", x)
        for name, values in zip("ijx", sp.find(x)):
            values.astype(float).tofile(folder / f"{name}.bin")
    else:
        np.save(folder / "x.npy", x)
        (folder / "x.bin").write_bytes(x.tobytes("F"))
    return x, y


def read_from_r(file):
    values = np.fromfile(file)
    if len(values) == 1:
        return {"seconds": values[0]}
    count, responses = values[2:4].astype(int)
    lambdas, intercepts, coefs = np.split(values[4:], [count, count * (1 + responses)])
    path = {"intercepts": intercepts.reshape(count, -1), "coefs": coefs.reshape(responses, count, -1).T}
    return {"seconds": values[0], "peak": values[1], "lambdas": lambdas, **path}


def measure(solver, task, folder, given):
    """A solver's figures, or the reason why there are none."""
    program = given.rscript if solver in IN_R else given.adelie if solver.startswith("adelie") else sys.executable
    command = [program, HERE / f"contender.{'R' if solver in IN_R else 'py'}", folder, solver, task]
    try:
        done = subprocess.run(command, env=ENVIRONMENT, timeout=given.limit, capture_output=True, text=True)
    except FileNotFoundError:
        return "absent"
    except subprocess.TimeoutExpired:
        return f"over {given.limit:g} s"
    if done.returncode not in (0, ABSENT, UNSUITED):
        print(done.stderr[-600:], file=sys.stderr)
    if done.returncode:
        return {ABSENT: "absent", UNSUITED: "unsuited"}.get(done.returncode, "failed")
    file = folder / f"{solver}-{task}"
    return read_from_r(f"{file}.bin") if solver in IN_R else dict(np.load(f"{file}.npz"))


def timing(found, ours):
    if isinstance(found, str):
        return [found, ""]
    ratio = "" if isinstance(ours, str) else f"{found['seconds'] / ours['seconds']:.1f}"
    return [f"{1000 * found['seconds']:,.{1 if found['seconds'] < 0.1 else 0}f}", ratio]


def show(*cells):
    print(f"{cells[0]:<22}{cells[1]:<13}" + "".join(f"{cell:>11}" for cell in cells[2:]), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"some of {', '.join(CASES)}; or sweep")
    parser.add_argument("--peers", nargs="*", default=PEERS, choices=PEERS)
    parser.add_argument("--no-cv", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--limit", type=float, default=40, help="seconds for each measurement")
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--adelie", default=sys.executable, help="a Python that has adelie")
    given = parser.parse_args()
    chosen = sweep() if given.cases == ["sweep"] else {name: CASES[name] for name in given.cases or CASES}
    show("case", "solver", "path ms", "x penreg", "KKT", "peak MB", "cv ms", "x penreg")
    for name, case in chosen.items():
        with tempfile.TemporaryDirectory() as temporary:
            folder, ours = Path(temporary), {}
            x, y = write_problem(case, given.seed, folder)
            for solver in ("penreg", *given.peers):
                if (path := measure(solver, "path", folder, given)) == "unsuited":
                    continue
                skipped = given.no_cv or isinstance(path, str) or 10 * path["seconds"] > given.limit
                cv = "not run" if skipped else measure(solver, "cv", folder, given)
                ours, quality = ours or {"path": path, "cv": cv}, ["", ""]
                if not isinstance(path, str):
                    if solver == "penreg":
                        path["lambdas"].tofile(folder / "lambdas.bin")
                    error = kkt_error(case, x, y, path["lambdas"], path["intercepts"], path["coefs"])
                    quality = [f"{error:.0e}", f"{path['peak'] / 2**20:.0f}".replace("nan", "")]
                show(name, solver, *timing(path, ours["path"]), *quality, *timing(cv, ours["cv"]))


if __name__ == "__main__":
    main()
